"""Puts a program on the GPU, and captures its launches in as few CUDA graphs as it can."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import cupy
import numpy as np

from tapegrad.backends.compiler.cuda.address_table import AddressTable
from tapegrad.backends.compiler.cuda.cublas import Blas
from tapegrad.backends.compiler.cuda.outline import Decision, Report
from tapegrad.backends.compiler.cuda.source import OPTIONS
from tapegrad.backends.compiler.cuda.translation import CudaProgram, Launch
from tapegrad.backends.compiler.ir.graph import Count
from tapegrad.backends.compiler.ir.kernels import Access, Kernel, Slot

MOST_QUEUED_WORK = 10**10
"""The points that loops may queue before the host waits for them. Ctrl-C cannot stop what has been queued."""

MOST_UNROLLED = 2000  # launches of a loop that become part of the graph around it. Each takes some 10 µs to capture
MOST_BUNDLED = 200  # launches in a graph that has several passes of a longer loop


class Repeat(NamedTuple):
    """A `loop` whose regions are captured. If its `bundle` is a graph, that makes so many `passes` at once."""

    loop: Decision
    bundle: cupy.cuda.Graph | None = None
    passes: int = 1


Step = Launch | Kernel | Decision | Report
Segment: TypeAlias = cupy.cuda.Graph | Kernel | Decision | Repeat | Report


@functools.cache
def _capture_stream() -> cupy.cuda.Stream:
    """The default stream cannot be captured."""
    return cupy.cuda.Stream(non_blocking=True)


@functools.cache
def _blas() -> Blas:
    return Blas(cupy, _capture_stream())


def _is_on_device(step: Step) -> bool:
    return isinstance(step, Launch) or (isinstance(step, Kernel) and not step.on_host)


def _unrolled(steps: Sequence[Step]) -> tuple[list[Step], int]:
    """The steps with each short loop written out, and the work of those loops. All passes have the same launches."""
    result: list[Step] = []
    work = 0
    for step in steps:
        if isinstance(step, Decision):
            regions, inner_work = zip(*map(_unrolled, step.regions))
            step = step._replace(regions=regions, work=step.work + max(inner_work))
            body, count = regions[0], step.runs
            is_short = count is not None and count * len(body) <= MOST_UNROLLED
            if is_short and all(map(_is_on_device, body)) and not step.stacks:
                assert count is not None
                if work + count * step.work <= MOST_QUEUED_WORK:
                    result += body * count
                    work += count * step.work
                    continue
        result.append(step)
    return result, work


class Loaded:
    """A program with its kernels compiled, and with its arena and its `table` in the GPU's memory."""

    def __init__(self, program: CudaProgram, slots: Sequence[Slot]) -> None:
        self.program, self._slot_count = program, len(slots)
        module = cupy.RawModule(code=program.source, options=OPTIONS)
        self._functions = {x.name: module.get_function(x.name) for x in program.launches}
        self._arena = cupy.empty(max(program.size, 1), np.uint8)
        for buffer in program.constants:
            self._arena[program.offsets[buffer] :][: buffer.nbytes].set(buffer.data.view(np.uint8))
        self.table = AddressTable(slots, program.words)
        self.flags_address = self.place(Access(program.flags, 0, ()))[1] if program.checks else 0
        self._warm_for: set[bool] = set()

    def place(self, access: Access) -> tuple[int | None, int]:
        """None and the address of an access. For a slot of a loop, the address of its word and an offset from that."""
        slot, offset = self.program.place(access)
        if slot is None:
            return None, offset + self._arena.data.ptr
        if slot < self._slot_count:
            return None, offset + self.table.addresses[slot]
        return self.table.start + 8 * slot, offset

    def capture(self, tf32: bool) -> list[Segment]:
        """A graph for each run of steps that needs nothing of the host, with the other steps between them.

        cuBLAS's operands are built in, at the addresses that the table has now.
        """
        if self.program.products and tf32 not in self._warm_for:
            self._warm_up(tf32)
            self._warm_for.add(tf32)
        return self._segments(_unrolled(self.program.steps)[0], tf32)

    def _segments(self, steps: Sequence[Step], tf32: bool) -> list[Segment]:
        segments: list[Segment] = []
        for on_device, run in itertools.groupby(steps, _is_on_device):
            if on_device:
                segments.append(self._graph(list(run), tf32))
            else:
                segments += [self._decision(x, tf32) if isinstance(x, Decision) else x for x in run]
        return segments

    def _decision(self, decision: Decision, tf32: bool) -> Decision | Repeat:
        captured = decision._replace(regions=tuple([self._segments(x, tf32) for x in decision.regions]))
        if decision.passes is None:
            return captured
        body = decision.regions[0]
        passes = min(MOST_BUNDLED // len(body), MOST_QUEUED_WORK // decision.work)
        if passes < 2 or decision.passes.count is Count.WHILE or not all(map(_is_on_device, body)):
            return Repeat(captured)
        return Repeat(captured, self._graph(body * passes, tf32), passes)

    def _graph(self, steps: Sequence[Step], tf32: bool) -> cupy.cuda.Graph:
        with _capture_stream() as stream:
            stream.begin_capture()
            try:
                for step in steps:
                    if isinstance(step, Launch):
                        arguments = self.table.on_gpu, self._arena
                        self._functions[step.name]((step.blocks,), (step.threads,), arguments)
                    elif isinstance(step, Kernel):
                        _blas().multiply(step, [self.place(x)[1] for x in step.accesses], tf32)
            finally:
                graph = stream.end_capture()
        return graph

    def _warm_up(self, tf32: bool) -> None:
        """cuBLAS sets itself up on first use, which cannot be captured. These results go to scratch memory."""
        blas, products = _blas(), self.program.products
        scratch = cupy.empty(max(x.accesses[2].buffer.nbytes for x in products if x.accesses[2].buffer), np.uint8)
        cupy.cuda.get_current_stream().synchronize()  # whoever had the scratch memory is done with it
        for kernel in products:
            blas.multiply(kernel, [*(self.place(x)[1] for x in kernel.accesses[:2]), scratch.data.ptr], tf32)
        _capture_stream().synchronize()
