"""Compiles a kernel that mixes rows, for one shape."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tapegrad.backends.arrays.threads import state_lock
from tapegrad.backends.compiler.ir.nodes import Output
from tapegrad.backends.eager.cache import compiled
from tapegrad.backends.eager.describing import Call, feeds_of
from tapegrad.backends.eager.kernel_graphs import lowered

if TYPE_CHECKING:
    from tapegrad.backends.compiler.cpu.scratch import Scratch

MOST_SCRATCH_BYTES = 16 << 20  # a kernel that needs more has it for one call only


def prepare_whole(kernel: Callable[..., Any], given: Sequence[Any]) -> Call | None:
    return compiled(_compile, kernel, tuple(given))


@functools.cache
def _scratch() -> Scratch:
    from tapegrad.backends.compiler.cpu.scratch import Scratch

    return Scratch(MOST_SCRATCH_BYTES)


def _compile(kernel: Callable[..., Any], given: Sequence[Any]) -> tuple[Call | None, int]:
    from tapegrad.backends.compiler.cpu.calling import caller
    from tapegrad.backends.compiler.cpu.executable import Executable
    from tapegrad.backends.compiler.plan import MISFIT, plan

    if (traced := lowered(kernel, given)) is None:
        return None, 0
    graph, is_tuple = traced
    results = []
    for place, (x, _) in enumerate(graph.outputs):  # each is stored in the order in which it is computed
        order = tuple(sorted(range(len(x.shape)), key=lambda axis: -x.strides[axis]))
        graph.outputs[place] = Output(x.pick(order))
        results.append((x.shape, x.dtype, order))
    if any(node.op in ("host", "extern", "check") for node in graph.nodes()):
        return None, 0
    executable = Executable(plan(graph), scratch=_scratch())

    def run(items: tuple[Any, ...]) -> None:
        with state_lock:
            executable.finish(MISFIT, items)  # which takes the arrays' layout on trust

    return caller(run, feeds_of(given), results, is_tuple), executable.nbytes
