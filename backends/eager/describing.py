"""Describes a kernel's arguments without their values."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapegrad.backends.arrays.dtypes import DType, Shape

FIXED_NUMBERS = (0, 1, 2, 3, 0.5, -1)  # the compiler does better knowing these; any other is an input

Call = Callable[[Sequence[Any]], Any]
"""A kernel that is ready for arguments of certain shapes."""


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
    """A `Dense`, `float` for a number that becomes an input, a `Setting`, or None for an array with gaps."""
    if type(x) is np.ndarray:
        return _layout(x)
    if isinstance(x, np.generic):
        return Dense((), x.dtype, (), ())
    if hasattr(x, "dtype"):
        return Setting(Outline(x.shape, x.ndim, x.dtype), type(x))
    is_input = type(x) is float and (x not in FIXED_NUMBERS or (not x and math.copysign(1, x) < 0))
    return float if is_input else Setting(x, type(x))


def feeds_of(given: Sequence[Any]) -> list[int]:
    """Which of the described arguments are inputs of the compiled code."""
    return [i for i, x in enumerate(given) if x is float or isinstance(x, Dense)]


def _layout(x: np.ndarray) -> Dense | None:
    stored = tuple([length if stride else 1 for length, stride in zip(x.shape, x.strides)])
    order = tuple(sorted(range(x.ndim), key=lambda axis: -x.strides[axis]))
    core = x[tuple(map(slice, stored))] if x.ndim else x
    if core.flags.c_contiguous:
        order = tuple(range(x.ndim))
    return Dense(x.shape, x.dtype, order, stored) if core.transpose(order).flags.c_contiguous else None
