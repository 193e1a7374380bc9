"""`checkpoint`: drops what a function saved for the backward pass, and computes it again when that comes.

It is the recorded ops that run again, not the function. So dropout keeps its mask, running statistics
are updated once, and weights that have changed meanwhile are used as they were.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tapegrad.autograd.core.context import WITNESSES, setting
from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.core.op import Op
from tapegrad.backends.arrays.batches import BATCHING, batched, levels_in
from tapegrad.backends.arrays.compaction import compact
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.switch import namespace_of

R = TypeVar("R")


class _Recipe(NamedTuple):
    """An op's arguments, with the entry in place of each that was recorded in the same checkpoint."""

    args: tuple[Any, ...]
    saved: tuple[int, ...]  # the positions of those of them that the rules read
    saves_out: bool


class _Deferred(Entry):
    """Reading its saved arrays computes them, and makes it a plain entry."""

    __slots__ = ()

    def _recomputed(self, name: str) -> Any:
        _recompute(self)
        return getattr(self, name)

    args = property(lambda self: self._recomputed("args"))
    out = property(lambda self: self._recomputed("out"))


@np.errstate(all="ignore")  # the first run has warned already
def _recompute(last: Entry) -> None:
    """Restores an entry, and with it those that lead to it."""
    needed, pending = {last}, [last]
    while pending:
        entry = pending.pop()
        if entry.recipe is None:
            raise entry.refusal()
        inner = {x for x in entry.recipe.args if isinstance(x, Entry)} - needed
        needed |= inner
        pending += inner
    values: dict[Entry, Array] = {}
    order = sorted(needed, key=lambda entry: entry.number)
    last_reader = {x: entry for entry in order for x in entry.recipe.args if isinstance(x, Entry)}
    for entry in order:
        recipe, op = entry.recipe, entry.op
        assert op is not None
        args = [values[x] if isinstance(x, Entry) else x for x in recipe.args]
        first = next(i for i, x in enumerate(args) if hasattr(x, "shape"))
        xp = namespace_of(args[first])
        if not any(isinstance(x, Entry) for x in recipe.args):
            args[first] = xp.later(args[first])
        values[entry] = (batched(xp) if BATCHING and levels_in(args) else xp).run(op, *args)
        if type(entry) is _Deferred:
            entry.__class__ = Entry  # type: ignore[assignment]
            entry.args = [compact(args[i]) if i in recipe.saved else x for i, x in enumerate(entry.args)]
            entry.out = values[entry] if recipe.saves_out else entry.out
        if entry.args and entry.args[first] is recipe.args[first] and not isinstance(recipe.args[first], Entry):
            entry.args[first] = args[first]  # or a compiler would keep what a rule shares with the first run
        for x in recipe.args:
            if isinstance(x, Entry) and last_reader[x] is entry:
                values.pop(x, None)


def _reference(array: Array) -> Callable[[], Array]:
    """A weak one, where it would otherwise keep memory alive."""
    return weakref.ref(array) if hasattr(array, "__dlpack__") and array.shape else lambda: array


def checkpoint(function: Callable[..., R], *args: Any, **kwargs: Any) -> R:
    """`function(*args, **kwargs)`, keeping only its inputs for the backward pass, which repeats its ops.

    >>> block, x = nn.ResidualBlock(8), tg.randn(4, 8)
    >>> tg.checkpoint(block, x).sum().backward()
    >>> block.body[1].weight.grad.shape
    (8, 8)
    """
    results: dict[Entry, Callable[[], Array]] = {}

    def witness(op: Op, operands: Sequence[Any], out: Array, entry: Entry | None) -> None:
        if entry is None or hasattr(entry, "recipe"):  # the innermost checkpoint has it
            return
        # After a write off the tape, a tensor's values are no longer those of its entry.
        inner = [i for i, parent in enumerate(entry.parents) if parent in results and results[parent]() is operands[i]]
        saved = tuple(i for i in inner if entry.args[i] is not entry.parents[i] and operands[i].shape)
        given = [entry.parents[i] if i in inner else compact(x) for i, x in enumerate(operands)]
        entry.recipe = _Recipe(tuple(given), saved, entry.out is not None and bool(out.shape))
        entry.holds_arrays, results[entry] = True, _reference(out)
        if saved or entry.recipe.saves_out:
            entry.args = [entry.parents[i] if i in saved else x for i, x in enumerate(entry.args)]
            entry.out = None if out.shape else out
            entry.__class__ = _Deferred

    with setting(WITNESSES, (witness, *WITNESSES.get())):
        return function(*args, **kwargs)
