"""Lets each reader compute a large array for itself, where that comes from small ones in a few cheap steps.

The differences `x[:, None] - y[None]` are needed for the distances, and again much later for their gradient. One
subtraction of two numbers from the cache takes less time than to store the result and read it back, and no memory.
"""

from __future__ import annotations

from collections import Counter

from tapegrad.backends.arrays.namespace import COMPARISONS
from tapegrad.backends.compiler.ir.nodes import ELEMENTWISE, Node, NodeGraph, Strided
from tapegrad.backends.compiler.passes.fusion import is_aligned
from tapegrad.backends.compiler.passes.rewriting import rewrite, with_inputs

_CHEAP = {"add", "subtract", "multiply", "negative", "absolute", *COMPARISONS}
_MOST_STEPS = 3


def _repeats(view: Strided) -> bool:
    return not all(view.strides)


def is_outer(node: Node) -> bool:
    """Whether it is elementwise, and larger than each of its operands."""
    return node.op in ELEMENTWISE and node.op != "gather" and all(map(_repeats, node.inputs))


def recompute_outer_arrays(graph: NodeGraph) -> NodeGraph:
    steps: dict[Node, int] = {}  # for each node that is cheap to compute again
    for node in graph.nodes():
        if node.op in _CHEAP and len(node.shape) > 1:
            large = {x for x in node.inputs if not _repeats(x)}
            if all(x.node in steps and x.is_whole for x in large):
                steps[node] = 1 + sum(steps[x.node] for x in large)
                if steps[node] > _MOST_STEPS:
                    del steps[node]
    if not steps:
        return graph
    readers = Counter(x for node in graph.nodes() for x in {x.node for x in node.inputs} if x in steps)
    if not any(count > 1 for count in readers.values()):
        return graph
    cheap: set[Node] = set()  # the same nodes in the new graph, and their copies

    def with_own_operands(node: Node, inputs: list[Strided], is_cheap: bool = True) -> Node:
        shared = dict.fromkeys(x for i, x in enumerate(inputs) if x.node in cheap and is_aligned(node, i, x))
        own = {x: x.of(with_own_operands(x.node, list(x.node.inputs))) for x in shared}
        new = with_inputs(node, [own.get(x, x) for x in inputs])
        if is_cheap:
            cheap.add(new)
        return new

    return rewrite(graph, lambda node, inputs: with_own_operands(node, inputs, node in steps))
