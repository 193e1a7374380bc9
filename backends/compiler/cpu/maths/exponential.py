"""Exponentials, logarithms, the hyperbolic functions and their inverses."""

from __future__ import annotations

import math

import numpy as np

from tapegrad.backends.compiler.cpu.llvm_text import INT32, Value
from tapegrad.backends.compiler.cpu.maths import coefficients
from tapegrad.backends.compiler.cpu.maths.steps import (
    as_bits,
    as_float,
    at_least,
    at_most,
    bias_of,
    bits_of,
    nearest_whole,
    polynomial,
    power_of_two,
    reduced,
    shifter_of,
    times_sign,
)


def exp(x: Value, halvings: int = 0) -> Value:
    """exp(x) / 2 ** halvings."""
    limit = (2 * bias_of(x.dtype) - 2) * math.log(2)
    x = at_least(at_most(x, limit), -limit)
    n, exponents = nearest_whole(x, 1 / math.log(2), offset=2 * bias_of(x.dtype) - halvings)
    return _exp_of_parts(n - halvings if halvings else n, exponents, reduced(x, n, coefficients.LN2))


def exp2(x: Value) -> Value:
    limit = 2 * bias_of(x.dtype) - 2
    x = at_least(at_most(x, limit), -limit)
    n, exponents = nearest_whole(x, 1, offset=2 * bias_of(x.dtype))
    return _exp_of_parts(n, exponents, (x - n) * math.log(2))


def expm1(x: Value) -> Value:
    info = np.finfo(x.dtype)
    # Beyond these limits the result is infinite or rounds to -1.
    clamped = at_least(at_most(x, (info.maxexp + 0.25) * math.log(2)), -40)
    # Half the result is computed, because 2ⁿ overflows a little before the result does.
    n, exponent = nearest_whole(clamped, 1 / math.log(2), offset=bias_of(x.dtype) - 1)
    scale = power_of_two(exponent)
    half = expm1_near_zero(reduced(clamped, n, coefficients.LN2)).fma(scale, scale - 0.5)
    # Halving would lose the last bit of a denormal, and the sum would lose the sign of a zero.
    return (abs(x) < float(info.eps) / 4).select(x, half + half)


def log(x: Value) -> Value:
    return _log_limits(x, _log_of_parts(*_split_any(x)))


def log2(x: Value) -> Value:
    n, mantissa = _split_any(x)
    return _log_limits(x, _log_near_one(mantissa).fma(1 / math.log(2), n))


def log1p(x: Value) -> Value:
    """The logarithm of the rounded 1 + x, plus the first-order effect of what that rounding lost."""
    total = x + 1
    lost = x - (total - 1)
    result = _log_of_parts(*_split(total)) + lost / total
    return x.eq(0).select(x, _log_limits(total, result))


def sinh(x: Value) -> Value:
    square, half = x * x, exp(abs(x), halvings=1)
    near_zero = polynomial(square, coefficients.SINH).fma(square * x, x)
    return (square < 1).select(near_zero, times_sign(half - 0.25 / half, x))


def cosh(x: Value) -> Value:
    half = exp(abs(x), halvings=1)
    return half + 0.25 / half


def tanh(x: Value) -> Value:
    """tanh|x| = (u + r) / (u + c), by the addition formula.

    Here |x| = n ln(2) / 2 + r, c = r / tanh(r) and u = (2ⁿ - 1)(c + r) / 2.
    Near 0, u is 0 and nothing cancels. The quotient cannot pass 1, because r < c.
    """
    size = at_most(abs(x), 20)
    n, exponent = nearest_whole(size, 2 / math.log(2), offset=bias_of(x.dtype) - 1)
    r = n.fma(-math.log(2) / 2, size)  # one part of ln 2 is enough: tanh flattens faster than n grows
    square = r * r
    c = polynomial(square, coefficients.TANH).fma(square, 1)
    growth, total = power_of_two(exponent) - 0.5, c + r
    return times_sign(growth.fma(total, r) / growth.fma(total, c), x)


def arcsinh(x: Value) -> Value:
    size = abs(x)
    return times_sign(_log_of_sum(size, size * size / (size.fma(size, 1).intrinsic("sqrt") + 1)), x)


def arccosh(x: Value) -> Value:
    excess = x - 1
    return (x < 1).select(math.nan, _log_of_sum(excess, (excess * (x + 1)).intrinsic("sqrt")))


def arctanh(x: Value) -> Value:
    size = abs(x)
    return times_sign(log1p(2 * (size / (1 - size))) * 0.5, x)


def expm1_near_zero(r: Value) -> Value:
    """exp(r) - 1, for |r| up to about ln(2) / 2."""
    return polynomial(r, coefficients.EXP).fma(r * r, r)


def _exp_of_parts(n: Value, exponents: Value, r: Value) -> Value:
    """2ⁿ exp(r). The low bits of `exponents` hold n plus twice the bias. 2ⁿ may be out of range, but not its root."""
    mantissa = polynomial(r, coefficients.EXP).fma(r, 1).fma(r, 1)
    if r.function.target.has("avx512f") and r.lanes * r.dtype.itemsize == 64:
        return _scale_avx512(mantissa, n)
    # 2ⁿ is applied in two halves, so that the last product rounds to a denormal or overflows as it should.
    half = exponents >> 1
    return mantissa * power_of_two(half) * power_of_two(exponents - half)


def _scale_avx512(x: Value, n: Value) -> Value:
    """2ⁿ x in one instruction, for a full register."""
    name = f"x86.avx512.mask.scalef.{'ps' if x.dtype == np.float32 else 'pd'}.512"
    all_lanes = x.function.constant(-1, np.dtype(f"i{x.lanes // 8}"))
    current_rounding = x.function.constant(4, INT32)
    return x.function.intrinsic(name, [x, n, x, all_lanes, current_rounding], x.dtype, x.lanes)


def _split(x: Value) -> tuple[Value, Value]:
    """A whole number n and a mantissa in [√½, √2) with x = 2ⁿ mantissa, for a positive normal x."""
    width, shifter = np.finfo(x.dtype).nmant, shifter_of(x.dtype)
    lowest, one, shifter_bits = (bits_of(number, x.dtype) for number in (math.sqrt(0.5), 1, shifter))
    bits = as_bits(x) + (one - lowest)  # carries into the exponent from √2 on
    # Converts through the bits, since x86 has no vector conversion from int64 before AVX-512.
    n = as_float((bits >> width) | shifter_bits) - (shifter + bias_of(x.dtype))
    return n, as_float((bits & (2**width - 1)) + lowest)


def _split_any(x: Value) -> tuple[Value, Value]:
    """As `_split`, but x may also be a denormal, which is first scaled up to a normal number."""
    info = np.finfo(x.dtype)
    denormal = x < float(info.smallest_normal)
    n, mantissa = _split(denormal.select(x * 2.0**info.nmant, x))
    return denormal.select(n - info.nmant, n), mantissa


def _log_near_one(mantissa: Value) -> Value:
    """log(mantissa), as a series in s = f / (2 + f), where f = mantissa - 1."""
    f = mantissa - 1
    s = f / (mantissa + 1)
    square = s * s
    # The first term, 2s, is taken as f - sf: f is exact, so the rounding of s hardly shows.
    return polynomial(square, coefficients.LOG).fma(square, -f).fma(s, f)


def _log_of_parts(n: Value, mantissa: Value) -> Value:
    """log(2ⁿ mantissa)."""
    high, low = coefficients.LN2[n.dtype.name]
    return n.fma(high, n.fma(low, _log_near_one(mantissa)))


def _log_limits(x: Value, result: Value) -> Value:
    """`result` where x is positive and finite, and log(x) elsewhere."""
    outside = x.eq(0).select(x.function.constant(-math.inf, x.dtype), math.nan)
    return (x <= 0).select(outside, (x < math.inf).select(result, x))


def _log_of_sum(a: Value, b: Value) -> Value:
    """log(1 + a + b). If a is huge, b must be about equal to it or have overflowed, and the result is log(2a)."""
    is_huge = a > 1 / float(np.finfo(a.dtype).eps)
    result = log1p(is_huge.select(a, a + b))
    return is_huge.select(result + math.log(2), result)
