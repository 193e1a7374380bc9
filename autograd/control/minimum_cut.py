"""The cheapest set of edges that parts one node of a directed graph from another.

SciPy has this too, but takes longer to import than a small loop takes to compile.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

Capacities = dict[Hashable, dict[Hashable, float]]
"""For each node, the capacity of its edge to each other node."""


def near_side(capacities: Capacities, start: Hashable, end: Hashable) -> set[Hashable]:
    """The nodes on the side of `start`, as few as can be. Some cut must have a finite capacity.

    It sends flow along the shortest paths that have room, until there is none. The full edges are then the cut.
    """
    room: defaultdict[Hashable, dict[Hashable, float]] = defaultdict(dict)
    for a, edges in capacities.items():
        for b, capacity in edges.items():
            room[a][b] = capacity
            room[b].setdefault(a, 0)
    while True:
        came_from, queue = {start: start}, [start]
        for a in queue:
            for b, spare in room[a].items():
                if spare > 0 and b not in came_from and b != end:
                    came_from[b] = a
                    queue.append(b)
        lasts = [a for a in queue if room[a].get(end, 0) > 0]
        if not lasts:
            return set(queue)
        for last in lasts:
            path = [(last, end)]
            while path[-1][0] != start:
                path.append((came_from[path[-1][0]], path[-1][0]))
            flow = min(room[a][b] for a, b in path)
            for a, b in path:
                room[a][b] -= flow
                room[b][a] += flow
