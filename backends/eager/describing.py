"""Describes a kernel's arguments without their values."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapegrad.backends.arrays.dtypes import DType, Shape

FIXED_NUMBERS = (0, 1, 2, 3, 0.5, -1)  # the compiler does better knowing these; any other is an input

Call = Callable[[Sequence[Any]], Any]
"""A kernel that is ready for arguments of certain shapes."""


class Spaced(NamedTuple):
    """Stands for an array as it lies in memory. Strides count bytes."""

    shape: Shape
    strides: Shape
    dtype: DType


class Dense(NamedTuple):
    """An array that is dense once its axes are put in `order` and those of stride 0 are left out."""

    shape: Shape
    dtype: DType
    order: Shape
    stored: Shape  # its shape, with 1 for each axis of stride 0

    @property
    def is_in_order(self) -> bool:
        return self.order == tuple(range(len(self.order)))


class Outline(NamedTuple):
    """Stands for an operand whose values were not kept."""

    shape: Shape
    ndim: int
    dtype: DType


class Setting(NamedTuple):
    value: Any
    kind: type  # since 1 == 1.0 == True


def describe(x: Any) -> Any:
    """A `Dense`, an `Outline`, `float` for a number that becomes an input, a `Setting`, or None if it has gaps."""
    if type(x) is Spaced:
        return _layout(x)
    if isinstance(x, np.generic):
        return Dense((), x.dtype, (), ())
    if type(x) in (Outline, Setting):
        return x
    is_input = type(x) is float and (x not in FIXED_NUMBERS or (not x and math.copysign(1, x) < 0))
    return float if is_input else Setting(x, type(x))


def feeds_of(given: Sequence[Any]) -> list[int]:
    """Which of the described arguments are inputs of the compiled code."""
    return [i for i, x in enumerate(given) if x is float or isinstance(x, Dense)]


def with_lengths(x: Any, change: Callable[[int, int], int]) -> Any:
    """The description with `change(axis, length)`, which is an equal number, in place of each length."""
    if not isinstance(x, (Dense, Outline)):
        return x
    shape = tuple([change(axis, length) for axis, length in enumerate(x.shape)])
    if isinstance(x, Outline):
        return x._replace(shape=shape)
    return x._replace(shape=shape, stored=tuple([1 if n == 1 else new for n, new in zip(x.stored, shape)]))


def with_shared_lengths(given: Sequence[Any]) -> list[Any]:
    """Gives arrays that agree along an axis one unknown length there, so the compiler can see that they do."""
    found: dict[int, list[int]] = {}

    def shared(ndim: int, axis: int, length: int) -> int:
        earlier = found.setdefault(axis - ndim, [1])
        if type(length) is int:
            return length
        if length not in earlier:
            earlier.append(length)
        return earlier[earlier.index(length)]

    return [with_lengths(x, functools.partial(shared, len(getattr(x, "shape", ())))) for x in given]


def _layout(x: Spaced) -> Dense | None:
    long = [axis for axis, length in enumerate(x.shape) if length != 1 and x.strides[axis]]
    outermost_first, step = sorted(long, key=lambda axis: -x.strides[axis]), x.dtype.itemsize
    for axis in reversed(outermost_first):
        if x.strides[axis] != step:
            return None
        step *= x.shape[axis]
    moved, axes = dict(zip(long, outermost_first)), range(len(x.shape))
    order, stored = tuple([moved.get(i, i) for i in axes]), tuple([x.shape[i] if i in long else 1 for i in axes])
    return Dense(x.shape, x.dtype, order, stored)
