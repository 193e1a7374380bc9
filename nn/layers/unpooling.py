"""The partial inverse of max pooling: each value goes back to where its maximum was, among zeros."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Ints
from tapegrad.autograd.ops.creation import arange, zeros
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.nn.checks import CHECKED_RANGE, as_features
from tapegrad.nn.layers.convolution_ops import transposed_lengths
from tapegrad.nn.layers.sliding import Slide, batch_shape, per_axis
from tapegrad.nn.module import Module


def _unpool(
    axes: int, input: ArrayLike, indices: ArrayLike, size: Ints, stride: Ints | None, padding: Ints, output_size: Any
) -> Tensor:
    name, x, places = f"max_unpool{axes}d", as_features(input), as_tensor(indices)
    if places.shape != x.shape or places.dtype.kind not in "iu":
        raise ValueError(
            f"{name}: expected integer indices of the input's shape, {x.shape}, but got {places.dtype} of shape "
            f"{places.shape}; pass those that max_pool{axes}d gives with return_indices=True"
        )
    pooled, sizes = batch_shape(name, x.shape, axes)[2:], per_axis(name, "kernel_size", size, axes)
    strides = sizes if stride is None else per_axis(name, "stride", stride, axes)
    margins = per_axis(name, "padding", padding, axes, least=0)
    lengths = transposed_lengths(pooled, tuple(map(Slide, sizes, strides, [1] * axes, margins, margins)))
    if output_size is not None:
        lengths = per_axis(name, "output_size", tuple(output_size)[-axes:], axes)
    rows, count = (math.prod(x.shape[:-axes]), math.prod(pooled)), math.prod(lengths)
    complaint = (
        f"{name}: index {{}} lies outside a result of size {lengths}; pass the size before pooling as output_size"
    )
    places = apply(CHECKED_RANGE, places.reshape(rows), 0, count - 1, complaint)
    y = zeros((rows[0], count), dtype=x.dtype, device=x.device)
    y[arange(rows[0], device=x.device)[:, None], places] = x.reshape(rows)
    return y.reshape(*x.shape[:-axes], *lengths)


def max_unpool1d(
    input: ArrayLike,
    indices: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Puts the results of `max_pool1d` back at their `indices`. `output_size` is the size before pooling."""
    return _unpool(1, input, indices, kernel_size, stride, padding, output_size)


def max_unpool2d(
    input: ArrayLike,
    indices: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Like `max_unpool1d`, for the results of `max_pool2d`."""
    return _unpool(2, input, indices, kernel_size, stride, padding, output_size)


def max_unpool3d(
    input: ArrayLike,
    indices: ArrayLike,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Like `max_unpool1d`, for the results of `max_pool3d`."""
    return _unpool(3, input, indices, kernel_size, stride, padding, output_size)


class _MaxUnpool(Module):
    axes: int

    def __init__(self, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, kernel_size if stride is None else stride, padding

    def forward(self, input: ArrayLike, indices: ArrayLike, output_size: Sequence[int] | None = None) -> Tensor:
        return _unpool(self.axes, input, indices, self.kernel_size, self.stride, self.padding, output_size)

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class MaxUnpool1d(_MaxUnpool):
    """`max_unpool1d` as a module."""

    axes = 1


class MaxUnpool2d(_MaxUnpool):
    """`max_unpool2d` as a module."""

    axes = 2


class MaxUnpool3d(_MaxUnpool):
    """`max_unpool3d` as a module."""

    axes = 3
