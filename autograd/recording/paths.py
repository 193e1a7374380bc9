"""The part of the tape that lies between some inputs and some outputs, for a pass that wants only their gradients."""

from __future__ import annotations

from collections.abc import Sequence

from tapegrad.autograd.core.entry import Entry, history
from tapegrad.autograd.core.op import Op
from tapegrad.backends.arrays.dtypes import Array

FORGOTTEN = Op("earlier ops", lambda xp: None, [])
"""The op of an entry whose history forward mode has dropped; see `forward/follower.py`."""


def is_live_leaf(entry: Entry) -> bool:
    """Whether somebody could still read its gradient. Nobody can for the variables of a finished inner transform."""
    return entry.op is None and entry.tensor is not None and entry.tensor() is not None


class Path:
    """`entries` are those that lead from an input to an output. `found` gets the gradient of each input.

    A path `is_inner` if it goes through a loop's body, a branch or a compiled call, as part of a larger pass. It keeps
    to the entries `between`, oldest first, and stops at the inputs. `masks` gets the mask of each one's gradient.
    """

    def __init__(
        self, outputs: Sequence[Entry], inputs: Sequence[Entry], between: Sequence[Entry] | None = None
    ) -> None:
        self.is_inner = between is not None
        self.masks: dict[Entry, Array] = {}
        self.found: dict[Entry, Array] = dict.fromkeys(inputs)
        self.entries: set[Entry] = set(inputs) if self.is_inner else set()
        if between is None:
            between = history(outputs, since=min(entry.number for entry in inputs)) if inputs else ()
        for entry in between:
            if entry in self.found or not self.entries.isdisjoint(entry.parents):
                self.entries.add(entry)
        self._on_or_none: set[Entry | None] = {None, *self.entries}

    def visit(self, entry: Entry, gradient: Array) -> Sequence[Entry | None]:
        """Notes the gradient if it is wanted. Returns the parents, with None for any off the path, or () if all are."""
        if entry in self.found:
            self.found[entry] = gradient
            if self.is_inner or self.entries.isdisjoint(entry.parents):
                return ()
        if self._on_or_none.issuperset(entry.parents):
            return entry.parents
        return [parent if parent in self.entries else None for parent in entry.parents]
