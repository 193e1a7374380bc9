"""`checkpoint`: drops what a function saved for the backward pass, and computes it again when that comes.

It is the recorded ops that run again, not the function. So dropout keeps its mask, running statistics
are updated once, and weights that have changed meanwhile are used as they were.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

import numpy as np

from tapegrad.autograd.core.context import attaching, current_context, followed, is_grad_enabled
from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.recording import anomalies
from tapegrad.backends.arrays.batches import batched, levels_in
from tapegrad.backends.arrays.compaction import compact
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.switch import namespace_of

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(slots=True)
class _Recipe:
    """An op's arguments, with the entry in place of each that was recorded in the same checkpoint."""

    args: tuple[Any, ...]
    saved: tuple[int, ...]  # the positions of those of them that the rules read
    saves_out: bool
    is_dropped: bool = False  # whether the entry lacks those arrays now

    def restore(self, entry: Entry) -> None:
        if self.is_dropped:
            _recompute(entry)

    def drop(self, entry: Entry) -> None:
        if self.saved or self.saves_out:
            self.is_dropped = True
            entry.args = [entry.parents[i] if i in self.saved else x for i, x in enumerate(entry.args)]
            entry.out = None if self.saves_out else entry.out


def _recipe(entry: Entry) -> _Recipe:
    if entry.attached is None or not isinstance(entry.attached.recipe, _Recipe):
        raise entry.refusal()
    return entry.attached.recipe


@np.errstate(all="ignore")  # the first run has warned already
def _recompute(last: Entry) -> None:
    """Restores an entry, and with it those that lead to it."""
    needed, pending = {last}, [last]
    while pending:
        entry = pending.pop()
        inner = {x for x in _recipe(entry).args if isinstance(x, Entry)} - needed
        needed |= inner
        pending += inner
    values: dict[Entry, Array] = {}
    order = sorted(needed, key=lambda entry: entry.number)
    last_reader = {x: entry for entry in order for x in _recipe(entry).args if isinstance(x, Entry)}
    for entry in order:
        recipe, op = _recipe(entry), entry.op
        assert op is not None
        args = [values[x] if isinstance(x, Entry) else x for x in recipe.args]
        first = next(i for i, x in enumerate(args) if hasattr(x, "shape"))
        xp = namespace_of(args[first])
        if not any(isinstance(x, Entry) for x in recipe.args):
            args[first] = xp.later(args[first])
        if not op.results:
            values[entry] = (batched(xp) if levels_in(args) else xp).run(op, *args)
        if recipe.is_dropped:
            recipe.is_dropped = False
            entry.args = [compact(args[i]) if i in recipe.saved else x for i, x in enumerate(entry.args)]
            entry.out = values[entry] if recipe.saves_out else entry.out
        if entry.args and entry.args[first] is recipe.args[first] and not isinstance(recipe.args[first], Entry):
            # Or a compiler would keep what a rule shares with the first run.
            entry.args = [args[i] if i == first else x for i, x in enumerate(entry.args)]
        for x in recipe.args:
            if isinstance(x, Entry) and last_reader[x] is entry:
                values.pop(x, None)


def _reference(array: Array) -> Callable[[], Array]:
    """A function that returns the array. It holds the array weakly, unless that is a scalar or a symbol."""
    return weakref.ref(array) if hasattr(array, "__dlpack__") and array.shape else lambda: array


def is_checkpointed() -> bool:
    """Whether this code runs inside `checkpoint`, with something to record."""
    return is_grad_enabled() and any(x is not anomalies.witness for x in current_context().witnesses)


def checkpoint(function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
    """`function(*args, **kwargs)`, keeping only its inputs for the backward pass, which repeats its ops.

    >>> block, x = nn.ResidualBlock(8), tg.randn(4, 8)
    >>> tg.checkpoint(block, x).sum().backward()
    >>> block.body[1].weight.grad.shape
    (8, 8)
    """
    results: dict[Entry, Callable[[], Array]] = {}

    def witness(op: Op, operands: Sequence[Any], out: Array, entry: Entry | None) -> None:
        if entry is not None and op.results:  # a decomposition is slow, so it drops its operands but not its results
            entry = entry.parents[0]
        if entry is None or entry.attachments().recipe:  # the innermost checkpoint has it
            return
        # After a write off the tape, a tensor's values are no longer those of its entry.
        inner = [i for i, parent in enumerate(entry.parents) if parent in results and results[parent]() is operands[i]]
        saved = tuple(i for i in inner if entry.args[i] is not entry.parents[i] and operands[i].shape)
        given = [entry.parents[i] if i in inner else compact(x) for i, x in enumerate(operands)]
        saves_out = entry.out is not None and bool(entry.shape)
        recipe = entry.attachments().recipe = _Recipe(tuple(given), saved, saves_out)
        entry.holds_arrays, results[entry] = True, _reference(out)
        recipe.drop(entry)

    context = current_context()
    if context.follower and context.trace is None and context.follower.is_alone():
        return function(*args, **kwargs)  # forward mode keeps nothing anyway
    recomputing = context.trace.recomputing() if context.trace else contextlib.nullcontext()
    with attaching(witnesses=(witness, *context.witnesses)), recomputing:
        return followed(function)(*args, **kwargs)
