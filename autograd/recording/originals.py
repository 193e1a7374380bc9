"""Which piece of data an operand is, so that a picture can show it once, and as the user gave it.

Work on data alone is not on the tape. Its last few steps wait here, and the next entry that uses data takes them along.
"""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Any
from weakref import ref

from numpy import ndarray

from tapegrad.backends.arrays.dtypes import DType, Shape

if TYPE_CHECKING:
    from tapegrad.autograd.core.tensor import Tensor

Identity = ref[Any]
"""All weak references to a thing are one object. That outlives the thing, and does not keep it alive."""
Step = tuple[Identity, str | None, Any]
"""A result, its op and its largest operand. For a conversion: None, and the original's name, shape, dtype, identity."""
Constant = tuple[int, tuple[str | None, Identity, tuple[Step, ...]], Shape, DType]
"""An operand's position; its name, its identity and the steps before it; its shape; and its dtype."""

_STEPS: deque[Step] = deque(maxlen=32)


def _identity(x: Any) -> Identity:
    """A view is known by the result of the op that made it."""
    return ref(x if x._base is None else x._value)


def note_op(name: str, operand: Tensor, result: Tensor) -> None:
    """For an op that is not recorded."""
    _STEPS.append((ref(result), name, _identity(operand)))


def converted_from(original: Tensor | ndarray, tensor: Tensor) -> Tensor:
    """Notes that the library made `tensor` as a copy of `original`, perhaps in another dtype or shape. Returns it."""
    name, identity = (None, ref(original)) if isinstance(original, ndarray) else (original.name, _identity(original))
    _STEPS.append((_identity(tensor), None, (name, original.shape, original.dtype, identity)))
    return tensor


def as_constant(place: int, operand: Tensor) -> Constant:
    data, steps = operand._data, tuple(_STEPS) if _STEPS else ()
    if steps:
        _STEPS.clear()
    return place, (getattr(operand, "_name", None), _identity(operand), steps), data.shape, data.dtype
