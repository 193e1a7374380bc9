"""Runs a plan for a few rows over any number of rows, so that one compilation serves every length."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.backends.compiler.cpu import jobs
from tapegrad.backends.compiler.cpu.division import cycles, shares
from tapegrad.backends.compiler.cpu.llvm_text import BYTE, INT64, Function, Index, Pointer
from tapegrad.backends.compiler.cpu.loops import emit_loop
from tapegrad.backends.compiler.cpu.native import address_of
from tapegrad.backends.compiler.cpu.sizes import smaller
from tapegrad.backends.compiler.cpu.target import host
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel
from tapegrad.backends.compiler.passes.arena import ALIGNMENT, place_temporaries
from tapegrad.backends.compiler.plan import Plan

_MOST_STACK = 1 << 16  # bytes. Larger temporaries go in an array, since the calling thread may have a small stack.


class Tiled:
    """Compiles a plan that was made for one tile of `height` rows, inside a loop over tiles.

    A slot's pitch is the number of elements in each of its rows, or 0 if every tile sees the same array there.
    The last tile is moved back to end with the last row. It then repeats some rows of the tile before, which is
    harmless since results go to fresh arrays.
    """

    def __init__(self, plan: Plan, height: int, pitches: Sequence[int]) -> None:
        self._plan, self._height, self._pitches = plan, height, pitches
        self._cycles = sum(cycles(kernel, host()) for kernel in plan.kernels) / height
        # As one stage with no labels, each temporary has room of its own, and so lasts from tile to tile.
        self._offsets, self._bytes = place_temporaries([(plan.kernels, {})])
        self._address, self._library = jobs.compile_kernel(self._emit_rows, host())
        self.nbytes = self._library.nbytes + plan.nbytes

    def for_rows(self, rows: int) -> tuple[Callable[[tuple[Any, ...]], object], int]:
        """A function that runs the plan on at least `height` rows, given a tuple of the slots' arrays.

        With it comes a number of bytes. Unless that is 0, the tuple must end with an array of them for temporaries.
        """
        work = self._cycles * rows
        threads = jobs.threads_for(work, rows // self._height)
        parts = [(self._address, (*span, thread)) for thread, span in enumerate(shares(rows, threads))]
        room = threads * self._bytes + ALIGNMENT if self._bytes > _MOST_STACK else 0
        return jobs.load_kernel(parts, len(self._plan.slots) + bool(room), work, self), room

    def _emit_rows(self, function: Function, slots: Pointer, words: Pointer) -> None:
        """The words are the start and the stop of a thread's rows, and the number of the thread."""
        plan, height = self._plan, self._height
        # A kernel that depends on no row, such as the preparation of a setting, runs only once.
        moving: set[Buffer | int | None] = {slot for slot, pitch in enumerate(self._pitches) if pitch}
        once: list[Kernel] = []
        each: list[Kernel] = []
        for kernel in plan.kernels:
            varies = any(x.storage in moving for x in kernel.accesses)
            moving.update(x.storage for x in kernel.accesses if x.writes and varies)
            (each if varies else once).append(kernel)
        if self._bytes > _MOST_STACK:
            base = (slots[1 + len(plan.slots)] + (ALIGNMENT - 1) & -ALIGNMENT) + words[2] * self._bytes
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
                start = room[x.buffer] if x.buffer.is_temporary else function.constant(address_of(x.buffer.data), INT64)
                return start.pointer(x.buffer.dtype) + x.offset

            for kernel in kernels:
                emit_loop(function, kernel, [address(x) for x in kernel.accesses])

        stop = words[1]
        last = stop - height
        run(once, 0)
        for row in function.range(words[0], stop, height):
            run(each, smaller(row, last))
