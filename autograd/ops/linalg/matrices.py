"""What the ops on stacks of matrices share."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.casting import as_float_tensor
from tapegrad.autograd.ops.products import swap_last
from tapegrad.autograd.ops.publish import FUNCTIONS, function
from tapegrad.autograd.recording.higher_order import TensorNamespace
from tapegrad.autograd.recording.operands import namespace, needs_gradient
from tapegrad.backends.arrays import lapack
from tapegrad.backends.arrays.dtypes import Array, DType, is_complex, real_dtype
from tapegrad.backends.arrays.namespace import Namespace, conjugated
from tapegrad.backends.arrays.numpy_namespace import NUMPY

F = TypeVar("F", bound=Callable[..., Any])

_LARGEST_KEPT = 512


def published(plain: F) -> F:
    """Like `function`, for a name in `np.linalg`."""
    result = function(plain)
    FUNCTIONS[f"linalg.{plain.__name__}"] = FUNCTIONS.pop(plain.__name__)
    return result


def as_matrices(caller: str, a: Any, square: bool = False) -> Tensor:
    """A matrix or a stack of them, in floats. As in NumPy, a wrong shape is a LinAlgError."""
    a = as_float_tensor(a)
    if a.ndim < 2:
        raise np.linalg.LinAlgError(
            f"{caller}: expected a matrix, but got shape {a.shape}; add an axis with a[:, None]"
        )
    if square and a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(
            f"{caller}: expected square matrices in the last two axes, but got shape {a.shape}; "
            "for others use lstsq, pinv, qr or svd"
        )
    return a


def adjoint(xp: Namespace, x: Array) -> Array:
    """The transposes, conjugated if they are complex."""
    return swap_last(xp, conjugated(xp, x))


def as_row(xp: Namespace, x: Array) -> Array:
    return xp.reshape(x, (*x.shape[:-1], 1, x.shape[-1]))


def as_column(xp: Namespace, x: Array) -> Array:
    return xp.reshape(x, (*x.shape, 1))


def as_factor(xp: Namespace, x: Array) -> Array:
    return xp.reshape(x, (*x.shape, 1, 1))


def constant(make: F) -> F:
    """For `make(xp, n, ...)`, a matrix that depends on its arguments alone: keeps those on the CPU that are small."""
    kept = functools.lru_cache(8)(make)
    return cast(F, lambda xp, n, *rest: (kept if xp is NUMPY and n <= _LARGEST_KEPT else make)(xp, n, *rest))


def depth(xp: Namespace, n: int) -> Array:
    """How far below the diagonal each place of an n by n matrix is."""
    places = xp.arange(n)
    return as_column(xp, places) - places


@constant
def is_lower(xp: Namespace, n: int) -> Array:
    """True on the diagonal and below it."""
    return depth(xp, n) >= 0


@constant
def is_diagonal(xp: Namespace, n: int) -> Array:
    return depth(xp, n) == 0


@constant
def two_valued(xp: Namespace, n: int, diagonal: float, others: float, dtype: DType) -> Array:
    return xp.where(depth(xp, n) == 0, diagonal, xp.full((), others, dtype))


def diagonal_row(xp: Namespace, x: Array) -> Array:
    """The diagonals of square matrices, each as a row."""
    return xp.sum(xp.where(is_diagonal(xp, x.shape[-1]), x, 0), (x.ndim - 2,), True)


def lu_of(a: Tensor, *others: Tensor) -> lapack.LU | None:
    """In eager code on the CPU, the factors of large matrices, for an op on these tensors to share with its rules."""
    data = a._data
    if type(data) is not np.ndarray or not lapack.suits(data) or current_trace() or not needs_gradient(a, *others):
        return None
    return None if is_complex(data) else lapack.sound_lu(data)


def through_lu(xp: Namespace, name: str, a: Array, lu: lapack.LU | None) -> tuple[Array, ...]:
    """`xp.linalg(name, a)`, where `lu` came from `lu_of(a)`."""
    return getattr(lu, name)() if lu and xp is NUMPY else xp.linalg(name, a)


def has_variants(xp: Namespace) -> bool:
    """Whether `xp.linalg` takes the names of `lapack.py` as well as those of `numpy.linalg`."""
    return not xp.records and xp.device == "cpu"


def inverse_for_rule(xp: Namespace, variant: str, a: Array) -> Array:
    """The inverse, by one of the variants that have an error of their own for a singular matrix."""
    try:
        return xp.linalg(variant if has_variants(xp) else "inv", a)[0]
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(lapack.SINGULAR[variant]) from None


def recorder(like: Tensor) -> Any:
    """The namespace whose primitives are recorded, on the device of `like`."""
    return TensorNamespace(namespace(like.device))


def frozen(xp: Namespace, x: Array) -> Array:
    """`x` as a constant, for a rule that only tests it."""
    return x.detach() if xp.records else x


def with_slope_of(value: Array, formula: Array) -> Array:
    """`value`, with the derivatives of a formula that gives it less accurately."""
    return value + (formula - formula.detach())


def any_along(xp: Namespace, mask: Array, *axes: int) -> Array:
    """Whether any element is True along some of the last axes, which stay, at length 1."""
    return xp.sum(mask, tuple([mask.ndim + axis for axis in axes]), True) > 0


def largest_along(xp: Namespace, x: Array, *axes: int) -> Array:
    """The largest size along some of the last axes, which stay, at length 1."""
    return xp.max(xp.absolute(x), tuple([x.ndim + axis for axis in axes]), True)


def unit_along(xp: Namespace, x: Array, *axes: int) -> Array:
    """Like `largest_along`, but safe to divide by."""
    largest = largest_along(xp, x, *axes)
    return xp.where(largest == 0, 1, largest)


def extremes(x: np.ndarray) -> tuple[float, float]:
    """The least and the largest element of a NumPy array. For a small one, a search is quicker than a reduction."""
    return (x.item(x.argmin()), x.item(x.argmax())) if x.size else (math.inf, 0.0)


def with_zeros(xp: Namespace, x: Array, axis: int, length: int) -> Array:
    """Matrices padded to `length` along axis -1 or -2."""
    shape = list(x.shape)
    shape[axis] = length - shape[axis]
    return xp.concatenate([x, xp.full(tuple(shape), 0, x.dtype)], x.ndim + axis)


def half_lower(xp: Namespace, x: Array) -> Array:
    """The lower triangle, with half of the diagonal."""
    n = x.shape[-1]
    return xp.where(is_lower(xp, n), x * two_valued(xp, n, 0.5, 1, real_dtype(x.dtype)), 0)


def mirrored(xp: Namespace, x: Array) -> Array:
    """The symmetric or Hermitian matrices that the lower triangles stand for."""
    whole = xp.where(is_lower(xp, x.shape[-1]), x, adjoint(xp, x))
    return xp.where(is_diagonal(xp, x.shape[-1]), xp.real(x), whole) if is_complex(x) else whole


def to_lower(xp: Namespace, g: Array) -> Array:
    """From the gradient of a symmetric matrix, that of the lower triangle that stood for it."""
    return half_lower(xp, g + adjoint(xp, g))
