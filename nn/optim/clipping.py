"""Gradient clipping, by the norm of all gradients together or element by element."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterable
from typing import Any

from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.jit.watch import asked_again, guards_itself
from tapegrad.autograd.ops.complex_parts import from_parts
from tapegrad.backends.arrays.dtypes import FLOAT64, Array, is_complex, real_dtype
from tapegrad.backends.arrays.switch import namespace_of
from tapegrad.nn.optim.vectors import gradients_of, total_norm

AVERAGES: weakref.WeakSet[Any] = weakref.WeakSet()
"""The objects that average gradients for `data_parallel`. Clipping calls them first, to see the whole batch's."""


def check_finite(x: Array, message: str) -> None:
    """Raises with `message` unless a float64 is finite. A compiled function then writes no state."""
    namespace_of(x).check_range(x, -sys.float_info.max, sys.float_info.max, message)


def limit_norm(grads: dict[Tensor, Array], norm: Array, max_norm: float) -> None:
    """Scales the gradients, whose norm is `norm`, down to `max_norm`."""
    xp = namespace_of(norm)
    factor = xp.minimum(max_norm / (norm + 1e-6), 1.0)
    for x, grad in grads.items():
        x.grad = wrap(grad * xp.astype(factor, grad.dtype))


@asked_again
def _has_any(averages: weakref.WeakSet[Any]) -> bool:
    return len(averages) > 0


@guards_itself
def _average_first(tensors: list[Tensor]) -> None:
    for average in AVERAGES:
        if not set(tensors).isdisjoint(average.parameters()):
            average()


def _to_clip(caller: str, parameters: Tensor | Iterable[Tensor], limit: float) -> dict[Tensor, Array]:
    is_many = isinstance(parameters, Iterable) and not isinstance(parameters, Tensor)
    tensors: list[Any] = list(parameters) if is_many else [parameters]
    if not tensors or not all(isinstance(x, Tensor) for x in tensors):
        raise TypeError(f"{caller}: expected one tensor or more; pass model.parameters(), called anew each time")
    if not limit >= 0:
        raise ValueError(f"{caller}: the limit must be 0 or more, but got {limit}")
    if _has_any(AVERAGES):
        _average_first(tensors)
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
    return wrap(namespace_of(norm).astype(norm, max((real_dtype(x.dtype) for x in grads), default=FLOAT64)))


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limits each element of the gradients to ±`clip_value`, or each part of a complex one.

    >>> w = nn.Parameter([0.0, 0.0]); w.grad = [-30.0, 0.5]
    >>> nn.utils.clip_grad_value_([w], 1.0); w.grad
    Tensor([-1. ,  0.5])
    """
    for x, grad in _to_clip("clip_grad_value_", parameters, clip_value).items():
        parts = (wrap(grad).real, wrap(grad).imag) if is_complex(grad) else (wrap(grad),)
        clipped = [part.clip(-clip_value, clip_value) for part in parts]
        x.grad = from_parts(*clipped) if is_complex(grad) else clipped[0]
