"""NaN, signed zeros and the ends of each dtype's range, where CuPy and C differ from NumPy."""

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import Tensor
from tapegrad.autograd.core.tensor import wrap
from tapegrad.backends.arrays.numpy_namespace import NUMPY

pytestmark = pytest.mark.usefixtures("gpu")
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float32", "float64"]


def assert_as_numpy(mode, function, *arrays):
    """`function` takes NumPy arrays or tensors, and returns a dict of results."""
    with np.errstate(all="ignore"):
        expected = function(*(x.copy() for x in arrays))
    actual = mode(function)(*(Tensor(x, device="cuda") for x in arrays))
    for name, x in actual.items():
        np.testing.assert_array_equal(x.numpy(), expected[name], name, strict=True)


def test_the_median_of_a_nan_with_its_sign_bit_set_is_nan(mode):
    x = Tensor([3, 1, np.copysign(np.nan, -1), 2, 5], device="cuda")
    assert np.isnan(mode(tg.median)(x).item())


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(10,), (2, 5)])
def test_every_nan_sorts_last_and_the_zeros_are_equal(mode, dtype, shape):
    x = np.array([3, np.nan, 0.0, -np.nan, -0.0, np.inf, 0.0, -np.nan, -np.inf, np.nan], dtype).reshape(shape)
    x.view(f"i{x.itemsize}").flat[1] += 1  # another payload

    def run(x):
        return {
            "argsort": np.argsort(x, kind="stable"),
            "sort": np.sort(x),
            "signs": np.copysign(1, np.sort(x, kind="stable")),
            "partition": np.partition(x, 2)[..., 2],
            "quantile": np.quantile(x, 0.25, -1),
            "left": np.searchsorted(np.sort(x.ravel()), x),
            "right": np.searchsorted(np.sort(x.ravel()), x, "right"),
            "argmax": x.argmax(-1),
            "argmin": x.argmin(-1),
        }

    assert_as_numpy(mode, run, x)


def extremes(dtype):
    info = np.iinfo(dtype)
    numbers = (info.min, info.min + 1, -1, 0, 1, 7, 50_000, info.max // 3, info.max)
    return np.array([x % 2**64 for x in numbers], "uint64").astype(dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_around(mode, dtype):
    def run(x):
        a, b = x[:, None], x
        added = x.copy()
        added[1:] += x[:-1]
        binary = (np.add, np.subtract, np.multiply, np.floor_divide, np.remainder, np.fmod, np.maximum)
        return {
            **{f.__name__: f(a, b) for f in binary},
            **{f.__name__: f(x) for f in (np.negative, np.absolute, np.sign, np.invert, np.square, np.cumsum, np.diff)},
            **{f"power {n}": x**n for n in (3, 4, 9)},
            **{f"to {other}": x.astype(other) for other in (*INTEGERS, *FLOATS, "bool")},
            "square's remainder": (x * x) % 100,
            "successor": x + 1 > x,
            "size": abs(x) >= 0,
            "sum": (a * b).sum(1),
            "sum in the dtype": (a * b).sum(1, dtype),
            "product": (a | b | 1).prod(1),
            "matmul": (a + b) @ (a - b),
            "added": added,
        }

    assert_as_numpy(mode, run, extremes(dtype))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_shifts_and_additions_in_place_are_defined_for_all_integers(dtype):
    """Only kernels use these primitives."""
    x, index = extremes(dtype), np.array([8, 8, 0, 0, 8, 7, 7, 7, 7])

    def run(xp, x):
        return [xp.add_at(x, x, (slice(None),)), xp.add_at(x, x, (index,)), xp.right_shift(xp.reshape(x, (9, 1)), x)]

    actual = tg.jit(lambda x: [wrap(y) for y in run(x._data.xp, x._data)])(Tensor(x, device="cuda"))
    assert [y.tolist() for y in actual] == [y.tolist() for y in run(NUMPY, x)]


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_become_integers_as_on_the_cpu(mode, dtype):
    def run(x, huge):
        return {**{other: x.astype(other) for other in INTEGERS}, "huge": huge.astype("uint64")}

    assert_as_numpy(
        mode, run, np.array([-70000, -200.5, -1, -0.5, 0.9, 255.9, 300, 70000], dtype), np.array([1e19], dtype)
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_that_no_integer_holds_give_the_same_eagerly_and_compiled(dtype):
    def run(x):
        return [x.astype(other) for other in INTEGERS]

    x = Tensor([np.nan, np.inf, -np.inf, 3e9, -3e9, 2.0**31, 2.0**63, 1e19, 2.0**64, -1e30], dtype=dtype, device="cuda")
    assert [y.tolist() for y in tg.jit(run)(x)] == [y.tolist() for y in run(x)]


def outcome(function, a):
    try:
        with np.errstate(all="ignore"):
            results = function(a)
    except np.linalg.LinAlgError as error:
        return str(error)
    return [x.detach().numpy() for x in (results if isinstance(results, tuple) else [results])]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize(
    "name", ["svd", "svdvals", "eigh", "eigvalsh", "pinv", "inv", "det", "slogdet", "cholesky", "qr"]
)
def test_linalg_treats_nan_and_infinity_as_the_cpu_does(mode, name, bad):
    a = np.array([[2, 1, 0], [bad, 3, 1], [0, 1, 4]])
    on_gpu, on_cpu = (outcome(mode(getattr(tg.linalg, name)), Tensor(a, device=device)) for device in ("cuda", "cpu"))
    np.testing.assert_equal(on_gpu, on_cpu)


def test_linalg_reads_the_denormals_that_other_kernels_take_for_zero(mode):
    a = Tensor(np.diag(np.float32([1e-40, -2e-40])), device="cuda")
    assert not mode(lambda a: a * 2)(a).numpy().any()
    sign, logarithm = mode(tg.linalg.slogdet)(a)
    assert (sign.item(), logarithm.item()) == (-1, pytest.approx(np.log(2e-80)))


def test_float32_linalg_is_as_accurate_as_numpys():
    hilbert = (1 / (np.arange(6)[:, None] + np.arange(6) + 1)).astype("float32")
    for name in ("inv", "det", "cholesky", "eigvalsh", "svdvals"):
        actual = getattr(tg.linalg, name)(Tensor(hilbert, device="cuda")).numpy()
        np.testing.assert_allclose(actual, getattr(np.linalg, name)(hilbert), 1e-6, strict=True)


@pytest.mark.parametrize("name", ["cholesky", "inv"])
def test_a_matrix_that_cusolver_refuses_gets_the_cpus_message(mode, name):
    function = getattr(tg.linalg, name)
    on_gpu, on_cpu = (outcome(mode(function), tg.ones((2, 2), device=device)) for device in ("cuda", "cpu"))
    assert on_gpu == on_cpu and "cuSOLVER" not in on_gpu
