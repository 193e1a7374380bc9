"""Forward-mode differentiation: goes along the tape, oldest entry first.

An entry is newer than all that it was computed from. So by the time it is reached, its operands have their tangents.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from tapegrad.autograd.core.context import RECORDING, current_trace
from tapegrad.autograd.core.entry import RELEASED, Entry
from tapegrad.autograd.core.several import Pick
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.forward.pushing import pushed, pushed_to_several
from tapegrad.autograd.forward.squared_roots import squares_in
from tapegrad.autograd.forward.transposing import Tangent, masked, split
from tapegrad.autograd.recording.attachments import restore
from tapegrad.autograd.recording.joint import TracedOp
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.autograd.recording.usage import ANY_SEED, QUESTIONS, answer_questions
from tapegrad.backends.arrays.batches import Level, whole


def unswept(outputs: Iterable[Entry | None], known: Container[Entry], since: float) -> list[Entry]:
    """The entries that `outputs` depend on, oldest first, back to those that are `known` or older than `since`."""
    found: set[Entry] = set()
    pending = list(outputs)
    while pending:
        entry = pending.pop()
        if entry is not None and entry not in found and entry.number >= since and entry not in known:
            found.add(entry)
            pending += entry.parents
    return sorted(found, key=attrgetter("number"))


class Sweep:
    """If it `records`, its tangents are tensors, which can be differentiated in turn.

    A subclass may carry more than a tangent for each entry. Whatever it carries has `width` parts. It may
    need to know some `levels` of its batches.
    """

    width = 1

    def __init__(self, records: bool, *levels: Level) -> None:
        self.records, self.levels = records, levels

    def run(self, outputs: Sequence[Entry | None], known: dict[Any, Any], since: float = -math.inf) -> list[Any]:
        """The tangent of each output, given those of the entries in `known`, which it uses up."""
        entries = unswept(outputs, known, since)
        squares = squares_in(entries) if self.records or self.width > 1 else {}  # a second derivative may follow
        last_reader = {parent: entry for entry in entries for parent in squares.get(entry, entry).parents}
        for output in outputs:
            last_reader.pop(output, None)
        picks: defaultdict[Entry | None, dict[int, Any]] = defaultdict(dict)
        for entry in reversed(entries):  # a checkpoint restores its last entry along with all that lead to it
            if type(entry.op) is Pick:
                picks[entry.parents[0]][entry.op.place] = entry
            elif isinstance(entry.op, TracedOp):
                for i, place in entry.op.stacks_read().items():
                    picks[entry.parents[i]].setdefault(place, None)  # no entry picks such a result
            elif entry.attached:
                restore(entry)

        if QUESTIONS[True]:
            answer_questions(dict.fromkeys(filter(None, outputs), ANY_SEED), True, {*entries, *known})

        with Setting(RECORDING, self.records), np.errstate(all="ignore"):
            for entry in entries:
                # 1. Take the operands' tangents, and let go of those that no later entry needs.
                step = squares.get(entry, entry)
                op: Any = step.op
                if op is None:
                    continue
                given: list[Any] = [known.get(x) if moves else None for x, moves in zip(step.parents, op.has_rule)]
                for parent in step.parents:
                    if last_reader.get(parent) is entry:
                        known.pop(parent, None)
                if all(x is None for x in given):
                    continue
                if entry.state == RELEASED:
                    raise entry.refusal()

                # 2. Compute the result's.
                if type(op) is Pick:
                    known[entry] = given[0].get(op.place)
                elif isinstance(op, TracedOp):
                    known[entry] = op.tangents(entry, given, picks[entry], self)
                    _note_lack_of_care()
                elif step is not entry:
                    known[entry] = self.step_to_several(step, given, {0: entry}).get(0)
                elif op.results:
                    known[entry] = self.step_to_several(entry, given, picks[entry])
                else:
                    known[entry] = self.step(entry, given)
                if entry.attached and entry.attached.recipe and not self.records:
                    entry.attached.recipe.drop(entry)
        return [known.get(output) for output in outputs]

    def step(self, entry: Entry, given: list[Any]) -> Any:
        return pushed(entry, given)

    def step_to_several(self, entry: Entry, given: list[Any], results: Mapping[int, Entry]) -> dict[int, Any]:
        return pushed_to_several(entry, given, results)

    def parts(self, carried: Any) -> list[Tangent]:
        return [carried]

    def whole(self, parts: Iterator[Tangent]) -> Any:
        """Undoes `parts`."""
        return next(parts)

    def without_full_masks(self, carried: Any) -> Any:
        """For eager code. In a loop all elements soon move, and then a mask only costs time."""

        def simplified(tangent: Tangent) -> Tangent:
            value, mask = split(tangent)
            return value if mask is None or whole(mask).all() else tangent

        return None if carried is None else self.whole(map(simplified, self.parts(carried)))

    def adapted(self, carried: Any) -> Any:
        """What it carries, with tensors for values if it records, and else with arrays."""

        def adapt(tangent: Tangent) -> Tangent:
            value, mask = split(tangent)
            if value is None or isinstance(value, Tensor) == self.records:
                return tangent
            return masked(wrap(value) if self.records else value._live()._data, mask)

        return None if carried is None else self.whole(map(adapt, self.parts(carried)))


def _note_lack_of_care() -> None:
    """Masks do not pass through compiled loops, branches and calls unless the trace is careful."""
    if trace := current_trace():
        trace.care.is_lacking = not trace.care.is_on
