"""Pooling: the largest or the mean value in each window of each channel."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import Array, Shape
from tapegrad.backends.eager.thresholds import Fusion
from tapegrad.nn.checks import as_count, as_features, refuse
from tapegrad.nn.layers.sliding import (
    Slide,
    Slides,
    as_windows,
    batch_shape,
    channels_first,
    channels_last,
    check_fit,
    padded,
    padded_shape,
    per_axis,
    place,
    remembered,
    slide_over,
)
from tapegrad.nn.module import Module


def _stacked(xp: Any, x: Array, slides: Slides, fill: float) -> Array:
    """The windows, in shape (*window, batch, *positions, channels)."""
    windows = xp.windows(padded(xp, x, slides, fill), as_windows(slides))
    return xp.transpose(windows, (*range(x.ndim, windows.ndim), *range(x.ndim)))


def _unstacked(xp: Any, shares: Array, shape: Shape, slides: Slides) -> Array:
    """The transpose of `_stacked`, for an input of `shape`."""
    axes = len(slides)
    shares = xp.transpose(shares, (*range(axes, shares.ndim), *range(axes)))
    total = xp.add_windows(shares, padded_shape(shape, slides), as_windows(slides))
    starts = (0, *(-slide.before for slide in slides), 0)
    return channels_first(xp, place(xp, total, (shape[0], *shape[2:], shape[1]), starts, (1,) * len(shape)))


def _maxima(xp: Any, x: Array, slides: Slides) -> Array:
    return channels_first(xp, xp.max(_stacked(xp, x, slides, -math.inf), tuple(range(len(slides))), False))


def _to_first_maximum(xp: Any, g: Array, out: Array, x: Array, slides: Slides) -> Array:
    windows, axes = _stacked(xp, x, slides, -math.inf), len(slides)
    window = windows.shape[:axes]
    count = math.prod(window)
    # Ranks are floats, so that a vector register holds as many of them as of the values.
    ranks = xp.reshape(xp.astype(xp.arange(count), x.dtype), window + (1,) * x.ndim)
    first = xp.min(xp.where(windows < channels_last(xp, out), count, ranks), tuple(range(axes)), False)
    return _unstacked(xp, xp.where(ranks == first, channels_last(xp, g), 0), x.shape, slides)


def _means(xp: Any, x: Array, slides: Slides, divisor: int) -> Array:
    return channels_first(xp, xp.sum(_stacked(xp, x, slides, 0), tuple(range(len(slides))), False) / divisor)


def _to_whole_window(xp: Any, g: Array, out: Array, x: Array, slides: Slides, divisor: int) -> Array:
    g = channels_last(xp, g) / divisor
    return _unstacked(xp, xp.broadcast_to(g, (*(slide.length for slide in slides), *g.shape)), x.shape, slides)


MAX_POOL = define("max_pool", _maxima, [_to_first_maximum], saves=["out x"], fusion=Fusion.WINDOWS)
AVG_POOL = define("avg_pool", _means, [_to_whole_window], fusion=Fusion.WINDOWS)


@remembered
def _slides(
    caller: str, axes: int, given: Shape, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> Slides:
    shape = batch_shape(caller, given, axes)
    sizes = per_axis(caller, "kernel_size", size, axes)
    strides = sizes if stride is None else per_axis(caller, "stride", stride, axes)
    dilations, paddings = per_axis(caller, "dilation", dilation, axes), per_axis(caller, "padding", padding, axes, 0)
    slides = []
    for length, slide in zip(shape[2:], map(Slide, sizes, strides, dilations, paddings, paddings)):
        if 2 * slide.before > slide.length:
            raise ValueError(f"{caller}: padding {paddings} is more than half of the window {sizes}; use less")
        overhang = (slide.span - length - 2 * slide.before) % slide.stride
        if ceil_mode and slide.after + overhang < slide.span:  # one more window, unless it would be all padding
            slide = slide._replace(after=slide.after + overhang)
        slides.append(slide)
    check_fit(caller, shape, tuple(slides))
    return tuple(slides)


def _max_pool(
    axes: int, input: Any, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool, return_indices: bool
) -> Tensor:
    name, x = f"max_pool{axes}d", as_features(input)
    refuse(name, return_indices=return_indices)
    return slide_over(MAX_POOL, axes, x, _slides(name, axes, x.shape, size, stride, padding, dilation, ceil_mode))


def _counts(slide: Slide, length: int, count_include_pad: bool) -> np.ndarray:
    """How many elements each window along one axis averages over."""
    margin = slide.before if count_include_pad else 0
    starts = np.arange(-slide.before, length + slide.after - slide.length + 1, slide.stride)
    return np.minimum(starts + slide.length, length + margin) - np.maximum(starts, -margin)


def _avg_pool(
    axes: int, input: Any, size: Any, stride: Any, padding: Any, ceil_mode: bool, include_pad: bool, divisor: Any
) -> Tensor:
    name, x = f"avg_pool{axes}d", as_features(input)
    slides = _slides(name, axes, x.shape, size, stride, padding, 1, ceil_mode)
    if divisor is not None:
        return slide_over(AVG_POOL, axes, x, slides, as_count(name, "divisor_override", divisor))
    if include_pad and not ceil_mode:
        return slide_over(AVG_POOL, axes, x, slides, math.prod([slide.length for slide in slides]))
    counts = [_counts(slide, length, include_pad) for slide, length in zip(slides, x.shape[-axes:])]
    return slide_over(AVG_POOL, axes, x, slides, 1) / as_tensor(functools.reduce(np.multiply.outer, counts), x.dtype)


def _tile_maxima(x: Tensor, tile: Shape) -> Tensor:
    return apply(MAX_POOL, x, tuple(map(Slide, tile, tile)))


def _tile_means(x: Tensor, tile: Shape) -> Tensor:
    if tile == x.shape[2:]:
        return x.mean(tuple(range(2, x.ndim)), keepdims=True)
    return apply(AVG_POOL, x, tuple(map(Slide, tile, tile)), math.prod(tile))


def _adaptive(caller: str, axes: int, pool: Callable[[Tensor, Shape], Tensor], input: Any, output_size: Any) -> Tensor:
    given = as_features(input)
    x = given if batch_shape(caller, given.shape, axes) == given.shape else given[None]
    if isinstance(output_size, (tuple, list)) and len(output_size) == axes:
        output_size = [length if count is None else count for count, length in zip(output_size, x.shape[2:])]
    counts = per_axis(caller, "output_size", output_size, axes)
    if not any(length % count for length, count in zip(x.shape[2:], counts)):
        x = pool(x, tuple([length // count for length, count in zip(x.shape[2:], counts)]))
    else:  # The windows differ in size. Taking the last axis first keeps the first maximum in row-major order.
        for axis, count in reversed(list(enumerate(counts, 2))):
            length, pooled = x.shape[axis], []
            for low, high in itertools.pairwise(range(0, (count + 1) * length, length)):
                part = x[(*[slice(None)] * axis, slice(low // count, -(-high // count)))]
                pooled.append(pool(part, tuple([part.shape[i] if i == axis else 1 for i in range(2, x.ndim)])))
            x = concatenate(pooled, axis)
    return x if x.ndim == given.ndim else x[0]


def max_pool1d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    """The largest value in each window of (batch, channels, length). Of equal ones, the first gets the gradient.

    `stride` defaults to `kernel_size`. With `ceil_mode`, the last window may run past the end.

    >>> nn.functional.max_pool1d([[1.0, 3.0, 2.0, 0.0]], 2)
    Tensor([[3., 2.]])
    """
    return _max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool2d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    """Like `max_pool1d`, for (batch, channels, height, width)."""
    return _max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def avg_pool1d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of (batch, channels, length). Padding counts as zeros, unless told not to count."""
    return _avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad, None)


def avg_pool2d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Like `avg_pool1d`, for (batch, channels, height, width)."""
    return _avg_pool(2, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def adaptive_avg_pool1d(input: Any, output_size: Any) -> Tensor:
    """Means over as many windows as it takes to turn (batch, channels, length) into (batch, channels, output_size)."""
    return _adaptive("adaptive_avg_pool1d", 1, _tile_means, input, output_size)


def adaptive_avg_pool2d(input: Any, output_size: Any) -> Tensor:
    """Like `adaptive_avg_pool1d`, for (batch, channels, height, width). A size of None keeps that axis as it is."""
    return _adaptive("adaptive_avg_pool2d", 2, _tile_means, input, output_size)


def adaptive_max_pool1d(input: Any, output_size: Any, return_indices: bool = False) -> Tensor:
    """The maxima of the windows of `adaptive_avg_pool1d`."""
    refuse("adaptive_max_pool1d", return_indices=return_indices)
    return _adaptive("adaptive_max_pool1d", 1, _tile_maxima, input, output_size)


def adaptive_max_pool2d(input: Any, output_size: Any, return_indices: bool = False) -> Tensor:
    """The maxima of the windows of `adaptive_avg_pool2d`."""
    refuse("adaptive_max_pool2d", return_indices=return_indices)
    return _adaptive("adaptive_max_pool2d", 2, _tile_maxima, input, output_size)


class _Pool(Module):
    axes: int

    def __init__(self, kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        refuse(type(self).__name__, return_indices=return_indices)
        self.dilation = dilation

    def forward(self, input: Any) -> Tensor:
        settings = (self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode)
        return _max_pool(self.axes, input, *settings, False)


class MaxPool1d(_MaxPool):
    """`max_pool1d` as a module."""

    axes = 1


class MaxPool2d(_MaxPool):
    """`max_pool2d` as a module.

    >>> nn.MaxPool2d(2)(tg.ones((5, 3, 28, 28))).shape
    (5, 3, 14, 14)
    """

    axes = 2


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, input: Any) -> Tensor:
        settings = (self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad)
        return _avg_pool(self.axes, input, *settings, self.divisor_override)


class AvgPool1d(_AvgPool):
    """`avg_pool1d` as a module."""

    axes = 1


class AvgPool2d(_AvgPool):
    """`avg_pool2d` as a module."""

    axes = 2


class _AdaptivePool(Module):
    _pool: Callable[..., Tensor]

    def __init__(self, output_size: Any, return_indices: bool = False) -> None:
        super().__init__()
        refuse(type(self).__name__, return_indices=return_indices)
        self.output_size = output_size

    def forward(self, input: Any) -> Tensor:
        return self._pool(input, self.output_size)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"


class AdaptiveAvgPool1d(_AdaptivePool):
    """`adaptive_avg_pool1d` as a module."""

    _pool = staticmethod(adaptive_avg_pool1d)


class AdaptiveAvgPool2d(_AdaptivePool):
    """`adaptive_avg_pool2d` as a module.

    >>> nn.AdaptiveAvgPool2d(1)(tg.ones((5, 3, 7, 9))).shape
    (5, 3, 1, 1)
    """

    _pool = staticmethod(adaptive_avg_pool2d)


class AdaptiveMaxPool1d(_AdaptivePool):
    """`adaptive_max_pool1d` as a module."""

    _pool = staticmethod(adaptive_max_pool1d)


class AdaptiveMaxPool2d(_AdaptivePool):
    """`adaptive_max_pool2d` as a module."""

    _pool = staticmethod(adaptive_max_pool2d)
