"""Sorting and searching. Sorts are stable, and put NaN last."""

from __future__ import annotations

from typing import SupportsIndex

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.ops.selecting import take, take_along_axis
from tapegrad.autograd.ops.settings import one_of
from tapegrad.autograd.ops.shapes import along, with_axis
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.compaction import compact
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY

ARGSORT = define("argsort", lambda xp, x, axis: xp.argsort(x, axis), [None])


@function
def argsort(
    x: ArrayLike, axis: SupportsIndex | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Tensor:
    """The positions that sort a tensor along an axis. The sort is stable, whatever `kind` and `stable` say."""
    return apply(ARGSORT, *with_axis("argsort", x, axis))


@function
def sort(
    x: ArrayLike, axis: SupportsIndex | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Tensor:
    """A copy in rising order along an axis. As in NumPy, the method `x.sort()` sorts in place.

    >>> tg.sort([3, 1, 2])
    Tensor([1, 2, 3])
    """
    x, axis = with_axis("sort", x, axis)
    return take_along_axis(x, argsort(x, axis), axis)


@function
def argpartition(x: ArrayLike, kth: ArrayLike, axis: SupportsIndex | None = -1) -> Tensor:
    """Positions that put element `kth` in its sorted place, and no larger one before it. It sorts fully."""
    x, axis = with_axis("argpartition", x, axis)
    if not all(-x.shape[axis] <= k < x.shape[axis] for k in np.asarray(kth).flat):
        raise ValueError(f"partition: kth is {kth}, but the axis has {x.shape[axis]} elements; count from 0")
    return argsort(x, axis)


@function
def partition(x: ArrayLike, kth: ArrayLike, axis: SupportsIndex | None = -1) -> Tensor:
    """A copy with element `kth` in its sorted place, and no larger one before it. It sorts fully."""
    return take_along_axis(x, argpartition(x, kth, axis), axis)


def _ranked(xp: Namespace, x: Array, axis: int, descending: bool) -> Array:
    """`argsort` in either direction. In both, equal elements keep their order, and NaN counts as the largest."""
    if not descending:
        return xp.argsort(x, axis)
    backwards = along(axis, slice(None, None, -1))
    return x.shape[axis] - 1 - xp.getitem(xp.argsort(xp.getitem(x, backwards), axis), backwards)


def _leaders(xp: Namespace, x: Array, axis: int, descending: bool, count: int) -> Array:
    """The first `count` places of `_ranked`, if possible without sorting all."""
    length = x.shape[axis]
    if count == 1 and descending:
        return xp.reshape(xp.argmax(x, axis), (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    if xp is NUMPY and 0 < count < length // 4 and x.size > 1000:
        rows, last = np.moveaxis(x, axis, -1), length - count if descending else count - 1
        bound = np.partition(rows, last)[..., last, None]
        places = np.flatnonzero(~(rows < bound) if descending else ~(rows > bound))
        if places.size == bound.size * count:  # or else there is a tie for a last place
            places = places.reshape(*rows.shape[:-1], count) % length
            order = _ranked(xp, np.take_along_axis(rows, places, -1), x.ndim - 1, descending)
            return np.moveaxis(np.take_along_axis(places, order, -1), -1, axis)
    return compact(xp.getitem(_ranked(xp, x, axis, descending), along(axis, slice(count))))


LEADERS = define("leaders", _leaders, [None])


def sort_in_place(x: Tensor, axis: SupportsIndex = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
    """Sorts the tensor itself along an axis. For a sorted copy, use `tg.sort`."""
    x[...] = sort(x, axis)


def partition_in_place(x: Tensor, kth: ArrayLike, axis: SupportsIndex = -1) -> None:
    """Partitions the tensor itself about element `kth`. For a copy, use `tg.partition`."""
    x[...] = partition(x, kth, axis)


SEARCHSORTED = define("searchsorted", lambda xp, *args: xp.searchsorted(*args), [None, None])


@function
def searchsorted(x: ArrayLike, v: ArrayLike, side: str = "left", sorter: ArrayLike | None = None) -> Tensor:
    """Where each of the values `v` would go in the sorted vector `x`: to the left or the right of its equals.

    >>> tg.searchsorted([1, 2, 2, 4], [2, 3], side="right")
    Tensor([3, 3])
    """
    x = as_tensor(x)
    if x.ndim != 1:
        raise ValueError(f"searchsorted: expected a sorted vector, but got shape {x.shape}; search one row at a time")
    side = one_of("searchsorted", "side", side, ("left", "right"))
    return apply(SEARCHSORTED, x if sorter is None else take(x, sorter), v, side)
