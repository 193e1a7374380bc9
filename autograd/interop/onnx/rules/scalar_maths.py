"""Elementwise primitives. Each rule takes values of one dtype.

ONNX Runtime has few operators for small integers, and no Tan, Atan and the like for float64. Those are computed in
int64, or from the operators that it has.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.interop.onnx.onnx_nodes import Value
from tapegrad.backends.arrays.dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT64, DType
from tapegrad.backends.compiler.lowering import expansions

if TYPE_CHECKING:
    from tapegrad.autograd.interop.onnx.translator import Translator

Rule = Callable[..., Value]

_INT32 = np.dtype("int32")


def widened(dtype: DType) -> DType:
    """The dtype in which every runtime computes with such numbers."""
    return dtype if dtype.kind == "f" or dtype == _INT32 else INT64


def _direct(op: str, of_bools: str = "") -> Rule:
    def rule(xp: Translator, *operands: Value) -> Value:
        dtype = operands[0].dtype
        if dtype == BOOL and of_bools:
            return xp(of_bools, *operands)
        if dtype == UINT64 and op != "Neg":
            return xp(op, *operands)
        result = xp(op, *[xp.astype(x, widened(dtype)) for x in operands])
        return result if result.dtype == BOOL else xp.astype(result, dtype)

    return rule


def _or_equal(strict: str) -> Rule:
    def rule(xp: Translator, a: Value, b: Value) -> Value:
        return _direct(f"{strict}OrEqual")(xp, a, b) if xp.opset > 15 else _direct(strict)(xp, a, b) | (a == b)

    return rule


def _extreme(op: str, of_bools: str, keeps_first: str) -> Rule:
    def rule(xp: Translator, a: Value, b: Value) -> Value:
        if a.dtype.kind in "iu":  # which Max and Min took only from opset 12 on
            return xp.where(_direct(keeps_first)(xp, a, b), a, b)
        return _direct(op, of_bools)(xp, a, b)

    return rule


def _maximum(xp: Translator, a: Value, b: Value) -> Value:
    if a.dtype.kind == "f" and is_number(b, 0):
        return xp("Relu", a)
    return _extreme("Max", "Or", "Greater")(xp, a, b)


def is_number(x: Any, number: float | None = None) -> bool:
    """Whether it is a constant with no axes, and no weight."""
    return x.array is not None and not x.name and not x.array.ndim and (number is None or bool(x.array == number))


def _where(xp: Translator, condition: Value, a: Value, b: Value) -> Value:
    wide = widened(a.dtype)
    return xp.astype(xp("Where", condition, xp.astype(a, wide), xp.astype(b, wide), dtype=wide), a.dtype)


def _rounding(op: str) -> Rule:
    return lambda xp, x: xp(op, x) if x.dtype.kind == "f" else x


def _copysign(xp: Translator, a: Value, b: Value) -> Value:
    return abs(a) * xp.where((b < 0) | (1 / b < 0), xp.constant(-1, a.dtype), 1)


def _sign(xp: Translator, x: Value) -> Value:
    return xp.where(x > 0, 1, xp.where(x < 0, -1, x) if x.dtype.kind != "u" else x)


# Division and powers


def _truncated_quotient(xp: Translator, a: Value, b: Value) -> Value:
    """As in NumPy, an integer divided by 0 is 0, and the least one divided by -1 wraps around."""
    if a.dtype.kind == "u":
        return xp.where(b == 0, b, _direct("Div")(xp, a, xp.maximum(b, 1)))
    is_odd = (b == 0) | (b == -1)
    return xp.where(is_odd, a * b, _direct("Div")(xp, a, xp.where(is_odd, 1, b)))


def _fmod(xp: Translator, a: Value, b: Value) -> Value:
    if a.dtype.kind == "f":
        return xp("Mod", a, b, fmod=1)
    return xp.where(b == 0, b, a - _truncated_quotient(xp, a, b) * b)


def _remainder(xp: Translator, a: Value, b: Value) -> Value:
    if a.dtype.kind != "f" and is_number(b) and b.array > 0:  # type: ignore[operator]
        return xp("Mod", a, b)
    return expansions.remainder(xp, a, b)


def _floor_divide(xp: Translator, a: Value, b: Value) -> Value:
    if a.dtype.kind == "f":
        return expansions.floor_divide_floats(xp, a, b)
    return _truncated_quotient(xp, a, b) - expansions.overshoot(xp, a, b)


def _power(xp: Translator, a: Value, b: Value) -> Value:
    if is_number(b, 2):
        return a * a
    if a.dtype.kind == "f":
        return xp("Pow", a, b)
    # Runtimes raise an integer to a power through floats, which rounds. So this squares and multiplies.
    is_known = b.array is not None and b.array.min(initial=0) >= 0
    if not is_known:
        xp.check(xp.any(b < 0), "integers to negative integer powers are not allowed")
    most = b.array.max(initial=1) if b.array is not None and is_known else np.iinfo(b.dtype).max
    total = xp.constant(1, a.dtype)
    for _ in range(int(most).bit_length()):
        total, a, b = xp.where(b % 2 == 1, total * a, total), a * a, _direct("Div")(xp, b, xp.constant(2, b.dtype))
    return total


def _right_shift(xp: Translator, a: Value, b: Value) -> Value:
    bits = 8 * a.dtype.itemsize
    if a.dtype.kind == "i":  # BitShift takes only unsigned numbers
        flip, unsigned = -xp.astype(a < 0, a.dtype), np.dtype(f"u{a.dtype.itemsize}")
        return xp.astype(xp.astype(a ^ flip, unsigned) >> xp.astype(b, unsigned), a.dtype) ^ flip
    shifted = xp.astype(xp("BitShift", xp.astype(a, UINT64), xp.astype(b, UINT64), direction="RIGHT"), a.dtype)
    return shifted if is_number(b) and b.array < bits else xp.where(b < bits, shifted, 0)  # type: ignore[operator]


# Exponentials and logarithms. These keep their relative accuracy near 0.


def _log(xp: Translator, x: Value) -> Value:
    """The logarithm. That of a sigmoid is a Softplus, since a runtime's Sigmoid may round a tiny result to 0."""
    return -xp("Softplus", xp("Neg", *x.node.inputs)) if x.node and x.node.op == "Sigmoid" else xp("Log", x)


def _log1p(xp: Translator, x: Value) -> Value:
    """The logarithm of the rounded sum, and what the rounding took away."""
    total = 1 + x
    return xp.log(total) + xp.where((total > 0) & (total < 4), (x - (total - 1)) / total, 0)


def _expm1(xp: Translator, x: Value) -> Value:
    terms = [1 / math.factorial(k + 1) for k in range(8 if x.dtype == FLOAT32 else 15)]
    return xp.where(abs(x) < 0.5, x * polynomial(x, terms), xp.exp(x) - 1)


def polynomial(x: Value, terms: Any) -> Any:
    """The constant term comes first."""
    return functools.reduce(lambda total, term: total * x + term, map(float, reversed(terms)))


def _cbrt(xp: Translator, x: Value) -> Value:
    root = xp.copysign(abs(x) ** (1 / 3), x)
    return xp.where((x == 0) | (abs(x) == math.inf), x, root - (root - x / (root * root)) / 3)


def _hypot(xp: Translator, a: Value, b: Value) -> Value:
    large, small = xp.maximum(abs(a), abs(b)), xp.minimum(abs(a), abs(b))
    length = xp.where(large == 0, large, large * xp.sqrt(1 + (small / large) ** 2))
    return xp.where((abs(a) == math.inf) | (abs(b) == math.inf), math.inf, length)


def _half_exp(xp: Translator, x: Value) -> Value:
    """exp(|x|) / 2, which does not overflow before it must."""
    root = xp.exp(abs(x) / 2)
    return root / 2 * root


def _sinh(xp: Translator, x: Value) -> Value:
    return xp.where(abs(x) < 20, (xp.expm1(x) - xp.expm1(-x)) / 2, xp.copysign(_half_exp(xp, x), x))


def _arcsinh(xp: Translator, x: Value) -> Value:
    size = abs(x)
    near = xp.log1p(size + x * x / (1 + xp.sqrt(1 + x * x)))
    return xp.copysign(xp.where(size < 1e9, near, xp.log(size) + math.log(2)), x)


def _arccosh(xp: Translator, x: Value) -> Value:
    return xp.where(x < 1e9, xp.log1p(x - 1 + xp.sqrt(x - 1) * xp.sqrt(x + 1)), xp.log(x) + math.log(2))


# Angles


def _arctan(xp: Translator, x: Value) -> Value:
    """From the angle in float32. What is left is so small that it is its own tangent."""
    small = xp.where(abs(x) > 1, 1 / x, x)
    rough = xp.astype(xp("Atan", xp.astype(small, FLOAT32)), FLOAT64)
    sin, cos = xp.sin(rough), xp.cos(rough)
    angle = rough + (small * cos - sin) / (cos + small * sin)
    return xp.where(abs(x) > 1, xp.copysign(math.pi / 2, x) - angle, angle)


def _arctan2(xp: Translator, y: Value, x: Value) -> Value:
    angle = xp.arctan(xp.where(abs(y) == abs(x), xp.astype(y != 0, y.dtype), abs(y / x)))
    return xp.copysign(xp.where(xp.copysign(1, x) < 0, math.pi - angle, angle), y)


def _in_float32(op: str, otherwise: Rule) -> Rule:
    return lambda xp, x: xp(op, x) if x.dtype == FLOAT32 else otherwise(xp, x)


ELEMENTWISE: dict[str, Rule] = {
    **{name: _direct(name.title()) for name in ("sqrt", "exp", "sin", "cos", "tanh", "equal", "less", "greater")},
    "add": _direct("Add", "Or"),
    "subtract": _direct("Sub"),
    "multiply": _direct("Mul", "And"),
    "divide": _direct("Div"),
    "negative": _direct("Neg"),
    "absolute": _direct("Abs", "Identity"),
    "maximum": _maximum,
    "minimum": _extreme("Min", "And", "Less"),
    "not_equal": lambda xp, a, b: xp("IsNaN", a) if a is b and a.dtype.kind == "f" and xp.opset > 19 else ~(a == b),
    "less_equal": _or_equal("Less"),
    "greater_equal": _or_equal("Greater"),
    **{f"bitwise_{name.lower()}": _direct(f"Bitwise{name}", name) for name in ("And", "Or", "Xor")},
    "invert": _direct("BitwiseNot", "Not"),
    "right_shift": _right_shift,
    "where": _where,
    "floor": _rounding("Floor"),
    "ceil": _rounding("Ceil"),
    "rint": _rounding("Round"),
    "trunc": lambda xp, x: xp.where(x < 0, xp.ceil(x), xp.floor(x)),
    "sign": _sign,
    "copysign": _copysign,
    "heaviside": expansions.heaviside,
    "fmod": _fmod,
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "power": _power,
    "exp2": lambda xp, x: xp.power(2, x),
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "log2": lambda xp, x: xp.log(x) / math.log(2),
    "log10": lambda xp, x: xp.log(x) / math.log(10),
    "cbrt": _cbrt,
    "hypot": _hypot,
    "tan": _in_float32("Tan", lambda xp, x: xp.sin(x) / xp.cos(x)),
    "sinh": _in_float32("Sinh", _sinh),
    "cosh": _in_float32("Cosh", lambda xp, x: _half_exp(xp, x) + 0.25 / _half_exp(xp, x)),
    "arcsin": _in_float32("Asin", lambda xp, x: xp.arctan(x / xp.sqrt((1 - x) * (1 + x)))),
    "arccos": _in_float32("Acos", lambda xp, x: 2 * xp.arctan(xp.sqrt((1 - x) / (1 + x)))),
    "arctan": _in_float32("Atan", _arctan),
    "arctan2": _arctan2,
    "arcsinh": _in_float32("Asinh", _arcsinh),
    "arccosh": _in_float32("Acosh", _arccosh),
    "arctanh": _in_float32("Atanh", lambda xp, x: (xp.log1p(x) - xp.log1p(-x)) / 2),
}
