"""Worker threads. They live in native code, spin for a moment after a task, then sleep.

The calling thread offers each worker a task and runs its own. Then it takes back any task that is
still on offer, so a worker that is asleep, or short of a core, delays nobody.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

from tapegrad.backends.arrays.cpython import keep_forever
from tapegrad.backends.compiler.cpu.llvm_text import (
    BOOL,
    INT32,
    INT64,
    Address,
    Function,
    Index,
    Module,
    Pointer,
    Value,
)
from tapegrad.backends.compiler.cpu.native import address_of, aligned_empty, c_function, load_forever
from tapegrad.backends.compiler.cpu.target import host

T = TypeVar("T")

MOST_THREADS = 256
_SPINS_PER_YIELD = 512
_SPINS_BEFORE_SLEEP = 20_000  # under a millisecond

# A worker's record, in words. It fills two cache lines, which processors fetch together.
_STATE, _TASK, _SLOTS, _ASLEEP, _LOCK, _RECORD = 0, 1, 2, 3, 4, 16
_IDLE, _OFFERED, _TAKEN = range(3)


def task_words(calls: Sequence[tuple[T, Sequence[int]]]) -> list[T | int]:
    """A task as `run_task` reads it, given each call's function and arguments."""
    task: list[T | int] = []
    for code, words in calls:
        task += [code, 2 + len(words), *words]
    return [*task, 0]


def run_task(function: Function, task: Value, slots: Value) -> None:
    """A task is a list of calls, ended by 0. A call is a kernel's address, its length, and its arguments."""

    def call(at: Value) -> list[Value]:
        row = at.pointer(INT64)
        function.call(row[0], [slots.pointer(INT64), row + 2])
        following = row + row[1]
        return [following[0].ne(0), following.address()]

    function.branch(task.pointer(INT64)[0].ne(0), lambda: function.repeat(call, [task]))


def _read(word: Pointer) -> Value:
    return word.function.emit(INT64, 1, f"load atomic i64, {word} seq_cst, align 8")


def _claim(record: Pointer, state: int) -> Value:
    function = record.function
    pair = function.assign(f"cmpxchg {record + _STATE}, i64 {_OFFERED}, i64 {state} seq_cst seq_cst")
    return function.emit(BOOL, 1, f"extractvalue {{i64, i1}} {pair}, 1")


def _spin(function: Function, keep_waiting: Callable[[Value], Value]) -> None:
    if sys.platform == "win32":
        give_way = c_function(function, "SwitchToThread", ctypes.windll.kernel32)
    else:
        give_way = c_function(function, "sched_yield")

    def turn(spins: Value) -> list[Value]:
        if function.target.triple.startswith("x86"):
            function.intrinsic("x86.sse2.pause", [])
        function.branch((spins % _SPINS_PER_YIELD).eq(0), lambda: function.call(give_way, []))
        return [keep_waiting(spins), spins + 1]

    one = function.constant(1, INT64)
    function.branch(keep_waiting(one), lambda: function.repeat(turn, [one]))


def _work(function: Function, record: Pointer) -> None:
    def sleep() -> None:
        (record + _ASLEEP).exchange(1)
        # If an offer has just come and its maker saw the flag, the lock is released and must be taken.
        offered = _read(record + _STATE).eq(_OFFERED)
        (blocks,) = function.branch(offered, lambda: [(record + _ASLEEP).exchange(0).eq(0)], [~offered])
        wait = c_function(function, "PyThread_acquire_lock")
        function.branch(blocks, lambda: function.call(wait, [record[_LOCK], function.constant(1, INT32)]))

    def serve() -> None:
        run_task(function, record[_TASK], record[_SLOTS])
        (record + _STATE).exchange(_IDLE)

    def turn() -> list[Value]:
        _spin(function, lambda spins: _read(record + _STATE).ne(_OFFERED) & (spins < _SPINS_BEFORE_SLEEP))
        function.branch(_read(record + _STATE).ne(_OFFERED), sleep)
        function.branch(_claim(record, _TAKEN), serve)
        return [function.constant(True, BOOL)]

    function.repeat(turn)


def _run_together(records: Address, function: Function, tasks: Pointer, count: Value, slots: Value) -> None:
    def for_workers(action: Callable[[Pointer, Pointer], object]) -> None:
        def turn(i: Index) -> None:
            action(function.constant(records, INT64).pointer(INT64) + i * _RECORD, tasks + i + 1)

        function.loop(count - 1, turn)

    def offer(record: Pointer, task: Pointer) -> None:
        record[_TASK], record[_SLOTS] = task[0], slots
        (record + _STATE).exchange(_OFFERED)
        wake = c_function(function, "PyThread_release_lock")
        function.branch((record + _ASLEEP).exchange(0).ne(0), lambda: function.call(wake, [record[_LOCK]]))

    def take_back(record: Pointer, task: Pointer) -> None:
        function.branch(_claim(record, _IDLE), lambda: run_task(function, task[0], slots))

    for_workers(offer)
    run_task(function, tasks[0], slots)
    for_workers(take_back)
    for_workers(lambda record, _: _spin(function, lambda _: _read(record + _STATE).ne(_IDLE)))


class Pool:
    """Only the thread that holds `state_lock` may use it. `run_together` is the address of its entry point."""

    def __init__(self) -> None:
        self._records = keep_forever(aligned_empty((MOST_THREADS, _RECORD), INT64))
        self._records[:] = self._workers = 0
        module = Module(host())
        work = module.define(_work, INT64)
        run = module.define(functools.partial(_run_together, address_of(self._records)), INT64, None, None)
        library = load_forever(module)
        self._work, self.run_together = library.address(work), Address(library.address(run))
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._restart)

    def grow(self, threads: int) -> None:
        """Starts workers until there are `threads`, counting the caller."""
        if self._workers >= threads - 1:
            return
        word = ctypes.c_void_p
        new_lock = ctypes.PYFUNCTYPE(word)(("PyThread_allocate_lock", ctypes.pythonapi))
        acquire = ctypes.PYFUNCTYPE(ctypes.c_int, word, ctypes.c_int)(("PyThread_acquire_lock", ctypes.pythonapi))
        start = ctypes.PYFUNCTYPE(ctypes.c_ulong, word, word)(("PyThread_start_new_thread", ctypes.pythonapi))
        while self._workers < threads - 1:
            record = self._records[self._workers]
            self._workers += 1
            record[_LOCK] = lock = new_lock()
            acquire(lock, 1)
            start(self._work, address_of(record))

    def _restart(self) -> None:
        """A fork copies no threads."""
        threads = self._workers + 1
        self._records[:] = self._workers = 0
        self.grow(threads)


pool = functools.cache(Pool)
