"""Compiles a kernel that mixes rows, for one shape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.backends.compiler.graph import Output
from tapegrad.backends.fused.tracing import Call, feeds_of, trace
from tapegrad.backends.threads import state_lock


def prepare_whole(kernel: Callable[..., Any], given: Sequence[Any]) -> Call | None:
    from tapegrad.backends.compiler.cpu.calling import caller
    from tapegrad.backends.compiler.cpu.executable import Executable
    from tapegrad.backends.compiler.plan import plan

    if (traced := trace(kernel, given)) is None:
        return None
    graph, symbols, is_tuple = traced
    results = []
    for x in symbols:
        order = tuple(sorted(range(x.ndim), key=lambda axis: -x.view.strides[axis]))
        graph.outputs.append(Output(x.view.pick(order)))
        results.append((x.shape, x.dtype, order))
    if any(node.op in ("host", "check") for node in graph.nodes()):
        return None
    executable = Executable(plan(graph))

    def run(items: tuple[Any, ...]) -> None:
        with state_lock:
            executable.run_unchecked(items)

    return caller(run, feeds_of(given), results, is_tuple)
