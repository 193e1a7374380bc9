"""Cholesky and QR. Each column of their factors depends only on the columns before it, unless those are dependent."""

from __future__ import annotations

import itertools
import math
from typing import Any, Literal, NamedTuple, overload

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.linalg.factoring import Decomposition, Factored, completed
from tapegrad.autograd.ops.linalg.matrices import (
    adjoint,
    any_along,
    as_matrices,
    diagonal_row,
    extremes,
    frozen,
    half_lower,
    has_variants,
    inverse_for_rule,
    is_diagonal,
    largest_along,
    mirrored,
    published,
    recorder,
    to_lower,
    unit_along,
    with_slope_of,
    with_zeros,
)
from tapegrad.autograd.ops.linalg.unknown import epsilon, resolution, unknown
from tapegrad.autograd.ops.quotient import quotient
from tapegrad.backends.arrays.dtypes import Array, is_complex
from tapegrad.backends.arrays.namespace import Namespace, squared_size
from tapegrad.backends.arrays.numpy_namespace import NUMPY

_BANDS, _LEAST_BAND = 4, 100


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


def _is_dependent(xp: Namespace, r: Array, inverse: Array, share: float) -> Array:
    """As a row: whether each column of an upper triangle is a sum of those before it, but for this share of them."""
    terms = frozen(xp, inverse) * adjoint(xp, largest_along(xp, frozen(xp, r), -2))
    return ~(xp.sum(squared_size(xp, terms), (r.ndim - 2,), True) < share**-2)


def _from_first(xp: Namespace, mask: Array) -> Array:
    """True from the first True of a row on."""
    return xp.cumsum(mask, mask.ndim - 1) > 0


def _is_independent(xp: Namespace, r: Array, inverse: Array, share: float) -> bool:
    """A quick test of NumPy arrays, after which `_is_dependent` could find nothing."""
    return xp is NUMPY and bool(np.vdot(r, r) * np.vdot(inverse, inverse) < share**-2)


def triangle_times(xp: Namespace, triangle: Array, x: Array, is_upper: bool, lower_only: bool) -> Array:
    """`triangle @ x`. A large one goes in bands of rows, which skip most of the zeros.

    With `lower_only`, the caller needs nothing of the product above its diagonal, and may get zeros there.
    """
    n = triangle.shape[-1]
    if n < _BANDS * _LEAST_BAND:
        return xp.matmul(triangle, x)
    bands = []
    for start, stop in itertools.pairwise(n * i // _BANDS for i in range(_BANDS + 1)):
        inner, columns = slice(start, n) if is_upper else slice(stop), slice(stop if lower_only else n)
        band = xp.matmul(xp.getitem(triangle, (..., slice(start, stop), inner)), xp.getitem(x, (..., inner, columns)))
        bands.append(band if band.shape[-1] == n else with_zeros(xp, band, -1, n))
    return xp.concatenate(bands, bands[0].ndim - 2)


def _cholesky_rule(xp: Namespace, g: Array, out: Array, a: Array) -> Array:
    inverse, upper = xp.linalg("lower_inverse" if has_variants(xp) else "inv", out)[0], adjoint(xp, out)
    transposed, share = adjoint(xp, inverse), math.sqrt(4 * epsilon(out.dtype))
    if not _is_independent(xp, out, inverse, share):  # a pivot that is rounding error spoils its row and those below
        is_lost = adjoint(xp, _from_first(xp, _is_dependent(xp, upper, transposed, share)))
        g = quotient(xp, g, xp.where(is_lost, math.nan, xp.full((), 1, g.dtype)))
    middle = half_lower(xp, triangle_times(xp, upper, g, is_upper=True, lower_only=True))
    middle = triangle_times(xp, middle, inverse, is_upper=False, lower_only=True)
    return to_lower(xp, triangle_times(xp, transposed, middle, is_upper=True, lower_only=False))


CHOLESKY = define("cholesky", lambda xp, a: xp.linalg("cholesky", a)[0], [_cholesky_rule], ["out"])
takes_complex(CHOLESKY)


@published
def cholesky(a: ArrayLike, *, upper: bool = False) -> Tensor:
    """The lower triangular L with `L @ L.mT == a`, or its transpose, for positive definite (..., n, n).

    As in NumPy, only that triangle of `a` is read, so the gradient is 0 in the other. It is NaN if `a` is
    singular but for rounding.

    >>> tg.linalg.cholesky([[4, 2], [2, 10]])
    Tensor([[2., 0.],
            [1., 3.]])
    """
    a = as_matrices("cholesky", a, square=True)
    return apply(CHOLESKY, a.mT).mT if upper else apply(CHOLESKY, a)


def _square(xp: Namespace, r: Array) -> Array:
    k, n = r.shape[-2:]
    return r if k == n else xp.getitem(r, (..., slice(k)))


def _inverse_of_r(xp: Namespace, r: Array) -> Array:
    return inverse_for_rule(xp, "inverse_of_r", r)


def _independent_part(xp: Namespace, factored: Factored, used: Array) -> tuple[Array, Array, Array]:
    """q and the inverse of r, with zeros from the first dependent or spare column on; and a row of those.

    That row is None if there are known to be none.
    """
    q, r = factored.factors[0], _square(xp, factored.factors[1])
    m, k = q.shape[-2:]
    share = resolution(r.dtype) ** (1 / factored.order)  # each order divides by the pivots again
    if factored.is_regular and xp is NUMPY and _is_independent(xp, r, inverse := _inverse_of_r(xp, r), share):
        return q, inverse, None
    # The other columns of a square q decide its last, so that pivot is not needed, unless it decides a phase.
    is_free = xp.arange(k) == (-1 if is_complex(q) else m - 1)
    pivots, sizes = xp.absolute(diagonal_row(xp, r)), unit_along(xp, r, -2)
    is_tiny = pivots <= share * sizes
    is_replaced = is_free | (is_tiny & ~(used & (pivots == 0)))  # an exact 0 that matters is left to raise
    inverse = _inverse_of_r(xp, xp.where(is_diagonal(xp, k) & is_replaced, sizes, r))
    is_spare = ~used & (xp.cumsum(used, used.ndim - 1) == xp.sum(used, (used.ndim - 1,), True))  # none after is used
    is_left_out = is_spare | _from_first(xp, (is_tiny | _is_dependent(xp, r, inverse, share)) & ~is_free)
    is_cut = is_left_out | is_free
    if xp.records:
        q = factored.recorded[0]
        r = xp.where(is_cut | adjoint(xp, is_cut), is_diagonal(xp, k), _square(xp, factored.recorded[1]))
        inverse = _inverse_of_r(xp, r)
    return xp.where(is_left_out, 0, q), xp.where(is_cut, 0, inverse), is_left_out


def _over_r(xp: Namespace, x: Array, a: Array, inverse: Array, is_left_out: Array, used: Array) -> Array:
    """x times the transposed inverse of r, as a gradient of the first columns of `a`, which decide q."""
    share = xp.matmul(x, adjoint(xp, inverse))
    if share.shape != a.shape:
        share = with_zeros(xp, share, -1, a.shape[-1])
    if is_left_out is None:
        return share
    lost = is_left_out & used
    return share + unknown(xp, x, a, lost, any_along(xp, lost, -1))


def _by_q(xp: Namespace, g: Array, factored: Factored) -> Array:
    used = factored.used(xp, -2)
    q, inverse, is_left_out = _independent_part(xp, factored, used)
    x = g - xp.matmul(q, mirrored(xp, xp.matmul(adjoint(xp, g), q)))
    return _over_r(xp, x, factored.a, inverse, is_left_out, used)


def _by_r(xp: Namespace, g: Array, factored: Factored) -> Array:
    """r is q.mT @ a, so q has the gradient a @ g.mT. It is taken apart, since the small rows of r must stay small."""
    a, r, used = factored.a, factored.recorded[1], factored.used(xp, -1)
    q, inverse, is_left_out = _independent_part(xp, factored, used)
    if is_left_out is not None:
        r = xp.where(adjoint(xp, is_left_out), 0, r)
    overlaps = xp.matmul(r, adjoint(xp, g))
    x = xp.matmul(q, overlaps - mirrored(xp, adjoint(xp, overlaps)))
    if is_left_out is not None:
        rest = xp.matmul(xp.where(is_left_out, factored.factors[0], 0), factored.factors[1])
        if xp.records:
            rest = with_slope_of(rest, xp.where(any_along(xp, is_left_out, -1), a - q @ r, 0))
        x = x + xp.matmul(rest, adjoint(xp, g))
    return xp.matmul(q, g) + _over_r(xp, x, a, inverse, is_left_out, used)


def _has_large_pivots(q: np.ndarray, r: np.ndarray) -> bool:
    least, most = extremes(abs(r.diagonal(0, -2, -1)))
    return least > math.sqrt(resolution(r.dtype)) * most


def _reduced(xp: Namespace, a: Array) -> tuple[Array, ...]:
    return xp.linalg("qr", a)


def _complete(xp: Namespace, a: Array) -> list[Array]:
    m, n = a.shape[-2:]
    q, r = xp.linalg("complete_qr", a) if xp.device == "cpu" else xp.linalg("qr", with_zeros(xp, a, -1, m))
    first = slice(n)
    return [xp.getitem(q, (..., first)), xp.getitem(r, (..., first, first)), xp.getitem(q, (..., slice(n, None)))]


QR = Decomposition("qr", _has_large_pivots, qr_q=_by_q, qr_r=_by_r)


@overload
def qr(a: ArrayLike, mode: Literal["reduced", "complete"] = "reduced") -> QRResult: ...
@overload
def qr(a: ArrayLike, mode: Literal["r"]) -> Tensor: ...
@overload
def qr(a: ArrayLike, mode: str) -> Any: ...
@published
def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    """(..., m, n) as orthonormal columns Q (..., m, k) times an upper triangle R (..., k, n), with k = min(m, n).

    Mode "r" gives R alone. Mode "complete" has k = m; if that adds two or more columns, Q has no gradient.
    From the first column of `a` that depends on those before it, the columns of Q and the rows of R are arbitrary:
    a gradient that passes through them is NaN, or raises LinAlgError.
    """
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr: mode is {mode!r}; use 'reduced', 'complete' or 'r'")
    a = as_matrices("qr", a)
    is_extended = mode == "complete" and a.shape[-2] > a.shape[-1]
    q, r, *rest = QR.factors(a, _complete if is_extended else _reduced)
    if is_extended:
        q, r = completed(q, rest[0], "qr(a, mode='reduced')"), with_zeros(recorder(a), r, -2, a.shape[-2])
    return r if mode == "r" else QRResult(q, r)
