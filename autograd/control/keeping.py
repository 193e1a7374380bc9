"""Weighs keeping a value for the backward pass against computing it again.

To keep a variable costs a write and a read of memory. To compute it again costs its equation, and needs that
equation's inputs in turn. The cheapest mixture is a minimum cut of the graph, between its inputs and what is needed.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from tapegrad.backends.compiler.ir.draft import Draft
from tapegrad.backends.compiler.ir.graph import Equation, Operand

_START, _END = "start", "end"

Cost = Callable[[], float]
"""It gives cycles. It is a function, since the lengths in a trace may take other values later."""


def cheapest_to_keep(
    needed: Iterable[Operand],
    equations: Sequence[Equation],
    keeping: Mapping[Operand, Cost],
    repeating: Callable[[Equation], Cost],
    draft: Draft,
) -> set[Operand]:
    """The variables to keep. `keeping` has the cost of each, and one that it lacks can be had for nothing."""
    steps = [(x, repeating(x)) for x in equations if any(result in keeping for result in x.results)]
    return draft.settled(functools.partial(_cut, list(needed), steps, keeping))


def _cut(needed: list[Operand], steps: list[tuple[Equation, Cost]], keeping: Mapping[Operand, Cost]) -> set[Operand]:
    room: defaultdict[Hashable, dict[Hashable, float]] = defaultdict(dict)

    def edge(a: Hashable, b: Hashable, capacity: float) -> None:
        room[a][b], room[b][a] = capacity, 0

    sources: dict[Operand, Hashable] = {}
    for equation, cost in steps:
        sources |= dict.fromkeys(equation.results, id(equation))
        edge(_START, id(equation), cost())
        for x in filter(keeping.__contains__, equation.uses()):
            edge(x, id(equation), math.inf)
    for x, cost in keeping.items():
        edge(sources.get(x, _START), x, cost())
    for x in filter(keeping.__contains__, needed):
        edge(x, _END, math.inf)
    before = _near_side(room)
    return {x for x in keeping if x not in before and sources.get(x, _START) in before}


def _near_side(room: defaultdict[Hashable, dict[Hashable, float]]) -> set[Hashable]:
    """The nodes on the start's side of a minimum cut, as few as can be. Some cut must have a finite capacity.

    It sends flow along the shortest paths that have room, until there is none. The full edges are then the cut. SciPy
    can do this too, but takes longer to import than a small loop takes to compile.
    """
    while True:
        came_from: dict[Hashable, Hashable] = {_START: _START}
        queue: list[Hashable] = [_START]
        for a in queue:
            for b, spare in room[a].items():
                if spare > 0 and b not in came_from and b != _END:
                    came_from[b] = a
                    queue.append(b)
        lasts = [a for a in queue if room[a].get(_END, 0) > 0]
        if not lasts:
            return set(queue)
        for last in lasts:
            path: list[tuple[Hashable, Hashable]] = [(last, _END)]
            while path[-1][0] != _START:
                path.append((came_from[path[-1][0]], path[-1][0]))
            flow = min(room[a][b] for a, b in path)
            for a, b in path:
                room[a][b] -= flow
                room[b][a] += flow
