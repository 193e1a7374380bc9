"""Losses. `reduction` is "mean", "sum", or "none" for one loss per element or example."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tapegrad.autograd.op import OPS, Kind, Op, Rule, broadcast_problem, define
from tapegrad.autograd.operands import as_tensor
from tapegrad.autograd.ops.activations import LOG_SOFTMAX, SOFTMAX, log_softmax, softplus
from tapegrad.autograd.ops.logic import isinf, where
from tapegrad.autograd.ops.shapes import moveaxis, reshaped
from tapegrad.autograd.record import apply
from tapegrad.autograd.tensor import Tensor
from tapegrad.backends.dtypes import INT64, Array, Shape
from tapegrad.backends.fused import fused
from tapegrad.backends.fused.fusion import Fusion
from tapegrad.backends.namespace import NUMPY
from tapegrad.nn.checks import CHECKED_RANGE, as_features, check_fraction

REDUCTIONS: tuple[str, ...] = ("mean", "sum", "none")
KL_REDUCTIONS = ("batchmean", *REDUCTIONS)


def check_reduction(caller: str, reduction: str, known: tuple[str, ...] = REDUCTIONS) -> None:
    if reduction not in known:
        raise ValueError(f"{caller}: unknown reduction {reduction!r}; use one of {list(known)}")


def _reduce(caller: str, losses: Tensor, reduction: str) -> Tensor:
    check_reduction(caller, reduction)
    return losses.mean() if reduction == "mean" else losses.sum() if reduction == "sum" else losses


def _count_elements(xp: Any, like: Array, *args: Any) -> int:
    return math.prod(like.shape)


@functools.cache
def _mean_of(op: Op, count: Callable[..., Any] = _count_elements) -> Op:
    """An op's sum over `count(xp, an operand, *its arguments)`, as one op. Its rules may not read its result."""

    def forward(xp: Any, *args: Any) -> Array:
        losses = xp.run(op, *args)
        return xp.sum(losses, tuple(range(losses.ndim)), False) / count(xp, losses, *args)

    def rule(place: int, each: Rule, xp: Any, g: Array, out: Array, *args: Any) -> Array:
        g = g / count(xp, args[place], *args)
        if xp is NUMPY and math.prod(args[place].shape) >= op.least_fused:
            return fused(each, (g, None, *args), op.row_axes)
        return each(xp, g, None, *args)

    rules = [each and functools.partial(rule, place, each) for place, each in enumerate(op.rules)]
    mean = Op(f"mean_{op.name}", forward, rules)
    mean.needs = op.needs
    return mean


def _losses(caller: str, op: Op, reduction: str, *args: Any) -> Tensor:
    """An elementwise op, reduced."""
    return apply(_mean_of(op), *args) if reduction == "mean" else _reduce(caller, apply(op, *args), reduction)


def _pair(caller: str, input: Any, target: Any) -> tuple[Tensor, Tensor]:
    """A prediction and a target of its shape and dtype. Broadcasting them would train on nonsense."""
    prediction = as_features(input)
    wanted = as_tensor(target, prediction._data.dtype)
    if wanted._data.shape != prediction._data.shape:
        lengths = ", ".join(map(str, (-1, *prediction.shape[1:]))) if prediction.shape else "()"
        # Reshaping anything else, such as a transposed target, would pair the wrong elements.
        only_ones_differ = wanted.squeeze().shape == prediction.squeeze().shape
        remedy = f"use target.reshape({lengths})" if only_ones_differ else "give one target for each element"
        raise ValueError(
            f"{caller}: prediction has shape {prediction.shape} but target has shape {wanted.shape}; {remedy}"
        )
    return prediction, wanted


SQUARED_ERROR = define(
    "squared_error",
    lambda xp, a, b: (error := a - b) * error,
    [lambda xp, g, out, a, b: (a - b) * (2 * g), lambda xp, g, out, a, b: (b - a) * (2 * g)],
    saves=("a b", "a b"),
    kind=Kind.ELEMENTWISE,
)


def mse_loss(input: Any, target: Any, *, reduction: str = "mean") -> Tensor:
    """The squared error of two tensors of one shape, averaged over all their elements.

    >>> nn.functional.mse_loss([1.0, 2.0], [1.0, 5.0])
    Tensor(4.5)
    """
    return _losses("mse_loss", SQUARED_ERROR, reduction, *_pair("mse_loss", input, target))


def l1_loss(input: Any, target: Any, *, reduction: str = "mean") -> Tensor:
    """The absolute error of two tensors of one shape."""
    prediction, wanted = _pair("l1_loss", input, target)
    return _losses("l1_loss", OPS["absolute"], reduction, prediction - wanted)


def _clipped(xp: Any, error: Array, delta: float) -> Array:
    return xp.minimum(xp.maximum(error, -delta), delta)


def _huber(xp: Any, error: Array, delta: float) -> Array:
    slope = _clipped(xp, error, delta)
    return slope * (error - 0.5 * slope)


HUBER = define(
    "huber", _huber, [lambda xp, g, out, error, delta: g * _clipped(xp, error, delta)], ["error"], Kind.ELEMENTWISE
)


def huber_loss(input: Any, target: Any, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Half the squared error up to an error of `delta`, and a straight line beyond it.

    >>> nn.functional.huber_loss([0.5, 3.0], [0, 0], "none")
    Tensor([0.125, 2.5  ])
    """
    prediction, wanted = _pair("huber_loss", input, target)
    if not delta > 0:
        raise ValueError(f"huber_loss: delta must be above 0, but got {delta}; for the absolute error use l1_loss")
    return _losses("huber_loss", HUBER, reduction, prediction - wanted, float(delta))


def smooth_l1_loss(input: Any, target: Any, *, reduction: str = "mean", beta: float = 1.0) -> Tensor:
    """`huber_loss` with delta = beta, over beta. So its slope for large errors is 1."""
    prediction, wanted = _pair("smooth_l1_loss", input, target)
    if not beta >= 0:
        raise ValueError(f"smooth_l1_loss: beta must be at least 0, but got {beta}")
    error = prediction - wanted
    return _reduce("smooth_l1_loss", apply(HUBER, error, float(beta)) / float(beta) if beta else abs(error), reduction)


def _binary_pair(caller: str, input: Any, target: Any) -> tuple[Tensor, Tensor]:
    prediction, wanted = _pair(caller, input, target)
    message = f"{caller}: targets must be from 0 to 1, but one is {{}}; for labels of -1 and 1, use (y + 1) / 2"
    return prediction, apply(CHECKED_RANGE, wanted, 0, 1, message)


def _factor(caller: str, name: str, weight: Any, losses: Tensor) -> Tensor:
    """A weight that scales the losses without making more of them."""
    factor = as_tensor(weight, losses.dtype)
    if broadcast_problem(factor.shape, losses.shape) or np.broadcast_shapes(factor.shape, losses.shape) != losses.shape:
        raise ValueError(
            f"{caller}: {name} has shape {factor.shape} but the prediction has shape {losses.shape}; "
            "give it that shape, or one that broadcasts to it"
        )
    return factor


def _floored_log(xp: Any, p: Array) -> Array:
    return xp.where(p > 0, xp.maximum(xp.log(xp.where(p > 0, p, 1)), -100), -100)


BINARY_LOSS = define(
    "binary_loss",
    lambda xp, p, y: (y - 1) * _floored_log(xp, 1 - p) - y * _floored_log(xp, p),
    [
        lambda xp, g, out, p, y: g * (p - y) / xp.maximum(p * (1 - p), 1e-12),
        lambda xp, g, out, p, y: g * (_floored_log(xp, 1 - p) - _floored_log(xp, p)),
    ],
    saves=("p y", "p"),
    kind=Kind.ELEMENTWISE,
    fusion=Fusion.MANY_PASSES,
)


def binary_cross_entropy(input: Any, target: Any, weight: Any = None, *, reduction: str = "mean") -> Tensor:
    """The cross-entropy of probabilities against targets from 0 to 1, of the same shape. Logarithms stop at -100."""
    name = "binary_cross_entropy"
    predicted, wanted = _binary_pair(name, input, target)
    message = f"{name}: predictions must be from 0 to 1, but one is {{}}; for logits use {name}_with_logits"
    predicted = apply(CHECKED_RANGE, predicted, 0, 1, message)
    if weight is None:
        return _losses(name, BINARY_LOSS, reduction, predicted, wanted)
    return _reduce(name, apply(BINARY_LOSS, predicted, wanted) * _factor(name, "weight", weight, wanted), reduction)


LOGISTIC_LOSS = define(
    "logistic_loss",
    lambda xp, z, y: xp.maximum(z, 0) - z * y + xp.log1p(xp.exp(-xp.absolute(z))),
    [lambda xp, g, out, z, y: g * (xp.run(OPS["sigmoid"], z) - y), lambda xp, g, out, z, y: -g * z],
    saves=("z y", "z"),
    kind=Kind.ELEMENTWISE,
    fusion=Fusion.MANY_PASSES,
)


def binary_cross_entropy_with_logits(
    input: Any, target: Any, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
) -> Tensor:
    """The cross-entropy of sigmoid(input) against targets from 0 to 1, of the same shape.

    `weight` scales each loss, and `pos_weight` only its part for the positive class. Both broadcast.

    >>> nn.functional.binary_cross_entropy_with_logits([-900.0, 900.0], [1, 1], reduction="none")
    Tensor([900.,   0.])
    """
    name = "binary_cross_entropy_with_logits"
    logits, wanted = _binary_pair(name, input, target)
    if weight is None and pos_weight is None:
        return _losses(name, LOGISTIC_LOSS, reduction, logits, wanted)
    losses = apply(LOGISTIC_LOSS, logits, wanted)
    if pos_weight is not None:
        losses = losses + (_factor(name, "pos_weight", pos_weight, losses) - 1) * wanted * softplus(-logits)
    return _reduce(name, losses if weight is None else losses * _factor(name, "weight", weight, losses), reduction)


def _expectation(probabilities: Tensor, logs: Tensor) -> Tensor:
    """Their product, in which 0 · ∞ is 0: a class that never occurs may be ruled out."""
    return probabilities * where((probabilities == 0) & isinf(logs), 0, logs)


def kl_div(input: Any, target: Any, *, reduction: str = "mean", log_target: bool = False) -> Tensor:
    """target · (log target - input), for log-probabilities `input` and probabilities `target` of one shape.

    The divergence per example is `reduction="batchmean"`. As in PyTorch, "mean" also divides by the classes.

    >>> round(nn.functional.kl_div(np.log([[0.5, 0.5]]), [[1, 0]], reduction="batchmean").item(), 4)
    0.6931
    """
    check_reduction("kl_div", reduction, KL_REDUCTIONS)
    logs, wanted = _pair("kl_div", input, target)
    if log_target:
        wanted, wanted_logs = wanted.exp(), wanted
    else:
        message = "kl_div: targets must be probabilities, but one is {}; for their logarithms pass log_target=True"
        wanted = apply(CHECKED_RANGE, wanted, 0, math.inf, message)
        wanted_logs = where(wanted > 0, wanted, 1).log()
    losses = _expectation(wanted, where(wanted > 0, wanted_logs, 0) - logs)
    if reduction == "batchmean":
        return losses.sum() / (len(losses) if losses.ndim else 1)
    return _reduce("kl_div", losses, reduction)


def _checked_labels(xp: Any, labels: Array, classes: int, ignore_index: int, caller: str) -> Array:
    """The labels on a new last axis. Those to ignore are negative."""
    labels = xp.reshape(xp.astype(labels, INT64), (*labels.shape, 1))
    message = (
        f"{caller}: label {{}} is out of range for logits with {classes} classes; "
        f"use labels from 0 to {classes - 1}, or give the model more outputs"
    )
    xp.check_range(labels * (labels != ignore_index), 0, classes - 1, message)
    return labels if ignore_index < 0 else xp.where(labels == ignore_index, -1, labels)


def _pick(xp: Any, logs: Array, labels: Array, axes: Shape, classes: int) -> Array:
    return xp.sum(xp.where(labels == xp.arange(classes), -logs, 0), axes, True)


def _to_picked(xp: Any, g: Array, out: Array, logs: Array, labels: Array, axes: Shape, classes: int) -> Array:
    return xp.where(labels == xp.arange(classes), -g, 0)


def _to_logits(xp: Any, g: Array, out: Array, logits: Array, labels: Array, axes: Shape, classes: int) -> Array:
    by_logs = _to_picked(xp, g, out, logits, labels, axes, classes)
    return by_logs + xp.run(SOFTMAX, logits, axes) * xp.where(labels >= 0, g, 0)


def _count_labelled(xp: Any, like: Array, scores: Array, labels: Array, *settings: Any) -> Array:
    count = xp.sum(labels >= 0, tuple(range(labels.ndim)), False)
    return xp.astype(count + (count == 0), like.dtype)


CHECKED_LABELS = define("checked_labels", _checked_labels, [None])
PICK_NEGATED = define("pick_negated", _pick, [_to_picked, None], saves=["labels"], fusion=Fusion.FEATURES)
CROSS_ENTROPY = define(
    "cross_entropy",
    lambda xp, logits, labels, axes, classes: _pick(xp, xp.run(LOG_SOFTMAX, logits, axes), labels, axes, classes),
    [_to_logits, None],
    saves=["logits labels"],
    fusion=Fusion.FEATURES,
)


def _classes_last(caller: str, input: Any, weight: Any) -> tuple[Tensor, Tensor | None]:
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
    caller: str, op: Op, scores: Tensor, labels: Tensor, weight: Any, ignore: int, reduction: str, smoothing: float = 0
) -> Tensor:
    """`op` gives each example's loss from its scores."""
    shape = scores._data.shape
    classes = shape[-1]
    labels = apply(CHECKED_LABELS, labels, classes, ignore, caller)
    args = scores, labels, (len(shape) - 1,), classes
    if reduction == "mean" and weight is None and not smoothing:
        return apply(_mean_of(op, _count_labelled), *args)
    losses = apply(op, *args)
    if weight is not None:
        counts = where(labels >= 0, weight[labels.maximum(0)], 0)
        losses = _expectation(counts, losses)
    if smoothing:
        logs = log_softmax(scores)
        uniform = (logs if weight is None else _expectation(weight, logs)).sum(-1, keepdims=True)
        losses = (1 - smoothing) * losses - smoothing / classes * where(labels >= 0, uniform, 0)
    if reduction != "mean":
        return _reduce(caller, reshaped(losses, shape[:-1]), reduction)
    total = (labels >= 0).sum().astype(losses.dtype) if weight is None else counts.sum()
    return losses.sum() / where(total == 0, 1, total)


def _soft_loss(logs: Tensor, target: Tensor, weight: Any, ignore_index: int, smoothing: float) -> Tensor:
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
    wanted = wanted * (1 - smoothing) + smoothing / classes if smoothing else wanted
    return -_expectation(wanted if weight is None else wanted * weight, logs).sum(-1)


def nll_loss(
    input: Any, target: Any, weight: Any = None, *, ignore_index: int = -100, reduction: str = "mean"
) -> Tensor:
    """-input[target]: `cross_entropy` for integer labels and an input that has been through `log_softmax`."""
    given, labels = as_tensor(input), as_tensor(target)
    logs, weight = _classes_last("nll_loss", given, weight)
    _check_labels("nll_loss", given.shape, labels)
    return _label_loss("nll_loss", PICK_NEGATED, logs, labels, weight, ignore_index, reduction)


def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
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
        return _reduce(name, _soft_loss(log_softmax(logits), target, weight, ignore_index, smoothing), reduction)
    _check_labels(name, given.shape, target)
    return _label_loss(name, CROSS_ENTROPY, logits, target, weight, ignore_index, reduction, smoothing)
