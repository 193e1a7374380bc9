"""Logarithms of ratios of gamma functions, and of the densities that have them.

As differences of `gammaln` these lose all their digits for large arguments. So from 10 on, Stirling's formula takes the
place of each `gammaln`, and its large terms are cancelled by hand.
"""

from __future__ import annotations

import math

from tapegrad.autograd.core.op import OPS
from tapegrad.autograd.scipy.special.formulas import choose
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace, polynomial

_LARGE = 10
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_STIRLING_SLOPE = tuple([-(2 * k + 1) * term for k, term in enumerate(_STIRLING)])


def _rest(x: Array) -> Array:
    """What gammaln(x) has beyond (x - 1/2) log(x) - x + log(2 pi) / 2."""
    inverse = 1 / x
    return inverse * polynomial(inverse * inverse, _STIRLING)


def _rest_slope(x: Array) -> Array:
    square = 1 / (x * x)
    return square * polynomial(square, _STIRLING_SLOPE)


def log_rising(xp: Namespace, a: Array, b: Array) -> Array:
    """gammaln(a + b) - gammaln(a)."""
    total = a + b
    return choose(
        xp,
        (a >= _LARGE) & (total >= _LARGE),
        lambda: ((a - 0.5) * xp.log1p(b / a) - b) + b * xp.log(total) + (_rest(total) - _rest(a)),
        lambda: xp.special(total, "gammaln") - xp.special(a, "gammaln"),
    )


def digamma_gap(xp: Namespace, low: Array, high: Array, gap: Array) -> Array:
    """digamma(high) - digamma(low). The caller gives `gap` = high - low, which may have more digits than those."""
    return choose(
        xp,
        (low >= _LARGE) & (high >= _LARGE),
        lambda: xp.log1p(gap / low) + 0.5 * gap / low / high + (_rest_slope(high) - _rest_slope(low)),
        lambda: xp.special(high, "digamma") - xp.special(low, "digamma"),
    )


def log_minus_digamma(xp: Namespace, x: Array) -> Array:
    return choose(xp, x >= _LARGE, lambda: 0.5 / x - _rest_slope(x), lambda: xp.log(x) - xp.special(x, "digamma"))


def log_beta(xp: Namespace, a: Array, b: Array) -> Array:
    small, large = xp.minimum(a, b), xp.maximum(a, b)
    return xp.special(small, "gammaln") - log_rising(xp, large, small)


def log_gamma_density(xp: Namespace, x: Array, a: Array) -> Array:
    """log(x ** (a - 1) * exp(-x) / gamma(a)). The ratio is rounded once, and that error cancels between its uses."""
    is_large = a >= _LARGE
    ratio = x / xp.where(is_large, a, 1)
    return xp.run(OPS["xlogy"], a - 1, ratio) - choose(
        xp,
        is_large,
        lambda: a * (ratio - 1) + (0.5 * xp.log(math.tau * a) + _rest(a)),
        lambda: x + xp.special(a, "gammaln"),
    )


def log_beta_density(xp: Namespace, x: Array, a: Array, b: Array) -> Array:
    """log(x ** (a - 1) * (1 - x) ** (b - 1) / beta(a, b))."""
    k, m = a - 1, b - 1
    return choose(
        xp,
        xp.minimum(k, m) >= _LARGE,
        lambda: _log_large_binomial(xp, x, k, m) + xp.log(a + m),
        lambda: _log_powers(xp, x, k, m) - log_beta(xp, a, b),
    )


def log_binomial(xp: Namespace, p: Array, k: Array, m: Array) -> Array:
    """The logarithm of the chance of k successes and m failures. Neither need be whole."""
    small, large = xp.minimum(k, m), xp.maximum(k, m)
    return choose(
        xp,
        small >= _LARGE,
        lambda: _log_large_binomial(xp, p, k, m),
        lambda: _log_powers(xp, p, k, m) + (log_rising(xp, large + 1, small) - xp.special(small + 1, "gammaln")),
    )


def _log_powers(xp: Namespace, p: Array, k: Array, m: Array) -> Array:
    return xp.run(OPS["xlogy"], k, p) + xp.run(OPS["xlog1py"], m, -p)


def _log_large_binomial(xp: Namespace, p: Array, k: Array, m: Array) -> Array:
    """The terms in `ratio - 1` add up to 0, but for rounding errors that cancel those in the logarithms."""
    n = k + m
    per_success, per_failure = n / k, n / m
    first, second = p * per_success, (1 - p) * per_failure
    constant = 0.5 * xp.log(per_success / (math.tau * m)) + (_rest(n) - _rest(k) - _rest(m))
    return k * (xp.log(first) - (first - 1)) + m * (xp.log(second) - (second - 1)) + constant
