"""The native scans, search and product of eager code, at each vector width and on other processors."""

import functools
import itertools
import threading

import numpy as np
import pytest
from processors import TARGETS, assembly, every_other_processor

import tapegrad as tg
from tapegrad import backends
from tapegrad.backends.arrays.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.threads import state_lock
from tapegrad.backends.compiler.cpu import jobs, row_additions, running_totals, search
from tapegrad.backends.compiler.cpu.llvm_text import Module
from tapegrad.backends.compiler.cpu.matmul import eager_call
from tapegrad.backends.compiler.cpu.matmul.register_tile import tile_width
from tapegrad.backends.eager.matrix_products import prepare_product


@pytest.fixture(scope="module", params=TARGETS)
def target(request):
    """Stands in for the host, with caches of its own."""
    with pytest.MonkeyPatch.context() as patch:
        for module in eager_call, row_additions, running_totals, search:
            patch.setattr(module, "host", lambda: TARGETS[request.param])
            patch.setattr(module, "_compile", functools.cache(module._compile.__wrapped__))
        for module in row_additions, running_totals, search:
            patch.setattr(module, "_prepare", module._prepare.__wrapped__)
        yield


@pytest.fixture(params=[1, 3])
def threads(request, monkeypatch):
    """Three divide even tiny kernels, and unevenly."""
    monkeypatch.setattr(jobs, "PER_THREAD", 1)
    backends.set_num_threads(request.param)
    yield
    backends.set_num_threads(None)


def whole_numbers(shape, dtype, largest=4):
    return np.random.default_rng(sum(shape)).integers(-largest, largest + 1, shape).astype(dtype)


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64, INT64], ids=str)
def test_scans(target, threads, dtype):
    for outer, length, inner in itertools.product([1, 2, 9], [1, 13], [1, 2, 3, 4, 5, 8, 15, 16, 17, 33, 64, 67, 200]):
        dense = whole_numbers((outer, length, inner), dtype, 2)
        for x in dense, dense[:, ::-1], dense[..., ::-1], np.asfortranarray(dense):
            np.testing.assert_array_equal(running_totals.scan("cumsum", 1, x), x.cumsum(1), strict=True)
            np.testing.assert_array_equal(running_totals.scan("cumprod", 1, x), x.cumprod(1), strict=True)
            expected = Namespace.horner(NUMPY, x, x[::-1], 1)
            np.testing.assert_array_equal(running_totals.scan("horner", 1, x, x[::-1]), expected, strict=True)


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64, BOOL], ids=str)
def test_row_additions_have_numpys_bits(target, dtype):
    random = np.random.default_rng(0)
    for width in [1, 2, 7, 8, 9, 16, 31, 32, 33, 64, 67, 200]:
        places = random.integers(5, size=(6, 4), dtype="int32")[:, ::2]
        table, rows = (random.normal(-1, 1, (*n, width)).clip(0).astype(dtype) for n in [(6,), places.shape])
        expected = table.copy()
        np.add.at(expected, places, rows)
        row_additions.add_rows(table[:5], places, np.asfortranarray(rows))
        np.testing.assert_array_equal(table, expected, strict=True)


def test_many_rows_are_added_from_the_end_and_never_out_of_range():
    table, rows = np.zeros((3, 4096)), np.ones((2, 4096))
    assert NUMPY.add_at(table, rows, (np.array([0, -1]),)).mean(1).tolist() == [1, 0, 1]
    with pytest.raises(IndexError):
        NUMPY.add_at(table, rows, (np.array([0, 3]),))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("draw", [tg.rand, tg.randn])
def test_a_large_draw_is_compiled(draw, dtype, compilations):
    draw(20_000, dtype=dtype)
    assert compilations


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "uint8", "bool"])
def test_search(target, threads, dtype, side):
    for length, count in itertools.product([1, 2, 7, 64, 100], [1, 7, 8, 9, 100]):
        table, values = np.sort(whole_numbers((length,), dtype, 9)), whole_numbers((count,), dtype, 10)
        if "float" in dtype:
            table[-1] = values[0] = np.nan
        np.testing.assert_array_equal(search.search(table, values, side), table.searchsorted(values, side), strict=True)


def affine(xp, a, b, addend):
    return xp.matmul(a, b) + addend


def launched(kernel, args):
    launch = prepare_product(kernel, args)
    return launch.bound(*launch.take_formulas())(args)


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
def test_products(target, threads, dtype):
    shapes = [*itertools.product([1, 7, 20], [1, 5, 37], [1, 3, 4, 9, 16, 33, 70]), (300, 2100, 5), (9, 2100, 70)]
    for (rows, inner, columns), stack in zip(shapes, itertools.cycle([(), (), (2,), (2, 3)])):
        a, b = whole_numbers((*stack, rows, inner), dtype), whole_numbers((inner, columns), dtype)
        addends = whole_numbers((columns,), dtype), whole_numbers((*stack, rows, columns), dtype)
        for args in itertools.product([a, a.mT.copy().mT], [b, b.T.copy().T], addends):
            np.testing.assert_array_equal(launched(affine, args), a @ b + args[2], strict=True)


def test_workers_are_started_under_the_lock():
    loading = threading.Thread(target=jobs.load_kernel, args=([(0, [])] * 2, 1, 0, None))
    with state_lock:
        loading.start()
        loading.join(0.5)
        assert loading.is_alive()
    loading.join()


@every_other_processor
def test_code_for_other_processors_is_valid_and_compiles(other):
    kernels = [(search._emit, dtype, side) for dtype in (FLOAT32, FLOAT64, INT64, BOOL) for side in ("left", "right")]
    kernels += [(row_additions._emit, dtype) for dtype in (FLOAT32, BOOL)]
    for dtype in FLOAT32, FLOAT64, INT64:
        for name, lanes in itertools.product(["cumsum", "cumprod", "horner"], [1, other.lanes(dtype)]):
            kernels.append((running_totals._emit, name, dtype, lanes, 2 + (name == "horner")))
    for dtype, columns, is_transposed in itertools.product([FLOAT32, FLOAT64], [1, 100], [False, True]):
        variant = eager_call.Variant(dtype, tile_width(other, dtype, columns), False, is_transposed)
        kernels.append((eager_call._emit, variant))
    module = Module(other)
    symbols = [module.define(functools.partial(*kernel), INT64, INT64) for kernel in kernels]
    code = assembly(module)
    assert all(f"{symbol}:" in code for symbol in symbols)
    assert ("fmla" if "aarch64" in other.triple else "mul") in code
