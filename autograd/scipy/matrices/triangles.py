"""Division by triangular matrices, and so by Cholesky factors."""

from __future__ import annotations

import functools

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.linalg import triangular
from tapegrad.autograd.ops.linalg.matrices import adjoint, constant, depth, is_diagonal
from tapegrad.autograd.scipy.matrices.library_calls import solver_routine
from tapegrad.autograd.scipy.matrices.matrix_input import as_square, published, solved, transposition
from tapegrad.backends.arrays import lapack
from tapegrad.backends.arrays.dtypes import Array, is_complex
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY

_LARGEST_FOR_NUMPY = 16  # Up to this side, its loop over a stack saves more time than its needless elimination takes.


@constant
def in_triangle(xp: Namespace, n: int, is_lower: bool, is_strict: bool) -> Array:
    return depth(xp, n) >= int(is_strict) if is_lower else depth(xp, n) <= -int(is_strict)


def _check_diagonal(a: Array, is_unit: bool) -> None:
    if not is_unit and not a.diagonal(0, -2, -1).all():
        raise np.linalg.LinAlgError("singular matrix: a triangle has 0 on its diagonal; add to that, or use lstsq")


def _divide(is_lower: bool, is_unit: bool, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray]:
    is_turned = not a.flags.f_contiguous  # LAPACK then reads its transpose, with no copy
    trtrs = lapack.lapack_function("trtrs", a.dtype)
    return trtrs(a.T if is_turned else a, b, is_lower != is_turned, is_turned, is_unit)[:1]


def _on_cpu(a: np.ndarray, b: np.ndarray, is_lower: bool, is_unit: bool) -> tuple[np.ndarray, ...]:
    _check_diagonal(a, is_unit)
    n = a.shape[-1]
    if a.ndim == 2 and b.shape[1] == 1:  # LAPACK starts no threads for one column
        return _divide(is_lower, is_unit, a, b)
    if n <= _LARGEST_FOR_NUMPY and b.shape[-1] <= _LARGEST_FOR_NUMPY:
        triangle = np.where(in_triangle(NUMPY, n, is_lower, is_unit), a, is_diagonal(NUMPY, n))
        if not is_lower:
            return (np.linalg.solve(triangle, b),)
        # In reverse order it is an upper triangle, in which no rows get exchanged.
        return (np.linalg.solve(triangle[..., ::-1, ::-1], b[..., ::-1, :])[..., ::-1, :].copy(),)
    return lapack.over_stack(functools.partial(_divide, is_lower, is_unit), a, b)


def _on_gpu(a: Array, b: Array, is_lower: bool, is_unit: bool) -> tuple[Array]:
    from cupyx.scipy.linalg import solve_triangular

    _check_diagonal(a, is_unit)
    return (solve_triangular(a, b, lower=is_lower, unit_diagonal=is_unit),)


_SUBSTITUTE = solver_routine("solve_triangular", _on_cpu, _on_gpu)


def _by_b(xp: Namespace, g: Array, out: Array, a: Array, b: Array, is_lower: bool, is_unit: bool) -> Array:
    return xp.run(TRIANGULAR, adjoint(xp, a), g, not is_lower, is_unit)


def _by_a(xp: Namespace, g: Array, out: Array, a: Array, b: Array, is_lower: bool, is_unit: bool) -> Array:
    share = xp.matmul(-_by_b(xp, g, out, a, b, is_lower, is_unit), adjoint(xp, out))
    return xp.where(in_triangle(xp, a.shape[-1], is_lower, is_unit), share, 0)


TRIANGULAR: Op = Op(
    "solve_triangular",
    lambda xp, a, b, is_lower, is_unit: xp.routine(_SUBSTITUTE, (a, b), is_lower, is_unit)[0],
    [_by_a, _by_b],
    ("out a", "a"),
)
takes_complex(TRIANGULAR)


def divide_by_triangle(a: Tensor, b: Tensor, is_lower: bool, trans: str = "N", is_unit: bool = False) -> Tensor:
    if trans != "N":
        a, is_lower = a.mT.conj() if trans == "C" and is_complex(a) else a.mT, not is_lower
    return apply(TRIANGULAR, a, b, is_lower, is_unit)


@published
def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """The x with `a @ x == b`, for a triangle a (..., n, n) and b (n,) or (..., n, k).

    It reads the upper triangle, unless `lower`, and the gradient is 0 in the other. `trans` of 1 or "T" divides by
    the transpose, and 2 or "C" by the conjugate transpose. With `unit_diagonal` the diagonal counts as ones.

    >>> from tapegrad.scipy import linalg
    >>> linalg.solve_triangular([[2, 0], [1, 1]], [4, 5], lower=True)
    Tensor([2., 3.])
    """
    trans = transposition("solve_triangular", trans)

    def divide(a: Tensor, b: Tensor) -> Tensor:
        return divide_by_triangle(a, b, bool(lower), trans, bool(unit_diagonal))

    return solved("solve_triangular", divide, as_square("solve_triangular", a, check_finite), b, check_finite)


@published
def cholesky(a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    """The upper triangle U with `U.mT @ U == a`, for positive definite (..., n, n), or with `lower` its transpose.

    NumPy's function gives the lower one by default. Only that same triangle of `a` is read.
    """
    return triangular.cholesky(as_square("cholesky", a, check_finite), upper=not lower)


@published
def cho_factor(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Tensor, bool]:
    """The result of `cholesky` and the flag `lower`, to pass to `cho_solve`. The other triangle holds zeros."""
    return triangular.cholesky(as_square("cho_factor", a, check_finite), upper=not lower), lower


@published
def cho_solve(
    c_and_lower: tuple[ArrayLike, bool], b: ArrayLike, overwrite_b: bool = False, check_finite: bool = True
) -> Tensor:
    """The x with `a @ x == b`, given a Cholesky factor (..., n, n) of `a`, and b (n,) or (..., n, k).

    >>> from tapegrad.scipy import linalg
    >>> linalg.cho_solve(linalg.cho_factor([[4, 2], [2, 10]]), [8, 22])
    Tensor([1., 2.])
    """
    if not isinstance(c_and_lower, (tuple, list)) or len(c_and_lower) != 2:
        raise TypeError("cho_solve: expected a pair (factor, lower); pass cho_factor(a), or (L, True) for a lower L")
    c, is_lower = as_square("cho_solve", c_and_lower[0], check_finite, "the factor"), bool(c_and_lower[1])

    def divide(c: Tensor, b: Tensor) -> Tensor:
        for trans in "NC" if is_lower else "CN":
            b = divide_by_triangle(c, b, is_lower, trans)
        return b

    return solved("cho_solve", divide, c, b, check_finite)
