"""Student's t distribution."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from tapegrad.autograd.scipy.special.formulas import choose
from tapegrad.autograd.scipy.special.gamma_ratios import digamma_gap, log_rising
from tapegrad.autograd.scipy.special.laws import signed, standard
from tapegrad.autograd.scipy.special.native_loops import from_scipy, own_loop_op
from tapegrad.autograd.scipy.stats.closed_laws import SymmetricLaw, damped, log1p_square
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace

_NORMAL_FROM = 1e40  # degrees of freedom, which stand for any more
_FLAT_FROM = 1e100  # the z beyond which the continued fraction does not change


def _finite(xp: Namespace, df: Array) -> Array:
    return xp.where(df > _NORMAL_FROM, _NORMAL_FROM, df)


class _Parts(NamedTuple):
    """The distribution function is `density * ratio` more than 0, 1/2 or 1, whichever is near."""

    is_inner: Array  # whether it is 1/2
    is_left: Array  # whether it is 0
    fraction: Array
    ratio: Array
    log_density: Array


class Student(SymmetricLaw):
    name, shapes, widens = "t", ("df",), True

    def log_density(self, xp: Namespace, z: Array, df: Array) -> Array:
        df = _finite(xp, df)
        peak = log_rising(xp, 0.5 * df, xp.full((), 0.5, df.dtype)) - 0.5 * xp.log(math.pi * df)
        return peak - 0.5 * (df + 1) * log1p_square(xp, z * (1 / xp.sqrt(df)))

    def score(self, xp: Namespace, z: Array, df: Array) -> Array:
        df = _finite(xp, df)
        unit = 1 / xp.sqrt(df)
        return -(df + 1) * unit * damped(xp, z * unit)

    def shape_score(self, xp: Namespace, which: int, z: Array, df: Array) -> Array:
        df = _finite(xp, df)
        scaled = z * (1 / xp.sqrt(df))
        of_peak = digamma_gap(xp, 0.5 * df, 0.5 * df + 0.5, 0.5) - 1 / df
        return 0.5 * (of_peak + ((1 + 1 / df) * scaled * damped(xp, scaled) - log1p_square(xp, scaled)))

    def cdf(self, xp: Namespace, z: Array, df: Array) -> Array:
        """SciPy's `stdtr` is slower, and loses digits both near 0 and far out."""
        parts = self._parts(xp, z, _finite(xp, df))
        return xp.where(parts.is_inner, 0.5, xp.where(parts.is_left, 0.0, 1.0)) + self._beyond_base(xp, parts)

    def ppf(self, xp: Namespace, chance: Array, df: Array) -> Array:
        return from_scipy(xp, "stdtrit", df, chance)

    def _fraction(self, xp: Namespace, by_df: int, z: Array, df: Array, is_inner: Array) -> Array:
        near = xp.where(xp.absolute(z) > _FLAT_FROM, _FLAT_FROM, z)
        return xp.run(own_loop_op("t_fraction", (0, by_df, None)), near, df, is_inner)

    def _parts(self, xp: Namespace, z: Array, df: Array) -> _Parts:
        is_inner = z * z * (df + 2) < 3 * df
        fraction = self._fraction(xp, 0, z, df, is_inner)
        ratio = z / (xp.where(is_inner, 1, -df) * fraction)
        return _Parts(is_inner, ~is_inner & (z < 0), fraction, ratio, standard(xp, self.logpdf, z, df))

    def _beyond_base(self, xp: Namespace, parts: _Parts) -> Array:
        """Far out, the density underflows long before this does."""
        outer = xp.sign(parts.ratio) * xp.exp(parts.log_density + xp.log(xp.absolute(parts.ratio)))
        return xp.where(parts.is_inner, xp.exp(parts.log_density) * parts.ratio, outer)

    def _log_slope(self, xp: Namespace, parts: _Parts, z: Array, df: Array) -> Array:
        """The slope of log(density * ratio) by df."""
        of_fraction = self._fraction(xp, 1, z, df, parts.is_inner) / parts.fraction
        return self.shape_score(xp, 0, z, df) - xp.where(parts.is_inner, 0, 1 / df) - of_fraction

    def log_cdf(self, xp: Namespace, z: Array, df: Array) -> Array:
        parts = self._parts(xp, z, _finite(xp, df))
        return choose(
            xp,
            parts.is_left,
            lambda: parts.log_density + xp.log(parts.ratio),
            lambda: xp.log1p(self._beyond_base(xp, parts) - xp.where(parts.is_inner, 0.5, 0.0)),
        )

    def log_cdf_slope(self, xp: Namespace, z: Array, df: Array) -> Array:
        parts = self._parts(xp, z, _finite(xp, df))
        return xp.where(parts.is_left, 1 / parts.ratio, super().log_cdf_slope(xp, z, df))

    def tail_slope(self, xp: Namespace, upper: bool, which: int, z: Array, df: Array) -> Array:
        z, df = signed(upper, z), _finite(xp, df)
        parts = self._parts(xp, z, df)
        return self._beyond_base(xp, parts) * self._log_slope(xp, parts, z, df)

    def log_tail_slope(self, xp: Namespace, upper: bool, which: int, z: Array, df: Array) -> Array:
        z, df = signed(upper, z), _finite(xp, df)
        parts = self._parts(xp, z, df)
        share = self._beyond_base(xp, parts) * xp.exp(-standard(xp, self.log_tails[False], z, df))
        return xp.where(parts.is_left, 1, share) * self._log_slope(xp, parts, z, df)

    def mean(self, xp: Any, df: Array) -> Array:
        return xp.where(df > 1, 0 * _finite(xp, df), math.inf)

    def variance(self, xp: Any, df: Array) -> Array:
        return xp.where(df > 2, 1 + 2 / (df - 2), xp.where(df > 1, math.inf, df * math.nan))

    def entropy(self, xp: Namespace, df: Array) -> Array:
        df = _finite(xp, df)
        at_peak = standard(xp, self.logpdf, xp.full((), 0, df.dtype), df)
        return 0.5 * (df + 1) * digamma_gap(xp, 0.5 * df, 0.5 * df + 0.5, 0.5) - at_peak


STUDENT = Student()
