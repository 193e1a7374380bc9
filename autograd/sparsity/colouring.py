"""Chooses the few passes that give all the entries of a sparse Jacobian.

Columns that share no row get one *colour*, and one pass of forward mode finds them all at once. Reverse mode does the
same for rows. A dense row would give each column a colour of its own, so such rows are left to reverse mode.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from tapegrad.autograd.scipy.sparse.structure import Structure

_REVERSE_COST = 1.5  # of a pass, beside one of forward mode


class Colouring(NamedTuple):
    """The colour of each column and of each row, or -1 if it needs none. A row that has one is found by it."""

    columns: np.ndarray
    rows: np.ndarray

    @property
    def counts(self) -> tuple[int, int]:
        """The numbers of passes in forward mode and in reverse mode."""
        return int(self.columns.max(initial=-1)) + 1, int(self.rows.max(initial=-1)) + 1

    @property
    def cost(self) -> float:
        return self.counts[0] + _REVERSE_COST * self.counts[1]


def _row_colours(structure: Structure, is_wanted: np.ndarray) -> np.ndarray:
    """Colours the rows, counting only wanted entries.

    Each row gets the lowest colour that none of its columns has yet.
    """
    starts, columns, _ = Structure(structure.rows[is_wanted], structure.columns[is_wanted], structure.shape).by_rows
    colours, listed = np.full(structure.shape[0], -1, np.int32), columns.data
    used = [0] * structure.shape[1]  # a bit for each colour
    for row, (start, stop) in enumerate(itertools.pairwise(starts.tolist())):
        if start < stop:
            taken, own = 0, listed[start:stop].tolist()
            for column in own:
                taken |= used[column]
            lowest = ~taken & (taken + 1)
            for column in own:
                used[column] |= lowest
            colours[row] = lowest.bit_length() - 1
    return colours


def _split(structure: Structure, is_reverse: np.ndarray) -> Colouring:
    """With these rows in reverse mode."""
    entries = is_reverse[structure.rows]
    return Colouring(_row_colours(structure.T, ~entries), _row_colours(structure, entries))


def coloured(structure: Structure, may_go_forward: bool) -> Colouring:
    """The longest rows go to reverse mode: none of them, some, or all, whichever takes the fewest passes."""
    lengths = np.bincount(structure.rows, minlength=structure.shape[0])
    if not may_go_forward:
        return _split(structure, lengths > 0)
    # Forward mode needs at least as many colours as its longest row has entries, and reverse mode likewise.
    longest, bounds = int(lengths.max(initial=0)), {}
    for limit in [*(longest >> i for i in range(longest.bit_length())), 0]:
        is_reverse = lengths > limit
        heights = np.bincount(structure.columns[is_reverse[structure.rows]])
        forward = int(lengths[~is_reverse].max(initial=0))
        bounds[forward] = forward + _REVERSE_COST * heights.max(initial=0)
    limits = sorted(bounds, key=bounds.__getitem__)
    best = _split(structure, lengths > limits[0])
    for limit in limits[1:]:
        if bounds[limit] < best.cost:
            best = min(best, _split(structure, lengths > limit), key=lambda x: x.cost)
    return best
