"""Works an index out as strides and offsets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tapegrad.backends.arrays.dtypes import INT64, Array
from tapegrad.backends.arrays.namespace import OUT_OF_BOUNDS
from tapegrad.backends.compiler.ir.graph import INPUT
from tapegrad.backends.compiler.ir.indices import Index, OpenRange, place_of_arrays, range_length, selected_shape
from tapegrad.backends.compiler.ir.nodes import Strided, uniform_value
from tapegrad.backends.compiler.lowering.walker import Walker


def locate(walker: Walker, source: Strided, index: Index, arrays: Sequence[Strided]) -> tuple[Strided, Strided | None]:
    """Where `source[index]` lies: a view, and offsets of its shape to add if the index holds arrays."""
    builder, shape = walker.builder, selected_shape(source.shape, index, [x.shape for x in arrays])
    strides: list[int] = []
    start, offsets, axis, unread = source.offset, None, 0, iter(arrays)
    for item in index:
        if item is None:
            strides.append(0)
        elif item is not ...:
            stride = source.strides[axis]
            if isinstance(item, (range, OpenRange)):
                strides.append(stride * item.step if range_length(item) > 1 else 0)
                start += stride * item.start
            elif item is INPUT:
                places, length = next(unread), source.shape[axis]
                term = walker.expand(_offsets, [places], axis, length, stride, _is_inside(places, length))
                offsets = term if offsets is None else builder.map("add", [offsets, term], INT64)
            else:
                start += stride * item
            axis += 1
    strides += source.strides[axis:]

    if 0 in shape:
        return builder.full(shape, 0, source.dtype), None
    if offsets is not None:
        at, count = place_of_arrays(index), len(offsets.shape)
        offsets = builder.reshape(offsets, offsets.shape + (1,) * (len(strides) - at)).broadcast(shape)
        strides[at:at] = [0] * count
    return Strided(source.node, shape, tuple(strides), start), offsets


class _OutOfBounds(NamedTuple):
    """A message that is put together when it is needed, since the length may be unknown until then."""

    axis: int
    length: int

    def format(self, index: int) -> str:
        return OUT_OF_BOUNDS.format(index, *self)

    def __repr__(self) -> str:
        return repr(OUT_OF_BOUNDS.format("{}", self.axis, repr(self.length)))


def _is_inside(places: Strided, length: int) -> bool:
    """Whether it is a table of constants that need neither a check nor counting from the end."""
    node = places.node
    is_table = node.op == "constant" and uniform_value(places) is None and type(length) is int
    return is_table and bool(0 <= node.detail.min() <= node.detail.max() < length)


def _offsets(xp: Any, places: Array, axis: int, length: int, stride: int, is_inside: bool) -> Array:
    if is_inside:
        return xp.astype(places, INT64) * stride
    checked = xp.check_range(xp.astype(places, INT64), -length, length - 1, _OutOfBounds(axis, length))
    return xp.where(checked < 0, checked + length, checked) * stride
