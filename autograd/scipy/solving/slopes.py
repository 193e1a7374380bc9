"""The Jacobian of a user's function, whether or not that takes recorded tensors."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tapegrad.autograd.control.counted import scan
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.arithmetic import maximum
from tapegrad.autograd.ops.diagonals import diag
from tapegrad.autograd.ops.logic import isfinite, where
from tapegrad.autograd.recording.grad_modes import enable_grad
from tapegrad.autograd.transforms.differentiation import stop_gradient

Map = Callable[[Tensor], Tensor]
"""A function from one real vector to another."""


def is_opaque(function: Callable[..., Tensor], *args: Tensor) -> bool:
    """Whether it refuses recorded tensors, as it does if it hands them to one of SciPy's functions."""
    try:
        with enable_grad():
            function(*(stop_gradient(x).requires_grad_() for x in args))
    except TypeError:
        return True
    return False


def nudges_for(x: Tensor) -> Tensor:
    """A step for each element, at which a difference loses as much to rounding as to curvature."""
    size = abs(stop_gradient(x))
    return float(np.finfo(x.dtype).eps) ** 0.5 * maximum(size, where(size.max() == 0, 1.0, 1e-3 * size.max()))


def by_differences(function: Map, x: Tensor, value: Tensor) -> Tensor:
    """The Jacobian at `x`, where the function has this value."""
    nudges = nudges_for(x)
    _, rows = scan(lambda _, nudge: (None, function(x + nudge) - value), None, diag(nudges))
    return rows.T / nudges


def finite_part(slopes: Tensor) -> Tensor:
    """A root has an infinite slope at 0. A step that leaves that out is less accurate, which the solver will notice."""
    return where(isfinite(slopes), slopes, 0)
