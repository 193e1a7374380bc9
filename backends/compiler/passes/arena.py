"""Lays temporaries out in one arena, reusing the room of those that are no longer needed."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

from tapegrad.backends.compiler.ir.kernels import Buffer, Kernel
from tapegrad.backends.compiler.ir.lengths import as_length

ALIGNMENT = 64


class _Arena:
    def __init__(self) -> None:
        self.size = 0
        self._holes: list[tuple[int, int]] = []  # (start, stop), in order, never touching

    def take(self, nbytes: int) -> int:
        """The start of the smallest hole that fits, or else of new room at the end."""
        fits = [hole for hole in self._holes if hole[1] - hole[0] >= nbytes]
        last = self._holes[-1:] if self._holes and self._holes[-1][1] == self.size else []
        if not fits and not last:
            self.size += nbytes
            return self.size - nbytes
        start, stop = hole = min(fits or last, key=lambda hole: hole[1] - hole[0])
        at = self._holes.index(hole)
        self._holes[at : at + 1] = [(start + nbytes, stop)] if stop > start + nbytes else []
        self.size = max(self.size, start + nbytes)
        return start

    def give(self, start: int, stop: int) -> None:
        at = bisect.bisect(self._holes, (start, stop))
        if at < len(self._holes) and self._holes[at][0] == stop:
            stop = self._holes.pop(at)[1]
        if at and self._holes[at - 1][1] == start:
            at -= 1
            start = self._holes.pop(at)[0]
        self._holes.insert(at, (start, stop))


def place_temporaries(
    stages: Sequence[tuple[Sequence[Kernel], Mapping[Buffer, Hashable]]], alignment: int = ALIGNMENT
) -> tuple[dict[Buffer, int], int]:
    """The byte offset of each temporary, and the size of the arena.

    Stages run one after another, but threads may be at different kernels of one stage. So room that
    falls free within a stage passes only to a buffer that the stage divides among threads in the same
    way. Each stage comes with a label for every buffer that it divides; equal labels mean the same way.
    """
    last = {x.buffer: kernel for kernels, _ in stages for kernel in kernels for x in kernel.accesses}
    sizes = {x: -(-as_length(x.nbytes) // alignment) * alignment for x in last if x and x.is_temporary}
    arena, offsets = _Arena(), {}
    for kernels, labels in stages:
        spare: dict[tuple[int, Hashable], list[int]] = defaultdict(list)
        for kernel in kernels:
            buffers = {x.buffer: sizes[x.buffer] for x in kernel.accesses if x.buffer in sizes}
            for buffer, nbytes in buffers.items():
                if buffer not in offsets:
                    alike = spare[nbytes, labels.get(buffer, buffer)]
                    offsets[buffer] = alike.pop() if alike else arena.take(nbytes)
            for buffer, nbytes in buffers.items():
                if last[buffer] is kernel:
                    spare[nbytes, labels.get(buffer, buffer)].append(offsets[buffer])
        for (nbytes, _), starts in spare.items():
            for start in starts:
                arena.give(start, start + nbytes)
    return offsets, arena.size
