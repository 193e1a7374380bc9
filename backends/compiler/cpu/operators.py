"""The elementwise primitives on LLVM values, with NumPy's results for NaN, zero divisors and booleans."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

from tapegrad.backends.arrays.namespace import C_NAMES, ONE_LANE_AT_A_TIME
from tapegrad.backends.compiler.cpu.llvm_text import Value, type_name
from tapegrad.backends.compiler.cpu.maths import FUNCTIONS


def _extreme(beats: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    """A maximum or minimum that is NaN if either operand is."""

    def choose(a: Value, b: Value) -> Value:
        chosen = beats(a, b).select(a, b)  # b, if either is NaN
        return a.ne(a).select(a, chosen) if a.dtype.kind == "f" else chosen

    return choose


def _safe_divisor(b: Value) -> tuple[Value, Value]:
    """The lanes in which dividing by `b` might trap, and `b` with a 1 in those.

    The processor traps on a division of integers by 0, and on that of the least integer by -1.
    """
    traps = b.eq(0) | b.eq(-1) if b.dtype.kind == "i" else b.eq(0)
    return traps, traps.select(1, b)


def _divide(a: Value, b: Value) -> Value:
    if a.dtype.kind == "f":
        return a / b
    traps, divisor = _safe_divisor(b)
    return traps.select(a * b, a / divisor)  # For a divisor of 0 or -1, the product is NumPy's result.


def _fmod(a: Value, b: Value) -> Value:
    return _elementary("fmod", a, b) if a.dtype.kind == "f" else a % _safe_divisor(b)[1]


def _right_shift(a: Value, b: Value) -> Value:
    """A shift by a negative number, or by all the bits or more, leaves only the sign. LLVM leaves that undefined."""
    top = 8 * a.dtype.itemsize - 1
    return ((b < 0) | (b > top)).select((a >> top) >> 1, a >> b)


def _elementary(name: str, *operands: Value) -> Value:
    """A function from `maths`, written inline for a vector.

    Scalar code may use such a function thousands of times, so it calls one shared copy instead.
    """
    function, dtype = operands[0].function, operands[0].dtype
    if name in ONE_LANE_AT_A_TIME and dtype.itemsize == 8:
        return _from_c_library(C_NAMES[name], *operands)
    if any(x.lanes > 1 for x in operands):
        return FUNCTIONS[name](*function.match(*operands))
    shared = function.module.define(lambda _, *x: FUNCTIONS[name](*x), *[(dtype,)] * len(operands), key=(name, dtype))
    return function.call(shared, operands, dtype)


def _rounded(how: str, x: Value) -> Value:
    return x.intrinsic(how) if x.dtype.kind == "f" else x


def _from_c_library(name: str, *operands: Value) -> Value:
    """Calls a C function on each lane. The calls are in a loop, since one for each lane would take long to compile."""
    function, dtype = operands[0].function, operands[0].dtype
    values = function.match(*operands)
    lanes, kind = values[0].lanes, type_name(dtype)
    function.module.declarations[name] = f"declare {kind} @{name}({', '.join([kind] * len(values))})"
    if lanes == 1:
        return function.call(name, values, dtype)
    cells = [function.stack(dtype, lanes) for _ in values]
    for cell, value in zip(cells, values):
        cell.store(value)
    function.loop(lanes, lambda i: (cells[0] + i).store(function.call(name, [cell[i] for cell in cells], dtype)))
    return cells[0].load(lanes)


OPERATIONS: dict[str, Callable[..., Value]] = {
    **{name: functools.partial(_elementary, name) for name in FUNCTIONS},
    **{name: functools.partial(_rounded, name) for name in ("floor", "ceil", "trunc", "rint")},
    "copysign": lambda a, b: a.intrinsic("copysign", b),
    "add": lambda a, b: a | b if a.dtype.kind == "b" else a + b,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": _divide,
    "fmod": _fmod,
    "negative": operator.neg,
    "absolute": abs,
    "sign": lambda x: (x > 0).select(1, (x < 0).select(-1, x)),
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "maximum": _extreme(operator.gt),
    "minimum": _extreme(operator.lt),
    "equal": Value.eq,
    "not_equal": Value.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "right_shift": _right_shift,
    "where": Value.select,
}
