"""Shifts of the bits of integers."""

from __future__ import annotations

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.arithmetic import add, power
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.recording.operands import as_tensor


def _with_factors(caller: str, x: ArrayLike, places: ArrayLike) -> tuple[Tensor, Tensor, Tensor]:
    """`x` in the result's dtype, and 2 ** places as two factors, since one might not fit in that."""
    dtype = add(x, places).dtype
    if dtype.kind not in "iu":
        raise TypeError(f"{caller}: only integers can be shifted, not {dtype}; use .astype('int64')")
    count, bits = as_tensor(places, dtype), 8 * dtype.itemsize
    count = where((count < 0) | (count > bits), bits, count)
    return as_tensor(x, dtype), power(2, count // 2), power(2, count - count // 2)


@function
def left_shift(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a << b."""
    with np.errstate(over="ignore"):
        x, first, second = _with_factors("left_shift", a, b)
        return x * first * second


@function
def right_shift(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a >> b."""
    with np.errstate(over="ignore"):
        x, first, second = _with_factors("right_shift", a, b)
    return x // first // second


def reflected_left_shift(b: Tensor, a: ArrayLike, /) -> Tensor:
    return left_shift(a, b)


def reflected_right_shift(b: Tensor, a: ArrayLike, /) -> Tensor:
    return right_shift(a, b)
