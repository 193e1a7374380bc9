"""Gradient clipping, and all of a model's arrays as one vector."""

from __future__ import annotations

import itertools
import math
import sys
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import FLOAT64, Array, DType
from tapegrad.backends.arrays.switch import namespace_of

__all__ = ["clip_grad_norm_", "clip_grad_value_"]

AVERAGES: weakref.WeakSet[Any] = weakref.WeakSet()
"""Those that `data_parallel` has set up. Clipping must see the whole batch's gradient, not one rank's."""


def flatten(arrays: Sequence[Array]) -> Array:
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


def check_finite(x: Array, message: str) -> None:
    """Raises with `message` unless a float64 is finite. A compiled function then writes no state."""
    namespace_of(x).check_range(x, -sys.float_info.max, sys.float_info.max, message)


def limit_norm(grads: dict[Tensor, Array], norm: Array, max_norm: float) -> None:
    """Scales the gradients, whose norm is `norm`, down to `max_norm`."""
    xp = namespace_of(norm)
    factor = xp.minimum(max_norm / (norm + 1e-6), 1.0)
    for x, grad in grads.items():
        x.grad = wrap(grad * xp.astype(factor, grad.dtype))


def _to_clip(caller: str, parameters: Tensor | Iterable[Tensor], limit: float) -> dict[Tensor, Array]:
    is_many = isinstance(parameters, Iterable) and not isinstance(parameters, Tensor)
    tensors: list[Any] = list(parameters) if is_many else [parameters]
    if not tensors or not all(isinstance(x, Tensor) for x in tensors):
        raise TypeError(f"{caller}: expected one tensor or more; pass model.parameters(), called anew each time")
    if not limit >= 0:
        raise ValueError(f"{caller}: the limit must be 0 or more, but got {limit}")
    for average in AVERAGES:
        if not set(tensors).isdisjoint(average.parameters()):
            average()
    return gradients_of(tensors)


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Tensor:
    """Scales the gradients so that their joint norm is at most `max_norm`. Returns the norm that they had.

    >>> w = nn.Parameter([0.0, 0.0]); w.grad = [30.0, 40.0]
    >>> nn.utils.clip_grad_norm_([w], 5.0).item(), w.grad.numpy().round(3)
    (50.0, array([3., 4.]))
    """
    if not float(norm_type) > 0:
        raise ValueError(f"clip_grad_norm_: norm_type must be above 0, or inf, but got {norm_type}")
    grads = _to_clip("clip_grad_norm_", parameters, max_norm)
    norm = total_norm(grads.values(), float(norm_type), FLOAT64)  # an exploding float32's square would overflow
    if error_if_nonfinite:
        check_finite(norm, "clip_grad_norm_: the gradients' norm is {}, so they cannot be clipped; lower the rate")
    limit_norm(grads, norm, max_norm)
    return wrap(namespace_of(norm).astype(norm, max((x.dtype for x in grads), default=FLOAT64)))


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limits each element of the gradients to ±`clip_value`.

    >>> w = nn.Parameter([0.0, 0.0]); w.grad = [-30.0, 0.5]
    >>> nn.utils.clip_grad_value_([w], 1.0); w.grad
    Tensor([-1. ,  0.5])
    """
    for x, grad in _to_clip("clip_grad_value_", parameters, clip_value).items():
        x.grad = wrap(grad).clip(-clip_value, clip_value)
