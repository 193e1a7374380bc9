"""Orders kernels, and lets results overwrite the inputs that they replace."""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterable

from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel, copy_kernel

_Kernels = dict[Buffer | int | None, set[Kernel]]


class Frontier:
    """The kernels whose predecessors have all run, earliest in the given order first."""

    def __init__(self, kernels: list[Kernel]) -> None:
        self.rank = {kernel: rank for rank, kernel in enumerate(kernels)}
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
            heapq.heappush(self._ready, (self.rank[kernel], kernel))

    def finish(self, kernel: Kernel) -> None:
        for follower in self._followers[kernel]:
            self._waits[follower] -= 1
            if not self._waits[follower]:
                self.restore([follower])


def schedule(kernels: list[Kernel], replacements: dict[Buffer, int], is_region: bool) -> list[Kernel]:
    """The kernels in an order that they can run in. `replacements` says which slot a buffer must end in.

    A kernel writes straight into such a slot if it can wait for all who read the old value, and, except
    in a region, for all that may fail. Otherwise the buffer stays a temporary, and needs one of the `final_copies`.
    """
    users, writers = _users_and_writers(kernels)
    fallible = {kernel for kernel in kernels if kernel.can_fail and not is_region}

    wishes: dict[Kernel, dict[Buffer, set[Kernel]]] = defaultdict(dict)
    for buffer, slot in replacements.items():
        first = next(kernel for kernel in writers[buffer] if kernel.after.isdisjoint(writers[buffer]))
        blockers = (users[slot] - {first} if _can_overwrite(first, buffer, slot) else users[slot]) | fallible
        if first not in blockers:
            wishes[first][buffer] = blockers

    awaited = {kernel: list(itertools.chain(*each.values())) for kernel, each in wishes.items()}
    order = _order(_with_checks_in_turn(kernels), awaited)
    for kernel, each in wishes.items():
        for buffer, blockers in each.items():
            if all(order[other] < order[kernel] for other in blockers):
                buffer.slot = replacements[buffer]
                kernel.after = kernel.after | blockers
                _skip_if_idle(kernel)
    return list(order)


def _with_checks_in_turn(kernels: list[Kernel]) -> list[Kernel]:
    """Moves all that a check needs ahead of it, so that a later check does not overtake it and raise its own error."""
    place = {kernel: i for i, kernel in enumerate(kernels)}
    for check in (x for x in kernels if x.can_fail):
        pending = [check]
        while pending:
            pending += (late := [x for x in pending.pop().after if place[x] > place[check]])
            place |= dict.fromkeys(late, place[check])
    return sorted(kernels, key=place.__getitem__)


def order_barriers(kernels: list[Kernel]) -> None:
    """A check whose function `is_barrier` keeps its place among the kernels that can fail."""
    barrier: Kernel | None = None
    since: list[Kernel] = []
    for kernel in (x for x in kernels if x.can_fail):
        is_barrier = getattr(kernel.function, "is_barrier", False)
        for earlier in [*since * is_barrier, *filter(None, [barrier])]:
            if not _waits_for(earlier, kernel):
                kernel.after.add(earlier)
        barrier, since = (kernel, []) if is_barrier else (barrier, [*since, kernel])


def _waits_for(kernel: Kernel, other: Kernel) -> bool:
    seen, pending = {kernel}, [kernel]
    while pending:
        pending += (fresh := pending.pop().after - seen)
        seen |= fresh
    return other in seen


def final_copies(kernels: list[Kernel], replacements: dict[Buffer, int]) -> list[Kernel]:
    """Kernels that copy each buffer to its slot, when nothing else needs the slot and nothing can fail."""
    if not replacements:
        return []
    (users, writers), copies = _users_and_writers(kernels), []
    fallible = {kernel for kernel in kernels if kernel.can_fail}
    for buffer, slot in replacements.items():
        final = Buffer(buffer.size, buffer.dtype, slot)
        copies.append(copy_kernel((buffer.size,), Access(buffer, 0, (1,)), Access(final, 0, (1,))))
        copies[-1].after = writers[buffer] | users[slot] | fallible
    return copies


def _users_and_writers(kernels: list[Kernel]) -> tuple[_Kernels, _Kernels]:
    """The kernels that touch each storage, and those that write to each buffer."""
    users: _Kernels = defaultdict(set)
    writers: _Kernels = defaultdict(set)
    for kernel in kernels:
        for access in kernel.accesses:
            users[access.storage].add(kernel)
            if access.writes:
                writers[access.buffer].add(kernel)
    return users, writers


def _order(kernels: list[Kernel], awaited: dict[Kernel, list[Kernel]]) -> dict[Kernel, int]:
    """The position of each kernel. It follows those that it awaits too, unless nothing else could run."""
    frontier = Frontier(kernels)
    order: dict[Kernel, int] = {}
    held: list[tuple[int, Kernel]] = []  # a heap, in which some have since run
    holds = defaultdict(list)
    while len(order) < len(kernels):
        is_forced = not frontier
        kernel = heapq.heappop(held)[1] if is_forced else frontier.pop()
        if kernel in order:
            continue
        waits = awaited.get(kernel, [])
        while waits and waits[-1] in order:
            waits.pop()
        if waits and not is_forced:
            heapq.heappush(held, (frontier.rank[kernel], kernel))
            holds[waits[-1]].append(kernel)
            continue
        order[kernel] = len(order)
        frontier.finish(kernel)
        frontier.restore(holds.pop(kernel, ()))
    return order


def _skip_if_idle(kernel: Kernel) -> None:
    """Shrinks the copy of a slot onto itself to one element. It stays, since later writes wait through it."""
    if kernel.is_copy and kernel.accesses[0].storage == kernel.accesses[1].storage:
        kernel.shape, kernel.accesses = (), [x._replace(strides=()) for x in kernel.accesses]


def _can_overwrite(kernel: Kernel, buffer: Buffer, slot: int) -> bool:
    """Whether the kernel reads the old value only at the element that it is about to write."""
    layouts = {
        (x.offset, x.strides, x.scattered)
        for x in kernel.accesses
        if x.buffer and (x.buffer is buffer or x.buffer.slot == slot)
    }
    return kernel.kind == "loop" and len(layouts) == 1 and not layouts.pop()[2]
