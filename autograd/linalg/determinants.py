"""Determinants. Their gradient is the matrix of cofactors, which exists where the inverse does not."""

from __future__ import annotations

from typing import Any, NamedTuple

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
)
from tapegrad.autograd.op import Op, define
from tapegrad.autograd.ops.factors import product_of_others
from tapegrad.autograd.ops.products import swap_last
from tapegrad.autograd.record import apply
from tapegrad.autograd.tensor import Tensor
from tapegrad.backends.dtypes import Array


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


def _cofactors_rule(xp: Any, g: Array, out: Array, a: Array) -> Array:
    u, s, vh, scales, weights = _diagonalised(xp, a)
    is_diagonal = depth(xp, a.shape[-1]) == 0
    without_two = xp.where(is_diagonal, 0, product_of_others(xp, xp.where(is_diagonal, 1, as_row(xp, s))))
    turned = swap_last(xp, u) @ (g / scales) @ swap_last(xp, vh)
    diagonal = xp.sum(xp.where(is_diagonal, turned, 0), (a.ndim - 2,), True)
    middle = diagonal_matrix(xp, xp.sum(without_two * diagonal, (a.ndim - 1,), False))
    return weights * (u @ (middle - without_two * swap_last(xp, turned)) @ vh)


_COFACTORS = Op("cofactors", _cofactors_by_svd, [_cofactors_rule], ["a"])


def _cofactors(xp: Any, a: Array) -> Array:
    n = a.shape[-1]
    if n > 3:
        return xp.run(_COFACTORS, a)
    if n < 2:
        return xp.full(a.shape, 1, a.dtype)
    tiled = xp.concatenate([xp.concatenate([a, a], a.ndim - 1)] * 2, a.ndim - 2)

    def shifted(down: int, right: int) -> Array:
        return xp.getitem(tiled, (..., slice(down, down + n), slice(right, right + n)))

    if n == 2:
        return xp.where(depth(xp, n) == 0, shifted(1, 1), -shifted(1, 1))
    return shifted(1, 1) * shifted(2, 2) - shifted(1, 2) * shifted(2, 1)


def _det_rule(xp: Any, g: Array, out: Array, a: Array) -> Array:
    return _as_factor(xp, g) * _cofactors(xp, a)


def _slogdet_rule(xp: Any, g: Array, out: Array, a: Array) -> Array:
    inverse = inverse_for_rule(
        xp, a, "slogdet: there is no gradient at a singular matrix; add to its diagonal, or use det"
    )
    return _as_factor(xp, xp.getitem(g, (..., 1))) * swap_last(xp, inverse)


DET = define("det", lambda xp, a: xp.linalg("det", a)[0], [_det_rule], ["a"])
SLOGDET = define("slogdet", packed("slogdet"), [_slogdet_rule], ["a"])


@published
def det(a: Any) -> Tensor:
    """The determinants of (..., n, n), with shape (...). The gradient is right at singular matrices too.

    >>> print(tg.grad(tg.linalg.det)(np.array([[1.0, 2.0], [2.0, 4.0]])))
    [[ 4. -2.]
     [-2.  1.]]
    """
    return apply(DET, as_matrices("det", a, square=True))


@published
def slogdet(a: Any) -> SlogdetResult:
    """The sign of `det` and the logarithm of its size, which does not overflow. Each has shape (...).

    At a singular matrix they are 0 and -inf, and the gradient raises LinAlgError.
    """
    sign, logarithm = factors_of(SLOGDET, as_matrices("slogdet", a, square=True), [(), ()])
    return SlogdetResult(sign.detach(), logarithm)
