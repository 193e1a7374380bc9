"""The norms that work on each example by itself, over some of its channels: group, instance and local response norm."""

from __future__ import annotations

import math
from typing import ClassVar, SupportsIndex

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike, MaybeNone
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.nn import init
from tapegrad.nn.checks import as_count, as_features
from tapegrad.nn.layers.batch_norm import ChannelNorm, batch_norm, per_channel, track
from tapegrad.nn.layers.padding import pad
from tapegrad.nn.layers.standardizing import GROUP_NORM, standardized
from tapegrad.nn.module import Module
from tapegrad.nn.parameter import Parameter, new_parameter


def _in_groups(
    caller: str, x: Tensor, groups: int, weight: ArrayLike | None, bias: ArrayLike | None, eps: float
) -> Tensor:
    scale, shift = per_channel(caller, "weight", weight, x), per_channel(caller, "bias", bias, x)
    return standardized(GROUP_NORM, x, scale, shift, groups, eps)


def group_norm(
    input: ArrayLike, num_groups: int, weight: ArrayLike | None = None, bias: ArrayLike | None = None, eps: float = 1e-5
) -> Tensor:
    """Splits the channels of (batch, channels, ...) into groups, and standardises each group of each example.

    Then it scales and shifts each channel.
    """
    x = as_features(input, None if weight is None else as_tensor(weight))
    groups = as_count("group_norm", "num_groups", num_groups)
    if x.ndim < 2 or x.shape[1] % groups:
        raise ValueError(
            f"group_norm: expected shape (batch, channels, ...) with channels that divide into {groups} groups, "
            f"but got shape {x.shape}; put the channels on axis 1, or change num_groups"
        )
    return _in_groups("group_norm", x, groups, weight, bias, eps)


def instance_norm(
    input: ArrayLike,
    running_mean: ArrayLike | None = None,
    running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardises each channel of each example of (batch, channels, ...), then scales and shifts it.

    The running statistics, if given, move in place. Without `use_input_stats` it standardises by those.
    """
    if (running_mean is None) != (running_var is None) or (running_mean is None and not use_input_stats):
        raise ValueError("instance_norm: give both running_mean and running_var, or neither and use_input_stats=True")
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, eps=eps)
    x = as_features(input, None if weight is None else as_tensor(weight))
    if math.prod(x.shape[2:]) < 2:
        raise ValueError(
            f"instance_norm: expected shape (batch, channels, ...) with at least 2 values in each channel, "
            f"but got shape {x.shape}; for a vector of features use layer_norm"
        )
    if running_mean is not None and x.shape[0]:
        values, axes = x.detach(), tuple(range(2, x.ndim))
        for name, running in (("running_mean", running_mean), ("running_var", running_var)):
            per_channel("instance_norm", name, running, x)
        track("instance_norm", running_mean, values.mean(axes).mean(0), momentum)
        track("instance_norm", running_var, values.var(axes, ddof=1).mean(0), momentum)
    return _in_groups("instance_norm", x, x.shape[1], weight, bias, eps)


def local_response_norm(input: ArrayLike, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> Tensor:
    """x / (k + alpha · m) ** beta, where m is the mean square over the `size` channels around each one."""
    x, size = as_features(input), as_count("local_response_norm", "size", size)
    if x.ndim < 3:
        raise ValueError(f"local_response_norm: expected shape (batch, channels, length, ...), but got {x.shape}")
    squares = pad(x * x, (0, 0) * (x.ndim - 2) + (size // 2, (size - 1) // 2))
    total = sum([squares[:, first : first + x.shape[1]] for first in range(size)])
    return x / (k + alpha / size * total) ** beta


class GroupNorm(Module):
    """`group_norm` with a learned scale and shift. Unlike batch norm, it treats each example by itself.

    >>> nn.GroupNorm(2, 4)([[1.0, 3.0, 50.0, 10.0]]).numpy().round(3)
    array([[-1.,  1.,  1., -1.]], dtype=float32)
    """

    def __init__(
        self,
        num_groups: SupportsIndex,
        num_channels: SupportsIndex,
        eps: float = 1e-5,
        affine: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_groups = as_count("GroupNorm", "num_groups", num_groups)
        self.num_channels = as_count("GroupNorm", "num_channels", num_channels)
        self.eps, self.affine, shape = eps, affine, (self.num_channels,)
        if self.num_channels % self.num_groups:
            raise ValueError(
                f"GroupNorm: {num_channels} channels do not divide into {num_groups} groups; "
                "give the number of groups first, and make the channels a multiple of it"
            )
        self.weight: Parameter | MaybeNone = (
            init.ones_(new_parameter("GroupNorm", shape, dtype, device)) if affine else None
        )
        self.bias: Parameter | MaybeNone = new_parameter("GroupNorm", shape, dtype, device) if affine and bias else None

    def forward(self, input: ArrayLike) -> Tensor:
        return group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.num_groups}, {self.num_channels}, eps={self.eps}"


class _InstanceNorm(ChannelNorm):
    def __init__(
        self,
        num_features: SupportsIndex,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: str | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def forward(self, input: ArrayLike) -> Tensor:
        given = as_features(input, self.running_mean if self.weight is None else self.weight)
        x = given[None] if given.ndim + 1 in self.layouts else given
        if x.ndim not in self.layouts:
            raise ValueError(
                f"{type(self).__name__}: the input has shape {given.shape}; "
                f"make it {' or '.join(self.layouts.values())}, or one example of that"
            )
        uses_input, rate = self.training or not self.track_running_stats, self.momentum or 0.0
        y = instance_norm(x, self.running_mean, self.running_var, self.weight, self.bias, uses_input, rate, self.eps)
        return y if x is given else y[0]


class InstanceNorm1d(_InstanceNorm):
    """`instance_norm` over (batch, channels, length). By default it has no parameters and no running statistics."""

    layouts: ClassVar = {3: "(batch, channels, length)"}


class InstanceNorm2d(_InstanceNorm):
    """Like `InstanceNorm1d`, for (batch, channels, height, width)."""

    layouts: ClassVar = {4: "(batch, channels, height, width)"}


class InstanceNorm3d(_InstanceNorm):
    """Like `InstanceNorm1d`, for (batch, channels, depth, height, width)."""

    layouts: ClassVar = {5: "(batch, channels, depth, height, width)"}


class LocalResponseNorm(Module):
    """`local_response_norm` as a module."""

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k

    def forward(self, input: ArrayLike) -> Tensor:
        return local_response_norm(input, self.size, self.alpha, self.beta, self.k)

    def extra_repr(self) -> str:
        return f"{self.size}, alpha={self.alpha}, beta={self.beta}, k={self.k}"
