"""Step functions, whose gradient is 0, and the remainders that they leave."""

from __future__ import annotations

import operator

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.arithmetic import flat, floor_divide, remainder
from tapegrad.autograd.ops.casting import as_float_tensor
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.complex_parts import from_parts
from tapegrad.autograd.ops.elementwise import as_floats, elementwise
from tapegrad.autograd.ops.logic import isinf, where
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import is_complex

floor = elementwise("floor", "The largest whole number that is not above x.", lambda xp, x: xp.floor(x), flat)
ceil = elementwise("ceil", "The smallest whole number that is not below x.", lambda xp, x: xp.ceil(x), flat)
trunc = elementwise("trunc", "x without its fraction.", lambda xp, x: xp.trunc(x), flat)
rint = elementwise("rint", "The nearest whole number, and the even one at a tie.", lambda xp, x: xp.rint(x), flat)
takes_complex(rint)
fmod = elementwise(
    "fmod",
    "The remainder of a / b that has the sign of a.",
    lambda xp, a, b: xp.fmod(a, b),
    lambda xp, g, out, a, b: g,
    lambda xp, g, out, a, b: g * xp.rint((out - a) / b),
    saves=("", "out a b"),
)
heaviside = elementwise(
    "heaviside",
    "0 where a is negative, 1 where it is positive, and b where it is 0.",
    lambda xp, a, b: xp.heaviside(*as_floats(xp, a, b)),
    flat,
    lambda xp, g, out, a, b: g * (a == 0),
    saves=("", "a"),
)


@function
def round(x: ArrayLike, decimals: int = 0) -> Tensor:
    """x to so many decimal places, with ties going to the even digit.

    >>> tg.round([0.25, 1.26], 1)
    Tensor([0.2, 1.3])
    """
    x, scale = as_tensor(x), 10.0 ** abs(operator.index(decimals))
    if is_complex(x):
        return from_parts(round(x.real, decimals), round(x.imag, decimals))
    if decimals < 0:
        return as_tensor(rint(x / scale) * scale, x.dtype)
    return rint(x * scale) / scale if x.dtype.kind == "f" else x.copy()


@function
def divmod(a: ArrayLike, b: ArrayLike) -> tuple[Tensor, Tensor]:
    """a // b and a % b."""
    return floor_divide(a, b), remainder(a, b)


def reflected_divmod(b: Tensor, a: ArrayLike) -> tuple[Tensor, Tensor]:
    """`divmod(a, b)`, where only `b` is a tensor."""
    return divmod(a, b)


@function
def modf(x: ArrayLike) -> tuple[Tensor, Tensor]:
    """The fraction and the whole part of x, both with its sign."""
    x = as_float_tensor(x)
    return fmod(where(isinf(x), 0, x), 1), trunc(x)
