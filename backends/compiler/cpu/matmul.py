"""Generates a matrix product from tiles that stay in registers.

A tile of C is a few rows by a few vectors. Each turn of its loop loads one row of a panel of B, and
adds a multiple of it to every row of the tile. A is read one number at a time, so any layout will
do. A panel of B is first copied to the stack if its rows are not contiguous, or lie far apart.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tapegrad.backends.compiler.cpu.ir import INT64, Function, Index, Module, Pointer, Value
from tapegrad.backends.compiler.cpu.target import Target
from tapegrad.backends.compiler.kernel import Kernel
from tapegrad.backends.dtypes import DType

_PANEL_BYTES = 32 * 1024  # of B, read again for each tile: about a first-level cache
_BLOCK_BYTES = 384 * 1024  # of A, read again for each panel: part of a second-level cache


class _Tile(NamedTuple):
    dtype: DType
    rows: int
    columns: int
    a_row: int  # these four are strides
    a_inner: int
    b_inner: int
    c_row: int


def _even(total: int, most: int) -> int:
    """The block size, up to `most`, that divides `total` most evenly."""
    return -(-total // -(-total // most))


def _blocks(function: Function, total: int, size: int, body: Callable[[Index, int], object]) -> None:
    """Calls `body(start, length)` for each block, in a loop and then for what is left over."""

    def turn(i: Index) -> None:
        body(i * size, size)

    function.loop(total // size, turn)
    if total % size:
        body(total - total % size, total % size)


def _tile_shape(target: Target, lanes: int, rows: int, columns: int) -> tuple[int, int]:
    vectors = _even(-(-columns // lanes), target.registers // 8)
    return _even(rows, min(12, (target.registers - vectors - 2) // vectors)), vectors * lanes


def emit_matmul(function: Function, kernel: Kernel, pointers: Sequence[Pointer], axis: int = 0) -> None:
    """Writes a "matmul" kernel, given the addresses of A, B and C."""
    if axis < len(kernel.shape) - 3:

        def each(i: Index) -> None:
            moved = [pointer + i * x.strides[axis] for pointer, x in zip(pointers, kernel.accesses)]
            emit_matmul(function, kernel, moved, axis + 1)

        function.loop(kernel.shape[axis], each)
        return

    (a, b, c), (rows, columns, inner) = pointers, kernel.shape[-3:]
    (a_row, _, a_inner), (_, b_column, b_inner), (c_row, _, _) = (x.strides[-3:] for x in kernel.accesses)
    dtype, lanes = c.dtype, function.target.lanes(c.dtype)
    height, width = _tile_shape(function.target, lanes, rows, columns)
    depth = _even(inner, _PANEL_BYTES // (width * dtype.itemsize))
    depth = min(inner, -(-depth // lanes) * lanes)
    packs = b_column != 1 or (rows > 4 * height and depth * abs(b_inner) * dtype.itemsize > _PANEL_BYTES)
    packed = function.stack(dtype, (depth + lanes) * width) if packs else None

    def panel(top: Index, tall: int, k: Index, deep: int, left: Index, wide: int) -> None:
        source = b + k * b_inner + left * b_column
        if packed:
            _pack(function, source, packed, deep, wide, b_inner, b_column, width)

        def tile(row: Index, high: int) -> None:
            layout = _Tile(dtype, high, wide, a_row, a_inner, width if packed else b_inner, c_row)
            name = _tile_function(function.module, layout, accumulates=depth < inner)
            start = a + (top + row) * a_row + k * a_inner
            function.call(name, [start, packed or source, c + (top + row) * c_row + left, deep, k])

        _blocks(function, tall, height, tile)

    def slab(top: Index, tall: int, k: Index, deep: int) -> None:
        _blocks(function, columns, width, functools.partial(panel, top, tall, k, deep))

    block = height * _even(-(-rows // height), max(1, _BLOCK_BYTES // (height * depth * dtype.itemsize)))
    _blocks(
        function, rows, block, lambda top, tall: _blocks(function, inner, depth, functools.partial(slab, top, tall))
    )


def _tile_function(module: Module, tile: _Tile, accumulates: bool) -> str:
    lanes = module.target.lanes(tile.dtype)
    starts = range(0, tile.columns, lanes)

    def body(function: Function, a: Pointer, b: Pointer, c: Pointer, depth: Value, done: Value) -> None:
        cells = [(c + (row * tile.c_row + x), tile.columns - x) for row in range(tile.rows) for x in starts]
        totals = [function.constant(0, tile.dtype, lanes)] * len(cells)
        if accumulates:
            totals = function.branch(done > 0, lambda: [cell.load(lanes, mask) for cell, mask in cells], totals)

        def turn(k: Value, *totals: Value) -> list[Value]:
            a_column, b_row, previous = a + k * tile.a_inner, b + k * tile.b_inner, iter(totals)
            vectors = [(b_row + x).load(lanes, tile.columns - x) for x in starts]
            factors = (a_column[row * tile.a_row].splat(lanes) for row in range(tile.rows))
            return [factor.fma(vector, next(previous)) for factor in factors for vector in vectors]

        for (cell, mask), total in zip(cells, function.loop(depth, turn, totals)):
            cell.store(total, mask)

    return module.define(body, tile.dtype, tile.dtype, tile.dtype, None, None, key=(tile, accumulates))


def _pack(
    function: Function, source: Pointer, packed: Pointer, deep: int, wide: int, inner: int, column: int, width: int
) -> None:
    """Copies `deep` by `wide` elements, with strides `inner` and `column`, to rows `width` apart."""
    lanes = function.target.lanes(source.dtype)
    if inner == 1 and column != 1:

        def square(x: Index, count: int, k: Index, length: int) -> None:
            name = _transpose_function(function.module, source.dtype, partial=min(count, length) < lanes)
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


def _transpose_function(module: Module, dtype: DType, partial: bool) -> str:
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
