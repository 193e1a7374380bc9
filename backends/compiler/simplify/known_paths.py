"""Replaces a branch on a constant, and a loop of no passes or one, with the equations that would run."""

from __future__ import annotations

from tapegrad.backends.arrays.dtypes import INT64
from tapegrad.backends.compiler.ir.graph import BRANCH, GROWING, Constant, Equation, Graph
from tapegrad.backends.compiler.simplify.editing import Loop, Sources, alias, rewrite, zero


def follow_known_paths(graph: Graph) -> Graph:
    return rewrite(graph, _follow)


def _follow(equation: Equation, sources: Sources) -> list[Equation] | None:
    if equation.primitive == BRANCH:
        (condition,) = equation.inputs
        if not isinstance(condition, Constant):
            return None
        side = equation.regions[0 if any(condition.data) else 1]
        return [*side.equations, *map(alias, equation.results, side.results)]
    loop = Loop.of(equation)
    if loop.fixed_count not in (0, 1) or any(GROWING in x.row.type.shape for x in (*loop.scans, *loop.stacks)):
        return None
    return _one_pass(loop) if loop.fixed_count else _no_pass(loop)


def _no_pass(loop: Loop) -> list[Equation]:
    return [
        *[alias(x.last, x.first) for x in loop.carries],
        *[alias(x.array, Constant(x.array.type, b"")) for x in loop.stacks],
    ]


def _one_pass(loop: Loop) -> list[Equation]:
    return [
        alias(loop.position, zero(INT64)),
        *[alias(x.current, x.first) for x in loop.carries],
        *[Equation("getitem", (array,), (row,), ((0,),)) for array, row in loop.scans],
        *loop.body,
        *[alias(x.last, x.next) for x in loop.carries],
        *[Equation("broadcast_to", (row,), (array,), (array.type.shape,)) for array, row in loop.stacks],
    ]
