"""The distributions of one real number. Their formulas are those of the laws behind `scipy.stats`."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, ShapeLike
from tapegrad.autograd.ops.activations import sigmoid
from tapegrad.autograd.ops.creation import full
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.random import rand, randn
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.scipy.special.formulas import Formula
from tapegrad.autograd.scipy.special.fraction_laws import BETA, GAMMA
from tapegrad.autograd.scipy.special.laws import Law
from tapegrad.autograd.scipy.stats.closed_laws import NORMAL, UNIFORM
from tapegrad.autograd.scipy.stats.gamma_draws import AS_BETA_DRAWS, AS_GAMMA_DRAWS, log_gamma_draws
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.nn.distributions import constraints
from tapegrad.nn.distributions.base_distribution import Given, Parametric
from tapegrad.nn.distributions.constraints import Constraint, require_all


class _OfLaw(Parametric):
    """A distribution that is a law of `scipy.stats`, with other parameters."""

    has_rsample = True
    _law: ClassVar[Law]

    def _for_law(self, first: Tensor, second: Tensor) -> tuple[Tensor | float, ...]:
        """The location, the scale and the shapes."""
        raise NotImplementedError

    def log_prob(self, value: ArrayLike) -> Tensor:
        x, *parameters = self._with_value(value)
        return self._result(self._law.logpdf(x, *self._for_law(*parameters)))

    def cdf(self, value: ArrayLike) -> Tensor:
        x, *parameters = self._with_value(value)
        return self._result(self._law.tails[False](x, *self._for_law(*parameters)))

    def icdf(self, value: ArrayLike) -> Tensor:
        chance, *parameters = self._with_value(value, is_checked=False)
        loc, scale, *shapes = self._for_law(*parameters)
        return self._result(loc + scale * self._law.quantiles[False](chance, *shapes))


class Normal(_OfLaw):
    """The normal distribution, of mean `loc` and standard deviation `scale`.

    >>> tg.distributions.Normal([0.0, 1.0], 2.0).log_prob(1.0).round(3)
    Tensor([-1.737, -1.612])
    """

    arg_constraints: ClassVar = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    loc, scale, _law = Given(), Given(), NORMAL

    def __init__(self, loc: ArrayLike, scale: ArrayLike, validate_args: bool | None = None) -> None:
        super().__init__(self._take(loc=loc, scale=scale), (), validate_args)

    def _for_law(self, first: Tensor, second: Tensor) -> tuple[Tensor | float, ...]:
        return first, second

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def rsample(self, sample_shape: ShapeLike = ()) -> Tensor:
        loc, scale = self._parameters()
        return loc + scale * randn(self._extended_shape(sample_shape), **self._like())

    def entropy(self) -> Tensor:
        return self._result(self._given["scale"].log() + NORMAL.moments[2])


class Uniform(_OfLaw):
    """The uniform distribution from `low` up to `high`."""

    low, high, _law = Given(), Given(), UNIFORM

    def __init__(self, low: ArrayLike, high: ArrayLike, validate_args: bool | None = None) -> None:
        super().__init__(self._take(low=low, high=high), (), validate_args)

    def _validate_parameters(self) -> None:
        low, high = self._parameters()
        require_all(low < high, "Uniform: low must be below high, but is not")

    def _for_law(self, first: Tensor, second: Tensor) -> tuple[Tensor | float, ...]:
        return first, second - first

    def _validate_sample(self, value: Tensor) -> None:
        self._check_shape(value.shape)
        low, high = self._parameters(value.dtype)
        message = "Uniform: a value must be from low to high; for a log_prob of -inf, pass validate_args=False"
        require_all((value >= low) & (value <= high), message)

    @property
    def support(self) -> Constraint:
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor:
        return full(self._batch_shape, math.nan, **self._like())

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() * UNIFORM.moments[1]

    def rsample(self, sample_shape: ShapeLike = ()) -> Tensor:
        low, high = self._parameters()
        return low + (high - low) * rand(self._extended_shape(sample_shape), **self._like())

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()


def _trigamma(xp: Namespace, x: Array) -> Array:
    return xp.special(x, "polygamma", 1)


def _beta_entropy_slope(xp: Namespace, own: Array, other: Array) -> Array:
    return (own + other - 2) * _trigamma(xp, own + other) - (own - 1) * _trigamma(xp, own)


_GAMMA_ENTROPY = Formula("Gamma.entropy", GAMMA.entropy, lambda xp, a: 1 + (1 - a) * _trigamma(xp, a), widens=True)
_BETA_ENTROPY = Formula(
    "Beta.entropy", BETA.entropy, _beta_entropy_slope, lambda xp, a, b: _beta_entropy_slope(xp, b, a), widens=True
)
_ABOVE_ZERO = Formula(  # and still so when divided by the rate
    "Gamma.rsample", lambda xp, logs, rate, tiny: xp.maximum(xp.exp(logs), tiny * xp.maximum(rate, 1)), None, None, None
)


class Gamma(_OfLaw):
    """The gamma distribution, whose mean is `concentration / rate`."""

    arg_constraints: ClassVar = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative
    concentration, rate, _law = Given(), Given(), GAMMA

    def __init__(self, concentration: ArrayLike, rate: ArrayLike, validate_args: bool | None = None) -> None:
        super().__init__(self._take(concentration=concentration, rate=rate), (), validate_args)

    def _for_law(self, first: Tensor, second: Tensor) -> tuple[Tensor | float, ...]:
        return 0.0, 1 / second, first

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return ((self.concentration - 1) / self.rate).clip(0, None)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def rsample(self, sample_shape: ShapeLike = ()) -> Tensor:
        """A draw never underflows to 0, so its `log_prob` is finite."""
        concentration, rate = self._parameters()
        logs = log_gamma_draws(concentration, self._extended_shape(sample_shape), self._like()["device"])
        draws = _ABOVE_ZERO(logs, rate, float(np.finfo(rate.dtype).tiny))
        return AS_GAMMA_DRAWS(as_tensor(draws, rate.dtype), concentration) / rate

    def entropy(self) -> Tensor:
        concentration, rate = self._parameters()
        return self._result(_GAMMA_ENTROPY(concentration) - rate.log())


class Beta(_OfLaw):
    """The beta distribution from 0 to 1, whose mean is `concentration1 / (concentration1 + concentration0)`."""

    arg_constraints: ClassVar = {"concentration1": constraints.positive, "concentration0": constraints.positive}
    support = constraints.unit_interval
    concentration1, concentration0, _law = Given(), Given(), BETA

    def __init__(self, concentration1: ArrayLike, concentration0: ArrayLike, validate_args: bool | None = None) -> None:
        super().__init__(self._take(concentration1=concentration1, concentration0=concentration0), (), validate_args)

    def _for_law(self, first: Tensor, second: Tensor) -> tuple[Tensor | float, ...]:
        return 0.0, 1.0, first, second

    @property
    def mean(self) -> Tensor:
        return BETA.mean(None, self.concentration1, self.concentration0)

    @property
    def mode(self) -> Tensor:
        """Where the density rises towards both ends, it is the end of the larger concentration."""
        a, b = self.concentration1, self.concentration0
        ones, zeros = (a - 1).clip(0, None), (b - 1).clip(0, None)
        is_at_ends = (a < 1) & (b < 1)
        return where(is_at_ends, (a >= b).astype(a.dtype), ones / where(is_at_ends, 1, ones + zeros))

    @property
    def variance(self) -> Tensor:
        return BETA.variance(None, self.concentration1, self.concentration0)

    def rsample(self, sample_shape: ShapeLike = ()) -> Tensor:
        """A draw never rounds to 0 or 1, so its `log_prob` is finite."""
        (a, b), shape, device = self._parameters(), self._extended_shape(sample_shape), self._like()["device"]
        draws, limits = (
            sigmoid(log_gamma_draws(a, shape, device) - log_gamma_draws(b, shape, device)),
            np.finfo(a.dtype),
        )
        return AS_BETA_DRAWS(as_tensor(draws.clip(float(limits.tiny), 1 - float(limits.epsneg)), a.dtype), a, b)

    def entropy(self) -> Tensor:
        return self._result(_BETA_ENTROPY(*self._parameters()))
