"""The distance of each of some points from each of some others.

Eager code gets Euclidean ones from an op of their own, which never stores all the differences.
Its points lie in (stack, coordinates, m, 1) and (stack, coordinates, 1, n), and the distances in (stack, 1, m, n).
In that form eager code compiles one kernel for all numbers of points.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.dispersion import safe_to_square
from tapegrad.autograd.ops.linalg.norms import vector_norm
from tapegrad.autograd.ops.shapes import broadcast_to, reshaped
from tapegrad.autograd.ops.squares import root_share
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.compiler.ir.lengths import broadcast_shapes
from tapegrad.backends.eager.thresholds import Fusion

_LEAST_FUSED = 8192  # differences


def _distances(xp: Any, a: Array, b: Array) -> Array:
    differences = a - b
    return xp.sqrt(xp.sum(differences * differences, (1,), True))


def _shares(xp: Any, g: Array, out: Array, a: Array, b: Array) -> Array:
    return root_share(xp, g, out, a - b, "distances", (a, b))


DISTANCES = Op(
    "distances",
    _distances,
    [
        lambda xp, g, out, a, b: xp.sum(_shares(xp, g, out, a, b), (3,), True),
        lambda xp, g, out, a, b: -xp.sum(_shares(xp, g, out, a, b), (2,), True),
    ],
    ["out a b"] * 2,
    fusion=Fusion.WINDOWS,
)


def _is_ordinary(x: Tensor) -> bool:
    """Whether it has real points on the CPU, whose differences can be squared as they are."""
    if type(x._data) is not np.ndarray or x.dtype.kind != "f" or x.ndim < 2:
        return False
    sizes, limit = np.abs(x._data), safe_to_square(x.dtype)
    return bool((((sizes > 1 / limit) & (sizes < limit)) | (sizes == 0)).all())


def distances(a: Tensor, b: Tensor, p: float) -> Tensor:
    """From (..., m, d) and (..., n, d), the (..., m, n) distances in the `p`-norm."""
    is_fit = not current_trace() and p == 2 and a.dtype == b.dtype and a.shape[-1:] == b.shape[-1:]
    if not (is_fit and a.size * math.prod(b.shape[:-1]) >= _LEAST_FUSED and _is_ordinary(a) and _is_ordinary(b)):
        return vector_norm(a[..., :, None, :] - b[..., None, :, :], axis=-1, ord=p)
    stack = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    (m, width), n, count = a.shape[-2:], b.shape[-2], math.prod(stack)
    a, b = (broadcast_to(x, (*stack, *x.shape[-2:])).mT.flatten() for x in (a, b))
    found = apply(DISTANCES, reshaped(a, (count, width, m, 1)), reshaped(b, (count, width, 1, n)))
    return reshaped(found, (*stack, m, n))
