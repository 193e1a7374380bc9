"""Moves reads by computed indices ahead of later writes, which can then overwrite the array in place."""

from __future__ import annotations

from tapegrad.backends.compiler.ir.nodes import FUSIBLE, UPDATES, Node, NodeGraph
from tapegrad.backends.compiler.passes.overwriting import is_a_version
from tapegrad.backends.compiler.passes.rewriting import rewrite, with_inputs


def hasten_gathers(graph: NodeGraph) -> NodeGraph:
    """Makes a gather from an updated array as old as its operands allow, so that it precedes the next update.

    In a region, where a copy would be made on every pass, the work on its indices moves with it.
    """
    nodes, carries = graph.nodes(), graph.replaced() if graph.is_region else ()
    moved = {node for node in nodes if node.op == "gather" and is_a_version(node.inputs[0].node, carries)}
    if not moved:
        return graph
    for node in reversed(nodes if graph.is_region else ()):
        if node in moved:
            moved.update(x.node for x in node.inputs[node.op == "gather" :] if x.node.op in FUSIBLE - UPDATES)
    follows: dict[Node, int] = {}
    for node in nodes:
        follows[node] = max(follows[x.node] for x in node.inputs) if node in moved else node.number
    return rewrite(graph, with_inputs, order=sorted(nodes, key=follows.__getitem__))
