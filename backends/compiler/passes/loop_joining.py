"""Joins the loop that makes a large array with all the loops that read it, so that the array is never stored.

`fusion.py` puts a node in the loop of one reader. But the forces between pairs of atoms are summed along rows and also
along columns. One loop can do both, if it adds each term to its column's total in memory.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.arrays.namespace import REDUCTIONS
from tapegrad.backends.compiler.ir.kernels import Step, total_dtype
from tapegrad.backends.compiler.ir.lengths import same_shape, surely_divides
from tapegrad.backends.compiler.ir.nodes import (
    ELEMENTWISE,
    FUSIBLE,
    UPDATES,
    Node,
    NodeGraph,
    Read,
    Strided,
    dense_strides,
)
from tapegrad.backends.compiler.passes.fusion import Group, is_aligned
from tapegrad.backends.compiler.passes.overwriting import overwriters, state_overwriters
from tapegrad.backends.compiler.passes.rewriting import rewrite, with_inputs

_FEWEST_POINTS = 64  # of a loop whose reductions differ. A smaller one does better to keep all totals in registers.
_MOST_NODES = 256


def join_loops(graph: NodeGraph, groups: list[Group]) -> tuple[NodeGraph, list[Group]]:
    """The groups after joining, and the graph that they now belong to."""
    homes = {node: place for place, group in enumerate(groups) if group.shape for node in group.nodes}
    reads = graph.reads(node for node in homes if node.op in ELEMENTWISE)
    stored = [
        [node, *(x.reader for x in each if x.reader)]
        for node, each in reads.items()
        if any(x.reader and homes.get(x.reader) != homes[node] for x in each) and all(map(_can_share_a_loop, each))
    ]
    siblings = _siblings(groups) if graph.is_region else []
    if not stored and not siblings:
        return graph, groups
    joiner = _Joiner(graph, groups)
    for nodes in [*sorted(stored, key=lambda nodes: -nodes[0].number), *siblings]:
        joiner.try_to_join(nodes)
    return _with_one_kind_of_reduction(graph, joiner.groups())


def _siblings(groups: list[Group]) -> list[list[Node]]:
    """Pairs of nodes from elementwise groups that read the same array. In a loop's body, such kernels are short."""
    pairs, latest = [], dict[Strided, Node]()
    for nodes, shape in groups:
        if shape and all(node.op in ELEMENTWISE for node in nodes):
            views = dict.fromkeys(x for node in nodes for x in node.inputs if all(x.strides))
            pairs += [[other, nodes[0]] for other in dict.fromkeys(latest[x] for x in views if x in latest)]
            latest |= dict.fromkeys(views, nodes[0])
    return pairs


def _can_share_a_loop(read: Read) -> bool:
    return read.reader is not None and is_aligned(read.reader, read.place, read.view)


class _Loop:
    """A group, or a node that is in none. Its `level` is above that of each loop that must run before it."""

    def __init__(self, group: Group) -> None:
        self.nodes, self.shape = group
        self.before: set[_Loop] = set()
        self.after: set[_Loop] = set()
        self.level = 0


class _Joiner:
    def __init__(self, graph: NodeGraph, groups: list[Group]) -> None:
        nodes = [node for node in graph.nodes() if node.inputs]
        self._overwriter = overwriters(nodes)
        self._home = {node: loop for loop in map(_Loop, groups) for node in loop.nodes}
        self._home |= {node: _Loop(Group([node], ())) for node in nodes if node not in self._home}
        for node in nodes:
            for x in node.inputs:
                self._order(self._home.get(x.node), self._home[node])
                if x.node in self._overwriter:
                    self._order(self._home[node], self._home[self._overwriter[x.node]])
        self._overwriter |= state_overwriters(graph)  # These need no order, since the schedule can keep the copy.
        waits = {loop: len(loop.before) for loop in self._home.values()}
        ready = [loop for loop, count in waits.items() if not count]
        for loop in ready:
            for later in loop.after:
                later.level, waits[later] = max(later.level, loop.level + 1), waits[later] - 1
                ready += [later] * (not waits[later])

    @staticmethod
    def _order(first: _Loop | None, second: _Loop) -> None:
        if first and first is not second:
            first.after.add(second)
            second.before.add(first)

    def groups(self) -> list[Group]:
        loops = dict.fromkeys(self._home.values())
        return [Group(x.nodes, x.shape) for x in loops if x.nodes[0].op not in ("result", "claim")]

    def try_to_join(self, nodes: list[Node]) -> None:
        """Makes one loop of those of the nodes and of all that must run between them, if that can be done."""
        ends, shape = {self._home[node] for node in nodes}, self._home[nodes[0]].shape
        if len(ends) == 1 or (loops := _with_all_between(ends)) is None:
            return
        members = sorted((node for loop in loops for node in loop.nodes), key=lambda node: node.number)
        is_possible = len(members) <= _MOST_NODES and self._can_be_one(members)
        if not is_possible or not all(same_shape(x.shape, shape) for x in loops):
            return
        kinds = {x.detail for x in members if x.op in REDUCTIONS}
        if len(kinds) > 1 and math.prod(shape) < _FEWEST_POINTS:
            return
        goes_down_columns = kinds and all(axes[-1] < len(shape) - 1 for axes in kinds)
        if goes_down_columns and not all(any(x.op in REDUCTIONS for x in loop.nodes) for loop in loops):
            return  # A loop that stores whole rows would then jump about in memory.
        joined = _Loop(Group(members, shape))
        self._home |= dict.fromkeys(members, joined)
        for loop in loops:
            for earlier in loop.before - loops:
                earlier.after.remove(loop)
                self._order(earlier, joined)
            for later in loop.after - loops:
                later.before.remove(loop)
                self._order(joined, later)
        joined.level, raised = max((x.level + 1 for x in joined.before), default=0), [joined]
        for loop in raised:
            for later in loop.after:
                if later.level <= loop.level:
                    later.level = loop.level + 1
                    raised.append(later)

    def _can_be_one(self, members: list[Node]) -> bool:
        inside = set(members)
        chains: dict[Node, list[Node]] = {}  # for each update, those so far that write to its array
        for node in members:
            if node.op not in FUSIBLE:
                return False
            for place, view in enumerate(node.inputs):
                if place == 0 and node.op in UPDATES:
                    earlier = chains.get(view.node, [])
                    chains[node] = [*earlier, node]
                    if (view.node in inside and not earlier) or not all(_are_independent(x, node) for x in earlier):
                        return False
                elif self._overwriter.get(view.node) in inside or (
                    view.node in inside and not is_aligned(node, place, view)
                ):
                    return False
        axes = _axes_in_registers(members)
        return all(
            set(axes) <= set(x.detail) or (x.op == "sum" and axes[-1] not in x.detail)
            for x in members
            if x.op in REDUCTIONS
        )


def _with_all_between(ends: set[_Loop]) -> set[_Loop] | None:
    """These loops, and those on a path from one to another. None if there are too many to look through."""
    top = max(loop.level for loop in ends)
    later, pending = set(ends), list(ends)
    while pending:
        pending += (fresh := {x for x in pending.pop().after if x.level < top} - later)
        later |= fresh
        if len(later) > _MOST_NODES:
            return None
    between, pending = set(ends), list(ends)
    while pending:
        pending += (fresh := (pending.pop().before & later) - between)
        between |= fresh
    return between


def _are_independent(first: Node, second: Node) -> bool:
    """Whether two updates of one array may take turns at each point, however the points are shared among threads."""
    (strides, offset), (others, other) = first.detail, second.detail
    if len(first.inputs) != len(second.inputs) or strides != others or not same_shape(first.shape, second.shape):
        return False
    if len(first.inputs) > 2:
        return first.op == second.op == "add_to" and (offset == other or not any(strides))
    return 0 < abs(offset - other) < strides[-1] and all(surely_divides(strides[-1], x) for x in strides)


def _axes_in_registers(nodes: Iterable[Node]) -> Shape:
    """The axes of the reduction that goes innermost, and over the fewest axes."""
    kinds = [node.detail for node in nodes if node.op in REDUCTIONS]
    return max(kinds, key=lambda axes: (axes[-1], -len(axes), axes), default=())


def _with_one_kind_of_reduction(graph: NodeGraph, groups: list[Group]) -> tuple[NodeGraph, list[Group]]:
    """A kernel reduces one set of axes. A reduction over more takes two steps, and any other becomes an `add_to`."""
    axes = [_axes_in_registers(group.nodes) for group in groups]
    places = {node: place for place, group in enumerate(groups) for node in group.nodes}
    misfits = {node for node, place in places.items() if node.op in REDUCTIONS and node.detail != axes[place]}
    if not misfits:
        return graph, groups
    members: dict[int, list[Node]] = defaultdict(list)
    further: list[Group] = []

    def inside(node: Node, new: Node) -> Node:
        members[places[node]].append(new)
        return new

    def alone(new: Node) -> Node:
        further.append(Group([new], new.inputs[0].shape))
        return new

    def in_two_steps(node: Node, terms: Strided, first: Shape) -> Node:
        kept = [axis for axis in range(len(terms.shape)) if axis not in first]
        partial = inside(node, Node(node.op, (terms,), terms.pick(kept).shape, node.dtype, first))
        rest = tuple([place for place, axis in enumerate(kept) if axis in node.detail])
        return alone(Node(node.op, (partial.view,), node.shape, node.dtype, rest))

    def in_memory(node: Node, terms: Strided) -> Node:
        dtype = total_dtype(Step("sum", node.dtype), math.prod(terms.pick(node.detail).shape))
        zero = Node("constant", (), (1,), dtype, np.zeros(1, dtype)).view.pick(())
        zeros = alone(Node("copy", (zero.broadcast(node.shape),), node.shape, dtype))
        if dtype != node.dtype:
            terms = inside(node, Node("cast", (terms,), terms.shape, dtype)).view
        strides = dense_strides(tuple([1 if axis in node.detail else n for axis, n in enumerate(terms.shape)]))
        totals = inside(node, Node("add_to", (zeros.view, terms), node.shape, dtype, (strides, 0)))
        return totals if dtype == node.dtype else alone(Node("cast", (totals.view,), node.shape, node.dtype))

    def rule(node: Node, inputs: list[Strided]) -> Node:
        if node not in misfits:
            return inside(node, with_inputs(node, inputs)) if node in places else with_inputs(node, inputs)
        first = axes[places[node]]
        return in_two_steps(node, inputs[0], first) if set(first) < set(node.detail) else in_memory(node, inputs[0])

    graph = rewrite(graph, rule)
    return graph, [*(Group(nodes, groups[place].shape) for place, nodes in members.items()), *further]
