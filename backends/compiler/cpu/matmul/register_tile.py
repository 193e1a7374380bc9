"""Computes one tile of C, a few rows by a few vectors, whose totals stay in registers.

Each turn of its loop loads one row of a panel of B, and adds a multiple of that to every row of the tile. A is read
one number at a time, so its layout does not matter and it is never copied.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from tapegrad.backends.arrays.dtypes import DType
from tapegrad.backends.compiler.cpu.llvm_text import Function, Index, Pointer, Value
from tapegrad.backends.compiler.cpu.matmul.problem import MOST_LISTED, Axis, Problem
from tapegrad.backends.compiler.cpu.sizes import (
    are_known,
    choose,
    each_case,
    either,
    even_size,
    known_or,
    smaller,
    when,
)
from tapegrad.backends.compiler.cpu.subroutines import call_specialised
from tapegrad.backends.compiler.cpu.target import Target

_MOST_ROWS = 14
_MOST_ROWS_WITH_ADDRESSES = 8  # A row whose place in A is not known needs one of the integer registers.


def tile_width(target: Target, dtype: DType, columns: Index) -> int:
    """The number of columns in a tile, which is a whole number of vectors: up to 2 with 16 registers, or 4 with 32."""
    lanes = target.lanes(dtype)
    return even_size(columns, target.registers // 8 * lanes, lanes)


def most_rows(target: Target, vectors: int, rows: Axis) -> int:
    """How many rows of so many vectors fit in the registers, beside a row of B and two numbers from A."""
    limit = _MOST_ROWS if are_known(rows.length, rows.a) else _MOST_ROWS_WITH_ADDRESSES
    return min(limit, (target.registers - vectors - 2) // vectors)


def emit_tile(function: Function, tile: Problem, height: int, width: int, readable: int) -> None:
    """Writes a product of at most `height` by `width`, whose B has contiguous rows of which `readable` can be read."""
    height, width = known_or(tile.rows.length, height), known_or(tile.columns.length, width)
    if isinstance(tile.columns.length, Value) and isinstance(tile.terms.length, Value):
        _multiply(function, tile, height, width, readable)
        return
    # A known length gives its last block loops of its own, which would repeat the tile's code. So the tile becomes a
    # function, and takes its depth at run time so that all those loops can share it.
    (depth,) = function.match(tile.terms.length)
    call_specialised(function, _multiply, tile.with_terms(tile.terms._replace(length=depth)), height, width, readable)


def _multiply(function: Function, tile: Problem, height: int, width: int, readable: int) -> None:
    """Starts the totals, adds every term to them, and stores them. They are listed row by row, a vector at a time."""
    dtype, columns = tile.c.dtype, tile.columns.length
    lanes = function.target.lanes(dtype)
    vectors = range(0, width, lanes)
    # Rows past the end stand for the last row, which then gets the same values more than once.
    last = tile.rows.length - 1
    lines = [0, *(smaller(i, last) for i in range(1, height))]

    def row_starts(first: Pointer, stride: Callable[[Axis], Index], listed_at: int) -> list[Pointer]:
        """The start of each row of the tile in one of the matrices. A batch axis stacks several groups of rows."""
        if tile.listed:
            return [first + (tile.listed + listed_at)[line] for line in lines]
        starts = [first]
        for axis in tile.batch:
            starts = [start + i * stride(axis) for start in starts for i in range(known_or(axis.length, 0))]
        step = stride(tile.rows)
        return [start + line * step for start in starts for line in lines]

    def earlier_totals() -> list[Value]:
        """What C holds if earlier blocks have begun the sum, and otherwise D."""
        from_c = tile.d is None or is_begun
        starts = row_starts(choose(from_c, tile.c, tile.d), lambda axis: choose(from_c, axis.c, axis.d), MOST_LISTED)
        return [(start + x).load(lanes, columns - x) for start in starts for x in vectors]

    def add_terms(axes: Sequence[Axis], in_a: Index, b: Pointer, totals: Sequence[Value]) -> list[Value]:
        """Writes a loop for each inner axis. `in_a` is how far those around it have moved along the rows of A."""
        if axes:
            axis, *rest = axes
            place = tile.listed_terms.__getitem__ if tile.listed_terms else lambda k: in_a + k * axis.a
            return function.loop(axis.length, lambda k, *sums: add_terms(rest, place(k), b + k * axis.b, sums), totals)
        b_row, previous = [(b + x).load(lanes, readable - x) for x in vectors], iter(totals)
        factors = (a_row[in_a].splat(lanes) for a_row in a_rows)
        return [factor.fma(vector, next(previous)) for factor in factors for vector in b_row]

    def store(totals: Sequence[Value], is_whole: bool) -> None:
        cells = [(c_row + x, None if is_whole else columns - x) for c_row in c_rows for x in vectors]
        for (cell, mask), total in zip(cells, totals):
            cell.store(total, mask)

    a_rows = row_starts(tile.a, lambda axis: axis.a, 0)
    is_begun, zeros = tile.progress > 0, [function.constant(0, dtype, lanes)] * (len(a_rows) * len(vectors))
    totals = add_terms(tile.inner, 0, tile.b, when(either(is_begun, tile.adds_d), earlier_totals, zeros))
    c_rows = row_starts(tile.c, lambda axis: axis.c, MOST_LISTED)
    # On most processors a masked store is slow, so a whole tile has stores of its own.
    each_case(columns >= len(vectors) * lanes, functools.partial(store, totals))
