"""Runs an optimizer's update of many parameters on the GPU as one graph, in place where nobody would see that.

CuPy would launch some twenty kernels for each, and move the weight to a new address, which a compiled forward pass may
have built in. Other eager kernels are left to CuPy, since each new shape would take a compilation.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.backends.arrays.dtypes import Array, DType, Shape
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.compiler.cuda.executable import Executable
from tapegrad.backends.compiler.ir.nodes import Output
from tapegrad.backends.compiler.plan import plan
from tapegrad.backends.eager.describing import Dense, describe
from tapegrad.backends.eager.kernel_graphs import lowered

_Type = tuple[Shape, DType]


@functools.lru_cache(256)
def _compiled(
    kernel: Callable[..., Any], types: tuple[_Type, ...], count: int, settings: tuple[Any, ...]
) -> Executable | None:
    """`types` are those of the tensors of `count` parameters. Each gradient has its weight's."""
    width = len(types) // count

    def for_all(xp: Namespace, *given: Any) -> tuple[Array, ...]:
        grads, numbers = given[len(types) :][:count], given[len(types) + count :]
        return tuple([x for i in range(count) for x in kernel(xp, *given[i * width :][:width], grads[i], *numbers)])

    arrays = [Dense(shape, dtype, tuple(range(len(shape))), shape) for shape, dtype in (*types, *types[::width])]
    if not (traced := lowered(for_all, [*arrays, *settings], "cuda")):
        return None
    graph = traced[0]
    if [(x.shape, x.dtype) for x, _ in graph.outputs] != list(types):
        return None
    graph.outputs[:] = [Output(x, slot) for slot, (x, _) in enumerate(graph.outputs)]
    return Executable(plan(graph))


def update_on_gpu(
    kernel: Callable[..., Any], tensors: Sequence[Any], grads: Sequence[Array], settings: Sequence[Any]
) -> bool:
    """For each gradient there are as many tensors, which get `kernel(xp, *their arrays, gradient, *settings)`.

    It returns False, and changes nothing, if that cannot be compiled. An array that anyone else holds is copied first.
    """
    given, types = tuple(map(describe, settings)), tuple([(x._data.shape, x._data.dtype) for x in tensors])
    executable = _compiled(kernel, types, len(grads), given)
    if executable is None:
        return False
    items = (*[x._data for x in tensors], *grads, *[x for x, kind in zip(settings, given) if kind is float])
    if status := executable.run(items):
        if (fitting := executable.conform(status, items)) is None:
            return False
        executable.finish(status, fitting)
        for tensor, array in zip(tensors, fitting):
            tensor._data = array
    return True
