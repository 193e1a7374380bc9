"""Generates a matrix product from tiles that stay in registers.

A tile of C is a few rows by a few vectors. Each turn of its loop loads one row of a panel of B, and
adds a multiple of it to every row of the tile. A is read one number at a time, so any layout will
do. A panel of B is first copied to the stack if its rows are not contiguous, or lie far apart.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tapegrad.backends.arrays.dtypes import DType
from tapegrad.backends.compiler.cpu.llvm_text import INT64, Function, Index, Module, Pointer, Value
from tapegrad.backends.compiler.cpu.target import Target
from tapegrad.backends.compiler.ir.kernels import Kernel

PANEL_BYTES = 32 * 1024  # of B, read again for each tile: about a first-level cache
BLOCK_BYTES = 384 * 1024  # of A, read again for each panel: part of a second-level cache


class _Axis(NamedTuple):
    """A length, and the strides of A, B and C along it."""

    length: int
    a: int
    b: int
    c: int


class _Tile(NamedTuple):
    """Its innermost loop is `deepest`, whose length is given at run time. The loops `around` that are fixed."""

    dtype: DType
    rows: tuple[tuple[int, int], ...]  # where each starts in A and in C
    columns: int
    around: tuple[_Axis, ...]
    deepest: tuple[int, int]  # the strides of A and B


def _even(total: int, most: int) -> int:
    """The block size, up to `most`, that divides `total` most evenly."""
    return -(-total // -(-total // most))


def tile_shape(target: Target, dtype: DType, columns: int) -> tuple[int, int]:
    """A tile's width, and the most rows that the registers then hold."""
    lanes = target.lanes(dtype)
    vectors = _even(-(-columns // lanes), target.registers // 8)
    return vectors * lanes, min(14, (target.registers - vectors - 2) // vectors)


def add_products(factors: Sequence[Pointer], vectors: Sequence[Value], totals: Sequence[Value]) -> list[Value]:
    """One turn of a tile's loop: each row gains its factor times the vectors."""
    previous, rows = iter(totals), (factor.load().splat(vectors[0].lanes) for factor in factors)
    return [row.fma(vector, next(previous)) for row in rows for vector in vectors]


def _blocks(function: Function, total: int, size: int, body: Callable[[Index, int], object]) -> None:
    """Calls `body(start, length)` for each block, in a loop and then for what is left over."""

    def turn(i: Index) -> None:
        body(i * size, size)

    function.loop(total // size, turn)
    if total % size:
        body(total - total % size, total % size)


def _nest(
    function: Function, axes: Sequence[_Axis], pointers: Sequence[Pointer], body: Callable[..., object], done: Index = 0
) -> None:
    """Calls `body(pointers, done)` inside loops. `done` is 0 until an axis that is summed over has moved."""
    if not axes:
        body(pointers, done)
        return

    def turn(i: Index) -> None:
        moved = [pointer + i * stride for pointer, stride in zip(pointers, axes[0][1:])]
        _nest(function, axes[1:], moved, body, done if axes[0].c else done + i)

    function.loop(axes[0].length, turn)


def emit_matmul(function: Function, kernel: Kernel, pointers: Sequence[Pointer]) -> None:
    """Writes a "matmul" kernel, given the addresses of A, B and C."""
    axes = [_Axis(length, *strides) for length, *strides in zip(kernel.shape, *(x.strides for x in kernel.accesses))]
    *batch, rows, columns = axes[: kernel.reduced[0]]
    *outer, inner = axes[kernel.reduced[0] :]
    dtype = pointers[0].dtype
    lanes, (width, tallest) = function.target.lanes(dtype), tile_shape(function.target, dtype, columns.length)
    deepest = PANEL_BYTES // (width * dtype.itemsize)

    # Short axes, as a convolution has, go inside the tile.
    around: list[_Axis] = []
    while outer and outer[-1].length * math.prod(x.length for x in (*around, inner)) <= deepest:
        around.insert(0, outer.pop())
    stacked = [(0, 0)]
    if batch and not batch[-1].b and batch[-1].length * rows.length <= tallest:
        stacked = [(i * batch[-1].a, i * batch[-1].c) for i in range(batch[-1].length)]
        batch.pop()

    height = _even(rows.length, tallest)
    depth = min(inner.length, -(-_even(inner.length, deepest) // lanes) * lanes)
    is_spread = rows.length > 4 * height and depth * abs(inner.b) * dtype.itemsize > PANEL_BYTES and not around
    packed = function.stack(dtype, (depth + lanes) * width) if columns.b != 1 or is_spread else None
    block = height * _even(-(-rows.length // height), max(1, BLOCK_BYTES // (height * depth * dtype.itemsize)))

    def matrix(pointers: Sequence[Pointer], done: Index) -> None:
        a, b, c = pointers

        def panel(top: Index, tall: int, k: Index, deep: int, left: Index, wide: int) -> None:
            source = b + k * inner.b + left * columns.b
            if packed:
                _pack(function, source, packed, deep, wide, inner.b, columns.b, width)

            def tile(row: Index, high: int) -> None:
                starts = tuple((x + i * rows.a, y + i * rows.c) for x, y in stacked for i in range(high))
                layout = _Tile(dtype, starts, wide, tuple(around), (inner.a, width if packed else inner.b))
                name = _tile_function(function.module, layout, accumulates=bool(outer) or depth < inner.length)
                corner = [a + (top + row) * rows.a + k * inner.a, packed or source, c + (top + row) * rows.c + left]
                function.call(name, [*corner, deep, done + k])

            _blocks(function, tall, height, tile)

        def slab(top: Index, tall: int, k: Index, deep: int) -> None:
            _blocks(function, columns.length, width, functools.partial(panel, top, tall, k, deep))

        def band(top: Index, tall: int) -> None:
            _blocks(function, inner.length, depth, functools.partial(slab, top, tall))

        _blocks(function, rows.length, block, band)

    # The loops over the larger operand's axes go outside, so that the smaller one stays in the cache.
    _nest(function, sorted([*outer, *batch], key=lambda axis: -abs(axis.a)), pointers, matrix)


def _tile_function(module: Module, tile: _Tile, accumulates: bool) -> str:
    lanes = module.target.lanes(tile.dtype)
    starts = range(0, tile.columns, lanes)

    def body(function: Function, a: Pointer, b: Pointer, c: Pointer, depth: Value, done: Value) -> None:
        cells = [(c + (row + x), tile.columns - x) for _, row in tile.rows for x in starts]
        totals = [function.constant(0, tile.dtype, lanes)] * len(cells)
        if accumulates:
            totals = function.branch(done > 0, lambda: [cell.load(lanes, mask) for cell, mask in cells], totals)

        def sum_over(level: int, a: Pointer, b: Pointer, totals: Sequence[Value]) -> list[Value]:
            if level > len(tile.around):
                vectors = [(b + x).load(lanes, tile.columns - x) for x in starts]
                return add_products([a + row for row, _ in tile.rows], vectors, totals)
            count, a_step, b_step = tile.around[level][:3] if level < len(tile.around) else (depth, *tile.deepest)
            return function.loop(
                count, lambda k, *sums: sum_over(level + 1, a + k * a_step, b + k * b_step, sums), totals
            )

        for (cell, mask), total in zip(cells, sum_over(0, a, b, totals)):
            cell.store(total, mask)

    return module.define(body, tile.dtype, tile.dtype, tile.dtype, None, None, key=(tile, accumulates))


def _pack(
    function: Function, source: Pointer, packed: Pointer, deep: int, wide: int, inner: int, column: int, width: int
) -> None:
    """Copies `deep` by `wide` elements, with strides `inner` and `column`, to rows `width` apart."""
    lanes = function.target.lanes(source.dtype)
    if inner == 1 and column != 1:

        def square(x: Index, count: int, k: Index, length: int) -> None:
            name = transpose_function(function.module, source.dtype, partial=min(count, length) < lanes)
            function.call(name, [source + x * column + k, column, packed + k * width + x, width, count, length])

        _blocks(
            function, wide, lanes, lambda x, count: _blocks(function, deep, lanes, functools.partial(square, x, count))
        )
        return

    def row(k: Index) -> None:
        for x in range(0, wide, lanes):
            start = source + k * inner + x * column
            if column != 1:
                start += function.vector([lane * column for lane in range(lanes)], INT64)
            (packed + k * width + x).store(start.load(lanes, wide - x))

    function.loop(deep, row)


def transpose_function(module: Module, dtype: DType, partial: bool) -> str:
    """Transposes one square of lanes by lanes. If `partial`, it reads only `count` rows of `length`."""
    lanes = module.target.lanes(dtype)
    low = [lane // 2 + lanes * (lane % 2) for lane in range(lanes)]
    high = [pick + lanes // 2 for pick in low]

    def body(
        function: Function, source: Pointer, apart: Value, out: Pointer, width: Value, count: Value, length: Value
    ) -> None:
        mask = function.vector(range(lanes), INT64) < length if partial else None
        places = [(count > i).select(i, 0) if partial else i for i in range(lanes)]
        rows = [(source + apart * i).load(lanes, mask) for i in places]
        for _ in range(lanes.bit_length() - 1):  # interleaving the halves this often is a transposition
            rows = [a.shuffle(picks, b) for a, b in zip(rows, rows[lanes // 2 :]) for picks in (low, high)]
        for i, row in enumerate(rows):
            (out + width * i).store(row)

    return module.define(body, dtype, None, dtype, None, None, None, key=("transpose", dtype, partial))
