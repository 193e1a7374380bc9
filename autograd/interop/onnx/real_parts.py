"""ONNX's operators take no complex numbers, so a graph that has any is rewritten in their real and imaginary parts."""

from __future__ import annotations

from tapegrad.backends.compiler.ir.graph import COMPOSITE, Equation, Graph, has_complex
from tapegrad.backends.compiler.lowering.complex_splitting import split_complex

_SEALED = "sealed"


def in_real_parts(graph: Graph) -> Graph:
    """Complex inputs and results get a last axis of length 2.

    The compiler's pass would replace every composite op with its kernel. Real ones are hidden from it as primitives.
    """
    if not has_complex(graph):
        return graph
    sealed = [
        Equation(_SEALED, x.inputs, x.results, (x,))
        if x.primitive == COMPOSITE and not x.regions[0].captures and not has_complex(x.regions[0])
        else x
        for x in graph.equations
    ]
    split = split_complex(Graph(graph.inputs, sealed, graph.results))
    equations = [
        x.settings[0]._replace(inputs=x.inputs, results=x.results) if x.primitive == _SEALED else x
        for x in split.equations
    ]
    return Graph(split.inputs, equations, split.results)
