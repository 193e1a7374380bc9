"""The part of the tape that lies between some inputs and some outputs, for a pass that wants only their gradients."""

from __future__ import annotations

from collections.abc import Sequence

from tapegrad.autograd.core.entry import Entry, history
from tapegrad.backends.arrays.dtypes import Array


class Path:
    """`entries` are those that lead from an input to an output. `found` gets the gradient of each input.

    The path `is_inner` if it goes through the body of a loop, a branch or a compiled call, as part of a larger pass.
    Then `masks` gets the mask of each input's gradient.
    """

    def __init__(self, outputs: Sequence[Entry], inputs: Sequence[Entry], is_inner: bool = False) -> None:
        self.is_inner = is_inner
        self.masks: dict[Entry, Array] = {}
        self.found: dict[Entry, Array] = dict.fromkeys(inputs)
        self.entries: set[Entry] = set()
        for entry in history(outputs, since=min(entry.number for entry in inputs)) if inputs else ():
            if entry in self.found or not self.entries.isdisjoint(entry.parents):
                self.entries.add(entry)
        self._on_or_none: set[Entry | None] = {None, *self.entries}

    def visit(self, entry: Entry, gradient: Array) -> Sequence[Entry | None]:
        """Notes the gradient if it is wanted. Returns the parents, with None for any off the path, or () if all are."""
        if entry in self.found:
            self.found[entry] = gradient
            if self.entries.isdisjoint(entry.parents):
                return ()
        if self._on_or_none.issuperset(entry.parents):
            return entry.parents
        return [parent if parent in self.entries else None for parent in entry.parents]
