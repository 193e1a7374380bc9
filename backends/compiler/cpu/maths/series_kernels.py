"""Functions that take as many steps as their arguments need, with their derivatives, on vectors of float64.

A kernel takes a jet for each operand, and gives the derivative of their highest orders. A lane that has converged
stands still, so none depends on its neighbours. One that never does is NaN.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable

from tapegrad.backends.compiler.cpu.llvm_text import Value
from tapegrad.backends.compiler.cpu.maths.exponential import exp, expm1
from tapegrad.backends.compiler.cpu.maths.jets import Jet
from tapegrad.backends.compiler.cpu.maths.steps import times_sign

Level = Callable[[Value | int], tuple[Jet, Jet]]
"""The numerator and the denominator at a depth of a continued fraction. The first depth is the int 1."""

_TOLERANCE = 2.0**-54
_DEEPEST = 200_000  # near the mean, a shape of 1e13 takes about this many levels


def _continued(start: Jet, level: Level) -> Value:
    """start + a1 / (b1 + a2 / (b2 + ...)), as the sum of the differences between its convergents (Steed's method).

    A numerator of 0 ends the value but not its derivatives, so each of those must converge by itself.
    """
    function, count = start.value.function, len(start.coefficients())

    def deepen(depth: Value, is_active: Value, *carried: Value) -> list[Value]:
        parts = [carried[i : i + count] for i in range(0, len(carried), count)]
        ratio, change, total = map(start.with_coefficients, parts[:3])
        above, below = level(depth)
        scaled = above * ratio
        ratio = (below + scaled).inverse()
        change = change * (-scaled * ratio)
        total = (total + change).where(is_active, total)
        steps = list(map(abs, change.coefficients()))
        sizes = list(map(operator.add, parts[3], steps))
        is_active &= functools.reduce(operator.or_, [step > size * _TOLERANCE for step, size in zip(steps, sizes)])
        carries = [*ratio.coefficients(), *change.coefficients(), *total.coefficients(), *sizes]
        return [is_active.any() & (depth < _DEEPEST), depth + 1, is_active, *carries]

    above, below = level(1)
    ratio = below.inverse()
    change = above * ratio
    sizes = [abs(x) + abs(y) for x, y in zip(start.coefficients(), change.coefficients())]
    carries = [*ratio.coefficients(), *change.coefficients(), *(start + change).coefficients(), *sizes]
    depth = function.constant(2, start.value.dtype)
    _, is_active, *carries = function.repeat(deepen, [depth, start.value.eq(start.value), *carries])
    return is_active.select(math.nan, start.with_coefficients(carries[2 * count : 3 * count]).derivative())


def _lower_tail(a: Jet, excess: Jet, by_a: Callable[[Value | int], tuple[Jet, Jet, Jet]]) -> tuple[Jet, Level]:
    """The even part of the fraction for the lower tail of a beta distribution, divided by a (DLMF 8.17.22).

    `excess` is a * (1 - x) - b * x, which is small near the mean. Having it as one number keeps the terms from
    cancelling. `by_a(m)` gives (a + b + m - 1) * x, (b - m) * x and 2 - x.
    """

    def level(m: Value | int) -> tuple[Jet, Jet]:
        rising, falling, stride = by_a(m)
        before = (a + (2 * m - 1)).inverse()
        middle = falling * before * m
        above = rising * before * middle
        below = middle + (a + m) * (a + (2 * m + 1)).inverse() * (excess + stride * m + 1) + m
        return above if isinstance(m, int) else above * (a + (m - 1)), below

    return (excess + 1) * (a + 1).inverse(), level


def gamma_fraction(x: Jet, a: Jet, side: Jet) -> Value:
    """x * density / tail. The tail is the upper one where `side` is 1. Elsewhere it is the lower one times a.

    The lower is the limit of the beta distribution's for a large b. The upper is Legendre's fraction.
    """
    is_upper, two = side.value > 0, side * 0 + 2
    start, lower = _lower_tail(a, a - x, lambda m: (x, x, two))

    def level(m: Value | int) -> tuple[Jet, Jet]:
        above, below = lower(m)
        return ((a - m) * m).where(is_upper, above), (x - a + (2 * m + 1)).where(is_upper, below)

    return _continued((x - a + 1).where(is_upper, start), level)


def _beta(x: Jet, y: Jet, a: Jet, b: Jet, is_swapped: Value) -> Value:
    """y is 1 - x, and the smaller of them has all its digits."""
    x, y, a, b = [p.where(is_swapped, q) for p, q in ((y, x), (x, y), (b, a), (a, b))]
    total, stride = a + b, y + 1
    return _continued(*_lower_tail(a, a * y - b * x, lambda m: ((total + (m - 1)) * x, (b - m) * x, stride)))


def beta_fraction(x: Jet, a: Jet, b: Jet, side: Jet) -> Value:
    """x * (1 - x) * density / tail: of the upper tail times b where `side` is 1, or else of the lower one times a."""
    return _beta(x, -x + 1, a, b, side.value > 0)


def t_fraction(t: Jet, df: Jet, side: Jet) -> Value:
    """t * density / chance: of a value from 0 to t where `side` is 1, or else of one beyond t, times df."""
    square = t * t
    scale = (df + square).inverse()
    x, y = df * scale, square * scale
    is_x_small = x.value < 0.5  # the slopes of the one that is near 1 would cancel
    return _beta(x.where(is_x_small, -y + 1), (-x + 1).where(is_x_small, y), df * 0.5, side * 0 + 0.5, side.value > 0)


def scaled_bessel_k(order: Jet, argument: Jet) -> Value:
    """A derivative by v of kve(v, x), which is the integral of exp(x * (1 - cosh(t))) * cosh(v * t) over t > 0.

    The integrand is even and smooth, so the trapezoid rule is exact once its step resolves the peak.
    """
    (by_v, by_x), v, x = order.orders, abs(order.value), argument.value
    step = 1 / ((x + v + (by_v + by_x)) * 3 + 25).intrinsic("sqrt")

    def add_node(node: Value, is_active: Value, total: Value) -> list[Value]:
        t = step * node
        grown = expm1(t)
        share = 0.5 * grown / (grown + 1)
        bend, fading = grown * share, expm1(-2 * v * t)  # the first is cosh(t) - 1
        term = math.prod(
            [t] * by_v + [bend] * by_x, start=exp(v * t - x * bend) * (-fading if by_v % 2 else fading + 2)
        )
        total = is_active.select(total + term, total)
        is_active &= (x * (grown + 2) * share < v) | (term > total * _TOLERANCE)
        return [is_active.any() & (node < _DEEPEST), node + 1, is_active, total]

    first, zero = x.function.constant(1, x.dtype), x.function.match(x, 0)[1]
    _, is_active, total = x.function.repeat(add_node, [first, x > 0, zero])
    total = total * step * (0.5 * (-1) ** by_x)
    return (is_active | ~(x > 0)).select(math.nan, times_sign(total, order.value) if by_v % 2 else total)


KERNELS: dict[str, Callable[..., Value]] = {
    x.__name__: x for x in (gamma_fraction, beta_fraction, t_fraction, scaled_bessel_k)
}
