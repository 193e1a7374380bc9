"""Elementary functions as inline vector code, since LLVM would call libm once for every lane.

Each takes float32 or float64 of any width. It reduces the argument to a short interval, evaluates a
polynomial from `coefficients` there, and undoes the reduction.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from tapegrad.backends.compiler.cpu import coefficients
from tapegrad.backends.compiler.cpu.ir import INT32, DType, Value

# The first whole number at which erf rounds to 1. Its polynomial is fitted up to there.
_ERF_SATURATES = {"float32": 4.0, "float64": 6.0}
# Up to here, the count of quarter turns times a leading part of `HALF_PI` is exact.
_LARGEST_ANGLE = {"float32": 1.5 * 2**12, "float64": 1.5 * 2**20}


def exp(x: Value) -> Value:
    bias = _bias(x.dtype)
    limit = 2 * bias * math.log(2)  # the widest range in which both halves of n below are exponents
    x = _at_least(_at_most(x, limit), -limit)
    n, exponents = _round(x, 1 / math.log(2), offset=2 * bias)
    r = _reduce(x, n, coefficients.LN2)
    mantissa = _polynomial(r, coefficients.EXP).fma(r, 1).fma(r, 1)
    if x.function.target.has("avx512f") and x.lanes * x.dtype.itemsize == 64:
        return _scale_avx512(mantissa, n)
    # 2ⁿ is applied in two halves, so that the last product rounds to a denormal or overflows as it should.
    half = exponents >> 1
    return mantissa * _power_of_two(half) * _power_of_two(exponents - half)


def expm1(x: Value) -> Value:
    info = np.finfo(x.dtype)
    # Beyond these limits the result is infinite or rounds to -1.
    clamped = _at_least(_at_most(x, (info.maxexp + 0.25) * math.log(2)), -40)
    # Half the result is computed, because 2ⁿ overflows a little before the result does.
    n, exponent = _round(clamped, 1 / math.log(2), offset=_bias(x.dtype) - 1)
    scale = _power_of_two(exponent)
    half = _expm1_near_zero(_reduce(clamped, n, coefficients.LN2)).fma(scale, scale - 0.5)
    # Halving would lose the last bit of a denormal, and the sum would lose the sign of a zero.
    return (x.intrinsic("fabs") < float(info.eps) / 4).select(x, half + half)


def log(x: Value) -> Value:
    info = np.finfo(x.dtype)
    denormal = x < float(info.smallest_normal)
    n, mantissa = _split(denormal.select(x * 2.0**info.nmant, x))
    result = _log_of_parts(denormal.select(n - info.nmant, n), mantissa)
    return _log_limits(x, result)


def log1p(x: Value) -> Value:
    total = x + 1
    lost = x - (total - 1)
    result = _log_of_parts(*_split(total)) + lost / total
    return x.eq(0).select(x, _log_limits(total, result))


def tanh(x: Value) -> Value:
    """tanh|x| = (u + r) / (u + c), by the addition formula.

    Here |x| = n ln(2) / 2 + r, c = r / tanh(r) and u = (2ⁿ - 1)(c + r) / 2.
    Near 0, u is 0 and nothing cancels. The quotient cannot pass 1, because r < c.
    """
    size = _at_most(x.intrinsic("fabs"), 20)
    n, exponent = _round(size, 2 / math.log(2), offset=_bias(x.dtype) - 1)
    r = n.fma(-math.log(2) / 2, size)  # one part of ln 2 is enough: tanh flattens faster than n grows
    square = r * r
    c = _polynomial(square, coefficients.TANH).fma(square, 1)
    growth, total = _power_of_two(exponent) - 0.5, c + r
    return _times_sign(growth.fma(total, r) / growth.fma(total, c), x)


def erf(x: Value) -> Value:
    """erf|x| = -expm1(log(erfc|x|)). The logarithm is nearly a parabola, so one polynomial covers it."""
    size = _at_most(x.intrinsic("fabs"), _ERF_SATURATES[x.dtype.name])
    logarithm = _polynomial(size, coefficients.ERF).fma(size, -size)
    n, exponent = _round(logarithm, 1 / math.log(2), offset=_bias(x.dtype))
    scale = _power_of_two(exponent)
    r = n.fma(-math.log(2), logarithm)
    return _times_sign((-_expm1_near_zero(r)).fma(scale, 1 - scale), x)


def sin(x: Value) -> Value:
    size = x.intrinsic("fabs")
    return _libm_if_huge("sin", x, size, _times_sign(_sine(size, quarter_turns=0), x))


def cos(x: Value) -> Value:
    size = x.intrinsic("fabs")
    return _libm_if_huge("cos", x, size, _sine(size, quarter_turns=1))


FUNCTIONS: dict[str, Callable[[Value], Value]] = {
    function.__name__: function for function in (exp, expm1, log, log1p, tanh, erf, sin, cos)
}

# The largest error in units in the last place, for both dtypes, with or without fused multiply-add.
ULP_BOUNDS: dict[str, float] = {
    "exp": 1.5,
    "expm1": 2.5,
    "log": 1.5,
    "log1p": 2.0,
    "tanh": 3.5,
    "erf": 2.5,
    "sin": 3.0,
    "cos": 3.0,
}


def _expm1_near_zero(r: Value) -> Value:
    return _polynomial(r, coefficients.EXP).fma(r * r, r)


def _split(x: Value) -> tuple[Value, Value]:
    """A whole number n and a mantissa in [√½, √2) with x = 2ⁿ mantissa, for a positive normal x."""
    width, shifter = np.finfo(x.dtype).nmant, _shifter(x.dtype)
    lowest, one, shifter_bits = (_bits_of(number, x.dtype) for number in (math.sqrt(0.5), 1, shifter))
    bits = _bits(x) + (one - lowest)  # carries into the exponent from √2 on
    # Converts through the bits, since x86 has no vector conversion from int64 before AVX-512.
    n = _float((bits >> width) | shifter_bits) - (shifter + _bias(x.dtype))
    return n, _float((bits & (2**width - 1)) + lowest)


def _log_of_parts(n: Value, mantissa: Value) -> Value:
    """log(2ⁿ mantissa), by the series in s = f / (2 + f) for f = mantissa - 1."""
    f = mantissa - 1
    s = f / (mantissa + 1)
    square = s * s
    # The first term, 2s, is taken as f - sf: f is exact, so the rounding of s hardly shows.
    result = _polynomial(square, coefficients.LOG).fma(square, -f).fma(s, f)
    high, low = coefficients.LN2[n.dtype.name]
    return n.fma(high, n.fma(low, result))


def _log_limits(x: Value, result: Value) -> Value:
    """`result` where x is positive and finite, and log(x) elsewhere."""
    outside = x.eq(0).select(x.function.constant(-math.inf, x.dtype), math.nan)
    return (x <= 0).select(outside, (x < math.inf).select(result, x))


def _sine(x: Value, quarter_turns: int) -> Value:
    """sin(x + quarter_turns π/2)."""
    n, quadrant = _round(x, 2 / math.pi, offset=quarter_turns)
    r = _reduce(x, n, coefficients.HALF_PI)
    square = r * r
    sine = _polynomial(square, coefficients.SIN).fma(square * r, r)
    cosine = _polynomial(square, coefficients.COS).fma(square, 1)
    # Bit 0 of the quadrant chooses the curve, and bit 1 its sign.
    result = (quadrant & 1).eq(0).select(sine, cosine)
    return _times_sign(result, _float(quadrant << (8 * x.dtype.itemsize - 2)))


def _libm_if_huge(name: str, x: Value, size: Value, result: Value) -> Value:
    """Replaces the lanes whose reduction needs more digits of π than `HALF_PI` has."""
    huge = size > _LARGEST_ANGLE[x.dtype.name]
    # The other lanes keep their result, so that no element depends on its neighbours.
    return x.function.branch(huge.any(), lambda: [huge.select(x.intrinsic(name), result)], [result])[0]


def _polynomial(x: Value, table: dict[str, list[float]]) -> Value:
    terms = [x.function.constant(number, x.dtype) for number in table[x.dtype.name]]
    if len(terms) >= 8:
        # A long chain of dependent steps stalls the processor. Pairing the terms halves it (Estrin's scheme).
        unpaired = terms[-1:] if len(terms) % 2 else []
        terms = [x.fma(odd, even) for even, odd in zip(terms[::2], terms[1::2])] + unpaired
        x = x * x
    result = terms.pop()
    for term in reversed(terms):
        result = result.fma(x, term)
    return result


def _round(x: Value, factor: float, offset: int) -> tuple[Value, Value]:
    """The whole number n nearest to x * factor, and an integer whose low bits hold n + offset."""
    shifter = _shifter(x.dtype) + offset
    shifted = x.fma(factor, shifter)
    return shifted - shifter, _bits(shifted)


def _reduce(x: Value, n: Value, period: dict[str, list[float]]) -> Value:
    """x - n period, one part of the period at a time (Cody and Waite's method)."""
    for part in period[x.dtype.name]:
        x = n.fma(-part, x)
    return x


def _power_of_two(exponent: Value) -> Value:
    """The float whose biased exponent is in the low bits of `exponent`."""
    return _float(exponent << np.finfo(f"f{exponent.dtype.itemsize}").nmant)


def _scale_avx512(x: Value, n: Value) -> Value:
    """2ⁿ x in one instruction, for a full register."""
    name = f"x86.avx512.mask.scalef.{'ps' if x.dtype == np.float32 else 'pd'}.512"
    all_lanes = x.function.constant(-1, np.dtype(f"i{x.lanes // 8}"))
    current_rounding = x.function.constant(4, INT32)
    return x.function.intrinsic(name, [x, n, x, all_lanes, current_rounding], x.dtype, x.lanes)


def _times_sign(x: Value, source: Value) -> Value:
    """x, negated where the sign bit of `source` is set."""
    return _float(_bits(x) ^ (_bits(source) & _bits_of(-0.0, x.dtype)))


# These keep NaN, unlike llvm.minnum, and are one instruction on x86, unlike llvm.minimum.
def _at_most(x: Value, limit: float) -> Value:
    return (x > limit).select(limit, x)


def _at_least(x: Value, limit: float) -> Value:
    return (x < limit).select(limit, x)


def _shifter(dtype: DType) -> float:
    """A number whose last place is 1, as is that of its sum with any small number."""
    return 1.5 * 2.0 ** np.finfo(dtype).nmant


def _bias(dtype: DType) -> int:
    return np.finfo(dtype).maxexp - 1


def _bits(x: Value) -> Value:
    return x.view(np.dtype(f"u{x.dtype.itemsize}"))


def _float(bits: Value) -> Value:
    return bits.view(np.dtype(f"f{bits.dtype.itemsize}"))


def _bits_of(number: float, dtype: DType) -> int:
    return int(dtype.type(number).view(f"u{dtype.itemsize}"))
