"""The compiled elementary functions, against references of higher precision."""

import ctypes
import functools

import mpmath
import numpy as np
import pytest
import scipy.special

from tapegrad.backends.compiler.cpu.ir import Module
from tapegrad.backends.compiler.cpu.maths import FUNCTIONS, ULP_BOUNDS
from tapegrad.backends.compiler.cpu.target import Library, Target, host

TARGETS = {"host": host()}
if host().triple.startswith("x86_64"):
    TARGETS["sse2"] = Target(host().triple, "x86-64", "")
    if host().has("avx2") and host().has("fma"):
        TARGETS["avx2"] = Target(host().triple, "haswell", "+avx,+avx2,+fma")

every_function = pytest.mark.parametrize("name", FUNCTIONS)
every_dtype = pytest.mark.parametrize("dtype", [np.dtype("float32"), np.dtype("float64")], ids=str)
every_target = pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)


@functools.cache
def compiled(name, dtype, target, lanes=None):
    lanes = lanes or target.lanes(dtype)

    def body(function, source, destination, vectors):
        def step(i):
            (destination + i * lanes).store(FUNCTIONS[name]((source + i * lanes).load(lanes)))

        function.loop(vectors, step)

    module = Module(target)
    symbol = module.define(body, dtype, dtype, None)
    library = Library(str(module), target)
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)

    def run(x):
        padded = np.pad(np.asarray(x, dtype), (0, -len(x) % lanes))
        result = np.empty_like(padded)
        signature(library.address(symbol))(padded.ctypes.data, result.ctypes.data, len(padded) // lanes)
        return result[: len(x)]

    return run


@pytest.fixture(scope="module", autouse=True)
def free_the_compiled_code():
    yield
    compiled.cache_clear()


def in_float64(name, x):
    with np.errstate(all="ignore"):
        return (scipy.special.erf if name == "erf" else getattr(np, name))(x.astype(np.float64))


def neighbours(centres, dtype, reach):
    """The positive `centres` and the `reach` floats on each side of them."""
    bits = np.asarray(centres, dtype).view(f"i{dtype.itemsize}")
    return (bits[:, None] + np.arange(-reach, reach + 1, dtype=bits.dtype)).view(dtype).ravel()


def samples(name, dtype):
    """Finite inputs of every size, and those where an algorithm changes course or cancels."""
    random, info = np.random.default_rng(0), np.finfo(dtype)
    count = 30_000 if dtype == np.float32 else 300  # float64's reference is slow
    overflow, underflow = np.log(float(info.max)), -np.log(float(info.smallest_subnormal))
    edges = [1, 4, 6, 20, 40, 0.5**0.5, 2**0.5, 1 - 0.5**0.5, 2**0.5 - 1, np.log(2) / 2, np.log(2) / 4]
    edges += [overflow, underflow, underflow + np.log(2), info.smallest_normal, info.eps / 4]
    groups = [
        neighbours(edges, dtype, 3),
        [info.smallest_subnormal, 3 * info.smallest_subnormal, info.max],
        info.smallest_normal * random.random(count // 10),
        np.exp(random.uniform(-underflow, overflow, count)),
        np.exp(random.uniform(-20, 16, count)),
        *(random.uniform(0, limit, count) for limit in (1, 7)),
    ]
    if name in ("exp", "expm1"):
        groups += [random.uniform(0, underflow, count), random.uniform(overflow - 2, underflow, count)]
    if name in ("sin", "cos"):
        turns = np.concatenate([np.arange(1, 60), 2 ** random.uniform(6, 22, count // 3) // 1])
        groups.append(neighbours(turns * (np.pi / 2), dtype, 1))
    sizes = np.concatenate(groups).astype(dtype)
    return np.concatenate([sizes, -sizes])


@functools.cache
def reference(name, dtype):
    """Inputs, their results rounded to `dtype`, and what the rounding left out, in ULP."""
    x = samples(name, dtype)
    with np.errstate(all="ignore"):
        precise = in_float64(name, x)
        rounded = precise.astype(dtype)
        if dtype == np.float32:
            return x, rounded, (precise - rounded) / ulp(rounded)
    left_out = np.zeros(len(x))
    with mpmath.workprec(80):
        for i in np.flatnonzero(np.isfinite(rounded) & (rounded != 0)):
            exact = getattr(mpmath, name)(float(x[i]))
            rounded[i] = float(exact)
            left_out[i] = (exact - float(rounded[i])) / float(ulp(rounded[i]))
    return x, rounded, left_out


def ulp(x):
    """The gap between |x| and the float below it, which is the smaller gap at a power of two."""
    return np.spacing(np.nextafter(np.abs(x), 0))


def assert_identical(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


@every_target
@every_dtype
@every_function
def test_error_is_within_the_stated_bound(name, dtype, target):
    x, rounded, left_out = reference(name, dtype)
    result = compiled(name, dtype, target)(x)
    finite = np.isfinite(rounded)
    assert_identical(result[~finite], rounded[~finite])
    x, result, rounded, left_out = x[finite], result[finite], rounded[finite], left_out[finite]
    errors = np.abs((result - rounded) / ulp(rounded) - left_out)
    assert errors.max() <= ULP_BOUNDS[name], f"at {x[errors.argmax()]!r}"


@every_target
@every_dtype
@every_function
def test_special_values_are_exact(name, dtype, target):
    info = np.finfo(dtype)
    extra = {
        "exp": [1e4, -1e4, -1e9, info.max, info.min],
        "expm1": [1e4, -50, info.max, info.min, info.smallest_subnormal, -info.smallest_subnormal],
        "log": [1, -1, -info.smallest_subnormal],
        "log1p": [-1, -2, info.smallest_subnormal, -info.smallest_subnormal],
        "tanh": [20, -20, info.max, info.min],
        "erf": [6, -6, info.max, info.min],
    }
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, *extra.get(name, [])], dtype)
    assert_identical(compiled(name, dtype, target)(x), in_float64(name, x).astype(dtype))


@every_target
@every_dtype
@every_function
def test_nan_with_any_payload_stays_nan(name, dtype, target):
    """The payload ends up where the range reduction expects an exponent."""
    quiet = np.array(np.nan, dtype).view(f"u{dtype.itemsize}")
    x = (quiet + np.arange(4096, dtype=quiet.dtype)).view(dtype)
    assert np.isnan(compiled(name, dtype, target)(x)).all()


@every_target
@every_dtype
@pytest.mark.parametrize("name", ["tanh", "erf", "sin"])
def test_odd_functions_are_exactly_odd_and_never_pass_one(name, dtype, target):
    x = np.linspace(0, 25, 100_000, dtype=dtype)
    run = compiled(name, dtype, target)
    assert np.abs(run(x)).max() <= 1
    assert_identical(run(-x), -run(x))


@pytest.mark.parametrize("lanes", [1, 3])
@every_dtype
@every_function
def test_result_depends_on_neither_width_nor_neighbours(name, dtype, lanes):
    x = np.random.default_rng(1).permutation(samples(name, dtype))
    assert_identical(compiled(name, dtype, host(), lanes)(x), compiled(name, dtype, host())(x))
