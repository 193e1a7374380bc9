"""Derivatives of eigenvectors and singular vectors, of any order.

When a matrix changes, each pair of its vectors turns by an angle that has the gap between their values as divisor.
Vectors that nothing uses need not turn among themselves: any basis of their space will do, so their values may
repeat. The rules here work with such a basis. `same` marks the pairs that are in one block, and in the basis the
matrix stays block diagonal. Right singular vectors are treated as the eigenvectors of aᵀa.
"""

from __future__ import annotations

import math
from typing import Any

from tapegrad.autograd.linalg.matrices import any_along, as_column, as_row, is_diagonal, unit_along
from tapegrad.autograd.linalg.ties import Spectrum, differences, mixing, uncertainties, unresolved
from tapegrad.autograd.linalg.unknown import unknown
from tapegrad.autograd.op import Op
from tapegrad.autograd.ops.products import swap_last
from tapegrad.backends.dtypes import Array


def blocks(xp: Any, used: Array) -> Array:
    """From a row of the vectors that are used: each of those is a block, and all the others make one."""
    return is_diagonal(xp, used.shape[-1]) | ~(used | swap_last(xp, used))


def smooth_basis(xp: Any, spectrum: Spectrum, same: Array) -> Array:
    """`spectrum.right`, whose derivatives leave out the turns within a block."""
    return xp.run(_BASIS, *spectrum[:4], same, *spectrum[4:]) if xp.records else spectrum.right


def with_slope_of(value: Array, formula: Array) -> Array:
    """`value`, with the derivatives of a formula that gives it less accurately."""
    return value + (formula - formula.detach())


def image_of(xp: Any, spectrum: Spectrum, basis: Array) -> Array:
    """`a @ basis`."""
    image = spectrum.left * as_row(xp, spectrum.values)
    return with_slope_of(image, spectrum.a @ basis) if xp.records else image


def _by_numerators(xp: Any, g: Array, out: Array, x: Array, matrix: Array, gaps: Array) -> Array:
    return xp.run(_OVER_GAPS, g, matrix, gaps)


def _by_matrix(xp: Any, g: Array, out: Array, x: Array, matrix: Array, gaps: Array) -> Array:
    solved, transposed = xp.run(_OVER_GAPS, g, matrix, gaps), swap_last(xp, out)
    return xp.matmul(solved, transposed) - xp.matmul(transposed, solved)


# The z with z @ matrix - matrix @ z == x between blocks. The matrix is diagonal, but its changes are not.
_OVER_GAPS: Op = Op(
    "over_gaps",
    lambda xp, x, matrix, gaps: x / gaps,
    [_by_numerators, _by_matrix, None],
    ["matrix gaps", "out matrix gaps"],
)


def turned(xp: Any, overlaps: Array, spectrum: Spectrum, basis: Array, image: Array, same: Array) -> Array:
    """For a gradient `basis @ overlaps` of the basis, that of the matrix is this times the transposed basis."""
    values, gaps = spectrum.values, differences(xp, spectrum.values)
    numerators = overlaps - swap_last(xp, overlaps)
    if spectrum.is_symmetric:
        front, numerators = basis, numerators * 0.5
    else:  # in units of the largest value, so that no square overflows
        unit = unit_along(xp, as_row(xp, values), -1)
        front = image = image / unit
        gaps, numerators = gaps / unit * ((as_row(xp, values) + as_column(xp, values)) / unit), numerators / unit
    gaps = xp.where(same, math.inf, gaps)
    if not xp.records:
        return xp.matmul(front, numerators / gaps)
    return front @ xp.run(_OVER_GAPS, numerators, xp.where(same, swap_last(xp, front) @ image, 0), gaps)


def _through_turns(xp: Any, overlaps: Array, spectrum: Spectrum, basis: Array, image: Array, same: Array) -> Array:
    """The gradient of the matrix, which is NaN as far as it depends on turns between equal values."""
    if spectrum.is_regular:
        return xp.matmul(turned(xp, overlaps, spectrum, basis, image, same), swap_last(xp, basis))
    pairs = unresolved(xp, spectrum, overlaps, uncertainties(xp, spectrum)) & ~same
    columns = any_along(xp, pairs, -2)
    known = xp.matmul(turned(xp, overlaps, spectrum, basis, image, same | pairs), swap_last(xp, basis))
    return known + unknown(xp, overlaps, spectrum.a, columns, mixing(xp, spectrum, columns))


def by_right(xp: Any, g: Array, spectrum: Spectrum, same: Array) -> Array:
    """The rule of eigenvectors, and of singular vectors that make a square matrix."""
    basis = smooth_basis(xp, spectrum, same)
    image = image_of(xp, spectrum, basis) if xp.records or not spectrum.is_symmetric else None
    return _through_turns(xp, xp.matmul(swap_last(xp, basis), g), spectrum, basis, image, same)


def by_left(xp: Any, g: Array, spectrum: Spectrum, values: Array, used: Array) -> Array:
    """The rule of a tall matrix's left singular vectors, `a @ right / values`. These `values` are on the tape."""
    same, kept, lost = blocks(xp, used), used, None
    if not spectrum.is_regular:  # the vector of a value of 0 is any that the matrix's columns leave free
        lost = used & ~(as_row(xp, spectrum.values) > 2 * uncertainties(xp, spectrum))
        kept = used & ~lost
    basis, divisors = smooth_basis(xp, spectrum, same), xp.where(kept, as_row(xp, values), math.inf)
    image, scaled = image_of(xp, spectrum, basis), g / divisors
    overlaps, vectors = xp.matmul(swap_last(xp, image), scaled), image / divisors
    across = scaled - vectors * xp.sum(vectors * scaled, (g.ndim - 2,), True)
    share = xp.matmul(across, swap_last(xp, basis)) + _through_turns(xp, overlaps, spectrum, basis, image, same)
    return share if lost is None else share + unknown(xp, g, spectrum.a, lost, any_along(xp, lost, -1))


def _basis_rule(
    xp: Any, g: Array, out: Array, a: Array, left: Array, values: Array, right: Array, same: Array, *flags: bool
) -> Array:
    return by_right(xp, g, Spectrum(a, left, values, right, *flags), same)


_BASIS = Op(
    "basis",
    lambda xp, a, left, values, right, same, *flags: right,
    [_basis_rule, None, None, None, None],
    ["a left values right same"],
)
