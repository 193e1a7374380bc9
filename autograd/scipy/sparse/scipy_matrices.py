"""Reads SciPy's own sparse arrays and matrices. A user may change one at any time, so each use checks its contents."""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd.scipy.sparse.structure import Structure, compressed_structure, structure_of
from tapegrad.backends.arrays.contents import Contents
from tapegrad.backends.arrays.dtypes import as_numpy


class Entries(NamedTuple):
    structure: Structure
    values: np.ndarray


class _Reading:
    """What was last read from a matrix. That of one which is made of arrays is kept for as long as the matrix."""

    def __init__(self, matrix: Any) -> None:
        self._shape, self._layout = matrix.shape, Contents(*_layout(matrix))
        self._snapshot = Contents()
        if matrix.format == "csr":
            self.structure = compressed_structure(matrix.indices, matrix.indptr, matrix.shape, "csr_array")
        elif matrix.format == "csc":
            self.structure = compressed_structure(matrix.indices, matrix.indptr, matrix.shape[::-1], "csc_array").T
        elif matrix.format == "coo":
            self.structure = structure_of(matrix.row, matrix.col, matrix.shape, "coo_array")
        else:
            self._converted = matrix.tocsr(copy=True)
            self.structure = _Reading(self._converted).structure

    def holds_for(self, matrix: Any) -> bool:
        return matrix.shape == self._shape and matrix.format not in _LISTS and self._layout.match(*_layout(matrix))

    def values(self, matrix: Any) -> np.ndarray:
        values = as_numpy((matrix if matrix.format in FORMATS else self._converted).data)
        if values.shape != (self.structure.size,):
            raise ValueError(f"a sparse array has {self.structure.size} entries, but data of shape {values.shape}")
        return values

    def snapshot(self, matrix: Any) -> np.ndarray:
        """The values, in an array that never changes. The ops of a loop share one, so the tape stays small."""
        if not self._snapshot.match(values := self.values(matrix)):
            self._snapshot = Contents(values)
        return self._snapshot.arrays[0]


FORMATS = ("coo", "csr", "csc")
_LISTS = ("lil", "dok")

_readings: dict[int, _Reading] = {}


def _layout(matrix: Any) -> tuple[np.ndarray, ...]:
    """All that its structure depends on. A format that must be converted may leave out zeros."""
    if matrix.format in ("csr", "csc"):
        return matrix.indices, matrix.indptr
    if matrix.format == "coo":
        return matrix.coords
    if matrix.format == "dia":
        return matrix.offsets, matrix.data
    return (matrix.indices, matrix.indptr, matrix.data) if matrix.format == "bsr" else ()


def _reading(matrix: Any) -> _Reading:
    last = _readings.get(id(matrix))
    if last is not None and last.holds_for(matrix):
        return last
    if matrix.ndim != 2:
        raise ValueError(f"a sparse array must have two axes, but has shape {matrix.shape}; reshape it")
    reading = _readings[id(matrix)] = _Reading(matrix)
    if last is None:
        weakref.finalize(matrix, _readings.pop, id(matrix), None)
    return reading


def entries(matrix: Any) -> Entries:
    """The values may be the matrix's own array."""
    reading = _reading(matrix)
    return Entries(reading.structure, reading.values(matrix))


def snapshot(matrix: Any) -> Entries:
    """The values are read-only, and stay as they are."""
    reading = _reading(matrix)
    return Entries(reading.structure, reading.snapshot(matrix))
