"""Takes the arguments of `scipy.linalg`'s functions as SciPy does."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.casting import as_float_tensor
from tapegrad.autograd.ops.linalg.matrices import as_matrices
from tapegrad.autograd.ops.publish import function_of
from tapegrad.autograd.ops.shapes import broadcast_to
from tapegrad.autograd.recording.errors import broadcast_problem
from tapegrad.autograd.recording.higher_order import TensorNamespace
from tapegrad.autograd.recording.operands import as_tensor, namespace, roaming
from tapegrad.backends.arrays.dtypes import Array, DType, Shape, is_complex
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.compiler.ir.lengths import broadcast_shapes

published = function_of("scipy.linalg")


class _Recorder(TensorNamespace):
    """Its new tensors count as plain data, so they do not keep an argument that is plain from changing its device."""

    def full(self, shape: Shape, value: float, dtype: DType) -> Tensor:
        return roaming(super().full(shape, value, dtype))

    def arange(self, count: int) -> Tensor:
        return roaming(super().arange(count))


def recorder(like: Tensor) -> Any:
    """The namespace whose primitives are recorded."""
    return _Recorder(namespace(like.device))


def _check_finite(xp: Namespace, x: Array, message: str) -> Array:
    largest = float(np.finfo(x.dtype).max)
    if is_complex(x):
        x = xp.maximum(xp.absolute(xp.real(x)), xp.absolute(xp.imag(x)))
    return xp.check_range(x, -largest, largest, message)


_CHECK_FINITE = Op("check_finite", _check_finite, [None])


def _is_plainly_finite(x: Tensor) -> bool:
    """A quick test in eager code on the CPU."""
    return not current_trace() and type(x._data) is np.ndarray and bool(np.isfinite(x._data).all())


def finite(caller: str, name: str, x: Tensor, check_finite: bool) -> Tensor:
    """`x`, after the check that SciPy makes."""
    if check_finite and not _is_plainly_finite(x):
        apply(_CHECK_FINITE, x, f"{caller}: {name} holds {{}}, but must not contain infs or NaNs; see tg.isfinite")
    return x


def as_square(caller: str, a: ArrayLike, check_finite: bool, name: str = "a") -> Tensor:
    """A stack of square matrices, in floats. A single number is a matrix too."""
    a = as_float_tensor(a)
    a = a.reshape(1, 1) if a.ndim < 2 and a.size == 1 else a
    return finite(caller, name, as_matrices(caller, a, square=True), check_finite)


def common_stack(caller: str, *matrices: Tensor) -> Shape:
    stacks = [x.shape[:-2] for x in matrices]
    if problem := broadcast_problem(*stacks):
        raise ValueError(f"{caller}: in {' and '.join(str(x.shape) for x in matrices)}, the leading {problem}")
    return broadcast_shapes(*stacks)


def with_stack(x: Tensor, stack: Shape) -> Tensor:
    return x if x.shape[:-2] == stack else broadcast_to(x, (*stack, *x.shape[-2:]))


def in_common_dtype(*tensors: Tensor) -> list[Tensor]:
    dtypes = [x.dtype for x in tensors]
    if len(set(dtypes)) == 1:
        return list(tensors)
    dtype = functools.reduce(np.promote_types, dtypes)
    return [as_tensor(x, dtype) for x in tensors]


def solved(
    caller: str, divide: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: ArrayLike, check_finite: bool
) -> Tensor:
    """`divide(a, b)`, which gets matrices with one dtype and equal leading axes. Here `b` may be a vector too."""
    b, n = finite(caller, "b", as_float_tensor(b), check_finite), a.shape[-1]
    if not b.ndim and n == 1:
        b = b.reshape(1)
    if not b.ndim or b.shape[-min(b.ndim, 2)] != n:
        raise ValueError(
            f"{caller}: there are {n} equations, so b must have shape ({n},) or (..., {n}, k), but it has {b.shape}; "
            "for a stack of vectors pass b[..., None]"
        )
    a, columns = in_common_dtype(a, b.reshape(n, 1) if b.ndim == 1 else b)
    if a.ndim == 2 < b.ndim:  # one division serves the whole stack
        rows = columns.mT
        return divide(a, rows.reshape(math.prod(rows.shape[:-1]), n).mT).mT.reshape(rows.shape).mT
    if a.shape[:-2] != columns.shape[:-2]:
        stack = common_stack(caller, a, columns)
        a, columns = with_stack(a, stack), with_stack(columns, stack)
    x = divide(a, columns)
    return x.reshape(x.shape[:-1]) if b.ndim == 1 else x


def transposition(caller: str, trans: int | str) -> str:
    """ "N" for none, "T" for the transpose, or "C" for the conjugate transpose."""
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"{caller}: trans is {trans!r}; use 0 or 'N', 1 or 'T', or 2 or 'C'")
    return trans if isinstance(trans, str) else "NTC"[trans]


def refuse(caller: str, name: str, value: object, remedy: str) -> None:
    raise NotImplementedError(f"{caller}: {name}={value!r} is not supported; {remedy}")
