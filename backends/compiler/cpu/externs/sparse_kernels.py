"""Products with a sparse matrix, for compiled programs and for eager code. The indices must have been checked.

Each kernel computes the part of its result from `start` to `stop`, so that threads can share the work.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import INT64, DType, Shape
from tapegrad.backends.compiler.cpu import jobs
from tapegrad.backends.compiler.cpu.division import shares
from tapegrad.backends.compiler.cpu.externs.items import Item
from tapegrad.backends.compiler.cpu.externs.stepping import count_up, in_blocks
from tapegrad.backends.compiler.cpu.llvm_text import Function, Index, Pointer, Value
from tapegrad.backends.compiler.cpu.target import Library, host
from tapegrad.backends.compiler.ir.externs import Extern
from tapegrad.backends.compiler.ir.graph import Type
from tapegrad.backends.compiler.ir.nodes import Strided, dense_strides
from tapegrad.backends.compiler.lowering.builder import Builder

Emit = Callable[..., None]

_VECTORS = 8  # sums in progress, which hide the latency of a multiply-add
_BLOCKS = 64  # into which a program cuts a result, for its threads


def _vectors(function: Function, dtype: DType, count: int) -> list[tuple[int, int]]:
    """The first element and the number of lanes of each vector that so many elements take."""
    lanes = function.target.lanes(dtype)
    return [(first, min(lanes, count - first)) for first in range(0, count, lanes)]


def row_sums(function: Function, start: Value, stop: Value, out: Item, *operands: Item) -> None:
    """Rows of `A @ x`, for an A in CSR form. An `order` gives the place of each entry among the values."""
    x, values, starts, columns, *order = operands

    def sum_row(number: Index) -> None:
        row = start + number
        first = starts.load(row).astype(INT64)
        count = starts.load(row + 1).astype(INT64) - first

        def sum_tile(left: Index, width: int) -> None:
            vectors = _vectors(function, x.dtype, width)

            def add_entry(k: Index, *totals: Value) -> list[Value]:
                entry = first + k
                value = values.load(order[0].load(entry).astype(INT64) if order else entry)
                line = x.moved(columns.load(entry).astype(INT64), left)
                return [line.load(0, j, lanes=lanes).fma(value, total) for (j, lanes), total in zip(vectors, totals)]

            totals = count_up(function, count, add_entry, [function.constant(0, x.dtype, n) for _, n in vectors])
            for (j, _), total in zip(vectors, totals):
                out.store(total, row, left + j)

        in_blocks(function, x.shape[1], _VECTORS * function.target.lanes(x.dtype), sum_tile)

    count_up(function, stop - start, sum_row)


def entry_products(function: Function, start: Value, stop: Value, out: Item, *operands: Item) -> None:
    """For each entry, the dot product of a row of `a` and a row of `b`."""
    a, b, rows, columns = operands
    width = a.shape[1]
    lanes = min(function.target.lanes(a.dtype), width)
    whole, rest = divmod(width, lanes)

    def multiply(number: Index) -> None:
        entry = start + number
        left, right = a.item(rows.load(entry).astype(INT64)), b.item(columns.load(entry).astype(INT64))

        def add_vector(i: Index, total: Value) -> list[Value]:
            return [left.load(i * lanes, lanes=lanes).fma(right.load(i * lanes, lanes=lanes), total)]

        (totals,) = count_up(function, whole, add_vector, [function.constant(0, a.dtype, lanes)])
        terms = [totals.shuffle([lane]) for lane in range(lanes)] if lanes > 1 else [totals]
        terms += [left.load(j) * right.load(j) for j in range(width - rest, width)]
        while len(terms) > 1:
            terms = [*terms[2:], terms[0] + terms[1]]
        out.store(terms[0], entry)

    count_up(function, stop - start, multiply)


def _cycles(entries: int, row: Type | np.ndarray) -> float:
    return entries * (2 + row.shape[1] * row.dtype.itemsize / 32)


# In a program


def emit_sparse_product(function: Function, span: Item, *arguments: Any) -> None:
    *operands, block, emit = arguments
    start = span.load(0)
    emit(function, start, span.load(1), block.moved(0 - start), *operands)


def lowered(builder: Builder, emit: Emit, operands: Sequence[Strided], result: Type, entries: int) -> Strided:
    """The result of a kernel, as a node. The first operand is a matrix."""
    length, *row = result.shape
    size = -(-length // _BLOCKS)
    spans = np.array([(start, min(start + size, length)) for start in range(0, length, size)], INT64)
    operands = [builder.copy(x) if x.shape[-1] > 1 and x.strides[-1] != 1 else x for x in operands]
    cycles = _cycles(entries, Type(operands[0].shape, result.dtype)) / len(spans)
    extern = Extern(emit_sparse_product, (len(spans),), (Type((size, *row), result.dtype),), cycles, (emit,))
    stacked = [x.broadcast((len(spans), *x.shape)) for x in operands]
    (blocks,) = builder.extern(extern, [builder.constant(spans), *stacked])
    return Strided(blocks.node, result.shape, dense_strides(result.shape), 0)


# In eager code


def run(emit: Emit, operands: Sequence[np.ndarray], shape: Shape, entries: int) -> np.ndarray:
    """The result of a kernel. The first operand is a matrix."""
    arrays = np.empty(shape, operands[0].dtype), *map(np.ascontiguousarray, operands)
    rows = tuple([Type(x.shape[1:], x.dtype) for x in arrays])
    _prepare(emit, rows, shape[0], _cycles(entries, operands[0]))(arrays)
    return arrays[0]


@functools.lru_cache(256)
def _prepare(emit: Emit, rows: tuple[Type, ...], length: int, work: float) -> Callable[[tuple[Any, ...]], object]:
    address, library = _compile(emit, rows)
    spans = shares(length, jobs.threads_for(work, length))
    return jobs.load_kernel([(address, span) for span in spans], len(rows), work, library)


@functools.lru_cache(64)
def _compile(emit: Emit, rows: tuple[Type, ...]) -> tuple[int, Library]:
    def emit_call(function: Function, slots: Pointer, words: Pointer) -> None:
        arrays = [Item(slots[i].pointer(x.dtype), (0, *x.shape), (x.size, 1)) for i, x in enumerate(rows, 1)]
        emit(function, words[0], words[1], *arrays)

    return jobs.compile_kernel(emit_call, host())
