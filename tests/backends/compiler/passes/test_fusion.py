"""Which nodes share a loop."""

import pytest
from programs import MATRIX, VECTOR, kernels

from tapegrad.backends.compiler.passes.fusion import LARGEST_GROUP


def test_elementwise_work_joins_the_reduction_that_reads_it():
    def function(xp, x, b):
        return xp.sum(xp.tanh(x + b) * x, (1,), False)

    assert kernels(function, MATRIX, VECTOR) == ["loop[6, 8] add tanh multiply sum"]


def test_results_that_share_work_share_a_loop():
    def function(xp, x):
        return xp.exp(x) + 1, xp.exp(x) * x

    assert kernels(function, MATRIX) == ["loop[6, 8] exp add multiply"]


def test_work_waits_for_its_reader_rather_than_being_stored():
    def function(xp, x):
        return (1 - x * x) * xp.matmul(x, xp.matmul(xp.transpose(x, (1, 0)), x))

    assert kernels(function, MATRIX)[-1] == "loop[6, 8] multiply subtract multiply"


def test_a_long_chain_is_cut():
    def function(xp, x):
        for _ in range(3 * LARGEST_GROUP):
            x = xp.sin(x)
        return x

    assert len(kernels(function, VECTOR)) == 3


@pytest.mark.parametrize(
    ("read", "loops"),
    [
        ((0, slice(1, None)), ["loop[7] sin"]),
        ((1, slice(1, None)), ["loop[7] sin"]),
        ((1, slice(-1)), ["loop[7] sin", "loop[7]"]),
    ],
    ids=["elsewhere", "the same elements", "shifted"],
)
def test_a_read_shares_the_loop_that_overwrites_its_array_unless_they_clash(read, loops):
    def function(xp, x):
        x = xp.setitem(x, 1, (0, 0))
        return xp.setitem(x, xp.sin(xp.getitem(x, read)), (1, slice(1, None)))

    assert kernels(function, MATRIX) == ["loop[6, 8]", "loop[]", *loops]
