"""The compiled elementary functions, against references of higher precision."""

import ctypes
import functools

import mpmath
import numpy as np
import pytest
import scipy.special
from processors import TARGETS, assembly, every_other_processor

import tapegrad as tg
from tapegrad.backends.arrays.namespace import ONE_LANE_AT_A_TIME
from tapegrad.backends.compiler.cpu.llvm_text import Module
from tapegrad.backends.compiler.cpu.maths import FUNCTIONS, ULP_BOUNDS
from tapegrad.backends.compiler.cpu.target import host
from tapegrad.backends.compiler.lowering.polygamma import HIGHEST_ORDER

BINARY = ("arctan2", "hypot", "fmod", "power")
IN_BOTH_DTYPES = [name for name in FUNCTIONS if name not in ONE_LANE_AT_A_TIME]

every_function = pytest.mark.parametrize("name", [name for name in IN_BOTH_DTYPES if name not in BINARY])
every_dtype = pytest.mark.parametrize("dtype", [np.dtype("float32"), np.dtype("float64")], ids=str)
every_target = pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)


def define(module, name, dtype, lanes):
    def body(function, source, destination, vectors):
        def step(i):
            operands = [(source + (vectors * k + i) * lanes).load(lanes) for k in range(1 + (name in BINARY))]
            (destination + i * lanes).store(FUNCTIONS[name](*operands))

        function.loop(vectors, step)

    return module.define(body, dtype, dtype, None)


@functools.cache
def compiled(name, dtype, target, lanes=None):
    lanes, module = lanes or target.lanes(dtype), Module(target)
    symbol = define(module, name, dtype, lanes)
    library = module.load()
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)

    def run(x, *others):
        padded = np.pad(np.array([x, *others], dtype), [(0, 0), (0, -len(x) % lanes)])
        result = np.empty_like(padded[0])
        signature(library.address(symbol))(padded.ctypes.data, result.ctypes.data, len(result) // lanes)
        return result[: len(x)]

    return run


@pytest.fixture(scope="module", autouse=True)
def free_the_compiled_code():
    yield
    compiled.cache_clear()


def in_float64(name, *operands):
    with np.errstate(all="ignore"):
        return getattr(np if hasattr(np, name) else scipy.special, name)(*(x.astype(np.float64) for x in operands))


def exact_erfcx(x):
    return mpmath.exp(mpmath.fmul(x, x, exact=True)) * mpmath.erfc(x) if x < 1e10 else 1 / (x * mpmath.sqrt(mpmath.pi))


def exact_ndtri(x):
    """One step of Newton's method doubles SciPy's digits."""
    guess = mpmath.mpf(scipy.special.ndtri(float(x)))
    return guess - (mpmath.ncdf(guess) - x) / mpmath.npdf(guess)


EXACT = {
    **{f"arc{name}": getattr(mpmath, f"a{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "exp2": lambda x: 2**x,
    "log2": lambda x: mpmath.log(x, 2),
    "erfc": lambda x: mpmath.erfc(min(max(x, -30), 30)),
    "erfcx": exact_erfcx,
    "ndtri": exact_ndtri,
    "gammaln": lambda x: mpmath.loggamma(x).real,
}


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
    if name in ("arcsin", "arccos", "arccosh", "arctanh", "erfinv", "ndtri"):
        groups += [1 + sign * np.exp(random.uniform(np.log(info.eps), 0, count)) for sign in (-1, 1)]
    if name in ("erfc", "erfcx", "gammaln"):
        groups += [random.uniform(0, 28, count), neighbours(np.arange(0.5, 9, 0.5), dtype, 3)]
    if name == "exp2":
        groups.append(random.uniform(0, underflow / np.log(2) + 2, count))
    if name in ("exp", "expm1", "sinh", "cosh"):
        groups += [random.uniform(0, underflow, count), random.uniform(overflow - 2, underflow, count)]
    if name in ("sin", "cos", "tan"):
        turns = np.concatenate([np.arange(1, 60), 2 ** random.uniform(6, 22, count // 3) // 1])
        groups.append(neighbours(turns * (np.pi / 2), dtype, 1))
    sizes = np.concatenate(groups).astype(dtype)
    return np.concatenate([sizes, -sizes[sizes <= 0.5] if name == "gammaln" else -sizes])  # the rest is tested apart


def pairs(dtype):
    """Each of any size, and then within a factor of 3 and of a billion of each other."""
    random = np.random.default_rng(2)
    a = random.permutation(samples("", dtype))
    with np.errstate(over="ignore"):
        others = [random.permutation(a), a * random.uniform(-3, 3, len(a)), a * np.exp(random.uniform(-21, 21, len(a)))]
        return np.tile(a, 3), np.concatenate(others).astype(dtype)


@functools.cache
def reference(name, dtype):
    """Inputs, their results rounded to `dtype`, and what the rounding left out, in ULP."""
    x = np.array(pairs(dtype) if name in BINARY else [samples(name, dtype)])
    with np.errstate(all="ignore"):
        precise = in_float64(name, *x)
        rounded = precise.astype(dtype)
        if dtype == np.float32:
            return x, rounded, (precise - rounded) / ulp(rounded)
    left_out = np.zeros(len(rounded))
    with mpmath.workprec(80), np.errstate(over="ignore"):
        # SciPy gives up on these two at denormals.
        for i in np.flatnonzero(np.isfinite(rounded) & (rounded != 0) | (name in ("erfc", "gammaln"))):
            exact = (EXACT.get(name) or getattr(mpmath, name))(*map(mpmath.mpf, x[:, i]))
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
@pytest.mark.parametrize("name", [name for name in IN_BOTH_DTYPES if name != "fmod"])
def test_error_is_within_the_stated_bound(name, dtype, target):
    x, rounded, left_out = reference(name, dtype)
    result = compiled(name, dtype, target)(*x)
    finite = np.isfinite(rounded)
    assert_identical(result[~finite], rounded[~finite])
    x, result, rounded, left_out = x.T[finite], result[finite], rounded[finite], left_out[finite]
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
        "exp2": [-1e4, -1074, -149, -3, 1, 10, 127, 1023, 1024, info.max],
        "log2": [-1, 1, 8, 0.125, 2.0**100, info.smallest_subnormal],
        "erfc": [-6, 28, info.max, info.min],
        "gammaln": [1, 2, -1, -2, -1e30, info.min],
        **{name: [1, -1, 2, -2, info.max, info.min] for name in ("arcsin", "arccos", "arctanh", "erfinv")},
        "arccosh": [1, 0.5, -1, info.min],
        "ndtri": [0.5, 1, -1, 2],
    }
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, *extra.get(name, [])], dtype)
    with np.errstate(over="ignore"):
        expected = in_float64(name, x).astype(dtype)
    assert_identical(compiled(name, dtype, target)(x), np.copysign(expected, x) if name == "erfinv" else expected)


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


@every_other_processor
@every_dtype
def test_code_for_other_processors_is_valid_and_compiles(other, dtype):
    module, names = Module(other), FUNCTIONS if dtype == np.float32 else IN_BOTH_DTYPES
    symbols = [define(module, name, dtype, lanes) for name in names for lanes in (1, other.lanes(dtype))]
    code = assembly(module)
    assert all(f"{symbol}:" in code for symbol in symbols)


def awkward_pairs(dtype):
    info = np.finfo(dtype)
    sizes = np.array([0, info.smallest_subnormal, 0.1, 1, 3, 4, 2.0**60, info.max, np.inf, np.nan], dtype)
    return [x.ravel() for x in np.meshgrid(*[np.concatenate([sizes, -sizes])] * 2)]


@every_target
@every_dtype
@pytest.mark.parametrize("name", [name for name in BINARY if name in IN_BOTH_DTYPES])
def test_zeros_infinities_and_nan_in_either_operand(name, dtype, target):
    a, b = awkward_pairs(dtype)
    is_special = ~np.isfinite(a) | ~np.isfinite(b) | (a == 0) | (b == 0)
    a, b = a[is_special], b[is_special]
    assert_identical(compiled(name, dtype, target)(a, b), in_float64(name, a, b).astype(dtype))


@every_target
@pytest.mark.parametrize("name", ONE_LANE_AT_A_TIME)
def test_functions_that_compute_in_float64_round_correctly(name, target):
    dtype = np.dtype("float32")
    grid = [x.ravel() for x in np.meshgrid(np.arange(-1000, 1001), np.arange(-12, 12, 0.5))]
    operands = np.concatenate([pairs(dtype), awkward_pairs(dtype), grid], axis=1, dtype=dtype)[: 1 + (name in BINARY)]
    result, precise = compiled(name, dtype, target)(*operands), in_float64(name, *operands)
    with np.errstate(over="ignore"):
        rounded = precise.astype(dtype)
    is_inexact = np.isfinite(rounded) & (rounded != precise)
    assert_identical(result[~is_inexact], rounded[~is_inexact])
    result, precise = result[is_inexact], precise[is_inexact]
    gaps = np.maximum(np.spacing(abs(precise)) * 2.0**29, 2.0**-149)  # between the float32 on either side
    assert np.max(abs(result - precise) / gaps) <= ULP_BOUNDS[name]


@every_target
@every_dtype
def test_fmod_is_exact(dtype, target):
    steps = np.random.default_rng(0).uniform(0.1, 10, 1000).astype(dtype)
    nearly_whole = neighbours(steps * np.geomspace(1, 1e17, 1000).round(), dtype, 1), np.repeat(steps, 3)
    for a, b in pairs(dtype), awkward_pairs(dtype), nearly_whole:
        assert_identical(compiled("fmod", dtype, target)(a, b), in_float64("fmod", a, b).astype(dtype))


@every_dtype
@pytest.mark.parametrize("name", ["remainder", "floor_divide"])
def test_floored_division_is_numpys_to_the_sign_of_zero(name, dtype, mode):
    a, b = np.concatenate([pairs(dtype), awkward_pairs(dtype)], axis=1)
    with np.errstate(all="ignore"):
        assert_identical(mode(getattr(tg, name))(a, b).numpy(), getattr(np, name)(a, b))


def negatives(dtype):
    """Across the poles, and close beside them."""
    random = np.random.default_rng(0)
    beside = random.integers(1, 20, 60) + random.choice([-1, 1], 60) * np.exp(random.uniform(-12, -1, 60))
    x = -np.concatenate([random.uniform(0, 12, 100), random.uniform(0, 300, 20), beside]).astype(dtype)
    return x[x != x.round()]


def assert_within(bound, result, exact, least=0):
    """The bound is in ULP of the exact value, or of `least` if that is larger."""
    with np.errstate(over="ignore"):
        rounded = np.array([float(y) for y in exact]).astype(result.dtype)
    finite = np.isfinite(rounded)
    assert_identical(result[~finite], rounded[~finite])
    gaps = ulp(np.maximum(abs(rounded), np.asarray(least, result.dtype))[finite])
    errors = [abs(float(y) - z) / float(gap) for y, z, gap in zip(result[finite], np.array(exact)[finite], gaps)]
    assert max(errors) <= bound


@every_target
@every_dtype
def test_gammaln_of_negative_numbers(dtype, target):
    """The reflection cancels near the roots there, so the error is measured against its larger part."""
    x = negatives(dtype)
    with mpmath.workprec(80):
        exact = [EXACT["gammaln"](float(y)) for y in x]
        least = np.maximum(scipy.special.gammaln(-x), 1)
        assert_within(ULP_BOUNDS["gammaln"], compiled("gammaln", dtype, target)(x), exact, least)


@every_dtype
@pytest.mark.parametrize("order", [0, 1, 2, 3, HIGHEST_ORDER])
def test_polygamma(order, dtype):
    random, info = np.random.default_rng(0), np.finfo(dtype)
    run, bound = tg.jit(lambda x: tg.polygamma(order, x)), 5 + 3 * order
    sizes = [np.geomspace(float(info.smallest_subnormal), float(info.max) / 2, 60), random.uniform(0, 30, 100)]
    x = np.concatenate([*sizes, random.uniform(0, 3, 100), neighbours([1.4616321449683623], dtype, 3)]).astype(dtype)
    below, poles = negatives(dtype), np.array([0, -0.0, -1, -2, -1e30, np.inf, -np.inf, np.nan], dtype)
    results = np.split(run(np.concatenate([x, below, poles])).numpy(), [len(x), -len(poles)])
    with mpmath.workprec(100):
        assert_within(bound, results[0], [mpmath.psi(order, float(y)) for y in x])
        least = np.maximum(abs(scipy.special.polygamma(order, 1 - below)), order == 0)
        assert_within(bound, results[1], [mpmath.psi(order, float(y)) for y in below], least)
    np.testing.assert_array_equal(results[2], scipy.special.polygamma(order, poles))


@every_dtype
def test_log_ndtr_and_two_derivatives_in_both_tails(dtype, mode):
    x = np.array([-1e8, -300, -30, -10.5, -3, 0, 2, 5], dtype)
    slope = tg.grad(lambda x: tg.log_ndtr(x).sum())
    results = mode(lambda x: (tg.log_ndtr(x).detach(), slope(x), tg.grad(lambda x: slope(x).sum())(x)))(tg.Tensor(x))
    with mpmath.workprec(300):
        exact = [(mpmath.ncdf(y), mpmath.npdf(y) / mpmath.ncdf(y), y) for y in map(float, x)]
        expected = np.array([(mpmath.log(p), s, -s * (y + s)) for p, s, y in exact], float).T
    np.testing.assert_allclose([y.numpy() for y in results], expected, rtol=40 * np.finfo(dtype).eps)


@every_dtype
def test_the_curvature_of_log_ndtr_holds_to_minus_infinity(dtype, mode):
    slope = tg.grad(lambda x: tg.log_ndtr(x).sum())
    x = np.array([-1e20, np.finfo(dtype).min, -np.inf], dtype)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(mode(tg.grad(lambda x: slope(x).sum()))(x), -1)
