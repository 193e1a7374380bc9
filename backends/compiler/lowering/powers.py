"""Whole and half powers as products, which take a small part of the time of the general function."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import FLOAT64, Array

LARGEST_EXPONENT = 64  # the error grows by up to half a unit in the last place with each factor
_LARGEST_IN_FLOAT32 = 16


def is_multiplied(exponent: Any) -> bool:
    """Whether `multiplied` takes this exponent for floats."""
    return abs(float(exponent)) <= LARGEST_EXPONENT and float(exponent) % 0.5 == 0


def multiplied(xp: Any, x: Array, exponent: float) -> Array:
    """x ** exponent, with NumPy's results for zeros, infinities and NaN. For integers the exponent is not negative."""
    if exponent == 0:
        return xp.full(x.shape, 1, x.dtype)
    if exponent == 0.5:  # NumPy too takes the root, whose results at -0 and -inf are not those of C's pow
        return xp.sqrt(x)
    if x.dtype.kind == "f" and x.dtype != FLOAT64 and abs(exponent) > _LARGEST_IN_FLOAT32:
        return xp.astype(multiplied(xp, xp.astype(x, FLOAT64), exponent), x.dtype)
    base = xp.absolute(x) if exponent % 1 else x
    result = _product(xp, base, exponent) if exponent > 0 else _over_product(xp, base, -exponent)
    return xp.where((x < 0) & (x > -math.inf), math.nan, result) if exponent % 1 else result


def _product(xp: Any, x: Array, count: float) -> Array:
    """By repeated squaring. The partial products lie between x and the result, so none overflows before that does."""
    if count <= 1:
        return x if count == 1 else xp.sqrt(x)
    if odd := count % 1 or count % 2:
        return _product(xp, x, count - odd) * _product(xp, x, odd)
    root = _product(xp, x, count // 2)
    return root * root


def _over_product(xp: Any, x: Array, count: float) -> Array:
    """The product overflows while its reciprocal is still above 0, so a large x is first shrunk by a power of two."""
    if count <= 1:
        return 1 / _product(xp, x, count)
    shrink = 4.0 ** -math.ceil((np.finfo(x.dtype).nmant + 1) / count / 2)
    is_large, one = xp.absolute(x) > 1, xp.full((), 1, x.dtype)
    product = _product(xp, x * xp.where(is_large, shrink, one), math.floor(count))
    if count % 1:  # The root is slow, so it is shrunk afterwards, and need not wait for the comparison.
        product = product * xp.where(is_large, math.sqrt(shrink), one) * xp.sqrt(x)
    return xp.where(is_large, shrink**count, one) / product
