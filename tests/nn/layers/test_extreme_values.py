"""Where a square would overflow or underflow, or a probability is tiny, a result is right or NaN."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import tapegrad as tg
from tapegrad import nn
from tapegrad.nn import functional as F

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EXTREMES = [np.float32(3e19), np.float32(3e-25), np.float32(3e-22), np.float32(1e38), np.float64(1e200), 1e-200]


def value_and_slopes(mode, function, x, weights=1.0):
    def both(x):
        value, pull = tg.vjp(function, x)
        return value, pull(tg.ones_like(value) * weights)[0]

    value, slopes = mode(both)(tg.tensor(x))
    return value.numpy(), slopes.numpy()


@pytest.mark.parametrize("std", [tg.std, tg.nanstd])
@pytest.mark.parametrize("c", EXTREMES)
def test_std(std, c, mode):
    value, slopes = value_and_slopes(mode, std, np.array([-c, c]))
    assert_allclose(value, c, 1e-6)
    assert_allclose(slopes, [-0.5, 0.5], 1e-6)


def test_each_row_of_std_has_its_own_scale(mode):
    sizes = np.array([3e19, 1, 3e-25, 0], "float32")
    rows = np.outer(sizes, np.tile(np.float32([-1, 1]), 3000))
    for std in lambda x: x.std(1), tg.vmap(tg.std):
        value, slopes = value_and_slopes(mode, std, rows)
        assert_allclose(value, sizes, 1e-5)
        assert_allclose(slopes, np.sign(rows) / 6000, 1e-5)


@pytest.mark.parametrize("var", [tg.var, tg.nanvar])
@pytest.mark.parametrize(("c", "expected"), [(3e19, np.inf), (3e-25, 0)])
def test_a_variance_that_does_not_fit_keeps_its_slopes(var, c, expected, mode):
    value, slopes = value_and_slopes(mode, var, np.float32([-c, c]))
    assert value == expected
    assert_allclose(slopes, [-c, c], 1e-6)


@pytest.mark.parametrize("c", [1e200, 1e-160, 1e-200])
def test_a_correlation_ignores_scale(c, mode):
    x, y = np.array([1.0, 2, 4, 3]), np.array([2.0, 1, 5, 7])
    _, expected = value_and_slopes(mode, lambda x: tg.corrcoef(x, y)[0, 1], x)
    value, slopes = value_and_slopes(mode, lambda x: tg.corrcoef(x, y)[0, 1], c * x)
    assert_allclose(value, np.corrcoef(x, y)[0, 1])
    assert_allclose(slopes * c, expected)


NORMS = {
    "layer": lambda x, eps: F.layer_norm(x, len(x), eps=eps),
    "affine layer": lambda x, eps: F.layer_norm(x, len(x), tg.ones_like(x), tg.zeros_like(x), eps),
    "rms": lambda x, eps: F.rms_norm(x, len(x), eps=eps),
    "batch": lambda x, eps: F.batch_norm(x[:, None], None, None, training=True, eps=eps)[:, 0],
}


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize("repeats", [1, 400])
def test_a_norm_whose_squares_overflow_is_nan(name, repeats, mode):
    x = np.tile(np.float32([-3e19, 3e19, 1e19]), repeats)
    value, slopes = value_and_slopes(mode, lambda x: NORMS[name](x, 1e-5), x)
    assert np.isnan(value).all() and np.isnan(slopes).all()


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize(("c", "eps", "weight"), [(3e18, 1e-5, 1e-9), (3e19, 0, 1), (3e-23, 0, 1), (3e-30, 0, 1)])
def test_a_norm_is_right_up_to_the_overflow_and_everywhere_without_eps(name, c, eps, weight, mode):
    x, weights = np.float32([-1, 2, 0.5]), tg.tensor([3, 1, -2], dtype="float32")
    expected = value_and_slopes(mode, lambda x: NORMS[name](x, 1e-12), x, weights)
    value, slopes = value_and_slopes(mode, lambda x: NORMS[name](x, eps), c * x, weights * weight)
    assert_allclose(value, expected[0], atol=1e-5)
    assert_allclose(slopes * c / weight, expected[1], atol=1e-5)


def test_an_overflow_in_a_running_variance_or_a_length_is_nan(mode):
    layer, x = nn.BatchNorm1d(1), tg.tensor([[-3e19], [3e19]], dtype="float32")
    layer(x)
    assert mode(layer.eval())(x).isnan().all()
    unit = mode(F.normalize)(tg.tensor([[3e19, 4e19], [3e38, 3e38]], dtype="float32"))
    assert_allclose(unit.numpy(), [[0.6, 0.8], [np.nan, np.nan]], 1e-6)


SQUARING_RULES = {
    "arctan": (tg.arctan, lambda x: 1 / (1 + x * x)),
    "arcsinh": (tg.arcsinh, lambda x: 1 / np.sqrt(1 + x * x)),
    "arccosh": (tg.arccosh, lambda x: 1 / np.sqrt(x * x - 1)),
    "hypot": (lambda x: tg.hypot(x, 2), lambda x: x / np.hypot(x, 2)),
    "arctan2": (lambda x: tg.arctan2(x, 2), lambda x: 2 / (4 + x * x)),
    "reciprocal": (tg.reciprocal, lambda x: -1 / (x * x)),
}


@pytest.mark.parametrize("name", SQUARING_RULES)
@pytest.mark.parametrize("repeats", [1, 1000])
def test_rules_that_square_their_input(name, repeats, mode):
    (function, slope), x = SQUARING_RULES[name], np.tile(np.float32([2, 3e9, 3e19, 1e25]), repeats)
    _, slopes = value_and_slopes(mode, function, x, 1e30)
    assert_allclose(slopes, 1e30 * slope(x.astype(float)), 1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("label", [0, 1, 0.25])
def test_binary_cross_entropy_of_a_sigmoid_has_the_slope_p_minus_y(dtype, label, mode):
    z = np.array([-800, -720, -150, -100, -80, -35, -1, 2, 20, 35, 800], dtype)

    def loss(z):
        p = z[..., None].sigmoid().squeeze(-1)
        return F.binary_cross_entropy(p, tg.full_like(p, label), reduction="sum")

    expected = expit(z) - label
    assert_allclose(value_and_slopes(mode, loss, z)[1], expected, atol=1e-6)
    assert_allclose(mode(tg.vmap(tg.grad(loss)))(tg.tensor(z)).numpy(), expected, atol=1e-6)
    assert_allclose([mode(tg.grad(loss))(tg.tensor(each)).item() for each in z[4:9]], expected[4:9], atol=1e-6)


def test_a_saturated_sigmoid_leaves_the_loss_its_value_weights_and_curvature(mode):
    z, y, weight = np.array([-150, -35, 0.5, 40]), np.array([1.0, 1, 1, 0]), np.array([1.0, 2, 3, 4])

    def loss(z):
        return F.binary_cross_entropy(tg.sigmoid(z), y, weight)

    value, slopes = value_and_slopes(mode, loss, z)
    assert_allclose(value, weight @ [150, 35, np.logaddexp(0, -0.5), 100] / 4)
    assert_allclose(slopes, weight * (expit(z) - y) / 4)
    assert_allclose(mode(tg.hessian(loss))(z), np.diag(weight * expit(z) * expit(-z) / 4), atol=1e-12)


def test_binary_cross_entropy_of_a_tiny_probability(mode):
    p = np.array([1e-15, 1e-60])
    value, slopes = value_and_slopes(mode, lambda p: F.binary_cross_entropy(p, [1, 1], reduction="none"), p)
    assert_allclose([value, slopes], [-np.log(p), -1 / p])


def test_a_long_causal_mask_is_no_constant_of_a_program():
    x = tg.randn(600, 2)
    attend = tg.jit(lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True))
    expected = F.scaled_dot_product_attention(x, x, x, np.tri(600, dtype=bool)).numpy()
    assert_allclose(attend(x).numpy(), expected, atol=1e-12)
    assert_allclose(F.scaled_dot_product_attention(x, x, x, is_causal=True).numpy(), expected, atol=1e-12)
    assert attend.programs[0].plan.nbytes < 600 * 600


@pytest.mark.parametrize(
    "move", [lambda p: p[:, 0], lambda p: p.T[0].astype(float), lambda p: tg.stack([p[0, 0], p[1, 0]])]
)
def test_a_saturated_sigmoid_keeps_its_slope_through_ops_that_move_elements(move, mode):
    def loss(z):
        return F.binary_cross_entropy(move(tg.sigmoid(z)), [0.0, 1.0], reduction="sum")

    z = np.float32([[40, 1], [-200, 1]])
    assert mode(tg.grad(loss))(z).tolist() == [[1, 0], [-1, 0]]
    slopes = mode(tg.grad(lambda z: tg.vmap(loss)(z).sum()))(np.stack([z, -z]))
    np.testing.assert_allclose(slopes[:, :, 0], [[1, -1], [0, 0]], atol=1e-9)


def test_the_slope_by_a_divisor_does_not_underflow_on_the_way(mode):
    b = np.float32([1e25, 1e-25])
    np.testing.assert_allclose(mode(tg.grad(lambda b: np.sum(np.log(1 / b))))(b), -1 / b, 1e-6)


@pytest.mark.parametrize("copies", [1, 20])
def test_the_slope_of_tanh_gelu_is_finite_in_its_tails(copies):
    x = tg.Tensor([-1e14, 1e14] * copies, dtype="float32", requires_grad=True)
    with np.errstate(over="ignore"):
        F.gelu(x, approximate="tanh").sum().backward()
    assert x.grad.numpy().tolist() == [0, 1] * copies
