"""Calls without any of PyTorch's keywords, of functions that mean something else there. See `torch_calls.JUDGES`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.arranging import tile
from tapegrad.autograd.ops.shapes import swapaxes

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
Verdict = Tensor | str | None


def extreme(compare: Callable[[Any, Any], Tensor]) -> Callable[[Arguments, Keywords], Verdict]:
    """For `max` or `min`."""

    def judge(args: Arguments, kwargs: Keywords) -> Verdict:
        if len(args) != 2 or kwargs:
            return None
        if isinstance(other := args[1], Tensor):
            return compare(*args) if other.ndim or other.dtype.kind == "f" else None
        return "write dim= for the values and their indices, or axis= for the values" if type(other) is int else None

    return judge


def dispersion(args: Arguments, kwargs: Keywords) -> Verdict:
    """For `var` or `std`."""
    return None if kwargs else "write dim= or unbiased=True to divide by n - 1, or axis= or ddof=0 to divide by n"


def median(args: Arguments, kwargs: Keywords) -> Verdict:
    return None if kwargs else "write dim= or x.median() for the lower middle value, or axis= for the mean of the two"


def sort(args: Arguments, kwargs: Keywords) -> Verdict:
    return None if kwargs.keys() - {"stable"} else "write dim= for the values and their indices, or axis= for NumPy's"


def split(args: Arguments, kwargs: Keywords) -> Verdict:
    return None if kwargs else "write dim= to give the lengths of the parts, or axis= to give their number or bounds"


def meshgrid(args: Arguments, kwargs: Keywords) -> Verdict:
    return None if kwargs or len(args) < 2 else "write indexing='ij' for PyTorch's order, or 'xy' for NumPy's"


def nonzero(args: Arguments, kwargs: Keywords) -> Verdict:
    return "write as_tuple=False for a row for each element, or as_tuple=True for a vector for each axis"


def transpose(args: Arguments, kwargs: Keywords) -> Verdict:
    return swapaxes(*args) if len(args) == 3 and getattr(args[0], "ndim", 0) > 2 and not kwargs else None


def repeat(args: Arguments, kwargs: Keywords) -> Verdict:
    x, *counts = args
    if kwargs or not isinstance(x, Tensor) or not counts:
        return None
    if len(counts) == 1 and isinstance(counts[0], (tuple, list)):
        counts = list(counts[0])
        is_numpys = len(counts) in (1, x.size)
    else:
        is_numpys = len(counts) == 1 or (len(counts) == 2 and (counts[1] is None or counts[1] < x.ndim))
    if len(counts) < x.ndim or any(n is None or getattr(n, "ndim", 0) or isinstance(n, (list, tuple)) for n in counts):
        return None  # PyTorch needs one count for each axis
    if not is_numpys:
        return tile(x, counts)
    if len(counts) == 1 and x.size == 1:
        return None
    return "write x.tile(counts) to repeat the whole tensor, or axis= to repeat each element"
