"""`raise` and `assert` on a side of a compiled branch: a check, whose message is made from that call's values."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.capture.tracebacks import note_line, with_users_lines
from tapegrad.autograd.capture.values import Late, Moment, is_a, is_traced
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

Recipe = Callable[[tuple[np.ndarray, ...]], Any]


def raised_again(
    kind: type[BaseException], args: tuple[Any, ...], attributes: dict[str, Any], lines: list[Any]
) -> BaseException:
    error = kind.__new__(kind, *args)
    error.args = args
    vars(error).update(attributes, _lines=list(lines))
    return with_users_lines(error)


def compile_raise(interpreter: Interpreter, error: Exception) -> bool:
    """Returns whether the program will raise this error when it gets here."""
    is_in_loop = any(region.is_loop for region in interpreter.outside.regions)
    if error is not interpreter.raised or interpreter.handlers or (interpreter.effects.reports and not is_in_loop):
        return False
    operands: list[Any] = []

    def recipe(x: Any) -> Recipe:
        x = x.copy if type(x) is Moment else x
        if is_traced(x) or is_a(x, Live):
            place, data = len(operands), as_tensor(x)._live()._data
            if type(data) is Batched:
                raise TraceError("under vmap, an error's message cannot show one example's values")
            operands.append(data)
            is_number = type(x._value) in (int, float) if is_a(x, Live) else type(x) is Plain and x._is_number
            convert: Any = wrap if is_a(x, Tensor) else np.generic.item if is_number else lambda array: array
            return lambda values: convert(values[place].copy()[()])
        if type(x) is Late:
            if x.site or x.variable:
                raise TraceError("an error's message needs the result of a call that has effects")
            call = recipe((x.function, x.args, x.kwargs))
            return lambda values: (lambda function, args, kwargs: function(*args, **kwargs))(*call(values))
        pairs = None if x in interpreter.outside else trees.children(x)
        parts = [recipe(item) for _, item in pairs or ()]
        return (
            (lambda values: x)
            if pairs is None
            else lambda values: trees.rebuild(type(x), x, [y(values) for y in parts])
        )

    note_line(error, interpreter.frame)
    lines, kind = vars(error).pop("_lines"), type(error)
    make = recipe((error.args, dict(vars(error))))

    def complain(*values: np.ndarray) -> None:
        raise raised_again(kind, *make(values), lines)

    current_trace().xp.fail_if(True, complain, *operands)  # type: ignore[union-attr]
    return True
