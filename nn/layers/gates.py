"""The less common activation functions: those that clip, shrink, gate or learn their slope."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import SupportsIndex

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OPS
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.hints import ArrayLike, DTypeLike
from tapegrad.autograd.ops import activations
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.random import uniform
from tapegrad.autograd.ops.settings import as_axis
from tapegrad.autograd.ops.shapes import along
from tapegrad.autograd.recording.operands import as_tensor, namespace
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.nn.checks import as_features
from tapegrad.nn.init import constant_
from tapegrad.nn.layers.nonlinearities import AlongAxis, activation, elu, softmax, written_back
from tapegrad.nn.module import Module
from tapegrad.nn.parameter import new_parameter

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _clipped(xp: Namespace, x: Array, low: float, high: float) -> Array:
    return xp.minimum(xp.maximum(x, low), high)


def _mish_rule(xp: Namespace, g: Array, out: Array, x: Array) -> Array:
    gate = xp.tanh(xp.run(OPS["softplus"], x))
    return g * (gate + x * xp.run(OPS["sigmoid"], x) * (1 - gate * gate))


HARDTANH = activation("hardtanh", _clipped, lambda xp, g, out, x, low, high: xp.where((x <= low) | (x >= high), 0, g))
HARDSWISH = activation(
    "hardswish",
    lambda xp, x: x * _clipped(xp, x + 3, 0, 6) / 6,
    lambda xp, g, out, x: xp.where(x <= -3, 0, xp.where(x >= 3, g, g * (x / 3 + 0.5))),
)
HARDSIGMOID = activation(
    "hardsigmoid",
    lambda xp, x: _clipped(xp, x + 3, 0, 6) / 6,
    lambda xp, g, out, x: xp.where((x <= -3) | (x >= 3), 0, g / 6),
)
CELU_OP = activation(
    "celu",
    lambda xp, x, alpha: xp.where(x > 0, x, alpha * xp.expm1(xp.minimum(x, 0) / alpha)),
    lambda xp, g, out, x, alpha: g * xp.exp(xp.where(x > 0, 0, x) / alpha),
)
MISH = activation("mish", lambda xp, x: x * xp.tanh(xp.run(OPS["softplus"], x)), _mish_rule)


def hardtanh(input: ArrayLike, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """The input, clipped to an interval. Its slope at the two ends is 0."""
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val is {min_val}, which is above max_val, {max_val}; swap them")
    return written_back(input, apply(HARDTANH, as_features(input), float(min_val), float(max_val)), inplace)


def relu6(input: ArrayLike, inplace: bool = False) -> Tensor:
    """The input, clipped to lie from 0 to 6."""
    return hardtanh(input, 0, 6, inplace)


def hardsigmoid(input: ArrayLike, inplace: bool = False) -> Tensor:
    """A straight line from 0 at -3 to 1 at 3, and flat beyond those."""
    return written_back(input, apply(HARDSIGMOID, as_features(input)), inplace)


def hardswish(input: ArrayLike, inplace: bool = False) -> Tensor:
    """x · hardsigmoid(x)."""
    return written_back(input, apply(HARDSWISH, as_features(input)), inplace)


def mish(input: ArrayLike, inplace: bool = False) -> Tensor:
    """x · tanh(softplus(x))."""
    return written_back(input, apply(MISH, as_features(input)), inplace)


def selu(input: ArrayLike, inplace: bool = False) -> Tensor:
    """`elu`, scaled so that inputs of mean 0 and variance 1 give the same."""
    return written_back(input, SELU_SCALE * elu(input, SELU_ALPHA), inplace)


def celu(input: ArrayLike, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, and alpha · (exp(x / alpha) - 1) elsewhere."""
    if not alpha:
        raise ValueError("celu: the input is divided by alpha, which is 0; use an alpha above 0")
    return written_back(input, apply(CELU_OP, as_features(input), float(alpha)), inplace)


def logsigmoid(input: ArrayLike) -> Tensor:
    """log(sigmoid(x)), accurate where the sigmoid is tiny."""
    return -activations.softplus(-as_features(input))


def softsign(input: ArrayLike) -> Tensor:
    """x / (1 + |x|)."""
    x = as_features(input)
    return x / (1 + abs(x))


def tanhshrink(input: ArrayLike) -> Tensor:
    """x - tanh(x)."""
    x = as_features(input)
    return x - x.tanh()


def hardshrink(input: ArrayLike, lambd: float = 0.5) -> Tensor:
    """0 where |x| is at most `lambd`, and x elsewhere."""
    x = as_features(input)
    return where(abs(x) <= lambd, 0, x)


def softshrink(input: ArrayLike, lambd: float = 0.5) -> Tensor:
    """x moved towards 0 by `lambd`, and no further than to 0."""
    if lambd < 0:
        raise ValueError(f"softshrink: lambd must be at least 0, but got {lambd}")
    x = as_features(input)
    return where(abs(x) <= lambd, 0, x - float(lambd) * x.sign())


def threshold(input: ArrayLike, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """x where it is above `threshold`, and `value` elsewhere."""
    x = as_tensor(input)
    return written_back(input, where(x <= threshold, value, x), inplace)


def prelu(input: ArrayLike, weight: ArrayLike) -> Tensor:
    """`leaky_relu` whose slope is a tensor: one for all of (batch, channels, ...), or one for each channel."""
    slopes = as_features(weight)
    x = as_features(input, slopes)
    if slopes.ndim > 1 or (slopes.size != 1 and slopes.shape != x.shape[1:2]):
        raise ValueError(
            f"prelu: the input has shape {x.shape} but the weight has shape {slopes.shape}; "
            "give one slope, or one for each channel on axis 1"
        )
    return activations.leaky_relu(x, slopes.reshape(() if slopes.size == 1 else (-1, *(1,) * (x.ndim - 2))))


def glu(input: ArrayLike, dim: int = -1) -> Tensor:
    """The first half along `dim`, times the sigmoid of the second half."""
    x = as_features(input)
    axis = as_axis("glu", dim, x.ndim)
    half, odd = divmod(x.shape[axis], 2)
    if odd:
        raise ValueError(f"glu: it halves axis {axis}, whose length is odd in shape {x.shape}; make it even")
    return x[along(axis, slice(half))] * activations.sigmoid(x[along(axis, slice(half, None))])


def softmin(input: ArrayLike, dim: int | None = None) -> Tensor:
    """softmax(-x), which favours the least element."""
    return softmax(-as_features(input), dim)


def gumbel_softmax(logits: ArrayLike, tau: float = 1.0, hard: bool = False, *, dim: int = -1) -> Tensor:
    """A random, nearly one-hot vector along `dim`, which has a gradient. A lower `tau` makes it sharper.

    With `hard` it is exactly one-hot, with the probabilities softmax(logits), but keeps the gradient of the soft one.
    """
    x = as_features(logits)
    draws = wrap(uniform(x.dtype).array(namespace(x.device), x.shape))
    soft = softmax((x - (-draws.maximum(math.ulp(1.0)).log()).log()) / tau, dim)
    if not hard:
        return soft
    axis = as_axis("gumbel_softmax", dim, x.ndim)
    classes = wrap(namespace(x.device).arange(x.shape[axis])).reshape(-1, *(1,) * (x.ndim - axis - 1))
    return (classes == soft.argmax(axis, keepdims=True)).astype(x.dtype) + (soft - soft.detach())


class PReLU(Module):
    """`leaky_relu` that learns its slope: one for all channels, or one for each.

    >>> nn.PReLU()([-4.0, 3.0]).tolist()
    [-1.0, 3.0]
    """

    def __init__(
        self,
        num_parameters: SupportsIndex = 1,
        init: float = 0.25,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.weight = constant_(new_parameter("PReLU", (num_parameters,), dtype, device), init)

    def forward(self, input: ArrayLike) -> Tensor:
        return prelu(input, self.weight)

    def extra_repr(self) -> str:
        return f"num_parameters={self.weight.size}"


class _InPlace(Module):
    _function: Callable[..., Tensor]

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: ArrayLike) -> Tensor:
        return self._function(input, self.inplace)


class ReLU6(_InPlace):
    """`relu6` as a module."""

    _function = staticmethod(relu6)


class Hardsigmoid(_InPlace):
    """`hardsigmoid` as a module."""

    _function = staticmethod(hardsigmoid)


class Hardswish(_InPlace):
    """`hardswish` as a module."""

    _function = staticmethod(hardswish)


class Mish(_InPlace):
    """`mish` as a module."""

    _function = staticmethod(mish)


class SELU(_InPlace):
    """`selu` as a module."""

    _function = staticmethod(selu)


class LogSigmoid(Module):
    """`logsigmoid` as a module."""

    def forward(self, input: ArrayLike) -> Tensor:
        return logsigmoid(input)


class Softsign(Module):
    """`softsign` as a module."""

    def forward(self, input: ArrayLike) -> Tensor:
        return softsign(input)


class Tanhshrink(Module):
    """`tanhshrink` as a module."""

    def forward(self, input: ArrayLike) -> Tensor:
        return tanhshrink(input)


class Hardtanh(Module):
    """`hardtanh` as a module."""

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.min_val, self.max_val, self.inplace = min_val, max_val, inplace

    def forward(self, input: ArrayLike) -> Tensor:
        return hardtanh(input, self.min_val, self.max_val, self.inplace)

    def extra_repr(self) -> str:
        return f"min_val={self.min_val}, max_val={self.max_val}"


class CELU(Module):
    """`celu` as a module."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.alpha, self.inplace = alpha, inplace

    def forward(self, input: ArrayLike) -> Tensor:
        return celu(input, self.alpha, self.inplace)

    def extra_repr(self) -> str:
        return f"alpha={self.alpha}"


class Hardshrink(Module):
    """`hardshrink` as a module."""

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd

    def forward(self, input: ArrayLike) -> Tensor:
        return hardshrink(input, self.lambd)

    def extra_repr(self) -> str:
        return f"lambd={self.lambd}"


class Softshrink(Module):
    """`softshrink` as a module."""

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd

    def forward(self, input: ArrayLike) -> Tensor:
        return softshrink(input, self.lambd)

    def extra_repr(self) -> str:
        return f"lambd={self.lambd}"


class Threshold(Module):
    """`threshold` as a module."""

    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        super().__init__()
        self.threshold, self.value, self.inplace = threshold, value, inplace

    def forward(self, input: ArrayLike) -> Tensor:
        return threshold(input, self.threshold, self.value, self.inplace)

    def extra_repr(self) -> str:
        return f"threshold={self.threshold}, value={self.value}"


class GLU(Module):
    """`glu` as a module."""

    def __init__(self, dim: int = -1) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: ArrayLike) -> Tensor:
        return glu(input, self.dim)

    def extra_repr(self) -> str:
        return f"dim={self.dim}"


class Softmin(AlongAxis):
    """`softmin` as a module."""

    def forward(self, input: ArrayLike) -> Tensor:
        return softmin(input, self.dim)


class Softmax2d(Module):
    """Softmax over the channels of each pixel of (batch, channels, height, width)."""

    def forward(self, input: ArrayLike) -> Tensor:
        return softmax(input, -3)
