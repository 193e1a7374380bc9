"""Finds how small and how large an integer can be, so that an index such as `position + 1` needs no check."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence

import numpy as np

from tapegrad.backends.arrays.dtypes import DType
from tapegrad.backends.compiler.ir.nodes import Node, Strided, uniform_value

# Each of these takes its extremes where its operands do.
_MONOTONE = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "maximum": max, "minimum": min}
_DEEPEST = 6  # nodes between an index and what it is known from


def widest_ends(dtype: DType) -> tuple[int, int] | None:
    """The least and the greatest value of a dtype of integers or booleans."""
    if dtype.kind in "iu":
        bits = 8 * dtype.itemsize - (dtype.kind == "i")
        return -(1 << bits) if dtype.kind == "i" else 0, (1 << bits) - 1
    return (0, 1) if dtype.kind == "b" else None


def result_ends(op: str, dtype: DType, operands: Sequence[tuple[int, int]]) -> tuple[int, int] | None:
    """The ends of an elementwise op's integers, given its operands'. None if there is no rule, or it may wrap."""
    if op == "where":
        corners = [*operands[1], *operands[2]]
    elif op == "fmod" and operands[0][0] >= 0 and operands[1][0] > 0:
        corners = [0, operands[1][1] - 1]
    elif op in _MONOTONE or op == "cast":
        corners = list(itertools.starmap(_MONOTONE.get(op, int), itertools.product(*operands)))  # type: ignore[arg-type]
    else:
        return None
    limits = np.iinfo(dtype)
    return (min(corners), max(corners)) if limits.min <= min(corners) and max(corners) <= limits.max else None


class Bounds:
    """`given` has the least and the greatest value of the positions and rows that loops take."""

    def __init__(self) -> None:
        self.given: dict[Node, tuple[int, int]] = {}

    def lies_within(self, x: Strided, low: float, high: float) -> bool:
        """Whether every element is known to be an integer from `low` to `high`."""
        ends = self.ends(x)
        return ends is not None and low <= ends[0] and ends[1] <= high

    def ends(self, x: Strided, depth: int = _DEEPEST) -> tuple[int, int] | None:
        """A least and a greatest value, if any are known."""
        node = x.node
        if node.dtype.kind not in "iu":
            return None
        if (number := uniform_value(x)) is not None:
            return int(number), int(number)
        if node.op == "iota":
            return 0, node.size - 1
        if not depth or node.op not in (*_MONOTONE, "cast"):
            return self.given.get(node)
        anything = widest_ends(node.dtype) if node.op in ("maximum", "minimum") else None  # these clip it
        operands = [ends for y in node.inputs if (ends := self.ends(y, depth - 1) or anything)]
        return result_ends(node.op, node.dtype, operands) if len(operands) == len(node.inputs) else None
