"""Diagonals and triangles of matrices. An offset `k` counts diagonals upwards from the main one."""

from __future__ import annotations

from typing import SupportsIndex

import numpy as np

from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike
from tapegrad.autograd.ops.creation import counted
from tapegrad.autograd.ops.indexing import GETITEM
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.ops.settings import as_axes
from tapegrad.autograd.ops.shapes import moveaxis, stretched
from tapegrad.autograd.recording.operands import as_tensor, namespace
from tapegrad.autograd.recording.views import view
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.compiler.ir.lengths import has_unknown


def _places(rows: int, columns: int, k: int) -> tuple[Array, Array]:
    xp, first = namespace() if has_unknown(rows, columns) else np, max(-k, 0)
    on_rows = xp.arange(max(min(rows, columns - k) - first, 0)) + first
    return on_rows, on_rows + k


@function
def diagonal(x: ArrayLike, offset: int = 0, axis1: SupportsIndex = 0, axis2: SupportsIndex = 1) -> Tensor:
    """A view of the diagonal of two axes, which becomes the last axis.

    >>> tg.diagonal([[1, 2], [3, 4]])
    Tensor([1, 4])
    """
    x = as_tensor(x)
    if (axes := as_axes("diagonal", (axis1, axis2), x.ndim)) != (x.ndim - 2, x.ndim - 1):
        x = moveaxis(x, axes, (-2, -1))
    return view(GETITEM, x, (..., *_places(x.shape[-2], x.shape[-1], offset)))


@function
def trace(
    x: ArrayLike, offset: int = 0, axis1: SupportsIndex = 0, axis2: SupportsIndex = 1, dtype: DTypeLike | None = None
) -> Tensor:
    """The sum of `diagonal`."""
    return diagonal(x, offset, axis1, axis2).sum(-1, dtype)


@function
def diagflat(x: ArrayLike, k: int = 0) -> Tensor:
    """A square matrix with the flattened `x` on a diagonal."""
    x = as_tensor(x).flatten()
    size = x.shape[0] + abs(k)
    matrix = stretched(as_tensor(0, x.dtype).to(x.device), (size, size))
    matrix[_places(size, size, k)] = x
    return matrix


@function
def diag(x: ArrayLike, k: int = 0) -> Tensor:
    """The diagonal of a matrix, or a matrix with a vector on its diagonal.

    >>> tg.diag([1, 2])
    Tensor([[1, 0],
            [0, 2]])
    """
    x = as_tensor(x)
    if x.ndim not in (1, 2):
        raise ValueError(f"diag: expected a vector or a matrix, but got shape {x.shape}; use diagonal or diagflat")
    return diagflat(x, k) if x.ndim == 1 else diagonal(x, k)


def _lower(caller: str, x: Tensor, k: int) -> Tensor:
    if not x.ndim:
        raise ValueError(f"{caller}: expected a matrix or a stack of them, but got a scalar")
    rows, columns = counted(x.shape[-min(x.ndim, 2)])[:, None] + k, counted(x.shape[-1])
    if current_trace() or x.device != "cpu":  # so that the mask is computed where it is used, and not stored or copied
        rows = as_tensor(rows)
    return as_tensor(rows >= columns)


@function
def tril(x: ArrayLike, k: int = 0) -> Tensor:
    """Matrices (..., m, n) with zeros above a diagonal."""
    x = as_tensor(x)
    return where(_lower("tril", x, k), x, False)


@function
def triu(x: ArrayLike, k: int = 0) -> Tensor:
    """Matrices (..., m, n) with zeros below a diagonal."""
    x = as_tensor(x)
    return where(_lower("triu", x, k - 1), False, x)
