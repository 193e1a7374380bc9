"""Makes an argument or a message again, outside the program, from the values that it had inside."""

from __future__ import annotations

import enum
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.capture.calls import purity
from tapegrad.autograd.capture.flow.forms import Stacked
from tapegrad.autograd.capture.values import Late, Moment, is_a, is_traced, leaves
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.origins import is_core
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.weak import Weak, strong
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

Recipe = Callable[[Sequence[np.ndarray]], Any]


def recipe_for(interpreter: Interpreter, x: Any, operands: list[Tensor]) -> Recipe:
    """The recipe is to be given the values of the `operands`, which this adds to."""
    x = x.copy if type(x) is Moment else x
    if is_traced(x) or is_a(x, Live):
        place, convert = len(operands), _converter(x)
        operands.append(strong(as_tensor(x))._live()._off_tape())
        if type(operands[-1]._data) is Batched:
            raise TraceError("under vmap, a message cannot show one example's values")
        return lambda values: convert(values[place].copy()[()])
    if type(x) is Late:
        if x.site or x.variable or x.is_in_order:
            raise TraceError("a message in it needs Python state that may change")
        call = recipe_for(interpreter, (x.function, x.args, x.kwargs), operands)
        return lambda values: called(*call(values))
    if type(x) is slice:
        bounds = recipe_for(interpreter, leaves(x), operands)
        return lambda values: slice(*bounds(values))
    if is_a(x, Stacked):
        raise TraceError("a message in it shows a list that a compiled loop has filled")
    pairs = None if x in interpreter.outside else trees.children(x)
    if pairs is None:
        interpreter.check_lasting(x)
        interpreter.trace.script.pin(x)
        is_new = x not in interpreter.outside and not callable(x) and not is_a(x, enum.Enum)
        if is_new and (is_a(x, (dict, deque)) or (purity.is_seen_into(x) and not is_core(type(x)))):
            raise TraceError(f"it shows a new {type(x).__name__}")
        return lambda values: x
    pairs = list(pairs)
    kind, keys = type(x), [key for key, _ in pairs]
    parts = [recipe_for(interpreter, item, operands) for _, item in pairs]
    return lambda values: trees.rebuild(kind, keys, [part(values) for part in parts])


def called(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)


def _converter(x: Any) -> Callable[[Any], Any]:
    if is_a(x, Tensor) and type(x) is not Weak:
        return (lambda array: Tensor(array, requires_grad=True)) if x.requires_grad else wrap
    is_number = (
        type(x._value) in (int, float, complex)
        if is_a(x, Live)
        else type(x) is Weak or (type(x) is Plain and x._is_number)
    )
    return np.generic.item if is_number else lambda array: array
