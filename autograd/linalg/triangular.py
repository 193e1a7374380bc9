"""Cholesky and QR. Each column of their factors depends only on the columns before it, unless those are dependent."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd.linalg.matrices import (
    any_along,
    as_matrices,
    diagonal_row,
    frozen,
    half_lower,
    is_diagonal,
    largest_along,
    mirrored,
    published,
    recorder,
    to_lower,
    unit_along,
    with_zeros,
)
from tapegrad.autograd.linalg.packing import Decomposition, Factored
from tapegrad.autograd.linalg.unknown import resolution, unknown
from tapegrad.autograd.op import define
from tapegrad.autograd.ops.products import swap_last
from tapegrad.autograd.ops.quotient import quotient
from tapegrad.autograd.record import apply
from tapegrad.autograd.tensor import Tensor
from tapegrad.backends import lapack
from tapegrad.backends.dtypes import Array
from tapegrad.backends.namespace import NUMPY


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


def _triangular_inverse(xp: Any, x: Array, lower: bool) -> Array:
    return lapack.triangular_inverse(x, lower) if xp is NUMPY and lapack.suits(x) else xp.linalg("inv", x)[0]


def _is_dependent(xp: Any, r: Array, inverse: Array, share: float) -> Array:
    """As a row: whether each column of an upper triangle is a sum of those before it, but for this share of them."""
    terms = frozen(xp, inverse) * swap_last(xp, largest_along(xp, frozen(xp, r), -2))
    return ~(xp.sum(terms * terms, (r.ndim - 2,), True) < share**-2)


def _from_first(xp: Any, mask: Array) -> Array:
    """True from the first True of a row on."""
    return xp.cumsum(mask, mask.ndim - 1) > 0


def _is_independent(xp: Any, r: Array, inverse: Array, share: float) -> bool:
    """A quick test of NumPy arrays, after which `_is_dependent` could find nothing."""
    return xp is NUMPY and np.vdot(r, r) * np.vdot(inverse, inverse) < share**-2


def _cholesky_rule(xp: Any, g: Array, out: Array, a: Array) -> Array:
    inverse, upper = _triangular_inverse(xp, out, True), swap_last(xp, out)
    transposed, share = swap_last(xp, inverse), math.sqrt(4 * np.finfo(out.dtype).eps)
    if not _is_independent(xp, out, inverse, share):  # a pivot that is rounding error spoils its row and those below
        is_lost = swap_last(xp, _from_first(xp, _is_dependent(xp, upper, transposed, share)))
        g = quotient(xp, g, xp.where(is_lost, math.nan, xp.full((), 1, g.dtype)))
    return to_lower(xp, xp.matmul(xp.matmul(transposed, half_lower(xp, xp.matmul(upper, g))), inverse))


CHOLESKY = define("cholesky", lambda xp, a: xp.linalg("cholesky", a)[0], [_cholesky_rule], ["out"])


@published
def cholesky(a: Any, *, upper: bool = False) -> Tensor:
    """The lower triangular L with `L @ L.mT == a`, or its transpose, for positive definite (..., n, n).

    As in NumPy, only that triangle of `a` is read, so the gradient is 0 in the other. It is NaN if `a` is
    singular but for rounding.

    >>> tg.linalg.cholesky([[4, 2], [2, 10]])
    Tensor([[2., 0.],
            [1., 3.]])
    """
    a = as_matrices("cholesky", a, square=True)
    return apply(CHOLESKY, a.mT).mT if upper else apply(CHOLESKY, a)


def _square(xp: Any, r: Array) -> Array:
    k, n = r.shape[-2:]
    return r if k == n else xp.getitem(r, (..., slice(k)))


def _inverse_of_r(xp: Any, r: Array) -> Array:
    try:
        return _triangular_inverse(xp, r, False)
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(
            "qr: there is no gradient where the columns are dependent; use svd or lstsq"
        ) from None


def _independent_part(xp: Any, factored: Factored, used: Array) -> tuple[Array, Array, Array]:
    """q and the inverse of r, with zeros from the first dependent column on; and a row that marks those, or None."""
    q, r = factored.factors[0], _square(xp, factored.factors[1])
    (m, k), share = q.shape[-2:], resolution(r.dtype)
    if factored.is_regular and xp is NUMPY and _is_independent(xp, r, inverse := _inverse_of_r(xp, r), share):
        return q, inverse, None
    is_free = xp.arange(k) == m - 1  # the other columns of a square q decide its last, so that pivot is not needed
    pivots, sizes = xp.absolute(diagonal_row(xp, r)), unit_along(xp, r, -2)
    is_tiny = pivots <= share * sizes
    is_replaced = is_free | (is_tiny & ~(used & (pivots == 0)))  # an exact 0 that matters is left to raise
    inverse = _inverse_of_r(xp, xp.where(is_diagonal(xp, k) & is_replaced, sizes, r))
    is_dependent = _from_first(xp, (is_tiny | _is_dependent(xp, r, inverse, share)) & ~is_free)
    is_cut = is_dependent | is_free
    if xp.records:
        q = factored.recorded(0)
        inverse = _inverse_of_r(xp, xp.where(is_cut, is_diagonal(xp, k), _square(xp, factored.recorded(1))))
    return xp.where(is_dependent, 0, q), xp.where(is_cut, 0, inverse), is_dependent


def _through_q(xp: Any, g: Array, factored: Factored, used: Array) -> tuple[Array, Array]:
    """The gradient of the matrices for a gradient `g` of q, and q."""
    a, (q, inverse, is_dependent) = factored.a, _independent_part(xp, factored, used)
    share = xp.matmul(g - xp.matmul(q, mirrored(xp, xp.matmul(swap_last(xp, g), q))), swap_last(xp, inverse))
    if share.shape != a.shape:  # the first columns decide q
        share = with_zeros(xp, share, -1, a.shape[-1])
    if is_dependent is None:
        return share, q
    lost = is_dependent & used
    return share + unknown(xp, g, a, lost, any_along(xp, lost, -1)), q


def _by_q(xp: Any, g: Array, factored: Factored) -> Array:
    return _through_q(xp, g, factored, factored.used(xp, -2))[0]


def _by_r(xp: Any, g: Array, factored: Factored) -> Array:
    """r is q.mT @ a."""
    share, q = _through_q(xp, xp.matmul(factored.a, swap_last(xp, g)), factored, factored.used(xp, -1))
    return share + xp.matmul(q, g)


def _has_large_pivots(q: np.ndarray, r: np.ndarray) -> bool:
    pivots = abs(r.diagonal(0, -2, -1))
    return bool(pivots.min(initial=math.inf) > math.sqrt(resolution(r.dtype)) * pivots.max(initial=0))


def _reduced(xp: Any, a: Array) -> tuple[Array, ...]:
    return xp.linalg("qr", a)


def _complete(xp: Any, a: Array) -> list[Array]:
    m, n = a.shape[-2:]
    q, r = xp.linalg("complete_qr", a) if xp.device == "cpu" else xp.linalg("qr", with_zeros(xp, a, -1, m))
    first = slice(n)
    return [xp.getitem(q, (..., first)), xp.getitem(r, (..., first, first)), xp.getitem(q, (..., slice(n, None)))]


QR = Decomposition("qr", lambda m, n: [(m, min(m, n)), (min(m, n), n)], _has_large_pivots, qr_q=_by_q, qr_r=_by_r)


@published
def qr(a: Any, mode: str = "reduced") -> Any:
    """(..., m, n) as orthonormal columns Q (..., m, k) times an upper triangle R (..., k, n), with k = min(m, n).

    Mode "r" gives R alone. Mode "complete" has k = m; if that adds two or more columns, Q has no gradient.
    From the first column of `a` that depends on those before it, the columns of Q and the rows of R are arbitrary:
    a gradient that passes through them is NaN, or raises LinAlgError.
    """
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr: mode is {mode!r}; use 'reduced', 'complete' or 'r'")
    a = as_matrices("qr", a)
    is_extended = mode == "complete" and a.shape[-2] > a.shape[-1]
    whole = QR.whole(a, _complete if is_extended else _reduced)
    q, r = QR.factors(a, whole)
    if is_extended:
        q, r = QR.completed(q, a, whole, "qr(a, mode='reduced')"), with_zeros(recorder(a), r, -2, a.shape[-2])
    return r if mode == "r" else QRResult(q, r)
