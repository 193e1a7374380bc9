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
        header = self.header.copy().view(_Header)
        header[Header.SPECS], header.keeps = 0, [self.header]
        return Loaded(driver.entry_point(header), header, self.misfits)


def load(stages: Sequence[Stage], slots: Sequence[Slot] | int, work: float, code: Any) -> Loaded:
    """Makes the stages ready to run. Given just a number of slots, the program checks none."""
    keeps, count = [code], slots if isinstance(slots, int) else len(slots)

    def table(words: Sequence[int]) -> int:
        keeps.append(np.array(words, INT64))
        return address_of(keeps[-1])

    def task(calls: Sequence[Call]) -> int:
        return table(task_words(calls))

    threads, misfits = max(map(len, stages)), np.zeros(count, INT64)
    if threads > 1:
        pool().grow(threads)
    words = {
        Header.SLOT_COUNT: count,
        Header.SPECS: 0 if isinstance(slots, int) else table([table(driver.spec(slot)) for slot in slots]),
        Header.ARENA: 0,
        Header.MISFITS: address_of(misfits),
        Header.PHASES: table([x for tasks in stages for x in (len(tasks), table(list(map(task, tasks))))]),
        Header.PHASE_COUNT: len(stages),
        Header.STACKS: 0,
        Header.RUN_TOGETHER: pool().run_together if threads > 1 else 0,
        Header.RELEASES_GIL: work > _RELEASE_GIL_ABOVE,
        Header.PACING: table(pacing.FIRST_RECORD) if threads > 1 and work < _PACE_BELOW else 0,
    }
    header = np.array([words[field] for field in Header], INT64).view(_Header)
    header.keeps = [*keeps, misfits]
    return Loaded(driver.entry_point(header), header, misfits)


def threads_for(work: float, most: int) -> int:
    """How many threads one kernel's work repays."""
    return max(1, min(get_num_threads(), MOST_THREADS, most, int(work // PER_THREAD)))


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
