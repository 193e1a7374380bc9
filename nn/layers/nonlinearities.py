"""Activation functions as modules, and with PyTorch's arguments."""

from __future__ import annotations

import math
from collections.abc import Callable

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OPS, Kind, Op, Rule, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops import activations, trigonometry
from tapegrad.autograd.ops.updates import overwrite
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.eager.thresholds import Fusion
from tapegrad.nn.checks import as_features
from tapegrad.nn.module import Module


def activation(name: str, forward: Callable[..., Array], rule: Rule) -> Op:
    """An elementwise op whose rule reads its operand."""
    return define(name, forward, [rule], ["x"], Kind.ELEMENTWISE, fusion=Fusion.MANY_PASSES)


def written_back(input: ArrayLike, result: Tensor, inplace: bool) -> Tensor:
    """With `inplace`, the input tensor takes the result. That saves no memory here, but a program may rely on it."""
    if not inplace or not isinstance(input, Tensor) or result is input:
        return result
    (tensor := input._live())._check_writable()
    overwrite("inplace=True", tensor, result)
    return input


def relu(input: ArrayLike, inplace: bool = False) -> Tensor:
    """max(input, 0), whose slope at 0 is 0."""
    return written_back(input, activations.relu(input), inplace)


def leaky_relu(input: ArrayLike, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """The input where it is positive, and `negative_slope * input` elsewhere."""
    return written_back(input, activations.leaky_relu(input, negative_slope), inplace)


def sigmoid(input: ArrayLike) -> Tensor:
    """1 / (1 + exp(-input)), which lies between 0 and 1."""
    return activations.sigmoid(input)


def tanh(input: ArrayLike) -> Tensor:
    """The hyperbolic tangent, which lies between -1 and 1."""
    return trigonometry.tanh(input)


def _cubic(x: Array) -> Array:
    return math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)


def _tanh_gelu_rule(xp: Namespace, g: Array, out: Array, x: Array) -> Array:
    curve = xp.tanh(_cubic(x))
    slope = (1 + curve) * (1 - curve)  # 0 in the tails, so it must meet the powers of x before they overflow
    return g * 0.5 * (1 + curve + slope * x * math.sqrt(2 / math.pi) * (1 + 3 * 0.044715 * x * x))


TANH_GELU = activation("tanh_gelu", lambda xp, x: 0.5 * x * (1 + xp.tanh(_cubic(x))), _tanh_gelu_rule)


def gelu(input: ArrayLike, approximate: str = "none") -> Tensor:
    """x times the standard normal distribution function of x, or times its approximation by "tanh"."""
    if approximate == "none":
        return activations.gelu(input)
    if approximate != "tanh":
        raise ValueError(f"gelu: unknown approximation {approximate!r}; use 'none' or 'tanh'")
    return apply(TANH_GELU, as_features(input))


ELU_OP = activation(
    "elu",
    lambda xp, x, alpha: xp.where(x > 0, x, alpha * xp.expm1(xp.minimum(x, 0))),
    lambda xp, g, out, x, alpha: xp.where(x > 0, g, g * alpha * xp.exp(xp.where(x > 0, 0, x))),
)


def elu(input: ArrayLike, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, and alpha · (exp(x) - 1) elsewhere."""
    return written_back(input, apply(ELU_OP, as_features(input), float(alpha)), inplace)


def _silu_rule(xp: Namespace, g: Array, out: Array, x: Array) -> Array:
    gate = xp.run(OPS["sigmoid"], x)
    return g * gate * (1 + x * (1 - gate))


SILU = activation("silu", lambda xp, x: x * xp.run(OPS["sigmoid"], x), _silu_rule)


def silu(input: ArrayLike, inplace: bool = False) -> Tensor:
    """x · sigmoid(x)."""
    return written_back(input, apply(SILU, as_features(input)), inplace)


SCALED_SOFTPLUS = activation(
    "scaled_softplus",
    lambda xp, x, beta, limit: xp.where((y := x * beta) > limit, x, xp.run(OPS["softplus"], y) / beta),
    lambda xp, g, out, x, beta, limit: xp.where((y := x * beta) > limit, g, g * xp.run(OPS["sigmoid"], y)),
)


def softplus(input: ArrayLike, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(beta · x)) / beta, or x itself where beta · x is above `threshold`."""
    if not beta:
        raise ValueError("softplus: the result is divided by beta, which is 0; use a beta above 0")
    return apply(SCALED_SOFTPLUS, as_features(input), float(beta), float(threshold))


def _along(function: Callable[[Tensor, int], Tensor], input: ArrayLike, dim: int | None) -> Tensor:
    x = as_tensor(input)
    if dim is None and x.ndim > 2:  # PyTorch would take axis 0 or 1, and `tg.softmax` the last
        raise ValueError(
            f"{function.__name__}: the axis is ambiguous for shape {x.shape}; pass dim, such as dim=-1 for the last"
        )
    return function(x, -1 if dim is None else dim)


def softmax(input: ArrayLike, dim: int | None = None) -> Tensor:
    """exp(input), scaled to sum to 1 along `dim`. For a vector or a batch of rows, that defaults to the last axis."""
    return _along(activations.softmax, input, dim)


def log_softmax(input: ArrayLike, dim: int | None = None) -> Tensor:
    """The logarithm of `softmax`, accurate where that is tiny."""
    return _along(activations.log_softmax, input, dim)


class ReLU(Module):
    """max(x, 0)."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: ArrayLike) -> Tensor:
        return relu(input, self.inplace)


class LeakyReLU(Module):
    """x where it is positive, and `negative_slope * x` elsewhere."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__()
        self.negative_slope, self.inplace = negative_slope, inplace

    def forward(self, input: ArrayLike) -> Tensor:
        return leaky_relu(input, self.negative_slope, self.inplace)

    def extra_repr(self) -> str:
        return f"negative_slope={self.negative_slope}"


class Sigmoid(Module):
    """1 / (1 + exp(-x))."""

    def forward(self, input: ArrayLike) -> Tensor:
        return activations.sigmoid(input)


class Tanh(Module):
    """The hyperbolic tangent."""

    def forward(self, input: ArrayLike) -> Tensor:
        return trigonometry.tanh(input)


class GELU(Module):
    """x times the standard normal distribution function of x, or times its approximation by "tanh"."""

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: ArrayLike) -> Tensor:
        return gelu(input, self.approximate)


class ELU(Module):
    """x where it is positive, and alpha · (exp(x) - 1) elsewhere."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.alpha, self.inplace = alpha, inplace

    def forward(self, input: ArrayLike) -> Tensor:
        return elu(input, self.alpha, self.inplace)

    def extra_repr(self) -> str:
        return f"alpha={self.alpha}"


class SiLU(Module):
    """x · sigmoid(x)."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: ArrayLike) -> Tensor:
        return silu(input, self.inplace)


class Softplus(Module):
    """log(1 + exp(beta · x)) / beta: a smooth ReLU."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold

    def forward(self, input: ArrayLike) -> Tensor:
        return softplus(input, self.beta, self.threshold)

    def extra_repr(self) -> str:
        return f"beta={self.beta}, threshold={self.threshold}"


class AlongAxis(Module):
    """A module whose one setting is an axis."""

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    def extra_repr(self) -> str:
        return f"dim={self.dim}"


class Softmax(AlongAxis):
    """exp(x), scaled to sum to 1 along `dim`."""

    def forward(self, input: ArrayLike) -> Tensor:
        return softmax(input, self.dim)


class LogSoftmax(AlongAxis):
    """The logarithm of `Softmax`."""

    def forward(self, input: ArrayLike) -> Tensor:
        return log_softmax(input, self.dim)
