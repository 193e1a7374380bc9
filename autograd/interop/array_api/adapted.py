"""The standard's functions that take other arguments than ours of the same name, or give other results."""

from __future__ import annotations

from typing import Any, SupportsFloat

from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.hints import ArrayLike, Axis, DTypeLike, ShapeLike
from tapegrad.autograd.interop import dlpack
from tapegrad.autograd.ops import casting, creation, elementary, shapes, sorting
from tapegrad.autograd.ops.arranging import flip
from tapegrad.autograd.ops.indexing import true_places
from tapegrad.autograd.ops.selecting import take_along_axis
from tapegrad.autograd.recording.operands import as_tensor, namespace
from tapegrad.autograd.recording.views import View
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.arrays.dtypes import as_dtype
from tapegrad.backends.arrays.switch import resolve

__all__ = [
    "arange",
    "argsort",
    "asarray",
    "astype",
    "clip",
    "from_dlpack",
    "nonzero",
    "permute_dims",
    "reshape",
    "sort",
]


def asarray(
    obj: ArrayLike, /, dtype: DTypeLike | None = None, *, device: str | None = None, copy: bool | None = None
) -> Tensor:
    """`tg.asarray`, which also moves. With `copy` it always copies, and with `copy=False` it raises if it must."""
    if copy is False:
        is_ready = isinstance(obj, Tensor) and (dtype is None or as_dtype(dtype) == obj.dtype)
        if not is_ready or (device is not None and resolve(device).device != as_tensor(obj).device):
            raise ValueError("asarray: only a tensor of that dtype and device needs no copy; leave copy=False out")
        return as_tensor(obj)
    x = creation.asarray(obj if dtype is None or isinstance(obj, Tensor) else as_tensor(obj, as_dtype(dtype)))
    x = x.to(device, dtype)
    return x.copy() if copy and x is obj else x


def astype(x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None) -> Tensor:
    """`tg.astype`, which also moves."""
    return casting.astype(x, dtype, copy=copy).to(device)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """`tg.from_dlpack`, which also moves. A tensor keeps its gradient."""
    if isinstance(x, Tensor):
        return asarray(x, device=device, copy=copy)
    if copy is False:
        raise BufferError("from_dlpack: a tensor does not share its memory; leave copy=False out")
    return dlpack.from_dlpack(x).to(device)


def arange(
    start: SupportsFloat,
    /,
    stop: SupportsFloat | None = None,
    step: SupportsFloat = 1,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Tensor:
    """`tg.arange`, with names for `stop` and `step`."""
    return creation.arange(*((0, start) if stop is None else (start, stop)), step, dtype=dtype, device=device)


def reshape(x: ArrayLike, /, shape: ShapeLike, *, copy: bool | None = None) -> Tensor:
    """`tg.reshape`. With `copy` it is never a view, and with `copy=False` it raises if it cannot be one."""
    result = shapes.reshape(x, shape)
    if copy is False and not isinstance(result, View) and as_tensor(x).ndim:
        raise ValueError(f"reshape: the elements are not in the order for a view of {shape}; leave copy=False out")
    return result.copy() if copy else result


def permute_dims(x: ArrayLike, /, axes: Axis) -> Tensor:
    """The axes in a new order."""
    return shapes.transpose(x, axes=axes)


def clip(x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Tensor:
    """`tg.clip`, but bounds of the same kind as `x` leave it in its dtype."""
    x, clipped = as_tensor(x), elementary.clip(x, min, max)
    return as_tensor(clipped, x.dtype) if clipped.dtype.kind == x.dtype.kind else clipped


def argsort(x: ArrayLike, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Tensor:
    """`tg.argsort`, in either direction. Equal elements always keep their order."""
    if not descending:
        return sorting.argsort(x, axis)
    return as_tensor(x).shape[axis] - 1 - flip(sorting.argsort(flip(x, axis), axis), axis)


def sort(x: ArrayLike, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Tensor:
    """`tg.sort`, in either direction."""
    return take_along_axis(x, argsort(x, axis, descending=descending), axis)


def nonzero(x: ArrayLike, /) -> tuple[Tensor, ...]:
    """The positions of the elements that are not 0, as a tensor for each axis."""
    mask = (as_tensor(x) != 0)._live()._data
    if not mask.ndim:
        raise ValueError("nonzero: a scalar has no positions; give it an axis with x[None]")
    if type(mask) is Batched:
        raise ValueError("vmap: nonzero would give each example another shape; keep the shape with where")
    xp = namespace(as_tensor(x).device)
    return tuple([wrap(xp.asarray(places))._off_tape() for places in true_places(mask)])
