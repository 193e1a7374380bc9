"""NumPy's work on nothing but lengths and constants, such as `np.sin(np.arange(len(x)))`.

A trace that knows the lengths leaves this work to NumPy. One that does not must get the same bits, so it has the
program call NumPy for the functions that compiled code rounds in another way.
"""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture.values import ATOMS, is_a, leaves
from tapegrad.autograd.core.tensor import wrap
from tapegrad.autograd.jit.changing_sizes import LiveLength, is_fixed
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.recording.operands import roaming
from tapegrad.backends.compiler.ir.ancestry import ancestry
from tapegrad.backends.compiler.ir.symbols import Symbol
from tapegrad.backends.compiler.lowering.builder import EXACT

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


def call_on_numbers(interpreter: Interpreter, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A pure call on numbers that differ from call to call. The launcher makes it, unless it only counts."""
    parts, sizes = leaves((args, kwargs)), interpreter.trace.sizes
    if not kwargs and all(map(is_fixed, parts)):
        if any(function is x for x in (int, round, operator.index)) and len(args) == 1 and is_fixed(args[0]):
            return args[0]
        if any(function is x for x in (min, max, abs, math.prod, operator.neg)):
            return function(*args)
    lengths = [x for x in parts if type(x) is LiveLength]
    with sizes.expecting(lengths):
        result = interpreter.early.needed(interpreter.effects.lazily(function, *args, **kwargs))
    if type(result) is not Plain:
        return result
    if len(lengths) == sum(is_a(x, Live) for x in parts):
        sizes.arrays.add(interpreter.trace.symbols[-1].variable)
    return result if any(is_a(x, np.ndarray) for x in parts) else result.__copy__()  # each pass of a loop has its own


def as_numpy_rounds(interpreter: Interpreter, function: Any, args: tuple[Any, ...], result: Any) -> Any:
    """What to use in place of the traced result of a call."""
    trace, arrays = interpreter.trace, [x._tensor._live()._data for x in args if type(x) is Plain]
    is_inexact = function is operator.pow or (is_a(function, np.ufunc) and function.__name__ not in EXACT)
    if not (is_inexact and type(result) is Plain and result.dtype.kind == "f" and not result._is_number):
        return result
    if not all(type(x) is Plain or is_a(x, (*ATOMS, np.ndarray)) for x in args) or set(map(type, arrays)) != {Symbol}:
        return result
    sources, _ = ancestry([x.variable for x in arrays], trace.draft.outermost, lambda x: False)
    if not sources or not trace.sizes.arrays.issuperset(sources):
        return result
    others = [None if type(x) is Plain else np.copy(x) if is_a(x, np.ndarray) else x for x in args]

    def compute(*given: np.ndarray) -> Any:
        unread = iter(given)
        return function(*[next(unread) if x is None else x for x in others])

    return Plain(roaming(wrap(trace.xp.host_call(compute, arrays, result.shape, result.dtype))))
