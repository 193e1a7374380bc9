"""Polynomials: their values, tables of powers, and fits to data."""

from __future__ import annotations

import operator
import warnings
from typing import Any

import numpy as np

from tapegrad.autograd.control.conditional import is_known
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.casting import as_float_tensor
from tapegrad.autograd.ops.joining import stack
from tapegrad.autograd.ops.linalg.least_squares import lstsq, pinv
from tapegrad.autograd.ops.linalg.norms import vector_norm
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.ops.settings import one_of
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import INT64


@function
def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Tensor:
    """The powers of a vector (m,) from N - 1 down to 0, as the columns of (m, N). By default N is m.

    >>> tg.vander([2, 3], 3)
    Tensor([[4, 2, 1],
            [9, 3, 1]])
    """
    x = as_tensor(x)
    if x.ndim != 1:
        raise ValueError(f"vander: expected a vector, but got shape {x.shape}; for many use vmap")
    count = operator.index(len(x) if N is None else N)
    if count < 0:
        raise ValueError(f"vander: N is {count}; use 0 or more columns")
    x = as_tensor(x, np.promote_types(x.dtype, INT64))  # as in NumPy, which thus takes float32 to float64
    powers = [where(False, x, True)]
    while len(powers) < count:
        powers.append(powers[-1] * x)
    table = stack(powers if increasing else powers[::-1], 1)
    return table if count else table[:, :0].copy()


@function
def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: ArrayLike | None = None,
    cov: bool | str = False,
) -> Tensor | Any:
    """The coefficients, highest power first, of the polynomial that fits points x (m,) and y (m,) or (m, k) best.

    `w` multiplies each residual. With `full` there follow the three other results of `linalg.lstsq`, and `rcond`. With
    `cov` there follows the coefficients' covariance, scaled by the residuals unless it is "unscaled".

    >>> tg.polyfit([0, 1, 2], [1, 3, 5], 1)
    Tensor([2., 1.])
    """
    x, y, count = as_float_tensor(x), as_float_tensor(y), int(deg) + 1
    weights = None if w is None else as_float_tensor(w)
    if count < 1:
        raise ValueError(f"polyfit: the degree is {deg}; use 0 or more")
    if x.ndim != 1 or not x.size or y.ndim > 2 or y.shape[:1] != x.shape:
        raise TypeError(f"polyfit: got x of shape {x.shape} and y of {y.shape}; give (m,), and (m,) or (m, k)")
    if weights is not None and weights.shape != x.shape:
        raise TypeError(f"polyfit: got {len(x)} points but weights of shape {weights.shape}; give one for each")
    if cov and not full and one_of("polyfit", "cov", cov, (True, "unscaled")) != "unscaled" and len(x) <= count:
        raise ValueError(f"polyfit: {len(x)} points leave no residuals to scale the covariance by; use cov='unscaled'")
    cutoff = operator.index(len(x)) * np.finfo(x.dtype).eps if rcond is None else rcond
    powers, per_row = vander(x, count), (slice(None), *[None] * (y.ndim - 1))
    if weights is not None:
        powers, y = powers * weights[:, None], y * weights[per_row]
    scales = vector_norm(powers, axis=0)  # columns of one length make the system better conditioned
    powers = powers / scales
    scaled, residuals, rank, values = lstsq(powers, y, cutoff)
    coefficients = scaled / scales[per_row]
    if full:
        return coefficients, residuals, rank, values, cutoff
    if is_known(rank) and rank != count:
        warnings.warn("polyfit: the points cannot settle so many coefficients", np.exceptions.RankWarning, stacklevel=2)
    if not cov:
        return coefficients
    inverse = pinv(powers, 0.0) / scales[:, None]
    covariance = (inverse @ inverse.T.conj())[(..., *per_row[1:])]
    return coefficients, covariance.copy() if cov == "unscaled" else covariance * residuals / (len(x) - count)


@function
def polyval(p: ArrayLike, x: ArrayLike) -> Tensor:
    """The polynomial with the coefficients `p`, highest power first, at `x`.

    >>> tg.polyval([1, 0, -1], [2, 3])
    Tensor([3, 8])
    """
    x = as_tensor(x)
    value = x._off_tape().zero_()
    for coefficient in as_tensor(p):
        value = value * x + coefficient
    return value
