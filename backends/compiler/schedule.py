"""Orders kernels, and lets results overwrite the inputs that they replace."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable

from tapegrad.backends.compiler.kernel import Access, Buffer, Kernel, copy_kernel


class Frontier:
    """The kernels whose predecessors have all run, earliest in the given order first."""

    def __init__(self, kernels: list[Kernel]) -> None:
        self._rank = {kernel: rank for rank, kernel in enumerate(kernels)}
        self._waits = {kernel: len(kernel.after) for kernel in kernels}
        self._followers = defaultdict(list)
        self._ready: list[tuple[int, Kernel]] = []
        for kernel in kernels:
            for earlier in kernel.after:
                self._followers[earlier].append(kernel)
        self.restore(kernel for kernel in kernels if not kernel.after)

    def __bool__(self) -> bool:
        return bool(self._ready)

    def pop(self) -> Kernel:
        return heapq.heappop(self._ready)[1]

    def restore(self, kernels: Iterable[Kernel]) -> None:
        for kernel in kernels:
            heapq.heappush(self._ready, (self._rank[kernel], kernel))

    def finish(self, kernel: Kernel) -> None:
        for follower in self._followers[kernel]:
            self._waits[follower] -= 1
            if not self._waits[follower]:
                self.restore([follower])


def schedule(kernels: list[Kernel], replacements: dict[Buffer, int]) -> list[Kernel]:
    """The kernels in an order that they can run in. `replacements` says which slot a buffer must end in.

    A kernel writes straight into such a slot if it can wait for all who read the old value, and for
    all that may fail. Otherwise it writes to a temporary, which is copied at the end.
    """
    readers = defaultdict(set)
    for kernel in kernels:
        for access in kernel.accesses:
            if access.buffer and access.buffer.slot is not None:
                readers[access.buffer.slot].add(kernel)
    fallible = {kernel for kernel in kernels if kernel.on_host}
    undecided = dict(replacements)
    frontier = Frontier(kernels)
    order: dict[Kernel, None] = {}
    held: dict[Kernel, Kernel] = {}  # each with a kernel that it waits for
    holds = defaultdict(list)

    def blockers(kernel: Kernel, buffer: Buffer) -> set[Kernel]:
        slot = undecided[buffer]
        return (readers[slot] - {kernel} if _can_overwrite(kernel, buffer, slot) else readers[slot]) | fallible

    forced = False
    while frontier or held:
        if not frontier:
            forced = True
            frontier.restore([min(held, key=kernels.index)])
        kernel = frontier.pop()
        held.pop(kernel, None)
        written = {x.buffer: blockers(kernel, x.buffer) for x in kernel.accesses if x.buffer in undecided and x.buffer}
        waits = [other for others in written.values() if kernel not in others for other in others if other not in order]
        if waits and not forced:
            held[kernel] = waits[0]
            holds[waits[0]].append(kernel)
            continue
        forced = False
        for buffer, others in written.items():
            slot = undecided.pop(buffer)
            if all(other in order for other in others):
                buffer.slot = slot
                kernel.after = kernel.after | others
        order[kernel] = None
        frontier.finish(kernel)
        frontier.restore(other for other in holds.pop(kernel, ()) if held.pop(other, None))

    copies = []
    for buffer, slot in replacements.items():
        if buffer.slot is None:
            final = Buffer(buffer.size, buffer.dtype, slot)
            copies.append(copy_kernel((buffer.size,), Access(buffer, 0, (1,)), Access(final, 0, (1,))))
            writers = {kernel for kernel in kernels if any(x.buffer is buffer and x.writes for x in kernel.accesses)}
            copies[-1].after = writers | readers[slot] | fallible
    return [*order, *copies]


def _can_overwrite(kernel: Kernel, buffer: Buffer, slot: int) -> bool:
    """Whether the kernel reads the old value only at the element that it is about to write."""
    layouts = {
        (x.offset, x.strides, x.scattered)
        for x in kernel.accesses
        if x.buffer and (x.buffer is buffer or x.buffer.slot == slot)
    }
    return kernel.kind == "loop" and len(layouts) == 1 and not layouts.pop()[2]
