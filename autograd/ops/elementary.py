"""Exponentials, logarithms, roots and signs."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from tapegrad.autograd.core.context import is_grad_enabled
from tapegrad.autograd.core.op import Kind, Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.arithmetic import flat, maximum, minimum
from tapegrad.autograd.ops.casting import as_float_tensor, in_double_precision
from tapegrad.autograd.ops.complex_forms import complex_rules, holomorphic
from tapegrad.autograd.ops.complex_parts import from_parts
from tapegrad.autograd.ops.elementwise import as_floats, elementwise, unary
from tapegrad.autograd.ops.logic import greater, isnan, less, where
from tapegrad.autograd.ops.publish import FUNCTIONS, function
from tapegrad.autograd.ops.squares import factor_of_root, root_share
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import Array, is_complex
from tapegrad.backends.arrays.namespace import Namespace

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


def _absolute_rule(xp: Namespace, g: Array, out: Array, x: Array) -> Array:
    share = g * xp.sign(x)
    if xp.records and (factor := factor_of_root(xp, g, "absolute", [x])):
        return share + xp.where(factor.is_needed(g, x), factor.value * x, 0)
    return share


absolute = elementwise(
    "absolute",
    "|x|, whose slope at 0 is 0.",
    lambda xp, x: xp.absolute(x),
    _absolute_rule,
    saves=["x"],
)
sign = elementwise("sign", "-1, 0 or 1, or NaN for NaN. For complex numbers, x / |x|.", lambda xp, x: xp.sign(x), flat)

_LOG_2, _LOG_10 = math.log(2), math.log(10)
exp2 = unary("exp2", "2 ** x.", lambda xp, g, out, x: g * (out * _LOG_2), "out")
log2 = unary("log2", "The logarithm to base 2.", lambda xp, g, out, x: g / x / _LOG_2)
log10 = unary("log10", "The logarithm to base 10.", lambda xp, g, out, x: g / x / _LOG_10)
cbrt = unary("cbrt", "The cube root.", lambda xp, g, out, x: g / (3 * out * out), "out")
reciprocal = elementwise(
    "reciprocal",
    "1 / x in the dtype of x, so that integers are truncated.",
    lambda xp, x: xp.astype(1 / x, x.dtype),
    lambda xp, g, out, x: -g * out * out,
    saves=["out"],
)
copysign = elementwise(
    "copysign",
    "|a| with the sign of b.",
    lambda xp, a, b: xp.copysign(a, b),
    lambda xp, g, out, a, b: g * (xp.sign(a) * xp.sign(out)),
    flat,
    saves=("out a", ""),
)


def _lead(xp: Namespace, a: Array, b: Array) -> Array:
    """a - b, but 0 between equal infinities."""
    return xp.where(a == b, 0, a - b)


def _log_of_sum(name: str, doc: str, log_base: float) -> Callable[..., Tensor]:
    @np.errstate(invalid="ignore")
    def forward(xp: Namespace, a: Array, b: Array) -> Array:
        a, b = as_floats(xp, a, b)
        return xp.maximum(a, b) + xp.log1p(xp.exp(xp.absolute(_lead(xp, a, b)) * -log_base)) / log_base

    # The part of the sum that a makes up. It has rules of its own, since `_lead` has no slope at a tie.
    part: Op = Op(
        name,
        lambda xp, a, b: xp.where(a == -math.inf, 0, 1 / (1 + xp.exp(_lead(xp, a, b) * -log_base))),
        [
            lambda xp, g, out, a, b: g * (log_base * out * xp.run(part, b, a)),
            lambda xp, g, out, a, b: g * (-log_base * out * xp.run(part, b, a)),
        ],
        saves=("out a b", "out a b"),
        kind=Kind.ELEMENTWISE,
    )
    return elementwise(
        name,
        f"{doc}, without overflow. An operand of -inf gets a gradient of 0.",
        forward,
        lambda xp, g, out, a, b: g * xp.run(part, *as_floats(xp, a, b)),
        lambda xp, g, out, a, b: g * xp.run(part, *as_floats(xp, b, a)),
        saves=("a b", "a b"),
    )


logaddexp = _log_of_sum("logaddexp", "log(exp(a) + exp(b))", 1.0)
logaddexp2 = _log_of_sum("logaddexp2", "log2(2 ** a + 2 ** b)", _LOG_2)

abs = FUNCTIONS["abs"] = absolute


def _complex_sign_rule(xp: Namespace, g: Array, out: Array, x: Array) -> Array:
    """x / |x| can only turn, so the part of the gradient that points along it is lost."""
    size = xp.absolute(x)
    return (g - out * xp.real(xp.conjugate(out) * g)) / xp.where(size == 0, math.inf, size)


holomorphic(exp, expm1, exp2, log, log1p, log2, log10, sqrt, square, reciprocal)
complex_rules(absolute, lambda xp, g, out, x: root_share(xp, g, out, x, "absolute", [x]), saves=["out x"])
complex_rules(sign, _complex_sign_rule, saves=["out x"])


@function
def clip(
    x: ArrayLike,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    *,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
) -> Tensor:
    """x, raised to `min` and lowered to `max`. At a bound, the gradient goes to x.

    >>> tg.clip([-2.0, 0.5, 3.0], 0, 1)
    Tensor([0. , 0.5, 1. ])
    """
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise TypeError("clip: a bound was given twice; use either a_min and a_max, or min and max")
    x, min, max = as_tensor(x), a_min if min is None else min, a_max if max is None else max
    if min is None and max is None:
        return x.copy()
    for bound, is_past, limited in ((min, less, maximum), (max, greater, minimum)):
        if bound is None:
            continue
        if type(bound) in (int, float) and bound == bound and x.dtype.kind == "f":
            is_recorded = x.requires_grad and is_grad_enabled()  # `maximum` would halve the gradient at the bound
            x = where(is_past(x, bound), bound, x) if is_recorded else limited(x, bound)
        else:
            x = where(is_past(x, bound) | isnan(bound), bound, x)
    return x


@function
def fabs(x: ArrayLike) -> Tensor:
    """|x| as floats."""
    return absolute(as_float_tensor(x))


@function
def float_power(a: ArrayLike, b: ArrayLike) -> Tensor:
    """a ** b in float64, or in complex128."""
    return in_double_precision(a) ** b


@function
def signbit(x: ArrayLike) -> Tensor:
    """Whether x is negative or -0.0."""
    return copysign(1.0, as_float_tensor(x)) < 0


@function
def fmax(a: ArrayLike, b: ArrayLike) -> Tensor:
    """`maximum`, but where one operand is NaN it gives the other."""
    return maximum(where(isnan(a), b, a), where(isnan(b), a, b))


@function
def fmin(a: ArrayLike, b: ArrayLike) -> Tensor:
    """`minimum`, but where one operand is NaN it gives the other."""
    return minimum(where(isnan(a), b, a), where(isnan(b), a, b))


@function
def nan_to_num(
    x: ArrayLike, *, nan: ArrayLike = 0.0, posinf: ArrayLike | None = None, neginf: ArrayLike | None = None
) -> Tensor:
    """A copy with numbers in place of NaN and the infinities, by default 0 and the largest floats.

    >>> tg.nan_to_num([tg.nan, tg.inf, 2.0], posinf=9)
    Tensor([0., 9., 2.])
    """
    x = as_tensor(x)
    if is_complex(x):
        return from_parts(*[nan_to_num(part, nan=nan, posinf=posinf, neginf=neginf) for part in (x.real, x.imag)])
    if x.dtype.kind != "f":
        return x.copy()
    largest = float(np.finfo(x.dtype).max)
    result = where(x == math.inf, largest if posinf is None else posinf, x)
    result = where(x == -math.inf, -largest if neginf is None else neginf, result)
    return as_tensor(where(isnan(x), nan, result), x.dtype)
