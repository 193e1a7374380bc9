"""Chooses what a loop or a branch keeps for its gradient, and what the gradient's body computes again."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tapegrad.autograd.control.body import Body
from tapegrad.autograd.control.keeping import Cost, cheapest_to_keep
from tapegrad.backends.compiler.ir.ancestry import ancestry
from tapegrad.backends.compiler.ir.costs import cycles, memory_cycles
from tapegrad.backends.compiler.ir.graph import GROWING, Equation, Variable

_LAST_RESORT = 1e12  # cycles: for keeping what a checkpoint would drop


def choose_residuals(body: Body, needed: Sequence[Any]) -> tuple[list[Variable], list[Equation]]:
    """The variables of earlier bodies to keep, and their equations to repeat, in order, that give those `needed`."""
    earlier = [x for member in body.family if member is not body for x in member.equations]
    _, equations = ancestry(needed, earlier, lambda x: False)
    costs = {x: _cost_of_keeping(body, x) for x in _varying(body, equations)}
    kept = cheapest_to_keep(needed, equations, costs, lambda x: _cost_of_repeating(body, x), body.draft)
    sources, equations = ancestry(needed, equations, kept.__contains__)
    return [x for x in sources if body.owns(x) and x is not body.draft.homes[x].position], equations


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


def _cost_of_repeating(body: Body, equation: Equation) -> Cost:
    imported = [x for x in equation.uses() if _is_costly_import(body, x)]
    if equation.primitive != "asarray" or not imported:
        return lambda: cycles(equation)
    count = _passes(body)
    return lambda: memory_cycles(imported[0].type) / count


def _passes(body: Body) -> int:
    assert body.earlier is not None
    count = body.earlier.equation.settings[0].count if body.position else 1
    return max(count, 1) if isinstance(count, int) else 10


def _cost_of_keeping(body: Body, x: Variable) -> Cost:
    home, source = body.draft.homes[x], body.draft.sources.get(x)
    if x in home.kept or x is home.position:
        return lambda: 0
    if GROWING in x.type.shape or not _precedes(home, body) or (source and source.primitive == "asarray"):
        return lambda: math.inf
    penalty = _LAST_RESORT * (id(source) in home.recomputed)
    return lambda: memory_cycles(x.type) + penalty


def _precedes(first: Body, body: Body | None) -> bool:
    """Whether a body is the gradient of the first, at some remove. Two gradients of one body may share only work."""
    while body is not None and body is not first:
        body = body.earlier
    return body is not None
