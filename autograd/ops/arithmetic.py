"""Arithmetic, with broadcasting and NumPy's promotion."""

from __future__ import annotations

from typing import Any

from tapegrad.autograd.ops.complex_forms import complex_rules, conjugating, holomorphic, takes_complex
from tapegrad.autograd.ops.elementwise import as_floats, elementwise
from tapegrad.backends.arrays.dtypes import (
    Array,
)
from tapegrad.backends.arrays.namespace import Namespace, conjugated

add = elementwise(
    "add",
    "The sum a + b, element by element.",
    lambda xp, a, b: a + b,
    lambda xp, g, out, a, b: g,
    lambda xp, g, out, a, b: g,
)
subtract = elementwise(
    "subtract",
    "The difference a - b, element by element.",
    lambda xp, a, b: a - b,
    lambda xp, g, out, a, b: g,
    lambda xp, g, out, a, b: -g,
)
multiply = elementwise(
    "multiply",
    "The product a * b, element by element.",
    lambda xp, a, b: a * b,
    lambda xp, g, out, a, b: g * b,
    lambda xp, g, out, a, b: g * a,
    saves=("b", "a"),
)
divide = elementwise(
    "divide",
    "The quotient a / b, element by element.",
    lambda xp, a, b: a / b,
    lambda xp, g, out, a, b: g / b,
    lambda xp, g, out, a, b: -(g * out) / b,  # out / b alone would overflow or underflow sooner
    saves=("b", "out b"),
)
negative = elementwise(
    "negative", "-x: each element with the opposite sign.", lambda xp, x: -x, lambda xp, g, out, x: -g
)


def flat(xp: Namespace, g: Array, *unused: Any) -> Array:
    """The rule of a step function."""
    return xp.full(g.shape, 0, g.dtype)


floor_divide = elementwise(
    "floor_divide", "a // b: the quotient, rounded down.", lambda xp, a, b: xp.floor_divide(a, b), flat, flat
)
remainder = elementwise(
    "remainder",
    "a % b, which has the sign of b.",
    lambda xp, a, b: xp.remainder(a, b),
    lambda xp, g, out, a, b: g,
    lambda xp, g, out, a, b: -g * xp.floor_divide(a, b),
    saves=("", "a b"),
)


def _power_by_base(xp: Namespace, g: Array, out: Array, a: Array, b: Array) -> Array:
    if not hasattr(b, "shape"):
        return flat(xp, g) if b == 0 else g * (b * a) if b == 2 else g * (b * a ** (b - 1))
    b = xp.astype(b, g.dtype)
    return g * (b * a ** xp.where((a == 0) & (b == 0), 0, b - 1))  # not 0 * 0 ** -1


def _power_by_exponent(xp: Namespace, g: Array, out: Array, a: Array, b: Array) -> Array:
    return g * (out * xp.log(xp.where(a == 0, 1.0, a * 1.0)))  # 0 ** b is flat in b


power = elementwise(
    "power",
    "a ** b: each element of a to the power b.",
    lambda xp, a, b: xp.power(a, b),
    _power_by_base,
    _power_by_exponent,
    saves=("a b", "out a"),
)


def _if_ahead(xp: Namespace, g: Array, a: Array, b: Array) -> Array:
    """All of `g` where a > b, half at a tie, and none where a < b."""
    return xp.where(a < b, 0, xp.where(a == b, g * 0.5, g))


maximum = elementwise(
    "maximum",
    "The larger of a and b, or NaN if either is. A tie shares the gradient equally.",
    lambda xp, a, b: xp.maximum(a, b),
    lambda xp, g, out, a, b: _if_ahead(xp, g, a, b),
    lambda xp, g, out, a, b: _if_ahead(xp, g, b, a),
    saves=("a b", "a b"),
)
minimum = elementwise(
    "minimum",
    "The smaller of a and b, or NaN if either is. A tie shares the gradient equally.",
    lambda xp, a, b: xp.minimum(a, b),
    lambda xp, g, out, a, b: _if_ahead(xp, g, b, a),
    lambda xp, g, out, a, b: _if_ahead(xp, g, a, b),
    saves=("a b", "a b"),
)


takes_complex(add, subtract, negative, maximum, minimum)
holomorphic(divide)
complex_rules(
    multiply,
    lambda xp, g, out, a, b: g * conjugated(xp, b),
    lambda xp, g, out, a, b: g * conjugated(xp, a),
    saves=("b", "a"),
)
complex_rules(
    power,
    conjugating(_power_by_base),
    conjugating(lambda xp, g, out, a, b: _power_by_exponent(xp, g, out, as_floats(xp, a, out)[0], b)),
    saves=("a b", "out a"),
)
