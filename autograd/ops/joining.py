"""Ops that join tensors."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable
from typing import Any

from tapegrad.autograd.op import Kind, Op
from tapegrad.autograd.operands import as_tensor
from tapegrad.autograd.ops.shapes import RESHAPE
from tapegrad.autograd.publish import as_axis, function
from tapegrad.autograd.record import apply
from tapegrad.autograd.tensor import Tensor
from tapegrad.backends.dtypes import Array, Shape


def _piece(index: tuple[slice, ...], xp: Any, g: Array, *unused: Any) -> Array:
    return xp.getitem(g, index)


def _tensors(caller: str, parts: Iterable[Any]) -> list[Tensor]:
    tensors = [as_tensor(part) for part in parts]
    if not tensors:
        raise ValueError(f"{caller}: got no tensors; pass a list of one or more")
    return tensors


def _join(caller: str, parts: list[Tensor], axis: int) -> Tensor:
    first = parts[0].shape
    axis = as_axis(caller, axis, len(first))
    for i, part in enumerate(parts):
        if part.ndim != len(first) or part.shape[:axis] + part.shape[axis + 1 :] != first[:axis] + first[axis + 1 :]:
            raise ValueError(
                f"{caller}: tensor 0 has shape {first} but tensor {i} has shape {part.shape}; "
                f"they may differ only along axis {axis}, so reshape one or join along another axis"
            )
    bounds = itertools.pairwise(itertools.accumulate((part.shape[axis] for part in parts), initial=0))
    rules = [functools.partial(_piece, (*[slice(None)] * axis, slice(*span))) for span in bounds]
    result = apply(Op("concatenate", lambda xp, *arrays: xp.concatenate(arrays, axis), rules, kind=Kind.VIEW), *parts)
    if result._entry is not None:
        result._entry.args = ()  # passing n operands to each of n rules would take quadratic time
    return result


@function
def concatenate(tensors: Iterable[Any], axis: int | None = 0) -> Tensor:
    """Joins tensors along an axis that they have, or flattened if it is None.

    >>> tg.concatenate([[1, 2], [3]])
    Tensor([1, 2, 3])
    """
    parts = _tensors("concatenate", tensors)
    return _join("concatenate", [x.flatten() for x in parts] if axis is None else parts, axis or 0)


def _reshaped(x: Tensor, shape: Shape) -> Tensor:
    return x if shape == x.shape else apply(RESHAPE, x, shape)


@function
def stack(tensors: Iterable[Any], axis: int = 0) -> Tensor:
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
    return _join("stack", [_reshaped(x, (*shape[:axis], 1, *shape[axis:])) for x in parts], axis)


def _at_least(ndim: int, x: Tensor) -> Tensor:
    return _reshaped(x, (1,) * (ndim - x.ndim) + x.shape)


@function
def hstack(tensors: Iterable[Any]) -> Tensor:
    """Joins vectors end to end, and anything else along axis 1."""
    parts = [_at_least(1, x) for x in _tensors("hstack", tensors)]
    return _join("hstack", parts, 0 if parts[0].ndim == 1 else 1)


@function
def vstack(tensors: Iterable[Any]) -> Tensor:
    """Joins along axis 0, with vectors as rows."""
    return _join("vstack", [_at_least(2, x) for x in _tensors("vstack", tensors)], 0)


@function
def dstack(tensors: Iterable[Any]) -> Tensor:
    """Joins along axis 2, with vectors and matrices as planes."""
    parts = [_at_least(2, x) for x in _tensors("dstack", tensors)]
    return _join("dstack", [_reshaped(x, (*x.shape, 1)) if x.ndim == 2 else x for x in parts], 2)


@function
def column_stack(tensors: Iterable[Any]) -> Tensor:
    """Joins along axis 1, with vectors as columns."""
    parts = [_at_least(1, x) for x in _tensors("column_stack", tensors)]
    return _join("column_stack", [_reshaped(x, (*x.shape, 1)) if x.ndim == 1 else x for x in parts], 1)
