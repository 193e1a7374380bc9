"""Reads and checks what a user gives to a sparse array: the arguments of its constructor, and an index."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.indexing import GETITEM
from tapegrad.autograd.ops.settings import as_shape
from tapegrad.autograd.recording.operands import as_operand, as_tensor, is_number
from tapegrad.autograd.recording.sparse_kinds import is_sparse
from tapegrad.autograd.scipy.sparse import rearranging
from tapegrad.autograd.scipy.sparse.structure import Rearranged, Structure, compressed_structure, structure_of
from tapegrad.autograd.scipy.sparse.traced_structure import (
    AnyStructure,
    any_structure,
    as_indices,
    fixed,
    known_indices,
)


def has_axes(x: Any) -> bool:
    return is_sparse(x) or (not is_number(x) and as_operand(x).ndim > 0)


def as_sides(caller: str, shape: Any) -> tuple[int, int]:
    sides = as_shape(caller, (shape,))
    if len(sides) != 2 or sides[0] < 0 or sides[1] < 0:
        raise ValueError(f"{caller}: a sparse array has two axes, but the shape is {sides}; give rows and columns")
    return sides[0], sides[1]


def from_tuple(
    caller: str, format: str, given: tuple[Any, ...], shape: tuple[int, int] | None
) -> tuple[Tensor, AnyStructure]:
    """The entries for a shape, for `(data, (row, col))` or for `(data, indices, indptr)`."""
    if len(given) == 2 and not any(map(has_axes, given)):
        nowhere = np.zeros(0, int)
        return as_tensor(np.zeros(0)), structure_of(nowhere, nowhere, fixed(as_sides(caller, given)))
    structure: AnyStructure
    if len(given) == 2 and len(given[1]) == 2:
        structure = any_structure(given[1][0], given[1][1], shape, caller)
    elif len(given) == 3 and format != "coo":
        indices, starts = (known_indices(as_indices(x, caller, "an index array"), caller) for x in given[1:])
        sides = None if shape is None else fixed(shape if format == "csr" else shape[::-1])
        structure = compressed_structure(indices, starts, sides, caller)
        structure = structure if format == "csr" else structure.T
    else:
        raise ValueError(f"{caller}: expected (data, (row, col)){', or (data, indices, indptr)' * (format != 'coo')}")
    values = as_tensor(given[0])
    if values.shape != (structure.size,):
        raise ValueError(
            f"{caller}: there are {structure.size} indices, but data has shape {values.shape}; "
            "give one value for each, in a vector (.ravel())"
        )
    return values, structure


def from_dense(caller: str, dense: Tensor) -> tuple[Tensor, Structure]:
    if dense.ndim != 2:
        raise ValueError(f"{caller}: a sparse array has two axes, but the data has shape {dense.shape}; reshape it")
    if dense.requires_grad:
        raise TypeError(
            f"{caller}: a dense tensor's zeros would be left out, and lose their gradients; "
            f"choose the entries yourself, with {caller}((x[row, col], (row, col)), shape=x.shape)"
        )
    rows, columns = known_indices(dense, caller).nonzero()
    structure = structure_of(rows, columns, fixed((dense.shape[0], dense.shape[1])))
    return apply(GETITEM, dense, (structure.rows, structure.columns)), structure


def selection(structure: Structure, key: Any, is_matrix: bool) -> Rearranged | np.ndarray:
    """The part of a merged structure that an index names. For single elements, it is what `Structure.find` gives."""
    items = [slice(None) if x is ... else x for x in (key if type(key) is tuple else (key, slice(None)))]
    if len(items) != 2 or any(x is None for x in items):
        raise IndexError(f"a sparse array takes an index for each of its two axes, but got {key!r}")
    rows, columns = (_positions(x, side) for x, side in zip(items, structure.shape))
    is_grid = rows.shape[1:] == (1,) and columns.ndim and columns.shape[:-1] in ((), (1,))
    if not is_grid and not any(type(x) is slice for x in items):
        return structure.find(*np.broadcast_arrays(rows, columns))
    if (not is_grid and max(rows.ndim, columns.ndim) > 1) or not (is_matrix or (rows.ndim and columns.ndim)):
        raise IndexError("a sparse array has two axes, which this index would not keep; for row i write A[[i]]")
    return rearranging.selected(structure, rows.ravel(), columns.ravel())


def _positions(item: Any, side: int) -> np.ndarray:
    """The positions that one item of an index names, counted from the front."""
    if type(item) is slice:
        return np.arange(*item.indices(side))
    index = np.asarray(operator.index(item)) if is_number(item) else known_indices(item, "indexing")
    if index.dtype.kind not in "biu" and index.size:
        raise IndexError(f"an index must hold integers or booleans, not {index.dtype}; use .astype('int64')")
    return np.asarray(np.arange(side)[index if index.size else index.astype(int)])
