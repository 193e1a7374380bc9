"""The recurrence of a filter with feedback, whose last results stay in registers."""

from __future__ import annotations

import math

from tapegrad.backends.arrays.dtypes import DType, Shape
from tapegrad.backends.compiler.cpu.externs.items import Item
from tapegrad.backends.compiler.cpu.llvm_text import Function, Index, Value
from tapegrad.backends.compiler.ir.externs import Extern
from tapegrad.backends.compiler.ir.graph import Type

_HIGHEST_ORDER = 32
_LATENCY = 4  # cycles, of the multiply-add that waits for the last result. So many signals at once hide it.


def feedback_extern(order: int, shape: Shape, dtype: DType) -> Extern | None:
    """For signals (..., count, n). Its stack has the leading axes, and then one that counts groups of signals."""
    *stack, count, n = shape
    if order > _HIGHEST_ORDER or 0 in shape:
        return None
    abreast = math.gcd(count, _LATENCY if order <= _LATENCY else 1)
    cycles = n * max(_LATENCY, abreast * order)
    return Extern(emit_feedback, (*stack, count // abreast), (Type((abreast, n), dtype),), cycles)


def emit_feedback(function: Function, weights: Item, x: Item, y: Item) -> None:
    """`y[i] = x[i] - weights[0] * y[i - 1] - weights[1] * y[i - 2] - ...`, along each row."""
    (count, n), (order,) = x.shape, weights.shape
    factors = [-weights.load(k) for k in range(order)]

    def advance(i: Index, *earlier: Value) -> list[Value]:
        kept = []
        for row in range(count):
            total, recent = x.load(row, i), earlier[row * order :][:order]
            for k in reversed(range(order)):  # the newest comes last, so that the others need not wait for it
                total = recent[k].fma(factors[k], total)
            y.store(total, row, i)
            kept += [total, *recent[:-1]]
        return kept

    function.loop(n, advance, [function.constant(0, x.dtype)] * (count * order))
