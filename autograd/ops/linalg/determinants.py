"""Determinants. Their gradient is the matrix of cofactors, which exists where the inverse does not."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.complex_forms import conjugating, holomorphic, takes_complex
from tapegrad.autograd.ops.linalg.cofactors import cofactors
from tapegrad.autograd.ops.linalg.matrices import (
    any_along,
    as_factor,
    as_matrices,
    frozen,
    inverse_for_rule,
    lu_of,
    published,
    through_lu,
)
from tapegrad.autograd.ops.linalg.unknown import epsilon
from tapegrad.autograd.ops.products import swap_last
from tapegrad.autograd.ops.quotient import quotient
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.lapack import LU
from tapegrad.backends.arrays.namespace import Namespace, squared_size
from tapegrad.backends.arrays.numpy_namespace import NUMPY


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def _det_rule(xp: Namespace, g: Array, out: Array, a: Array, lu: LU | None) -> Array:
    return as_factor(xp, g) * cofactors(xp, a, lu)


def _slogdet(xp: Namespace, a: Array, lu: LU | None) -> tuple[Array, Array]:
    """The sign comes last, since that of a real matrix has no gradient."""
    sign, logarithm = through_lu(xp, "slogdet", a, lu)
    return logarithm, sign


def _slogdet_rule(xp: Namespace, gs: tuple[Array, None], out: None, a: Array, lu: LU | None) -> Array:
    inverse = lu.inv()[0] if lu and xp is NUMPY else inverse_for_rule(xp, "inv_for_slogdet", a)
    g, slopes = as_factor(xp, gs[0]), swap_last(xp, inverse)
    terms = frozen(xp, a) * frozen(xp, slopes)  # how far the rounding of each element moves the result
    most = (max(8, a.shape[-1] / 2) * epsilon(a.dtype)) ** -2
    if xp is NUMPY and np.vdot(terms, terms) < most:
        return g * slopes
    is_lost = any_along(xp, xp.sum(squared_size(xp, terms), (a.ndim - 1,), True) >= most, -2)
    return quotient(xp, g, xp.where(is_lost, math.nan, xp.full((), 1, g.dtype))) * slopes


def _complex_slogdet_rule(
    xp: Namespace, gs: tuple[Array, Array], out: tuple[Array, Array], a: Array, lu: None
) -> Array:
    """The logarithm of the determinant has the first result for its real part, and the sign's angle for the other."""
    size, turn = (xp.full(out[0].shape, 0, out[0].dtype) if g is None else g for g in gs)
    angle = xp.imag(xp.conjugate(out[1]) * turn)
    return conjugating(_slogdet_rule)(xp, (xp.complex(size, angle), None), None, a, lu)


DET = define("det", lambda xp, a, lu: through_lu(xp, "det", a, lu)[0], [_det_rule], ["a"])
SLOGDET = define("slogdet", _slogdet, [_slogdet_rule], ["a"], results=["logabsdet"])
holomorphic(DET)
SLOGDET.for_complex = Op("slogdet", _slogdet, [_complex_slogdet_rule], ["out a"], results=["logabsdet", "sign"])
takes_complex(SLOGDET.for_complex)


@published
def det(a: ArrayLike) -> Tensor:
    """The determinants of (..., n, n), with shape (...). Derivatives of any order are right at any rank.

    >>> print(tg.grad(tg.linalg.det)(np.array([[1.0, 2.0], [2.0, 4.0]])))
    [[ 4. -2.]
     [-2.  1.]]
    """
    a = as_matrices("det", a, square=True)
    return apply(DET, a, lu_of(a))


@published
def slogdet(a: ArrayLike) -> SlogdetResult:
    """The sign of `det` and the logarithm of its size, which does not overflow. Each has shape (...).

    At a singular matrix they are 0 and -inf, and the gradient raises LinAlgError. If it is singular but for
    rounding, the gradient is NaN.
    """
    a = as_matrices("slogdet", a, square=True)
    logarithm, sign = apply(SLOGDET, a, lu_of(a))
    return SlogdetResult(sign, logarithm)
