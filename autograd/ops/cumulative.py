"""The running sum and product of NumPy 2 and the Array API standard, which can start with the empty one."""

from __future__ import annotations

from collections.abc import Callable
from typing import SupportsIndex

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.ops.scans import cumprod, cumsum
from tapegrad.autograd.ops.settings import as_axis
from tapegrad.autograd.ops.shapes import atleast_1d, stretched
from tapegrad.autograd.recording.operands import as_tensor


def _running(
    caller: str,
    scan: Callable[..., Tensor],
    x: ArrayLike,
    axis: SupportsIndex | None,
    dtype: DTypeLike | None,
    initial: int | None,
) -> Tensor:
    x = atleast_1d(x)
    if axis is None and x.ndim > 1:
        raise ValueError(f"{caller}: the tensor has shape {x.shape}; say along which axis=, or flatten it")
    axis = as_axis(caller, axis or 0, x.ndim)
    totals = scan(x, axis, dtype)
    if initial is None:
        return totals
    first = stretched(as_tensor(initial, totals.dtype).to(x.device), (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    return concatenate([first, totals], axis)


@function
def cumulative_sum(
    x: ArrayLike, /, *, axis: SupportsIndex | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Tensor:
    """`cumsum` along an axis, which only a vector may leave out. With `include_initial` it starts with a 0.

    >>> tg.cumulative_sum([1, 2, 3], include_initial=True)
    Tensor([0, 1, 3, 6])
    """
    return _running("cumulative_sum", cumsum, x, axis, dtype, 0 if include_initial else None)


@function
def cumulative_prod(
    x: ArrayLike, /, *, axis: SupportsIndex | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Tensor:
    """`cumprod` along an axis, which only a vector may leave out. With `include_initial` it starts with a 1."""
    return _running("cumulative_prod", cumprod, x, axis, dtype, 1 if include_initial else None)
