"""Traces a kernel on the descriptions of its arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.backends.arrays.dtypes import FLOAT64
from tapegrad.backends.compiler.ir.graph import Graph, has_complex
from tapegrad.backends.compiler.ir.nodes import NodeGraph
from tapegrad.backends.compiler.ir.symbols import SymbolicFloat, TraceError
from tapegrad.backends.compiler.ir.tracer import Tracer, trace
from tapegrad.backends.eager.describing import FIXED_NUMBERS, Dense, Setting


def lowered(kernel: Callable[..., Any], given: Sequence[Any], device: str = "cpu") -> tuple[NodeGraph, bool] | None:
    """The nodes of a kernel, with an input for each of `feeds_of(given)`, and whether it returns a tuple."""
    from tapegrad.backends.compiler.lowering.lower import lower

    traced = try_trace(lambda xp: kernel(xp, *[_stand_in(xp, x) for x in given]))
    return (lower(traced[0], device), traced[1]) if traced and not has_complex(traced[0]) else None


def _stand_in(xp: Tracer, x: Any) -> Any:
    if isinstance(x, Dense):
        dense = xp.input(tuple([x.stored[axis] for axis in x.order]), x.dtype)
        return xp.broadcast_to(xp.transpose(dense, tuple(map(x.order.index, range(dense.ndim)))), x.shape)
    if x is float:
        return SymbolicFloat(xp.input((), FLOAT64), FIXED_NUMBERS)
    return x.value if isinstance(x, Setting) else x


def try_trace(kernel: Callable[..., Any], *arguments: Any) -> tuple[Graph, bool] | None:
    try:
        return trace(kernel, *arguments)
    except (TraceError, ValueError, TypeError, IndexError, AttributeError):  # NumPy will do it, or say what is wrong
        return None
