"""A table of vectors, looked up by token id."""

from __future__ import annotations

from typing import Any, Self, SupportsIndex

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.roles import made
from tapegrad.nn import init
from tapegrad.nn.checks import CHECKED_RANGE, as_count, as_features, refuse
from tapegrad.nn.module import Module
from tapegrad.nn.parameter import new_parameter


def _padding_row(caller: str, padding_idx: int | None, rows: int) -> int | None:
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise ValueError(f"{caller}: padding_idx {padding_idx} is not one of the {rows} rows; use one below {rows}")
    return None if padding_idx is None else padding_idx % rows


def _table(caller: str, weight: Any) -> Tensor:
    table = as_features(weight)
    if table.ndim != 2:
        raise ValueError(f"{caller}: expected a weight of shape (tokens, features), but got shape {table.shape}")
    return table


def embedding(input: ArrayLike, weight: ArrayLike, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` for integer ids: shape (...) gives (..., features). Row `padding_idx` gets no gradient."""
    ids, weight = as_tensor(input), _table("embedding", weight)
    if ids.dtype.kind not in "iu":
        raise TypeError(f"embedding: token ids must be integers, but got {ids.dtype}; use .astype('int64')")
    rows = len(weight)
    padding_idx = _padding_row("embedding", padding_idx, rows)
    message = (
        f"embedding: token id {{}} is out of range for a table of {rows} rows; "
        f"use ids from 0 to {rows - 1}, or raise num_embeddings"
    )
    vectors = weight[made(apply(CHECKED_RANGE, ids, 0, rows - 1, message))]  # a scalar would pick a view
    return vectors if padding_idx is None else where((ids == padding_idx)[..., None], vectors.detach(), vectors)


def one_hot(tensor: ArrayLike, num_classes: SupportsIndex = -1) -> Tensor:
    """Integer labels of shape (...) as int64 rows of (..., num_classes). By default, the largest label is the last."""
    labels = as_tensor(tensor)
    if labels.dtype.kind not in "iu":
        raise TypeError(f"one_hot: labels must be integers, but got {labels.dtype}; use .astype('int64')")
    classes = int(labels.max().item()) + 1 if num_classes == -1 else as_count("one_hot", "num_classes", num_classes)
    message = f"one_hot: label {{}} is out of range for {classes} classes; use labels from 0 to {classes - 1}"
    labels = apply(CHECKED_RANGE, labels, 0, classes - 1, message)
    return (labels[..., None] == as_tensor(np.arange(classes))).astype("int64")


class Embedding(Module):
    """A learned vector for each token id: shape (...) gives (..., embedding_dim). They start standard normal.

    The vector of `padding_idx` starts at 0, and gets no gradient.

    >>> nn.Embedding(10, 4)([[1, 9, 1]]).shape
    (1, 3, 4)
    """

    def __init__(
        self,
        num_embeddings: SupportsIndex,
        embedding_dim: SupportsIndex,
        padding_idx: int | None = None,
        *,
        max_norm: float | None = None,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        refuse("Embedding", max_norm=max_norm, scale_grad_by_freq=scale_grad_by_freq, sparse=sparse)
        self.weight = new_parameter("Embedding", (num_embeddings, embedding_dim), dtype, device)
        self.num_embeddings, self.embedding_dim = self.weight.shape
        self.padding_idx = _padding_row("Embedding", padding_idx, self.num_embeddings)
        self.reset_parameters()

    @classmethod
    def from_pretrained(cls, embeddings: ArrayLike, freeze: bool = True, padding_idx: int | None = None) -> Self:
        """A layer with a copy of these vectors, of shape (tokens, features). With `freeze` they are not trained."""
        table = _table("Embedding", embeddings)
        layer = cls(len(table), table.shape[1], padding_idx, device=table.device, dtype=table.dtype)
        layer.weight.data = table
        return layer.requires_grad_(not freeze)

    def reset_parameters(self) -> None:
        """Draws the starting values again."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.data[self.padding_idx] = 0

    def forward(self, input: ArrayLike) -> Tensor:
        return embedding(input, self.weight, self.padding_idx)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.num_embeddings}, {self.embedding_dim}{padding}"
