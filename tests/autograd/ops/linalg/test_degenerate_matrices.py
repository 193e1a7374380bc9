"""Where eigenvalues, singular values or columns repeat or vanish, a derivative is right or it is NaN."""

import itertools

import numpy as np
import pytest
from numpy import linalg
from numpy.testing import assert_allclose, assert_array_equal

import tapegrad as tg
from tapegrad import Tensor


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def rotation(n, seed=1):
    return linalg.qr(normal(n, n, seed=seed))[0]


def with_eigenvalues(*values):
    return rotation(len(values)) * values @ rotation(len(values)).T


def with_singular_values(shape, *values):
    k = len(values)
    return rotation(shape[0])[:, :k] * values @ rotation(shape[1], seed=2)[:k]


def weighted(x):
    return np.sum(x * normal(*x.shape, seed=3).astype(x.dtype))


def applied(function, a):
    """A function of a symmetric matrix."""
    values, vectors = linalg.eigh(a)
    return vectors * function(values)[..., None, :] @ vectors.mT


def assert_right_along_a_line(function, a, mode=lambda f: f, order=3, tolerance=1e-5):
    """Each derivative, in reverse and in forward mode, against a difference of the one before."""
    step = normal(*a.shape, seed=4)

    def below(a):
        return weighted(function(a))

    for _ in range(order):

        def above(a, below=below):
            return np.sum(tg.grad(below)(a) * step)

        def both(a, below=below, above=above):
            return above(a), tg.jvp(below, (a,), (step,))[1]

        expected = (below(a + 1e-5 * step) - below(a - 1e-5 * step)) / 2e-5
        assert_allclose(mode(both)(a), [expected] * 2, tolerance, tolerance, equal_nan=False)
        below = above


# Vectors that are arbitrary


@pytest.mark.parametrize("weights", [[[1, 2], [4, 3]], [[0, 1], [0, 0]]])
def test_the_logarithm_at_the_identity_is_right_on_the_diagonal_and_nan_off_it(mode, weights):
    slope = mode(tg.grad(lambda a: np.sum(weights * applied(np.log, a))))(np.eye(2))
    assert_array_equal(slope, [[weights[0][0], 0], [np.nan, weights[1][1]]])


def test_the_logarithm_of_a_diagonal_matrix_has_slopes_though_they_repeat(mode):
    def logarithm(x):
        return applied(np.log, np.diag(x))

    assert_allclose(mode(tg.grad(lambda x: np.trace(logarithm(x))))(np.full(3, 2.0)), 0.5)
    assert_allclose(tg.jvp(logarithm, (np.full(2, 2.0),), (np.array([1.0, 4.0]),))[1], np.diag([0.5, 2]))


def test_zero_gradients_do_not_hide_that_eigenvectors_are_used(mode):
    def from_two_calls(a):
        vectors = linalg.eigh(a).eigenvectors
        return (vectors * np.log(linalg.eigvalsh(a)) @ vectors.T)[0, 1]

    for function in (from_two_calls, lambda a: linalg.eigh(a).eigenvectors[1, 0] ** 2):
        assert np.isnan(mode(tg.grad(function))(np.eye(2))[1, 0])


U = np.array([1.0, 2.0, 3.0])
TIED = {
    "rank one": np.outer(U, U) / 10,
    "noise on a diagonal": np.diag([0, 1e-18, 1]),
    "a few roundings apart": with_eigenvalues(1, 1 + 1e-14, 2),
    "variables that are 0": with_eigenvalues(1, 2, 3, 4, 5) * np.outer(*[[1, 0, 1, 0, 1]] * 2),
    "large": with_eigenvalues(1, *np.linspace(1, 2, 49)),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("a", TIED.values(), ids=TIED)
def test_the_exponential_is_nan_where_eigenvalues_are_equal_up_to_rounding(mode, a, dtype):
    def total(a):
        return weighted(applied(np.exp, a))

    a, step = a.astype(dtype), normal(*a.shape).astype(dtype)
    slope, change = mode(lambda a: (tg.grad(total)(a), tg.jvp(total, (a,), (step,))[1]))(a)
    assert np.isnan(slope).any()
    assert np.isnan(change)


@pytest.mark.parametrize("scale", [np.float32(1e-25), np.float32(1e25), np.float64(1e-200), np.float64(1e200)])
@pytest.mark.parametrize("factors", [linalg.eigh, linalg.svd])
def test_ties_are_found_at_any_scale_and_spoil_only_their_own_matrix(mode, factors, scale):
    def slopes(stack):
        return tg.grad(lambda a: weighted(factors(a)[1 if factors is linalg.eigh else 0] ** 2))(stack)

    stack = np.stack([with_eigenvalues(1, 1, 2), with_eigenvalues(1, 3, 2)])
    tied, apart = mode(slopes)(stack.astype(scale.dtype) * scale)
    assert np.isnan(tied).any()
    assert_allclose(apart * scale, slopes(stack)[1], atol=1e-5, equal_nan=False)


def test_the_hessian_of_eigenvalues_that_repeat_is_right_or_nan(mode):
    def energy(p):
        a, b, c = p
        return np.sum(np.log(linalg.eigvalsh(np.stack([np.stack([1 + a, c]), np.stack([c, 1 + b])]))) ** 2)

    slope, curvature = mode(lambda p: (tg.grad(energy)(p), tg.hessian(energy)(p)))(np.zeros(3))
    assert_array_equal(slope, 0)
    assert_allclose(curvature[:, :2], [[2, 0], [0, 2], [0, 0]])
    assert np.isnan(curvature[2, 2])


@pytest.mark.parametrize(
    ("function", "a"),
    [
        (lambda a: np.sum((linalg.svdvals(a) - 1) ** 2), np.eye(3)),
        (lambda a: np.sum(linalg.svdvals(a) ** 2), np.eye(3, 2) * [1, 0]),
        (lambda a: linalg.norm(a, 2), with_singular_values((4, 3), 2, 2, 1)),
        (lambda a: linalg.norm(a, "nuc"), with_singular_values((3, 4), 2, 0, 0)),
    ],
)
def test_singular_values_that_repeat_or_vanish_have_a_slope_but_a_hessian_of_nan(mode, function, a):
    slope, curvature = mode(lambda a: (tg.grad(function)(a), tg.hessian(function)(a)))(a)
    assert np.isfinite(slope).all()
    assert np.isnan(curvature).any()


def test_the_long_vector_of_a_singular_value_of_zero_is_arbitrary(mode):
    a = with_singular_values((5, 3), 3, 2, 0)
    assert np.isnan(mode(tg.grad(lambda a: weighted(linalg.svd(a, False).U)))(a)).all()
    assert_right_along_a_line(lambda a: linalg.svd(a, False).Vh[-1] ** 2, a, mode, order=1)


def test_the_square_of_the_smallest_singular_value_is_smooth_at_zero(mode):
    curvature = mode(tg.hessian(lambda a: linalg.norm(a, -2) ** 2))(np.diag([2.0, 0.0]))
    assert_allclose(curvature.reshape(4, 4), np.diag([0, 0, 0, 2]), atol=1e-14)


def test_second_derivatives_of_vectors_need_a_wider_gap():
    def total(a):
        return weighted(applied(np.exp, a))

    a = with_eigenvalues(1, 1 + 1e-9, 2)
    assert_right_along_a_line(lambda a: applied(np.exp, a), a, order=1)
    assert np.isnan(tg.hessian(total)(a)).any()


# Vectors that are left out

LAST = np.array([0.0, 0.0, 0.0, 1.0])


def _overwritten(values, vectors):
    vectors = vectors.copy()
    vectors[:, :3] = 0
    return vectors**2


OF_ONE_EIGENPAIR = {
    "an index": lambda values, vectors: vectors[:, -1] ** 2 * values[-1],
    "a computed index": lambda values, vectors: vectors[:, np.argmax(values)] ** 2,
    "an index after a product": lambda values, vectors: (normal(4) @ vectors)[-1] ** 2,
    "an index after a sum": lambda values, vectors: np.sum(vectors**4, axis=0)[-1],
    "a product with a unit vector": lambda values, vectors: (vectors @ LAST) ** 2,
    "einsum": lambda values, vectors: np.einsum("ik,k,jk", vectors, LAST, vectors),
    "weights of 0": lambda values, vectors: vectors**2 * LAST,
    "a write": _overwritten,
    "maximum": lambda values, vectors: vectors * np.maximum(values - 2, 0) @ vectors.T,
    "clip": lambda values, vectors: vectors * (np.clip(values, 2, None) - 2) ** 2 @ vectors.T,
    "where": lambda values, vectors: vectors @ np.diag(np.where(values > 2, values**2, 0)) @ vectors.T,
    "a comparison": lambda values, vectors: vectors * (values * (values > 2)) @ vectors.T,
    "max": lambda values, vectors: values.max() ** 2,
}


@pytest.mark.parametrize("function", OF_ONE_EIGENPAIR.values(), ids=OF_ONE_EIGENPAIR)
def test_one_eigenpair_is_smooth_though_the_others_repeat(function):
    for a in (np.diag([1.0, 1, 1, 3]), with_eigenvalues(0, 0, 0, 3), with_eigenvalues(1, 1 + 1e-9, 0, 3)):
        assert_right_along_a_line(lambda a: function(*linalg.eigh(a)), a)


@pytest.mark.parametrize("function", OF_ONE_EIGENPAIR.values(), ids=OF_ONE_EIGENPAIR)
def test_one_eigenpair_is_smooth_when_compiled_mapped_or_checkpointed(function):
    def total(a):
        return weighted(function(*linalg.eigh(a)))

    stack = np.stack([np.diag([1.0, 1, 1, 3]), with_eigenvalues(0, 0, 0, 3)])
    expected = np.stack([tg.grad(total)(a) for a in stack])
    x = Tensor(stack, requires_grad=True)
    sum(tg.checkpoint(total, a) for a in x).backward()
    inside, outside = tg.jit(tg.vmap(tg.grad(total))), tg.grad(lambda stack: tg.vmap(total)(stack).sum())
    for actual in (x.grad.numpy(), inside(stack), outside(stack)):
        assert_allclose(actual, expected, atol=1e-12, equal_nan=False)


def test_each_row_of_a_jacobian_has_its_own_vectors_in_use(mode):
    def vectors(a):
        return linalg.eigh(a).eigenvectors ** 2

    a = with_eigenvalues(1, 1, 3)
    expected = tg.jacobian(lambda a: vectors(a)[:, -1])(a)
    rows, change = mode(lambda a: (tg.jacobian(vectors)(a), tg.jvp(vectors, (a,), (np.ones((3, 3)),))[1]))(a)
    assert_allclose(rows[:, -1], expected, atol=1e-12, equal_nan=False)
    assert_allclose(change[:, -1], expected.sum((1, 2)), atol=1e-12, equal_nan=False)
    assert np.isnan(rows[:, :2, 1, 0]).all()
    assert np.isnan(change[:, :2]).all()


def test_a_given_gradient_leaves_vectors_out_unless_a_hook_changes_it():
    a = Tensor(with_eigenvalues(1, 1, 1, 3), requires_grad=True)
    linalg.eigh(a).eigenvectors.backward(np.ones((4, 4)) * LAST)
    assert_allclose(
        a.grad.numpy(), tg.grad(lambda a: linalg.eigh(a)[1][:, -1].sum())(a.detach()).numpy(), equal_nan=False
    )
    vectors = linalg.eigh(a).eigenvectors
    vectors.register_hook(lambda g: g + 1)
    vectors[:, -1].sum().backward()
    assert np.isnan(a.grad.numpy()).any()


@pytest.mark.parametrize("shape", [(3, 3), (5, 3), (3, 4)])
@pytest.mark.parametrize("rest", [(1, 1), (0, 0)])
def test_one_singular_triple_is_smooth_though_the_others_repeat(shape, rest):
    def leading(a):
        u, s, vh = linalg.svd(a, full_matrices=False)
        return u * np.maximum(s - 2, 0) @ vh + u[:, :1] ** 2 * vh[0] ** 2 * linalg.norm(a, 2)

    assert_right_along_a_line(leading, with_singular_values(shape, 3, *rest))


def test_one_eigenvector_of_a_large_matrix_is_smooth_though_the_others_repeat(mode):
    a = with_eigenvalues(*[1] * 49, 9)
    slope = tg.grad(lambda a: weighted(linalg.eigh(a).eigenvectors[:, -1] ** 2))
    assert_right_along_a_line(lambda a: linalg.eigh(a).eigenvectors[:, -1] ** 2, a, mode, order=2)
    assert_allclose(mode(slope)(a.astype("float32")), slope(a), atol=1e-6)


def test_small_variables_keep_their_small_eigenvalues_apart(mode):
    scales = np.array([1, 1e-4, 1e-4])
    a = with_eigenvalues(1, 2, 4) * scales * scales[:, None]
    slope = mode(tg.grad(lambda a: weighted(applied(np.log, a))))
    assert_allclose(slope(a.astype("float32")), slope(a), rtol=1e-3, equal_nan=False)


# Dependent columns


def dependent(*shape):
    """The second column is twice the first."""
    a = normal(*shape)
    a[..., 1] = 2 * a[..., 0]
    return a


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(4, 3), (3, 5), (2, 3, 3), (60, 50)])
def test_qr_of_dependent_columns_is_loud(mode, shape, dtype):
    try:
        slope = mode(tg.grad(lambda a: weighted(np.matmul(*linalg.qr(a)))))(dependent(*shape).astype(dtype))
    except linalg.LinAlgError:  # rounding left a pivot of exactly 0
        slope = np.nan
    assert np.isnan(slope).all()


@pytest.mark.parametrize("shape", [(4, 3), (3, 3), (3, 5)])
def test_qr_is_smooth_before_the_first_dependent_column(shape):
    assert_right_along_a_line(lambda a: linalg.qr(a).Q[:, :1] * linalg.qr(a).R[0] ** 2, dependent(*shape))


def test_qr_of_a_square_matrix_is_smooth_if_only_its_last_column_is_dependent(mode):
    assert_right_along_a_line(lambda a: np.stack(linalg.qr(a)), with_singular_values((3, 3), 3, 2, 0), mode, order=2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("function", [linalg.cholesky, lambda a: linalg.slogdet(a).logabsdet])
def test_a_matrix_that_is_singular_but_for_rounding_has_a_gradient_of_nan(mode, function, dtype):
    a = np.array([[1, 1], [1, 1 + np.finfo(dtype).eps]], dtype)
    assert np.isnan(mode(tg.grad(lambda a: weighted(function(a))))(a)[1]).all()
    assert np.isfinite(mode(tg.grad(lambda a: weighted(function(a))))(np.diag([1e-15, 1e15]).astype(dtype))).all()


def test_cholesky_is_smooth_above_a_pivot_that_is_rounding_error(mode):
    slope = mode(tg.grad(lambda a: linalg.cholesky(a)[0, 0]))(np.array([[4, 4], [4, 4 + 1e-15]]))
    assert_array_equal(slope, [[0.25, 0], [0, 0]])


# Pseudoinverses and determinants

PINV = {
    "two values repeat": (np.eye(3) + np.outer([5, 7, 9], [5, 7, 9]), 1e-6),
    "the identity": (np.eye(3), 1e-6),
    "values repeat on both sides": (with_singular_values((5, 4), 3, 3, 1, 1), 0.5),
    "wide, with zeros": (with_singular_values((4, 5), 2, 2, 0, 0), 0.01),
}


@pytest.mark.parametrize(("a", "rcond"), PINV.values(), ids=PINV)
def test_pinv_and_lstsq_are_smooth_with_a_cutoff(a, rcond):
    assert_right_along_a_line(lambda a: linalg.pinv(a, rcond), a)
    assert_right_along_a_line(lambda a: linalg.lstsq(a, normal(len(a)), rcond)[0], a, order=2)
    assert_right_along_a_line(lambda a: linalg.pinv(a, rcond), a, tg.jit, order=1)


def test_pinv_feels_a_tiny_value_that_was_cut_off():
    def slope(scale):
        a = np.diag([1 / scale, 2, 1])
        return tg.grad(lambda a: linalg.pinv(a, 1.5 * scale)[1, 2])(a)

    assert_allclose(slope(1e-10), slope(0.1), equal_nan=False)


@pytest.mark.parametrize("scale", [1e-15, 1e15])
def test_pinv_has_any_gradient_that_fits_in_float32(mode, scale):
    a, slope = with_singular_values((4, 3), 3, 2, 0.1), tg.grad(lambda a: weighted(linalg.pinv(a, 0.3)))
    assert_allclose(mode(slope)((a * scale).astype("float32")) * scale**2, slope(a), atol=1e-5, equal_nan=False)


def test_a_cutoff_between_values_that_are_equal_up_to_rounding_gives_nan():
    assert np.isnan(tg.grad(lambda a: weighted(linalg.pinv(a, 0.5)))(np.diag([2, 1 + 1e-15, 1 - 1e-15]))).any()


def derivatives_of_det(a, step):
    """Those of det(a + t * step) at 0: each sums the determinants that take that many columns from the step."""
    choices = np.array(list(itertools.product([False, True], repeat=len(a))))
    orders = np.array(list(itertools.permutations(range(len(a)))))
    terms = np.where(choices[:, None], step, a)[:, range(len(a)), orders].prod(-1) @ linalg.det(np.eye(len(a))[orders])
    return [terms[choices.sum(1) == k].sum() * np.prod(range(1, k + 1)) for k in range(1, 6)]


@pytest.mark.parametrize("values", [(1, 0, 0, 0), (1, 2, 3, 4), (0, 0, 0, 0), (1, 1, 1, 1, 0), (2, 1, 1e-9, 1e-9, 0)])
def test_det_has_derivatives_of_any_order_at_any_rank(values):
    n = len(values)
    for a in (np.diag(values) * 1.0, with_singular_values((n, n), *values)):

        def function(t, a=a):
            return linalg.det(a + t * normal(n, n))

        for expected in derivatives_of_det(a, normal(n, n)):
            function = tg.grad(function)
            assert_allclose(function(0.0), expected, 1e-10, 1e-10)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("scales", [(1, 1, 1, 1, 1e-20), (1e-30, 1, 1e-10, 1, 1e-20), (1e-9, 1e-9, 0, 1e-9, 1e-9)])
def test_dets_derivatives_keep_their_digits_when_rows_or_columns_are_tiny(scales, axis):
    scales = np.expand_dims(scales, axis)
    a = normal(5, 5, seed=1) * scales
    for step in (normal(5, 5), normal(5, 5) * np.where(scales, scales, 1)):
        function = tg.grad(lambda t, step=step: linalg.det(a + t * step))
        for expected in derivatives_of_det(a, step)[1:4]:
            function = tg.grad(function)
            assert_allclose(function(0.0), expected, 1e-9)


@pytest.mark.parametrize("a", [np.diag([1.0, 0, 0, 0]), with_singular_values((50, 50), *[1] * 48, 0, 0)], ids=len)
def test_dets_third_derivative_is_right_forwards_and_compiled(mode, a):
    assert_right_along_a_line(linalg.det, a, mode, tolerance=1e-4)


# Values

SIGNED = {
    "eigh": (linalg.eigh, [(5, 5), (2, 64, 64)]),
    "eigh of the upper triangle": (lambda a: linalg.eigh(a, "U"), [(5, 5), (64, 64)]),
    "symmetric svd": (lambda a: linalg.svd(a, hermitian=True), [(2, 5, 5)]),
    "full svd": (linalg.svd, [(6, 2), (2, 3, 7), (64, 64), (50, 120)]),
    "reduced svd": (lambda a: linalg.svd(a, False), [(6, 2), (64, 50)]),
    "complete qr": (lambda a: linalg.qr(a, "complete"), [(6, 3), (64, 50)]),
    "pinv": (lambda a: [linalg.pinv(a, rtol=None)], [(6, 3)]),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("function", "shapes"), SIGNED.values(), ids=SIGNED)
def test_factors_under_a_transform_have_numpys_signs(mode, function, shapes, dtype):
    if tg.zeros(()).device != "cpu":
        pytest.skip("a GPU chooses its own signs")
    for shape, make in itertools.product(shapes, [normal, dependent]):
        a = make(*shape).astype(dtype)
        for actual, expected in zip(mode(lambda a: tg.vjp(function, a)[0])(a), function(a), strict=True):
            assert_allclose(actual, expected, atol=1e-4, strict=True)


@pytest.mark.parametrize("size", [3e19, 3e-25])
def test_a_float32_norm_is_right_where_its_squares_leave_the_range(mode, size):
    value, slope = mode(tg.value_and_grad(linalg.norm))(np.full(2, size, "float32"))
    assert_allclose([value / size, *slope], [2**0.5, 2**-0.5, 2**-0.5], rtol=1e-6)
