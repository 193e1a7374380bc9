"""Determinants. Their gradient is the matrix of cofactors, which exists where the inverse does not."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd.linalg.matrices import (
    as_column,
    as_matrices,
    as_row,
    depth,
    diagonal_matrix,
    lu_of,
    published,
    through_lu,
)
from tapegrad.autograd.linalg.packing import packed
from tapegrad.autograd.op import Op, define
from tapegrad.autograd.ops.factors import product_of_others
from tapegrad.autograd.ops.indexing import GETITEM
from tapegrad.autograd.ops.products import swap_last
from tapegrad.autograd.record import apply
from tapegrad.autograd.tensor import Tensor
from tapegrad.backends.compiler.symbolic import Symbol
from tapegrad.backends.dtypes import FLOAT64, Array
from tapegrad.backends.lapack import LU
from tapegrad.backends.namespace import NUMPY


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def _as_factor(xp: Any, x: Array) -> Array:
    return xp.reshape(x, (*x.shape, 1, 1))


def _largest(xp: Any, a: Array, axis: int) -> Array:
    largest = xp.max(xp.absolute(a), (a.ndim + axis,), False)
    return xp.where(largest == 0, 1, largest)


def _diagonalised(xp: Any, a: Array) -> tuple[Array, Array, Array, Array, Array]:
    """`u, s, vh, scales, weights`: a is `scales * (u * s @ vh)`, and its cofactors are `weights * (u @ C @ vh)`.

    C holds the cofactors of diag(s). Without the scaling, an SVD would lose the rows and columns that are small.
    """
    rows = _largest(xp, a, -1)
    columns = _largest(xp, a / as_column(xp, rows), -2)
    scales = as_column(xp, rows) * as_row(xp, columns)
    scaled = a / scales
    u, s, vh = xp.linalg("svd", xp.where(scaled == scaled, scaled, 0))  # a NaN lives on in the weights
    weights = as_column(xp, product_of_others(xp, rows)) * as_row(xp, product_of_others(xp, columns))
    return u, s, vh, scales, weights * _as_factor(xp, xp.sign(xp.linalg("det", u @ vh)[0]))


def _cofactors_by_svd(xp: Any, a: Array) -> Array:
    u, s, vh, _, weights = _diagonalised(xp, a)
    return weights * ((u * as_row(xp, product_of_others(xp, s))) @ vh)


@np.errstate(all="ignore")
def _cofactors_on_host(a: np.ndarray, lu: LU | None = None) -> np.ndarray:
    """LU factors cost a tenth of an SVD, and fail only at a singular matrix or out of range."""
    try:
        return (lu or LU(a.astype(FLOAT64))).cofactors().astype(a.dtype, copy=False) if a.size else a
    except np.linalg.LinAlgError:
        return _cofactors_by_svd(NUMPY, a)


def _large_cofactors(xp: Any, a: Array) -> Array:
    if type(a) is Symbol:
        return a.xp.host_call(_cofactors_on_host, [a], a.shape, a.dtype)
    return _cofactors_on_host(a) if xp is NUMPY else _cofactors_by_svd(xp, a)


def _cofactors_rule(xp: Any, g: Array, out: Array, a: Array) -> Array:
    u, s, vh, scales, weights = _diagonalised(xp, a)
    is_diagonal = depth(xp, a.shape[-1]) == 0
    without_two = xp.where(is_diagonal, 0, product_of_others(xp, xp.where(is_diagonal, 1, as_row(xp, s))))
    turned = swap_last(xp, u) @ (g / scales) @ swap_last(xp, vh)
    diagonal = xp.sum(xp.where(is_diagonal, turned, 0), (a.ndim - 2,), True)
    middle = diagonal_matrix(xp, xp.sum(without_two * diagonal, (a.ndim - 1,), False))
    return weights * (u @ (middle - without_two * swap_last(xp, turned)) @ vh)


_COFACTORS = Op("cofactors", _large_cofactors, [_cofactors_rule], ["a"])


def _cofactors(xp: Any, a: Array, lu: LU | None) -> Array:
    n = a.shape[-1]
    if n > 3:
        return _cofactors_on_host(a, lu) if lu and xp is NUMPY else xp.run(_COFACTORS, a)
    if n < 2:
        return xp.full(a.shape, 1, a.dtype)
    tiled = xp.concatenate([xp.concatenate([a, a], a.ndim - 1)] * 2, a.ndim - 2)

    def shifted(down: int, right: int) -> Array:
        return xp.getitem(tiled, (..., slice(down, down + n), slice(right, right + n)))

    if n == 2:
        return xp.where(depth(xp, n) == 0, shifted(1, 1), -shifted(1, 1))
    return shifted(1, 1) * shifted(2, 2) - shifted(1, 2) * shifted(2, 1)


def _det_rule(xp: Any, g: Array, out: Array, a: Array, lu: LU | None) -> Array:
    return _as_factor(xp, g) * _cofactors(xp, a, lu)


def _slogdet_rule(xp: Any, g: Array, out: Array, a: Array, lu: LU | None) -> Array:
    try:
        (inverse,) = through_lu(xp, "inv", a, lu)
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(
            "slogdet: there is no gradient at a singular matrix; add to its diagonal, or use det"
        ) from None
    return _as_factor(xp, xp.getitem(g, (..., 1))) * swap_last(xp, inverse)


DET = define("det", lambda xp, a, lu: through_lu(xp, "det", a, lu)[0], [_det_rule], ["a"])
SLOGDET = define("slogdet", lambda xp, a, lu: packed(xp, a, through_lu(xp, "slogdet", a, lu)), [_slogdet_rule], ["a"])


@published
def det(a: Any) -> Tensor:
    """The determinants of (..., n, n), with shape (...). The gradient is right at singular matrices too.

    >>> print(tg.grad(tg.linalg.det)(np.array([[1.0, 2.0], [2.0, 4.0]])))
    [[ 4. -2.]
     [-2.  1.]]
    """
    a = as_matrices("det", a, square=True)
    return apply(DET, a, lu_of(a))


@published
def slogdet(a: Any) -> SlogdetResult:
    """The sign of `det` and the logarithm of its size, which does not overflow. Each has shape (...).

    At a singular matrix they are 0 and -inf, and the gradient raises LinAlgError.
    """
    a = as_matrices("slogdet", a, square=True)
    pairs = apply(SLOGDET, a, lu_of(a))
    return SlogdetResult(apply(GETITEM, pairs.detach(), (..., 0)), apply(GETITEM, pairs, (..., 1)))
