"""The exponential of a matrix and its derivatives, from products alone, so that every namespace can compute them.

The matrix is halved until a Taylor series is exact to rounding, and the sum is squared as often. A derivative goes
through the same steps by the product rule, which takes no eigenvectors, and no memory that grows with the squarings.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from tapegrad.backends.arrays.dtypes import INT64, Array
from tapegrad.backends.arrays.namespace import Namespace

Jet = list[Array]
"""A matrix and its derivatives. The bits of a place say along which steps it is taken. None stands for 0."""
Repeat = Callable[[Array, Callable[..., Sequence[Array]], Sequence[Array]], Sequence[Array]]
"""`repeat(count, body, carry)` runs `carry = body(i, *carry)` for each i below the count."""

_POWERS = 4  # The series is a polynomial in this power, whose coefficients are sums of the lower ones.
_SERIES = {8: (16, 0.75), 4: (8, 0.55)}  # by the bytes of a float: the degree, and the norm up to which that is enough
_LEAST_FOR_SHARPER_NORM, _MOST_SAVED = 16, 4


def repeat_in_python(count: Array, body: Callable[..., Sequence[Array]], carry: Sequence[Array]) -> Sequence[Array]:
    for i in range(int(count)):
        carry = body(i, *carry)
    return carry


def _total(terms: Sequence[Array]) -> Array:
    terms = [x for x in terms if x is not None]
    return functools.reduce(operator.add, terms) if terms else None


def _product(xp: Namespace, a: Jet, b: Jet) -> Jet:
    def term(left: int, right: int) -> Array:
        return None if a[left] is None or b[right] is None else xp.matmul(a[left], b[right])

    return [_total([term(i, place ^ i) for i in range(place + 1) if i & place == i]) for place in range(len(a))]


def _scaled(jet: Jet, factor: Array) -> Jet:
    return [None if x is None else x * factor for x in jet]


def _norm(xp: Namespace, a: Array) -> Array:
    """The largest sum of the sizes in a column."""
    return xp.max(xp.sum(xp.absolute(a), (a.ndim - 2,), True), (a.ndim - 1,), True)


def _series(xp: Namespace, powers: Sequence[Jet], degree: int) -> Jet:
    """The Taylor series without its first term, the identity."""

    def part(start: int, *more: Jet) -> Jet:
        terms = [_scaled(power, 1 / math.factorial(start + i)) for i, power in enumerate(powers, 1)]
        return [_total(each) for each in zip(*terms, *more)]

    total = part(degree - _POWERS)
    for start in range(degree - 2 * _POWERS, -1, -_POWERS):
        total = part(start, _product(xp, powers[-1], total))
    return total


def exponential(xp: Namespace, repeat: Repeat, a: Array, *steps: Array) -> Array:
    """The exponential of each matrix in a stack, or its derivative along each of the steps in turn."""
    n, info = a.shape[-1], np.finfo(a.dtype)
    degree, reach = _SERIES[info.dtype.itemsize]
    reach /= 1 + len(steps) / 3  # each derivative loses a term of the series
    halvings = xp.ceil(xp.log2(xp.maximum(_norm(xp, a) / reach, 1)))
    halvings = xp.where(halvings < math.inf, halvings, 0)
    first: Jet = [a, *[None] * (2 ** len(steps) - 1)]
    for i, step in enumerate(steps):
        first[1 << i] = step
    powers = [_scaled(first, xp.exp2(-halvings))]
    while len(powers) < _POWERS:
        powers.append(_product(xp, powers[-1], powers[0]))
    if n >= _LEAST_FOR_SHARPER_NORM:  # The powers of a large matrix grow much more slowly than its norm suggests.
        growth = xp.maximum(*[xp.log2(_norm(xp, powers[k - 1][0])) / k for k in (_POWERS - 1, _POWERS)])
        saved = xp.minimum(xp.minimum(xp.floor(math.log2(reach) - growth), _MOST_SAVED), halvings)
        saved = xp.where(saved > 0, saved, 0)
        halvings, powers = halvings - saved, [_scaled(x, xp.exp2(k * saved)) for k, x in enumerate(powers, 1)]
    return _squared(xp, repeat, _series(xp, powers, degree), halvings)


def _squared(xp: Namespace, repeat: Repeat, series: Jet, counts: Array) -> Array:
    """The last part of `identity + series`, after so many squarings.

    A slow rate beside a fast one is halved until adding it to 1 would lose its digits. So each 1 of the diagonal
    is kept apart, until the rest has grown to half its size.
    """
    *stack, n, _ = series[0].shape
    places, last = xp.arange(n), len(stack) + 1
    is_diagonal = xp.reshape(places, (n, 1)) == places

    def square(i: Array, ones: Array, *before: Array) -> list[Array]:
        jet, weights = list(before), ones + xp.reshape(ones, (*stack, n, 1))
        after = [x + weights * y for x, y in zip(_product(xp, jet, jet), jet)]
        if stack:
            after = [xp.where(i < counts, x, y) for x, y in zip(after, jet)]
        diagonal = xp.sum(xp.where(is_diagonal, after[0], 0), (last - 1,), True)
        released = xp.where(xp.absolute(diagonal) > 0.5, ones, 0)
        return [ones - released, after[0] + xp.where(is_diagonal, released, 0), *after[1:]]

    most = xp.astype(xp.max(counts, tuple(range(last + 1)), False), INT64)
    ones, *jet = repeat(most, square, [xp.full((*stack, 1, n), 1, counts.dtype), *series])
    return jet[-1] if jet[1:] else jet[0] + xp.where(is_diagonal, ones, 0)
