"""A solution between its steps: a polynomial for each step.

With x from 0 to 1 along the step, and the terms a, b, c, ..., it is a + x (b + (1 - x) (c + x (d + (1 - x) (...)))).
So it is exact at both ends.
"""

from __future__ import annotations

from typing import NamedTuple

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.creation import arange
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.sorting import searchsorted
from tapegrad.autograd.scipy.solving.outcomes import with_derivatives_of
from tapegrad.autograd.transforms.differentiation import stop_gradient


class Pieces(NamedTuple):
    """`spans` (rows, 2) has the times at which each step starts and ends, and `terms` is (rows, terms, n).

    Only the first `used` rows mean anything.
    """

    spans: Tensor
    terms: Tensor
    used: Tensor

    def rows_at(self, times: Tensor, direction: Tensor) -> Tensor:
        is_used = arange(self.spans.shape[0], device=self.spans.device) < self.used - 1
        ends = where(is_used, direction * stop_gradient(self.spans)[:, 1], float("inf"))
        return searchsorted(ends, direction * stop_gradient(times))

    def trimmed(self) -> Pieces:
        count = int(self.used)
        return Pieces(self.spans[:count].copy(), self.terms[:count].copy(), self.used)

    def at(self, times: Tensor, direction: Tensor) -> Tensor:
        """The states (k, n) at times (k,). Beyond either end, the nearest polynomial goes on."""
        rows = self.rows_at(times, direction)
        spans, terms = self.spans[rows], self.terms[rows]
        lengths = spans[:, 1] - spans[:, 0]
        x = ((times - spans[:, 0]) / where(lengths == 0, 1.0, lengths)).astype(terms.dtype)[:, None]
        total, rest = terms[:, -1], 1 - x
        for place in reversed(range(terms.shape[1] - 1)):
            total = terms[:, place] + (rest if place % 2 else x) * total
        return total


class Trajectory(NamedTuple):
    """The values come from `pieces`, and the derivatives from `refined` if there is that; see `twin`."""

    pieces: Pieces
    refined: Pieces | None
    direction: Tensor
    has_kink: Tensor | None

    def trimmed(self) -> Trajectory:
        """Without the rows that were not used."""
        return self._replace(pieces=self.pieces.trimmed(), refined=self.refined and self.refined.trimmed())

    def at(self, times: Tensor) -> Tensor:
        if self.refined is None:
            return self.pieces.at(times, self.direction)
        values = self.pieces.at(stop_gradient(times), self.direction)
        states = with_derivatives_of(values, self.refined.at(times, self.direction))
        if self.has_kink is None:
            return states
        # This power of 0 leaves the first derivative alone, and makes the second, which would be wrong, not finite.
        return states + where(self.has_kink, where(self.has_kink, states - stop_gradient(states), 1) ** 1.5, 0)
