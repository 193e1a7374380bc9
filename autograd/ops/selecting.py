"""Functions that read or write chosen elements: indexing under other names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Index
from tapegrad.autograd.ops.creation import counted
from tapegrad.autograd.ops.joining import concatenate, stack
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.ops.settings import one_of
from tapegrad.autograd.ops.shapes import along, broadcast_arrays, broadcast_to, reshaped, with_axis
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import INT64


def _positions(caller: str, indices: ArrayLike, length: int, mode: str) -> Tensor:
    positions = as_tensor(indices)
    if positions.dtype.kind == "f" and positions.size:
        raise TypeError(f"{caller}: indices must be integers, not {positions.dtype}; use .astype('int64')")
    positions = as_tensor(positions, INT64)
    if one_of(caller, "mode", mode, ("raise", "wrap", "clip")) == "raise":
        return positions
    return positions % length if mode == "wrap" else positions.clip(0, length - 1)


@function
def take(x: ArrayLike, indices: ArrayLike, axis: SupportsIndex | None = None, *, mode: str = "raise") -> Tensor:
    """The slices at `indices` along an axis, or those elements of the flattened tensor.

    An index that is out of range raises, unless `mode` is "wrap" or "clip".

    >>> tg.take([10, 20, 30], [0, 4], mode="wrap")
    Tensor([10, 20])
    """
    x, axis = with_axis("take", x, axis)
    taken = x[along(axis, _positions("take", indices, x.shape[axis], mode))]
    return taken if taken._base is None else +taken  # a scalar index picks a view


def _index_along(caller: str, x: Tensor, indices: ArrayLike, axis: int) -> tuple[Any, ...]:
    positions = _positions(caller, indices, x.shape[axis], "raise")
    if positions.ndim != x.ndim:
        raise ValueError(
            f"{caller}: the tensor has shape {x.shape} but the indices have shape {positions.shape}; "
            "give them as many axes, with keepdims=True or expand_dims"
        )
    grid = [counted(n).reshape(n, *[1] * (x.ndim - 1 - i)) for i, n in enumerate(x.shape)]
    return (*grid[:axis], positions, *grid[axis + 1 :])


@function
def take_along_axis(x: ArrayLike, indices: ArrayLike, axis: SupportsIndex | None = -1) -> Tensor:
    """From each line along an axis, the elements that the same line of `indices` names.

    >>> tg.take_along_axis([[1, 2], [3, 4]], [[1], [0]], axis=1)
    Tensor([[2],
            [3]])
    """
    x, axis = with_axis("take_along_axis", x, axis)
    return x[_index_along("take_along_axis", x, indices, axis)]


@function
def choose(x: ArrayLike, choices: Sequence[ArrayLike] | Tensor | np.ndarray, *, mode: str = "raise") -> Tensor:
    """For each element, that of `choices[x]`. All broadcast together."""
    positions, *options = broadcast_arrays(_positions("choose", x, len(choices), mode), *choices)
    positions = where(positions < 0, len(options), positions)  # out of range, as in NumPy
    return take_along_axis(stack(options), positions[None], 0)[0, ...].copy()


@function
def select(condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0) -> Tensor:
    """For each element, the choice of the first condition that holds. The others get a gradient of exactly 0."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(f"select: got {len(condlist)} conditions and {len(choicelist)} choices; give one for each")
    chosen: Any = default
    for condition, choice in reversed(list(zip(condlist, choicelist))):
        chosen = where(condition, choice, chosen)
    return chosen


@function
def compress(condition: ArrayLike, x: ArrayLike, axis: SupportsIndex | None = None) -> Tensor:
    """The slices along an axis for which the vector `condition` holds. Its values must be known."""
    return take(x, np.flatnonzero(as_tensor(condition).numpy()), axis)


def compress_by(x: Tensor, condition: ArrayLike, axis: SupportsIndex | None = None) -> Tensor:
    """The slices along an axis for which the vector `condition` holds, as in `tg.compress(condition, x)`."""
    return compress(condition, x, axis)


@function
def delete(x: ArrayLike, obj: Index, axis: SupportsIndex | None = None) -> Tensor:
    """A copy without the slices that the index `obj` names along an axis."""
    x, axis = with_axis("delete", x, axis)
    return take(x, np.delete(np.arange(x.shape[axis]), _plain(obj)), axis)


@function
def insert(x: ArrayLike, obj: Index, values: ArrayLike, axis: SupportsIndex | None = None) -> Tensor:
    """A copy with `values` put in before the slices that the index `obj` names along an axis."""
    x, axis = with_axis("insert", x, axis)
    values, obj, length = as_tensor(values, x.dtype), _plain(obj), x.shape[axis]
    values = reshaped(values, (1,) * (x.ndim - values.ndim) + values.shape)
    if isinstance(obj, slice):
        obj = np.arange(*obj.indices(length))
    elif np.ndim(obj) == 0:
        values = values.transpose((*range(1, axis + 1), 0, *range(axis + 1, x.ndim)))
    count = values.shape[axis] if np.size(obj) == 1 else np.size(obj)
    values = broadcast_to(values, (*x.shape[:axis], count, *x.shape[axis + 1 :]))
    return take(concatenate([x, values], axis), np.insert(np.arange(length), obj, length + np.arange(count)), axis)


def _plain(index: Any) -> Any:
    return index.numpy() if isinstance(index, Tensor) else index


def _target(caller: str, x: Any) -> Tensor:
    if not isinstance(x, Tensor):
        raise TypeError(f"{caller}: it writes to a Tensor, but got a {type(x).__name__}; convert it with tg.asarray")
    return x


def _cycled(values: Any, count: int) -> Tensor:
    return take(values, np.arange(count), mode="wrap")


@function
def copyto(dst: Tensor, src: ArrayLike, *, where: ArrayLike = True) -> None:
    """Writes `src` over the elements of `dst` for which `where` holds."""
    _target("copyto", dst)[...] = src if where is True else select([where], [src], dst)


@function
def put(x: Tensor, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    """Writes the values `v`, repeated if they are too few, at these positions of the flattened tensor."""
    flat, positions = _target("put", x).flatten(), _positions("put", ind, x.size, mode).flatten()
    flat[positions] = _cycled(v, positions.size)
    x[...] = flat.reshape(x.shape)


@function
def put_along_axis(x: Tensor, indices: ArrayLike, values: ArrayLike, axis: SupportsIndex | None) -> None:
    """Writes `values` to the elements that `take_along_axis` would read."""
    if axis is None:
        return put(x, indices, values)
    x, axis = with_axis("put_along_axis", _target("put_along_axis", x), axis)
    x[_index_along("put_along_axis", x, indices, axis)] = values


@function
def fill_diagonal(x: Tensor, val: ArrayLike) -> None:
    """Writes `val`, repeated if it is too short, to x[i, i, ...]."""
    if _target("fill_diagonal", x).ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise ValueError(f"fill_diagonal: expected a matrix or axes of one length, but got shape {x.shape}")
    count = min(x.shape)
    x[(np.arange(count),) * x.ndim] = _cycled(val, count)
