"""PyTorch's reductions and sorts, where they differ from NumPy's."""

from __future__ import annotations

from typing import Any, NamedTuple, SupportsIndex, overload

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import is_grad_enabled
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Axis
from tapegrad.autograd.ops import dispersion, reductions, sorting
from tapegrad.autograd.ops.linalg import norms
from tapegrad.autograd.ops.linalg.point_distances import distances
from tapegrad.autograd.ops.logic import isclose, isnan, where
from tapegrad.autograd.ops.selecting import take_along_axis
from tapegrad.autograd.ops.shapes import along, expand_dims, squeeze, with_axis
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.compiler.ir.lengths import as_whole


class Found(NamedTuple):
    """Some elements of a tensor, and where they lie along one of its axes."""

    values: Tensor
    indices: Tensor


def _found(x: Tensor, indices: Tensor, axis: int, keepdim: bool = True) -> Found:
    values = take_along_axis(x, indices, axis)
    return Found(values, indices) if keepdim else Found(+squeeze(values, axis), +squeeze(indices, axis))


def _extreme(name: str, x: ArrayLike, dim: SupportsIndex, keepdim: bool) -> Found:
    x, axis = with_axis(name, x, dim)
    position, value = (reductions.argmax, reductions.max) if name == "max" else (reductions.argmin, reductions.min)
    if x.requires_grad and is_grad_enabled():  # at a tie, it all goes to the element at the index
        return _found(x, expand_dims(position(x, axis), axis), axis, keepdim)
    return Found(value(x, axis, keepdims=keepdim), position(x, axis, keepdims=keepdim))


def max(x: ArrayLike, dim: SupportsIndex, keepdim: bool = False) -> Found:
    """The largest elements along `dim`, and their indices."""
    return _extreme("max", x, dim, keepdim)


def min(x: ArrayLike, dim: SupportsIndex, keepdim: bool = False) -> Found:
    """The smallest elements along `dim`, and their indices."""
    return _extreme("min", x, dim, keepdim)


def argsort(x: ArrayLike, dim: SupportsIndex = -1, descending: bool = False, *, stable: bool = False) -> Tensor:
    """The positions that sort a tensor along `dim`. Equal elements keep their order, and NaN counts as the largest."""
    x, axis = with_axis("argsort", x, dim)
    return apply(sorting.LEADERS, x, axis, bool(descending), x.shape[axis])


def sort(x: ArrayLike, dim: SupportsIndex = -1, descending: bool = False, *, stable: bool = False) -> Found:
    """A sorted copy, and the positions that its elements came from."""
    x, axis = with_axis("sort", x, dim)
    return _found(x, argsort(x, axis, descending), axis)


def topk(x: ArrayLike, k: int, dim: SupportsIndex = -1, largest: bool = True, sorted: bool = True) -> Found:
    """The `k` largest or smallest elements along `dim`, in order, and their indices."""
    x, axis = with_axis("topk", x, dim)
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"topk: k is {k}, but axis {dim} of shape {x.shape} has {x.shape[axis]} elements")
    return _found(x, apply(sorting.LEADERS, x, axis, bool(largest), as_whole(k)), axis)


def kthvalue(x: ArrayLike, k: int, dim: SupportsIndex = -1, keepdim: bool = False) -> Found:
    """The `k`-th smallest elements along `dim`, counted from 1, and their indices."""
    x, axis = with_axis("kthvalue", x, dim)
    if not 1 <= k <= x.shape[axis]:
        raise ValueError(f"kthvalue: k is {k}, but must be from 1 to the axis's length, {x.shape[axis]}")
    return _found(x, argsort(x, axis)[along(axis, slice(k - 1, k))], axis, keepdim)


def unique(x: ArrayLike, *, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False) -> Any:
    """The distinct values in order. A tuple may add which of them each element is, and how often each occurs."""
    from tapegrad.autograd.interop.array_api.sets import unique_all  # the package loads on first use

    found = unique_all(x)
    more = [found.inverse_indices] * return_inverse + [found.counts] * return_counts
    return (found.values, *more) if more else found.values


def bucketize(x: ArrayLike, boundaries: ArrayLike, *, right: bool = False) -> Tensor:
    """For each element, how many of the sorted boundaries lie below it, or with `right` not above it."""
    return sorting.searchsorted(boundaries, x, "right" if right else "left")


def median(x: ArrayLike, dim: SupportsIndex, keepdim: bool = False) -> Found:
    """The middle elements along `dim`, or the lower of the two in the middle, and their indices."""
    x, axis = with_axis("median", x, dim)
    middle = (x.shape[axis] - 1) // 2
    indices, is_nan = argsort(x, axis)[along(axis, slice(middle, middle + 1))], isnan(x)
    first_nan = is_nan.argmax(axis, keepdims=True)
    return _found(x, where(is_nan.any(axis, keepdims=True), first_nan, indices), axis, keepdim)


@overload
def median_method(x: Tensor) -> Tensor: ...
@overload
def median_method(x: Tensor, dim: SupportsIndex, keepdim: bool = False) -> Found: ...
def median_method(x: Tensor, dim: SupportsIndex | None = None, keepdim: bool = False) -> Tensor | Found:
    """The lower middle value of all elements. Along `dim`, those values and their indices."""
    return median(x.flatten(), 0).values if dim is None else median(x, dim, keepdim)


def var(
    x: ArrayLike,
    dim: Axis | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The variance. It divides by n - 1, or by n - correction."""
    return dispersion.var(x, dim, ddof=int(unbiased) if correction is None else correction, keepdims=keepdim)


def std(
    x: ArrayLike,
    dim: Axis | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The square root of the variance, which divides by n - 1, or by n - correction."""
    return dispersion.std(x, dim, ddof=int(unbiased) if correction is None else correction, keepdims=keepdim)


def var_mean(
    x: ArrayLike,
    dim: Axis | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """The variance, which divides by n - 1, and the mean."""
    return var(x, dim, unbiased, keepdim, correction=correction), reductions.mean(x, dim, keepdims=keepdim)


def std_mean(
    x: ArrayLike,
    dim: Axis | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """The square root of the variance, which divides by n - 1, and the mean."""
    return std(x, dim, unbiased, keepdim, correction=correction), reductions.mean(x, dim, keepdims=keepdim)


def norm(x: ArrayLike, p: float | str | None = "fro", dim: Axis | None = None, keepdim: bool = False) -> Tensor:
    """The `p`-norm of all the elements along `dim`, taken as one vector. With "nuc", the nuclear norm of matrices."""
    if p is None or p == "fro":
        p = 2
    if isinstance(p, str):
        return norms.norm(x, p, dim, keepdim)
    return norms.vector_norm(x, axis=dim, keepdims=keepdim, ord=p)


def dist(x: ArrayLike, other: ArrayLike, p: float = 2) -> Tensor:
    """The `p`-norm of the difference."""
    return norm(as_tensor(x) - other, p)


def cdist(x1: ArrayLike, x2: ArrayLike, p: float = 2) -> Tensor:
    """The distance of each row of (..., m, d) from each row of (..., n, d), as (..., m, n)."""
    return distances(as_tensor(x1), as_tensor(x2), p)


def allclose(x: ArrayLike, other: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds for all elements."""
    return bool(isclose(x, other, rtol, atol, equal_nan).all())


def isin(elements: ArrayLike, test_elements: ArrayLike) -> Tensor:
    """For each element, whether it is among the others."""
    from tapegrad.autograd.interop.array_api import sets  # the package loads on first use

    return sets.isin(elements, test_elements)
