"""Linear algebra inside a compiled program gives eager code's results and errors, and stays in native code."""

import subprocess
import sys

import numpy as np
import pytest
from processors import assembly, every_other_processor
from programs import execute, graph_of

import tapegrad as tg
from tapegrad.backends.arrays import lapack
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.cpu.callbacks import HostCall
from tapegrad.backends.compiler.cpu.kernel_functions import define_kernel
from tapegrad.backends.compiler.cpu.llvm_text import Module
from tapegrad.backends.compiler.lowering.linear_algebra import LARGEST_OWN
from tapegrad.backends.compiler.lowering.lower import lower
from tapegrad.backends.compiler.plan import plan
from tapegrad.backends.compiler.targets import compile_plan

LARGE = LARGEST_OWN + 3
NAN, INF = np.nan, np.inf


def random(*shape, dtype="float64"):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def positive(*shape, dtype="float64"):
    a = random(*shape)
    return (a @ a.mT / shape[-1] + np.eye(shape[-1])).astype(dtype)


def compiled(function, *arrays):
    """`function(xp, *arrays)` as a program for arrays of these types, which must have no host kernel."""
    kernels = plan(lower(graph_of(function, *arrays)))
    assert "host" not in [kernel.kind for kernel in kernels.kernels]
    executable = compile_plan(kernels, "cpu")
    return lambda *inputs: execute(executable, inputs)[len(inputs) :]


def linalg(name):
    return lambda xp, *arrays: xp.linalg(name, *arrays)


def assert_agrees(function, *arrays, program=None):
    actual = (program or compiled(function, *arrays))(*arrays)
    for x, expected in zip(actual, function(NUMPY, *arrays), strict=True):
        tolerance = 1e-3 if x.dtype == "float32" else 1e-10
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(x, expected, tolerance, tolerance * scale, strict=True)


def assert_same_error(function, eager, *arrays):
    with pytest.raises(np.linalg.LinAlgError) as expected:
        eager(*arrays)
    with pytest.raises(np.linalg.LinAlgError) as actual:
        function(*arrays)
    assert str(actual.value) == str(expected.value)


def through_lu(xp, a, b):
    solutions = [xp.linalg(name, a, b)[0] for name in ("solve", "transposed_solve")]
    return *solutions, *xp.linalg("inv", a), *xp.linalg("slogdet", a)


def through_cholesky(xp, a):
    (factor,) = xp.linalg("cholesky", a)
    upper = xp.transpose(factor, (*range(a.ndim - 2), a.ndim - 1, a.ndim - 2))
    return factor, *xp.linalg("lower_inverse", factor), *xp.linalg("inverse_of_r", upper), *xp.linalg("det", a)


SIZES = [
    *[((n, n), "float64") for n in (1, 2, 3, 4, 5, 8, 9, 14, 31, LARGE)],
    ((3, 2, 3, 3), "float32"),
    ((3000, 4, 4), "float64"),
    ((2, 50, 50), "float32"),
    ((2, LARGE, LARGE), "float32"),
]


@pytest.mark.parametrize(("shape", "dtype"), SIZES)
def test_elimination_agrees_with_eager_code(shape, dtype):
    columns = 1 + shape[-1] * 7 % 11
    assert_agrees(through_lu, random(*shape, dtype=dtype), random(*shape[:-1], columns, dtype=dtype))
    assert_agrees(through_cholesky, positive(*shape, dtype=dtype))


@pytest.mark.parametrize("n", [2, 6, 13, LARGE])
def test_pivots_and_scales(n):
    a, b = random(n, n), random(n, 1)
    program, flipped = compiled(through_lu, a, b), np.eye(n)[::-1]
    for hard in flipped, flipped + 1e-20 * a, a * 1e-300, a * 1e300, a * np.logspace(-100, 100, n):
        assert_agrees(through_lu, hard, b, program=program)


def test_large_triangles():
    a, b = np.linalg.cholesky(positive(LARGE, LARGE)), random(LARGE, 1)
    program, uneven, almost = compiled(through_lu, a, b), a * np.logspace(-150, 150, LARGE)[:, None], a.copy()
    almost[-2, -1] = 1
    for triangle in a, a.T, np.eye(LARGE), almost, almost.T:
        assert_agrees(through_lu, triangle, b, program=program)
    np.testing.assert_allclose(program(uneven, b)[-1], np.linalg.slogdet(uneven)[1], 1e-6)
    a[5, 5] = 0
    assert_same_error(program, np.linalg.solve, a.T, b)


def test_the_gradient_of_a_cholesky_factor_that_is_multiplied_in_bands():
    a, weights, step = positive(403, 403), random(403, 403), 1e-6 * np.tril(random(403, 403).T)
    gradient = tg.jit(tg.grad(lambda a, w: (w * tg.linalg.cholesky(a)).sum()))(a, weights)
    change = np.sum(weights * (np.linalg.cholesky(a + step) - np.linalg.cholesky(a - step))) / 2
    assert np.sum(gradient * step) == pytest.approx(change, rel=1e-5)


def test_a_stack_that_lapack_divides_among_its_own_threads():
    assert_agrees(linalg("solve"), random(2, 760, 760) + 100 * np.eye(760), random(2, 760, 3))


@every_other_processor
def test_code_for_other_processors_is_valid_and_compiles(other):
    def function(xp, a, b):
        lines = xp.argsort(a, 0), xp.argsort(b, 1), xp.cumsum(a, 0)
        return *through_lu(xp, a, b), *through_cholesky(xp, a), *xp.linalg("qr", a), *lines

    module = Module(other)
    for n in 3, LARGE:
        for kernel in plan(lower(graph_of(function, random(n, n, dtype="f"), random(n, 7, dtype="f")))).kernels:
            if kernel.kind == "extern":
                define_kernel(module, kernel)
    assert "sqrt" in assembly(module)


def test_lapack_gets_its_threads_back():
    a = random(4, LARGE, LARGE)
    program = compiled(linalg("inv"), a)
    counts = [pool.get_num_threads() for pool in lapack.loaded_pools()]
    for _ in range(20):
        program(a)
    assert [pool.get_num_threads() for pool in lapack.loaded_pools()] == counts


def test_a_determinant_does_not_overflow_on_the_way_and_takes_subnormal_pivots():
    program = compiled(linalg("det"), np.eye(4))
    assert program(np.diag([1e200, 1e200, 1e-200, -1e-200]))[0] == pytest.approx(-1)
    a = random(4, 4)
    assert program(a * [1e-310, 1e300, 1, 1])[0] == pytest.approx(np.linalg.det(a) * 1e-10, rel=1e-9)


@pytest.mark.parametrize("n", [1, 3, 10, LARGE])
def test_nan_spreads_and_the_unread_triangle_does_not(n):
    a = positive(n, n)
    assert_agrees(linalg("cholesky"), np.where(np.tri(n), a, NAN))
    a[-1, 0] = NAN
    x, _, _, _, logarithm = compiled(through_lu, a, a)(a, a)
    assert np.isnan(x).all() and np.isnan(logarithm)


@pytest.mark.parametrize("name", ["inv", "slogdet", "cholesky"])
def test_infinity(name):
    assert_agrees(linalg(name), np.array([[INF, 0], [1, 2]]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("n", [1, 3, 10, LARGE])
def test_errors_are_those_of_eager_code(n, dtype):
    good = positive(2, n, n, dtype=dtype)
    bad = good.copy()
    bad[1, n // 2] = bad[1, :, n // 2] = 0
    for function in (
        lambda a: tg.linalg.solve(a, a),
        tg.linalg.cholesky,
        tg.grad(lambda a: tg.linalg.slogdet(a)[1].sum()),
    ):
        jitted = tg.jit(function)
        assert_same_error(jitted, function, bad)
        np.testing.assert_allclose(jitted(good), function(good), atol=1e-4)
    assert_agrees(linalg("slogdet"), bad)


def test_whatever_numpy_finds_singular_raises():
    rng, program = np.random.default_rng(0), compiled(linalg("inv"), np.eye(4))
    matrices = 1.0 * rng.integers(-5, 6, (200, 4, 3)) @ rng.integers(-5, 6, (200, 3, 4))
    singular = matrices[np.linalg.det(matrices) == 0]
    assert len(singular) > 10
    for a in singular:
        assert_same_error(program, np.linalg.inv, a)


def test_a_large_float32_matrix_that_is_nearly_singular_is_factored_in_float64():
    a = random(LARGE, LARGE, dtype="float32")
    a[-1] = a[0] + 1e-6 * a[-1]
    assert_agrees(through_lu, a, a[:, :2] + 1)


@pytest.mark.parametrize("name", ["qr", "complete_qr", "svd", "full_svd", "svdvals", "eigh", "transposed_eigh"])
@pytest.mark.parametrize(("shape", "dtype"), [((2, 3, 5, 3), "float32"), ((1, 4), "float64"), ((60, 70), "float64")])
def test_decompositions_have_the_bits_of_eager_code(name, shape, dtype):
    a = random(*shape[:-1], shape[-2 if "eig" in name else -1], dtype=dtype)
    for x, expected in zip(compiled(linalg(name), a)(a), NUMPY.linalg(name, a), strict=True):
        np.testing.assert_array_equal(x, expected, strict=True)


@pytest.mark.parametrize("name", ["svdvals", "eigvalsh"])
def test_values_refuse_what_is_not_finite(name):
    a = positive(50, 50, dtype="float32")
    program = compiled(linalg(name), a)
    assert_agrees(linalg(name), a, program=program)
    a[3, 1] = INF
    assert_same_error(program, lambda a: NUMPY.linalg(name, a), a)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (2, 0, 0)])
def test_empty_matrices(shape):
    assert_agrees(through_lu, np.zeros(shape), np.zeros((*shape[:-1], 2)))
    assert_agrees(through_cholesky, np.zeros(shape))


def test_no_columns_to_solve_for():
    assert_agrees(through_lu, random(3, 3), np.zeros((3, 0)))


@pytest.mark.parametrize("n", [4, LARGE])
def test_a_solve_a_determinant_and_their_gradients_factor_once(n):
    def loss(a, b):
        return (b * tg.linalg.solve(a, b)).sum() + tg.linalg.slogdet(a)[1]

    a, b, jitted = positive(n, n), random(n), tg.jit(tg.grad(loss))
    np.testing.assert_allclose(jitted(a, b), tg.grad(loss)(a, b), atol=1e-10)
    assert sum(str(x).endswith("lu") for x in jitted.programs[0].plan.kernels) == 1


@pytest.mark.parametrize(("n", "dtype"), [(4, "float64"), (LARGE, "float32")])
def test_the_gradient_of_a_determinant_needs_python_only_at_a_singular_matrix(n, dtype, monkeypatch):
    function, a = tg.vmap(tg.grad(tg.linalg.det)), positive(2, n, n, dtype=dtype) / 2
    singular, jitted = a * (np.arange(n) > 0), tg.jit(function)
    expected = function(a)
    np.testing.assert_array_equal(jitted(singular), function(singular))
    monkeypatch.setattr(HostCall, "__call__", None)
    np.testing.assert_allclose(jitted(a), expected, 1e-5, strict=True)


def filtered(covariance, readings):
    """A Kalman filter's steps, with each way of dividing by the covariance."""

    def update(covariance, reading):
        factor = tg.linalg.cholesky(covariance)
        gain = tg.linalg.solve(covariance + np.eye(4), covariance)
        whitened = tg.linalg.solve(factor, reading)
        cost = whitened @ whitened + reading @ tg.linalg.inv(covariance) @ reading + tg.linalg.det(covariance)
        cost += tg.linalg.slogdet(gain)[1] + tg.linalg.eigvalsh(covariance)[0] + tg.sort(whitened).cumsum()[1]
        return gain + np.diag(reading), cost

    return tg.scan(update, covariance, readings)[1].sum()


def test_inside_a_loop(monkeypatch):
    function, start, readings = tg.grad(filtered), positive(4, 4), 1 + random(5, 4) ** 2
    jitted, expected, bad = tg.jit(function), function(start, readings), readings * [[1], [1], [-1], [1], [1]]
    assert_same_error(jitted, function, start, bad)
    monkeypatch.setattr(HostCall, "__call__", None)
    np.testing.assert_allclose(jitted(start, readings), expected)


def test_the_gpu_still_calls_numpy():
    assert [x.kind for x in plan(lower(graph_of(linalg("inv"), np.eye(3)), "cuda")).kernels] == ["host"]


def test_lapack_loads_without_the_rest_of_scipy_linalg_which_still_works():
    script = f"""
import sys, numpy as np, tapegrad as tg
assert np.allclose(tg.jit(tg.linalg.inv)(2 * np.eye({LARGE})), np.eye({LARGE}) / 2)
assert "scipy.linalg" not in sys.modules
import scipy.linalg.cython_lapack
assert scipy.linalg.cython_lapack.__pyx_capi__ and scipy.linalg.det(np.eye(2)) == 1
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
