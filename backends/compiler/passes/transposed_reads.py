"""Gives a large operand that would be read across its rows a copy in its reader's order, which is much quicker."""

from __future__ import annotations

from tapegrad.backends.compiler.ir.lengths import has_unknown
from tapegrad.backends.compiler.ir.nodes import ELEMENTWISE, Node, NodeGraph, Output, Strided
from tapegrad.backends.compiler.passes.rewriting import rewrite, with_inputs

UNFUSED = "unfused"
"""The detail of a copy that is to be a kernel of its own."""

_LEAST_ELEMENTS, _SHORTEST = 8192, 8


def _is_transposed(x: Strided) -> bool:
    if has_unknown(*x.shape, *x.strides) or x.size < _LEAST_ELEMENTS or x.dtype.itemsize < 4 or x.node.op == "iota":
        return False
    along = [axis for axis, stride in enumerate(x.strides[:-1]) if stride == 1 and x.shape[axis] >= _SHORTEST]
    return bool(along) and all(x.strides) and x.size // x.shape[along[0]] >= _SHORTEST


def copy_transposed_reads(graph: NodeGraph) -> NodeGraph:
    """All who read an array in one way share a copy, as do a filter's gradient and the optimizer that uses it."""
    copies: dict[Strided, Strided] = {}

    def in_order(x: Strided) -> Strided:
        if x not in copies and _is_transposed(x):
            copies[x] = Node("copy", (x,), x.shape, x.dtype, UNFUSED).view
        return copies.get(x, x)

    def is_reader(node: Node) -> bool:
        return node.op in ELEMENTWISE and node.op not in ("copy", "gather")

    if not any(_is_transposed(x) for node in graph.nodes() if is_reader(node) for x in node.inputs):
        return graph
    graph = rewrite(graph, lambda node, xs: with_inputs(node, list(map(in_order, xs)) if is_reader(node) else xs))
    graph.outputs[:] = [Output(copies.get(view, view), replaces) for view, replaces in graph.outputs]
    return graph
