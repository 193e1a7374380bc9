"""Groups the parts of kernels into phases, so that threads wait for each other as seldom as they can.

A phase gives each thread one task, which is a list of kernel parts to run in order, and ends with a barrier. A kernel
joins the phase if no thread would touch what another writes. Threads keep the same rows from kernel to kernel, so a
whole forward and backward pass often fits in one phase.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from tapegrad.backends.compiler.cpu.division import (
    axes_to_divide,
    cycles,
    divide,
    is_columns,
    redirect_to_own_totals,
    redirect_to_partial_results,
)
from tapegrad.backends.compiler.cpu.loops import meeting_writes
from tapegrad.backends.compiler.cpu.target import Target
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel
from tapegrad.backends.compiler.passes.schedule import Frontier

# These three are in estimated cycles.
_SMALL = 1_000  # A kernel this small is divided only if that avoids a barrier.
PER_THREAD = 25_000  # This much work pays for one more thread.
_LARGE = 1_000_000  # Beside this a barrier costs nothing, and letting later kernels go first would only hold memory.

# In a loop the threads are awake already, and each has its own rows in its cache. So less work is worth sharing.
_SMALL_IN_LOOP, _PER_THREAD_IN_LOOP, _BARRIER = 300, 6_000, 2_000

_LOOKAHEAD = 256  # A phase ends when this many kernels have been put off until the next.


class _Split:
    """Each thread's part of a kernel. If they make partial sums, `merges` finish the job, and `clears` may prepare it.

    `touches` has the thread, the storage, whether it is written, and the span, for each access of each part.
    """

    def __init__(
        self, parts: dict[int, Kernel], merges: tuple[Kernel, ...] = (), clears: Sequence[tuple[int, Kernel]] = ()
    ) -> None:
        self.parts, self.merges, self.clears = parts, merges, clears
        self.touches = [
            (thread, x.storage, x.writes, *_plain_span(part, x))
            for thread, part in (*clears, *parts.items())
            for x in part.accesses
            if x.buffer and x.buffer.data is None
        ]


def _plain_span(kernel: Kernel, x: Access) -> tuple[int, int]:
    """`Kernel.span`, in int's own arithmetic, which is several times quicker on the ints of `resizing/`."""
    if x.scattered or kernel.shapes or kernel.regions or min(x.strides, default=0) < 0:
        return kernel.span(x)
    start = int(x.offset)
    return start, start + 1 + sum(map(int.__mul__, kernel.shape, x.strides)) - sum(map(int, x.strides))


class Phase:
    """The `parts` that run between two barriers, each with its thread, and the cycles that each thread has to do."""

    def __init__(self) -> None:
        self.parts: list[tuple[int, Kernel]] = []
        self.loads: dict[int, float] = defaultdict(float)
        # The span of each buffer that each thread has read (False) or written (True).
        self._touched: dict[Hashable, dict[tuple[int, bool], tuple[int, int]]] = defaultdict(dict)
        self._written: set[Hashable] = set()

    def accepts(self, split: _Split) -> bool:
        """Whether no thread would then read or write what another writes."""
        for thread, storage, writes, start, stop in split.touches:
            if writes or storage in self._written:
                for (other, wrote), (low, high) in self._touched.get(storage, {}).items():
                    if other != thread and start < high and low < stop and (writes or wrote):
                        return False
        return True

    def add(self, split: _Split, cost: float) -> None:
        self.parts += [*split.clears, *split.parts.items()]
        for thread in split.parts:
            self.loads[thread] += cost / len(split.parts)
        for thread, storage, writes, start, stop in split.touches:
            if writes:
                self._written.add(storage)
            spans = self._touched[storage]
            earlier = spans.get((thread, writes))
            spans[thread, writes] = (min(earlier[0], start), max(earlier[1], stop)) if earlier else (start, stop)

    def tasks(self) -> list[list[Kernel]]:
        """The parts of each thread, in order."""
        count = 1 + max(thread for thread, _ in self.parts)
        return [[part for owner, part in self.parts if owner == thread] for thread in range(count)]

    def divisions(self) -> dict[Buffer, Hashable]:
        """For each temporary in which no two threads overlap, the range of bytes that each thread touches.

        Temporaries that are divided in the same way can follow one another in the same memory with no barrier.
        """
        labels: dict[Buffer, Hashable] = {}
        for buffer, spans in self._touched.items():
            if isinstance(buffer, Buffer):
                size = buffer.dtype.itemsize
                shares = sorted({(low * size, high * size, thread) for (thread, _), (low, high) in spans.items()})
                if all(a[1] <= b[0] for a, b in itertools.pairwise(shares)):
                    labels[buffer] = tuple(shares)
        return labels


def alone(kernel: Kernel) -> Phase:
    phase = Phase()
    phase.parts.append((0, kernel))
    return phase


def make_phases(costs: dict[Kernel, float], most_threads: int, target: Target, is_in_loop: bool = False) -> list[Phase]:
    """Phases that run all the kernels, given their cycles, each after those that it depends on."""
    work = sum(cost for cost in costs.values() if cost > _SMALL)
    small, per_thread = (_SMALL_IN_LOOP, _PER_THREAD_IN_LOOP) if is_in_loop else (_SMALL, PER_THREAD)
    if (threads := min(most_threads, int(work // per_thread))) > 1:
        phases = _shared_phases(costs, threads, small, target)
        shared = [x.loads.values() for x in phases if len(x.loads) > 1]
        if work >= 2 * PER_THREAD or sum(sum(loads) - max(loads) - _BARRIER for loads in shared) > work / 8:
            return phases
    return [alone(kernel) for kernel in costs]


def _shared_phases(costs: dict[Kernel, float], threads: int, small: float, target: Target) -> list[Phase]:
    kernels = list(costs)
    # The small kernels that can run at once, such as settings and checks, do so before any thread is woken.
    frontier, phases, waiting = Frontier(kernels), [], []
    while frontier:
        kernel = frontier.pop()
        if costs[kernel] > small:
            waiting.append(kernel)
        else:
            phases.append(alone(kernel))
            frontier.finish(kernel)

    batches = _batch_sizes(costs, threads)
    # What each kernel still has to do: itself at first, and then the merging of any partial results.
    remaining = {kernel: [kernel] for kernel in kernels}
    while waiting:
        frontier.restore(waiting)
        phase, waiting = Phase(), []
        while frontier and len(waiting) < _LOOKAHEAD:
            kernel = frontier.pop()
            work = remaining[kernel]
            if kernel.runs_alone and not phase.parts:
                phases.append(alone(work.pop()))
            while work and not kernel.runs_alone:
                cost = costs.get(work[-1]) or cycles(work[-1], target)
                split = next(
                    filter(phase.accepts, _splits(work[-1], cost <= small, phase, threads, batches, target)), None
                )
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


def _batch_sizes(costs: dict[Kernel, float], threads: int) -> list[int]:
    """Guesses at the number of examples: the first length of each kernel over a stack of matrices, costliest first."""
    stacked = [x for x in costs if len(x.shape) > 2 + (x.kind == "matmul") and x.shape[0] >= 8 * threads]
    return list(dict.fromkeys(x.shape[0] for x in sorted(stacked, key=costs.__getitem__, reverse=True)))


def _splits(
    kernel: Kernel, is_small: bool, phase: Phase, threads: int, batches: list[int], target: Target
) -> Iterator[_Split]:
    """The ways to run a kernel, best first. A small one goes whole, to the least busy thread that can take it."""
    if is_small or not (axes := axes_to_divide(kernel, threads)):
        yield from (_Split({thread: kernel}) for thread in sorted(range(threads), key=lambda i: phase.loads[i]))
        axes = axes_to_divide(kernel, threads) if is_small else []
    for axis in axes:
        length = kernel.shape[axis]
        # An axis that may run over examples and their positions is cut between examples, so each thread keeps its own.
        unit = next((length // batch for batch in batches if length % batch == 0), 1)
        if is_columns(kernel, axis) or (unit == 1 and len(kernel.shape) == 1 and length >= 1024 * threads):
            unit = target.vector_bytes // 4  # Neighbouring elements are cut between whole vectors.
        parts = divide(kernel, axis, threads, unit)
        merges = redirect_to_partial_results(kernel, parts) if axis in kernel.reduced else ()
        clears, sums = redirect_to_own_totals(kernel, parts) if meeting_writes(kernel, axis) else ([], ())
        yield _Split(dict(enumerate(parts)), merges + sums, clears)
