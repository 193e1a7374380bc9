"""The tape: one entry for each recorded operation.

There is no global list. A tensor holds its entry, and an entry holds those of its operands, so a
computation is freed as soon as nobody holds a result of it. Entries are numbered as they are made.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

from tapegrad.autograd.core.op import Op
from tapegrad.autograd.recording.originals import Constant
from tapegrad.backends.arrays.dtypes import Array, DType, Shape

next_number = itertools.count(1).__next__

# An entry is FRESH until a backward pass has WALKED it. If that freed arrays, it is RELEASED.
FRESH, WALKED, RELEASED = range(3)

NOTES = ("calls", "constants", "hooks", "levels", "name", "origin", "recipe")
"""Attributes that may be unset, so that they cost nothing.

`name` is its tensor's. `constants` describes each array or named scalar among the operands that have no entry. `calls`
are the modules that returned it. `hooks` see its gradient. `origin` is the user's line, under `detect_anomaly`.
`levels` are those of a batch, and `recipe` is `checkpoint`'s.
"""


class Entry:
    """`out = op(*args)`. `parents` has the entry of each operand, or None if it needs no gradient.

    A leaf, such as a parameter, has no op and no parents. `out` and the arrays in `args` are here
    only if a rule reads them, or if they are scalars. A scalar's gradient is kept here as well;
    any other goes to the `tensor`, if that is still alive.
    """

    __slots__ = (
        *("args", "dtype", "grad", "holds_arrays", "number", "op", "out", "parents", "shape", "state", "tensor"),
        *NOTES,
    )
    grad: Array
    tensor: weakref.ref[Any] | None
    name: str | None
    constants: list[Constant]
    calls: tuple[Any, ...] | None
    hooks: dict[object, Any]
    origin: str
    levels: tuple[Any, ...]
    recipe: Any

    def __init__(
        self,
        shape: Shape,
        dtype: DType,
        op: Op | None = None,
        parents: Sequence[Entry | None] = (),
        args: Any = (),
        out: Array = None,
        holds_arrays: bool = False,
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self.op = op
        self.parents = parents
        self.args = args
        self.out = out
        self.holds_arrays = holds_arrays
        self.number = next_number()
        self.state = FRESH
        self.grad = self.tensor = self.calls = None
        self.constants = []

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def release(self) -> None:
        """Frees the saved arrays. Gradients can no longer pass."""
        self.state, self.recipe = RELEASED, None
        for i, x in enumerate(self.args):
            if getattr(x, "shape", None):
                self.args[i] = None
        if self.shape:
            self.out = None

    def refusal(self) -> Exception:
        """The error for a gradient that reaches this entry after its release."""
        assert self.op is not None
        return RuntimeError(
            f"backward: an earlier pass released the part of the graph that ends in this {self.op.name}; "
            "compute it again, .detach() it, or give that pass retain_graph=True"
        )


def history(results: Iterable[Entry], since: int = 0) -> list[Entry]:
    """The entries that `results` depend on, oldest first. It looks no further back than number `since`."""
    found = set(results)
    pending = list(found)
    while pending:
        entry = pending.pop()
        if entry.number >= since:
            for parent in entry.parents:
                if parent is not None and parent not in found:
                    found.add(parent)
                    pending.append(parent)
    return sorted(found, key=lambda entry: entry.number)
