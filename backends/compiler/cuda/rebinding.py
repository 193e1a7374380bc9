"""Moves the kernels of a loop's body, or of a side of a branch, onto the memory around it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

from tapegrad.backends.arrays.dtypes import DType
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel, Step


def whole(buffer: Buffer) -> Access:
    return Access(buffer, 0, ())


class Rebinder:
    """Several regions may hold the same constant. It gives them all one buffer."""

    def __init__(self) -> None:
        self._constants: dict[int, Buffer] = {}

    def __call__(self, kernels: Iterable[Kernel], slots: Mapping[int, Access]) -> list[Kernel]:
        """Copies of the kernels, which use these places for the slots."""

        def rebind(x: Access) -> Access:
            if x.buffer and x.buffer.data is not None:
                return x._replace(buffer=self._constants.setdefault(id(x.buffer.data), x.buffer))
            start = slots.get(x.storage)  # type: ignore[arg-type]
            return x._replace(buffer=start.buffer, offset=start.offset + x.offset) if start else x

        new: dict[Kernel, Kernel] = {}
        for kernel in kernels:
            after = {new[x] for x in kernel.after}
            new[kernel] = replace(kernel, accesses=list(map(rebind, kernel.accesses)), after=after)
        return list(new.values())


def row_pitches(loop: Kernel) -> dict[int, int]:
    """For each slot that is a row of a stack, the bytes from one row to the next."""
    assert loop.passes is not None
    pitches = {}
    for i, (access, slot) in enumerate(zip(loop.accesses, loop.regions[0].slots)):
        if i and (pitch := math.prod(slot.shape) if i in loop.passes.growing else access.strides[0]):
            pitches[i] = pitch * slot.dtype.itemsize
    return pitches


def copy_at_once(pairs: Iterable[tuple[Access, Access]]) -> list[Kernel]:
    """Kernels that copy whole buffers. One may be where another must go, so each point loads all before it stores."""
    groups: dict[tuple[int, DType], list[tuple[Access, Access]]] = {}
    for source, target in pairs:
        assert source.buffer is not None
        groups.setdefault((source.buffer.size, source.buffer.dtype), []).append((source, target))
    kernels = []
    for (size, dtype), group in groups.items():
        accesses = [pair[side]._replace(strides=(1,), writes=bool(side)) for side in (0, 1) for pair in group]
        loads = [Step("load", dtype, (), i) for i in range(len(group))]
        stores = [Step("set", dtype, (i,), len(group) + i) for i in range(len(group))]
        kernels.append(Kernel("loop", (size,), (), accesses, (*loads, *stores)))
    return kernels
