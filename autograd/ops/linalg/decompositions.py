"""Eigenvalue and singular value decompositions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, overload

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.complex_parts import conjugate_if_complex
from tapegrad.autograd.ops.elementary import signbit
from tapegrad.autograd.ops.linalg.bases import blocks, by_left, by_right
from tapegrad.autograd.ops.linalg.factoring import Decomposition, Factored, Routine, complement, completed
from tapegrad.autograd.ops.linalg.free_phases import with_free_phases
from tapegrad.autograd.ops.linalg.matrices import (
    adjoint,
    as_matrices,
    as_row,
    is_diagonal,
    mirrored,
    published,
    recorder,
    to_lower,
)
from tapegrad.autograd.ops.linalg.ties import Spectrum, are_apart
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.selecting import take_along_axis
from tapegrad.autograd.ops.sorting import argsort
from tapegrad.autograd.recording.operands import needs_gradient
from tapegrad.backends.arrays.dtypes import Array, is_complex
from tapegrad.backends.arrays.namespace import Namespace, conjugated


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def _in_use(xp: Namespace, vectors: Array, factored: Factored) -> Array:
    """The vectors of the values that are used. A higher derivative then sees that the others are not."""
    return vectors if factored.mask is None else xp.where(factored.used(xp), vectors, 0)


def _blocks(xp: Namespace, factored: Factored, axis: int) -> Array:
    return is_diagonal(xp, min(factored.a.shape[-2:])) if factored.mask is None else blocks(xp, factored.used(xp, axis))


def _by_eigenvalues(xp: Namespace, g: Array, factored: Factored) -> Array:
    vectors = _in_use(xp, factored.recorded[1], factored)
    return to_lower(xp, xp.matmul(vectors * as_row(xp, g), adjoint(xp, vectors)))


def _by_eigenvectors(xp: Namespace, g: Array, factored: Factored) -> Array:
    (values, vectors), is_regular = factored.factors, factored.is_regular
    a = factored.a if is_regular and not xp.records else mirrored(xp, factored.a)  # the usual case does not read it
    spectrum = Spectrum(a, vectors, values, vectors, True, is_regular)
    return to_lower(xp, by_right(xp, g, spectrum, _blocks(xp, factored, -2)))


EIGH = Decomposition(
    "eigh",
    lambda values, vectors: are_apart(values),
    eigenvalues=_by_eigenvalues,
    eigenvectors=_by_eigenvectors,
)
# Values that need a gradient come from the whole decomposition instead, since their rule reads the vectors.
EIGVALSH = define("eigvalsh", lambda xp, a: xp.linalg("eigvalsh", a)[0], [None])


def _routine(name: str, on_the_cpu: str = "") -> Routine:
    """`xp.linalg(name, a)`. The CPU may have a variant that is quicker, or that gives NumPy's signs."""
    return lambda xp, a: xp.linalg(on_the_cpu if on_the_cpu and xp.device == "cpu" else name, a)


def _upper_eigh(xp: Namespace, lower: Array) -> Sequence[Array]:
    """On the CPU, NumPy gets the matrix that the user gave, so that the vectors have its signs."""
    return xp.linalg("transposed_eigh", conjugated(xp, lower)) if xp.device == "cpu" else xp.linalg("eigh", lower)


_EIGH = _routine("eigh")
_SVD, _FULL_SVD = _routine("svd"), _routine("svd", "full_svd")
_FOR_EIGVALSH, _FOR_SVDVALS = _routine("eigvalsh_with_vectors"), _routine("svd", "svdvals_with_vectors")


def _as_lower(caller: str, a: Any, triangle: str) -> Tensor:
    if triangle not in ("L", "U", "l", "u"):
        raise ValueError(f"{caller}: UPLO is {triangle!r}; use 'L' to read the lower triangle or 'U' for the upper")
    a = as_matrices(caller, a, square=True)
    return a if triangle.upper() == "L" else conjugate_if_complex(a).mT


@published
def eigh(a: ArrayLike, UPLO: str = "L") -> EighResult:
    """Rising eigenvalues (..., n), and eigenvectors as the columns of (..., n, n), of symmetric matrices.

    Only the triangle `UPLO` is read, so the gradient is 0 in the other. If eigenvalues repeat, exactly or up to
    rounding, their eigenvectors are arbitrary: a gradient that passes through those is NaN. Complex matrices are
    taken as Hermitian, and the gradient is also NaN if the loss depends on the phase of a vector.

    >>> tg.linalg.eigh([[2, 1], [1, 2]]).eigenvalues
    Tensor([1., 3.])
    """
    a = _as_lower("eigh", a, UPLO)
    values, vectors = EIGH.factors(a, _EIGH if UPLO.upper() == "L" else _upper_eigh)
    return EighResult(values, *with_free_phases(a, vectors))


@published
def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Tensor:
    """The eigenvalues of `eigh`. For those that repeat, the gradient is finite and second derivatives are NaN.

    NaN or infinity in the triangle that is read raises LinAlgError.
    """
    a = _as_lower("eigvalsh", a, UPLO)
    return EIGH.values(a, _FOR_EIGVALSH, 0) if needs_gradient(a) else apply(EIGVALSH, a)


def singular_spectrum(
    xp: Namespace, a: Array, factors: Sequence[Array], is_transposed: bool, is_regular: bool
) -> Spectrum:
    """The spectrum of `a` or of its transpose, from the SVD of `a`."""
    u, s, v = factors[0], factors[1], adjoint(xp, factors[2])
    return Spectrum(*((adjoint(xp, a), v, s, u) if is_transposed else (a, u, s, v)), False, is_regular)


def _by_singular_vectors(xp: Namespace, g: Array, factored: Factored, is_u: bool) -> Array:
    """`g` has the vectors as its columns."""
    is_long, axis = g.shape[-2] > g.shape[-1], -2 if is_u else -1
    if is_complex(g) and factored.a.shape[-2] == factored.a.shape[-1]:
        is_long = is_u  # the phases of one side must follow those of the other
    is_transposed = is_u != is_long
    spectrum = singular_spectrum(xp, factored.a, factored.factors, is_transposed, factored.is_regular)
    if is_long:
        share = by_left(xp, g, spectrum, factored.recorded[1], factored.used(xp, axis))
    else:
        share = by_right(xp, g, spectrum, _blocks(xp, factored, axis))
    return adjoint(xp, share) if is_transposed else share


def _by_singular_values(xp: Namespace, g: Array, factored: Factored) -> Array:
    u, v = _in_use(xp, factored.recorded[0], factored), _in_use(xp, adjoint(xp, factored.recorded[2]), factored)
    return xp.matmul(u * as_row(xp, g), adjoint(xp, v))


SVD = Decomposition(
    "svd",
    lambda u, s, vh: are_apart(s, from_zero=u.shape != vh.shape or is_complex(u)),
    svd_u=lambda xp, g, factored: _by_singular_vectors(xp, g, factored, True),
    singular_values=_by_singular_values,
    svd_vh=lambda xp, g, factored: _by_singular_vectors(xp, adjoint(xp, g), factored, False),
)
SVDVALS = define(  # CuPy has no `svdvals`
    "svdvals", lambda xp, a: xp.linalg("svdvals", a)[0] if xp.device == "cpu" else xp.linalg("svd", a)[1], [None]
)


def _full_svd(xp: Namespace, a: Array) -> list[Array]:
    """The reduced factors, and then the vectors that make the longer of them square."""
    u, s, vh = _FULL_SVD(xp, a)
    k, longer = s.shape[-1], u if a.shape[-2] > a.shape[-1] else adjoint(xp, vh)
    rest = xp.getitem(longer, (..., slice(k, None))) if longer.shape[-1] > k else complement(xp, longer)
    return [xp.getitem(u, (..., slice(k))), s, xp.getitem(vh, (..., slice(k), slice(None))), rest]


def _symmetric_svd(a: Tensor) -> SVDResult:
    """From `eigh`, as in NumPy."""
    values, vectors = eigh(a)
    is_negative = signbit(values)
    sizes = where(is_negative, -values, values)
    order = argsort(sizes)[..., ::-1]
    u, v = (
        take_along_axis(x, order[..., None, :], -1)
        for x in (vectors, where(is_negative[..., None, :], -vectors, vectors))
    )
    return SVDResult(u, take_along_axis(sizes, order, -1), conjugate_if_complex(v).mT)


@overload
def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: Literal[True] = True, hermitian: bool = False
) -> SVDResult: ...
@overload
def svd(a: ArrayLike, full_matrices: bool = True, *, compute_uv: Literal[False], hermitian: bool = False) -> Tensor: ...
@overload
def svd(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any: ...
@published
def svd(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """(..., m, n) as `(U * S) @ Vh`: U (..., m, k), falling S (..., k) and Vh (..., k, n), with k = min(m, n).

    `full_matrices` extends U or Vh to a square; if that adds two or more vectors, that factor has no gradient.
    A gradient is NaN if it passes through arbitrary vectors: those of a value that repeats, exactly or up to
    rounding, or the longer vector of a value of 0. NaN or infinity in `a` raises LinAlgError.

    >>> tg.linalg.svd([[0, 2], [3, 0], [0, 0]], full_matrices=False).S
    Tensor([3., 2.])
    """
    a = as_matrices("svd", a, square=hermitian)
    if not compute_uv:
        return svdvals(mirrored(recorder(a), a) if hermitian else a)
    if hermitian:
        return _symmetric_svd(a)
    (m, n), remedy = a.shape[-2:], "svd(a, full_matrices=False)"
    u, s, vh, *rest = SVD.factors(a, _full_svd if full_matrices and m != n else _SVD)
    if is_complex(a):
        u, v = with_free_phases(a, u, vh.conj().mT)
        vh = v.conj().mT
    if full_matrices and m > n:
        u = completed(u, rest[0], remedy)
    elif full_matrices and m < n:
        vh = completed(vh.mT, conjugate_if_complex(rest[0]), remedy).mT
    return SVDResult(u, s, vh)


@published
def svdvals(a: ArrayLike) -> Tensor:
    """The singular values of (..., m, n), largest first, with shape (..., min(m, n))."""
    a = as_matrices("svdvals", a)
    return SVD.values(a, _FOR_SVDVALS, 1) if needs_gradient(a) else apply(SVDVALS, a)
