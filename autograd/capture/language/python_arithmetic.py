"""Python's own arithmetic on traced numbers. Unlike NumPy's, it raises on a division by zero, and never wraps round."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture.language.traced_numbers import as_number, is_traced_number, known
from tapegrad.autograd.capture.values import is_a
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.ops.publish import FUNCTIONS
from tapegrad.autograd.recording.leaving import leave_tape
from tapegrad.autograd.recording.weak import strong
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.arrays.dtypes import BOOL, FLOAT64, INT64
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

_LOGICAL = ("and", "or", "xor", "eq", "ne", "lt", "le", "gt", "ge")
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_SMALL_STEP = 20  # bits: no loop is long enough to overflow by such steps
_TOO_LARGE = "a Python int outgrows the 64 bits that it has in compiled code"
NUMPY_NAMES = {"pow": "power", "fabs": "absolute", "lgamma": "gammaln"}
NUMPY_NAMES |= {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")}
_NEVER_RAISE = ("fabs", "tanh", "atan", "atan2", "asinh", "erf", "erfc", "isnan", "isinf", "isfinite", "copysign")


def operate(interpreter: Interpreter, function: Any, operands: Sequence[Any]) -> Any:
    """`function` is one of `operator`'s."""
    name = function.__name__.strip("_")
    name = name if name == "invert" else name.removeprefix("i")
    function = getattr(operator, f"__{name}__")
    if name.endswith("shift"):
        if type(operands[1]) is not int or not 0 <= operands[1] < 63:
            return function(*map(operator.index, operands))
        return operate(
            interpreter, operator.mul if name[0] == "l" else operator.floordiv, (operands[0], 1 << operands[1])
        )
    operands = [x._pin() if is_a(x, Live) and type(x._value) is int and not abs(x) < 2**63 else x for x in operands]
    if any(type(x) is int and abs(x) >> 63 for x in operands):
        return function(*[x._tensor.item() if is_traced_number(x) else x for x in operands])
    values = [x if type(x) in (int, float, complex) else as_number(x)._tensor for x in operands]
    if name not in _LOGICAL:
        values = [as_number(x, INT64)._tensor if is_a(x, Tensor) and x.dtype == BOOL else x for x in values]
    if function is operator.pow and all(interpreter.type_of(x) not in (float, complex) for x in operands):
        values = _for_power(interpreter, *values)
    if function in _DIVISIONS:
        _check_divisor(interpreter, function, operands)
    result = as_number(function(*values))
    if function is operator.pow and result.dtype == FLOAT64:
        _raise_like(function, operands, result)
    if result.dtype == INT64:
        interpreter.lines.note(function, operands, result)
        if _may_overflow(function, operands, result):
            estimate = function(*[as_number(x, FLOAT64)._tensor for x in values])
            interpreter.expect(abs(estimate) < 2.0**63 - 4096, interpreter.loop_sites, _TOO_LARGE)
    return result


def _for_power(interpreter: Interpreter, base: Any, exponent: Any) -> list[Any]:
    """An int to a negative power is a float. Once one exponent has been negative, all results here are floats."""
    lesson = interpreter.site, pow
    if lesson in interpreter.lessons.plain if is_a(exponent, Tensor) else exponent < 0:
        return [as_number(base, FLOAT64)._tensor, exponent]
    if is_a(exponent, Tensor):
        interpreter.expect(exponent >= 0, [lesson], "an exponent is negative")
        exponent = as_number(np.maximum(exponent, 0))._tensor
    return [base, exponent]


def _bits(x: Any) -> int:
    if is_a(x, Live):
        return 31 if abs(x) < 2**31 else 63
    return int(x).bit_length() if type(x) in (int, bool) else 1 if x.dtype == BOOL else x._bits


def _may_overflow(function: Any, operands: Sequence[Any], result: Plain) -> bool:
    bits = list(map(_bits, operands))
    if function in (operator.add, operator.sub):
        result._bits = min(max(bits) + 1, 63)
        return max(bits) == 63 and min(bits) > _SMALL_STEP
    if function is operator.mul:
        result._bits = min(sum(bits), 63)
        return sum(bits) > 63
    if function in (operator.floordiv, operator.mod):
        result._bits = bits[function is operator.mod]
    return function is operator.pow


def _check_divisor(interpreter: Interpreter, function: Any, operands: Sequence[Any]) -> None:
    divisor = operands[1]
    is_zero = divisor == 0 if not is_traced_number(divisor) else as_number(divisor._tensor == 0)
    if type(is_zero) is bool or interpreter.handlers:
        if interpreter.guess(is_zero, False, TraceError("it may catch a division by zero")):
            function(*[interpreter.type_of(x)(value) for x, value in zip(operands, (1, 0))])
    else:
        _fail_if(is_zero._tensor, function, operands)


def _raise_like(function: Any, operands: Sequence[Any], result: Plain) -> None:
    """Python raises where NumPy would make a NaN or an infinity from finite numbers."""
    failed: Any = ~np.isfinite(result._tensor)
    for x in operands:
        failed = failed & np.isfinite(as_number(x, FLOAT64)._tensor)
    _fail_if(failed, function, operands)


def _fail_if(failed: Tensor, function: Callable[..., Any], operands: Sequence[Any]) -> None:
    """The program stops there, and has Python make the real call, for the sake of its error."""

    def complain(*values: np.ndarray) -> None:
        numbers = [x.item() for x in values]
        raise TraceError(f"jit: {function.__name__}{tuple(numbers)} is {function(*numbers)}, which cannot be compiled")

    data = strong(failed)._data
    if type(data) is not Batched and ((value := known(failed)) is None or value):
        data.xp.fail_if(data, complain, *[strong(as_number(x)._tensor)._data for x in operands])


def through_math(function: Any, args: tuple[Any, ...]) -> Any:
    """A function of `math` on traced numbers, or NotImplemented if we have no counterpart."""
    name = function.__name__
    ours = FUNCTIONS.get(NUMPY_NAMES.get(name, name))
    has_other_arity = name in ("log", "hypot") and len(args) != 1 + (name == "hypot")
    if ours is None or name in ("prod", "isclose", "remainder") or has_other_arity:
        return NotImplemented
    for x in args:
        if is_a(x, Tensor):
            leave_tape(x, "converting to a Python float")
    result = as_number(ours(*[as_number(x, FLOAT64)._tensor for x in args]))
    if function in (math.floor, math.ceil, math.trunc):
        return as_int(result)
    if name not in (*_NEVER_RAISE, "sin", "cos", "tan", "hypot"):
        _raise_like(function, args, result)
    return result


def as_int(x: Any) -> Plain:
    """`int(x)`."""
    if x.dtype.kind == "f":
        _fail_if(~(abs(as_number(x)._tensor) < 2.0**63), int, [x])
    return as_number(x, INT64)
