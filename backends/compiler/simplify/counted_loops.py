"""Gives a count to a `while` loop that only counts up to a number, as `for j in range(i + 1, n)` does.

Its position then has known bounds, so its indices need no checks, and several passes may share a vector.
"""

from __future__ import annotations

import numpy as np

from tapegrad.backends.arrays.dtypes import BOOL, INT64
from tapegrad.backends.compiler.ir.graph import LOOP, Constant, Count, Equation, Graph, Operand, Variable
from tapegrad.backends.compiler.simplify.dead_code import remove_dead_code
from tapegrad.backends.compiler.simplify.editing import Loop, Sources, alias, emit, rewrite, zero


def count_loops(graph: Graph) -> Graph:
    """Gives the same graph if it has no `while` loop."""
    return remove_dead_code(rewrite(graph, _counted)) if _has_while_loop(graph) else graph


def _has_while_loop(graph: Graph) -> bool:
    holders = [x for x in graph.equations if x.regions]
    return any(x.primitive == LOOP and x.settings[0].count is Count.WHILE for x in holders) or any(
        _has_while_loop(inner) for x in holders for inner in x.regions
    )


def _counted(equation: Equation, sources: Sources) -> list[Equation] | None:
    if equation.primitive != LOOP or (flag := (loop := Loop.of(equation)).flag) is None:
        return None
    first, following = _comparison(flag.first, sources), _comparison(flag.next, sources)
    if first is None or following is None:
        return None
    (limit, start), (same_limit, reached) = first, following
    counters = [x for x in loop.carries if x.next is reached and _is_number(x.first, 0)]
    if limit is not same_limit or limit.type != zero(INT64).type or not _is_number(start, 0) or not counters:
        return None
    counter, step = counters[0], sources.get(reached)
    if (
        not step
        or step.primitive != "add"
        or step.inputs[0] is not counter.current
        or not _is_number(step.inputs[1], 1)
    ):
        return None
    before: list[Equation] = []
    count, no = emit(before, "maximum", [limit, zero(INT64)]), zero(BOOL)
    loop.looping, loop.given_count = loop.looping._replace(count=Count.GIVEN), (count,)
    loop.carries = [x for x in loop.carries if x is not flag and x is not counter]
    loop.body[:0] = [Equation("invert", (no,), (flag.current,)), alias(counter.current, loop.position)]
    return [*before, loop.equation(), alias(flag.last, no), alias(counter.last, count)]


def _is_number(x: Operand, number: int) -> bool:
    return isinstance(x, Constant) and not x.type.shape and np.frombuffer(x.data, x.type.dtype)[0] == number


def _comparison(flag: Operand, sources: Sources) -> tuple[Operand, Operand] | None:
    """The greater and the smaller, if the flag says just that one number is below another."""
    source = sources.get(flag) if isinstance(flag, Variable) else None
    if source is None:
        return None
    if source.primitive == "bitwise_and":  # with "has not met a `break`", in a loop that has none
        other = sources.get(source.inputs[1])
        is_true = other is not None and other.primitive == "invert" and _is_number(other.inputs[0], 0)
        return _comparison(source.inputs[0], sources) if is_true else None
    if source.primitive not in ("greater", "less"):
        return None
    a, b = source.inputs
    return (a, b) if source.primitive == "greater" else (b, a)
