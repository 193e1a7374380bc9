"""Lowers a typed graph to a graph of nodes."""

from __future__ import annotations

from tapegrad.backends.compiler.ir.graph import Graph, has_complex
from tapegrad.backends.compiler.ir.nodes import NodeGraph, Output
from tapegrad.backends.compiler.lowering.cpu_rules import CPU_RULES
from tapegrad.backends.compiler.lowering.primitive_rules import LOWERING_RULES
from tapegrad.backends.compiler.lowering.walker import Walker
from tapegrad.backends.compiler.simplify.pipeline import simplify


def lower(graph: Graph, device: str = "cpu") -> NodeGraph:
    """The same program, with the same inputs and with an output for each result. The graph is left as it was.

    Nodes are real, so a complex input or output has a last axis of 2 more, as it does in memory.
    """
    if has_complex(graph):
        from tapegrad.backends.compiler.lowering.complex_splitting import split_complex

        graph = split_complex(graph)
    graph = simplify(graph, device)
    walker = Walker(LOWERING_RULES | CPU_RULES if device == "cpu" else LOWERING_RULES)
    builder = walker.builder
    results = walker.call(graph, [builder.input(*x.type) for x in graph.inputs])
    return NodeGraph(builder.inputs, list(map(Output, results, graph.replaces)), list(builder.checks))
