"""Recognises a carry that is only added to. The passes of a loop that has no other may run in any order."""

from __future__ import annotations

from collections.abc import Sequence

from tapegrad.backends.compiler.ir.graph import BRANCH, LOOP, Equation, Operand
from tapegrad.backends.compiler.simplify.editing import Loop


def only_adds_up(loop: Loop) -> bool:
    """Whether all its carries are totals, and no pass looks at a total so far."""
    results = [*(x.next for x in loop.carries), *(x.row for x in loop.stacks)]
    return all(_place_of_total(x.current, loop.body, results) == place for place, x in enumerate(loop.carries))


def _place_of_total(total: Operand, equations: Sequence[Equation], results: Sequence[Operand]) -> int | None:
    """The one result that is `total` with terms added, if nothing else depends on it."""
    for equation in equations:
        if total in equation.uses():
            following = None if total in results else _with_more_terms(total, equation)
            if following is None or sum(total in x.uses() for x in equations) > 1:
                return None
            total = following
    return results.index(total) if results.count(total) == 1 else None


def _with_more_terms(total: Operand, equation: Equation) -> Operand | None:
    if equation.primitive == BRANCH:
        first, second = (_place_of_total(total, x.equations, x.results) for x in equation.regions)
        return None if first is None or first != second or total in equation.inputs else equation.results[first]
    if list(equation.uses()).count(total) > 1:
        return None
    if equation.primitive == LOOP:
        loop, (body,) = Loop.of(equation), equation.regions
        for place, carry in enumerate(loop.carries):
            if carry.first is total and carry is not loop.flag:
                return carry.last if _place_of_total(carry.current, loop.body, body.results) == place else None
        return None
    is_first = equation.inputs[0] is total
    is_sum = equation.primitive == "add" or (is_first and equation.primitive in ("subtract", "add_at"))
    return equation.results[0] if is_sum and equation.results[0].type == total.type else None
