"""Has Graphviz lay out each group, with the groups inside it closed.

The page makes room for an open group by stretching the layout around it. So any may be open, with no Graphviz there.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tapegrad.autograd.display.explorer.grouping import Group, Member, Outline, shared_start
from tapegrad.autograd.display.picture import lay_out
from tapegrad.autograd.display.reading import Reading, Value

_MOST_PORTS = 6
_POINTS = 72  # in an inch. The page takes a point for a pixel
AGAIN = -1
"""In place of an operand's place, for the arrow from the end of a loop's body to its carry."""


@dataclass(eq=False)
class Port:
    """Stands inside a group for values that come from outside it."""

    values: list[Value]


Edge = tuple[Member | Port, Member, int | None]
"""From where to where. Between single values it has the operand's place, so that x × x has two."""


class Layout(NamedTuple):
    size: list[int]
    centres: list[list[int]]
    curves: list[list[list[int]]]


class Wiring:
    """The `ports` and the `edges` of each group."""

    def __init__(self, reading: Reading, outline: Outline) -> None:
        self._homes = outline.homes
        self._entering: dict[Group, dict[Value, list[tuple[Member, int]]]] = defaultdict(lambda: defaultdict(list))
        self.ports: dict[Group, list[Port]] = defaultdict(list)
        self.edges: dict[Group, dict[Edge, None]] = defaultdict(dict)
        for entry in reading.around:
            for i, x in reading.operands[entry]:
                self._connect(x, entry, i)
        for carry, end in reading.insides.carried.items():
            self._connect(end, carry, AGAIN)
        for group, uses in self._entering.items():
            self.ports[group] = [Port([x]) for x in uses] if len(uses) <= _MOST_PORTS else [Port(list(uses))]
            for port in self.ports[group]:
                for target, i in (use for x in port.values for use in uses[x]):
                    self._add(group, port, target, i)

    def _connect(self, x: Value, use: Value, i: int) -> None:
        start, end = (*self._homes[x], x), (*self._homes[use], use)
        depth = len(shared := shared_start([self._homes[x], self._homes[use]]))
        self._add(shared[-1], start[depth], end[depth], i)
        for group, inner in zip(self._homes[use][depth:], end[depth + 1 :]):
            self._entering[group][x].append((inner, i))

    def _add(self, group: Group, source: Member | Port, target: Member, i: int) -> None:
        is_bundle = Group in (type(source), type(target)) or (isinstance(source, Port) and len(source.values) > 1)
        self.edges[group][source, target, None if is_bundle and i != AGAIN else i] = None


def dot_source(sizes: Sequence[tuple[int, int]], edges: Sequence[tuple[int, int, bool]]) -> str:
    """Each edge says whether it goes back. There is no text, so like groups have the same source."""
    lines = ['digraph { nodesep=0.25; ranksep=0.42; node [shape=box, fixedsize=true, label=""]; edge [dir=none]']
    lines += [f"{i} [width={width / _POINTS}, height={height / _POINTS}]" for i, (width, height) in enumerate(sizes)]
    lines += [f"{a} -> {b} [id={i}, constraint={not is_back}]" for i, (a, b, is_back) in enumerate(edges)]
    return "\n".join([*lines, "}"])


def layout_of(source: str) -> Layout:
    graph = json.loads(lay_out(source, "dot", "json0"))
    _, _, width, height = map(float, graph["bb"].split(","))

    def point(text: str) -> list[int]:
        x, y = map(float, text.split(","))
        return [round(x), round(height - y)]

    edges = sorted(graph.get("edges", []), key=lambda edge: int(edge["id"]))
    curves = [list(map(point, edge["pos"].split())) for edge in edges]
    return Layout([round(width), round(height)], [point(node["pos"]) for node in graph["objects"]], curves)
