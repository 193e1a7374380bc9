"""Accuracy, which takes from the loss what the predictions and the targets mean.

A loss of the user's own does not say. Then each reading is counted, and the whole epoch's values choose between them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.shapes import moveaxis
from tapegrad.nn.losses.terms import Term

_PADDING = -100
_DISTANCES = {"mse_loss", "l1_loss", "huber_loss", "smooth_l1_loss"}
_BINARY = {"binary_cross_entropy", "binary_cross_entropy_with_logits"}


class Counts(NamedTuple):
    """The counts from which accuracy is computed: tensors for one batch, or numbers for an epoch."""

    right_classes: Any = 0  # where the outputs choose one of several classes
    examples: Any = 0
    right_by_sign: Any = 0  # where each output answers yes or no
    right_by_half: Any = 0
    answers: Any = 0
    signs_of_logits: Any = 0  # values that show that the boundary is at 0, and not at a half
    signs_of_many_labels: Any = 0  # examples that are in several classes


def _by_labels(scores: Tensor, labels: Tensor, ignore_index: int = _PADDING) -> Counts:
    counts = (labels >= 0) & (labels != ignore_index)
    return Counts(((scores.argmax(axis=-1) == labels) & counts).sum(), counts.sum())


def _by_probabilities(scores: Tensor, wanted: Tensor) -> Counts:
    counts = (wanted != 0).any(axis=-1)
    return Counts(((scores.argmax(axis=-1) == wanted.argmax(axis=-1)) & counts).sum(), counts.sum())


def _by_answers(outputs: Tensor, target: Tensor, losses: set[str], ignore_index: int) -> Counts:
    counts, is_yes = target != ignore_index, target > 0.5
    by_sign, by_half = ((((outputs > boundary) == is_yes) & counts).sum() for boundary in (0, 0.5))
    signs: Any = 1
    if "binary_cross_entropy_with_logits" not in losses:
        signs = ((target < 0) & counts).sum()  # labels of -1 and 1
        if not losses or not losses <= _DISTANCES:  # a fit to 0 and 1 may overshoot, but a probability cannot
            signs = signs + ((outputs < 0) | (outputs > 1)).sum()
    return Counts(right_by_sign=by_sign, right_by_half=by_half, answers=counts.sum(), signs_of_logits=signs)


def count_right(prediction: Any, target: Tensor, terms: Sequence[Term], ignore_index: int = _PADDING) -> Counts:
    """The `Counts` of one batch. `terms` are the library's losses that were called on this prediction."""
    over_classes = [(x.scores, x.wanted) for x in terms if x.scores is not None and x.wanted is not None]
    if len(over_classes) == 1:
        scores, wanted = over_classes[0]
        return _by_probabilities(scores, wanted) if wanted.dtype.kind == "f" else _by_labels(scores, wanted[..., 0])
    if not isinstance(prediction, Tensor):
        raise TypeError(f"accuracy: the model returns a {type(prediction).__name__}; pass a metric of your own")

    losses, shape = {term.name for term in terms}, prediction.shape
    if prediction.squeeze().shape == target.squeeze().shape:
        target = target.reshape(shape)
        answers = _by_answers(prediction, target, losses, ignore_index)
        if len(shape) < 2 or 1 in (shape[1], shape[-1]) or losses & _BINARY:
            return answers
        classes = _by_probabilities(moveaxis(prediction, 1, -1), moveaxis(target, 1, -1))
        if over_classes or "kl_div" in losses:
            return classes
        several = ((target > 0.5).sum(axis=1) > 1).sum()
        return answers._replace(right_classes=classes[0], examples=classes[1], signs_of_many_labels=several)
    if len(shape) > 1 and target.shape in (expected := (shape[0], *shape[2:]), (shape[0], 1, *shape[2:])):
        return _by_labels(moveaxis(prediction, 1, -1), target.reshape(expected), ignore_index)
    if target.shape == shape[:-1]:
        return _by_labels(prediction, target, ignore_index)
    raise ValueError(
        f"accuracy: logits of shape {shape} do not go with labels of shape {target.shape}; "
        "put the classes on axis 1, or pass a function of your own as the metric"
    )


def share_right(sums: Sequence[float]) -> float:
    """The accuracy, from an epoch's `Counts`."""
    counts = Counts(*sums)
    if counts.examples and not counts.signs_of_many_labels:
        return counts.right_classes / counts.examples
    return (counts.right_by_sign if counts.signs_of_logits else counts.right_by_half) / max(counts.answers, 1)
