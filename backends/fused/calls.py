"""Makes a compiled kernel look like a function of NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.backends.compiler.graph import Output
from tapegrad.backends.fused.tracing import Dense, inverse, trace
from tapegrad.backends.threads import state_lock

Call = Callable[[Sequence[Any]], Any]


def caller(run: Callable[[tuple[Any, ...]], object], feeds: list[int], results: list[Dense], is_tuple: bool) -> Call:
    """Allocates the results in their memory order, and passes them after the arguments numbered in `feeds`."""
    empty = np.empty
    shapes = [(tuple([x.shape[axis] for axis in x.order]), x.dtype) for x in results]
    orders = [inverse(x.order) for x in results]
    is_in_order = all(order == tuple(sorted(order)) for order in orders)

    def call(args: Sequence[Any]) -> Any:
        outs = [empty(shape, dtype) for shape, dtype in shapes]
        run((*[args[i] for i in feeds], *outs))
        if not is_in_order:
            outs = [x.transpose(order) for x, order in zip(outs, orders)]
        return tuple(outs) if is_tuple else outs[0]

    return call


def feeds_of(given: Sequence[Any]) -> list[int]:
    return [i for i, x in enumerate(given) if x is float or isinstance(x, Dense)]


def prepare_whole(kernel: Callable[..., Any], given: Sequence[Any]) -> Call | None:
    from tapegrad.backends.compiler.cpu.executable import Executable
    from tapegrad.backends.compiler.plan import plan

    if (traced := trace(kernel, given)) is None:
        return None
    graph, symbols, is_tuple = traced
    results = []
    for x in symbols:
        order = tuple(sorted(range(x.ndim), key=lambda axis: -x.view.strides[axis]))
        graph.outputs.append(Output(x.view.pick(order)))
        results.append(Dense(x.shape, x.dtype, order, x.shape))
    if any(node.op in ("host", "check") for node in graph.nodes()):
        return None
    executable = Executable(plan(graph))

    def run(items: tuple[Any, ...]) -> None:
        with state_lock:
            executable.run_unchecked(items)

    return caller(run, feeds_of(given), results, is_tuple)
