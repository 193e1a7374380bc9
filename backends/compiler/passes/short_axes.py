"""Writes out a short last axis, such as the three coordinates of a point, as one array for each position along it.

In `((x[:, None] - x[None]) ** 2).sum(-1)`, a loop over the coordinates would leave lanes of each vector empty, and the
sum would end the kernel. As `dx * dx + dy * dy + dz * dz` it is elementwise, and fuses with all that follows.
"""

from __future__ import annotations

import functools
from collections import defaultdict

from tapegrad.backends.arrays.namespace import REDUCTIONS
from tapegrad.backends.compiler.ir.lengths import same_shape, surely_divides
from tapegrad.backends.compiler.ir.nodes import ELEMENTWISE, UPDATES, Node, NodeGraph, Strided, strides_for
from tapegrad.backends.compiler.passes.fusion import is_aligned, loop_shape
from tapegrad.backends.compiler.passes.recomputing import is_outer
from tapegrad.backends.compiler.passes.rewriting import rewrite, with_inputs

_LONGEST_OF_PAIRS, _LONGEST_OF_ROWS = 16, 4  # A longer row of a table is better read as a vector.
_FEWEST_POINTS = 64  # along the other axes
_MOST_PIECES = 192  # nodes that one family may become


def unroll_short_axes(graph: NodeGraph) -> NodeGraph:
    chosen = _worth_unrolling(graph.nodes())
    return rewrite(graph, _Unroller(chosen).rule) if chosen else graph


def _longest(node: Node) -> int:
    """How long a last axis repays unrolling, if the node pairs the rows of two arrays or picks rows. Otherwise 0."""
    if node.op == "gather" and len(node.shape) > 1:
        source, offsets = node.inputs
        return _LONGEST_OF_ROWS if source.strides[-1] and not offsets.strides[-1] else 0
    is_pairing = len(node.shape) > 2 and node.dtype.kind == "f" and is_outer(node)
    return _LONGEST_OF_PAIRS if is_pairing and sum(bool(x.strides[-1]) for x in node.inputs) > 1 else 0


def _ends_with_a_reduced_axis(node: Node) -> bool:
    return node.op in REDUCTIONS and len(loop_shape(node)) - 1 in node.detail


def _worth_unrolling(nodes: list[Node]) -> set[Node]:
    """The nodes of each *family* that starts from pairs or picked rows, and is reduced along its short axis.

    A family is all the nodes that pass whole arrays of one shape to each other.
    """
    seeds = {node: longest for node in nodes if (longest := _longest(node))}
    if not seeds:
        return set()
    relatives = defaultdict(list)
    for node in nodes:
        if node.op == "set" and len(node.inputs) > 2:
            continue  # Which of two writes to an element comes last must not change.
        for place, view in enumerate(node.inputs):
            if len(view.shape) > 1 and is_aligned(node, place, view) and same_shape(view.shape, view.node.shape):
                relatives[node].append(view.node)
                relatives[view.node].append(node)
    chosen: set[Node] = set()
    seen: set[Node] = set()
    for seed in sorted(seeds, key=seeds.__getitem__, reverse=True):
        if seed in seen:
            continue
        family, pending = {seed}, [seed]
        while pending:
            node = pending.pop()
            pending += (fresh := set(relatives[node]) - family)
            family |= fresh
        seen |= family
        length = seed.shape[-1]
        is_short = any(map(_ends_with_a_reduced_axis, family)) and length <= seeds[seed]
        if is_short and length * len(family) <= _MOST_PIECES and seed.size >= _FEWEST_POINTS * length:
            chosen |= family
    return chosen


class _Unroller:
    """Each node that keeps the axis is made as *pieces*, and then put together. That is dropped if nobody reads it."""

    def __init__(self, chosen: set[Node]) -> None:
        self._chosen = chosen
        self._pieces: dict[Node, list[Node]] = {}
        self._copies: dict[Strided, Node] = {}

    def rule(self, node: Node, inputs: list[Strided]) -> Node:
        is_kept_whole = node.op not in ELEMENTWISE or node.op == "gather"
        if node not in self._chosen:
            return with_inputs(node, [*inputs[:is_kept_whole], *map(self._from_piece, inputs[is_kept_whole:])])
        *shape, length = loop_shape(node)
        positions = range(length)
        if node.op in UPDATES:
            (strides, offset), (base, *operands) = node.detail, inputs
            for i in positions:
                place = strides[:-1], offset + i * strides[-1]
                base = Node(node.op, (base, *[self._at(x, i) for x in operands]), node.shape, node.dtype, place).view
            return base.node
        if _ends_with_a_reduced_axis(node):
            total = functools.reduce(
                lambda a, b: Node(REDUCTIONS[node.op], (a, b), tuple(shape), node.dtype).view,
                [self._at(inputs[0], i) for i in positions],
            )
            others = node.detail[:-1]
            return Node(node.op, (total,), node.shape, node.dtype, others) if others else total.node
        pieces = []
        for i in positions:
            operands = [self._at(x, i) for x in inputs]
            if node.op == "gather":
                operands[0] = _slice(inputs[0], i)
            pieces.append(Node(node.op, tuple(operands), node.shape[:-1], node.dtype, node.detail))
        whole = Node("empty", (), node.shape, node.dtype)
        for i, piece in enumerate(pieces):
            whole = Node("set", (whole.view, piece.view), node.shape, node.dtype, (strides_for(node.shape)[:-1], i))
        self._pieces[whole] = pieces
        return whole

    def _from_piece(self, view: Strided) -> Strided:
        """The same elements, from the one piece that has them all if there is one."""
        pieces = self._pieces.get(view.node)
        if not pieces or type(view.offset) is not int or not all(surely_divides(len(pieces), x) for x in view.strides):
            return view
        start, i = divmod(view.offset, len(pieces))
        return Strided(pieces[i], view.shape, tuple([x // len(pieces) for x in view.strides]), start)

    def _at(self, view: Strided, i: int) -> Strided:
        """Position i of the last axis. Elements that are far apart, and are read many times, are copied together."""
        view = self._from_piece(_slice(view, i))
        axes = view.moving_axes
        if view.strides[-1] in (0, 1) or len(axes) == len(view.shape):
            return view
        once = view.pick(axes)
        if once not in self._copies:
            self._copies[once] = Node("copy", (once,), once.shape, view.dtype)
        return self._copies[once].view.placed(axes, view.shape)


def _slice(view: Strided, i: int) -> Strided:
    return Strided(view.node, view.shape[:-1], view.strides[:-1], view.offset + i * view.strides[-1])
