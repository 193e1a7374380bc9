"""What runs inside a loop or a branch, and what does not."""

import numpy as np
import pytest
from programs import graph_of, run_on_cpu
from regions import branch, interpret, loop

from tapegrad.backends.compiler.ir.graph import Count
from tapegrad.backends.compiler.lowering.lower import lower
from tapegrad.backends.compiler.plan import plan

pytestmark = pytest.mark.usefixtures("indexed_symbols")

LARGE, ROWS = np.arange(1000.0), np.arange(1200.0).reshape(6, 200)
YES = np.array(True)


def planned(function, *arrays):
    """The plan, once it has been seen to give the right results."""
    graph = graph_of(lambda *given: tuple(function(*given)), *arrays)
    for got, want in zip(run_on_cpu(graph, *arrays), interpret(graph, *arrays), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-12, strict=True)
    return plan(lower(graph))


def inside(function, *arrays):
    """The kernels that are in a region."""
    kernels = planned(function, *arrays).kernels
    return [inner for kernel in kernels for region in kernel.regions for inner in region.all_kernels()]


def words(kernels):
    return " ".join(map(str, kernels))


def sweeps(function, *arrays):
    """How many kernels in regions go through a large array."""
    return sum(kernel.points > 100 for kernel in inside(function, *arrays))


class TestHoisting:
    def test_work_that_does_not_change_leaves_both_of_two_loops(self):
        def function(xp, x):
            def outer(i, u):
                return loop(xp, lambda j, v: [v * xp.tanh(x) + xp.sin(i * 1.0)], [u], count=2)

            return loop(xp, outer, [x], count=3)

        (repeat,) = [kernel for kernel in planned(function, LARGE).kernels if kernel.regions]
        (inner,) = [kernel for kernel in repeat.regions[0].kernels if kernel.regions]
        assert "tanh" not in words(repeat.regions[0].all_kernels())
        assert "sin" not in words(inner.regions[0].kernels)

    def test_costly_work_stays_in_its_side_and_is_not_shared(self):
        def function(xp, x, flag):
            (y,) = branch(xp, flag, lambda: [xp.tanh(x) + 1], lambda: [xp.tanh(x) + 2])
            return y, xp.tanh(x)

        assert words(planned(function, LARGE, YES).all_kernels()).count("tanh") == 3
        assert words(inside(function, LARGE, ~YES)).count("tanh") == 2

    def test_a_branch_of_trifles_becomes_a_selection(self):
        def function(xp, x, flag):
            return branch(xp, flag, lambda: [x + 1, x], lambda: [xp.add_at(x, np.nan, (0,)) * 2, x])

        assert not inside(function, LARGE[:2], YES) and not inside(function, LARGE[:2], ~YES)
        assert inside(function, LARGE, YES)

    @pytest.mark.parametrize(
        ("choose", "branches"),
        [
            (lambda xp, y, x: branch(xp, y + x < 0, lambda: [-y], lambda: [y]), 1),
            (lambda xp, y, x: branch(xp, x < 0, lambda: [-y], lambda: [y]), 0),
            (lambda xp, y, x: branch(xp, y < 0, lambda: [-y], lambda: [y - x]), 0),
            (lambda xp, y, x: branch(xp, y < x, lambda: [x], lambda: [y]), 0),
        ],
        ids=["a correction", "a test of data", "two sides", "a maximum"],
    )
    def test_of_the_trifles_in_a_loop_only_a_correction_of_its_state_stays_a_branch(self, choose, branches):
        def function(xp, xs):
            return loop(xp, lambda i, y, x: choose(xp, y, x), [xs[0]], [xs], count=len(LARGE))

        assert [x.kind for x in inside(function, np.cos(LARGE))].count("branch") == branches

    def test_writes_of_constants_to_a_small_constant_fold(self):
        def function(xp, x):
            def body(i, y):
                weights = xp.setitem(xp.full((8,), 1, x.dtype), 5.0, (slice(None, None, -3),))
                return [y * xp.add_at(weights, 2.0, (slice(1, 3),))]

            return loop(xp, body, [x], count=2)

        assert "add_to" not in words(planned(function, LARGE[:8]).all_kernels())

    def test_a_loop_that_repeats_the_corrections_of_another_branches_too(self):
        def function(xp, x):
            def forward(i, y):
                is_low = y < 0
                return [branch(xp, is_low, lambda: [-y], lambda: [y])[0] - 1, is_low]

            y, choices = loop(xp, forward, [x], count=9)
            return loop(xp, lambda i, g, c: branch(xp, c, lambda: [-g], lambda: [g]), [y], [choices], count=9)

        assert [x.kind for x in inside(function, np.array(2.5))].count("branch") == 2

    @pytest.mark.parametrize(
        "product", [lambda xp, a, v: xp.matmul(a, v), lambda xp, a, v: xp.matmul(v, xp.transpose(a, (1, 0)))]
    )
    def test_a_tiny_matrix_is_turned_before_the_loop_so_that_its_product_sums_whole_vectors(self, product):
        def function(xp, a, v):
            return loop(xp, lambda i, v: [product(xp, a, v)], [v], count=3)

        kernels = planned(function, LARGE[:25].reshape(5, 5), LARGE[:5]).kernels
        assert [x.points for x in kernels if x.is_copy].count(25) == 1

    @pytest.mark.parametrize("count", [0, Count.WHILE])
    def test_no_check_fires_in_a_loop_that_makes_no_pass(self, count):
        def function(xp, x, flag, index):
            return tuple(loop(xp, lambda i, on, y: [y < 0, y + xp.getitem(x, (index,))], [flag, x[0]], count=count))

        arrays = LARGE, ~YES, np.array(5000)
        assert run_on_cpu(graph_of(function, *arrays), *arrays)[1] == 0

    def test_a_loop_whose_results_are_dead_still_makes_its_checks(self):
        def function(xp, x):
            loop(xp, lambda i: [xp.getitem(x, (i * 400,))], [], count=4)
            return x + 1

        with pytest.raises(IndexError, match="1200"):
            run_on_cpu(graph_of(function, LARGE), LARGE)


class TestRangeChecks:
    @pytest.mark.parametrize(
        ("index", "is_checked"),
        [
            (lambda i: i, False),
            (lambda i: 2 * i + 1, False),
            (lambda i: 8 - i, False),
            (lambda i: i - 3, False),
            (lambda i: i * i - i, True),
        ],
    )
    def test_an_index_that_cannot_fail_has_none(self, index, is_checked):
        def function(xp, x):
            return loop(xp, lambda i, y: [y * 2 + xp.getitem(x, (index(i),))], [x[0]], count=5)

        assert ("check" in words(inside(function, LARGE[:13]))) == is_checked

    def test_an_index_that_wraps_round_keeps_its_check(self):
        def function(xp, x):
            return loop(xp, lambda i, y: [y + xp.getitem(x, (xp.astype(i * 50, np.dtype("int8")),))], [x[0]], count=4)

        assert "check" in words(inside(function, LARGE[:151]))


def write(xp, u, i):
    return xp.setitem(u, xp.getitem(u, (i + 1,)) * 2, (i,))


def write_and_read_the_old(xp, u, i):
    new = xp.setitem(u, 1.5, (i,))
    return xp.add_at(new, xp.getitem(u, ((i * 7) % 5,)) + u[2] + xp.getitem(new, (i + 1,)), (3,))


def write_in_a_branch(xp, u, i):
    return branch(xp, i % 2 == 0, lambda: [write(xp, u, i)], lambda: [u])[0]


def write_in_a_loop(xp, u, i):
    return loop(xp, lambda j, v: [write_in_a_branch(xp, v, i + j)], [u], count=3)[0]


def write_in_all_ways(xp, u, i):
    v = write_in_a_branch(xp, write_in_a_loop(xp, write(xp, u, i), i), i)
    return write_and_read_the_old(xp, v, i)


class TestMemory:
    @pytest.mark.parametrize(
        "step", [write, write_and_read_the_old, write_in_a_branch, write_in_a_loop, write_in_all_ways]
    )
    def test_a_write_by_index_costs_what_it_writes(self, step):
        def function(xp, x):
            return loop(xp, lambda i, u: [step(xp, u, i), xp.getitem(u, (i,)), u[7]], [x], count=5)

        assert sweeps(function, LARGE) == 0

    def test_the_margins_of_a_padded_array_are_written_once(self):
        def function(xp, x):
            def body(i, u):
                edged = xp.concatenate([xp.full((1, 200), 0, u.dtype), u, x[:1]], 0)
                edged = xp.concatenate([xp.full((8, 30), 1, u.dtype), edged], 1)
                return [edged[2:, 30:] - edged[:-2, :-30], xp.setitem(x, u[0], (1,))[::-1] * 2]

            return loop(xp, body, [x], count=3)

        assert sorted(kernel.points for kernel in inside(function, ROWS) if kernel.is_copy)[-3:] == [200, 200, 1200]

    def test_a_carry_that_is_written_and_then_dropped_is_not_copied(self):
        def function(xp, x):
            return loop(xp, lambda i, u: [xp.add_at(u, 1.0, (i,)) * 2], [x], count=3)

        assert sweeps(function, LARGE) == 1

    @pytest.mark.parametrize("count", [2, 3, 4, 5, 6])
    def test_carries_that_change_places_are_not_copied(self, count):
        def swap(xp, a, b, c):
            return loop(xp, lambda i, a, b, c: [b, write(xp, c, i), a], [a, b, c], count=count)

        def shift(xp, a, b, c):
            return loop(xp, lambda i, a, b, c: [b, c, a[::-1] + b * c[::-1] / 1e4], [a, b, c], count=count)

        arrays = LARGE, LARGE + 1, LARGE + 2
        assert (sweeps(swap, *arrays), sweeps(shift, *arrays)) == (0, 1)

    @pytest.mark.parametrize("view", [lambda x: x, lambda x: x[::-1, 10:], lambda x: x.xp.transpose(x, (1, 0))[:5]])
    def test_rows_are_read_and_written_in_their_stacks(self, view):
        def function(xp, x):
            rows = view(x)
            return loop(xp, lambda i, u, row: [u + row, u * row], [rows[0]], [rows], count=rows.shape[0], reverse=True)

        assert not any(kernel.is_copy for kernel in inside(function, ROWS))
