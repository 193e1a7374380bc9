"""The gamma and beta distributions, whose tails are the incomplete gamma and beta functions.

SciPy has the values of those, but not their slopes by the shapes, nor their logarithms where they underflow. These come
from continued fractions.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tapegrad.autograd.scipy.special.formulas import Kernel, choose, over
from tapegrad.autograd.scipy.special.gamma_ratios import (
    digamma_gap,
    log_beta_density,
    log_gamma_density,
    log_minus_digamma,
)
from tapegrad.autograd.scipy.special.laws import Law, signed, standard
from tapegrad.autograd.scipy.special.native_loops import from_scipy, own_loop_op
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY

_NEARLY_ALL = 0.99  # beyond this, one minus a tail has lost too many digits
_LARGEST_QUICK_SHAPE = 3000  # of a gamma distribution, whose fraction deepens with it
_LEAST_FOR_FRACTION = 128  # elements. On fewer, NumPy's many calls take longer than SciPy's one


class FractionLaw(Law):
    """A law with a continued fraction for the *near* tail: the lower one up to a point by the mean, then the upper.

    That tail is `density * reach / fraction`. The *far* tail is one minus it.
    """

    widens = True
    fraction: str  # the name of its kernel
    ufuncs: tuple[str, str]  # SciPy's, for the two tails

    def is_beyond(self, z: Array, *shapes: Array) -> Array:
        """Whether the near tail is the upper one."""
        raise NotImplementedError

    def reach(self, xp: Namespace, is_beyond: Array, z: Array, *shapes: Array) -> Array:
        raise NotImplementedError

    def front_slope(self, xp: Namespace, is_beyond: Array, which: int, z: Array, *shapes: Array) -> Array:
        """The slope of log(density * reach) by a shape."""
        raise NotImplementedError

    def for_fraction(self, xp: Namespace, z: Array, *shapes: Array) -> Array:
        """z, with 0 where SciPy finds the tail sooner."""
        return z

    def scipy_tail(self, xp: Namespace, upper: bool, z: Array, *shapes: Array) -> Array:
        """A tail from SciPy.

        That returns at once for an element that is 0, so callers put 0 where they need no value.
        """
        return from_scipy(xp, self.ufuncs[upper], *shapes, z)

    def tail(self, xp: Namespace, upper: bool, z: Array, *shapes: Array) -> Array:
        """The fraction is several times as quick as SciPy, which is left the ends and the extreme shapes."""
        if xp.device != "cpu" or (xp is NUMPY and np.broadcast(z, *shapes).size < _LEAST_FOR_FRACTION):
            return self.scipy_tail(xp, upper, z, *shapes)
        near = _Near(self, xp, self.for_fraction(xp, z, *shapes), shapes)
        size = xp.exp(near.logarithm)
        is_usual = (near.logarithm > -math.inf) & (size <= _NEARLY_ALL)
        return choose(
            xp,
            is_usual,
            lambda: near.by_side(upper, lambda: size, lambda: 1 - size),
            lambda: self.scipy_tail(xp, upper, xp.where(is_usual, 0, z), *shapes),
        )

    def log_tail(self, xp: Namespace, upper: bool, z: Array, *shapes: Array) -> Array:
        return _Near(self, xp, z, shapes).log_tail(upper)

    def hazard(self, xp: Namespace, upper: bool, z: Array, *shapes: Array) -> Array:
        near = _Near(self, xp, z, shapes)
        return near.by_side(
            upper, lambda: 1 / near.ratio, lambda: standard(xp, self.pdf, z, *shapes) * xp.exp(-near.log_tail(upper))
        )

    def tail_slope(self, xp: Namespace, upper: bool, which: int, z: Array, *shapes: Array) -> Array:
        near = _Near(self, xp, z, shapes)
        slope = xp.exp(near.logarithm) * near.log_slope(which)
        return xp.where(self.is_at_end(z), 0, signed(upper, xp.where(near.is_beyond, -slope, slope)))

    def log_tail_slope(self, xp: Namespace, upper: bool, which: int, z: Array, *shapes: Array) -> Array:
        near = _Near(self, xp, z, shapes)
        slope = near.log_slope(which)
        slope = near.by_side(upper, lambda: slope, lambda: -xp.exp(near.logarithm - near.log_tail(upper)) * slope)
        return xp.where(self.is_at_end(z), 0, slope)

    def quantile_slopes(self, upper: bool) -> list[Kernel]:
        """By a shape, the slope of either tail over the density needs only the near one's fraction."""

        def by_shape(which: int, xp: Namespace, z: Array, chance: Array, *shapes: Array) -> Array:
            near = _Near(self, xp, z, shapes)
            slope = near.ratio * near.log_slope(which)
            return xp.where(self.is_at_end(z), 0, xp.where(near.is_beyond, slope, -slope))

        by_chance = super().quantile_slopes(upper)[0]
        return [by_chance, *[functools.partial(by_shape, which) for which in range(len(self.shapes))]]


class _Near:
    """The near tail at z: its `ratio` to the density, and its `logarithm`."""

    def __init__(self, law: FractionLaw, xp: Namespace, z: Array, shapes: tuple[Array, ...]) -> None:
        self._law, self._xp, self._z, self._shapes = law, xp, z, shapes
        self._inside = xp.where(law.is_outside(xp, z), 0, z)  # elsewhere the fraction might never converge
        self.is_beyond = law.is_beyond(z, *shapes)
        self._value = self._fraction(None)
        self.ratio = law.reach(xp, self.is_beyond, z, *shapes) / self._value

    @functools.cached_property
    def logarithm(self) -> Array:
        return standard(self._xp, self._law.logpdf, self._z, *self._shapes) + self._xp.log(self.ratio)

    def _fraction(self, which: int | None) -> Array:
        """Its value, or its slope by a shape."""
        orders = (0, *[int(place == which) for place in range(len(self._shapes))], None)
        return self._xp.run(own_loop_op(self._law.fraction, orders), self._inside, *self._shapes, self.is_beyond)

    def log_slope(self, which: int) -> Array:
        """The slope of the logarithm by a shape."""
        front = self._law.front_slope(self._xp, self.is_beyond, which, self._z, *self._shapes)
        return front - self._fraction(which) / self._value

    def by_side(self, upper: bool, near: Callable[[], Array], far: Callable[[], Array]) -> Array:
        """The first where the tail that is asked for is the near one, and the second elsewhere."""
        return choose(self._xp, self.is_beyond, *((near, far) if upper else (far, near)))

    def log_tail(self, upper: bool) -> Array:
        law, xp, z, shapes = self._law, self._xp, self._z, self._shapes
        if xp.records:
            return standard(xp, law.log_tails[upper], z, *shapes)
        near = xp.exp(self.logarithm)
        is_lost = near > _NEARLY_ALL

        def from_far() -> Array:
            below = law.scipy_tail(xp, False, xp.where(is_lost & self.is_beyond, z, 0), *shapes)
            above = law.scipy_tail(xp, True, xp.where(is_lost & ~self.is_beyond, z, 0), *shapes)
            far = xp.where(self.is_beyond, below, above)
            return self.by_side(upper, lambda: xp.log1p(-far), lambda: xp.log(far))

        return choose(
            xp, is_lost, from_far, lambda: self.by_side(upper, lambda: self.logarithm, lambda: xp.log1p(-near))
        )


class Gamma(FractionLaw):
    name, shapes, low, fraction = "gamma", ("a",), 0, "gamma_fraction"
    ufuncs = "gammainc", "gammaincc"

    def log_density(self, xp: Namespace, z: Array, a: Array) -> Array:
        return log_gamma_density(xp, z, a)

    def score(self, xp: Namespace, z: Array, a: Array) -> Array:
        return over(xp, a - 1, z) - 1

    def shape_score(self, xp: Namespace, which: int, z: Array, a: Array) -> Array:
        return xp.where((z == 0) & (a > 1), 0, xp.log(z) - xp.special(a, "digamma"))

    def edge_slope(self, xp: Namespace, z: Array, a: Array) -> Array:
        return standard(xp, self.pdf, z, a - 1) - standard(xp, self.pdf, z, a)

    def quantile(self, xp: Namespace, upper: bool, chance: Array, a: Array) -> Array:
        return from_scipy(xp, "gammainccinv" if upper else "gammaincinv", a, chance)

    def for_fraction(self, xp: Namespace, z: Array, a: Array) -> Array:
        return xp.where(a > _LARGEST_QUICK_SHAPE, 0, z)

    def is_beyond(self, z: Array, a: Array) -> Array:
        return z > a + 1

    def reach(self, xp: Namespace, is_beyond: Array, z: Array, a: Array) -> Array:
        return z / xp.where(is_beyond, 1, a)

    def front_slope(self, xp: Namespace, is_beyond: Array, which: int, z: Array, a: Array) -> Array:
        return xp.log(z) - xp.special(xp.where(is_beyond, a, a + 1), "digamma")

    def mean(self, xp: Any, a: Array) -> Array:
        return a

    variance = mean

    def entropy(self, xp: Namespace, a: Array) -> Array:
        return (a - 1) * log_minus_digamma(xp, a) - standard(xp, self.logpdf, a, a)


class Beta(FractionLaw):
    name, shapes, low, high, fraction = "beta", ("a", "b"), 0, 1, "beta_fraction"
    ufuncs = "betainc", "betaincc"

    def log_density(self, xp: Namespace, z: Array, a: Array, b: Array) -> Array:
        return log_beta_density(xp, z, a, b)

    def score(self, xp: Namespace, z: Array, a: Array, b: Array) -> Array:
        return over(xp, a - 1, z) - over(xp, b - 1, 1 - z)

    def shape_score(self, xp: Namespace, which: int, z: Array, a: Array, b: Array) -> Array:
        own, other = (b, a) if which else (a, b)
        slope = (xp.log1p(-z) if which else xp.log(z)) + digamma_gap(xp, own, a + b, other)
        return xp.where((z == which) & (own > 1), 0, slope)

    def edge_slope(self, xp: Namespace, z: Array, a: Array, b: Array) -> Array:
        density, total = standard(xp, self.pdf, z, a, b), a + b - 1
        at_start = total * standard(xp, self.pdf, z, a - 1, b) - density * (b - 1) / (1 - z)
        return xp.where(z == 0, at_start, density * (a - 1) / z - total * standard(xp, self.pdf, z, a, b - 1))

    def quantile(self, xp: Namespace, upper: bool, chance: Array, a: Array, b: Array) -> Array:
        return from_scipy(xp, "betainccinv" if upper else "betaincinv", a, b, chance)

    def is_beyond(self, z: Array, a: Array, b: Array) -> Array:
        return z * (b + 1) > (1 - z) * (a + 1)

    def reach(self, xp: Namespace, is_beyond: Array, z: Array, a: Array, b: Array) -> Array:
        return z * (1 - z) / xp.where(is_beyond, b, a)

    def front_slope(self, xp: Namespace, is_beyond: Array, which: int, z: Array, a: Array, b: Array) -> Array:
        own, other, is_in_reach = (b, a, is_beyond) if which else (a, b, ~is_beyond)
        step = xp.where(is_in_reach, 1.0, 0.0)  # digamma(x) + 1 / x is digamma(x + 1), without the pole
        return (xp.log1p(-z) if which else xp.log(z)) + digamma_gap(xp, own + step, a + b, other - step)

    def mean(self, xp: Any, a: Array, b: Array) -> Array:
        return a / (a + b)

    def variance(self, xp: Any, a: Array, b: Array) -> Array:
        total = a + b
        return a / total * (b / total) / (total + 1)

    def entropy(self, xp: Namespace, a: Array, b: Array) -> Array:
        a, b = xp.where(a < b, a, b), xp.where(a < b, b, a)  # a mean near 0 has all its digits, and one near 1 has not
        of_a, of_b, of_total = [log_minus_digamma(xp, x) for x in (a, b, a + b)]
        at_mean = standard(xp, self.logpdf, a / (a + b), a, b)
        return (a - 1) * of_a + (b - 1) * of_b - (a + b - 2) * of_total - at_mean


GAMMA, BETA = Gamma(), Beta()
