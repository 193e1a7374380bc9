"""Asks for what a product will need next to be brought from memory, a share with each tile that it computes now."""

from __future__ import annotations

import functools
import math
import operator
from typing import NamedTuple

from tapegrad.backends.compiler.cpu.llvm_text import Function, Index, Pointer
from tapegrad.backends.compiler.cpu.matmul.problem import Problem
from tapegrad.backends.compiler.cpu.sizes import smaller

_LINE_BYTES = 64


class Runs(NamedTuple):
    """Stretches of neighbouring elements."""

    first: Pointer
    length: Index
    number: Index
    apart: Index


def runs_in_b(block: Problem) -> Runs:
    """All of B's axes but the one with the longest step are taken to make up one run."""
    axes = (*block.inner, block.columns)
    *near, far = sorted(axes, key=lambda axis: abs(axis.b) if isinstance(axis.b, int) else math.inf)
    first = block.b + sum((axis.length - 1) * axis.b for axis in near if isinstance(axis.b, int) and axis.b < 0)
    return Runs(first, functools.reduce(operator.mul, [axis.length for axis in near]), far.length, far.b)


def fetch_share(function: Function, runs: Runs, done: Index, more: Index, total: Index) -> None:
    """Fetches the runs that go with `more` parts of some work, when `done` of the `total` have had theirs."""
    start, stop = (x * runs.number / total for x in function.match(done, smaller(done + more, total)))
    for i in function.range(start, stop):
        _fetch_run(function, runs.first + i * runs.apart, runs.length)


def fetch_b(function: Function, block: Problem, done: Index, more: Index, total: Index) -> None:
    if any(axis.b == 1 for axis in (*block.inner, block.columns)):
        fetch_share(function, runs_in_b(block), done, more, total)


def fetch_c_below(function: Function, tile: Problem) -> None:
    for i in function.range(tile.rows.length, 2 * tile.rows.length):
        _fetch_run(function, tile.c + i * tile.rows.c, tile.columns.length)


def _fetch_run(function: Function, first: Pointer, length: Index) -> None:
    step = _LINE_BYTES // first.dtype.itemsize
    for place in function.range(0, length + step - 1, step):
        (first + place).prefetch()
