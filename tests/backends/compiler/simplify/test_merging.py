"""Which loops become one, so that a derivative in forward mode stacks nothing."""

import numpy as np
import pytest
from programs import graph_of
from regions import loop
from tangles import after, outline

import tapegrad as tg
from tapegrad.backends.compiler.ir.graph import LOOP, Graph
from tapegrad.backends.compiler.simplify.editing import Loop
from tapegrad.backends.compiler.simplify.pipeline import simplify

X = np.array([0.5, 1.0, 1.5])


def two_loops(start, reverse=False, repeats=True):
    """The second loop scans the first one's stack. Its carry starts at `start(x, the first one's last carry)`."""

    def function(xp, x):
        last, stack = loop(xp, lambda i, a: [a + 1, a], [x], count=3)
        return -last, *loop(xp, lambda i, b, row: [b * row], [start(x, last)], [stack], count=3, reverse=reverse)

    graph = graph_of(function, X)
    *others, second = graph.equations if graph.equations[-1].primitive == LOOP else graph.equations[:-1]
    second = second._replace(settings=(second.settings[0]._replace(repeats=repeats),))
    graph = Graph(graph.inputs, [*others, second, *graph.equations[len(others) + 1 :]], graph.results)
    return outline(after(simplify, graph, X))


def test_what_the_second_loop_needs_goes_first_and_what_needs_the_first_goes_last():
    assert two_loops(lambda x, last: x * x) == "multiply, loop 2 0 0 [add, multiply], negative"


@pytest.mark.parametrize(
    "options",
    [
        {"start": lambda x, last: x * last},
        {"start": lambda x, last: x, "reverse": True},
        {"start": lambda x, last: x, "repeats": False},
    ],
    ids=["it needs the last carry", "it runs the other way", "it is the user's own"],
)
def test_a_second_loop_stays_apart_if(options):
    assert two_loops(**options).count("loop") == 2


def counted(x):
    return tg.fori_loop(0, 5, lambda i, y: np.sin(y) * x + i, x)


def in_reverse(x):
    return tg.scan(lambda y, row: (np.sin(y * row), None), x, x, reverse=True)[0]


def to_a_bound(x):
    return tg.while_loop(lambda y: y.sum() < 30, lambda y: y * (2 + np.sin(y)), x)


def nested(x):
    return tg.fori_loop(0, 3, lambda i, y: to_a_bound(counted(np.cos(y)) ** 2) / 20, x)


def one_after_another(x):
    return to_a_bound(counted(x) ** 2)


def with_a_branch(x):
    return tg.fori_loop(0, 5, lambda i, y: tg.cond(y[0] > 1, np.sin, np.exp, y), x)


def writing(x):
    def step(i, y):
        y[i % 3] = np.sin(y[(i + 1) % 3]) * y[i % 3]
        return y

    return tg.fori_loop(0, 7, step, x)


def stacks_in(graph):
    own = [stack for x in graph.equations if x.primitive == LOOP for stack in Loop.of(x).stacks]
    return own + [stack for x in graph.equations for region in x.regions for stack in stacks_in(region)]


@pytest.mark.parametrize(
    "function", [counted, in_reverse, to_a_bound, nested, one_after_another, with_a_branch, writing]
)
def test_forward_mode_keeps_nothing_for_each_pass(function):
    def changes(x):
        return tg.jvp(function, (x,), (x * x,))

    compiled = tg.jit(changes)
    np.testing.assert_allclose(compiled(X), changes(X), rtol=1e-11)
    assert stacks_in(simplify(compiled.programs[0].graph)) == []


def over_pairs(x):
    total = 0.0
    for i in range(len(x)):
        for j in range(i + 1, len(x)):
            if x[i] < x[j]:
                total += np.sin(x[i] * x[j])
            total -= x[j] / x[i]
    return total


def with_interest(x):
    total = 0.0
    for i in range(len(x)):
        total += np.sin(x[i]) * (1 + total)
    return total


@pytest.mark.parametrize(("function", "has_stacks"), [(over_pairs, False), (with_interest, True)])
def test_the_gradient_of_a_sum_of_terms_keeps_nothing_unless_a_term_looks_at_the_total(function, has_stacks):
    x, compiled = np.random.default_rng(0).uniform(1, 2, 12), tg.jit(tg.value_and_grad(function))
    for ours, eager in zip(compiled(x), tg.value_and_grad(function)(x)):
        np.testing.assert_allclose(ours, eager, rtol=1e-12)
    assert bool(stacks_in(simplify(compiled.programs[0].graph))) == has_stacks
