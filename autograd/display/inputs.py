"""The operands that need no gradient: which of them are the same data, and which came from which."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.display.numbers import Shown
from tapegrad.autograd.recording.originals import Identity, Origin
from tapegrad.backends.arrays.dtypes import DType, Shape


@dataclass(frozen=True)
class Given:
    """An operand that needs no gradient. All uses of one array, or of one named number, are equal."""

    name: str | None
    shape: Shape
    dtype: Any
    value: Shown
    identity: Hashable


class Inputs:
    """What some entries, oldest first, noted about their `constants`."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._operands: dict[tuple[Entry, int], Given] = {}
        self._originals: dict[Hashable, Given] = {}  # by the identity of a converted copy
        self._ops: dict[Hashable, tuple[str, Hashable]] = {}  # by that of a result: its op and its operand
        for entry in entries:
            for i, name, shape, dtype, reference, origin, _ in entry.constants or ():
                self._read(reference, origin)
                self._operands[entry, i] = self._given(name, shape, dtype, reference)
        self._summands = {
            x.identity: x
            for (entry, _), x in self._operands.items()
            if entry.op and entry.op.name == "add" and x.shape == entry.shape != ()
        }

    def _read(self, result: Identity, origin: Origin | None) -> None:
        if origin is None:
            return
        step, source, earlier, _ = origin
        self._read(source, earlier)
        if isinstance(step, str):
            self._ops[id(result)] = step, id(source)
        else:
            self._originals[id(result)] = self._given(*step, source)

    def _given(self, name: str | None, shape: Shape, dtype: DType, reference: Identity) -> Given:
        itself = Given(name, shape, dtype, None, id(reference))
        return itself if name else self._originals.get(itself.identity, itself)

    def find(self, entry: Entry, i: int) -> tuple[Given | None, list[str]]:
        """Operand `i`, if it is an array or has a name, and no ops.

        But for the g(x) of x + F(g(x)) it gives x and the ops of g, so that x is one input, with a skip.
        """
        x, ops = self._operands.get((entry, i)), list[str]()
        if x is None or x.name:
            return x, []
        identity = x.identity
        while identity not in self._summands:
            if identity in self._originals:
                identity = self._originals[identity].identity
            elif identity in self._ops:
                op, identity = self._ops[identity]
                ops.insert(0, op)
            else:
                return x, []
        return self._summands[identity], ops
