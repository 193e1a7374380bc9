"""Matrix products for eager code: `matmul`'s scheme with lengths and strides that are given at run time.

So a handful of compilations serves every shape. They share our threads, where BLAS's own would compete with them.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from tapegrad.backends.compiler.cpu import jobs
from tapegrad.backends.compiler.cpu.calling import caller
from tapegrad.backends.compiler.cpu.ir import INT64, Function, Module, Pointer, Value
from tapegrad.backends.compiler.cpu.matmul import BLOCK_BYTES, PANEL_BYTES, add_products, tile_shape, transpose_function
from tapegrad.backends.compiler.cpu.target import Library, host
from tapegrad.backends.dtypes import DType

_BATCH_AXES = 2
_TALLEST = 8  # rows in a tile, each of which needs a register for its address


def _blocks(total: Value, size: int, body: Callable[[Value, Value], object]) -> None:
    def turn(start: Value) -> list[Value]:
        body(start, (total - start).intrinsic("smin", size))
        return [start + size < total, start + size]

    total.function.repeat(turn, [total.function.constant(0, INT64)])


def _emit(
    dtype: DType, width: int, height: int, is_transposed: bool, function: Function, slots: Pointer, words: Pointer
) -> None:
    """The words are a length and three strides for each axis (batches, rows, columns, inner), then three offsets."""
    *batch, rows, columns, inner = ([words[4 * axis + i] for i in range(4)] for axis in range(_BATCH_AXES + 3))
    lanes, depth = function.target.lanes(dtype), PANEL_BYTES // (width * dtype.itemsize)
    starts, packed = range(0, width, lanes), function.stack(dtype, (depth + lanes) * width)
    positions = function.vector(range(lanes), INT64)

    def pack(b: Pointer, deep: Value, wide: Value) -> None:
        def square(x: Value, count: Value, k: Value, length: Value) -> None:
            arguments = [b + x * columns[2] + k, columns[2], packed + k * width + x, width, count, length]
            is_whole = (count + length).eq(2 * lanes)
            function.branch(
                is_whole, lambda: function.call(transpose_function(function.module, dtype, False), arguments)
            )
            function.branch(
                ~is_whole, lambda: function.call(transpose_function(function.module, dtype, True), arguments)
            )

        def row(k: Value) -> None:
            for x in starts:
                (packed + k * width + x).store((b + k * inner[2] + x).load(lanes, positions < wide - x))

        if is_transposed:
            _blocks(wide, lanes, lambda x, count: _blocks(deep, lanes, functools.partial(square, x, count)))
        else:
            function.loop(deep, row)

    def tile(a: Pointer, c: Pointer, high: Value, wide: Value, deep: Value, done: Value) -> None:
        # Rows past the end repeat the last one, which then gets the same values twice.
        places = [(high - 1).intrinsic("smin", i) for i in range(height)]
        cells = [(c + i * rows[3] + x, x) for i in places for x in starts]
        totals = [function.constant(0, dtype, lanes)] * len(cells)
        totals = function.branch(
            done > 0, lambda: [cell.load(lanes, positions < wide - x) for cell, x in cells], totals
        )
        a_rows = [a + i * rows[1] for i in places]

        def turn(k: Value, *totals: Value) -> list[Value]:
            along = k * inner[1]
            return add_products(
                [row + along for row in a_rows], [(packed + k * width + x).load(lanes) for x in starts], totals
            )

        totals = function.loop(deep, turn, totals)

        def store(is_whole: bool) -> None:
            for (cell, x), total in zip(cells, totals):
                cell.store(total, None if is_whole else positions < wide - x)

        function.branch(wide.eq(width), lambda: store(True))
        function.branch(wide < width, lambda: store(False))

    def matrix(a: Pointer, b: Pointer, c: Pointer) -> None:
        def panel(top: Value, tall: Value, k: Value, deep: Value, left: Value, wide: Value) -> None:
            pack(b + k * inner[2] + left * columns[2], deep, wide)
            corner_a, corner_c = a + top * rows[1] + k * inner[1], c + top * rows[3] + left
            _blocks(
                tall, height, lambda i, high: tile(corner_a + i * rows[1], corner_c + i * rows[3], high, wide, deep, k)
            )

        def slab(*band_and_depth: Value) -> None:
            _blocks(columns[0], width, functools.partial(panel, *band_and_depth))

        block = BLOCK_BYTES // (height * depth * dtype.itemsize) * height
        _blocks(rows[0], block, lambda *band: _blocks(inner[0], depth, functools.partial(slab, *band)))

    def stack(axes: list[list[Value]], pointers: list[Pointer]) -> None:
        if not axes:
            return matrix(*pointers)
        function.loop(axes[0][0], lambda i: stack(axes[1:], [p + i * step for p, step in zip(pointers, axes[0][1:])]))
        return None

    stack(batch, [slots[1 + i].pointer(dtype) + words[4 * (_BATCH_AXES + 3) + i] for i in range(3)])


@functools.cache
def _compile(dtype: DType, width: int, height: int, is_transposed: bool) -> tuple[int, Library]:
    module = Module(host())
    name = module.define(functools.partial(_emit, dtype, width, height, is_transposed), INT64, INT64)
    library = Library(str(module), host())
    return library.address(name), library


def prepare_product(a: np.ndarray, b: np.ndarray) -> Callable[[Sequence[np.ndarray]], np.ndarray] | None:
    """A function that multiplies a pair of stacks of float matrices with these layouts, or None if it has no way to."""
    dtype, batch = a.dtype, np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, a.shape[-2], b.shape[-1])
    if len(batch) > _BATCH_AXES or a.shape[-1] != b.shape[-2] or dtype.itemsize not in b.strides[-2:]:
        return None
    x, y = ([step // dtype.itemsize for step in np.broadcast_to(m, batch + m.shape[-2:]).strides] for m in (a, b))
    z = [math.prod(shape[i + 1 :]) for i in range(len(shape))]
    axes = [[1, 0, 0, 0]] * (_BATCH_AXES - len(batch)) + [list(axis) for axis in zip(batch, x, y, z)]
    axes += [[shape[-2], x[-2], 0, z[-2]], [shape[-1], 0, y[-1], 1], [a.shape[-1], x[-1], y[-2], 0]]

    width, height = tile_shape(host(), dtype, shape[-1])
    address, library = _compile(dtype, width, min(height, _TALLEST), y[-1] != 1)
    work = math.prod(shape[:-1]) * a.shape[-1] * -(-shape[-1] // host().lanes(dtype)) / 2
    split = next(
        (i for i in range(_BATCH_AXES) if axes[i][0] > 1), _BATCH_AXES + (shape[-1] > max(shape[-2], 4 * width))
    )
    length, *steps = axes[split]
    unit = width if split > _BATCH_AXES else 1
    threads = jobs.threads_for(work, length // unit)
    bounds = [length // unit * i // threads * unit for i in range(threads)] + [length]
    parts = []
    for start, stop in itertools.pairwise(bounds):
        part = [*axes[:split], [stop - start, *steps], *axes[split + 1 :], [start * step for step in steps]]
        parts.append((address, list(itertools.chain(*part))))
    return caller(jobs.load_kernel(parts, 3, work, library), (0, 1), [(shape, dtype, tuple(range(len(shape))))])
