"""Computes a matrix product in the order in which it will be read, so that no transposed copy is needed."""

from __future__ import annotations

from tapegrad.backends.compiler.ir.lengths import surely_equal
from tapegrad.backends.compiler.ir.nodes import (
    Node,
    NodeGraph,
    Strided,
)
from tapegrad.backends.compiler.passes.rewriting import rewrite, with_inputs


def transpose_products(graph: NodeGraph) -> NodeGraph:
    """Computes (A B)ᵀ as Bᵀ Aᵀ where a product is only ever read transposed."""
    products = graph.reads(node for node in graph.nodes() if node.op == "matmul" and len(node.shape) == 2)
    flipped = {
        node for node, reads in products.items() if all(surely_equal(x.view, node.view.pick((1, 0))) for x in reads)
    }
    if not flipped:
        return graph

    def rule(node: Node, inputs: list[Strided]) -> Node:
        if node not in flipped:
            return with_inputs(node, inputs)
        return Node("matmul", tuple(x.pick((1, 0)) for x in reversed(inputs)), node.shape[::-1], node.dtype)

    return rewrite(graph, rule, lambda view, node: node.view if view.node in flipped else view.of(node))
