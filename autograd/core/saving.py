"""What an entry keeps for the backward pass: the arrays that its rules will read, and no others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import ref

from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.core.op import OUT, Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.recording.originals import note_constant
from tapegrad.backends.arrays.compaction import compact


def drop_unread(
    op: Op, arguments: Sequence[Any], parents: Sequence[Entry | None], args: list[Any], entry: Entry, result: Tensor
) -> None:
    """Takes the other arrays out of a new entry. Scalars stay, since they cost nothing and a picture shows them.

    An operand's entry takes the place of its array, and still has its shape and dtype.
    """
    read: tuple[int, ...] = ()
    for i in op.places:
        if parents[i]:
            read += op.reads[i]
    for i in op.places:
        if args[i] is not arguments[i]:  # it came out of a tensor
            if not parents[i]:
                note_constant(entry, i, arguments[i])
            if args[i].ndim:
                if i not in read:
                    args[i] = parents[i]
                else:
                    entry.holds_arrays = True
                    if arguments[i]._base is not None:  # or a saved row would keep its whole array alive
                        args[i] = compact(args[i])
    entry.args = args
    if entry.shape or op.results:
        entry.tensor = ref(result)
        if OUT in read:
            entry.holds_arrays = True
        else:
            entry.out = None
