"""Ops that rearrange elements. As in NumPy, their results are views: writes pass between them and the base."""

from __future__ import annotations

import math
from typing import Any, Literal, SupportsIndex, overload

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Kind, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Axis, ShapeLike
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.ops.settings import as_axes, as_axis, as_shape, one_of
from tapegrad.autograd.recording.errors import broadcast_problem
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.views import View, view
from tapegrad.backends.arrays.compaction import compact
from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.compiler.ir.lengths import broadcast_shapes

RESHAPE = define(
    "reshape",
    lambda xp, x, shape: xp.reshape(x, shape),
    [lambda xp, g, out, x, shape: xp.reshape(g, x.shape)],
    kind=Kind.VIEW,
)
TRANSPOSE = define(
    "transpose",
    lambda xp, x, axes: xp.transpose(x, axes),
    [lambda xp, g, out, x, axes: xp.transpose(g, tuple(map(axes.index, range(len(axes)))))],
    kind=Kind.VIEW,
)
BROADCAST_TO = define(
    "broadcast_to",
    lambda xp, x, shape: xp.broadcast_to(x, shape),
    [lambda xp, g, out, x, shape: g],
    kind=Kind.VIEW,
    diagnose=lambda x, shape: f"shape {x.shape} cannot become {shape}; only axes of length 1 can be stretched",
)


def reshaped(x: Tensor, shape: Shape) -> Tensor:
    """Like `reshape`, but a new tensor and not a view."""
    return _standing_alone(apply(RESHAPE, x, shape))


def stretched(x: Tensor, shape: Shape) -> Tensor:
    """Like `broadcast_to`, but a new tensor and not a view."""
    return _standing_alone(apply(BROADCAST_TO, x, shape))


def _standing_alone(result: Tensor) -> Tensor:
    result._data = compact(result._data, times=1)
    return result


def along(axis: int, item: Any) -> tuple[Any, ...]:
    """The index that applies `item` to one axis."""
    return (*[slice(None)] * axis, item)


def with_axis(caller: str, x: Any, axis: SupportsIndex | None) -> tuple[Tensor, int]:
    """A tensor and an axis counted from the front. None stands for the one axis of the flattened tensor."""
    x = as_tensor(x)
    return (flatten(x), 0) if axis is None else (x, as_axis(caller, axis, x.ndim))


def _is_column_major(caller: str, order: str) -> bool:
    return order != "C" and one_of(caller, "order", order, ("C", "F")) == "F"


@function
def reshape(
    x: ArrayLike, *lengths: ShapeLike | Literal["C", "F"], shape: ShapeLike | None = None, order: str = "C"
) -> Tensor:
    """The same elements in another shape, row by row or with `order="F"` column by column. One length may be -1.

    >>> tg.arange(6).reshape(2, -1).shape
    (2, 3)
    """
    if len(lengths) == 2 and isinstance(lengths[-1], str):
        order, lengths = lengths[-1], lengths[:1]
    x, asked = as_tensor(x), as_shape("reshape", lengths if shape is None else (shape,))
    size, given = math.prod(x.shape), -math.prod(asked)
    new = tuple([size // given if n == -1 else n for n in asked]) if asked.count(-1) == 1 and given > 0 else asked
    if math.prod(new) != size or any(n < 0 for n in new):
        raise ValueError(
            f"reshape: shape {x.shape} has {size} elements, which do not fill {asked}; "
            "change the lengths, or give -1 for one of them"
        )
    return view(RESHAPE, x.T, new[::-1]).T if _is_column_major("reshape", order) else view(RESHAPE, x, new)


@function
def ravel(x: ArrayLike, order: str = "C") -> Tensor:
    """The elements as one axis. As in NumPy, it is a view only if they are contiguous."""
    if _is_column_major("ravel", order):
        x = transpose(x)
    return (
        flatten(x)
        if isinstance(x, View) and not x._in_numpy(lambda array: array.flags.c_contiguous)
        else reshape(x, -1)
    )


def flatten(x: Tensor, order: str = "C") -> Tensor:
    """A copy of the elements as one axis."""
    return reshaped(x.T if _is_column_major("flatten", order) else x, (math.prod(x.shape),))


@function
def transpose(x: ArrayLike, *order: Axis | None, axes: Axis | None = None) -> Tensor:
    """The axes in a new order, or reversed if none is given. `x.T` is short for that.

    >>> tg.zeros((2, 3, 4)).transpose(2, 0, 1).shape
    (4, 2, 3)
    """
    x = as_tensor(x)
    if axes is None and order in ((), (None,)):
        return view(TRANSPOSE, x, tuple(reversed(range(x.ndim))))
    new = as_axes("transpose", as_shape("transpose", order if axes is None else (axes,)), x.ndim)
    if len(new) != x.ndim or (len(order) == 2 and new == (0, 1)):
        raise ValueError(
            f"transpose: as in NumPy, it takes the new order of all {x.ndim} axes, and got {new}; "
            "to exchange two axes use swapaxes, or .T for a matrix"
        )
    return view(TRANSPOSE, x, new)


@function
def swapaxes(x: ArrayLike, axis1: SupportsIndex, axis2: SupportsIndex) -> Tensor:
    """The tensor with two axes exchanged. `x.mT` exchanges the last two."""
    x = as_tensor(x)
    order, i, j = list(range(x.ndim)), as_axis("swapaxes", axis1, x.ndim), as_axis("swapaxes", axis2, x.ndim)
    order[i], order[j] = j, i
    return view(TRANSPOSE, x, tuple(order))


@function
def moveaxis(x: ArrayLike, source: Axis, destination: Axis) -> Tensor:
    """The tensor with some axes moved to new places, and the others in their old order."""
    x = as_tensor(x)
    sources, destinations = as_axes("moveaxis", source, x.ndim), as_axes("moveaxis", destination, x.ndim)
    if len(sources) != len(destinations):
        raise ValueError(f"moveaxis: got the sources {sources} but the destinations {destinations}; give one for each")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources)):
        order.insert(place, axis)
    return view(TRANSPOSE, x, tuple(order))


@function
def expand_dims(x: ArrayLike, axis: Axis) -> Tensor:
    """The tensor with new axes of length 1, at these places in the result."""
    x = as_tensor(x)
    ndim = x.ndim + (len(axis) if isinstance(axis, (tuple, list)) else 1)
    added, lengths = as_axes("expand_dims", axis, ndim), iter(x.shape)
    return view(RESHAPE, x, tuple([1 if i in added else next(lengths) for i in range(ndim)]))


@function
def squeeze(x: ArrayLike, axis: Axis | None = None) -> Tensor:
    """The tensor without these axes of length 1, or without all such."""
    x = as_tensor(x)
    axes = as_axes("squeeze", axis, x.ndim)
    if axis is not None and any(x.shape[i] != 1 for i in axes):
        raise ValueError(
            f"squeeze: axis {axis} of shape {x.shape} does not have length 1; index it, or write dim= to keep it"
        )
    return view(RESHAPE, x, tuple([length for i, length in enumerate(x.shape) if length != 1 or i not in axes]))


@function
def broadcast_to(x: ArrayLike, shape: ShapeLike) -> Tensor:
    """A read-only view in which axes of length 1 repeat to fill `shape`."""
    return view(BROADCAST_TO, x, as_shape("broadcast_to", (shape,)))


@function
def broadcast_arrays(*tensors: ArrayLike) -> tuple[Tensor, ...]:
    """Read-only views of the tensors in the one shape that they broadcast to."""
    parts = [as_tensor(x) for x in tensors]
    if problem := broadcast_problem(*(x.shape for x in parts)):
        raise ValueError(f"broadcast_arrays: {problem}")
    shape = broadcast_shapes(*(x.shape for x in parts))
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in parts)


@function
def matrix_transpose(x: ArrayLike) -> Tensor:
    """The tensor with its last two axes exchanged: `x.mT`."""
    return swapaxes(x, -2, -1)


@function
def rollaxis(x: ArrayLike, axis: SupportsIndex, start: int = 0) -> Tensor:
    """The tensor with one axis moved to lie before the axis `start`."""
    x = as_tensor(x)
    axis, start = as_axis("rollaxis", axis, x.ndim), start if start == x.ndim else as_axis("rollaxis", start, x.ndim)
    return moveaxis(x, axis, start - (axis < start))


def _at_least(ndim: int, tensors: tuple[Any, ...]) -> Any:
    results = []
    for x in map(as_tensor, tensors):
        shape = (1,) * (min(ndim, 2) - x.ndim) + x.shape
        results.append(x if x.ndim >= ndim else view(RESHAPE, x, shape + (1,) * (ndim - len(shape))))
    return results[0] if len(results) == 1 else tuple(results)


@overload
def atleast_1d(x: ArrayLike, /) -> Tensor: ...
@overload
def atleast_1d(x: ArrayLike, y: ArrayLike, /, *tensors: ArrayLike) -> tuple[Tensor, ...]: ...
@function
def atleast_1d(*tensors: ArrayLike) -> Tensor | tuple[Tensor, ...]:
    """Each tensor, with a scalar as a vector."""
    return _at_least(1, tensors)


@overload
def atleast_2d(x: ArrayLike, /) -> Tensor: ...
@overload
def atleast_2d(x: ArrayLike, y: ArrayLike, /, *tensors: ArrayLike) -> tuple[Tensor, ...]: ...
@function
def atleast_2d(*tensors: ArrayLike) -> Tensor | tuple[Tensor, ...]:
    """Each tensor, with a scalar or a vector as one row."""
    return _at_least(2, tensors)


@overload
def atleast_3d(x: ArrayLike, /) -> Tensor: ...
@overload
def atleast_3d(x: ArrayLike, y: ArrayLike, /, *tensors: ArrayLike) -> tuple[Tensor, ...]: ...
@function
def atleast_3d(*tensors: ArrayLike) -> Tensor | tuple[Tensor, ...]:
    """Each tensor, with (n,) as (1, n, 1) and (m, n) as (m, n, 1)."""
    return _at_least(3, tensors)
