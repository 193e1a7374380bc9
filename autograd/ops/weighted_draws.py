"""Draws of an index with given weights."""

from __future__ import annotations

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.sorting import searchsorted
from tapegrad.backends.arrays.dtypes import FLOAT64, Array
from tapegrad.backends.arrays.namespace import Namespace

_MOST_COMPARED = 1 << 12  # pairs of a point and a weight. Beyond that, a search is quicker


def _bounds(xp: Namespace, weights: Array, are_logs: bool) -> Array:
    """Where each index's share of [0, 1] ends. The last is exactly 1, and a weight of 0 has no share."""
    sums = xp.cumsum(xp.astype(xp.exp(weights) if are_logs else weights, FLOAT64), weights.ndim - 1)
    return sums / xp.max(sums, (weights.ndim - 1,), True)


def _count_below(xp: Namespace, weights: Array, points: Array, are_logs: bool) -> Array:
    is_below = _bounds(xp, weights, are_logs) <= xp.reshape(points, (*points.shape, 1))
    return xp.sum(is_below, (is_below.ndim - 1,), False)


_BOUNDS, _COUNT_BELOW = Op("multinomial", _bounds, [None]), Op("multinomial", _count_below, [None, None])


def weighted_indices(weights: Tensor, points: Tensor, are_logs: bool = False) -> Tensor:
    """An index along the last axis of `weights` for each uniform point, whose shape ends with the other axes."""
    if weights.ndim == 1 and points.size * weights.size > max(_MOST_COMPARED, weights.size):
        return searchsorted(apply(_BOUNDS, weights, are_logs), points, "right")
    return apply(_COUNT_BELOW, weights, points, are_logs)
