"""Makes the routines of this package, which compiled code for the CPU runs without Python where it can."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.backends.arrays.batches import Batched, levels_in
from tapegrad.backends.arrays.dtypes import Array, DType, Shape
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.routines import Routine
from tapegrad.backends.arrays.switch import resolve

if TYPE_CHECKING:
    from tapegrad.backends.compiler.ir.graph import Equation
    from tapegrad.backends.compiler.lowering.walker import Walker

Compute = Callable[..., tuple[Array, ...]]
OnGpu = Callable[..., tuple[Array, ...] | None]
Types = Callable[..., Sequence[tuple[Shape, DType]]]


def like_first(a: Array, *_: Any) -> list[tuple[Shape, DType]]:
    return [(a.shape, a.dtype)]


def _like_second(a: Array, b: Array, *_: Any) -> list[tuple[Shape, DType]]:
    return [(b.shape, b.dtype)]


def matrix_routine(
    name: str, on_cpu: Compute, types: Types, on_gpu: OnGpu | None = None, on_batches: Any = None
) -> Routine:
    """A routine whose functions never see an empty array. `lowering/matrix_routines.py` knows it by its name."""

    def unless_empty(compute: OnGpu, device: str) -> Callable[..., Any]:
        def guarded(*arguments: Any) -> tuple[Array, ...] | None:
            if all(getattr(x, "size", 1) for x in arguments):
                return compute(*arguments)
            return tuple([resolve(device).full(shape, 0, dtype) for shape, dtype in types(*arguments)])

        return guarded

    def native(walker: Walker, equation: Equation, operands: Sequence[Any], *settings: Any) -> Any:
        from tapegrad.backends.compiler.lowering.matrix_routines import lower_matrix_routine  # it loads LLVM

        return lower_matrix_routine(walker, equation, operands, *settings)

    on_gpu = on_gpu and unless_empty(on_gpu, "cuda")
    return Routine(name, unless_empty(on_cpu, "cpu"), types, on_gpu, on_batches=on_batches, native=native)


def solver_routine(name: str, on_cpu: Compute, on_gpu: Compute | None = None) -> Routine:
    """A routine of `a` and `b`, with equal leading axes, that divides each column of `b` by the matrix `a`."""

    def on_batches(xp: Namespace, a: Array, b: Array, *settings: Any) -> tuple[Array] | None:
        """If all examples share the matrix, they become more columns."""
        if levels_in([a]):
            return None
        inner, count, ndim = xp.inner, len(b.levels), b.value.ndim
        order = (*range(count, ndim), *range(count))
        moved = inner.transpose(b.value, order)
        columns = inner.reshape(moved, (*b.shape[:-1], math.prod(moved.shape[b.ndim - 1 :])))
        x = inner.reshape(inner.routine(routine, (a, columns), *settings)[0], moved.shape)
        return (Batched(inner.transpose(x, tuple(np.argsort(order).tolist())), b.levels),)

    routine = matrix_routine(name, on_cpu, _like_second, on_gpu, on_batches)
    return routine
