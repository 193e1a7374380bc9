"""Keeps a small array from holding on to the large one that it was sliced from."""

from __future__ import annotations

from tapegrad.backends.arrays import known_ranges
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS

_SPARE_BYTES = 4096  # too few to be worth a copy


def pins(x: Array, times: int = 4) -> bool:
    """Whether `x` keeps alive more than `times` the memory that it needs."""
    array = x.value if type(x) is Batched else x
    base = getattr(array, "base", None)
    return base is not None and hasattr(base, "nbytes") and base.nbytes > times * array.nbytes + _SPARE_BYTES


def compact(x: Array, times: int = 4) -> Array:
    """`x`, or a copy of it if it `pins` an array."""
    if not pins(x, times):
        return x
    if type(x) in DEVICE_ARRAYS:
        return known_ranges.drawn_from([x], x.copy())
    return Batched(x.value.copy(), x.levels) if type(x) is Batched else x.copy()
