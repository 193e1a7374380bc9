"""Runs a plan for a few rows over any number of rows, so that one compilation serves every length."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.backends.compiler.cpu import jobs
from tapegrad.backends.compiler.cpu.division import cycles
from tapegrad.backends.compiler.cpu.llvm_text import BYTE, INT64, Function, Index, Pointer, Value
from tapegrad.backends.compiler.cpu.loops import emit_loop
from tapegrad.backends.compiler.cpu.target import host
from tapegrad.backends.compiler.ir.kernels import Access, Kernel
from tapegrad.backends.compiler.passes.arena import ALIGNMENT
from tapegrad.backends.compiler.plan import Plan

_MOST_STACK = 1 << 16  # bytes of temporaries: the calling thread may have a small stack


class Tiled:
    """The plan is for `height` rows of each slot with a nonzero pitch, in elements; the other slots are shared.

    The last tile overlaps the one before it, which is harmless since results go to fresh arrays.
    """

    def __init__(self, plan: Plan, height: int, pitches: Sequence[int]) -> None:
        self._plan, self._height, self._pitches = plan, height, pitches
        self._cycles = sum(cycles(kernel, host()) for kernel in plan.kernels) / height
        buffers = dict.fromkeys(x.buffer for kernel in plan.kernels for x in kernel.accesses)
        sizes = {x: -(-x.nbytes // ALIGNMENT) * ALIGNMENT for x in buffers if x and x.is_temporary}
        self._offsets, self._bytes = (
            dict(zip(sizes, itertools.accumulate(sizes.values(), initial=0))),
            sum(sizes.values()),
        )
        self._address, self._library = jobs.compile_kernel(self._emit_rows, host())
        self.nbytes = self._library.nbytes + plan.nbytes

    def for_rows(self, rows: int) -> tuple[Callable[[tuple[Any, ...]], object], int]:
        """A function of the slots' arrays, and the number of bytes that it needs in one more, if any."""
        work = self._cycles * rows
        threads = jobs.threads_for(work, rows // self._height)
        parts = [
            (self._address, (rows * i // threads, rows * (i + 1) // threads - self._height, i)) for i in range(threads)
        ]
        room = threads * self._bytes + ALIGNMENT if self._bytes > _MOST_STACK else 0
        return jobs.load_kernel(parts, len(self._plan.slots) + bool(room), work, self), room

    def _emit_rows(self, function: Function, slots: Pointer, span: Pointer) -> None:
        """`span` has the rows at which the first tile and the last one start, and the thread's number."""
        plan, height = self._plan, self._height
        moving: set[Any] = {slot for slot, pitch in enumerate(self._pitches) if pitch}
        once: list[Kernel] = []
        each: list[Kernel] = []
        for kernel in plan.kernels:
            varies = any(x.storage in moving for x in kernel.accesses)
            moving.update(x.storage for x in kernel.accesses if x.writes and varies)
            (each if varies else once).append(kernel)
        if self._bytes > _MOST_STACK:
            base = (slots[1 + len(plan.slots)] + (ALIGNMENT - 1) & -ALIGNMENT) + span[2] * self._bytes
        else:
            base = function.stack(BYTE, self._bytes).address()
        room = {x: base + offset for x, offset in self._offsets.items()}
        starts = [slots[1 + slot] for slot in range(len(plan.slots))]

        def run(kernels: list[Kernel], row: Index) -> None:
            def address(x: Access) -> Pointer:
                if x.buffer is None:
                    return function.constant(x.offset, INT64).pointer(BYTE)
                if x.buffer.slot is not None:
                    return starts[x.buffer.slot].pointer(x.buffer.dtype) + (
                        row * self._pitches[x.buffer.slot] + x.offset
                    )
                start = room[x.buffer] if x.buffer.is_temporary else function.constant(x.buffer.data.ctypes.data, INT64)
                return start.pointer(x.buffer.dtype) + x.offset

            for kernel in kernels:
                emit_loop(function, kernel, [address(x) for x in kernel.accesses])

        def tile(row: Value) -> list[Value]:
            run(each, row.intrinsic("smin", last))
            return [row < last, row + height]

        last = span[1]
        run(once, 0)
        function.repeat(tile, [span[0]])
