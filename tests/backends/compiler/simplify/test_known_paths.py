"""Branches and loops that need no decision at run time."""

import numpy as np
import pytest
from programs import graph_of
from regions import branch, loop
from tangles import after, outline

from tapegrad.backends.compiler.simplify.pipeline import simplify


@pytest.mark.parametrize(("condition", "expected"), [(True, "negative"), (False, "add")])
def test_a_branch_on_a_constant_is_one_of_its_sides(condition, expected):
    x = np.arange(3.0)
    graph = graph_of(lambda xp, x: branch(xp, xp.asarray(np.bool_(condition)), lambda: [-x], lambda: [x + 1])[0], x)
    assert outline(after(simplify, graph, x)) == expected


@pytest.mark.parametrize(("count", "expected"), [(0, ""), (1, "getitem, add, multiply, broadcast_to")])
def test_a_loop_of_no_passes_or_one_is_not_a_loop(count, expected):
    def function(xp, x, rows):
        return tuple(loop(xp, lambda i, a, row: [a + row, a * row], [x], [rows], count=count))

    inputs = np.arange(3.0), np.ones((count, 3))
    assert outline(after(simplify, graph_of(function, *inputs), *inputs)) == expected
