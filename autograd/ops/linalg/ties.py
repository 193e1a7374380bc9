"""Finds the eigenvalues or singular values that repeat, exactly or up to rounding."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tapegrad.autograd.ops.linalg.matrices import adjoint, any_along, as_column, as_row, extremes, frozen, largest_along
from tapegrad.autograd.ops.linalg.unknown import epsilon, resolution
from tapegrad.autograd.ops.products import swap_last
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace, conjugated, squared_size

_CLOSE = 4  # times the tolerance of a tie


class Spectrum(NamedTuple):
    """`a @ right == left * values`, with orthonormal columns in both. Only `a` is on the tape.

    These are eigenvectors twice over if it `is_symmetric`. Otherwise they are singular vectors, and `a` is not wide.
    """

    a: Array
    left: Array
    values: Array
    right: Array
    is_symmetric: bool
    is_regular: bool  # whether it is known that the values `are_apart`
    order: int = 1  # of the derivative of the vectors that is wanted


def are_apart(values: np.ndarray, from_zero: bool = False) -> bool:
    """A quick test of sorted values, after which none of those below could find anything."""
    (least, most), (gap, _) = extremes(abs(values)), extremes(abs(values[..., 1:] - values[..., :-1]))
    return (min(gap, least) if from_zero else gap) > _CLOSE * resolution(values.dtype) * most


def differences(xp: Namespace, values: Array) -> Array:
    """values[j] - values[i] at [i, j]."""
    return as_row(xp, values) - as_column(xp, values)


def tolerance(values: Array) -> float:
    """Among many values some are always close, and a few lost digits in one pair hardly show in the whole."""
    return max(resolution(values.dtype) * 2 / max(values.shape[-1], 2), 4 * epsilon(values.dtype))


def _scales(xp: Namespace, spectrum: Spectrum) -> Array:
    """As a row, the size of the elements that each vector touches. Small variables may have small values."""
    sizes = xp.absolute(as_row(xp, spectrum.values))
    scales = largest_along(xp, sizes, -1)
    for basis in [spectrum.right] if spectrum.is_symmetric else [spectrum.left, spectrum.right]:
        variances = xp.sum(squared_size(xp, basis) * sizes, (basis.ndim - 1,), True)
        scales = xp.minimum(scales, xp.sum(xp.absolute(basis) * xp.sqrt(variances), (basis.ndim - 2,), True) ** 2)
    return scales


def uncertainties(xp: Namespace, spectrum: Spectrum) -> Array:
    """How far rounding may have moved each value, as a row."""
    a, values = frozen(xp, spectrum.a), spectrum.values
    images = xp.matmul(a, spectrum.right)
    error = xp.sum(conjugated(xp, spectrum.left) * images, (a.ndim - 2,), True) - as_row(xp, values)
    return _scales(xp, spectrum) * (tolerance(values) / 2) + 2 * xp.absolute(error)


def unresolved(xp: Namespace, spectrum: Spectrum, overlaps: Array, same: Array) -> Array:
    """The pairs in different blocks for which (overlaps[i, j] - overlaps[j, i]) / gap means nothing.

    Either the gap is rounding error, or it is tiny for this matrix and magnifies the rounding of the overlaps.
    """
    overlaps, gaps = frozen(xp, overlaps), xp.absolute(differences(xp, spectrum.values))
    uncertain, share = uncertainties(xp, spectrum), _CLOSE * tolerance(spectrum.values)
    is_close = gaps <= share * largest_along(xp, as_row(xp, spectrum.values), -1)
    is_tied = ~(gaps > uncertain + swap_last(xp, uncertain))
    if spectrum.order > 1:  # each order divides by the gap again, and the terms of two used vectors may cancel
        is_single = xp.sum(same, (same.ndim - 1,), True) == 1
        least = _scales(xp, spectrum) * tolerance(spectrum.values) ** (1 / spectrum.order)
        is_tied = is_tied | (
            is_single & swap_last(xp, is_single) & (is_close | (2 * gaps < least + swap_last(xp, least)))
        )
    size = largest_along(xp, (overlaps - adjoint(xp, overlaps)) / xp.where(is_tied, math.inf, gaps), -2, -1)
    noise = share * largest_along(xp, overlaps, -2)
    return (is_tied | (is_close & (noise + swap_last(xp, noise) >= size * gaps))) & ~same


def mixing(xp: Namespace, spectrum: Spectrum, columns: Array) -> Array:
    """The elements of the matrix whose change may mix two of these vectors. At the identity, all off the diagonal."""
    places = xp.arange(columns.shape[-1])

    def reach(basis: Array) -> tuple[Array, Array]:
        """For each row, whether any of the vectors touches it; and which one does, or -1 if several do."""
        touches, last = columns & (basis != 0), (basis.ndim - 1,)
        which = xp.sum(xp.where(touches, places, 0), last, True)
        return any_along(xp, touches, -1), xp.where(xp.sum(touches, last, True) == 1, which, -1)

    (in_rows, of_rows), (in_columns, of_columns) = reach(spectrum.left), reach(spectrum.right)
    return in_rows & swap_last(xp, in_columns) & ((of_rows < 0) | (of_rows != swap_last(xp, of_columns)))
