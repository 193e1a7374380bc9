"""Copies of a tensor: as it is, in another dtype, or on another device."""

from __future__ import annotations

from typing import Any

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Kind, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike
from tapegrad.autograd.ops.complex_forms import takes_complex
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
    DType,
    as_dtype,
    is_complex,
)
from tapegrad.backends.arrays.switch import resolve
from tapegrad.backends.arrays.threads import state_lock

ASTYPE = define(
    "astype",
    lambda xp, x, dtype: compact(xp.astype(x, dtype), times=1),
    [lambda xp, g, out, x, dtype: g],
    kind=Kind.ELEMENTWISE,
)
takes_complex(ASTYPE)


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
