"""Reads by computed indices, among writes."""

import numpy as np
from programs import VECTOR, nodes_of, ops

from tapegrad.backends.compiler.passes.early_gathers import hasten_gathers


def test_a_gather_moves_ahead_of_the_write_that_would_overwrite_its_array():
    def function(xp, x, index):
        xp.getitem(x, (index,))  # so that the offsets are older than the writes
        old = xp.setitem(x, 1, (0,))
        return xp.setitem(old, 2, (1,)), xp.getitem(old, (index,))

    graph = nodes_of(function, VECTOR, np.zeros(3, int))
    assert ops(graph)[-3:] == ["set", "set", "gather"]
    assert ops(hasten_gathers(graph))[-3:] == ["set", "gather", "set"]


def test_a_gather_from_an_array_that_is_not_written_stays():
    graph = nodes_of(lambda xp, x, index: xp.getitem(x, (index,)), VECTOR, np.zeros(3, int))
    assert hasten_gathers(graph) is graph
