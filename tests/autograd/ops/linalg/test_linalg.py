"""Products and linear algebra where the op table does not reach: singular points, transforms and errors."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal
from op_table import linalg_rows
from op_table.linalg_rows import matrices, real

import tapegrad as tg
from tapegrad import Tensor, linalg
from tapegrad.autograd.core.entry import history
from tapegrad.backends.arrays import lapack

# einsum


def test_einsum_with_a_repeated_subscript_has_a_diagonal_gradient(mode):
    slope = mode(tg.grad(lambda x: np.einsum("kk,k->", x, [3, 5])))(np.ones((2, 2)))
    assert_array_equal(slope, np.diag([3, 5]))


def test_einsum_agrees_with_numpy_on_random_subscripts():
    rng = np.random.default_rng(0)
    for _ in range(400):
        lengths = dict(zip("abcD.", rng.integers(0 if rng.random() < 0.1 else 1, 4, 5)))
        terms, operands = [], []
        for _ in range(rng.integers(1, 5)):
            term = list(rng.choice([*"abcD"], rng.integers(4)))
            if rng.random() < 0.4:
                term.insert(rng.integers(len(term) + 1), ".")
            own = {label: 1 if rng.random() < 0.15 else length for label, length in lengths.items()}
            terms.append("".join(term))
            operands.append(rng.integers(3, size=[own[x] for x in term]).astype(rng.choice(["f8", "i4", "u1", "?"])))
        text = ",".join(terms)
        if rng.random() < 0.7:
            text += "->" + "".join(rng.permutation([".", *(x for x in "abcD" if x in text and rng.random() < 0.5)]))
        text = text.replace(".", "...")
        assert_array_equal(tg.einsum(text, *operands).numpy(), np.einsum(text, *operands), text, strict=True)


def test_long_chains_are_contracted_in_an_order_that_stays_small():
    u, v, a = (Tensor(np.ones(shape), requires_grad=True) for shape in ((50, 1), (1, 50), (50, 50)))
    for result in (linalg.multi_dot([u, v, a, u, v, u]), tg.einsum("i,j,k,ij,jk", u[:, 0], v[0], v[0], a, a)):
        assert result.sum().item() in (50**3, 50**4)
        assert max(np.prod(entry.shape) for entry in history([result._entry]) if entry.op) <= 2500
    assert tg.einsum("a,b,c,d,a,b,c,d", *[np.ones(1000)] * 8).item() == 1e12


def test_a_write_to_an_einsum_view_reaches_its_base(mode):
    def with_diagonal(a, values):
        a = a * 1
        np.einsum("ii->i", a)[:] = values
        return a

    assert_array_equal(mode(with_diagonal)(tg.ones((2, 2)), Tensor([5.0, 7.0])).numpy(), [[5, 1], [1, 7]])


def test_cross_takes_vectors_in_the_plane():
    assert tg.cross([1, 2], [3, 4]).item() == -2
    assert_array_equal(tg.cross([1, 2], [3, 4, 5]).numpy(), np.cross([1, 2, 0], [3, 4, 5]))


# Norms


@pytest.mark.parametrize("order", [None, 1, 3, 0.5, np.inf])
def test_a_squared_norm_is_flat_at_zero(mode, order):
    assert_array_equal(mode(tg.grad(lambda x: np.linalg.norm(x - 2, order) ** 2))(np.array([2.0, 2.0])), [0, 0])


@pytest.mark.parametrize("order", ["fro", "nuc", 2, 1])
def test_a_matrix_norm_has_no_slope_at_zero(order):
    assert_array_equal(tg.grad(linalg.norm)(np.zeros((2, 2)), order), 0)


@pytest.mark.parametrize("scale", [np.float32(1e25), np.float32(1e-30), np.float64(1e200), np.float64(1e-300)])
def test_norms_neither_overflow_nor_underflow(mode, scale):
    x = np.array([3, 4], scale.dtype) * scale
    value, slope = mode(tg.value_and_grad(np.linalg.norm))(x)
    assert_allclose([value / scale, *slope], [5, 0.6, 0.8], rtol=1e-6)
    value, slope = mode(tg.value_and_grad(lambda x: np.linalg.norm(x, 3)))(x)
    assert_allclose([value / scale, *slope], [91 ** (1 / 3), 9 / 91 ** (2 / 3), 16 / 91 ** (2 / 3)], rtol=1e-6)


@pytest.mark.parametrize("order", [2, 3, -2])
def test_norms_of_special_values_are_numpys(mode, order):
    x = np.array([[0, 0], [0, 1], [np.inf, 1], [np.inf, -np.inf], [np.nan, 1], [np.nan, np.inf]])
    with np.errstate(divide="ignore"):
        expected = np.linalg.norm(x, order, 1)
    assert_allclose(mode(linalg.norm)(Tensor(x), order, 1).numpy(), expected)


def test_the_distance_from_a_point_to_itself_adds_nothing_to_a_hessian(mode):
    def energy(x):
        return np.sum(np.exp(-np.linalg.norm(x[:, None] - x, axis=-1)))

    def between_others(x):
        return 2 * sum(np.exp(-np.linalg.norm(x[i] - x[j])) for i, j in itertools.combinations(range(3), 2))

    x = real(3, 2)
    assert_allclose(mode(tg.hessian(energy))(x), tg.hessian(between_others)(x), atol=1e-12)


def test_a_squared_norm_has_its_curvature_at_zero(mode):
    assert_array_equal(mode(tg.hessian(lambda x: np.linalg.norm(x) ** 2))(np.zeros(2)), 2 * np.eye(2))


# Determinants


def leibniz(a):
    """The determinant as a polynomial."""
    n = len(a)
    orders = np.array(list(itertools.permutations(range(n))))
    return tg.sum(np.linalg.det(np.eye(n)[orders]) * tg.prod(a[np.arange(n), orders], axis=1))


@pytest.mark.parametrize(("n", "rank"), [(2, 1), (3, 2), (3, 1), (4, 3), (4, 2), (4, 0), (5, 5)])
def test_det_is_right_to_second_order_at_any_rank(mode, n, rank):
    a = np.diag([1.0] * rank + [0.0] * (n - rank))
    slope, curvature = mode(tg.grad(np.linalg.det)), mode(tg.hessian(np.linalg.det))
    for point in (a, matrices(n, n) @ a @ matrices(n, n)):
        assert_allclose(slope(point), tg.grad(leibniz)(point), atol=1e-11)
        assert_allclose(curvature(point), tg.hessian(leibniz)(point), atol=1e-11)


def test_dets_gradient_keeps_its_digits_when_the_variables_differ_in_scale():
    scales = np.array([1e-9, 1e9, 1.0, 1e-4])
    a = linalg_rows.definite(4, 4) * scales * scales[:, None]
    assert_allclose(tg.grad(linalg.det)(a), tg.grad(leibniz)(a), rtol=1e-9)


def test_det_has_third_derivatives():
    assert tg.gradcheck(linalg.det, matrices(4, 4), order=3)


# Repeated eigenvalues and singular values


@pytest.mark.parametrize(
    "values", [np.linalg.eigvalsh, lambda a: np.linalg.eigh(a)[0], np.linalg.svdvals, lambda a: np.linalg.svd(a)[1]]
)
def test_repeated_values_have_a_finite_gradient(mode, values):
    def squares(a):
        return np.sum(values(a) ** 2)

    a, step = np.diag([2.0, 2.0, 0.0, 0.0]), real(4, 4)
    assert_allclose(mode(tg.grad(squares))(a), 2 * a, atol=1e-12)
    assert_allclose(mode(lambda a: tg.jvp(squares, (a,), (step,))[1])(a), np.sum(2 * a * step))


def test_a_simple_eigenpair_is_smooth_though_others_repeat():
    a = np.diag([1.0, 1.0, 3.0])
    assert tg.gradcheck(lambda a: linalg.eigh(a).eigenvectors[:, -1] ** 2, a)
    assert tg.gradcheck(lambda a: linalg.svd(a).U[:, 0] ** 2, a)
    assert tg.gradcheck(lambda a: linalg.eigvalsh(a)[-1], a, order=2)


def test_a_gradient_through_arbitrary_eigenvectors_is_nan_and_not_wrong(mode):
    def square_root(a):
        values, vectors = np.linalg.eigh(a)
        return np.sum(vectors * np.sqrt(values) @ vectors.T)

    assert np.isnan(mode(tg.grad(square_root))(np.eye(2))[1, 0])


@pytest.mark.parametrize("function", [linalg.svd, lambda a: linalg.qr(a, "complete")])
def test_full_factors_have_values_but_no_gradient_through_their_arbitrary_vectors(function):
    a = Tensor(matrices(5, 2), requires_grad=True)
    square = function(a)[0]
    assert_allclose((square.T @ square).numpy(), np.eye(5), atol=1e-14)
    assert_allclose((square.T @ a).numpy()[2:], 0, atol=1e-14)
    assert tg.gradcheck(lambda a: function(a)[1] ** 2, a)
    with pytest.raises(RuntimeError, match=r"3 vectors .* arbitrary, so it has no gradient; use"):
        square.sum().backward()


# Least squares


def test_pinv_is_smooth_at_repeated_singular_values_and_along_a_low_rank():
    assert tg.gradcheck(linalg.pinv, np.eye(3, 2), order=2)
    assert tg.gradcheck(lambda u, v: linalg.pinv(u @ v, 1e-10), (matrices(4, 2), matrices(2, 3)), order=2)


def test_lstsq_of_low_rank_gives_the_shortest_solution(mode):
    a, b = matrices(5, 2) @ matrices(2, 3), real(5)
    x, residuals, rank, _ = mode(np.linalg.lstsq)(Tensor(a), Tensor(b))
    assert_allclose(x.numpy(), np.linalg.lstsq(a, b)[0])
    assert_allclose(residuals.numpy(), [np.sum((a @ x.numpy() - b) ** 2)])
    assert rank.item() == 2


def test_lstsq_fits_as_closely_as_numpy_when_ill_conditioned():
    t = np.linspace(0, 1, 50)
    a, b = np.vander(t, 14), np.exp(t)
    assert_allclose(a @ linalg.lstsq(a, b).x.numpy(), b, atol=1e-12)


# Matrices that are large enough for SciPy's LAPACK

LARGE = {
    "det": (lambda m, a: m.det(a), (50, 50)),
    "slogdet": (lambda m, a: m.slogdet(a)[0] * m.slogdet(a)[1], (50, 50)),
    "inv": (lambda m, a: m.inv(a), (50, 50)),
    "solve": (lambda m, a: m.solve(a, a[..., :3] ** 2), (50, 50)),
    "solve for a stack": (lambda m, a: m.solve(a, np.arange(300, dtype=a.dtype).reshape(3, 1, 50, 2)), (50, 50)),
    "cholesky": (lambda m, a: m.cholesky(a @ a.mT), (50, 50)),
    "eigh": (lambda m, a: m.eigh(a @ a.mT)[1] ** 2 * m.eigvalsh(a @ a.mT)[..., None], (50, 50)),
    "tall qr": (lambda m, a: m.qr(a)[0] @ m.qr(a)[1] ** 2, (54, 48)),
    "wide qr": (lambda m, a: m.qr(a)[0] @ m.qr(a)[1] ** 2, (48, 54)),
    "svd": (lambda m, a: m.svd(a, False)[0] ** 2 * m.svdvals(a)[..., None, :] @ m.svd(a, False)[2] ** 2, (48, 54)),
}


def test_these_matrices_are_large_enough():
    assert all(lapack.suits(np.empty(shape)) for _, shape in LARGE.values())


def assert_near(actual, expected, dtype):
    tolerance = 2e-4 if dtype == "float32" else 1e-7
    assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("stack", [(), (2,)])
@pytest.mark.parametrize("name", LARGE)
def test_large_matrices_have_numpys_values_and_its_slopes(mode, name, stack, dtype):
    function, shape = LARGE[name]
    a, step = matrices(*stack, *shape), real(*stack, *shape)
    expected = function(np.linalg, a)
    weights = real(*expected.shape)

    def total(a):
        return tg.sum(function(linalg, a) * weights)

    value, slope = mode(lambda a: (function(linalg, a), tg.grad(total)(a)))(Tensor(a, dtype=dtype))
    assert value.dtype == slope.dtype == dtype
    assert_near(value.numpy(), expected, dtype)
    change = (function(np.linalg, a + 1e-6 * step) - function(np.linalg, a - 1e-6 * step)) / 2e-6
    error = np.sum(slope.numpy() * step) - np.sum(change * weights)
    assert abs(error) <= (1e-3 if dtype == "float32" else 1e-6) * np.linalg.norm(slope.numpy())


@pytest.mark.parametrize("name", LARGE)
def test_large_matrices_have_second_derivatives_and_map(name):
    function, shape = LARGE[name]
    a, step, slope = matrices(*shape), real(*shape), tg.grad(lambda a: tg.sum(function(linalg, a) ** 2))
    ahead, behind = tg.vmap(slope)(np.stack([a + 1e-6 * step, a - 1e-6 * step]))
    assert_near(ahead, slope(a + 1e-6 * step), "float64")
    assert_near(tg.jvp(slope, (a,), (step,))[1], (ahead - behind) / 2e-6, "float32")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("smallest", [1e-5, 1e-12, 0])
def test_dets_gradient_is_accurate_near_a_large_singular_matrix(mode, smallest, dtype):
    u, s, vh = np.linalg.svd(matrices(50, 50))
    s[-1] = smallest
    others = [np.prod(np.delete(s, i)) for i in range(50)]
    slope = mode(tg.grad(linalg.det))((u * s @ vh).astype(dtype))
    assert_near(slope, np.linalg.det(u @ vh) * (u * others @ vh), dtype)


def test_dets_gradient_is_right_where_det_underflows():
    assert_allclose(tg.grad(linalg.det)(np.eye(4) * 1e-100), np.eye(4) * 1e-300)


@pytest.mark.parametrize("function", [linalg.inv, linalg.cholesky, lambda a: linalg.solve(a, a), linalg.svdvals])
def test_large_matrices_raise_as_in_numpy(function):
    a = np.full((50, 50), np.nan if function is linalg.svdvals else 1, "float32")
    with pytest.raises(np.linalg.LinAlgError, match=r"Singular|positive definite|converge|cuSOLVER"):
        function(Tensor(a, requires_grad=True))


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("size", [2, 5, 50])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("function", [linalg.eigvalsh, linalg.svdvals, linalg.svd])
def test_a_spectrum_refuses_what_is_not_finite(mode, function, bad, size, requires_grad):
    a = matrices(size, size).astype("float32")
    a[1, 1] = bad
    with pytest.raises(np.linalg.LinAlgError, match="NaN or infinity"):
        mode(function)(Tensor(a, requires_grad=requires_grad, device="cpu"))


@pytest.mark.parametrize("requires_grad", [False, True])
def test_eigvalsh_ignores_nan_in_the_other_triangle(requires_grad):
    assert_allclose(linalg.eigvalsh(Tensor([[2, np.nan], [1, 2]], requires_grad=requires_grad)).numpy(), [1, 3])


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("size", [48, 100])
def test_a_large_float32_matrix_with_two_equal_rows_is_as_singular_as_in_numpy(size, requires_grad):
    for seed in range(100):
        a = np.random.default_rng(seed).normal(size=(size, size)).astype("float32")
        a[1 + seed % 40] = a[0]
        result = linalg.slogdet(Tensor(a, requires_grad=requires_grad))
        assert_array_equal([x.numpy() for x in result], np.linalg.slogdet(a))


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("scale", [1e-40, 6e37, np.geomspace(1e-30, 1e30, 50)[:, None]], ids=["tiny", "huge", "rows"])
def test_large_float32_matrices_may_use_the_whole_range(scale, requires_grad):
    a = (np.random.default_rng(0).normal(size=(50, 50)) * scale).astype("float32")
    x = Tensor(a, requires_grad=requires_grad)
    with np.errstate(over="ignore"):
        assert_allclose(linalg.slogdet(x)[1].numpy(), np.linalg.slogdet(a)[1], 1e-5)
        assert_allclose(linalg.solve(x, x[:, :2]).numpy(), np.eye(50, 2), atol=1e-4)
        assert np.isfinite(linalg.qr(x).Q.numpy()).all()


def test_python_threads_may_share_the_lu_factors():
    a = Tensor(matrices(100, 100), requires_grad=True)
    total = linalg.solve(a, real(100, 300)).sum() + linalg.slogdet(a)[1]
    with ThreadPoolExecutor(3) as threads:
        first, *others = threads.map(lambda _: tg.autograd.grad(total, a, retain_graph=True)[0].numpy(), range(40))
    for other in others:
        assert_near(other, first, "float64")


def test_scipys_threads_rest_while_a_matrix_of_1000_rows_is_factored(monkeypatch):
    counts, call = set(), lapack._call

    def counted(*args, **options):
        counts.update(pool.get_num_threads() for pool in lapack._own_pools())
        return call(*args, **options)

    monkeypatch.setattr(lapack, "_call", counted)
    a = Tensor(np.eye(1000, dtype="float32"), device="cpu")
    assert_array_equal(linalg.solve(a, a[0]).numpy(), a.numpy()[0])
    assert counts == ({1} if lapack._own_pools() else set())


def test_pinv_finds_the_rank_of_a_large_float32_matrix():
    a = np.kron(np.eye(2), np.ones((25, 25))).astype("float32")
    assert_allclose(linalg.pinv(a, 1e-12).numpy(), a / 625, atol=1e-7)


def test_backward_frees_the_lu_factors():
    result = linalg.det(Tensor(matrices(50, 50), requires_grad=True))
    result.backward()
    assert result._entry.args == [None, None]


def test_lapack_leaves_the_thread_counts_as_they_were():
    linalg.inv(matrices(50, 50).astype("float32"))
    with threadpoolctl.threadpool_limits(2, "blas"):
        linalg.inv(matrices(50, 50).astype("float32"))
        assert {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"} <= {2}


# Transforms

SMOOTH = {
    "solve": lambda a: np.linalg.solve(a, np.arange(4.0)),
    "solve for": lambda a: np.linalg.solve(np.eye(4) + 1, a),
    "inv": np.linalg.inv,
    "det": lambda a: np.linalg.det(a) + np.linalg.det(a[1:, 1:]) + np.linalg.slogdet(a)[1],
    "cholesky": lambda a: np.linalg.cholesky(a @ a.T),
    "eigh": lambda a: np.linalg.eigh(a @ a.T).eigenvectors ** 2 * np.linalg.eigvalsh(a @ a.T),
    "qr": lambda a: np.linalg.qr(a[:3]).R,
    "svd": lambda a: np.linalg.svd(a[:3]).Vh ** 2,
    "lstsq": lambda a: np.linalg.lstsq(a[:, :2], a[:, 2])[0],
    "norm": lambda a: np.linalg.norm(a, axis=0) * np.linalg.norm(a, 3, 1) * np.linalg.norm(a, "nuc"),
    "products": lambda a: np.einsum("ii,ij,kj", a, a, a)[:3] * np.cross(a[0, :3], a[1, 1:]),
}


@pytest.mark.parametrize("function", SMOOTH.values(), ids=SMOOTH)
def test_vmap_jvp_and_hessian_agree_with_finite_differences(mode, function):
    def total(a):
        return np.sum(np.sin(function(a)))

    def derivatives(stack, step):
        slopes, along = tg.vmap(tg.grad(total))(stack), tg.jvp(total, (stack[0],), (step,))[1]
        return slopes, along, np.tensordot(tg.hessian(total)(stack[0]), step)

    stack, step, slope = matrices(2, 4, 4), real(4, 4), tg.grad(total)
    ahead, behind = stack[0] + 1e-6 * step, stack[0] - 1e-6 * step
    expected = [slope(a) for a in stack], (total(ahead) - total(behind)) / 2e-6, (slope(ahead) - slope(behind)) / 2e-6
    for actual, reference in zip(mode(derivatives)(stack, step), expected):
        assert_allclose(actual, reference, rtol=1e-5, atol=1e-7)


# Errors


@pytest.mark.parametrize("function", [linalg.inv, linalg.cholesky, lambda a: linalg.solve(a, [1, 2])])
def test_a_singular_matrix_raises_as_in_numpy(mode, function):
    with pytest.raises(np.linalg.LinAlgError):
        mode(function)(tg.ones((2, 2)))


A, V = np.ones((2, 3)), np.ones(2)
ERRORS = {
    "einsum: subscript 'j' has length 3 and also 2": lambda: tg.einsum("ij,j", A, V),
    "einsum: subscript 'i' has length 1 and also 3": lambda: tg.einsum("ii", A[:1]),
    "einsum: an axis under '...'": lambda: tg.einsum("...,...", A, V),
    "einsum: 'i,j' is for 2 operands, but got 1": lambda: tg.einsum("i,j", V),
    "einsum: operand 0 has 2 axes": lambda: tg.einsum("i", A),
    "einsum: cannot read": lambda: tg.einsum("i.", A),
    "einsum: .* stray 'k'": lambda: tg.einsum("ij->k", A),
    "einsum: .* stray 'i'": lambda: tg.einsum("ij->ii", A),
    "einsum: .* no place for the axes": lambda: tg.einsum("i...->i", A),
    "einsum: .* from 0 to 51": lambda: tg.einsum(V, [-1]),
    "einsum: expected subscripts": lambda: tg.einsum(V, "i"),
    r"dot: shapes \(2, 3\) and \(2,\)": lambda: tg.dot(A, V),
    "inner: shapes": lambda: tg.inner(A, [1.0]),
    "vdot: shapes": lambda: tg.vdot(A, V),
    "tensordot: .* 2 axes": lambda: tg.tensordot(A, V),
    "cross: expected vectors of length 3": lambda: tg.cross(np.ones(4), V),
    "inv: expected square": lambda: linalg.inv(A),
    "det: expected a matrix": lambda: linalg.det(V),
    r"solve: .* b\[..., None\]": lambda: linalg.solve(np.ones((3, 2, 2)), A.T),
    "solve: .* leading shapes": lambda: linalg.solve(np.ones((3, 2, 2)), np.ones((2, 2, 2))),
    "norm: ord='fro' is not a norm of vectors": lambda: linalg.norm(V, "fro"),
    "norm: ord=3 is not a norm of matrices": lambda: linalg.norm(A, 3),
    "norm: ord=2 needs one axis or two": lambda: linalg.norm(A[None], 2),
    "eigh: UPLO": lambda: linalg.eigh(np.eye(2), "X"),
    "qr: there is no gradient": lambda: tg.grad(lambda a: linalg.qr(a).R.sum())(A * 0),
    "slogdet: there is no gradient": lambda: tg.grad(lambda a: linalg.slogdet(a)[1])(np.ones((2, 2))),
    "qr: mode is 'raw'": lambda: linalg.qr(A, "raw"),
    "matrix_power: the exponent": lambda: linalg.matrix_power(np.eye(2), 0.5),
    "multi_dot: got the shapes": lambda: linalg.multi_dot([A, A]),
}


@pytest.mark.parametrize("message", ERRORS)
def test_errors_name_the_function_and_the_cause(message):
    with pytest.raises((ValueError, TypeError), match=message):
        ERRORS[message]()
