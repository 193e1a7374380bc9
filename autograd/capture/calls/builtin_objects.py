"""The built-in functions that look into objects, frames or the state of Python itself."""

from __future__ import annotations

import ast
import contextlib
import copy
import functools
import itertools
import operator
import sys
import types
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture.calls.handler_table import Handlers
from tapegrad.autograd.capture.calls.survey import evaluate_surveyed
from tapegrad.autograd.capture.language import attributes
from tapegrad.autograd.capture.language.evaluation import Expressions
from tapegrad.autograd.capture.language.frames import Frame
from tapegrad.autograd.capture.language.keys import as_key
from tapegrad.autograd.capture.language.syntax import nested_code
from tapegrad.autograd.capture.values import MISSING, Late, is_a
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.jit.watch import Watched
from tapegrad.autograd.recording.operands import Proxy
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


HANDLERS = Handlers()


@HANDLERS.add(getattr)
def _getattr(interpreter: Interpreter, holder: Any, name: Any, *default: Any) -> Any:
    if type(holder) is Late:
        return interpreter.effects.lazily(getattr, holder, name, *default)
    return attributes.get(interpreter, holder, as_key(interpreter, name), *default)


@HANDLERS.add(hasattr)
def _hasattr(interpreter: Interpreter, holder: Any, name: Any) -> Any:
    if type(holder) is Late:
        return interpreter.effects.lazily(hasattr, holder, name)
    if is_a(holder, (Plain, Live)):
        return hasattr(interpreter.type_of(holder), name)
    return _getattr(interpreter, holder, name, MISSING) is not MISSING


@HANDLERS.add(setattr, delattr)
def _setattr(interpreter: Interpreter, holder: Any, name: Any, value: Any = MISSING) -> None:
    attributes.put(interpreter, holder, as_key(interpreter, name), value)


@HANDLERS.add(vars)
def _vars(interpreter: Interpreter, holder: Any = MISSING) -> Any:
    if holder is MISSING:
        return _locals(interpreter)
    if is_a(holder, (type, types.ModuleType)):
        return interpreter.outside.note(vars(holder), f"vars({holder.__name__})")
    return attributes.get(interpreter, holder, "__dict__")


@HANDLERS.add(locals)
def _locals(interpreter: Interpreter) -> dict[str, Any]:
    frame, outside = interpreter.frame, interpreter.outside
    return {
        name: x
        for name in frame.cells
        if name[0] != "." and (x := outside.load(frame.place(name), False)) is not MISSING
    }


@HANDLERS.add(globals)
def _globals(interpreter: Interpreter) -> dict[str, Any]:
    return interpreter.frame.names


@HANDLERS.add(super)
def _super(interpreter: Interpreter, *args: Any) -> Any:
    frame = interpreter.frame
    return super(*args or (frame.cells["__class__"].cell_contents, frame.first_argument))


@HANDLERS.add(type)
def _type(interpreter: Interpreter, x: Any, *more: Any) -> Any:
    return NotImplemented if more else interpreter.type_of(x)


@HANDLERS.add(isinstance)
def _isinstance(interpreter: Interpreter, x: Any, kinds: Any) -> bool:
    if is_a(x, (Late, Proxy)) or (is_a(x, Tensor) and not isinstance(x, kinds)):
        return issubclass(interpreter.type_of(x), kinds)
    return isinstance(x, kinds)


@HANDLERS.add(np.isscalar)
def _isscalar(interpreter: Interpreter, x: Any) -> Any:
    return interpreter.type_of(x) is not np.ndarray if type(x) is Plain else np.isscalar(x)


@HANDLERS.add(id)
def _id(interpreter: Interpreter, x: Any) -> int:
    interpreter.trace.script.pin(x)
    return id(as_key(interpreter, x) if is_a(x, Tensor) else x)


@HANDLERS.add(eval)
def _eval(interpreter: Interpreter, source: Any, names: Any = None, variables: Any = None) -> Any:
    source, around = as_key(interpreter, source), interpreter.frame
    frame = Frame(
        interpreter, around.code, around.names if names is None else names, dict(around.cells) if names is None else {}
    )
    for name, value in interpreter.pairs(variables) if variables is not None else ():
        frame.cells[name] = types.CellType(value)
    try:
        if isinstance(source, types.CodeType):
            found = {}
            for name in {name for code in nested_code(source) for name in code.co_names}:
                with contextlib.suppress(NameError):
                    found[name] = frame.get(name)
            return evaluate_surveyed(interpreter, source, found)
        return Expressions(interpreter, frame).value(_formula(source))
    finally:
        interpreter.frame = around


@functools.lru_cache(256)
def _formula(source: str) -> ast.expr:
    return ast.parse(source.strip(), mode="eval").body


@HANDLERS.add(np.printoptions)
def _printoptions(interpreter: Interpreter, *args: Any, **kwargs: Any) -> Any:
    return interpreter.effects.call(np.printoptions, args, kwargs, is_late=True)


@HANDLERS.add(sys.exc_info)
def _exc_info(interpreter: Interpreter) -> tuple[Any, ...]:
    return next(((type(x), x, x.__traceback__) for x in interpreter.handling[::-1]), (None, None, None))


@HANDLERS.add(sys.exit)
def _exit(interpreter: Interpreter, *status: Any) -> None:
    raise interpreter.raising(SystemExit(*status))


@HANDLERS.add(exec)
def _exec(interpreter: Interpreter, *args: Any) -> None:
    raise TraceError("`exec` cannot be followed; run it outside, or use `eval` for a formula")


@HANDLERS.add(warnings.warn)
def _warn(interpreter: Interpreter, message: Any, category: Any = None, stacklevel: int = 1, **unused: Any) -> None:
    """Puts a warning off until after the program, and makes it name the user's line and not the launcher's."""
    frame = interpreter.users_frame
    place = frame.code.co_filename, getattr(frame.site, "lineno", 0), frame.names.get("__name__")
    registry = interpreter.outside.note(frame.names.setdefault("__warningregistry__", {}), "__warningregistry__")
    interpreter.effects.call(warnings.warn_explicit, (message, category or UserWarning, *place), {"registry": registry})


@HANDLERS.add(copy.deepcopy)
def _deepcopy(interpreter: Interpreter, x: Any, *memo: Any) -> Any:
    """A model is copied after the program, as `best = copy.deepcopy(model)` asks for."""
    is_model = x in interpreter.outside and is_a(x, Watched)
    return interpreter.effects.call(copy.deepcopy, (x, *memo), {}, is_late=True) if is_model else NotImplemented


def reach_into(interpreter: Interpreter, getter: Any, holder: Any) -> Any:
    """`attrgetter` and `methodcaller` show what they were made from only to `pickle`."""
    maker, parts = getter.__reduce__()
    if not is_a(getter, operator.attrgetter):
        name, *args = itertools.chain(getattr(maker, "args", ()), parts)
        keywords = getattr(maker, "keywords", {})
        if getter in interpreter.outside:
            interpreter.outside.note((*args, *keywords.values()), name)
        return interpreter.call(_getattr(interpreter, holder, name), *args, **keywords)
    found = [functools.reduce(functools.partial(_getattr, interpreter), path.split("."), holder) for path in parts]
    return found[0] if len(found) == 1 else tuple(found)
