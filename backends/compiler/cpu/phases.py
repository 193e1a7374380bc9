"""Divides kernels among threads, with as few barriers as it can.

A phase gives each thread one task: a list of kernel parts to run in order. A kernel joins the phase
if no thread would touch what another writes. Threads keep the same rows from kernel to kernel, so a
whole forward and backward pass often fits in one phase.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from tapegrad.backends.compiler.cpu.division import (
    axes_to_divide,
    cycles,
    divide,
    is_columns,
    redirect_to_partial_results,
)
from tapegrad.backends.compiler.cpu.target import Target
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel
from tapegrad.backends.compiler.passes.schedule import Frontier

# In estimated cycles:
_SMALL = 1_000  # a kernel is divided only to avoid a barrier
PER_THREAD = 25_000  # the work that pays for one more thread
_LARGE = 1_000_000  # a barrier costs nothing beside it, and running others first would hold memory
_LOOKAHEAD = 256  # kernels that may wait for the next phase


class _Split(NamedTuple):
    """Each thread's part of a kernel. If they make partial sums, `merges` finish the job."""

    parts: dict[int, Kernel]
    merges: tuple[Kernel, ...] = ()


class Phase:
    def __init__(self) -> None:
        self.parts: list[tuple[int, Kernel]] = []
        self.loads: dict[int, float] = defaultdict(float)
        # The span of each buffer that each thread has read (False) or written (True).
        self._touched: dict[Hashable, dict[tuple[int, bool], tuple[int, int]]] = defaultdict(dict)
        self._written: set[Hashable] = set()

    def accepts(self, split: _Split) -> bool:
        return not any(
            start < high and low < stop and other != thread and (access.writes or wrote)
            for thread, access, (start, stop) in _spans(split)
            if access.writes or access.storage in self._written
            for (other, wrote), (low, high) in self._touched[access.storage].items()
        )

    def add(self, split: _Split, cost: float) -> None:
        self.parts += split.parts.items()
        for thread in split.parts:
            self.loads[thread] += cost / len(split.parts)
        for thread, access, (start, stop) in _spans(split):
            if access.writes:
                self._written.add(access.storage)
            spans = self._touched[access.storage]
            low, high = spans.get((thread, access.writes), (start, stop))
            spans[thread, access.writes] = min(low, start), max(high, stop)

    def tasks(self) -> list[list[Kernel]]:
        count = 1 + max(thread for thread, _ in self.parts)
        return [[part for owner, part in self.parts if owner == thread] for thread in range(count)]

    def divisions(self) -> dict[Buffer, Hashable]:
        """For each temporary that no two threads overlap in, the bytes that each touches."""
        labels: dict[Buffer, Hashable] = {}
        for buffer, spans in self._touched.items():
            if isinstance(buffer, Buffer):
                size = buffer.dtype.itemsize
                shares = sorted({(low * size, high * size, thread) for (thread, _), (low, high) in spans.items()})
                if all(a[1] <= b[0] for a, b in itertools.pairwise(shares)):
                    labels[buffer] = tuple(shares)
        return labels


def _spans(split: _Split) -> Iterator[tuple[int, Access, tuple[int, int]]]:
    return ((thread, x, part.span(x)) for thread, part in split.parts.items() for x in part.accesses if x.buffer)


def _alone(kernel: Kernel) -> Phase:
    phase = Phase()
    phase.parts.append((0, kernel))
    return phase


def make_phases(kernels: list[Kernel], most_threads: int, target: Target) -> list[Phase]:
    costs = {kernel: cycles(kernel, target) for kernel in kernels}
    threads = min(most_threads, int(sum(cost for cost in costs.values() if cost > _SMALL) // PER_THREAD))
    if threads < 2:
        return [_alone(kernel) for kernel in kernels]

    frontier, phases, waiting = Frontier(kernels), [], []
    while frontier:  # settings and checks come first, before any thread is woken
        kernel = frontier.pop()
        if costs[kernel] > _SMALL:
            waiting.append(kernel)
        else:
            phases.append(_alone(kernel))
            frontier.finish(kernel)

    # An axis that may be (batch x positions) is cut where the batch is, so that each thread keeps its examples.
    stacked = [x for x in kernels if len(x.shape) > 2 + (x.kind == "matmul") and x.shape[0] >= 8 * threads]
    batches = list(dict.fromkeys(x.shape[0] for x in sorted(stacked, key=costs.__getitem__, reverse=True)))
    remaining = {kernel: [kernel] for kernel in kernels}  # or the merges of its partial results
    while waiting:
        frontier.restore(waiting)
        phase, waiting = Phase(), []
        while frontier and len(waiting) < _LOOKAHEAD:
            kernel = frontier.pop()
            work = remaining[kernel]
            if kernel.on_host and not phase.parts:
                phases.append(_alone(work.pop()))
            while work and not kernel.on_host:
                cost = costs.get(work[-1]) or cycles(work[-1], target)
                split = next(filter(phase.accepts, _splits(work[-1], cost, phase, threads, batches, target)), None)
                if split is None:
                    break
                phase.add(split, cost)
                work[-1:] = split.merges
            if not work:
                frontier.finish(kernel)
                continue
            waiting.append(kernel)
            if costs.get(work[-1], 0) > _LARGE:
                break
        if phase.parts:
            phases.append(phase)
    return phases


def _splits(
    kernel: Kernel, cost: float, phase: Phase, threads: int, batches: list[int], target: Target
) -> Iterator[_Split]:
    """The ways to run a kernel, best first."""
    axes = axes_to_divide(kernel, threads)
    whole = [_Split({thread: kernel}) for thread in sorted(range(threads), key=lambda i: phase.loads[i])]
    if cost <= _SMALL or not axes:
        yield from whole
    for axis in axes:
        length = kernel.shape[axis]
        unit = next((length // batch for batch in batches if length % batch == 0), 1)
        if is_columns(kernel, axis) or (unit == 1 and len(kernel.shape) == 1 and length >= 1024 * threads):
            unit = target.vector_bytes // 4  # between cache lines
        parts = divide(kernel, axis, threads, unit)
        merges = redirect_to_partial_results(kernel, parts) if axis in kernel.reduced else ()
        yield _Split(dict(enumerate(parts)), merges)
