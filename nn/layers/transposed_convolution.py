"""Transposed convolution, which goes from the shape of a convolution's result back to that of its input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, SupportsIndex

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike, Ints
from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.nn.checks import as_count, as_features
from tapegrad.nn.layers.convolution import ConvNd, check_channels, filtered
from tapegrad.nn.layers.convolution_ops import (
    TRANSPOSED_CONVOLUTION,
    TRANSPOSED_CONVOLUTION_WITHOUT_BIAS,
    transposed_lengths,
)
from tapegrad.nn.layers.padding import pad
from tapegrad.nn.layers.sliding import Slide, Slides, batch_shape, per_axis, remembered

_OPS = TRANSPOSED_CONVOLUTION, TRANSPOSED_CONVOLUTION_WITHOUT_BIAS


def _slides(
    name: str, window: Shape, stride: Ints, padding: Ints | str, output_padding: Ints, dilation: Ints
) -> Slides:
    """The slides of the convolution that this is the transpose of.

    Output padding is so much less padding at the end.
    """
    axes = len(window)
    strides, dilations = per_axis(name, "stride", stride, axes), per_axis(name, "dilation", dilation, axes)
    margins, extras = (
        per_axis(name, "padding", padding, axes, 0),
        per_axis(name, "output_padding", output_padding, axes, 0),
    )
    if any(extra >= max(step, gap) for extra, step, gap in zip(extras, strides, dilations)):
        raise ValueError(
            f"{name}: output_padding must be less than the stride {strides} or the dilation {dilations}, "
            f"but got {extras}; to add more, use nn.functional.pad on the result"
        )
    return tuple(map(Slide, window, strides, dilations, margins, [n - extra for n, extra in zip(margins, extras)]))


@remembered
def _checked_slides(name: str, axes: int, given: Shape, weight: Shape, groups: int, *settings: Any) -> Slides:
    shape = batch_shape(name, given, axes)
    if len(weight) != len(shape) or weight[0] % groups or 0 in weight:
        raise ValueError(
            f"{name}: expected a weight of shape (inputs, outputs / groups{', window' * axes}) whose inputs "
            f"divide into {groups} groups, but got shape {weight}"
        )
    check_channels(name, axes, given, weight, weight[0])
    slides = _slides(name, weight[2:], *settings)
    if any(length < 1 for length in transposed_lengths(shape[2:], slides)):
        raise ValueError(
            f"{name}: an input of shape {given} would give a result of size {transposed_lengths(shape[2:], slides)}; "
            "use less padding, which a transposed convolution takes away from its result"
        )
    return slides


def _transposed(
    axes: int, input: ArrayLike, weight: ArrayLike, bias: ArrayLike | None, groups: int, *settings: Any
) -> Tensor:
    name, weight = f"conv_transpose{axes}d", as_features(weight)
    x, groups = as_features(input, weight), as_count(name, "groups", groups)
    slides = _checked_slides(name, axes, x.shape, weight.shape, groups, *settings)
    # Each whole stride of output padding, which only dilation allows, is one more pixel of the input.
    if any(more := [(slide.before - slide.after) // slide.stride for slide in slides]):
        x = pad(x, [amount for count in reversed(more) for amount in (0, count)])
        slides = tuple([slide._replace(after=slide.after + n * slide.stride) for slide, n in zip(slides, more)])
    return filtered(name, _OPS, x, weight, bias, weight.shape[1] * groups, slides, groups)


def conv_transpose1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Tensor:
    """Each element of (batch, in, length) adds a copy of the weight, (in, out / groups, window), a stride further on.

    `padding` is cut from both ends of the result, and `output_padding` is added to its far end.

    >>> nn.functional.conv_transpose1d([[1.0, 10.0]], [[[1.0, 2.0, 3.0]]], stride=2)
    Tensor([[ 1.,  2., 13., 20., 30.]])
    """
    return _transposed(1, input, weight, bias, groups, stride, padding, output_padding, dilation)


def conv_transpose2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Tensor:
    """Like `conv_transpose1d`, for (batch, in, height, width) and a weight of (in, out / groups, rows, columns)."""
    return _transposed(2, input, weight, bias, groups, stride, padding, output_padding, dilation)


def conv_transpose3d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Tensor:
    """Like `conv_transpose2d`, for (batch, in, depth, height, width)."""
    return _transposed(3, input, weight, bias, groups, stride, padding, output_padding, dilation)


class _ConvTranspose(ConvNd):
    transposed = True

    def __init__(
        self,
        in_channels: SupportsIndex,
        out_channels: SupportsIndex,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Ints = 1,
        padding_mode: str = "zeros",
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        name = type(self).__name__
        if padding_mode != "zeros" or isinstance(padding, str):
            raise ValueError(
                f"{name}: got padding={padding!r} and padding_mode={padding_mode!r}, but padding here only cuts "
                "the result; give it as ints, and leave the mode at 'zeros'"
            )
        settings = (kernel_size, stride, padding, dilation, groups, bias, padding_mode, device, dtype)
        super().__init__(in_channels, out_channels, *settings)
        self.output_padding = per_axis(name, "output_padding", output_padding, self.axes, least=0)
        _slides(name, self.kernel_size, stride, padding, output_padding, dilation)

    def forward(self, input: ArrayLike, output_size: Sequence[int] | None = None) -> Tensor:
        """Several sizes shrink to the input's under a stride. `output_size` picks one, in place of `output_padding`."""
        x = as_features(input, self.weight)
        extras = self.output_padding if output_size is None else self._padding_for(x.shape, tuple(output_size))
        return _transposed(
            self.axes, x, self.weight, self.bias, self.groups, self.stride, self.padding, extras, self.dilation
        )

    def _padding_for(self, given: Shape, wanted: Shape) -> Shape:
        name = type(self).__name__
        slides = _slides(name, self.kernel_size, self.stride, self.padding, 0, self.dilation)
        least = transposed_lengths(batch_shape(name, given, self.axes)[2:], slides)
        extras = tuple([n - low for n, low in zip(wanted[-self.axes :], least)])
        if len(wanted) not in (self.axes, len(given)) or not all(0 <= n < step for n, step in zip(extras, self.stride)):
            most = tuple([low + step - 1 for low, step in zip(least, self.stride)])
            raise ValueError(
                f"{name}: an input of shape {given} cannot give output_size {wanted}; use one from {least} to {most}"
            )
        return extras

    def extra_repr(self) -> str:
        return super().extra_repr() + f", output_padding={self.output_padding}" * any(self.output_padding)


class ConvTranspose1d(_ConvTranspose):
    """`conv_transpose1d` with learned filters, for (batch, in_channels, length)."""

    axes = 1


class ConvTranspose2d(_ConvTranspose):
    """`conv_transpose2d` with learned filters, for (batch, in_channels, height, width).

    >>> nn.ConvTranspose2d(8, 3, 4, stride=2, padding=1)(tg.ones((5, 8, 14, 14))).shape
    (5, 3, 28, 28)
    """

    axes = 2


class ConvTranspose3d(_ConvTranspose):
    """`conv_transpose3d` with learned filters, for (batch, in_channels, depth, height, width)."""

    axes = 3
