"""Ops that join tensors."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any, SupportsIndex

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Kind, Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike
from tapegrad.autograd.ops.casting import cast
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.ops.settings import as_axis
from tapegrad.autograd.ops.shapes import along, atleast_1d, atleast_2d, atleast_3d, reshaped
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import Array, Shape
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.compiler.ir.lengths import shape_cache

_MOST_KEPT = 64  # operands of an op that is kept for the next call


def _piece(index: tuple[Any, ...], xp: Namespace, g: Array, *unused: Any) -> Array:
    return xp.getitem(g, index)


def _joining(axis: int, lengths: Shape) -> Op:
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    rules = [functools.partial(_piece, along(axis, slice(*span))) for span in bounds]
    return Op("concatenate", lambda xp, *arrays: xp.concatenate(arrays, axis), rules, kind=Kind.VIEW)


def _stacking(axis: int, count: int) -> Op:
    def forward(xp: Namespace, *arrays: Array) -> Array:
        shape = (*arrays[0].shape[:axis], 1, *arrays[0].shape[axis:])
        return xp.concatenate([xp.reshape(x, shape) for x in arrays], axis)

    return Op("stack", forward, [functools.partial(_piece, along(axis, i)) for i in range(count)], kind=Kind.VIEW)


@shape_cache(256)
def _kept(make: Callable[..., Op], *settings: Any) -> Op:
    return make(*settings)


def _apply_to_all(parts: list[Tensor], make: Callable[..., Op], *settings: Any) -> Tensor:
    """Applies the op `make(*settings)`, which has a rule for each part."""
    op = _kept(make, *settings) if len(parts) <= _MOST_KEPT else make(*settings)
    result = apply(op, *parts)
    if result._entry is not None and result._entry.op is op:
        result._entry.args = ()  # passing n operands to each of n rules would take quadratic time
    return result


def _tensors(caller: str, parts: Iterable[Any]) -> list[Tensor]:
    tensors = [as_tensor(part) for part in parts]
    if not tensors:
        raise ValueError(f"{caller}: got no tensors; pass a list of one or more")
    return tensors


def _join(caller: str, parts: list[Tensor], axis: SupportsIndex) -> Tensor:
    shapes = [part.shape for part in parts]
    first = shapes[0]
    axis = as_axis(caller, axis, len(first))
    before, after = first[:axis], first[axis + 1 :]
    for i, shape in enumerate(shapes):
        if shape != first and (len(shape), shape[:axis], shape[axis + 1 :]) != (len(first), before, after):
            raise ValueError(
                f"{caller}: tensor 0 has shape {first} but tensor {i} has shape {shape}; "
                f"they may differ only along axis {axis}, so reshape one or join along another axis"
            )
    return _apply_to_all(parts, _joining, axis, tuple([shape[axis] for shape in shapes]))


@function
def concatenate(
    tensors: Iterable[ArrayLike], axis: SupportsIndex | None = 0, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Joins tensors along an axis that they have, or flattened if it is None.

    >>> tg.concatenate([[1, 2], [3]])
    Tensor([1, 2, 3])
    """
    parts = _tensors("concatenate", tensors)
    return cast(_join("concatenate", [x.flatten() for x in parts] if axis is None else parts, axis or 0), dtype)


@function
def stack(tensors: Iterable[ArrayLike], axis: SupportsIndex = 0, *, dtype: DTypeLike | None = None) -> Tensor:
    """Joins tensors of one shape along a new axis.

    >>> tg.stack([[1, 2], [3, 4]], axis=1)
    Tensor([[1, 3],
            [2, 4]])
    """
    parts = _tensors("stack", tensors)
    shape = parts[0].shape
    axis = as_axis("stack", axis, len(shape) + 1)
    for i, part in enumerate(parts):
        if part.shape != shape:
            raise ValueError(
                f"stack: tensor 0 has shape {shape} but tensor {i} has shape {part.shape}; "
                "make them equal, or use concatenate"
            )
    return cast(_apply_to_all(parts, _stacking, axis, len(parts)), dtype)


@function
def hstack(tensors: Iterable[ArrayLike], *, dtype: DTypeLike | None = None) -> Tensor:
    """Joins vectors end to end, and anything else along axis 1."""
    parts = [atleast_1d(x) for x in _tensors("hstack", tensors)]
    return cast(_join("hstack", parts, 0 if parts[0].ndim == 1 else 1), dtype)


@function
def vstack(tensors: Iterable[ArrayLike], *, dtype: DTypeLike | None = None) -> Tensor:
    """Joins along axis 0, with vectors as rows."""
    return cast(_join("vstack", [atleast_2d(x) for x in _tensors("vstack", tensors)], 0), dtype)


@function
def dstack(tensors: Iterable[ArrayLike]) -> Tensor:
    """Joins along axis 2, with vectors and matrices as planes."""
    return _join("dstack", [atleast_3d(x) for x in _tensors("dstack", tensors)], 2)


@function
def column_stack(tensors: Iterable[ArrayLike]) -> Tensor:
    """Joins along axis 1, with vectors as columns."""
    parts = _tensors("column_stack", tensors)
    return _join("column_stack", [reshaped(x, (math.prod(x.shape), 1)) if x.ndim < 2 else x for x in parts], 1)


@function
def append(x: ArrayLike, values: ArrayLike, axis: SupportsIndex | None = None) -> Tensor:
    """`concatenate([x, values], axis)`, which by default flattens both."""
    return concatenate([x, values], axis)


@function
def block(blocks: ArrayLike) -> Tensor:
    """Joins nested lists of tensors: the innermost along the last axis, the next along the one before, and so on.

    >>> tg.block([[tg.eye(1), 2], [3, 4]])
    Tensor([[1., 2.],
            [3., 4.]])
    """
    return _block(blocks)[0].copy()


def _block(blocks: Any) -> tuple[Tensor, int]:
    """The joined tensor, and how deep the lists were."""
    if isinstance(blocks, tuple):
        raise TypeError("block: only lists arrange blocks, but got a tuple; use a list")
    if not isinstance(blocks, list):
        return as_tensor(blocks), 0
    joined = [_block(each) for each in blocks]
    parts, depth = _tensors("block", [x for x, _ in joined]), joined[0][1] + 1
    if any(inner != depth - 1 for _, inner in joined):
        raise ValueError("block: the lists are nested to different depths; put every block at the same depth")
    ndim = max(depth, *(x.ndim for x in parts))
    return _join("block", [reshaped(x, (1,) * (ndim - x.ndim) + x.shape) for x in parts], -depth), depth
