"""A plan as CUDA source and a list of launches. Making one needs no GPU."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tapegrad.backends.compiler.cuda import launches
from tapegrad.backends.compiler.cuda.adapt import adapt
from tapegrad.backends.compiler.cuda.launches import Level, make_levels
from tapegrad.backends.compiler.cuda.outline import Bookkeeping, Decision, Outline, Report
from tapegrad.backends.compiler.cuda.residents import Resident
from tapegrad.backends.compiler.cuda.source import Source
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel, Plan
from tapegrad.backends.compiler.passes.arena import place_temporaries

ALIGNMENT = 256  # bytes, as cuBLAS likes its operands


class Launch(NamedTuple):
    name: str
    blocks: int
    threads: int  # in each


class CudaProgram:
    """Kernels find the caller's arrays through a table of addresses, so one captured graph serves any of them.

    The table starts with the `host_words`: an address for each slot, then a cell for each, in case it is given a host
    scalar. The rest of its `words` belong to loops. Temporaries and constants lie in the arena.

    `steps` are launches, "matmul" and "host" kernels, decisions and a report. The element of `flags` for one of the
    `checks` is 0 if it has passed, and is least for the one that failed first.
    """

    def __init__(self, plan: Plan, volatile: Container[int]) -> None:
        self.words = self.host_words = 2 * len(plan.slots) + 1
        overwritten = {i for i, slot in enumerate(plan.slots) if slot.written}
        items: list[Any]
        if any(kernel.regions for kernel in plan.kernels):
            outline = Outline(plan, volatile, self.host_words)
            items, self.words, tested = outline.items, outline.words, range(0)
            self.checks, self.flags = outline.failures.checks, outline.failures.times
        else:
            kernels, self.checks, self.flags = adapt(plan.kernels, volatile, overwritten)
            items = [*make_levels(kernels, self.flags), *[Report()] * bool(self.checks)]
            tested = range(len(self.checks), self.flags.size) or range(len(self.checks))

        # What the host may read afterwards must outlast the program; constants must also precede it.
        reported = Bookkeeping([Access(self.flags, 0, ()), *(x for each in self.checks for x in each.accesses)])
        stages = list(_stages([*items, reported]))
        self.offsets, self.size = place_temporaries(stages, ALIGNMENT)
        buffers = dict.fromkeys(x.buffer for stage, _ in stages for kernel in stage for x in kernel.accesses)
        self.constants = [buffer for buffer in buffers if buffer and buffer.data is not None]
        for buffer in self.constants:
            self.offsets[buffer] = self.size
            self.size += -(-buffer.nbytes // ALIGNMENT) * ALIGNMENT

        # A failed check does not stop the graph, but no input is overwritten after it.
        passed = " && ".join(f"!arena[{self.offsets[self.flags] + i}LL]" for i in tested)
        source = Source(self._address, overwritten if passed else (), passed)
        self.products: list[Kernel] = []
        self.launches: list[Launch] = []
        self.steps = self._steps(items, source)
        self.source = str(source)

    def _steps(self, items: list[Any], source: Source) -> list[Any]:
        steps: list[Any] = []
        for item in items:
            if isinstance(item, Level):
                if item.chains:
                    steps.append(Launch(source.add(item), sum(x.cut.blocks for x in item.chains), launches.THREADS))
                steps += item.calls
                self.products += [x for x in item.calls if x.kind == "matmul"]
            elif isinstance(item, Resident):
                steps.append(Launch(source.add_resident(item), item.blocks, item.threads))
            elif isinstance(item, Decision):
                steps.append(item._replace(regions=tuple([self._steps(x, source) for x in item.regions])))
            elif isinstance(item, Report):
                steps.append(item)
            elif item.lines:
                addresses = list(map(self._address, item.accesses))
                steps.append(Launch(source.add_serial([line.format(*addresses) for line in item.lines]), 1, 1))
        self.launches += [x for x in steps if isinstance(x, Launch)]
        return steps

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


def _stages(items: list[Any]) -> Iterator[tuple[Sequence[Kernel], Mapping[Buffer, Any]]]:
    """What uses memory, in order. A region counts once, since its own temporaries do not outlast a pass."""
    for item in items:
        if isinstance(item, Level):
            yield item.kernels, item.divisions
            yield from (([call], {}) for call in item.calls)
        elif isinstance(item, (Bookkeeping, Resident)):
            yield [Kernel("host", (), (), list(item.accesses))], {}
        elif isinstance(item, Decision):
            for region in item.regions:
                yield from _stages(region)
