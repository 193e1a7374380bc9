"""The primitives that only move elements: reshapes, windows, reads and writes.

No rule may ask a question of an unknown length, since its nodes must hold for all of them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tapegrad.autograd.interop.onnx.onnx_nodes import Value
from tapegrad.autograd.interop.onnx.rules.scalar_maths import Rule, is_number, widened
from tapegrad.backends.arrays.dtypes import INT64, Shape
from tapegrad.backends.arrays.namespace import Window
from tapegrad.backends.compiler.ir.graph import INPUT, Type
from tapegrad.backends.compiler.ir.indices import Index, OpenRange, place_of_arrays, range_length, selected_shape
from tapegrad.backends.compiler.ir.lengths import surely_equal

if TYPE_CHECKING:
    from tapegrad.autograd.interop.onnx.translator import Translator

_RANGES = (range, OpenRange)
_BEFORE_THE_START = -(2**63)


def _axes_of(index: Index) -> list[Any]:
    return [item for item in index if item is not None and item is not ...]


def slice_of(xp: Translator, x: Value, parts: dict[int, range | OpenRange]) -> Value:
    """`x` with a range taken from each of some axes."""
    if not parts:
        return x
    ends = []
    for item in parts.values():
        end = item.start + range_length(item) * item.step
        ends.append(xp.integers([end]))
        if item.step < 0:  # a negative end would count from the back
            ends[-1] = xp.where(ends[-1] < 0, _BEFORE_THE_START, ends[-1])
    bounds = xp.integers([x.start for x in parts.values()]), xp("Concat", *ends, axis=0) if ends[1:] else ends[0]
    return xp("Slice", x, *bounds, xp.integers(list(parts)), xp.integers([x.step for x in parts.values()]))


def _is_whole(item: Any, length: int) -> bool:
    return isinstance(item, _RANGES) and surely_equal((item.start, range_length(item), item.step), (0, length, 1))


def _read(xp: Translator, x: Value, shape: Shape, index: Index, arrays: Sequence[Value]) -> Value:
    items = _axes_of(index)
    items += [OpenRange(0, n, 1) for n in shape[len(items) :]]
    x = slice_of(xp, x, {i: y for i, y in enumerate(items) if isinstance(y, _RANGES) and not _is_whole(y, shape[i])})
    for axis, item in reversed(list(enumerate(items))):
        if item is not INPUT and not isinstance(item, _RANGES):
            x = xp("Gather", x, xp.number(items.pop(axis)), axis=axis)

    # An axis for each None. Those of the arrays stay, each in the place of its array.
    kept = [item for item in index if item is None or item is INPUT or isinstance(item, _RANGES)]
    if added := [axis for axis, item in enumerate(kept) if item is None]:
        x = xp.along("Unsqueeze", x, added)
    if not arrays:
        return x
    picked, at = [axis for axis, item in enumerate(kept) if item is INPUT], place_of_arrays(index)
    places = [xp.astype(array, INT64) for array in arrays]
    if picked == [at]:
        return xp("Gather", x, places[0], axis=at)

    others = [axis for axis in range(len(items) + len(added)) if axis not in picked]
    count = max(len(array.shape) for array in arrays)
    joint = selected_shape(shape, index, [array.shape for array in arrays])[at : at + count]
    columns = xp("Concat", *[xp.along("Unsqueeze", xp.broadcast_to(y, joint), [count]) for y in places], axis=count)
    x = xp("GatherND", xp.transpose(x, picked + others), columns)
    return xp.transpose(x, [*range(count, count + at), *range(count), *range(count + at, count + len(others))])


def _getitem(xp: Translator, out: Type, x: Value, *rest: Any) -> Value:
    *arrays, index = rest
    if x.node and x.node.op == "Range" and len(index) == 1 and not arrays and not out.shape:
        return xp.number(index[0])  # this is how the graph makes a number of a length
    return _read(xp, x, x.shape, index, arrays)


def _positions(xp: Translator, shape: Shape) -> Value:
    return xp.reshape(xp.arange(math.prod(shape)), shape)


def _scattered(xp: Translator, x: Value, shape: Shape, positions: Value, values: Value, **reduction: Any) -> Value:
    """`x` with values at some of its `_positions`."""
    dtype, flat = widened(x.dtype), xp.integers([-1])
    parts = [xp("Reshape", y, flat) for y in (xp.astype(x, dtype), positions, xp.astype(values, dtype))]
    return xp.astype(xp.reshape(xp("ScatterElements", *parts, **reduction), shape), x.dtype)


def _filling(x: Value) -> Value | None:
    """The one number that an array is full of, if it is."""
    first = x.node.inputs[0] if x.node and x.node.op == "Expand" else None
    return first if first is not None and is_number(first) else None


def _setitem(xp: Translator, out: Type, x: Value, value: Value, *rest: Any) -> Value:
    *arrays, index = rest
    part = selected_shape(x.shape, index, [array.shape for array in arrays])
    value = value if surely_equal(value.shape, part) else xp.broadcast_to(value, part)
    if arrays or not all(isinstance(y, _RANGES) and y.step == 1 for y in index if y is not ...):
        return _write(xp, x, value, index, arrays)
    items = _axes_of(index)
    before = [item.start for item in items] + [0] * (len(part) - len(items))
    after = [n - start - length for n, start, length in zip(x.shape, before, part)]
    cut = [axis for axis, item in enumerate(items) if not _is_whole(item, x.shape[axis])]
    if not cut:
        return value
    if (fill := _filling(x)) is not None and x.dtype.kind == "f":
        return xp("Pad", value, xp.integers(before + after), fill)
    if cut[1:]:
        return _write(xp, x, value, index, arrays)
    (axis,) = cut
    head, tail = OpenRange(0, before[axis], 1), OpenRange(before[axis] + part[axis], after[axis], 1)
    return xp("Concat", slice_of(xp, x, {axis: head}), value, slice_of(xp, x, {axis: tail}), axis=axis)


def pad_freely(xp: Translator, out: Type, x: Value, shape: Shape, starts: Shape, fill: float) -> Value:
    amounts = [*starts, *[new - old - start for new, old, start in zip(shape, x.shape, starts)]]
    wide = xp.astype(x, widened(x.dtype))
    return xp.astype(xp("Pad", wide, xp.integers(amounts), xp.astype(xp.constant(fill, x.dtype), wide.dtype)), x.dtype)


def _write(xp: Translator, x: Value, value: Value, index: Index, arrays: Sequence[Value], **reduction: str) -> Value:
    is_one_row = len(_axes_of(index)) == len(index) == 1 and not isinstance(index[0], _RANGES)
    if is_one_row and not any(array.shape for array in arrays):
        row = xp.astype(arrays[0], INT64) if arrays else xp.number(index[0])
        return xp("ScatterND", x, xp.reshape(row, (1, 1)), xp.along("Unsqueeze", value, [0]))
    positions = _read(xp, _positions(xp, x.shape), x.shape, index, arrays)
    return _scattered(xp, x, x.shape, positions, value, **reduction)


def _add_at(xp: Translator, out: Type, x: Value, value: Value, *rest: Any) -> Value:
    *arrays, index = rest
    part = selected_shape(x.shape, index, [array.shape for array in arrays])
    if any(array.shape for array in arrays):
        return _write(xp, x, xp.broadcast_to(value, part), index, arrays, reduction="add")
    total = _read(xp, x, x.shape, index, arrays) + value
    total.shape = part
    return _setitem(xp, out, x, total, *rest)


def _windows(xp: Translator, out: Type, x: Value, windows: Sequence[Window]) -> Value:
    ndim = len(out.shape) - len(windows)
    lengths, steps = list(x.shape), []
    for count, (axis, size, step, dilation) in enumerate(windows):
        lengths[axis] = (lengths[axis] - 1 - (size - 1) * dilation) // step + 1
        steps.append(xp.reshape(xp.arange(lengths[axis]) * step, (lengths[axis], 1)) + xp.arange(size) * dilation)
        x = xp("Gather", x, steps[-1], axis=axis)
        x = xp.transpose(x, [*range(axis + 1), *range(axis + 2, ndim + count + 1), axis + 1])
    return x


def _add_windows(xp: Translator, out: Type, values: Value, shape: Shape, windows: Sequence[Window]) -> Value:
    positions = _positions(xp, shape)
    positions.shape = shape
    shown = _windows(xp, Type(values.shape, INT64), positions, windows)
    return _scattered(xp, xp.full(shape, 0, out.dtype), shape, shown, values, reduction="add")


def _concatenate(xp: Translator, out: Type, *rest: Any) -> Value:
    *parts, axis = rest
    parts = [xp.astype(x, out.dtype) for x in parts]
    return xp("Concat", *parts, axis=axis) if parts[1:] else parts[0]


MOVING: dict[str, Rule] = {
    **dict.fromkeys(["asarray", "later"], lambda xp, out, x: x),
    "arange": lambda xp, out, count: xp.arange(count),
    "astype": lambda xp, out, x, dtype: x != 0 if dtype.kind == "b" else xp.astype(x, dtype),
    "reshape": lambda xp, out, x, shape: xp.reshape(x, out.shape),
    "transpose": lambda xp, out, x, axes: xp.transpose(x, axes),
    "broadcast_to": lambda xp, out, x, shape: xp.broadcast_to(x, out.shape),
    "concatenate": _concatenate,
    "windows": _windows,
    "add_windows": _add_windows,
    "getitem": _getitem,
    "setitem": _setitem,
    "add_at": _add_at,
}
