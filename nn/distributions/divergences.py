"""The Kullback-Leibler divergence, for each pair of distributions for which there is a formula."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeVar

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.special import digamma, gammaln
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.scipy.special.formulas import Formula
from tapegrad.autograd.scipy.special.gamma_functions import betaln
from tapegrad.autograd.scipy.stats.closed_laws import NORMAL
from tapegrad.backends.arrays.dtypes import FLOAT64, Array, DType
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.nn.distributions.base_distribution import Distribution, Parametric, joint_shape
from tapegrad.nn.distributions.continuous import Beta, Gamma, Normal, Uniform
from tapegrad.nn.distributions.discrete import Bernoulli, Categorical
from tapegrad.nn.distributions.vector_distributions import (
    Independent,
    MultivariateNormal,
    divided,
    log_determinant,
    summed,
    whitened,
)

Divergence = Callable[[Any, Any], Tensor]
F = TypeVar("F", bound=Divergence)

_FORMULAS: dict[tuple[type, type], Divergence] = {}


def register_kl(type_p: type[Distribution], type_q: type[Distribution]) -> Callable[[F], F]:
    """A decorator for a function of `p` and `q`, which `kl_divergence` then calls for these types and subclasses."""
    for kind in (type_p, type_q):
        if not (isinstance(kind, type) and issubclass(kind, Distribution)):
            raise TypeError(f"register_kl: expected two subclasses of Distribution, but got {kind!r}")

    def register(function: F) -> F:
        _FORMULAS[type_p, type_q] = function
        return function

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean of `p.log_prob(x) - q.log_prob(x)` over draws of `p`, exactly, for each member of their batches.

    >>> Normal = tg.distributions.Normal
    >>> tg.distributions.kl_divergence(Normal([0.0, 2.0], 1.0), Normal(0.0, 1.0))
    Tensor([0., 2.])
    """
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if (formula := _FORMULAS.get((first, second))) is None:
                continue
            if isinstance(p, Parametric) and isinstance(q, Parametric):
                _check_shapes(p, q)
                return p._result(q._result(formula(p, q)))
            return formula(p, q)
    raise NotImplementedError(
        f"kl_divergence: there is no formula for {type(p).__name__} and {type(q).__name__}; add one with register_kl, "
        "or estimate it as the mean of p.log_prob(x) - q.log_prob(x) for x = p.rsample((n,))"
    )


def _check_shapes(p: Distribution, q: Distribution) -> None:
    if p.event_shape != q.event_shape or joint_shape(p.batch_shape, q.batch_shape) is None:
        raise ValueError(
            f"kl_divergence: the batch shapes are {p.batch_shape} and {q.batch_shape}, which must broadcast, "
            f"and the event shapes are {p.event_shape} and {q.event_shape}, which must be equal"
        )


def _dtype(p: Parametric, q: Parametric) -> DType:
    first, second = p._parameters()[0].dtype, q._parameters()[0].dtype
    return second if p._yields else first if q._yields or first == second else FLOAT64


def _both(p: Parametric, q: Parametric, dtype: DType | None = None) -> list[Tensor]:
    """The parameters of p and then those of q, in one dtype."""
    dtype = _dtype(p, q) if dtype is None else dtype
    return [as_tensor(x, dtype) for x in (*p._parameters(), *q._parameters())]


def _of_normals(xp: Namespace, gap: Array, narrow: Array, wide: Array) -> Array:
    distance, ratio = gap / wide, narrow / wide
    return 0.5 * (distance * distance + (ratio - 1) * (ratio + 1)) - xp.log(ratio)


_OF_NORMALS = Formula(
    "kl_divergence",
    _of_normals,
    lambda xp, gap, narrow, wide: gap / wide / wide,
    lambda xp, gap, narrow, wide: narrow / wide / wide - 1 / narrow,
    lambda xp, gap, narrow, wide: (1 - (gap / wide) * (gap / wide) - (narrow / wide) * (narrow / wide)) / wide,
)


@register_kl(Normal, Normal)
def _normals(p: Normal, q: Normal) -> Tensor:
    loc, scale, other_loc, other_scale = _both(p, q)
    return _OF_NORMALS(loc - other_loc, scale, other_scale)


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normals(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    loc, triangle, other_loc, other = _both(p, q)
    spread = divided(other, triangle).square().sum((-2, -1))
    distance = whitened(other, loc - other_loc).square().sum(-1)
    return 0.5 * (spread + distance - p.event_shape[0]) + (log_determinant(other) - log_determinant(triangle))


def _log_ratio(xp: Namespace, logs: Array, other_logs: Array) -> Array:
    return xp.where(logs == -math.inf, 0, logs - other_logs)


def _term(xp: Namespace, logs: Array, other_logs: Array) -> Array:
    """p · log(p / q) for an outcome, from the logarithms. It is 0 where p is, and else infinite where q is 0."""
    ratio = _log_ratio(xp, logs, other_logs)
    return xp.where(ratio == math.inf, ratio, xp.exp(logs) * ratio)


_TERMS = Formula(
    "kl_divergence",
    _term,
    lambda xp, logs, other_logs: xp.exp(logs) * (_log_ratio(xp, logs, other_logs) + 1),
    lambda xp, logs, other_logs: -xp.exp(logs),
)


@register_kl(Categorical, Categorical)
def _categoricals(p: Categorical, q: Categorical) -> Tensor:
    if p._num_events != q._num_events:
        raise ValueError(f"kl_divergence: p has {p._num_events} classes but q has {q._num_events}; give both the same")
    return _TERMS(as_tensor(p.logits, _dtype(p, q)), as_tensor(q.logits, _dtype(p, q))).sum(-1)


@register_kl(Bernoulli, Bernoulli)
def _bernoullis(p: Bernoulli, q: Bernoulli) -> Tensor:
    of_zero, of_one = map(_TERMS, p._logs(_dtype(p, q)), q._logs(_dtype(p, q)))
    return of_zero + of_one


# The terms of the next two cancel for large concentrations, so they are taken in float64.


@register_kl(Gamma, Gamma)
def _gammas(p: Gamma, q: Gamma) -> Tensor:
    a, rate, b, other_rate = _both(p, q, FLOAT64)
    ratio = other_rate / rate
    return as_tensor((a - b) * digamma(a) + (gammaln(b) - gammaln(a)) + a * (ratio - 1) - b * ratio.log(), _dtype(p, q))


@register_kl(Beta, Beta)
def _betas(p: Beta, q: Beta) -> Tensor:
    a, b, c, d = _both(p, q, FLOAT64)
    of_total = digamma(a + b)
    slopes = (a - c) * (digamma(a) - of_total) + (b - d) * (digamma(b) - of_total)
    return as_tensor(betaln(c, d) - betaln(a, b) + slopes, _dtype(p, q))


@register_kl(Uniform, Normal)
@register_kl(Beta, Normal)
@register_kl(Gamma, Normal)
def _against_normal(p: Parametric, q: Normal) -> Tensor:
    loc, scale, mean, variance, entropy = [
        as_tensor(x, _dtype(p, q)) for x in (*q._parameters(), p.mean, p.variance, p.entropy())
    ]
    return variance / (2 * scale * scale) - NORMAL.logpdf(mean, loc, scale) - entropy


@register_kl(Uniform, Uniform)
@register_kl(Beta, Uniform)
def _against_uniform(p: Uniform | Beta, q: Uniform) -> Tensor:
    first, second, low, high = _both(p, q)
    is_covered = (low <= first) & (second <= high) if isinstance(p, Uniform) else (low <= 0) & (high >= 1)
    return where(is_covered, (high - low).log() - as_tensor(p.entropy(), low.dtype), math.inf)


@register_kl(Independent, Independent)
def _independents(p: Independent[Any], q: Independent[Any]) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError(
            f"kl_divergence: the events of p take {p.reinterpreted_batch_ndims} axes of a batch, but those of q take "
            f"{q.reinterpreted_batch_ndims}; give both the same reinterpreted_batch_ndims"
        )
    return summed(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)
