"""Arrays to which one value has been added at several shifted places."""

import numpy as np
import pytest
from programs import graph_of, ops, run_on_cpu
from regions import interpret

from tapegrad.backends.compiler.lowering.lower import lower

GRID = np.arange(400.0).reshape(20, 20)
INNER, BEFORE, AFTER = slice(1, -1), slice(-2), slice(2, None)
CROSS = [(BEFORE, INNER), (AFTER, INNER), (INNER, BEFORE), (INNER, AFTER)]


def additions(start, places, scales=(1, 1, 1, 1), read=(slice(None, None, -1), INNER)):
    """How many `add_to` nodes are left, once the program has been seen to give the right result."""

    def function(xp, x):
        total, part = start(xp, x), xp.getitem(x, (INNER, INNER))
        for index, scale in zip(places, scales):
            total = xp.add_at(total, part * scale, index)
        return xp.getitem(total, read) * 2

    graph = graph_of(function, GRID)
    np.testing.assert_array_equal(run_on_cpu(graph, GRID), interpret(graph, GRID))
    return ops(lower(graph)).count("add_to")


def zeros(xp, x):
    return xp.full(x.shape, 0, x.dtype)


@pytest.mark.parametrize("start", [zeros, lambda xp, x: x, lambda xp, x: xp.add_at(x, 1.0, (3,))])
def test_they_become_shifted_reads(start):
    assert additions(start, CROSS) <= 1


def test_places_may_run_backwards():
    assert additions(zeros, [(slice(i + 17, i - 1 if i else None, -1), INNER) for i in range(3)]) == 0


def test_they_stay_where_that_would_save_nothing():
    assert additions(zeros, CROSS, scales=(1, 2, 3, 4)) == 4
    assert additions(zeros, CROSS, read=(0,)) == 4
    assert additions(lambda xp, x: xp.transpose(x, (1, 0)), CROSS) == 4
