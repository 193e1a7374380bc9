"""Digamma and its derivatives from other primitives, since no C library has them. They give SciPy's values at poles.

Each sums the first terms of its series, and takes the rest from the Euler-Maclaurin formula.
A negative argument is reflected about 1/2.
"""

from __future__ import annotations

import functools
import math
from fractions import Fraction
from typing import Any

from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import polynomial

HIGHEST_ORDER = 6
"""The code grows with the order, so higher ones are left to SciPy."""

_TERMS = {"float32": (5, 4), "float64": (10, 8)}  # of the series, and of the formula
_ROOT = Fraction("1.4616321449683623412626595423257213")  # of digamma


def polygamma(xp: Any, x: Array, order: int = 0) -> Array:
    z = xp.where(x < 0, 1 - x, x)
    direct = _derivative(z, order) if order else xp.where(z == math.inf, z, _digamma(xp, z))

    fraction = xp.where(x == -math.inf, 0, x - xp.rint(x))
    cotangent = xp.sin(math.pi * (0.5 - xp.absolute(fraction))) / xp.sin(math.pi * fraction)
    slopes = [-(math.pi ** (order + 1)) * term for term in _cotangent_derivative(order)]
    if order % 2:
        reflected = polynomial(cotangent * cotangent, slopes[::2]) - direct
    else:
        reflected = polynomial(cotangent * cotangent, slopes[1::2]) * cotangent + direct

    if order:
        return xp.where((x <= 0) & (fraction == 0), (-1) ** (order + 1) * math.inf, xp.where(x < 0, reflected, direct))
    return xp.where(x < 0, xp.where(fraction == 0, math.nan, reflected), direct)


def _digamma(xp: Any, x: Array) -> Array:
    """It subtracts the value at the root from each term by hand, so that nothing cancels there."""
    steps, corrections = _TERMS[x.dtype.name]
    root = float(x.dtype.type(_ROOT))
    distance = x - root - float(_ROOT - Fraction(root))
    inverse, at_root = 1 / (x + steps), float(1 / (_ROOT + steps))

    # digamma(1 / u) = -log(u) - P(u). Dividing P by u - at_root leaves the slope of the chord between the two.
    terms = [0.5, *(float(_bernoulli(k) / k) for k in range(2, 2 * corrections + 1))]
    chord = [polynomial(at_root, terms[k:]) for k in range(len(terms))]
    total = polynomial(inverse, [at_root * term for term in chord]) * inverse
    for k in reversed(range(steps)):
        total = total + float(1 / (_ROOT + k)) / (x + k if k else x)
    return xp.log1p(distance * at_root) + distance * total


def _derivative(x: Array, order: int) -> Array:
    def over_power(numerator: Any, inverse: Array, power: int) -> Array:
        """One factor at a time, so that it underflows only if the result does."""
        return math.prod([inverse] * power, start=numerator)

    steps, corrections = _TERMS[x.dtype.name]
    sign, inverse = (-1) ** (order + 1), 1 / (x + steps)
    terms = [
        sign * float(_bernoulli(k) * math.factorial(k + order - 1) / math.factorial(k))
        for k in range(0, 2 * corrections + 1, 2)
    ]
    weight = sign * math.factorial(order)
    total = over_power(polynomial(inverse * inverse, terms) + weight / 2 * inverse, inverse, order)
    for k in reversed(range(steps)):
        total = total + over_power(weight, 1 / (x + k), order + 1)
    return total


def _cotangent_derivative(order: int) -> list[int]:
    """That derivative of the cotangent, as a polynomial in it. The first is -1 - cot²."""
    terms = [0, 1]
    for _ in range(order):
        slopes = [power * term for power, term in enumerate(terms)][1:]
        terms = [-a - b for a, b in zip([*slopes, 0, 0], [0, 0, *slopes])]
    return terms


@functools.cache
def _bernoulli(n: int) -> Fraction:
    return Fraction(int(n == 0) - sum(math.comb(n + 1, k) * _bernoulli(k) for k in range(n)), n + 1)
