"""A loop's products read a copy of their matrix that is made once."""

import numpy as np
import pytest
from programs import execute, graph_of
from regions import interpret, loop

from tapegrad.backends.compiler.cpu.executable import Executable
from tapegrad.backends.compiler.cpu.packed_weights import pack_weights
from tapegrad.backends.compiler.cpu.target import host
from tapegrad.backends.compiler.lowering.lower import lower
from tapegrad.backends.compiler.plan import plan


def numbers(*shape, dtype="float32"):
    return np.random.default_rng(sum(shape)).integers(-2, 3, shape).astype(dtype)


def count_copies(function, *inputs):
    """The program must give the right results too, when its plan is compiled for a second time."""
    graph = graph_of(function, *inputs)
    planned = plan(lower(graph))
    Executable(planned)
    for ours, theirs in zip(
        execute(Executable(planned), inputs)[len(inputs) :], interpret(graph, *inputs), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)
    return len(pack_weights(planned.kernels, host())) - len(planned.kernels)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("rows", "width", "copies"), [(2, 128, 2), (33, 128, 2), (40, 320, 2), (5, 67, 1), (200, 128, 0)]
)
def test_each_layout_of_a_weight_is_copied_once(dtype, rows, width, copies):
    def function(xp, h, weights):
        weight = xp.getitem(weights + 1, (1,))

        def body(i, h):
            h = xp.sign(xp.matmul(h, weight))
            return [xp.sign(xp.matmul(xp.matmul(h, xp.transpose(weight, (1, 0))), weight)), h]

        return tuple(loop(xp, body, [h], count=5))

    assert count_copies(function, numbers(rows, width, dtype=dtype), numbers(2, width, width, dtype=dtype)) == copies


def test_a_matrix_that_changes_is_not_copied():
    def function(xp, h, weight, rows):
        def body(i, h, weight, row):
            return [xp.sign(xp.matmul(xp.matmul(h, weight), row)), -weight]

        return tuple(loop(xp, body, [h, weight], [rows], count=5))

    assert count_copies(function, numbers(4, 128), numbers(128, 128), numbers(5, 128, 128)) == 0


def test_an_inner_loop_gets_a_copy_of_each_row_of_the_outer_one():
    def function(xp, h, rows):
        def body(i, h, row):
            return loop(xp, lambda j, h: [xp.sign(xp.matmul(h, xp.transpose(row, (1, 0))))], [h], count=4)

        return tuple(loop(xp, body, [h], [rows], count=5))

    assert count_copies(function, numbers(4, 128), numbers(5, 128, 128)) == 0
