"""Running sums and products."""

from __future__ import annotations

from typing import Any, SupportsIndex

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike
from tapegrad.autograd.ops.casting import cast
from tapegrad.autograd.ops.complex_forms import holomorphic, takes_complex
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.ops.settings import as_axis
from tapegrad.autograd.ops.shapes import along
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace


def _cumsum_rule(xp: Namespace, g: Array, out: Array, x: Array, axis: int) -> Array:
    backwards = along(axis, slice(None, None, -1))
    return xp.getitem(xp.cumsum(xp.getitem(g, backwards), axis), backwards)


def _cumprod_rule(xp: Namespace, g: Array, out: Array, x: Array, axis: int) -> Array:
    """Dividing by x would fail at a 0. The share is out[i - 1] * total[i], where
    total[i] = g[i] + x[i + 1] * total[i + 1].
    """
    if x.shape[axis] < 2:
        return g
    backwards = along(axis, slice(None, None, -1))
    totals = xp.horner(xp.getitem(g, backwards), xp.getitem(x, backwards), axis)
    return xp.shifted(out, axis, 1, 1) * xp.getitem(totals, backwards)


CUMSUM = define("cumsum", lambda xp, x, axis: xp.cumsum(x, axis), [_cumsum_rule])
CUMPROD = define("cumprod", lambda xp, x, axis: xp.cumprod(x, axis), [_cumprod_rule], ["out x"])
takes_complex(CUMSUM)
holomorphic(CUMPROD)


def _scan(op: Op, x: Any, axis: SupportsIndex | None, dtype: DTypeLike | None) -> Tensor:
    x = cast(as_tensor(x), dtype)
    if axis is None or not x.ndim:
        x, axis = x.flatten(), axis or 0
    return cast(apply(op, x, as_axis(op.name, axis, x.ndim)), dtype)


@function
def cumsum(x: ArrayLike, axis: SupportsIndex | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running sum along an axis, or of the flattened tensor.

    >>> tg.cumsum([1, 2, 3])
    Tensor([1, 3, 6])
    """
    return _scan(CUMSUM, x, axis, dtype)


@function
def cumprod(x: ArrayLike, axis: SupportsIndex | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running product along an axis, or of the flattened tensor. Its gradient is exact at zeros too."""
    return _scan(CUMPROD, x, axis, dtype)
