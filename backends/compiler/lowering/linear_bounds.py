"""Bounds an index in a loop whose count depends on an outer loop.

In `for j in range(i + 1, n)`, the index is `position + i + 1`. Both terms may be nearly n, but never at once. That
shows when the position gives way to its own greatest value, `n - (i + 1) - 1`, since `i` then cancels.
"""

from __future__ import annotations

import math

from tapegrad.backends.arrays.dtypes import INT64
from tapegrad.backends.compiler.ir.nodes import Node, Strided, uniform_value
from tapegrad.backends.compiler.lowering.bounds import Bounds

Terms = dict[Strided | None, int]
"""A sum of multiples of single numbers. None stands for the number 1."""

_DEEPEST = 8  # nodes between an index and its terms
_MOST = 2**63 - 1


class LinearBounds(Bounds):
    """`counts` has the count that belongs to the position of each loop whose count is given when it runs."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: dict[Node, Strided] = {}

    def lies_within(self, x: Strided, low: float, high: float) -> bool:
        if super().lies_within(x, low, high):
            return True
        if not self.counts or x.shape or x.dtype != INT64:
            return False
        terms = _terms(x)
        return any(y is not None and y.node in self.counts for y in terms) and self._sum_lies_within(terms, low, high)

    def _sum_lies_within(self, terms: Terms, low: float = -math.inf, high: float = math.inf) -> bool:
        """Integers wrap round, so the terms may overflow as long as the whole cannot."""
        below, above = self._greatest(_plus({}, terms, -1)), self._greatest(terms)
        return below is not None and above is not None and max(low, -_MOST) <= -below and above <= min(high, _MOST)

    def _greatest(self, terms: Terms) -> int | None:
        if rising := [x for x, factor in terms.items() if x is not None and x.node in self.counts and factor > 0]:
            position = max(rising, key=lambda x: x.node.number)  # Its count depends only on older ones.
            count = _terms(_while_running(self.counts[position.node]))
            room = _plus(count, {position: 1, None: 1}, -1)
            return self._greatest(_plus(terms, room, terms[position])) if self._sum_lies_within(count) else None
        total = 0
        for x, factor in terms.items():
            if (ends := (1, 1) if x is None else self.ends(x)) is None:
                return None
            total += factor * ends[factor > 0]
        return total


def _while_running(count: Strided) -> Strided:
    """`maximum(n, 0)` is n in a loop that makes a pass."""
    node = count.node
    return node.inputs[0] if node.op == "maximum" and not node.shape and uniform_value(node.inputs[1]) == 0 else count


def _plus(first: Terms, second: Terms, factor: int) -> Terms:
    sums = {x: first.get(x, 0) + factor * second.get(x, 0) for x in first | second}
    return {x: total for x, total in sums.items() if total}


def _terms(x: Strided, depth: int = _DEEPEST) -> Terms:
    node = x.node
    if (number := uniform_value(x)) is not None:
        return {None: int(number)}
    if not depth or node.shape or node.op not in ("add", "subtract", "multiply"):
        return {x: 1}
    a, b = (_terms(y, depth - 1) for y in node.inputs)
    if node.op != "multiply":
        return _plus(a, b, 1 if node.op == "add" else -1)
    for terms, factor in (a, b), (b, a):
        if factor.keys() <= {None}:
            return _plus({}, terms, factor.get(None, 0))
    return {x: 1}
