"""The built-in functions that the interpreter does itself, since they reach into objects or meet stand-ins."""

from __future__ import annotations

import ast
import bisect
import collections
import contextlib
import copy
import functools
import heapq
import inspect
import itertools
import math
import operator
import sys
import types
import typing
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture import attributes, operations, purity, rows, runs, selections, subscripts, traced_numbers
from tapegrad.autograd.capture.branching import choose
from tapegrad.autograd.capture.evaluation import Expressions
from tapegrad.autograd.capture.forms import Species, as_leaf
from tapegrad.autograd.capture.frames import Frame
from tapegrad.autograd.capture.python_arithmetic import as_int
from tapegrad.autograd.capture.survey import evaluate_surveyed
from tapegrad.autograd.capture.syntax import nested_code
from tapegrad.autograd.capture.values import MISSING, Late, is_a, is_traced, leaves
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.jit.watch import Watched
from tapegrad.autograd.recording.leaving import leave_tape
from tapegrad.autograd.recording.operands import Proxy
from tapegrad.backends.arrays.dtypes import FLOAT64
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

_PARAMETERS = {"normal": ("loc", "scale"), "uniform": ("low", "high"), "gauss": ("mu", "sigma")}
_HANDLERS: dict[int, Callable[..., Any]] = {}


def call(interpreter: Interpreter, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """NotImplemented if the call needs nothing special."""
    handler = _HANDLERS.get(id(function))
    if type(function) in (operator.attrgetter, operator.methodcaller) and len(args) == 1 and not kwargs:
        return _reach_into(interpreter, function, args[0])
    if handler is None and getattr(function, "__name__", "") == "shuffle" and len(args) == 1 and not kwargs:
        return _shuffle(interpreter, function, args[0])
    if handler is None and any(map(is_traced, (*args, *kwargs.values()))) and purity.is_sampler(function):
        return _scaled_draw(interpreter, function, args, kwargs)
    if handler is not None and kwargs and not _takes(handler, args, kwargs):
        return NotImplemented
    return NotImplemented if handler is None else handler(interpreter, *args, **kwargs)


def _takes(handler: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """A handler may have other names for its parameters than the function that it stands for."""
    try:
        inspect.signature(handler).bind(None, *args, **kwargs)
    except TypeError:
        return False
    return True


def _handles(*functions: Any) -> Callable[[Any], Any]:
    return lambda handler: _HANDLERS.update(dict.fromkeys(map(id, functions), handler)) or handler


def _handles_each(*functions: Any) -> Callable[[Any], Any]:
    """The handler is told which function it stands for."""
    return lambda handler: _HANDLERS.update({id(x): functools.partial(handler, x) for x in functions}) or handler


for _function, _handler in [
    (len, subscripts.length),
    (bool, operations.truth),
    (abs, operations.absolute),
    (zip, rows.zipped),
    (enumerate, rows.enumerated),
    (typing.cast, lambda interpreter, kind, x: x),
    (operator.getitem, subscripts.get),
    (operator.setitem, subscripts.put),
    (operator.delitem, functools.partial(subscripts.put, value=MISSING)),
    (operator.iadd, lambda interpreter, a, b: operations.binary(interpreter, ast.Add, a, b, in_place=True)),
]:
    _handles(_function)(_handler)


# Objects


@_handles(getattr)
def _getattr(interpreter: Interpreter, holder: Any, name: Any, *default: Any) -> Any:
    if type(holder) is Late:
        return interpreter.effects.lazily(getattr, holder, name, *default)
    return attributes.get(interpreter, holder, subscripts.as_key(interpreter, name), *default)


def _reach_into(interpreter: Interpreter, getter: Any, holder: Any) -> Any:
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


@_handles(hasattr)
def _hasattr(interpreter: Interpreter, holder: Any, name: Any) -> Any:
    if type(holder) is Late:
        return interpreter.effects.lazily(hasattr, holder, name)
    if is_a(holder, (Plain, Live)):
        return hasattr(interpreter.type_of(holder), name)
    return _getattr(interpreter, holder, name, MISSING) is not MISSING


@_handles(setattr, delattr)
def _setattr(interpreter: Interpreter, holder: Any, name: Any, value: Any = MISSING) -> None:
    attributes.put(interpreter, holder, subscripts.as_key(interpreter, name), value)


@_handles(vars)
def _vars(interpreter: Interpreter, holder: Any = MISSING) -> Any:
    if holder is MISSING:
        return _locals(interpreter)
    if is_a(holder, (type, types.ModuleType)):
        return interpreter.outside.note(vars(holder), f"vars({holder.__name__})")
    return attributes.get(interpreter, holder, "__dict__")


@_handles(locals)
def _locals(interpreter: Interpreter) -> dict[str, Any]:
    frame, outside = interpreter.frame, interpreter.outside
    return {
        name: x
        for name in frame.cells
        if name[0] != "." and (x := outside.load(frame.place(name), False)) is not MISSING
    }


@_handles(globals)
def _globals(interpreter: Interpreter) -> dict[str, Any]:
    return interpreter.frame.names


@_handles(super)
def _super(interpreter: Interpreter, *args: Any) -> Any:
    frame = interpreter.frame
    return super(*args or (frame.cells["__class__"].cell_contents, frame.first_argument))


@_handles(type)
def _type(interpreter: Interpreter, x: Any, *more: Any) -> Any:
    return NotImplemented if more else interpreter.type_of(x)


@_handles(isinstance)
def _isinstance(interpreter: Interpreter, x: Any, kinds: Any) -> bool:
    if is_a(x, (Late, Proxy)) or (is_a(x, Tensor) and not isinstance(x, kinds)):
        return issubclass(interpreter.type_of(x), kinds)
    return isinstance(x, kinds)


@_handles(np.isscalar)
def _isscalar(interpreter: Interpreter, x: Any) -> Any:
    return interpreter.type_of(x) is not np.ndarray if type(x) is Plain else np.isscalar(x)


@_handles(id)
def _id(interpreter: Interpreter, x: Any) -> int:
    interpreter.trace.script.pin(x)
    return id(subscripts.as_key(interpreter, x) if is_a(x, Tensor) else x)


@_handles(eval)
def _eval(interpreter: Interpreter, source: Any, names: Any = None, variables: Any = None) -> Any:
    source, around = subscripts.as_key(interpreter, source), interpreter.frame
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


@_handles(np.printoptions)
def _printoptions(interpreter: Interpreter, *args: Any, **kwargs: Any) -> Any:
    return interpreter.effects.call(np.printoptions, args, kwargs, is_late=True)


@_handles(sys.exc_info)
def _exc_info(interpreter: Interpreter) -> tuple[Any, ...]:
    return next(((type(x), x, x.__traceback__) for x in interpreter.handling[::-1]), (None, None, None))


@_handles(sys.exit)
def _exit(interpreter: Interpreter, *status: Any) -> None:
    raise interpreter.raising(SystemExit(*status))


@_handles(exec)
def _exec(interpreter: Interpreter, *args: Any) -> None:
    raise TraceError("`exec` cannot be followed; run it outside, or use `eval` for a formula")


# Iterators


@_handles(iter)
def _iter(interpreter: Interpreter, x: Any, *sentinel: Any) -> Any:
    site = interpreter.site
    if site in interpreter.lessons.plain and (x in interpreter.outside or type(x) is Late):  # it outlives the call
        return interpreter.call_opaque(iter, x, *sentinel)
    iterator = iter(interpreter.follow(x), *sentinel) if sentinel else interpreter.iterate(x)
    interpreter.iterators[id(iterator)] = site
    return interpreter.outside.born(iterator)


@_handles(next)
def _next(interpreter: Interpreter, iterator: Any, *default: Any) -> Any:
    if method := attributes.own_method(interpreter, iterator, "__next__"):
        try:
            return interpreter.call(method)
        except StopIteration:
            if default:
                return default[0]
            raise
    if type(iterator) is Late or iterator in interpreter.outside:
        return interpreter.call_opaque(next, iterator, *default)
    return next(interpreter.iterate(iterator), *default) if isinstance(iterator, Iterator) else next(iterator)


@_handles(reversed)
def _reversed(interpreter: Interpreter, x: Any) -> Any:
    if method := attributes.own_method(interpreter, x, "__reversed__"):
        return interpreter.call(method)
    found = rows.backwards(interpreter, x)
    return interpreter.outside.born(reversed(list(interpreter.iterate(x)))) if found is NotImplemented else found


@_handles(range)
def _range(interpreter: Interpreter, *bounds: Any) -> range:
    return range(*[interpreter.prepared(x, False) for x in bounds])


@_handles_each(set, frozenset)
def _set(kind: type, interpreter: Interpreter, source: Any = ()) -> Any:
    return interpreter.outside.born(kind([subscripts.as_key(interpreter, x) for x in interpreter.iterate(source)]))


def _is_late(interpreter: Interpreter, x: Any) -> bool:
    """Whether it is a container whose items are best read after the program, as a log that keeps growing is."""
    return type(x) is Late or id(x) in interpreter.effects.changers or (is_a(x, list) and interpreter.is_growing(x))


@_handles(sum)
def _sum(interpreter: Interpreter, source: Any, start: Any = 0) -> Any:
    if _is_late(interpreter, source):
        return NotImplemented
    interpreter.note_read(source)
    found = runs.stacked(source, interpreter.arrays.traced, may_be_open=True) if runs.has_runs(source) else None
    if found is not None:  # the rows to spare are zeros
        total = found[0].sum(0)
        source = [
            traced_numbers.as_number(total)
            if found[1] is Species.NUMBER
            else total
            if found[1] is Species.TENSOR
            else Plain(total)
        ]
    terms = list(interpreter.iterate(source))
    if all(type(x) in (int, float) for x in terms) and type(start) in (int, float):
        return sum(terms, start)  # which is more exact than adding them one by one
    return functools.reduce(lambda a, b: operations.binary(interpreter, ast.Add, a, b), terms, start)


@_handles_each(min, max)
def _extreme(function: Any, interpreter: Interpreter, *args: Any, key: Any = None, **default: Any) -> Any:
    if len(args) == 1 and _is_late(interpreter, args[0]):
        return NotImplemented
    interpreter.note_read(args[0])
    if len(args) == 1 and not key and (runs.has_runs(args[0]) or is_a(args[0], (Tensor, Plain))):
        found = runs.stacked(args[0], interpreter.arrays.traced) if type(args[0]) is list else (args[0], Species.TENSOR)
        if found is not None and found[0].ndim == 1 and len(found[0]) > 8:
            values = found[0]
            place = getattr(
                np.where(values != values, values[0], values), f"arg{function.__name__}"
            )()  # Python skips a NaN
            return subscripts.row_of(values, found[1], place)
    candidates = list(interpreter.iterate(args[0]) if len(args) == 1 else args)
    if not candidates or (not key and not any(is_traced(x) or type(x) is Late for x in candidates)):
        return (
            interpreter.call_pure(function, (candidates,), default)
            if all(map(as_leaf, candidates))
            else function(interpreter.prepared(candidates, False), **default)
        )
    best, *others = [(x, interpreter.call(key, x) if key else x) for x in candidates]
    for pair in others:
        is_better = operations.compare(interpreter, ast.Lt if function is min else ast.Gt, pair[1], best[1])
        best = choose(interpreter, is_better, lambda: pair, lambda: best)  # noqa: B023
    return best[0]


@_handles_each(any, all)
def _any_or_all(function: Any, interpreter: Interpreter, source: Any) -> Any:
    if _is_late(interpreter, source):
        return NotImplemented
    if is_a(source, (Tensor, Plain)) and source.ndim == 1:
        return operations.truth(interpreter, getattr(source, function.__name__)())
    deciding, result = function is any, function is all
    for x in interpreter.iterate(source):
        flag = operations.truth(interpreter, x)
        flag = interpreter.decide(flag) if isinstance(source, Iterator) else flag  # whose next step may have effects
        if flag is deciding:
            return deciding
        if type(flag) is not bool:
            result = (
                flag
                if type(result) is bool
                else operations.binary(interpreter, ast.BitOr if deciding else ast.BitAnd, result, flag)
            )
    return result


@_handles(sorted)
def _sorted(interpreter: Interpreter, source: Any, *, key: Any = None, reverse: Any = False) -> Any:
    if _is_late(interpreter, source):
        return NotImplemented
    found = list(interpreter.iterate(source))
    kinds = {leaf and (leaf.shape, leaf.dtype) for leaf in map(as_leaf, found)}
    if key is None and any(map(is_traced, found)) and len(kinds) == 1 and None not in kinds:
        table = runs.stacked(found, interpreter.arrays.traced)
        if table is not None and table[0].ndim == 1:
            ordered = np.sort(table[0])[:: -1 if interpreter.decide(reverse) else 1]
            return interpreter.outside.born([subscripts.row_of(ordered, table[1], i) for i in range(len(found))])
    keys = interpreter.prepared([interpreter.call(key, x) for x in found] if key else found, False, keeps_numbers=True)
    order = sorted(range(len(found)), key=keys.__getitem__, reverse=interpreter.decide(reverse))
    return interpreter.outside.born([found[i] for i in order])


@_handles(collections._count_elements)  # type: ignore[attr-defined]
def _count(interpreter: Interpreter, counts: Any, source: Any) -> None:
    """`Counter.update`."""
    for x in interpreter.iterate(source):
        before = interpreter.call(attributes.get(interpreter, counts, "get"), x, 0)
        subscripts.put(interpreter, counts, x, operations.binary(interpreter, ast.Add, before, 1))


@_handles_each(heapq.heappush, heapq.heappop, heapq.heapify, heapq.heapreplace, heapq.heappushpop)
@_handles_each(bisect.insort_left, bisect.insort_right)
def _keep_in_order(function: Any, interpreter: Interpreter, items: Any, *args: Any, **kwargs: Any) -> Any:
    outside = interpreter.outside
    if type(items) is not list or items in outside or kwargs:
        return NotImplemented
    if outside.regions:
        raise TraceError(f"it changes a list with `{function.__name__}`")
    interpreter.prepared((items, args), False, keeps_numbers=True)  # for the guards on what their `<` reads
    return function(items, *args)


def _shuffle(interpreter: Interpreter, function: Any, x: Any) -> Any:
    """NumPy's, on an array of the function's own. A permutation takes the same random numbers."""
    permutation = getattr(getattr(function, "__self__", None), "permutation", None)
    if permutation is None or not (type(x) is Plain or (type(x) is np.ndarray and x not in interpreter.outside)):
        return NotImplemented
    interpreter.statement = None
    subscripts.put(
        interpreter, x, ..., subscripts.get(interpreter, x, interpreter.effects.call(permutation, (len(x),), {}))
    )
    return None


def _scaled_draw(interpreter: Interpreter, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A normal or uniform draw with traced parameters is a standard one, scaled and shifted."""
    name = getattr(function, "__name__", "")
    if name not in _PARAMETERS or not purity.module_of(function).startswith(("numpy", "random")):
        return NotImplemented
    given = dict(zip((*_PARAMETERS[name], "size"), args)) | kwargs
    shift, scale = (given.pop(key, default) for key, default in zip(_PARAMETERS[name], (0.0, 1.0)))
    shift, scale = (traced_numbers.as_array(x) if is_a(x, Tensor) else x for x in (shift, scale))
    if name == "uniform":
        scale = operations.binary(interpreter, ast.Sub, scale, shift)
    if shape := np.broadcast_shapes(np.shape(shift), np.shape(scale)):
        given.setdefault("size", shape)
    standard = interpreter.effects.call(function, (0.0, 1.0), given)
    return operations.binary(interpreter, ast.Add, shift, operations.binary(interpreter, ast.Mult, scale, standard))


# Numbers and text


@_handles_each(float, int)
def _number(kind: type, interpreter: Interpreter, x: Any = 0, *more: Any) -> Any:
    if method := attributes.own_method(interpreter, x, f"__{kind.__name__}__"):
        return interpreter.call(method)
    if more or not is_a(x, (Tensor, Plain)) or x.size != 1:
        return NotImplemented
    if is_a(x, Tensor) and kind is float:
        leave_tape(x, "converting to a Python float")
    return traced_numbers.settled(traced_numbers.as_number(x, FLOAT64) if kind is float else as_int(x))


@_handles(round)
def _round(interpreter: Interpreter, x: Any, ndigits: Any = None) -> Any:
    if not is_a(x, (Tensor, Plain)):
        return NotImplemented
    if ndigits is not None:  # Python rounds the decimal digits exactly, as no op does
        return interpreter.effects.lazily(round, x, ndigits)
    return as_int(np.rint(x) if x.dtype.kind == "f" else x)


@_handles(divmod)
def _divmod(interpreter: Interpreter, a: Any, b: Any) -> Any:
    return tuple([operations.binary(interpreter, op, a, b) for op in (ast.FloorDiv, ast.Mod)])


@_handles(pow)
def _pow(interpreter: Interpreter, a: Any, b: Any, *modulus: Any) -> Any:
    return NotImplemented if modulus else operations.binary(interpreter, ast.Pow, a, b)


@_handles_each(str, repr, ascii, format)
def _text(function: Any, interpreter: Interpreter, *args: Any, **kwargs: Any) -> Any:
    return interpreter.as_text(function, *args, **kwargs)


@_handles_each(np.array, np.asarray, np.asanyarray, np.ascontiguousarray)
def _array(function: Any, interpreter: Interpreter, x: Any, dtype: Any = None, **options: Any) -> Any:
    if runs.has_runs(x) or options.keys() - {"copy"} or type(x) is Late or _is_late(interpreter, x):
        return NotImplemented
    x = interpreter.prepared(x, False, keeps_numbers=True) if is_a(x, (list, tuple)) else x
    if not any(map(is_traced, leaves(x))):
        return NotImplemented
    is_array = type(x) is Plain and interpreter.type_of(x) is np.ndarray
    if is_array and function is not np.array and (dtype is None or np.dtype(dtype) == x.dtype):
        return x
    return traced_numbers.as_array(x, dtype)


@_handles_each(np.where, np.nonzero, np.flatnonzero)
def _nonzero(function: Any, interpreter: Interpreter, x: Any, *others: Any, **options: Any) -> Any:
    if others or options or not is_a(x, (Tensor, Plain)):
        return NotImplemented
    found = selections.nonzero(interpreter, x.reshape(-1) if function is np.flatnonzero else x)
    return found[0] if function is np.flatnonzero and found is not NotImplemented else found


@_handles(np.allclose)
def _allclose(interpreter: Interpreter, *args: Any, **options: Any) -> Any:
    return operations.truth(interpreter, interpreter.call(np.all, interpreter.call(np.isclose, *args, **options)))


@_handles(np.array_equal)
def _array_equal(interpreter: Interpreter, a: Any, b: Any, *more: Any, **options: Any) -> Any:
    if more or options or not all(is_a(x, (Tensor, Plain, np.ndarray)) for x in (a, b)):
        return NotImplemented
    is_alike = attributes.get(interpreter, a, "shape") == attributes.get(interpreter, b, "shape")
    return is_alike and operations.truth(interpreter, interpreter.call(np.all, interpreter.equals(a, b)))


@_handles(math.isclose)
def _isclose(interpreter: Interpreter, a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    if not is_traced(a) and not is_traced(b):
        return NotImplemented
    a, b, rel_tol, abs_tol = (traced_numbers.as_number(x, FLOAT64)._tensor for x in (a, b, rel_tol, abs_tol))
    is_near = abs(a - b) <= np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
    return traced_numbers.as_number((a == b) | (is_near & np.isfinite(a) & np.isfinite(b)))


@_handles(warnings.warn)
def _warn(interpreter: Interpreter, message: Any, category: Any = None, stacklevel: int = 1, **unused: Any) -> None:
    """It names the user's line, which the launcher is not called from."""
    frame = interpreter.users_frame
    place = frame.code.co_filename, getattr(frame.site, "lineno", 0), frame.names.get("__name__")
    registry = interpreter.outside.note(frame.names.setdefault("__warningregistry__", {}), "__warningregistry__")
    interpreter.effects.call(warnings.warn_explicit, (message, category or UserWarning, *place), {"registry": registry})


@_handles(copy.deepcopy)
def _deepcopy(interpreter: Interpreter, x: Any, *memo: Any) -> Any:
    """A model is copied after the program, as `best = copy.deepcopy(model)` asks for."""
    is_model = x in interpreter.outside and is_a(x, Watched)
    return interpreter.effects.call(copy.deepcopy, (x, *memo), {}, is_late=True) if is_model else NotImplemented


@_handles_each(np.float64, np.float32, np.int64, np.int32, np.bool_)
def _scalar(kind: Any, interpreter: Interpreter, x: Any = 0) -> Any:
    if not is_a(x, (Tensor, Plain)):
        return NotImplemented
    array: Any = traced_numbers.as_array(x, kind)
    return array if array.shape else array[()]
