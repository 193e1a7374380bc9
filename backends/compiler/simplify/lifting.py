"""Multiplies all the rows of a scanned array by a matrix before the loop, in one product."""

from __future__ import annotations

from tapegrad.backends.compiler.ir.graph import Equation, Graph
from tapegrad.backends.compiler.simplify.editing import Rows
from tapegrad.backends.compiler.simplify.whole_arrays import Mover, move_in_each_loop


def lift_products(graph: Graph) -> Graph:
    return move_in_each_loop(graph, _lift)


def _lift(mover: Mover) -> list[Equation]:
    loop, scanned = mover.loop, {x.row for x in mover.loop.scans}
    body, loop.body = loop.body, []
    for equation in body:
        rows = mover.thin_factor(equation)
        if rows and mover.unviewed(rows)[0] in scanned and mover.afford(*equation.results):
            loop.scans.append(Rows(mover.whole_product(equation), *equation.results))
        else:
            loop.body.append(equation)
    return [*mover.equations, loop.equation()]
