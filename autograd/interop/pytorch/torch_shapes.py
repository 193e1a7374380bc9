"""PyTorch's ways to reshape, join and split."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NoReturn, SupportsIndex

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Axis, Ints, ShapeLike
from tapegrad.autograd.ops import arranging, shapes
from tapegrad.autograd.ops.creation import eye
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.settings import as_axes, as_axis, as_shape
from tapegrad.autograd.ops.window_views import sliding_window_view
from tapegrad.autograd.recording import views
from tapegrad.autograd.recording.operands import as_tensor


def dim(x: Tensor) -> int:
    """`x.ndim`."""
    return x.ndim


def numel(x: Tensor) -> int:
    """`x.size`."""
    return math.prod(x.shape)


def view_as(x: Tensor, other: Tensor) -> Tensor:
    """`x.reshape(other.shape)`."""
    return shapes.reshape(x, other.shape)


def is_contiguous(x: Tensor) -> bool:
    """Whether the elements would lie in order in NumPy's or PyTorch's memory."""
    x = x._live()
    return not isinstance(x, views.View) or x._is_dense or x._in_numpy(lambda array: array.flags.c_contiguous)


def contiguous(x: Tensor) -> Tensor:
    """The tensor itself if it is contiguous, and else a copy."""
    return x if is_contiguous(x) else x.copy()


def unsqueeze(x: ArrayLike, dim: SupportsIndex) -> Tensor:
    """A view with a new axis of length 1 at `dim`."""
    x = as_tensor(x)
    place = as_axis("unsqueeze", dim, x.ndim + 1)
    return views.view(shapes.RESHAPE, x, (*x.shape[:place], 1, *x.shape[place:]))


def squeeze(x: ArrayLike, dim: Axis) -> Tensor:
    """A view without those of these axes that have length 1."""
    x = as_tensor(x)
    return shapes.squeeze(x, [i for i in as_axes("squeeze", dim, x.ndim or 1) if x.shape[i : i + 1] == (1,)])


def permute(x: ArrayLike, *order: Axis, dims: Axis | None = None) -> Tensor:
    """A view with the axes in a new order."""
    x = as_tensor(x)
    axes = as_axes("permute", as_shape("permute", order if dims is None else (dims,)), x.ndim)
    if len(axes) != x.ndim:
        raise ValueError(f"permute: the tensor has {x.ndim} axes, but the new order is {axes}; list each axis once")
    return views.view(shapes.TRANSPOSE, x, axes)


def transpose(x: ArrayLike, dim0: SupportsIndex, dim1: SupportsIndex) -> Tensor:
    """A view with two axes exchanged."""
    return shapes.swapaxes(x, dim0, dim1)


def t(x: ArrayLike) -> Tensor:
    """`x.T`, for at most two axes."""
    x = as_tensor(x)
    if x.ndim > 2:
        raise ValueError(f"t: expected at most two axes, but got shape {x.shape}; use .mT or .permute(...)")
    return x.T


def flatten(x: ArrayLike, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """A view with the axes from `start_dim` to `end_dim` as one."""
    x = as_tensor(x)
    start, end = (as_axis("flatten", axis, x.ndim or 1) for axis in (start_dim, end_dim))
    if start > end:
        raise ValueError(f"flatten: start_dim={start_dim} comes after end_dim={end_dim} in shape {x.shape}")
    return views.view(shapes.RESHAPE, x, (*x.shape[:start], math.prod(x.shape[start : end + 1]), *x.shape[end + 1 :]))


def flatten_method(
    x: Tensor, start_dim: int | Literal["C", "F"] | None = None, end_dim: int | None = None, *, order: str = "C"
) -> Tensor:
    """A copy of the elements as one axis, as in NumPy. Given axes, a view with just those as one, as in PyTorch."""
    if isinstance(start_dim, str) or (start_dim is None and end_dim is None):
        return shapes.flatten(x, start_dim or order)
    return flatten(x, start_dim or 0, -1 if end_dim is None else end_dim)


def unflatten(x: ArrayLike, dim: SupportsIndex, sizes: Sequence[int]) -> Tensor:
    """A view with one axis split into several."""
    x, axis = shapes.with_axis("unflatten", x, dim)
    return shapes.reshape(x, (*x.shape[:axis], *sizes, *x.shape[axis + 1 :]))


def expand(x: Tensor, *sizes: ShapeLike) -> Tensor:
    """A read-only view in which axes of length 1 repeat. A length of -1 keeps the one that an axis has."""
    asked = as_shape("expand", sizes)
    old = (-1,) * (len(asked) - x.ndim) + x.shape
    shape = tuple([length if n == -1 else n for n, length in zip(asked, old)])
    if len(asked) < x.ndim or any(n < 0 for n in shape):
        raise ValueError(
            f"expand: shape {x.shape} cannot become {asked}; give a length for each axis, or -1 for an old one"
        )
    return shapes.broadcast_to(x, shape)


def expand_as(x: Tensor, other: Tensor) -> Tensor:
    """`x.expand(other.shape)`."""
    return shapes.broadcast_to(x, other.shape)


def tile(x: Tensor, *dims: Ints) -> Tensor:
    """The whole tensor, repeated so often along each of the last axes."""
    return arranging.tile(x, as_shape("tile", dims))


def flip(x: Tensor, *axes: Axis, dims: Axis | None = None) -> Tensor:
    """A copy that runs backwards along these axes."""
    return arranging.flip(x, as_shape("flip", axes if dims is None else (dims,))).copy()


def repeat_interleave(x: ArrayLike, repeats: ArrayLike, dim: SupportsIndex | None = None) -> Tensor:
    """Each slice along `dim`, or each element, repeated."""
    return arranging.repeat(x, repeats, axis=dim)


def cat(tensors: Iterable[ArrayLike], dim: SupportsIndex = 0, *, axis: SupportsIndex | None = None) -> Tensor:
    """Joins tensors along an axis that they have. An empty vector fits any others."""
    parts = [as_tensor(x) for x in tensors]
    joined = concatenate([x for x in parts if x.ndim != 1 or x.shape[0]] or parts, dim if axis is None else axis)
    floats = [x.dtype for x in parts if x.dtype.kind == "f"]
    return joined.astype(floats[0]) if floats and joined.dtype.kind in "biu" else joined


def narrow(x: ArrayLike, dim: SupportsIndex, start: int, length: int) -> Tensor:
    """A view of `length` slices along `dim`, from `start`."""
    x, axis = shapes.with_axis("narrow", x, dim)
    first = start + x.shape[axis] if start < 0 else start
    if not 0 <= first <= first + length <= x.shape[axis]:
        raise ValueError(f"narrow: {length} slices from {start} do not fit in axis {dim} of shape {x.shape}")
    return x[shapes.along(axis, slice(first, first + length))]


def select(x: Tensor, dim: SupportsIndex, index: int) -> Tensor:
    """A view of one slice along `dim`."""
    return x[shapes.along(as_axis("select", dim, x.ndim), index)]


def split(x: ArrayLike, split_size_or_sections: Ints, dim: SupportsIndex = 0) -> tuple[Tensor, ...]:
    """Views of parts of one length, of which the last may be shorter, or of these lengths."""
    x, axis = shapes.with_axis("split", x, dim)
    total, lengths = x.shape[axis], as_shape("split", (split_size_or_sections,))
    is_one_length = not (isinstance(split_size_or_sections, Sequence) or getattr(split_size_or_sections, "ndim", False))
    bounds: Iterable[int]
    if is_one_length and lengths[0] > 0:
        bounds = [*range(0, total or 1, lengths[0]), total]
    elif sum(lengths) == total and min(lengths, default=0) >= 0:
        bounds = itertools.accumulate(lengths, initial=0)
    else:
        raise ValueError(
            f"split: axis {dim} has length {total}, but got {split_size_or_sections}; "
            "give a length of 1 or more, or lengths that add up to that"
        )
    return tuple([x[shapes.along(axis, slice(*span))] for span in itertools.pairwise(bounds)])


def chunk(x: ArrayLike, chunks: int, dim: SupportsIndex = 0) -> tuple[Tensor, ...]:
    """Views of at most so many parts of one length, of which the last may be shorter."""
    x, axis = shapes.with_axis("chunk", x, dim)
    if chunks < 1:
        raise ValueError(f"chunk: got {chunks} chunks; ask for 1 or more")
    return split(x, -(-x.shape[axis] // chunks) or [0] * chunks, axis)


def tensor_split(x: ArrayLike, indices_or_sections: Ints, dim: SupportsIndex = 0) -> tuple[Tensor, ...]:
    """`array_split`."""
    return tuple(arranging.array_split(x, indices_or_sections, dim))


def refusing_new_shape(name: str) -> Callable[..., NoReturn]:
    """A method such as `x.unsqueeze_(0)`. The views of a tensor are tied to its shape."""

    def refuse(x: Tensor, *axes: int) -> NoReturn:
        """It raises, since a tensor keeps its shape."""
        raise TypeError(f"{name}_: a tensor keeps its shape; write x = x.{name}({', '.join(map(str, axes))})")

    return refuse


def unbind(x: ArrayLike, dim: SupportsIndex = 0) -> tuple[Tensor, ...]:
    """The slices along `dim`."""
    return arranging.unstack(x, axis=dim)


def diag_embed(x: ArrayLike) -> Tensor:
    """For vectors (..., n), the matrices (..., n, n) that have them on their diagonals."""
    x = as_tensor(x)
    return where(eye(x.shape[-1], dtype=bool, device=x.device), x[..., None], False)


def unfold(x: Tensor, dimension: SupportsIndex, size: int, step: int) -> Tensor:
    """The windows of `size` elements along an axis, one every `step`. Their elements lie along a new last axis."""
    axis = as_axis("unfold", dimension, x.ndim)
    if step < 1:
        raise ValueError(f"unfold: the step must be 1 or more, but got {step}")
    return sliding_window_view(x, size, axis)[shapes.along(axis, slice(None, None, step))]
