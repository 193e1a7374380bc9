"""PyTorch's ways to read and write elements by index or by mask. None of these changes its argument."""

from __future__ import annotations

import math
from typing import Any, Literal, SupportsIndex

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.creation import counted, full_like
from tapegrad.autograd.ops.indexing import ADD_AT, as_index, true_places
from tapegrad.autograd.ops.joining import stack
from tapegrad.autograd.ops.logic import isnan, where
from tapegrad.autograd.ops.selecting import fill_diagonal, take, take_along_axis
from tapegrad.autograd.ops.settings import one_of
from tapegrad.autograd.ops.shapes import along, broadcast_arrays, stretched, with_axis
from tapegrad.autograd.ops.sorting import argsort
from tapegrad.autograd.recording.operands import as_tensor, is_number
from tapegrad.backends.arrays.dtypes import BOOL, INEXACT, Shape


def take_along_dim(x: ArrayLike, indices: ArrayLike, dim: SupportsIndex | None = None) -> Tensor:
    """`take_along_axis`."""
    return take(x, as_tensor(indices).flatten()) if dim is None else take_along_axis(x, indices, dim)


def fill_diagonal_(x: Tensor, fill_value: float) -> Tensor:
    """Writes a number to the diagonal, and returns the tensor."""
    fill_diagonal(x, fill_value)
    return x


def _indices(caller: str, index: ArrayLike) -> Tensor:
    index = as_tensor(index)
    if index.dtype.kind not in "iu":
        raise TypeError(f"{caller}: the index must hold integers, not {index.dtype}; use .long()")
    return index


def _places(caller: str, x: Tensor, axis: int, index: ArrayLike) -> tuple[Any, ...]:
    """An index into `x` with one element for each of `index`, which gives its position along the axis."""
    index = _indices(caller, index)
    if index.ndim != x.ndim or any(n > x.shape[i] for i, n in enumerate(index.shape) if i != axis):
        raise ValueError(
            f"{caller}: the tensor has shape {x.shape} but the index has shape {index.shape}; "
            f"it needs as many axes (use unsqueeze), and may be longer only along axis {axis}"
        )
    ones = [1] * x.ndim
    return tuple([index if i == axis else counted(n).reshape(n, *ones[i + 1 :]) for i, n in enumerate(index.shape)])


def _source(caller: str, src: ArrayLike, index: Tensor) -> Any:
    """The corner of `src` that has the shape of the index."""
    if is_number(src) or not (src := as_tensor(src)).ndim or src.shape == index.shape:
        return src
    if src.ndim != index.ndim or any(n < wanted for n, wanted in zip(src.shape, index.shape)):
        raise ValueError(
            f"{caller}: the index has shape {index.shape} but the source has shape {src.shape}; "
            "it needs a value for each element of the index"
        )
    return src[tuple(map(slice, index.shape))]


def _added(caller: str, x: Tensor, places: tuple[Any, ...], values: ArrayLike, shape: Shape) -> Tensor:
    """A copy with the values added at the places, which together have this shape."""
    values = as_tensor(values)
    if x.dtype.kind not in INEXACT and values.dtype.kind in INEXACT:
        raise TypeError(f"{caller}: {values.dtype} does not fit in a tensor of {x.dtype}; start from floats")
    values = as_tensor(values, x.dtype)
    return apply(ADD_AT, x, values if values.shape == shape else stretched(values, shape), as_index(x, places), False)


def gather(x: ArrayLike, dim: SupportsIndex, index: ArrayLike) -> Tensor:
    """For `dim=1`, the result has `x[i, index[i, j]]` at [i, j]."""
    x, axis = with_axis("gather", x, dim)
    return x[_places("gather", x, axis, index)]


def scatter(
    x: ArrayLike, dim: SupportsIndex, index: ArrayLike, src: ArrayLike | None = None, *, value: float | None = None
) -> Tensor:
    """For `dim=1`, a copy with `src[i, j]`, or one value, at [i, index[i, j]]."""
    x, axis = with_axis("scatter", x, dim)
    if (source := value if src is None else src) is None:
        raise TypeError("scatter: it needs something to write; give src or value")
    places, result = _places("scatter", x, axis, index), x.copy()
    result[places] = _source("scatter", source, places[axis])
    return result


def scatter_add(x: ArrayLike, dim: SupportsIndex, index: ArrayLike, src: ArrayLike) -> Tensor:
    """For `dim=1`, a copy with each `src[i, j]` added at [i, index[i, j]]."""
    x, axis = with_axis("scatter_add", x, dim)
    places = _places("scatter_add", x, axis, index)
    return _added("scatter_add", x, places, _source("scatter_add", src, places[axis]), places[axis].shape)


def scatter_reduce(
    x: ArrayLike,
    dim: SupportsIndex,
    index: ArrayLike,
    src: ArrayLike,
    reduce: Literal["sum", "mean", "amax", "amin"],
    *,
    include_self: bool = True,
) -> Tensor:
    """Like `scatter_add`, with other ways to join. Without `include_self`, a place that gets values loses its own."""
    one_of("scatter_reduce", "reduce", reduce, ("sum", "mean", "amax", "amin"))
    x, axis = with_axis("scatter_reduce", x, dim)
    index = _places("scatter_reduce", x, axis, index)[axis]
    src = as_tensor(_source("scatter_reduce", src, index), x.dtype)
    is_own = scatter(full_like(x, True, BOOL), axis, index, include_self)  # whether an element of `x` takes part
    is_taken: Tensor | bool = True
    if reduce in ("amax", "amin"):  # the mean of the values that tie for the first place
        best = _best(x.detach(), axis, index, src.detach(), is_own, reduce == "amax")
        is_own, is_taken = is_own & ((x == best) | isnan(x)), (src == gather(best, axis, index)) | isnan(src)
    total = scatter_add(where(is_own, x, 0), axis, index, where(is_taken, src, 0))
    if reduce == "sum":
        return total
    count = scatter_add(is_own.astype(x.dtype), axis, index, as_tensor(is_taken, x.dtype))
    mean = total / count if x.dtype.kind == "f" else total // count
    if reduce == "mean":
        return mean
    return where(abs(mean) < math.inf, best + (mean - mean.detach()), where(isnan(mean), mean, best))


def _best(x: Tensor, axis: int, index: Tensor, src: Tensor, is_own: Tensor, is_largest: bool) -> Tensor:
    """Scatters the largest or the smallest value to each place.

    Of several writes to one place the last is kept, so the values are sorted first.
    """
    order = argsort(src, axis)[along(axis, slice(None, None, 1 if is_largest else -1))]
    best = scatter(x, axis, gather(index, axis, order), gather(src, axis, order))
    return where(is_own & (x > best if is_largest else x < best), x, best)


def _slices(caller: str, x: ArrayLike, dim: SupportsIndex, index: ArrayLike) -> tuple[Tensor, int, Tensor]:
    x, axis = with_axis(caller, x, dim)
    if (index := _indices(caller, index)).ndim > 1:
        raise ValueError(f"{caller}: the index must be a vector, but has shape {index.shape}; flatten it")
    return x, axis, index if index.ndim else index[None]


def index_select(x: ArrayLike, dim: SupportsIndex, index: ArrayLike) -> Tensor:
    """The slices along `dim` that a vector names."""
    x, axis, index = _slices("index_select", x, dim, index)
    return take(x, index, axis)


def index_add(x: ArrayLike, dim: SupportsIndex, index: ArrayLike, source: ArrayLike, *, alpha: float = 1) -> Tensor:
    """A copy with slice i of `source` added to slice `index[i]` along `dim`."""
    x, axis, index = _slices("index_add", x, dim, index)
    source, wanted = as_tensor(source), (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :])
    if source.shape != wanted:
        raise ValueError(f"index_add: the source has shape {source.shape}, but a slice for each index makes {wanted}")
    return _added("index_add", x, along(axis, index), source if alpha == 1 else source * alpha, wanted)


def index_copy(x: ArrayLike, dim: SupportsIndex, index: ArrayLike, source: ArrayLike) -> Tensor:
    """A copy with slice i of `source`, or one value, in the place of slice `index[i]` along `dim`."""
    x, axis, index = _slices("index_copy", x, dim, index)
    result = x.copy()
    result[along(axis, index)] = source
    return result


def _mask(caller: str, mask: ArrayLike) -> Tensor:
    mask = as_tensor(mask)
    if mask.dtype != BOOL:
        raise TypeError(f"{caller}: the mask must hold booleans, not {mask.dtype}; use a comparison or .bool()")
    return mask


def masked_fill(x: ArrayLike, mask: ArrayLike, value: ArrayLike) -> Tensor:
    """A copy with `value` where the mask holds."""
    x = as_tensor(x)
    is_fitting = is_number(value) and x.dtype.kind == "f"
    return where(_mask("masked_fill", mask), value if is_fitting else as_tensor(value, x.dtype), x)


def masked_select(x: ArrayLike, mask: ArrayLike) -> Tensor:
    """The elements for which the mask holds, as a vector."""
    x, mask = broadcast_arrays(x, _mask("masked_select", mask))
    return x[mask]


def where_method(x: Tensor, condition: ArrayLike, other: ArrayLike) -> Tensor:
    """`tg.where(condition, x, other)`."""
    return where(condition, x, other)


def nonzero(x: ArrayLike, *, as_tuple: bool) -> Any:
    """The positions of the elements that are not 0: a vector for each axis, or else a row for each element."""
    places = tuple(map(wrap, true_places((as_tensor(x) != 0)._live()._data)))
    return places if as_tuple else stack(places, 1)


def argwhere(x: ArrayLike) -> Tensor:
    """A row with the position of each element that is not 0."""
    return nonzero(x, as_tuple=False)
