"""Special functions, under the names of `scipy.special`. Like SciPy's, they give inf and NaN without a warning."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Kind, Op, Rule, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.activations import softplus
from tapegrad.autograd.ops.casting import as_float_tensor
from tapegrad.autograd.ops.elementwise import as_floats, elementwise
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.ops.reductions import as_float
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace

_ROOT_PI, _ROOT_TAU = math.sqrt(math.pi), math.sqrt(math.tau)


def _special(name: str, doc: str, rule: Rule, saves: str = "x") -> Callable[..., Tensor]:
    return elementwise(name, doc, lambda xp, x: xp.special(as_float(xp, x), name), rule, saves=[saves])


erf = _special("erf", "The error function.", lambda xp, g, out, x: g * (2 / _ROOT_PI * xp.exp(-(x * x))))
erfc = _special("erfc", "1 - erf(x), accurate for large x.", lambda xp, g, out, x: g * (-2 / _ROOT_PI * xp.exp(-x * x)))
erfinv = _special("erfinv", "The inverse of erf.", lambda xp, g, out, x: g * (_ROOT_PI / 2 * xp.exp(out * out)), "out")
gamma = _special("gamma", "The gamma function.", lambda xp, g, out, x: g * (out * xp.special(x, "digamma")), "out x")
gammaln = _special("gammaln", "log(abs(gamma(x))).", lambda xp, g, out, x: g * xp.special(x, "digamma"))
digamma = _special("digamma", "The slope of gammaln.", lambda xp, g, out, x: g * xp.special(x, "polygamma", 1))

POLYGAMMA = define(
    "polygamma",
    lambda xp, x, order: xp.special(x, "polygamma", order),
    [lambda xp, g, out, x, order: g * xp.special(x, "polygamma", order + 1)],
    saves=["x"],
    kind=Kind.ELEMENTWISE,
)


@function
def polygamma(n: int, x: ArrayLike) -> Tensor:
    """The n-th derivative of `digamma`."""
    if operator.index(n) < 0:
        raise ValueError(f"polygamma: the order is {n}; use 0 or more")
    return apply(POLYGAMMA, as_float_tensor(x), operator.index(n))


# The normal distribution

_TAIL = -10.0  # where the continued fraction below is exact in float64
_STRAIGHT = -1e9  # where the curvature rounds to -1, well before the slope overflows


def _density(xp: Namespace, x: Array) -> Array:
    return xp.exp(-0.5 * x * x) / _ROOT_TAU


def _ndtr(xp: Namespace, x: Array) -> Array:
    return 0.5 * xp.special(x * -math.sqrt(0.5), "erfc")


@np.errstate(all="ignore")
def _log_ndtr(xp: Namespace, x: Array) -> Array:
    x = as_float(xp, x)
    scaled, exponent = 0.5 * xp.special(xp.absolute(x) * math.sqrt(0.5), "erfcx"), -0.5 * x * x
    return xp.where(x < 0, xp.log(scaled) + exponent, xp.log1p(-scaled * xp.exp(exponent)))


def normal_excess(xp: Namespace, x: Array, slope: Array) -> Array:
    """x plus the slope of `log_ndtr` there. That sum cancels in the tail, where it is Laplace's continued fraction."""
    is_tail = x < _TAIL
    distance = fraction = -xp.where(is_tail, x, _TAIL)
    for k in range(16, 1, -1):
        fraction = distance + k / fraction
    return xp.where(is_tail, 1 / fraction, x + slope)


LOG_NDTR_SLOPE = Op(
    "log_ndtr",
    lambda xp, x: (2 / _ROOT_TAU) / xp.special(x * -math.sqrt(0.5), "erfcx"),
    [lambda xp, g, out, x: -g * xp.where(x < _STRAIGHT, 1, out * normal_excess(xp, x, out))],
    saves=["out x"],
    kind=Kind.ELEMENTWISE,
)

ndtr = elementwise(
    "ndtr", "The standard normal distribution function.", _ndtr, lambda xp, g, out, x: g * _density(xp, x), saves=["x"]
)
log_ndtr = elementwise(
    "log_ndtr",
    "log(ndtr(x)), accurate in both tails.",
    _log_ndtr,
    lambda xp, g, out, x: g * xp.run(LOG_NDTR_SLOPE, x),
    saves=["x"],
)
ndtri = _special("ndtri", "The inverse of ndtr.", lambda xp, g, out, x: g / _density(xp, out), "out")


# Logarithms of probabilities


@np.errstate(all="ignore")
def _logit(xp: Namespace, x: Array) -> Array:
    x = as_float(xp, x)
    return xp.where(x < 0.25, xp.log(x / (1 - x)), xp.log1p((2 * x - 1) / (1 - x)))  # the second is accurate near 0.5


logit = elementwise(
    "logit", "log(x / (1 - x)), the inverse of expit.", _logit, lambda xp, g, out, x: g / (x * (1 - x)), saves=["x"]
)


@function
def log_expit(x: ArrayLike) -> Tensor:
    """log(expit(x)), accurate in both tails."""
    return -softplus(-as_float_tensor(x))


def _times_logarithm(name: str, doc: str, log: str, shift: int) -> Callable[..., Tensor]:
    """a * log(b + shift). Where a is 0 and the logarithm is not finite, the value and both slopes are 0."""

    @np.errstate(all="ignore")
    def forward(xp: Namespace, a: Array, b: Array) -> Array:
        a, b = as_floats(xp, a, b)
        return xp.where((a == 0) & (b == b), 0, a * getattr(xp, log)(b))

    def harmless(xp: Namespace, a: Array, b: Array) -> Array:
        a, b = as_floats(xp, a, b)
        return xp.where((a == 0) & (b <= -shift), 1 - shift, b)

    return elementwise(
        name,
        doc,
        forward,
        lambda xp, g, out, a, b: g * getattr(xp, log)(harmless(xp, a, b)),
        lambda xp, g, out, a, b: g * (a / (harmless(xp, a, b) + shift)),
        saves=("a b", "a b"),
    )


xlogy = _times_logarithm("xlogy", "a * log(b), and 0 where a is 0.", "log", 0)
xlog1py = _times_logarithm("xlog1py", "a * log1p(b), and 0 where a is 0.", "log1p", 1)
