"""Convolution along one, two or three axes."""

from __future__ import annotations

import math
from typing import Any, SupportsIndex

from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike, Ints, MaybeNone
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.nn import init
from tapegrad.nn.checks import as_count, as_features
from tapegrad.nn.layers.convolution_ops import CONVOLUTION, CONVOLUTION_WITHOUT_BIAS
from tapegrad.nn.layers.padding import pad
from tapegrad.nn.layers.sliding import Slide, Slides, batch_shape, check_fit, layout, per_axis, remembered, slide_over
from tapegrad.nn.module import Module
from tapegrad.nn.parameter import Parameter, new_parameter


def _slides(caller: str, window: Shape, stride: Ints, padding: Ints | str, dilation: Ints) -> Slides:
    axes = len(window)
    strides, dilations = per_axis(caller, "stride", stride, axes), per_axis(caller, "dilation", dilation, axes)
    if not isinstance(padding, str):
        totals = [2 * amount for amount in per_axis(caller, "padding", padding, axes, least=0)]
    elif padding == "valid":
        totals = [0] * axes
    elif padding == "same" and max(strides) == 1:
        totals = [(length - 1) * gap for length, gap in zip(window, dilations)]
    else:
        raise ValueError(
            f"{caller}: got padding {padding!r} with stride {strides}; use ints, 'valid', or 'same' with a stride of 1"
        )
    return tuple(map(Slide, window, strides, dilations, [n // 2 for n in totals], [n - n // 2 for n in totals]))


def check_channels(name: str, axes: int, given: Shape, weight: Shape, channels: int) -> None:
    if given[-axes - 1] == channels:
        return
    if given[-1] == channels:
        remedy = f"move the channels with tg.moveaxis(x, -1, {-axes - 1})"
    else:
        remedy = "add the channel with x[:, None]" if channels == 1 and len(given) == axes + 1 else "change in_channels"
    raise ValueError(
        f"{name}: the input has shape {given} but the weight has shape {weight}, "
        f"so it must be {layout(axes)} with {channels} channels; {remedy}"
    )


@remembered
def _checked_slides(
    name: str, axes: int, given: Shape, weight: Shape, stride: Ints, padding: Ints | str, dilation: Ints, groups: int
) -> Slides:
    shape = batch_shape(name, given, axes)
    if len(weight) != len(shape) or weight[0] % groups or 0 in weight:
        raise ValueError(
            f"{name}: expected a weight of shape (outputs, inputs / groups{', window' * axes}) whose outputs "
            f"divide into {groups} groups, but got shape {weight}"
        )
    check_channels(name, axes, given, weight, weight[1] * groups)
    slides = _slides(name, weight[2:], stride, padding, dilation)
    check_fit(name, shape, slides)
    return slides


def _conv(
    axes: int,
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
    groups: int,
) -> Tensor:
    name, weight = f"conv{axes}d", as_features(weight)
    x, groups = as_features(input, weight), as_count(name, "groups", groups)
    slides = _checked_slides(name, axes, x.shape, weight.shape, stride, padding, dilation, groups)
    return filtered(name, (CONVOLUTION, CONVOLUTION_WITHOUT_BIAS), x, weight, bias, weight.shape[0], slides, groups)


def filtered(
    name: str,
    ops: tuple[Op, Op],
    x: Tensor,
    weight: Tensor,
    bias: ArrayLike | None,
    outputs: int,
    slides: Slides,
    groups: int,
) -> Tensor:
    """Applies the first op if there is a bias, and else the second."""
    if bias is None:
        return slide_over(ops[1], len(slides), x, weight, slides, groups)
    bias = as_tensor(bias, weight.dtype)
    if bias.shape != (outputs,):
        raise ValueError(
            f"{name}: the bias has shape {bias.shape} but the weight has shape {weight.shape}; "
            "give one bias per output channel"
        )
    return slide_over(ops[0], len(slides), x, weight, bias, slides, groups)


def conv1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """(batch, in, length) with a weight of (out, in / groups, window) gives (batch, out, positions).

    As in PyTorch, the weight is not reversed. `padding` may be "same" or "valid".

    >>> nn.functional.conv1d([[1.0, 2.0, 4.0]], [[[-1.0, 1.0]]])
    Tensor([[1., 2.]])
    """
    return _conv(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """(batch, in, height, width) with a weight of (out, in / groups, rows, columns) gives (batch, out, h, w)."""
    return _conv(2, input, weight, bias, stride, padding, dilation, groups)


def conv3d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Like `conv2d`, for (batch, in, depth, height, width)."""
    return _conv(3, input, weight, bias, stride, padding, dilation, groups)


class ConvNd(Module):
    """What the convolutions and the transposed convolutions share."""

    axes: int
    transposed = False

    def __init__(
        self,
        in_channels: SupportsIndex,
        out_channels: SupportsIndex,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        self.in_channels = as_count(name, "in_channels", in_channels)
        self.out_channels = as_count(name, "out_channels", out_channels)
        self.kernel_size = per_axis(name, "kernel_size", kernel_size, self.axes)
        self.stride = per_axis(name, "stride", stride, self.axes)
        self.padding = padding if isinstance(padding, str) else per_axis(name, "padding", padding, self.axes, least=0)
        self.dilation = per_axis(name, "dilation", dilation, self.axes)
        self.groups, self.padding_mode = as_count(name, "groups", groups), padding_mode
        _slides(name, self.kernel_size, stride, padding, dilation)
        if self.in_channels % groups or self.out_channels % groups:
            raise ValueError(
                f"{name}: {in_channels} input and {out_channels} output channels do not divide into {groups} groups; "
                "make both multiples of groups"
            )
        if padding_mode not in (modes := ["zeros", "reflect", "replicate", "circular"]):
            raise ValueError(f"{name}: unknown padding_mode {padding_mode!r}; use one of {modes}")
        pair = (self.in_channels, self.out_channels)
        first, second = pair if self.transposed else reversed(pair)
        self.weight = new_parameter(name, (first, second // groups, *self.kernel_size), dtype, device)
        self.bias: Parameter | MaybeNone = new_parameter(name, (out_channels,), dtype, device) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the starting values again."""
        init.fan_in_uniform_(math.prod(self.weight.shape[1:]), self.weight, self.bias)

    def forward(self, input: ArrayLike) -> Tensor:
        padding: Any = self.padding
        if self.padding_mode != "zeros":
            slides = _slides(type(self).__name__, self.kernel_size, self.stride, padding, self.dilation)
            amounts = [amount for slide in reversed(slides) for amount in (slide.before, slide.after)]
            input, padding = pad(input, amounts, self.padding_mode), 0
        return _conv(self.axes, input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)

    def extra_repr(self) -> str:
        usual = {"padding": (0,) * self.axes, "dilation": (1,) * self.axes, "groups": 1, "padding_mode": "zeros"}
        others = "".join(f", {key}={getattr(self, key)!r}" for key in usual if getattr(self, key) != usual[key])
        sizes = f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, stride={self.stride}"
        return sizes + others + ", bias=False" * (self.bias is None)


class Conv1d(ConvNd):
    """`conv1d` with learned filters: from (batch, in_channels, length) to (batch, out_channels, positions)."""

    axes = 1


class Conv2d(ConvNd):
    """`conv2d` with learned filters: from (batch, in_channels, height, width) to (batch, out_channels, h, w).

    >>> nn.Conv2d(3, 8, 3, stride=2, padding=1)(tg.ones((5, 3, 28, 28))).shape
    (5, 8, 14, 14)
    """

    axes = 2


class Conv3d(ConvNd):
    """`conv3d` with learned filters, for (batch, in_channels, depth, height, width)."""

    axes = 3
