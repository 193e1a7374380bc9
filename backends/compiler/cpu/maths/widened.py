"""Functions of float32 alone. They compute in float64, so a result that float32 can hold, such as 3⁵, is exact."""

from __future__ import annotations

import math

from tapegrad.backends.arrays.dtypes import FLOAT32, FLOAT64
from tapegrad.backends.compiler.cpu.llvm_text import Value
from tapegrad.backends.compiler.cpu.maths.exponential import exp, log
from tapegrad.backends.compiler.cpu.maths.steps import times_sign


def log10(x: Value) -> Value:
    return (log(x.astype(FLOAT64)) * (1 / math.log(10))).astype(FLOAT32)


def cbrt(x: Value) -> Value:
    return times_sign(exp(log(abs(x).astype(FLOAT64)) * (1 / 3)).astype(FLOAT32), x)


def power(base: Value, exponent: Value) -> Value:
    size = exp(log(abs(base).astype(FLOAT64)) * exponent.astype(FLOAT64)).astype(FLOAT32)
    is_whole, half = exponent.intrinsic("trunc").eq(exponent), exponent * 0.5
    result = (is_whole & half.intrinsic("trunc").ne(half)).select(times_sign(size, base), size)
    is_one = exponent.eq(0) | base.eq(1) | (base.eq(-1) & abs(exponent).eq(math.inf))
    return is_one.select(1, ((base < 0) & (base > -math.inf) & ~is_whole).select(math.nan, result))
