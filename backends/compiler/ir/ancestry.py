"""Finds the equations that some variables are computed by."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from tapegrad.backends.compiler.ir.graph import Equation, Operand, Variable


def ancestry(
    wanted: Iterable[Operand], equations: Sequence[Equation], is_given: Callable[[Variable], bool]
) -> tuple[list[Variable], list[Equation]]:
    """The variables that the `wanted` ones come from, and those of the equations that lie between, in their order.

    It looks no further back than a variable that `is_given`, or that none of the equations gives.
    """
    seen = dict.fromkeys(x for x in wanted if isinstance(x, Variable))
    found, computed = [], set()
    for equation in reversed(equations):
        if any(x in seen and not is_given(x) for x in equation.results):
            found.append(equation)
            computed.update(equation.results)
            seen |= dict.fromkeys(x for x in equation.uses() if isinstance(x, Variable))
    return [x for x in seen if x not in computed], found[::-1]
