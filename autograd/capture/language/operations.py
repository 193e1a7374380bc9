"""Python's operators, on any mixture of real values and stand-ins."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture.calls import purity
from tapegrad.autograd.capture.language import attributes, brackets, python_arithmetic
from tapegrad.autograd.capture.language.traced_numbers import as_number, is_python_number, is_traced_number, settled
from tapegrad.autograd.capture.state import sparse_operands
from tapegrad.autograd.capture.values import ATOMS, Late, is_a, is_labelled, is_traced
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.changing_sizes import LiveLength, is_fixed
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.origins import is_core
from tapegrad.autograd.jit.proxies import ARITHMETIC, COMPARISONS, Data, Plain
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.weak import strong
from tapegrad.backends.arrays.dtypes import BOOL
from tapegrad.backends.compiler.ir.lengths import same_shape

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

_BINARY = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod"},
    **{ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"},
}
_COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_MOST_GUARDED = 2  # numbers that one test compares in the launcher. Each may double the number of programs
_UNARY = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}


def binary(interpreter: Interpreter, op: Any, a: Any, b: Any, in_place: bool = False) -> Any:
    name = _BINARY[op]
    if in_place and is_a(a, purity.CONTAINERS) and hasattr(a, f"__i{name}__"):
        return interpreter.call(attributes.special(interpreter, a, f"__i{name}__"), b)
    methods = [*[(a, f"__i{name}__", b)] * in_place, (a, f"__{name}__", b), (b, f"__r{name}__", a)]
    return _applied(interpreter, getattr(operator, f"__{'i' * in_place}{name}__"), methods, a, b)


def unary(interpreter: Interpreter, op: Any, x: Any) -> Any:
    if op is ast.Not:
        flag = truth(interpreter, x)
        return not flag if type(flag) is bool else as_number(~flag._tensor)
    return _applied(interpreter, getattr(operator, _UNARY[op]), [(x, f"__{_UNARY[op]}__")], x)


def absolute(interpreter: Interpreter, x: Any) -> Any:
    return _applied(interpreter, operator.abs, [(x, "__abs__")], x)


def compare(interpreter: Interpreter, op: Any, a: Any, b: Any) -> Any:
    if op in (ast.Is, ast.IsNot):
        return interpreter.is_same(a, b) is (op is ast.Is)
    if op in (ast.In, ast.NotIn):
        found = truth(interpreter, brackets.contains(interpreter, b, a))
        return found if op is ast.In else unary(interpreter, ast.Not, found)
    name, numbers = _COMPARISONS[op], interpreter.compared.setdefault(interpreter.site, set())
    numbers.update(x._variable for x in (a, b) if is_a(x, Live) and type(x) is not LiveLength)
    if len(numbers) > _MOST_GUARDED and is_python_number(a) and is_python_number(b):
        a, b = (as_number(x) if is_a(x, Live) else x for x in (a, b))
    return _applied(
        interpreter, getattr(operator, name), [(a, f"__{name}__", b), (b, f"__{_MIRRORED[name]}__", a)], a, b
    )


def _applied(interpreter: Interpreter, function: Any, methods: list[tuple[Any, ...]], *operands: Any) -> Any:
    if all(is_a(x, ATOMS) for x in operands):
        return function(*operands)
    is_own, first, last = False, type(operands[0]), type(operands[-1])
    is_subclass = last is not first and issubclass(last, first) and len(methods) > 1
    if is_subclass and getattr(last, methods[-1][1], None) is not getattr(first, methods[-1][1], None):
        methods = [*methods[:-2], methods[-1], methods[-2]]  # a subclass's own reflected method comes first
    for holder, name, *others in methods:
        if method := attributes.own_method(interpreter, holder, name):
            is_own = True
            if (result := interpreter.call(method, *others)) is not NotImplemented:
                return result
    is_equality = function in (operator.eq, operator.ne)
    if (
        is_equality
        and any(is_own or (type(x).__eq__ is object.__eq__ and type(x) is not Late) for x in operands)
        and not any(is_traced(x) or is_a(x, (np.ndarray, np.dtype)) for x in operands)  # a dtype equals `np.float32`
    ):
        return (operands[0] is operands[1]) is (function is operator.eq)
    if is_own:
        raise TypeError(
            f"unsupported operand types for {function.__name__}: {', '.join(type(x).__name__ for x in operands)}"
        )

    if any(map(sparse_operands.is_any_sparse, operands)) and not sparse_operands.is_write(function, operands[0]):
        return sparse_operands.operate(interpreter, function, operands)
    if any(type(x) is Late for x in operands):
        if not any(is_a(x, (Tensor, Plain)) and not is_traced_number(x) for x in operands):
            return interpreter.effects.lazily(function, *operands)
        operands = tuple([interpreter.prepared(x, True, keeps_numbers=True) for x in operands])
    if is_a(operands[0], (str, bytes)) and function in (operator.mod, operator.imod):
        return interpreter.as_text(operator.mod, *operands)
    if all(map(is_python_number, operands)) and any(map(is_traced_number, operands)):
        return python_arithmetic.operate(interpreter, function, operands)
    if (
        all(is_a(x, (int, float, complex, Live)) for x in operands)
        and function.__name__.removeprefix("i") in ARITHMETIC | COMPARISONS
    ):
        return function(*operands)  # which the launcher repeats in a line of its own
    if is_equality and all(type(x) is tuple and all(map(is_fixed, x)) for x in operands):
        return same_shape(*operands) is (function is operator.eq)
    if all(is_a(x, (*ATOMS, Live)) for x in operands):
        return interpreter.call_pure(function, operands, {})
    makes_list = any(is_a(x, (list, tuple)) for x in operands) and function.__name__ in ("add", "mul", "iadd", "imul")
    if makes_list and all(is_a(x, (list, tuple)) or is_python_number(x) for x in operands):
        parts = [interpreter.contents(x) if is_a(x, (list, tuple)) else operator.index(x) for x in operands]
        return interpreter.outside.born(function(*parts))
    known = (*ATOMS, *purity.CONTAINERS, tuple, frozenset, np.ndarray, Tensor, type)
    known += tuple([type(x) for x in operands if hasattr(type(x), "__array__") and any(map(is_traced, operands))])
    if not all(
        is_a(x, known) or is_core(type(x)) or is_labelled(x) or purity.is_pure(type(x)) or type(x) is Late
        for x in operands
    ):
        return interpreter.call_opaque(function, *operands)
    if function.__name__[0] == "i" and function is not operator.invert and is_a(operands[0], np.ndarray):
        interpreter.arrays.before_write(operands[0], is_traced(operands[1]) or is_a(operands[1], Live))
    if any(map(is_traced, operands)):
        has_tensor = any(is_a(x, Tensor) for x in operands)
        operands = tuple([as_number(x) if type(x) is Live and type(x._value) is int else x for x in operands])
        given = tuple([interpreter.prepared(x, True, not has_tensor) for x in operands])
        result = interpreter.call_core(function, given, {}, is_prepared=True)
        interpreter.lines.note(function, operands, result)
        return result
    return interpreter.call_pure(function, operands, {})


def as_index(position: Tensor, count: Any) -> Plain:
    """A loop's position as a Python int."""
    number = as_number(position)
    number._bits = count.bit_length() if type(count) is int else 40
    return number


def on_index(interpreter: Interpreter, function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    return _applied(interpreter, function, [], a, b)


def truth(interpreter: Interpreter, x: Any) -> Any:
    """`bool(x)`, which is a traced bool if it depends on traced values."""
    outside = interpreter.outside
    interpreter.tests += not interpreter.frame.is_library
    if type(x) is bool:
        return x
    if type(x) is Late:
        return truth(interpreter, interpreter.early.needed(interpreter.effects.lazily(bool, x)))
    if type(x) is Data and x._kind is list:
        return len(x) > 0
    if is_a(x, np.ndarray):
        x = interpreter.prepared(x, False)
    if is_a(x, (Tensor, Plain)) and x.size == 1:
        tensor = strong(x._tensor) if type(x) is Plain else as_tensor(x)
        return settled(as_number(tensor if tensor.dtype == BOOL else tensor != 0))
    if method := attributes.own_method(interpreter, x, "__bool__"):
        return truth(interpreter, interpreter.call(method))
    if is_a(x, purity.CONTAINERS) or attributes.own_method(interpreter, x, "__len__"):
        return truth(interpreter, on_index(interpreter, operator.gt, brackets.length(interpreter, x), 0))
    has_a_say = hasattr(type(x), "__bool__") or hasattr(type(x), "__len__")
    if (
        x in outside
        and has_a_say
        and not (is_a(x, (Tensor, tuple, frozenset, type)) or is_labelled(x) or purity.is_pure(type(x)))
    ):
        return truth(interpreter, interpreter.call_opaque(bool, x))
    return bool(x)
