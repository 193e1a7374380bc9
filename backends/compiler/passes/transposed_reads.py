"""Gives a large operand that would be read across its rows a copy in its reader's order, which is much quicker."""

from __future__ import annotations

from tapegrad.backends.arrays.namespace import REDUCTIONS
from tapegrad.backends.compiler.ir.lengths import has_unknown
from tapegrad.backends.compiler.ir.nodes import ELEMENTWISE, Node, NodeGraph, Output, Strided
from tapegrad.backends.compiler.passes.rewriting import rewrite, with_inputs

UNFUSED = "unfused"
"""The detail of a copy that is to be a kernel of its own."""

_READERS = ELEMENTWISE - {"copy", "gather"}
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

    readers = {x for x in graph.nodes() if x.op in _READERS and any(map(_is_transposed, x.inputs))}
    if not readers or not (readers := readers - _free_to_turn(graph)):
        return graph
    graph = rewrite(graph, lambda node, xs: with_inputs(node, list(map(in_order, xs)) if node in readers else xs))
    graph.outputs[:] = [Output(copies.get(view, view), replaces) for view, replaces in graph.outputs]
    return graph


def _free_to_turn(graph: NodeGraph) -> set[Node]:
    """Nodes whose loop may go along any axis, as for a matrix times a vector: they are only ever reduced."""
    free: set[Node] = set()
    for node, reads in reversed(graph.reads(x for x in graph.nodes() if x.op in _READERS).items()):
        has_one_order = len({x.strides for x in node.inputs if all(x.strides)}) <= 1
        if has_one_order and all(x.reader and (x.reader.op in REDUCTIONS or x.reader in free) for x in reads):
            free.add(node)
    return free
