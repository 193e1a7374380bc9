"""Comparisons, boolean algebra and `where`."""

from __future__ import annotations

from typing import Any, overload

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Kind, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.interop.pytorch.torch_calls import FORMS
from tapegrad.autograd.ops.elementwise import elementwise
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.recording.errors import broadcast_problem
from tapegrad.autograd.recording.operands import Proxy, as_tensor
from tapegrad.backends.arrays.dtypes import BOOL, Array, is_complex
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.eager.thresholds import Fusion

equal = elementwise("equal", "a == b.", lambda xp, a, b: a == b, None, None)
not_equal = elementwise("not_equal", "a != b.", lambda xp, a, b: a != b, None, None)
less = elementwise("less", "a < b.", lambda xp, a, b: a < b, None, None)
less_equal = elementwise("less_equal", "a <= b.", lambda xp, a, b: a <= b, None, None)
greater = elementwise("greater", "a > b.", lambda xp, a, b: a > b, None, None)
greater_equal = elementwise("greater_equal", "a >= b.", lambda xp, a, b: a >= b, None, None)


def _is_data(x: Any) -> bool:
    return isinstance(x, (int, float, list, tuple, Proxy)) or hasattr(x, "__array__")


def equality(a: Tensor, b: object) -> Tensor:
    """`a == b`, element by element. Against None or a string it is False, so that `tensor in [None, ...]` works."""
    return equal(a, b) if _is_data(b) else NotImplemented


def inequality(a: Tensor, b: object) -> Tensor:
    """`a != b`, element by element. Against None or a string it is True."""
    return not_equal(a, b) if _is_data(b) else NotImplemented


bitwise_and = elementwise("bitwise_and", "a & b.", lambda xp, a, b: a & b, None, None)
bitwise_or = elementwise("bitwise_or", "a | b.", lambda xp, a, b: a | b, None, None)
bitwise_xor = elementwise("bitwise_xor", "a ^ b.", lambda xp, a, b: a ^ b, None, None)
invert = elementwise("invert", "~x.", lambda xp, x: ~x, None)

logical_and = elementwise("logical_and", "Whether both are not 0.", lambda xp, a, b: xp.logical_and(a, b), None, None)
logical_or = elementwise("logical_or", "Whether either is not 0.", lambda xp, a, b: xp.logical_or(a, b), None, None)
logical_xor = elementwise("logical_xor", "Whether just one is 0.", lambda xp, a, b: xp.logical_xor(a, b), None, None)
logical_not = elementwise("logical_not", "Whether x is 0.", lambda xp, x: xp.logical_not(x), None)


def _size(xp: Namespace, x: Array) -> Array:
    """Of a complex number, that of its larger part, or of an infinite one. The modulus might overflow."""
    if not is_complex(x):
        return xp.absolute(x)
    real, imag = xp.absolute(xp.real(x)), xp.absolute(xp.imag(x))
    return xp.where((real == _INFINITY) | (imag == _INFINITY), _INFINITY, xp.maximum(real, imag))


_INFINITY = float("inf")
isnan = elementwise("isnan", "Whether x is NaN.", lambda xp, x: x != x, None)
isinf = elementwise("isinf", "Whether x is infinite.", lambda xp, x: _size(xp, x) == _INFINITY, None)
isfinite = elementwise(
    "isfinite", "Whether x is neither NaN nor infinite.", lambda xp, x: _size(xp, x) < _INFINITY, None
)


def _diagnose_where(*operands: Array) -> str | None:
    return broadcast_problem(*(getattr(x, "shape", ()) for x in operands))


# False is a 0 that suits a gradient of any dtype, and a mask as well.
WHERE = define(
    "where",
    lambda xp, condition, a, b: xp.where(condition, a, b),
    [
        None,
        lambda xp, g, out, condition, a, b: xp.where(condition, g, False),
        lambda xp, g, out, condition, a, b: xp.where(condition, False, g),
    ],
    saves=("", "condition", "condition"),
    kind=Kind.SELECTION,
    diagnose=_diagnose_where,
    fusion=Fusion.ELEMENTS,
)


@overload
def where(condition: ArrayLike, /) -> tuple[Tensor, ...]: ...
@overload
def where(condition: ArrayLike, a: ArrayLike, b: ArrayLike) -> Tensor: ...
@function
def where(condition: ArrayLike, a: ArrayLike | None = None, b: ArrayLike | None = None) -> Tensor | tuple[Tensor, ...]:
    """`a` where the condition holds, and `b` elsewhere. With neither, the positions where it holds, for each axis.

    What is not chosen gets a gradient of exactly 0, even if its slope is NaN or infinite.

    >>> x = Tensor([0.0, 4.0], requires_grad=True)
    >>> tg.where(x > 0, tg.sqrt(x), x).sum().backward()
    >>> x.grad
    Tensor([1.  , 0.25])
    """
    if a is None and b is None:
        return FORMS["nonzero"](condition, as_tuple=True)
    condition = as_tensor(condition)
    return apply(WHERE, condition if condition.dtype == BOOL else condition != 0, a, b)


@function
def isclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-5, atol: ArrayLike = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether |a - b| <= atol + rtol * |b|. An infinity is close only to itself."""
    a, b = as_tensor(a).detach(), as_tensor(b).detach()
    b = as_tensor(b, np.result_type(b.dtype, 1.0))
    finite = where(isfinite(b), b, 0)
    close = ((abs(a - finite) <= atol + rtol * abs(finite)) & isfinite(b)) | (a == b)
    return close | (isnan(a) & isnan(b)) if equal_nan else close
