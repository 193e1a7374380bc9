"""Remembers between which values the integers of an array on the GPU lie.

An index or a label must be checked before it is used, and to look at one on the GPU is to wait for all earlier work.
But most come from the host, or from an array that has been looked at before. A range that is known here may be wider
than the true one, so it can only show that a check passes. Whoever writes to an array in place must `forget` it.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence

import numpy as np

from tapegrad.backends.arrays.dtypes import Array

Range = tuple[int, int]
"""The least value and the greatest."""

_ranges: dict[int, tuple[weakref.ref[Array], Range | None]] = {}  # None for an array that has only been asked about


def note(x: Array, found: Range | None) -> Array:
    """Remembers the range of an array's integers, and returns the array."""
    key, pop = id(x), _ranges.pop
    _ranges[key] = weakref.ref(x, lambda _: pop(key, None)), found
    return x


def forget(x: Array) -> None:
    _ranges.pop(id(x if x.base is None else x.base), None)


def _owner(x: Array) -> Array:
    """The array whose memory holds the elements of `x`."""
    base = x.base
    return x if base is None or base.dtype != x.dtype else base


def range_of(x: Array) -> Range | None:
    """An array that is asked about twice is likely to be a data set, and so worth one wait to measure it."""
    owner = _owner(x)
    if entry := _ranges.get(id(owner)):
        if not (found := entry[1]):
            note(owner, found := (int(owner.min()), int(owner.max())))
        return found
    if owner.base is None and x.size:
        note(owner, None)
    return None


def can_have_range(x: Array) -> bool:
    return x.dtype.kind in "iu" and x.size > 0 and x.base is None


def drawn_from(sources: Sequence[Array], x: Array) -> Array:
    """Returns `x`, whose elements are some of those of the `sources`, perhaps cast."""
    if can_have_range(x) and x is not sources[0]:
        owners = {id(_owner(each)): each for each in sources}  # so that each is asked about once
        ranges = [found for each in owners.values() if each.dtype.kind in "iu" and (found := range_of(each))]
        if len(ranges) == len(owners):
            (low, _), high, limits = min(ranges), max([high for _, high in ranges]), np.iinfo(x.dtype)
            if limits.min <= low and high <= limits.max:
                note(x, (low, high))
    return x
