"""How batches meet the tape.

An op on a batch is recorded once, for all examples. A backward pass that starts inside `vmap` keeps
their gradients apart. One that starts outside comes in through `JOIN`, and adds them up wherever it
reaches something that all examples shared.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tapegrad.autograd.core.context import OPEN_LEVELS
from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.core.op import Kind, Op
from tapegrad.backends.arrays.batches import Level, batched, levels_in
from tapegrad.backends.arrays.dtypes import Array

SPLIT: Op = Op(
    "vmap",
    lambda xp, x, level: batched(xp).split(x, level),
    [lambda xp, g, out, x, level: xp.run(JOIN, g, level)],
    kind=Kind.VIEW,
)
JOIN: Op = Op(
    "vmap",
    lambda xp, x, level: batched(xp).join(x, level),
    [lambda xp, g, out, x, level: xp.run(SPLIT, g, level)],
    kind=Kind.VIEW,
)


def finished_levels(arrays: Sequence[Any], parent: Entry) -> list[Level]:
    """The levels of these arrays whose mapping is over, and of which `parent` was no part."""
    return [x for x in levels_in(arrays) if x not in getattr(parent, "levels", ()) and x not in OPEN_LEVELS.get()]


def sum_over_examples(xp: Any, share: Array, parent: Entry) -> Array:
    for level in finished_levels([share._data if xp.records else share], parent):
        share = xp.sum(xp.run(JOIN, share, level), (0,), False)
    return share
