"""The functions that `numpy.linalg` has too, with SciPy's arguments and defaults."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Axis
from tapegrad.autograd.ops import linalg
from tapegrad.autograd.ops.casting import as_float_tensor
from tapegrad.autograd.ops.linalg.matrices import adjoint, as_matrices, mirrored
from tapegrad.autograd.ops.linalg.unknown import epsilon
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.scipy.matrices.matrix_input import (
    as_square,
    common_stack,
    finite,
    in_common_dtype,
    published,
    recorder,
    refuse,
    with_stack,
)
from tapegrad.autograd.scipy.matrices.triangles import divide_by_triangle
from tapegrad.backends.arrays.dtypes import FLOAT64


def _as_matrices(caller: str, a: ArrayLike, check_finite: bool) -> Tensor:
    return finite(caller, "a", as_matrices(caller, a), check_finite)


@published
def det(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    """The determinants of (..., n, n), with shape (...). As in SciPy, they are in double precision."""
    a = as_square("det", a, check_finite)
    return linalg.det(as_tensor(a, np.promote_types(a.dtype, FLOAT64)))


@published
def norm(
    a: ArrayLike,
    ord: float | str | None = None,
    axis: Axis | None = None,
    keepdims: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """The norm of a vector or a matrix, as `tg.linalg.norm` gives it."""
    return linalg.norm(finite("norm", "a", as_float_tensor(a), check_finite), ord, axis, keepdims)


def _ordinary_problem(
    caller: str, a: ArrayLike, b: ArrayLike | None, lower: bool, kind: int, check_finite: bool
) -> tuple[Tensor, Tensor | None]:
    """A matrix whose lower triangle has the eigenvalues of the pair, and the lower Cholesky factor of `b`."""
    if kind not in (1, 2, 3):
        raise ValueError(f"{caller}: type is {kind!r}; use 1 for a @ v == w * b @ v, 2 for a @ b, or 3 for b @ a")
    a = as_square(caller, a, check_finite)
    xp = recorder(a)
    a = a if lower else adjoint(xp, a)
    if b is None:
        return a, None
    a, b = in_common_dtype(mirrored(xp, a), as_square(caller, b, check_finite, "b"))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"{caller}: a has shape {a.shape} but b has {b.shape}; give matrices of one size")
    stack = common_stack(caller, a, b)
    a, factor = with_stack(a, stack), with_stack(linalg.cholesky(b if lower else adjoint(xp, b)), stack)
    if kind == 1:
        return divide_by_triangle(factor, adjoint(xp, divide_by_triangle(factor, a, True)), True), factor
    return adjoint(xp, factor) @ a @ factor, factor


def _subset(caller: str, n: int, by_index: Sequence[int] | None, by_value: object, driver: str | None) -> slice:
    if by_value is not None:
        refuse(caller, "subset_by_value", by_value, "the shapes would depend on the values, so use subset_by_index")
    if driver not in (None, "evd", "gvd"):
        refuse(caller, "driver", driver, "leave it out")
    if by_index is None:
        return slice(None)
    first, last = map(int, by_index)
    if not 0 <= first <= last < n:
        raise ValueError(f"{caller}: subset_by_index is {by_index}; give a first and a last index, from 0 to {n - 1}")
    return slice(first, last + 1)


@overload
def eigh(
    a: ArrayLike, b: ArrayLike | None = None, *, eigvals_only: Literal[False] = False, **options: Any
) -> tuple[Tensor, Tensor]: ...
@overload
def eigh(a: ArrayLike, b: ArrayLike | None = None, *, eigvals_only: Literal[True], **options: Any) -> Tensor: ...
@published  # type: ignore[misc]  # the overloads do not repeat the options
def eigh(
    a: ArrayLike,
    b: ArrayLike | None = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Sequence[int] | None = None,
    subset_by_value: None = None,
    driver: str | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """Rising eigenvalues w (..., n) and eigenvectors v (..., n, n) of symmetric matrices, as in `tg.linalg.eigh`.

    With a positive definite `b`, they solve `a @ v == b @ v * w`, or for `type` 2 and 3 they are those of `a @ b`
    and `b @ a`. `subset_by_index` has the first and the last to return. A vector's sign may differ from SciPy's.

    >>> from tapegrad.scipy import linalg
    >>> linalg.eigh([[2, 0], [0, 12]], [[1, 0], [0, 4]], eigvals_only=True)
    Tensor([2., 3.])
    """
    a, factor = _ordinary_problem("eigh", a, b, lower, type, check_finite)
    chosen = _subset("eigh", a.shape[-1], subset_by_index, subset_by_value, driver)
    if eigvals_only:
        return linalg.eigvalsh(a)[..., chosen]
    values, vectors = (x[..., chosen] for x in linalg.eigh(a))
    if factor is not None:
        vectors = factor @ vectors if type == 3 else divide_by_triangle(factor, vectors, True, "C")
    return values, vectors


@published
def eigvalsh(
    a: ArrayLike,
    b: ArrayLike | None = None,
    *,
    lower: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Sequence[int] | None = None,
    subset_by_value: None = None,
    driver: str | None = None,
) -> Tensor:
    """The eigenvalues of `eigh`, with shape (..., n)."""
    a, _ = _ordinary_problem("eigvalsh", a, b, lower, type, check_finite)
    return linalg.eigvalsh(a)[..., _subset("eigvalsh", a.shape[-1], subset_by_index, subset_by_value, driver)]


@published
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    """`(U, s, Vh)` for (..., m, n), or without `compute_uv` just `s`, as `tg.linalg.svd` gives them."""
    if lapack_driver != "gesdd":
        refuse("svd", "lapack_driver", lapack_driver, "leave it out")
    return linalg.svd(_as_matrices("svd", a, check_finite), full_matrices, compute_uv)


@published
def svdvals(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    """The singular values of (..., m, n), largest first, with shape (..., min(m, n))."""
    return linalg.svdvals(_as_matrices("svdvals", a, check_finite))


@published
def pinv(
    a: ArrayLike,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    """The pseudoinverses (..., n, m) of (..., m, n), and with `return_rank` their ranks too.

    Singular values up to `rtol` times the largest count as 0. By default that is max(m, n) times the dtype's epsilon.
    """
    if atol:
        refuse("pinv", "atol", atol, "use rtol")
    a = _as_matrices("pinv", a, check_finite)
    rtol = max(a.shape[-2:]) * epsilon(a.dtype) if rtol is None else rtol
    if rtol < 0:
        raise ValueError(f"pinv: rtol is {rtol}; give 0 or more")
    inverse = linalg.pinv(a, rtol)
    if not return_rank:
        return inverse
    sizes = linalg.svdvals(a.detach())
    return inverse, (sizes > rtol * sizes[..., :1]).sum(axis=-1)


@published
def qr(
    a: ArrayLike,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> tuple[Tensor, ...]:
    """`(Q, R)` for (..., m, n), as `tg.linalg.qr` gives them. Mode "economic" is its "reduced", and "r" gives `(R,)`.

    In mode "full", Q is square. If that adds two or more columns, it has no gradient.
    """
    if pivoting:
        refuse("qr", "pivoting", pivoting, "use svd to find a rank")
    if lwork not in (None, -1):
        refuse("qr", "lwork", lwork, "leave it out")
    if mode not in ("full", "economic", "r"):
        refuse("qr", "mode", mode, "use 'full', 'economic' or 'r'")
    q, r = linalg.qr(_as_matrices("qr", a, check_finite), "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


@published
def lstsq(
    a: ArrayLike,
    b: ArrayLike,
    cond: float | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shortest x that minimises |a @ x - b|, the sums of squared residuals, the rank and the singular values.

    a is (..., m, n), and b is (m,) or (..., m, k). The sums are empty if m <= n. SciPy also leaves them out if the
    rank is below n, but here no shape depends on a value.
    """
    if lapack_driver not in (None, "gelsd"):
        refuse("lstsq", "lapack_driver", lapack_driver, "leave it out")
    a, b = in_common_dtype(
        _as_matrices("lstsq", a, check_finite), finite("lstsq", "b", as_float_tensor(b), check_finite)
    )
    x, residuals, rank, sizes = linalg.lstsq(a, b, epsilon(a.dtype) if cond is None else cond)
    return x, residuals[..., 0] if b.ndim == 1 and residuals.shape[-1] else residuals, rank, sizes
