"""Pooling that is given the size of its output, and chooses the windows to suit each input."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.shapes import along
from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.nn.checks import as_features
from tapegrad.nn.layers.pooling import Maxima, first_maxima
from tapegrad.nn.layers.pooling_ops import AVG_POOL, MAX_POOL
from tapegrad.nn.layers.resampling import RESAMPLE, Resampling, area_ends
from tapegrad.nn.layers.sliding import (
    Slide,
    batch_shape,
    per_axis,
)
from tapegrad.nn.module import Module

OutputSize = SupportsIndex | Sequence[SupportsIndex | None]
"""One length for all the spatial axes, or one for each. None keeps an axis as it is."""


def _tile(lengths: Shape, counts: Shape) -> Shape | None:
    """The size of the windows, if they are all alike."""
    is_even = not any(length % count for length, count in zip(lengths, counts))
    return tuple([length // count for length, count in zip(lengths, counts)]) if is_even else None


def _tile_maxima(x: Tensor, tile: Shape) -> Tensor:
    return apply(MAX_POOL, x, tuple(map(Slide, tile, tile)))


def _means(x: Tensor, counts: Shape) -> Tensor:
    lengths = x.shape[2:]
    if set(counts) == {1}:
        return x.mean(tuple(range(2, x.ndim)), keepdims=True)
    if tile := _tile(lengths, counts):
        return apply(AVG_POOL, x, tuple(map(Slide, tile, tile)), math.prod(tile))
    ways = [None if n == count else Resampling("area", int(n), int(count)) for n, count in zip(lengths, counts)]
    return apply(RESAMPLE, x, tuple(ways), False)


def _maxima(x: Tensor, counts: Shape) -> Tensor:
    if tile := _tile(x.shape[2:], counts):
        return _tile_maxima(x, tile)
    # Taking the last axis first keeps the first maximum in row-major order.
    for axis, count in reversed(list(enumerate(counts, 2))):
        parts = [
            x[along(axis, slice(*ends))] for ends in zip(*(end.tolist() for end in area_ends(x.shape[axis], count)))
        ]
        tiles = [tuple([part.shape[i] if i == axis else 1 for i in range(2, x.ndim)]) for part in parts]
        x = concatenate(list(map(_tile_maxima, parts, tiles)), axis)
    return x


def _indices(x: Tensor, counts: Shape) -> Tensor:
    ends = map(area_ends, x.shape[2:], counts)
    return first_maxima(x, [np.minimum(low + np.arange(max(high - low))[:, None], high - 1).T for low, high in ends])


def _adaptive(
    caller: str, axes: int, pool: Callable[[Tensor, Shape], Tensor], input: ArrayLike, output_size: Any
) -> Tensor:
    given = as_features(input)
    x = given if batch_shape(caller, given.shape, axes) == given.shape else given[None]
    if isinstance(output_size, (tuple, list)) and len(output_size) == axes:
        output_size = [length if count is None else count for count, length in zip(output_size, x.shape[2:])]
    x = pool(x, per_axis(caller, "output_size", output_size, axes))
    return x if x.ndim == given.ndim else x[0]


def _adaptive_max(axes: int, input: ArrayLike, output_size: Any, return_indices: bool) -> Maxima:
    name = f"adaptive_max_pool{axes}d"
    maxima = _adaptive(name, axes, _maxima, input, output_size)
    return (maxima, _adaptive(name, axes, _indices, input, output_size)) if return_indices else maxima


def adaptive_avg_pool1d(input: ArrayLike, output_size: OutputSize) -> Tensor:
    """Means over as many windows as it takes to turn (batch, channels, length) into (batch, channels, output_size)."""
    return _adaptive("adaptive_avg_pool1d", 1, _means, input, output_size)


def adaptive_avg_pool2d(input: ArrayLike, output_size: OutputSize) -> Tensor:
    """Like `adaptive_avg_pool1d`, for (batch, channels, height, width). A size of None keeps that axis as it is."""
    return _adaptive("adaptive_avg_pool2d", 2, _means, input, output_size)


def adaptive_avg_pool3d(input: ArrayLike, output_size: OutputSize) -> Tensor:
    """Like `adaptive_avg_pool2d`, for (batch, channels, depth, height, width)."""
    return _adaptive("adaptive_avg_pool3d", 3, _means, input, output_size)


def adaptive_max_pool1d(input: ArrayLike, output_size: OutputSize, return_indices: bool = False) -> Maxima:
    """The maxima of the windows of `adaptive_avg_pool1d`."""
    return _adaptive_max(1, input, output_size, return_indices)


def adaptive_max_pool2d(input: ArrayLike, output_size: OutputSize, return_indices: bool = False) -> Maxima:
    """The maxima of the windows of `adaptive_avg_pool2d`."""
    return _adaptive_max(2, input, output_size, return_indices)


def adaptive_max_pool3d(input: ArrayLike, output_size: OutputSize, return_indices: bool = False) -> Maxima:
    """The maxima of the windows of `adaptive_avg_pool3d`."""
    return _adaptive_max(3, input, output_size, return_indices)


class _AdaptivePool(Module):
    _pool: Callable[..., Tensor]

    def __init__(self, output_size: OutputSize) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: ArrayLike) -> Tensor:
        return self._pool(input, self.output_size)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"


class _AdaptiveMaxPool(_AdaptivePool):
    return_indices = False  # a pickle from release 0.1.0 has none

    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        super().__init__(output_size)
        self.return_indices = return_indices

    def forward(self, input: ArrayLike) -> Maxima:
        return self._pool(input, self.output_size, self.return_indices)


class AdaptiveAvgPool1d(_AdaptivePool):
    """`adaptive_avg_pool1d` as a module."""

    _pool = staticmethod(adaptive_avg_pool1d)


class AdaptiveAvgPool2d(_AdaptivePool):
    """`adaptive_avg_pool2d` as a module.

    >>> nn.AdaptiveAvgPool2d(1)(tg.ones((5, 3, 7, 9))).shape
    (5, 3, 1, 1)
    """

    _pool = staticmethod(adaptive_avg_pool2d)


class AdaptiveAvgPool3d(_AdaptivePool):
    """`adaptive_avg_pool3d` as a module."""

    _pool = staticmethod(adaptive_avg_pool3d)


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """`adaptive_max_pool1d` as a module."""

    _pool = staticmethod(adaptive_max_pool1d)


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """`adaptive_max_pool2d` as a module."""

    _pool = staticmethod(adaptive_max_pool2d)


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """`adaptive_max_pool3d` as a module."""

    _pool = staticmethod(adaptive_max_pool3d)
