"""Declares an elementwise op together with its public function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import IN_TRANSFORM
from tapegrad.autograd.core.fast_paths import with_fast_path
from tapegrad.autograd.core.op import OPS, Kind, Op, Rule, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.interop import pandas_labels
from tapegrad.autograd.ops.publish import FUNCTIONS
from tapegrad.backends.arrays.dtypes import Array


def binary(op: Op, a: Any, b: Any) -> Any:
    """`apply`. Under a transform, a tensor may stand for a plain number, which pandas would not treat as one."""
    if IN_TRANSFORM.get() and (pandas_labels.has_own_arithmetic(a) or pandas_labels.has_own_arithmetic(b)):
        return pandas_labels.combine(op.name, functools.partial(apply, op), a, b)
    return apply(op, a, b)


def _callable(op: Op, swap: bool = False) -> Callable[..., Tensor]:
    is_unary = op.arity == 1

    def general(x: Any, y: Any = None, /) -> Tensor:
        if (y is None) != is_unary:
            problem = "1 operand, but got 2" if is_unary else "2 operands, but one is missing or None (an unset .grad?)"
            raise TypeError(f"{op.name}: expected {problem}")
        return apply(op, x) if is_unary else binary(op, y, x) if swap else binary(op, x, y)

    return with_fast_path(Tensor, op, general, swap) if all(op.rules) else general


def elementwise(
    name: str,
    doc: str,
    forward: Callable[..., Array],
    *rules: Rule | None,
    saves: Sequence[str] = (),
) -> Callable[..., Tensor]:
    """The public function of a new op."""
    op = define(name, forward, rules, saves, Kind.ELEMENTWISE)
    function = FUNCTIONS[name] = _callable(op)
    function.__name__ = function.__qualname__ = name
    function.__doc__, function.__module__ = doc, "tapegrad"
    return function


def reflected(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The function of an elementwise op with its two operands swapped, for operators such as `__rsub__`."""
    return _callable(OPS[function.__name__], swap=True)


def unary(name: str, doc: str, rule: Rule, saves: str = "x") -> Callable[..., Tensor]:
    """`elementwise`, for the primitive of the same name."""
    return elementwise(name, doc, lambda xp, x: getattr(xp, name)(x), rule, saves=[saves])


def as_floats(xp: Any, a: Any, b: Any) -> tuple[Array, Array]:
    """Two operands, of which one may be a Python number, as arrays of the float dtype that they promote to."""
    if hasattr(a, "dtype") and hasattr(b, "dtype") and a.dtype is b.dtype and a.dtype.kind == "f":
        return a, b
    dtype = np.result_type(*[x.dtype for x in (a, b) if hasattr(x, "dtype")], 1.0)
    a, b = (xp.astype(x, dtype) if hasattr(x, "dtype") else xp.full((), x, dtype) for x in (a, b))
    return a, b
