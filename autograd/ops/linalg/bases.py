"""Derivatives of eigenvectors and singular vectors, of any order.

When a matrix changes, each pair of its vectors turns by an angle that has the gap between their values as divisor.
Vectors that nothing uses need not turn among themselves: any basis of their space will do, so their values may
repeat. The rules here work with such a basis. `same` marks the pairs that are in one block, and in the basis the
matrix stays block diagonal. Right singular vectors are treated as the eigenvectors of aᵀa.

A complex vector may also be multiplied by any number of size 1. Here that *phase* is held still; see `free_phases.py`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tapegrad.autograd.core.op import Op, Rule
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.linalg.matrices import (
    adjoint,
    any_along,
    as_column,
    as_row,
    is_diagonal,
    unit_along,
    with_slope_of,
)
from tapegrad.autograd.ops.linalg.ties import Spectrum, differences, mixing, uncertainties, unresolved
from tapegrad.autograd.ops.linalg.unknown import unknown
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace, conjugated, real_part


def blocks(xp: Namespace, used: Array) -> Array:
    """From a row of the vectors that are used: each of those is a block, and all the others make one."""
    return is_diagonal(xp, used.shape[-1]) | ~(used | adjoint(xp, used))


def smooth_basis(xp: Namespace, spectrum: Spectrum, same: Array) -> Array:
    """`spectrum.right`, whose derivatives leave out the turns within a block."""
    return _recorded(xp, _BASIS, spectrum, same) if xp.records else spectrum.right


def image_of(xp: Namespace, spectrum: Spectrum, basis: Array) -> Array:
    """`a @ basis`."""
    image = spectrum.left * as_row(xp, spectrum.values)
    return with_slope_of(image, spectrum.a @ basis) if xp.records else image


def _by_numerators(xp: Namespace, g: Array, out: Array, x: Array, matrix: Array, gaps: Array) -> Array:
    return xp.run(_OVER_GAPS, g, matrix, gaps)


def _by_matrix(xp: Namespace, g: Array, out: Array, x: Array, matrix: Array, gaps: Array) -> Array:
    solved, transposed = xp.run(_OVER_GAPS, g, matrix, gaps), adjoint(xp, out)
    return xp.matmul(solved, transposed) - xp.matmul(transposed, solved)


# The z with z @ matrix - matrix @ z == x between blocks. The matrix is diagonal, but its changes are not.
_OVER_GAPS: Op = Op(
    "over_gaps",
    lambda xp, x, matrix, gaps: x / gaps,
    [_by_numerators, _by_matrix, None],
    ["matrix gaps", "out matrix gaps"],
)
takes_complex(_OVER_GAPS)


def turned(xp: Namespace, overlaps: Array, spectrum: Spectrum, front: Array, same: Array) -> Array:
    """For a gradient `basis @ overlaps` of the basis, that of the matrix is this times the transposed basis.

    `front` is the basis for eigenvectors, and its image for singular vectors.
    """
    values, gaps = spectrum.values, differences(xp, spectrum.values)
    numerators = overlaps - adjoint(xp, overlaps)
    if spectrum.is_symmetric:
        gaps = gaps * 2
    else:  # in units of the largest value, so that no square overflows
        unit = _unit(xp, spectrum)
        front, gaps = front / unit, gaps * ((as_row(xp, values) + as_column(xp, values)) / unit)
    gaps = xp.where(same, math.inf, gaps)
    if not xp.records:
        return xp.matmul(front, numerators / gaps)
    return front @ xp.run(_OVER_GAPS, numerators, _recorded(xp, _IN_BASIS, spectrum, same), gaps)


def _unit(xp: Namespace, spectrum: Spectrum) -> Array:
    return unit_along(xp, as_row(xp, spectrum.values), -1)


def _through_turns(
    xp: Namespace, overlaps: Array, spectrum: Spectrum, basis: Array, front: Array, same: Array
) -> Array:
    """The gradient of the matrix, which is NaN as far as it depends on turns between equal values."""
    if spectrum.is_regular:
        return xp.matmul(turned(xp, overlaps, spectrum, front, same), adjoint(xp, basis))
    pairs = unresolved(xp, spectrum, overlaps, same)
    columns = any_along(xp, pairs, -2)
    known = xp.matmul(turned(xp, overlaps, spectrum, front, same | pairs), adjoint(xp, basis))
    return known + unknown(xp, overlaps, spectrum.a, columns, mixing(xp, spectrum, columns))


def by_right(xp: Namespace, g: Array, spectrum: Spectrum, same: Array) -> Array:
    """The rule of eigenvectors, and of singular vectors that make a square matrix."""
    basis = smooth_basis(xp, spectrum, same)
    front = basis if spectrum.is_symmetric else image_of(xp, spectrum, basis)
    return _through_turns(xp, xp.matmul(adjoint(xp, basis), g), spectrum, basis, front, same)


def by_left(xp: Namespace, g: Array, spectrum: Spectrum, values: Array, used: Array) -> Array:
    """The rule of a tall matrix's left singular vectors, `a @ right / values`. These `values` are on the tape."""
    same, kept, lost = blocks(xp, used), used, None
    if not spectrum.is_regular:  # the vector of a value of 0 is any that the matrix's columns leave free
        lost = used & ~(as_row(xp, spectrum.values) > 2 * uncertainties(xp, spectrum))
        kept = used & ~lost
    basis, divisors = smooth_basis(xp, spectrum, same), xp.where(kept, as_row(xp, values), math.inf)
    image, scaled = image_of(xp, spectrum, basis), g / divisors
    overlaps, vectors = xp.matmul(adjoint(xp, image), scaled), image / divisors
    across = scaled - vectors * xp.sum(real_part(xp, conjugated(xp, vectors) * scaled), (g.ndim - 2,), True)
    share = xp.matmul(across, adjoint(xp, basis)) + _through_turns(xp, overlaps, spectrum, basis, image, same)
    return share if lost is None else share + unknown(xp, g, spectrum.a, lost, any_along(xp, lost, -1))


def _in_basis(xp: Namespace, spectrum: Spectrum) -> Array:
    """The matrix, as seen in the basis, whose diagonal has the gaps that `turned` divides by."""
    row = as_row(xp, spectrum.values)
    diagonal = row * 2 if spectrum.is_symmetric else row * (row / _unit(xp, spectrum))
    return xp.astype(xp.where(is_diagonal(xp, row.shape[-1]), diagonal, 0), spectrum.right.dtype)


def _in_basis_rule(xp: Namespace, g: Array, spectrum: Spectrum, same: Array) -> Array:
    """Turns between blocks leave the blocks as they are, so only the change of the matrix counts."""
    basis, g = smooth_basis(xp, spectrum, same), xp.where(same, g + adjoint(xp, g), 0)
    front = basis if spectrum.is_symmetric else image_of(xp, spectrum, basis) / _unit(xp, spectrum)
    return xp.matmul(xp.matmul(front, g), adjoint(xp, basis))


def _of_spectrum(name: str, forward: Callable[[Any, Spectrum], Array], rule: Rule) -> Op:
    """The op of `forward(xp, spectrum)`, with `rule(xp, g, spectrum, same)`."""

    def by_a(
        xp: Namespace,
        g: Array,
        out: Array,
        same: Array,
        a: Array,
        left: Array,
        values: Array,
        right: Array,
        *settings: Any,
    ) -> Array:
        return rule(xp, g, Spectrum(a, left, values, right, *settings), same)

    rules, saves = [None, by_a, None, None, None], ["", "same a left values right"]
    op = Op(name, lambda xp, same, *spectrum: forward(xp, Spectrum(*spectrum)), rules, saves)
    takes_complex(op)
    return op


def _recorded(xp: Namespace, op: Op, spectrum: Spectrum, same: Array) -> Array:
    return xp.run(op, same, *spectrum._replace(is_regular=False, order=spectrum.order + 1))


_BASIS = _of_spectrum("basis", lambda xp, spectrum: spectrum.right, by_right)
_IN_BASIS = _of_spectrum("in_basis", _in_basis, _in_basis_rule)
