"""Elementwise ops that are given by a formula and its partial derivatives, and what such formulas share."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OUT, Kind, Op, Rule
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.backends.arrays.dtypes import FLOAT64, Array, DType
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.eager.thresholds import Fusion

Kernel = Callable[..., Array]


class Formula(Op):
    """`value(xp, *operands, *settings)`, with a slope for each operand that takes the same arguments.

    They get the operands as arrays of one float dtype, which is float64 if the op `widens`. If it `reads_result`, the
    slopes get that before the operands. A slope of None means that the operand gets no gradient.
    """

    def __init__(
        self,
        name: str,
        value: Kernel,
        *slopes: Kernel | None,
        widens: bool = False,
        reads_result: bool = False,
        fusion: Fusion = Fusion.ELEMENTS,
    ) -> None:
        arity = len(slopes)

        @np.errstate(all="ignore")
        def forward(xp: Namespace, *arguments: Any) -> Array:
            dtype = float_dtype(arguments[:arity])
            operands = [cast(xp, x, FLOAT64 if widens else dtype) for x in arguments[:arity]]
            return cast(xp, value(xp, *operands, *arguments[arity:]), dtype)

        def rule_for(slope: Kernel) -> Rule:
            def rule(xp: Namespace, g: Array, out: Array, *arguments: Any) -> Array:
                given = (out, *arguments[:arity]) if reads_result else arguments[:arity]
                operands = [cast(xp, x, FLOAT64 if widens else g.dtype) for x in given]
                return cast(xp, g * slope(xp, *operands, *arguments[arity:]), g.dtype)

            return rule

        super().__init__(name, forward, [x and rule_for(x) for x in slopes], kind=Kind.ELEMENTWISE, fusion=fusion)
        self.reads = ((*self.places, *[OUT] * reads_result),) * arity

    def __call__(self, *operands: Any) -> Tensor:
        """Eager code would compile a kernel for each value of an int, and takes a float as an input."""
        return apply(self, *[float(x) if type(x) is int else x for x in operands])


def float_dtype(operands: Sequence[Any]) -> DType:
    """The float dtype that arrays and Python numbers promote to."""
    return _promoted(*[x.dtype for x in operands if hasattr(x, "dtype")])


@functools.cache
def _promoted(*dtypes: DType) -> DType:
    return np.result_type(*dtypes, 1.0)


def cast(xp: Namespace, x: Any, dtype: DType) -> Array:
    if not hasattr(x, "dtype"):
        return xp.full((), x, dtype)
    return x if x.dtype == dtype else xp.astype(x, dtype)


def no_slope(message: str) -> Kernel:
    """The slope for an operand that has none, which says so when a backward pass asks for it."""

    def refuse(*arguments: Any) -> Array:
        raise NotImplementedError(message)

    return refuse


def _checked(xp: Namespace, x: Array, is_bad: Array, message: str) -> Array:
    count = xp.check_range(xp.sum(is_bad, tuple(range(is_bad.ndim)), False), 0, 0, message)
    return x + xp.astype(count, x.dtype)  # which is 0, and keeps a compiler from dropping the check


_CHECKED = Op("check", _checked, [lambda xp, g, *unread: g, None])


def checked(x: Tensor, is_bad: Tensor, message: str) -> Tensor:
    """`x`. If any of `is_bad` holds, this raises a ValueError, in compiled code too."""
    return apply(_CHECKED, x, is_bad, message)


def choose(xp: Namespace, condition: Array, then: Callable[[], Array], otherwise: Callable[[], Array]) -> Array:
    """`where(condition, then(), otherwise())`. NumPy skips a side that no element takes, and so its shape too."""
    if xp is NUMPY and (count := np.count_nonzero(condition)) in (0, condition.size):
        return then() if count else otherwise()
    return xp.where(condition, then(), otherwise())


def nan_unless(xp: Namespace, is_valid: Array, x: Array) -> Array:
    """`x`, or NaN. It is a product, since `where` would give the NaN a slope of 0."""
    return x if is_valid is np.True_ else x * xp.where(is_valid, xp.full((), 1, x.dtype), math.nan)


def times(xp: Namespace, factor: Array, x: Array) -> Array:
    """`factor * x`, in which 0 times infinity is 0."""
    return factor * xp.where((factor == 0) & (xp.absolute(x) == math.inf), 0, x)


def over(xp: Namespace, a: Array, b: Array) -> Array:
    """`a / b`, in which 0 / 0 is 0. It is the slope of a * log(b)."""
    return a / xp.where((a == 0) & (b == 0), 1, b)
