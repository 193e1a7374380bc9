"""The variance and the standard deviation, and sums of squares that neither overflow nor underflow."""

from __future__ import annotations

import math

import numpy as np

from tapegrad.autograd.core.op import OPS, Op, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Axis, DTypeLike
from tapegrad.autograd.ops.arithmetic import maximum
from tapegrad.autograd.ops.casting import as_float_tensor, cast
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.ops.reductions import apply_reduction, average, count_of, masked, mean, restore_axes, sum
from tapegrad.autograd.ops.shapes import stretched
from tapegrad.autograd.ops.squares import root_share
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import (
    BOOL,
    Array,
    DType,
    Shape,
    is_complex,
    real_dtype,
)
from tapegrad.backends.arrays.namespace import Namespace, squared_size
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.eager.thresholds import Fusion


def _deviations(xp: Namespace, x: Array, axes: Shape) -> Array:
    return x - average(xp, x, axes, True)


def _mean_square(xp: Namespace, x: Array, axes: Shape, keepdims: bool, ddof: int) -> Array:
    return xp.sum(squared_size(xp, x), axes, keepdims) / max(count_of(x, axes) - ddof, 0)


def safe_to_square(dtype: DType) -> float:
    """Between this size and its inverse, a sum of squares neither overflows nor underflows."""
    return 2.0 ** (np.finfo(dtype).maxexp * 5 // 16)


def scale_for_squares(xp: Namespace, x: Array, axes: Shape, keepdims: bool) -> Array:
    """A power of 2 that makes `x` safe to square. It changes no digit, and is 1 unless the values are extreme."""
    limit, largest = safe_to_square(x.dtype), xp.max(xp.absolute(x), axes, keepdims)
    return xp.where(largest > limit, limit**-2, xp.where(largest < 1 / limit, limit**2, xp.full((), 1, largest.dtype)))


def root_mean_square(xp: Namespace, x: Array, axes: Shape, keepdims: bool, ddof: int = 0) -> Array:
    """The root of the mean square, which is right even where the squares would overflow or underflow."""
    limit = safe_to_square(x.dtype)
    if xp is NUMPY or not count_of(x, axes):  # with the values at hand, it is quicker to try the plain formula first
        with np.errstate(over="ignore", under="ignore"):
            root = xp.sqrt(_mean_square(xp, x, axes, keepdims, ddof))
        if not x.size or 1 / limit < root.item(root.argmin()) <= root.item(root.argmax()) < math.inf:
            return root
    scale = scale_for_squares(xp, x, axes, keepdims)
    return xp.sqrt(_mean_square(xp, x * restore_axes(xp, scale, x, axes), axes, keepdims, ddof)) / scale


def _variance_rule(xp: Namespace, g: Array, out: Array, x: Array, axes: Shape, keepdims: bool, ddof: int) -> Array:
    return _deviations(xp, x, axes) * (2 * restore_axes(xp, g, x, axes) / max(count_of(x, axes) - ddof, 0))


def _deviation_rule(xp: Namespace, g: Array, out: Array, x: Array, axes: Shape, keepdims: bool, ddof: int) -> Array:
    if count_of(x, axes) == 1:  # a constant, with no kink
        return _variance_rule(xp, g, out, x, axes, keepdims, ddof)
    # Centred twice, or equal values would have the mean's rounding error for a slope.
    deviations = _deviations(xp, _deviations(xp, x, axes), axes)
    share = root_share(xp, g, out, deviations, "std", (x, axes, keepdims, ddof), lambda y: restore_axes(xp, y, x, axes))
    return share / max(count_of(x, axes) - ddof, 0)


VAR = define(
    "var",
    lambda xp, x, axes, *rest: _mean_square(xp, _deviations(xp, x, axes), axes, *rest),
    [_variance_rule],
    ["x"],
    fusion=Fusion.CHANNELS,
)


STD = define(
    "std",
    lambda xp, x, axes, *rest: root_mean_square(xp, _deviations(xp, x, axes), axes, *rest),
    [_deviation_rule],
    ["out x"],
)
takes_complex(VAR, STD)


def _ddof(caller: str, ddof: float, correction: float | None) -> float:
    if correction is not None and ddof:
        raise ValueError(f"{caller}: got both ddof and correction, which mean the same; give one")
    return ddof if correction is None else correction


def _dispersion(
    op: Op, x: Tensor, axis: Axis | None, keepdims: bool, ddof: float, where: ArrayLike, centre: ArrayLike | None
) -> Tensor:
    if where is True and centre is None:
        return apply_reduction(op, x, axis, keepdims, ddof)
    counts = stretched(as_tensor(where, BOOL), x.shape)
    deviations = masked(as_float_tensor(x), None, counts, 0)
    if centre is not None:
        deviations = masked(deviations - centre, None, counts, 0)
    for _ in range(0 if centre is not None else 2 if op is STD else 1):  # twice, as in `_deviation_rule`
        deviations = masked(deviations - mean(deviations, axis, keepdims=True, where=counts), None, counts, 0)
    freedom = maximum(sum(counts, axis, real_dtype(deviations.dtype), keepdims=keepdims) - ddof, 0)
    if op is STD:
        return apply_reduction(OPS["norm"], deviations, axis, keepdims) / freedom**0.5
    return sum((abs(deviations) if is_complex(deviations) else deviations) ** 2, axis, keepdims=keepdims) / freedom


@function
def var(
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
    """The variance. It divides by n - ddof, so by n as in NumPy, where PyTorch divides by n - 1.

    `correction` is another name for `ddof`. `where` is as for `sum`, and `mean` is the centre to measure from.
    """
    ddof = _ddof("var", ddof, correction)
    return cast(_dispersion(VAR, cast(as_tensor(x), dtype), axis, keepdims, ddof, where, mean), dtype)


@function
def std(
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
    """The square root of `var`, even if that is too large or small for a float. Where it is 0, so is its gradient."""
    ddof = _ddof("std", ddof, correction)
    return cast(_dispersion(STD, cast(as_tensor(x), dtype), axis, keepdims, ddof, where, mean), dtype)
