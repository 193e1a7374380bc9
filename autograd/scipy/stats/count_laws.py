"""The distributions of counts. Each tail is that of a continuous distribution, taken at the count's last parameter."""

from __future__ import annotations

import functools
import math
from typing import Any

from tapegrad.autograd.scipy.special.entropies import ENTR
from tapegrad.autograd.scipy.special.formulas import Formula, Kernel, choose, nan_unless, no_slope, over, times
from tapegrad.autograd.scipy.special.fraction_laws import BETA, GAMMA
from tapegrad.autograd.scipy.special.gamma_ratios import digamma_gap, log_binomial, log_gamma_density
from tapegrad.autograd.scipy.special.laws import Law, signed, standard
from tapegrad.autograd.scipy.special.native_loops import count_quantile
from tapegrad.autograd.scipy.stats.closed_laws import UNIFORM
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace

_ENTROPY_TERMS = 256


class CountLaw:
    """A subclass gives formulas in a whole k from 0 to `most`, and in valid `shapes`. The ops take k and the shapes.

    In each pair of ops the lower tail comes first.
    """

    name: str
    shapes: tuple[str, ...]
    whole_shapes: tuple[str, ...] = ()
    continuous: Law  # the one whose tails it shares
    is_mirrored = True  # whether its lower tail is that one's upper
    widens = True

    def __init__(self) -> None:
        by_count = no_slope(f"{self.name}: the count k is a whole number, and has no gradient; pass it .detach()")
        self.logpmf = self._op("logpmf", self._log_mass_at, by_count, self._log_slope)
        self.pmf = self._op("pmf", self._mass_at, by_count, self._mass_slope)
        self.tails = self._tail_op("cdf", False, False), self._tail_op("sf", True, False)
        self.log_tails = self._tail_op("logcdf", False, True), self._tail_op("logsf", True, True)
        self.quantiles = self._quantile_op("ppf"), self._quantile_op("isf")

    # What a subclass gives

    def is_valid(self, xp: Namespace, *shapes: Array) -> Array:
        raise NotImplementedError

    def most(self, *shapes: Array) -> Array | float:
        return math.inf

    def log_mass(self, xp: Namespace, k: Array, *shapes: Array) -> Array:
        raise NotImplementedError

    def score(self, xp: Namespace, which: int, k: Array, *shapes: Array) -> Array:
        """The slope of the log mass by one of the shapes."""
        raise NotImplementedError

    def edge_slope(self, xp: Namespace, k: Array, *shapes: Array) -> Array:
        """The slope of the mass by the last shape, in a form that holds where the mass is 0 and the score infinite."""
        raise NotImplementedError

    def tail_shapes(self, k: Array, *shapes: Array) -> tuple[Array, ...]:
        """The shapes of the `continuous` law. One of ours that is among them keeps its place."""
        raise NotImplementedError

    def mean(self, xp: Any, *shapes: Array) -> Array:
        raise NotImplementedError

    def variance(self, xp: Any, *shapes: Array) -> Array:
        raise NotImplementedError

    def entropy(self, xp: Namespace, *shapes: Array) -> Array:
        """A sum around the mean. A wide distribution is so smooth that every few terms stand for all.

        That takes a variance of no more than the distance from the mean to either end.
        """
        shapes = tuple([x[..., None] for x in shapes])
        mean, variance = self.mean(xp, *shapes).detach(), self.variance(xp, *shapes).detach()
        step = xp.maximum(xp.floor(xp.sqrt(variance) / 4), 1)
        first = xp.maximum(xp.floor(mean) - _ENTROPY_TERMS // 2 * step, 0)
        k = first + step * xp.astype(xp.arange(_ENTROPY_TERMS), step.dtype)
        return -(step * times(xp, xp.run(self.pmf, k, *shapes), xp.run(self.logpmf, k, *shapes))).sum(-1)

    # What is made of that

    def _op(self, method: str, value: Kernel, by_count: Kernel | None, by_shape: Kernel) -> Formula:
        slopes = [
            no_slope(f"{self.name}: {name} is a whole number, and has no gradient; pass it .detach()")
            if name in self.whole_shapes
            else functools.partial(by_shape, which)
            for which, name in enumerate(self.shapes)
        ]
        return Formula(f"{self.name}.{method}", value, by_count, *slopes, widens=self.widens)

    def _checked(self, xp: Namespace, k: Array, shapes: tuple[Array, ...], result: Array) -> Array:
        """NaN for bad shapes or a k of NaN."""
        return nan_unless(xp, self.is_valid(xp, *shapes) & (k == k), result)

    def _is_outside(self, xp: Namespace, k: Array, *shapes: Array) -> Array:
        is_beyond = k == math.inf if type(most := self.most(*shapes)) is float and most == math.inf else k > most
        return (k < 0) | is_beyond | (xp.floor(k) != k)

    def _log_mass_at(self, xp: Namespace, k: Array, *shapes: Array) -> Array:
        is_outside = self._is_outside(xp, k, *shapes)
        return self._checked(xp, k, shapes, xp.where(is_outside, -math.inf, self.log_mass(xp, k, *shapes)))

    def _mass_at(self, xp: Namespace, k: Array, *shapes: Array) -> Array:
        return xp.exp(self._log_mass_at(xp, k, *shapes))

    def _log_slope(self, which: int, xp: Namespace, k: Array, *shapes: Array) -> Array:
        is_outside = self._is_outside(xp, k, *shapes)
        return self._checked(xp, k, shapes, xp.where(is_outside, 0, self.score(xp, which, k, *shapes)))

    def _mass_slope(self, which: int, xp: Namespace, k: Array, *shapes: Array) -> Array:
        mass, score = xp.run(self.pmf, k, *shapes), self._log_slope(which, xp, k, *shapes)
        if which < len(shapes) - 1:
            return mass * score
        return choose(xp, xp.absolute(score) == math.inf, lambda: self.edge_slope(xp, k, *shapes), lambda: mass * score)

    def _tail_op(self, method: str, upper: bool, is_log: bool) -> Formula:
        law, side = self.continuous, upper != self.is_mirrored
        none, whole = (-math.inf, 0) if is_log else (0, 1)

        def between(
            xp: Namespace, k: Array, shapes: tuple[Array, ...], inside: Kernel, below: float, above: float
        ) -> Array:
            k = xp.floor(k)
            found = inside(shapes[-1], *self.tail_shapes(k, *shapes))
            return self._checked(xp, k, shapes, xp.where(k < 0, below, xp.where(k >= self.most(*shapes), above, found)))

        def value(xp: Namespace, k: Array, *shapes: Array) -> Array:
            inside = functools.partial(standard, xp, (law.log_tails if is_log else law.tails)[side])
            return between(xp, k, shapes, inside, *((whole, none) if upper else (none, whole)))

        def slope(which: int, xp: Namespace, k: Array, *shapes: Array) -> Array:
            def inside(*operands: Array) -> Array:
                if which < len(shapes) - 1:
                    return (law.log_tail_slope if is_log else law.tail_slope)(xp, side, which, *operands)
                return signed(side, law.hazard(xp, side, *operands) if is_log else standard(xp, law.pdf, *operands))

            return between(xp, k.detach() if xp.records else k, shapes, inside, 0, 0)

        return self._op(method, value, lambda xp, k, *shapes: xp.full((), 0, k.dtype), slope)

    def _quantile_op(self, method: str) -> Formula:
        def value(xp: Namespace, *operands: Array) -> Array:
            return count_quantile(xp, self.name, method, *operands)

        return Formula(f"{self.name}.{method}", value, *[None] * (1 + len(self.shapes)), widens=True)


def _is_chance(p: Array) -> Array:
    return (p >= 0) & (p <= 1)


class Poisson(CountLaw):
    name, shapes, continuous = "poisson", ("mu",), GAMMA

    def is_valid(self, xp: Namespace, mu: Array) -> Array:
        return mu >= 0

    def log_mass(self, xp: Namespace, k: Array, mu: Array) -> Array:
        return log_gamma_density(xp, mu, k + 1)

    def score(self, xp: Namespace, which: int, k: Array, mu: Array) -> Array:
        return over(xp, k, mu) - 1

    def edge_slope(self, xp: Namespace, k: Array, mu: Array) -> Array:
        return xp.run(self.pmf, k - 1, mu) - xp.run(self.pmf, k, mu)

    def tail_shapes(self, k: Array, mu: Array) -> tuple[Array, ...]:
        return (k + 1,)

    def mean(self, xp: Any, mu: Array) -> Array:
        return mu

    variance = mean


class Bernoulli(CountLaw):
    name, shapes, continuous, widens = "bernoulli", ("p",), UNIFORM, False

    def is_valid(self, xp: Namespace, p: Array) -> Array:
        return _is_chance(p)

    def most(self, p: Array) -> float:
        return 1

    def log_mass(self, xp: Namespace, k: Array, p: Array) -> Array:
        return xp.where(k == 1, xp.log(p), xp.log1p(-p))

    def score(self, xp: Namespace, which: int, k: Array, p: Array) -> Array:
        return xp.where(k == 1, 1 / p, -1 / (1 - p))

    def _mass_at(self, xp: Namespace, k: Array, p: Array) -> Array:
        return self._checked(xp, k, (p,), xp.where(k == 1, p, xp.where(k == 0, 1 - p, 0)))

    def _mass_slope(self, which: int, xp: Namespace, k: Array, p: Array) -> Array:
        return self._checked(xp, k, (p,), xp.where(self._is_outside(xp, k, p), 0, 2 * k - 1))

    def tail_shapes(self, k: Array, p: Array) -> tuple[Array, ...]:
        return ()

    def mean(self, xp: Any, p: Array) -> Array:
        return p

    def variance(self, xp: Any, p: Array) -> Array:
        return p * (1 - p)

    def entropy(self, xp: Namespace, p: Array) -> Array:
        return xp.run(ENTR, p) + xp.run(ENTR, 1 - p)


class Binomial(CountLaw):
    name, shapes, whole_shapes, continuous = "binom", ("n", "p"), ("n",), BETA

    def is_valid(self, xp: Namespace, n: Array, p: Array) -> Array:
        return (n >= 0) & (xp.floor(n) == n) & _is_chance(p)

    def most(self, n: Array, p: Array) -> Array:
        return n

    def log_mass(self, xp: Namespace, k: Array, n: Array, p: Array) -> Array:
        return log_binomial(xp, p, k, n - k)

    def score(self, xp: Namespace, which: int, k: Array, n: Array, p: Array) -> Array:
        return over(xp, k, p) - over(xp, n - k, 1 - p)

    def edge_slope(self, xp: Namespace, k: Array, n: Array, p: Array) -> Array:
        return n * (xp.run(self.pmf, k - 1, n - 1, p) - xp.run(self.pmf, k, n - 1, p))

    def tail_shapes(self, k: Array, n: Array, p: Array) -> tuple[Array, ...]:
        return k + 1, n - k

    def mean(self, xp: Any, n: Array, p: Array) -> Array:
        return n * p

    def variance(self, xp: Any, n: Array, p: Array) -> Array:
        return n * p * (1 - p)


class NegativeBinomial(CountLaw):
    """The number of failures before the n-th success. n need not be whole."""

    name, shapes, continuous, is_mirrored = "nbinom", ("n", "p"), BETA, False

    def is_valid(self, xp: Namespace, n: Array, p: Array) -> Array:
        return (n > 0) & (p > 0) & (p <= 1)

    def log_mass(self, xp: Namespace, k: Array, n: Array, p: Array) -> Array:
        return log_binomial(xp, p, n, k) - xp.log1p(k / n)

    def score(self, xp: Namespace, which: int, k: Array, n: Array, p: Array) -> Array:
        return n / p - over(xp, k, 1 - p) if which else xp.log(p) + digamma_gap(xp, n, n + k, k)

    def edge_slope(self, xp: Namespace, k: Array, n: Array, p: Array) -> Array:
        return n / p * xp.run(self.pmf, k, n, p) - (n + k - 1) * xp.run(self.pmf, k - 1, n, p)

    def tail_shapes(self, k: Array, n: Array, p: Array) -> tuple[Array, ...]:
        return n, k + 1

    def mean(self, xp: Any, n: Array, p: Array) -> Array:
        return n * (1 - p) / p

    def variance(self, xp: Any, n: Array, p: Array) -> Array:
        return n * (1 - p) / (p * p)

    def entropy(self, xp: Namespace, *shapes: Array) -> Array:
        raise NotImplementedError(
            "nbinom.entropy: it has no closed form; add up entr(nbinom.pmf(k, n, p)) over as many k as matter"
        )


POISSON, BERNOULLI, BINOMIAL, NEGATIVE_BINOMIAL = Poisson(), Bernoulli(), Binomial(), NegativeBinomial()
