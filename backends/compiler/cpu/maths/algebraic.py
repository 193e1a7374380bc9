"""The hypotenuse and the remainder of a division."""

from __future__ import annotations

import math

import numpy as np

from tapegrad.backends.compiler.cpu.llvm_text import Value
from tapegrad.backends.compiler.cpu.maths.steps import bias_of, exact_fma, replace_rare, times_sign


def hypot(a: Value, b: Value) -> Value:
    """Scales by a power of two, which is exact, so that the squares neither overflow nor underflow."""
    a, b = abs(a), abs(b)
    greater, reach = (a > b).select(a, b), 2.0 ** (bias_of(a.dtype) // 3)
    one = a.function.constant(1, a.dtype)
    scale = (greater > reach).select(1 / reach**2, (greater < 1 / reach).select(reach**2 * 64, one))
    x, y = a * scale, b * scale
    return (a.eq(math.inf) | b.eq(math.inf)).select(math.inf, x.fma(x, y * y).intrinsic("sqrt") / scale)


def fmod(a: Value, b: Value) -> Value:
    """The exact remainder, with the sign of `a`.

    While the quotient is small enough for floats to count it, rounding makes it at most 1 too large. The remainder is
    then negative, and adding the divisor corrects it. Larger quotients go to the C library.
    """
    size, step = abs(a), abs(b)
    quotient = (size / step).intrinsic("trunc")
    rest = exact_fma(-quotient, step, size)
    is_counted = (quotient < 1 / float(np.finfo(a.dtype).eps)) & (step < math.inf)
    return replace_rare(times_sign((rest < 0).select(rest + step, rest), a), ~is_counted, lambda: a % b)
