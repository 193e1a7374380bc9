"""Graph passes that settle how results lie in memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from tapegrad.backends.compiler.graph import FUSIBLE, SOURCES, UPDATES, Graph, Node, Output, View, dense_strides


def _rewrite(graph: Graph, rule: Callable[[Node, list[View]], Node], moved: Callable[[View, Node], View]) -> Graph:
    """Rebuilds every computed node as `rule(node, inputs)`; `moved` carries each view to the new node."""
    new: dict[Node, Node] = {}
    for node in graph.nodes():
        new[node] = node if node.op in SOURCES else rule(node, [moved(x, new[x.node]) for x in node.inputs])
    outputs = [Output(moved(view, new[view.node]), replaces) for view, replaces in graph.outputs]
    return Graph(graph.inputs, outputs, [new[check] for check in graph.checks])


def _with_inputs(node: Node, inputs: list[View]) -> Node:
    return Node(node.op, tuple(inputs), node.shape, node.dtype, node.detail)


def _readers(graph: Graph) -> dict[Node, list[View]]:
    readers = defaultdict(list)
    for view in (*(x for node in graph.nodes() for x in node.inputs), *(output.view for output in graph.outputs)):
        readers[view.node].append(view)
    return readers


def transpose_products(graph: Graph) -> Graph:
    """Computes (A B)ᵀ as Bᵀ Aᵀ where a product is only ever read transposed."""
    flipped = {
        node
        for node, views in _readers(graph).items()
        if node.op == "matmul" and len(node.shape) == 2 and all(x == node.view.pick((1, 0)) for x in views)
    }
    if not flipped:
        return graph

    def rule(node: Node, inputs: list[View]) -> Node:
        if node not in flipped:
            return _with_inputs(node, inputs)
        return Node("matmul", tuple(x.pick((1, 0)) for x in reversed(inputs)), node.shape[::-1], node.dtype)

    return _rewrite(graph, rule, lambda view, node: node.view if view.node in flipped else view.of(node))


def insert_copies(graph: Graph) -> Graph:
    """Gives a buffer of its own to each output, and to each array that an update writes into."""
    readers = _readers(graph)

    def copy(view: View) -> View:
        long = view.pick([axis for axis, length in enumerate(view.shape) if length != 1])
        node = Node("copy", (long,), long.shape, view.dtype)
        return View(node, view.shape, dense_strides(view.shape), 0)

    def is_computed(view: View) -> bool:
        return view.is_whole and view.node.op not in SOURCES

    def rule(node: Node, inputs: list[View]) -> Node:
        for place, (old, view) in enumerate(zip(node.inputs, inputs)):
            if node.op in UPDATES and place == 0:
                if view.node.op != "empty" and not (is_computed(view) and len(readers[old.node]) == 1):
                    inputs[0] = copy(view)
            elif view.node.op == "iota" and (node.op not in FUSIBLE or (node.op, place) == ("gather", 0)):
                inputs[place] = view._replace(node=copy(view.node.view).node)
        return _with_inputs(node, inputs)

    graph = _rewrite(graph, rule, lambda view, node: view.of(node))
    taken: set[Node] = set()
    for place, (view, replaces) in enumerate(graph.outputs):
        if view.size and (view.node in taken or not is_computed(view)):
            graph.outputs[place] = Output(copy(view), replaces)
        taken.add(view.node)
    return graph
