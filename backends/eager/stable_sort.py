"""A stable argsort at the speed of NumPy's vectorised sort, which is not stable and moves values only.

Each element becomes an int64 that has its rank in the high bits and its position in the low ones, so no two are equal.
"""

from __future__ import annotations

import numpy as np

from tapegrad.backends.arrays.dtypes import FLOAT64, INT64, Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.eager.dispatch import fused


def argsort(x: np.ndarray, axis: int) -> np.ndarray:
    floats = x if x.dtype.kind == "f" else x.astype(FLOAT64)
    low_bits = np.int64(2 ** x.shape[axis].bit_length() - 1)
    keys = fused(_high_bits, (floats.view(f"i{floats.itemsize}"), ~low_bits), 0)
    keys |= np.arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - 1 - axis))
    keys.sort(axis)
    order = np.bitwise_and(keys, low_bits, out=keys)
    if floats.itemsize == 4 and low_bits < 2**32:
        return order
    # The positions took the place of the last digits. A merge sort is quick on what is then nearly in order.
    nearly = np.take_along_axis(x, order, axis)
    lines = nearly.swapaxes(0, axis)
    if not (lines[1:] < lines[:-1]).any():
        return order
    return np.take_along_axis(order, nearly.argsort(axis, kind="stable"), axis)


def _high_bits(xp: Namespace, bits: Array, mask: Array) -> Array:
    """Integers in the order of the floats that have these bits. The zeros are equal, and so is every NaN, last."""
    size = bits.dtype.itemsize
    largest, infinity = np.iinfo(bits.dtype).max, np.array(np.inf, f"f{size}").view(bits.dtype).item()
    magnitude = bits & largest
    rank = xp.where(magnitude > infinity, largest, xp.where(bits < 0, -magnitude, magnitude))
    return xp.astype(rank, INT64) * 256 ** (8 - size) & mask
