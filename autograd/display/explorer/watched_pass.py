"""A backward pass over a copy of the tape, which sees every gradient and every share, and changes no `.grad`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from tapegrad.autograd.core.backward import replay
from tapegrad.autograd.core.entry import Entry, new_entry
from tapegrad.autograd.core.op import Kind, Op
from tapegrad.autograd.core.several import Gradients
from tapegrad.autograd.display.explorer.glimpses import Glimpse
from tapegrad.autograd.display.explorer.lost_values import Recomputed, lacks_arrays
from tapegrad.autograd.display.reading import Reading, on_host
from tapegrad.autograd.recording.attachments import Attachments, levels_of
from tapegrad.autograd.recording.paths import Path
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.switch import namespace_of

Use = tuple[Entry, int]

_TAP = Op("tap", lambda xp, x: x, [lambda xp, g, out, x: g], kind=Kind.VIEW)
"""Stands between a value that is used several times and each use. Its gradient is the share of that use."""


class WatchedPass(Path):
    """`shares` has what each op sent to each operand, and `totals` what that operand had by then, if more came.

    If the pass could not run, it is not `whole`, and `gradients` has only those that the user's own passes have left.
    """

    def __init__(self, reading: Reading, forward: Recomputed) -> None:
        super().__init__([], [])
        self.gradients: dict[Entry, Glimpse] = {}
        self.shares: dict[Use, Glimpse] = {}
        self.totals: dict[Use, Glimpse] = {}
        self._originals: dict[Entry, Entry] = {}
        self._taps: dict[Entry, Use] = {}
        self._sums: dict[Entry | None, Array] = {}
        self._awaited = Counter[Entry | None]()
        self.is_whole = not any(lacks_arrays(x) and x not in forward.arguments for x in reading.recorded)
        if self.is_whole:
            self._run(reading, forward)
        else:
            found = {x: reading.gradient(x) for x in reading.recorded}
            self.gradients = {x: Glimpse(gradient) for x, gradient in found.items() if gradient is not None}

    def _run(self, reading: Reading, forward: Recomputed) -> None:
        uses = Counter([*set(reading.outputs), *(parent for x in reading.recorded for parent in x.parents)])
        copies: dict[Entry | None, Entry] = {}
        for entry in reading.recorded:
            parents = [copies.get(x) for x in entry.parents]
            for i, parent in enumerate(entry.parents):
                if parent and parents[i] and uses[parent] > 1 and not (parent.op and parent.op.results):
                    number = entry.number - (i + 1) / (len(parents) + 1)  # its turn comes straight after the op's
                    parents[i] = tap = self._copy(parent, number, _TAP, [parents[i]], [parent], None)
                    self._taps[tap] = entry, i
                    self._awaited[parent] += 1
            saved = (
                (forward.arguments[entry], forward.values[entry]) if lacks_arrays(entry) else (entry.args, entry.out)
            )
            copies[entry] = self._copy(entry, entry.number, entry.op, parents, *saved)
            self._originals[copies[entry]] = entry

        seeds = {x: namespace_of(forward.values.get(x)).full(x.shape, 1, x.dtype) for x in reading.outputs}
        self._sums = {x: on_host(seed) for x, seed in seeds.items()}
        for leaf, gradient in replay({copies[x]: seed for x, seed in seeds.items()}, False, self).items():
            self.visit(leaf, gradient)
        for entry in reading.recorded:
            for i, parent in enumerate(entry.parents):
                if uses[parent] == 1 and parent in self.gradients:
                    self.shares[entry, i] = self.totals[entry, i] = self.gradients[parent]

    def _copy(self, like: Entry, number: Any, op: Op | None, parents: Sequence[Any], args: Any, out: Any) -> Entry:
        """It has no hooks. It keeps the number, by which some rules know their entry."""
        copy = new_entry(like.shape, like.dtype, op, parents, args, out)
        copy.number, copy.constants = number, like.constants if op is not _TAP else None
        copy.attached = Attachments(levels=levels) if (levels := levels_of(like)) else None
        self.entries.add(copy)
        return copy

    def visit(self, entry: Entry, gradient: Array) -> Sequence[Entry | None]:
        if use := self._taps.get(entry):
            parent, share = use[0].parents[use[1]], on_host(gradient)
            self.shares[use] = self.totals[use] = Glimpse(share)
            self._awaited[parent] -= 1
            if parent in self._sums and self._awaited[parent]:  # the pass itself adds the last share
                share = self._sums[parent] + share
                self.totals[use] = Glimpse(share)
            self._sums[parent] = share
        elif type(gradient) is not Gradients:
            self.gradients[self._originals[entry]] = Glimpse(gradient)
            self._sums.pop(self._originals[entry], None)
        return entry.parents
