"""A table of vectors, looked up by token id."""

from __future__ import annotations

import sys
from typing import Self, SupportsIndex

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike
from tapegrad.autograd.interop.pytorch.torch_indexing import index_add, scatter_reduce
from tapegrad.autograd.ops.creation import counted, zeros
from tapegrad.autograd.ops.linalg.norms import vector_norm
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.sampled import diff
from tapegrad.autograd.ops.settings import one_of
from tapegrad.autograd.ops.sorting import searchsorted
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


def _table(caller: str, weight: ArrayLike) -> Tensor:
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

    The vector of `padding_idx` starts at 0, and gets no gradient. A vector longer than `max_norm` is shortened, in the
    table too, when it is looked up. The gradient is a whole table whatever `sparse` says.

    >>> nn.Embedding(10, 4)([[1, 9, 1]]).shape
    (1, 3, 4)
    """

    max_norm: float | None = None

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
        refuse("Embedding", scale_grad_by_freq=scale_grad_by_freq)
        if max_norm is not None and not max_norm > 0:
            raise ValueError(f"Embedding: max_norm must be above 0, but got {max_norm}")
        self.max_norm = max_norm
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
        if self.max_norm is not None:
            vectors = embedding(input, self.weight.data)
            lengths = vector_norm(vectors, axis=-1, keepdims=True)
            shortened = where(lengths > self.max_norm, vectors * (self.max_norm / (lengths + 1e-7)), vectors)
            self.weight.data[as_tensor(input)] = shortened
        return embedding(input, self.weight, self.padding_idx)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.num_embeddings}, {self.embedding_dim}{padding}"


class EmbeddingBag(Module):
    """The "mean", "sum" or "max" of the learned vectors of each bag of ids, as (bags, embedding_dim).

    The ids are a matrix with a bag in each row, or a vector with the `offsets` at which the bags begin. An empty bag
    gives zeros. The gradient is a whole table whatever `sparse` says.

    >>> nn.EmbeddingBag(10, 4)([1, 9, 1, 2, 5], offsets=[0, 3]).shape
    (2, 4)
    """

    def __init__(
        self,
        num_embeddings: SupportsIndex,
        embedding_dim: SupportsIndex,
        *,
        mode: str = "mean",
        sparse: bool = False,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.mode = one_of("EmbeddingBag", "mode", mode, ("mean", "sum", "max"))
        self.weight = new_parameter("EmbeddingBag", (num_embeddings, embedding_dim), dtype, device)
        self.num_embeddings, self.embedding_dim = self.weight.shape
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the starting values again."""
        init.normal_(self.weight)

    def forward(self, input: ArrayLike, offsets: ArrayLike | None = None) -> Tensor:
        vectors = embedding(input, self.weight)
        if vectors.ndim != (3 if offsets is None else 2):
            raise ValueError(
                f"EmbeddingBag: got ids of shape {vectors.shape[:-1]}; give a matrix of ids, or a vector with offsets"
            )
        if offsets is None:
            return getattr(vectors, self.mode)(axis=1)
        starts, count = as_tensor(offsets), vectors.shape[0]
        message = "EmbeddingBag: the offsets must start at 0, never fall, and not pass the number of ids ({})"
        sizes = apply(CHECKED_RANGE, diff(starts, append=count), 0, sys.maxsize, message)
        bags = apply(CHECKED_RANGE, searchsorted(starts, counted(count), "right") - 1, 0, sys.maxsize, message)
        empty = zeros((starts.shape[0], self.embedding_dim), dtype=vectors.dtype, device=vectors.device)
        if self.mode == "max":
            return scatter_reduce(empty, 0, bags[:, None].expand_as(vectors), vectors, "amax", include_self=False)
        totals = index_add(empty, 0, bags, vectors)
        return totals / sizes.clip(1).astype(totals.dtype)[:, None] if self.mode == "mean" else totals

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}, mode={self.mode!r}"
