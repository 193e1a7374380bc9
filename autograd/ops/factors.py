"""The product of elements. Its gradient divides by nothing, so it is exact at zeros too."""

from __future__ import annotations

from tapegrad.autograd.core.op import define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Axis, DTypeLike
from tapegrad.autograd.ops.casting import cast
from tapegrad.autograd.ops.complex_forms import holomorphic
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.ops.reductions import apply_reduction, count_of, masked
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import Array, Shape
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.eager.dispatch import fused

_LEAST_FUSED = 128  # elements


def product_of_others(xp: Namespace, x: Array) -> Array:
    """For each element, the product of the others along the last axis. Dividing would fail at a 0."""
    *outer, length = x.shape
    if length <= 1:
        return xp.full(x.shape, 1, x.dtype)
    if length == 2:
        return xp.getitem(x, (..., slice(None, None, -1)))
    if length % 2:
        x = xp.concatenate([x, xp.full((*outer, 1), 1, x.dtype)], x.ndim - 1)
    front, back = (xp.getitem(x, (..., half)) for half in (slice(x.shape[-1] // 2), slice(x.shape[-1] // 2, None)))
    rest = product_of_others(xp, front * back)
    return xp.getitem(xp.concatenate([rest * back, rest * front], x.ndim - 1), (..., slice(length)))


def _to_rows(xp: Namespace, rows: Array, g: Array) -> Array:
    return g * product_of_others(xp, rows)


def _to_factors(xp: Namespace, g: Array, out: Array, x: Array, axes: Shape, keepdims: bool) -> Array:
    order = (*(axis for axis in range(x.ndim) if axis not in axes), *axes)
    moved = xp.transpose(x, order)
    outer = moved.shape[: x.ndim - len(axes)]
    args = xp.reshape(moved, (*outer, count_of(x, axes))), xp.reshape(g, (*outer, 1))
    shares = fused(_to_rows, args, 1) if xp is NUMPY and x.size >= _LEAST_FUSED else _to_rows(xp, *args)
    return xp.transpose(xp.reshape(shares, moved.shape), tuple(map(order.index, range(x.ndim))))


PROD = define("prod", lambda xp, *args: xp.prod(*args), [_to_factors], ["x"])
holomorphic(PROD)


@function
def prod(
    x: ArrayLike,
    axis: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The product along `axis`, or of all elements. The arguments are those of `sum`."""
    total = apply_reduction(PROD, masked(x, dtype, where, 1), axis, keepdims)
    return cast(total if initial is None else total * as_tensor(initial, total.dtype), dtype)
