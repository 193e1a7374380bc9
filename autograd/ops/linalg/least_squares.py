"""Pseudoinverses and least squares."""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import EllipsisType
from typing import NamedTuple

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.casting import as_float_tensor, in_double_precision
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.linalg.bases import image_of, smooth_basis, turned
from tapegrad.autograd.ops.linalg.decompositions import singular_spectrum, svdvals
from tapegrad.autograd.ops.linalg.matrices import (
    adjoint,
    any_along,
    as_matrices,
    as_row,
    mirrored,
    published,
    recorder,
    unit_along,
    with_slope_of,
)
from tapegrad.autograd.ops.linalg.solving import as_system, inverse_rule
from tapegrad.autograd.ops.linalg.ties import Spectrum, differences, tolerance
from tapegrad.autograd.ops.linalg.unknown import epsilon
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import FLOAT64, Array, is_complex, real_dtype
from tapegrad.backends.arrays.namespace import Namespace, conjugated, squared_size
from tapegrad.backends.arrays.numpy_namespace import NUMPY

_EPSILON = 2.0**-52


class LstsqResult(NamedTuple):
    x: Tensor
    residuals: Tensor
    rank: Tensor
    s: Tensor


def _is_kept(xp: Namespace, s: Array, rcond: float) -> Array:
    return s > rcond * xp.getitem(s, (..., slice(1)))


def _pseudoinverse(xp: Namespace, a: Array, rcond: float) -> tuple[Array, ...]:
    """After it come the factors, for its rule to read."""
    u, s, vh = xp.linalg("svd", xp.astype(a, np.result_type(a.dtype, FLOAT64)))  # NumPy's cutoff is for float64
    divisors = as_row(xp, xp.where(_is_kept(xp, s, rcond), s, math.inf))
    return xp.astype(xp.matmul(adjoint(xp, vh) / divisors, adjoint(xp, u)), a.dtype), u, s, vh


def _by_tall(xp: Namespace, g: Array, out: Array, spectrum: Spectrum, kept: Array) -> Array:
    """With V for the right singular vectors that are kept, the result is V times the inverse of the columns a @ V.

    Only the space that V spans counts, so values may repeat on either side of the cutoff.
    """
    row, same = as_row(xp, spectrum.values), kept == adjoint(xp, kept)
    basis = smooth_basis(xp, spectrum, same)
    image, inverse = image_of(xp, spectrum, basis), spectrum.left / xp.where(kept, row, math.inf)
    if xp.records:
        inverse = with_slope_of(inverse, adjoint(xp, out) @ basis)
    g, inverse_t = xp.matmul(adjoint(xp, basis), g), adjoint(xp, inverse)
    overlaps = xp.matmul(g, inverse)
    outwards = xp.matmul(adjoint(xp, g), xp.matmul(inverse_t, inverse))  # the columns may leave their space
    unit = unit_along(xp, row, -1)  # or a product would be larger than the gradient, and might overflow
    outwards = outwards - xp.matmul(image / unit, xp.matmul(inverse_t * unit, outwards))
    share = outwards - xp.matmul(inverse, overlaps)
    if xp is not NUMPY or not kept.all():  # V may turn towards the vectors that were cut off
        overlaps = xp.where(kept & ~same, overlaps + xp.matmul(adjoint(xp, image), outwards), 0)
        is_split = ~same & (xp.absolute(differences(xp, spectrum.values)) <= tolerance(row) * row)
        overlaps = overlaps * xp.where(any_along(xp, is_split, -2, -1), math.nan, xp.full((), 1, g.dtype))
        share = share + turned(xp, overlaps, spectrum, image, same)
    return xp.matmul(share, adjoint(xp, basis))


def _pseudoinverse_rule(xp: Namespace, gs: Sequence[Array], results: Sequence[Array], a: Array, rcond: float) -> Array:
    g, (out, *factors), is_wide = gs[0], results, a.shape[-2] < a.shape[-1]
    if not a.size:
        return adjoint(xp, g)
    kept = as_row(xp, _is_kept(xp, factors[1], rcond))
    if xp is NUMPY and a.shape[-2] == a.shape[-1] and kept.all():
        return inverse_rule(xp, g, conjugated(xp, out), a)
    factors = [xp.astype(x, a.dtype if is_complex(x) else real_dtype(a.dtype)) for x in factors]
    spectrum = singular_spectrum(xp, a, factors, is_wide, False)
    if is_wide:
        return adjoint(xp, _by_tall(xp, adjoint(xp, g), adjoint(xp, out), spectrum, kept))
    return _by_tall(xp, g, out, spectrum, kept)


PINV = define("pinv", _pseudoinverse, [_pseudoinverse_rule], ["results a"], results=["pseudoinverse"])
takes_complex(PINV)


@published
def pinv(
    a: ArrayLike, rcond: float | None = None, hermitian: bool = False, *, rtol: float | EllipsisType | None = ...
) -> Tensor:
    """The pseudoinverses of (..., m, n), with shape (..., n, m). The gradient is for changes that keep the rank.

    Singular values up to `rcond` (or `rtol`; 1e-15 by default) times the largest count as 0. As in NumPy,
    `rtol=None` stands for max(m, n) times the dtype's epsilon.
    """
    if rcond is not None and rtol not in (None, ...):
        raise ValueError("pinv: got both rcond and rtol, which mean the same; give one")
    a = as_matrices("pinv", a, square=hermitian)
    if rcond is None:
        rcond = 1e-15 if rtol is ... else max(a.shape[-2:]) * epsilon(a.dtype) if rtol is None else rtol
    a = mirrored(recorder(a), a) if hermitian else a
    return apply(PINV, a, float(rcond))[0]


@published
def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> LstsqResult:
    """The shortest x that minimises |a @ x - b|, for a (..., m, n) and b (m,) or (..., m, k).

    Returns x, the sums of squared residuals (..., k), the rank and the singular values. The sums are empty
    if m <= n. NumPy also leaves them out if the rank is below n, but here no shape depends on a value.

    >>> tg.linalg.lstsq([[1], [1]], [1, 3])[0]
    Tensor([2.])
    """
    b = as_float_tensor(b)
    a, columns = as_system("lstsq", as_matrices("lstsq", a), b)
    (m, n), dtype = a.shape[-2:], a.dtype
    a, columns = in_double_precision(a), in_double_precision(columns)  # as in NumPy, whose cutoff is for float64
    cutoff = _EPSILON * max(m, n) if rcond is None else _EPSILON if rcond < 0 else float(rcond)
    inverse, _, s, _ = apply(PINV, a, cutoff)
    s = svdvals(a) if a.requires_grad else s  # the factors have no gradients
    x = inverse @ columns
    x = x + inverse @ (columns - a @ x)  # 0, but for the rounding errors of multiplying by an inverse
    residuals = squared_size(recorder(a), columns - a @ x).sum(axis=-2)
    return LstsqResult(
        as_tensor(x.reshape(x.shape[:-1]) if b.ndim == 1 else x, dtype),
        as_tensor(residuals if m > n else residuals[..., :0], real_dtype(dtype)),
        _is_kept(recorder(a), s, cutoff).sum(axis=-1).astype("int32"),
        as_tensor(s, real_dtype(dtype)),
    )
