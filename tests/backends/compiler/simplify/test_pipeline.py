"""Each pass, and all of them together, on random graphs."""

import numpy as np
import pytest
from programs import VECTOR, graph_of, named
from regions import loop
from tangles import BLEND, Tangle, after, outline

from tapegrad.backends.compiler.simplify.dead_code import remove_dead_code
from tapegrad.backends.compiler.simplify.inlining import inline_composites
from tapegrad.backends.compiler.simplify.joined_branches import merge_branches
from tapegrad.backends.compiler.simplify.known_paths import follow_known_paths
from tapegrad.backends.compiler.simplify.pipeline import simplify
from tapegrad.backends.compiler.simplify.redundancy import remove_redundancy


@pytest.mark.parametrize("seed", range(25))
def test_a_random_graph_keeps_its_meaning(seed):
    tangle = Tangle(seed)
    after(simplify, tangle.graph, *tangle.inputs)
    flat = after(inline_composites, tangle.graph, *tangle.inputs)
    for step in (remove_dead_code, follow_known_paths, merge_branches, remove_redundancy):
        after(step, flat, *tangle.inputs)


def test_a_program_with_no_loop_or_branch_is_not_touched():
    graph = graph_of(lambda xp, x: xp.run(BLEND, x, x), VECTOR)
    assert simplify(graph) is graph


def test_a_loop_in_a_shared_kernel_is_simplified_for_each_use():
    twice = named("twice", lambda xp, x: tuple(loop(xp, lambda i, a, b: [a + 1, b * 2], [x, x], count=2)))
    x = np.arange(3.0)
    graph = graph_of(lambda xp, x: xp.run(twice, xp.run(twice, x)[0])[1], x)
    assert graph.equations[0].regions == graph.equations[1].regions
    assert outline(after(simplify, graph, x)) == "loop 1 0 0 [add], loop 1 0 0 [multiply]"
