"""Runs the passes on a program that has a loop or a branch. For any other, lowering finds all that they would."""

from __future__ import annotations

from tapegrad.backends.compiler.ir.graph import COMPOSITE, Graph


def simplify(graph: Graph, device: str = "cpu") -> Graph:
    """A program with the same inputs, results and checks. The given one is left as it was."""
    if not _has_control_flow(graph):
        return graph
    from tapegrad.backends.compiler.simplify.counted_loops import count_loops
    from tapegrad.backends.compiler.simplify.dead_code import remove_dead_code
    from tapegrad.backends.compiler.simplify.function_tables import tabulate_functions
    from tapegrad.backends.compiler.simplify.inlining import inline_composites
    from tapegrad.backends.compiler.simplify.joined_branches import merge_branches
    from tapegrad.backends.compiler.simplify.known_paths import follow_known_paths
    from tapegrad.backends.compiler.simplify.lifting import lift_products
    from tapegrad.backends.compiler.simplify.merging import merge_loops
    from tapegrad.backends.compiler.simplify.recent_rows import carry_recent_rows
    from tapegrad.backends.compiler.simplify.redundancy import remove_redundancy
    from tapegrad.backends.compiler.simplify.shifts import fuse_shifts
    from tapegrad.backends.compiler.simplify.sinking import sink_products
    from tapegrad.backends.compiler.simplify.tiny_matrices import split_tiny_matrices

    graph = follow_known_paths(remove_dead_code(inline_composites(graph)))
    graph = remove_dead_code(remove_redundancy(merge_branches(graph)))
    while (merged := merge_loops(graph)) is not graph:
        graph = remove_dead_code(remove_redundancy(merged))
    if (moved := sink_products(lift_products(graph))) is not graph:
        graph = remove_dead_code(remove_redundancy(moved))  # which clears away what the products left behind
    graph = count_loops(tabulate_functions(graph))
    if device != "cpu":  # On a GPU, each piece of a matrix, each edge and each window would take a kernel.
        return graph
    if (split := split_tiny_matrices(graph)) is not graph:
        graph = remove_dead_code(remove_redundancy(remove_dead_code(split)))
    return fuse_shifts(carry_recent_rows(graph))


def _has_control_flow(graph: Graph) -> bool:
    holders = {x.regions[0]: x.primitive for x in graph.equations if x.regions}
    return any(primitive != COMPOSITE or _has_control_flow(region) for region, primitive in holders.items())
