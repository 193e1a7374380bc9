"""Arithmetic, with broadcasting and NumPy's promotion."""

from __future__ import annotations

from typing import Any

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Kind, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike
from tapegrad.autograd.ops.complex_forms import complex_rules, conjugating, holomorphic, takes_complex
from tapegrad.autograd.ops.elementwise import as_floats, elementwise
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.recording.devices import TRANSFER
from tapegrad.autograd.recording.operands import as_tensor, check_stays_complex
from tapegrad.autograd.recording.roles import like
from tapegrad.backends.arrays.compaction import compact
from tapegrad.backends.arrays.dtypes import (
    BOOL,
    COMPLEX128,
    FLOAT64,
    INEXACT,
    Array,
    DType,
    as_dtype,
    is_complex,
)
from tapegrad.backends.arrays.namespace import Namespace, conjugated
from tapegrad.backends.arrays.switch import resolve
from tapegrad.backends.arrays.threads import state_lock

add = elementwise(
    "add",
    "The sum a + b, element by element.",
    lambda xp, a, b: a + b,
    lambda xp, g, out, a, b: g,
    lambda xp, g, out, a, b: g,
)
subtract = elementwise(
    "subtract",
    "The difference a - b, element by element.",
    lambda xp, a, b: a - b,
    lambda xp, g, out, a, b: g,
    lambda xp, g, out, a, b: -g,
)
multiply = elementwise(
    "multiply",
    "The product a * b, element by element.",
    lambda xp, a, b: a * b,
    lambda xp, g, out, a, b: g * b,
    lambda xp, g, out, a, b: g * a,
    saves=("b", "a"),
)
divide = elementwise(
    "divide",
    "The quotient a / b, element by element.",
    lambda xp, a, b: a / b,
    lambda xp, g, out, a, b: g / b,
    lambda xp, g, out, a, b: -(g * out) / b,  # out / b alone would overflow or underflow sooner
    saves=("b", "out b"),
)
negative = elementwise(
    "negative", "-x: each element with the opposite sign.", lambda xp, x: -x, lambda xp, g, out, x: -g
)


def flat(xp: Namespace, g: Array, *unused: Any) -> Array:
    """The rule of a step function."""
    return xp.full(g.shape, 0, g.dtype)


floor_divide = elementwise(
    "floor_divide", "a // b: the quotient, rounded down.", lambda xp, a, b: xp.floor_divide(a, b), flat, flat
)
remainder = elementwise(
    "remainder",
    "a % b, which has the sign of b.",
    lambda xp, a, b: xp.remainder(a, b),
    lambda xp, g, out, a, b: g,
    lambda xp, g, out, a, b: -g * xp.floor_divide(a, b),
    saves=("", "a b"),
)


def _power_by_base(xp: Namespace, g: Array, out: Array, a: Array, b: Array) -> Array:
    if not hasattr(b, "shape"):
        return flat(xp, g) if b == 0 else g * (b * a) if b == 2 else g * (b * a ** (b - 1))
    b = xp.astype(b, g.dtype)
    return g * (b * a ** xp.where((a == 0) & (b == 0), 0, b - 1))  # not 0 * 0 ** -1


def _power_by_exponent(xp: Namespace, g: Array, out: Array, a: Array, b: Array) -> Array:
    return g * (out * xp.log(xp.where(a == 0, 1.0, a * 1.0)))  # 0 ** b is flat in b


power = elementwise(
    "power",
    "a ** b: each element of a to the power b.",
    lambda xp, a, b: xp.power(a, b),
    _power_by_base,
    _power_by_exponent,
    saves=("a b", "out a"),
)


def _if_ahead(xp: Namespace, g: Array, a: Array, b: Array) -> Array:
    """All of `g` where a > b, half at a tie, and none where a < b."""
    return xp.where(a < b, 0, xp.where(a == b, g * 0.5, g))


maximum = elementwise(
    "maximum",
    "The larger of a and b, or NaN if either is. A tie shares the gradient equally.",
    lambda xp, a, b: xp.maximum(a, b),
    lambda xp, g, out, a, b: _if_ahead(xp, g, a, b),
    lambda xp, g, out, a, b: _if_ahead(xp, g, b, a),
    saves=("a b", "a b"),
)
minimum = elementwise(
    "minimum",
    "The smaller of a and b, or NaN if either is. A tie shares the gradient equally.",
    lambda xp, a, b: xp.minimum(a, b),
    lambda xp, g, out, a, b: _if_ahead(xp, g, b, a),
    lambda xp, g, out, a, b: _if_ahead(xp, g, a, b),
    saves=("a b", "a b"),
)

ASTYPE = define(
    "astype",
    lambda xp, x, dtype: compact(xp.astype(x, dtype), times=1),
    [lambda xp, g, out, x, dtype: g],
    kind=Kind.ELEMENTWISE,
)

takes_complex(add, subtract, negative, maximum, minimum, ASTYPE)
holomorphic(divide)
complex_rules(
    multiply,
    lambda xp, g, out, a, b: g * conjugated(xp, b),
    lambda xp, g, out, a, b: g * conjugated(xp, a),
    saves=("b", "a"),
)
complex_rules(
    power,
    conjugating(_power_by_base),
    conjugating(lambda xp, g, out, a, b: _power_by_exponent(xp, g, out, as_floats(xp, a, out)[0], b)),
    saves=("a b", "out a"),
)


@function
def astype(x: ArrayLike, dtype: DTypeLike, *, copy: bool = True) -> Tensor:
    """A copy in another dtype, or without `copy` the tensor itself if it has that dtype.

    Between floats and complex numbers, the gradient passes. To make complex numbers real, take `.real` or `abs`.

    >>> Tensor([1.5, 2.5]).astype("float32")
    Tensor([1.5, 2.5], dtype=float32)
    """
    return _converted(as_tensor(x), as_dtype(dtype)) if copy else as_tensor(x, as_dtype(dtype))


def _converted(x: Tensor, dtype: DType) -> Tensor:
    if x.dtype.kind == "c" and dtype == BOOL:
        return x != 0
    check_stays_complex("astype", x.dtype, dtype)
    with state_lock:  # the result may share an array that a compiled step in another thread is writing to
        return like(x, apply(ASTYPE, x, dtype))


def cast(x: Tensor, dtype: DTypeLike | None) -> Tensor:
    """`x` in the dtype that a user's `dtype=` asks for, if any."""
    return x if dtype is None else as_tensor(x, as_dtype(dtype))


def as_float_tensor(x: Any) -> Tensor:
    """A tensor of floats or of complex numbers."""
    x = as_tensor(x)
    return x if x.dtype.kind in INEXACT else as_tensor(x, FLOAT64)


def in_double_precision(x: Any) -> Tensor:
    x = as_tensor(x)
    return as_tensor(x, COMPLEX128 if is_complex(x) else FLOAT64)


@function
def copy(x: ArrayLike) -> Tensor:
    """A tensor with the same values and a path to the same gradient, which later writes do not share."""
    x = as_tensor(x)
    return _converted(x, x.dtype)


@function
def positive(x: ArrayLike) -> Tensor:
    """+x: a new tensor with the same values, through which the gradient passes."""
    x = as_tensor(x)
    return apply(ASTYPE, x, x.dtype)


def to(
    x: Tensor,
    target: DTypeLike | Tensor | None = None,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    non_blocking: bool = False,
) -> Tensor:
    """The tensor on a device or in a dtype: `x.to("cuda")`, `x.to("float32")`. Gradients flow back.

    It is `x` itself if nothing changes. A tensor as the target gives both. `non_blocking` has no effect.
    """
    device, dtype = split_target(target, device, dtype)
    if device is not None and (x._is_roaming() or resolve(device).device != x.device):
        x = like(x, apply(TRANSFER, x, x.device, resolve(device).device))
        x._roams = False
    return as_tensor(x, dtype)


def split_target(
    target: DTypeLike | Tensor | None, device: str | None, dtype: DTypeLike | None
) -> tuple[str | None, Any]:
    """The device and dtype that the arguments of a `.to(...)` name."""
    if isinstance(target, Tensor):
        device, dtype = target.device, target.dtype
    elif isinstance(target, str) and not target.startswith(("float", "int", "uint", "bool", "double", "complex")):
        device = target
    elif target is not None:
        dtype = target
    return device, None if dtype is None else as_dtype(dtype)
