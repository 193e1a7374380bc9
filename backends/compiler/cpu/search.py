"""Binary search for eager code. It has no branch to mispredict, and several searches wait for memory at once."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import DType
from tapegrad.backends.compiler.cpu import jobs
from tapegrad.backends.compiler.cpu.division import shares
from tapegrad.backends.compiler.cpu.llvm_text import INT64, Function, Index, Pointer, Value
from tapegrad.backends.compiler.cpu.sizes import smaller
from tapegrad.backends.compiler.cpu.target import Library, host

_ABREAST = 8  # searches that advance together
_CYCLES = 2  # for one step of one search


def search(table: np.ndarray, values: np.ndarray, side: str) -> np.ndarray:
    """`table.searchsorted(values, side)`. Neither may be empty."""
    dtype, found = np.promote_types(table.dtype, values.dtype), np.empty(values.shape, INT64)
    table, values = np.ascontiguousarray(table, dtype), np.ascontiguousarray(values, dtype)
    # NaN goes after every number, where no comparison would put it.
    place_of_nan = table.searchsorted(dtype.type("nan"), side) if dtype.kind == "f" else 0  # type: ignore[call-overload]
    _prepare(dtype, side, table.size, values.size, place_of_nan)((table, values, found))
    return found


@functools.lru_cache(maxsize=1024)
def _prepare(
    dtype: DType, side: str, length: int, count: int, place_of_nan: int
) -> Callable[[tuple[Any, ...]], object]:
    address, library = _compile(dtype, side)
    work = _CYCLES * count * length.bit_length()
    spans = shares(count, jobs.threads_for(work, count))
    return jobs.load_kernel([(address, (*span, length, place_of_nan)) for span in spans], 3, work, library)


@functools.cache
def _compile(dtype: DType, side: str) -> tuple[int, Library]:
    return jobs.compile_kernel(functools.partial(_emit, dtype, side), host())


def _emit(dtype: DType, side: str, function: Function, slots: Pointer, words: Pointer) -> None:
    """The words are the start and the stop of a thread's values, the table's length, and the answer for NaN."""
    table, values, found = slots[1].pointer(dtype), slots[2].pointer(dtype), slots[3].pointer(INT64)
    start, stop, length, place_of_nan = (words[i] for i in range(4))

    def search_group(first: Index) -> None:
        # Places past the end repeat the last one, which then gets the same answer more than once.
        places = [smaller(first + k, stop - 1) for k in range(_ABREAST)]
        sought = [values[place] for place in places]

        def halve(choices: Value, *lows: Value) -> list[Value]:
            """Each answer is among the `choices` positions from its `low` on. One comparison rules out half of them."""
            half = choices >> 1
            probes = [(table + (half - 1))[low] for low in lows]
            passes = [x > probe if side == "left" else x >= probe for x, probe in zip(sought, probes)]
            rest = choices - half
            # A mask moves `low` on, since LLVM may turn a select back into a branch.
            return [rest > 1, rest, *(low + (-flag.astype(INT64) & half) for flag, low in zip(passes, lows))]

        _, *lows = function.repeat(halve, [length + 1, *[function.constant(0, INT64)] * _ABREAST])
        for place, x, low in zip(places, sought, lows):
            found[place] = x.ne(x).select(place_of_nan, low)

    for first in function.range(start, stop, _ABREAST):
        search_group(first)
