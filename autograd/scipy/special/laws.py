"""The ops of a continuous distribution, made from the formulas of its standard form.

What all distributions share is here once: location and scale, bad parameters, and values outside the support.
"""

from __future__ import annotations

import functools
import math
from typing import Any

from tapegrad.autograd.scipy.special.formulas import Formula, Kernel, choose, nan_unless, times
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace


class Law:
    """A subclass gives formulas in the standard variable z = (x - loc) / scale, and in its positive `shapes`.

    They need hold only from `low` to `high`. A *tail* is the chance of a value below z, or above it if `upper`. All
    that gives a slope must be written in ops, since it is differentiated in turn.

    The ops take x, loc, scale and the shapes, and those of `quantiles` take a chance and the shapes. In each pair the
    lower tail comes first.
    """

    name: str
    shapes: tuple[str, ...] = ()
    low, high = -math.inf, math.inf
    moments: tuple[float, float, float]  # the mean, the variance and the entropy, if it has no shapes
    widens = False  # whether float32 would lose too many digits on the way

    def __init__(self) -> None:
        log_slopes = self._slopes(self.score, self.shape_score, is_density=True)
        self.logpdf = self._op("logpdf", self._log_density_at, log_slopes)
        self.pdf = self._op(
            "pdf",
            lambda xp, *operands: xp.exp(self._log_density_at(xp, *operands)),
            [functools.partial(self._density_slope, place, slope) for place, slope in enumerate(log_slopes)],
        )
        self.tails = self._tail_op("cdf", False), self._tail_op("sf", True)
        self.log_tails = self._log_tail_op("logcdf", False), self._log_tail_op("logsf", True)
        self.quantiles = self._quantile_op("ppf", False), self._quantile_op("isf", True)

    # What a subclass gives

    def log_density(self, xp: Namespace, z: Array, *shapes: Array) -> Array:
        raise NotImplementedError

    def score(self, xp: Namespace, z: Array, *shapes: Array) -> Array:
        """The slope of the log density by z."""
        raise NotImplementedError

    def shape_score(self, xp: Namespace, which: int, z: Array, *shapes: Array) -> Array:
        """The slope of the log density by one of the shapes."""
        raise NotImplementedError

    def edge_slope(self, xp: Namespace, z: Array, *shapes: Array) -> Array:
        """The slope of the density at an end of the support where that is 0, and the score is infinite."""
        return 0 * z

    def tail(self, xp: Namespace, upper: bool, z: Array, *shapes: Array) -> Array:
        raise NotImplementedError

    def log_tail(self, xp: Namespace, upper: bool, z: Array, *shapes: Array) -> Array:
        raise NotImplementedError

    def hazard(self, xp: Namespace, upper: bool, z: Array, *shapes: Array) -> Array:
        """The density over the tail. This form holds unless their logarithms are so large that they cancel."""
        return xp.exp(standard(xp, self.logpdf, z, *shapes) - standard(xp, self.log_tails[upper], z, *shapes))

    def tail_slope(self, xp: Namespace, upper: bool, which: int, z: Array, *shapes: Array) -> Array:
        """The slope of a tail by one of the shapes."""
        raise NotImplementedError

    def log_tail_slope(self, xp: Namespace, upper: bool, which: int, z: Array, *shapes: Array) -> Array:
        raise NotImplementedError

    def quantile(self, xp: Namespace, upper: bool, chance: Array, *shapes: Array) -> Array:
        """The z at which the tail is `chance`."""
        raise NotImplementedError

    def mean(self, xp: Any, *shapes: Array) -> Array:
        return self.moments[0]

    def variance(self, xp: Any, *shapes: Array) -> Array:
        return self.moments[1]

    def entropy(self, xp: Namespace, *shapes: Array) -> Array:
        return self.moments[2]

    # What is made of that

    def is_outside(self, xp: Namespace, z: Array) -> Array:
        if self.low == -math.inf:
            return xp.absolute(z) == math.inf
        return (z < self.low) | (z == math.inf if self.high == math.inf else z > self.high)

    def is_at_end(self, z: Array) -> Array:
        return (z == self.low) | (z == self.high)

    def _op(self, method: str, value: Kernel, slopes: list[Kernel], **options: Any) -> Formula:
        return Formula(f"{self.name}.{method}", value, *slopes, widens=self.widens, **options)

    def _log_density_at(self, xp: Namespace, x: Array, loc: Array, scale: Array, *shapes: Array) -> Array:
        z, scale = _standardised(xp, x, loc, scale, shapes)
        return xp.where(self.is_outside(xp, z), -math.inf, self.log_density(xp, z, *shapes) - xp.log(scale))

    def _slopes(self, by_z: Kernel, by_shape: Kernel, is_density: bool = False) -> list[Kernel]:
        """The slopes by x, loc, scale and each shape. Outside the support, all are 0."""

        def slope(place: int, xp: Namespace, x: Array, loc: Array, scale: Array, *shapes: Array) -> Array:
            z, scale = _standardised(xp, x, loc, scale, shapes)
            if place > 2:
                return xp.where(self.is_outside(xp, z), 0, by_shape(xp, place - 3, z, *shapes))
            steepness = by_z(xp, z, *shapes)
            if place == 2:  # an end at 0 does not move with the scale, however steep it is
                steepness = (times(xp, z, steepness) if self.low == 0 else z * steepness) + int(is_density)
            return xp.where(self.is_outside(xp, z), 0, steepness) * ((1 if place == 0 else -1) / scale)

        return [functools.partial(slope, place) for place in range(3 + len(self.shapes))]

    def _density_slope(self, place: int, log_slope: Kernel, xp: Namespace, *operands: Array) -> Array:
        density = xp.run(self.pdf, *operands)
        inside = times(xp, density, log_slope(xp, *operands))
        if place > 1 or self.low == -math.inf:
            return inside
        x, loc, scale, *shapes = operands
        z = (x - loc) / scale
        return choose(
            xp,
            self.is_at_end(z) & (density == 0) & ~self.is_outside(xp, z),
            lambda: self.edge_slope(xp, z, *shapes) * ((-1 if place else 1) / (scale * scale)),
            lambda: inside,
        )

    def _between(self, formula: Kernel, upper: bool, none: float, whole: float) -> Kernel:
        """The kernel for a tail, whose value outside the support is `none` on one side and `whole` on the other."""

        def value(xp: Namespace, x: Array, loc: Array, scale: Array, *shapes: Array) -> Array:
            z, _ = _standardised(xp, x, loc, scale, shapes)
            below, above = (whole, none) if upper else (none, whole)
            return xp.where(z <= self.low, below, xp.where(z >= self.high, above, formula(xp, upper, z, *shapes)))

        return value

    def _tail_op(self, method: str, upper: bool) -> Formula:
        slopes = self._slopes(
            lambda xp, *operands: signed(upper, standard(xp, self.pdf, *operands)),
            lambda xp, *operands: self.tail_slope(xp, upper, *operands),
        )
        return self._op(method, self._between(self.tail, upper, 0, 1), slopes)

    def _log_tail_op(self, method: str, upper: bool) -> Formula:
        slopes = self._slopes(
            lambda xp, *operands: signed(upper, self.hazard(xp, upper, *operands)),
            lambda xp, *operands: self.log_tail_slope(xp, upper, *operands),
        )
        return self._op(method, self._between(self.log_tail, upper, -math.inf, 0), slopes)

    def _quantile_op(self, method: str, upper: bool) -> Formula:
        def value(xp: Namespace, chance: Array, *shapes: Array) -> Array:
            chance = nan_unless(xp, are_positive((chance >= 0) & (chance <= 1), shapes), chance)
            z = self.quantile(xp, upper, chance, *shapes)
            return xp.where(chance == int(upper), self.low, xp.where(chance == int(not upper), self.high, z))

        return self._op(method, value, self.quantile_slopes(upper), reads_result=True)

    def quantile_slopes(self, upper: bool) -> list[Kernel]:
        """The derivatives of the quantile z by the chance and by each shape. They keep the tail equal to the chance."""

        def by_chance(xp: Namespace, z: Array, chance: Array, *shapes: Array) -> Array:
            return signed(upper, xp.exp(-standard(xp, self.logpdf, z, *shapes)))

        def by_shape(which: int, xp: Namespace, z: Array, chance: Array, *shapes: Array) -> Array:
            ratio = self.log_tail_slope(xp, upper, which, z, *shapes) / self.hazard(xp, upper, z, *shapes)
            return xp.where(self.is_at_end(z), 0, signed(not upper, ratio))

        return [by_chance, *[functools.partial(by_shape, which) for which in range(len(self.shapes))]]


def standard(xp: Namespace, op: Formula, z: Array, *shapes: Array) -> Array:
    """One of a law's ops, at a location of 0 and a scale of 1."""
    return xp.run(op, z, 0.0, 1.0, *shapes)


def signed(is_negative: bool, x: Array) -> Array:
    return -x if is_negative else x


def are_positive(is_valid: Array, shapes: tuple[Array, ...]) -> Array:
    """`is_valid`, where all the shapes are positive too."""
    for shape in shapes:
        is_valid = is_valid & (shape > 0)
    return is_valid


def _standardised(xp: Namespace, x: Array, loc: Array, scale: Array, shapes: tuple[Array, ...]) -> tuple[Array, Array]:
    """z and the scale. For bad parameters both are NaN, and then so is all that is computed from them."""
    scale = nan_unless(xp, are_positive(scale > 0, shapes), scale)
    return (x - loc) / scale, scale
