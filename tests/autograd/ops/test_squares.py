"""The square of `abs` or of a norm is smooth at 0, and so are its derivatives."""

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose

import tapegrad as tg


def huber(a):
    return np.where(a < 1, 0.5 * a**2, a - 0.5)


def gram(x):
    gaps = x[:, None, None] - x[None, :, None]
    return gaps, np.sum(gaps**2, -1)


# Each function, beside the same one written with no root.
PAIRS = {
    "abs": (lambda x: abs(x) ** 2, lambda x: x**2),
    "square": (lambda x: 3 * np.square(np.abs(x)), lambda x: 3 * x**2),
    "product": (lambda x: 0.5 * abs(x) * abs(x), lambda x: 0.5 * x**2),
    "NumPy's exponent": (lambda x: abs(x) ** np.float64(2), lambda x: x**2),
    "fourth": (lambda x: abs(x) ** 4 * (1 + x[0]), lambda x: x**4 * (1 + x[0])),
    "scalar": (lambda x: np.exp(x[1] - abs(x[0]) ** 2), lambda x: np.exp(x[1] - x[0] ** 2)),
    "huber": (lambda x: huber(abs(x)), lambda x: 0.5 * x**2),
    "norm": (lambda x: norm(x) ** 2, lambda x: x @ x),
    "norm twice": (lambda x: norm(x) * norm(x), lambda x: x @ x),
    "frobenius": (lambda x: norm(x[None], "fro") ** 2, lambda x: x @ x),
    "kernel": (lambda x: np.exp(-((norm(gram(x)[0], axis=-1) / 2) ** 2)), lambda x: np.exp(-gram(x)[1] / 4)),
    "hypot": (lambda x: np.hypot(x[0], x[1]) ** 2, lambda x: x @ x),
    "std": (lambda x: np.std(x, ddof=1) ** 2, lambda x: np.var(x, ddof=1)),
}


def derivative(function, order):
    total = lambda x: np.sum(function(x))  # noqa: E731
    for _ in range(order):
        total = tg.jacobian(total)
    return total


@pytest.mark.parametrize("name", PAIRS)
def test_hessians_at_and_beside_zero(mode, name):
    actual, expected = (derivative(function, 2) for function in PAIRS[name])
    actual = mode(actual)
    for x in np.array([[0, 0], [0, 0.5], [-0.3, 0.6]]):
        assert_allclose(actual(x), expected(x), atol=1e-12)


@pytest.mark.parametrize("order", [3, 4])
@pytest.mark.parametrize("name", ["abs", "fourth", "scalar"])
def test_higher_derivatives_at_zero(name, order):
    actual, expected = (derivative(function, order)(np.zeros(2)) for function in PAIRS[name])
    assert_allclose(actual, expected, atol=1e-12)


def test_in_forward_mode_and_under_vmap():
    slopes = tg.grad(lambda x: norm(x) ** 2 + np.sum(abs(x) ** 2))
    assert_allclose(tg.vmap(lambda x: tg.jvp(slopes, (x,), (x + 1,))[1])(np.zeros((3, 2))), 4)


def test_kinks_keep_their_conventions():
    assert not tg.hessian(lambda x: np.sum(abs(x)) + abs(x[0]) * abs(x[1]))(np.zeros(2)).any()
    assert not np.isfinite(tg.hessian(lambda x: norm(x) + norm(x) ** 2)(np.zeros(2))).all()
    assert not np.isfinite(tg.hessian(lambda x: norm(x, 1.5))(np.array([0.0, 1.0]))[0, 0])
    assert not tg.hessian(lambda x: norm(x, 3))(np.array([0.0, 1.0])).any()
    for exponent in (1.5, np.float64(1.5)):
        assert not np.isfinite(tg.hessian(lambda x, p=exponent: abs(x) ** p)(0.0))
        assert not np.isfinite(tg.hessian(lambda x, p=exponent: norm(x) ** p)(np.zeros(2))).all()
