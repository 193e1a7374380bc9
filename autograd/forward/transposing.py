"""The tangent of any op, from its gradient rules alone.

The rules compute Jᵀu, where J is the op's Jacobian and u the gradient of its result. That is linear in u. So if they
are recorded, a backward pass through just them, from the seed v, gives Jv.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from tapegrad.autograd.control.inner_tape import pulled_back
from tapegrad.autograd.core.context import RECORDING, attaching, current_context
from tapegrad.autograd.core.entry import Entry, history, next_number
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.recording.attachments import levels_of
from tapegrad.autograd.recording.higher_order import TensorNamespace
from tapegrad.autograd.recording.joint import JointOp
from tapegrad.autograd.recording.masks import Partial, add_share
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.backends.arrays.batches import Level, levels_in
from tapegrad.backends.arrays.dtypes import Array

Tangent = Any
"""An array, or a tensor if the sweep records. In a `Partial`, it has a mask of the elements that move, which need only
broadcast to its shape. None stands for zeros."""


def split(tangent: Tangent) -> tuple[Any, Array]:
    """The value and the mask."""
    return (tangent.value, tangent.selected) if type(tangent) is Partial else (tangent, None)


def masked(value: Any, mask: Array) -> Tangent:
    return value if mask is None else Partial(value, mask)


def arrays_in(tangents: Iterable[Tangent]) -> list[Array]:
    arrays = []
    for tangent in tangents:
        for x in split(tangent) if type(tangent) is Partial else (tangent,):
            if x is not None:
                arrays.append(x._data if isinstance(x, Tensor) else x)
    return arrays


def keeping_apart(entries: Iterable[Entry], tangents: Iterable[Tangent], *more: Level) -> AbstractContextManager[None]:
    """A block in which the mappings of these batches are under way, even if `vmap` has returned."""
    found = [*(level for entry in entries for level in levels_of(entry)), *levels_in(arrays_in(tangents)), *more]
    return attaching(levels={level: [] for level in found} | dict(current_context().levels))


def transposed(plain: Any, entry: Entry, given: Sequence[Tangent], results: Mapping[int, Entry]) -> dict[int, Tangent]:
    """The tangents of these `results` of an entry, by their places, from those of its operands."""
    moving, since = [i for i, x in enumerate(given) if x is not None], next_number()
    with keeping_apart([entry, *results.values()], given):
        with Setting(RECORDING, True):
            unknown = {place: wrap(plain.full(x.shape, 0, x.dtype)).requires_grad_() for place, x in results.items()}
            shares = _shares(TensorNamespace.over(plain), entry, unknown, moving)
        seeds = []
        for i, share in shares.items():
            value, mask = split(given[i])
            seed = masked(value, None if mask is None else plain.broadcast_to(mask, value.shape))
            seeds.append((split(share)[0]._live()._entry, seed))
        starts: list[Any] = [x._entry for x in unknown.values()]
        between = history(filter(None, (end for end, _ in seeds)), since)
        return dict(zip(results, pulled_back(seeds, starts, between)))


def _shares(xp: TensorNamespace, entry: Entry, unknown: dict[int, Tensor], moving: list[int]) -> dict[int, Any]:
    op: Any = entry.op
    gradient = tuple(map(unknown.get, range(len(op.results)))) if op.results else unknown[0]
    if isinstance(op, JointOp):
        return op.shares(entry, gradient, moving, lambda place: None)
    out, args = xp.recall(entry)
    parents: Sequence[Any] = entry.parents
    shares = {i: op.rules[i](xp, gradient, out, *args) for i in moving}
    return {i: add_share(xp, None, False, share, parents[i], parents[i].dtype) for i, share in shares.items()}
