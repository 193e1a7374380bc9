"""Treats all of a model's weights, or all of their gradients, as one long vector."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import (
    FLOAT64,
    Array,
    DType,
    is_complex,
    real_dtype,
)
from tapegrad.backends.arrays.switch import namespace_of


def flatten(arrays: Sequence[Array]) -> Array:
    """The elements of all the arrays, one array after another. A complex one counts as its two parts."""
    xp = namespace_of(arrays[0])
    parts = [part for x in map(xp.asarray, arrays) for part in ((xp.real(x), xp.imag(x)) if is_complex(x) else (x,))]
    return xp.concatenate([xp.reshape(x, (x.size,)) for x in parts], 0)


def unflatten(vector: Array, originals: Sequence[Array]) -> list[Array]:
    """The parts of a vector, in the shapes and dtypes of the arrays that it was made from."""
    xp, end = namespace_of(vector), 0

    def next_part(like: Array) -> Array:
        nonlocal end
        end += like.size
        part = xp.reshape(xp.getitem(vector, (slice(end - like.size, end),)), like.shape)
        return xp.astype(part if like.shape else xp.getitem(part, ()), real_dtype(like.dtype))

    return [xp.complex(next_part(x), next_part(x)) if is_complex(x) else next_part(x) for x in originals]


def gradients_of(parameters: Iterable[Tensor]) -> dict[Tensor, Array]:
    """The arrays of those gradients that exist. A tied weight counts once."""
    return {x: grad._live()._data for x in parameters if (grad := x.grad) is not None}


def total_norm(arrays: Iterable[Array], order: float = 2.0, dtype: DType | None = None) -> Array:
    """The norm of all their elements together, as float64. Each array's part is computed in `dtype`, or in its own."""
    total = None
    for array in (x for x in arrays if x.size):
        xp, axes = namespace_of(array), tuple(range(array.ndim))
        x = xp.absolute(array) if is_complex(array) else array
        x = xp.astype(x, dtype or x.dtype)
        if order == math.inf:
            part = xp.astype(xp.max(xp.absolute(x), axes, False), FLOAT64)
            total = part if total is None else xp.maximum(total, part)
        else:
            part = xp.astype(xp.sum(x * x if order == 2 else xp.absolute(x) ** order, axes, False), FLOAT64)
            total = part if total is None else total + part
    if total is None:
        return as_tensor(0.0)._live()._data
    return total if order == math.inf else xp.sqrt(total) if order == 2 else total ** (1 / order)
