"""The elementwise primitives in CUDA C, with NumPy's results for NaN, overflow, zero divisors and booleans."""

from __future__ import annotations

import math
from typing import Any

from tapegrad.backends.arrays.dtypes import UINT64, DType, signed_on_the_way
from tapegrad.backends.arrays.namespace import C_NAMES

_INFIX = {
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/"},
    **{"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="},
    **{"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"},
}
_ANY_DTYPE = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in _INFIX.items()},
    "negative": "-{0}",
    "where": "{0} ? {1} : {2}",
    "sign": "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}",
    "maximum": "{0} > {1} || {0} != {0} ? {0} : {1}",
    "minimum": "{0} < {1} || {0} != {0} ? {0} : {1}",
}
_TRAPS = "{1} == 0 || ({1} < 0 && {1} + 1 == 0)"  # on 0, and on -1 with the least integer
# C lets a compiler assume that signed integers never overflow. Only unsigned ones wrap around.
_INTEGER = {
    **{name: f"({{unsigned}}){{0}} {_INFIX[name]} ({{unsigned}}){{1}}" for name in ("add", "subtract", "multiply")},
    "negative": "-({unsigned}){0}",
    "absolute": "{0} < 0 ? -({unsigned}){0} : ({unsigned}){0}",
    **dict.fromkeys(["floor", "ceil", "trunc"], "{0}"),
    "invert": "~{0}",
    "divide": _TRAPS + " ? ({unsigned}){0} * ({unsigned}){1} : ({unsigned})({0} / {1})",
    "fmod": _TRAPS + " ? 0 : {0} % {1}",
    "right_shift": "{1} < 0 || {1} >= 8 * sizeof({0}) ? {0} >> (8 * sizeof({0}) - 1) >> 1 : {0} >> {1}",
}
_C_NAMES = {**C_NAMES, "absolute": "fabs", "gammaln": "lgamma", "ndtri": "normcdfinv"}


def c_type(dtype: DType) -> str:
    if dtype.kind in "fb":
        return {1: "bool", 4: "float", 8: "double"}[dtype.itemsize]
    return f"{'un' * (dtype.kind == 'u')}signed " + {1: "char", 2: "short", 4: "int", 8: "long long"}[dtype.itemsize]


def unsigned_type(dtype: DType) -> str:
    """The C type in which these integers wrap around. C would widen a shorter one to a signed `int`."""
    return "unsigned long long" if dtype.itemsize == 8 else "unsigned"


def cast(operand: str, source: DType, dtype: DType) -> str:
    """C for a variable in another dtype. C itself defines no integer for a float that is out of range."""
    if source.kind != "f" or dtype.kind not in "iu":
        return f"({c_type(dtype)}){operand}"
    signed, limit = signed_on_the_way(dtype)
    top, bottom = literal(limit, source), literal(-limit, source)
    result = f"({c_type(dtype)})({c_type(signed)})({operand} > {bottom} && {operand} < {top} ? {operand} : {bottom})"
    if dtype == UINT64:
        return f"{operand} >= {top} && {operand} < 2 * {top} ? ({c_type(dtype)}){operand} : {result}"
    return result


def literal(number: Any, dtype: DType) -> str:
    if dtype.kind != "f":
        return f"({c_type(dtype)}){int(number) % 2**64}ULL"
    if math.isfinite(number):
        return float(number).hex() + "f" * (dtype.itemsize == 4)
    bits = 0x7FC00000 if math.isnan(number) else 0x7F800000  # NVRTC has no INFINITY or NAN without headers
    sign = "-" if number < 0 else ""
    return f"({c_type(dtype)}){sign}__int_as_float({bits})"


def expression(op: str, dtype: DType, *operands: str) -> str:
    """C for an op on variables, whose result has this dtype."""
    if op == "invert" and dtype.kind == "b":
        return f"!{operands[0]}"
    template = (_INTEGER.get(op) if dtype.kind != "f" else None) or _ANY_DTYPE.get(op)
    if template is None:
        return f"{_C_NAMES.get(op, op)}{'f' * (dtype.itemsize == 4)}({', '.join(operands)})"
    return f"({c_type(dtype)})({template.format(*operands, unsigned=unsigned_type(dtype))})"
