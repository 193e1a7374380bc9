"""Has the GPU remember the first failure of each check, so that the host need not wait for it after every pass.

A program goes on after a check has failed, with an index that is safe. By the time that the host looks, later passes
will have overwritten the values that the error must name. So a check copies its operands, until it has failed.
"""

from __future__ import annotations

import math
from dataclasses import replace

from tapegrad.backends.arrays.dtypes import BOOL, INT64
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel, Step
from tapegrad.backends.compiler.ir.nodes import dense_strides


class Failures:
    """`times` has 0 for each of the `checks`, or what the `clock` said when it failed. The clock counts passes."""

    def __init__(self, count: int) -> None:
        self.checks: list[Kernel] = []
        self.times, self.clock = Buffer(count, INT64), Buffer(1, INT64)

    def tick(self) -> Kernel:
        """A loop that moves the clock on."""
        steps = (Step("constant", INT64, (), 1), Step("add_to", INT64, (0,), 0))
        return Kernel("loop", (), (), [Access(self.clock, 0, (), writes=True)], steps)

    def watch(self, check: Kernel) -> list[Kernel]:
        """Loops to run in the place of a check. The last of them waits for the others."""
        time, (flag, *operands) = Access(self.times, len(self.checks), ()), check.accesses
        copies, kept = [], [time]
        for operand, shape in zip(operands, check.shapes[1:]):
            assert operand.buffer is not None
            dtype = operand.buffer.dtype
            kept.append(Access(Buffer(math.prod(shape), dtype), 0, dense_strides(shape)))
            if 0 not in shape:
                copies.append(
                    _unless_failed(time, kept[-1], shape, [operand], [Step("load", dtype, (), 3)], check.after)
                )
        self.checks.append(replace(check, accesses=kept))

        loads = [Step("load", BOOL, (), 3), Step("load", INT64, (), 4), Step("constant", INT64, (), 0)]
        steps = [*loads, Step("where", INT64, (0, 1, 2))]
        return [
            *copies,
            _unless_failed(time, time, (), [flag, Access(self.clock, 0, ())], steps, {*check.after, *copies}),
        ]


def _unless_failed(
    time: Access, target: Access, shape: tuple[int, ...], reads: list[Access], steps: list[Step], after: set[Kernel]
) -> Kernel:
    """A loop that writes the value of the last of the steps if `time` is 0. The `reads` are accesses 3 and on."""
    new, dtype = len(steps) - 1, steps[-1].dtype
    choice = [Step("load", INT64, (), 0), Step("load", dtype, (), 1), Step("where", dtype, (new + 1, new + 2, new))]
    accesses = [time._replace(strides=(0,) * len(shape)), target, target._replace(writes=True), *reads]
    return Kernel(
        "loop", shape, (), accesses, (*steps, *choice, Step("set", dtype, (new + 3,), 2)), after=after
    ).coalesced()
