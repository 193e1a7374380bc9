"""Ops that are made of others keep their names, and share their regions where that is sound."""

import weakref
from types import SimpleNamespace

import numpy as np
from programs import MATRIX, VECTOR, graph_of, named, run_on_cpu

from tapegrad.backends.arrays.dtypes import FLOAT32
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.ir.symbols import SymbolicFloat
from tapegrad.backends.compiler.ir.tracer import Tracer

AFFINE = named("affine", lambda xp, x, scale: x * scale + x)
ONES = np.ones(8, "float32")


def names(graph):
    return [equation.name for equation in graph.equations]


def regions(graph):
    return {region for equation in graph.equations for region in equation.regions}


def test_an_op_is_one_equation_whose_region_is_its_kernel():
    graph = graph_of(lambda xp, x: xp.run(AFFINE, x, 3), VECTOR)
    assert names(graph) == ["affine"] and names(*regions(graph)) == ["multiply", "add"]


def test_an_op_of_one_primitive_is_that_primitive():
    times = named("times", lambda xp, a, b: a * b)
    graph = graph_of(lambda xp, a, b: xp.run(times, a, b), VECTOR, np.zeros(8))
    assert names(graph) == ["astype", "multiply"]


def test_a_kernel_is_traced_once_for_each_combination_of_types():
    shapes = []
    op = named("op", lambda xp, x: shapes.append(x.shape) or x * x + 1)
    graph = graph_of(lambda xp, a, b: (xp.run(op, xp.run(op, a)), xp.run(op, b), xp.run(op, a)), VECTOR, MATRIX)
    assert shapes == [(8,), (6, 8)] and len(regions(graph)) == 2


def test_settings_that_are_equal_but_unlike_do_not_share_a_region():
    op = named("op", lambda xp, x, pair: xp.copysign(x, pair[0]) * (x > 0) + (x > 0) * pair[0])
    numbers = [0.0, -0.0, 0, False, 1, 1.0, True, np.float64(1), np.float32(1), np.float32(2)]
    graph = graph_of(lambda xp, x: tuple(xp.run(op, x, (number, None)) for number in numbers), ONES)
    for actual, number in zip(run_on_cpu(graph, ONES), numbers, strict=True):
        np.testing.assert_array_equal(actual, op.forward(NUMPY, ONES, (number, None)), strict=True)


def test_the_region_for_one_array_given_twice_does_not_serve_two():
    graph = graph_of(lambda xp, a, b: (xp.run(AFFINE, a, a), xp.run(AFFINE, a, b)), ONES, ONES)
    assert [x[0] for x in run_on_cpu(graph, 2 * ONES, 5 * ONES)] == [6, 12]


def test_a_constant_argument_is_not_built_into_the_region():
    op = named("op", lambda xp, x, scale: x * scale + 2)
    graph = graph_of(lambda xp, x: tuple(xp.run(op, x, xp.full((), n, FLOAT32)) for n in (2, 5)), ONES)
    assert len(regions(graph)) == 1 and [x[0] for x in run_on_cpu(graph, ONES)] == [4, 7]


def test_an_object_that_may_change_is_read_at_each_use():
    op, table = named("op", lambda xp, x, table: x * table + x), ONES.copy()

    def function(xp, x):
        first = xp.run(op, x, table)
        table[:] = 7
        return first, xp.run(op, x, table)

    assert [x[0] for x in run_on_cpu(graph_of(function, ONES), ONES)] == [2, 8]


def test_outlines_share_a_region_if_their_shapes_are_equal():
    op = named("op", lambda xp, g, out, x: xp.broadcast_to(g / x.shape[0], x.shape))
    outlines = [SimpleNamespace(shape=(n, 8), ndim=2, dtype=FLOAT32) for n in (2, 4, 2)]
    graph = graph_of(lambda xp, g: tuple(xp.run(op, g, None, x) for x in outlines), ONES)
    assert len(regions(graph)) == 2 and [x[0, 0] for x in run_on_cpu(graph, ONES)] == [0.5, 0.25, 0.5]


def test_symbols_inside_a_setting_are_inputs():
    op = named("op", lambda xp, x, index: -xp.getitem(x, index))
    arrays = np.arange(6.0).reshape(2, 3), np.array([2]), np.array([0])
    graph = graph_of(lambda xp, x, i, j: (xp.run(op, x, (1, i)), xp.run(op, x, (1, j))), *arrays)
    assert len(regions(graph)) == 1 and [x[0] for x in run_on_cpu(graph, *arrays)] == [-5, -3]


def test_a_late_number_is_captured_through_every_level():
    outer = named("outer", lambda xp, x, rate: -xp.run(AFFINE, x, rate))
    graph = graph_of(
        lambda xp, x, *rates: tuple(xp.run(outer, x, SymbolicFloat(r, [0])) for r in rates), ONES, *np.ones(2)
    )
    assert [x.regions[0].captures for x in graph.equations] == [(rate,) for rate in graph.inputs[1:]]
    assert [x[0] for x in run_on_cpu(graph, ONES, 2.0, 5.0)] == [-3, -6]


def test_a_kernel_may_return_several_results_and_its_own_argument():
    op = named("op", lambda xp, x: (x + 1, x, x * 5))
    graph = graph_of(lambda xp, x: xp.run(op, xp.run(op, x)[0]), ONES)
    assert names(graph) == ["op", "op"] and [x[0] for x in run_on_cpu(graph, ONES)] == [3, 2, 10]


def test_a_kernel_that_only_passes_its_argument_on_makes_no_equation():
    xp = Tracer()
    x = xp.input((), FLOAT32)
    assert xp.run(named("op", lambda xp, x: x), x) is x and not xp.draft.equations


def test_a_result_is_on_the_device_that_the_kernel_left_it_on():
    xp, op = Tracer(), named("op", lambda xp, x: xp.on("cuda").asarray(x * x + 1))
    x = xp.input((), FLOAT32)
    assert [xp.run(op, x).xp.device for _ in range(2)] == ["cuda", "cuda"]


def test_the_graph_does_not_keep_an_argument_that_is_not_a_value():
    class Note:
        pass

    note, op = Note(), named("op", lambda xp, x, note: x * x + 1)
    graph, reference = graph_of(lambda xp, x, note=note: xp.run(op, x, note), ONES), weakref.ref(note)
    del note
    assert reference() is None and "op(%0, _)" in str(graph)
