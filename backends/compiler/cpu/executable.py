"""A plan, compiled for the CPU and ready to run."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapegrad.backends.arrays.threads import get_num_threads
from tapegrad.backends.compiler.cpu import jobs
from tapegrad.backends.compiler.cpu.callbacks import Needs, host_kernel, host_words
from tapegrad.backends.compiler.cpu.driver import Header
from tapegrad.backends.compiler.cpu.growing import MOST_KEPT_BYTES, Stacks
from tapegrad.backends.compiler.cpu.kernel_functions import define_kernel
from tapegrad.backends.compiler.cpu.layout import Layout
from tapegrad.backends.compiler.cpu.llvm_text import INT64, Module
from tapegrad.backends.compiler.cpu.native import aligned_empty
from tapegrad.backends.compiler.cpu.pool import MOST_THREADS
from tapegrad.backends.compiler.cpu.scratch import Scratch, new_arena, shared_scratch
from tapegrad.backends.compiler.cpu.stages import make_stages
from tapegrad.backends.compiler.cpu.target import Target, host
from tapegrad.backends.compiler.ir.kernels import Kernel, Plan
from tapegrad.backends.compiler.plan import MISFIT

_HASTY_ABOVE = 20_000  # steps of scalar code: with more, it would take seconds to compile well
_LARGEST_OWN_ARENA = 1 << 20  # bytes. Borrowing takes Python a microsecond, which a small program would notice


class Linked(NamedTuple):
    """The calls that run a plan, and the `code` that they point into, which takes about `nbytes`."""

    stages: Sequence[jobs.Stage]
    code: Any
    nbytes: int


def _link_fixed(plan: Plan, layout: Layout, needs: Needs, target: Target) -> Linked:
    """Compiles every kernel, with its lengths and strides built in."""
    module = Module(target)
    is_hasty = sum(len(kernel.steps) for kernel in plan.kernels if not kernel.shape) > _HASTY_ABOVE

    def define(series: list[Kernel]) -> tuple[str, list[int]]:
        part = series[0]
        if part.regions or len(series) > 1:
            from tapegrad.backends.compiler.cpu.control_code import emit_series  # Most programs need none.

            kept = layout.used_after(series)
            return module.define(functools.partial(emit_series, layout, series, needs, kept), INT64, INT64), []
        if not part.on_host:
            return define_kernel(module, part, is_hasty), layout.words(part)
        return module.define(host_kernel, INT64, INT64, key=host_kernel), host_words(part, layout.place, needs)

    named = [[list(map(define, task)) for task in stage] for stage in make_stages(layout.phases)]
    library = module.load()
    code = functools.cache(library.address)
    stages = [[[(code(name), words) for name, words in task] for task in stage] for stage in named]
    return Linked(stages, (library, plan), library.nbytes + plan.nbytes)


class Executable:
    """Call `run` with a tuple that holds an array for each slot. One thread at a time may do so.

    It returns 0 when the program has run. After any other status nothing has, and that goes to `conform`, then to
    `finish`. A slot that is written must be referred to once outside the tuple, or it does not fit.

    Its temporaries take `arena_bytes`, which it borrows from `scratch` for each call. By default it shares a large
    arena with other programs, and owns a small one. `nbytes` is about what it holds alone.
    """

    def __init__(
        self,
        plan: Plan,
        target: Target | None = None,
        scratch: Scratch | None = None,
        link: Callable[[Plan, Layout, Needs, Target], Linked] = _link_fixed,
    ) -> None:
        target = target or host()
        layout = Layout(plan, min(get_num_threads(), MOST_THREADS), target)
        self.slots, self.threads, self.arena_bytes, self.work = (
            plan.slots,
            layout.threads,
            layout.arena_bytes,
            layout.work,
        )
        self.phases, needs = layout.phases, Needs()
        stages, code, code_bytes = link(plan, layout, needs, target)
        is_open = any(x.passes and not isinstance(x.passes.count, int) for x in plan.all_kernels())
        self._checked = jobs.load(stages, plan.slots, math.inf if is_open else layout.work, (code, needs))
        self._trusting = self._checked.trusting()

        self._stack_rows = needs.stacks
        self._spare_stacks: Stacks | None = None
        self._borrows = scratch is not None or self.arena_bytes > _LARGEST_OWN_ARENA or bool(needs.stacks)
        self._scratch = scratch or shared_scratch(self.arena_bytes)
        own_arena, self._checked.header[Header.ARENA] = new_arena(0 if self._borrows else self.arena_bytes)
        self._checked.header.keeps.append(own_arena)
        self.nbytes = code_bytes + own_arena.nbytes + MOST_KEPT_BYTES * bool(needs.stacks)

    @property
    def run(self) -> Callable[[tuple[Any, ...]], int]:
        return functools.partial(self._run_borrowing, self._checked) if self._borrows else self._checked.run

    def conform(
        self, status: int, items: tuple[Any, ...], unread: frozenset[int] = frozenset()
    ) -> tuple[Any, ...] | None:
        """The items, with a copy in place of each that did not fit; None if a shape, dtype or device is wrong.

        The slots in `unread` are only written, so whatever they hold can be replaced by an empty array.
        """
        if status != MISFIT:
            return items
        fitting = list(items)
        for i in self._checked.misfits.nonzero()[0].tolist():
            shape, dtype, _ = self.slots[i]
            fitting[i] = aligned_empty(shape, dtype)
            if i not in unread:
                if not isinstance(items[i], (np.ndarray, np.generic)) or (items[i].shape, items[i].dtype) != (
                    shape,
                    dtype,
                ):
                    return None
                fitting[i][...] = items[i]
        return tuple(fitting)

    def finish(self, status: int, items: tuple[Any, ...]) -> None:
        """Runs the program on items that conform, unless the status says that it has run."""
        if status:
            self._run_borrowing(self._trusting, items)

    def _run_borrowing(self, program: jobs.Loaded, items: tuple[Any, ...]) -> int:
        """Nobody else has this call's memory, so Python code that the program calls may run it again."""
        _, program.header[Header.ARENA] = arena = self._scratch.take(self.arena_bytes)
        status = self._run_with_stacks(program, items) if self._stack_rows else program.run(items)
        self._scratch.give_back(arena)
        return status

    def _run_with_stacks(self, program: jobs.Loaded, items: tuple[Any, ...]) -> int:
        stacks, self._spare_stacks = self._spare_stacks or Stacks(self._stack_rows), None
        program.header[Header.STACKS] = stacks.address
        try:
            status = program.run(items)
        except BaseException:
            stacks.free()
            raise
        if stacks.nbytes <= MOST_KEPT_BYTES:
            self._spare_stacks = stacks
        return status
