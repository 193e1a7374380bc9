"""Activation functions. None of them overflows."""

from __future__ import annotations

import math
from typing import SupportsIndex

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OPS, Kind, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.elementwise import elementwise
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.ops.reductions import as_float, shifted_exponentials
from tapegrad.autograd.ops.settings import as_axis
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import Array, Shape
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.eager.thresholds import Fusion

relu = elementwise(
    "relu",
    "max(x, 0), whose slope at 0 is 0.",
    lambda xp, x: xp.maximum(x, 0),
    lambda xp, g, out, x: xp.where(out > 0, g, 0),
    saves=["out"],
)

LEAKY_RELU = define(
    "leaky_relu",
    lambda xp, x, slope: xp.where(x > 0, x, x * slope),
    [
        lambda xp, g, out, x, slope: xp.where(x > 0, g, g * slope),
        lambda xp, g, out, x, slope: xp.where(x > 0, 0, g * x),
    ],
    saves=("x slope", "x"),
    kind=Kind.ELEMENTWISE,
)


@function
def leaky_relu(x: ArrayLike, negative_slope: ArrayLike = 0.01) -> Tensor:
    """x where it is positive, and `negative_slope * x` elsewhere, 0 included.

    >>> tg.leaky_relu([-2.0, 3.0], 0.1)
    Tensor([-0.2,  3. ])
    """
    return apply(LEAKY_RELU, as_tensor(x), negative_slope)


def _sigmoid(xp: Namespace, x: Array) -> Array:
    x = as_float(xp, x)
    small = xp.exp(-xp.absolute(x))
    return xp.where(x >= 0, 1, small) / (1 + small)


sigmoid = elementwise(
    "sigmoid", "1 / (1 + exp(-x)).", _sigmoid, lambda xp, g, out, x: g * (out * (1 - out)), saves=["out"]
)


def _softplus(xp: Namespace, x: Array) -> Array:
    x = as_float(xp, x)
    return xp.maximum(x, 0) + xp.log1p(xp.exp(-xp.absolute(x)))


softplus = elementwise(
    "softplus", "log(1 + exp(x)).", _softplus, lambda xp, g, out, x: g * xp.run(OPS["sigmoid"], x), saves=["x"]
)


def _normal_cdf(xp: Namespace, x: Array) -> Array:
    return 0.5 + 0.5 * xp.special(x * math.sqrt(0.5), "erf")


gelu = elementwise(
    "gelu",
    "x times the standard normal distribution function of x.",
    lambda xp, x: x * _normal_cdf(xp, x),
    lambda xp, g, out, x: g * (_normal_cdf(xp, x) + x * xp.exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))),
    saves=["x"],
)


def _softmax(xp: Namespace, x: Array, axes: Shape) -> Array:
    _, _, exponentials, total = shifted_exponentials(xp, x, axes)
    return exponentials / xp.maximum(total, 1)  # the total is below 1 only if every element is -inf


def _log_softmax(xp: Namespace, x: Array, axes: Shape) -> Array:
    _, shifted, _, total = shifted_exponentials(xp, x, axes)
    return shifted - xp.log(xp.maximum(total, 1))


SOFTMAX = define(
    "softmax",
    _softmax,
    [lambda xp, g, out, x, axes: out * (g - xp.sum(g * out, axes, True))],
    saves=["out"],
    fusion=Fusion.ROWS,
)
LOG_SOFTMAX = define(
    "log_softmax",
    _log_softmax,
    [lambda xp, g, out, x, axes: g - xp.exp(out) * xp.sum(g, axes, True)],
    saves=["out"],
    fusion=Fusion.ROWS,
)


@function
def softmax(x: ArrayLike, axis: SupportsIndex = -1) -> Tensor:
    """exp(x), scaled to sum to 1 along an axis. A row of nothing but -inf gives zeros.

    >>> tg.softmax([1000.0, 1000.0])
    Tensor([0.5, 0.5])
    """
    x = as_tensor(x)
    return apply(SOFTMAX, x, (as_axis("softmax", axis, x.ndim),))


@function
def log_softmax(x: ArrayLike, axis: SupportsIndex = -1) -> Tensor:
    """log(softmax(x)), accurate where the softmax is tiny.

    >>> tg.log_softmax([0.0, -1000.0])
    Tensor([    0., -1000.])
    """
    x = as_tensor(x)
    return apply(LOG_SOFTMAX, x, (as_axis("log_softmax", axis, x.ndim),))
