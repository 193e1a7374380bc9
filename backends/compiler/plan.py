"""The passes that all targets share, from a graph of nodes to an ordered list of kernels."""

from __future__ import annotations

from typing import NamedTuple

from tapegrad.backends.arrays.dtypes import DType, Shape
from tapegrad.backends.compiler.ir.kernels import Kernel
from tapegrad.backends.compiler.ir.nodes import NodeGraph
from tapegrad.backends.compiler.passes.buffers import make_kernels
from tapegrad.backends.compiler.passes.copies import insert_copies
from tapegrad.backends.compiler.passes.early_gathers import hasten_gathers
from tapegrad.backends.compiler.passes.fusion import fuse
from tapegrad.backends.compiler.passes.schedule import schedule
from tapegrad.backends.compiler.passes.transposition import transpose_products

MISFIT = -1
"""What running a program returns if an array is not as its slot needs it. Nothing has run."""

_ITEM_BYTES = 400  # of the Python objects for one step or access


class Slot(NamedTuple):
    """An array that the caller passes, and whether the program writes to it."""

    shape: Shape
    dtype: DType
    written: bool


class Plan(NamedTuple):
    """The slots are the graph's inputs, then those of its outputs that replace none."""

    slots: list[Slot]
    kernels: list[Kernel]

    @property
    def nbytes(self) -> int:
        """About how much memory it holds, constants included."""
        buffers = {x.buffer for kernel in self.kernels for x in kernel.accesses}
        items = sum(len(kernel.steps) + len(kernel.accesses) for kernel in self.kernels)
        return _ITEM_BYTES * items + sum(x.nbytes for x in buffers if x and x.data is not None)


def plan(graph: NodeGraph) -> Plan:
    for rewrite in (transpose_products, hasten_gathers, insert_copies):
        graph = rewrite(graph)
    kernels, buffers = make_kernels(graph, fuse(graph))
    replaced = graph.replaced()
    slots = [Slot(node.shape, node.dtype, node in replaced) for node in graph.inputs]
    replacements, fresh = {}, {}
    for view, replaces in graph.outputs:
        if replaces is None:
            fresh[len(slots)] = view
            slots.append(Slot(view.shape, view.dtype, written=False))
        elif view.size:
            replacements[buffers[view.node]] = replaces
    kernels = schedule(kernels, replacements)
    for slot, view in fresh.items():
        if view.size:
            buffers[view.node].slot = slot
    return Plan(slots, kernels)
