"""Groups nodes that can share one loop, so that values pass between them in registers."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.arrays.namespace import REDUCTIONS
from tapegrad.backends.compiler.ir.lengths import same_shape
from tapegrad.backends.compiler.ir.nodes import (
    ELEMENTWISE,
    FUSIBLE,
    OVERWRITES,
    SOURCES,
    UPDATES,
    Node,
    NodeGraph,
    Read,
    Strided,
)
from tapegrad.backends.compiler.passes.overwriting import clashes, overwriters, state_overwriters
from tapegrad.backends.compiler.passes.transposed_reads import UNFUSED

LARGEST_GROUP = 96  # nodes: LLVM's time grows faster than a function's length


class Group(NamedTuple):
    """Nodes in topological order, and the shape of the loops that compute them."""

    nodes: list[Node]
    shape: Shape


class _Rank(NamedTuple):
    """Which loop a node runs in. Loops of greater rank run earlier."""

    depth: int
    stands_alone: bool  # as a product does. What it reads is not fused into a sum, for which it would have to wait
    ndim: int
    shape: Shape
    reduced: tuple[int, ...]
    owner: int  # keeps apart nodes that cannot share a loop with their like


def _is_same(a: _Rank, b: _Rank) -> bool:
    return a.owner == b.owner and a == b


def loop_shape(node: Node) -> Shape:
    return node.inputs[0].shape if node.op in REDUCTIONS else node.inputs[1].shape if node.op in UPDATES else node.shape


def is_aligned(reader: Node, place: int, view: Strided) -> bool:
    """Whether `reader` needs just the element of this input that one loop over both has in hand."""
    return (
        view.node.op in ELEMENTWISE
        and view.node.detail is not UNFUSED
        and reader.op in FUSIBLE
        and not (place == 0 and (reader.op == "gather" or reader.op in UPDATES))
        and view.is_whole
    )


def _runs_over(node: Node, shape: Shape) -> bool:
    """Whether an elementwise node can be computed in loops of another shape."""
    return same_shape(node.shape, shape) or all(view.reshape(shape) for view in node.inputs)


def fuse(graph: NodeGraph) -> list[Group]:
    """The computed nodes, in groups. Results and claims are in none, since they go with another node's kernel.

    Every node runs as late as it can: in the loop of its earliest reader if the two are aligned,
    and just before that loop otherwise. An update that overwrites one of its inputs counts as a reader.
    Data only flows to lower ranks, so groups form no cycle.
    """
    nodes = [node for node in graph.nodes() if node.op not in SOURCES]
    readers: dict[Node, list[tuple[Node, bool]]] = defaultdict(list)
    ranks: dict[Node, _Rank] = {}
    leaders, overwriter = {node: node for node in nodes}, overwriters(nodes) | state_overwriters(graph)

    def leader(node: Node) -> Node:
        while leaders[node] is not node:
            leaders[node] = leaders[leaders[node]]
            node = leaders[node]
        return node

    for node in reversed(nodes):
        if node.op == "result":  # the kernel of its input writes it
            readers[node.inputs[0].node] += readers[node]
            continue
        for place, view in enumerate(node.inputs):
            if (update := overwriter.get(view.node, node)).number > node.number:
                feeds = any(_is_same(ranks[reader], ranks[update]) for reader, _ in readers[node])
                readers[node].append((update, feeds and not clashes(Read(view, node, place), update)))
        depth = max((ranks[reader].depth for reader, _ in readers[node]), default=-1)
        deepest = [(reader, aligned) for reader, aligned in readers[node] if ranks[reader].depth == depth]
        first = max(ranks[reader] for reader, _ in deepest) if any(aligned for _, aligned in deepest) else None
        earliest = [(reader, aligned) for reader, aligned in deepest if ranks[reader] == first]
        if first and all(aligned for _, aligned in earliest) and _runs_over(node, first.shape):
            ranks[node] = first
            for reader, _ in earliest:
                leaders[leader(reader)] = node
        else:
            ranks[node] = _Rank(
                depth + 1,
                node.op not in FUSIBLE,
                len(shape := loop_shape(node)),
                shape,
                node.detail if node.op in REDUCTIONS else (),
                node.number if node.op in OVERWRITES else 0,
            )
        for place, view in enumerate(node.inputs):
            readers[view.node].append((node, is_aligned(node, place, view)))

    groups = defaultdict(list)
    for node in nodes:
        if node.op not in ("result", "claim"):
            groups[leader(node)].append(node)
    pieces = (group[i : i + LARGEST_GROUP] for group in groups.values() for i in range(0, len(group), LARGEST_GROUP))
    return [Group(piece, ranks[piece[0]].shape) for piece in pieces]
