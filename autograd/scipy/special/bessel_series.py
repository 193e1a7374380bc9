"""The modified Bessel functions of orders 0 and 1 in plain arithmetic, which compiles to vector code."""

from __future__ import annotations

import math
from typing import Any

from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace, polynomial

_SWITCH = 20  # the power series serves up to here, and Hankel's expansion from here on
_POWERS, _INVERSE_POWERS = 34, 22  # the terms that each needs there


def hankel_ratio(v: Any, k: int) -> Any:
    """Term k of Hankel's expansion of kve(v, x), over the term before it, times x. For ive it has the other sign."""
    return (4 * v * v - (2 * k - 1) ** 2) / (8 * k)


def _in_pairs(x: Array, terms: list[float]) -> Array:
    """A polynomial as two of half the length, which the processor works on side by side."""
    square = x * x
    return polynomial(square, terms[::2]) + x * polynomial(square, terms[1::2])


def scaled_bessel_i(xp: Namespace, order: int, x: Array) -> Array:
    """i0e or i1e."""
    size = xp.absolute(x)
    powers = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(_POWERS)]
    near = _in_pairs(0.25 * x * x, powers) * xp.exp(-size)
    inverse_powers = [math.prod(-hankel_ratio(order, j + 1) for j in range(k)) for k in range(_INVERSE_POWERS)]
    inverse = 1 / size
    far = _in_pairs(inverse, inverse_powers) * xp.sqrt(inverse * (1 / math.tau))
    return (
        xp.where(size < _SWITCH, 0.5 * x * near, xp.copysign(far, x)) if order else xp.where(size < _SWITCH, near, far)
    )
