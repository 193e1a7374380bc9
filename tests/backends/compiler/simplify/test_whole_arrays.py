"""Which products are lifted in front of a loop, and which sink to after it."""

import random

import numpy as np
import pytest
from programs import graph_of
from regions import loop
from tangles import after, outline

from tapegrad.backends.compiler.ir.graph import LOOP, Count
from tapegrad.backends.compiler.simplify import sinking, whole_arrays
from tapegrad.backends.compiler.simplify.pipeline import simplify

COUNT, WIDTH = 5, 24


def numbers(*shape):
    return np.random.default_rng(sum(shape)).integers(-2, 3, shape).astype(float)


def simplified_loop(body, carries, scanned, *captured, **options):
    """The loop that is left. `body` takes the namespace, the carries, the rows and the captured arrays."""

    def function(xp, *arrays):
        rest = arrays[len(carries) :]
        step = lambda i, *taken: body(xp, *taken, *rest[len(scanned) :])  # noqa: E731
        return tuple(loop(xp, step, arrays[: len(carries)], rest[: len(scanned)], **{"count": COUNT} | options))

    inputs = *carries, *scanned, *captured
    graph = after(simplify, graph_of(function, *inputs), *inputs)
    graph.equations = [x for x in graph.equations if x.primitive == LOOP]
    return outline(graph)


def turned(xp, x):
    return xp.transpose(x, (1, 0))


TOTAL, STATE, ROWS = numbers(WIDTH, WIDTH), numbers(3, WIDTH), numbers(COUNT, 3, WIDTH)


def gradient_step(xp, total, g, x):
    return [turned(xp, xp.matmul(turned(xp, g), x)) + total, g - x]


@pytest.mark.parametrize("reverse", [False, True])
def test_a_sum_of_products_becomes_a_stack_and_one_product(reverse):
    assert simplified_loop(gradient_step, [TOTAL, STATE], [ROWS], reverse=reverse) == "loop 1 1 1 [subtract]"


def test_outer_products_sink_and_other_terms_stay():
    def body(xp, total, g, x):
        column = xp.reshape(g, (WIDTH, 1))
        return [total + (column * x + xp.reshape(x, (1, WIDTH)) * column) + xp.broadcast_to(g, total.shape), g - x]

    assert simplified_loop(body, [TOTAL, STATE[0]], [ROWS[:, 0]]) == "loop 2 1 1 [broadcast_to, subtract, add]"


@pytest.mark.parametrize("which", range(3))
def test_a_sum_stays_if_anything_else_reads_a_part_of_it(which):
    def body(xp, total, g, x):
        product = xp.matmul(turned(xp, g), x)
        parts = [total + product, total, product]
        return [parts[0], g - x, parts[which]]

    assert simplified_loop(body, [TOTAL, STATE], [ROWS]) == "loop 2 1 1 [transpose, matmul, add, subtract]"


@pytest.mark.parametrize(("batch", "width"), [(3, 8), (40, WIDTH)])
def test_a_product_stays_if_it_is_tiny_or_smaller_than_its_factors(batch, width):
    carries = [numbers(width, width), numbers(batch, width)]
    assert "matmul" in simplified_loop(gradient_step, carries, [numbers(COUNT, batch, width)])


def test_new_stacks_at_most_double_the_memory_of_a_large_loop(monkeypatch):
    def body(xp, first, second, g, x):
        return [first + xp.matmul(turned(xp, g), x), second + xp.matmul(turned(xp, -g), x), g - x]

    monkeypatch.setattr(whole_arrays, "FREE_BYTES", 0)
    assert simplified_loop(body, [TOTAL, -TOTAL, STATE], [ROWS]).count("matmul") == 1


def test_nothing_sinks_out_of_a_loop_with_no_fixed_count():
    def body(xp, flag, total, g):
        return [~flag, total + xp.matmul(turned(xp, g), g), -g]

    assert "matmul" in simplified_loop(body, [np.True_, TOTAL, STATE], [], count=Count.WHILE)


def test_a_cell_keeps_only_the_product_that_the_next_pass_needs():
    def body(xp, h, x, w):
        h = xp.matmul(x, turned(xp, w)) + xp.matmul(h, w)
        return [h, xp.matmul(h, turned(xp, w))]

    assert simplified_loop(body, [STATE], [ROWS], TOTAL) == "loop 1 1 1 [matmul, add]"


def test_a_matrix_times_a_scanned_vector_is_lifted():
    found = simplified_loop(lambda xp, h, x, w: [h * xp.matmul(w, x)], [numbers(30)], [ROWS[:, 0]], numbers(30, WIDTH))
    assert found == "loop 1 1 0 [multiply]"


def test_a_product_of_many_rows_is_not_lifted():
    found = simplified_loop(lambda xp, h, x, w: [h * xp.matmul(x, w)], [TOTAL], [numbers(COUNT, WIDTH, WIDTH)], TOTAL)
    assert found == "loop 1 1 0 [matmul, multiply]"


@pytest.mark.parametrize("seed", range(40))
def test_random_sums_of_products_of_views(seed, monkeypatch):
    for module in (whole_arrays, sinking):
        monkeypatch.setattr(module, "LEAST_MATRIX", 0)
    choice = random.Random(seed).choice

    def view(xp, x):
        """Another array of the same shape."""
        options = [
            lambda: x,
            lambda: xp.reshape(turned(xp, x), x.shape),
            lambda: xp.getitem(x, (slice(None, None, -1),)),
            lambda: xp.broadcast_to(xp.getitem(x, (1,)), x.shape),
        ]
        return choice(options)()

    def body(xp, total, h, x, w):
        thin, square = [h, x, xp.getitem(w, (slice(2),))], [total]
        for _ in range(6):
            a, b = view(xp, choice(thin)), view(xp, choice(thin))
            thin.append(choice([a - b, xp.matmul(a, view(xp, choice([w, w, w, w, w, square[-1]])))]))
            term = view(xp, xp.matmul(turned(xp, a), b))
            square.append(choice([square[-1] + term, term + square[-1], square[-1]]))
        return [square[-1], xp.sign(choice(thin)), view(xp, choice(thin)), view(xp, thin[-1])]

    found = simplified_loop(body, [numbers(4, 4), numbers(2, 4)], [numbers(2, 2, 4)], -numbers(4, 4), count=2)
    assert found.count("loop") <= 1
