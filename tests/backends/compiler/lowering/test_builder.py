"""What the builder simplifies. That the results are right is tested with random programs."""

import numpy as np
import pytest
from programs import MATRIX, VECTOR, graph_of, named, nodes_of, ops, run_on_cpu

from tapegrad.backends.compiler.ir import limits
from tapegrad.backends.compiler.ir.symbols import TraceError
from tapegrad.backends.compiler.lowering.lower import lower
from tapegrad.backends.compiler.plan import plan


def test_equal_work_is_done_once_and_unused_work_not_at_all():
    assert ops(nodes_of(lambda xp, x: (xp.sin(x), xp.exp(x) + xp.exp(x))[1], MATRIX)) == ["exp", "add"]


def test_constants_fold_and_identities_vanish():
    assert ops(nodes_of(lambda xp, x: (x * xp.sqrt(xp.full((8,), 1, x.dtype))) ** 2 / 1, MATRIX)) == ["multiply"]


def test_any_row_of_one_number_repeated_is_that_number_but_its_index_is_checked():
    def function(xp, x, index):
        return x * xp.getitem(xp.full((9, 8), 1, x.dtype), (index,))

    assert not {"gather", "multiply"} & set(ops(nodes_of(function, VECTOR, np.array(2))))
    with pytest.raises(IndexError):
        run_on_cpu(graph_of(function, VECTOR, np.array(9)), VECTOR, np.array(9))


def test_what_nan_and_infinity_would_change_stays():
    assert ops(nodes_of(lambda xp, x: (x * 0, x - x), MATRIX)) == ["multiply", "subtract"]


def test_work_is_not_repeated_along_a_broadcast():
    graph = nodes_of(lambda xp, b: xp.exp(xp.broadcast_to(b, (1000, 8))), VECTOR)
    assert graph.nodes()[-1].shape == (8,)


def test_views_compute_nothing():
    def function(xp, x):
        return xp.exp(xp.reshape(xp.getitem(xp.transpose(x, (1, 0)), (slice(None, None, 2),)), (2, 2, 3, 2)))

    assert ops(nodes_of(function, MATRIX)) == ["exp"]


def test_reading_back_a_scatter_needs_none_of_the_other_elements():
    def function(xp, values, index):
        return xp.getitem(xp.setitem(xp.full((1000,), 0, values.dtype), values, (index,)), (index,))

    assert max(kernel.points for kernel in plan(nodes_of(function, VECTOR, VECTOR.astype(int))).kernels) == 8


def test_equal_work_is_shared_across_the_regions_of_different_ops():
    first, second = named("first", lambda xp, x: xp.exp(x) + 1), named("second", lambda xp, x: xp.exp(x) * x)
    assert ops(nodes_of(lambda xp, x: (xp.run(first, x), xp.run(second, x)), VECTOR)) == ["exp", "add", "multiply"]


def test_the_limit_counts_the_nodes_that_a_primitive_expands_to(monkeypatch):
    graph = graph_of(lambda xp, x: xp.special(x, "digamma"), VECTOR)
    monkeypatch.setattr(limits, "MOST_NODES", 20)
    with pytest.raises(TraceError, match="more than 20 operations"):
        lower(graph)
