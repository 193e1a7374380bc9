"""Pooling: the largest or the mean value in each window of each channel."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Ints
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.nn.checks import as_count, as_features, refuse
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


def max_pool1d(
    input: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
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
    input: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    """Like `max_pool1d`, for (batch, channels, height, width)."""
    return _max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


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


class _Pool(Module):
    axes: int

    def __init__(self, kernel_size: Ints, stride: Ints | None, padding: Ints, ceil_mode: bool) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class _MaxPool(_Pool):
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
        refuse(type(self).__name__, return_indices=return_indices)
        self.dilation = dilation

    def forward(self, input: ArrayLike) -> Tensor:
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
