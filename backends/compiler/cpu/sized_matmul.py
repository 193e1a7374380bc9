"""Matrix products for eager code: `matmul`'s scheme with lengths and strides that are given at run time.

So a handful of compilations serves every shape. They share our threads, where BLAS's own would compete with them.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import DType
from tapegrad.backends.compiler.cpu import jobs
from tapegrad.backends.compiler.cpu.calling import caller
from tapegrad.backends.compiler.cpu.llvm_text import INT64, Function, Pointer, Value
from tapegrad.backends.compiler.cpu.matmul import BLOCK_BYTES, PANEL_BYTES, add_products, tile_shape, transpose_function
from tapegrad.backends.compiler.cpu.native import address_of
from tapegrad.backends.compiler.cpu.target import Library, host
from tapegrad.backends.compiler.ir.nodes import dense_strides
from tapegrad.backends.eager.matrix_products import Product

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
    """c = a @ b + d. The words come in fives, whose last four are for a, b, c and d.

    For each axis (batches, rows, columns, inner) there is a length and the strides; then whether there is a d, and the
    offsets; then the slots.
    """
    *batch, rows, columns, inner, offsets, places = (
        [words[5 * line + i] for i in range(5)] for line in range(_BATCH_AXES + 5)
    )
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

    def tile(a: Pointer, c: Pointer, d: Pointer, high: Value, wide: Value, deep: Value, done: Value) -> None:
        # Rows past the end repeat the last one, which then gets the same values twice.
        lines = [(high - 1).intrinsic("smin", i) for i in range(height)]
        cells = [(c + i * rows[3] + x, x) for i in lines for x in starts]
        totals = [function.constant(0, dtype, lanes)] * len(cells)

        def earlier() -> list[Value]:
            first = (done > 0).select(c.address(), d.address()).pointer(dtype)
            step = (done > 0).select(rows[3], rows[4])
            return [(first + i * step + x).load(lanes, positions < wide - x) for i in lines for x in starts]

        totals = function.branch((done + offsets[0]) > 0, earlier, totals)
        a_rows = [a + i * rows[1] for i in lines]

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

    def matrix(a: Pointer, b: Pointer, c: Pointer, d: Pointer) -> None:
        def panel(top: Value, tall: Value, k: Value, deep: Value, left: Value, wide: Value) -> None:
            pack(b + k * inner[2] + left * columns[2], deep, wide)

            def band(i: Value, high: Value) -> None:
                corners = (a + k * inner[1], c + left, d + left)
                at_a, at_c, at_d = (x + (top + i) * step for x, step in zip(corners, (rows[1], rows[3], rows[4])))
                tile(at_a, at_c, at_d, high, wide, deep, k)

            _blocks(tall, height, band)

        def slab(*band_and_depth: Value) -> None:
            _blocks(columns[0], width, functools.partial(panel, *band_and_depth))

        block = BLOCK_BYTES // (height * depth * dtype.itemsize) * height
        _blocks(rows[0], block, lambda *band: _blocks(inner[0], depth, functools.partial(slab, *band)))

    def stack(axes: list[list[Value]], pointers: list[Pointer]) -> None:
        if not axes:
            return matrix(*pointers)
        function.loop(axes[0][0], lambda i: stack(axes[1:], [p + i * step for p, step in zip(pointers, axes[0][1:])]))
        return None

    stack(batch, [slots[place].pointer(dtype) + offset for place, offset in zip(places[1:], offsets[1:])])


@functools.cache
def _compile(dtype: DType, width: int, height: int, is_transposed: bool) -> tuple[int, Library]:
    return jobs.compile_kernel(functools.partial(_emit, dtype, width, height, is_transposed), host())


@functools.cache
def _one(dtype: DType) -> np.ndarray:
    return np.ones(1, dtype)


def load_product(product: Product) -> Callable[[Sequence[Any]], np.ndarray] | None:
    """A function that computes it from a kernel's arguments, or None if there is no way to."""
    a, b, d, shape, dtype = product.a, product.b, product.addend or product.b, product.stack, product.a.dtype
    is_transposed = b.strides[-1] != (shape[-1] > 1)
    if len(shape) - 2 > _BATCH_AXES or (is_transposed and b.strides[-2] != (b.shape[-2] > 1)):
        return None
    x, y, z, w = (
        (0,) * (_BATCH_AXES + 2 - len(m)) + m for m in (a.strides, b.strides, dense_strides(shape), d.strides)
    )
    axes = [list(axis) for axis in zip((1,) * (_BATCH_AXES + 2 - len(shape)) + shape[:-2], x, y, z, w)]
    axes += [[shape[-2], x[-2], 0, z[-2], w[-2]], [shape[-1], 0, y[-1], 1, 1], [a.shape[-1], x[-1], y[-2], 0, 0]]
    feeds = [m.place for m in (b, d, a) if m.place is not None]
    # Slot 0 is the address 0.
    origin, slot = (address_of(_one(dtype)) // dtype.itemsize, 0) if a.place is None else (0, 3)

    width, height = tile_shape(host(), dtype, shape[-1])
    address, library = _compile(dtype, width, 1 if shape[-2] == 1 else min(height, _TALLEST), is_transposed)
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
        offsets = [product.addend is not None, origin + start * steps[0], *(start * step for step in steps[1:])]
        part = [*axes[:split], [stop - start, *steps], *axes[split + 1 :], offsets, [0, slot, 1, 1 + len(feeds), 2]]
        parts.append((address, list(itertools.chain(*part))))
    run = jobs.load_kernel(parts, len(feeds) + 1, work, library)
    return caller(run, feeds, [(product.shape, dtype, tuple(range(len(product.shape))))])
