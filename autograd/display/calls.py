"""Which module made which entry, rebuilt from the notes that `Module.__call__` leaves on the tape."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tapegrad.autograd.core.entry import Entry


@dataclass(eq=False)
class Call:
    """One run of a module, and the ops and calls that it made. A jitted function, a loop or a branch has no `kind`."""

    name: str
    items: list[Item] = field(default_factory=list)
    kind: type | None = None
    module: Any = None  # None once it has been freed
    path: str = ""

    @property
    def title(self) -> str:
        return f"{self.path}: {self.name}" if self.path else self.name

    @property
    def is_residual(self) -> bool:
        return self.kind is not None and any(kind.__name__ == "Residual" for kind in self.kind.__mro__)


Item = Call | Entry
Path = tuple[Call, ...]
"""A call, after those that it lies in."""


def _spans(entries: Sequence[Entry]) -> list[tuple[int, int, Call]]:
    """Each call, newest first, after the numbers between which it made entries. It left a note on each result."""
    found: dict[int, tuple[int, int, Call]] = {}
    for entry in entries:
        note = entry.calls
        while note:
            kind, reference, start, note = note
            found[start] = start, entry.number, Call(kind.__name__, [], kind, reference())
    return [found[start] for start in sorted(found, reverse=True)]


class Nesting:
    """Gathers ops into the calls that made them. `parameters` has the path of each that those modules hold."""

    def __init__(self) -> None:
        self.parameters: dict[Entry, str] = {}
        self._paths: dict[int, str] = {}

    def gathered(self, entries: Sequence[Entry]) -> list[Item]:
        items: list[Item] = []
        waiting, inside = _spans(entries), list[tuple[int, Call]]()
        for entry in (entry for entry in entries if entry.op):
            while inside and inside[-1][0] < entry.number:
                inside.pop()
            while waiting and waiting[-1][0] < entry.number:
                _, end, call = waiting.pop()
                self._name(call)
                (inside[-1][1].items if inside else items).append(call)
                inside.append((end, call))
            (inside[-1][1].items if inside else items).append(entry)
        return items

    def _name(self, call: Call) -> None:
        if call.module is not None and id(call.module) not in self._paths:
            for path, module in call.module.named_modules():
                self._paths.setdefault(id(module), path)
            for path, parameter in call.module.named_parameters():
                self.parameters.setdefault(parameter._entry, path)
        call.path = self._paths.get(id(call.module), "")


def with_calls(items: Sequence[Item], around: Path = ()) -> Iterator[tuple[Entry, Path]]:
    """Each op, in order, with the calls that it lies in."""
    for item in items:
        if isinstance(item, Call):
            yield from with_calls(item.items, (*around, item))
        else:
            yield item, around


def paths_to(caller: str, wanted: Any, paths: Iterable[Path]) -> list[Path]:
    """The first call of each module that the user has asked to open: by its path, itself, or as one of a list."""
    calls = list(dict.fromkeys(path[: i + 1] for path in dict.fromkeys(paths) for i in range(len(path))))
    found = []
    for x in wanted if isinstance(wanted, (list, tuple, set)) else [] if wanted is None else [wanted]:
        if not isinstance(x, str) and not hasattr(x, "named_modules"):
            raise TypeError(f'{caller}: open takes a module, a path such as "blocks.0", or a list, but got {x!r}')
        matching = [path for path in calls if x is path[-1].module or x == (path[-1].path or path[-1].name)]
        inner = [x for _, x in x.named_modules()] if not isinstance(x, str) else []
        # A list of modules is never called, but its members are.
        matching = matching or [y for y in calls if y[-1].path.startswith(f"{x}.") or y[-1].module in inner]
        if not matching:
            known = list(dict.fromkeys(path[-1].path for path in calls if path[-1].path))
            near = ", ".join(map(repr, difflib.get_close_matches(str(x), known) or known[:3]))
            remedy = f"try {near}" if near else "it has no module with a path, or the model is no longer alive"
            what = repr(x) if isinstance(x, str) else f"this {type(x).__name__}"
            raise ValueError(f"{caller}: cannot open {what}, since it made no op in this graph; {remedy}")
        found.append(matching[0])
    return found


def ops_in(items: Sequence[Item]) -> list[Entry]:
    return [entry for entry, _ in with_calls(items)]
