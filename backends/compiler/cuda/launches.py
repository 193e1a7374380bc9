"""Packs kernels into few launches, since launches are what a small step spends its time on.

A *chain* is a run of loops whose results are each cut into the same number of rows. Each block takes a few rows through
all of them, which is sound if no loop needs another row of what the chain writes. A *level* is one launch, for chains
that do not depend on each other, and then some library calls.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tapegrad.backends.compiler.cuda.teams import (
    LAUNCH_TRIPS,
    SECTOR,
    WARP,
    count_trips,
    kept_axes,
    reduces_along_memory,
    results,
)
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel
from tapegrad.backends.compiler.ir.nodes import span

THREADS = 256  # in a block
MOST_BLOCKS = 1024  # for one chain: enough to fill the largest GPUs


class Touch(NamedTuple):
    """Cut a loop's results and the first `extent` elements into `rows` equal parts: each touches only its own.

    The same then holds for any divisor of `rows`.
    """

    rows: int
    extent: int
    writes: bool


def touch(kernel: Kernel, access: Access) -> Touch:
    shape, strides, rows, extent = list(kernel.shape), access.strides, 1, 0
    for axis in kept_axes(kernel):
        length, shape[axis] = shape[axis], 1
        if access.scattered:  # Any index stays inside the buffer from each row, so it stays inside that row.
            if access.buffer and length * strides[axis] == access.buffer.size:
                return Touch(length, access.buffer.size, access.writes)
            break
        low, high = span(tuple(shape), strides, access.offset)
        if low < 0 or high > strides[axis] or extent not in (0, rows * length * strides[axis]):
            break
        rows *= length
        extent = rows * strides[axis]
    return Touch(rows, extent, access.writes)


def common_rows(mine: Touch, others: Iterable[Touch]) -> int:
    """The most rows that keep each element that is written with one block, or 0 if any number does."""
    clashes = (x for x in others if x.writes or mine.writes)
    return math.gcd(*[math.gcd(mine.rows, x.rows) if x.extent == mine.extent else 1 for x in clashes])


class Cut(NamedTuple):
    """How blocks share loops."""

    rows: int
    rows_per_block: int
    threads: int

    @property
    def blocks(self) -> int:
        return -(-self.rows // self.rows_per_block)

    def share(self, kernel: Kernel) -> int:
        """How many of its results a block computes."""
        return results(kernel) // self.rows * self.rows_per_block

    def trips(self, kernel: Kernel) -> int:
        return count_trips(kernel, self.share(kernel), self.threads)


def cut_for(largest: Kernel, rows: int) -> Cut:
    """Each block gets enough rows to occupy its threads, and to read whole sectors, in the largest of the loops."""
    least = [-(-rows // MOST_BLOCKS), THREADS * rows // largest.points]
    if largest.reduced and not reduces_along_memory(largest):
        least.append(SECTOR * rows // results(largest))
    wanted = max(least)
    return Cut(rows, min(rows, wanted if wanted < 4 * WARP else -(-wanted // WARP) * WARP), THREADS)


def cut_alone(kernel: Kernel) -> Cut:
    return cut_for(kernel, results(kernel))


def trips_alone(kernel: Kernel) -> int:
    return cut_alone(kernel).trips(kernel)


class Chain:
    def __init__(self, kernel: Kernel) -> None:
        self.kernels, self.largest, self.cut = [kernel], kernel, cut_alone(kernel)
        self.trips = self.cut.trips(kernel)
        self.touched: dict[Hashable, set[Touch]] = {}
        for access in kernel.accesses:
            self.touched.setdefault(access.storage, set()).add(touch(kernel, access))

    def trips_with(self, cut: Cut) -> int:
        return self.trips if cut == self.cut else sum(map(cut.trips, self.kernels))

    def take_in(self, other: Chain, cut: Cut) -> None:
        self.trips, self.cut = self.trips_with(cut) + other.trips_with(cut), cut
        self.kernels += other.kernels
        self.largest = _largest([self, other])
        for storage, touches in other.touched.items():
            self.touched.setdefault(storage, set()).update(touches)


def _largest(chains: Iterable[Chain]) -> Kernel:
    return max((chain.largest for chain in chains), key=lambda kernel: kernel.points)


def _joint_cut(earlier: Sequence[Chain], new: Chain, launch: int) -> Cut | None:
    """The cut for them all as one chain, unless it would be quicker to wait `launch` trips for another launch."""
    chains = [*earlier, new]
    needs = [
        common_rows(mine, chain.touched.get(storage, ()))
        for chain in earlier
        for storage, touches in new.touched.items()
        for mine in touches
    ]
    cut = cut_for(_largest(chains), math.gcd(*[chain.cut.rows for chain in chains], *needs))
    apart = max(chain.trips for chain in earlier) + launch + new.trips
    return cut if sum(chain.trips_with(cut) for chain in chains) <= apart else None


def _in_order_read(kernel: Kernel) -> Kernel:
    """A copy that rearranges rows may go through them as they lie in its source. Any other loop stays as it is."""
    if not kernel.is_copy or len(kernel.shape) < 3:
        return kernel
    *outer, last = range(len(kernel.shape))
    return permuted(kernel, [*sorted(outer, key=lambda axis: -kernel.accesses[0].strides[axis]), last])


def permuted(kernel: Kernel, axes: Sequence[int]) -> Kernel:
    """The same elementwise loop, with its axes in this order."""
    accesses = [x._replace(strides=tuple([x.strides[axis] for axis in axes])) for x in kernel.accesses]
    return kernel.changed(tuple([kernel.shape[axis] for axis in axes]), (), accesses)


@dataclass
class Level:
    chains: dict[Chain, None] = field(default_factory=dict)
    calls: list[Kernel] = field(default_factory=list)  # to a library or to the host, in order

    @property
    def kernels(self) -> list[Kernel]:
        return [kernel for chain in self.chains for kernel in chain.kernels]

    @property
    def divisions(self) -> dict[Buffer, Hashable]:
        """Its chain and the bytes cut, for each buffer whose rows stay with one block. Equal ones can share room."""
        ways: dict[Buffer, set[Hashable]] = {}
        for chain in self.chains:
            for buffer, touches in chain.touched.items():
                if isinstance(buffer, Buffer):
                    for rows, extent, _ in touches:
                        way = (chain, extent * buffer.dtype.itemsize * (chain.cut.rows > 1))
                        ways.setdefault(buffer, set()).add(None if rows % chain.cut.rows else way)
        return {buffer: way for buffer, (way, *others) in ways.items() if way and not others}

    def join(self, earlier: Sequence[Chain], kernel: Kernel, launch: int) -> Chain | None:
        """Makes one chain of these and the kernel, if that pays. The first takes the others in."""
        for new in map(Chain, dict.fromkeys([kernel, _in_order_read(kernel)])):
            if cut := _joint_cut(earlier, new, launch):
                for other in [*earlier[1:], new]:
                    earlier[0].take_in(other, cut)
                    self.chains.pop(other, None)
                kernel.shape, kernel.accesses = new.largest.shape, new.largest.accesses
                earlier[0].kernels[-1] = kernel
                return earlier[0]
        return None


def _most_urgent_first(kernels: list[Kernel]) -> list[Kernel]:
    """By the longest run of trips that starts with each. So each still follows those that it needs."""
    ahead = dict.fromkeys(kernels, 0)
    for kernel in reversed(kernels):
        ahead[kernel] += trips_alone(kernel) if kernel.kind == "loop" else 2 * LAUNCH_TRIPS
        for earlier in kernel.after:
            ahead[earlier] = max(ahead[earlier], ahead[kernel])
    return sorted(kernels, key=ahead.__getitem__, reverse=True)


def make_levels(kernels: list[Kernel], flags: Buffer) -> list[Level]:
    """Every block may read the `flags`, so not in the launch that sets them.

    The longest path is laid out first. Work beside it, such as a bias's gradient, can then wait for a launch that
    will happen anyway, and does not squeeze that path onto fewer blocks.
    """
    levels: dict[int, Level] = defaultdict(Level)
    depths: dict[Kernel, int] = {}
    chains: dict[Kernel, Chain] = {}
    places = {kernel: place for place, kernel in enumerate(kernels)}
    for kernel in _most_urgent_first(kernels):
        depth = max((depths[x] for x in kernel.after), default=0)
        latest, chain = [x for x in kernel.after if depths[x] == depth], None
        if kernel.kind != "loop":
            levels[depth].calls.append(kernel)
        else:
            if latest and all(x in chains and x.accesses[-1].buffer is not flags for x in latest):
                earlier = sorted({chains[x] for x in latest}, key=lambda x: (-len(x.kernels), places[x.kernels[0]]))
                if chain := levels[depth].join(earlier, kernel, 0 if depth + 1 in levels else LAUNCH_TRIPS):
                    chains |= {x: chain for other in earlier[1:] for x in other.kernels}
            depth += bool(latest and not chain)
            chains[kernel] = chain or Chain(kernel)
            levels[depth].chains[chains[kernel]] = None
        depths[kernel] = depth
    for level in levels.values():  # The given order needs the least memory.
        for each in (level.calls, *(chain.kernels for chain in level.chains)):
            each.sort(key=places.__getitem__)
    return list(levels.values())
