"""A plan as CUDA source and a list of launches. Making one needs no GPU."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from tapegrad.backends.compiler.cuda.adapt import adapt
from tapegrad.backends.compiler.cuda.launches import make_levels
from tapegrad.backends.compiler.cuda.source import Source
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel
from tapegrad.backends.compiler.passes.arena import place_temporaries
from tapegrad.backends.compiler.plan import Plan

ALIGNMENT = 256  # bytes, as cuBLAS likes its operands


class Launch(NamedTuple):
    name: str
    blocks: int


class CudaProgram:
    """Kernels find the caller's arrays through a table of addresses, so one captured graph serves any of them.

    Temporaries and constants lie in the arena. `steps` are launches, and "matmul" and "host" kernels.
    """

    def __init__(self, plan: Plan, volatile: Container[int]) -> None:
        kernels, self.checks, self.flags = adapt(plan.kernels, volatile)
        levels = make_levels(kernels, self.flags)

        # What the host may read afterwards must outlast the program; constants must also precede it.
        reports = Kernel(
            "host", (), (), [Access(self.flags, 0, ()), *(x for each in self.checks for x in each.accesses)]
        )
        stages = [*((level.kernels, level.divisions) for level in levels), ([reports], {})]
        self.offsets, self.size = place_temporaries(stages, ALIGNMENT)
        buffers = dict.fromkeys(x.buffer for stage, _ in stages for kernel in stage for x in kernel.accesses)
        self.constants = [buffer for buffer in buffers if buffer and buffer.data is not None]
        for buffer in self.constants:
            self.offsets[buffer] = self.size
            self.size += -(-buffer.nbytes // ALIGNMENT) * ALIGNMENT

        # A failed check does not stop the graph, but no input is overwritten after it.
        tested = range(len(self.checks), self.flags.size) or range(len(self.checks))
        passed = " && ".join(f"!arena[{self.offsets[self.flags] + i}LL]" for i in tested)
        source = Source(self._address, {i for i, slot in enumerate(plan.slots) if slot.written and passed}, passed)
        self.steps: list[Launch | Kernel] = []
        for level in levels:
            self.steps += [Launch(*source.add(level)), *level.calls] if level.chains else level.calls
        self.source = str(source)

    def place(self, access: Access) -> tuple[int | None, int]:
        """An access's slot, or None for the arena, and its offset there in bytes."""
        buffer: Buffer | None = access.buffer
        assert buffer is not None
        return buffer.slot, access.offset * buffer.dtype.itemsize + (self.offsets[buffer] if buffer.slot is None else 0)

    def _address(self, access: Access) -> str:
        if access.buffer is None:
            return str(access.offset)
        slot, offset = self.place(access)
        return f"arena + {offset}LL" if slot is None else f"table[{slot}] + {offset}LL"
