"""What the passes share: the making of a new graph from an old one, a node at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tapegrad.backends.compiler.ir.nodes import (
    SOURCES,
    Node,
    NodeGraph,
    Output,
    Strided,
)


def rewrite(
    graph: NodeGraph,
    rule: Callable[[Node, list[Strided]], Node],
    moved: Callable[[Strided, Node], Strided] = Strided.of,
    order: Sequence[Node] = (),
) -> NodeGraph:
    """Rebuilds every computed node as `rule(node, inputs)`; `moved` carries each view to the new node."""
    new: dict[Node, Node] = {}
    for node in order or graph.nodes():
        new[node] = node if node.op in SOURCES else rule(node, [moved(x, new[x.node]) for x in node.inputs])
    outputs = [Output(moved(view, new[view.node]), replaces) for view, replaces in graph.outputs]
    return NodeGraph(graph.inputs, outputs, [new[check] for check in graph.checks], graph.is_region)


def with_inputs(node: Node, inputs: list[Strided]) -> Node:
    return Node(node.op, tuple(inputs), node.shape, node.dtype, node.detail)
