"""Packs kernels into as few launches as it can, since launches are what a small step spends its time on.

A *chain* is a run of loops over the same number of rows. Each block takes a few rows through all of
them, which is sound if no loop needs another row of what the chain writes. A *level* is chains and
library calls that do not depend on each other; all its chains share one launch.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, field

from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel

THREADS = 256  # in a block
_MOST_BLOCKS = 1024  # for one chain: enough to fill the largest GPUs
_LONG_ROW = 1 << 15  # points: a few such rows would leave most of the GPU idle


def kept_axes(kernel: Kernel) -> list[int]:
    return [axis for axis in range(len(kernel.shape)) if axis not in kernel.reduced]


def results(kernel: Kernel) -> int:
    """How many points the kept axes have."""
    return math.prod(kernel.shape[axis] for axis in kept_axes(kernel))


def reduces_along_memory(kernel: Kernel) -> bool:
    """Whether neighbouring threads should take neighbouring terms of one result, not neighbouring results."""
    kept = kept_axes(kernel)
    terms = [x for x in kernel.accesses if not x.writes and any(x.strides[axis] for axis in kernel.reduced)]
    return not kept or not any(x.strides[kept[-1]] == 1 for x in terms)


def _rows(kernel: Kernel) -> int:
    kept = kept_axes(kernel)
    rows = kernel.shape[kept[0]] if kept else 1
    return results(kernel) if rows < _MOST_BLOCKS // 4 and kernel.points // rows > _LONG_ROW else rows


def _pitch(kernel: Kernel, access: Access) -> int | None:
    """p, if row r touches only elements from r·p up to (r + 1)·p."""
    rows, kept = _rows(kernel), kept_axes(kernel)
    if rows == 1:
        return 0
    if access.scattered or rows != kernel.shape[kept[0]]:
        return None
    first = kernel.part(kept[0], 0, 1)
    low, high = first.span(access)
    return access.strides[kept[0]] if low >= 0 and high <= access.strides[kept[0]] else None


@dataclass(eq=False)
class Chain:
    rows: int
    kernels: list[Kernel] = field(default_factory=list)
    touched: dict[Hashable, set[tuple[int | None, bool]]] = field(default_factory=dict)  # pitches; if written

    def accepts(self, kernel: Kernel) -> bool:
        return self.rows == _rows(kernel) and all(
            pitch is not None and pitch == _pitch(kernel, access)
            for access in kernel.accesses
            for pitch, wrote in self.touched.get(access.storage, ())
            if wrote or access.writes
        )

    def add(self, kernel: Kernel) -> None:
        self.kernels.append(kernel)
        for access in kernel.accesses:
            self.touched.setdefault(access.storage, set()).add((_pitch(kernel, access), access.writes))

    @property
    def rows_per_block(self) -> int:
        """Enough to occupy a block's threads, and for a warp to read whole cache lines in the largest loop."""
        largest = max(self.kernels, key=lambda kernel: kernel.points)
        least = [-(-self.rows // _MOST_BLOCKS), THREADS * self.rows // largest.points]
        if largest.reduced and not reduces_along_memory(largest):
            least.append(32 * self.rows // results(largest))
        return min(self.rows, max(least))

    @property
    def blocks(self) -> int:
        return -(-self.rows // self.rows_per_block)


@dataclass
class Level:
    chains: dict[Chain, None] = field(default_factory=dict)
    calls: list[Kernel] = field(default_factory=list)  # to cuBLAS, or to the host

    @property
    def kernels(self) -> list[Kernel]:
        return [*(kernel for chain in self.chains for kernel in chain.kernels), *self.calls]

    @property
    def divisions(self) -> dict[Buffer, Hashable]:
        """Its chain and its bytes a row, for each buffer whose rows stay with one block. Equal ones can share room."""
        ways: dict[Buffer, set[Hashable]] = {}
        for chain, kernels in [*((chain, chain.kernels) for chain in self.chains), (None, self.calls)]:
            for kernel in kernels:
                for access in kernel.accesses:
                    if access.buffer:
                        pitch = _pitch(kernel, access) if chain else None
                        way = None if pitch is None else (chain, pitch * access.buffer.dtype.itemsize)
                        ways.setdefault(access.buffer, set()).add(way)
        return {buffer: way for buffer, (way, *others) in ways.items() if way and not others}


def make_levels(kernels: list[Kernel], flags: Buffer) -> list[Level]:
    """Each kernel goes to the earliest level that it can. Every block may read the `flags`, so not at once."""
    levels: list[Level] = []
    depths: dict[Kernel, int] = {}
    chains: dict[Kernel, Chain] = {}
    places = {kernel: place for place, kernel in enumerate(kernels)}
    for kernel in kernels:
        depth = max((depths[x] for x in kernel.after), default=0)
        latest = [x for x in kernel.after if depths[x] == depth]
        joined = list({chains[x] for x in latest if x in chains})
        can_join = kernel.kind == "loop" and all(x in chains and x.accesses[-1].buffer is not flags for x in latest)
        if latest and not (can_join and all(chain.accepts(kernel) for chain in joined)):
            depth, joined = depth + 1, []
        if depth == len(levels):
            levels.append(Level())
        depths[kernel], level = depth, levels[depth]
        if kernel.kind != "loop":
            level.calls.append(kernel)
            continue
        joined.sort(key=lambda x: (-len(x.kernels), places[x.kernels[0]]))  # the longest takes the others in
        chain, *others = joined or [Chain(_rows(kernel))]
        for other in others:
            del level.chains[other]
        level.chains[chain] = None
        for each in (*(x for other in others for x in other.kernels), kernel):
            chain.add(each)
            chains[each] = chain
    return levels
