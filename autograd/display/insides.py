"""Opens the calls of jitted functions, and the loops and branches in them.

Such a call is one op on the tape. But it holds the tape of its trace, which all calls of that function share. So each
call gets a copy to show, which has shapes but no values.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from tapegrad.autograd.control.inner_tape import InnerTape, Passage
from tapegrad.autograd.control.traced_branch import BranchOp
from tapegrad.autograd.control.traced_loop import LoopOp
from tapegrad.autograd.core.entry import Entry, new_entry
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.several import Pick
from tapegrad.autograd.display.calls import Call, Item, Nesting
from tapegrad.autograd.jit.call import CallOp
from tapegrad.autograd.recording.joint import JointOp

UNKNOWN = object()
"""Stands for an operand that has another value on each call."""

_MOST_COPIES = 5000  # later calls stay closed

Copies = dict[Entry | None, Entry | None]


class Insides:
    """`sources` has the copy that gives each result of a call, and `carried` the one that a carry gets next."""

    def __init__(self, nesting: Nesting) -> None:
        self.copies: set[Entry] = set()
        self.frames: dict[Entry, Call] = {}  # for each call that was opened
        self.sources: dict[Entry, Entry] = {}
        self.carried: dict[Entry, Entry] = {}
        self._nesting = nesting
        self._results: dict[Entry | None, list[list[Entry | None]]] = {}  # of a loop, or of each side of a branch

    def opened(self, items: Sequence[Item]) -> list[Item]:
        """The same items, with a frame in place of each call of a jitted function."""
        found: list[Item] = []
        calls: dict[Entry | None, tuple[Call, list[Entry | None]]] = {}
        for item in items:
            if isinstance(item, Call):
                found.append(dataclasses.replace(item, items=self.opened(item.items)))
            elif isinstance(op := item.op, CallOp) and len(self.copies) < _MOST_COPIES:
                known: Copies = dict(zip(op.starts, item.parents))
                found.append(frame := Call(op.name, self._tape(op.inner_entries, known)))
                self.frames[item] = frame
                calls[item] = frame, [known[end] for end in op.ends]
            elif isinstance(op, Pick) and item.parents[0] in calls:
                frame, ends = calls[item.parents[0]]
                frame.items.append(item)
                self.sources[item] = ends[op.place] or item
            else:
                found.append(item)
        return found

    def _tape(self, entries: Sequence[Entry], known: Copies) -> list[Item]:
        own = [x for x in entries if x not in known]
        known.update({x: self._copy(x, None, []) for x in own if not x.op})
        return self._items(self._nesting.gathered(own), known)

    def _items(self, items: Sequence[Item], known: Copies) -> list[Item]:
        found: list[Item] = []
        for item in items:
            if isinstance(item, Call):
                found.append(dataclasses.replace(item, items=self._items(item.items, known)))
            elif isinstance(op := item.op, LoopOp):
                title = f"loop × {op.count:,}" if isinstance(op.count, int) else "loop"
                found.append(self._body(title, item, op.tape, known))
            elif isinstance(op, BranchOp):
                sides = [self._body(title, item, tape, known) for title, tape in zip(("if", "else"), op.tapes)]
                found.append(Call("branch", [side for side in sides if side.items]))
            else:
                if isinstance(op, Pick) and item.parents[0] in self._results:
                    copy = self._marker(item, f"{op.name} result", self._ends(item.parents[0], op.place))
                else:
                    copy = self._copy(item, op, [known.get(x) for x in item.parents])
                known[item] = copy
                found.append(copy)
        return [x for x in found if not isinstance(x, Call) or x.items]

    def _ends(self, control: Entry | None, place: int) -> list[Entry | None]:
        return [ends[place] for ends in self._results.get(control, ())]

    def _body(self, title: str, control: Entry, tape: InnerTape, outside: Copies) -> Call:
        known: Copies = {}
        frame, used = Call(title), set(tape.entries)
        for link in tape.links:
            sources = [outside.get(link.outer)] if link.place is None else self._ends(link.outer, link.place)
            if link.passage is Passage.SHARED:
                known[link.inner] = next(iter(sources), None)
            elif link.inner in used:
                known[link.inner] = start = self._marker(link.inner, link.passage.name.lower(), sources)
                frame.items.append(start)
        frame.items += self._tape(tape.entries, known)
        ends = [known.get(end) for end in tape.ends]
        self._results.setdefault(control, []).append(ends)
        for number, place in tape.carried.items():
            if (carry := known.get(tape.links[number].inner)) and (end := ends[place]) and end is not carry:
                self.carried[carry] = end
        return frame

    def _marker(self, like: Entry, label: str, sources: Sequence[Entry | None]) -> Entry:
        """An entry that only passes a value on, into a body or out of it."""
        parents = [x for x in sources if x]
        return self._copy(like, JointOp(label, len(parents), 0), parents)

    def _copy(self, entry: Entry, op: Op | None, parents: Sequence[Entry | None]) -> Entry:
        copy = new_entry(entry.shape, entry.dtype, op, parents, list(map(_if_constant, entry.args)))
        copy.name, copy.constants, copy.line = entry.name, entry.constants, getattr(entry, "line", None)
        self.copies.add(copy)
        return copy


def _if_constant(x: Any) -> Any:
    return x if type(x) in (bool, int, float, complex, tuple) else UNKNOWN
