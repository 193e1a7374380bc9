"""Weighted means, quantiles and covariances, and the reductions that skip NaN."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Axis, DTypeLike
from tapegrad.autograd.ops.casting import as_float_tensor, in_double_precision
from tapegrad.autograd.ops.complex_parts import conjugate_if_complex
from tapegrad.autograd.ops.diagonals import diagonal
from tapegrad.autograd.ops.dispersion import std, var
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.logic import isnan, where
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.ops.selecting import take_along_axis
from tapegrad.autograd.ops.settings import as_axes
from tapegrad.autograd.ops.shapes import atleast_2d, moveaxis, reshaped
from tapegrad.autograd.ops.sorting import argsort
from tapegrad.autograd.recording.operands import as_tensor, is_number
from tapegrad.backends.arrays.dtypes import BOOL, INEXACT
from tapegrad.backends.compiler.ir.lengths import has_unknown


@function
def count_nonzero(x: ArrayLike, axis: Axis | None = None, *, keepdims: bool = False) -> Tensor:
    """How many elements are not 0."""
    return (as_tensor(x) != 0).sum(axis, keepdims=keepdims)


@function
def ptp(x: ArrayLike, axis: Axis | None = None, *, keepdims: bool = False) -> Tensor:
    """The largest element less the smallest."""
    x = as_tensor(x)
    return x.max(axis, keepdims=keepdims) - x.min(axis, keepdims=keepdims)


@function
def average(
    x: ArrayLike, axis: Axis | None = None, weights: ArrayLike | None = None, *, keepdims: bool = False
) -> Tensor:
    """The mean under `weights`, which have the shape of `x` or of the axes that are reduced.

    >>> tg.average([1, 5], weights=[3, 1])
    Tensor(2.)
    """
    x = as_float_tensor(x)
    if weights is None:
        return x.mean(axis, keepdims=keepdims)
    weights, axes = as_tensor(weights), as_axes("average", axis, x.ndim)
    if weights.shape != x.shape:
        if weights.shape != tuple(x.shape[i] for i in axes):
            raise ValueError(
                f"average: the tensor has shape {x.shape} but the weights have shape {weights.shape}; "
                "give one for each element, or name the axis that they lie along"
            )
        weights = moveaxis(reshaped(weights, weights.shape + (1,) * (x.ndim - len(axes))), [*range(len(axes))], axes)
    return (x * weights).sum(axes, keepdims=keepdims) / weights.sum(axes, keepdims=keepdims)


@function
def quantile(x: ArrayLike, q: ArrayLike, axis: Axis | None = None, *, keepdims: bool = False) -> Tensor:
    """The values below which the fractions `q` of the elements lie, interpolated linearly. `q` is a constant.

    >>> tg.quantile([4, 0, 2], [0.25, 1])
    Tensor([1., 4.])
    """
    x, fractions = as_float_tensor(x), np.asarray(q, float)
    axes = as_axes("quantile", axis, x.ndim)
    count = math.prod(x.shape[i] for i in axes)
    if not count or not ((fractions >= 0) & (fractions <= 1)).all():
        raise ValueError(f"quantile: expected fractions from 0 to 1 of 1 or more elements, but got {q} of {count}")
    shape = tuple(1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes)
    lines = reshaped(moveaxis(x, axes, [*range(len(axes))]), (count, *shape))
    ranks: Any = as_tensor(fractions) * (count - 1) if has_unknown(count) else fractions * (count - 1)
    places = np.stack([np.floor(ranks), np.ceil(ranks), 0 * ranks - 1]).astype(int)
    chosen = take_along_axis(lines, argsort(lines, 0)[places.reshape(-1)], 0)
    below, above, last = reshaped(chosen, (*places.shape, *shape))
    beyond = np.reshape(ranks - np.floor(ranks), ranks.shape + (1,) * len(shape))
    weight = as_tensor(beyond, x.dtype if is_number(q) else None)
    between = below * (1 - weight) + where(weight == 0, 0, above) * weight  # 0 * inf would be NaN
    return where(isnan(last), last, between)


@function
def percentile(x: ArrayLike, q: ArrayLike, axis: Axis | None = None, *, keepdims: bool = False) -> Tensor:
    """`quantile`, with `q` from 0 to 100."""
    percent: Any = q if is_number(q) else np.asarray(q)
    return quantile(x, percent / 100, axis, keepdims=keepdims)


@function
def median(x: ArrayLike, axis: Axis | None = None, *, keepdims: bool = False) -> Tensor:
    """The middle element, or the mean of the middle two."""
    return quantile(x, 0.5, axis, keepdims=keepdims)


def _centred_rows(caller: str, m: Any, y: Any, rowvar: bool) -> Tensor:
    parts = [in_double_precision(part) for part in (m, y) if part is not None]
    if any(part.ndim > 2 for part in parts):
        raise ValueError(f"{caller}: expected vectors or matrices, but got shapes {[part.shape for part in parts]}")
    data = concatenate([atleast_2d(part if rowvar else part.T) for part in parts])
    return data - data.mean(1, keepdims=True)


@function
def cov(
    m: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Tensor:
    """The covariances, in float64, of the variables in the rows of `m` and `y`, or in their columns if not `rowvar`."""
    deviations = _centred_rows("cov", m, y, rowvar)
    freedom = max(deviations.shape[1] - (int(not bias) if ddof is None else ddof), 0)
    return (deviations @ conjugate_if_complex(deviations).T).squeeze() / freedom


@function
def corrcoef(x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True) -> Tensor:
    """Pearson's correlations, laid out as by `cov`."""
    deviations = _centred_rows("corrcoef", x, y, rowvar)
    # A correlation ignores each variable's scale, and at this one no product overflows or underflows.
    deviations = deviations / abs(deviations.detach()).max(1, keepdims=True, initial=0)
    products = deviations @ conjugate_if_complex(deviations).T
    lengths = diagonal(products).real.sqrt()
    ratios = (products / lengths[:, None] / lengths).squeeze()
    return ratios + (ratios.clip(-1, 1) - ratios).detach()  # only rounding can leave the range


# A NaN that is skipped gets a gradient of 0.


def _known(x: Tensor, counts: ArrayLike) -> ArrayLike:
    """The `where=` that also leaves out each NaN."""
    if x.dtype.kind not in INEXACT:
        return counts
    return x == x if counts is True else (x == x) & as_tensor(counts, BOOL)


@function
def nansum(
    x: ArrayLike,
    axis: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """`sum` of the elements that are not NaN."""
    x = as_tensor(x)
    return x.sum(axis, dtype, keepdims=keepdims, initial=initial, where=_known(x, where))


@function
def nanprod(
    x: ArrayLike,
    axis: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """`prod` of the elements that are not NaN."""
    x = as_tensor(x)
    return x.prod(axis, dtype, keepdims=keepdims, initial=initial, where=_known(x, where))


@function
def nanmean(
    x: ArrayLike,
    axis: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    where: ArrayLike = True,
) -> Tensor:
    """`mean` of the elements that are not NaN."""
    x = as_tensor(x)
    return x.mean(axis, dtype, keepdims=keepdims, where=_known(x, where))


@function
def nanvar(
    x: ArrayLike,
    axis: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float | None = None,
) -> Tensor:
    """`var` of the elements that are not NaN."""
    x = as_tensor(x)
    return var(x, axis, dtype, ddof=ddof, keepdims=keepdims, where=_known(x, where), mean=mean, correction=correction)


@function
def nanstd(
    x: ArrayLike,
    axis: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float | None = None,
) -> Tensor:
    """`std` of the elements that are not NaN."""
    x = as_tensor(x)
    return std(x, axis, dtype, ddof=ddof, keepdims=keepdims, where=_known(x, where), mean=mean, correction=correction)


def _extreme(
    name: str, neutral: float, x: Tensor, axis: Axis | None, keepdims: bool, initial: ArrayLike | None, counts: Any
) -> Tensor:
    if x.dtype.kind not in INEXACT:
        return getattr(x, name)(axis, keepdims=keepdims, initial=initial, where=counts)
    found = getattr(where(isnan(x), neutral, x), name)(axis, keepdims=keepdims, initial=initial, where=counts)
    return where(isnan(x).all(axis, keepdims=keepdims), math.nan, found) if initial is None else found


@function
def nanmax(
    x: ArrayLike,
    axis: Axis | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """`max` of the elements that are not NaN, or NaN if all are."""
    return _extreme("max", -math.inf, as_tensor(x), axis, keepdims, initial, where)


@function
def nanmin(
    x: ArrayLike,
    axis: Axis | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """`min` of the elements that are not NaN, or NaN if all are."""
    return _extreme("min", math.inf, as_tensor(x), axis, keepdims, initial, where)
