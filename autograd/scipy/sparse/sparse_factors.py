"""Factors a sparse matrix, in double precision, by the quickest of LAPACK's and SuperLU's methods that suits it.

The matrix of a mesh fits in a narrow band once its rows are renumbered. LAPACK's band solvers then take a fraction of
SuperLU's time. Which method is used depends on the matrix alone.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph
import scipy.sparse.linalg

from tapegrad.autograd.scipy.sparse.recent import recent
from tapegrad.autograd.scipy.sparse.structure import Structure
from tapegrad.backends.arrays.dtypes import FLOAT64
from tapegrad.backends.arrays.lapack import lapack_function, on_one_thread

_EPS = np.finfo(FLOAT64).eps
_WIDEST_BAND = 60  # times the entries in an average row. Beyond that, a band has far more zeros than SuperLU's factors
_SUSPECT, _SINGULAR = 1e8, 0.1 / _EPS  # norms of the inverse, for rows and columns that are scaled to 1


class Factors(NamedTuple):
    """`solve(b, is_transposed)` takes and gives matrices of shape (n, k)."""

    solve: Callable[[np.ndarray, bool], np.ndarray]
    nbytes: int


class _Layout:
    """What the methods need to know of a merged structure. Row i of the band is row `order[i]` of the matrix."""

    def __init__(self, structure: Structure) -> None:
        n, rows, columns = structure.shape[0], structure.rows, structure.columns
        self.structure, self.nbytes = structure, 32 * structure.size + 24 * n
        self.diagonal = structure.find(np.arange(n), np.arange(n))
        mirrors = structure.find(columns, rows)
        self.is_symmetric = bool((mirrors < structure.size).all() and (self.diagonal < structure.size).all())
        self.lower = np.flatnonzero(rows >= columns)
        self.mirrors, self.lower_rows, self.lower_columns = mirrors[self.lower], rows[self.lower], columns[self.lower]

        marks = structure.in_scipy(scipy.sparse.csr_array, np.ones(structure.size, bool))
        order = scipy.sparse.csgraph.reverse_cuthill_mckee(marks, self.is_symmetric).astype(np.intp)
        ranks = np.argsort(order)
        if abs(ranks[rows] - ranks[columns]).max() >= abs(rows - columns).max():
            order = ranks = np.arange(n)
        self.order, self.ranks = order, ranks
        offsets = ranks[rows] - ranks[columns]
        self.below, self.above = max(int(offsets.max()), 0), max(-int(offsets.min()), 0)
        self.widest_band = min(_WIDEST_BAND * structure.size // n, max(n // 4, 16))

    @functools.cached_property
    def places_for_cholesky(self) -> np.ndarray:
        """The places of the lower entries in LAPACK's lower band form."""
        rows, columns = self.ranks[self.lower_rows], self.ranks[self.lower_columns]
        return np.minimum(rows, columns) * (self.below + 1) + abs(rows - columns)

    @functools.cached_property
    def places_for_lu(self) -> np.ndarray:
        rows, columns = self.ranks[self.structure.rows], self.ranks[self.structure.columns]
        return columns * (2 * self.below + self.above + 1) + self.below + self.above + rows - columns

    def band(self, height: int, places: np.ndarray, values: np.ndarray) -> np.ndarray:
        band = np.zeros(self.structure.shape[0] * height, values.dtype)
        band[places] = values
        return band.reshape(-1, height).T


def _singular() -> np.linalg.LinAlgError:
    return np.linalg.LinAlgError(
        "spsolve: the matrix is singular, or so nearly that no digit of a solution would be right; "
        "fix enough unknowns, as boundary conditions do, or add to its diagonal"
    )


def _band_cholesky(layout: _Layout, lower: np.ndarray) -> Factors | None:
    """None if the matrix is not positive definite."""
    factor, solve = (lapack_function(name, lower.dtype) for name in ("pbtrf", "pbtrs"))
    band = layout.band(layout.below + 1, layout.places_for_cholesky, lower)
    with on_one_thread():
        band, status = factor(band, lower=True, overwrite_ab=True)
    order, ranks = layout.order, layout.ranks

    def divide(b: np.ndarray, is_transposed: bool) -> np.ndarray:
        return solve(band, b.take(order, 0), lower=True, overwrite_b=True)[0].take(ranks, 0)

    return None if status else Factors(divide, band.nbytes)


def _band_lu(layout: _Layout, values: np.ndarray) -> Factors:
    factor, solve = (lapack_function(name, values.dtype) for name in ("gbtrf", "gbtrs"))
    below, above, order, ranks = layout.below, layout.above, layout.order, layout.ranks
    band = layout.band(2 * below + above + 1, layout.places_for_lu, values)
    with on_one_thread():
        band, swaps, status = factor(band, below, above, overwrite_ab=True)
    if status:
        raise _singular()

    def divide(b: np.ndarray, is_transposed: bool) -> np.ndarray:
        # SciPy renumbers the swaps in place during a call, so Python threads may not share them.
        return solve(band, below, above, b.take(order, 0), swaps.copy(), is_transposed, overwrite_b=True)[0].take(
            ranks, 0
        )

    return Factors(divide, band.nbytes)


def _super_lu(structure: Structure, values: np.ndarray, has_pivots: bool) -> Factors:
    """If the diagonal `has_pivots`, the rows are ordered as the columns are, which about halves the factors."""
    transpose = structure.T.in_scipy(scipy.sparse.csc_array, values)
    options = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0.01, "options": {"SymmetricMode": True}}
    try:
        lu = scipy.sparse.linalg.splu(transpose, **(options if has_pivots else {}))
    except RuntimeError as error:
        raise _singular() if "singular" in str(error) else error from None
    return Factors(lambda b, is_transposed: lu.solve(b, "N" if is_transposed else "T"), lu.nnz * (values.itemsize + 4))


def _is_symmetric(layout: _Layout, values: np.ndarray, lower: np.ndarray, scales: np.ndarray) -> bool:
    """An assembled matrix is symmetric only to rounding. So much does not show, beside that of the factors."""
    gaps = abs(lower - values[layout.mirrors])
    return not gaps.any() or (gaps <= 8 * _EPS * scales[layout.lower_rows] * scales[layout.lower_columns]).all()


def _check_condition(factors: Factors, row_scales: np.ndarray, column_scales: np.ndarray) -> None:
    """Rounding seldom leaves a singular matrix a pivot of exactly 0. Inverse iteration shows it all the same."""
    x = _probe(len(row_scales))
    with np.errstate(all="ignore"):
        for limit, is_transposed in ((_SUSPECT, False), (_SINGULAR, True)):
            before, after = (column_scales, row_scales) if is_transposed else (row_scales, column_scales)
            x = factors.solve((x * before)[:, None], is_transposed)[:, 0] * after
            if (growth := abs(x).max()) < limit:
                return
            x /= growth
    raise _singular()


def _probe(count: int) -> np.ndarray:
    """Numbers from 0.5 to 1, in no order that a matrix would share."""
    return recent(("probe", count), (), lambda: np.random.default_rng(0).uniform(0.5, 1, count))


def factored(structure: Structure, values: np.ndarray) -> Factors:
    """The factors of a square matrix with a merged structure. It raises if that is singular."""
    n, starts = structure.shape[0], structure.by_rows.starts
    values = values.astype(np.promote_types(values.dtype, FLOAT64))
    if not np.isfinite(values).all():
        raise np.linalg.LinAlgError("spsolve: the matrix holds NaN or infinity; find them with tg.isfinite(A.data)")
    if not (starts[1:] > starts[:-1]).all():
        raise _singular()
    layout = recent(("layout", structure), (), lambda: _Layout(structure), structure.nbytes)

    if layout.is_symmetric and values.dtype.kind == "f" and (diagonal := values[layout.diagonal]).min() > 0:
        lower, scales = values[layout.lower], np.sqrt(diagonal)
        fits = layout.below <= layout.widest_band and _is_symmetric(layout, values, lower, scales)
        if fits and (factors := _band_cholesky(layout, lower)):
            _check_condition(factors, scales, scales)
            return factors

    sizes, column_scales = abs(values), np.zeros(n)
    row_scales = np.maximum.reduceat(sizes, starts[:-1])
    if not row_scales.all():
        raise _singular()
    np.maximum.at(column_scales, structure.columns, sizes / row_scales[structure.rows])
    if layout.below + layout.above <= layout.widest_band:
        factors = _band_lu(layout, values)
    else:
        factors = _super_lu(
            structure, values, layout.is_symmetric and (sizes[layout.diagonal] >= row_scales / 10).all()
        )
    _check_condition(factors, row_scales, column_scales)
    return factors
