"""The exercises of a first course in neural networks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tapegrad as tg
from tapegrad import nn, optim

F = nn.functional


def trainer(model, optimizer, criterion=F.mse_loss):
    def step(x, y):
        optimizer.zero_grad()
        loss = criterion(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return step


@pytest.mark.parametrize(
    ("sizes", "count"), [([5, 3], 18), ([4, 8, 6, 3], 115), ([20, 64, 10], 1994), ([20, 24, 24, 10], 1354)]
)
def test_parameter_counts(sizes, count):
    assert nn.MLP(sizes).num_parameters() == count


def test_backpropagation_matches_the_hand_derivation_and_changes_no_weight(mode):
    model, x, y = nn.MLP([3, 4, 2], dtype="float64"), tg.randn(5, 3).numpy(), tg.randn(5, 2).numpy()
    w1, b1, w2, b2 = weights = [p.numpy() for p in model.parameters()]
    mode(lambda x, y: (F.mse_loss(model(x), y, reduction="sum") / (2 * 5)).backward())(x, y)
    a1 = np.maximum(x @ w1.T + b1, 0)
    d2 = (a1 @ w2.T + b2 - y) / 5
    d1 = d2 @ w2 * (a1 > 0)
    for p, weight, grad in zip(model.parameters(), weights, [d1.T @ x, d1.sum(0), d2.T @ a1, d2.sum(0)], strict=True):
        assert_allclose(p.grad.numpy(), grad, atol=1e-14)
        assert (p.numpy() == weight).all()


@pytest.mark.parametrize("kind", [optim.SGD, optim.Adam])
def test_a_small_step_lowers_the_loss_of_its_own_batch(kind, mode):
    model, x, y = nn.MLP([4, 8, 3]), tg.randn(16, 4), tg.randint(3, (16,))
    before = mode(trainer(model, kind(model.parameters(), lr=1e-3), F.cross_entropy))(x, y)
    assert F.cross_entropy(model(x), y) < before


def test_a_tiny_data_set_can_be_overfitted(mode):
    model = nn.Sequential(nn.Linear(4, 16), nn.ResidualBlock(16), nn.Linear(16, 5))
    x, y = tg.randn(12, 4), tg.randint(5, (12,))
    step = mode(trainer(model, optim.Adam(model.parameters(), lr=0.02), F.cross_entropy))
    losses = [step(x, y).item() for _ in range(150)]
    assert losses[-1] < 0.01 and (model(x).argmax(axis=1) == y).all()


def product_of_sines(x):
    return tg.sin(tg.pi * x).prod(axis=1, keepdims=True)


def sine_fitter(model, optimizer, points, grid, mode):
    """A step on fresh points, and a function that gives the error on the grid."""
    train = trainer(model, optimizer)

    @mode
    def step():
        x = 2 * tg.rand(points, grid.shape[1]) - 1
        train(x, product_of_sines(x))

    error = mode(tg.no_grad()(lambda: F.mse_loss(model(grid), product_of_sines(grid))))
    return step, error


def test_the_sine_run_converges(mode):
    model, grid = nn.MLP([1, 25, 1], nn.Tanh), tg.linspace(-1, 1, 100).reshape(-1, 1)
    step, error = sine_fitter(model, optim.SGD(model.parameters(), lr=0.1, momentum=0.9), 100, grid, mode)
    streak = 0
    for _ in range(10_000):
        step()
        if (streak := streak + 1 if error() < 1e-5 else 0) == 10:
            break
    assert streak == 10


def test_the_surface_run_converges(mode, pytestconfig):
    if mode is tg.jit and pytestconfig.getoption("device") == "stand-in":
        pytest.skip("imitating the GPU's threads for thousands of steps would take many minutes")
    model, grid = nn.MLP([2, 30, 30, 1], nn.Tanh), tg.tensor(np.mgrid[-1:1:50j, -1:1:50j].reshape(2, -1).T)
    step, error = sine_fitter(model, optim.Adam(model.parameters(), lr=1e-2), 400, grid, mode)
    for count in range(10_000):
        step()
        if count % 5 == 0 and error() < 1e-4:
            break
    assert error() < 1e-4
