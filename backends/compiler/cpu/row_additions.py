"""Adds rows to the rows of a table that an index names, for eager code. NumPy would go element by element."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import INT64, DType
from tapegrad.backends.compiler.cpu import jobs
from tapegrad.backends.compiler.cpu.externs.stepping import count_up
from tapegrad.backends.compiler.cpu.llvm_text import Function, Index, Pointer
from tapegrad.backends.compiler.cpu.target import Library, host


def add_rows(table: np.ndarray, places: np.ndarray, rows: np.ndarray) -> None:
    """`np.add.at(table, places, rows)`, with the same bits. The table is contiguous, and the places are in range."""
    places, rows = np.ascontiguousarray(places, INT64), np.ascontiguousarray(rows, table.dtype)
    _prepare(table.dtype, places.size, table.size // len(table))((table, places, rows))


@functools.lru_cache(maxsize=1024)
def _prepare(dtype: DType, count: int, width: int) -> Callable[[tuple[Any, ...]], object]:
    address, library = _compile(dtype)
    return jobs.load_kernel([(address, (count, width))], 3, count * width, library)


@functools.cache
def _compile(dtype: DType) -> tuple[int, Library]:
    return jobs.compile_kernel(functools.partial(_emit, dtype), host())


def _emit(dtype: DType, function: Function, slots: Pointer, words: Pointer) -> None:
    table, places, rows = slots[1].pointer(dtype), slots[2].pointer(INT64), slots[3].pointer(dtype)
    count, width, lanes = words[0], words[1], function.target.lanes(dtype)
    whole, rest = width >> (lanes.bit_length() - 1), width & (lanes - 1)

    def add(target: Pointer, source: Pointer, mask: Index | None = None) -> None:
        old, new = target.load(lanes, mask), source.load(lanes, mask)
        target.store(old | new if dtype.kind == "b" else old + new, mask)

    def add_row(i: Index) -> None:
        target, source = table + places[i] * width, rows + i * width
        count_up(function, whole, lambda j: add(target + j * lanes, source + j * lanes))
        function.branch(rest > 0, lambda: add(target + (width - rest), source + (width - rest), rest))

    count_up(function, count, add_row)
