"""Eigenvalues and eigenvectors of matrices that need not be symmetric."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.linalg.factoring import Decomposition, Factored
from tapegrad.autograd.ops.linalg.matrices import (
    adjoint,
    any_along,
    as_matrices,
    as_row,
    frozen,
    is_diagonal,
    largest_along,
    published,
)
from tapegrad.autograd.ops.linalg.ties import differences
from tapegrad.autograd.ops.linalg.unknown import epsilon, resolution, unknown
from tapegrad.autograd.ops.products import swap_last
from tapegrad.autograd.recording.operands import needs_gradient
from tapegrad.backends.arrays import cusolver_calls
from tapegrad.backends.arrays.dtypes import Array, DType, Shape, complex_dtype
from tapegrad.backends.arrays.namespace import Namespace, squared_size
from tapegrad.backends.arrays.routines import Routine


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


def _by_numpy(a: np.ndarray, has_vectors: bool) -> tuple[np.ndarray, ...]:
    results = np.linalg.eig(a) if has_vectors else [np.linalg.eigvals(a)]
    return tuple([x.astype(complex_dtype(a.dtype), copy=False) for x in results])


def _types(a: Array, has_vectors: bool) -> list[tuple[Shape, DType]]:
    return [(shape, complex_dtype(a.dtype)) for shape in (a.shape[:-1], a.shape)[: 1 + has_vectors]]


_EIG = Routine("eig", _by_numpy, _types, cusolver_calls.eig)


def _left_vectors(xp: Namespace, factored: Factored) -> tuple[Array, Array]:
    """The inverse of the vectors, and as a row, how far rounding may have moved each value."""
    vectors = factored.recorded[1]
    try:
        (left,) = xp.linalg("inv", vectors)
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError("eig: there is no gradient where the eigenvectors are dependent") from None
    sensitivity = xp.sqrt(xp.sum(squared_size(xp, swap_last(xp, frozen(xp, left))), (left.ndim - 2,), True))
    size = largest_along(xp, frozen(xp, factored.a), -2, -1) * vectors.shape[-1]
    return left, sensitivity * size * epsilon(vectors.dtype)


def _gaps(xp: Namespace, factored: Factored, errors: Array) -> tuple[Array, Array]:
    """values[j] - values[i] at [i, j], and whether that may be mere rounding error."""
    values = factored.factors[0]
    least = resolution(values.dtype) * largest_along(xp, as_row(xp, values), -1) + 16 * (errors + swap_last(xp, errors))
    is_tied = ~(xp.absolute(differences(xp, values)) > least) & ~is_diagonal(xp, values.shape[-1])
    return differences(xp, factored.recorded[0]), is_tied


def _share(xp: Namespace, middle: Array, left: Array, factored: Factored, g: Array, is_lost: Array) -> Array:
    """The gradient of the matrix, from that of `left @ matrix @ vectors`. It is NaN if any column of `g` `is_lost`."""
    share = xp.matmul(adjoint(xp, left), xp.matmul(middle, adjoint(xp, factored.recorded[1])))
    return share + unknown(xp, g, factored.a, is_lost, any_along(xp, is_lost, -1))


def _by_values(xp: Namespace, g: Array, factored: Factored) -> Array:
    """Where equal values have fewer vectors, they part as a root of the change does, which has no slope."""
    g, (left, errors) = as_row(xp, g), _left_vectors(xp, factored)
    size = largest_along(xp, frozen(xp, factored.a), -2, -1) * g.shape[-1]
    is_sensitive = ~(errors <= size * epsilon(g.dtype) ** 0.75)
    is_lost = factored.used(xp) & is_sensitive & any_along(xp, _gaps(xp, factored, errors)[1], -2)
    return _share(xp, xp.where(is_diagonal(xp, g.shape[-1]), g, 0), left, factored, g, is_lost)


def _by_vectors(xp: Namespace, g: Array, factored: Factored) -> Array:
    """A vector keeps a length of 1 and a real largest element, so first `g` loses what would change those."""
    vectors, known, rows = factored.recorded[1], factored.factors[1], (g.ndim - 2,)
    sizes = xp.absolute(known) - xp.absolute(xp.imag(known))
    is_pivot = swap_last(xp, as_row(xp, xp.arange(g.shape[-1]))) == as_row(xp, xp.argmax(sizes, rows[0]))
    along = xp.sum(xp.conjugate(vectors) * g, rows, True)
    pivots = xp.sum(xp.where(is_pivot, xp.real(vectors), 0), rows, True)
    free = g - vectors * xp.real(along) - xp.where(is_pivot, 1j * (xp.imag(along) / pivots), 0)

    left, errors = _left_vectors(xp, factored)
    gaps, is_tied = _gaps(xp, factored, errors)
    gaps = xp.where(is_tied | is_diagonal(xp, g.shape[-1]), math.inf, xp.conjugate(gaps))
    is_lost = factored.used(xp, -2) & any_along(xp, is_tied, -2)
    return _share(xp, xp.matmul(adjoint(xp, vectors), free) / gaps, left, factored, g, is_lost)


def _with_vectors(xp: Namespace, a: Array) -> tuple[Array, ...]:
    return xp.routine(_EIG, [a], True)


EIG = Decomposition("eig", lambda values, vectors: False, eigenvalues=_by_values, eigenvectors=_by_vectors)
EIGVALS = define("eigvals", lambda xp, a: xp.routine(_EIG, [a], False)[0], [None])


@published
def eig(a: ArrayLike) -> EigResult:
    """Eigenvalues (..., n) in no fixed order, and eigenvectors of length 1 as the columns of (..., n, n).

    Both are always complex, where NumPy's are real if they happen to be. A gradient is NaN if it passes through the
    vectors of values that repeat, or through repeated values that have too few vectors.

    >>> tg.linalg.eig([[0, -1], [1, 0]]).eigenvalues
    Tensor([0.+1.j, 0.-1.j], dtype=complex128)
    """
    return EigResult(*EIG.factors(as_matrices("eig", a, square=True), _with_vectors))


@published
def eigvals(a: ArrayLike) -> Tensor:
    """The eigenvalues of `eig`, with shape (..., n)."""
    a = as_matrices("eigvals", a, square=True)
    return eig(a).eigenvalues if needs_gradient(a) else apply(EIGVALS, a)
