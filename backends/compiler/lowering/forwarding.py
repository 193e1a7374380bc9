"""Finds the write that a read of an updated array would see, so that the value need not pass through memory.

It serves runs of updates that each write one *cell*: an element, a row, a column or any other block of one
shape that tiles the array. Two cells are the same or do not overlap, so a lookup need not walk the run.
"""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.compiler.ir.lengths import has_unknown, surely_divides
from tapegrad.backends.compiler.ir.nodes import UPDATES, Node, Strided, dense_strides


@dataclass
class _Run:
    layout: tuple[Shape, Shape]  # of a cell
    origin: Strided
    newest: Node
    writes: dict[int, list[Node]] = field(default_factory=lambda: defaultdict(list))  # by offset, oldest first

    def before_any_write(self, cell: Strided) -> Strided | None:
        origin = self.origin
        if not any(origin.strides):
            return origin.pick(()).broadcast(cell.shape)
        if origin.node.op in UPDATES or origin.strides != dense_strides(origin.shape):
            return None  # reading an older update would only keep it from being overwritten
        return Strided(origin.node, cell.shape, cell.strides, origin.offset + cell.offset)


def _outermost_first(view: Strided) -> list[int]:
    return sorted(view.moving_axes, key=view.strides.__getitem__, reverse=True)


def _is_cell(view: Strided) -> bool:
    """Whether each axis is one whole digit of the address, in some mixed radix."""
    unit = 1
    for length, stride in zip(view.shape[::-1], view.strides[::-1]):
        if stride < 0 or not surely_divides(unit, stride):
            return False
        if view.offset and not surely_divides(length, view.offset // stride):
            return False
        unit = stride * length
    # Writes are looked up by their offsets, so two formulas for those must never be equal by chance.
    return not has_unknown(view.offset) or (surely_divides(unit, view.offset) and not has_unknown(view.offset // unit))


class Forwarder:
    def __init__(self) -> None:
        self._runs: dict[Node, _Run] = {}
        self._written: dict[Node, Strided] = {}  # what an update wrote, or added
        self._results: dict[Node, Strided | None] = {}  # what its cell then held, where that has been worked out

    def note(self, update: Node) -> None:
        base, value, *offsets = update.inputs
        place = Strided(update, value.shape, *update.detail)
        axes = _outermost_first(place)
        cell = place.pick(axes)
        if offsets or update in self._runs or not _is_cell(cell):
            return
        run = self._runs.get(base.node)
        if run is None or run.newest is not base.node or not base.is_whole or run.layout != cell[1:3]:
            run = _Run(cell[1:3], base, update)
        self._runs[update], run.newest = run, update
        run.writes[cell.offset].append(update)
        (self._results if update.op == "set" else self._written)[update] = value.pick(axes)

    def read(self, view: Strided, add: Callable[[Strided, Strided], Strided]) -> Strided:
        """The same values from where they were computed, or else `view` itself. `add` builds a sum."""
        run = self._runs.get(view.node)
        if run is None:
            return view
        axes = _outermost_first(view)
        cell = view.pick(axes)
        if run.layout != cell[1:3] or not _is_cell(cell):
            return view
        writes = run.writes.get(cell.offset, [])
        start = stop = bisect.bisect(writes, view.node.number, key=lambda node: node.number)
        while start and writes[start - 1] not in self._results:
            start -= 1
        value = self._results[writes[start - 1]] if start else run.before_any_write(cell)
        for update in writes[start:stop]:
            value = self._results[update] = value and add(value, self._written[update])
        return view if value is None else value.placed(axes, view.shape)
