"""Functions that build sparse arrays from diagonals, or from other sparse arrays."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike
from tapegrad.autograd.ops.indexing import GETITEM
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.publish import function_of
from tapegrad.autograd.ops.settings import one_of
from tapegrad.autograd.ops.shapes import BROADCAST_TO
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.sparse_kinds import is_sparse
from tapegrad.autograd.scipy.sparse import rearranging
from tapegrad.autograd.scipy.sparse.scipy_matrices import FORMATS
from tapegrad.autograd.scipy.sparse.sparse_array import (
    SparseArray,
    SparseLike,
    as_sparse,
    assembled,
    coo_array,
)
from tapegrad.autograd.scipy.sparse.sparse_input import as_sides
from tapegrad.autograd.scipy.sparse.structure import Structure, structure_of
from tapegrad.autograd.scipy.sparse.traced_structure import fixed, known_indices
from tapegrad.backends.arrays.dtypes import as_dtype

published = function_of("scipy.sparse")


def _made(
    caller: str, values: Tensor, structure: Structure, format: str | None, dtype: DTypeLike | None, is_matrix: bool
) -> SparseArray:
    values = values if dtype is None else as_tensor(values, as_dtype(dtype))
    return assembled(values, structure, one_of(caller, "format", format or "csr", FORMATS), is_matrix)


def as_block(x: SparseLike | ArrayLike) -> SparseArray:
    """A sparse array. All elements of a dense tensor are entries, since even a 0 may have a gradient."""
    if is_sparse(x):
        return as_sparse(x)
    dense = as_tensor(x)
    dense = dense.reshape(1, -1) if dense.ndim < 2 else dense
    if isinstance(x, np.ndarray) or dense.ndim > 2:
        return coo_array(dense)
    shape = fixed((dense.shape[0], dense.shape[1]))
    rows, columns = np.indices(shape).reshape(2, -1)
    return coo_array._of(dense.flatten(), structure_of(rows, columns, shape))


def _are_matrices(blocks: Sequence[SparseLike]) -> bool:
    """As in SciPy, a result is a matrix unless one of its parts is a sparse array."""
    return all(as_sparse(x)._is_matrix for x in blocks if is_sparse(x))


# From diagonals


def _diagonals(caller: str, diagonals: Any, offsets: Any, shape: Any) -> tuple[Tensor, Structure]:
    if not np.ndim(offsets):
        is_listed = isinstance(diagonals, (list, tuple)) and len(diagonals) == 1 and as_tensor(diagonals[0]).ndim
        diagonals, offsets = diagonals if is_listed else [diagonals], [offsets]
    offsets = tuple(
        map(operator.index, offsets if isinstance(offsets, (list, tuple)) else known_indices(offsets, caller))
    )
    lines = [as_tensor(x) for x in diagonals]
    if len(lines) != len(offsets) or len(set(offsets)) < len(offsets) or not lines or any(x.ndim > 1 for x in lines):
        shapes = [x.shape for x in lines]
        raise ValueError(
            f"{caller}: got diagonals of shapes {shapes} for the offsets {offsets}; give one vector for each"
        )
    side = lines[0].size + abs(offsets[0])
    sides = fixed((side, side) if shape is None else as_sides(caller, shape))
    for i, (line, offset) in enumerate(zip(lines, offsets)):
        length = rearranging.diagonal_length(sides, offset)
        if length < 0 or (line.size != 1 and line.size < length):
            raise ValueError(
                f"{caller}: in shape {sides}, the diagonal at offset {offset} has {max(length, 0)} elements, "
                f"but got {line.size}; give that many, or one for all and shape="
            )
        lines[i] = apply(BROADCAST_TO, line, (length,)) if line.size == 1 else line[:length]
    return concatenate(lines), rearranging.banded(offsets, sides)


@published
def diags_array(
    diagonals: ArrayLike,
    /,
    *,
    offsets: int | Sequence[int] = 0,
    shape: Sequence[int] | None = None,
    format: str | None = None,
    dtype: DTypeLike | None = None,
) -> SparseArray:
    """The sparse array with these diagonals. A positive offset lies above the main one, and a number fills its own.

    >>> from tapegrad.scipy.sparse import diags_array
    >>> diags_array([Tensor([1.0, 2.0]), 5.0], offsets=[0, 1]).toarray()
    Tensor([[1., 5.],
            [0., 2.]])
    """
    values, structure = _diagonals("diags_array", diagonals, offsets, shape)
    return _made("diags_array", values, structure, format, dtype or np.result_type(values.dtype, 1.0), False)


@published
def diags(
    diagonals: ArrayLike,
    offsets: int | Sequence[int] = 0,
    shape: Sequence[int] | None = None,
    format: str | None = None,
    dtype: DTypeLike | None = None,
) -> SparseArray:
    """`diags_array`, as a sparse matrix."""
    values, structure = _diagonals("diags", diagonals, offsets, shape)
    return _made("diags", values, structure, format, dtype or np.result_type(values.dtype, 1.0), True)


@published
def eye_array(
    m: int, n: int | None = None, *, k: int = 0, dtype: DTypeLike = float, format: str | None = None
) -> SparseArray:
    """The sparse array of shape (m, n) with ones on the diagonal at offset k."""
    shape = fixed(as_sides("eye_array", (m, m if n is None else n)))
    return _made("eye_array", *_diagonals("eye_array", [1.0], k, shape), format, dtype, False)


@published
def eye(m: int, n: int | None = None, k: int = 0, dtype: DTypeLike = float, format: str | None = None) -> SparseArray:
    """`eye_array`, as a sparse matrix."""
    shape = fixed(as_sides("eye", (m, m if n is None else n)))
    return _made("eye", *_diagonals("eye", [1.0], k, shape), format, dtype, True)


@published
def identity(n: int, dtype: DTypeLike = "d", format: str | None = None) -> SparseArray:
    """`eye(n)`."""
    return eye(n, dtype=dtype, format=format)


# From other arrays


@published
def kron(A: SparseLike, B: SparseLike, format: str | None = None) -> SparseArray:
    """The Kronecker product: (m, n) and (p, q) give (m * p, n * q)."""
    a, b = as_block(A), as_block(B)
    structure = rearranging.kronecker(a._structure.known("kron"), b._structure.known("kron"))
    return _made("kron", (a._values[:, None] * b._values).flatten(), structure, format, None, _are_matrices([A, B]))


def _between(caller: str, A: SparseLike, lowest: float, highest: float, format: str | None) -> SparseArray:
    a = as_block(A)
    structure, places = rearranging.between_diagonals(a._structure.known(caller), lowest, highest)
    return _made(caller, apply(GETITEM, a._values, (places,)), structure, format or "coo", None, _are_matrices([A]))


@published
def tril(A: SparseLike, k: int = 0, format: str | None = None) -> SparseArray:
    """The entries on and below the diagonal at offset k."""
    return _between("tril", A, -math.inf, operator.index(k), format)


@published
def triu(A: SparseLike, k: int = 0, format: str | None = None) -> SparseArray:
    """The entries on and above the diagonal at offset k."""
    return _between("triu", A, operator.index(k), math.inf, format)


def _from_blocks(
    caller: str, grid: Sequence[Sequence[Any]], format: str | None, dtype: DTypeLike | None, may_be_matrix: bool = True
) -> SparseArray:
    given = {(i, j): x for i, row in enumerate(grid) for j, x in enumerate(row) if x is not None}
    if not given or len({len(row) for row in grid}) > 1:
        raise ValueError(f"{caller}: expected rows of blocks, all as long as each other, with None for zeros")
    blocks = {place: as_block(x) for place, x in given.items()}
    structures = {place: x._structure.known(caller) for place, x in blocks.items()}
    bounds = []
    for axis, (name, count) in enumerate((("row", len(grid)), ("column", len(grid[0])))):
        sides: dict[int, int] = {}
        for place, structure in structures.items():
            if sides.setdefault(place[axis], structure.shape[axis]) != structure.shape[axis]:
                raise ValueError(
                    f"{caller}: block {place} has {structure.shape[axis]} {name}s, but the one beside it has "
                    f"{sides[place[axis]]}; make them equal"
                )
        bounds.append([0, *itertools.accumulate(sides.get(i, 0) for i in range(count))])
    tops, lefts = bounds
    corners = [(tops[i], lefts[j]) for i, j in structures]
    whole = rearranging.joined(list(structures.values()), corners, (tops[-1], lefts[-1]))
    values = concatenate([x._values for x in blocks.values()])
    return _made(caller, values, whole, format, dtype, may_be_matrix and _are_matrices(list(given.values())))


@published
def block_array(
    blocks: Sequence[Sequence[SparseLike]], *, format: str | None = None, dtype: DTypeLike | None = None
) -> SparseArray:
    """The sparse array that has these rows of blocks. None stands for a block of zeros."""
    return _from_blocks("block_array", blocks, format, dtype, may_be_matrix=False)


@published
def bmat(
    blocks: Sequence[Sequence[SparseLike]], format: str | None = None, dtype: DTypeLike | None = None
) -> SparseArray:
    """`block_array`, as a sparse matrix unless one of the blocks is a sparse array."""
    return _from_blocks("bmat", blocks, format, dtype)


@published
def hstack(blocks: Sequence[SparseLike], format: str | None = None, dtype: DTypeLike | None = None) -> SparseArray:
    """The blocks side by side."""
    return _from_blocks("hstack", [blocks], format, dtype)


@published
def vstack(blocks: Sequence[SparseLike], format: str | None = None, dtype: DTypeLike | None = None) -> SparseArray:
    """The blocks one below another."""
    return _from_blocks("vstack", [[x] for x in blocks], format, dtype)


@published
def block_diag(mats: Sequence[SparseLike], format: str | None = None, dtype: DTypeLike | None = None) -> SparseArray:
    """The blocks along the diagonal."""
    count = len(mats)
    grid = [[None] * i + [x] + [None] * (count - 1 - i) for i, x in enumerate(mats)]
    return _from_blocks("block_diag", grid, format, dtype)
