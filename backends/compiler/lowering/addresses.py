"""NumPy's indexing rules, worked out as strides and offsets."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.backends.arrays.dtypes import INT64
from tapegrad.backends.arrays.namespace import OUT_OF_BOUNDS
from tapegrad.backends.compiler.ir.nodes import View

if TYPE_CHECKING:
    from tapegrad.backends.compiler.ir.tracer import SymbolicNamespace


def locate(xp: SymbolicNamespace, source: View, index: tuple[Any, ...]) -> tuple[View, View | None]:
    """Where `source[index]` lies: a view, and offsets of its shape to add if the index holds arrays.

    The index holds ints, slices, None, at most one Ellipsis, and integer arrays.
    """
    consumed = sum(item is not None and item is not ... for item in index)
    if consumed > len(source.shape):
        raise IndexError(f"too many indices: the array has {len(source.shape)} axes, but {consumed} were indexed")
    axes = list(enumerate(zip(source.shape, source.strides)))
    kept: list[tuple[int, int]] = []  # lengths and strides of the result
    picks: list[tuple[int, int]] = []  # of each int or array: its place in the index and in the result
    start, offsets = source.offset, None

    for place, item in enumerate(index):
        if item is None:
            kept.append((1, 0))
        elif item is ...:
            kept += [axes.pop(0)[1] for _ in range(len(source.shape) - consumed)]
        elif isinstance(item, slice):
            _, (length, stride) = axes.pop(0)
            span = range(*item.indices(length))
            kept.append((len(span), stride * span.step if len(span) > 1 else 0))
            start += stride * span.start if span else 0
        else:
            axis, (length, stride) = axes.pop(0)
            picks.append((place, len(kept)))
            message = OUT_OF_BOUNDS.format("{}", axis, length)
            if isinstance(item, int):
                if not -length <= item < length:
                    raise IndexError(message.format(item))
                start += stride * (item % length)
                continue
            if length == 0 and item.size:
                raise IndexError(message.format(0))
            checked = xp.check_range(xp.astype(item, INT64), -length, length - 1, message)
            term = xp.where(checked < 0, checked + length, checked) * stride
            if offsets is not None and not _broadcasts(offsets.shape, term.shape):
                raise IndexError(f"index arrays of shapes {offsets.shape} and {term.shape} do not broadcast")
            offsets = term if offsets is None else offsets + term
    kept += [layout for _, layout in axes]

    if offsets is not None:
        # The arrays' axes take their place if they stand together, and go first otherwise.
        at = picks[0][1] if picks[-1][0] - picks[0][0] == len(picks) - 1 else 0
        offsets = xp.reshape(offsets, offsets.shape + (1,) * (len(kept) - at))
        kept[at:at] = [(length, 0) for length in offsets.shape[: offsets.ndim - (len(kept) - at)]]
    view = View(source.node, tuple(length for length, _ in kept), tuple(stride for _, stride in kept), start)
    if view.size == 0:
        return xp.builder.full(view.shape, 0, view.dtype), None
    return view, None if offsets is None else offsets.view.broadcast(view.shape)


def _broadcasts(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    try:
        np.broadcast_shapes(a, b)
    except ValueError:
        return False
    return True
