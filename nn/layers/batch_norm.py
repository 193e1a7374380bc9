"""Batch norm, which standardises each channel over all the examples of a batch."""

from __future__ import annotations

import math
from typing import Any, ClassVar, SupportsIndex

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike, MaybeNone
from tapegrad.autograd.ops.elementary import sqrt
from tapegrad.autograd.ops.shapes import RESHAPE
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.nn.checks import as_features
from tapegrad.nn.layers.standardizing import BATCH_NORM, affine_map, inverse_root, standardized
from tapegrad.nn.module import Module
from tapegrad.nn.parameter import Parameter, new_parameter


def per_channel(caller: str, name: str, values: Any, x: Tensor) -> Any:
    """One value for each channel, shaped to broadcast over `x`; or None."""
    if values is None:
        return None
    values = as_tensor(values, x.dtype)
    if values.shape != x.shape[1:2]:
        raise ValueError(
            f"{caller}: the input has shape {x.shape} but {name} has shape {values.shape}; "
            "put the channels on axis 1, and give the layer their number"
        )
    return apply(RESHAPE, values, values.shape + (1,) * (x.ndim - 2)) if x.ndim > 2 else values


def track(caller: str, running: Any, latest: Tensor, momentum: ArrayLike) -> None:
    """Moves a running statistic towards the latest value, in place."""
    if not isinstance(running, Tensor):
        raise TypeError(f"{caller}: training updates the running statistics in place, so make them Tensors")
    rate = as_tensor(momentum, latest.dtype)
    running.data.copy_((1 - rate) * running.detach() + rate * latest)


def batch_norm(
    input: ArrayLike,
    running_mean: ArrayLike | None,
    running_var: ArrayLike | None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    training: bool = False,
    momentum: ArrayLike = 0.1,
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
    mean, variance, weight, bias = (per_channel("batch_norm", name, values, x) for name, values in given.items())
    if (mean is None) != (variance is None) or (mean is None and not training):
        raise ValueError("batch_norm: give both running_mean and running_var, or neither and training=True")
    if not training:
        return affine_map((x - mean) * inverse_root(variance + float(eps), sqrt), weight, bias)

    axes = (0, *range(2, x.ndim))
    if math.prod(x.shape[axis] for axis in axes) < 2:
        raise ValueError(
            f"batch_norm: training needs at least 2 values for each channel, but the input has shape {x.shape}; "
            "drop a last batch of one example, or call model.eval() to predict"
        )
    if mean is not None:
        values = x.detach()
        track("batch_norm", running_mean, values.mean(axes), momentum)
        track("batch_norm", running_var, values.var(axes, ddof=1), momentum)
    return standardized(BATCH_NORM, x, weight, bias, axes, eps)


class ChannelNorm(Module):
    """The parameters and running statistics of batch norm and instance norm."""

    layouts: ClassVar[dict[int, str]]
    running_mean: Tensor | MaybeNone
    running_var: Tensor | MaybeNone
    num_batches_tracked: Tensor | MaybeNone

    def __init__(
        self,
        num_features: SupportsIndex,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        zeros = new_parameter(type(self).__name__, (num_features,), dtype, device).detach()
        self.num_features, self.eps, self.momentum = len(zeros), eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self.weight: Parameter | MaybeNone = Parameter(zeros + 1) if affine else None
        self.bias: Parameter | MaybeNone = Parameter(zeros) if affine and bias else None
        count = Tensor(0, dtype="int64", device=zeros.device)
        for name, start in (("running_mean", zeros), ("running_var", zeros + 1), ("num_batches_tracked", count)):
            self.register_buffer(name, start if track_running_stats else None)

    def extra_repr(self) -> str:
        return f"{self.num_features}, eps={self.eps}, momentum={self.momentum}"


class BatchNormNd(ChannelNorm):
    """What the batch norms share."""

    def forward(self, input: ArrayLike) -> Tensor:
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


class BatchNorm1d(BatchNormNd):
    """`batch_norm` over (batch, channels) or (batch, channels, length). After `eval()` it uses its running statistics.

    With a `momentum` of None, those are plain averages over all the batches so far.

    >>> layer = nn.BatchNorm1d(1)
    >>> layer([[1.0], [3.0]]).numpy().round(3).tolist(), layer.running_mean
    ([[-1.0], [1.0]], Tensor([0.2], dtype=float32))
    """

    layouts: ClassVar = {2: "(batch, channels)", 3: "(batch, channels, length)"}


class BatchNorm2d(BatchNormNd):
    """Like `BatchNorm1d`, for (batch, channels, height, width)."""

    layouts: ClassVar = {4: "(batch, channels, height, width)"}


class BatchNorm3d(BatchNormNd):
    """Like `BatchNorm1d`, for (batch, channels, depth, height, width)."""

    layouts: ClassVar = {5: "(batch, channels, depth, height, width)"}
