"""Cholesky, QR, eigenvalue and singular value decompositions."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tapegrad.autograd.linalg.matrices import (
    as_column,
    as_matrices,
    as_row,
    is_lower,
    needs_gradient,
    published,
    recorder,
    two_valued,
)
from tapegrad.autograd.linalg.packing import Decomposition, packed
from tapegrad.autograd.op import Op, define
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.products import swap_last
from tapegrad.autograd.ops.quotient import quotient
from tapegrad.autograd.record import apply
from tapegrad.autograd.tensor import Tensor
from tapegrad.backends import lapack
from tapegrad.backends.dtypes import Array
from tapegrad.backends.namespace import NUMPY


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def _half_lower(xp: Any, x: Array) -> Array:
    """The lower triangle, with half of the diagonal."""
    n = x.shape[-1]
    return xp.where(is_lower(xp, n), x * two_valued(xp, n, 0.5, 1, x.dtype), 0)


def _mirrored(xp: Any, x: Array) -> Array:
    return xp.where(is_lower(xp, x.shape[-1]), x, swap_last(xp, x))


def _triangular_inverse(xp: Any, x: Array, lower: bool) -> Array:
    return lapack.triangular_inverse(x, lower) if xp is NUMPY and lapack.suits(x) else xp.linalg("inv", x)[0]


def _to_lower(xp: Any, g: Array) -> Array:
    """From the gradient of a symmetric matrix, that of the lower triangle that stood for it."""
    return _half_lower(xp, g + swap_last(xp, g))


def _cholesky_rule(xp: Any, g: Array, out: Array, a: Array) -> Array:
    inverse, middle = _triangular_inverse(xp, out, True), _half_lower(xp, xp.matmul(swap_last(xp, out), g))
    return _to_lower(xp, xp.matmul(xp.matmul(swap_last(xp, inverse), middle), inverse))


CHOLESKY = define("cholesky", lambda xp, a: xp.linalg("cholesky", a)[0], [_cholesky_rule], ["out"])


@published
def cholesky(a: Any, *, upper: bool = False) -> Tensor:
    """The lower triangular L with `L @ L.mT == a`, or its transpose, for positive definite (..., n, n).

    As in NumPy, only that triangle of `a` is read, so the gradient is 0 in the other.

    >>> tg.linalg.cholesky([[4, 2], [2, 10]])
    Tensor([[2., 0.],
            [1., 3.]])
    """
    a = as_matrices("cholesky", a, square=True)
    return apply(CHOLESKY, a.mT).mT if upper else apply(CHOLESKY, a)


def _over_gaps(xp: Any, x: Array, values: Array) -> Array:
    """x[i, j] / (values[j] - values[i]) off the diagonal. Values that differ only by rounding count as equal."""
    row = as_row(xp, values)
    gaps = row - as_column(xp, values)
    is_noise = xp.absolute(gaps) <= 8 * float(np.finfo(x.dtype).eps) * xp.absolute(row)
    return quotient(xp, x, xp.where(is_noise, two_valued(xp, x.shape[-1], math.inf, 0, x.dtype), gaps))


def _by_eigenvalues(xp: Any, g: Array, values: Array, vectors: Array) -> Array:
    return _to_lower(xp, xp.matmul(vectors * as_row(xp, g), swap_last(xp, vectors)))


def _by_eigenvectors(xp: Any, g: Array, values: Array, vectors: Array) -> Array:
    inverse = swap_last(xp, vectors)
    return _to_lower(xp, xp.matmul(xp.matmul(vectors, _over_gaps(xp, xp.matmul(inverse, g), values)), inverse))


EIGH = Decomposition("eigh", lambda m, n: [(n,), (n, n)], eigenvalues=_by_eigenvalues, eigenvectors=_by_eigenvectors)
# Values that need a gradient come from the whole decomposition instead, since their rule reads the vectors.
EIGVALSH = define("eigvalsh", lambda xp, a: xp.linalg("eigvalsh", a)[0], [None])
_EIGVALSH_WITH_VECTORS = Op(
    "eigh", lambda xp, a: packed(xp, a, xp.linalg("eigvalsh_with_vectors" if xp.device == "cpu" else "eigh", a)), [None]
)


def _as_lower(caller: str, a: Any, triangle: str) -> Tensor:
    if triangle not in ("L", "U", "l", "u"):
        raise ValueError(f"{caller}: UPLO is {triangle!r}; use 'L' to read the lower triangle or 'U' for the upper")
    a = as_matrices(caller, a, square=True)
    return a if triangle.upper() == "L" else a.mT


@published
def eigh(a: Any, UPLO: str = "L") -> EighResult:
    """Rising eigenvalues (..., n), and eigenvectors as the columns of (..., n, n), of symmetric matrices.

    Only the triangle `UPLO` is read, so the gradient is 0 in the other. The eigenvectors of a repeated
    eigenvalue are arbitrary: a gradient that passes through them is NaN.

    >>> tg.linalg.eigh([[2, 1], [1, 2]]).eigenvalues
    Tensor([1., 3.])
    """
    return EighResult(*EIGH.factors(_as_lower("eigh", a, UPLO)))


@published
def eigvalsh(a: Any, UPLO: str = "L") -> Tensor:
    """The eigenvalues of `eigh`. Where they repeat, the gradient is finite and second derivatives are NaN.

    On the CPU, NaN or infinity in the triangle that is read raises LinAlgError.
    """
    a = _as_lower("eigvalsh", a, UPLO)
    return EIGH.factor(a, 0, _EIGVALSH_WITH_VECTORS) if needs_gradient(a) else apply(EIGVALSH, a)


def eig(a: Any) -> NoReturn:
    """Refused, since the results are complex in general."""
    raise TypeError("eig: its results are complex in general, and tensors are real; for a symmetric matrix use eigh")


def eigvals(a: Any) -> NoReturn:
    """Refused, since the results are complex in general."""
    raise TypeError("eigvals: they are complex in general, and tensors are real; for a symmetric matrix use eigvalsh")


def _with_zeros(xp: Any, x: Array, axis: int, length: int) -> Array:
    """Matrices padded to `length` along axis -1 or -2."""
    shape = list(x.shape)
    shape[axis] = length - shape[axis]
    return xp.concatenate([x, xp.full(tuple(shape), 0, x.dtype)], x.ndim + axis)


def _complement(xp: Any, basis: Array, remedy: str) -> Array:
    rows, columns = basis.shape[-2:]
    return xp.getitem(xp.linalg("qr", _with_zeros(xp, basis, -1, rows))[0], (..., slice(columns, None)))


def _complement_rule(xp: Any, g: Array, out: Array, basis: Array, remedy: str) -> Array:
    if out.shape[-1] > 1:
        raise RuntimeError(
            f"the {out.shape[-1]} vectors that make a factor square are arbitrary, so it has no gradient; use {remedy}"
        )
    return -out @ (swap_last(xp, g) @ basis)


COMPLEMENT = define("complement", _complement, [_complement_rule], ["out basis"])


def _completed(basis: Tensor, remedy: str) -> Tensor:
    """Orthonormal columns, and as many more as make the matrix square."""
    return basis if basis.shape[-1] == basis.shape[-2] else concatenate([basis, apply(COMPLEMENT, basis, remedy)], -1)


def _over_r(xp: Any, x: Array, r: Array) -> Array:
    """x times the transposed inverse of a square r."""
    try:
        return xp.matmul(x, swap_last(xp, _triangular_inverse(xp, r, False)))
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(
            "qr: there is no gradient where the columns are dependent; use svd or lstsq"
        ) from None


def _by_q(xp: Any, g: Array, q: Array, r: Array) -> Array:
    k, n = r.shape[-2:]
    if k < n:  # the first k columns decide q
        return _with_zeros(xp, _by_q(xp, g, q, xp.getitem(r, (..., slice(k)))), -1, n)
    return _over_r(xp, g - xp.matmul(q, _mirrored(xp, xp.matmul(swap_last(xp, g), q))), r)


def _by_r(xp: Any, g: Array, q: Array, r: Array) -> Array:
    k, n = r.shape[-2:]
    if k == n:
        return _over_r(xp, xp.matmul(q, _mirrored(xp, xp.matmul(r, swap_last(xp, g)))), r)
    # The rest of r is q.mT times the other columns.
    (square, rest), (g_square, g_rest) = (
        [xp.getitem(x, (..., span)) for span in (slice(k), slice(k, None))] for x in (r, g)
    )
    g_q = xp.matmul(q, xp.matmul(rest, swap_last(xp, g_rest)))
    first = _by_r(xp, g_square, q, square) + _by_q(xp, g_q, q, square)
    return xp.concatenate([first, xp.matmul(q, g_rest)], q.ndim - 1)


QR = Decomposition("qr", lambda m, n: [(m, min(m, n)), (min(m, n), n)], qr_q=_by_q, qr_r=_by_r)


@published
def qr(a: Any, mode: str = "reduced") -> Any:
    """(..., m, n) as orthonormal columns Q (..., m, k) times an upper triangle R (..., k, n), with k = min(m, n).

    Mode "r" gives R alone. Mode "complete" has k = m; if that adds two or more columns, Q has no gradient.
    Gradients need the first min(m, n) columns of `a` to be independent.
    """
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr: mode is {mode!r}; use 'reduced', 'complete' or 'r'")
    a = as_matrices("qr", a)
    q, r = QR.factors(a)
    if mode == "complete":
        return QRResult(_completed(q, "qr(a, mode='reduced')"), _with_zeros(recorder(a), r, -2, a.shape[-2]))
    return r if mode == "r" else QRResult(q, r)


def _by_u(xp: Any, g: Array, u: Array, s: Array, vh: Array) -> Array:
    overlaps, row = xp.matmul(swap_last(xp, u), g), as_row(xp, s)
    turns = _over_gaps(xp, overlaps, s)
    left = xp.matmul(u, quotient(xp, (turns + swap_last(xp, turns)) * row, row + as_column(xp, s)))
    if u.shape[-1] < u.shape[-2]:
        left = left + quotient(xp, g - xp.matmul(u, overlaps), row)
    return xp.matmul(left, vh)


SVD = Decomposition(
    "svd",
    lambda m, n: [(m, min(m, n)), (min(m, n),), (min(m, n), n)],
    svd_u=_by_u,
    singular_values=lambda xp, g, u, s, vh: xp.matmul(u * as_row(xp, g), vh),
    svd_vh=lambda xp, g, u, s, vh: swap_last(xp, _by_u(xp, swap_last(xp, g), swap_last(xp, vh), s, swap_last(xp, u))),
)
SVDVALS = define(  # CuPy has no `svdvals`
    "svdvals", lambda xp, a: xp.linalg("svdvals", a)[0] if xp.device == "cpu" else xp.linalg("svd", a)[1], [None]
)


def mirrored(a: Tensor) -> Tensor:
    """The symmetric matrices that the lower triangles stand for."""
    return _mirrored(recorder(a), a)


@published
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """(..., m, n) as `(U * S) @ Vh`: U (..., m, k), falling S (..., k) and Vh (..., k, n), with k = min(m, n).

    `full_matrices` extends U or Vh to a square; if that adds two or more vectors, that factor has no gradient.
    A gradient that passes through the vectors of a repeated singular value is NaN.
    On the CPU, NaN or infinity in `a` raises LinAlgError.

    >>> tg.linalg.svd([[0, 2], [3, 0], [0, 0]], full_matrices=False).S
    Tensor([3., 2.])
    """
    a = as_matrices("svd", a, square=hermitian)
    a = mirrored(a) if hermitian else a
    if not compute_uv:
        return svdvals(a)
    u, s, vh = SVD.factors(a)
    if full_matrices:
        remedy = "svd(a, full_matrices=False)"
        u, vh = _completed(u, remedy), _completed(vh.mT, remedy).mT
    return SVDResult(u, s, vh)


@published
def svdvals(a: Any) -> Tensor:
    """The singular values of (..., m, n), largest first, with shape (..., min(m, n))."""
    a = as_matrices("svdvals", a)
    return SVD.factor(a, 1) if needs_gradient(a) else apply(SVDVALS, a)
