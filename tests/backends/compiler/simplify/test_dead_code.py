"""What goes when nothing needs it, and what must stay for its checks."""

import numpy as np
import pytest
from programs import graph_of
from regions import branch, loop
from tangles import after, outline

from tapegrad.backends.compiler.ir.graph import Count
from tapegrad.backends.compiler.simplify.dead_code import remove_dead_code
from tapegrad.backends.compiler.simplify.inlining import inline_composites

X = np.arange(4.0)


def pruned(function, *inputs):
    return outline(after(remove_dead_code, inline_composites(graph_of(function, *inputs)), *inputs))


def test_carries_that_feed_only_each_other_go_with_what_they_scan():
    def function(xp, x):
        return loop(xp, lambda i, a, b, c, u, v: [a + u, c * v, b - a, a * a], [x, x, x], [x, -x], count=4)[0]

    assert pruned(function, X) == "loop 1 1 0 [add]"


def test_a_carry_stays_for_a_stack_or_another_carry():
    def function(xp, x):
        return loop(xp, lambda i, a, b, c: [a + b, b * 2, -c, a], [x, x, x], count=3)[3]

    assert pruned(function, X) == "loop 2 0 1 [add, multiply]"


def test_a_dead_backward_loop_takes_the_stacks_and_the_count_with_it():
    def function(xp, x):
        def forward(i, flag, count, a):
            return [i < 2, count + 1, a * 2, xp.sin(a)]

        _, count, last, stack = loop(xp, forward, [np.True_, np.int64(0), x], count=Count.WHILE)
        loop(xp, lambda i, g, row: [g * row], [x], [stack], count=count, reverse=True)
        return last

    assert pruned(function, X) == "loop 2 0 0 [less, multiply]"


def test_results_of_branches_go_at_any_depth():
    def function(xp, x):
        def body(i, a, b):
            branch(xp, i > 0, lambda: [a], lambda: [b])
            return branch(xp, i < 1, lambda: [-a, a * b], lambda: [a + 1, b])

        return loop(xp, body, [x, x], count=3)[0]

    assert pruned(function, X) == "loop 1 0 0 [less, branch [negative] [add]]"


@pytest.mark.parametrize("count", [4, 5])
def test_an_unused_write_keeps_its_check_but_not_its_arrays(count):
    def function(xp, x):
        loop(xp, lambda i, a: [xp.setitem(a * a, xp.sum(a, (0,), False), (i,))], [x], count=count)
        return x

    assert pruned(function, X) == "loop 0 0 0 [broadcast_to, broadcast_to, setitem]"


@pytest.mark.parametrize("repeats", [False, True])
def test_a_loop_that_repeats_another_need_not_run_for_its_checks(repeats):
    def function(xp, x):
        loop(xp, lambda i: branch(xp, i > 1, lambda: [xp.check_range(i, 0, 9, "")], lambda: [i]), [], count=3)
        equation = xp.draft.equations.pop()
        xp.draft.add(equation._replace(settings=(equation.settings[0]._replace(repeats=repeats),)))
        return x

    assert pruned(function, X) == ("" if repeats else "loop 0 0 0 [greater, branch [check_range] []]")
