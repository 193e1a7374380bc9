"""How the threads of a block share a loop, and how long that makes the block wait for memory.

A *trip* is one wait: a thread asks for some elements, and can do nothing until they come. A small step spends its time
on trips and launches, not on arithmetic. So the choices between ways to run a loop are made by counting trips.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from tapegrad.backends.compiler.ir.kernels import Kernel

WARP = 32  # threads that read memory together, and can pass values to each other with no barrier
SECTOR = 8  # float32 elements: the least that memory delivers
TERMS_AT_ONCE = 4  # that a thread asks for in one trip
LAUNCH_TRIPS = 8  # take about as long as one more launch in a graph


def kept_axes(kernel: Kernel) -> list[int]:
    return [axis for axis in range(len(kernel.shape)) if axis not in kernel.reduced]


def results(kernel: Kernel) -> int:
    """How many points the kept axes have."""
    return kernel.points // terms(kernel)


def terms(kernel: Kernel) -> int:
    """How many points the reduced axes have."""
    return math.prod([kernel.shape[axis] for axis in kernel.reduced])


def reduces_along_memory(kernel: Kernel) -> bool:
    """Whether neighbouring threads should take neighbouring terms of one result, not neighbouring results."""
    kept = kept_axes(kernel)
    read = [x for x in kernel.accesses if not x.writes and any(x.strides[axis] for axis in kernel.reduced)]
    return not kept or not any(x.strides[kept[-1]] == 1 for x in read)


class Teams(NamedTuple):
    """A block's threads as `count` teams of `size`, each of which works on one result at a time."""

    count: int  # type: ignore[assignment]
    size: int
    are_neighbours: bool  # whether a team's members are

    @property
    def need_barriers(self) -> bool:
        return self.size > (WARP if self.are_neighbours else 1)


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


def form_teams(kernel: Kernel, share: int, threads: int) -> Teams:
    """For a block that computes `share` results."""
    if not kernel.reduced:
        return Teams(threads, 1, True)
    along = reduces_along_memory(kernel)
    size = min(max(threads // _power_of_two(share), SECTOR if along else 1), _power_of_two(terms(kernel)), threads)
    return Teams(threads // size, size, along)


def count_trips(kernel: Kernel, share: int, threads: int) -> int:
    """How many a thread makes, one after another, in a block that computes `share` results."""
    teams = form_teams(kernel, share, threads)
    return -(-share // teams.count) * -(-terms(kernel) // (teams.size * TERMS_AT_ONCE))
