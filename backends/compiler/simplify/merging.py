"""Makes one loop of two, where the second is a derivative that reads the first one's rows in the order they are made.

A derivative in forward mode is such a loop. Once merged, it takes each row straight from the pass that computes it.
So is the gradient of `total += f(x[i])`, which may as well run forwards. Nothing need be stacked, so memory
does not grow with the number of passes.
"""

from __future__ import annotations

from collections.abc import Sequence

from tapegrad.backends.compiler.ir.ancestry import ancestry
from tapegrad.backends.compiler.ir.graph import LOOP, Equation, Graph, Operand
from tapegrad.backends.compiler.simplify.editing import Loop, alias, region
from tapegrad.backends.compiler.simplify.summing_loops import only_adds_up


def merge_loops(graph: Graph) -> Graph:
    """Gives the same graph if there is nothing to merge.

    The loops inside two that it has merged can merge in turn, once `remove_redundancy` has cleared away the aliases.
    """
    done: list[Equation] = []
    makers: dict[Operand, Equation] = {}  # the loop that gives each result of a loop
    is_changed = False
    for equation in graph.equations:
        if (regions := tuple(map(merge_loops, equation.regions))) != equation.regions:
            equation, is_changed = equation._replace(regions=regions), True
        if equation.primitive != LOOP:
            done.append(equation)
            continue
        for first in _loops_followed(Loop.of(equation), makers):
            place = next(i for i, x in enumerate(done) if x is first)
            if merged := _merged(first, done[place + 1 :], equation):
                before, equation, after = merged
                done[place:], is_changed = [*before, equation, *after], True
                break
        else:
            done.append(equation)
        makers |= dict.fromkeys(equation.results, equation)
    return region(graph.inputs, done, graph.results, graph.replaces) if is_changed else graph


def _loops_followed(loop: Loop, makers: dict[Operand, Equation]) -> list[Equation]:
    """Those whose stacks a derivative's loop scans, in their own direction. They make as many passes as it does.

    A loop that only adds up totals can go either way.
    """
    found = {}
    for array, _ in loop.scans if loop.looping.repeats else ():
        if (maker := makers.get(array)) is None or array not in dict(Loop.of(maker).stacks):
            continue
        if maker.settings[0].reverse == loop.looping.reverse or only_adds_up(loop):
            found[id(maker)] = maker
    return list(found.values())


def _merged(
    first: Equation, between: Sequence[Equation], second: Equation
) -> tuple[list[Equation], Equation, list[Equation]] | None:
    """The merged loop, with what must come before it and after it. None if the second needs the first to have ended."""
    loop, follower = Loop.of(first), Loop.of(second)
    rows = dict(loop.stacks)
    scans = [x for x in follower.scans if x.array not in rows]
    needed = [*(x.first for x in follower.carries), *(x.array for x in scans), *second.regions[0].captures]
    sources, before = ancestry(needed, between, lambda x: False)
    if not set(sources).isdisjoint(first.results):
        return None
    loop.body.append(alias(follower.position, loop.position))
    loop.body += [alias(row, rows[array]) for array, row in follower.scans if array in rows]
    loop.body += follower.body
    loop.carries += follower.carries
    loop.scans += scans
    loop.stacks += follower.stacks
    moved = set(map(id, before))
    return before, loop.equation(), [x for x in between if id(x) not in moved]
