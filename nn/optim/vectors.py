"""Treats all of a model's weights, or all of their gradients, as one long vector."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import FLOAT64, Array, DType
from tapegrad.backends.arrays.switch import namespace_of


def flatten(arrays: Sequence[Array]) -> Array:
    """The elements of all the arrays, one array after another."""
    xp = namespace_of(arrays[0])
    return xp.concatenate([xp.reshape(xp.asarray(x), (x.size,)) for x in arrays], 0)


def unflatten(vector: Array, originals: Sequence[Array]) -> list[Array]:
    """The parts of a vector, in the shapes and dtypes of the arrays that it was made from."""
    xp, ends = namespace_of(vector), itertools.accumulate(x.size for x in originals)
    parts = [xp.reshape(xp.getitem(vector, (slice(end - x.size, end),)), x.shape) for x, end in zip(originals, ends)]
    return [xp.astype(part if x.shape else xp.getitem(part, ()), x.dtype) for part, x in zip(parts, originals)]


def gradients_of(parameters: Iterable[Tensor]) -> dict[Tensor, Array]:
    """The arrays of those gradients that exist. A tied weight counts once."""
    return {x: grad._live()._data for x in parameters if (grad := x.grad) is not None}


def total_norm(arrays: Iterable[Array], order: float = 2.0, dtype: DType | None = None) -> Array:
    """The norm of all their elements together, as float64. Each array's part is computed in `dtype`, or in its own."""
    total = None
    for array in (x for x in arrays if x.size):
        xp, axes = namespace_of(array), tuple(range(array.ndim))
        x = xp.astype(array, dtype or array.dtype)
        if order == math.inf:
            part = xp.astype(xp.max(xp.absolute(x), axes, False), FLOAT64)
            total = part if total is None else xp.maximum(total, part)
        else:
            part = xp.astype(xp.sum(x * x if order == 2 else xp.absolute(x) ** order, axes, False), FLOAT64)
            total = part if total is None else total + part
    if total is None:
        return as_tensor(0.0)._live()._data
    return total if order == math.inf else xp.sqrt(total) if order == 2 else total ** (1 / order)
