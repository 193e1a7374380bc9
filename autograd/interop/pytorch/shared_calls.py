"""Calls with no keywords, of functions that mean something else in PyTorch. See `torch_calls.JUDGES`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.arranging import tile
from tapegrad.autograd.ops.shapes import swapaxes

Verdict = Tensor | str | None


def always(choices: str) -> Callable[..., Verdict]:
    """A judge that finds every call ambiguous, and offers the user these `choices`."""
    return lambda *args: choices


def extreme(compare: Callable[[Any, Any], Tensor]) -> Callable[..., Verdict]:
    """For `max` or `min`."""

    def judge(x: Any, other: Any = None, *rest: Any) -> Verdict:
        if type(other) is int:
            return "write dim= for the values and their indices, or axis= for the values"
        is_operand = isinstance(other, Tensor) and (other.ndim or other.dtype.kind == "f") and not rest
        return compare(x, other) if is_operand else None

    return judge


def meshgrid(*vectors: Any) -> Verdict:
    return "write indexing='ij' for PyTorch's order, or 'xy' for NumPy's" if len(vectors) > 1 else None


def transpose(x: Any, *axes: Any) -> Verdict:
    return swapaxes(x, *axes) if len(axes) == 2 and getattr(x, "ndim", 0) > 2 else None


def repeat(x: Tensor, *counts: Any) -> Verdict:
    if len(counts) == 1 and isinstance(counts[0], (tuple, list)):
        counts = tuple(counts[0])
        is_numpys = len(counts) in (1, x.size)
    else:
        is_numpys = len(counts) < 2 or (len(counts) == 2 and (counts[1] is None or counts[1] < x.ndim))
    if len(counts) < x.ndim or any(n is None or getattr(n, "ndim", 0) or isinstance(n, (list, tuple)) for n in counts):
        return None  # PyTorch needs one count for each axis
    if not is_numpys:
        return tile(x, counts)
    if len(counts) < 2 and x.size == 1:
        return None
    return "write x.tile(counts) to repeat the whole tensor, or axis= to repeat each element"
