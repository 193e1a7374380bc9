"""`scipy.linalg` against SciPy's: options, large and complex matrices, repeated eigenvalues and bad input."""

import itertools
import math

import numpy as np
import pytest
import scipy.linalg

import tapegrad as tg
from tapegrad.scipy import linalg

W = np.array([[1.0, 2.0], [4.0, 3.0]])


def normal(*shape, dtype=float, seed=0):
    random = np.random.default_rng([seed, *shape])
    return random.normal(size=shape) + (1j * random.normal(size=shape) if dtype is complex else 0)


def dominant(n, dtype=float):
    """Either triangle stands for a positive definite matrix, and they differ."""
    return normal(n, n, dtype=dtype) * (1 - np.eye(n)) / (2 * n) + np.diag(np.linspace(2, 3, n))


def assert_close(found, expected, tolerance=1e-10):
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair, tolerance)
        return
    found, expected = tg.asarray(found).numpy(), np.asarray(expected)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * abs(expected).max(initial=1))


def assert_like_scipy(name, *arguments, **options):
    assert_close(getattr(linalg, name)(*arguments, **options), getattr(scipy.linalg, name)(*arguments, **options))


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("n", [1, 3, 20])
def test_the_options_of_factors_and_their_solvers(n, dtype):
    a = dominant(n, dtype)
    for b, lower, trans in itertools.product([normal(n), normal(n, 2, dtype=dtype)], [False, True], range(3)):
        assert_like_scipy("solve_triangular", a * (1 + 1j if dtype is complex else 1), b, trans, lower)
        assert_like_scipy("solve_triangular", a, b, trans, lower, True)
        assert_like_scipy("cholesky", a, lower)
        assert_like_scipy("cho_solve", (a, lower), b)
        assert_like_scipy("lu_solve", scipy.linalg.lu_factor(np.roll(a, 1, 0)), b, trans)


@pytest.mark.parametrize("shape", [(4, 4), (5, 3), (3, 5)])
def test_the_forms_of_lu(shape):
    assert_like_scipy("lu_factor", normal(*shape))
    for options in [{}, {"permute_l": True}, {"p_indices": True}]:
        assert_like_scipy("lu", normal(*shape), **options)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("lower", [False, True])
def test_solve_reads_what_the_structure_names(lower, dtype):
    a, b = dominant(4, dtype), normal(4)
    half = np.tril(a, -1) if lower else np.triu(a, 1)
    symmetric, hermitian = (np.diag(a.diagonal()) + half + other for other in (half.T, half.T.conj()))
    meant = {"gen": a, "sym": symmetric, "her": hermitian, "pos": hermitian, "diagonal": np.triu(np.tril(a))}
    meant |= {"upper triangular": np.triu(a), "lower triangular": np.tril(a), "tridiagonal": np.triu(np.tril(a, 1), -1)}
    for structure, matrix in meant.items():
        assert_close(linalg.solve(a, b, lower, assume_a=structure), np.linalg.solve(matrix, b))
        assert_close(linalg.solve(a, b, lower, assume_a=structure, transposed=True), np.linalg.solve(matrix.T, b))
        assert_close(linalg.inv(a, assume_a=structure, lower=lower), np.linalg.inv(matrix))


@pytest.mark.parametrize("dtype", [float, complex])
def test_bands(dtype):
    for counts in [(0, 0), (1, 1), (2, 0), (1, 3)]:
        assert_like_scipy("solve_banded", counts, normal(sum(counts) + 1, 6, dtype=dtype), normal(6, 2))
    for rows, lower in itertools.product([2, 3], [False, True]):
        half = normal(rows, 6, dtype=dtype)
        half[0 if lower else -1] = 9
        assert_like_scipy("solveh_banded", half, normal(6), lower=lower)


@pytest.mark.parametrize(("kind", "lower"), [(1, True), (2, False), (3, True)])
def test_eigenvalues_of_a_pair(kind, lower):
    pair, options = (normal(4, 4), dominant(4)), {"type": kind, "lower": lower, "subset_by_index": (1, 2)}
    assert_close(tuple(map(abs, linalg.eigh(*pair, **options))), tuple(map(abs, scipy.linalg.eigh(*pair, **options))))


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_large_sylvester_equation_is_solved_in_parts(dtype):
    assert_like_scipy("solve_sylvester", dominant(110, dtype), dominant(103, dtype), normal(110, 103))


def _in_bands(library, a, b):
    return library.solve_banded((1, 2), a[:4] + 3 * (np.arange(4) == 2)[:, None], b)


CALLS = {
    "solve_triangular": lambda library, a, b: library.solve_triangular(a, b, "C", lower=True),
    "cho_solve": lambda library, a, b: library.cho_solve(library.cho_factor(a + a.T.conj()), b),
    "lu_solve": lambda library, a, b: library.lu_solve(library.lu_factor(a[::-1]), b, 1),
    "solve_banded": _in_bands,
    "solve_sylvester": lambda library, a, b: library.solve_sylvester(a, a[:7, :7].T, b),
    "continuous": lambda library, a, b: library.solve_continuous_lyapunov(a, b @ b.T),
    "discrete": lambda library, a, b: library.solve_discrete_lyapunov(a / 4, b @ b.T),
    "expm": lambda library, a, b: library.expm(a) @ b,
    "logm": lambda library, a, b: library.logm(a) @ b,
    "sqrtm": lambda library, a, b: library.sqrtm(a) @ b,
}


def assert_slope(call, n, dtype, wrap):
    given, steps = (
        (dominant(n, dtype), normal(n, 7, dtype=dtype)),
        [normal(n, k, dtype=dtype, seed=1) for k in (n, 7)],
    )

    def loss(library, a, b):
        return (abs(call(library, a, b) + 1) ** 2).sum()

    def moved(length):
        return loss(scipy.linalg, *[x + length * step for x, step in zip(given, steps)])

    value, gradients = wrap(tg.value_and_grad(lambda a, b: loss(linalg, a, b), (0, 1)))(*given)
    assert_close(value, moved(0))
    slope = sum((gradient.conj() * step).real.sum() for gradient, step in zip(gradients, steps))
    assert_close(slope, (moved(1e-6) - moved(-1e-6)) / 2e-6, 1e-6)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("name", CALLS)
def test_gradients_beyond_the_smallest_sizes(name, dtype):
    assert_slope(CALLS[name], 18, dtype, lambda function: function)


@pytest.mark.parametrize(("name", "n"), [("cho_solve", 130), ("lu_solve", 401), ("solve_sylvester", 18)])
def test_compiled_gradients_through_lapack(name, n):
    assert_slope(CALLS[name], n, float, tg.jit)


def test_logm_and_sqrtm_at_the_identity(mode):
    by_logm, by_sqrtm = mode(tg.grad(lambda a, b: (W * (linalg.logm(a) + linalg.sqrtm(b))).sum(), (0, 1)))(
        np.eye(2), np.eye(2)
    )
    assert_close((by_logm, by_sqrtm), (W, W / 2))


def test_expm_where_eigenvalues_are_equal_but_for_rounding(mode):
    a, weights = np.outer([1, 2, 3], [1, 2, 3]) / 10, normal(3, 3)
    gradient = mode(tg.grad(lambda a: (weights * linalg.expm(a)).sum()))(a)
    assert_close(gradient, scipy.linalg.expm_frechet(a.T, weights)[1])


@pytest.mark.parametrize(
    ("name", "series"),
    [("expm", [math.e, math.e, math.e]), ("logm", [1, -1, 2]), ("sqrtm", [1 / 2, -1 / 4, 3 / 8])],
)
def test_three_orders_of_derivatives_at_the_identity(name, series):
    """The identity commutes with the step, so they are those of a number at 1, times the powers of the step."""
    step = normal(2, 2)

    def function(t):
        return (W * getattr(linalg, name)(np.eye(2) + t * step)).sum()

    for order, factor in enumerate(series, 1):
        function = tg.grad(function)
        assert_close(function(0.0), factor * (W * np.linalg.matrix_power(step, order)).sum())


@pytest.mark.parametrize("a", [2 * np.eye(3) + np.eye(3, k=1), np.eye(3) + np.outer([1, 2, 3], [1, 2, 3]) / 10])
def test_a_function_and_its_inverse_cancel_at_repeated_eigenvalues(a):
    for there_and_back in [lambda a: linalg.expm(linalg.logm(a)), lambda a: linalg.sqrtm(a) @ linalg.sqrtm(a)]:
        assert_close(tg.jacobian(there_and_back)(a).reshape(9, 9), np.eye(9))


def test_a_singular_matrix_has_a_root_but_no_derivative():
    a = np.outer([3.0, 4.0], [3.0, 4.0])
    assert_close(linalg.sqrtm(a), a / 5, 1e-7)
    assert np.isnan(tg.grad(lambda a: linalg.sqrtm(a).sum())(a)).all()


def test_a_negative_eigenvalue_needs_complex_input():
    a = np.array([[-4.0, 1.0], [0.0, 9.0]])
    with pytest.raises(linalg.LinAlgError, match=r"astype\(complex\)"):
        linalg.sqrtm(a)
    assert_like_scipy("sqrtm", a.astype(complex))
    assert_like_scipy("logm", a.astype(complex))


def test_expm_keeps_a_slow_rate_beside_a_fast_one():
    assert_close(linalg.expm([[-1e12, 0], [0, -1e-3]]), np.diag([0, math.exp(-1e-3)]), 1e-14)


def test_a_block_that_is_not_used_has_no_say_in_the_gradient():
    gradient = tg.grad(lambda x: linalg.block_diag(tg.sqrt(x), 3 * x)[1, 1])(0.0)
    assert gradient == 3


def test_scipys_own_function_points_to_ours():
    with pytest.raises(TypeError, match=r"tapegrad\.scipy\.linalg\.expm"):
        tg.grad(lambda a: scipy.linalg.expm(a).sum())(W)


def test_input_as_users_have_it():
    assert linalg.solve_triangular([[2]], [4]).tolist() == [2]
    assert linalg.expm(np.eye(2, dtype="float32")).dtype == np.float32
    assert linalg.cho_solve((np.eye(2, dtype="float32"), True), np.ones(2)).dtype == np.float64
    assert linalg.expm(np.zeros((0, 0))).shape == linalg.sqrtm(np.zeros((0, 0))).shape == (0, 0)
    assert linalg.solve_triangular(W, np.zeros((2, 0))).shape == (2, 0)
    assert_like_scipy("block_diag", [1, 2], np.zeros((0, 2)), W)


@pytest.mark.parametrize(
    ("call", "error", "complaint"),
    [
        (lambda: linalg.expm(normal(2, 3)), linalg.LinAlgError, "expm: expected square"),
        (lambda: linalg.solve_triangular(W, normal(3)), ValueError, r"b must have shape \(2,\)"),
        (lambda: linalg.solve_triangular(W, W, "X"), ValueError, "trans is 'X'"),
        (lambda: linalg.cho_solve(W, W), TypeError, "pass cho_factor"),
        (lambda: linalg.lu_solve((W, [0.0, 1.0]), W), ValueError, "piv must be ints"),
        (lambda: linalg.solve(W, W, assume_a="round"), ValueError, "assume_a is 'round'"),
        (lambda: linalg.solve_banded((1, 1), W, W), ValueError, "a row of ab for each"),
        (lambda: linalg.solve_sylvester(W, W, normal(2, 3)), ValueError, "q must be too"),
        (lambda: linalg.qr(W, pivoting=True), NotImplementedError, "pivoting=True"),
    ],
)
def test_bad_arguments(call, error, complaint):
    with pytest.raises(error, match=complaint):
        call()


@pytest.mark.parametrize(
    ("call", "bad", "complaint"),
    [
        (linalg.cho_factor, [[1, 0], [0, math.nan]], "must not contain infs or NaNs"),
        (linalg.cholesky, [[1, 2], [2, 1]], "positive definite|cholesky"),
        (lambda a: linalg.solve_triangular(a, W), [[1, 1], [0, 0]], "0 on its diagonal"),
        (lambda a: linalg.solve_banded((0, 1), a, W), [[1, 1], [0, 0]], "singular"),
        (linalg.logm, [[1, 0], [0, 0]], "no logarithm"),
    ],
)
def test_bad_values_raise_after_good_ones(call, bad, complaint, mode):
    call = mode(call)
    call(dominant(2))
    with pytest.raises(ValueError, match=complaint):
        call(np.array(bad, float))
