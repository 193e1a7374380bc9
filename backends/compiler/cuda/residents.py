"""Shares a nest among the blocks of one launch, in which it makes many passes with no word from the host.

Blocks cannot wait for each other. So there is either one block, or each takes some rows through every pass by itself,
as it can the examples of a `vmap`. What all rows need, such as the time in a simulation, each block works out anew.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

from tapegrad.backends.compiler.cuda import launches
from tapegrad.backends.compiler.cuda.launches import Cut, Touch, common_rows, cut_for, touch, trips_alone
from tapegrad.backends.compiler.cuda.nests import Code, Nest
from tapegrad.backends.compiler.cuda.rebinding import copy_at_once, whole
from tapegrad.backends.compiler.cuda.splitting import for_many_blocks
from tapegrad.backends.compiler.cuda.teams import LAUNCH_TRIPS, WARP, results
from tapegrad.backends.compiler.ir.graph import Count
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel

HOST_TRIPS = 4 * LAUNCH_TRIPS  # for a pass that the host launches, and thrice that if it must wait for a flag first
_LARGEST_REPEATED = 32  # elements of an array that every block computes
_LARGEST_SHARED, _SHARED_BYTES = 2048, 32 << 10  # bytes of one array in a block's own memory, and of them all
_BLOCKS_AT_ONCE = 128  # on a small GPU
LONGEST = 100_000  # trips in one launch, or some hundredths of a second. Ctrl-C cannot stop a kernel
_TRIP_STEPS = 16  # of arithmetic take about as long as a trip
_MOST_TEMPORARY_BYTES = 64 << 20  # They cannot share room here, and beside so many a launch costs next to nothing.
_BYTES_AHEAD = 1 << 20  # for rows of stacks that a loop may never come to write


class Resident:
    """`parts` is the kernel's code. Each of its loops has one of the `cuts`. The `shared` buffers are a block's own.

    The `prelude` has loops for a launch before each of this kernel's. `trips` are those of one pass.
    """

    def __init__(self, nest: Nest, carries: Sequence[Access]) -> None:
        self._nest = nest
        candidates: dict[Hashable, Buffer] = {x: x for x in nest.temporaries}
        candidates |= {x.storage: x.buffer for x in carries if x.buffer}
        candidates = {storage: x for storage, x in candidates.items() if not nest.changes_places(storage)}

        local, repeated = self._same_in_all_blocks(candidates)
        divided = [kernel for kernel in nest.runs if kernel not in repeated]
        cut = divided and cut_for(max(divided, key=lambda kernel: kernel.points), self._rows(divided, local))
        if cut and cut.blocks > 1 and len(_fitting(local)) == len(local):
            self.cuts = dict.fromkeys(repeated, Cut(1, 1, cut.threads)) | dict.fromkeys(divided, cut)
        else:
            few, all_threads = Cut(1, 1, min(WARP, launches.THREADS)), Cut(1, 1, launches.THREADS)
            cut = few if all(few.trips(x) == all_threads.trips(x) for x in nest.runs) else all_threads
            self.cuts, local = dict.fromkeys(nest.runs, cut), _fitting(candidates)
        self.blocks, self.threads = cut.blocks, cut.threads
        self.trips = 1 + sum(runs * self.cuts[kernel].trips(kernel) for kernel, runs in nest.runs.items())
        self._move_in(local, [x for x in carries if x.storage in local])

    def pays(self) -> bool:
        """Whether a pass is quicker here than in launches, where each loop has as many blocks as suit it."""
        if self.duration > LONGEST or sum(x.nbytes for x in self._nest.temporaries) > _MOST_TEMPORARY_BYTES:
            return False
        apart = sum(runs * _trips_in_launches(kernel) for kernel, runs in self._nest.runs.items())
        host = HOST_TRIPS * (3 if self._nest.saves_a_wait else 1)
        return self.trips <= 1.5 * apart + host

    @property
    def duration(self) -> int:
        """Of a pass, in trips, with its arithmetic, and if some blocks have to wait for others to end."""
        trips = (
            runs * self.cuts[x].trips(x) * (1 + len(x.steps) // _TRIP_STEPS) for x, runs in self._nest.runs.items()
        )
        return (1 + sum(trips)) * -(-self.blocks // _BLOCKS_AT_ONCE)

    def stride(self, count: int | Count, row_bytes: int) -> int:
        """The most passes for one launch. In an open loop, each needs room for `row_bytes` beforehand."""
        most = LONGEST // self.duration
        if count is Count.WHILE and row_bytes:
            return min(most, max(_BYTES_AHEAD // row_bytes, 1))
        return min(most, max(count, 1)) if isinstance(count, int) else most

    def begin(self, line: str, accesses: Sequence[Access] = ()) -> None:
        """Puts a line of C first, which gives a loop the variables that count its passes."""
        self.parts.insert(0, Code(line, accesses))

    def _same_in_all_blocks(self, candidates: dict[Hashable, Buffer]) -> tuple[dict[Hashable, Buffer], list[Kernel]]:
        """The small arrays that depend on no divided one, and the loops that write them.

        Such a loop may also fill in the row of a stack, if nothing else does. All blocks then write the same values.
        """
        nest = self._nest
        writes = [(kernel, x) for kernel in nest.runs for x in kernel.accesses if x.writes]
        writers = Counter([nest.memory(x) for _, x in writes] + [nest.memory(x) for x in nest.uncut if x.writes])
        plain = (x.buffer for kernel, x in writes if all(step.op != "add_to" for step in kernel.steps))
        buffers = candidates | {x: x for x in plain if x and x in nest.rows and writers[x] == 1}
        same = {storage for storage, x in buffers.items() if x.size <= _LARGEST_REPEATED}
        same -= {x.storage for x in nest.uncut if any(x.strides)}
        while True:
            divided = {
                kernel
                for kernel in nest.runs
                if any(writers[nest.memory(x)] and x.storage not in same for x in kernel.accesses)
            }
            if not (lost := same.intersection(x.storage for kernel, x in writes if kernel in divided)):
                local = {storage: x for storage, x in candidates.items() if storage in same}
                return local, [kernel for kernel in nest.runs if kernel not in divided]
            same -= lost

    def _rows(self, divided: list[Kernel], local: dict[Hashable, Buffer]) -> int:
        """A loop is compared with itself too, since one block may be passes ahead of another."""
        nest, touches = self._nest, defaultdict(set)
        for kernel in divided:
            for access in kernel.accesses:
                touches[nest.memory(access)].add(touch(kernel, access))
        for access in nest.uncut:
            touches[nest.memory(access)].add(Touch(1, 0, access.writes))
        needs = [common_rows(x, each) for storage, each in touches.items() if storage not in local for x in each]
        return math.gcd(*map(results, divided), *needs)

    def _move_in(self, local: dict[Hashable, Buffer], carries: Sequence[Access]) -> None:
        """Gives each a place in the block's memory. A block that ends early must not change another's start."""
        homes = {storage: Buffer(x.size, x.dtype) for storage, x in local.items()}
        self.shared = {home: f"local{number}" for number, home in enumerate(homes.values())}
        self.variables = self._nest.variables | {home: f"(char*){name}" for home, name in self.shared.items()}

        def moved(accesses: Iterable[Access]) -> list[Access]:
            return [x._replace(buffer=homes.get(x.storage, x.buffer)) for x in accesses]

        for kernel in self.cuts:
            kernel.accesses = moved(kernel.accesses)
        parts = [Code(x.line, moved(x.accesses)) if isinstance(x, Code) else x for x in self._nest.parts]
        outside = [whole(local[x.storage]) for x in carries]
        inside = moved(outside)
        saved = [whole(Buffer(x.buffer.size, x.buffer.dtype)) for x in inside if x.buffer and self.blocks > 1]
        self.prelude = copy_at_once(zip(outside, saved))
        first, last = copy_at_once(zip(saved or outside, inside)), copy_at_once(zip(inside, outside))
        self.cuts |= dict.fromkeys([*first, *last], Cut(1, 1, self.threads))
        self.parts: list[Kernel | Code] = [*first, *parts, *last]

    @property
    def accesses(self) -> list[Access]:
        """Those to memory that outlasts the launch."""
        return [x for part in self.parts for x in part.accesses if x.buffer and x.buffer not in self.variables]


def _trips_in_launches(kernel: Kernel) -> int:
    waves = for_many_blocks(kernel) if kernel.reduced else [[kernel]]
    return sum(max(map(trips_alone, wave)) for wave in waves) + LAUNCH_TRIPS * (len(waves) - 1)


def _fitting(buffers: dict[Hashable, Buffer]) -> dict[Hashable, Buffer]:
    """As many of the smallest as a block has room for."""
    chosen, room = {}, _SHARED_BYTES
    for storage, buffer in sorted(buffers.items(), key=lambda item: item[1].nbytes):
        room -= buffer.nbytes + 8
        if room >= 0 and 0 < buffer.nbytes <= _LARGEST_SHARED:
            chosen[storage] = buffer
    return chosen
