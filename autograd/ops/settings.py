"""Checks the settings that a user gives to an op: axes, shapes and named options."""

from __future__ import annotations

import operator
from typing import Any, TypeVar

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import Axis
from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.compiler.ir.lengths import as_whole

T = TypeVar("T")

_COMPARING = {"max": "maximum", "min": "minimum"}  # Python's max(a, b) compares


def as_axis(caller: str, axis: Any, ndim: int) -> int:
    """An axis counted from the front."""
    if caller in _COMPARING and not isinstance(axis, (int, np.integer)):
        raise TypeError(
            f"{caller}: the second argument is an axis, which must be an int, but got {axis!r}; "
            f"to compare with a number or a tensor use tg.{_COMPARING[caller]}"
        )
    if isinstance(axis, Tensor) and axis.shape:
        raise TypeError(f"{caller}: got a tensor of shape {axis.shape} in the place of the axis; put tensors in a list")
    if not hasattr(axis, "__index__"):
        raise TypeError(f"{caller}: an axis must be an int, but got {axis!r}")
    number = operator.index(axis)
    if not -ndim <= number < ndim:
        choices = f"use one from {-ndim} to {ndim - 1}" if ndim else "a scalar has none"
        raise ValueError(f"{caller}: axis {number} is out of range for {ndim} dimensions; {choices}")
    return number % ndim


def as_axes(caller: str, axis: Axis | None, ndim: int) -> Shape:
    """One axis, several, or None for all, as a tuple counted from the front."""
    if axis is None:
        return tuple(range(ndim))
    if not isinstance(axis, (tuple, list, range)):
        return (as_axis(caller, axis, ndim),)
    axes = tuple([as_axis(caller, x, ndim) for x in axis])
    if len(set(axes)) < len(axes):
        raise ValueError(f"{caller}: the axes {tuple(axis)} name one axis twice; list each once")
    return axes


def as_shape(caller: str, lengths: tuple[Any, ...]) -> Shape:
    """A shape that was given as `f(2, 3)` or as `f((2, 3))`."""
    if len(lengths) == 1 and (isinstance(lengths[0], (tuple, list)) or getattr(lengths[0], "ndim", False)):
        lengths = lengths[0]
    try:
        return tuple(map(as_whole, lengths))
    except TypeError:
        raise TypeError(
            f"{caller}: a shape is made of ints, but got {lengths if isinstance(lengths, type) else tuple(lengths)}"
        ) from None


def one_of(caller: str, name: str, value: T, choices: tuple[Any, ...]) -> T:
    """The value of an option such as `mode`, checked."""
    if value not in choices:
        raise ValueError(f"{caller}: {name}={value!r} is not supported; use one of {', '.join(map(repr, choices))}")
    return value


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    """Whether an array of `shape` can be stretched to `target`, with no change to `target`."""
    return len(shape) <= len(target) and all(n in (1, wanted) for n, wanted in zip(shape[::-1], target[::-1]))
