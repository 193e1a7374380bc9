"""A costly function of the element at a loop's position is computed in front of the loop."""

import numpy as np
import pytest
from tangles import outline

import tapegrad as tg
from tapegrad.backends.compiler.simplify.pipeline import simplify

X = np.random.default_rng(0).normal(size=20)


def outside_and_inside(function):
    """The equations before the first loop and the rest, once the results are found to be those of eager code."""
    compiled = tg.jit(function)
    np.testing.assert_allclose(compiled(X), function(X), rtol=1e-12)
    return outline(simplify(compiled.programs[0].graph)).split("loop", 1)


def recurrence(count, angle):
    def function(x):
        y = x
        for i in range(count):
            y = y * np.sin(angle(x, y, i)) + 1
        return y.sum()

    return function


@pytest.mark.parametrize(
    "function",
    [
        recurrence(20, lambda x, y, i: x[i]),
        lambda x: tg.scan(lambda y, row: (y * np.sin(row) + 1, None), x[0], x, reverse=True)[0],
    ],
    ids=["indexed", "scanned in reverse"],
)
def test_a_loop_and_its_gradient_share_one_table(function):
    outside, inside = outside_and_inside(tg.grad(function))
    assert outside.count("sin") == 1
    assert "sin" not in inside


@pytest.mark.parametrize(
    "function",
    [
        recurrence(19, lambda x, y, i: x[i]),
        recurrence(20, lambda x, y, i: x[19 - i]),
        recurrence(20, lambda x, y, i: y[i]),
    ],
    ids=["part of the array", "another index", "an array that changes"],
)
def test_the_function_stays_inside_with(function):
    assert "sin" in outside_and_inside(function)[1]
