"""Losses. `reduction` is "mean", "sum", or "none" for one loss per element or example."""

from __future__ import annotations

from typing import Any

from tapegrad.autograd.op import OPS, Kind, define
from tapegrad.autograd.operands import as_tensor
from tapegrad.autograd.ops.activations import log_softmax
from tapegrad.autograd.ops.arithmetic import maximum
from tapegrad.autograd.ops.shapes import moveaxis
from tapegrad.autograd.record import apply
from tapegrad.autograd.tensor import Tensor
from tapegrad.backends.dtypes import FLOAT64, INT64, Array
from tapegrad.nn.module import Module


def _check_reduction(caller: str, reduction: str) -> None:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"{caller}: unknown reduction {reduction!r}; use 'mean', 'sum' or 'none'")


def _reduce(caller: str, losses: Tensor, reduction: str) -> Tensor:
    _check_reduction(caller, reduction)
    return losses.mean() if reduction == "mean" else losses.sum() if reduction == "sum" else losses


def _pair(caller: str, input: Any, target: Any) -> tuple[Tensor, Tensor]:
    """A prediction and a target of its shape and dtype. Broadcasting them would train on nonsense."""
    prediction = as_tensor(input)
    prediction = prediction if prediction.dtype.kind == "f" else prediction.astype(FLOAT64)
    wanted = as_tensor(target, prediction.dtype)
    if wanted.shape != prediction.shape:
        lengths = ", ".join(map(str, (-1, *prediction.shape[1:]))) if prediction.shape else "()"
        # Reshaping anything else, such as a transposed target, would pair the wrong elements.
        only_ones_differ = wanted.squeeze().shape == prediction.squeeze().shape
        remedy = f"use target.reshape({lengths})" if only_ones_differ else "give one target for each element"
        raise ValueError(
            f"{caller}: prediction has shape {prediction.shape} but target has shape {wanted.shape}; {remedy}"
        )
    return prediction, wanted


def mse_loss(input: Any, target: Any, *, reduction: str = "mean") -> Tensor:
    """The squared error of two tensors of one shape, averaged over all their elements.

    >>> nn.functional.mse_loss([1.0, 2.0], [1.0, 5.0])
    Tensor(4.5)
    """
    prediction, wanted = _pair("mse_loss", input, target)
    return _reduce("mse_loss", (prediction - wanted).square(), reduction)


LOGISTIC_LOSS = define(
    "logistic_loss",
    lambda xp, z, y: xp.maximum(z, 0) - z * y + xp.log1p(xp.exp(-xp.absolute(z))),
    [lambda xp, g, out, z, y: g * (xp.run(OPS["sigmoid"], z) - y), lambda xp, g, out, z, y: -g * z],
    saves=("z y", "z"),
    kind=Kind.ELEMENTWISE,
)


def binary_cross_entropy_with_logits(input: Any, target: Any, *, reduction: str = "mean") -> Tensor:
    """The cross-entropy of sigmoid(input) against targets from 0 to 1, of the same shape.

    >>> nn.functional.binary_cross_entropy_with_logits([-900.0, 900.0], [1, 1], reduction="none")
    Tensor([900.,   0.])
    """
    name = "binary_cross_entropy_with_logits"
    logits, wanted = _pair(name, input, target)
    message = f"{name}: targets must be from 0 to 1, but one is {{}}; for labels of -1 and 1, use (y + 1) / 2"
    return _reduce(name, apply(LOGISTIC_LOSS, logits, apply(CHECKED_PROBABILITY, wanted, message)), reduction)


CHECKED_PROBABILITY = define(
    "checked_probability",
    lambda xp, y, message: xp.check_range(y, 0, 1, message),
    [lambda xp, g, out, y, message: g],
    kind=Kind.ELEMENTWISE,
)


def _is_label(xp: Any, labels: Array, classes: int) -> Array:
    return xp.reshape(labels, (*labels.shape, 1)) == xp.arange(classes)


def _checked_labels(xp: Any, labels: Array, classes: int, ignore_index: int) -> Array:
    """The labels, with -1 for those to ignore."""
    labels = xp.astype(labels, INT64)
    ignored = labels == ignore_index
    message = (
        f"cross_entropy: label {{}} is out of range for logits with {classes} classes; "
        f"use labels from 0 to {classes - 1}, or give the model more outputs"
    )
    return xp.where(ignored, -1, xp.check_range(xp.where(ignored, 0, labels), 0, classes - 1, message))


CHECKED_LABELS = define("checked_labels", _checked_labels, [None])
PICK_NEGATED = define(
    "pick_negated",
    lambda xp, x, labels: xp.sum(xp.where(_is_label(xp, labels, x.shape[-1]), -x, 0), (x.ndim - 1,), False),
    [
        lambda xp, g, out, x, labels: xp.where(_is_label(xp, labels, x.shape[-1]), xp.reshape(-g, (*g.shape, 1)), 0),
        None,
    ],
    saves=["labels"],
)


def cross_entropy(input: Any, target: Any, *, ignore_index: int = -100, reduction: str = "mean") -> Tensor:
    """-log softmax(input)[target], for logits of shape (batch, classes) and integer labels of shape (batch,).

    More axes may follow the classes, in both. Labels equal to `ignore_index` add nothing and are not
    counted in the mean, which is 0 if all are ignored.

    >>> round(nn.functional.cross_entropy([[0.0, 0.0]], [1]).item(), 4)
    0.6931
    """
    logits, labels = as_tensor(input), as_tensor(target)
    axis = int(logits.ndim > 1)
    if not logits.ndim or labels.shape != (expected := logits.shape[:axis] + logits.shape[axis + 1 :]):
        if labels.shape == logits.shape:
            remedy = f"for one-hot targets use target.argmax(axis={axis})"
        elif labels.shape == logits.shape[:-1]:
            remedy = "the classes go on axis 1, so use logits.reshape(-1, classes) and target.reshape(-1)"
        else:
            remedy = f"give one label for each example, in shape {expected if logits.ndim else ()}"
        raise ValueError(
            f"cross_entropy: logits have shape {logits.shape} but labels have shape {labels.shape}; {remedy}"
        )
    if labels.dtype.kind == "f":
        raise TypeError(f"cross_entropy: labels must be integers, but got {labels.dtype}; use target.astype('int64')")
    _check_reduction("cross_entropy", reduction)
    labels = apply(CHECKED_LABELS, labels, logits.shape[axis], ignore_index)
    losses = apply(PICK_NEGATED, log_softmax(moveaxis(logits, 1, -1) if logits.ndim > 2 else logits), labels)
    if reduction != "mean":
        return _reduce("cross_entropy", losses, reduction)
    return losses.sum() / maximum((labels >= 0).sum(), 1).astype(losses.dtype)


class _Loss(Module):
    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__()
        _check_reduction(type(self).__name__, reduction)
        self.reduction = reduction


class MSELoss(_Loss):
    """`mse_loss` as a module."""

    def forward(self, input: Any, target: Any) -> Tensor:
        return mse_loss(input, target, reduction=self.reduction)


class BCEWithLogitsLoss(_Loss):
    """`binary_cross_entropy_with_logits` as a module."""

    def forward(self, input: Any, target: Any) -> Tensor:
        return binary_cross_entropy_with_logits(input, target, reduction=self.reduction)


class CrossEntropyLoss(_Loss):
    """`cross_entropy` as a module."""

    def __init__(self, *, ignore_index: int = -100, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.ignore_index = ignore_index

    def forward(self, input: Any, target: Any) -> Tensor:
        return cross_entropy(input, target, ignore_index=self.ignore_index, reduction=self.reduction)
