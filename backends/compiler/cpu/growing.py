"""Keeps the stacks of loops that have no fixed count, and makes them longer when a loop asks."""

from __future__ import annotations

import contextlib
import itertools
import mmap
import sys
from collections.abc import Sequence

import numpy as np

from tapegrad.backends.compiler.cpu.free_memory import require_memory
from tapegrad.backends.compiler.cpu.llvm_text import BYTE, INT64
from tapegrad.backends.compiler.cpu.native import address_of

MOST_KEPT_BYTES = 8 << 20  # between calls
_LEAST_STEP_BYTES, _MOST_STEP_BYTES = 16 << 10, 256 << 20
_MAPPED_FROM_BYTES, _HUGE_PAGE_BYTES = 32 << 20, 2 << 20  # The C library keeps smaller blocks for the next call.
_PURPOSE = "the values that a loop keeps"

Memory = np.ndarray | mmap.mmap

CAPACITY, WANTED, ADDRESSES = range(3)
"""The words of a loop's record: the rows that its stacks have, the rows that it asks for, and where each stack is."""


def record_starts(loops: Sequence[Sequence[int]]) -> list[int]:
    """The first word of each loop's record, and the end of the last. Word 0 is the address of the `Stacks`."""
    return list(itertools.accumulate((ADDRESSES + len(rows) for rows in loops), initial=1))


def _grown(memory: Memory, nbytes: int) -> Memory:
    """Longer memory that starts with the same bytes. The system moves a large block without copying it.

    On Linux a large one is a mapping of its own. That can have huge pages, which take a third of the time to fill.
    """
    if isinstance(memory, np.ndarray) and (nbytes < _MAPPED_FROM_BYTES or sys.platform != "linux"):
        memory.resize(nbytes, refcheck=False)
        return memory
    nbytes += -nbytes % _HUGE_PAGE_BYTES
    try:
        if isinstance(memory, mmap.mmap):
            memory.resize(nbytes)
            return memory
        mapping = mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"{_PURPOSE} would take {nbytes >> 20:,} MiB: {error.strerror}") from None
    with contextlib.suppress(OSError):  # The system may have none.
        mapping.madvise(mmap.MADV_HUGEPAGE)
    mapping.write(memory.data)
    return mapping


class Stacks:
    """The stacks of one call of a program. `loops` has, for each loop that makes any, the bytes in a row of each."""

    def __init__(self, loops: Sequence[Sequence[int]]) -> None:
        self._loops, self._starts = loops, record_starts(loops)
        self._memory: list[list[Memory]] = [[np.empty(0, BYTE) for _ in rows] for rows in loops]
        self._records = np.zeros(self._starts[-1], INT64)
        self._records[0] = id(self)
        self.address, self.nbytes = address_of(self._records), 0

    def __call__(self, number: int) -> None:
        """Gives a loop at least the rows that it wants. Small stacks double, and large ones grow by a quarter."""
        record, row_bytes = self._records[self._starts[number] :], self._loops[number]
        pitch, capacity = sum(row_bytes), int(record[CAPACITY])
        held = pitch * capacity
        step = min(max(held if held < MOST_KEPT_BYTES else held // 4, _LEAST_STEP_BYTES), _MOST_STEP_BYTES)
        rows = max(int(record[WANTED]), capacity + step // pitch)
        require_memory(pitch * rows - held, _PURPOSE, self.nbytes)
        for i, nbytes in enumerate(row_bytes):
            self._memory[number][i] = _grown(self._memory[number][i], rows * nbytes)
            record[ADDRESSES + i] = address_of(np.frombuffer(self._memory[number][i], BYTE))
        record[CAPACITY] = rows
        self.nbytes += pitch * rows - held

    def free(self) -> None:
        """Gives the memory back at once, though a traceback may still hold this object. It cannot be used again."""
        self._memory.clear()
