"""Systems whose matrices have only a few diagonals, in time and memory that are linear in their size.

A *band* holds a matrix as LAPACK does: with u diagonals above the main one, `a[i, j]` is `band[u + i - j, j]`.
"""

from __future__ import annotations

import operator

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.linalg.matrices import as_matrices
from tapegrad.autograd.scipy.matrices.library_calls import solver_routine
from tapegrad.autograd.scipy.matrices.matrix_input import finite, published, recorder, solved
from tapegrad.backends.arrays import lapack
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace, conjugated


def _solve_one(band: np.ndarray, b: np.ndarray, above: int, is_definite: bool) -> tuple[np.ndarray]:
    (rows, n), dtype = band.shape, band.dtype
    below = rows - 1 - above
    if above == below == 1 < n and is_definite:
        *_, x, status = lapack.lapack_function("ptsv", dtype)(band[1].real, band[2, :-1], b)
    elif above == below == 1 < n:
        *_, x, status = lapack.lapack_function("gtsv", dtype)(band[2, :-1], band[1], band[0, 1:], b)
    elif is_definite:
        *_, x, status = lapack.lapack_function("pbsv", dtype)(band[above:], b, lower=True)
    else:
        room = np.zeros((below + rows, n), dtype, "F")  # exchanges of rows widen the band
        room[below:] = band
        *_, x, status = lapack.lapack_function("gbsv", dtype)(below, above, room, b, overwrite_ab=True)
    if status and is_definite:
        raise np.linalg.LinAlgError("solveh_banded: the matrix is not positive definite; use solve_banded")
    if status:
        raise np.linalg.LinAlgError("solve_banded: singular matrix; check the layout of ab, or add to the diagonal")
    return (x,)


_SOLVE = solver_routine(
    "solve_banded", lambda band, b, *settings: lapack.over_stack(lambda *pair: _solve_one(*pair, *settings), band, b)
)


def _padded(xp: Namespace, x: Array, axis: int, before: int, after: int) -> Array:
    ends = [xp.full((*x.shape[:axis], n, *x.shape[axis + 1 :]), 0, x.dtype) for n in (before, after)]
    return xp.concatenate([ends[0], x, ends[1]], axis)


def adjoint_band(xp: Namespace, band: Array, above: int) -> Array:
    """The band of the conjugate transpose. The diagonals come in reverse order, and each moves by its own distance."""
    (*stack, rows, n), band = band.shape, conjugated(xp, band)
    last, width = band.ndim - 1, n + rows
    flipped = _padded(xp, xp.getitem(band, (..., slice(None, None, -1), slice(None))), last, rows - 1 - above, above)
    flat = _padded(xp, xp.reshape(flipped, (*stack, rows * (width - 1))), last - 1, 0, rows)
    return xp.getitem(xp.reshape(flat, (*stack, rows, width)), (..., slice(n)))  # each row is one longer than it was


def _by_b(xp: Namespace, g: Array, out: Array, band: Array, b: Array, above: int, is_definite: bool) -> Array:
    return xp.run(_BANDED, adjoint_band(xp, band, above), g, band.shape[-2] - 1 - above, is_definite)


def _by_band(xp: Namespace, g: Array, out: Array, band: Array, b: Array, above: int, is_definite: bool) -> Array:
    """The band of `-by_b @ out.mT`, which is not formed whole."""
    (rows, n), axis, out = band.shape[-2:], band.ndim - 2, conjugated(xp, out)
    by_b = _padded(xp, -_by_b(xp, g, out, band, b, above, is_definite), axis, above, rows - 1 - above)
    diagonals = [
        xp.sum(xp.getitem(by_b, (..., slice(i, i + n), slice(None))) * out, (axis + 1,), False) for i in range(rows)
    ]
    return xp.concatenate([xp.reshape(x, (*x.shape[:-1], 1, n)) for x in diagonals], axis)


_BANDED: Op = Op(
    "solve_banded",
    lambda xp, band, b, above, is_definite: xp.routine(_SOLVE, (band, b), above, is_definite)[0],
    [_by_band, _by_b],
    ("out band", "band"),
)
takes_complex(_BANDED)


def divide_by_band(band: Tensor, b: Tensor, above: int, is_definite: bool = False) -> Tensor:
    return apply(_BANDED, band, b, above, is_definite)


@published
def solve_banded(
    l_and_u: tuple[int, int],
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """The x with `a @ x == b`, where `a` has l diagonals below the main one and u above, and b is (n,) or (..., n, k).

    `ab` (..., l + u + 1, n) has a diagonal in each row, so that `ab[u + i - j, j] == a[i, j]`. Its corners are not
    used, and their gradient is 0. The solution and its gradient take time and memory in proportion to n.

    >>> from tapegrad.scipy import linalg
    >>> linalg.solve_banded((1, 1), [[0, -1, -1], [2, 2, 2], [-1, -1, 0]], [1, 0, 1])
    Tensor([1., 1., 1.])
    """
    below, above = map(operator.index, l_and_u)
    band = finite("solve_banded", "ab", as_matrices("solve_banded", ab), check_finite)
    if min(below, above) < 0 or band.shape[-2] != below + above + 1:
        raise ValueError(
            f"solve_banded: l_and_u is {(below, above)}, but ab has shape {band.shape}; give counts of 0 or more, and "
            "a row of ab for each of the l + u + 1 diagonals"
        )
    return solved("solve_banded", lambda band, b: divide_by_band(band, b, above), band, b, check_finite)


@published
def solveh_banded(
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """`solve_banded` for a positive definite matrix. `ab` (..., u + 1, n) has its upper diagonals, or its `lower`."""
    half = finite("solveh_banded", "ab", as_matrices("solveh_banded", ab), check_finite)
    above = half.shape[-2] - 1
    other = adjoint_band(recorder(half), half, 0 if lower else above)
    upper, below = (other, half) if lower else (half, other)
    band = concatenate([upper[..., :-1, :], below[..., :1, :].real, below[..., 1:, :]], -2)
    return solved("solveh_banded", lambda band, b: divide_by_band(band, b, above, True), band, b, check_finite)
