"""What `fit` measures. Each batch gives sums, so that an epoch's figure is that of all its rows as one batch."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import FLOAT64, Array
from tapegrad.backends.arrays.switch import namespace_of
from tapegrad.nn.losses import binary, classes, criteria, distances
from tapegrad.nn.losses.terms import Term, with_terms
from tapegrad.nn.module import Module
from tapegrad.nn.training.accuracy import Counts, count_right, share_right

Metric = Callable[[Any, Tensor], ArrayLike]
"""A function of what the model returned for a batch, and of the targets."""


def as_float64(x: Tensor) -> Array:
    data = x._live()._data
    xp = namespace_of(data)
    return xp.astype(xp.reshape(data, ()) if data.shape else data, FLOAT64)


def ratio(sums: Sequence[float]) -> float:
    """A total over its weight. A figure that is itself a sum has no weight."""
    total, weight = sums
    return total / weight if weight else total


class Measure(NamedTuple):
    sums: Callable[[Any, Tensor, list[Term]], Sequence[Any]]  # from a prediction, its target and the loss's terms
    adds_up: bool = True  # whether the sums for a batch are those for its parts, added
    figure: Callable[[Sequence[float]], float] = ratio
    width: int = 2  # how many sums there are


class Score(NamedTuple):
    """A function's value for one batch."""

    value: Tensor
    weight: int | Tensor | None  # what the value is a mean over; None if it is a sum
    terms: list[Term]

    def sums(self) -> tuple[Any, Any]:
        value, weight = as_float64(self.value), self.weight
        if weight is None:
            return value, 0
        return value * (as_float64(weight) if isinstance(weight, Tensor) else weight), weight


def one_number(name: str, value: Any) -> Tensor:
    if value is None or (tensor := as_tensor(value)).size != 1:
        found = "None" if value is None else f"shape {tensor.shape}"
        raise ValueError(f"fit: {name} must be one number for a batch, but got {found}; return its mean")
    return tensor


def score(name: str, function: Metric, prediction: Any, target: Tensor) -> Score:
    """The value is taken for a mean over the rows, unless it comes from losses of the library that say otherwise."""
    value, terms = with_terms(function, prediction, target)
    weight: int | Tensor | None = len(target)
    if terms and terms[-1].value is value and terms[-1].reduction != "none":
        weight = None if terms[-1].reduction == "sum" else terms[-1].divisor
    elif terms and all(term.reduction == "mean" and isinstance(term.divisor, Tensor) for term in terms):
        weight = terms[0].divisor
    return Score(one_number(name, value), weight, terms)


def is_library_loss(function: Metric) -> bool:
    while isinstance(function, functools.partial):
        function = function.func
    kind = type(function) if isinstance(function, Module) else function
    return any(kind is x for module in (distances, binary, classes, criteria) for x in vars(module).values())


def _absolute_errors(prediction: Tensor, target: Tensor, terms: list[Term]) -> tuple[Tensor, int]:
    return abs(prediction - target.reshape(prediction.shape)).sum(), math.prod(prediction.shape)


def _measure(name: str, function: Metric) -> Measure:
    label = f"the metric {name}"
    return Measure(lambda prediction, y, _: score(label, function, prediction, y).sums(), is_library_loss(function))


def named_metrics(metrics: Any, loss: Metric) -> dict[str, Measure]:
    """The measures that `fit`'s `metrics` asks for: a name, a function, a list of those, or a dict of them."""
    options = {"ignore_index": ignored} if (ignored := getattr(loss, "ignore_index", None)) is not None else {}
    accuracy = Measure(functools.partial(count_right, **options), figure=share_right, width=len(Counts._fields))
    known = {"accuracy": accuracy, "mae": Measure(_absolute_errors)}
    if isinstance(metrics, Mapping):
        pairs = list(metrics.items())
    else:
        listed = [metrics] if isinstance(metrics, str) or callable(metrics) else metrics
        pairs = [(x if isinstance(x, str) else getattr(x, "__name__", type(x).__name__), x) for x in listed]
    named: dict[str, Measure] = {}
    for name, metric in pairs:
        if name in named or name in ("loss", "penalty", "grad_norm", "lr") or name.startswith("val_"):
            raise ValueError(f"fit: the name {name!r} is taken; name the metrics with a dict, as in {{'error': f}}")
        if not (callable(metric) or (isinstance(metric, str) and metric in known)):
            raise ValueError(f"fit: unknown metric {metric!r}; use {', '.join(map(repr, known))} or f(prediction, y)")
        named[name] = _measure(name, metric) if callable(metric) else known[metric]
    return named
