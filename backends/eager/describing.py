"""Describes a kernel's arguments without their values, and traces it on the descriptions."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapegrad.backends.arrays.dtypes import FLOAT64, DType, Shape
from tapegrad.backends.compiler.ir.nodes import Graph
from tapegrad.backends.compiler.ir.tracer import LateNumber, Symbol, SymbolicNamespace, TraceError

FIXED_NUMBERS = (0, 1, 2, 3, 0.5, -1)  # the compiler does better knowing these; any other is an input

Call = Callable[[Sequence[Any]], Any]
"""A kernel that is ready for arguments of certain shapes."""


class Dense(NamedTuple):
    """An array that is dense once its axes are put in `order` and those of stride 0 are left out."""

    shape: Shape
    dtype: DType
    order: Shape
    stored: Shape  # its shape, with 1 for each axis of stride 0

    @property
    def is_in_order(self) -> bool:
        return self.order == tuple(range(len(self.order)))


class Outline(NamedTuple):
    """Stands for an operand whose values were not kept."""

    shape: Shape
    ndim: int
    dtype: DType


class Setting(NamedTuple):
    value: Any
    kind: type  # since 1 == 1.0 == True


def describe(x: Any) -> Any:
    """A `Dense`, `float` for a number that becomes an input, a `Setting`, or None for an array with gaps."""
    if type(x) is np.ndarray:
        return _layout(x)
    if isinstance(x, np.generic):
        return Dense((), x.dtype, (), ())
    if hasattr(x, "dtype"):
        return Setting(Outline(x.shape, x.ndim, x.dtype), type(x))
    is_input = type(x) is float and (x not in FIXED_NUMBERS or (not x and math.copysign(1, x) < 0))
    return float if is_input else Setting(x, type(x))


def feeds_of(given: Sequence[Any]) -> list[int]:
    """Which of the described arguments are inputs of the compiled code."""
    return [i for i, x in enumerate(given) if x is float or isinstance(x, Dense)]


def _layout(x: np.ndarray) -> Dense | None:
    stored = tuple([length if stride else 1 for length, stride in zip(x.shape, x.strides)])
    order = tuple(sorted(range(x.ndim), key=lambda axis: -x.strides[axis]))
    core = x[tuple(map(slice, stored))] if x.ndim else x
    if core.flags.c_contiguous:
        order = tuple(range(x.ndim))
    return Dense(x.shape, x.dtype, order, stored) if core.transpose(order).flags.c_contiguous else None


class _Number(LateNumber):
    """A float that is none of the fixed numbers."""

    def __init__(self, symbol: Symbol) -> None:
        self._symbol = symbol

    def symbol(self) -> Symbol:
        return self._symbol

    def __eq__(self, other: object) -> bool:
        if type(other) in (int, float) and other in FIXED_NUMBERS:
            return False
        raise TraceError("its value is not known")

    def __bool__(self) -> bool:
        return True

    def __neg__(self) -> _Number:
        return _Number(-self._symbol)


def _arithmetic(name: str, compute: Callable[[Any, Any], Any], swap: bool) -> Callable[..., Any]:
    def method(self: _Number, other: Any) -> Any:
        if type(other) is Symbol:
            return getattr(other.xp, name)(*((other, self) if swap else (self, other)))
        return _Number(
            compute(other, self._symbol) if swap else compute(self._symbol, getattr(other, "_symbol", other))
        )

    return method


for _sign, _name in {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power"}.items():
    setattr(_Number, f"__{_sign}__", _arithmetic(_name, getattr(operator, _sign), swap=False))
    setattr(_Number, f"__r{_sign}__", _arithmetic(_name, getattr(operator, _sign), swap=True))


def inverse(order: Shape) -> Shape:
    return tuple(map(order.index, range(len(order))))


def trace(kernel: Callable[..., Any], given: Sequence[Any]) -> tuple[Graph, list[Symbol], bool] | None:
    """The kernel's graph with no outputs yet, its results, and whether it returns a tuple."""
    xp = SymbolicNamespace()
    args: list[Any] = []
    for x in given:
        if isinstance(x, Dense):
            dense = xp.input(tuple([x.stored[axis] for axis in x.order]), x.dtype)
            args.append(xp.broadcast_to(xp.transpose(dense, inverse(x.order)), x.shape))
        else:
            args.append(_Number(xp.input((), FLOAT64)) if x is float else x and x.value)
    try:
        result = kernel(xp, *args)
    except (TraceError, ValueError, TypeError, IndexError, AttributeError):  # NumPy will do it, or say what is wrong
        return None
    results = list(result) if type(result) is tuple else [result]
    if not all(type(x) is Symbol for x in results):
        return None
    return Graph(xp.builder.inputs, [], list(xp.builder.checks)), results, type(result) is tuple
