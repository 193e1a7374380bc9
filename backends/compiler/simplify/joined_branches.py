"""Makes one branch of two in a row that are sure to go the same way.

A `return`, `break` or `continue` inside an `if` gives such a pair: the first branch sets a flag, and the second skips
the rest of the block if the flag is set.
"""

from __future__ import annotations

from tapegrad.backends.arrays.dtypes import BOOL
from tapegrad.backends.compiler.ir.graph import BRANCH, Constant, Equation, Graph, Operand, Type
from tapegrad.backends.compiler.simplify.editing import region


def merge_branches(graph: Graph) -> Graph:
    return _merged(graph, {})


def _merged(graph: Graph, same: dict[Operand, Operand]) -> Graph:
    """On the way, it reads each variable that is in `same` as its counterpart."""
    done: list[Equation] = []
    for equation in graph.equations:
        equation = equation._replace(
            inputs=tuple([same.get(x, x) for x in equation.inputs]),
            regions=tuple([_merged(x, same) for x in equation.regions]),
        )
        done.append(equation)
        if len(done) > 1 and done[-2].primitive == equation.primitive == BRANCH and (both := _as_one(*done[-2:])):
            done[-2:] = [both]
    return region(graph.inputs, done, [same.get(x, x) for x in graph.results], graph.replaces)


def _as_one(first: Equation, second: Equation) -> Equation | None:
    sides = []
    for truth, side in zip((True, False), first.regions):
        same: dict[Operand, Operand] = dict(zip(first.results, side.results))
        condition = same.get(second.inputs[0], second.inputs[0])
        if isinstance(condition, Constant) and condition.type == Type((), BOOL):
            truth = any(condition.data)
        elif condition is not first.inputs[0]:
            return None
        sides.append((side, second.regions[0 if truth else 1], same))
    if sides[0][1] is sides[1][1]:  # A region belongs to one equation, so it cannot go to both sides.
        return None
    regions = []
    for side, sequel, same in sides:
        rest = _merged(sequel, same)
        regions.append(region((), [*side.equations, *rest.equations], [*side.results, *rest.results]))
    return Equation(BRANCH, first.inputs, (*first.results, *second.results), (), tuple(regions))
