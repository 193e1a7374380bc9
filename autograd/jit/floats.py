"""What a traced function receives in place of a float, so that a new value needs no new program."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.jit.proxies import ARITHMETIC, COMPARISONS, Data, Plain
from tapegrad.autograd.jit.script import Script
from tapegrad.autograd.recording.operands import Proxy
from tapegrad.backends.arrays.dtypes import DType, Shape
from tapegrad.backends.compiler.ir.symbols import LateNumber, Symbol, TraceError


class Feeding(Protocol):
    """What a float needs of the trace: the launcher's code, and a way to become an input of the program."""

    script: Script
    floats: list[Live]

    def feed(self, expression: str, shape: Shape, dtype: DType) -> Symbol: ...


class Live(Proxy):
    """A floating-point number that may differ on each call, and is the launcher's `variable`.

    Arithmetic on it is repeated by the launcher. A comparison holds for the calls with the same
    outcome. Anything else that Python does with it holds only for this very value.
    """

    __slots__ = ("_path", "_symbol", "_trace", "_value", "_variable")

    def __init__(self, trace: Feeding, value: Any, variable: str, path: str) -> None:
        self._trace, self._value, self._variable, self._path = trace, value, variable, path
        self._symbol: Symbol | None = None
        trace.floats.append(self)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # so that isinstance(x, float) answers as it would in eager code
        return type(self._value)

    def rebind(self, value: Any, variable: str) -> None:
        """For the trace of a backward pass, whose launcher finds the number elsewhere."""
        self._value, self._variable, self._symbol = value, variable, None
        self._trace.floats.append(self)

    def symbol(self) -> Symbol:
        if self._symbol is None:
            dtype, script = np.result_type(self._value), self._trace.script
            expression = (
                script.let(f"{script.constant(np.int64)}({self._variable})")
                if type(self._value) is int
                else self._variable
            )
            self._symbol = self._trace.feed(expression, (), dtype)
        return self._symbol

    def as_tensor(self) -> Tensor:
        return wrap(self.symbol())._off_tape()  # inside a loop, that is a tensor of the loop's own

    def _pin(self) -> Any:
        script = self._trace.script
        script.guard(script.unchanged(self._variable, self._value), f"{self._path}, whose value Python code uses,")
        return self._value

    def _derive(self, template: str, compute: Callable[..., Any], *operands: Any) -> Any:
        if not all(isinstance(x, (Live, int, float, complex, np.number, np.bool_)) for x in operands):
            return NotImplemented
        script = self._trace.script
        try:
            value = compute(*(x._value if isinstance(x, Live) else x for x in operands))
        except Exception:  # which the traced code may catch, and go a way that holds only for these values
            for x in operands:
                if isinstance(x, Live):
                    x._pin()
            raise
        expression = template.format(*(x._variable if isinstance(x, Live) else script.constant(x) for x in operands))
        if type(value) is bool:
            script.guard(expression if value else f"not ({expression})", f"{self._path}, whose value Python code uses,")
            return value
        variable = script.let(expression)
        if variable not in script.numbers:  # so that it is one input, however often the function computes it
            script.numbers[variable] = live(self._trace, value, variable, self._path)
        result = script.numbers[variable]
        if type(value) is not int and not isinstance(value, (float, complex, np.number)):
            return result._pin()
        if "**" in template:  # the power of a negative float may be complex
            script.guard(f"type({variable}) is {script.constant(type(value))}", self._path)
        return result

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if any(issubclass(type(x), (Symbol, Tensor, Plain, Data)) for x in operands):
            return NotImplemented
        if current_trace() is None and any(type(x) is np.ndarray for x in operands):
            raise TraceError(
                f"{self._path} is a float that may differ on each call, but code that runs on plain arrays uses it; "
                "pass it to your primitive as an operand"
            )
        if method == "__call__" and not options:
            template = f"{self._trace.script.constant(ufunc)}({', '.join(['{}'] * len(operands))})"
            result = self._derive(template, ufunc, *operands)
            return Plain.__array_ufunc__(self, ufunc, method, *operands) if result is NotImplemented else result
        return getattr(ufunc, method)(*(x._pin() if isinstance(x, Live) else x for x in operands), **options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._pin(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._value, name)
        if name not in ("shape", "ndim", "size", "dtype"):
            self._pin()
        return found

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __deepcopy__(self, memo: Any = None) -> Live:
        return self

    __copy__ = __deepcopy__

    def __neg__(self) -> Any:
        return self._derive("-{}", operator.neg, self)

    def __abs__(self) -> Any:
        return self._derive("abs({})", abs, self)

    def __pos__(self) -> Live:
        return self


class LiveFloat(Live, LateNumber):
    """A Python float or complex number, which unlike a NumPy scalar yields to the dtype of a tensor."""

    __slots__ = ()


def live(trace: Feeding, value: Any, variable: str, path: str) -> Live:
    return (LiveFloat if type(value) in (float, complex) else Live)(trace, value, variable, path)


def _live_operator(name: str, sign: str, swap: bool = False) -> Callable[..., Any]:
    def method(self: Live, other: Any) -> Any:
        return self._derive(f"{{}} {sign} {{}}", getattr(operator, name), *((other, self) if swap else (self, other)))

    return method


def _pinning(name: str) -> Callable[..., Any]:
    return lambda self, *args: getattr(self._pin(), name)(*args)


for _name, _sign in (ARITHMETIC | COMPARISONS).items():
    setattr(Live, f"__{_name}__", _live_operator(_name, _sign))
    if _name in ARITHMETIC:
        setattr(Live, f"__r{_name}__", _live_operator(_name, _sign, swap=True))
for _name in (
    "float",
    "int",
    "index",
    "round",
    "trunc",
    "floor",
    "ceil",
    "divmod",
    "rdivmod",
    "hash",
    "format",
    "repr",
    "str",
):
    setattr(Live, f"__{_name}__", _pinning(f"__{_name}__"))
