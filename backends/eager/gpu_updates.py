"""Runs an optimizer's update of one parameter on the GPU as one compiled launch, in place where nobody would see that.

CuPy would launch some twenty kernels for it, and move the weight to a new address, which a compiled forward pass may
have built in. Other eager kernels are left to CuPy, since each new shape would take a compilation.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.backends.arrays.dtypes import Array, DType, Shape
from tapegrad.backends.compiler.cuda.executable import Executable
from tapegrad.backends.compiler.ir.nodes import Output
from tapegrad.backends.compiler.plan import plan
from tapegrad.backends.eager.describing import Dense, describe
from tapegrad.backends.eager.kernel_graphs import lowered

_Type = tuple[Shape, DType]


@functools.lru_cache(256)
def _compiled(kernel: Callable[..., Any], types: tuple[_Type, ...], settings: tuple[Any, ...]) -> Executable | None:
    arrays = [Dense(shape, dtype, tuple(range(len(shape))), shape) for shape, dtype in types]
    if not (traced := lowered(kernel, [*arrays, *settings], "cuda")):
        return None
    graph = traced[0]
    if [(x.shape, x.dtype) for x, _ in graph.outputs] != list(types[:-1]):
        return None
    graph.outputs[:] = [Output(x, slot) for slot, (x, _) in enumerate(graph.outputs)]
    return Executable(plan(graph))


def update_on_gpu(kernel: Callable[..., Any], tensors: Sequence[Any], grad: Array, settings: Sequence[Any]) -> bool:
    """Gives the tensors the results of `kernel(xp, *their arrays, grad, *settings)`. False if it cannot be compiled.

    The caller must not hold any of their arrays, or that is copied first.
    """
    given = tuple(map(describe, settings))
    items = (*[x._data for x in tensors], grad, *[x for x, kind in zip(settings, given) if kind is float])
    executable = _compiled(kernel, tuple([(x.shape, x.dtype) for x in items[: len(tensors) + 1]]), given)
    if executable is None:
        return False
    if status := executable.run(items):
        if (fitting := executable.conform(status, items)) is None:
            return False
        executable.finish(status, fitting)
        for tensor, array in zip(tensors, fitting):
            tensor._data = array
    return True
