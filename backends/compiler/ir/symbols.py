"""What a kernel computes with while it is traced: arrays and numbers that have no values yet."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Container
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tapegrad.backends.compiler.ir.graph import Variable


class TraceError(RuntimeError):
    """A function did something that compiled code cannot repeat."""


class Symbol(NDArrayOperatorsMixin):
    """An array that stands for a `variable` of the graph. Its operators call `xp`, the tracer that made it."""

    __slots__ = ("dtype", "shape", "variable", "xp")

    def __init__(self, xp: Any, variable: Variable) -> None:
        self.xp, self.variable = xp, variable
        self.shape, self.dtype = variable.type

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Symbol:
        return getattr(self.xp, ufunc.__name__)(*operands)

    def __bool__(self) -> bool:
        raise TraceError("a kernel cannot branch on an array's values")

    def __repr__(self) -> str:
        return f"Symbol({self.variable.type})"


class LateNumber:
    """A Python float that a program receives at run time. Like any Python number, it yields to an array's dtype."""

    __slots__ = ()

    def symbol(self) -> Symbol:
        raise NotImplementedError


class SymbolicFloat(LateNumber):
    """One whose arithmetic goes into the graph. It is known only to be none of the numbers `unlike`, which has 0."""

    def __init__(self, symbol: Symbol, unlike: Container[float]) -> None:
        self._symbol, self._unlike = symbol, unlike

    def symbol(self) -> Symbol:
        return self._symbol

    def __eq__(self, other: object) -> bool:
        if type(other) in (int, float) and other in self._unlike:
            return False
        raise TraceError("its value is not known")

    def __bool__(self) -> bool:
        return self != 0

    def __neg__(self) -> SymbolicFloat:
        return SymbolicFloat(-self._symbol, self._unlike)


def _arithmetic(name: str, compute: Callable[[Any, Any], Any], swap: bool) -> Callable[..., Any]:
    def method(self: SymbolicFloat, other: Any) -> Any:
        if type(other) is Symbol:
            return getattr(other.xp, name)(*((other, self) if swap else (self, other)))
        other = getattr(other, "_symbol", other)
        return SymbolicFloat(compute(other, self._symbol) if swap else compute(self._symbol, other), self._unlike)

    return method


for _sign, _name in {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power"}.items():
    setattr(SymbolicFloat, f"__{_sign}__", _arithmetic(_name, getattr(operator, _sign), swap=False))
    setattr(SymbolicFloat, f"__r{_sign}__", _arithmetic(_name, getattr(operator, _sign), swap=True))
