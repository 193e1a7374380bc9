"""Puts the kernel of each composite op in the place of its equation, so that the other passes see only primitives."""

from __future__ import annotations

from collections.abc import Sequence

from tapegrad.backends.compiler.ir.graph import COMPOSITE, Equation, Graph, Operand, Variable
from tapegrad.backends.compiler.simplify.editing import region


def inline_composites(graph: Graph) -> Graph:
    """A copy with new variables and no `asarray` equations, in which no two equations share a region."""
    values: dict[Operand, Operand] = {}

    def copy(graph: Graph) -> Graph:
        inputs = [Variable(x.type) for x in graph.inputs]
        equations: list[Equation] = []
        results = expand(graph, inputs, equations)
        return region(inputs, equations, results, graph.replaces)

    def expand(graph: Graph, arguments: Sequence[Operand], equations: list[Equation]) -> list[Operand]:
        values.update(zip(graph.inputs, arguments))
        for primitive, inputs, results, settings, regions in graph.equations:
            operands = tuple([values.get(x, x) for x in inputs])
            if primitive == "asarray":
                values[results[0]] = operands[0]
            elif primitive == COMPOSITE:
                values.update(zip(results, expand(regions[0], operands, equations)))
            else:
                made = tuple([Variable(x.type) for x in results])
                equations.append(Equation(primitive, operands, made, settings, tuple(map(copy, regions))))
                values.update(zip(results, made))
        return [values.get(x, x) for x in graph.results]

    return copy(graph)
