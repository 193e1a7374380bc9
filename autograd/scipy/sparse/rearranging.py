"""The structures that sums, products and selections of sparse arrays have. Values play no part here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from tapegrad.autograd.scipy.sparse.recent import recent
from tapegrad.autograd.scipy.sparse.structure import Rearranged, Structure, ranges


class Pairs(NamedTuple):
    """Entry k of the structure is the product of the entries `left[k]` and `right[k]` of two others."""

    structure: Structure
    left: np.ndarray
    right: np.ndarray

    @property
    def nbytes(self) -> int:
        return self.structure.nbytes + self.left.nbytes + self.right.nbytes


def joined(parts: Sequence[Structure], corners: Sequence[tuple[int, int]], shape: tuple[int, int]) -> Structure:
    """The entries of all the parts, one after another. Each part is moved to its top left corner."""

    def make() -> Structure:
        rows = np.concatenate([x.rows + top for x, (top, _) in zip(parts, corners)])
        return Structure(rows, np.concatenate([x.columns + left for x, (_, left) in zip(parts, corners)]), shape)

    return recent(("joined", *parts, *corners, shape), (), make, sum(x.nbytes for x in parts))


def selected(source: Structure, rows: np.ndarray, columns: np.ndarray) -> Rearranged:
    """Some rows and columns of a merged structure, and the entry that each of the new ones is."""

    def make() -> Rearranged:
        numbered = source.in_scipy(scipy.sparse.csr_array, np.arange(1, source.size + 1))
        part = numbered[rows][:, columns].sorted_indices().tocoo()
        return Rearranged(Structure(part.row, part.col, part.shape), part.data - 1)

    return recent(("selected", source), (rows, columns), make, source.nbytes)


def between_diagonals(source: Structure, lowest: float, highest: float) -> Rearranged:
    def make() -> Rearranged:
        offsets = source.columns - source.rows
        kept = np.flatnonzero((offsets >= lowest) & (offsets <= highest))
        return Rearranged(Structure(source.rows[kept], source.columns[kept], source.shape), kept)

    return recent(("diagonals", source, lowest, highest), (), make, source.nbytes)


def in_both(a: Structure, b: Structure) -> Pairs:
    """The entries that two merged structures both have, for their elementwise product."""

    def make() -> Pairs:
        _, left, right = np.intersect1d(a.keys, b.keys, assume_unique=True, return_indices=True)
        return Pairs(Structure(a.rows[left], a.columns[left], a.shape), left, right)

    return recent(("both", a, b), (), make, a.nbytes + b.nbytes)


def chained(a: Structure, b: Structure) -> Pairs:
    """For the matrix product of two merged structures, with an entry for each term of its sums."""

    def make() -> Pairs:
        starts = b.by_rows.starts.astype(np.int64)
        counts = np.diff(starts)[a.columns]
        left, right = np.repeat(np.arange(a.size), counts), ranges(starts[a.columns], counts)
        return Pairs(Structure(a.rows[left], b.columns[right], (a.shape[0], b.shape[1])), left, right)

    return recent(("chained", a, b), (), make, a.nbytes + b.nbytes)


def kronecker(a: Structure, b: Structure) -> Structure:
    """An entry for each pair of theirs, in the order of an outer product."""

    def make() -> Structure:
        rows, columns = np.add.outer(a.rows * b.shape[0], b.rows), np.add.outer(a.columns * b.shape[1], b.columns)
        return Structure(rows.ravel(), columns.ravel(), (a.shape[0] * b.shape[0], a.shape[1] * b.shape[1]))

    return recent(("kronecker", a, b), (), make, a.nbytes + b.nbytes)


def diagonal_length(shape: tuple[int, int], offset: int) -> int:
    return min(shape[0] + min(offset, 0), shape[1] - max(offset, 0))


def banded(offsets: tuple[int, ...], shape: tuple[int, int]) -> Structure:
    """Whole diagonals, one after another."""

    def make() -> Structure:
        counts, shifts = np.array([diagonal_length(shape, k) for k in offsets], int), np.array(offsets, int)
        return Structure(ranges(np.maximum(-shifts, 0), counts), ranges(np.maximum(shifts, 0), counts), shape)

    return recent(("banded", offsets, shape), (), make)
