"""Runs a plan for a few rows over any number of rows, so that one compilation serves every length."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.backends.compiler.cpu import driver
from tapegrad.backends.compiler.cpu.ir import BYTE, INT64, Function, Index, Module, Pointer, Value
from tapegrad.backends.compiler.cpu.loops import emit_loop
from tapegrad.backends.compiler.cpu.native import keep_forever
from tapegrad.backends.compiler.cpu.phases import PER_THREAD, cycles
from tapegrad.backends.compiler.cpu.pool import MOST_THREADS, pool
from tapegrad.backends.compiler.cpu.target import Library, host
from tapegrad.backends.compiler.kernel import Access, Kernel
from tapegrad.backends.compiler.plan import Plan
from tapegrad.backends.threads import get_num_threads, state_lock

_ROWS, _THREADS, _RUN_TOGETHER = range(3)  # the words of a job
_TASK = 5  # words: the code, the length of its call, its first row, its last, and the end of the list


class _Job(np.ndarray):
    """A builtin holds its job, and through that the code that it runs."""

    code: Tiled


class Tiled:
    """The plan is for `height` rows of each slot with a nonzero pitch, in elements; the other slots are shared.

    The last tile overlaps the one before it, which is harmless since results go to fresh arrays.
    """

    def __init__(self, plan: Plan, height: int, pitches: Sequence[int]) -> None:
        self._plan, self._height, self._pitches = plan, height, pitches
        self._cycles = sum(cycles(kernel, host()) for kernel in plan.kernels) / height
        module = Module(host())
        self._kernel = module.define(self._emit_rows, INT64, INT64)
        entry = module.define(self._emit_entry, INT64, INT64)
        self._library = Library(str(module), host())
        # CPython reads a builtin's definition while it frees the builtin, after letting go of its job.
        self._definition = keep_forever(driver.method_definition(self._library.address(entry)))

    def for_rows(self, rows: int) -> Callable[[tuple[Any, ...]], object]:
        """A function of the slots' arrays."""
        threads = int(
            min(get_num_threads(), MOST_THREADS, rows // self._height, self._cycles * rows // (2 * PER_THREAD))
        )
        job = np.array([rows, threads, pool().run_together] if threads > 1 else [rows, 1, 0], INT64).view(_Job)
        job.code = self
        run = driver.builtin(self._definition, job)
        if threads < 2:
            return run
        pool().grow(threads)

        def run_together(items: tuple[Any, ...]) -> None:
            with state_lock:
                run(items)

        return run_together

    def _emit_rows(self, function: Function, slots: Pointer, span: Pointer) -> None:
        plan, height = self._plan, self._height
        moving: set[Any] = {slot for slot, pitch in enumerate(self._pitches) if pitch}
        once, each = [], []
        for kernel in plan.kernels:
            varies = any(x.storage in moving for x in kernel.accesses)
            moving.update(x.storage for x in kernel.accesses if x.writes and varies)
            (each if varies else once).append(kernel)
        buffers = dict.fromkeys(x.buffer for kernel in plan.kernels for x in kernel.accesses)
        room = {x: function.stack(BYTE, x.nbytes).address() for x in buffers if x and x.is_temporary}
        starts = [slots[slot] for slot in range(len(plan.slots))]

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

    def _emit_entry(self, function: Function, description: Pointer, items: Pointer) -> Value:
        job, slots = driver.array_data(description).pointer(INT64), function.stack(INT64, len(self._plan.slots))
        for slot in range(len(self._plan.slots)):
            slots[slot] = driver.item_data(items, slot)
        rows, threads = job[_ROWS], job[_THREADS]
        calls, tasks = function.stack(INT64, _TASK * MOST_THREADS), function.stack(INT64, MOST_THREADS)
        code = Pointer(function, BYTE, f"@{self._kernel}").address()

        def describe(i: Value) -> None:
            call = calls + i * _TASK
            words = (code, _TASK - 1, rows * i / threads, rows * (i + 1) / threads - self._height, 0)
            for place, word in enumerate(words):
                call[place] = word
            tasks[i] = call.address()

        function.loop(threads, describe)
        function.branch(threads.eq(1), lambda: function.call(self._kernel, [slots, calls + 2]))
        function.branch(threads > 1, lambda: function.call(job[_RUN_TOGETHER], [tasks, threads, slots.address()]))
        return driver.to_python(function, 0)
