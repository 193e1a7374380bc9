"""Losses that ask for a margin between right and wrong answers, as in ranking and in learning embeddings."""

from __future__ import annotations

from typing import Any

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.activations import relu, softplus
from tapegrad.autograd.ops.creation import arange
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.shapes import broadcast_to
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.nn.checks import CHECKED_RANGE, as_features
from tapegrad.nn.layers.similarity import cosine_similarity, pairwise_distance
from tapegrad.nn.losses.binary import binary_cross_entropy_with_logits
from tapegrad.nn.losses.criteria import Loss, WeightedLoss
from tapegrad.nn.losses.distances import as_pair
from tapegrad.nn.losses.reducing import reduce


def _hinge(x: Tensor) -> Tensor:
    """max(x, 0), with a slope of 1 at 0, as PyTorch's losses have."""
    return where(x < 0, 0, x)


def _with_signs(caller: str, scores: Any, target: ArrayLike) -> tuple[Tensor, Tensor]:
    """Scores and their targets, which are 1 or -1. A single target serves for all."""
    scores, signs = as_features(scores), as_tensor(target)
    if signs.shape != scores.shape and signs.size == 1:
        signs = broadcast_to(signs.reshape(()), scores.shape)
    scores, signs = as_pair(caller, scores, signs)
    complaint = f"{caller}: a target must be 1 or -1, but one has the size {{}}; turn 0s and 1s into 2 * target - 1"
    return scores, signs * apply(CHECKED_RANGE, abs(signs.detach()), 1, 1, complaint)


def margin_ranking_loss(
    input1: ArrayLike, input2: ArrayLike, target: ArrayLike, margin: float = 0.0, *, reduction: str = "mean"
) -> Tensor:
    """How far input1 is from exceeding input2 by the margin where the target is 1, and the reverse where it is -1."""
    first, second = as_pair("margin_ranking_loss", input1, input2)
    lead, signs = _with_signs("margin_ranking_loss", first - second, target)
    return reduce("margin_ranking_loss", _hinge(margin - signs * lead), reduction)


def hinge_embedding_loss(
    input: ArrayLike, target: ArrayLike, margin: float = 1.0, *, reduction: str = "mean"
) -> Tensor:
    """A distance itself where the target is 1, and how far it falls short of the margin where that is -1."""
    x, signs = _with_signs("hinge_embedding_loss", input, target)
    return reduce("hinge_embedding_loss", where(signs > 0, x, _hinge(margin - x)), reduction)


def cosine_embedding_loss(
    input1: ArrayLike, input2: ArrayLike, target: ArrayLike, margin: float = 0.0, *, reduction: str = "mean"
) -> Tensor:
    """For pairs of rows: 1 - cosine where the target is 1, and the cosine's excess over the margin where it is -1."""
    cosines, signs = _with_signs("cosine_embedding_loss", cosine_similarity(input1, input2, -1), target)
    return reduce("cosine_embedding_loss", where(signs > 0, 1 - cosines, _hinge(cosines - margin)), reduction)


def triplet_margin_loss(
    anchor: ArrayLike,
    positive: ArrayLike,
    negative: ArrayLike,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    *,
    reduction: str = "mean",
) -> Tensor:
    """How far each anchor is from being nearer to its positive than to its negative, by the margin.

    With `swap`, the positive's distance to the negative counts if that is less than the anchor's.
    """
    near, far = pairwise_distance(anchor, positive, p, eps), pairwise_distance(anchor, negative, p, eps)
    if swap:
        far = far.minimum(pairwise_distance(positive, negative, p, eps))
    return reduce("triplet_margin_loss", _hinge(margin + near - far), reduction)


def soft_margin_loss(input: ArrayLike, target: ArrayLike, *, reduction: str = "mean") -> Tensor:
    """The logistic loss, log(1 + exp(-target · input)), for targets of 1 and -1."""
    x, signs = _with_signs("soft_margin_loss", input, target)
    return reduce("soft_margin_loss", softplus(-signs * x), reduction)


def multilabel_soft_margin_loss(
    input: ArrayLike, target: ArrayLike, weight: ArrayLike | None = None, *, reduction: str = "mean"
) -> Tensor:
    """`binary_cross_entropy_with_logits`, averaged over the labels of each example."""
    losses = binary_cross_entropy_with_logits(input, target, weight, reduction="none")
    return reduce("multilabel_soft_margin_loss", losses.mean(-1), reduction)


def multi_margin_loss(
    input: ArrayLike,
    target: ArrayLike,
    p: int = 1,
    margin: float = 1.0,
    weight: ArrayLike | None = None,
    *,
    reduction: str = "mean",
) -> Tensor:
    """The loss of a support vector machine, for scores of (batch, classes) and integer labels.

    It is the mean over the classes of how far the label's score is from leading by the margin, to the power `p`.
    """
    x, labels = as_features(input), as_tensor(target)
    if x.ndim not in (1, 2) or labels.shape != x.shape[:-1] or labels.dtype.kind not in "iu":
        raise ValueError(
            f"multi_margin_loss: got scores of shape {x.shape} and {labels.dtype} labels of shape {labels.shape}; "
            "give scores of (batch, classes) and an integer label for each row"
        )
    complaint = f"multi_margin_loss: label {{}} is not one of the {x.shape[-1]} classes; number them from 0"
    labels = apply(CHECKED_RANGE, labels, 0, x.shape[-1] - 1, complaint)
    is_label = labels[..., None] == arange(x.shape[-1], device=x.device)
    shortfalls = relu(margin - where(is_label, x, 0).sum(-1, keepdims=True) + x)
    losses = where(is_label, 0, shortfalls**p).mean(-1)
    return reduce(
        "multi_margin_loss", losses if weight is None else losses * as_tensor(weight, x.dtype)[labels], reduction
    )


class MarginRankingLoss(Loss):
    """`margin_ranking_loss` as a module."""

    def __init__(self, margin: float = 0.0, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.margin = margin

    def forward(self, input1: ArrayLike, input2: ArrayLike, target: ArrayLike) -> Tensor:
        return margin_ranking_loss(input1, input2, target, margin=self.margin, reduction=self.reduction)


class HingeEmbeddingLoss(Loss):
    """`hinge_embedding_loss` as a module."""

    def __init__(self, margin: float = 1.0, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.margin = margin

    def forward(self, input: ArrayLike, target: ArrayLike) -> Tensor:
        return hinge_embedding_loss(input, target, margin=self.margin, reduction=self.reduction)


class CosineEmbeddingLoss(Loss):
    """`cosine_embedding_loss` as a module."""

    def __init__(self, margin: float = 0.0, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.margin = margin

    def forward(self, input1: ArrayLike, input2: ArrayLike, target: ArrayLike) -> Tensor:
        return cosine_embedding_loss(input1, input2, target, margin=self.margin, reduction=self.reduction)


class TripletMarginLoss(Loss):
    """`triplet_margin_loss` as a module."""

    def __init__(
        self, margin: float = 1.0, p: float = 2.0, eps: float = 1e-6, swap: bool = False, *, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction=reduction)
        self.margin, self.p, self.eps, self.swap = margin, p, eps, swap

    def forward(self, anchor: ArrayLike, positive: ArrayLike, negative: ArrayLike) -> Tensor:
        return triplet_margin_loss(
            anchor,
            positive,
            negative,
            margin=self.margin,
            p=self.p,
            eps=self.eps,
            swap=self.swap,
            reduction=self.reduction,
        )


class SoftMarginLoss(Loss):
    """`soft_margin_loss` as a module."""

    def forward(self, input: ArrayLike, target: ArrayLike) -> Tensor:
        return soft_margin_loss(input, target, reduction=self.reduction)


class MultiLabelSoftMarginLoss(WeightedLoss):
    """`multilabel_soft_margin_loss` as a module."""

    def forward(self, input: ArrayLike, target: ArrayLike) -> Tensor:
        return multilabel_soft_margin_loss(input, target, weight=self.weight, reduction=self.reduction)


class MultiMarginLoss(WeightedLoss):
    """`multi_margin_loss` as a module."""

    def __init__(
        self, p: int = 1, margin: float = 1.0, weight: ArrayLike | None = None, *, reduction: str = "mean"
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.p, self.margin = p, margin

    def forward(self, input: ArrayLike, target: ArrayLike) -> Tensor:
        return multi_margin_loss(
            input, target, p=self.p, margin=self.margin, weight=self.weight, reduction=self.reduction
        )
