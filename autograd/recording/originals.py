"""Which piece of data an operand is, so that a picture can show it once, and as the user gave it.

Work on data alone is not on the tape. So its result remembers the last few steps that led to it, as its `_origin`, and
an entry that uses the result takes them along.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any
from weakref import ref

from numpy import ndarray

from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.recording.keepsakes import ALLOWANCE, copy_if_allowed
from tapegrad.backends.arrays.dtypes import Array, DType, Shape

Identity = ref[Any]
"""All weak references to a thing are one object. That outlives the thing, and does not keep it alive."""
Origin = tuple[str | tuple[str | None, Shape, DType], Identity, "Origin | None", int]
"""A step, the identity of what it started from, the origin of that, and how many steps these are in all.

The step is an op's name, which starts from the largest operand. For a conversion it is the original's name, shape and
dtype.
"""
Constant = tuple[int, str | None, Shape, DType, Identity, Origin | None, Array | None]
"""An operand that has no entry: its place, name, shape, dtype, identity and origin, and perhaps a copy of it."""

_MOST_STEPS = 32


def _holder(x: Any) -> Tensor:
    """A view is known by the result of the op that made it."""
    return x if x._base is None else x._value


def _step(step: Any, source: Tensor) -> Origin:
    source = _holder(source)
    earlier = source._origin
    if earlier is None or earlier[3] == _MOST_STEPS:
        return step, ref(source), None, 1
    return step, ref(source), earlier, earlier[3] + 1


def computed_from(op: Op, arguments: Sequence[Any], args: Sequence[Any], result: Tensor) -> Tensor:
    """Notes that an op made `result` from data alone. Returns it."""
    size, largest = 1.0, None
    for i in op.places:
        if args[i] is not arguments[i]:
            count = n if type(n := args[i].size) is int else math.inf  # `jit` may not know it yet
            size, largest = (count, arguments[i]) if count > size else (size, largest)
    if largest is not None:
        result._origin = _step(op.name, largest)
    return result


def converted_from(original: Tensor | ndarray, tensor: Tensor) -> Tensor:
    """Notes that the library made `tensor` as a copy of `original`, perhaps in another dtype or shape. Returns it."""
    if isinstance(original, ndarray):
        tensor._origin = (None, original.shape, original.dtype), ref(original), None, 1
    elif original._entry is None:
        data = original._data
        _holder(tensor)._origin = _step((original._name, data.shape, data.dtype), original)
    return tensor


def note_constant(entry: Entry, place: int, operand: Tensor) -> None:
    """Notes on an entry what a picture needs of an operand that has none.

    A scalar with no name needs nothing, since its value stays on the tape.
    """
    holder = _holder(operand)
    data = holder._data
    if data.ndim or operand._name is not None:
        copy = copy_if_allowed(data) if ALLOWANCE.nbytes else None
        constant = place, operand._name, data.shape, data.dtype, ref(holder), holder._origin, copy
        if entry.constants is None:
            entry.constants = [constant]
        else:
            entry.constants.append(constant)
