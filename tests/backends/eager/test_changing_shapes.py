"""Eager kernels take their lengths at run time. They are compared with the same kernels on NumPy."""

import ctypes
import gc
import math
import mmap
import sys
import tracemalloc

import numpy as np
import pytest
from processors import TARGETS

import tapegrad as tg
from tapegrad.autograd.core import apply
from tapegrad.autograd.recording import compiled_rules
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.cpu import jobs, launch, open_kernels, open_plans
from tapegrad.backends.compiler.cpu.native import address_of
from tapegrad.backends.eager import cache, cases, primitives
from tapegrad.nn import functional as F
from tapegrad.nn.layers import cells


@pytest.fixture(autouse=True)
def _on_the_cpu():
    if tg.ones(1).device != "cpu":
        pytest.skip("it is about the CPU")


def convolution(inputs, outputs, window, bias=False, **settings):
    def shapes(n, h, w):
        return [
            (n, inputs, h + 2, w + 2),
            (outputs, inputs // settings.get("groups", 1), *window),
            *[(outputs,)] * bias,
        ]

    return lambda *args: F.conv2d(*args, **settings), shapes


def images(n, h, w):
    return [(n, 6, h + 1, w + 1)]


def labels(x):
    return np.arange(len(x)) % x.shape[1]


# Each op, and the shapes of its operands for a batch size and two lengths.
OPS = {
    "convolution": convolution(5, 18, (3, 3), bias=True, padding=1),
    "strided": convolution(3, 70, (3, 2), stride=(2, 3), padding=(0, 1)),
    "grouped": convolution(4, 6, (2, 2), groups=2, dilation=2),
    "depthwise": convolution(6, 6, (3, 3), groups=6, padding=1),
    "pointwise": convolution(20, 8, (1, 1)),
    "deep": convolution(50, 64, (3, 3)),
    "conv1d": (lambda x, weight: F.conv1d(x, weight, padding=2), lambda n, h, w: [(n, 3, h * w), (8, 3, 5)]),
    "max_pool": (lambda x: F.max_pool2d(x, 2), images),
    "overlapping": (lambda x: F.max_pool2d(x, 3, 2, 1), images),
    "avg_pool": (lambda x: F.avg_pool2d(x, 2, 1), images),
    "global_max": (lambda x: F.adaptive_max_pool2d(x, 1), images),
    "global_mean": (lambda x: F.avg_pool1d(x, x.shape[2]), lambda n, h, w: [(n, 6, h * w)]),
    "batch_norm": (lambda x, a, b: F.batch_norm(x, None, None, a, b, True), lambda *s: [*images(*s), (6,), (6,)]),
    "softmax": (lambda x: F.softmax(x, -1), lambda n, h, w: [(n, 4, h, w)]),
    "log_softmax": (lambda x: F.log_softmax(x, -1), lambda n, h, w: [(n, h * w)]),
    "layer_norm": (lambda x, a, b: F.layer_norm(x, a.shape, a, b), lambda n, h, w: [(n, h, w + 2), *[(w + 2,)] * 2]),
    "rms_norm": (lambda x: F.rms_norm(x, x.shape[1:]), lambda n, h, w: [(n, h + 1, w + 1)]),
    "cross_entropy": (lambda x: F.cross_entropy(x, labels(x)), lambda n, h, w: [(n * h, w)]),
    "lstm": (
        lambda x, state: apply.apply(cells.LSTM_CELL, x, state, (1,)) * apply.apply(cells.LSTM_OUTPUT, x, state, (1,)),
        lambda n, h, w: [(n * h, 4 * w), (n * h, w)],
    ),
    "gru": (lambda *args: apply.apply(cells.GRU_STEP, *args, (1,)), lambda n, h, w: [*[(n, 3 * w)] * 2, (n, w)]),
    "broadcast": (lambda x, a, b: tg.hypot(x, a) * b, lambda n, h, w: [(n, 8, h, w), (n, 1, 1, w), (h, w)]),
    "by_a_length": (lambda x: x / x.shape[2], lambda n, h, w: [(n, 64, h, w)]),
    "attention": (
        lambda *args: F.scaled_dot_product_attention(*args, is_causal=True),
        lambda n, h, w: [(n, 2, h, 8), *[(n, 2, w, 8)] * 2],
    ),
}
LAYOUTS = [
    lambda x: x,
    lambda x: np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1),
    lambda x: np.repeat(x, 2, -1)[..., ::2],
    lambda x: x[::-1],
]
EDGES = [(1, 1, 1), (1, 9, 17), (2, 1, 33), (3, 16, 1), (2, 2, 2), (6, 6, 6), (5, 7, 64), (2, 3, 600), (17, 15, 31)]


def run(name, sizes, layout=LAYOUTS[0], dtype="float64"):
    """The result and the gradients."""
    (function, shapes), random = OPS[name], np.random.default_rng(0)
    first, *rest = [random.normal(size=shape).astype(dtype) for shape in shapes(*sizes)]
    leaves = [tg.tensor(x, requires_grad=True) for x in (first, *rest)]
    leaves[0]._data = layout(first)
    out = function(*leaves)
    out.backward(tg.tensor(random.normal(size=out.shape).astype(dtype)))
    return [out.numpy(), *(x.grad.numpy() for x in leaves)]


def on_numpy(*arguments):
    """`run`, with no kernel compiled."""
    with pytest.MonkeyPatch.context() as patch:
        for module in apply, compiled_rules, primitives:
            patch.setattr(module, "fused", lambda kernel, args, row_axes: kernel(NUMPY, *args))
        return run(*arguments)


def check(name, sizes, layout=LAYOUTS[0], dtype="float64"):
    expected = on_numpy(name, sizes, layout, dtype)
    for actual, wanted in zip(run(name, sizes, layout, dtype), expected, strict=True):
        tolerance = (1e-10 if dtype == "float64" else 2e-4) * (1 + abs(wanted).max())
        np.testing.assert_allclose(actual, wanted, 0, tolerance, err_msg=str(sizes), strict=True)


@pytest.fixture
def three_threads(monkeypatch):
    """They divide even tiny kernels, and unevenly."""
    for module in jobs, open_plans:
        monkeypatch.setattr(module, "PER_THREAD", 1)
    tg.backends.set_num_threads(3)
    yield
    tg.backends.set_num_threads(None)


@pytest.mark.parametrize("name", OPS)
def test_new_shapes_are_right_and_compile_nothing(name, compilations):
    random = np.random.default_rng(1)
    smallest, largest = (9, 9, 9), (19, 29, 29)

    def compiled_for(count, *also):
        before = len(compilations)
        for sizes in [*also, *random.integers(smallest, largest, (count, 3), endpoint=True).tolist()]:
            check(name, sizes)
        return len(compilations) - before

    # The size at which a sum gets a second thread depends on the processor, and merging their totals takes code.
    assert 0 < compiled_for(30, smallest, largest) <= 24
    assert compiled_for(20) == 0


@pytest.mark.parametrize("name", OPS)
@pytest.mark.quick(name=[*OPS][::2])
def test_edge_sizes_and_layouts(name, compilations, three_threads):
    for place, sizes in enumerate(EDGES):
        check(name, sizes, LAYOUTS[place % len(LAYOUTS)])


def fenced(x, at_end):
    """A copy of a dense array, which ends or starts at a page that cannot be touched."""
    size = -(-x.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    for start in 0, mmap.PAGESIZE + size:
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(address_of(memory) + start), mmap.PAGESIZE, 0)
    copy = np.ndarray(x.shape, x.dtype, memory, mmap.PAGESIZE + (size - x.nbytes) * at_end, x.strides)
    copy[...] = x
    return copy


@pytest.mark.skipif(sys.platform != "linux", reason="it protects pages")
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", ["convolution", "strided", "overlapping", "batch_norm", "log_softmax", "gru"])
def test_code_stays_inside_its_arrays(name, target, compilations, three_threads, monkeypatch):
    for module in cases, open_kernels, open_plans:
        monkeypatch.setattr(module, "host", lambda: TARGETS[target])
    caller, at_end = launch.caller, True

    def is_dense(x):
        return type(x) is np.ndarray and x.transpose(np.argsort(x.strides)[::-1]).flags.c_contiguous

    def fenced_caller(run, words):
        def run_fenced(items):
            copies = tuple([fenced(x, at_end) if is_dense(x) else x for x in items])
            run(copies)
            for result, copy in zip(items[words[1] :], copies[words[1] :]):
                result[...] = copy

        return caller(run_fenced, words)

    def take(nbytes):
        arena = fenced(np.empty(nbytes, np.uint8), at_end)
        return arena, address_of(arena)

    monkeypatch.setattr(launch, "caller", fenced_caller)
    monkeypatch.setattr(launch, "_scratch", launch.Scratch())
    monkeypatch.setattr(launch._scratch, "take", take)
    for at_end in True, False:  # noqa: B007
        for sizes in (7, 5, 9), (8, 18, 37), (9, 3, 66):
            check(name, sizes, dtype="float32")


@pytest.mark.parametrize("name", ["convolution", "batch_norm", "softmax", "attention"])
def test_results_do_not_depend_on_what_ran_before(name, compilations):
    every = [(6, 6, 6), (18, 18, 5), (5, 18, 18), (8, 20, 20), (9, 21, 70), (2, 16, 16), (30, 40, 41)]
    forwards = {sizes: run(name, sizes, dtype="float32") for sizes in every}
    cache.calls.clear()
    cache._code.clear()
    for sizes in reversed(every):
        for actual, expected in zip(run(name, sizes, dtype="float32"), forwards[sizes]):
            np.testing.assert_array_equal(actual, expected)


def test_a_long_sum_keeps_its_precision():
    x = np.full((2, 3_000_000), 0.1, "float32")
    np.testing.assert_allclose(F.rms_norm(x, x.shape[1:], eps=1e-12).numpy(), 1, 1e-6)


def test_an_int_that_does_not_fit_raises_as_in_numpy():
    x = tg.ones(10_000, dtype="uint8")
    assert (x + 200).numpy()[0] == 201
    with pytest.raises(OverflowError):
        x + 300


def test_memory_is_flat_over_ten_thousand_shapes(compilations, monkeypatch):
    monkeypatch.setattr(cache, "MOST_CALLS", 64)
    weight, numbers = tg.ones((4, 2, 3)), np.ones(2 * 101 * 120)
    shapes = [(batch, 2, length) for batch in range(2, 102) for length in range(20, 120)]
    np.random.default_rng(0).shuffle(shapes)

    def held_after(shapes):
        for shape in shapes:
            F.softmax(F.conv1d(numbers[: math.prod(shape)].reshape(shape), weight), -1)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    held_after(shapes[:3000])
    tracemalloc.start()
    try:
        before, compiled = held_after(shapes[3000:4000]), len(compilations)
        assert held_after(shapes[4000:]) - before < 1 << 20
    finally:
        tracemalloc.stop()
    assert len(compilations) == compiled
