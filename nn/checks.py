"""Checks and converts the arguments of layers, losses, loaders and `fit`."""

from __future__ import annotations

from typing import Any

from tapegrad.autograd.core.op import Kind, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.default_dtype import DEFAULT
from tapegrad.backends.arrays.dtypes import INEXACT
from tapegrad.backends.compiler.ir.lengths import as_whole

CHECKED_RANGE = define(
    "checked_range",
    lambda xp, x, low, high, message: xp.check_range(x, low, high, message),
    [lambda xp, g, out, x, low, high, message: g],
    kind=Kind.ELEMENTWISE,
)


def as_features(input: Any, weight: Tensor | None = None) -> Tensor:
    """The input as floats, and in the weight's dtype if there is one."""
    if weight is not None and (dtype := weight._data.dtype).kind == "f":
        return as_tensor(input, dtype)
    x = as_tensor(input)
    return x if x._data.dtype.kind in INEXACT else x.astype(DEFAULT.of_tensors)


def as_count(caller: str, name: str, value: Any, least: int = 1) -> int:
    """`value` as a Python int, if it is a whole number and not below `least`."""
    if not hasattr(value, "__index__"):
        raise TypeError(f"{caller}: {name} must be an int, but got {value!r}")
    if as_whole(value) < least:
        raise ValueError(f"{caller}: {name} must be at least {least}, but got {value}")
    return as_whole(value)


def check_count(caller: str, name: str, value: Any, least: int = 1) -> None:
    """`as_count`, for a count that may be left as None."""
    if value is not None:
        as_count(caller, name, value, least)


def check_fraction(caller: str, name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise ValueError(f"{caller}: {name} must be from 0 to 1, but got {value}")


def refuse(caller: str, **options: Any) -> None:
    """Raises if any of these options of PyTorch's is set. Layers take them only to keep the order of arguments."""
    for name, value in options.items():
        if value:
            raise NotImplementedError(f"{caller}: {name}={value!r} is not supported; leave it at its default")
