"""Settles, for a program and for each region in it, which thread runs what and where each temporary lies."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from tapegrad.backends.compiler.cpu.division import cycles
from tapegrad.backends.compiler.cpu.llvm_text import BYTE, Address
from tapegrad.backends.compiler.cpu.native import address_of
from tapegrad.backends.compiler.cpu.packed_weights import pack_weights
from tapegrad.backends.compiler.cpu.phases import make_phases
from tapegrad.backends.compiler.cpu.target import Target
from tapegrad.backends.compiler.cpu.unfolding import read_through_copies
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel, Plan
from tapegrad.backends.compiler.passes.arena import place_temporaries


class Layout:
    """A plan's `phases`, and the layouts `inside` each of its loops and branches.

    Such a kernel gets one more access, to a temporary that is the arena of its regions. `work` is about how many
    cycles one run takes, if a loop with no fixed count makes one pass.
    """

    def __init__(self, plan: Plan, most_threads: int, target: Target, is_in_loop: bool = False) -> None:
        self.arena_bytes: int
        self.slots, kernels = plan.slots, pack_weights(read_through_copies(plan), target)
        self.inside: dict[Kernel, list[Layout]] = {}
        costs = {kernel: cycles(kernel, target) for kernel in kernels}
        self.work = sum(costs.values())
        for kernel in kernels:
            if kernel.regions:
                inner = self.inside[kernel] = [
                    Layout(x, most_threads, target, is_in_loop or bool(kernel.passes)) for x in kernel.regions
                ]
                arena = Buffer(max(1, *(x.arena_bytes for x in inner)), BYTE)
                kernel.accesses = [*kernel.accesses, Access(arena, 0, (0,), writes=True)]
                count = kernel.passes.count if kernel.passes and isinstance(kernel.passes.count, int) else 1
                self.work += count * (1 + max(x.work for x in inner))
        self.phases = make_phases(costs, most_threads, target, is_in_loop)
        self.offsets, self.arena_bytes = place_temporaries(
            [([part for _, part in x.parts], x.divisions()) for x in self.phases]
        )
        nested = (x.threads for inner in self.inside.values() for x in inner)
        self.threads: int = max([1, *(1 + thread for x in self.phases for thread, _ in x.parts), *nested])

    def place(self, access: Access) -> tuple[int, int]:
        return place_of(access, len(self.slots), self.offsets)

    def used_after(self, series: list[Kernel]) -> set[Buffer | None]:
        """The buffers of a series of kernels that later kernels use. The room of any other may have been given away."""
        inside = set(series)
        return {x.buffer for kernel in series for x in kernel.accesses if self._last_users[x.buffer] not in inside}

    @functools.cached_property
    def _last_users(self) -> dict[Buffer | None, Kernel]:
        return {x.buffer: part for phase in self.phases for _, part in phase.parts for x in part.accesses}

    def words(self, kernel: Kernel) -> list[int]:
        """The places of a kernel's accesses, as its function takes them."""
        slots, offsets = len(self.slots), self.offsets
        return [word for access in kernel.accesses for word in place_of(access, slots, offsets)]


def place_of(access: Access, slots: int, temporaries: Mapping[Buffer, int]) -> tuple[int, int]:
    """Which entry of the table of addresses an access starts from, and how many bytes further on.

    The table has 0, then the address of each slot, and then the arena's.
    """
    buffer = access.buffer
    if buffer is None:
        return 0, access.offset
    offset = access.offset * buffer.dtype.itemsize if access.offset else 0
    if buffer.slot is not None:
        return 1 + buffer.slot, offset
    if buffer.data is not None:
        return 0, Address(address_of(buffer.data) + offset)
    return 1 + slots, temporaries[buffer] + offset
