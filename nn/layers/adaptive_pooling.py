"""Pooling that is given the size of its output, and chooses the windows to suit each input."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.shapes import along
from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.nn.checks import as_features, refuse
from tapegrad.nn.layers.pooling_ops import AVG_POOL, MAX_POOL
from tapegrad.nn.layers.sliding import (
    Slide,
    batch_shape,
    per_axis,
)
from tapegrad.nn.module import Module

OutputSize = SupportsIndex | Sequence[SupportsIndex | None]
"""One length for all the spatial axes, or one for each. None keeps an axis as it is."""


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
                part = x[along(axis, slice(low // count, -(-high // count)))]
                pooled.append(pool(part, tuple([part.shape[i] if i == axis else 1 for i in range(2, x.ndim)])))
            x = concatenate(pooled, axis)
    return x if x.ndim == given.ndim else x[0]


def adaptive_avg_pool1d(input: ArrayLike, output_size: OutputSize) -> Tensor:
    """Means over as many windows as it takes to turn (batch, channels, length) into (batch, channels, output_size)."""
    return _adaptive("adaptive_avg_pool1d", 1, _tile_means, input, output_size)


def adaptive_avg_pool2d(input: ArrayLike, output_size: OutputSize) -> Tensor:
    """Like `adaptive_avg_pool1d`, for (batch, channels, height, width). A size of None keeps that axis as it is."""
    return _adaptive("adaptive_avg_pool2d", 2, _tile_means, input, output_size)


def adaptive_max_pool1d(input: ArrayLike, output_size: OutputSize, return_indices: bool = False) -> Tensor:
    """The maxima of the windows of `adaptive_avg_pool1d`."""
    refuse("adaptive_max_pool1d", return_indices=return_indices)
    return _adaptive("adaptive_max_pool1d", 1, _tile_maxima, input, output_size)


def adaptive_max_pool2d(input: ArrayLike, output_size: OutputSize, return_indices: bool = False) -> Tensor:
    """The maxima of the windows of `adaptive_avg_pool2d`."""
    refuse("adaptive_max_pool2d", return_indices=return_indices)
    return _adaptive("adaptive_max_pool2d", 2, _tile_maxima, input, output_size)


class _AdaptivePool(Module):
    _pool: Callable[..., Tensor]

    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        super().__init__()
        refuse(type(self).__name__, return_indices=return_indices)
        self.output_size = output_size

    def forward(self, input: ArrayLike) -> Tensor:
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
