"""Lays a program out as the tables that the driver reads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapegrad.backends.arrays.dtypes import INT64
from tapegrad.backends.arrays.threads import get_num_threads, state_lock
from tapegrad.backends.compiler.cpu import driver, pacing
from tapegrad.backends.compiler.cpu.driver import Header
from tapegrad.backends.compiler.cpu.llvm_text import Module
from tapegrad.backends.compiler.cpu.native import address_of
from tapegrad.backends.compiler.cpu.phases import PER_THREAD
from tapegrad.backends.compiler.cpu.pool import MOST_THREADS, pool, task_words
from tapegrad.backends.compiler.cpu.target import Library, Target
from tapegrad.backends.compiler.plan import Slot

# In estimated cycles:
_RELEASE_GIL_ABOVE = 200_000  # taking the GIL back from a busy thread costs milliseconds
_PACE_BELOW = 4_000_000  # a longer program always gains from threads

_APART = 16  # words between those that each call writes and those that workers read, which is two cache lines

Call = tuple[int, Sequence[int]]
"""The address of a function `f(slots, words)`, and the words."""


Stage = Sequence[Sequence[Call]]
"""The calls of each thread. If one of them has failed, the program stops after the stage."""


class _Header(np.ndarray):
    """The builtin holds it, and so whatever its words point to."""

    keeps: list[Any]


class Loaded(NamedTuple):
    """The builtin that runs a program, and those of its tables that Python needs. See `Header`."""

    run: Any
    header: _Header
    misfits: np.ndarray

    def trusting(self) -> Loaded:
        """The same program, which takes its arrays on trust."""
        header = self.header[: len(Header)].copy().view(_Header)
        header[Header.SPECS], header.keeps = 0, [self.header]
        return Loaded(driver.entry_point(header), header, self.misfits)


class Tables(NamedTuple):
    """Which of a program's words are addresses of others, and how many threads it has."""

    addresses: np.ndarray
    threads: int

    def placed(self, words: Sequence[int]) -> np.ndarray:
        """The words in memory, with addresses in place of distances."""
        header = np.array(words, INT64)
        header[self.addresses] += address_of(header)
        return header

    def started(self, words: Sequence[int], work: float, code: Any) -> tuple[Any, _Header]:
        """The builtin that runs the program, and its header."""
        header = self.placed(words).view(_Header)
        header.keeps = [code]
        if work > _RELEASE_GIL_ABOVE:
            header[Header.RELEASES_GIL] = True
        if work >= _PACE_BELOW:
            header[Header.PACING] = 0
        return driver.entry_point(header), header


def lay_out(stages: Sequence[Stage], slots: Sequence[Slot] | int) -> tuple[list[int], Tables]:
    """A program's header and then its tables, in one list. Given just a number of slots, the program checks none."""
    words, addresses, threads = [0] * len(Header), list[int](), max(map(len, stages))

    def table(items: Sequence[int], pointing: slice = slice(0)) -> int:
        """Adds a table, and gives its distance from the header in bytes. So do the items that are `pointing`."""
        start = len(words)
        words.extend(items)
        addresses.extend(range(start, len(words))[pointing])
        return start * INT64.itemsize

    def list_of(tables: Sequence[Sequence[int]]) -> int:
        return table(list(map(table, tables)), slice(None))

    def point(field: Header, distance: int) -> None:
        words[field] = distance
        addresses.append(field)

    words[Header.SLOT_COUNT], words[Header.PHASE_COUNT] = slots if isinstance(slots, int) else len(slots), len(stages)
    if threads > 1:
        pool().grow(threads)
        words[Header.RUN_TOGETHER] = pool().run_together
        point(Header.PACING, table(pacing.FIRST_RECORD))
        table([0] * _APART)
    if not isinstance(slots, int):
        point(Header.SPECS, list_of(list(map(driver.spec, slots))))
    phases = [x for tasks in stages for x in (len(tasks), list_of(list(map(task_words, tasks))))]
    point(Header.PHASES, table(phases, slice(1, None, 2)))
    return words, Tables(np.array(addresses, INT64), threads)


def load(stages: Sequence[Stage], slots: Sequence[Slot] | int, work: float, code: Any) -> Loaded:
    """Makes the stages ready to run."""
    words, tables = lay_out(stages, slots)
    misfits = np.zeros(words[Header.SLOT_COUNT], INT64)
    words[Header.MISFITS] = address_of(misfits)
    return Loaded(*tables.started(words, work, (code, misfits)), misfits)


def threads_for(work: float, most: int) -> int:
    """How many threads one kernel's work repays."""
    return int(max(1, min(get_num_threads(), MOST_THREADS, most, work // PER_THREAD)))


def compile_kernel(emit: Callable[..., None], target: Target) -> tuple[int, Library]:
    """The address of the code that `emit(function, slots, words)` writes, and the library that holds it."""
    module = Module(target)
    name = module.define(emit, INT64, INT64)
    library = module.load()
    return library.address(name), library


def load_kernel(parts: Sequence[Call], slots: int, work: float, code: Any) -> Callable[[tuple[Any, ...]], object]:
    """A function of unchecked arrays that makes each call on a thread of its own. Any Python thread may call it."""
    with state_lock:  # it may start workers
        run = load([[[part] for part in parts]], slots, work, code).run
    if len(parts) == 1:
        return run  # it needs no worker, and the driver keeps its addresses on the caller's stack

    def run_in_turn(items: tuple[Any, ...]) -> None:
        with state_lock:
            run(items)

    return run_in_turn
