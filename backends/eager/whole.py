"""Compiles a kernel that mixes rows, for any batch size and any size of image."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.backends.arrays.threads import get_num_threads
from tapegrad.backends.compiler.cpu.launch import Launch
from tapegrad.backends.compiler.cpu.open_kernels import Load
from tapegrad.backends.compiler.cpu.open_plans import OpenPlan
from tapegrad.backends.compiler.ir.lengths import has_unknown, surely_equal
from tapegrad.backends.compiler.ir.nodes import Output
from tapegrad.backends.compiler.plan import plan
from tapegrad.backends.eager.describing import Setting, feeds_of, with_lengths, with_shared_lengths
from tapegrad.backends.eager.kernel_graphs import lowered

# The lengths that belong to a model are built into the code: the channels, and all those of these arguments.
# So are the settings of a kernel that has a weight or groups. A pooling window, though, may be as large as the image.
_CHANNEL_AXIS, _PARAMETERS = 1, ("weight", "bias")


def prepare_whole(kernel: Callable[..., Any], given: Sequence[Any], load: Load) -> Launch | None:
    names = kernel.__code__.co_varnames[1 : kernel.__code__.co_argcount]
    parameters = [place for place, name in enumerate(names) if name in _PARAMETERS]

    def settled(place: int, x: Any) -> Any:
        if isinstance(x, Setting) and not {"weight", "groups"}.isdisjoint(names):
            return _known(x)
        return with_lengths(x, lambda axis, n: int(n) if axis == _CHANNEL_AXIS or place in parameters else n)

    arguments = with_shared_lengths([settled(*each) for each in enumerate(given)])
    if (traced := lowered(kernel, arguments)) is None:
        return None
    (graph, is_tuple), results = traced, []
    for place, (x, _) in enumerate(graph.outputs):  # each is stored in the order in which it is computed
        order = tuple(sorted(range(len(x.shape)), key=lambda axis: -x.strides[axis]))
        if "weight" in names and surely_equal(x.shape, arguments[names.index("weight")].shape):
            order = tuple(sorted(order))  # A filter's gradient is stored like the filter, for the optimizer's sake.
        graph.outputs[place] = Output(x.pick(order))
        results.append((x.shape, x.dtype, order))
    if any(node.op in ("host", "extern", "check") for node in graph.nodes()):
        return None
    code = OpenPlan(plan(graph), get_num_threads(), load)
    return Launch(code.stages, code.work, code.keeps, feeds_of(given), results, is_tuple, code.arena_bytes)


def _known(x: Any) -> Any:
    """Nested tuples, with an int in place of each unknown length."""
    if isinstance(x, tuple):
        return tuple.__new__(type(x), map(_known, x))
    return int(x) if has_unknown(x) else x
