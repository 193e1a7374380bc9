"""Branches in a row that go the same way."""

import numpy as np
import pytest
from programs import graph_of
from regions import branch
from tangles import after, outline

from tapegrad.backends.compiler.simplify.joined_branches import merge_branches
from tapegrad.backends.compiler.simplify.known_paths import follow_known_paths


def merged(flags, second_condition):
    """The outline, once the pass has been seen to keep the meaning for both values of the first condition."""

    def function(xp, x, condition):
        yes, no = (xp.asarray(np.bool_(flag)) for flag in flags)
        flag, y = branch(xp, condition, lambda: [yes, xp.exp(x)], lambda: [no, x])
        (z,) = branch(xp, second_condition(condition, flag), lambda: [y], lambda: [-y])
        return flag, y, z

    graph = follow_known_paths(graph_of(function, np.arange(3.0), np.array(True)))  # which removes aliases
    (text,) = {outline(after(merge_branches, graph, np.arange(3.0), np.array(x))) for x in (True, False)}
    return text


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ((True, False), "branch [exp] [negative]"),
        ((False, True), "branch [exp, negative] []"),
        ((True, True), "branch [exp] [], branch [] [negative]"),
    ],
)
def test_a_branch_on_a_flag_joins_the_branch_that_set_it(flags, expected):
    assert merged(flags, lambda condition, flag: flag) == expected


def test_two_branches_on_one_condition_become_one():
    assert merged((True, True), lambda condition, flag: condition) == "branch [exp] [negative]"


def test_branches_on_different_conditions_stay_apart():
    def function(xp, x, a, b):
        (y,) = branch(xp, a, lambda: [xp.exp(x)], lambda: [x])
        return branch(xp, b, lambda: [y], lambda: [-y])[0]

    inputs = np.arange(3.0), np.array(True), np.array(False)
    graph = graph_of(function, *inputs)
    assert outline(after(merge_branches, graph, *inputs)) == outline(graph)
