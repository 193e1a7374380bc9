"""Random programs of primitives as CUDA kernels, against NumPy."""

import numpy as np
import pytest
from gpu.support import execute, in_both_orders
from programs import Loop, Program, nodes_of

from tapegrad.backends.arrays.namespace import OutOfRangeError
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.switch import resolve
from tapegrad.backends.compiler.cuda import adapt
from tapegrad.backends.compiler.plan import plan
from tapegrad.backends.compiler.targets import compile_plan


@pytest.mark.parametrize(("kind", "count"), [(Program, 25), (Loop, 10)])
def test_random_programs(gpu, first_seed, kind, count):
    for seed in range(first_seed, first_seed + count):
        program = kind(seed)
        for slots in in_both_orders(gpu, plan(program.graph()), program.inputs, volatile={0, 2}):
            program.check(lambda plan, inputs, slots=slots: slots)


def test_random_programs_eagerly(gpu):
    xp = resolve("cupy")
    for seed in range(60):
        program, values = Program(seed), []
        for function, operands in program.lines:
            is_input = function is None
            values.append(
                xp.asarray(program.inputs[operands]) if is_input else function(xp, *(values[i] for i in operands))
            )
        for i, (actual, expected) in enumerate(zip(values, program.values)):
            np.testing.assert_allclose(actual.get(), expected, program.rounded.get(i, 0), strict=True)


def whole_numbers(*shape, dtype="float32"):
    return np.random.default_rng(sum(shape)).integers(-4, 5, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_cublas_takes_every_layout(gpu, monkeypatch, dtype):
    def products(xp, x, y):
        layouts = [
            lambda x: xp.getitem(x, (0,)),
            lambda x: x,
            lambda x: xp.transpose(x, (0, 2, 1)),
            lambda x: xp.transpose(x, (2, 1, 0)),
            lambda x: xp.getitem(x, (..., slice(None, None, -1))),
            lambda x: xp.broadcast_to(xp.getitem(x, (0, 0)), x.shape),
        ]
        rows, columns = (..., slice(1, 3), slice(3)), (..., slice(1, 4), slice(None))
        return tuple(xp.matmul(xp.getitem(f(x), rows), xp.getitem(g(y), columns)) for f in layouts for g in layouts)

    monkeypatch.setattr(adapt, "SMALL_PRODUCT", 0)
    arrays = whole_numbers(5, 5, 5, dtype=dtype), whole_numbers(5, 5, 6, dtype=dtype)[..., :5].copy()
    actual = execute(compile_plan(plan(nodes_of(products, *arrays)), "cuda"), arrays)
    for ours, theirs in zip(actual[2:], products(NUMPY, *arrays), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(("shape", "axes"), [((265 * 265 + 1,), (0,)), ((33_000, 3), (0,)), ((2, 40_000), (1,))])
def test_long_reductions(gpu, shape, axes):
    def totals(xp, x):
        return xp.sum(x, axes, False), xp.max(x * x, axes, False)

    x = whole_numbers(*shape)
    for slots in in_both_orders(gpu, plan(nodes_of(totals, x)), [x]):
        for ours, theirs in zip(slots[1:], totals(NUMPY, x)):
            np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "int64", "float32", "float64"])
def test_scattered_additions_of_every_dtype(gpu, dtype):
    def scatter(xp, x, values, index):
        return xp.add_at(x, values, (index,))

    arrays = whole_numbers(7, dtype=dtype), whole_numbers(300, dtype=dtype), whole_numbers(300, dtype="int64")
    expected, xp = scatter(NUMPY, *arrays), resolve("cupy")
    np.testing.assert_array_equal(execute(compile_plan(plan(nodes_of(scatter, *arrays)), "cuda"), arrays)[3], expected)
    np.testing.assert_array_equal(scatter(xp, *map(xp.asarray, arrays)).get(), expected, strict=True)


def test_a_failed_check_leaves_a_weight_that_cublas_would_write(gpu, monkeypatch):
    def step(xp, weight, x, label):
        return xp.matmul(x, x), xp.check_range(label, 0, 3, "label {}")

    monkeypatch.setattr(adapt, "SMALL_PRODUCT", 0)
    xp, arrays = resolve("cupy"), (np.zeros((4, 4)), np.ones((4, 4)), np.array([1, 7]))
    executable = compile_plan(plan(nodes_of(step, *arrays, replacing=[0])), "cuda")
    items = (*map(xp.asarray, arrays), xp.empty((2,), np.dtype("int64")))
    with pytest.raises(OutOfRangeError, match="label 7"):
        executable.finish(0, items)
    assert not items[0].get().any()


@pytest.mark.parametrize("count", [3, adapt.FEW_CHECKS + 5])
def test_any_failed_check_stops_the_writes_and_names_the_value_that_it_saw(gpu, count):
    def step(xp, weight, labels):
        labels = xp.setitem(labels, 0, (0,))
        for i in range(count):
            xp.check_range(xp.getitem(labels, (slice(i, i + 2),)), 0, 3, "label {}")
            labels = xp.setitem(labels, 0, (slice(i + 1, i + 2),))
        return weight + 1, labels

    xp, arrays = resolve("cupy"), (np.zeros(4), np.zeros(count + 1, "int64"))
    executable = compile_plan(plan(nodes_of(step, *arrays, replacing=[0])), "cuda")
    for place in (1, count):
        items = (xp.asarray(arrays[0]), xp.asarray(7 * (np.arange(count + 1) == place)), xp.asarray(arrays[1]))
        with pytest.raises(OutOfRangeError, match="label 7"):
            executable.finish(0, items)
        assert not items[0].get().any()
    assert execute(executable, arrays)[0].all()
