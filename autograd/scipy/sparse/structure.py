"""A structure says where a sparse array's entries are. It never changes, so what is worked out from it is kept."""

from __future__ import annotations

import copy
import functools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from tapegrad.autograd.scipy.sparse.recent import recent
from tapegrad.backends.arrays.dtypes import INT64


class ByRows(NamedTuple):
    """The entries of row i are `order[starts[i] : starts[i + 1]]`. With no `order`, they are listed by rows already."""

    starts: np.ndarray
    columns: np.ndarray
    order: np.ndarray | None


class Rearranged(NamedTuple):
    """A structure that is made from another, and the `places` that relate their entries, or None if they agree."""

    structure: Structure
    places: np.ndarray | None

    @property
    def nbytes(self) -> int:
        return self.structure.nbytes


class Structure:
    """Entry k lies at `rows[k]`, `columns[k]`. Entries may come in any order, and those at one position add up."""

    def __init__(self, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> None:
        """Nobody may write to the arrays afterwards."""
        self.rows, self.columns = rows.astype(INT64, copy=False), columns.astype(INT64, copy=False)
        self.shape, self.size = shape, len(rows)
        self._transpose: Callable[[], Structure | None] = type(None)
        self._blanks: dict[type, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return structure_of, (self.rows, self.columns, self.shape)

    def __repr__(self) -> str:
        return f"<{self.size} entries in {self.shape}>"

    @property
    def nbytes(self) -> int:
        """With room for what is usually worked out from it."""
        return 32 * self.size + 8 * sum(self.shape)

    def known(self, caller: str) -> Structure:
        return self

    def equals(self, other: Structure) -> bool:
        return self is other or (
            self.shape == other.shape
            and np.array_equal(self.rows, other.rows)
            and np.array_equal(self.columns, other.columns)
        )

    @property
    def T(self) -> Structure:
        if (transpose := self._transpose()) is None:
            transpose = made = Structure(self.columns, self.rows, self.shape[::-1])
            self._transpose, made._transpose = lambda: made, weakref.ref(self)
        return transpose

    @functools.cached_property
    def keys(self) -> np.ndarray:
        """The position of each entry in the flattened array."""
        return self.rows * self.shape[1] + self.columns

    @functools.cached_property
    def by_rows(self) -> ByRows:
        dtype = np.int32 if max(self.size, *self.shape) < 2**31 else np.int64
        if (self.rows[1:] >= self.rows[:-1]).all():
            starts = self.rows.searchsorted(np.arange(self.shape[0] + 1))
            return ByRows(starts.astype(dtype), self.columns.astype(dtype), None)
        # With a column for each entry, SciPy's conversion is a stable sort in linear time.
        marks = np.ones(self.size, bool), self.rows, np.arange(self.size + 1)
        listed = scipy.sparse.csc_array(marks, (self.shape[0], self.size)).tocsr()
        order = listed.indices.astype(dtype)
        return ByRows(listed.indptr.astype(dtype), self.columns[order].astype(dtype), order)

    @property
    def merged(self) -> Rearranged:
        """One entry for each position, in the order of the flattened array, and the place that each entry goes to."""
        return self._merged or Rearranged(self, None)

    @functools.cached_property
    def _merged(self) -> Rearranged | None:
        keys = self.rows * self.shape[1] + self.columns
        if (keys[1:] > keys[:-1]).all():
            return None
        distinct, places = np.unique(keys, return_inverse=True)
        return Rearranged(Structure(*np.divmod(distinct, self.shape[1]), self.shape), places)

    def find(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The entry at each position of a merged structure, or `size` where there is none."""
        wanted = rows * self.shape[1] + columns
        places = self.keys.searchsorted(wanted)
        return np.where(np.append(self.keys, -1)[places] == wanted, places, self.size)

    def in_scipy(self, kind: type, values: np.ndarray) -> Any:
        """A `kind` of SciPy's that shares the index arrays. For CSR the values must be listed by rows; likewise CSC.

        SciPy's constructor takes longer than a small product, so each is a copy of one that it has made.
        """
        if kind not in self._blanks:
            nothing = np.broadcast_to(0.0, self.size)
            if kind.__name__.startswith("coo"):
                self._blanks[kind] = kind((nothing, (self.rows, self.columns)), self.shape)
            else:
                starts, others, _ = (self if kind.__name__.startswith("csr") else self.T).by_rows
                self._blanks[kind] = kind((nothing, others, starts), self.shape)
        matrix = copy.copy(self._blanks[kind])
        matrix.data = values
        return matrix


def structure_of(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int] | None, caller: str = "") -> Structure:
    """The structure for a user's index arrays. Without a shape, it takes the least that holds them."""

    def make() -> Structure:
        if shape is None and not rows.size:
            raise ValueError(f"{caller}: there are no entries to tell the shape from; pass shape=")
        sides = shape or (int(rows.max()) + 1, int(columns.max()) + 1)
        for name, places, side in zip(("row", "column"), (rows, columns), sides):
            if len(outside := places[(places < 0) | (places >= side)]):
                raise ValueError(
                    f"{caller}: {name} index {outside[0]} lies outside the shape {sides}; indices count from 0, "
                    "and may not be negative"
                )
        return Structure(rows.astype(INT64), columns.astype(INT64), sides)

    return recent(("coo", shape), (rows, columns), make)


def compressed_structure(
    others: np.ndarray, starts: np.ndarray, shape: tuple[int, int] | None, caller: str
) -> Structure:
    """The structure that the `indices` and `indptr` of the CSR format describe."""

    def make() -> Structure:
        counts: np.ndarray = np.diff(starts.astype(INT64))
        if not starts.size or starts[0] or starts[-1] != len(others) or (counts < 0).any():
            raise ValueError(f"{caller}: indptr must rise from 0 to the number of entries, {len(others)}")
        if shape is None and not others.size:
            raise ValueError(f"{caller}: there are no entries to tell the shape from; pass shape=")
        sides = shape or (len(counts), int(others.max()) + 1)
        if sides[0] != len(counts):
            raise ValueError(f"{caller}: indptr has {len(starts)} elements, but the shape needs {sides[0] + 1}")
        return structure_of(np.repeat(np.arange(len(counts)), counts), others, sides, caller)

    return recent(("csr", shape), (others, starts), make)


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The numbers from each start on, so many of each, one run after another."""
    ends = counts.cumsum()
    return np.arange(ends[-1] if len(ends) else 0) + np.repeat(starts - ends + counts, counts)
