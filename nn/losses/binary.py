"""Cross-entropy where each element is a question of yes or no, from probabilities or from logits."""

from __future__ import annotations

from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.entry import RELEASED, Entry
from tapegrad.autograd.core.op import OPS, Kind, define
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.activations import softplus
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.settings import broadcasts_to
from tapegrad.autograd.recording.attachments import levels_of
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.originals import converted_from
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.arrays.dtypes import FLOAT32, FLOAT64, NUMPY_TYPES, Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.switch import namespace_of
from tapegrad.backends.eager.thresholds import Fusion
from tapegrad.nn.checks import CHECKED_RANGE
from tapegrad.nn.losses.distances import as_pair
from tapegrad.nn.losses.reducing import reduce, reduce_op


def _binary_pair(caller: str, input: ArrayLike, target: ArrayLike) -> tuple[Tensor, Tensor]:
    prediction, wanted = as_pair(caller, input, target)
    message = f"{caller}: targets must be from 0 to 1, but one is {{}}; for labels of -1 and 1, use (y + 1) / 2"
    return prediction, converted_from(wanted, apply(CHECKED_RANGE, wanted, 0, 1, message))


def _factor(caller: str, name: str, weight: ArrayLike, losses: Tensor) -> Tensor:
    """A weight that scales the losses without making more of them."""
    factor = as_tensor(weight, losses.dtype)
    if not broadcasts_to(factor.shape, losses.shape):
        raise ValueError(
            f"{caller}: {name} has shape {factor.shape} but the prediction has shape {losses.shape}; "
            "give it that shape, or one that broadcasts to it"
        )
    return factor


def _floored_log(xp: Namespace, p: Array) -> Array:
    return xp.where(p > 0, xp.log(xp.where(p > 0, p, 1)), -100)


def _by_probability(xp: Namespace, g: Array, out: Array, p: Array, y: Array) -> Array:
    variance = p * (1 - p)
    return g * (p - y) / xp.where(variance > 0, variance, 1e-12)  # at 0 and 1 it is finite, as the loss is


BINARY_LOSS = define(
    "binary_loss",
    lambda xp, p, y: (y - 1) * _floored_log(xp, 1 - p) - y * _floored_log(xp, p),
    [
        _by_probability,
        lambda xp, g, out, p, y: g * (_floored_log(xp, 1 - p) - _floored_log(xp, p)),
    ],
    saves=("p y", "p"),
    kind=Kind.ELEMENTWISE,
    fusion=Fusion.MANY_PASSES,
)


_LEAST = {dtype: float(np.finfo(dtype).tiny / np.finfo(dtype).eps) for dtype in (FLOAT32, FLOAT64)}


def _is_saturated(p: Any) -> Any:
    """Whether the loss's slope by `p` is near overflow, or the slope of the sigmoid that gave `p` is 0."""
    return (p < _LEAST[p.dtype]) | (p == 1)


def _saturated_logits(p: Tensor) -> Tensor | None:
    """If `p` comes from a sigmoid that may be saturated: zeros, whose gradient goes to that sigmoid's input."""
    entry, data = (p := p._live())._entry, p._data
    if entry is None or entry.op is None or not data.size:
        return None
    if type(data) in NUMPY_TYPES and data.item(data.argmin()) >= _LEAST[data.dtype] and data.item(data.argmax()) < 1:
        return None
    return _logits_behind(entry, namespace_of(data))


def _logits_behind(entry: Entry | None, xp: Namespace, reach: int = 16) -> Tensor | None:
    """Goes back to the sigmoids through ops that only move elements, and repeats those ops on the zeros."""
    if entry is None or entry.op is None or entry.state == RELEASED or not reach:
        return None
    if entry.op is OPS["sigmoid"]:
        levels = levels_of(entry)
        zeros = xp.full((*(level.size for level in levels), *entry.shape), 0, entry.dtype)
        return wrap(Batched(zeros, levels) if levels else zeros, entry.parents[0])
    if entry.op.name not in ("astype", "concatenate", "getitem", "reshape", "stack", "transpose"):
        return None
    parts = [_logits_behind(parent, xp, reach - 1) for parent in entry.parents]
    return None if any(part is None for part in parts) else apply(entry.op, *parts, *entry.args[len(parts) :])


def _losses_through_sigmoid(p: Tensor, y: Tensor, logits: Tensor) -> Tensor:
    """The slope by a logit is p - y. Where the chain rule would make it ∞ · 0, it goes straight to the logit."""
    is_saturated = _is_saturated(p)
    losses = apply(BINARY_LOSS, where(is_saturated & (p > 0) & (p < 1), p.detach(), p), y)
    return losses + logits * where(is_saturated, p - y, 0)


def binary_cross_entropy(
    input: ArrayLike, target: ArrayLike, weight: ArrayLike | None = None, *, reduction: str = "mean"
) -> Tensor:
    """The cross-entropy of probabilities against targets from 0 to 1, of the same shape. log 0 counts as -100."""
    name = "binary_cross_entropy"
    given, wanted = _binary_pair(name, input, target)
    message = f"{name}: predictions must be from 0 to 1, but one is {{}}; for logits use {name}_with_logits"
    predicted = apply(CHECKED_RANGE, given, 0, 1, message)
    if (logits := _saturated_logits(given)) is not None:
        losses = _losses_through_sigmoid(predicted, wanted, logits)
    elif weight is None:
        return reduce_op(name, BINARY_LOSS, reduction, predicted, wanted)
    else:
        losses = apply(BINARY_LOSS, predicted, wanted)
    return reduce(name, losses if weight is None else losses * _factor(name, "weight", weight, wanted), reduction)


LOGISTIC_LOSS = define(
    "logistic_loss",
    lambda xp, z, y: xp.maximum(z, 0) - z * y + xp.log1p(xp.exp(-xp.absolute(z))),
    [lambda xp, g, out, z, y: g * (xp.run(OPS["sigmoid"], z) - y), lambda xp, g, out, z, y: -g * z],
    saves=("z y", "z"),
    kind=Kind.ELEMENTWISE,
    fusion=Fusion.MANY_PASSES,
)


def binary_cross_entropy_with_logits(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    reduction: str = "mean",
    pos_weight: ArrayLike | None = None,
) -> Tensor:
    """The cross-entropy of sigmoid(input) against targets from 0 to 1, of the same shape.

    `weight` scales each loss, and `pos_weight` only its part for the positive class. Both broadcast.

    >>> nn.functional.binary_cross_entropy_with_logits([-900.0, 900.0], [1, 1], reduction="none")
    Tensor([900.,   0.])
    """
    name = "binary_cross_entropy_with_logits"
    logits, wanted = _binary_pair(name, input, target)
    if weight is None and pos_weight is None:
        return reduce_op(name, LOGISTIC_LOSS, reduction, logits, wanted)
    losses = apply(LOGISTIC_LOSS, logits, wanted)
    if pos_weight is not None:
        losses = losses + (_factor(name, "pos_weight", pos_weight, losses) - 1) * wanted * softplus(-logits)
    return reduce(name, losses if weight is None else losses * _factor(name, "weight", weight, losses), reduction)
