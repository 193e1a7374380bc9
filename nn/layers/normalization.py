"""Normalisation: over each example's features (layer, RMS), or over the batch for each channel."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.arithmetic import maximum
from tapegrad.autograd.ops.elementary import sqrt
from tapegrad.autograd.ops.linalg import norm
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.reductions import average, root_mean_square
from tapegrad.autograd.ops.settings import as_shape
from tapegrad.autograd.ops.shapes import RESHAPE
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import Array, Shape
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.eager.thresholds import Fusion
from tapegrad.nn import init
from tapegrad.nn.checks import as_features
from tapegrad.nn.layers.linear import new_parameter
from tapegrad.nn.module import Module, Parameter


def _inverse_root(power: Any, root: Callable[[Any], Any]) -> Any:
    """1 / sqrt(power). If the squares in `power` overflowed it is NaN, where a 0 would pass for a result."""
    return root(power) / power


def _scale(xp: Any, x: Array, axes: Shape, eps: float) -> Array:
    """The factor that makes the root mean square 1."""
    if eps == 0:  # so squares that underflow matter too
        return 1 / root_mean_square(xp, x, axes, True)
    return _inverse_root(average(xp, x * x, axes, True) + eps, xp.sqrt)


def _row_statistics(xp: Any, x: Array, axes: Shape, eps: float) -> tuple[Callable[[], Array], Array]:
    """A function that gives the standardised values, and the factor that scaled them."""
    centred = x - average(xp, x, axes, True)
    scale = _scale(xp, centred, axes, eps)
    standard = centred * scale
    return lambda: standard, scale


def _batch_statistics(xp: Any, x: Array, axes: Shape, eps: float) -> tuple[Callable[[], Array], Array]:
    """The same, but `later` makes compiled code centre the batch again for each use, which is quicker than a copy."""
    if xp is NUMPY:
        return _row_statistics(xp, x, axes, eps)
    mean = average(xp, x, axes, True)
    scale = _scale(xp, x - mean, axes, eps)
    return lambda: (x - xp.later(mean)) * scale, scale


def _standardizing_ops(name: str, statistics: Callable[..., Any], fusion: Fusion) -> tuple[Op, Op]:
    """One op that only standardises, and one that then scales and shifts."""

    def standardize(xp: Any, x: Array, axes: Shape, eps: float) -> Array:
        standard, _ = statistics(xp, x, axes, eps)
        return standard()

    def rule(xp: Any, g: Array, out: Array, x: Array, axes: Shape, eps: float) -> Array:
        standard, scale = statistics(xp, x, axes, eps)
        along, mean = average(xp, g * standard(), axes, True), average(xp, g, axes, True)
        stretch = standard() * along
        return (g - mean - stretch) * scale

    return define(f"plain_{name}", standardize, [rule], ["x"], fusion=fusion), define(
        name,
        lambda xp, x, weight, bias, axes, eps: standardize(xp, x, axes, eps) * weight + bias,
        [
            lambda xp, g, out, x, weight, bias, axes, eps: rule(xp, g * weight, out, x, axes, eps),
            lambda xp, g, out, x, weight, bias, axes, eps: g * standardize(xp, x, axes, eps),
            lambda xp, g, out, x, weight, bias, axes, eps: g,
        ],
        saves=("x weight", "x"),
        fusion=fusion,
    )


def _rms_rule(xp: Any, g: Array, out: Array, x: Array, axes: Shape, eps: float) -> Array:
    return (g - out * average(xp, g * out, axes, True)) * _scale(xp, x, axes, eps)


LAYER_NORM = _standardizing_ops("layer_norm", _row_statistics, Fusion.FEATURES)
BATCH_NORM = _standardizing_ops("batch_norm", _batch_statistics, Fusion.WHOLE)
RMS_NORM = define(
    "rms_norm", lambda xp, x, axes, eps: x * _scale(xp, x, axes, eps), [_rms_rule], ["out x"], fusion=Fusion.FEATURES
)


def _standardized(ops: tuple[Op, Op], x: Tensor, weight: Any, bias: Any, axes: Shape, eps: float) -> Tensor:
    if weight is None or bias is None:
        return _affine(apply(ops[0], x, axes, float(eps)), weight, bias)
    return apply(ops[1], x, weight, bias, axes, float(eps))


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _last_axes(caller: str, x: Tensor, normalized_shape: Any, weight: Tensor | None, bias: Tensor | None) -> Shape:
    shape = as_shape(caller, (normalized_shape,))
    ndim = x._data.ndim
    first = max(ndim - len(shape), 0)
    for name, given, start in (("input", x, first), ("weight", weight, 0), ("bias", bias, 0)):
        if given is not None and given._data.shape[start:] != shape:
            raise ValueError(
                f"{caller}: the {name} has shape {given.shape} but normalized_shape is {shape}; "
                "make it the shape of the input's last axes, and of the weight and bias"
            )
    return tuple(range(first, ndim))


def layer_norm(input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Tensor:
    """Gives the last axes, of `normalized_shape`, mean 0 and variance 1; then scales and shifts them."""
    weight, bias = None if weight is None else as_tensor(weight), None if bias is None else as_tensor(bias)
    x = as_features(input, weight)
    return _standardized(LAYER_NORM, x, weight, bias, _last_axes("layer_norm", x, normalized_shape, weight, bias), eps)


def rms_norm(input: Any, normalized_shape: Any, weight: Any = None, eps: float | None = None) -> Tensor:
    """Divides the last axes by their root mean square, then scales them. `eps` defaults to the dtype's epsilon."""
    weight = None if weight is None else as_tensor(weight)
    x = as_features(input, weight)
    axes = _last_axes("rms_norm", x, normalized_shape, weight, None)
    return _affine(apply(RMS_NORM, x, axes, float(np.finfo(x.dtype).eps if eps is None else eps)), weight, None)


def normalize(input: Any, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    """Divides the vectors along `dim` by their p-norm, or by `eps` where that is larger."""
    x = as_features(input)
    length = norm(x, p, axis=dim, keepdims=True)
    return x / where(length == math.inf, math.nan, maximum(length, float(eps)))  # an overflow must not give zeros


def _per_channel(name: str, values: Any, x: Tensor) -> Any:
    """One value for each channel, shaped to broadcast over `x`; or None."""
    if values is None:
        return None
    values = as_tensor(values, x.dtype)
    if values.shape != x.shape[1:2]:
        raise ValueError(
            f"batch_norm: the input has shape {x.shape} but {name} has shape {values.shape}; "
            "put the channels on axis 1, and make num_features their number"
        )
    return apply(RESHAPE, values, values.shape + (1,) * (x.ndim - 2)) if x.ndim > 2 else values


def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: Any = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardises each channel of (batch, channels, ...), then scales and shifts it.

    In `training` it uses the batch's own statistics, and moves the running ones (unless they are None)
    towards them by `momentum`, in place. Otherwise it uses the running ones.
    """
    weight = None if weight is None else as_tensor(weight)
    x = as_features(input, weight)
    if x.ndim < 2:
        raise ValueError(f"batch_norm: expected shape (batch, channels, ...), but got {x.shape}; use x[:, None]")
    given = {"running_mean": running_mean, "running_var": running_var, "weight": weight, "bias": bias}
    mean, variance, weight, bias = (_per_channel(name, values, x) for name, values in given.items())
    if (mean is None) != (variance is None) or (mean is None and not training):
        raise ValueError("batch_norm: give both running_mean and running_var, or neither and training=True")
    if not training:
        return _affine((x - mean) * _inverse_root(variance + float(eps), sqrt), weight, bias)

    axes = (0, *range(2, x.ndim))
    if math.prod(x.shape[axis] for axis in axes) < 2:
        raise ValueError(
            f"batch_norm: training needs at least 2 values for each channel, but the input has shape {x.shape}; "
            "drop a last batch of one example, or call model.eval() to predict"
        )
    if mean is not None:
        if not isinstance(running_mean, Tensor) or not isinstance(running_var, Tensor):
            raise TypeError("batch_norm: training updates the running statistics in place, so make them Tensors")
        values, rate = x.detach(), as_tensor(momentum, x.dtype)
        for running, latest in ((running_mean, values.mean(axes)), (running_var, values.var(axes, ddof=1))):
            running.data.copy_((1 - rate) * running.detach() + rate * latest)
    return _standardized(BATCH_NORM, x, weight, bias, axes, eps)


class LayerNorm(Module):
    """Standardises each example's features, then applies a learned scale and shift.

    >>> nn.LayerNorm(2)([[1.0, 3.0]]).numpy().round(3)
    array([[-1.,  1.]], dtype=float32)
    """

    def __init__(
        self,
        normalized_shape: int | Shape,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = shape = as_shape("LayerNorm", (normalized_shape,))
        self.eps = eps
        self.weight = init.ones_(new_parameter("LayerNorm", shape, dtype, device)) if elementwise_affine else None
        self.bias = new_parameter("LayerNorm", shape, dtype, device) if elementwise_affine and bias else None

    def forward(self, input: Any) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, eps={self.eps}"


class RMSNorm(Module):
    """`rms_norm` with a learned scale.

    >>> nn.RMSNorm(2)([[-3.0, 3.0]]).numpy().round(3)
    array([[-1.,  1.]], dtype=float32)
    """

    def __init__(
        self,
        normalized_shape: int | Shape,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = shape = as_shape("RMSNorm", (normalized_shape,))
        self.eps = eps
        self.weight = init.ones_(new_parameter("RMSNorm", shape, dtype, device)) if elementwise_affine else None

    def forward(self, input: Any) -> Tensor:
        return rms_norm(input, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, eps={self.eps}"


class _BatchNorm(Module):
    layouts: ClassVar[dict[int, str]]
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        zeros = new_parameter(type(self).__name__, (num_features,), dtype, device).detach()
        self.weight = Parameter(zeros + 1) if affine else None
        self.bias = Parameter(zeros) if affine else None
        count = Tensor(0, dtype="int64", device=zeros.device)
        for name, start in (("running_mean", zeros), ("running_var", zeros + 1), ("num_batches_tracked", count)):
            self.register_buffer(name, start if track_running_stats else None)

    def forward(self, input: Any) -> Tensor:
        x = as_features(input, self.running_mean if self.weight is None else self.weight)
        count = self.num_batches_tracked
        if x.ndim not in self.layouts or x.shape[1] != self.num_features:
            raise ValueError(
                f"{type(self).__name__}: the input has shape {x.shape}; "
                f"make it {' or '.join(self.layouts.values())}, with num_features={self.num_features} channels"
            )
        if count is None or (self.training and not self.track_running_stats):
            return batch_norm(x, None, None, self.weight, self.bias, True, eps=self.eps)
        momentum = 1 / (count + 1) if self.momentum is None else self.momentum
        y = batch_norm(
            x, self.running_mean, self.running_var, self.weight, self.bias, self.training, momentum, self.eps
        )
        if self.training:
            count.data.copy_(count + 1)
        return y

    def extra_repr(self) -> str:
        return f"{self.num_features}, eps={self.eps}, momentum={self.momentum}"


class BatchNorm1d(_BatchNorm):
    """`batch_norm` over (batch, channels) or (batch, channels, length). After `eval()` it uses its running statistics.

    With a `momentum` of None, those are plain averages over all the batches so far.

    >>> layer = nn.BatchNorm1d(1)
    >>> layer([[1.0], [3.0]]).numpy().round(3).tolist(), layer.running_mean
    ([[-1.0], [1.0]], Tensor([0.2], dtype=float32))
    """

    layouts: ClassVar = {2: "(batch, channels)", 3: "(batch, channels, length)"}


class BatchNorm2d(_BatchNorm):
    """Like `BatchNorm1d`, for (batch, channels, height, width)."""

    layouts: ClassVar = {4: "(batch, channels, height, width)"}
