"""Adds an operand's share of a gradient to its total.

Elements that a user's `where` or index did not select get a gradient of exactly 0 through the
elementwise ops before it, even if their slope there is NaN or infinite. For that, a mask of the
selected elements travels back with the gradient. Testing the gradient for 0 would not do: it would
hide real singularities, such as that of sqrt(x) ** 2 at 0.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from tapegrad.autograd.batching import finished_levels, sum_over_examples
from tapegrad.autograd.op import Kind, Rule
from tapegrad.autograd.tape import Entry
from tapegrad.backends.batched import BATCHING
from tapegrad.backends.dtypes import BOOL, Array, DType


def fit(xp: Any, share: Array, parent: Entry, dtype: DType | None = None) -> Array:
    """Undoes broadcasting, by summing over the axes that it added or stretched, and undoes promotion."""
    shape, dtype = parent.shape, dtype or parent.dtype
    if BATCHING:
        share = sum_over_examples(xp, share, parent)
    if share.shape != shape:
        extra = share.ndim - len(shape)
        stretched = [extra + axis for axis, length in enumerate(shape) if length != share.shape[extra + axis]]
        share = xp.sum(share, (*range(extra), *stretched), False)
        if stretched:
            share = xp.reshape(share, shape)
    return share if share.dtype == dtype else xp.astype(share, dtype)


class Scattered(NamedTuple):
    """A share that is `value` at `place` and 0 elsewhere. Adding it in place keeps a loop over x[i] linear."""

    value: Array
    place: tuple[Any, ...]


class Partial:
    """A total with the mask of its selected elements (None for all). If `owned`, nothing else holds either."""

    __slots__ = ("owned", "selected", "value")

    def __init__(self, value: Array, selected: Array = None, owned: bool = False) -> None:
        self.value, self.selected, self.owned = value, selected, owned

    def __add__(self, share: Array) -> Array:
        return self.value + share


def _takes_mask(entry: Entry) -> bool:
    """Whether a mask could matter to an entry: its rules read values, or it may pass the mask to some that do."""
    if entry.op is None or entry.op.kind is Kind.OTHER:
        return False
    return any(entry.op.needs) or any(parent and parent.op for parent in entry.parents)


def add_selected(xp: Any, total: Any, share: Any, selected: Array, entry: Entry, rule: Rule, parent: Entry) -> Partial:
    """`total + share`, where `entry` makes a selection or only its `selected` elements are in use."""
    assert entry.op is not None
    kind, plain = entry.op.kind, xp.plain if xp.records else xp
    if kind is Kind.ELEMENTWISE:
        share = xp.where(selected, share, 0)

    known = total if type(total) is Partial else Partial(total)
    mask = None
    if _takes_mask(parent) and kind is not Kind.OTHER and (total is None or known.selected is not None):
        if kind is not Kind.ELEMENTWISE:  # the op only moves elements, so its rule can move the mask
            everything = plain.broadcast_to(plain.full((), True, BOOL), entry.shape)
            selected = rule(plain, everything if selected is None else selected, entry.out, *entry.args)
        mask = _add(plain, known.selected, known.owned, selected, parent, BOOL)
    value = _add(xp, known.value, known.owned, share, parent, parent.dtype)
    return Partial(value, mask, owned=total is not None or type(share) is Scattered)


def _add(xp: Any, total: Array, owned: bool, share: Any, parent: Entry, dtype: DType) -> Array:
    if (
        type(share) is Scattered
        and BATCHING
        and finished_levels([getattr(share.value, "_data", share.value), share.place], parent)
    ):
        share = xp.add_at(xp.full(parent.shape, 0, dtype), *share, True)
    if type(share) is not Scattered:
        share = fit(xp, share, parent, dtype)
        return share if total is None else total + share
    if total is None:
        total, owned = xp.full(parent.shape, 0, dtype), True
    return xp.add_at(total, *share, owned)
