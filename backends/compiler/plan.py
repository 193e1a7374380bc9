"""The passes that all targets share, from a graph of nodes to an ordered list of kernels."""

from __future__ import annotations

from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel, Plan, Slot
from tapegrad.backends.compiler.ir.nodes import LARGEST_COPIED_CARRY, Control, NodeGraph
from tapegrad.backends.compiler.passes.buffers import make_kernels
from tapegrad.backends.compiler.passes.copies import insert_copies
from tapegrad.backends.compiler.passes.early_gathers import hasten_gathers
from tapegrad.backends.compiler.passes.fusion import fuse
from tapegrad.backends.compiler.passes.loop_joining import join_loops
from tapegrad.backends.compiler.passes.recomputing import recompute_outer_arrays
from tapegrad.backends.compiler.passes.schedule import final_copies, order_barriers, schedule
from tapegrad.backends.compiler.passes.short_axes import unroll_short_axes
from tapegrad.backends.compiler.passes.transposed_reads import copy_transposed_reads
from tapegrad.backends.compiler.passes.transposition import transpose_products

MISFIT = -1
"""What running a program returns if an array is not as its slot needs it. Nothing has run."""


def plan(graph: NodeGraph, joins_loops: bool = False) -> Plan:
    """A plan that `joins_loops` stores fewer large arrays, and has kernels that only the CPU can run."""
    slots, kernels, replacements = _scheduled(graph, joins_loops)
    return Plan(slots, [*kernels, *final_copies(kernels, replacements)])


def _scheduled(graph: NodeGraph, joins_loops: bool) -> tuple[list[Slot], list[Kernel], dict[Buffer, int]]:
    """The slots, the kernels in order, and each result that could not be written straight into its slot."""
    if joins_loops:
        graph = recompute_outer_arrays(unroll_short_axes(graph))
    graph = transpose_products(graph)
    graph = insert_copies(hasten_gathers(copy_transposed_reads(graph) if joins_loops else graph))
    groups = fuse(graph)
    if joins_loops:
        graph, groups = join_loops(graph, groups)
    kernels, buffers = make_kernels(graph, groups)
    for kernel in kernels:
        if isinstance(kernel.function, Control):
            _plan_regions(kernel, kernel.function, joins_loops)
    order_barriers(kernels)
    replaced = graph.replaced()
    slots = [Slot(node.shape, node.dtype, node in replaced) for node in graph.inputs]
    replacements, fresh = {}, {}
    for view, replaces in graph.outputs:
        if replaces is None:
            fresh[len(slots)] = view
            slots.append(Slot(view.shape, view.dtype, written=False))
        elif view.size:
            replacements[buffers[view.node]] = replaces
    kernels = schedule(kernels, replacements, graph.is_region)
    for slot, view in fresh.items():
        if view.size:
            buffers[view.node].slot = slot
    return slots, kernels, {buffer: slot for buffer, slot in replacements.items() if buffer.slot is None}


def _plan_regions(kernel: Kernel, control: Control, joins_loops: bool) -> None:
    """A large carry that cannot be computed in place goes to a spare slot, and the two swap after each pass."""
    kernel.function = None
    if control.passes is None:
        kernel.regions = tuple([plan(x, joins_loops) for x in control.regions])
        return
    (slots, kernels, replacements), moves = _scheduled(control.regions[0], joins_loops), dict(control.passes.moves)
    for buffer in [x for x in replacements if x.size > LARGEST_COPIED_CARRY]:
        wanted, buffer.slot = replacements.pop(buffer), len(slots)
        carry = next((carry for carry, source in moves.items() if source == wanted), wanted)
        moves |= {carry: buffer.slot, buffer.slot: wanted}
        slots.append(slots[wanted]._replace(written=False))
        kernel.accesses.append(Access(Buffer(buffer.size, buffer.dtype), 0, (0,), writes=True))
    kernel.regions = (Plan(slots, [*kernels, *final_copies(kernels, replacements)]),)
    kernel.passes = control.passes._replace(moves=moves)
