"""The op table, through ONNX Runtime: a sample of its rows, or with --thorough all of them, and their gradients."""

import warnings

import numpy as np
import pytest
from onnx_trips import STOPS, Exported
from op_table import ROWS
from op_table.core_rows import in_float32, weights_for

import tapegrad as tg
from tapegrad.backends.arrays.namespace import UFUNCS

# The rows that may be refused. `docs/onnx.md` lists the same kinds.
NEED_A_LIBRARY = (
    *("scipy.", "polyfit", "nextafter"),
    *(f"linalg.{name}" for name in ("eig", "svd", "qr", "pinv", "lstsq", "cond", "matrix_rank", "norm")),
)
TAKE_A_SHAPE_FROM_VALUES = ("bincount", "tensordot")


def on_arrays(row, sample):
    """The row as a function of just the arrays of a sample, and those arrays."""

    def function(*arrays):
        unused = list(arrays)
        return row.function(*[unused.pop(0) if isinstance(x, np.ndarray) else x for x in sample])

    return function, [x for x in sample if isinstance(x, np.ndarray)]


def with_gradients(function):
    def both(*arrays):
        inputs = [x.requires_grad_() for x in arrays if x.dtype.kind in "fc"]
        out = function(*arrays)
        return out, tg.autograd.grad(out, inputs, weights_for(out), allow_unused=True) if out.requires_grad else None

    return both


def check_other_batches(exported, arrays):
    """Wherever eager code and the file both give a result, it is the same."""
    shapes = list(exported.shapes.values())
    for size in (1, 5):
        resized = [
            x.take(np.arange(size) % x.shape[shape.index("batch")], shape.index("batch")) if "batch" in shape else x
            for x, shape in zip(arrays, shapes)
            if x.size
        ]
        try:
            expected = exported.function(*map(tg.Tensor, resized))
            exported(*resized)
        except (*STOPS, ValueError, IndexError, TypeError, np.linalg.LinAlgError):
            continue
        if expected.ndim + (expected.dtype.kind == "c") == len(shapes[-1]):
            exported.check(*resized)


@pytest.mark.quick(seed=range(0, len(ROWS), 3))
@pytest.mark.parametrize("seed", range(len(ROWS)), ids=lambda seed: ROWS[seed].name)
def test_a_row(seed, request):
    row, is_thorough = ROWS[seed], request.config.getoption("thorough")
    for sample in [*row.samples, *map(in_float32, row.samples)] if is_thorough else row.samples[:1]:
        function, arrays = on_arrays(row, sample)
        options = {"dynamic_axes": {}} if row.name == "squeeze" or not all(x.size for x in arrays) else {}
        try:
            with warnings.catch_warnings(action="ignore"):  # of first axes that are no batch
                check_other_batches(Exported(function, *arrays, **options).check(*arrays), arrays)
        except tg.TraceError as error:
            assert row.name.startswith((*NEED_A_LIBRARY, *TAKE_A_SHAPE_FROM_VALUES)), error
            assert "cannot be exported" in str(error) or "needs the value of a tensor" in str(error)
            continue
        if is_thorough and not row.name.startswith(("linalg.", "scipy.")):
            Exported(with_gradients(function), *arrays, dynamic_axes={}).check(*arrays)


SIZES = [0, 1, 0.5, 2, 2.5, 1e-30, 1e-5, 0.999999, 7.3, 25, 80, 710, 1e30, np.inf, np.nan]
SPECIAL = ["erf", "erfc", "erfinv", "gamma", "digamma", "ndtri", "log_ndtr"]
ALONG_AN_AXIS = ["max", "min", "argmax", "argmin", "argsort", "sum", "prod", "cumsum", "cumprod"]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "int16", "uint64", "bool"])
@np.errstate(all="ignore")
def test_primitives_at_the_edges_of_their_range(dtype):
    """These keep their relative accuracy, and treat NaN, infinity, overflow and division by 0 as NumPy does."""
    if dtype.startswith("float"):
        values, names = np.array([*SIZES, *np.negative(SIZES[:-1])], dtype), [*UFUNCS, *SPECIAL]
    else:
        values = np.array([0, 1, 2, 7, 63, 64, -1, -7, 2**32 + 5, 2**62 + 1, 2**63 - 1, -(2**63)]).astype(dtype)
        code = np.dtype(dtype).char
        names = [
            x for x in UFUNCS if x != "power" and any(set(kinds) <= {code, *"->?"} for kinds in getattr(np, x).types)
        ]
    names = [x for x in names if not (dtype[0] == "f" and x.startswith(("bitwise", "invert", "right")))]
    table = np.random.default_rng(0).choice(values, (30, 3))

    def function(x, table):
        functions = [getattr(tg.scipy.special if name in SPECIAL else np, name) for name in names]
        results = [f(x[:, None], x) if getattr(f, "nin", 1) == 2 else f(x) for f in functions]
        return results + [getattr(tg, name)(table, axis=1) for name in ALONG_AN_AXIS]

    actual = Exported(function, values, table, dynamic_axes={})(values, table)
    for name, x, y in zip(names + ALONG_AN_AXIS, actual, function(tg.Tensor(values), tg.Tensor(table)), strict=True):
        if x.dtype.kind == "f":
            np.testing.assert_allclose(x, y.numpy(), 2e-5 if x.dtype == "float32" else 1e-11, 1e-37, err_msg=name)
        else:
            np.testing.assert_array_equal(x, y.numpy(), name, strict=True)


def test_the_logarithm_of_a_tiny_sigmoid():
    x = np.array([-60, -25, 0, 30], "float32")
    Exported(lambda x: x.sigmoid().log(), x).check(x)


@pytest.mark.parametrize("length", [6, 64, 1030])
def test_long_fourier_transforms(length):
    x = np.random.default_rng(0).normal(size=(100, length))
    function = lambda x: (tg.fft.rfft(x), tg.fft.irfft(tg.fft.rfft(x) * 1j, length), tg.fft.ifft(x + 1j, norm="ortho"))  # noqa: E731
    Exported(function, x).check(x[:3], tolerance=1e-6 if length > 1024 else None)


INDEXES = [
    np.s_[None, 1, ..., ::-2],
    np.s_[:, [2, 0], None, 1:],
    np.s_[0, :, [1, -1]],
    np.s_[:, [[0], [2]], [1, 3]],
    np.s_[[1, 0], :, None, [0, 2]],
    np.s_[[1, 0], ..., 0, [0, 2]],
    np.s_[1:, 1:, 1:],
    np.s_[:, 1:2],
    np.s_[1],
    np.s_[5:],
]


def test_reads_and_writes_with_every_kind_of_index():
    def function(x):
        results = []
        for index in INDEXES:
            y = x.copy()
            y[index] = 2 * x[index]
            results += [x[index], y, tg.grad(lambda x, index=index: (x[index] ** 2).sum())(x)]
        return results

    x = np.random.default_rng(0).normal(size=(2, 3, 4))
    Exported(function, x).check(x).check(np.concatenate([x, x, x, x]))
