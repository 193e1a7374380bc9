"""The error function and its relatives, and the logarithm of the gamma function."""

from __future__ import annotations

import math

from tapegrad.backends.compiler.cpu.llvm_text import Value
from tapegrad.backends.compiler.cpu.maths import coefficients
from tapegrad.backends.compiler.cpu.maths.circular import sine
from tapegrad.backends.compiler.cpu.maths.exponential import exp, expm1_near_zero, log
from tapegrad.backends.compiler.cpu.maths.steps import (
    at_most,
    bias_of,
    exact_fma,
    nearest_whole,
    polynomial,
    power_of_two,
    replace_rare,
    times_sign,
)

# The first whole number at which erf rounds to 1. Its polynomial is fitted up to there.
_ERF_SATURATES = {"float32": 4.0, "float64": 6.0}
_STIRLING_FROM = 8


def erf(x: Value) -> Value:
    """erf|x| = -expm1(log(erfc|x|)). The logarithm is nearly a parabola, so one polynomial covers it."""
    size = at_most(abs(x), _ERF_SATURATES[x.dtype.name])
    logarithm = polynomial(size, coefficients.ERF).fma(size, -size)
    n, exponent = nearest_whole(logarithm, 1 / math.log(2), offset=bias_of(x.dtype))
    scale = power_of_two(exponent)
    r = n.fma(-math.log(2), logarithm)
    return times_sign((-expm1_near_zero(r)).fma(scale, 1 - scale), x)


def erfc(x: Value) -> Value:
    size = at_most(abs(x), 30)
    tail = _scaled_tail(size) * _exp_of_product(size, -size)
    return (x < 0).select(2 - tail, tail)


def erfcx(x: Value) -> Value:
    """exp(x²) erfc(x)."""
    tail, size = _scaled_tail(abs(x)), at_most(-x, 30)
    return replace_rare(tail, x < 0, lambda: 2 * _exp_of_product(size, size) - tail)


def erfinv(x: Value) -> Value:
    return _inverse_error(x, 1 - abs(x))


def ndtri(x: Value) -> Value:
    return _inverse_error(x.fma(2, -1), 2 * (x < 0.5).select(x, 1 - x)) * math.sqrt(2)


def gammaln(x: Value) -> Value:
    """log|Γ(x)|.

    For a small x, Γ(z + 1) = z Γ(z) leads in steps of 1 to within a half of 2, where a polynomial is fitted. For a
    large x, Stirling's series takes over. Below -0.5, Euler's reflection formula gives the result from that for -x.
    """
    is_reflected = x < -0.5
    z = is_reflected.select(-x, x)
    whole = z.intrinsic("rint")
    fraction, is_large = z - whole, z >= _STIRLING_FROM
    factors = (whole < 1).select(abs(z.fma(z, z)), (whole.eq(1) | is_large).select(z, 1))
    for step in range(1, _STIRLING_FROM - 1):
        factors = ((whole > step + 1) & ~is_large).select(factors * (z - step), factors)
    logarithm, inverse = log(factors), 1 / z
    stepped = polynomial(fraction, coefficients.GAMMALN).fma(fraction, (whole < 2).select(-logarithm, logarithm))
    series = polynomial(inverse * inverse, coefficients.STIRLING).fma(inverse, (math.log(math.tau) - 1) / 2)
    result = is_large.select((z - 0.5).fma(logarithm - 1, series), stepped)

    def reflected() -> Value:
        wave = sine(abs(fraction) * math.pi, quarter_turns=0)
        return (wave > 0).select(log(math.pi / (z * wave)) - result, x.eq(-math.inf).select(x, math.inf))  # as in SciPy

    return replace_rare(result, is_reflected, reflected)


def _scaled_tail(x: Value) -> Value:
    """erfcx(x), for an x that is not negative."""
    t = x.eq(math.inf).select(1, x / (x + 3))
    return polynomial(t - 0.5, coefficients.ERFCX).fma(t, 0.5) / (x + 0.5)


def _exp_of_product(a: Value, b: Value) -> Value:
    """exp(a * b), corrected for the rounding of the product, which the exponential would magnify."""
    product = a * b
    result = exp(product)
    return result.fma(result.eq(math.inf).select(1, exact_fma(a, b, -product)), result)


def _inverse_error(x: Value, gap: Value) -> Value:
    """erfinv(x). The caller also gives `gap` = 1 - |x|, which near |x| = 1 may have more digits than x itself."""
    w = -log(gap * (2 - gap))

    def tail() -> Value:
        depth = -log(gap)
        size = polynomial(log(depth) - 4, coefficients.ERFCINV) * depth.intrinsic("sqrt")
        return times_sign(gap.eq(0).select(math.inf, size), x)

    return replace_rare(polynomial(w - 2, coefficients.ERFINV) * x, w > 6, tail)
