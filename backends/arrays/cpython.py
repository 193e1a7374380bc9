"""All that depends on how CPython and NumPy lay their objects out in memory, or count references to them."""

from __future__ import annotations

import sys

import numpy as np

from tapegrad.backends.arrays.dtypes import Array


def references(array: Array) -> int:
    """How many names, attributes and other arrays can reach `array`'s memory, plus a constant.

    Compare it with a count taken in the same way of an array known to have one holder.
    """
    if type(array) is not np.ndarray:
        is_own = hasattr(type(array), "__cuda_array_interface__") and array.base is None
        return sys.getrefcount(array) if is_own else sys.maxsize
    if not array.flags.writeable or not array.flags.forc:
        return sys.maxsize
    if array.base is None:
        return sys.getrefcount(array) if array.flags.owndata else sys.maxsize
    if type(array.base) is not np.ndarray or not array.base.flags.owndata:
        return sys.maxsize
    return sys.getrefcount(array) + sys.getrefcount(array.base) - 2
