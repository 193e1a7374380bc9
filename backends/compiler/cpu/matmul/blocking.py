"""Cuts a matrix product into blocks that stay in the caches while they are read again and again.

A tile of C, `height` rows by `width` columns, stays in registers. Tiles above one another read the same panel of B,
`depth` by `width`, which stays in the first-level cache. Panels beside one another meet the same block of A, `band`
rows by `depth`, which stays in the second-level cache. A band of C is finished a `stripe` of columns at a time, so that
it goes out to memory only once.

Each element of C takes its terms one at a time and in order, so the sizes of these blocks do not change its rounding.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence

from tapegrad.backends.compiler.cpu.llvm_text import INT64, Function
from tapegrad.backends.compiler.cpu.matmul.fetching import fetch_b, fetch_c_below
from tapegrad.backends.compiler.cpu.matmul.panels import pack
from tapegrad.backends.compiler.cpu.matmul.problem import Axis, Problem
from tapegrad.backends.compiler.cpu.matmul.register_tile import emit_tile, most_rows, tile_width
from tapegrad.backends.compiler.cpu.sizes import (
    Condition,
    are_known,
    blocks,
    both,
    choose,
    either,
    even_size,
    known_or,
    round_up,
    smaller,
    when,
)

PANEL_BYTES = 32 * 1024  # about a first-level cache
BLOCK_BYTES = 384 * 1024  # part of a second-level cache
STRIPE_BYTES = 2048 * 1024  # part of a last-level cache

# A smaller matrix is likely to be in a near cache, and fewer tiles would be done before what they fetch has come.
NEAR_BYTES, _FEWEST_FETCHING_TILES = 512 * 1024, 8

# If A is transposed, as in a weight's gradient, each term of a tile may need a cache line, or even a page, of its own.
_FAR_BYTES, _MOST_FAR_TERMS = 512, 96


def emit_product(function: Function, problem: Problem, width: int | None = None) -> None:
    """Writes a product. If its columns are not known, a caller that expects few can give their `tile_width`."""
    target, dtype = function.target, problem.c.dtype
    lanes, rows, columns, terms = target.lanes(dtype), problem.rows, problem.columns, problem.terms
    width = width or tile_width(target, dtype, columns.length)
    tallest, deepest = most_rows(target, width // lanes, rows), PANEL_BYTES // (width * dtype.itemsize)
    if len(problem.inner) == 1 and abs(known_or(terms.a, 0)) * dtype.itemsize >= _FAR_BYTES:
        deepest = min(deepest, _MOST_FAR_TERMS)
    outer, problem = _separate_outer_axes(problem, tallest, deepest)

    # Blocks of even size leave no sliver at the end. The depth is in whole vectors, which a transposing copy moves.
    height = even_size(rows.length, tallest)
    depth = even_size(terms.length, deepest, lanes)
    if isinstance(terms.length, int):
        depth = min(depth, terms.length)
    band = even_size(rows.length, BLOCK_BYTES // (height * depth * dtype.itemsize) * height, height)

    packs = _repays_packing(problem, height, depth)
    never_packs = packs is False and are_known(columns.length)
    room = None if never_packs else function.stack(dtype, round_up(depth, lanes) * width)
    if are_known(problem.progress) and (depth != terms.length or any(axis.c == 0 for axis in outer)):
        # With its progress left to run time, the first block of a sum shares its code with the later ones.
        problem = problem._replace(progress=function.constant(0, INT64))

    stripe = round_up(max(STRIPE_BYTES // (band * dtype.itemsize), 1), width)
    is_b_far, is_c_far = (columns.length * x.length > NEAR_BYTES // dtype.itemsize for x in (terms, rows))
    fetches_b = both(is_b_far, rows.length > _FEWEST_FETCHING_TILES * height)

    def emit_block(block: Problem) -> None:
        for left, column_count in blocks(function, block.columns.length, width):
            unpacked = block.some_columns(left, column_count)
            panel, readable = pack(function, unpacked, width, room, packs)
            is_last = left + width >= block.columns.length
            following = unpacked.moved(columns, choose(is_last, 0 - left, width))
            following = following.moved(terms, choose(is_last, depth, 0))
            for row, count in blocks(function, block.rows.length, height):
                tile = panel.some_rows(row, count)
                when(fetches_b, functools.partial(fetch_b, function, following, row, height, block.rows.length))
                when(both(is_c_far, not tile.listed), functools.partial(fetch_c_below, function, tile))
                emit_tile(function, tile, height, width, readable)

    for matrix in each_position(function, problem, outer):
        for top, row_count in blocks(function, rows.length, band):
            for left, column_count in blocks(function, columns.length, stripe):
                part = matrix.some_rows(top, row_count).some_columns(left, column_count)
                for first, term_count in blocks(function, terms.length, depth):
                    emit_block(part.some_terms(first, term_count))


def _separate_outer_axes(problem: Problem, tallest: int, deepest: int) -> tuple[list[Axis], Problem]:
    """The batch and inner axes that get loops around everything else, and the problem that is left inside them.

    Short axes, such as a convolution has, stay inside, where they make a tile taller or its sum longer.
    """
    batch, (*summed, terms) = list(problem.batch), problem.inner
    stacked, inner = [], [terms]
    if batch and batch[-1].b == 0 and _hold_at_most([batch[-1], problem.rows], tallest):
        stacked.append(batch.pop())
    if problem.columns.b == 1 and are_known(problem.columns.length):  # B then needs no packing.
        while summed and _hold_at_most([summed[-1], *inner], deepest):
            inner.insert(0, summed.pop())
    # The longest steps through A go outermost, so that A is read about once and in order.
    outer = sorted([*summed, *batch], key=lambda axis: -abs(axis.a) if isinstance(axis.a, int) else -math.inf)
    return outer, problem._replace(batch=tuple(stacked), inner=tuple(inner))


def _hold_at_most(axes: Sequence[Axis], positions: int) -> bool:
    """Whether the axes are known to have no more than so many positions between them."""
    return math.prod(known_or(axis.length, positions + 1) for axis in axes) <= positions


def _repays_packing(problem: Problem, height: int, depth: int) -> Condition:
    """Whether to copy each panel of B, because its rows are not contiguous, or lie far apart and are read often."""
    if problem.columns.b != 1:
        return True
    if len(problem.inner) > 1:
        return False
    rows, terms = problem.rows, problem.terms
    # With known sizes a copy also costs the time to compile it, so it must gain more. Otherwise its code exists anyway.
    tiles, most_bytes = (4, PANEL_BYTES) if are_known(rows.length, terms.b) else (2, PANEL_BYTES // 2)
    spread, most = smaller(terms.length, depth) * terms.b, most_bytes // problem.b.dtype.itemsize
    return both(rows.length > tiles * height, either(spread > most, spread < -most))


def each_position(function: Function, problem: Problem, axes: Sequence[Axis]) -> Iterator[Problem]:
    """Writes a loop for each axis, and yields the problem as it is inside them all."""
    if not axes:
        yield problem
        return
    for i in function.range(0, axes[0].length):
        yield from each_position(function, problem.moved(axes[0], i), axes[1:])
