"""Runs code for only some of the examples of `vmap`: those that take a branch, or have not yet left a loop.

An op still computes on all examples. So the idle ones are given the operands of an active one, and cannot raise an
error, loop for ever or make a NaN that it would not. They pass no gradient back, and their writes are dropped.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import attaching, current_context
from tapegrad.autograd.core.op import OPS, Kind, Op
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.backends.arrays.batches import Batched, Level, batched, levels_in
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace

_MOST_BORROWED = 8  # operands that are kept for another use. A long loop in a branch would otherwise fill the memory


def _in_a_row(x: Array, levels: Sequence[Level]) -> Array:
    """The examples of these levels along a new first axis."""
    xp, shape, count = x.xp, x.shape, 1
    for level in reversed(levels):
        x, count = xp.join(x, level), count * level.size
    return xp.reshape(x, (count, *shape))


def has_examples(x: Tensor) -> bool:
    """False if `x` comes from a `vmap` over an empty batch."""
    return all(level.size for level in levels_in([x._data]))


def any_example(flags: Tensor) -> Tensor:
    """Whether a bool is true for any example. In a part that only some examples take, only those count."""
    flags = flags._live()
    if type(flags._data) is not Batched:
        return flags
    active = _among_active(flags._data)
    return wrap(active.xp.sum(_in_a_row(active, active.levels), (0,), False) > 0)


def _among_active(flags: Batched) -> Batched:
    outer = current_context().lanes
    return flags if outer is None else flags.xp.bitwise_and(flags, outer.active)


def _borrowed(xp: Namespace, x: Array, active: Batched, first: Array) -> Array:
    if type(x) is not Batched or set(x.levels).isdisjoint(active.levels):
        return x
    xp = batched(xp)
    return xp.where(active, x, xp.getitem(_in_a_row(x, active.levels), (first,)))


def _share(xp: Namespace, g: Array, out: Array, x: Array, active: Batched, first: Array) -> Array:
    """A gradient that is already a sum over the examples has had nothing from the idle ones."""
    is_apart = set(levels_in([g._data if xp.records else g])).issuperset(active.levels)
    return xp.where(active, g, 0) if is_apart else g


_BORROW = Op("active examples", _borrowed, [_share], kind=Kind.ELEMENTWISE)
_BORROW.for_complex = True


class Lanes:
    """The examples that take one branch or pass. `flags` says which are active, and at least one must be."""

    def __init__(self, flags: Tensor) -> None:
        self.active = active = _among_active(flags._live()._data)
        self._first = active.xp.argmax(_in_a_row(active, active.levels), 0)
        self._computed: weakref.WeakValueDictionary[int, Batched] = weakref.WeakValueDictionary()  # by their ids
        self._borrowed: dict[tuple[int, int], tuple[Array, Tensor]] = {}  # by the array and the entry of a tensor

    def apply(self, go_on: Callable[..., Any], op: Op, given: Sequence[Any]) -> Any:
        """`go_on(op, *given)`, with the idle examples' operands replaced, unless the op only moves elements."""
        moves = op.kind in (Kind.VIEW, Kind.SELECTION)
        if op.name in ("setitem", "add_at"):
            given = (*given[:-1], False)  # the old values are still needed, so their memory may not be reused
        with attaching(lanes=None):
            operands = given[: op.arity] if moves else [self._operand(x) for x in given[: op.arity]]
            outcome = go_on(op, *operands, *map(self.setting, given[op.arity :]))
        for x in () if moves else outcome if op.results else (outcome,):
            if type(x._data) is Batched:
                self._computed[id(x._data)] = x._data
        return outcome

    def _operand(self, x: Any) -> Any:
        x = wrap(x) if type(x) is Batched else x
        if not isinstance(x, Tensor) or (type((x := x._live())._data) is not Batched and x._entry is None):
            return x
        if id(x._data) in self._computed:  # its idle examples repeat an active one already
            return x
        key, borrowed = (id(x._data), id(x._entry)), self._borrowed
        found = borrowed.pop(key, None)
        if found is None or bool(x._entry) != bool(found[1]._entry):
            found = x._data, apply(_BORROW, x, self.active, self._first)
        borrowed[key] = found
        if len(borrowed) > _MOST_BORROWED:
            del borrowed[next(iter(borrowed))]
        return found[1]

    def setting(self, x: Any) -> Any:
        """A setting, such as an index, with an active example's in place of the idle ones'."""
        if type(x) is tuple:
            return tuple(map(self.setting, x))
        return _borrowed(x.xp, x, self.active, self._first) if type(x) is Batched else x

    def merged(self, new: Tensor, old: Tensor) -> Tensor:
        """What a write leaves in a tensor."""
        with attaching(lanes=None):
            return apply(OPS["where"], self.active, new, old)
