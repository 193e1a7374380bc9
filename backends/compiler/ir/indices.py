"""NumPy's rules for the shape of `x[index]`, and the one form in which the graph holds an index."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.arrays.namespace import OUT_OF_BOUNDS
from tapegrad.backends.compiler.ir.graph import INPUT
from tapegrad.backends.compiler.ir.lengths import Length, broadcast_shapes, has_unknown

Index = tuple[Any, ...]
"""An item for each leading axis: an int that is not negative, a range, or `INPUT` for an array of integers.

Between them may stand None, which adds an axis, and an Ellipsis, which covers none but keeps arrays apart.
"""


class OpenRange(NamedTuple):
    """Stands for a range whose start or length is not known."""

    start: int
    length: int
    step: int


def range_length(item: range | OpenRange) -> int:
    return len(item) if isinstance(item, range) else item.length


def sliced(length: int, item: slice) -> range | OpenRange:
    """The positions that a slice takes from an axis."""
    step = 1 if item.step is None else operator.index(item.step)
    if not has_unknown(length, item.start, item.stop) or not step:
        return range(length)[item] or range(0)
    low, high = (0, length) if step > 0 else (-1, length - 1)
    start, stop = (
        default if end is None else max(end + length, low) if end < 0 else min(end, high)
        for end, default in zip((item.start, item.stop), (low, high) if step > 0 else (high, low))
    )
    count = -((start - stop) // step)
    return OpenRange(start, count, step) if count > 0 else range(0)


def normalise(shape: Shape, index: tuple[Any, ...]) -> tuple[Index, list[Any]]:
    """An index of ints, slices, None, at most one Ellipsis and integer arrays, as an `Index` and its arrays."""
    consumed = len([item for item in index if item is not None and item is not ...])
    if consumed > len(shape):
        raise IndexError(f"too many indices: the array has {len(shape)} axes, but {consumed} were indexed")
    items: list[Any] = []
    arrays, axis = [], 0
    for item in index:
        if item is None:
            items.append(None)
        elif item is ...:
            covered = shape[axis : axis + len(shape) - consumed]
            items += [sliced(length, slice(None)) for length in covered] if covered else [...]
            axis += len(covered)
        else:
            length = shape[axis]
            if isinstance(item, slice):
                items.append(sliced(length, item))
            elif isinstance(item, (int, Length)):
                if not -length <= item < length:
                    raise IndexError(OUT_OF_BOUNDS.format(item, axis, length))
                items.append(item + (length if item < 0 else 0))
            else:
                if length == 0 and item.size:
                    raise IndexError(OUT_OF_BOUNDS.format(0, axis, length))
                items.append(INPUT)
                arrays.append(item)
            axis += 1
    return tuple(items), arrays


def place_of_arrays(index: Index) -> int:
    """Where the axes of its arrays go in the result: in their place if they stand together, and first otherwise."""
    picks = [place for place, item in enumerate(index) if item is INPUT or isinstance(item, (int, Length))]
    if picks[-1] - picks[0] != len(picks) - 1:
        return 0
    return sum(item is not ... for item in index[: picks[0]])


def selected_shape(shape: Shape, index: Index, arrays: Sequence[Shape]) -> Shape:
    """The shape of `x[index]`, given those of x and of the index's arrays."""
    lengths, consumed = [], 0
    for item in index:
        if item is None:
            lengths.append(1)
        elif item is not ...:
            consumed += 1
            if isinstance(item, (range, OpenRange)):
                lengths.append(range_length(item))
    lengths += shape[consumed:]
    if arrays:
        joint = arrays[0]
        for other in arrays[1:]:
            try:
                joint = broadcast_shapes(joint, other)
            except ValueError:
                raise IndexError(f"index arrays of shapes {joint} and {other} do not broadcast") from None
        at = place_of_arrays(index)
        lengths[at:at] = joint
    return tuple(lengths)
