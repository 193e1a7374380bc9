"""Reductions, running totals, sorts and products."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.interop.onnx.onnx_nodes import Value
from tapegrad.autograd.interop.onnx.rules.control_nodes import repeat
from tapegrad.autograd.interop.onnx.rules.scalar_maths import Rule, widened
from tapegrad.backends.arrays.dtypes import BOOL, INT64, UINT64, Shape
from tapegrad.backends.compiler.ir.graph import Type

if TYPE_CHECKING:
    from tapegrad.autograd.interop.onnx.translator import Translator

_INT32 = np.dtype("int32")


def _in_order(xp: Translator, x: Value) -> Value:
    """Numbers that runtimes can compare, and that are ordered as these are."""
    if x.dtype == UINT64:
        return xp.astype(x + 2**63, INT64)
    return xp.astype(x, _INT32 if x.dtype.itemsize < 4 else widened(x.dtype))


def any_along(xp: Translator, flags: Value, axes: Sequence[int] | None = None, keepdims: bool = False) -> Value:
    """With no axes, it looks at all elements."""
    ones = xp.astype(flags, _INT32)
    if axes is None:
        return xp("ReduceMax", ones, keepdims=0) > 0
    return xp.along("ReduceMax", ones, axes, keepdims=int(keepdims)) > 0


def _sum(xp: Translator, out: Type, x: Value, axes: Shape, keepdims: bool) -> Value:
    """ONNX Runtime adds integers as floats, which round. So the two halves of a long one are added apart."""
    if not axes:
        return xp.astype(x, out.dtype)
    total, wide = functools.partial(xp.along, "ReduceSum", axes=axes, keepdims=int(keepdims)), widened(out.dtype)
    if x.dtype.kind == "f" or x.dtype.itemsize < 8:
        return xp.astype(total(xp.astype(x, wide)), out.dtype)
    high = xp("Div", x := xp.astype(x, wide), xp.number(2**32))
    return xp.astype(total(high) * 2**32 + total(x - high * 2**32), out.dtype)


def _prod(xp: Translator, out: Type, x: Value, axes: Shape, keepdims: bool) -> Value:
    """ONNX Runtime's ReduceProd multiplies integers as floats, so integers take a loop."""
    if x.dtype.kind == "f" and axes:
        return xp.along("ReduceProd", x, axes, keepdims=int(keepdims))
    count, kept = math.prod([x.shape[i] for i in axes]), [i for i in range(len(x.shape)) if i not in axes]
    rows = xp.reshape(xp.transpose(xp.astype(x, out.dtype), [*axes, *kept]), (count, *out.shape))
    return repeat(xp, count, [xp.full(out.shape, 1, out.dtype)], lambda i, total: [total * xp("Gather", rows, i)])[0]


def _extreme(op: str, xp: Translator, out: Type, x: Value, axes: Shape, keepdims: bool) -> Value:
    if not axes:
        return x
    extreme = xp.astype(xp.along(op, _in_order(xp, x), axes, keepdims=int(keepdims)), x.dtype)
    if x.dtype.kind == "f":  # a runtime may skip a NaN. Only that makes a sum of sizes NaN.
        sizes = xp.along("ReduceL1", x, axes, keepdims=int(keepdims))
        return xp.where(sizes != sizes, sizes, extreme)
    return extreme + 2**63 if x.dtype == UINT64 else extreme


def _place_of_extreme(op: str, xp: Translator, out: Type, x: Value, axis: int) -> Value:
    keys = _in_order(xp, x)
    if keys.dtype == INT64 and xp.opset < 13:
        keys = xp.astype(keys, np.dtype(float))
    place = xp(op, keys, axis=axis, keepdims=0)
    if x.dtype.kind != "f":
        return place
    first_nan = xp("ArgMax", xp.astype(x != x, _INT32), axis=axis, keepdims=0)
    return xp.where(any_along(xp, x != x, [axis]), first_nan, place)


def _argsort(xp: Translator, out: Type, x: Value, axis: int) -> Value:
    """TopK keeps equal elements in their order, as a stable sort does. A second sort moves the NaNs to the end."""

    def order_of(keys: Value) -> Value:
        count = xp.integers([out.shape[axis]])
        return xp.several("TopK", [keys, count], [keys.dtype, INT64], axis=axis, largest=0)[1]

    if x.dtype.kind != "f":
        return order_of(_in_order(xp, x))
    order = order_of(xp.where(x != x, math.inf, x))
    is_nan = xp("GatherElements", xp.astype(x != x, INT64), order, axis=axis)
    return xp("GatherElements", order, order_of(is_nan), axis=axis)


def _cumsum(xp: Translator, out: Type, x: Value, axis: int) -> Value:
    return xp.astype(xp("CumSum", xp.astype(x, widened(out.dtype)), xp.number(axis)), out.dtype)


def _running(xp: Translator, out: Type, axis: int, first: float, step: Any) -> Value:
    """The stack of `total = step(total, position)`, along an axis."""
    start = xp.full((*out.shape[:axis], *out.shape[axis + 1 :]), first, out.dtype)
    _, stack = repeat(xp, out.shape[axis], [start], lambda position, total: [step(total, position)] * 2)
    return xp.transpose(stack, [*range(1, axis + 1), 0, *range(axis + 1, len(out.shape))])


def _cumprod(xp: Translator, out: Type, x: Value, axis: int) -> Value:
    x = xp.astype(x, out.dtype)
    return _running(xp, out, axis, 1, lambda total, position: total * xp("Gather", x, position, axis=axis))


def _horner(xp: Translator, out: Type, terms: Value, factors: Value, axis: int) -> Value:
    def step(total: Value, position: Value) -> Value:
        carried = xp.where(position > 0, xp("Gather", factors, position - 1, axis=axis) * total, 0)
        return xp("Gather", terms, position, axis=axis) + carried

    return _running(xp, out, axis, 0, step)


def _matmul(xp: Translator, out: Type, a: Value, b: Value) -> Value:
    if any(type(n) is int and not n for n in a.shape):
        return xp.full(out.shape, 0, out.dtype)
    product = xp("MatMul", xp.astype(a, widened(out.dtype)), xp.astype(b, widened(out.dtype)))
    return product != 0 if out.dtype == BOOL else xp.astype(product, out.dtype)


ALONG_AXES: dict[str, Rule] = {
    "sum": _sum,
    "prod": _prod,
    "max": functools.partial(_extreme, "ReduceMax"),
    "min": functools.partial(_extreme, "ReduceMin"),
    "argmax": functools.partial(_place_of_extreme, "ArgMax"),
    "argmin": functools.partial(_place_of_extreme, "ArgMin"),
    "argsort": _argsort,
    "cumsum": _cumsum,
    "cumprod": _cumprod,
    "horner": _horner,
    "matmul": _matmul,
}
