"""The continuous distributions whose tails are elementary, or those of the normal distribution."""

from __future__ import annotations

import math
from typing import Any

from tapegrad.autograd.core.op import OPS
from tapegrad.autograd.ops.special import LOG_NDTR_SLOPE
from tapegrad.autograd.scipy.special.formulas import Formula
from tapegrad.autograd.scipy.special.laws import Law, signed, standard
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace

HALF_LOG_TAU = math.log(math.tau) / 2
_HUGE = 1e18  # float32 holds its square, and adding 1 to that changes nothing


def log1p_square(xp: Namespace, x: Array) -> Array:
    """log(1 + x²), even if x² overflows."""
    size = xp.absolute(x)
    is_huge = size > _HUGE
    logarithm = xp.log1p(xp.where(is_huge, size, x * x))
    return xp.where(is_huge, 2 * logarithm, logarithm)


def damped(xp: Namespace, x: Array) -> Array:
    """x / (1 + x²), even if x² overflows."""
    is_huge = xp.absolute(x) > _HUGE
    return xp.where(is_huge, 1, x) / xp.where(is_huge, x, 1 + x * x)


class SymmetricLaw(Law):
    """The upper tail at z is the lower tail at -z, so a subclass gives only the lower."""

    def cdf(self, xp: Namespace, z: Array, *shapes: Array) -> Array:
        raise NotImplementedError

    def log_cdf(self, xp: Namespace, z: Array, *shapes: Array) -> Array:
        """This form holds if the tail does not underflow."""
        small = self.cdf(xp, -xp.absolute(z), *shapes)
        return xp.where(z < 0, xp.log(small), xp.log1p(-small))

    def log_cdf_slope(self, xp: Namespace, z: Array, *shapes: Array) -> Array:
        return super().hazard(xp, False, z, *shapes)

    def ppf(self, xp: Namespace, chance: Array, *shapes: Array) -> Array:
        raise NotImplementedError

    def tail(self, xp: Namespace, upper: bool, z: Array, *shapes: Array) -> Array:
        return self.cdf(xp, signed(upper, z), *shapes)

    def log_tail(self, xp: Namespace, upper: bool, z: Array, *shapes: Array) -> Array:
        return self.log_cdf(xp, signed(upper, z), *shapes)

    def hazard(self, xp: Namespace, upper: bool, z: Array, *shapes: Array) -> Array:
        return self.log_cdf_slope(xp, signed(upper, z), *shapes)

    def quantile(self, xp: Namespace, upper: bool, chance: Array, *shapes: Array) -> Array:
        return signed(upper, self.ppf(xp, chance, *shapes))


class Normal(SymmetricLaw):
    name, moments = "norm", (0, 1, HALF_LOG_TAU + 0.5)

    def log_density(self, xp: Namespace, z: Array) -> Array:
        return -0.5 * z * z - HALF_LOG_TAU

    def score(self, xp: Namespace, z: Array) -> Array:
        return -z

    def cdf(self, xp: Namespace, z: Array) -> Array:
        return xp.run(OPS["ndtr"], z)

    def log_cdf(self, xp: Namespace, z: Array) -> Array:
        return xp.run(OPS["log_ndtr"], z)

    def log_cdf_slope(self, xp: Namespace, z: Array) -> Array:
        return xp.run(LOG_NDTR_SLOPE, z)

    def ppf(self, xp: Namespace, chance: Array) -> Array:
        return xp.special(chance, "ndtri")


class Cauchy(SymmetricLaw):
    name, moments = "cauchy", (math.nan, math.nan, math.log(4 * math.pi))

    def log_density(self, xp: Namespace, z: Array) -> Array:
        return -math.log(math.pi) - log1p_square(xp, z)

    def score(self, xp: Namespace, z: Array) -> Array:
        return -2 * damped(xp, z)

    def cdf(self, xp: Namespace, z: Array) -> Array:
        return xp.arctan2(1, -z) / math.pi

    def ppf(self, xp: Namespace, chance: Array) -> Array:
        """It is tan(pi * (chance - 1/2)). Each of these two angles is exact where its sine is small."""
        return xp.sin(math.pi * (chance - 0.5)) / xp.sin(math.pi * xp.minimum(chance, 1 - chance))


class Laplace(SymmetricLaw):
    name, moments = "laplace", (0, 2, math.log(2) + 1)

    def log_density(self, xp: Namespace, z: Array) -> Array:
        return -math.log(2) - xp.absolute(z)

    def score(self, xp: Namespace, z: Array) -> Array:
        return -xp.sign(z)

    def cdf(self, xp: Namespace, z: Array) -> Array:
        density = 0.5 * xp.exp(-xp.absolute(z))
        return xp.where(z < 0, density, 1 - density)

    def log_cdf(self, xp: Namespace, z: Array) -> Array:
        return xp.where(z < 0, z - math.log(2), xp.log1p(-0.5 * xp.exp(-z)))

    def log_cdf_slope(self, xp: Namespace, z: Array) -> Array:
        twice = xp.exp(-xp.where(z < 0, 0, z))
        return twice / (2 - twice)

    def ppf(self, xp: Namespace, chance: Array) -> Array:
        return xp.copysign(xp.log(2 * xp.minimum(chance, 1 - chance)), chance - 0.5)


class Logistic(SymmetricLaw):
    name, moments = "logistic", (0, math.pi**2 / 3, 2)

    def log_density(self, xp: Namespace, z: Array) -> Array:
        size = xp.absolute(z)
        return -size - 2 * xp.log1p(xp.exp(-size))

    def score(self, xp: Namespace, z: Array) -> Array:
        return xp.run(_LOGISTIC_SCORE, z)

    def cdf(self, xp: Namespace, z: Array) -> Array:
        return xp.run(OPS["sigmoid"], z)

    def log_cdf(self, xp: Namespace, z: Array) -> Array:
        return -xp.run(OPS["softplus"], -z)

    def log_cdf_slope(self, xp: Namespace, z: Array) -> Array:
        return standard(xp, self.tails[True], z)

    def ppf(self, xp: Namespace, chance: Array) -> Array:
        return xp.run(OPS["logit"], chance)


# The usual slope of tanh rounds to 0 in the tails.
_LOGISTIC_SCORE = Formula(
    "logistic.logpdf", lambda xp, z: -xp.tanh(0.5 * z), lambda xp, z: -2 * standard(xp, LOGISTIC.pdf, z)
)


class Uniform(Law):
    name, low, high, moments = "uniform", 0, 1, (0.5, 1 / 12, 0)

    def log_density(self, xp: Namespace, z: Array) -> Array:
        return z - z

    score = log_density

    def tail(self, xp: Namespace, upper: bool, z: Array) -> Array:
        return 1 - z if upper else z

    def quantile(self, xp: Namespace, upper: bool, chance: Array) -> Array:
        return self.tail(xp, upper, chance)

    def log_tail(self, xp: Namespace, upper: bool, z: Array) -> Array:
        return xp.log1p(-z) if upper else xp.log(z)

    def hazard(self, xp: Namespace, upper: bool, z: Array) -> Array:
        return 1 / self.tail(xp, upper, z)


class Exponential(Law):
    name, low, moments = "expon", 0, (1, 1, 1)

    def log_density(self, xp: Namespace, z: Array) -> Array:
        return -z

    def score(self, xp: Namespace, z: Array) -> Array:
        return 0 * z - 1

    def tail(self, xp: Namespace, upper: bool, z: Array) -> Array:
        return xp.exp(-z) if upper else -xp.expm1(-z)

    def log_tail(self, xp: Namespace, upper: bool, z: Array) -> Array:
        return -z if upper else xp.where(z < math.log(2), xp.log(-xp.expm1(-z)), xp.log1p(-xp.exp(-z)))

    def hazard(self, xp: Namespace, upper: bool, z: Array) -> Array:
        return 0 * z + 1 if upper else xp.exp(-z) / -xp.expm1(-z)

    def quantile(self, xp: Namespace, upper: bool, chance: Array) -> Array:
        return -xp.log(chance) if upper else -xp.log1p(-chance)


class LogNormal(Law):
    """log(z) / s is standard normal."""

    name, shapes, low = "lognorm", ("s",), 0

    def is_outside(self, xp: Namespace, z: Array) -> Array:
        """All slopes fade away towards 0, so that counts as outside."""
        return (z <= 0) | (z == math.inf)

    def log_density(self, xp: Namespace, z: Array, s: Array) -> Array:
        logarithm = xp.log(z)
        return NORMAL.log_density(xp, logarithm / s) - logarithm - xp.log(s)

    def score(self, xp: Namespace, z: Array, s: Array) -> Array:
        return -(xp.log(z) / (s * s) + 1) / z

    def shape_score(self, xp: Namespace, which: int, z: Array, s: Array) -> Array:
        normal = xp.log(z) / s
        return (normal * normal - 1) / s

    def tail(self, xp: Namespace, upper: bool, z: Array, s: Array) -> Array:
        return NORMAL.tail(xp, upper, xp.log(z) / s)

    def log_tail(self, xp: Namespace, upper: bool, z: Array, s: Array) -> Array:
        return NORMAL.log_tail(xp, upper, xp.log(z) / s)

    def hazard(self, xp: Namespace, upper: bool, z: Array, s: Array) -> Array:
        return NORMAL.hazard(xp, upper, xp.log(z) / s) / s / z

    def tail_slope(self, xp: Namespace, upper: bool, which: int, z: Array, s: Array) -> Array:
        normal = xp.log(z) / s
        return signed(not upper, standard(xp, NORMAL.pdf, normal) * normal / s)

    def log_tail_slope(self, xp: Namespace, upper: bool, which: int, z: Array, s: Array) -> Array:
        normal = xp.log(z) / s
        return signed(not upper, NORMAL.hazard(xp, upper, normal) * normal / s)

    def quantile(self, xp: Namespace, upper: bool, chance: Array, s: Array) -> Array:
        return xp.exp(s * NORMAL.quantile(xp, upper, chance))

    def mean(self, xp: Any, s: Array) -> Array:
        return xp.exp(0.5 * s * s)

    def variance(self, xp: Any, s: Array) -> Array:
        return xp.exp(s * s) * xp.expm1(s * s)

    def entropy(self, xp: Namespace, s: Array) -> Array:
        return xp.log(s) + NORMAL.entropy(xp)


LOGISTIC: Law = Logistic()
NORMAL, CAUCHY, LAPLACE = Normal(), Cauchy(), Laplace()
UNIFORM, EXPONENTIAL, LOG_NORMAL = Uniform(), Exponential(), LogNormal()
