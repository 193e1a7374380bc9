"""What a compiled loop appends to a list. The list gets one `Run` in place of all those items, however many."""

from __future__ import annotations

import contextlib
import dataclasses
import operator
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from tapegrad.autograd.capture.flow.forms import (
    Fixed,
    Form,
    Leaf,
    Nest,
    Species,
    Stacked,
    as_leaf,
    build,
    tensors_of,
)
from tapegrad.autograd.capture.language.traced_numbers import as_number
from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.changing_sizes import is_fixed
from tapegrad.autograd.ops.indexing import GETITEM
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.shapes import broadcast_to
from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.compiler.ir.indices import range_length
from tapegrad.backends.compiler.ir.indices import sliced as positions
from tapegrad.backends.compiler.ir.symbols import TraceError


@dataclass(eq=False)
class Run(Stacked):
    """Each of `count` passes appended an item of each of the `forms`. `stacks` has all their arrays, with a row a pass.

    While the run `is_open`, its count is a tensor, and the stacks have rows to spare.
    """

    forms: list[Form]
    stacks: list[Tensor]
    count: Any
    as_item: Callable[[Any], Any]  # it notes that an item is only a copy
    site: Any
    is_written: bool = False  # whether the loop that is being traced stores to its items, and so to its stack

    @property
    def is_open(self) -> bool:
        return not is_fixed(self.count)

    def close(self) -> None:
        """The trace must guess the count, and then holds only for that."""
        if self.is_open:
            if self.count._data.xp.draft.home is not None:
                raise TraceError("it needs the length of a list that an earlier loop has filled")
            self.count = operator.index(self.count)
            self.stacks = [x[: self.count] for x in self.stacks]

    @property
    def length(self) -> int:
        """Unlike `len`, it may be a size that differs from call to call."""
        self.close()
        return self.count * len(self.forms)

    def __len__(self) -> int:
        return self.length

    def with_stacks(self, stacks: list[Tensor]) -> Run:
        return dataclasses.replace(self, stacks=stacks)

    def of_pass(self, position: Any) -> list[Any]:
        rows = iter(
            [x[position].copy() if not is_fixed(position) else apply(GETITEM, x, (position,)) for x in self.stacks]
        )
        return [self.as_item(build(form, rows)) for form in self.forms]

    def items(self) -> list[Any]:
        check_not_written([self])
        with self._where_made():
            return [x for position in range(len(self) // len(self.forms)) for x in self.of_pass(position)]

    def with_last_apart(self) -> list[Any]:
        """A run of all passes but the last, and then that one's items."""
        with self._where_made():
            count = self.length // len(self.forms) - 1
            rest = dataclasses.replace(self, stacks=[x[:count] for x in self.stacks], count=count)
            return [*[rest] * (count > 0), *self.of_pass(count)]

    def _where_made(self) -> AbstractContextManager[None]:
        """What is put in the list must outlast the loop or the branch that is being traced."""
        trace: Any = current_trace()
        return trace.owner_of(self.stacks[0]).entered() if trace and self.stacks else contextlib.nullcontext()


def has_runs(x: Any) -> bool:
    return type(x) is list and any(type(item) is Run for item in x)


def check_not_written(items: list[Any]) -> None:
    if any(type(x) is Run and x.is_written for x in items):
        raise TraceError("it copies or resizes a list whose items it sets")


def length(items: list[Any]) -> int:
    return sum(x.length if type(x) is Run else 1 for x in items)


def traced_length(items: list[Any]) -> Any:
    """`length`, but with no guess."""
    counts = [x.count for x in items if type(x) is Run and x.is_open]
    rest = length([x for x in items if type(x) is not Run or not x.is_open])
    return as_number(sum(counts, rest)) if counts else rest


def item_at(items: list[Any], index: Any) -> Any:
    if not -(total := length(items)) <= index < total:
        raise IndexError("list index out of range")
    index += total * (index < 0)
    for x in items:
        size = x.length if type(x) is Run else 1
        if index < size:
            return x.of_pass(index // len(x.forms))[index % len(x.forms)] if type(x) is Run else x
        index -= size
    raise AssertionError("the index is in range")


def sliced(items: list[Any], key: slice) -> list[Any] | None:
    """`items[key]` with its runs kept whole, or None if that cannot be done."""
    check_not_written(items)
    if any(type(x) is Run and len(x.forms) > 1 for x in items):
        return None
    wanted, start, found = positions(length(items), key), 0, []
    count, step, sign = range_length(wanted), abs(wanted.step), -1 if wanted.step < 0 else 1
    lowest = wanted.start if sign > 0 else wanted.start - (count - 1) * step
    for x in items:
        stop = start + (x.length if type(x) is Run else 1)
        first, last = (min(max(-((lowest - end) // step), 0), count) for end in (start, stop))  # among those wanted
        if first < last:
            if type(x) is Run:
                rows = slice(lowest + first * step - start, lowest + (last - 1) * step - start + 1, step)
                x = Run(x.forms, [y[rows][::sign] for y in x.stacks], last - first, x.as_item, x.site)
            found.append(x)
        start = stop
    return found[::sign]


def expand(items: list[Any]) -> None:
    """Gives a list its real items. That takes time for each, so it is the last resort."""
    if has_runs(items):
        items[:] = [y for x in items for y in (x.items() if type(x) is Run else [x])]


def stacked(
    items: Any, operand: Any, may_be_open: bool = False, may_nest: bool = False
) -> tuple[Tensor, Species] | None:
    """The items as the rows of one tensor, and what they are. None unless they are arrays or numbers of one shape.

    If the last run `may_be_open`, there are rows to spare. Items that `may_nest` can be lists, as for `np.array`.
    """
    parts: list[Any] = []
    found: tuple[Tensor, Species] | None
    for x in items:
        if type(x) is not Run:
            if (leaf := as_leaf(x)) is not None:
                found = tensors_of(leaf, x, operand)[0], leaf.species
            else:
                found = stacked(x, operand, may_nest=True) if may_nest and type(x) in (list, tuple) else None
            parts.append(found and (found[0][None], found[1]))
            continue
        if not (may_be_open and x is items[-1]):
            x.close()
        is_plain = bool(x.stacks) and (may_nest or all(type(form) is Leaf for form in x.forms))
        found = _columns(x.forms, iter(x.stacks), x.stacks[0].shape[:1], operand) if is_plain else None
        parts.append(found and (_merged(found[0], 0), found[1]))
    return _joined(parts, 0)


def _columns(forms: Any, stacks: Iterator[Tensor], passes: Shape, operand: Any) -> tuple[Tensor, Species] | None:
    """For each of the `passes`, its items of these forms in a row."""
    parts, axis = [], len(passes)
    for form in forms:
        found: tuple[Tensor, Species] | None = None
        if isinstance(form, Leaf):
            found = next(stacks), form.species
        elif isinstance(form, Fixed) and (leaf := as_leaf(form.value)):
            found = broadcast_to(tensors_of(leaf, form.value, operand)[0], passes + leaf.shape), leaf.species
        elif isinstance(form, Nest) and type(form.kind) is Run:
            inner = _columns(form.kind.forms, stacks, (*passes, form.kind.count), operand)
            parts.append(inner and (_merged(inner[0], axis), inner[1]))
            continue
        elif isinstance(form, Nest) and issubclass(form.kind, (list, tuple)):
            found = _columns(form.parts, stacks, passes, operand)
        parts.append(found and (found[0][(slice(None),) * axis + (None,)], found[1]))
    return _joined(parts, axis)


def _merged(x: Tensor, axis: int) -> Tensor:
    """With one axis in place of this and the next."""
    return x.reshape(*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :])


def _joined(parts: list[Any], axis: int) -> tuple[Tensor, Species] | None:
    if not parts or any(x is None for x in parts) or len({x.shape[axis + 1 :] for x, _ in parts}) != 1:
        return None
    tables, species = zip(*parts)
    return tables[0] if len(tables) == 1 else concatenate(tables, axis), max(species)
