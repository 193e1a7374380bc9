"""When an update may write into an array that others read too, so that a loop over `x[i] = ...` copies nothing.

Readers that were traced before the update then run before it. For those traced after it, what they read is saved.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tapegrad.backends.compiler.graph import UPDATES, Node, Read, View, span


def takeover(node: Node, reads: Sequence[Read]) -> tuple[Node, list[View]] | None:
    """The update that overwrites an earlier update's result, and the views to save first, if they beat a copy."""
    updates = [x.reader for x in reads if x.reader and x.is_base and x.view.is_whole]
    if node.op not in UPDATES or not updates:
        return None
    late = [x for x in reads if x.reader is None or x.reader.number > updates[-1].number]
    views = list(dict.fromkeys(x.view for x in late))
    if any(x.is_scattered for x in late) or sum(x.pick(x.moving_axes).size for x in views) >= node.size:
        return None
    return updates[-1], views


def overwriters(nodes: Iterable[Node]) -> dict[Node, Node]:
    """The update that writes into each node's buffer, once copies have been inserted."""
    return {node.inputs[0].node: node for node in nodes if node.op in UPDATES}


def clashes(read: Read, update: Node) -> bool:
    """Whether one point of an update's loop might write an element that another point reads."""
    view, shape, (strides, offset) = read.view, update.inputs[1].shape, update.detail
    if not shape:
        return False
    if read.is_scattered or len(update.inputs) > 2:
        return True
    place = View(view.node, shape, strides, offset)
    if view.size == place.size and view.reshape(shape) == place:
        return False
    (low, high), (start, stop) = span(*view[1:]), span(*place[1:])
    return low < stop and start < high
