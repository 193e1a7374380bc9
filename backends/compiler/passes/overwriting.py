"""When an update may write into an array that others read too, so that a loop over `x[i] = ...` copies nothing.

Readers that were traced before the update then run before it. For those traced after it, what they read is saved.
A claim counts as an update, which its loop or branch carries out.

An input is always copied before it is updated, since a check may yet fail. But if the input is to be replaced, its
readers are treated in the same way, so that the schedule can put the copy where the input lies, and skip it.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence

from tapegrad.backends.compiler.ir.nodes import CONTROL, OVERWRITES, UPDATES, Node, NodeGraph, Read, Strided, span


def is_a_version(node: Node, replaced: Container[Node]) -> bool:
    """Whether it is one state of an array that gets written in place."""
    return node.op in UPDATES or node in replaced or (node.op == "result" and node.inputs[0].node.op in CONTROL)


def takeover(node: Node, reads: Sequence[Read]) -> tuple[Node, list[Strided]] | None:
    """The update that overwrites a node's result, and the views to save first, if they beat a copy."""
    updates = [x.reader for x in reads if x.reader and x.is_base and x.view.is_whole]
    if not updates:
        return None
    late = [x for x in reads if x.reader is None or x.reader.number > updates[-1].number]
    views = list(dict.fromkeys(x.view for x in late))
    if any(x.is_scattered for x in late) or sum(x.pick(x.moving_axes).size for x in views) >= node.size:
        return None
    return updates[-1], views


def overwriters(nodes: Iterable[Node]) -> dict[Node, Node]:
    """The update that writes into each node's buffer, once copies have been inserted."""
    return {node.inputs[0].node: node for node in nodes if node.op in OVERWRITES}


def state_overwriters(graph: NodeGraph) -> dict[Node, Node]:
    """The update that starts from a copy of each input that is replaced."""
    replaced, updates = graph.replaced(), overwriters(graph.nodes())
    copied = {base.inputs[0].node: update for base, update in updates.items() if base.op == "copy"}
    return {node: update for node, update in copied.items() if node in replaced}


def clashes(read: Read, update: Node) -> bool:
    """Whether a read must stay out of an update's loop, where one point might write what another reads."""
    if update.op == "claim":
        return True
    view, shape, (strides, offset) = read.view, update.inputs[1].shape, update.detail
    if view.node.op == "input":
        return True  # its copy comes between the two
    if not shape:
        return False
    if read.is_scattered or len(update.inputs) > 2:
        return True
    place = Strided(view.node, shape, strides, offset)
    if view.size == place.size and view.reshape(shape) == place:
        return False
    (low, high), (start, stop) = span(*view[1:]), span(*place[1:])
    return low < stop and start < high
