"""Losses over classes. `reduction` is "mean", "sum", or "none" for each example's loss."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import current_context
from tapegrad.autograd.core.op import Op, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.activations import LOG_SOFTMAX, SOFTMAX, log_softmax
from tapegrad.autograd.ops.logic import isinf, where
from tapegrad.autograd.ops.shapes import moveaxis, reshaped
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.originals import converted_from
from tapegrad.backends.arrays.dtypes import INT64, Array, Shape
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.eager.thresholds import Fusion
from tapegrad.nn.checks import CHECKED_RANGE, as_features, check_fraction
from tapegrad.nn.losses.distances import as_pair
from tapegrad.nn.losses.reducing import KL_REDUCTIONS, check_reduction, mean_of, reduce, reduced, reported
from tapegrad.nn.losses.terms import LISTENER, Term
from tapegrad.nn.parallel import ranks
from tapegrad.nn.parallel.collectives import weighted_among_ranks


def _expectation(probabilities: Tensor, logs: Tensor) -> Tensor:
    """probabilities · logs, in which 0 · ∞ is 0, since a model may rule out a class that never occurs."""
    return probabilities * where((probabilities == 0) & isinf(logs), 0, logs)


def kl_div(input: ArrayLike, target: ArrayLike, *, reduction: str = "mean", log_target: bool = False) -> Tensor:
    """target · (log target - input), for log-probabilities `input` and probabilities `target` of one shape.

    The divergence per example is `reduction="batchmean"`. As in PyTorch, "mean" also divides by the classes.

    >>> round(nn.functional.kl_div(np.log([[0.5, 0.5]]), [[1, 0]], reduction="batchmean").item(), 4)
    0.6931
    """
    check_reduction("kl_div", reduction, KL_REDUCTIONS)
    logs, wanted = as_pair("kl_div", input, target)
    if log_target:
        wanted, wanted_logs = wanted.exp(), wanted
    else:
        message = "kl_div: targets must be probabilities, but one is {}; for their logarithms pass log_target=True"
        wanted = apply(CHECKED_RANGE, wanted, 0, math.inf, message)
        wanted_logs = where(wanted > 0, wanted, 1).log()
    losses = _expectation(wanted, where(wanted > 0, wanted_logs, 0) - logs)
    if reduction == "batchmean":
        examples = losses.shape[0] if losses.ndim else 1
        return reported("kl_div", reduction, losses.sum() / examples, examples)
    return reduce("kl_div", losses, reduction)


class _BadLabel(NamedTuple):
    """A message that is put together when it is needed, since the number of classes may be unknown until then."""

    caller: str
    classes: int

    def format(self, label: int) -> str:
        return (
            f"{self.caller}: label {label} is out of range for logits with {self.classes} classes; "
            f"use labels from 0 to {self.classes - 1}, or give the model more outputs"
        )


def _checked_labels(xp: Namespace, labels: Array, classes: int, ignore_index: int, caller: str) -> Array:
    """The labels on a new last axis. Those to ignore are negative."""
    labels = xp.reshape(xp.astype(labels, INT64), (*labels.shape, 1))
    if not xp.is_known_within(labels, 0, classes - 1):
        xp.check_range(labels * (labels != ignore_index), 0, classes - 1, _BadLabel(caller, classes))
    return labels if ignore_index < 0 else xp.where(labels == ignore_index, -1, labels)


def _pick(xp: Namespace, logs: Array, labels: Array, axes: Shape) -> Array:
    return xp.sum(xp.where(labels == xp.arange(logs.shape[-1]), -logs, 0), axes, True)


def _to_picked(xp: Namespace, g: Array, out: Array, logs: Array, labels: Array, axes: Shape) -> Array:
    return xp.where(labels == xp.arange(logs.shape[-1]), -g, 0)


def _to_logits(xp: Namespace, g: Array, out: Array, logits: Array, labels: Array, axes: Shape) -> Array:
    by_logs = _to_picked(xp, g, out, logits, labels, axes)
    return by_logs + xp.run(SOFTMAX, logits, axes) * xp.where(labels >= 0, g, 0)


def _count_labelled(xp: Namespace, like: Array, scores: Array, labels: Array, *settings: Any) -> Array:
    count = xp.sum(labels >= 0, tuple(range(labels.ndim)), False)
    return xp.astype(count + (count == 0), like.dtype)


CHECKED_LABELS = define("checked_labels", _checked_labels, [None])
PICK_NEGATED = define("pick_negated", _pick, [_to_picked, None], saves=["labels"], fusion=Fusion.FEATURES)
CROSS_ENTROPY = define(
    "cross_entropy",
    lambda xp, logits, labels, axes: _pick(xp, xp.run(LOG_SOFTMAX, logits, axes), labels, axes),
    [_to_logits, None],
    saves=["logits labels"],
    fusion=Fusion.FEATURES,
)


def _classes_last(caller: str, input: ArrayLike, weight: Any) -> tuple[Tensor, Tensor | None]:
    """The scores with their classes on the last axis, and a weight for each class if there are any."""
    scores = as_features(input)
    if not (ndim := scores._data.ndim):
        raise ValueError(f"{caller}: expected logits of shape (batch, classes), but got a scalar")
    scores = moveaxis(scores, 1, -1) if ndim > 2 else scores
    if weight is not None and (weight := as_tensor(weight, scores.dtype)).shape != scores.shape[-1:]:
        raise ValueError(
            f"{caller}: weight has shape {weight.shape} but there are {scores.shape[-1]} classes; give one for each"
        )
    return scores, weight


def _check_labels(caller: str, shape: Shape, labels: Tensor) -> None:
    axis = int(len(shape) > 1)
    if labels.shape != (expected := shape[:axis] + shape[axis + 1 :]):
        if labels.shape == shape:
            remedy = f"for one-hot targets use target.argmax(axis={axis})"
        elif labels.shape == shape[:-1]:
            remedy = "the classes go on axis 1, so use logits.reshape(-1, classes) and target.reshape(-1)"
        else:
            remedy = f"give one label for each example, in shape {expected}"
        raise ValueError(f"{caller}: logits have shape {shape} but labels have shape {labels.shape}; {remedy}")
    if labels.dtype.kind == "f":
        raise TypeError(f"{caller}: labels must be integers, but got {labels.dtype}; use target.astype('int64')")


def _label_loss(
    caller: str,
    op: Op,
    scores: Tensor,
    labels: Tensor,
    weight: Tensor | None,
    ignore: int,
    reduction: str,
    smoothing: float = 0,
) -> Tensor:
    """The loss for integer labels, reduced. `op` gives each example's loss from its scores."""
    if not hasattr(ignore, "__index__"):
        raise TypeError(f"{caller}: ignore_index must be an int, but got {ignore!r}; leave it at -100 to ignore none")
    labels = converted_from(labels, apply(CHECKED_LABELS, labels, scores._data.shape[-1], ignore, caller))
    value = _by_labels(caller, op, scores, labels, weight, reduction, smoothing)
    if (listener := LISTENER.get()) is not None:
        listener(Term(caller, reduction, value, _total_weight(labels, weight, value), scores, labels))
    elif ranks.shares_a_loop() and reduction == "mean" and not current_context().levels:
        return weighted_among_ranks(value, _total_weight(labels, weight, value))
    return value


def _label_weights(labels: Tensor, weight: Tensor) -> Tensor:
    return where(labels >= 0, weight[labels.maximum(0)], 0)


def _total_weight(labels: Tensor, weight: Tensor | None, like: Tensor) -> Tensor:
    return (labels >= 0).sum().astype(like.dtype) if weight is None else _label_weights(labels, weight).sum()


def _by_labels(
    caller: str, op: Op, scores: Tensor, labels: Tensor, weight: Tensor | None, reduction: str, smoothing: float
) -> Tensor:
    shape = scores._data.shape
    classes = shape[-1]
    args = scores, labels, (len(shape) - 1,)
    if reduction == "mean" and weight is None and not smoothing:
        return apply(mean_of(op, _count_labelled), *args)
    losses = apply(op, *args)
    if weight is not None:
        losses = _expectation(_label_weights(labels, weight), losses)
    if smoothing:
        logs = log_softmax(scores)
        uniform = (logs if weight is None else _expectation(weight, logs)).sum(-1, keepdims=True)
        losses = (1 - smoothing) * losses - smoothing / classes * where(labels >= 0, uniform, 0)
    if reduction != "mean":
        return reduced(caller, reshaped(losses, shape[:-1]), reduction)
    total = _total_weight(labels, weight, losses)
    return losses.sum() / where(total == 0, 1, total)


def _soft_loss(
    logs: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, reduction: str, smoothing: float
) -> Tensor:
    classes = logs.shape[-1]
    if classes == 1:
        raise ValueError(
            "cross_entropy: with a single class the loss is always 0; "
            "for one logit per example use binary_cross_entropy_with_logits"
        )
    if ignore_index >= 0:
        raise ValueError("cross_entropy: ignore_index needs integer labels; to skip an example, make its targets all 0")
    message = "cross_entropy: float targets must be probabilities, but one is {}; for labels use .astype('int64')"
    wanted, _ = _classes_last("cross_entropy", as_tensor(target, logs.dtype), None)
    wanted = apply(CHECKED_RANGE, wanted, 0, 1.001, message)  # a mixture of ones may round to just above 1
    smooth = wanted * (1 - smoothing) + smoothing / classes if smoothing else wanted
    losses = -_expectation(smooth if weight is None else smooth * weight, logs).sum(-1)
    return reduce("cross_entropy", losses, reduction, logs, wanted)


def nll_loss(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """-input[target]: `cross_entropy` for integer labels and an input that has been through `log_softmax`."""
    given, labels = as_tensor(input), as_tensor(target)
    logs, weight = _classes_last("nll_loss", given, weight)
    _check_labels("nll_loss", given.shape, labels)
    return _label_loss("nll_loss", PICK_NEGATED, logs, labels, weight, ignore_index, reduction)


def cross_entropy(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """-log softmax(input)[target], for logits of shape (batch, classes) and integer labels of shape (batch,).

    More axes may follow the classes, in both. Labels equal to `ignore_index` add nothing and are not
    counted in the mean, which is 0 if all are ignored. With a `weight` for each class, the mean is over the
    labels' weights. A float target of the logits' shape holds probabilities, and its mean is over the examples.

    >>> round(nn.functional.cross_entropy([[0.0, 0.0]], [1]).item(), 4)
    0.6931
    """
    name, given, target = "cross_entropy", as_tensor(input), as_tensor(target)
    check_fraction(name, "label_smoothing", label_smoothing)
    smoothing = float(label_smoothing)
    logits, weight = _classes_last(name, given, weight)
    if target.dtype.kind == "f" and target.shape == given.shape:
        return _soft_loss(log_softmax(logits), target, weight, ignore_index, reduction, smoothing)
    _check_labels(name, given.shape, target)
    return _label_loss(name, CROSS_ENTROPY, logits, target, weight, ignore_index, reduction, smoothing)
