"""Eager kernels that go through the compiler, against the same kernels on NumPy."""

import gc
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tapegrad import Tensor, backends
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.eager.dispatch import fused
from tapegrad.backends.eager.thresholds import NAMED, PRODUCT, WHOLE


def blend(xp, a, b, rate):
    return xp.where(a > b, a * (1 - rate), b * rate), xp.tanh(a) - b


def centre(xp, a, b, axes):
    return a * b - xp.max(a * b, axes, True)


def gram(xp, a, b, axes):
    return xp.transpose(xp.matmul(xp.transpose(a * b, (0, 2, 1)), a), (2, 0, 1))


LAYOUTS = {
    "dense": lambda x: x,
    "fortran": np.asfortranarray,
    "channels last": lambda x: x.transpose(0, 2, 1).copy().transpose(0, 2, 1),
    "spaced": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "reversed": lambda x: x[::-1],
    "broadcast": lambda x: np.broadcast_to(x[:, :1], x.shape),
}
PARTS = [lambda x: x, lambda x: x[0], lambda x: x[0, 0], lambda x: x[..., :1], lambda x: x[:, :1], lambda x: x[0, 0, 0]]


@pytest.mark.parametrize(
    ("kernel", "row_axes", "setting"),
    [(blend, 0, 0.25), (centre, NAMED, (2,)), (centre, NAMED, (1,)), (gram, WHOLE, (2,))],
)
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    shape=st.tuples(*[st.sampled_from([1, 3, 20, 67])] * 3),
    layouts=st.tuples(*[st.sampled_from(["dense", *LAYOUTS])] * 2),
    part=st.sampled_from(PARTS),
    dtype=st.sampled_from(["float32", "float64"]),
)
def test_any_layout_and_broadcast(kernel, row_axes, setting, shape, layouts, part, dtype):
    random = np.random.default_rng(0)
    a, b = (LAYOUTS[name](random.integers(-4, 5, shape).astype(dtype)) for name in layouts)
    args = (a, part(b), setting)
    np.testing.assert_allclose(fused(kernel, args, row_axes), kernel(NUMPY, *args), atol=1e-6, strict=True)


def test_one_compilation_serves_every_length_and_number(compilations):
    def kernel(xp, x, rate):
        return xp.maximum(x * rate, 1.25)

    for length in (2048, 2049, 5000, 77_777):
        x = np.arange(length, dtype="float32")
        np.testing.assert_array_equal(fused(kernel, (x, length / 7), 0), kernel(NUMPY, x, length / 7))
    assert len(compilations) == 1


def test_a_small_array_is_not_compiled_for_each_negative_int(compilations):
    x = np.arange(100)
    for divisor in range(-8, -4):
        np.testing.assert_array_equal((Tensor(x) % divisor).numpy(), x % divisor)
    assert not compilations


def test_long_rows_fit_the_stack_of_a_small_thread():
    program = """
import threading, tapegrad as tg
x, weight = tg.ones((8, 65536), requires_grad=True), tg.ones(65536)
threading.stack_size(512 << 10)
thread = threading.Thread(target=lambda: tg.nn.functional.layer_norm(x, 65536, weight, weight).sum().backward())
thread.start()
thread.join()
assert abs(x.grad).max() == 0
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.mark.parametrize("threads", [1, 3])
def test_long_rows_have_room_for_each_thread(threads):
    def kernel(xp, x, axes):
        grown = xp.exp(x - xp.max(x, axes, True))
        return grown / xp.sum(grown, axes, True), xp.sum(grown * x, axes, True)

    backends.set_num_threads(threads)
    try:
        x = np.random.default_rng(0).normal(size=(7, 300_001))
        for actual, expected in zip(fused(kernel, (x, (1,)), NAMED), kernel(NUMPY, x, (1,)), strict=True):
            np.testing.assert_allclose(actual, expected, 1e-10)
    finally:
        backends.set_num_threads(None)


def test_threads_cover_every_row():
    backends.set_num_threads(3)
    try:
        x = np.arange(1_000_003.0)
        np.testing.assert_array_equal(fused(lambda xp, x: x * x + 1, (x,), 0), x * x + 1)
    finally:
        backends.set_num_threads(None)


def test_a_kernel_that_branches_on_a_number_is_left_to_numpy():
    def kernel(xp, x, limit):
        return x * x * x if limit > 5 else -x

    x = np.arange(5000.0)
    np.testing.assert_array_equal(fused(kernel, (x, 7.0), 0), x**3)
    np.testing.assert_array_equal(fused(kernel, (x, 4.0), 0), -x)


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(
    lengths=st.tuples(*[st.sampled_from([1, 2, 7, 16, 33, 70, 300])] * 3),
    batches=st.sampled_from([((), ()), ((3,), ()), ((), (2,)), ((2, 1), (3,)), ((1, 2, 2), (2,))]),
    layouts=st.tuples(*[st.sampled_from(["dense", "transposed", "spaced", "reversed", "broadcast"])] * 2),
    dtype=st.sampled_from(["float32", "float64"]),
)
def test_eager_products(lengths, batches, layouts, dtype):
    random, arranged = np.random.default_rng(0), LAYOUTS | {"transposed": lambda x: x.mT.copy().mT}
    shapes = (*batches[0], *lengths[:2]), (*batches[1], *lengths[1:])
    a, b = (arranged[name](random.integers(-4, 5, shape).astype(dtype)) for name, shape in zip(layouts, shapes))
    np.testing.assert_array_equal(NUMPY.matmul(a, b), a @ b, strict=True)


def affine(xp, x, weight, addend):
    return xp.matmul(x, xp.transpose(weight, (1, 0))) + addend


def over_leading_axes(xp, x, weight, addend):
    rows = xp.reshape(xp.reshape(x, (1, *x.shape)), x.shape)
    return xp.reshape(xp.matmul(rows, xp.transpose(weight, (1, 0))), (1, x.shape[0], weight.shape[0])) + addend


@pytest.mark.parametrize(
    "kernel", [affine, over_leading_axes, lambda xp, x, *rest: x.sum(0) if xp is np else xp.sum(x, (0,), False)]
)
@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(
    lengths=st.tuples(*[st.sampled_from([1, 2, 7, 33, 70, 600])] * 3),
    layouts=st.tuples(*[st.sampled_from(["dense", "dense", "fortran", "spaced", "reversed", "broadcast"])] * 3),
    part=st.sampled_from([np.s_[:], np.s_[0], np.s_[0], np.s_[:1], np.s_[:, :1], np.s_[0, 0]]),
    dtypes=st.sampled_from(["fff", "ddd", "ffd"]),
)
def test_a_product_with_what_surrounds_it(kernel, lengths, layouts, part, dtypes):
    random, (rows, inner, columns) = np.random.default_rng(0), lengths
    shapes = (rows, inner), (columns, inner), (rows, columns)
    x, weight, addend = (LAYOUTS[n](random.integers(-4, 5, s).astype(d)) for n, s, d in zip(layouts, shapes, dtypes))
    args = x, weight, addend[part]
    np.testing.assert_array_equal(fused(kernel, args, PRODUCT), kernel(np, *args), strict=True)


def test_numbers_that_are_equal_but_unlike_get_their_own_code():
    def kernel(xp, x, number):
        return xp.copysign(x, number), x * number

    x = np.arange(1, 40)
    for number in (
        0.0,
        -0.0,
        0,
        False,
        1,
        1.0,
        True,
        2.5,
        -2.5,
        float("nan"),
        np.float32(2),
        np.float64(-3),
        np.int8(3),
    ):
        for actual, expected in zip(fused(kernel, (x, number), 0), kernel(NUMPY, x, number)):
            np.testing.assert_array_equal(actual, expected, strict=True)


def test_native_calls_keep_nothing_and_drop_nothing():
    x, number, axes = np.ones((40, 3)), float("7.5"), (1,)

    def counts_after(calls):
        for _ in range(calls):
            fused(blend, [x, x, number], 0)
            fused(centre, (x, x[0, 0], axes), NAMED)
            fused(affine, (x, x, x[:, 0].copy()), PRODUCT)
        gc.collect()
        return np.array([*map(sys.getrefcount, (x, x.dtype, number, axes, float)), sys.getallocatedblocks()])

    before = counts_after(2)
    *references, blocks = counts_after(2000) - before
    assert max(map(abs, references)) < 200 and blocks < 200  # free-threaded Python may free older blocks late


def test_a_result_that_does_not_fit_in_memory_raises():
    column = np.broadcast_to(np.ones(1), (1 << 45, 1))
    with pytest.raises(MemoryError):
        fused(blend, (np.broadcast_to(column, (1 << 45, 64)), np.ones(64), 0.25), 0)


def test_an_eager_product_longer_than_every_block():
    a, b = (np.random.default_rng(0).integers(-4, 5, shape).astype("float32") for shape in ((2500, 700), (700, 130)))
    np.testing.assert_array_equal(NUMPY.matmul(a, b), a @ b)


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(
    shape=st.sampled_from([(70, 33, 9), (3, 2, 9001), (5003, 4, 1)]),
    layout=st.sampled_from(list(LAYOUTS)),
    name=st.sampled_from(["sum", "max", "min"]),
    axes=st.sets(st.sampled_from([0, 1, 2])).map(sorted).map(tuple),
    keepdims=st.booleans(),
)
def test_eager_reductions(shape, layout, name, axes, keepdims):
    x = LAYOUTS[layout](np.random.default_rng(0).integers(-400, 500, shape).astype("float32"))
    wanted = getattr(x, name)(axes, keepdims=keepdims)
    np.testing.assert_array_equal(getattr(NUMPY, name)(x, axes, keepdims), wanted, strict=True)
