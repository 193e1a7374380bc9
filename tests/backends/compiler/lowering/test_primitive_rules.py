"""Primitives that are left to NumPy on the GPU, and have several results."""

import numpy as np
from programs import graph_of, run_on_cpu

from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.lowering.lower import lower
from tapegrad.backends.compiler.plan import plan

A = np.arange(12.0).reshape(4, 3) ** 2


def test_each_result_of_a_host_call_is_written_straight_to_its_own_array():
    graph = graph_of(lambda xp, a: xp.linalg("svd", a), A)
    assert [kernel.kind for kernel in plan(lower(graph, "cuda")).kernels] == ["host"]
    for actual, expected in zip(run_on_cpu(graph, A), NUMPY.linalg("svd", A), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_a_result_that_is_not_used_is_not_stored():
    graph = graph_of(lambda xp, a: xp.linalg("svd", a)[1] * 2, A)
    host, _ = plan(lower(graph, "cuda")).kernels
    assert [x.buffer.size for x in host.accesses if x.writes] == [3]
    np.testing.assert_allclose(run_on_cpu(graph, A)[0], 2 * np.linalg.svdvals(A))


def test_equal_calls_are_made_once_and_unused_ones_not_at_all():
    def function(xp, a):
        xp.linalg("svd", a)
        return xp.matmul(xp.linalg("qr", a)[0], xp.linalg("qr", a)[1])

    assert [str(x) for x in plan(lower(graph_of(function, A), "cuda")).kernels] == ["host[]", "matmul[4, 3, 3]"]
    np.testing.assert_allclose(run_on_cpu(graph_of(function, A), A)[0], A, atol=1e-12)


def test_results_may_be_written_to_and_may_replace_an_input():
    def function(xp, a):
        q, r = xp.linalg("qr", a)
        return q, xp.setitem(r, 7, (0, 0)), r

    q, r = np.linalg.qr(A)
    replaced, changed, unchanged = run_on_cpu(graph_of(function, A, replacing=[0]), A, first=0)
    np.testing.assert_allclose(replaced, q)
    np.testing.assert_allclose(unchanged, r)
    r[0, 0] = 7
    np.testing.assert_allclose(changed, r)
