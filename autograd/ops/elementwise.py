"""Declares an elementwise op together with its public function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OPS, Kind, Op, Rule, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.hot_code import HOT, heat_what_is_used, swappable, uses
from tapegrad.autograd.ops.publish import FUNCTIONS
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace


def _function(op: Op, is_reflected: bool = False) -> Callable[..., Tensor]:
    """`apply(op, ...)` as a function of the operands. It counts its uses, since `hot_code` speeds up the common ops."""

    def of_one(x: Any, /) -> Tensor:
        uses[op] += 1
        if uses[op] == HOT:
            heat_what_is_used()
        return apply(op, x)

    def of_two(a: Any, b: Any, /) -> Tensor:
        uses[op] += 1
        if uses[op] == HOT:
            heat_what_is_used()
        return apply(op, a, b)

    def reflected(b: Any, a: Any, /) -> Tensor:
        uses[op] += 1
        if uses[op] == HOT:
            heat_what_is_used()
        return apply(op, a, b)

    return swappable(of_one if op.arity == 1 else reflected if is_reflected else of_two, op)


def elementwise(
    name: str,
    doc: str,
    forward: Callable[..., Array],
    *rules: Rule | None,
    saves: Sequence[str] = (),
) -> Callable[..., Tensor]:
    """The public function of a new op."""
    op = define(name, forward, rules, saves, kind=Kind.ELEMENTWISE)
    function = FUNCTIONS[name] = _function(op)
    function.__doc__, function.__module__ = doc, "tapegrad"
    return function


def reflected(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The function of an elementwise op with its two operands swapped, for operators such as `__rsub__`."""
    return _function(OPS[function.__name__], is_reflected=True)


def unary(name: str, doc: str, rule: Rule, saves: str = "x") -> Callable[..., Tensor]:
    """`elementwise`, for the primitive of the same name."""
    return elementwise(name, doc, lambda xp, x: getattr(xp, name)(x), rule, saves=[saves])


def as_floats(xp: Namespace, a: Any, b: Any) -> tuple[Array, Array]:
    """Two operands, of which one may be a Python number, as arrays of the float dtype that they promote to."""
    if hasattr(a, "dtype") and hasattr(b, "dtype") and a.dtype is b.dtype and a.dtype.kind == "f":
        return a, b
    dtype = np.result_type(*[x.dtype for x in (a, b) if hasattr(x, "dtype")], 1.0)
    a, b = (xp.astype(x, dtype) if hasattr(x, "dtype") else xp.full((), x, dtype) for x in (a, b))
    return a, b
