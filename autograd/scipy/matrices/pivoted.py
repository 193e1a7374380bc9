"""LU factors, with their exchanges of rows."""

from __future__ import annotations

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.diagonals import tril, triu
from tapegrad.autograd.ops.linalg.matrices import adjoint, as_matrices, is_diagonal, with_zeros
from tapegrad.autograd.ops.linalg.triangular import triangle_times
from tapegrad.autograd.ops.selecting import take_along_axis
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.scipy.matrices.library_calls import matrix_routine
from tapegrad.autograd.scipy.matrices.matrix_input import (
    as_square,
    finite,
    published,
    recorder,
    solved,
    transposition,
)
from tapegrad.autograd.scipy.matrices.triangles import TRIANGULAR, divide_by_triangle, in_triangle
from tapegrad.backends.arrays import cusolver_calls, lapack
from tapegrad.backends.arrays.dtypes import INT64, Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.switch import namespace_of

_INT32 = np.dtype("int32")


def _factors(a: np.ndarray) -> tuple[np.ndarray, ...]:
    factors, swaps = lapack.over_stack(lambda x: lapack.lapack_function("getrf", a.dtype)(x)[:2], a)
    return factors, swaps.astype(_INT32, copy=False)


def _orders(swaps: np.ndarray, count: int, is_inverse: bool) -> tuple[np.ndarray]:
    """Which row ends up at each place, or with `is_inverse`, at which place each row does."""
    orders = []
    for others in swaps.reshape(-1, swaps.shape[-1]).tolist():
        order, pairs = list(range(count)), list(enumerate(others))
        for row, other in pairs[::-1] if is_inverse else pairs:
            order[row], order[other] = order[other], order[row]
        orders.append(order)
    return (np.array(orders, INT64).reshape(*swaps.shape[:-1], count),)


def _orders_on_gpu(swaps: Array, count: int, is_inverse: bool) -> tuple[Array]:
    """Each swap is an order of all the rows. Each round halves their number, by joining neighbours."""
    xp = namespace_of(swaps)
    others = xp.astype(swaps, INT64).reshape(-1, swaps.shape[-1], 1)
    places, rows = xp.arange(count), xp.arange(swaps.shape[-1])[:, None]
    orders = xp.where(places == rows, others, xp.where(places == others, rows, places))
    orders = orders[:, ::-1] if is_inverse else orders
    while (left := orders.shape[1]) > 1:
        joined = orders[xp.arange(len(orders))[:, None, None], 2 * rows[: left // 2], orders[:, 1::2]]
        orders = xp.concatenate([joined, orders[:, -1:]], 1) if left % 2 else joined
    return (orders.reshape(*swaps.shape[:-1], count),)


_FACTOR = matrix_routine(
    "lu_factor",
    _factors,
    lambda a: [(a.shape, a.dtype), ((*a.shape[:-2], min(a.shape[-2:])), _INT32)],
    cusolver_calls.lu_factor,
)
_ORDER = matrix_routine(
    "row_order", _orders, lambda swaps, count, _: [((*swaps.shape[:-1], count), INT64)], _orders_on_gpu
)


def _row_order(xp: Namespace, swaps: Array, count: int, is_inverse: bool) -> Array:
    swaps = xp.check_range(
        swaps, 0, count - 1, f"lu_solve: piv holds {{}}, but there are {count} rows; use lu_factor's"
    )
    return xp.routine(_ORDER, (swaps,), count, is_inverse)[0]


_ROW_ORDER = Op("row_order", _row_order, [None])


def _reordered(xp: Namespace, x: Array, swaps: Array, is_inverse: bool) -> Array:
    """`x` with its rows exchanged. The leading axes of `swaps` broadcast to its own."""
    stack = x.shape[:-2]
    places = [xp.reshape(xp.arange(n), (n, *[1] * (len(stack) - axis))) for axis, n in enumerate(stack)]
    return xp.getitem(x, (*places, _row_order(xp, swaps, x.shape[-2], is_inverse)))


_EXCHANGE: Op = Op(
    "exchange_rows",
    _reordered,
    [lambda xp, g, out, x, swaps, is_inverse: xp.run(_EXCHANGE, g, swaps, not is_inverse), None],
    ["swaps"],
)


def _factors_rule(xp: Namespace, gs: tuple[Array, None], results: tuple[Array, Array], a: Array) -> Array:
    """A change of `a`, divided by L and by U, splits into a triangle that moves L and one that moves U."""
    (factors, swaps), g, (rows, columns) = results, gs[0], a.shape[-2:]
    n = max(rows, columns)
    if rows != columns:  # these are the factors of a square matrix that starts with `a`
        g, factors = (with_zeros(xp, x, -1 if rows > columns else -2, n) for x in (g, factors))
        factors = xp.where(is_diagonal(xp, n) & (xp.arange(n) >= min(rows, columns)), 1, factors)
    is_below, turned = in_triangle(xp, n, True, True), adjoint(xp, factors)
    by_lower, by_upper = xp.where(is_below, g, 0), xp.where(is_below, 0, g)
    is_above = in_triangle(xp, n, False, True)
    below = triangle_times(xp, xp.where(is_above, turned, 0), by_lower, is_upper=True, lower_only=True)
    above = triangle_times(xp, xp.where(is_below, 0, factors), adjoint(xp, by_upper), is_upper=True, lower_only=True)
    middle = xp.where(is_below, by_lower + below, adjoint(xp, above))
    middle = xp.run(TRIANGULAR, turned, middle, False, True)
    share = adjoint(xp, xp.run(TRIANGULAR, factors, adjoint(xp, middle), False, False))
    return xp.run(_EXCHANGE, xp.getitem(share, (..., slice(rows), slice(columns))), swaps, True)


_LU = Op("lu_factor", lambda xp, a: xp.routine(_FACTOR, (a,)), [_factors_rule], ["results"], results=["lu"])
takes_complex(_LU, _EXCHANGE)


@published
def lu_factor(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Tensor, Tensor]:
    """The factors `(lu, piv)` of (..., m, n), to pass to `lu_solve`.

    `lu` has U, and below it L without its diagonal of ones. Each row i in turn was exchanged with row `piv[i]`.
    A singular matrix has factors too, but dividing by them raises LinAlgError, and so does their gradient.
    """
    factors, swaps = apply(_LU, finite("lu_factor", "a", as_matrices("lu_factor", a), check_finite))
    return factors, swaps


@published
def lu_solve(
    lu_and_piv: tuple[ArrayLike, ArrayLike],
    b: ArrayLike,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """The x with `a @ x == b`, given `lu_factor(a)` for a (..., n, n), and b (n,) or (..., n, k).

    `trans` of 1 divides by the transpose, and 2 by the conjugate transpose.

    >>> from tapegrad.scipy import linalg
    >>> linalg.lu_solve(linalg.lu_factor([[0, 2], [4, 0]]), [2, 8])
    Tensor([2., 1.])
    """
    if not isinstance(lu_and_piv, (tuple, list)) or len(lu_and_piv) != 2:
        raise TypeError("lu_solve: expected a pair (lu, piv); pass lu_factor(a)")
    factors, swaps = as_square("lu_solve", lu_and_piv[0], False, "lu"), as_tensor(lu_and_piv[1])
    if swaps.shape != factors.shape[:-1] or swaps.dtype.kind not in "iu":
        raise ValueError(
            f"lu_solve: lu has shape {factors.shape}, so piv must be ints of shape {factors.shape[:-1]}, but it is "
            f"{swaps.dtype} of shape {swaps.shape}; pass lu_factor(a)"
        )
    how = transposition("lu_solve", trans)

    def divide(factors: Tensor, b: Tensor) -> Tensor:
        if how == "N":
            b = divide_by_triangle(factors, apply(_EXCHANGE, b, swaps, False), True, is_unit=True)
            return divide_by_triangle(factors, b, False)
        b = divide_by_triangle(factors, divide_by_triangle(factors, b, False, how), True, how, is_unit=True)
        return apply(_EXCHANGE, b, swaps, True)

    return solved("lu_solve", divide, factors, b, check_finite)


@published
def lu(
    a: ArrayLike, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = True, p_indices: bool = False
) -> tuple[Tensor, ...]:
    """(..., m, n) as `P @ L @ U`: a permutation (..., m, m), L (..., m, k) and U (..., k, n), with k = min(m, n).

    With `permute_l` it returns `P @ L` and U. With `p_indices`, P is the indices for which `L[P] @ U == a`.
    """
    factors, swaps = apply(_LU, finite("lu", "a", as_matrices("lu", a), check_finite))
    xp, rows, k = recorder(factors), factors.shape[-2], swaps.shape[-1]
    lower = xp.where(xp.arange(rows)[:, None] == xp.arange(k), 1, tril(factors[..., :k]))
    upper, order = triu(factors[..., :k, :]), apply(_ROW_ORDER, swaps, rows, True)
    if permute_l:
        return take_along_axis(lower, order[..., None], -2), upper
    if p_indices:
        return order.astype(_INT32), lower, upper
    return (order[..., None] == xp.arange(rows)).astype(np.finfo(factors.dtype).dtype), lower, upper
