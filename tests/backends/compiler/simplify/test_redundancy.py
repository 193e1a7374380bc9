"""What a loop or a branch need not carry, scan, stack or return."""

import numpy as np
from programs import graph_of
from regions import branch, loop
from tangles import after, outline

from tapegrad.backends.compiler.ir.graph import Count
from tapegrad.backends.compiler.simplify.pipeline import simplify

X = np.arange(4.0)


def simplified(function):
    return outline(after(simplify, graph_of(lambda xp, x: tuple(function(xp, x)), X), X))


def test_a_carry_that_never_changes_is_captured():
    def function(xp, x):
        def body(i, a, same, ones):
            return [a * same + ones, same, xp.full((4,), 1, X.dtype)]

        return loop(xp, body, [x, x, xp.full((4,), 1, X.dtype)], count=3)

    assert simplified(function) == "broadcast_to, loop 1 0 0 [multiply, add]"


def test_a_flag_that_never_changes_stays():
    def function(xp, x):
        return loop(xp, lambda i, flag, a: [flag, -a], [np.False_, x], count=Count.WHILE)

    assert simplified(function) == "loop 2 0 0 [negative]"


def test_a_value_is_stacked_and_scanned_once():
    def function(xp, x):
        _, *stacks = loop(xp, lambda i, a: [a + 1, a * a, a * a], [x], count=3)
        return loop(xp, lambda i, a, u, v: [a + u - v], [x], stacks, count=3, reverse=True)

    assert simplified(function) == "loop 1 0 1 [add, multiply], loop 1 1 0 [add, subtract]"


def test_a_scanned_row_or_a_captured_value_is_not_stacked():
    def function(xp, x):
        last, *stacks = loop(xp, lambda i, a, row: [a + row, row, x], [x], [x], count=4)
        return loop(xp, lambda i, a, u, v: [a * u - v], [last], stacks, count=4)

    assert simplified(function) == "loop 1 1 0 [add], loop 1 1 0 [multiply, subtract]"


def test_a_growing_stack_of_a_captured_value_is_not_made():
    def function(xp, x):
        _, count, stack = loop(xp, lambda i, flag, n: [i < 2, i + 1, x], [np.True_, np.int64(0)], count=Count.WHILE)
        return loop(xp, lambda i, a, row: [a * row], [x], [stack], count=count)

    assert simplified(function) == "loop 2 0 0 [less, add], loop 1 0 0 [multiply]"


def test_a_branch_does_not_return_what_both_sides_agree_on():
    def function(xp, x):
        return branch(xp, xp.getitem(x, (0,)) > 0, lambda: [x, -x, -x], lambda: [x, x, x])

    graph = after(simplify, graph_of(lambda xp, x: tuple(function(xp, x)), X), X)
    assert list(graph.results) == [graph.inputs[0], *graph.equations[-1].results * 2]
