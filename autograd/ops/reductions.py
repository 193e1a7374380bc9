"""Reductions, which turn the elements along some axes into one. The docstring of `sum` explains their arguments."""

from __future__ import annotations

import math
from typing import Any, SupportsIndex

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OPS, Op, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Axis, DTypeLike
from tapegrad.autograd.ops import logic
from tapegrad.autograd.ops.arithmetic import maximum, minimum
from tapegrad.autograd.ops.casting import cast
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.ops.settings import as_axes, as_axis
from tapegrad.autograd.ops.shapes import stretched
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import (
    FLOAT64,
    INEXACT,
    Array,
    Shape,
)
from tapegrad.backends.arrays.namespace import Namespace


def apply_reduction(op: Op, x: ArrayLike, axis: Axis | None, keepdims: bool, *settings: Any) -> Tensor:
    x = x if isinstance(x, Tensor) else as_tensor(x)
    axes = tuple(range(x._data.ndim)) if axis is None else as_axes(op.name, axis, x._data.ndim)
    return apply(op, x, axes, bool(keepdims), *settings)


def masked(x: ArrayLike, dtype: DTypeLike | None, where: ArrayLike, neutral: Any) -> Tensor:
    """`x` in `dtype`, with a value that changes nothing in place of the elements that do not count."""
    x = cast(as_tensor(x), dtype)
    return x if where is True else logic.where(stretched(as_tensor(where), x.shape), x, as_tensor(neutral, x.dtype))


def restore_axes(xp: Namespace, reduced: Array, x: Array, axes: Shape) -> Array:
    """A reduced array with its axes back, at length 1."""
    if reduced.ndim in (0, len(x.shape)):
        return reduced
    return xp.reshape(reduced, tuple([1 if axis in axes else length for axis, length in enumerate(x.shape)]))


def count_of(x: Array, axes: Shape) -> int:
    return math.prod([x.shape[axis] for axis in axes])


def as_float(xp: Namespace, x: Array) -> Array:
    return x if x.dtype.kind in INEXACT else xp.astype(x, FLOAT64)


def _spread(xp: Namespace, g: Array, out: Array, x: Array, axes: Shape, keepdims: bool) -> Array:
    return xp.broadcast_to(restore_axes(xp, g, x, axes), x.shape)


def average(xp: Namespace, x: Array, axes: Shape, keepdims: bool) -> Array:
    return xp.sum(as_float(xp, x), axes, keepdims) / count_of(x, axes)


SUM = define("sum", lambda xp, *args: xp.sum(*args), [_spread])
MEAN = define(
    "mean", average, [lambda xp, g, out, x, axes, keep: _spread(xp, g / count_of(x, axes), out, x, axes, keep)]
)


@function
def sum(
    x: ArrayLike,
    axis: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The sum along `axis`, which is an int, a tuple of ints, or None for all axes.

    `keepdims` leaves those axes in the result, at length 1. `dtype` is that of the work and of the result.
    Only the elements for which `where` holds are counted, and `initial` is added to them.

    >>> tg.sum([[1, 2], [3, 4]], axis=0)
    Tensor([4, 6])
    """
    if dtype is None and initial is None and where is True:
        return apply_reduction(SUM, x, axis, keepdims)
    total = apply_reduction(SUM, masked(x, dtype, where, 0), axis, keepdims)
    return cast(total if initial is None else total + as_tensor(initial, total.dtype), dtype)


@function
def mean(
    x: ArrayLike,
    axis: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    where: ArrayLike = True,
) -> Tensor:
    """The arithmetic mean along `axis`, or of all elements. The arguments are those of `sum`."""
    if dtype is None and where is True:
        return apply_reduction(MEAN, x, axis, keepdims)
    x = masked(x, dtype, where, 0)
    if where is True:
        return cast(apply_reduction(MEAN, x, axis, keepdims), dtype)
    total = sum(x, axis, None if x.dtype.kind in INEXACT else FLOAT64, keepdims=keepdims)
    return cast(total / sum(stretched(as_tensor(where), x.shape), axis, total.dtype, keepdims=keepdims), dtype)


def _to_extremes(xp: Namespace, g: Array, out: Array, x: Array, axes: Shape, keepdims: bool) -> Array:
    wins = x == restore_axes(xp, out, x, axes)
    ties = xp.sum(xp.astype(wins, g.dtype), axes, True)
    return xp.where(wins | (x != x), restore_axes(xp, g, x, axes) / ties, 0)


def _diagnose_empty(x: Array, *settings: Any) -> str | None:
    return f"there is no element to choose in shape {x.shape}; check for an empty batch" if 0 in x.shape else None


MAX = define("max", lambda xp, *args: xp.max(*args), [_to_extremes], ["out x"], diagnose=_diagnose_empty)
MIN = define("min", lambda xp, *args: xp.min(*args), [_to_extremes], ["out x"], diagnose=_diagnose_empty)
takes_complex(SUM, MEAN, MAX, MIN)


def _extreme(
    op: Op, x: ArrayLike, axis: Axis | None, keepdims: bool, initial: ArrayLike | None, where: ArrayLike
) -> Tensor:
    if initial is None:
        if where is not True:
            raise ValueError(f"{op.name}: where= may leave no element to choose; give initial= as well")
        return apply_reduction(op, x, axis, keepdims)
    x = masked(x, None, where, initial)
    initial = as_tensor(initial, x.dtype)
    if not x.size:
        return stretched(initial.to(x.device), apply_reduction(SUM, x, axis, keepdims).shape)
    return (maximum if op is MAX else minimum)(apply_reduction(op, x, axis, keepdims), initial)


@function
def max(
    x: ArrayLike,
    axis: Axis | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The largest element along `axis`, or of all. Ties share the gradient equally."""
    return _extreme(MAX, x, axis, keepdims, initial, where)


@function
def min(
    x: ArrayLike,
    axis: Axis | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The smallest element along `axis`, or of all. Ties share the gradient equally."""
    return _extreme(MIN, x, axis, keepdims, initial, where)


def shifted_exponentials(xp: Namespace, x: Array, axes: Shape) -> tuple[Array, Array, Array, Array]:
    """The largest element, x less that, the exponentials of those, and their sum: none can overflow."""
    x = as_float(xp, x)
    largest = xp.max(x, axes, True) if count_of(x, axes) else xp.sum(x, axes, True)
    largest = xp.where(xp.absolute(largest) == math.inf, 0, largest)
    shifted = x - largest
    exponentials = xp.exp(shifted)
    return largest, shifted, exponentials, xp.sum(exponentials, axes, True)


def _logsumexp(xp: Namespace, x: Array, axes: Shape, keepdims: bool) -> Array:
    largest, _, _, total = shifted_exponentials(xp, x, axes)
    result = xp.where(total == 0, -math.inf, largest + xp.log(xp.maximum(total, 1)))
    return result if keepdims else xp.reshape(result, tuple(n for axis, n in enumerate(x.shape) if axis not in axes))


def _logsumexp_rule(xp: Namespace, g: Array, out: Array, x: Array, axes: Shape, keepdims: bool) -> Array:
    return restore_axes(xp, g, x, axes) * xp.run(OPS["softmax"], x, axes)


LOGSUMEXP = define("logsumexp", _logsumexp, [_logsumexp_rule], ["x"])


@function
def logsumexp(x: ArrayLike, axis: Axis | None = None, *, keepdims: bool = False) -> Tensor:
    """log(sum(exp(x))), without overflow.

    >>> tg.logsumexp([1000.0, -tg.inf])
    Tensor(1000.)
    """
    return apply_reduction(LOGSUMEXP, x, axis, keepdims)


@function
def any(x: ArrayLike, axis: Axis | None = None, *, keepdims: bool = False, where: ArrayLike = True) -> Tensor:
    """Whether any element along `axis`, or any at all, is true or a number other than 0."""
    return sum(as_tensor(x) != 0, axis, keepdims=keepdims, where=where) > 0


@function
def all(x: ArrayLike, axis: Axis | None = None, *, keepdims: bool = False, where: ArrayLike = True) -> Tensor:
    """Whether every element along `axis`, or every one of all, is true or a number other than 0."""
    return sum(as_tensor(x) == 0, axis, keepdims=keepdims, where=where) == 0


ARGMAX = define("argmax", lambda xp, x, axis: xp.argmax(x, axis), [None], diagnose=_diagnose_empty)
ARGMIN = define("argmin", lambda xp, x, axis: xp.argmin(x, axis), [None], diagnose=_diagnose_empty)


def _position(op: Op, x: ArrayLike, axis: SupportsIndex | None, keepdims: bool) -> Tensor:
    x = as_tensor(x)
    axes = as_axes(op.name, axis, x.ndim)
    found = apply(op, x.ravel(), 0) if axis is None else apply(op, x, as_axis(op.name, axis, x.ndim))
    return found.reshape([1 if i in axes else length for i, length in enumerate(x.shape)]) if keepdims else found


@function
def argmax(x: ArrayLike, axis: SupportsIndex | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first largest element, along one axis or in the flattened tensor.

    >>> tg.argmax([[1, 9], [8, 2]], axis=1)
    Tensor([1, 0])
    """
    return _position(ARGMAX, x, axis, keepdims)


@function
def argmin(x: ArrayLike, axis: SupportsIndex | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first smallest element, along one axis or in the flattened tensor."""
    return _position(ARGMIN, x, axis, keepdims)
