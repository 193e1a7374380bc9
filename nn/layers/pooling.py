"""Pooling: the largest or the mean value in each window of each channel."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Ints, MaybeNone
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.nn.checks import as_count, as_features
from tapegrad.nn.layers.pooling_ops import AVG_POOL, MAX_POOL
from tapegrad.nn.layers.sliding import (
    Slide,
    Slides,
    batch_shape,
    check_fit,
    per_axis,
    remembered,
    slide_over,
)
from tapegrad.nn.module import Module

Maxima = Tensor | MaybeNone
"""A tensor, or with `return_indices` a pair of them."""


@remembered
def _slides(
    caller: str, axes: int, given: Shape, size: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool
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


def first_maxima(x: Tensor, windows: Sequence[np.ndarray]) -> Tensor:
    """Where in its flattened channel the first maximum of each window lies.

    For each of the last axes, `windows` has a row for each window, which lists its elements' places in order.
    """
    axes, lengths = len(windows), x.shape[-len(windows) :]
    table = np.zeros((1,) * 2 * axes, np.int64)
    for axis, (places, length) in enumerate(zip(windows, lengths)):
        table = table * length + np.expand_dims(places, [i for i in range(2 * axes) if i % axes != axis])
    rows = as_tensor(table.reshape(math.prod(table.shape[:axes]), -1)).to(x.device)
    chosen = x.detach().reshape(*x.shape[:-axes], math.prod(lengths))[..., rows].argmax(-1)
    return rows[np.arange(len(rows)), chosen].reshape(*x.shape[:-axes], *table.shape[:axes])


def _places(slide: Slide, length: int) -> np.ndarray:
    """The elements of each window along one axis. Its nearest element stands in for any padding."""
    starts = np.arange(-slide.before, length + slide.after - slide.span + 1, slide.stride)[:, None]
    first, last = starts % slide.dilation, length - 1 - (length - 1 - starts) % slide.dilation
    return (starts + slide.dilation * np.arange(slide.length)).clip(first, last).clip(0, length - 1)


def _max_pool(
    axes: int,
    input: ArrayLike,
    size: Ints,
    stride: Ints | None,
    padding: Ints,
    dilation: Ints,
    ceil_mode: bool,
    return_indices: bool,
) -> Maxima:
    name, x = f"max_pool{axes}d", as_features(input)
    slides = _slides(name, axes, x.shape, size, stride, padding, dilation, ceil_mode)
    maxima = slide_over(MAX_POOL, axes, x, slides)
    return (maxima, first_maxima(x, list(map(_places, slides, x.shape[-axes:])))) if return_indices else maxima


def _counts(slide: Slide, length: int, count_include_pad: bool) -> np.ndarray:
    """How many elements each window along one axis averages over."""
    margin = slide.before if count_include_pad else 0
    starts = np.arange(-slide.before, length + slide.after - slide.length + 1, slide.stride)
    return np.minimum(starts + slide.length, length + margin) - np.maximum(starts, -margin)


def _avg_pool(
    axes: int,
    input: ArrayLike,
    size: Ints,
    stride: Ints | None,
    padding: Ints,
    ceil_mode: bool,
    include_pad: bool,
    divisor: Any,
) -> Tensor:
    name, x = f"avg_pool{axes}d", as_features(input)
    slides = _slides(name, axes, x.shape, size, stride, padding, 1, ceil_mode)
    if divisor is not None:
        return slide_over(AVG_POOL, axes, x, slides, as_count(name, "divisor_override", divisor))
    if include_pad and not ceil_mode:
        return slide_over(AVG_POOL, axes, x, slides, math.prod([slide.length for slide in slides]))
    counts = [_counts(slide, length, include_pad) for slide, length in zip(slides, x.shape[-axes:])]
    return slide_over(AVG_POOL, axes, x, slides, 1) / as_tensor(functools.reduce(np.multiply.outer, counts), x.dtype)


def max_pool1d(
    input: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Maxima:
    """The largest value in each window of (batch, channels, length). Of equal ones, the first gets the gradient.

    `stride` defaults to `kernel_size`. With `ceil_mode`, the last window may run past the end.
    With `return_indices`, it also returns the place of each maximum in its flattened channel.

    >>> nn.functional.max_pool1d([[1.0, 3.0, 2.0, 0.0]], 2)
    Tensor([[3., 2.]])
    """
    return _max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool2d(
    input: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Maxima:
    """Like `max_pool1d`, for (batch, channels, height, width)."""
    return _max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool3d(
    input: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Maxima:
    """Like `max_pool1d`, for (batch, channels, depth, height, width)."""
    return _max_pool(3, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def avg_pool1d(
    input: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of (batch, channels, length). Padding counts as zeros, unless told not to count."""
    return _avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad, None)


def avg_pool2d(
    input: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Like `avg_pool1d`, for (batch, channels, height, width)."""
    return _avg_pool(2, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def avg_pool3d(
    input: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Like `avg_pool1d`, for (batch, channels, depth, height, width)."""
    return _avg_pool(3, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


class _Pool(Module):
    axes: int

    def __init__(self, kernel_size: Ints, stride: Ints | None, padding: Ints, ceil_mode: bool) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class _MaxPool(_Pool):
    return_indices = False  # a pickle from release 0.1.0 has none

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        dilation: Ints = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.dilation, self.return_indices = dilation, return_indices

    def forward(self, input: ArrayLike) -> Maxima:
        settings = (self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode)
        return _max_pool(self.axes, input, *settings, self.return_indices)


class MaxPool1d(_MaxPool):
    """`max_pool1d` as a module."""

    axes = 1


class MaxPool2d(_MaxPool):
    """`max_pool2d` as a module.

    >>> nn.MaxPool2d(2)(tg.ones((5, 3, 28, 28))).shape
    (5, 3, 14, 14)
    """

    axes = 2


class MaxPool3d(_MaxPool):
    """`max_pool3d` as a module."""

    axes = 3


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, input: ArrayLike) -> Tensor:
        settings = (self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad)
        return _avg_pool(self.axes, input, *settings, self.divisor_override)


class AvgPool1d(_AvgPool):
    """`avg_pool1d` as a module."""

    axes = 1


class AvgPool2d(_AvgPool):
    """`avg_pool2d` as a module."""

    axes = 2


class AvgPool3d(_AvgPool):
    """`avg_pool3d` as a module."""

    axes = 3
