"""The elementwise primitives in CUDA C, with NumPy's results for NaN, zero divisors and booleans."""

from __future__ import annotations

import math
from typing import Any

from tapegrad.backends.dtypes import DType
from tapegrad.backends.namespace import C_NAMES

_INFIX = {
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/"},
    **{"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="},
    **{"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"},
}
_ANY_DTYPE = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in _INFIX.items()},
    "cast": "{0}",
    "negative": "-{0}",
    "where": "{0} ? {1} : {2}",
    "sign": "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}",
    "maximum": "{0} > {1} || {0} != {0} ? {0} : {1}",
    "minimum": "{0} < {1} || {0} != {0} ? {0} : {1}",
}
_TRAPS = "{1} == 0 || ({1} < 0 && {1} + 1 == 0)"  # on 0, and on -1 with the least integer
_INTEGER = {
    "absolute": "{0} < 0 ? -{0} : {0}",
    **dict.fromkeys(["floor", "ceil", "trunc"], "{0}"),
    "invert": "~{0}",
    "divide": _TRAPS + " ? {0} * {1} : {0} / {1}",
    "fmod": _TRAPS + " ? 0 : {0} % {1}",
    "right_shift": "{1} < 0 || {1} >= 8 * sizeof({0}) ? {0} >> (8 * sizeof({0}) - 1) >> 1 : {0} >> {1}",
}
_C_NAMES = {**C_NAMES, "absolute": "fabs", "gammaln": "lgamma", "ndtri": "normcdfinv"}


def c_type(dtype: DType) -> str:
    if dtype.kind in "fb":
        return {1: "bool", 4: "float", 8: "double"}[dtype.itemsize]
    return f"{'un' * (dtype.kind == 'u')}signed " + {1: "char", 2: "short", 4: "int", 8: "long long"}[dtype.itemsize]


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
    return f"({c_type(dtype)})({template.format(*operands)})"
