"""Masks: which elements of a gradient are in use, after an op that selects some of them.

Elements that a user's `where` or index did not select get a gradient of exactly 0 through the
elementwise ops before it, even if their slope there is NaN or infinite. For that, a mask of the
selected elements travels back with the gradient. Testing the gradient for 0 would not do: it would
hide real singularities, such as that of sqrt(x) ** 2 at 0.

A compiled loop or branch cannot leave out a gradient, as eager code does for a branch that was not taken. It gives
zeros. In a *careful* trace their mask selects nothing, and such a mask passes through ops of every kind.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from tapegrad.autograd.core.broadcasting import unbroadcast
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.core.op import Kind, Rule
from tapegrad.autograd.recording.batching import finished_levels, sum_over_examples
from tapegrad.autograd.recording.spare import is_spare
from tapegrad.backends.arrays.batches import Batched, BatchedNamespace, batched
from tapegrad.backends.arrays.dtypes import BOOL, Array, DType
from tapegrad.backends.arrays.namespace import Namespace


class Scattered(NamedTuple):
    """A share that is `value` at `place` and 0 elsewhere. Adding it in place keeps a loop over x[i] linear."""

    value: Array
    place: tuple[Any, ...]


class Cleared(NamedTuple):
    """A share that is 0 at `place` and `value` elsewhere. Clearing it in place keeps a loop over x[i] = v linear."""

    value: Array
    place: tuple[Any, ...]


class Partial:
    """A total with the mask of its selected elements (None for all). If `owned`, nothing else holds either.

    Both are still to be cleared if there is a `place`: a namespace for each, and the index. That waits until
    they are read, since by then the backward pass has usually let go of them, and they need no copy.
    """

    __slots__ = ("_place", "_selected", "_value", "owned")

    def __init__(self, value: Array, selected: Array = None, owned: bool = False, place: Any = None) -> None:
        self._value, self._selected, self.owned, self._place = value, selected, owned, place

    @property
    def value(self) -> Array:
        self._clear()
        return self._value

    @property
    def selected(self) -> Array:
        self._clear()
        return self._selected

    def _clear(self) -> None:
        if self._place is None:
            return
        (xp, plain, place), self._place = self._place, None
        reuse = is_spare(self, "_value")
        self._value = xp.setitem(self._value, False, place, reuse)
        if self._selected is not None:
            reuse = is_spare(self, "_selected")
            self._selected = plain.setitem(self._selected, False, place, reuse)

    def __add__(self, share: Array) -> Array:
        return self.value + share


def could_use_mask(entry: Entry) -> bool:
    """Whether an entry's rules read values, or it may pass a mask to some that do."""
    return entry.op is not None and (any(entry.op.reads) or any(parent and parent.op for parent in entry.parents))


def _takes_mask(entry: Entry) -> bool:
    if entry.attached and entry.attached.takes_mask is not None:
        return entry.attached.takes_mask
    if entry.op is None:
        return False
    if (trace := current_trace()) is not None and trace.care.is_on:
        return True
    if entry.op.kind is not Kind.OTHER:
        return could_use_mask(entry)
    return (
        len(entry.parents) == 1
        and getattr(entry.parents[0] and entry.parents[0].op, "takes_masks", False)
        and not entry.args
    )


def _as_mask(xp: Namespace, selected: Array, entry: Entry) -> Array:
    return xp.broadcast_to(xp.full((), True, BOOL), entry.shape) if selected is None else selected


def add_selected(
    xp: Namespace, total: Any, share: Any, selected: Array, entry: Entry, rule: Rule, parent: Entry
) -> Partial:
    """`total + share`, where `entry` makes a selection or only its `selected` elements are in use."""
    assert entry.op is not None
    kind, plain = entry.op.kind, xp.plain if xp.records else xp
    if kind is Kind.OTHER and (trace := current_trace()) is not None and trace.care.is_on:
        is_any = plain.max(selected, tuple(range(selected.ndim)), False) if selected.size else False
        share = add_share(xp, None, False, share, parent, parent.dtype) if isinstance(share, tuple) else share
        kind, selected = Kind.ELEMENTWISE, plain.broadcast_to(plain.asarray(is_any), share.shape)
    if kind is Kind.ELEMENTWISE:
        share = xp.where(selected, share, 0)

    if type(share) is Cleared and total is None and not _spans_examples(xp, share, parent):
        mask = _as_mask(plain, selected, entry) if _takes_mask(parent) else None
        return Partial(share.value, mask, owned=True, place=(xp, plain, share.place))

    known = total if type(total) is Partial else Partial(total)
    if total is not None and Batched in (type(known.value), type(known.selected)):  # though this share may be no batch
        xp, plain = xp if xp.records else batched(xp), batched(plain)
    mask = None
    if _takes_mask(parent) and kind is not Kind.OTHER and (total is None or known.selected is not None):
        if kind is not Kind.ELEMENTWISE:  # the op only moves elements, so its rule can move the mask
            selected = rule(plain, _as_mask(plain, selected, entry), entry.out, *entry.args)
        mask = add_share(plain, known.selected, known.owned, selected, parent, BOOL)
    value = add_share(xp, known.value, known.owned, share, parent, parent.dtype)
    return Partial(value, mask, owned=total is not None or type(share) is Scattered)


def add_totals(a: Any, b: Any) -> Any:
    """The sum of two gradients of one shape. Each may have a mask, and the first may be None."""
    if a is None:
        return b
    a, b = (x if type(x) is Partial else Partial(x) for x in (a, b))
    is_whole = a.selected is None or b.selected is None
    return a.value + b.value if is_whole else Partial(a.value + b.value, a.selected | b.selected)


def _spans_examples(xp: Namespace, share: Scattered | Cleared, parent: Entry) -> bool:
    """Whether it has a value for each example of a `vmap`, which must be summed for `parent`."""
    if type(xp.plain if xp.records else xp) is not BatchedNamespace:
        return False
    return bool(finished_levels([getattr(share.value, "_data", share.value), share.place], parent))


def add_share(xp: Namespace, total: Array, owned: bool, share: Any, parent: Entry, dtype: DType) -> Array:
    """`total + share`, for a share of any kind. A total of None is 0, and one that is `owned` may be written to."""
    if type(share) is Cleared:
        share = xp.setitem(share.value, False, share.place, False)
    if type(share) is Scattered and _spans_examples(xp, share, parent):
        share = xp.add_at(xp.full(parent.shape, 0, dtype), *share, True)
    if type(share) is not Scattered:
        share = unbroadcast(xp, sum_over_examples(xp, share, parent), parent, dtype)
        return share if total is None else total + share
    if total is None:
        total, owned = xp.full(parent.shape, 0, dtype), True
    return xp.add_at(total, *share, owned)
