"""The cofactors of a matrix, which are the gradient of its determinant, and their derivatives at any rank."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np

from tapegrad.autograd.core.op import Op
from tapegrad.autograd.ops.complex_forms import holomorphic
from tapegrad.autograd.ops.factors import product_of_others
from tapegrad.autograd.ops.linalg.matrices import (
    as_factor,
    as_row,
    diagonal_row,
    is_diagonal,
    largest_along,
    two_valued,
)
from tapegrad.autograd.ops.products import swap_last
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.arrays.dtypes import Array, is_complex
from tapegrad.backends.arrays.lapack import LU
from tapegrad.backends.arrays.namespace import Namespace, conjugated
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.ir.symbols import Symbol


def _ranked(xp: Namespace, x: Array, rank: int) -> Array:
    """The smallest element of a column if `rank` is 1, the next if it is 2, and so on."""
    is_past = xp.sum(swap_last(xp, x) <= x, (x.ndim - 1,), True) >= rank
    return xp.min(xp.where(is_past, x, math.inf), (x.ndim - 2,), True)


def _row_scales(xp: Namespace, a: Array, steps: Sequence[Array]) -> Array:
    """A column to divide by, so that the rows are alike in size.

    A derivative of order k replaces k rows. If a step were huge in fewer, their terms would cancel and leave noise,
    so the smallest rows are not scaled up further than that allows.
    """
    rows, k = largest_along(xp, a, -1), len(steps) + 1
    least = _ranked(xp, xp.where(rows == 0, math.inf, rows), 1)
    scales = rows
    for step in steps:
        sizes = largest_along(xp, step, -1)
        ratios = sizes / xp.where(rows == 0, math.inf, rows)
        level = -_ranked(xp, xp.where(rows == 0, -largest_along(xp, ratios, -2), -ratios), k)
        raised = xp.where(sizes == 0, 0, _ranked(xp, rows, k))  # for a step that has fewer than k rows
        scales = xp.maximum(scales, xp.where(level == 0, raised, sizes / xp.where(level == 0, 1, level)))
    return xp.where(scales == 0, xp.where(least == math.inf, 1, least), scales)


def _diagonalised(xp: Namespace, a: Array, steps: Sequence[Array] = ()) -> tuple[Array, Array, Array, Array, Array]:
    """`u, s, vh, scales, weights`: a is `scales * (u * s @ vh)`, and its cofactors are `weights * (u @ C @ vh)`.

    C holds the cofactors of diag(s). Without the scaling, an SVD would lose the rows and columns that are small.
    If `a` is complex, it is the conjugates of `u` and `vh` that make it up.
    """
    rows = _row_scales(xp, a, steps)
    a_t, *steps_t = (swap_last(xp, x / rows) for x in (a, *steps))
    columns = swap_last(xp, _row_scales(xp, a_t, steps_t))
    scales = rows * columns
    scaled = a / scales
    u, s, vh = xp.linalg("svd", xp.where(scaled == scaled, scaled, 0))  # a NaN lives on in the weights
    weights = swap_last(xp, product_of_others(xp, swap_last(xp, rows))) * product_of_others(xp, columns)
    sign = as_factor(xp, xp.sign(xp.linalg("det", u @ vh)[0]))
    return conjugated(xp, u), s, conjugated(xp, vh), scales, weights * sign


def _cofactors_by_svd(xp: Namespace, a: Array) -> Array:
    u, s, vh, _, weights = _diagonalised(xp, a)
    return weights * ((u * as_row(xp, product_of_others(xp, s))) @ vh)


@np.errstate(all="ignore")
def _cofactors_on_host(a: np.ndarray, lu: LU | None = None) -> np.ndarray:
    """LU factors cost a tenth of an SVD, and fail only at a singular matrix or out of range."""
    try:
        if is_complex(a):
            quick = as_factor(NUMPY, np.linalg.det(a)) * np.linalg.inv(a).mT
            return quick if np.isfinite(quick).all() and quick.any((-2, -1)).all() else _cofactors_by_svd(NUMPY, a)
        return lu.cofactors().astype(a.dtype, copy=False) if lu else NUMPY.linalg("cofactors", a)[0]
    except np.linalg.LinAlgError:
        return _cofactors_by_svd(NUMPY, a)


def _large_cofactors(xp: Namespace, a: Array) -> Array:
    if type(a) is Batched and xp.device == "cpu":
        return Batched(_large_cofactors(xp.inner, a.value), a.levels)
    if type(a) is Symbol and (a.xp.device == "cpu" or not a.size):
        if not a.size or is_complex(a):
            return a.xp.host_call(_cofactors_on_host, [a], a.shape, a.dtype)
        (quick,) = a.xp.linalg("cofactors", a)
        return a.xp.host_call_if(a.xp.max(quick != quick, tuple(range(a.ndim)), False), _cofactors_on_host, [a], quick)
    return _cofactors_on_host(a) if xp is NUMPY else _cofactors_by_svd(xp, a)


def _mixed_adjugate(xp: Namespace, steps: list[Array], identity: Array) -> Array:
    """The derivative of the adjugate at the identity, along each of the steps in turn.

    It follows from a @ adjugate == det * identity, and from d(det) == trace(adjugate @ da).
    """

    @functools.cache
    def along(chosen: tuple[int, ...]) -> Array:
        terms = [
            xp.matmul(steps[i], along(tuple(j for j in chosen if j != i))) if chosen[1:] else steps[i] for i in chosen
        ]
        trace = xp.sum(diagonal_row(xp, terms[0]), (terms[0].ndim - 1,), True)
        return functools.reduce(operator.sub, terms, trace * identity)

    return along(tuple(range(len(steps))))


def _change_of_cofactors(xp: Namespace, a: Array, *steps: Array) -> Array:
    """The derivative of the cofactors along each of the steps in turn, which is a derivative of det of order k.

    It is easy at a diagonal matrix that has an inverse, and it is linear in each singular value. So each of the k
    smallest is replaced by plus and by minus the next smallest, and the results are interpolated.
    """
    n, k = a.shape[-1], len(steps) + 1
    if k > n:
        return xp.full(a.shape, 0, a.dtype)
    u, s, vh, scales, weights = _diagonalised(xp, a, steps)
    s, last = as_row(xp, s), (a.ndim - 1,)
    larger = xp.getitem(s, (..., slice(n - k)))
    node = xp.getitem(larger, (..., slice(-1, None))) if k < n else xp.full((), 1, a.dtype)
    # A new first axis has the 2 ** k choices of signs.
    places, choices = n - 1 - xp.arange(n), xp.reshape(xp.arange(2**k), (2**k, *[1] * a.ndim))
    is_small, signs = places < k, xp.astype(1 - 2 * (xp.right_shift(choices, xp.minimum(places, k)) & 1), a.dtype)
    reciprocals = xp.where(is_small, signs, node / xp.where(s == 0, 1, s))
    shares = xp.prod(xp.where(is_small, (signs + s / xp.where(node == 0, 1, node)) / 2, 1), (a.ndim,), True)
    turned = [swap_last(xp, reciprocals) * (swap_last(xp, u) @ (g / scales) @ swap_last(xp, vh)) for g in steps]
    adjugate = _mixed_adjugate(xp, turned, two_valued(xp, n, 1, 0, a.dtype)) * (reciprocals * shares)
    return weights * xp.prod(larger, last, True) * (u @ swap_last(xp, xp.sum(adjugate, (0,), False)) @ vh)


def _change_along(xp: Namespace, a: Array, *steps: Array) -> Array:
    return xp.run(_change(len(steps)), a, *steps)


@functools.cache
def _change(count: int) -> Op:
    """The op of `_change_of_cofactors`. A derivative of det is linear in each of its steps, in any order."""

    def by_step(i: int, xp: Namespace, g: Array, out: Array, a: Array, *steps: Array) -> Array:
        return _change_along(xp, a, g, *steps[:i], *steps[i + 1 :])

    def by_matrix(xp: Namespace, g: Array, out: Array, a: Array, *steps: Array) -> Array:
        return _change_along(xp, a, g, *steps)

    op = Op("cofactors", _change_of_cofactors, [by_matrix, *[functools.partial(by_step, i) for i in range(count)]])
    op.reads = (op.places,) * op.arity  # each rule reads every operand
    holomorphic(op)
    return op


_COFACTORS = Op("cofactors", _large_cofactors, [lambda xp, g, out, a: _change_along(xp, a, g)], ["a"])
holomorphic(_COFACTORS)


def cofactors(xp: Namespace, a: Array, lu: LU | None) -> Array:
    n = a.shape[-1]
    if n > 3:
        return _cofactors_on_host(a, lu) if lu and xp is NUMPY else xp.run(_COFACTORS, a)
    if n < 2:
        return xp.full(a.shape, 1, a.dtype)
    tiled = xp.concatenate([xp.concatenate([a, a], a.ndim - 1)] * 2, a.ndim - 2)

    def shifted(down: int, right: int) -> Array:
        return xp.getitem(tiled, (..., slice(down, down + n), slice(right, right + n)))

    if n == 2:
        return xp.where(is_diagonal(xp, n), shifted(1, 1), -shifted(1, 1))
    return shifted(1, 1) * shifted(2, 2) - shifted(1, 2) * shifted(2, 1)
