"""Computes a function such as `sin(x[i])` for all passes at once, in front of the loop.

Its vectors are then full, and the loops of the derivatives read the same table in place of computing it again.
"""

from __future__ import annotations

from tapegrad.backends.compiler.ir.graph import INPUT, LOOP, Equation, Graph, Operand
from tapegrad.backends.compiler.simplify.dead_code import remove_dead_code
from tapegrad.backends.compiler.simplify.editing import Loop, Rows, Sources, emit, rewrite

_COSTLY = {"sin", "cos", "tan", "exp", "expm1", "log", "log1p", "sinh", "cosh", "tanh", "arcsin", "arccos", "arctan"}
_MOST_PASSES = 4096  # so that a table stays in the cache


def tabulate_functions(graph: Graph) -> Graph:
    return remove_dead_code(rewrite(graph, _tabulated))


def _tabulated(equation: Equation, sources: Sources) -> list[Equation] | None:
    if equation.primitive != LOOP:
        return None
    loop = Loop.of(equation)
    if type(loop.fixed_count) is not int or loop.fixed_count > _MOST_PASSES:
        return None
    vectors = {x for x in equation.regions[0].captures if _is_vector_of(loop.fixed_count, x)}
    arrays: dict[Operand, Operand] = {row: array for array, row in loop.scans if not row.type.shape}
    body, loop.body = loop.body, []
    tables: list[Equation] = []
    for step in body:
        if step.primitive in _COSTLY and step.inputs[0] in arrays:
            loop.scans.append(Rows(emit(tables, step.primitive, [arrays[step.inputs[0]]]), step.results[0]))
            continue
        loop.body.append(step)
        is_pick = step.primitive == "getitem" and step.settings == ((INPUT,),)
        if is_pick and step.inputs[0] in vectors and step.inputs[1] is loop.position:
            arrays[step.results[0]] = step.inputs[0]
    return [*tables, loop.equation()] if tables else None


def _is_vector_of(count: int, x: Operand) -> bool:
    return all(type(length) is int for length in x.type.shape) and x.type.shape == (count,)
