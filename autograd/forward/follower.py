"""Runs a sweep close behind eager code, and forgets the tape that it has passed.

So the memory of forward mode does not grow with the length of a loop. An entry that is forgotten loses its op, its
arrays and its parents, and keeps only its tangent, for as long as a tensor holds it. What a backward pass may still
need is not forgotten.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from typing import Any, NoReturn

from tapegrad.autograd.core.context import CONTEXT, Context
from tapegrad.autograd.core.entry import Entry, new_entry
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.several import Pick
from tapegrad.autograd.forward.squared_roots import scaled_roots
from tapegrad.autograd.forward.sweep import Sweep, unswept
from tapegrad.autograd.recording.attachments import restore
from tapegrad.autograd.recording.paths import FORGOTTEN, is_live_leaf
from tapegrad.autograd.recording.scopes import Setting

_MOST_ENTRIES = 256
_MOST_BYTES = 4 << 20
_RECENT = 8  # entries that wait for the next turn, since some ops look back at those just before them


def _refuse(*unused: Any) -> NoReturn:
    raise RuntimeError(
        "backward: forward mode was started under no_grad, so it has not kept the history of this tensor; "
        "start it outside no_grad, or take this gradient with tg.grad"
    )


_LEADS_OUTSIDE = Op(FORGOTTEN.name, _refuse, [_refuse])


class Follower:
    """Sweeps the entries from number `since` on. `known` has the tangents of the variables.

    It sweeps in the `context` in which the transform was called, where recording was on if it `may_record`.
    Inside another forward mode, it leaves the forgetting to that one's follower, which has the same entries to sweep.
    """

    def __init__(self, sweep: Sweep, known: dict[Entry, Any], since: int, context: Context, may_record: bool) -> None:
        self._sweep, self._since, self._context, self._may_record = sweep, since, context, may_record
        self._known = weakref.WeakKeyDictionary(known)
        outer: Any = context.follower if may_record else None
        self._outer = outer
        self._waits: Any = outer._waits if outer else weakref.WeakKeyDictionary()
        self._variables: Any = outer._variables if outer else weakref.WeakSet()
        self._variables |= known.keys()
        self._pending: list[weakref.ref[Entry]] = []
        self._oldest, self._bytes, self._patience = since, 0, 1
        self._is_whole = True
        # Under no_grad, a forgotten entry that came from a recorded tensor leads to that one by way of this.
        self._reached: set[Entry] = set()
        self._outside = new_entry((), next(iter(known)).dtype, FORGOTTEN, self._reached)  # type: ignore[arg-type]

    def wait_for(self, holder: object, since: int) -> None:
        """Forgets nothing from this entry number on, for as long as `holder` lives."""
        self._waits[holder] = since

    def is_alone(self) -> bool:
        """Whether no transform of reverse mode is under way inside."""
        return not self._waits

    def note(self, entry: Entry) -> None:
        """Adds a new entry to those that the sweep has yet to pass."""
        self._pending.append(weakref.ref(entry))
        if entry.holds_arrays or type(entry.op) is Pick:
            self._bytes += math.prod(entry.shape) * entry.dtype.itemsize

    def keep_up(self) -> None:
        """Sweeps the new entries, if they have become many or large. It is called between ops."""
        if len(self._pending) > _MOST_ENTRIES * self._patience or self._bytes > _MOST_BYTES * self._patience:
            self._catch_up()

    def finish(self, outputs: Sequence[Entry | None]) -> list[Any]:
        """The tangents of the outputs."""
        if not self._is_whole:
            raise RuntimeError(
                "forward mode: the function caught an error that was raised while a tangent was computed"
            )
        self.wait_for(wait := _Wait(), 0)
        known = {entry: self._sweep.adapted(x) for entry, x in self._known.items()}
        self._known.clear()
        results = self._sweep.run(outputs, known, self._since)
        del wait
        return results

    def _catch_up(self) -> None:
        horizon = min(self._waits.values(), default=math.inf)
        if horizon <= self._oldest or len(self._pending) <= _RECENT:
            return
        with Setting(CONTEXT, self._context):
            self.wait_for(wait := _Wait(), 0)
            self._is_whole, was_whole = False, self._is_whole
            is_done = self._take_turn(horizon)
            self._is_whole = was_whole
            del wait
            self._patience = 1 if is_done else 2 * self._patience
            if self._outer and self._outer._pending:
                self._outer._catch_up()

    def _take_turn(self, horizon: float) -> bool:
        """Returns whether it has swept anything."""
        pending = self._pending
        recent = [x for reference in pending[-_RECENT:] if (x := reference())]
        if any(x.attached and x.attached.recipe for x in recent):  # a checkpoint is restored as a whole
            return False
        alive = [x for reference in pending[:-_RECENT] if (x := reference())]
        later = [x for x in alive if x.number >= horizon] + recent
        entries = unswept([x for x in alive if x.number < horizon], self._known, self._since)
        is_connected = self._is_connected(entries)
        if not self._outer and (is_connected or self._sweep.records):
            return False
        self._pending = list(map(weakref.ref, later))
        self._oldest, self._bytes = min([horizon, *(x.number for x in later)]), 0  # type: ignore[assignment]
        if self._outer:
            self._sweep.records |= is_connected
            self._sweep_and_hand_over(entries)
        else:
            copies = self._copy_and_forget(entries)
            del alive, entries  # now only those that the function can still use are alive
            self._sweep_copies(*copies)
        return True

    def _is_connected(self, entries: list[Entry]) -> bool:
        """Whether these entries come from one whose gradient somebody could ask for."""
        for entry in entries:
            if is_live_leaf(entry) and entry not in self._variables:
                return True
            if self._may_record and any(x.number < self._since for x in entry.parents if x):
                return True
        return False

    def _sweep_and_hand_over(self, entries: list[Entry]) -> None:
        singles = _done_with(entries)
        sources = {x for entry in entries for x in entry.parents if x in self._known}
        known = {x: self._sweep.adapted(self._known[x]) for x in sources if x}
        self._known.update(zip(singles, self._sweep.run(singles, known, self._since)))
        self._outer._pending[:0] = map(weakref.ref, singles)
        self._outer._oldest = min(self._outer._oldest, self._since)

    def _copy_and_forget(
        self, entries: list[Entry]
    ) -> tuple[weakref.WeakKeyDictionary[Entry, Entry], dict[Entry, Any]]:
        """A copy of each entry, and the tangents at which the copies start.

        Only forgetting them shows which are still in use. The sweep can then free the others' tangents as it goes.
        """
        copies: dict[Any, Entry] = {}
        known: dict[Entry, Any] = {}
        leading_outside: set[Entry] = set()
        for entry in reversed(entries):
            restore(entry)
        for entry in entries:
            for parent in entry.parents:
                if parent is None:
                    continue
                if parent not in copies and parent in self._known:
                    copies[parent] = new_entry(parent.shape, parent.dtype, FORGOTTEN)
                    known[copies[parent]] = self._known[parent]
                elif parent not in copies:
                    self._reached.add(parent)
                if parent not in copies or parent.op is _LEADS_OUTSIDE or parent in leading_outside:
                    leading_outside.add(entry)
            copies[entry] = _copied(entry, copies)
        survivors: weakref.WeakKeyDictionary[Entry, Entry] = weakref.WeakKeyDictionary()
        for entry in _done_with(entries):
            if entry.op:
                survivors[entry] = copies[entry]
                entry.op, entry.parents = (
                    (_LEADS_OUTSIDE, [self._outside]) if entry in leading_outside else (FORGOTTEN, ())
                )
                entry.args, entry.out, entry.constants, entry.holds_arrays = (), None, None, False
                if entry.attached:
                    entry.attached.recipe = None
        return survivors, known

    def _sweep_copies(self, survivors: weakref.WeakKeyDictionary[Entry, Entry], known: dict[Entry, Any]) -> None:
        originals, copies = list(survivors), list(survivors.values())
        found = self._sweep.run(copies, known, self._since)
        self._known.update(zip(originals, map(self._sweep.without_full_masks, found)))


class _Wait:
    """Lives while a follower sweeps, whose recorded ops must not set off another turn."""


def _done_with(entries: list[Entry]) -> list[Entry]:
    """The others are swept again if need be: another of an op's several results may be wanted, or a root squared."""
    roots = scaled_roots(entries)
    return [x for x in entries if not (x.op and x.op.results) and x not in roots]


def _copied(entry: Entry, copies: dict[Any, Entry]) -> Entry:
    args = [copies.get(x, x) if type(x) is Entry else x for x in entry.args]
    copy = new_entry(entry.shape, entry.dtype, entry.op, [copies.get(x, x) for x in entry.parents], args, entry.out)
    copy.number, copy.state, copy.constants, copy.attached = entry.number, entry.state, entry.constants, entry.attached
    return copy
