"""Gradients at kinks, singularities and masks, and the values that a first course derives by hand."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose

import tapegrad as tg
from tapegrad import Tensor, nn


def _overwritten(x):
    y = x.sqrt()
    y[0] = 0
    return y


def _slope(function):
    return lambda x: tg.autograd.grad(function(x).sum(), x, create_graph=True)[0]


def _masked_root(x):
    return tg.where(x > 1, tg.sqrt(x - 1), 3 * x)


def _two_selections(x):
    root = x.sqrt()
    return root[1] + 3 * root[2:]


# name: (function, point, the gradient of the function's sum)
CASES = {
    "unselected branch": (_masked_root, [-3, 5], [3, 0.25]),
    "unselected scalar branch": (_masked_root, -3, 3),
    "unselected branch at second order": (_slope(_masked_root), [-3, 5], [0, -1 / 32]),
    "masked-out row": (lambda w: ((w * [1, 2] - [5, nan]) ** 2)[:1], 3, -4),
    "row left out by a list": (lambda w: ((w * [1, 2] - [5, nan]) ** 2)[[0, 0]], 3, -8),
    "selection through views": (lambda x: x.sqrt().reshape(2, 2).T[1], [-1, 4, 0, 1], [0, 0.25, 0, 0.5]),
    "selection through a join": (lambda x: tg.stack([x.log(), x])[1], [0, -1], [1, 1]),
    "selections are united": (_two_selections, [-1, 4, 1], [0, 0.25, 1.5]),
    "an unselective branch counts": (lambda x: (root := x.sqrt())[1] + root, [0, 4], [inf, 0.75]),
    "overwritten element": (_overwritten, [-1, 4], [0, 0.25]),
    "real singularity": (lambda x: x.sqrt() ** 2, [0, 4], [nan, 1]),
    "selected singularity": (lambda x: (x.sqrt() ** 2)[0], [0, 0], [nan, 0]),
    "curvature where the slope is 0": (_slope(lambda x: (x.exp() - 1) ** 2), 0, 2),
    "logsumexp of only -inf": (tg.logsumexp, [-inf, -inf], [0, 0]),
    "fully masked row": (lambda x: tg.softmax(x + [[-inf], [0]]) * [1, 3], [[1, 2], [0, 0]], [[0, 0], [-0.5, 0.5]]),  # noqa: RUF005
    "std of equal values": (tg.std, [4, 4, 4], [0, 0, 0]),
    "std of equal values whose mean is rounded": (tg.std, [0.1] * 7, [0] * 7),
    "std of three such values": (tg.std, [0.1] * 3, [0] * 3),
    "prod with a zero": (tg.prod, [5, 0, -3], [0, -15, 0]),
    "prod with two zeros": (tg.prod, [0, 0, 2], [0, 0, 0]),
    "prod with a zero at second order": (_slope(tg.prod), [5, 0, -3], [-3, 2, 5]),
    "zeroth power at 0": (lambda x: x**0, 0, 0),
    "array of powers at 0": (lambda x: x ** np.arange(3), 0, 1),
    "power of 0": (lambda x: 0.0**x, [2], [0]),
    "square at 0, at third order": (_slope(_slope(lambda x: x**2)), [0], [0]),
    "tied max": (tg.max, [7, 7, 1], [0.5, 0.5, 0]),
    "tied min": (lambda x: x.min(axis=1), [[1, 1], [2, 3]], [[0.5, 0.5], [1, 0]]),
    "tied maximum": (lambda x: tg.maximum(x, 1), [0, 1, 2], [0, 0.5, 1]),
    "abs at 0": (abs, [-1, 0], [-1, 0]),
    "relu at 0": (tg.relu, [0, 1], [0, 1]),
    "scalar relu at 0": (tg.relu, 0, 0),
    "leaky relu at 0": (lambda x: x.leaky_relu(0.2), [0, 1], [0.2, 1]),
    "clip at its bounds": (lambda x: x.clip(0, 1), [-1, 0, 1, 2], [0, 1, 1, 0]),
    "repeated index": (lambda x: x[[2, 0, 2]] * [1, 10, 100], [0, 0, 0], [10, 0, 101]),
    "array on the left": (lambda x: np.array([2.0, 3.0]) * x, [1, 1], [2, 3]),
    "matrix on the left": (lambda x: np.array([[2.0, 3.0]]) @ x, [1, 1], [2, 3]),
    "NumPy scalar on the left": (lambda x: np.float64(2) - x, 1, -1),
    "softplus at 0": (tg.softplus, 0, 0.5),
    "curvature of softplus at 0": (_slope(tg.softplus), [0], [0.25]),
    "cumprod with a zero": (tg.cumprod, [3, 0, 5], [1, 18, 0]),
    "cumprod with a zero at second order": (_slope(tg.cumprod), [3, 0, 5], [6, 9, 3]),
    "hypot at the origin": (lambda x: tg.hypot(x[0], x[1]), [0, 0], [0, 0]),
    "hypot of huge values": (lambda x: tg.hypot(x[0], x[1]), [3e25, 4e25], [0.6, 0.8]),
    "arctan2 at the origin": (lambda x: tg.arctan2(x[0], x[1]), [0, 0], [0, 0]),
    "arctan2 of huge values": (lambda x: tg.arctan2(x[0], x[1]), [3e25, 4e25], [1.6e-26, -1.2e-26]),
    "arctan2 of tiny values": (lambda x: tg.arctan2(x[0], x[1]), [3e-25, 4e-25], [1.6e24, -1.2e24]),
    "inverses of huge values": (lambda x: x.arcsinh() + x.arccosh(), [1e30], [2e-30]),
    "logaddexp far apart": (lambda x: tg.logaddexp(x, 0), [-900, 0, 900, -inf, inf], [0, 0.5, 1, 0, 1]),
    "logaddexp of huge equal values": (lambda x: tg.logaddexp(x[0], x[1]), [1e30, 1e30], [0.5, 0.5]),
    "logaddexp of only -inf": (lambda x: tg.logaddexp(x[0], x[1]), [-inf, -inf], [0, 0]),
    "log_ndtr in the tails": (tg.log_ndtr, [-1e15, -40, 40, 1e30], [1e15, 40.02496884720726, 0, 0]),
    "curvature of log_ndtr in the tails": (_slope(tg.log_ndtr), [-1e8, 40], [-1, 0]),
    "xlogy at 0": (lambda x: tg.xlogy(0, x) + tg.xlogy(x, x), [0, 1], [0, 1]),
    "sinc at 0": (tg.sinc, [0, 1e-10], [0, -(np.pi**2) / 3e10]),
    "curvature of sinc at 0": (_slope(tg.sinc), 0, -(np.pi**2) / 3),
    "fmax beside NaN": (lambda x: tg.fmax(x, [nan, 0, 1]), [1, nan, 1], [1, 0, 0.5]),
    "skipped NaN": (lambda x: tg.nanmean(x.sqrt()), [-1, 4, 1], [0, 0.125, 0.25]),
    "nanstd of equal values": (tg.nanstd, [4, nan, 4], [0, 0, 0]),
    "replaced NaN": (lambda x: tg.nan_to_num(x.sqrt()), [-1, 4], [0, 0.25]),
    "unselected choice": (lambda x: tg.select([x > 0], [x.log()], x), [0, 2], [1, 0.5]),
    "tied sort": (lambda x: tg.sort(x) * [1, 2, 3], [5, 5, 1], [2, 3, 1]),
    "interp at and beyond its knots": (lambda x: tg.interp(x, [0, 1, 2], [0, 1, 4]), [-inf, 0, 1, inf], [0, 1, 3, 0]),
    "a float64 factor": (lambda x: x * np.array([2.0, 3.0]), [1, 1], [2, 3]),
    "vector under a wide matrix": (lambda x: np.arange(6.0).reshape(2, 3) @ x, [1, 1, 1], [3, 5, 7]),
    "new leading axes": (lambda x: x + np.zeros((2, 3, 1)), [1], [6]),
    "empty result": (lambda x: x * np.zeros((0, 2)), [1, 1], [0, 0]),
    "division by 0": (lambda x: 1 / x, 0, -inf),
}


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", CASES)
def test_exact_gradient(name, dtype, mode):
    function, point, expected = CASES[name]
    x = Tensor(point, dtype=dtype, requires_grad=True)
    with np.errstate(invalid="ignore", divide="ignore"):  # the forward pass warns as NumPy does
        mode(lambda x: function(x).sum().backward())(x)
    assert_allclose(x.grad.numpy(), np.asarray(expected, dtype), 1e-6, strict=True)


def test_boolean_index_selects():
    x = Tensor([-1.0, 4.0], requires_grad=True)
    with np.errstate(invalid="ignore"):
        x.sqrt()[x > 0].sum().backward()
    assert x.grad.tolist() == [0, 0.25]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    ("function", "value", "slope"),
    [
        (tg.sigmoid, [0, 1], [0, 0]),
        (tg.softplus, [0, 900], [0, 1]),
        (tg.log_expit, [-900, 0], [1, 0]),
        (tg.ndtr, [0, 1], [0, 0]),
        (tg.tanh, [-1, 1], [0, 0]),
        (tg.gelu, [0, 900], [0, 1]),
        (tg.softmax, [0, 1], [0, 0]),
        (tg.log_softmax, [-1800, 0], [1, -1]),
        (tg.logsumexp, 900, [0, 1]),
    ],
)
def test_nothing_overflows(function, value, slope, dtype, mode):
    x = Tensor([-900, 900], dtype=dtype, requires_grad=True)
    y = mode(lambda x: function(x))(x)
    y.sum().backward()
    assert_allclose(y.numpy(), value, atol=1e-30)
    assert_allclose(x.grad.numpy(), slope, atol=1e-30)


def test_only_minus_infinity(mode):
    total, weights = mode(lambda x: (x.logsumexp(), x.softmax()))(Tensor([-inf, -inf]))
    assert (total.item(), weights.tolist()) == (-inf, [0, 0])


def test_delta_rule(mode):
    w, b, x = Tensor(0.5, requires_grad=True), Tensor(-0.2, requires_grad=True), 1.5

    @mode
    def run():
        z = w * x + b
        (0.5 * (z.sigmoid() - 1) ** 2).backward()
        return z.grad

    a = 1 / (1 + np.exp(-0.55))
    delta = (a - 1) * a * (1 - a)
    assert_allclose([run().item(), w.grad.item(), b.grad.item()], [delta, delta * x, delta])


def test_two_layers_by_hand(mode):
    random = np.random.default_rng(0)
    X, Y, *values = (random.normal(size=shape) for shape in [(5, 4), (5, 2), (3, 4), 3, (2, 3), 2])
    parameters = [Tensor(value, requires_grad=True) for value in values]

    @mode
    def run(W1, b1, W2, b2):
        (((tg.relu(X @ W1.T + b1) @ W2.T + b2 - Y) ** 2).sum() / (2 * len(X))).backward()

    run(*parameters)
    W1, b1, W2, b2 = values
    A1 = np.maximum(Z1 := X @ W1.T + b1, 0)
    D2 = (A1 @ W2.T + b2 - Y) / len(X)
    D1 = (D2 @ W2) * (Z1 > 0)
    for parameter, value, expected in zip(parameters, values, [D1.T @ X, D1.sum(0), D2.T @ A1, D2.sum(0)]):
        assert_allclose(parameter.grad.numpy(), expected, 1e-12)
        assert (parameter.numpy() == value).all()


@pytest.mark.parametrize(
    "loss",
    [
        lambda z, y: -(y * z.softmax().log()).sum(axis=1).mean(),
        lambda z, y: -(y * z.log_softmax()).sum(axis=1).mean(),
        lambda z, y: nn.functional.cross_entropy(z, y.argmax(axis=1)),
    ],
)
def test_softmax_with_cross_entropy_gives_p_minus_y(loss, mode):
    z, y = tg.randn(4, 3, requires_grad=True), np.eye(3)[[0, 2, 1, 2]]
    mode(lambda z, y: loss(z, y).backward())(z, Tensor(y))
    p = np.exp(z.numpy()) / np.exp(z.numpy()).sum(1, keepdims=True)
    assert_allclose(z.grad.numpy(), (p - y) / 4, 1e-12)


def test_residual_sums_both_paths(mode):
    a = np.linspace(-1, 1, 5)
    assert_allclose(mode(tg.grad(lambda a: (a + a.tanh()).sum()))(a), 2 - np.tanh(a) ** 2)


@pytest.mark.parametrize("k", [1, 3, 6])
def test_triangle_map(k, mode):
    def composed(x):
        for _ in range(k):
            x = 2 * tg.relu(x) - 4 * tg.relu(x - 0.5) + 2 * tg.relu(x - 1)
        return x.sum()

    middles = (np.arange(2**k) + 0.5) / 2**k
    assert mode(tg.grad(composed))(middles).tolist() == [2**k, -(2**k)] * 2 ** (k - 1)
