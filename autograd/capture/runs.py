"""What a compiled loop appends to a list. The list gets one `Run` in place of all those items, however many."""

from __future__ import annotations

import bisect
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tapegrad.autograd.capture.forms import Form, Leaf, Species, as_leaf, build, tensors_of
from tapegrad.autograd.capture.traced_numbers import as_number
from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.indexing import GETITEM
from tapegrad.autograd.ops.joining import concatenate, stack


@dataclass(eq=False)
class Run:
    """Each of `count` passes appended an item of each of the `forms`. `stacks` has all their arrays, with a row a pass.

    While the run `is_open`, its count is a tensor, and the stacks have rows to spare.
    """

    forms: list[Form]
    stacks: list[Tensor]
    count: Any
    as_item: Callable[[Any], Any]  # it notes that an item is only a copy
    site: Any

    @property
    def is_open(self) -> bool:
        return type(self.count) is not int

    def close(self) -> None:
        """The trace must guess the count, and then holds only for that."""
        if self.is_open:
            self.count = operator.index(self.count)
            self.stacks = [x[: self.count] for x in self.stacks]

    def __len__(self) -> int:
        self.close()
        return self.count * len(self.forms)

    def of_pass(self, position: Any) -> list[Any]:
        rows = iter(
            [x[position].copy() if type(position) is not int else apply(GETITEM, x, (position,)) for x in self.stacks]
        )
        return [self.as_item(build(form, rows)) for form in self.forms]

    def items(self) -> list[Any]:
        return [x for position in range(len(self) // len(self.forms)) for x in self.of_pass(position)]


def has_runs(x: Any) -> bool:
    return type(x) is list and any(type(item) is Run for item in x)


def length(items: list[Any]) -> int:
    return sum(len(x) if type(x) is Run else 1 for x in items)


def traced_length(items: list[Any]) -> Any:
    """`length`, but with no guess."""
    counts = [x.count for x in items if type(x) is Run and x.is_open]
    rest = length([x for x in items if type(x) is not Run or not x.is_open])
    return as_number(sum(counts, rest)) if counts else rest


def item_at(items: list[Any], index: int) -> Any:
    index = range(length(items))[index]
    for x in items:
        size = len(x) if type(x) is Run else 1
        if index < size:
            return x.of_pass(index // len(x.forms))[index % len(x.forms)] if type(x) is Run else x
        index -= size
    raise AssertionError("the index is in range")


def sliced(items: list[Any], key: slice) -> list[Any] | None:
    """`items[key]` with its runs kept whole, or None if that cannot be done."""
    wanted, start, found = range(length(items))[key], 0, []
    if any(type(x) is Run and len(x.forms) > 1 for x in items):
        return None
    ascending = wanted[:: -1 if wanted.step < 0 else 1]
    for x in items:
        stop = start + (len(x) if type(x) is Run else 1)
        if part := ascending[bisect.bisect_left(ascending, start) : bisect.bisect_left(ascending, stop)]:
            if type(x) is Run:
                rows = slice(part[0] - start, part[-1] - start + 1, part.step)
                x = Run(
                    x.forms, [y[rows][:: -1 if wanted.step < 0 else 1] for y in x.stacks], len(part), x.as_item, x.site
                )
            found.append(x)
        start = stop
    return found[:: -1 if wanted.step < 0 else 1]


def expand(items: list[Any]) -> None:
    """Gives a list its real items. That takes time for each, so it is the last resort."""
    if has_runs(items):
        items[:] = [y for x in items for y in (x.items() if type(x) is Run else [x])]


def stacked(items: list[Any], operand: Any, may_be_open: bool = False) -> tuple[Tensor, Species] | None:
    """The items as the rows of one tensor, and what they are. None unless they are arrays or numbers of one shape.

    If the last run `may_be_open`, there are rows to spare.
    """
    parts, leaves = [], []
    for x in items:
        forms = x.forms if type(x) is Run else [as_leaf(x)]
        if not all(type(form) is Leaf for form in forms):
            return None
        leaves += forms
        if type(x) is not Run:
            parts.append(tensors_of(forms[0], x, operand)[0][None])
        elif len({form.shape for form in leaves}) == 1:
            if not (may_be_open and x is items[-1]):
                x.close()
            parts.append(x.stacks[0] if len(forms) == 1 else stack(x.stacks, 1).reshape(len(x), *x.stacks[0].shape[1:]))
    if len({form.shape for form in leaves}) != 1:
        return None
    return parts[0] if len(parts) == 1 else concatenate(parts), max(form.species for form in leaves)
