"""Nodes, and the strided views that join them."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import MATRIX, VECTOR, nodes_of

from tapegrad.backends.compiler.ir.nodes import Node


def test_the_graph_prints():
    graph = nodes_of(lambda xp, x, b: xp.sum(x * 2 + b, (1,), False), MATRIX, VECTOR)
    assert str(graph).splitlines() == [
        "%0: float32[6, 8] = input(0)",
        "%1: float32[8] = input(1)",
        "%2: float32[1] = constant([2.])",
        "%3: float32[6, 8] = multiply(%0, %2[(6, 8) by (0, 0) from 0])",
        "%4: float32[6, 8] = add(%3, %1[(6, 8) by (0, 1) from 0])",
        "%5: float32[6] = sum(%4, (1,))",
        "return %5",
    ]


@settings(max_examples=200, derandomize=True, database=None)
@given(st.permutations([0, 1, 2]), st.sampled_from([1, 2, -1]), st.permutations([1, 2, 2, 3, -1]), st.integers(0, 4))
def test_a_reshape_is_a_view_exactly_when_it_is_one_in_numpy(order, step, lengths, drop):
    base = np.arange(4 * 6 * 4).reshape(4, 6, 4)
    source = base.transpose(order)[::step]
    target = source.reshape([n for i, n in enumerate(lengths) if i != drop or n == -1])
    strides = tuple(stride // base.itemsize for stride in source.strides)
    view = Node("input", (), base.shape, base.dtype).view._replace(shape=source.shape, strides=strides)
    reshaped = view.reshape(target.shape)
    assert (reshaped is not None) == np.shares_memory(target, base)
    if reshaped:
        addresses = np.tensordot(reshaped.strides, np.indices(target.shape), 1)
        np.testing.assert_array_equal(addresses + source.flat[0], target)
