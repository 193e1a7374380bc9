"""Where the elements of a view lie in the array that it shows, worked out from NumPy's strides.

The arrays here are blank and have one byte for each element, so a stride counts elements. None is ever filled.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd.core.op import OPS, Op
from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.arrays.numpy_namespace import NUMPY

BASIC_INDEXES = {int, slice, type(None), type(...)}

Step = tuple[Op | None, Any]
"""The op that makes a view, and its argument."""


class Layout(NamedTuple):
    """A view of a row-major array of the shape `whole`."""

    whole: Shape
    offset: int
    shape: Shape
    strides: Shape

    @staticmethod
    def of(view: np.ndarray, whole: Shape) -> Layout:
        """The layout of a view of a blank array."""
        owner: Any = view if view.base is None else view.base
        return Layout(whole, view.ctypes.data - owner.ctypes.data if view.size else 0, view.shape, view.strides)

    def blank(self) -> np.ndarray:
        return np.ndarray(self.shape, bool, np.empty(self.whole, bool), self.offset, self.strides)

    def as_slices(self) -> tuple[Any, ...] | None:
        """The ints, slices and Nones that pick the view out of the whole, if there are such. It must not be empty."""
        first = np.unravel_index(self.offset, self.whole)
        index: list[Any] = []
        done = 0  # the axes of the whole that the index covers so far
        for length, stride in zip(self.shape, self.strides):
            if length == 1:
                index.append(None)
                continue
            steps = np.subtract(np.unravel_index(self.offset + stride, self.whole), first)
            axis, *others = steps.nonzero()[0].tolist()
            start, step = int(first[axis]), int(steps[axis])
            stop = start + step * length
            if others or axis < done or not 0 <= stop - step < self.whole[axis]:
                return None
            index += [*map(int, first[done:axis]), slice(start, stop if stop >= 0 else None, step)]
            done = axis + 1
        return (*index, *map(int, first[done:]))

    def as_index(self) -> tuple[Any, ...]:
        """An index that picks the view out of the whole. It has arrays if slices cannot do that."""
        if (slices := self.as_slices()) is not None:
            return slices
        along = np.ix_(*[np.arange(length) * stride for length, stride in zip(self.shape, self.strides)])
        return np.unravel_index(sum(along, self.offset), self.whole)


def after(steps: Sequence[Step], blank: np.ndarray) -> np.ndarray:
    """The view that these steps lead to."""
    for op, argument in steps:
        if op is OPS["getitem"] and not BASIC_INDEXES.issuperset(map(type, argument)):
            # Which row a computed integer picks does not matter, nor where a computed window lies.
            argument = tuple([x if type(x) in BASIC_INDEXES else slice(x.size) if x.ndim else 0 for x in argument])
        if op is not None and op.name not in ("real", "imag"):
            blank = op.forward(NUMPY, blank, argument)
    return blank


def two_steps(shape: Shape, steps: Sequence[Step]) -> tuple[Step, Step] | None:
    """A reshape or a slice, and then a transpose, that do to an array of this shape what all these steps do."""
    blank = np.empty(shape, bool)
    view = after(steps, blank)
    if not view.ndim or not np.may_share_memory(blank, view):
        return None
    order = np.argsort(-np.abs(view.strides), kind="stable")
    view, back = view.transpose(order), (OPS["transpose"], tuple(np.argsort(order).tolist()))
    if (slices := Layout.of(view, shape).as_slices()) is not None:
        return (OPS["getitem"], slices), back
    return ((OPS["reshape"], view.shape), back) if view.size == blank.size and view.flags.c_contiguous else None
