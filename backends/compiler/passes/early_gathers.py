"""Moves reads by computed indices ahead of later writes, which can then overwrite the array in place."""

from __future__ import annotations

from tapegrad.backends.compiler.ir.nodes import (
    UPDATES,
    NodeGraph,
)
from tapegrad.backends.compiler.passes.rewriting import rewrite, with_inputs


def hasten_gathers(graph: NodeGraph) -> NodeGraph:
    """Makes a gather from an updated array as old as its operands allow, so that it precedes the next update."""
    nodes = graph.nodes()
    early = {
        node: max(x.node.number for x in node.inputs) + 0.5
        for node in nodes
        if node.op == "gather" and node.inputs[0].node.op in UPDATES
    }
    if not early:
        return graph
    return rewrite(graph, with_inputs, order=sorted(nodes, key=lambda node: early.get(node, node.number)))
