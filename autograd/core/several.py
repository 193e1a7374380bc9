"""Ops with several results. The op has one entry, and each result has another, which picks it out."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd.core.context import is_grad_enabled
from tapegrad.autograd.core.entry import Entry, new_entry
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.saving import drop_unread
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.backends.arrays.batches import Batched, levels_in
from tapegrad.backends.arrays.dtypes import FLOAT64, Array, DType, Shape
from tapegrad.backends.arrays.namespace import Namespace


class Gradients(NamedTuple):
    """The gradient of all the results together, with None for each that has had no share.

    It has the shape and dtype of the op's entry, and adds up, so the backward pass treats it like any other.
    """

    each: tuple[Array | None, ...]
    shape: Shape = ()
    dtype: DType = FLOAT64

    def __add__(self, other: Any) -> Gradients:
        pairs = zip(self.each, other.each)
        return Gradients(tuple([a if b is None else b if a is None else a + b for a, b in pairs]))


class Pick(Op):
    """Takes the result at one place. It is named after that result."""

    def __init__(self, name: str, place: int, count: int) -> None:
        def rule(xp: Namespace, g: Array, out: Array) -> Gradients:
            return Gradients((*[None] * place, g, *[None] * (count - place - 1)))

        super().__init__(name, lambda xp, results: results[place], [rule])
        self.place = place


_pick = functools.lru_cache(256)(Pick)


def several_results(
    op: Op, arguments: Sequence[Any], parents: Sequence[Entry | None], args: list[Any], out: Sequence[Array]
) -> tuple[Tensor, ...]:
    """The last step of `apply`, for an op that has computed the arrays `out`."""
    out = [x[()] if type(x) is np.ndarray and not x.shape else x for x in out]
    if not (any(parents) and is_grad_enabled()):
        return tuple(map(wrap, out))
    entry = new_entry((), FLOAT64, op, parents, args, tuple(out))
    results = picked(entry, out)
    entry.attachments().results = tuple([weakref.ref(x._entry) for x in results if x._entry])
    drop_unread(op, arguments, parents, args, entry, results[0])
    return results


def picked(entry: Entry, out: Sequence[Array]) -> tuple[Tensor, ...]:
    """A tensor for each of the arrays, tied to the entry of the op that computed them."""
    assert entry.op is not None
    if levels := levels_in(out):
        entry.attachments().levels = levels
    return tuple(
        [one_result(entry, place, x) if place < len(entry.op.results) else wrap(x) for place, x in enumerate(out)]
    )


def one_result(entry: Entry, place: int, x: Array) -> Tensor:
    assert entry.op is not None
    result, names = wrap(x), entry.op.results
    pick = new_entry(x.shape, x.dtype, _pick(names[place], place, len(names)), [entry], out=None if x.shape else x)
    result._attach(pick)
    if type(x) is Batched:
        pick.attachments().levels = x.levels
    return result
