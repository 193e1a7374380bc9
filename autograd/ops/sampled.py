"""Functions of sampled curves: differences, integrals, interpolation and convolution."""

from __future__ import annotations

import math
from typing import Any, SupportsIndex

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Axis
from tapegrad.autograd.ops.arranging import flip, pad
from tapegrad.autograd.ops.casting import as_float_tensor, in_double_precision
from tapegrad.autograd.ops.complex_forms import holomorphic
from tapegrad.autograd.ops.complex_parts import conjugate_if_complex
from tapegrad.autograd.ops.elementary import absolute
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.ops.scans import cumsum
from tapegrad.autograd.ops.settings import as_axes, as_axis, one_of
from tapegrad.autograd.ops.shapes import along, atleast_1d, reshaped, stretched
from tapegrad.autograd.ops.sorting import argsort, searchsorted
from tapegrad.autograd.recording.operands import as_tensor, is_number
from tapegrad.backends.arrays.dtypes import (
    BOOL,
    FLOAT64,
    Array,
)
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY


def _neighbours(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Each element but the last, and the one after it."""
    return x[along(axis, slice(-1))], x[along(axis, slice(1, None))]


@function
def diff(
    x: ArrayLike,
    n: int = 1,
    axis: SupportsIndex = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Tensor:
    """x[i + 1] - x[i] along an axis, `n` times over. `prepend` and `append` are first joined to its ends.

    >>> tg.diff([1, 4, 9], prepend=0)
    Tensor([1, 3, 5])
    """
    x = as_tensor(x)
    axis = as_axis("diff", axis, x.ndim)
    if n < 0:
        raise ValueError(f"diff: the order n is {n}; use 0 or more")
    parts = [as_tensor(part) for part in (prepend, x, append) if part is not None]
    if n and len(parts) > 1:
        edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        x = concatenate([part if part.ndim else stretched(part, edge) for part in parts], axis)
    for _ in range(n):
        earlier, later = _neighbours(x, axis)
        x = later != earlier if x.dtype == BOOL else later - earlier
    return x


def _steps(caller: str, points: Tensor, samples: Tensor, axis: int) -> Tensor:
    """The gaps between the points at which `samples` were taken, shaped to broadcast with them."""
    if points.shape != (samples.shape[axis],):
        raise ValueError(f"{caller}: got {samples.shape[axis]} samples but points of shape {points.shape}; match them")
    steps = diff(points)
    return reshaped(steps, steps.shape + (1,) * (samples.ndim - 1 - axis))


def _slopes(f: Tensor, spacing: Any, axis: int, edge_order: int) -> Tensor:
    if f.shape[axis] <= edge_order:
        raise ValueError(f"gradient: axis {axis} has {f.shape[axis]} samples, but needs {edge_order + 1} or more")
    first, last, spacing = along(axis, slice(1)), along(axis, slice(-1, None)), as_float_tensor(spacing)
    steps = as_tensor(_steps("gradient", spacing, f, axis) if spacing.ndim else spacing, f.dtype)
    if not spacing.ndim and edge_order == 1:
        start, end = (diff(f[along(axis, part)], axis=axis) / steps for part in (slice(2), slice(-2, None)))
        middle = (f[along(axis, slice(2, None))] - f[along(axis, slice(-2))]) / (2 * steps)
        return concatenate([start, middle, end], axis)
    chords = diff(f, axis=axis) / steps
    (before, after), (left, right) = _neighbours(stretched(steps, chords.shape), axis), _neighbours(chords, axis)
    bend = (right - left) / (before + after)  # of the parabola through each three points
    start, end = chords[first], chords[last]
    if edge_order == 2:
        start, end = start - before[first] * bend[first], end + after[last] * bend[last]
    return concatenate([start, left + before * bend, end], axis)


@function
def gradient(f: ArrayLike, *spacings: ArrayLike, axis: Axis | None = None, edge_order: int = 1) -> Tensor | Any:
    """NumPy's finite differences of samples, one tensor for each axis. To differentiate a function, use `tg.grad`.

    A spacing is a step, or the vector of points along an axis.

    >>> tg.gradient([1.0, 4.0, 9.0], edge_order=2)
    Tensor([2., 4., 6.])
    """
    if callable(f):
        raise TypeError("gradient: as in NumPy, it takes an array of samples; to differentiate a function use tg.grad")
    f, edge_order = as_float_tensor(f), one_of("gradient", "edge_order", edge_order, (1, 2))
    axes, spacings = as_axes("gradient", axis, f.ndim), spacings or (1.0,)
    if len(spacings) == 1 and not as_tensor(spacings[0]).ndim:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient: got {len(spacings)} spacings for {len(axes)} axes; give one step, or one for each")
    slopes = tuple(_slopes(f, spacing, i, edge_order) for spacing, i in zip(spacings, axes))
    return slopes[0] if len(slopes) == 1 else slopes


@function
def trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: SupportsIndex = -1) -> Tensor:
    """The area under samples `y`, taken at the points `x` or `dx` apart, by the trapezoidal rule.

    >>> tg.trapezoid([0, 2, 2], [0, 1, 3])
    Tensor(5.)
    """
    y = as_tensor(y)
    place = as_axis("trapezoid", axis, y.ndim)
    if x is not None:
        x = as_tensor(x)
        dx = _steps("trapezoid", x, y, place) if x.ndim == 1 else diff(x, axis=axis)
    left, right = _neighbours(y, place)
    return ((left + right) * dx / 2.0).sum(axis)


@function
def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
    period: ArrayLike | None = None,
) -> Tensor:
    """The broken line through the points (xp, fp), at `x`, in float64. `xp` must rise.

    Beyond its ends the value is `left` or `right`, by default the nearest of `fp`. All get gradients.

    >>> tg.interp([0.5, 9.0], [0, 1, 2], [0, 10, 30])
    Tensor([ 5., 30.])
    """
    x, xp, fp = as_tensor(x, FLOAT64), as_tensor(xp, FLOAT64), in_double_precision(fp)
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"interp: xp has shape {xp.shape} and fp {fp.shape}; give vectors of one length, not empty")
    if period is not None:
        if is_number(period) and period == 0:
            raise ValueError("interp: the period is 0; give another, or None")
        period, left, right = absolute(period), None, None
        x, order = x % period, argsort(xp % period)
        xp, fp = (xp % period)[order], fp[order]
        xp, fp = concatenate([xp[-1:] - period, xp, xp[:1] + period]), concatenate([fp[-1:], fp, fp[:1]])
    low, high = xp[0], xp[-1]
    start = searchsorted(xp[1:-1], x, "right")
    stop = start + int(len(xp) > 1)
    x_start, f_start = xp[start], fp[start]
    width = xp[stop] - x_start
    is_step = width == 0
    fraction = where(is_step, 1, (x.clip(low, high) - x_start) / where(is_step, 1, width))
    inside = f_start + fraction * (fp[stop] - f_start)
    inside = where(x > high, fp[-1] if right is None else right, inside)
    return where(x < low, fp[0] if left is None else left, inside)


def _correlated(xp: Namespace, signal: Array, kernel: Array) -> Array:
    if xp is NUMPY and signal.dtype.kind == kernel.dtype.kind == "f":  # its matmul is slow on rows that overlap
        return np.correlate(signal, kernel)
    return xp.matmul(xp.windows(signal, ((0, kernel.shape[0], 1, 1),)), kernel)


def _by_signal(xp: Namespace, g: Array, out: Array, signal: Array, kernel: Array) -> Array:
    margin = xp.full((kernel.shape[0] - 1,), 0, g.dtype)
    return xp.run(CORRELATE, xp.concatenate([margin, g, margin], 0), xp.getitem(kernel, (slice(None, None, -1),)))


CORRELATE: Op = define(
    "correlate",
    _correlated,
    [_by_signal, lambda xp, g, out, signal, kernel: xp.run(CORRELATE, signal, g)],
    saves=("kernel", "signal"),
)
holomorphic(CORRELATE)


def _vectors(caller: str, a: Any, v: Any, mode: str) -> tuple[Tensor, Tensor]:
    a, v = atleast_1d(a, v)
    one_of(caller, "mode", mode, ("full", "same", "valid"))
    if a.ndim > 1 or v.ndim > 1 or not a.size or not v.size:
        raise ValueError(f"{caller}: got shapes {a.shape} and {v.shape}; give two vectors that are not empty")
    return a, v


def _slide(signal: Tensor, kernel: Tensor, mode: str) -> Tensor:
    spare = len(kernel) - 1
    margins = {"full": (spare, spare), "same": (spare - spare // 2, spare // 2), "valid": (0, 0)}[mode]
    return apply(CORRELATE, pad(signal, margins), kernel)


@function
def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Tensor:
    """The convolution of vectors of lengths n >= m. It has n + m - 1 elements, n if "same", or n - m + 1 if "valid".

    >>> tg.convolve([1, 2, 3], [1, 1])
    Tensor([1, 3, 5, 3])
    """
    a, v = _vectors("convolve", a, v, mode)
    return _slide(a, flip(v), mode) if a.size >= v.size else _slide(v, flip(a), mode)


@function
def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Tensor:
    """Like `convolve`, but `v` slides along `a` without being reversed, and is conjugated."""
    a, v = _vectors("correlate", a, v, mode)
    v = conjugate_if_complex(v)
    return _slide(a, v, mode) if a.size >= v.size else flip(_slide(v, a, mode)).copy()


@function
def unwrap(
    p: ArrayLike, discont: float | None = None, axis: SupportsIndex = -1, *, period: float = 2 * math.pi
) -> Tensor:
    """Adds whole periods to phases, so that none differs from the last by more than `discont`, or half a period.

    >>> tg.unwrap([170.0, -170.0, -150.0], period=360)
    Tensor([170., 190., 210.])
    """
    p = as_float_tensor(p)
    axis, half = as_axis("unwrap", axis, p.ndim), period / 2
    steps = diff(p.detach(), axis=axis)
    shortest = (steps + half) % period - half
    shortest = where((shortest == -half) & (steps > 0), half, shortest)
    added = where(absolute(steps) < (half if discont is None else discont), 0, shortest - steps)
    return concatenate([p[along(axis, slice(1))], p[along(axis, slice(1, None))] + cumsum(added, axis)], axis)
