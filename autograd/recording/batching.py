"""How batches meet the tape.

An op on a batch is recorded once, for all examples. A backward pass that starts inside `vmap` keeps
their gradients apart. One that starts outside comes in through `JOIN`, and adds them up wherever it
reaches something that all examples shared.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tapegrad.autograd.core.context import current_context
from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.core.op import Kind, Op
from tapegrad.autograd.recording.attachments import levels_of
from tapegrad.backends.arrays.batches import Batched, Level, batched, levels_in
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace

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
SPREAD: Op = Op(
    "vmap",
    lambda xp, x, levels: batched(xp).spread(x, levels),
    [lambda xp, g, out, x, levels: g],
    kind=Kind.ELEMENTWISE,
)
SPREAD.for_complex = True


def finished_levels(arrays: Sequence[Any], parent: Entry) -> list[Level]:
    """The levels of these arrays whose mapping is over, and of which `parent` was no part."""
    return [x for x in levels_in(arrays) if x not in levels_of(parent) and x not in current_context().levels]


def sum_over_examples(xp: Namespace, share: Array, parent: Entry) -> Array:
    """Adds up the share of each example, if the operand was the same for all and their mapping is over."""
    data = share._data if xp.records else share
    for level in finished_levels([data], parent) if type(data) is Batched else ():
        share = xp.sum(xp.run(JOIN, share, level), (0,), False)
    return share
