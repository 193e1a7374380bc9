"""Runs a plan for a few rows over any number of rows, so that its temporaries stay in the cache."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tapegrad.backends.compiler.cpu import jobs
from tapegrad.backends.compiler.cpu.division import shares
from tapegrad.backends.compiler.cpu.llvm_text import BYTE, Function, Index, Pointer, Value
from tapegrad.backends.compiler.cpu.native import address_of
from tapegrad.backends.compiler.cpu.open_kernels import Load, Words, compile_open, emit_open, open_cycles
from tapegrad.backends.compiler.cpu.sizes import smaller
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel
from tapegrad.backends.compiler.ir.lengths import has_unknown
from tapegrad.backends.compiler.passes.arena import place_temporaries
from tapegrad.backends.compiler.plan import Plan

_MOST_STACK = 1 << 16  # bytes. Larger temporaries go in the arena, since the calling thread may have a small stack.


class Tiled:
    """Compiles a plan that was made for one tile of `height` rows, inside a loop over tiles.

    A slot's pitch is the number of elements in each of its rows, or 0 if every tile sees the same array there.
    The last tile is moved back to end with the last of the `rows`. It then repeats some rows of the tile before, which
    is harmless since results go to fresh arrays.

    Any length may be unknown. Like an `OpenPlan`, it has formulas for `stages`, `work` and `arena_bytes`.
    """

    def __init__(self, plan: Plan, rows: int, height: int, pitches: Sequence[int], load: Load) -> None:
        self._slots, self._height, self._pitches = len(plan.slots), height, pitches
        self._kernels = [kernel.coalesced() for kernel in plan.kernels]
        # As one stage with no labels, each temporary has room of its own, and so lasts from tile to tile.
        self._offsets, self._bytes = place_temporaries([(self._kernels, {})])
        self.work = sum(map(open_cycles, self._kernels)) * rows // height
        threads = jobs.threads_for(self.work, rows // height)
        self.arena_bytes = threads * self._bytes if self._bytes > _MOST_STACK else 0

        address, (_, _, _, *words), library = compile_open(self._emit_rows, load)
        starts = [thread * self._bytes if self.arena_bytes else -1 for thread in range(threads)]
        self.stages = [[[(address, (*span, start, *words))] for span, start in zip(shares(rows, threads), starts)]]
        buffers = (x.buffer for kernel in self._kernels for x in kernel.accesses if x.buffer)
        self.keeps: list[Any] = [library, *(x.data for x in buffers if x.data is not None)]

    def _emit_rows(self, function: Function, slots: Pointer, words: Words) -> None:
        """The first words are the start and the stop of a thread's rows, and its place in the arena or else -1."""
        first, stop, in_arena = (words.always(None) for _ in range(3))
        # A kernel that depends on no row, such as the preparation of a setting, runs only once.
        moving: set[Buffer | int | None] = {slot for slot, pitch in enumerate(self._pitches) if pitch}
        once: list[Kernel] = []
        each: list[Kernel] = []
        for kernel in self._kernels:
            varies = any(x.storage in moving for x in kernel.accesses)
            moving.update(x.storage for x in kernel.accesses if x.writes and varies)
            (each if varies else once).append(kernel)
        stack = function.stack(BYTE, _MOST_STACK if has_unknown(self._bytes) else min(self._bytes, _MOST_STACK))
        base = (in_arena < 0).select(stack.address(), slots[1 + self._slots] + in_arena)
        room = {x: base + words.given(offset) for x, offset in self._offsets.items()}
        starts = [slots[1 + slot] for slot in range(self._slots)]
        height, *pitches = map(words.given, (self._height, *self._pitches))

        def run(kernels: list[Kernel], row: Index) -> None:
            def address(x: Access) -> Pointer:
                offset = words.given(x.offset)
                if x.buffer is None:
                    return function.match(offset)[0].pointer(BYTE)
                if x.buffer.slot is not None:
                    return starts[x.buffer.slot].pointer(x.buffer.dtype) + (row * pitches[x.buffer.slot] + offset)
                start = room[x.buffer] if x.buffer.is_temporary else words.always(address_of(x.buffer.data))
                return start.pointer(x.buffer.dtype) + offset

            for kernel in kernels:
                emit_open(function, kernel, [address(x) for x in kernel.accesses], words)

        def run_tile(row: Value) -> list[Value]:
            run(each, smaller(row, last))
            return [row + height < stop, row + height]

        last = stop - height
        run(once, 0)
        function.repeat(run_tile, [first])
