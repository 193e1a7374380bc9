"""Chooses what a loop or a branch keeps for its gradient, and what the gradient computes again.

The gradient's body reads some of the first body's variables. To keep one costs a write and a read of memory in every
pass. To compute it again costs its equation, and needs that equation's inputs in turn. The cheapest mixture is a
minimum cut of the body's graph, between the carries and the variables that are read.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from tapegrad.autograd.control.body import Body
from tapegrad.autograd.control.minimum_cut import Capacities, near_side
from tapegrad.backends.compiler.ir.costs import cycles, memory_cycles
from tapegrad.backends.compiler.ir.graph import GROWING, Equation, Variable

_START, _END = "start", "end"
_LAST_RESORT = 1e12  # cycles: for keeping what a checkpoint would drop


def choose_residuals(body: Body, needed: Sequence[Any]) -> tuple[list[Variable], list[Equation]]:
    """The variables of earlier bodies to keep, and their equations to repeat, in order, that give those `needed`."""
    _, equations = _ancestry(body, needed, set())
    varying = _varying(body, equations)
    capacities: Capacities = {_START: {}}

    def edge(a: Hashable, b: Hashable, capacity: float) -> None:
        capacities.setdefault(a, {})[b] = capacity

    for x in needed:
        if x in varying:
            edge(x, _END, math.inf)
    for equation in equations:
        if equation.results and equation.results[0] in varying:
            edge(_START, id(equation), _cost_of_repeating(body, equation))
            for x in equation.uses():
                if x in varying:
                    edge(x, id(equation), math.inf)
    sources = body.draft.sources
    for x in varying:
        edge(id(sources[x]) if x in sources else _START, x, _cost_of_keeping(body, x))

    before = near_side(capacities, _START, _END)
    kept = {x for x in varying if x not in before and (x not in sources or id(sources[x]) in before)}
    return _ancestry(body, needed, kept)


def _ancestry(body: Body, needed: Iterable[Any], kept: set[Variable]) -> tuple[list[Variable], list[Equation]]:
    """The inputs and the `kept` variables that these come from, and the equations in between."""
    sources, positions = body.draft.sources, {x.position for x in body.family}
    seen, pending = dict.fromkeys(needed), list(needed)
    ends, found = [], set()
    while pending:
        x = pending.pop()
        if x in kept or x not in sources:
            ends += [x] * (x not in positions)
        elif id(sources[x]) not in found:
            found.add(id(sources[x]))
            fresh = dict.fromkeys(y for y in sources[x].uses() if body.owns(y) and y not in seen)
            seen |= fresh
            pending += fresh
    return ends, [x for member in body.family for x in member.equations if id(x) in found]


def _varying(body: Body, equations: Sequence[Equation]) -> dict[Any, None]:
    """The variables that differ from pass to pass. The others are computed again, once, ahead of the loop."""
    sources = body.draft.sources
    varying: dict[Any, None] = {}
    for member in body.family:
        if member.region is not None:
            varying |= {x: None for x in member.region.inputs if x not in sources}
    for equation in equations:
        if body.position is None or any(x in varying or _is_costly_import(body, x) for x in equation.uses()):
            varying |= dict.fromkeys(equation.results)
    return varying


def _is_costly_import(body: Body, x: Any) -> bool:
    """Whether a variable from outside is made in a body around this one, which would then have to keep it."""
    homes, sources = body.draft.homes, body.draft.sources
    if body.owns(x):
        return False
    while x in sources and sources[x].primitive == "asarray":
        (x,) = sources[x].inputs
    return x in homes


def _cost_of_repeating(body: Body, equation: Equation) -> float:
    imported = [x for x in equation.uses() if _is_costly_import(body, x)]
    if equation.primitive != "asarray" or not imported:
        return cycles(equation)
    count = _passes(body)
    return memory_cycles(imported[0].type) / count


def _passes(body: Body) -> int:
    assert body.earlier is not None
    count = body.earlier.equation.settings[0].count if body.position else 1
    return max(count, 1) if isinstance(count, int) else 10


def _cost_of_keeping(body: Body, x: Variable) -> float:
    home, source = body.draft.homes[x], body.draft.sources.get(x)
    if x in home.kept or x is home.position:
        return 0
    if GROWING in x.type.shape or not _precedes(home, body) or (source and source.primitive == "asarray"):
        return math.inf
    return memory_cycles(x.type) + _LAST_RESORT * (id(source) in home.recomputed)


def _precedes(first: Body, body: Body | None) -> bool:
    """Whether a body is the gradient of the first, at some remove. Two gradients of one body may share only work."""
    while body is not None and body is not first:
        body = body.earlier
    return body is not None
