"""Turns groups of nodes into kernels that read and write buffers."""

from __future__ import annotations

import math
from collections import defaultdict

from tapegrad.backends.arrays.dtypes import INT64, Shape
from tapegrad.backends.arrays.namespace import REDUCTIONS
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel, Step
from tapegrad.backends.compiler.ir.nodes import (
    CONTROL,
    OVERWRITES,
    UPDATES,
    Node,
    NodeGraph,
    Strided,
    claim_behind,
    dense_strides,
    uniform_value,
)
from tapegrad.backends.compiler.passes.fusion import Group
from tapegrad.backends.compiler.passes.overwriting import overwriters


def make_kernels(graph: NodeGraph, groups: list[Group]) -> tuple[list[Kernel], dict[Node, Buffer]]:
    """A kernel for each group, in the order that the groups were traced, and each node's buffer."""
    buffers: dict[Node, Buffer] = {}
    results: dict[Node, list[Node]] = defaultdict(list)  # of each node that has several, those that are used
    for node in graph.nodes():
        if node.op == "result":
            results[node.inputs[0].node].append(node)
        if node.op in OVERWRITES:
            buffers[node] = buffers[node.inputs[0].node]
        elif claim := claim_behind(node):
            buffers[node] = buffers[claim]
        elif node.op not in ("iota", "host", "extern", *CONTROL):
            slot = node.detail if node.op == "input" else None
            buffers[node] = Buffer(node.size, node.dtype, slot, node.detail if node.op == "constant" else None)

    groups = sorted(groups, key=lambda group: group.nodes[-1].number)
    home = {node: place for place, group in enumerate(groups) for node in group.nodes}
    home |= {node: home[host] for host, each in results.items() for node in each}
    needs: list[set[Node]] = []
    for place, group in enumerate(groups):
        claims = [x.node for x in group.nodes[0].inputs if x.node.op == "claim"]
        home |= dict.fromkeys(claims, place)
        needs.append({x.node for node in (*group.nodes, *claims) for x in node.inputs if home.get(x.node) != place})
    stored = {output.view.node for output in graph.outputs}.union(*needs)

    kernels = []
    for nodes, shape in groups:
        if nodes[0].op == "matmul":
            kernels.append(_matmul(nodes[0], buffers))
        elif nodes[0].op in ("host", "check"):
            kernels.append(_host(nodes[0], results[nodes[0]], buffers))
        elif nodes[0].op == "extern":
            kernels.append(_extern(nodes[0], results[nodes[0]], buffers))
        elif nodes[0].op in CONTROL:
            kernels.append(_control(nodes[0], results[nodes[0]], buffers))
        else:
            kernels.append(_loop(nodes, shape, buffers, stored))
    overwriter = overwriters(home)
    for kernel, needed in zip(kernels, needs):
        kernel.after |= {kernels[home[node]] for node in needed if node in home}
        for later in (kernels[home[overwriter[node]]] for node in needed if node in overwriter):
            later.after |= {kernel} - {later}
    return kernels, buffers


def _matmul(node: Node, buffers: dict[Node, Buffer]) -> Kernel:
    a, b = node.inputs
    accesses = [
        Access(buffers[a.node], a.offset, (*a.strides[:-1], 0, a.strides[-1])),
        Access(buffers[b.node], b.offset, (*b.strides[:-2], 0, b.strides[-1], b.strides[-2])),
        Access(buffers[node], 0, (*dense_strides(node.shape), 0), writes=True),
    ]
    return Kernel("matmul", (*node.shape, a.shape[-1]), (len(node.shape),), accesses)


def _host(node: Node, results: list[Node], buffers: dict[Node, Buffer]) -> Kernel:
    views = [*node.inputs, *(x.view for x in results)]
    accesses = [Access(buffers[x.node], x.offset, x.strides, writes=i >= len(node.inputs)) for i, x in enumerate(views)]
    shapes, kept = tuple(x.shape for x in views), tuple(x.detail for x in results)
    return Kernel(node.op, (), (), accesses, function=node.detail, shapes=shapes, kept=kept)


def _extern(node: Node, results: list[Node], buffers: dict[Node, Buffer]) -> Kernel:
    """A result that nobody reads still needs room, and so it gets a temporary, as the workspace does."""
    extern, used = node.detail, {x.detail: buffers[x] for x in results}
    accesses = [Access(buffers[x.node], x.offset, x.strides) for x in node.inputs]
    shapes = [x.shape for x in node.inputs]
    for place, (shape, dtype) in enumerate(extern.results + extern.workspace):
        is_shared = extern.runs_alone and place >= len(extern.results)
        stored = ((1,) * len(extern.stack) if is_shared else extern.stack) + shape
        buffer = used.get(place) or Buffer(math.prod(stored), dtype)
        accesses.append(Access(buffer, 0, dense_strides(stored), writes=True))
        shapes.append(extern.stack + shape)
    return Kernel("extern", extern.stack, (), accesses, function=extern, shapes=tuple(shapes))


def _control(node: Node, results: list[Node], buffers: dict[Node, Buffer]) -> Kernel:
    """Its `function` is the node's `Control`, until the regions have been planned."""
    (region, *_), passes = node.detail
    # A scanned array has two axes here, and any other input has one at most.
    accesses = [
        Access(buffers[x.node], x.offset, (x.strides[0] if len(x.shape) == 2 else 0,), writes=x.node.op == "claim")
        for x in node.inputs
    ]
    used = {x.detail: buffers[x] for x in results}
    for slot, row in enumerate([x for x, replaces in region.outputs if replaces is None], len(accesses)):
        if passes and slot in passes.growing:
            unused = Buffer(1, INT64)
        else:
            unused = Buffer(row.size * (passes.count if passes else 1), row.dtype)
        accesses.append(Access(used.get(slot, unused), 0, (row.size if passes else 0,), writes=True))
    return Kernel(node.op, (), (), accesses, function=node.detail)


def _loop(group: list[Node], shape: Shape, buffers: dict[Node, Buffer], stored: set[Node]) -> Kernel:
    reduced = next((node.detail for node in group if node.op in REDUCTIONS), ())
    accesses: list[Access] = []
    steps: list[Step] = []
    writes: list[Step] = []  # they come last, so that a kernel can overwrite what it reads
    known: dict[Strided, int] = {}
    computed: dict[Node, int] = {}
    alike: dict[Step, int] = {}  # `recomputing.py` may have given several readers their own copy of a node

    def add(step: Step) -> int:
        steps.append(step)
        return len(steps) - 1

    def through(access: Access) -> int:
        accesses.append(access)
        return len(accesses) - 1

    def fitted(view: Strided) -> Strided:
        return view if view.shape == shape else view.reshape(shape) or view

    def load(view: Strided, *offsets: int) -> int:
        access = Access(buffers.get(view.node), view.offset, view.strides, scattered=bool(offsets))
        return add(Step("load", view.dtype, offsets, through(access)))

    def read(view: Strided) -> int:
        if view.node in computed and view.is_whole:
            return computed[view.node]
        view = fitted(view)
        if view not in known:
            number = uniform_value(view)
            known[view] = load(view) if number is None else add(Step("constant", view.dtype, (), number))
        return known[view]

    def write(op: str, node: Node, operands: list[int], strides: tuple[int, ...], offset: int = 0) -> None:
        access = Access(buffers[node], offset, strides, writes=True, scattered=len(operands) > 1)
        writes.append(Step(op, node.dtype, tuple(operands), through(access)))

    for node in group:
        if node.op in REDUCTIONS:
            kept = [1 if axis in reduced else length for axis, length in enumerate(shape)]
            write(node.op, node, [read(node.inputs[0])], dense_strides(tuple(kept)))
        elif node.op in UPDATES:
            write(node.op, node, [read(x) for x in node.inputs[1:]], *node.detail)
        else:
            if node.op == "gather":
                value = load(fitted(node.inputs[0]), read(node.inputs[1]))
            elif node.op == "copy":
                value = read(node.inputs[0])
            else:
                step = Step(node.op, node.dtype, tuple([read(x) for x in node.inputs]))
                value = alike[step] if step in alike else alike.setdefault(step, add(step))
            computed[node] = value
            if node in stored:
                write("set", node, [value], dense_strides(shape))
    return Kernel("loop", shape, reduced, accesses, (*steps, *writes))
