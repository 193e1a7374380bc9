"""`ravel_pytree`: nested parameters as one vector, for optimizers that take nothing else."""

from __future__ import annotations

import functools
import math
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

from tapegrad.autograd import pytrees
from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.casting import as_float_tensor
from tapegrad.autograd.ops.creation import zeros
from tapegrad.autograd.ops.indexing import GETITEM
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.shapes import reshaped
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.transforms.recorded_call import as_numbers, as_plain, gives_tensors
from tapegrad.backends.arrays.dtypes import DType

_COMPLAINT = "ravel_pytree: expected numbers and arrays, in lists, tuples, dicts and dataclasses, but got {}"


class _Piece:
    """Stands for a leaf, and says where in the vector its elements are."""

    def __init__(self, number: int, x: Tensor) -> None:
        self.number, self.shape, self.dtype, self.start = number, x.shape, x.dtype, 0

    @property
    def stop(self) -> int:
        return self.start + math.prod(self.shape)


def _in_order(tree: Any) -> Iterator[_Piece]:
    """A dict's keys are sorted, as in JAX, so that two dicts with the same keys give vectors that match."""
    if type(tree) is _Piece:
        yield tree
    elif items := pytrees.parts(tree):
        is_sorted = isinstance(tree, dict) and not isinstance(tree, OrderedDict)
        for key in sorted(items, key=lambda key: (type(key).__name__, key)) if is_sorted else items:
            if pytrees.leaves(items[key], _is_piece):
                yield from _in_order(items[key])


def _is_piece(x: Any, field: pytrees.Field) -> bool:
    return type(x) is _Piece


def ravel_pytree(tree: Any) -> tuple[Any, Callable[[Any], Any]]:
    """All the numbers of nested containers as one vector, and the function that puts such a vector back.

    It takes the leaves that `grad` would differentiate by, as floats, with the keys of each dict sorted. Gradients
    pass through both directions. Plain arrays in give plain arrays out.

    >>> vector, unravel = tg.ravel_pytree({"w": np.array([1.0, 2.0]), "b": 3.0})
    >>> vector
    array([3., 1., 2.])
    >>> unravel(2 * vector)["w"]
    array([2., 4.])
    """
    given = pytrees.leaves(tree, pytrees.is_variable)
    tensors = [as_float_tensor(as_numbers(x, _COMPLAINT)) for x in given]
    outline = pytrees.refill(tree, map(_Piece, range(len(tensors)), tensors), pytrees.is_continuous)
    pieces, size = list(_in_order(outline)), 0
    for piece in pieces:
        piece.start = size
        size = piece.stop
    vector = concatenate([tensors[piece.number] for piece in pieces], axis=None) if pieces else zeros(0)
    is_mixed = len({x.dtype for x in tensors}) > 1
    return vector if gives_tensors(given) else as_plain(vector), functools.partial(_unravel, outline, size, is_mixed)


def _unravel(outline: Any, size: int, is_mixed: bool, vector: Any) -> Any:
    """As in JAX, leaves get their own dtypes back only if those differ. Otherwise they take that of the vector."""
    flat = as_float_tensor(vector)
    if flat.shape != (size,):
        raise ValueError(
            f"unravel: expected a vector of shape {(size,)}, but got shape {flat.shape}; for many use vmap"
        )
    is_plain = not gives_tensors(vector)

    def leaf(piece: _Piece) -> Any:
        x = reshaped(apply(GETITEM, flat, (slice(piece.start, piece.stop),)), piece.shape)
        x = _in_dtype(x, piece.dtype) if is_mixed else x
        return as_plain(x) if is_plain else x

    return pytrees.map_leaves(leaf, outline, _is_piece)


def _in_dtype(x: Tensor, dtype: DType) -> Tensor:
    return as_tensor(x if dtype.kind == "c" else x.real, dtype)
