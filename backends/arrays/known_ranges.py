"""Remembers between which values the integers of an array on the GPU lie.

An index or a label must be checked before it is used, and to look at one on the GPU is to wait for all earlier work.
But most come from the host, or from an array that has been looked at before. A range that is known here may be wider
than the true one, so it can only show that a check passes. Whoever writes to an array in place must `forget` it.
"""

from __future__ import annotations

import weakref

from tapegrad.backends.arrays.dtypes import Array

Range = tuple[int, int]
"""The least value and the greatest."""

_ranges: dict[int, tuple[weakref.ref[Array], Range | None]] = {}  # None for an array that has only been asked about


def note(x: Array, found: Range | None) -> Array:
    """Returns `x`."""
    key, pop = id(x), _ranges.pop
    _ranges[key] = weakref.ref(x, lambda _: pop(key, None)), found
    return x


def forget(x: Array) -> None:
    _ranges.pop(id(x if x.base is None else x.base), None)


def _owner(x: Array) -> Array:
    """The array whose memory holds the elements of `x`."""
    base = x.base
    return x if base is None or base.dtype != x.dtype else base


def known(x: Array) -> Range | None:
    entry = _ranges.get(id(_owner(x)))
    return entry and entry[1]


def measured(x: Array) -> Range:
    """It may wait for the GPU, to look at the whole array of which `x` is a view. `x` is not empty."""
    if found := known(x):
        return found
    owner = _owner(x)
    found = int(owner.min()), int(owner.max())
    if owner.base is None:
        note(owner, found)
    return found


def known_if_lasting(x: Array) -> Range | None:
    """An array that is asked about twice is likely to be a data set, and so it is measured."""
    owner = _owner(x)
    if entry := _ranges.get(id(owner)):
        return entry[1] or measured(x)
    if owner.base is None and x.size:
        note(owner, None)
    return None
