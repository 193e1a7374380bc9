"""The distributions of a choice, given by probabilities or by logits."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OPS, Kind, Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, ShapeLike
from tapegrad.autograd.ops.activations import LOG_SOFTMAX, sigmoid, softplus
from tapegrad.autograd.ops.creation import arange, full
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.random import rand
from tapegrad.autograd.ops.selecting import take_along_axis
from tapegrad.autograd.ops.special import logit, xlog1py, xlogy
from tapegrad.autograd.ops.weighted_draws import weighted_indices
from tapegrad.autograd.recording.grad_modes import no_grad
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.scipy.special.formulas import Formula, times
from tapegrad.autograd.scipy.stats.count_laws import BERNOULLI
from tapegrad.backends.arrays.dtypes import FLOAT64, INT64, Array, DType, Shape
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.eager.thresholds import Fusion
from tapegrad.nn.distributions import constraints
from tapegrad.nn.distributions.base_distribution import Parametric, enumerated, one_given
from tapegrad.nn.distributions.constraints import Constraint, require_all, require_range
from tapegrad.nn.losses.binary import LOGISTIC_LOSS

# A class that cannot occur gets no gradient, where the plain formulas would make 0 · ∞ of it.

LOG_CHANCE = Op(
    "log",
    np.errstate(divide="ignore", invalid="ignore")(lambda xp, p: xp.log(p)),
    [lambda xp, g, out, p: g / xp.where(p == 0, math.inf, p)],
    saves=["p"],
    kind=Kind.ELEMENTWISE,
    fusion=Fusion.ELEMENTS,
)


def _finite(xp: Namespace, logs: Array) -> Array:
    return xp.where(logs == -math.inf, 0, logs)


def _with_last_axis(xp: Namespace, x: Array) -> Array:
    return xp.reshape(x, (*x.shape, 1))


_ENTROPY = Op(
    "Categorical.entropy",
    lambda xp, logs, axes: 0 - xp.sum(xp.exp(logs) * _finite(xp, logs), axes, True),
    [lambda xp, g, out, logs, axes: -g * xp.exp(logs) * (_finite(xp, logs) + 1)],
    saves=["logs"],
    fusion=Fusion.ROWS,
)


def _is_picked(xp: Namespace, labels: Array, count: int) -> Array:
    return _with_last_axis(xp, labels) == xp.arange(count)


_PICK = Op(
    "Categorical.log_prob",
    lambda xp, x, labels: xp.sum(xp.where(_is_picked(xp, labels, x.shape[-1]), x, 0), (x.ndim - 1,), False),
    [lambda xp, g, out, x, labels: xp.where(_is_picked(xp, labels, x.shape[-1]), _with_last_axis(xp, g), 0), None],
    saves=["labels"],
)
_MOST_COMPARED = 2048  # elements. Beyond that, indexing is quicker than to compare each class with the label


def _check_rows(xp: Namespace, x: Array, are_logits: bool) -> Array:
    if are_logits:
        message = "Categorical: each row of logits needs a finite largest value and no NaN, but got {}"
    else:
        message = "Categorical: probs must be 0 or more, but got {}; for a network's raw output use logits="
        x = xp.check_range(x, 0, math.inf, message)
        message = "Categorical: each row of probs needs a finite largest value above 0, but got {}"
    limits = np.finfo(x.dtype)
    low = float(limits.min if are_logits else limits.smallest_subnormal)
    return xp.check_range(xp.max(x, (x.ndim - 1,), True), low, float(limits.max), message)


_CHECK_ROWS = Op("check", _check_rows, [None])
_NORMALIZED = Op(
    "Categorical.probs",
    np.errstate(all="ignore")(lambda xp, x, axes: x / xp.sum(x, axes, True)),
    [lambda xp, g, out, x, axes: (g - xp.sum(g * out, axes, True)) / xp.sum(x, axes, True)],
    saves=["out x"],
    fusion=Fusion.ROWS,
)


class Categorical(Parametric):
    """The index of one of k classes, given their weights `probs` (..., k) or the logarithms of those, `logits`.

    Either is normalised when the distribution is made. A logit of -inf rules its class out.

    >>> tg.distributions.Categorical([1.0, 3.0]).log_prob(1).exp()
    Tensor(0.75)
    """

    has_enumerate_support = True
    arg_constraints: ClassVar = {"probs": constraints.simplex, "logits": constraints.real_vector}
    _ranks: ClassVar = {"probs": 1, "logits": 1}

    def __init__(
        self, probs: ArrayLike | None = None, logits: ArrayLike | None = None, validate_args: bool | None = None
    ) -> None:
        name, given = one_given("Categorical", probs=probs, logits=logits)
        batch_shape = self._take(**{name: given})
        x, self._has_logits = self._given[name], probs is None
        if not x.ndim or not x.shape[-1]:
            raise ValueError(f"Categorical: {name} has shape {x.shape}, but needs a last axis with 1 or more classes")
        super().__init__(batch_shape, (), validate_args)
        self._given[name] = apply(LOG_SOFTMAX if self._has_logits else _NORMALIZED, x, (x.ndim - 1,))

    def _validate_parameters(self) -> None:
        apply(_CHECK_ROWS, self._parameters()[0], self._has_logits)

    @property
    def _num_events(self) -> int:
        return self._parameters()[0].shape[-1]

    @property
    def param_shape(self) -> Shape:
        """The shape of `probs` and of `logits`."""
        return (*self._batch_shape, self._num_events)

    @property
    def support(self) -> Constraint:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def probs(self) -> Tensor:
        """The probability of each class."""
        (x,) = self._parameters()
        return self._filled(x.exp() if self._has_logits else x, x.shape[-1:])

    @property
    def logits(self) -> Tensor:
        """The logarithms of `probs`."""
        (x,) = self._parameters()
        return self._filled(x if self._has_logits else apply(LOG_CHANCE, x), x.shape[-1:])

    @property
    def mean(self) -> Tensor:
        """NaN, since classes are not quantities."""
        return full(self._batch_shape, math.nan, **self._like())

    @property
    def variance(self) -> Tensor:
        return self.mean

    @property
    def mode(self) -> Tensor:
        return self._result(self._parameters()[0].argmax(-1))

    def sample(self, sample_shape: ShapeLike = ()) -> Tensor:
        (x,) = self._parameters()
        points = rand(self._extended_shape(sample_shape), dtype=FLOAT64, device=x.device)
        return weighted_indices(x, points, self._has_logits)

    def log_prob(self, value: ArrayLike) -> Tensor:
        (x,), labels = self._parameters(), as_tensor(value)
        self._check_shape(labels.shape)
        if labels.dtype.kind == "f" and self._validate_args:
            require_all(labels % 1 == 0, "Categorical: a value must be the index of a class, but is not a whole number")
        labels = as_tensor(labels, INT64)
        require_range(labels, 0, x.shape[-1] - 1, "Categorical: a value must be the index of a class, but got {}")
        if labels.shape == x.shape[:-1] and x.size <= _MOST_COMPARED:
            picked = apply(_PICK, x, labels)
        else:
            ndim = max(x.ndim, labels.ndim + 1)
            rows = x.reshape((1,) * (ndim - x.ndim) + x.shape)
            labels = labels.reshape((1,) * (ndim - 1 - labels.ndim) + (*labels.shape, 1))
            picked = take_along_axis(rows, labels, -1).squeeze(-1)
        return self._result(picked if self._has_logits else apply(LOG_CHANCE, picked))

    def entropy(self) -> Tensor:
        logs = self.logits
        return apply(_ENTROPY, logs, (logs.ndim - 1,)).squeeze(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return enumerated(arange(self._num_events, device=self._like()["device"]), self._batch_shape, expand)


def _entropy_of_logit(xp: Namespace, x: Array) -> Array:
    size = xp.absolute(x)
    odds = xp.exp(-size)
    return xp.log1p(odds) + times(xp, odds, size) / (1 + odds)


def _slope_by_logit(xp: Namespace, x: Array) -> Array:
    return -times(xp, xp.run(OPS["sigmoid"], x) * xp.run(OPS["sigmoid"], -x), x)


def _slope_by_chance(xp: Namespace, p: Array) -> Array:
    p = xp.where((p == 0) | (p == 1), 0.5, p)
    return xp.log1p(-p) - xp.log(p)


_ENTROPY_OF_LOGIT = Formula("Bernoulli.entropy", _entropy_of_logit, _slope_by_logit)
_ENTROPY_OF_CHANCE = Formula("Bernoulli.entropy", BERNOULLI.entropy, _slope_by_chance)
_LOG_COMPLEMENT = Formula("log1p", lambda xp, p: xp.log1p(-p), lambda xp, p: 1 / xp.where(p == 1, math.inf, p - 1))


class Bernoulli(Parametric):
    """1 with the probability `probs`, or sigmoid(`logits`), and otherwise 0. Logits keep the digits of both ends.

    With `validate_args=False`, `log_prob` takes values between 0 and 1 too, and is minus the binary cross-entropy.
    """

    has_enumerate_support = True
    arg_constraints: ClassVar = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.boolean

    def __init__(
        self, probs: ArrayLike | None = None, logits: ArrayLike | None = None, validate_args: bool | None = None
    ) -> None:
        name, given = one_given("Bernoulli", probs=probs, logits=logits)
        self._has_logits = probs is None
        super().__init__(self._take(**{name: given}), (), validate_args)

    @property
    def param_shape(self) -> Shape:
        """The shape of `probs` and of `logits`."""
        return self._batch_shape

    @property
    def probs(self) -> Tensor:
        """The probability of a 1."""
        (x,) = self._parameters()
        return self._filled(sigmoid(x) if self._has_logits else x)

    @property
    def logits(self) -> Tensor:
        """log(probs / (1 - probs))."""
        (x,) = self._parameters()
        return self._filled(x if self._has_logits else logit(x))

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        probs = self.probs
        return where(probs == 0.5, math.nan, (probs > 0.5).astype(probs.dtype))

    @property
    def variance(self) -> Tensor:
        return self.probs * sigmoid(-self.logits) if self._has_logits else BERNOULLI.variance(None, self.probs)

    def sample(self, sample_shape: ShapeLike = ()) -> Tensor:
        """It compares in float64, so a tiny probability in float32 is drawn as seldom as it should be."""
        with no_grad():
            probs = self.probs
            points = rand(self._extended_shape(sample_shape), dtype=FLOAT64, device=probs.device)
            return (points < probs).astype(probs.dtype)

    def log_prob(self, value: ArrayLike) -> Tensor:
        y, x = self._with_value(value)
        if self._has_logits:
            return self._result(-apply(LOGISTIC_LOSS, x, y))
        is_whole = self._validate_args and not y.requires_grad
        return self._result(BERNOULLI.logpmf(y, x) if is_whole else xlogy(y, x) + xlog1py(1 - y, -x))

    def _logs(self, dtype: DType | None = None) -> tuple[Tensor, Tensor]:
        """The logarithms of the probabilities of 0 and of 1."""
        (x,) = self._parameters(dtype)
        if self._has_logits:
            return -softplus(x), -softplus(-x)
        return _LOG_COMPLEMENT(x), apply(LOG_CHANCE, x)

    def entropy(self) -> Tensor:
        return self._result((_ENTROPY_OF_LOGIT if self._has_logits else _ENTROPY_OF_CHANCE)(*self._parameters()))

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return enumerated(arange(2, **self._like()), self._batch_shape, expand)
