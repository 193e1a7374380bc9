"""What each compiler pass makes of small graphs. That the results are right is tested with random programs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import nodes_of

from tapegrad.backends.compiler.ir import limits
from tapegrad.backends.compiler.ir.nodes import Node
from tapegrad.backends.compiler.passes.arena import place_temporaries
from tapegrad.backends.compiler.passes.fusion import LARGEST_GROUP
from tapegrad.backends.compiler.plan import plan

MATRIX, VECTOR = np.zeros((6, 8), "float32"), np.zeros(8, "float32")


def ops(graph):
    return [node.op for node in graph.nodes() if node.op not in ("input", "constant")]


def kernels(function, *arrays, **options):
    return [str(kernel) for kernel in plan(nodes_of(function, *arrays, **options)).kernels]


class TestSimplification:
    def test_the_graph_prints(self):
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

    def test_equal_work_is_done_once_and_unused_work_not_at_all(self):
        assert ops(nodes_of(lambda xp, x: (xp.sin(x), xp.exp(x) + xp.exp(x))[1], MATRIX)) == ["exp", "add"]

    def test_constants_fold_and_identities_vanish(self):
        assert ops(nodes_of(lambda xp, x: (x * xp.exp(xp.full((8,), 0, x.dtype))) ** 2 / 1, MATRIX)) == ["multiply"]

    def test_what_nan_and_infinity_would_change_stays(self):
        assert ops(nodes_of(lambda xp, x: (x * 0, x - x), MATRIX)) == ["multiply", "subtract"]

    def test_work_is_not_repeated_along_a_broadcast(self):
        graph = nodes_of(lambda xp, b: xp.exp(xp.broadcast_to(b, (1000, 8))), VECTOR)
        assert graph.nodes()[-1].shape == (8,)

    def test_views_compute_nothing(self):
        def function(xp, x):
            return xp.exp(xp.reshape(xp.getitem(xp.transpose(x, (1, 0)), (slice(None, None, 2),)), (2, 2, 3, 2)))

        assert ops(nodes_of(function, MATRIX)) == ["exp"]

    @settings(max_examples=200, derandomize=True, database=None)
    @given(
        st.permutations([0, 1, 2]), st.sampled_from([1, 2, -1]), st.permutations([1, 2, 2, 3, -1]), st.integers(0, 4)
    )
    def test_a_reshape_is_a_view_exactly_when_it_is_one_in_numpy(self, order, step, lengths, drop):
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


class TestFusion:
    def test_elementwise_work_joins_the_reduction_that_reads_it(self):
        def function(xp, x, b):
            return xp.sum(xp.tanh(x + b) * x, (1,), False)

        assert kernels(function, MATRIX, VECTOR) == ["loop[6, 8] add tanh multiply sum"]

    def test_results_that_share_work_share_a_loop(self):
        def function(xp, x):
            return xp.exp(x) + 1, xp.exp(x) * x

        assert kernels(function, MATRIX) == ["loop[6, 8] exp add multiply"]

    def test_work_waits_for_its_reader_rather_than_being_stored(self):
        def function(xp, x):
            return (1 - x * x) * xp.matmul(x, xp.matmul(xp.transpose(x, (1, 0)), x))

        assert kernels(function, MATRIX)[-1] == "loop[6, 8] multiply subtract multiply"

    def test_a_long_chain_is_cut(self):
        def function(xp, x):
            for _ in range(3 * LARGEST_GROUP):
                x = xp.sin(x)
            return x

        assert len(kernels(function, VECTOR)) == 3

    def test_a_product_that_is_only_read_transposed_is_computed_that_way(self):
        def function(xp, a, b):
            return xp.transpose(xp.matmul(a, b), (1, 0))

        assert kernels(function, MATRIX, np.zeros((8, 3), "float32")) == ["matmul[3, 6, 8]"]


class TestMemory:
    def test_an_update_overwrites_its_input_after_the_last_read(self):
        def function(xp, w):
            return w - 1, xp.sum(w * w, (0,), False)

        assert kernels(function, VECTOR, replacing=[0]) == ["loop[8] multiply sum", "loop[8] subtract"]

    @pytest.mark.parametrize(
        ("function", "count"),
        [(lambda xp, a, b: (b, a), 3), (lambda xp, a, b: (xp.getitem(a, (slice(None, None, -1),)), b + 1), 3)],
    )
    def test_a_result_that_cannot_be_written_in_place_is_copied(self, function, count):
        assert len(kernels(function, VECTOR, VECTOR, replacing=[0, 1])) == count

    def test_the_arena_does_not_grow_with_depth(self):
        def function(xp, x, w):
            for _ in range(30):
                x = xp.tanh(xp.matmul(x, w))
            return x

        planned = plan(nodes_of(function, MATRIX, np.zeros((8, 8), "float32")))
        _, size = place_temporaries([([kernel], {}) for kernel in planned.kernels])
        assert size == 2 * MATRIX.nbytes


class TestUpdates:
    def test_a_read_takes_the_value_that_was_written_or_was_there_before(self):
        def function(xp, x, row):
            for i in (1, 2, 3):
                x = xp.setitem(x, row * (i + 1), (i,))
            return xp.getitem(xp.add_at(x, row, (1,)), (1,)) - xp.getitem(x, (0,))

        assert ops(nodes_of(function, MATRIX, VECTOR)) == ["multiply", "add", "subtract"]

    @pytest.mark.parametrize(
        ("read", "loops"),
        [
            ((0, slice(1, None)), ["loop[7] sin"]),
            ((1, slice(1, None)), ["loop[7] sin"]),
            ((1, slice(-1)), ["loop[7] sin", "loop[7]"]),
        ],
        ids=["elsewhere", "the same elements", "shifted"],
    )
    def test_a_read_shares_the_loop_that_overwrites_its_array_unless_they_clash(self, read, loops):
        def function(xp, x):
            x = xp.setitem(x, 1, (0, 0))
            return xp.setitem(x, xp.sin(xp.getitem(x, read)), (1, slice(1, None)))

        assert kernels(function, MATRIX) == ["loop[6, 8]", "loop[]", *loops]

    @pytest.mark.parametrize(("rows", "copy"), [(2, "loop[2, 8]"), (6, "loop[6, 8]")])
    def test_only_what_is_read_after_a_write_is_saved_from_it(self, rows, copy):
        def function(xp, x):
            old = xp.setitem(x, 1, (0, 0))
            return xp.getitem(xp.setitem(old, 2, (1, 1)), (1,)) * xp.getitem(old, (slice(rows),))

        assert kernels(function, MATRIX) == ["loop[6, 8]", "loop[]", copy, "loop[]", f"{copy} multiply"]

    def test_reading_back_a_scatter_needs_none_of_the_other_elements(self):
        def function(xp, values, index):
            return xp.getitem(xp.setitem(xp.full((1000,), 0, values.dtype), values, (index,)), (index,))

        assert max(kernel.points for kernel in plan(nodes_of(function, VECTOR, VECTOR.astype(int))).kernels) == 8


def test_a_graph_past_the_limit_is_refused(monkeypatch):
    def function(xp, x):
        while True:
            x = xp.sin(x)

    monkeypatch.setattr(limits, "MOST_NODES", 100)
    with pytest.raises(RuntimeError, match="more than 100 operations"):
        nodes_of(function, VECTOR)
