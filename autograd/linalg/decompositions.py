"""Cholesky, QR, eigenvalue and singular value decompositions."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tapegrad.autograd.linalg.matrices import (
    as_column,
    as_matrices,
    as_row,
    depth,
    diagonal_matrix,
    factors_of,
    inverse_for_rule,
    packed,
    published,
    recorder,
    unpack,
)
from tapegrad.autograd.op import define
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.products import swap_last
from tapegrad.autograd.ops.quotient import quotient
from tapegrad.autograd.record import apply
from tapegrad.autograd.tensor import Tensor
from tapegrad.backends.dtypes import Array, Shape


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
    below = depth(xp, x.shape[-1])
    return xp.where(below > 0, x, xp.where(below == 0, x * 0.5, 0))


def _to_lower(xp: Any, g: Array) -> Array:
    """From the gradient of a symmetric matrix, that of the lower triangle that stood for it."""
    return _half_lower(xp, g + swap_last(xp, g))


def _cholesky_rule(xp: Any, g: Array, out: Array, a: Array) -> Array:
    (inverse,) = xp.linalg("inv", out)
    return _to_lower(xp, swap_last(xp, inverse) @ _half_lower(xp, swap_last(xp, out) @ g) @ inverse)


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
    gaps = as_row(xp, values) - as_column(xp, values)
    is_noise = xp.absolute(gaps) <= 8 * float(np.finfo(x.dtype).eps) * xp.absolute(as_row(xp, values))
    return quotient(xp, x, xp.where(depth(xp, x.shape[-1]) == 0, math.inf, xp.where(is_noise, 0, gaps)))


def _eigh_shapes(a: Array) -> list[Shape]:
    return [a.shape[-1:], a.shape[-2:]]


def _eigh_rule(xp: Any, g: Array, out: Array, a: Array) -> Array:
    (values, vectors), (g_values, g_vectors) = unpack(xp, out, _eigh_shapes(a)), unpack(xp, g, _eigh_shapes(a))
    inverse = swap_last(xp, vectors)
    middle = diagonal_matrix(xp, g_values) + _over_gaps(xp, inverse @ g_vectors, values)
    return _to_lower(xp, vectors @ middle @ inverse)


def _eigvalsh_rule(xp: Any, g: Array, out: Array, a: Array) -> Array:
    _, vectors = xp.linalg("eigh", a)
    return _to_lower(xp, (vectors * as_row(xp, g)) @ swap_last(xp, vectors))


EIGH = define("eigh", packed("eigh"), [_eigh_rule], ["out"])
EIGVALSH = define("eigvalsh", lambda xp, a: xp.linalg("eigvalsh", a)[0], [_eigvalsh_rule], ["a"])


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
    a = _as_lower("eigh", a, UPLO)
    return EighResult(*factors_of(EIGH, a, _eigh_shapes(a)))


@published
def eigvalsh(a: Any, UPLO: str = "L") -> Tensor:
    """The eigenvalues of `eigh`. Where they repeat, the gradient is finite and second derivatives are NaN."""
    return apply(EIGVALSH, _as_lower("eigvalsh", a, UPLO))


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


def _qr_shapes(a: Array) -> list[Shape]:
    m, n = a.shape[-2:]
    return [(m, min(m, n)), (min(m, n), n)]


def _through_tall_qr(xp: Any, q: Array, r: Array, g_q: Array, g_r: Array) -> Array:
    lower = _half_lower(xp, r @ swap_last(xp, g_r) - swap_last(xp, g_q) @ q)
    inverse = inverse_for_rule(xp, r, "qr: there is no gradient where the columns are dependent; use svd or lstsq")
    return (g_q + q @ (lower + swap_last(xp, lower))) @ swap_last(xp, inverse)


def _qr_rule(xp: Any, g: Array, out: Array, a: Array) -> Array:
    (q, r), (g_q, g_r) = unpack(xp, out, _qr_shapes(a)), unpack(xp, g, _qr_shapes(a))
    m, n = a.shape[-2:]
    if m >= n:
        return _through_tall_qr(xp, q, r, g_q, g_r)
    # The first m columns decide q, and the rest of r is q.mT times the other columns.
    (square, rest), (g_square, g_rest) = (
        [xp.getitem(x, (..., span)) for span in (slice(m), slice(m, None))] for x in (r, g_r)
    )
    g_q = g_q + q @ (rest @ swap_last(xp, g_rest))
    return xp.concatenate([_through_tall_qr(xp, q, square, g_q, g_square), q @ g_rest], q.ndim - 1)


QR = define("qr", packed("qr"), [_qr_rule], ["out"])


@published
def qr(a: Any, mode: str = "reduced") -> Any:
    """(..., m, n) as orthonormal columns Q (..., m, k) times an upper triangle R (..., k, n), with k = min(m, n).

    Mode "r" gives R alone. Mode "complete" has k = m; if that adds two or more columns, Q has no gradient.
    Gradients need the first min(m, n) columns of `a` to be independent.
    """
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr: mode is {mode!r}; use 'reduced', 'complete' or 'r'")
    a = as_matrices("qr", a)
    q, r = factors_of(QR, a, _qr_shapes(a))
    if mode == "complete":
        return QRResult(_completed(q, "qr(a, mode='reduced')"), _with_zeros(recorder(a), r, -2, a.shape[-2]))
    return r if mode == "r" else QRResult(q, r)


def _svd_shapes(a: Array) -> list[Shape]:
    left, right = _qr_shapes(a)
    return [left, right[:1], right]


def _through_vectors(xp: Any, vectors: Array, g: Array, s: Array) -> Array:
    """The gradient that one side's singular vectors send to `a`, before the other side's are multiplied on."""
    overlaps = swap_last(xp, vectors) @ g
    turns = _over_gaps(xp, overlaps, s)
    turns = quotient(xp, (turns + swap_last(xp, turns)) * as_row(xp, s), as_row(xp, s) + as_column(xp, s))
    if vectors.shape[-1] == vectors.shape[-2]:
        return vectors @ turns
    return vectors @ turns + quotient(xp, g - vectors @ overlaps, as_row(xp, s))


def _svd_rule(xp: Any, g: Array, out: Array, a: Array) -> Array:
    (u, s, vh), (g_u, g_s, g_vh) = unpack(xp, out, _svd_shapes(a)), unpack(xp, g, _svd_shapes(a))
    right = _through_vectors(xp, swap_last(xp, vh), swap_last(xp, g_vh), s)
    return (u * as_row(xp, g_s) + _through_vectors(xp, u, g_u, s)) @ vh + u @ swap_last(xp, right)


def _svdvals_rule(xp: Any, g: Array, out: Array, a: Array) -> Array:
    u, _, vh = xp.linalg("svd", a)
    return (u * as_row(xp, g)) @ vh


SVD = define("svd", packed("svd"), [_svd_rule], ["out"])
SVDVALS = define("svdvals", lambda xp, a: xp.linalg("svd", a)[1], [_svdvals_rule], ["a"])


def mirrored(a: Tensor) -> Tensor:
    """The symmetric matrices that the lower triangles stand for."""
    xp = recorder(a)
    return xp.where(depth(xp, a.shape[-1]) >= 0, a, a.mT)


@published
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """(..., m, n) as `(U * S) @ Vh`: U (..., m, k), falling S (..., k) and Vh (..., k, n), with k = min(m, n).

    `full_matrices` extends U or Vh to a square; if that adds two or more vectors, that factor has no gradient.
    A gradient that passes through the vectors of a repeated singular value is NaN.

    >>> tg.linalg.svd([[0, 2], [3, 0], [0, 0]], full_matrices=False).S
    Tensor([3., 2.])
    """
    a = as_matrices("svd", a, square=hermitian)
    a = mirrored(a) if hermitian else a
    if not compute_uv:
        return apply(SVDVALS, a)
    u, s, vh = factors_of(SVD, a, _svd_shapes(a))
    if full_matrices:
        remedy = "svd(a, full_matrices=False)"
        u, vh = _completed(u, remedy), _completed(vh.mT, remedy).mT
    return SVDResult(u, s, vh)


@published
def svdvals(a: Any) -> Tensor:
    """The singular values of (..., m, n), largest first, with shape (..., min(m, n))."""
    return apply(SVDVALS, as_matrices("svdvals", a))
