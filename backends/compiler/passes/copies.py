"""Adds the copies without which two arrays would have to share one buffer."""

from __future__ import annotations

from tapegrad.backends.compiler.ir.nodes import (
    FUSIBLE,
    OVERWRITES,
    SOURCES,
    Node,
    NodeGraph,
    Output,
    Read,
    Strided,
    claim_behind,
    dense_strides,
)
from tapegrad.backends.compiler.passes.overwriting import clashes, is_a_version, overwriters, takeover
from tapegrad.backends.compiler.passes.rewriting import rewrite, with_inputs


def _copy(view: Strided) -> Strided:
    long = view.squeezed()
    return Strided(Node("copy", (long,), long.shape, view.dtype), view.shape, dense_strides(view.shape), 0)


def _is_computed(view: Strided) -> bool:
    return view.is_whole and view.node.op not in SOURCES


def _behind_outputs(graph: NodeGraph) -> set[Node]:
    """The updates and claims whose buffers may end up as outputs."""
    found, pending = set(), [view.node for view, _ in graph.outputs]
    while pending:
        node = pending.pop()
        if update := node if node.op in OVERWRITES else claim_behind(node):
            found.add(update)
            pending.append(update.inputs[0].node)
    return found


def insert_copies(graph: NodeGraph) -> NodeGraph:
    """Gives a buffer of its own to each output, and to each update that cannot take over its base's.

    Afterwards, no node that is newer than an update reads its base. A region may use up a carry in an update whose
    result it does not keep. If it does keep that, the schedule chooses its place.
    """
    reads, replaced = graph.reads(overwriters(graph.nodes())), graph.replaced()
    shared = (node for node, each in reads.items() if len(each) > 1 and is_a_version(node, replaced))
    takeovers = dict(filter(None, (takeover(node, reads[node]) for node in shared)))
    lasting = _behind_outputs(graph) if graph.is_region else set()
    saved: dict[Strided, Strided] = {}

    def needs_copy(read: Read, node: Node) -> bool:
        source = read.view.node
        if read.is_base:
            is_sole = source.op == "empty" or (_is_computed(read.view) and len(reads[source]) == 1)
            if source in replaced:
                is_last = node in takeovers or (read.view.is_whole and len(reads[source]) == 1)
                return not (is_last and graph.is_region and node not in lasting)
            return not is_sole and node not in takeovers
        if node in takeovers and source is node.inputs[0].node:
            return clashes(read, node)
        # The GPU reports a failed check when all the writes have been made.
        return node.op == "check" and is_a_version(source, replaced if graph.is_region else ())

    def rule(node: Node, inputs: list[Strided]) -> Node:
        for view in takeovers.get(node, ()):
            axes = view.moving_axes
            saved[view] = _copy(view.of(inputs[0].node).pick(axes)).placed(axes, view.shape)
        for place, (old, view) in enumerate(zip(node.inputs, inputs)):
            if (node.op in OVERWRITES or node.op == "check") and needs_copy(Read(old, node, place), node):
                inputs[place] = _copy(view)
            elif view.node.op == "iota" and (node.op not in FUSIBLE or (node.op, place) == ("gather", 0)):
                inputs[place] = view.of(_copy(view.node.view).node)
        return with_inputs(node, inputs)

    graph = rewrite(graph, rule, lambda view, node: saved.get(view) or view.of(node))
    taken: set[Node] = set()
    for place, (view, replaces) in enumerate(graph.outputs):
        if view.size and (view.node in taken or not _is_computed(view)):
            graph.outputs[place] = Output(_copy(view), replaces)
        taken.add(view.node)
    return graph
