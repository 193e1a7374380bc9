"""Relatives of the gamma function: beta, and the incomplete gamma and beta functions with their inverses."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.casting import as_float_tensor
from tapegrad.autograd.ops.creation import arange
from tapegrad.autograd.ops.special import gammaln
from tapegrad.autograd.scipy.special.formulas import Formula, Kernel, checked, choose, nan_unless
from tapegrad.autograd.scipy.special.fraction_laws import BETA, GAMMA
from tapegrad.autograd.scipy.special.gamma_ratios import digamma_gap, log_beta
from tapegrad.autograd.scipy.special.laws import Law, are_positive, signed, standard
from tapegrad.autograd.scipy.special.ufuncs import published, scipy_op, ufunc
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.eager.thresholds import Fusion


def _rgamma_slope(xp: Namespace, out: Array, x: Array) -> Array:
    """Below 1/2 it comes from the reflection formula, since digamma has poles where rgamma is 0."""

    def reflected() -> Array:
        whole = xp.rint(x)
        angle, sign = math.pi * (x - whole), 1 - 2 * xp.remainder(whole, 2)
        wave = xp.cos(angle) - xp.special(1 - x, "digamma") * xp.sin(angle) / math.pi
        return sign * xp.special(1 - x, "gamma") * wave

    return choose(xp, x < 0.5, reflected, lambda: -out * xp.special(x, "digamma"))


rgamma = ufunc(scipy_op("rgamma", _rgamma_slope, reads_result=True), "x", "1 / gamma(x), which has no poles.")
gammasgn = ufunc(scipy_op("gammasgn", lambda xp, x: xp.full((), 0, x.dtype)), "x", "The sign of gamma(x).")


@published
def multigammaln(a: ArrayLike, d: int) -> Tensor:
    """The logarithm of the multivariate gamma function in `d` dimensions, for each element of `a`."""
    if d != int(d) or d < 1:
        raise ValueError(f"multigammaln: the dimension d is {d}; use a whole number from 1 up")
    a, d, least = as_float_tensor(a), int(d), (int(d) - 1) / 2
    a = checked(a, a <= least, f"multigammaln: with d = {d}, all of a must be above {least}")
    steps = arange(d, dtype=a.dtype, device=a.device) / 2
    return gammaln(a[..., None] - steps).sum(-1) + d * (d - 1) / 4 * math.log(math.pi)


# The beta function


def _log_beta(xp: Namespace, a: Array, b: Array) -> Array:
    """Two poles cancel if an argument and the sum are both whole and not positive. A reflection avoids them."""
    small, large = xp.minimum(a, b), xp.maximum(a, b)
    cancels = (a + b <= 0) & (large > 0) & (xp.floor(a) == a) & (xp.floor(b) == b)
    value = log_beta(xp, xp.where(cancels, 1 - (a + b), small), large)
    at_infinity = xp.where(small > 0, -large, large)
    return xp.where(large == math.inf, at_infinity, xp.where((small <= 0) & (value != value), math.inf, value))


def _log_beta_slope(xp: Namespace, a: Array, b: Array) -> Array:
    return -digamma_gap(xp, a, a + b, b)


betaln = ufunc(
    Formula(
        "betaln",
        _log_beta,
        _log_beta_slope,
        lambda xp, a, b: _log_beta_slope(xp, b, a),
        widens=True,
        fusion=Fusion.MANY_PASSES,
    ),
    "a, b",
    "log(abs(beta(a, b))), accurate even if one argument is far larger than the other.",
)
beta = ufunc(
    scipy_op(
        "beta",
        lambda xp, out, a, b: out * _log_beta_slope(xp, a, b),
        lambda xp, out, a, b: out * _log_beta_slope(xp, b, a),
        reads_result=True,
    ),
    "a, b",
    "gamma(a) * gamma(b) / gamma(a + b).",
)


# The incomplete functions are the tails of two distributions. They take x last, and are NaN outside the support.


def _tail(name: str, law: Law, upper: bool, doc: str) -> Callable[..., Tensor]:
    def slope(which: int, xp: Namespace, *operands: Array) -> Array:
        x, shapes = operands[-1], operands[:-1]
        if which == len(shapes):
            found = signed(upper, standard(xp, law.pdf, x, *shapes))
        else:
            found = law.tail_slope(xp, upper, which, x, *shapes)
        return nan_unless(xp, are_positive((x >= law.low) & (x <= law.high), shapes), found)

    def value(xp: Namespace, *operands: Array) -> Array:
        return law.tail(xp, upper, operands[-1], *operands[:-1])

    slopes = [functools.partial(slope, which) for which in range(len(law.shapes) + 1)]
    return ufunc(Formula(name, value, *slopes, widens=True), ", ".join([*law.shapes, "x"]), doc)


def _inverse(name: str, law: Law, upper: bool, doc: str) -> Callable[..., Tensor]:
    def reordered(slope: Kernel) -> Kernel:
        return lambda xp, out, *operands: slope(xp, out, operands[-1], *operands[:-1])

    by_chance, *by_shapes = map(reordered, law.quantile_slopes(upper))
    return ufunc(scipy_op(name, *by_shapes, by_chance, reads_result=True), ", ".join([*law.shapes, "y"]), doc)


gammainc = _tail(
    "gammainc",
    GAMMA,
    False,
    """The regularised lower incomplete gamma function, which has slopes by both `a` and `x`.

    It is the chance that a gamma variable of shape `a` is below `x`.
    """,
)
gammaincc = _tail("gammaincc", GAMMA, True, "1 - gammainc(a, x), accurate where it is tiny.")
betainc = _tail(
    "betainc",
    BETA,
    False,
    """The regularised incomplete beta function, which has slopes by `a`, `b` and `x`.

    It is the chance that a beta variable of shapes `a` and `b` is below `x`.
    """,
)
betaincc = _tail("betaincc", BETA, True, "1 - betainc(a, b, x), accurate where it is tiny.")
gammaincinv = _inverse("gammaincinv", GAMMA, False, "The x at which gammainc(a, x) is y.")
gammainccinv = _inverse("gammainccinv", GAMMA, True, "The x at which gammaincc(a, x) is y.")
betaincinv = _inverse("betaincinv", BETA, False, "The x at which betainc(a, b, x) is y.")
betainccinv = _inverse("betainccinv", BETA, True, "The x at which betaincc(a, b, x) is y.")
