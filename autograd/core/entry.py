"""The tape: one entry for each recorded operation.

There is no global list. A tensor holds its entry, and an entry holds those of its operands, so a
computation is freed as soon as nobody holds a result of it. Entries are numbered as they are made.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

from tapegrad.autograd.core.op import Op
from tapegrad.autograd.recording.attachments import Attachments
from tapegrad.autograd.recording.interfaces import Line
from tapegrad.backends.arrays.dtypes import Array, DType, Shape

next_number = itertools.count(1).__next__
early_number = itertools.count(-1, -1).__next__  # for an entry that `jit` makes now, but that must count as old

# An entry is FRESH until a backward pass has WALKED it. If that freed arrays, it is RELEASED.
FRESH, WALKED, RELEASED = range(3)


class Entry:
    """`out = op(*args)`, where `out` has this shape and dtype. A leaf, such as a parameter, has no op.

    `parents` has the entry of each operand, or None if that needs no gradient. `out` and the arrays in `args` are here
    only if a rule reads them, or if they are scalars.
    """

    __slots__ = (
        *("__weakref__", "args", "dtype", "number", "op", "out", "parents", "shape"),
        *("attached", "calls", "constants", "grad", "holds_arrays", "line", "name", "state", "tensor"),
    )
    op: Op | None
    parents: Sequence[Entry | None]
    args: Any
    out: Any
    shape: Shape
    dtype: DType
    number: int
    state: int
    holds_arrays: bool
    grad: Array  # the gradient, if the result is a scalar
    tensor: weakref.ref[Any] | None  # the result, which gets the gradient of an array if it is still alive
    attached: Attachments | None  # hooks and the like, which the backward pass hands to its seam

    # Only pictures use the rest: the tensor's name, the operands that have no entry, and the modules that returned it.
    name: str | None
    constants: list[Any] | None
    calls: tuple[Any, ...] | None
    line: Line | None  # the line of the user's code that made it. Most entries have none; see `keepsakes`

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def attachments(self) -> Attachments:
        """What is attached to this entry, for adding to."""
        self.attached = self.attached or Attachments()
        return self.attached

    def release(self) -> None:
        """Frees the saved arrays. Gradients can no longer pass."""
        if self.attached:
            if self.attached.awaits_a_result():  # another result of the op may still have a backward pass
                self.state = FRESH
                return
            self.attached.recipe = None
        self.state = RELEASED
        for i, x in enumerate(self.args):
            if getattr(x, "shape", None):
                self.args[i] = None
        if self.shape or type(self.out) is tuple:
            self.out = None

    def refusal(self) -> Exception:
        """The error for a gradient that reaches this entry after its release."""
        assert self.op is not None
        if self.attached and self.attached.refusal:
            return self.attached.refusal()
        return RuntimeError(
            f"backward: an earlier pass released the part of the graph that ends in this {self.op.name}; "
            "compute it again, .detach() it, or give that pass retain_graph=True"
        )


def new_entry(
    shape: Shape,
    dtype: DType,
    op: Op | None = None,
    parents: Sequence[Entry | None] = (),
    args: Any = (),
    out: Array = None,
    holds_arrays: bool = False,
) -> Entry:
    """An entry that is newer than all others. With no op, it is a leaf."""
    entry = Entry()
    entry.shape = shape
    entry.dtype = dtype
    entry.op = op
    entry.parents = parents
    entry.args = args
    entry.out = out
    entry.holds_arrays = holds_arrays
    entry.number = next_number()
    entry.state = FRESH
    entry.grad = entry.tensor = entry.attached = entry.name = entry.constants = entry.calls = None
    return entry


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
    return sorted(found, key=attrgetter("number"))
