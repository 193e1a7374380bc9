"""Generated CPU code against NumPy."""

import itertools
import math
import os
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from processors import TARGETS, assembly, every_other_processor
from programs import Loop, Program, execute, nodes_of

from tapegrad import backends
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.cpu import phases
from tapegrad.backends.compiler.cpu.executable import Executable
from tapegrad.backends.compiler.cpu.kernel_functions import define_kernel
from tapegrad.backends.compiler.cpu.llvm_text import Module
from tapegrad.backends.compiler.cpu.native import aligned_empty
from tapegrad.backends.compiler.cpu.unfolding import read_through_copies
from tapegrad.backends.compiler.plan import plan

seeds, kinds = st.integers(0, 2**32), st.sampled_from([Program, Loop])


def examples(count):
    return settings(max_examples=count, derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module", params=TARGETS)
def target(request):
    return TARGETS[request.param]


@pytest.fixture(scope="class")
def three_eager_threads():
    """Divides even tiny kernels, and unevenly."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(phases, "_SMALL", 10)
        patch.setattr(phases, "PER_THREAD", 1)
        backends.set_num_threads(3)
        yield
        backends.set_num_threads(None)


def compiled(function, *arrays, target=None):
    return execute(Executable(plan(nodes_of(function, *arrays)), target), arrays)[len(arrays)]


def whole_numbers(*shape, dtype="float32"):
    return np.random.default_rng(sum(shape)).integers(-4, 5, shape).astype(dtype)


@examples(60)
@given(kind=kinds, seed=seeds)
def test_random_programs(target, kind, seed):
    kind(seed).check(lambda plan, inputs: execute(Executable(plan, target), inputs))


def test_a_product_does_not_read_through_the_copy_of_what_is_then_overwritten():
    def function(xp, x, w):
        old = xp.setitem(x, 9, (0, 0))
        new = xp.setitem(old, 7, (1,))
        return xp.matmul(xp.getitem(old, (slice(3),)), w * xp.sum(new, (0, 1), False))

    arrays = whole_numbers(6, 8), whole_numbers(8, 5)
    np.testing.assert_array_equal(compiled(function, *arrays), function(NUMPY, *arrays))


@pytest.mark.usefixtures("three_eager_threads")
class TestThreads:
    @examples(40)
    @given(seeds)
    def test_random_programs(self, seed):
        Program(seed).check(lambda plan, inputs: execute(Executable(plan), inputs))

    @examples(60)
    @given(kind=kinds, seed=seeds, step=st.sampled_from([1, -1]))
    def test_no_thread_depends_on_another_within_a_phase(self, kind, seed, step):
        """A race would show only by luck. Running whole tasks in turn, in either order, always shows it."""
        tasks = phases.Phase.tasks
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(phases.Phase, "tasks", lambda self: [list(itertools.chain(*tasks(self)[::step]))])
            kind(seed, steps=50).check(lambda plan, inputs: execute(Executable(plan), inputs))

    def test_rows_stay_with_their_thread_through_several_layers(self):
        def network(xp, x, w):
            for _ in range(4):
                x = xp.tanh(xp.matmul(x, w))
                x = x - xp.max(x, (1,), True)
            return x

        executable = Executable(plan(nodes_of(network, whole_numbers(50, 20), whole_numbers(20, 20))))
        assert [len(phase.tasks()) for phase in executable.phases] == [3]

    def test_workers_use_no_cpu_when_idle(self):
        compiled(lambda xp, x: xp.exp(x), whole_numbers(64, 64))
        for _ in range(50):  # until the workers, and any that BLAS left spinning, have gone to sleep
            before = time.process_time()
            time.sleep(0.1)
            if (used := time.process_time() - before) < 0.01:
                break
        assert used < 0.01

    @pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork on this platform")
    @pytest.mark.filterwarnings("ignore:.*fork")
    def test_a_forked_child_can_run_a_threaded_program(self):
        x = whole_numbers(300, 64)
        executable = Executable(plan(nodes_of(lambda xp, x: xp.sum(x * x, (0,), False), x)))
        assert executable.threads == 3
        execute(executable, [x])
        if (child := os.fork()) == 0:
            os._exit(int(not np.array_equal(execute(executable, [x])[1], (x * x).sum(0))))
        assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("rows", "inner", "columns"), [(2, 2, 2), (13, 37, 10), (67, 300, 131), (900, 130, 70)])
def test_products_in_every_layout(target, dtype, rows, inner, columns):
    def products(xp, a, b, a_transposed, b_transposed, b_spaced):
        lefts = [a, xp.transpose(a_transposed, (1, 0))]
        rights = [
            b,
            xp.transpose(b_transposed, (1, 0)),
            xp.getitem(b_spaced, (slice(None, None, -1), slice(None, None, 2))),
        ]
        return xp.concatenate([xp.matmul(left, right) for left in lefts for right in rights], 0)

    shapes = [(rows, inner), (inner, columns), (inner, rows), (columns, inner), (inner, 2 * columns)]
    arrays = [whole_numbers(*shape, dtype=dtype) for shape in shapes]
    np.testing.assert_array_equal(compiled(products, *arrays, target=target), products(NUMPY, *arrays))


@pytest.mark.parametrize(("shape", "axes"), [((3_000_001,), (0,)), ((200_000, 3), (0,)), ((3, 200_000), (1,))])
def test_long_float32_sums_do_not_drift(shape, axes):
    x = np.full(shape, 0.1, "float32")
    total = compiled(lambda xp, x: xp.sum(x, axes, False), x)
    np.testing.assert_allclose(total, x.sum(axes, "float64"), rtol=1e-5)


def test_a_product_is_rounded_before_it_is_subtracted():
    x = np.random.default_rng(0).random(100, "float32")
    np.testing.assert_array_equal(compiled(lambda xp, a, b: xp.sqrt(a * a - b * b), x, x), 0)


@pytest.mark.parametrize("name", ["floor_divide", "remainder", "divide", "power", "maximum", "minimum"])
def test_special_floats(name):
    values = np.array([0.0, -0.0, 0.1, 1, -1, 2.5, -7, 1e30, np.inf, -np.inf, np.nan], "float32")
    a, b = values[:, None], values[None]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(
            compiled(lambda xp, a, b: getattr(xp, name)(a, b), a, b), getattr(np, name)(a, b), 1e-6
        )


@pytest.mark.parametrize("name", ["floor_divide", "remainder", "right_shift"])
@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64"])
def test_special_integers(name, dtype):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, limits.max, 0, 1, 2, 7, 70, *([-1, -7] if limits.min else [])], dtype)
    a, b = values[:, None], values[None]
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(compiled(lambda xp, a, b: getattr(xp, name)(a, b), a, b), getattr(np, name)(a, b))


@pytest.mark.parametrize("bad", [5, -6, 2**62])
def test_a_bad_index_raises_before_any_input_is_overwritten(bad):
    def step(xp, weights, index):
        return weights + 1, xp.getitem(weights, (index,))

    arrays = [aligned_empty((5,), np.dtype(float)), np.array([0, bad])]  # one that fits is written in place
    arrays[0][:] = 0
    executable = Executable(plan(nodes_of(step, *arrays, replacing=[0])))
    with pytest.raises(IndexError, match=f"index {bad} is out of bounds for axis 0 with size 5"):
        executable.run((*arrays, aligned_empty((2,), np.dtype(float))))
    np.testing.assert_array_equal(arrays[0], 0)


def test_an_array_is_overwritten_only_if_nothing_else_can_see_it():
    executable = Executable(plan(nodes_of(lambda xp, x: x + 1, np.zeros(4), replacing=[0])))
    holder = list(execute(executable, [np.zeros(4)]))
    assert executable.run((holder[0],)) == 0
    for alias in (lambda: holder[0], lambda: holder[0][1:], lambda: memoryview(holder[0])):
        kept = alias()
        assert executable.run((holder[0],)) != 0
        del kept
    np.testing.assert_array_equal(holder[0], 2)


@every_other_processor
def test_code_for_other_processors_is_valid_and_compiles(other):
    module = Module(other)
    for seed in range(12):
        for kernel in plan(Program(seed).graph()).kernels:
            if not kernel.on_host:
                define_kernel(module, kernel)
    assert ("fmla" if "aarch64" in other.triple else "mul") in assembly(module)


@pytest.mark.parametrize("length", [9, 10, 17])
@pytest.mark.parametrize(("wide", "narrow"), [("int64", "uint8"), ("int32", "int16"), ("float64", "float32")])
def test_a_narrowing_store_stays_inside_its_row(target, length, wide, narrow):
    def narrowed(xp, x, row):
        return xp.astype(xp.astype(x, row.dtype) + row, x.dtype)

    arrays = [whole_numbers(3, length, dtype=narrow), whole_numbers(length, dtype=wide)]
    executable = Executable(plan(nodes_of(narrowed, *arrays, replacing=[0])), target)
    np.testing.assert_array_equal(execute(executable, arrays)[0], narrowed(NUMPY, *arrays))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("shape", "size", "step", "outputs"),
    [((9, 14, 15, 1), 3, 1, 16), ((7, 30, 31, 5), 3, 2, 70), ((3, 6, 6, 90), 4, 1, 33)],
)
def test_products_read_windows_without_a_copy(target, threads, shape, size, step, outputs):
    def products(xp, x, w):
        windows = xp.transpose(xp.windows(x, [(1, size, step, 1), (2, size, step, 1)]), (0, 1, 2, 4, 5, 3))
        matrix = xp.reshape(windows, (math.prod(windows.shape[:3]), w.shape[0]))
        y = xp.sign(xp.matmul(matrix, w))
        return xp.concatenate([y, xp.matmul(xp.transpose(matrix, (1, 0)), y)], 0)

    arrays = [whole_numbers(*shape), whole_numbers(size * size * shape[-1], outputs)]
    planned = plan(nodes_of(products, *arrays))
    backends.set_num_threads(threads)
    try:
        executable = Executable(planned, target)
    finally:
        backends.set_num_threads(None)
    assert len(read_through_copies(planned)) == len(planned.kernels) - 1
    np.testing.assert_array_equal(execute(executable, arrays)[2], products(NUMPY, *arrays))


@examples(25)
@given(seeds)
def test_scalar_code_that_is_compiled_in_haste(seed):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tapegrad.backends.compiler.cpu.executable._HASTY_ABOVE", 0)
        patch.setattr(Program, "shape", lambda self: ())
        Program(seed).check(lambda plan, inputs: execute(Executable(plan), inputs))
