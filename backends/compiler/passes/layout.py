"""Graph passes that settle how results lie in memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tapegrad.backends.compiler.ir.nodes import (
    FUSIBLE,
    SOURCES,
    UPDATES,
    Graph,
    Node,
    Output,
    Read,
    View,
    dense_strides,
)
from tapegrad.backends.compiler.passes.overwriting import clashes, overwriters, takeover


def _rewrite(
    graph: Graph,
    rule: Callable[[Node, list[View]], Node],
    moved: Callable[[View, Node], View] = View.of,
    order: Sequence[Node] = (),
) -> Graph:
    """Rebuilds every computed node as `rule(node, inputs)`; `moved` carries each view to the new node."""
    new: dict[Node, Node] = {}
    for node in order or graph.nodes():
        new[node] = node if node.op in SOURCES else rule(node, [moved(x, new[x.node]) for x in node.inputs])
    outputs = [Output(moved(view, new[view.node]), replaces) for view, replaces in graph.outputs]
    return Graph(graph.inputs, outputs, [new[check] for check in graph.checks])


def _with_inputs(node: Node, inputs: list[View]) -> Node:
    return Node(node.op, tuple(inputs), node.shape, node.dtype, node.detail)


def transpose_products(graph: Graph) -> Graph:
    """Computes (A B)ᵀ as Bᵀ Aᵀ where a product is only ever read transposed."""
    products = graph.reads(node for node in graph.nodes() if node.op == "matmul" and len(node.shape) == 2)
    flipped = {node for node, reads in products.items() if all(x.view == node.view.pick((1, 0)) for x in reads)}
    if not flipped:
        return graph

    def rule(node: Node, inputs: list[View]) -> Node:
        if node not in flipped:
            return _with_inputs(node, inputs)
        return Node("matmul", tuple(x.pick((1, 0)) for x in reversed(inputs)), node.shape[::-1], node.dtype)

    return _rewrite(graph, rule, lambda view, node: node.view if view.node in flipped else view.of(node))


def hasten_gathers(graph: Graph) -> Graph:
    """Makes a gather from an updated array as old as its operands allow, so that it precedes the next update."""
    nodes = graph.nodes()
    early = {
        node: max(x.node.number for x in node.inputs) + 0.5
        for node in nodes
        if node.op == "gather" and node.inputs[0].node.op in UPDATES
    }
    if not early:
        return graph
    return _rewrite(graph, _with_inputs, order=sorted(nodes, key=lambda node: early.get(node, node.number)))


def _copy(view: View) -> View:
    long = view.squeezed()
    return View(Node("copy", (long,), long.shape, view.dtype), view.shape, dense_strides(view.shape), 0)


def _is_computed(view: View) -> bool:
    return view.is_whole and view.node.op not in SOURCES


def insert_copies(graph: Graph) -> Graph:
    """Gives a buffer of its own to each output, and to each update that cannot take over its base's.

    Afterwards, no node that is newer than an update reads its base.
    """
    reads, replaced = graph.reads(overwriters(graph.nodes())), graph.replaced()
    shared = (node for node, each in reads.items() if len(each) > 1 and (node.op in UPDATES or node in replaced))
    takeovers = dict(filter(None, (takeover(node, reads[node]) for node in shared)))
    saved: dict[View, View] = {}

    def needs_copy(read: Read, node: Node) -> bool:
        source = read.view.node
        if read.is_base:
            is_sole = source.op == "empty" or (_is_computed(read.view) and len(reads[source]) == 1)
            return not is_sole and (node not in takeovers or source in replaced)
        if node in takeovers and source is node.inputs[0].node:
            return clashes(read, node)
        return node.op == "check" and source.op in UPDATES  # the GPU reports it when all the writes have been made

    def rule(node: Node, inputs: list[View]) -> Node:
        for view in takeovers.get(node, ()):
            axes = view.moving_axes
            saved[view] = _copy(view.of(inputs[0].node).pick(axes)).placed(axes, view.shape)
        for place, (old, view) in enumerate(zip(node.inputs, inputs)):
            if (node.op in UPDATES or node.op == "check") and needs_copy(Read(old, node, place), node):
                inputs[place] = _copy(view)
            elif view.node.op == "iota" and (node.op not in FUSIBLE or (node.op, place) == ("gather", 0)):
                inputs[place] = view.of(_copy(view.node.view).node)
        return _with_inputs(node, inputs)

    graph = _rewrite(graph, rule, lambda view, node: saved.get(view) or view.of(node))
    taken: set[Node] = set()
    for place, (view, replaces) in enumerate(graph.outputs):
        if view.size and (view.node in taken or not _is_computed(view)):
            graph.outputs[place] = Output(_copy(view), replaces)
        taken.add(view.node)
    return graph
