"""A loop over a range that depends on an outer loop gets a count, and checks only the indices that may fail."""

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.backends.compiler.simplify.pipeline import simplify

X = np.random.default_rng(0).normal(size=20)


def pairs(bounds, place=lambda i, j: j):
    def function(x):
        total = 0.0
        for i in range(20):
            start, stop = bounds(i)
            for j in range(start, stop):
                total = total + x[i] * x[place(i, j)] ** 2
        return total

    return function


def compiled_like_eager(function):
    compiled = tg.jit(function)
    np.testing.assert_allclose(compiled(X), function(X), rtol=1e-11, atol=1e-12)
    return compiled.programs[0]


@pytest.mark.parametrize(
    "function",
    [
        pairs(lambda i: (i + 1, 20)),
        pairs(lambda i: (i + 3, 22), lambda i, j: j - 2),
        pairs(lambda i: (0, i), lambda i, j: i - j - 1),
        pairs(lambda i: (2 * i, 20), lambda i, j: j - 20),
    ],
    ids=["above the diagonal", "shifted", "below it, backwards", "negative indices, and empty ranges"],
)
def test_indices_that_cannot_fail_have_no_checks(function):
    program = compiled_like_eager(function)
    assert "count=given" in str(simplify(program.graph))
    assert "check" not in [kernel.kind for kernel in program.plan.all_kernels()]


@pytest.mark.parametrize(
    "function",
    [
        pairs(lambda i: (i + 1, 21)),
        pairs(lambda i: (0, i), lambda i, j: j + 2),
        pairs(lambda i: (0, i), lambda i, j: j - i - 2),
    ],
)
def test_an_index_that_is_just_out_of_range_raises(function):
    with pytest.raises(IndexError):
        tg.jit(function)(X)


def test_the_second_derivative_of_a_recurrence_reads_its_stacks():
    def function(x):
        y = x[0]
        for i in range(20):
            for j in range(i - 5):
                y = np.sin(y) + x[j]
        return y

    compiled_like_eager(tg.grad(lambda x: np.sum(tg.grad(function)(x) ** 2)))


def test_a_loop_that_may_break_stays_as_it_is():
    def function(x):
        total = 0.0
        for i in range(20):
            for j in range(i, 20):
                if x[j] > 0.5:
                    break
                total = total + x[j]
        return total

    assert "count=given" not in str(simplify(compiled_like_eager(function).graph))


@pytest.mark.parametrize("limit", [-2, 0, 3])
def test_the_counter_ends_as_it_would_have(limit):
    def function(x, n):
        return tg.while_loop(lambda s: s[0] < n, lambda s: (s[0] + 1, s[1] * x + s[0]), (0, x))

    for ours, eager in zip(tg.jit(function)(X, np.array(limit)), function(X, np.array(limit))):
        np.testing.assert_allclose(ours, eager, rtol=1e-13)
