"""A plan, compiled for the CPU and ready to run."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.arrays.threads import get_num_threads
from tapegrad.backends.compiler.cpu import jobs
from tapegrad.backends.compiler.cpu.division import cycles
from tapegrad.backends.compiler.cpu.driver import Header
from tapegrad.backends.compiler.cpu.externs.items import emit_extern
from tapegrad.backends.compiler.cpu.jobs import Stage
from tapegrad.backends.compiler.cpu.llvm_text import BYTE, INT64, Function, Module, Pointer
from tapegrad.backends.compiler.cpu.loops import emit_loop
from tapegrad.backends.compiler.cpu.matmul.blocking import emit_matmul
from tapegrad.backends.compiler.cpu.native import address_of, aligned_empty
from tapegrad.backends.compiler.cpu.phases import make_phases
from tapegrad.backends.compiler.cpu.pool import MOST_THREADS
from tapegrad.backends.compiler.cpu.scratch import Scratch, new_arena, shared_scratch
from tapegrad.backends.compiler.cpu.target import Library, Target, host
from tapegrad.backends.compiler.cpu.unfolding import read_through_copies
from tapegrad.backends.compiler.ir.kernels import Access, Kernel
from tapegrad.backends.compiler.passes.arena import place_temporaries
from tapegrad.backends.compiler.plan import MISFIT, Plan

_HASTY_ABOVE = 20_000  # steps of scalar code: with more, it would take seconds to compile well
_ALWAYS = np.ones(1, BYTE)
_LARGEST_OWN_ARENA = 1 << 20  # bytes. Borrowing takes Python a microsecond, which a small program would notice


def define_kernel(module: Module, kernel: Kernel, is_hasty: bool = False) -> str:
    """Writes a kernel as a function of the slots' addresses and of a (slot, byte offset) per access."""
    dtypes = [x.buffer.dtype if x.buffer else BYTE for x in kernel.accesses]

    def body(function: Function, slots: Pointer, places: Pointer) -> None:
        function.is_hasty = is_hasty and not kernel.shape
        pointers = [(slots[places[2 * i]] + places[2 * i + 1]).pointer(dtype) for i, dtype in enumerate(dtypes)]
        {"loop": emit_loop, "matmul": emit_matmul, "extern": emit_extern}[kernel.kind](function, kernel, pointers)

    layouts = [(dtype, *x[2:], x.buffer is None) for dtype, x in zip(dtypes, kernel.accesses)]
    # Constants go in by their text, since 0.0 == -0.0.
    steps = [step._replace(detail=repr(step.detail)) if step.op == "constant" else step for step in kernel.steps]
    routine = kernel.kind, kernel.function, kernel.shapes
    return module.define(body, INT64, INT64, key=(*routine, kernel.shape, kernel.reduced, *layouts, *steps))


class Executable:
    """Call `run` with a tuple that holds an array for each slot. One thread at a time may do so.

    It returns 0 when the program has run. Any other status goes to `conform`, then to `finish`.
    A slot that is written must be referred to once outside the tuple, or it does not fit.

    Its temporaries take `arena_bytes`, which it borrows from `scratch` for each call. By default it shares a large
    arena with other programs, and owns a small one. `nbytes` is about what it holds alone.
    """

    def __init__(self, plan: Plan, target: Target | None = None, scratch: Scratch | None = None) -> None:
        target = target or host()
        self.slots = plan.slots
        self.phases = make_phases(read_through_copies(plan), min(get_num_threads(), MOST_THREADS), target)
        self._offsets, self.arena_bytes = place_temporaries(
            [([part for _, part in x.parts], x.divisions()) for x in self.phases]
        )
        if scratch is None and self.arena_bytes > _LARGEST_OWN_ARENA:
            scratch = shared_scratch(self.arena_bytes)
        self._scratch = scratch

        module = Module(target)
        is_hasty = sum(len(kernel.steps) for kernel in plan.kernels if not kernel.shape) > _HASTY_ABOVE
        names = {
            part: define_kernel(module, part, is_hasty) for x in self.phases for _, part in x.parts if not part.on_host
        }
        library = Library(str(module), target)
        code = functools.cache(library.address)

        def call(part: Kernel) -> jobs.Call:
            return code(names[part]), list(itertools.chain(*map(self._place, part.accesses)))

        self._stops: dict[int, Kernel] = {}  # the host kernel to call for each status
        stages = self._stages(call)
        self.threads = max(len(stage.tasks) for stage in stages)
        work = sum(cycles(kernel, target) for kernel in plan.kernels)
        self._run, self._header, self._addresses, self._misfits = jobs.load(stages, plan.slots, work, library)
        self._own_arena, self._addresses[-1] = new_arena(0 if scratch else self.arena_bytes)
        self.nbytes = library.nbytes + self._own_arena.nbytes + plan.nbytes

    @property
    def run(self) -> Callable[[tuple[Any, ...]], int]:
        return self._run if self._scratch is None else self._run_with_scratch

    def _stages(self, call: Callable[[Kernel], jobs.Call]) -> list[Stage]:
        """Kernels that one thread runs in a row make one task, which ends where Python may be needed."""
        stages: list[Stage] = []
        serial: list[jobs.Call] = []
        for tasks in (phase.tasks() for phase in self.phases):
            if len(tasks) > 1:
                stages += [Stage([serial]), Stage([list(map(call, task)) for task in tasks])]
                serial = []
            elif (kernel := tasks[0][0]).on_host:
                flag = self._place(kernel.accesses[0]) if kernel.kind == "check" else (0, address_of(_ALWAYS))
                stages.append(Stage([serial], flag))
                self._stops[len(stages)], serial = kernel, []
            else:
                serial += map(call, tasks[0])
        return [*stages, Stage([serial])]

    def _place(self, access: Access) -> tuple[int, int]:
        """Which of the driver's addresses an access starts from, and how many bytes further on."""
        buffer = access.buffer
        if buffer is None:
            return 0, access.offset
        offset = access.offset * buffer.dtype.itemsize
        if buffer.slot is not None:
            return 1 + buffer.slot, offset
        if buffer.data is not None:
            return 0, address_of(buffer.data) + offset
        return 1 + len(self.slots), self._offsets[buffer] + offset

    def conform(
        self, status: int, items: tuple[Any, ...], unread: frozenset[int] = frozenset()
    ) -> tuple[Any, ...] | None:
        """The items, with a copy in place of each that did not fit; None if a shape, dtype or device is wrong.

        The slots in `unread` are only written, so whatever they hold can be replaced by an empty array.
        """
        if status != MISFIT:
            return items
        fitting = list(items)
        for i in self._misfits.nonzero()[0].tolist():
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
        """Runs the rest of the program on items that conform, with the steps that need Python."""
        if status == MISFIT:
            status = self._run_with_scratch(items, True) if self._scratch else self._resume(0, items)
        self._pass_stops(status, items, self._own_arena)

    def _run_with_scratch(self, items: tuple[Any, ...], do_fit: bool = False) -> int:
        """Goes through to the end, since the temporaries do not outlive this call."""
        assert self._scratch is not None
        memory, self._addresses[-1] = arena = self._scratch.take(self.arena_bytes)
        status = self._resume(0, items) if do_fit else self._run(items)
        if status > 0:
            self._pass_stops(status, items, memory)
        self._scratch.give_back(arena)
        return min(status, 0)

    def _pass_stops(self, status: int, items: tuple[Any, ...], arena: np.ndarray) -> None:
        while status:
            address = self._addresses[-1]
            self._call_host(self._stops[status], items, arena)
            self._addresses[-1] = address  # a user's function may have run this program in another arena
            status = self._resume(status, items)

    def _resume(self, stage: int, items: tuple[Any, ...]) -> int:
        self._header[Header.RESUME_AT] = 1 + stage
        return self._run(items)

    def _call_host(self, kernel: Kernel, items: tuple[Any, ...], arena: np.ndarray) -> None:
        arrays = [self._array(access, shape, items, arena) for access, shape in zip(kernel.accesses, kernel.shapes)]
        if kernel.kind == "check":
            kernel.function(*arrays[1:])
            return
        count = len(arrays) - len(kernel.kept)
        for target, result in zip(arrays[count:], kernel.call(arrays[:count])):
            target[...] = np.reshape(result, target.shape)

    def _array(self, access: Access, shape: Shape, items: Sequence[Any], arena: np.ndarray) -> np.ndarray:
        buffer = access.buffer
        assert buffer is not None
        memory = arena[self._offsets[buffer] :] if buffer.is_temporary else buffer.data
        if buffer.slot is not None:
            memory = np.asarray(items[buffer.slot])
        size = buffer.dtype.itemsize
        return np.ndarray(shape, buffer.dtype, memory, access.offset * size, [x * size for x in access.strides])
