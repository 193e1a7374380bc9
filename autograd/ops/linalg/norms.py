"""Norms of vectors and matrices. None overflows or underflows on the way to a result that fits."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OPS, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Axis
from tapegrad.autograd.ops.casting import as_float_tensor
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.dispersion import safe_to_square, scale_for_squares
from tapegrad.autograd.ops.linalg.decompositions import svdvals
from tapegrad.autograd.ops.linalg.matrices import as_matrices, published
from tapegrad.autograd.ops.reductions import restore_axes
from tapegrad.autograd.ops.settings import as_axes
from tapegrad.autograd.ops.shapes import moveaxis, reshaped
from tapegrad.autograd.ops.squares import root_share
from tapegrad.backends.arrays.dtypes import Array, Shape, is_complex, real_dtype
from tapegrad.backends.arrays.namespace import Namespace, squared_size
from tapegrad.backends.arrays.numpy_namespace import NUMPY


def _euclidean(xp: Namespace, x: Array, axes: Shape, keepdims: bool) -> Array:
    """The Euclidean norm.

    Only extreme values are scaled, by a power of 2, so others give just what the plain formula does.
    """
    limit = safe_to_square(x.dtype)
    if xp is NUMPY:  # here the values can be read, so the search for the largest can wait until it is needed
        with np.errstate(all="ignore"):
            total = xp.sum(squared_size(xp, x) if is_complex(x) else xp.run(OPS["square"], x), axes, keepdims)
        is_plain = (total > limit**-2) & (total < math.inf)
        if is_plain.all() if is_plain.ndim else is_plain:
            return xp.sqrt(total)
    scale = scale_for_squares(xp, x, axes, keepdims)
    scaled = x * restore_axes(xp, scale, x, axes)
    return xp.sqrt(xp.sum(squared_size(xp, scaled), axes, keepdims)) / scale


def _euclidean_rule(xp: Namespace, g: Array, out: Array, x: Array, axes: Shape, keepdims: bool) -> Array:
    return root_share(xp, g, out, x, "norm", (x, axes, keepdims), lambda reduced: restore_axes(xp, reduced, x, axes))


def _p_norm(xp: Namespace, x: Array, axes: Shape, keepdims: bool, p: float) -> Array:
    sizes = xp.absolute(x)
    leading = (xp.max if p > 0 else xp.min)(sizes, axes, keepdims)
    kept = restore_axes(xp, leading, x, axes)
    is_usual = (kept > 0) & (kept < math.inf)  # otherwise it is the norm
    ratios = xp.where(is_usual, sizes, 1) / xp.where(is_usual, kept, 1)
    return leading * xp.sum(ratios**p, axes, keepdims) ** (1 / p)


def _p_norm_rule(xp: Namespace, g: Array, out: Array, x: Array, axes: Shape, keepdims: bool, p: float) -> Array:
    g, out = restore_axes(xp, g, x, axes), restore_axes(xp, out, x, axes)
    is_kink = out == 0 if p > 1 else x == 0
    return xp.where(is_kink, 0, g * xp.sign(x) * (xp.absolute(x) / out) ** (p - 1))


EUCLIDEAN = define("norm", _euclidean, [_euclidean_rule], ["out x"])
P_NORM = define("p_norm", _p_norm, [_p_norm_rule], ["out x"])
takes_complex(EUCLIDEAN, P_NORM)


def _of_vectors(caller: str, x: Tensor, ord: Any, axes: Shape, keepdims: bool = True) -> Tensor:
    if isinstance(ord, str):
        raise ValueError(f"{caller}: ord={ord!r} is not a norm of vectors; use a number, or give two axes of a matrix")
    if ord in (0, 1) or (ord > 0 and not x.size):
        return (abs(x) if ord else (x != 0).astype(real_dtype(x.dtype))).sum(axes, keepdims=keepdims)
    if ord in (math.inf, -math.inf):
        return abs(x).max(axes, keepdims=keepdims) if ord > 0 else abs(x).min(axes, keepdims=keepdims)
    return apply(EUCLIDEAN, x, axes, keepdims) if ord == 2 else apply(P_NORM, x, axes, keepdims, float(ord))


def _of_matrices(caller: str, x: Tensor, ord: Any, axes: Shape) -> Tensor:
    if ord in ("fro", "f"):
        return _of_vectors(caller, x, 2, axes)
    if ord in ("nuc", 2, -2):
        values = svdvals(moveaxis(x, axes, (-2, -1)))
        if ord == "nuc" or (ord > 0 and not values.size):
            return _of_vectors(caller, values, 1, (values.ndim - 1,))
        return abs(values.max(-1) if ord > 0 else values.min(-1))  # at 0, `abs` has no slope, and its square is smooth
    if ord in (1, -1, math.inf, -math.inf):
        summed, compared = axes if abs(ord) == 1 else axes[::-1]
        return _of_vectors(caller, _of_vectors(caller, x, 1, (summed,)), ord * math.inf, (compared,))
    raise ValueError(f"{caller}: ord={ord!r} is not a norm of matrices; use 'fro', 'nuc', ±1, ±2 or ±inf, or one axis")


@published
def norm(x: ArrayLike, ord: float | str | None = None, axis: Axis | None = None, keepdims: bool = False) -> Tensor:
    """The norms of vectors along one axis, or of matrices along two. By default, the root of the sum of squares.

    For vectors, `ord` is any number. For matrices it is "fro", "nuc", ±1, ±2 or ±inf. At 0 the gradient is 0.

    >>> tg.linalg.norm([[3, 4], [0, 0]], axis=1)
    Tensor([5., 0.])
    """
    x = as_float_tensor(x)
    axes = as_axes("norm", axis, x.ndim)
    if ord is not None and len(axes) not in (1, 2):
        raise ValueError(f"norm: ord={ord!r} needs one axis or two, but got {len(axes)} of shape {x.shape}; give axis=")
    if ord is None or len(axes) == 1:
        return _of_vectors("norm", x, 2 if ord is None else ord, axes, bool(keepdims))
    shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes]
    return reshaped(_of_matrices("norm", x, ord, axes), tuple(shape))


@published
def vector_norm(x: ArrayLike, *, axis: Axis | None = None, keepdims: bool = False, ord: float = 2) -> Tensor:
    """The `ord`-norm of the elements along any axes, all by default."""
    x = as_float_tensor(x)
    return _of_vectors("vector_norm", x, ord, as_axes("vector_norm", axis, x.ndim), bool(keepdims))


@published
def matrix_norm(x: ArrayLike, *, keepdims: bool = False, ord: float | str = "fro") -> Tensor:
    """The `norm` of each matrix of (..., m, n)."""
    return norm(as_matrices("matrix_norm", x), ord, (-2, -1), keepdims)
