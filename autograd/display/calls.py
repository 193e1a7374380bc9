"""Which module made which entry, rebuilt from the notes that `Module.__call__` leaves on the tape."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tapegrad.autograd.core.entry import Entry


@dataclass(eq=False)
class Call:
    """One run of a module, which made the entries numbered from `start` to `end`."""

    kind: type
    module: Any  # None once it has been freed
    start: int
    end: int
    path: str = ""
    items: list[Call | Entry] = field(default_factory=list)

    @property
    def title(self) -> str:
        return f"{self.path}: {self.kind.__name__}" if self.path else self.kind.__name__

    @property
    def is_residual(self) -> bool:
        return any(kind.__name__ == "Residual" for kind in self.kind.__mro__)


def _calls(entries: Sequence[Entry]) -> list[Call]:
    """Newest first. A module that returned several tensors left a note on each."""
    found: dict[int, Call] = {}
    for entry in entries:
        note = entry.calls
        while note:
            kind, reference, start, note = note
            found.setdefault(start, Call(kind, reference(), start, 0)).end = entry.number
    return sorted(found.values(), key=lambda call: -call.start)


class Nesting:
    """`items` has the ops in order, gathered into the calls that made them, and `around` has each op's calls."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.items: list[Call | Entry] = []
        self.around: dict[Entry, tuple[Call, ...]] = {}
        self.parameters: dict[Entry, str] = {}
        self._paths: dict[int, str] = {}
        waiting, inside = _calls(entries), list[Call]()
        for entry in (entry for entry in entries if entry.op):
            while inside and inside[-1].end < entry.number:
                inside.pop()
            while waiting and waiting[-1].start < entry.number:
                call = waiting.pop()
                self._name(call)
                (inside[-1].items if inside else self.items).append(call)
                inside.append(call)
            (inside[-1].items if inside else self.items).append(entry)
            self.around[entry] = tuple(inside)

    def _name(self, call: Call) -> None:
        if call.module is not None and id(call.module) not in self._paths:
            for path, module in call.module.named_modules():
                self._paths.setdefault(id(module), path)
            for path, parameter in call.module.named_parameters():
                self.parameters.setdefault(parameter._entry, path)
        call.path = self._paths.get(id(call.module), "")


def ops_in(items: Sequence[Call | Entry]) -> Iterator[Entry]:
    for item in items:
        if isinstance(item, Call):
            yield from ops_in(item.items)
        else:
            yield item
