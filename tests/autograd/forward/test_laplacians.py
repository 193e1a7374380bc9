"""`tg.laplacian`, against formulas and the trace of the Hessian."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tapegrad as tg
from tapegrad import nn

X = np.array([0.3, -0.7, 1.1])
POINTS = np.random.default_rng(0).normal(size=(5, 3))


def by_hessian(function):
    return lambda x: np.trace(tg.hessian(function)(x), axis1=-2, axis2=-1)


def test_the_ground_state_of_hydrogen_has_the_same_energy_everywhere(mode):
    def energy(x):
        value, _, laplacian = tg.laplacian(lambda x: np.exp(-np.linalg.norm(x)), full_output=True)(x)
        return -laplacian / (2 * value) - 1 / np.linalg.norm(x)

    assert_allclose(mode(tg.vmap(energy))(POINTS), -0.5)


def test_the_sum_is_over_the_chosen_arguments(mode):
    def function(x, pair, t):
        return {"u": (x**3).sum() * pair[0] ** 2 + pair[1] ** 4 * t**2, "flat": 2 * x}, t

    found, aux = mode(tg.laplacian(function, (0, 1), has_aux=True))(X, (2.0, 3.0), 5.0)
    assert_allclose(found["u"], 24 * X.sum() + 2 * (X**3).sum() + 12 * 9 * 25)
    assert found["flat"].tolist() == [0, 0, 0] and aux == 5


def looping(x):
    y = x
    for _ in range(100):
        y = y + 0.02 * np.sin(x * np.roll(y, 1)) if y[0] < 0.32 else y * np.cos(0.1 * x)
    return y


def determinant(x):
    return np.linalg.slogdet(np.exp(-((x[:, None] - X) ** 2)))[1]


@pytest.mark.parametrize("function", [looping, determinant, lambda x: tg.softmax(np.outer(x, x) @ x, 0)])
def test_it_is_the_trace_of_the_hessian(mode, function):
    value, jacobian, laplacian = mode(tg.laplacian(function, full_output=True))(X)
    assert_allclose(value, function(X))
    assert_allclose(jacobian, tg.jacrev(function)(X), atol=1e-12)
    assert_allclose(laplacian, by_hessian(function)(X))


def test_a_squared_distance_is_smooth_at_zero(mode):
    assert_allclose(mode(tg.laplacian(lambda x: np.linalg.norm(x) ** 2))(np.zeros(3)), 6)


def test_it_can_be_taken_twice(mode):
    assert_allclose(mode(tg.laplacian(tg.laplacian(lambda x: (x @ x) ** 2)))(X), 120)


def test_a_network_is_trained_through_it(mode):
    model = nn.MLP([3, 6, 6, 1], activation=nn.Tanh).double()

    def gradients(operator, mode):
        def step(points):
            model.zero_grad()
            (tg.vmap(operator(lambda x: model(x)[0] * x[0]))(points) ** 2).mean().backward()
            return [p.grad.copy() for p in list(model.parameters())[:-1]]

        return mode(step)(POINTS)

    for actual, expected in zip(gradients(tg.laplacian, mode), gradients(by_hessian, lambda f: f), strict=True):
        assert_allclose(actual, expected, atol=1e-12)


def test_a_point_that_is_left_out_makes_no_nan_in_a_gradient(mode):
    def loss(k, points):
        laplacians = tg.vmap(tg.laplacian(lambda x: k * np.sqrt(k * x @ x)))(points)
        return np.where(points[:, 0] != 0, laplacians, 0).sum()

    assert_allclose(mode(tg.grad(loss))(4.0, np.array([[0.0, 0], [3, 4]])), 3 / 5)


def test_float32_stays_float32_and_integers_become_floats():
    assert tg.laplacian(lambda x: np.tanh(x).sum())(X.astype("float32")).dtype == "float32"
    assert tg.laplacian(lambda x: (x**3).sum())(np.array([1, 2])) == 18


def test_a_value_in_place_of_the_function_is_refused():
    with pytest.raises(TypeError, match="laplacian: expected a function"):
        tg.laplacian(X)
