"""SciPy's calls of a distribution of one variable: `norm.logpdf(x, loc, scale)`, or `norm(loc, scale).logpdf(x)`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, ShapeLike
from tapegrad.autograd.ops.arithmetic import subtract
from tapegrad.autograd.ops.elementary import sqrt
from tapegrad.autograd.scipy.special.formulas import Formula, checked, nan_unless
from tapegrad.autograd.scipy.special.laws import Law, are_positive
from tapegrad.autograd.scipy.stats.count_laws import CountLaw
from tapegrad.autograd.scipy.stats.parameters import Floats, Named, as_parameter, draw_shape, uniform_draws
from tapegrad.backends.arrays.dtypes import INT64

Parameters = Sequence[Any]
"""The shapes, then loc, and for a continuous distribution scale."""


class Frozen(Named):
    """A distribution with its parameters. Those that are tensors are read again by each call."""

    def __init__(self, dist: Distribution, parameters: Parameters) -> None:
        self.dist, self.name, self._parameters = dist, dist.name, tuple(parameters)

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{k}={x!r}' for k, x in zip(self.dist.names, self._parameters))})"

    def pdf(self, x: ArrayLike) -> Tensor:
        return cast(Continuous, self.dist).pdf(x, *self._parameters)

    def logpdf(self, x: ArrayLike) -> Tensor:
        return cast(Continuous, self.dist).logpdf(x, *self._parameters)

    def pmf(self, k: ArrayLike) -> Tensor:
        return cast(Discrete, self.dist).pmf(k, *self._parameters)

    def logpmf(self, k: ArrayLike) -> Tensor:
        return cast(Discrete, self.dist).logpmf(k, *self._parameters)

    def cdf(self, x: ArrayLike) -> Tensor:
        return self.dist.cdf(x, *self._parameters)

    def logcdf(self, x: ArrayLike) -> Tensor:
        return self.dist.logcdf(x, *self._parameters)

    def sf(self, x: ArrayLike) -> Tensor:
        return self.dist.sf(x, *self._parameters)

    def logsf(self, x: ArrayLike) -> Tensor:
        return self.dist.logsf(x, *self._parameters)

    def ppf(self, q: ArrayLike) -> Tensor:
        return self.dist.ppf(q, *self._parameters)

    def isf(self, q: ArrayLike) -> Tensor:
        return self.dist.isf(q, *self._parameters)

    def median(self) -> Tensor:
        return self.dist.median(*self._parameters)

    def interval(self, confidence: ArrayLike) -> tuple[Tensor, Tensor]:
        return self.dist.interval(confidence, *self._parameters)

    def support(self) -> tuple[Tensor, Tensor]:
        return self.dist.support(*self._parameters)

    def mean(self) -> Tensor:
        return self.dist.mean(*self._parameters)

    def var(self) -> Tensor:
        return self.dist.var(*self._parameters)

    def std(self) -> Tensor:
        return self.dist.std(*self._parameters)

    def entropy(self) -> Tensor:
        return self.dist.entropy(*self._parameters)

    def rvs(self, size: ShapeLike | None = None, random_state: None = None) -> Tensor:
        return self.dist.rvs(*self._parameters, size=size, random_state=random_state)


class Distribution(Named):
    """After its own arguments, each method takes the parameters in `names`, by position or by keyword.

    All arguments broadcast together. The results are NaN where the parameters are not valid.
    """

    defaults: dict[str, float]

    def __init__(self, name: str, law: Law | CountLaw, doc: str, shapes: Sequence[str] = ()) -> None:
        self.name, self.law, self.__doc__ = name, law, doc
        self.names = (*(shapes or law.shapes), *self.defaults)
        self.__module__ = "tapegrad.scipy.stats"

    def __reduce__(self) -> str:
        """It is pickled and copied by name, as a function is."""
        return self.name

    def __call__(self, *args: ArrayLike, **kwds: ArrayLike) -> Frozen:
        """The distribution with these parameters fixed."""
        return Frozen(self, list(map(as_parameter, self._bound("", args, kwds))))

    def _bound(self, method: str, args: Sequence[Any], kwds: dict[str, Any]) -> Parameters:
        if len(args) == len(self.names) and not kwds:
            return args
        rest, known = self.names[len(args) :], self.defaults | kwds
        problems = [
            *[f"got {len(args)}"] * (len(args) > len(self.names)),
            *(f"got {key} twice" if key in self.names else f"got {key}=" for key in kwds if key not in rest),
            *(f"{name} is missing" for name in rest if name not in known),
        ]
        if problems:
            listed = ", ".join(f"{x}={self.defaults[x]:g}" if x in self.defaults else x for x in self.names)
            raise TypeError(f"{self.name}{method and '.'}{method}: the parameters are ({listed}), but {problems[0]}")
        return (*args, *[known[name] for name in rest])

    def _at(self, method: str, op: Formula, x: ArrayLike, args: Sequence[Any], kwds: dict[str, Any]) -> Tensor:
        raise NotImplementedError

    def _quantile(self, upper: bool, q: ArrayLike, parameters: Parameters) -> Tensor:
        raise NotImplementedError

    def cdf(self, x: ArrayLike, *args: ArrayLike, **kwds: ArrayLike) -> Tensor:
        """The chance of a value of at most x."""
        return self._at("cdf", self.law.tails[False], x, args, kwds)

    def sf(self, x: ArrayLike, *args: ArrayLike, **kwds: ArrayLike) -> Tensor:
        """The chance of a value above x. Unlike 1 - cdf, it is accurate where it is tiny."""
        return self._at("sf", self.law.tails[True], x, args, kwds)

    def logcdf(self, x: ArrayLike, *args: ArrayLike, **kwds: ArrayLike) -> Tensor:
        """log(cdf), accurate even where that underflows or rounds to 1."""
        return self._at("logcdf", self.law.log_tails[False], x, args, kwds)

    def logsf(self, x: ArrayLike, *args: ArrayLike, **kwds: ArrayLike) -> Tensor:
        """log(sf), accurate even where that underflows or rounds to 1."""
        return self._at("logsf", self.law.log_tails[True], x, args, kwds)

    def ppf(self, q: ArrayLike, *args: ArrayLike, **kwds: ArrayLike) -> Tensor:
        """The inverse of `cdf`."""
        return self._quantile(False, q, self._bound("ppf", args, kwds))

    def isf(self, q: ArrayLike, *args: ArrayLike, **kwds: ArrayLike) -> Tensor:
        """The inverse of `sf`."""
        return self._quantile(True, q, self._bound("isf", args, kwds))

    def median(self, *args: ArrayLike, **kwds: ArrayLike) -> Tensor:
        return self._quantile(False, 0.5, self._bound("median", args, kwds))

    def interval(self, confidence: ArrayLike, *args: ArrayLike, **kwds: ArrayLike) -> tuple[Tensor, Tensor]:
        """The ends of the range that has this chance, and leaves equal tails."""
        given = Floats([confidence, *self._bound("interval", args, kwds)], widens=True)
        share, *parameters = given.each
        share = checked(share, (share < 0) | (share > 1), f"{self.name}.interval: confidence must be from 0 to 1")
        low, high = [given.result(self._quantile(False, (1 + sign * share) / 2, parameters)) for sign in (-1, 1)]
        return low, high

    def mean(self, *args: ArrayLike, **kwds: ArrayLike) -> Tensor:
        return self._summary("mean", self._bound("mean", args, kwds))

    def var(self, *args: ArrayLike, **kwds: ArrayLike) -> Tensor:
        return self._summary("variance", self._bound("var", args, kwds))

    def std(self, *args: ArrayLike, **kwds: ArrayLike) -> Tensor:
        return sqrt(self._summary("variance", self._bound("std", args, kwds)))

    def entropy(self, *args: ArrayLike, **kwds: ArrayLike) -> Tensor:
        return self._summary("entropy", self._bound("entropy", args, kwds))

    def support(self, *args: ArrayLike, **kwds: ArrayLike) -> tuple[Tensor, Tensor]:
        """The least and the greatest possible value."""
        parameters = self._bound("support", args, kwds)
        return self._summary("low", parameters), self._summary("high", parameters)

    def _summary(self, name: str, parameters: Parameters) -> Tensor:
        raise NotImplementedError

    def rvs(self, *args: Any, size: ShapeLike | None = None, random_state: None = None, **kwds: ArrayLike) -> Tensor:
        """Random draws, as `ppf` of `tg.rand`. Those of a continuous distribution have gradients by its parameters."""
        if len(args) == len(self.names) + 1 and size is None:
            args, size = args[:-1], args[-1]
        given = Floats(self._bound("rvs", args, kwds), widens=True)
        shape = draw_shape(f"{self.name}.rvs", size, random_state, [x.shape for x in given.each])
        draws = self._quantile(False, uniform_draws(shape, given.each[0]), given.each)
        draws = checked(draws, draws != draws, f"{self.name}.rvs: the parameters are not valid; see its docstring")
        return draws.astype(INT64) if isinstance(self.law, CountLaw) else given.result(draws)


class Continuous(Distribution):
    law: Law
    defaults = {"loc": 0.0, "scale": 1.0}  # noqa: RUF012

    def _for_law(self, parameters: Parameters) -> Parameters:
        return parameters

    def _at(self, method: str, op: Formula, x: ArrayLike, args: Sequence[Any], kwds: dict[str, Any]) -> Tensor:
        *shapes, loc, scale = self._for_law(self._bound(method, args, kwds))
        return op(x, loc, scale, *shapes)

    def pdf(self, x: ArrayLike, *args: ArrayLike, **kwds: ArrayLike) -> Tensor:
        """The density at x."""
        return self._at("pdf", self.law.pdf, x, args, kwds)

    def logpdf(self, x: ArrayLike, *args: ArrayLike, **kwds: ArrayLike) -> Tensor:
        """The logarithm of the density at x. Outside the support it is -inf, and its slopes are 0."""
        return self._at("logpdf", self.law.logpdf, x, args, kwds)

    def _quantile(self, upper: bool, q: ArrayLike, parameters: Parameters) -> Tensor:
        given = Floats([q, *self._for_law(parameters)])
        q, *shapes, loc, scale = given.each
        return loc + nan_unless(given.xp, scale > 0, scale) * self.law.quantiles[upper](q, *shapes)

    def _summary(self, name: str, parameters: Parameters) -> Tensor:
        given = Floats(self._for_law(parameters), self.law.widens)
        xp, (*shapes, loc, scale) = given.xp, given.each
        scale = nan_unless(xp, are_positive(scale > 0, tuple(shapes)), scale)
        found = getattr(self.law, name) if name in ("low", "high") else getattr(self.law, name)(xp, *shapes)
        if name == "entropy":
            return given.whole_result(found + xp.log(scale))
        return given.whole_result(found * scale * scale if name == "variance" else loc + found * scale)


class ChiSquared(Continuous):
    """A gamma distribution of half the shape and twice the scale."""

    def _for_law(self, parameters: Parameters) -> Parameters:
        df, loc, scale = map(as_parameter, parameters)
        return df / 2, loc, scale * 2


class Discrete(Distribution):
    law: CountLaw
    defaults = {"loc": 0.0}  # noqa: RUF012

    def _at(self, method: str, op: Formula, x: ArrayLike, args: Sequence[Any], kwds: dict[str, Any]) -> Tensor:
        *shapes, loc = self._bound(method, args, kwds)
        is_shifted = not (type(loc) in (int, float) and loc == 0)
        return op(subtract(*Floats([x, loc]).each) if is_shifted else x, *shapes)

    def pmf(self, k: ArrayLike, *args: ArrayLike, **kwds: ArrayLike) -> Tensor:
        """The chance of the count k."""
        return self._at("pmf", self.law.pmf, k, args, kwds)

    def logpmf(self, k: ArrayLike, *args: ArrayLike, **kwds: ArrayLike) -> Tensor:
        """The logarithm of the chance of k. For a k that cannot occur it is -inf, and its slopes are 0."""
        return self._at("logpmf", self.law.logpmf, k, args, kwds)

    # SciPy names the point k here, and it is often passed by that name.

    def cdf(self, k: ArrayLike, *args: ArrayLike, **kwds: ArrayLike) -> Tensor:  # type: ignore[override]
        return super().cdf(k, *args, **kwds)

    def sf(self, k: ArrayLike, *args: ArrayLike, **kwds: ArrayLike) -> Tensor:  # type: ignore[override]
        return super().sf(k, *args, **kwds)

    def logcdf(self, k: ArrayLike, *args: ArrayLike, **kwds: ArrayLike) -> Tensor:  # type: ignore[override]
        return super().logcdf(k, *args, **kwds)

    def logsf(self, k: ArrayLike, *args: ArrayLike, **kwds: ArrayLike) -> Tensor:  # type: ignore[override]
        return super().logsf(k, *args, **kwds)

    def _quantile(self, upper: bool, q: ArrayLike, parameters: Parameters) -> Tensor:
        q, *shapes, loc = Floats([q, *parameters]).each
        return self.law.quantiles[upper](q, *shapes) + loc

    def _summary(self, name: str, parameters: Parameters) -> Tensor:
        given = Floats(parameters, self.law.widens)
        xp, (*shapes, loc) = given.xp, given.each
        if name in ("low", "high"):
            found = loc + (self.law.most(*shapes) if name == "high" else 0)
        else:
            found = getattr(self.law, name)(xp, *shapes)
        return given.whole_result(
            nan_unless(xp, self.law.is_valid(xp, *shapes), found + loc if name == "mean" else found)
        )
