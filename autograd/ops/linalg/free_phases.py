"""A complex eigenvector stays one if it is multiplied by a number of size 1, so its *phase* is arbitrary.

The rules of `eigh` and `svd` hold that phase still, which is right for any loss that does not depend on it. To notice a
loss that does, the vectors are multiplied by ones whose rule gives NaN if turning a column of them would change it.
"""

from __future__ import annotations

import itertools
import math

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.linalg.matrices import any_along, frozen, largest_along
from tapegrad.autograd.ops.linalg.unknown import epsilon
from tapegrad.autograd.recording.operands import needs_gradient
from tapegrad.backends.arrays.dtypes import Array, Shape, is_complex
from tapegrad.backends.arrays.namespace import Namespace


def _rule(xp: Namespace, g: Array, out: Array, a: Array, shape: Shape) -> Array:
    g, rows = frozen(xp, g), (g.ndim - 2,)
    noise = math.sqrt(epsilon(g.dtype)) * largest_along(xp, xp.sum(xp.absolute(g), rows, True), -1)
    depends = any_along(xp, xp.absolute(xp.sum(xp.imag(g), rows, True)) > noise, -1)
    return xp.broadcast_to(xp.where(depends, complex(math.nan, math.nan), xp.full((), 0, g.dtype)), a.shape)


def _ones(xp: Namespace, a: Array, shape: Shape) -> Array:
    """An array of ones. It is computed from `a`, so that under `vmap` each example has its own."""
    corner = xp.getitem(a, (..., slice(1), slice(1)))
    return xp.broadcast_to(xp.where(corner == corner, 1, corner), shape)


_PHASES = Op("phases", _ones, [_rule])
takes_complex(_PHASES)


def with_free_phases(a: Tensor, *bases: Tensor) -> tuple[Tensor, ...]:
    """The same vectors of `a`, as columns. Those at one place in each of the `bases` share their phase."""
    if not is_complex(a) or not needs_gradient(a) or not a.size:
        return bases
    ends = list(itertools.accumulate([x.shape[-2] for x in bases], initial=0))
    ones = apply(_PHASES, a, (*a.shape[:-2], ends[-1], bases[0].shape[-1]))
    return tuple([x * ones[..., start:stop, :] for x, (start, stop) in zip(bases, itertools.pairwise(ends))])
