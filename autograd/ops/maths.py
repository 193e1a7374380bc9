"""Elementary functions."""

from __future__ import annotations

import math
from typing import Any

from tapegrad.autograd.operands import as_tensor
from tapegrad.autograd.ops.arithmetic import flat
from tapegrad.autograd.ops.elementwise import elementwise
from tapegrad.autograd.ops.logic import isnan, where
from tapegrad.autograd.ops.reductions import as_float
from tapegrad.autograd.publish import FUNCTIONS, method
from tapegrad.autograd.tensor import Tensor

exp = elementwise("exp", "e ** x.", lambda xp, x: xp.exp(x), lambda xp, g, out, x: g * out, saves=["out"])
expm1 = elementwise(
    "expm1", "exp(x) - 1, accurate near 0.", lambda xp, x: xp.expm1(x), lambda xp, g, out, x: g * xp.exp(x), saves=["x"]
)
log = elementwise("log", "The natural logarithm.", lambda xp, x: xp.log(x), lambda xp, g, out, x: g / x, saves=["x"])
log1p = elementwise(
    "log1p", "log(1 + x), accurate near 0.", lambda xp, x: xp.log1p(x), lambda xp, g, out, x: g / (1 + x), saves=["x"]
)
sqrt = elementwise(
    "sqrt", "The square root.", lambda xp, x: xp.sqrt(x), lambda xp, g, out, x: g / (2 * out), saves=["out"]
)
square = elementwise("square", "x * x.", lambda xp, x: x * x, lambda xp, g, out, x: g * (2 * x), saves=["x"])
sin = elementwise("sin", "The sine.", lambda xp, x: xp.sin(x), lambda xp, g, out, x: g * xp.cos(x), saves=["x"])
cos = elementwise("cos", "The cosine.", lambda xp, x: xp.cos(x), lambda xp, g, out, x: -g * xp.sin(x), saves=["x"])
tanh = elementwise(
    "tanh",
    "The hyperbolic tangent.",
    lambda xp, x: xp.tanh(x),
    lambda xp, g, out, x: g * (1 - out * out),
    saves=["out"],
)
erf = elementwise(
    "erf",
    "The error function.",
    lambda xp, x: xp.special(as_float(xp, x), "erf"),
    lambda xp, g, out, x: g * (2 / math.sqrt(math.pi) * xp.exp(-(x * x))),
    saves=["x"],
)
absolute = elementwise(
    "absolute",
    "|x|, whose slope at 0 is 0.",
    lambda xp, x: xp.absolute(x),
    lambda xp, g, out, x: g * xp.sign(x),
    saves=["x"],
    operator="abs",
)
sign = elementwise("sign", "-1, 0 or 1, or NaN for NaN.", lambda xp, x: xp.sign(x), flat)
floor = elementwise("floor", "The largest whole number that is not above x.", lambda xp, x: xp.floor(x), flat)

abs = Tensor.abs = FUNCTIONS["abs"] = absolute  # type: ignore[attr-defined]


@method
def clip(x: Any, min: Any = None, max: Any = None) -> Tensor:
    """x, raised to `min` and lowered to `max`. At a bound, the gradient goes to x.

    >>> tg.clip([-2.0, 0.5, 3.0], 0, 1)
    Tensor([0. , 0.5, 1. ])
    """
    x = as_tensor(x).copy()
    if min is not None:
        x = where((x < min) | isnan(min), min, x)
    return x if max is None else where((x > max) | isnan(max), max, x)
