"""`tapegrad.hips`: the names and arguments of HIPS autograd."""

import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose

import tapegrad as tg
from tapegrad import hips
from tapegrad.hips import numpy as hips_numpy

X = np.array([0.5, -1.0])


def cubes(scale, x):
    return scale * np.sum(x**3)


def test_operators():
    assert_allclose(hips.grad(cubes, argnum=1)(2, X), 6 * X**2)
    assert_allclose(hips.elementwise_grad(hips.elementwise_grad(np.sin))(X), -np.sin(X))
    assert_allclose(hips.hessian_vector_product(cubes, 1)(2, X, X), hips.hessian(cubes, argnum=1)(2, X) @ X)
    pull, value = hips.make_vjp(cubes, 1)(2, X)
    assert_allclose(hips.make_jvp(cubes, 1)(2, X)(X), [value, pull(1.0) @ X])


def test_numpy_takes_tensors_and_is_otherwise_itself():
    assert type(hips_numpy.array([1, 2])) is np.ndarray
    assert hips_numpy.linalg is np.linalg
    assert hips.grad(lambda x: np.sum(hips_numpy.array([x, 2 * x]) + hips_numpy.full(2, x)))(1.0) == 5


def test_logsumexp_gives_what_it_gets():
    assert isinstance(hips.logsumexp(X), float)
    assert_allclose(hips.grad(hips.logsumexp)(X), np.exp(X) / np.exp(X).sum())


def power_with(rule):
    power = hips.primitive(lambda n, x: np.asarray(x) ** n)
    hips.defvjp(power, lambda ans, n, x: lambda g: g * rule(power, n, x), argnums=[1])
    return power


def test_a_primitive_is_checked_to_second_order():
    right = power_with(lambda power, n, x: n * power(n - 1, x))
    hips.check_grads(lambda p: right(3, p["x"]))({"x": X})
    with pytest.raises(AssertionError, match="at order 1"):
        hips.check_grads(power_with(lambda power, n, x: power(n - 1, x)), 1)(3, X)
    with pytest.raises(NotImplementedError, match="argument 0 has no rule"):
        hips.grad(right)(3.0, 2.0)


@pytest.mark.parametrize(
    ("descend", "first_step"), [(hips.sgd, 0.02), (hips.adam, 0.1), (hips.rmsprop, 0.2 / 1.3**0.5)]
)
def test_optimizers(descend, first_step):
    seen = []
    gradient = hips.grad(lambda p, step: np.sum((p[0]["w"] - 1) ** 2))
    found = descend(gradient, [{"w": np.zeros(2)}], lambda p, *_: seen.append(p[0]["w"]), num_iters=100, step_size=0.1)
    assert_allclose(seen[1], first_step)
    assert_allclose(found[0]["w"], 1, atol=0.06)


def test_flatten_func():
    flat, unflatten, vector = hips.flatten_func(lambda p, k: k * p["a"] * p["b"], {"b": X, "a": 2.0})
    assert_allclose(flat(vector, 3), 6 * X)
    assert unflatten(vector)["a"] == 2


@pytest.mark.parametrize("mode", ["full", "valid"])
@pytest.mark.parametrize("lengths", [(5, 3), (3, 5)])
def test_convolve(mode, lengths):
    a, b = tg.randn(2, 3, lengths[0]).numpy(), tg.randn(3, lengths[1], 4).numpy()
    expected = [[sum(scipy.signal.convolve(x[c], b[c, :, k], mode) for c in range(3)) for k in range(4)] for x in a]
    assert_allclose(hips.convolve(a, b, axes=([2], [1]), dot_axes=([1], [0]), mode=mode), expected)


def test_fixed_point():
    def root(a):
        return hips.fixed_point(lambda a: lambda x: x - 0.05 * (x * x - a), a, 10.0, lambda x, y: abs(x - y), 1e-4)

    assert_allclose(hips.value_and_grad(hips.grad(root))(4.0), [1 / 4, -1 / 32], 1e-6)
