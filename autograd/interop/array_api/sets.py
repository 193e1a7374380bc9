"""The standard's functions of sets. How many values are distinct decides a shape, as a mask does."""

from __future__ import annotations

from typing import NamedTuple

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.interop.array_api.adapted import nonzero
from tapegrad.autograd.ops.creation import zeros_like
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.sampled import diff
from tapegrad.autograd.ops.sorting import argsort, searchsorted, sort
from tapegrad.autograd.recording.operands import as_tensor

__all__ = ["isin", "unique_all", "unique_counts", "unique_inverse", "unique_values"]


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def _order(x: Tensor) -> Tensor:
    """The positions that sort a vector. Complex numbers go by their real parts first."""
    if x.dtype.kind != "c":
        return argsort(x)
    by_imag = argsort(x.imag)
    return by_imag[argsort(x.real[by_imag])]


def _runs(flat: Tensor) -> tuple[Tensor, Tensor]:
    """The positions that sort a vector, and whether each of those starts a new value. Every NaN does."""
    order = _order(flat.detach())
    ordered = flat.detach()[order]
    return order, concatenate([order[:1] >= 0, ordered[1:] != ordered[:-1]])


def unique_all(x: ArrayLike, /) -> UniqueAll:
    """The distinct values in rising order, where each first occurs, which of them each element is, and their counts.

    The gradient of a value goes to its first occurrence.
    """
    x = as_tensor(x)
    order, is_new = _runs(flat := x.flatten())
    (starts,), inverse = nonzero(is_new), zeros_like(order)
    inverse[order] = is_new.cumsum() - 1
    return UniqueAll(flat[order[starts]], order[starts], inverse.reshape(x.shape), diff(starts, append=flat.shape[0]))


def unique_counts(x: ArrayLike, /) -> UniqueCounts:
    """Two of the results of `unique_all`."""
    found = unique_all(x)
    return UniqueCounts(found.values, found.counts)


def unique_inverse(x: ArrayLike, /) -> UniqueInverse:
    """Two of the results of `unique_all`."""
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique_values(x: ArrayLike, /) -> Tensor:
    """The first result of `unique_all`."""
    order, is_new = _runs(flat := as_tensor(x).flatten())
    return flat[order[is_new]]


def isin(x1: ArrayLike, x2: ArrayLike, /, *, invert: bool = False) -> Tensor:
    """Whether each element of `x1` equals any of `x2`."""
    elements, table = as_tensor(x1).detach(), as_tensor(x2).detach().flatten()
    if not table.size or "c" in (elements.dtype.kind, table.dtype.kind):
        found = (elements[..., None] == table).any(-1)
    else:
        table = sort(table)
        found = table[searchsorted(table[:-1], elements)] == elements
    return ~found if invert else found
