"""Transforms crossed with each other, and with writes, views, masks, hooks and users' ops."""

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import Tensor, nn
from tapegrad.backends.arrays.numpy_namespace import NUMPY

POINTS = np.random.default_rng(1).normal(size=(4, 3))
cube = tg.primitive(lambda x: x**3, lambda g, out, x: 3 * g * x * x, differentiable=True)


def written_through_views(x):
    y = np.outer(x, x)
    y.T[0] = np.exp(x)
    y.reshape(-1)[4] = x[0] ** 3
    y[1, 1:] *= x[:2]
    return y[0] + y[1]


def written_under_a_mask(x):
    y = x * x
    y[x > 0] = x[0] ** 3
    return y * x


def hooked(x):
    y = x * x
    if y.requires_grad:
        y.register_hook(lambda gradient: gradient * 1.0)
    return np.sin(y)


def selected(x):
    with np.errstate(invalid="ignore"):
        return np.where(x > 0, np.log(x) * x[1], x**3)[::-1]


def through_a_primitive(x):
    return cube(x) * x[np.argmax(x)]


def differences(function):
    return np.array([[(function(x + 1e-5 * e) - function(x - 1e-5 * e)) / 2e-5 for e in np.eye(3)] for x in POINTS]).mT


@pytest.mark.parametrize("is_checkpointed", [False, True])
@pytest.mark.parametrize("plain", [written_through_views, written_under_a_mask, hooked, selected, through_a_primitive])
def test_every_route_gives_the_same_derivatives(plain, is_checkpointed):
    function = (lambda x: tg.checkpoint(plain, x)) if is_checkpointed else plain

    def total(x):
        return function(x).sum()

    jacobians, hessians = differences(lambda x: plain(Tensor(x)).numpy()), differences(tg.grad(total))
    direction = np.array([1.0, -2.0, 0.5])
    joint = tg.hessian(lambda points: tg.vmap(total)(points).sum())(POINTS)
    for actual, expected in [
        (tg.vmap(tg.jacobian(function))(POINTS), jacobians),
        (tg.jit(tg.vmap(tg.jacobian(function)))(POINTS), jacobians),
        (tg.vmap(lambda x: tg.jvp(function, (x,), (direction,))[1])(POINTS), jacobians @ direction),
        (tg.grad(lambda points: tg.vmap(function)(points).sum())(POINTS), jacobians.sum(1)),
        (tg.vmap(tg.hessian(total))(POINTS), hessians),
        (np.einsum("iaib->iab", joint), hessians),
        (tg.vmap(tg.grad(total))(POINTS[:0]), POINTS[:0]),
    ]:
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-5, strict=True)


@pytest.mark.parametrize(
    ("root", "curvature"), [(np.std, 0.5), (np.nanstd, 0.5), (np.linalg.norm, 2), (lambda x: np.hypot(x[0], x[1]), 2)]
)
def test_curvature_is_not_hidden_at_the_tip_of_a_cone(root, curvature, mode):
    def square(x):
        return root(x) ** 2

    assert mode(tg.grad(square))(np.zeros(2)).tolist() == [0, 0]
    np.testing.assert_allclose(np.diag(mode(tg.hessian(square))(np.zeros(2))), curvature)


def test_a_spread_that_underflows_has_a_finite_slope():
    assert np.isfinite(tg.grad(np.std)(np.array([0, 1e-200]))).all()


def test_slices_follow_requires_grad_on_a_view():
    view = Tensor([1.0, 2.0, 3.0])[1:]
    earlier = view[:1][None]
    bystander = Tensor([1.0, 2.0], requires_grad=True)[:1]
    loss = earlier.sum() + 3 * bystander.sum()
    view.requires_grad_()
    (loss + earlier.sum() + view.sum()).backward()
    assert (view.grad.tolist(), bystander.grad.tolist()) == ([2, 1], [3])
    view.requires_grad_(False)
    assert not earlier.requires_grad


@pytest.mark.parametrize("count", [1, 3])
def test_a_jacobian_obeys_hooks_whatever_its_shape(count):
    def clipped(x):
        y = 2 * x
        y.register_hook(lambda gradient: gradient.clip(-1, 1))
        return 5 * y * np.ones(3)

    assert tg.jacobian(clipped)(np.ones(count)).sum(1).tolist() == [2, 2, 2]


def test_numpy_integers_choose_arguments_and_axes():
    assert tg.grad(lambda x, y: x * y, np.int64(1))(2.0, 3.0) == 2
    assert tg.vmap(tg.sum, np.int64(1))(np.ones((3, 2))).tolist() == [3, 3]


def test_a_differentiable_rule_may_return_plain_data():
    assert tg.grad(tg.primitive(np.floor, lambda g, out, x: 0.0, differentiable=True))(1.5) == 0


def test_masked_arrays_take_a_tensor_that_needs_no_gradient():
    assert (np.ma.array([1.0, 2.0], mask=[0, 1]) * Tensor([3.0, 4.0], device="cpu")).sum() == 3


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (np.eye(2).dot, TypeError, "A @ t"),
        (lambda x: np.ma.array([1.0, 2.0], mask=[0, 1]) * x.to("cpu"), TypeError, "np.ma.* would cut"),
        (lambda x: np.ma.log(x.to("cpu")), TypeError, "np.ma.* would cut"),
        (lambda x: tg.vmap(lambda i: np.eye(2)[i])(np.arange(2)), ValueError, "make a NumPy array a Tensor"),
        (lambda x: None, TypeError, "the function returned None"),
        (lambda x: tg.grad(lambda model: model(x))(nn.Linear(2, 1)), TypeError, "a Linear.*functional_call"),
        (tg.primitive(np.sum, lambda g, out, x: g), ValueError, r"sum: its rule returned shape \(\)"),
        (tg.primitive(lambda x: len(x.size), None), TypeError, "has no len"),
    ],
)
def test_errors_name_the_cause(function, error, message):
    with pytest.raises(error, match=message):
        tg.grad(function)(np.ones(2))


@pytest.mark.parametrize("cell", [(), (3,)])
def test_backward_through_many_writes_copies_the_gradient_a_few_times(cell, monkeypatch):
    step, y = tg.ones(cell, device="cpu", requires_grad=True), tg.zeros((200, *cell), device="cpu")
    for i in range(1, 200):
        y[i] = y[i - 1] + step
    reuses, setitem = [], NUMPY.setitem
    monkeypatch.setattr(NUMPY, "setitem", lambda *args: reuses.append(args[-1]) or setitem(*args))
    y.sum().backward()
    assert (step.grad == 199 * 200 / 2).all()
    assert reuses.count(False) <= 4


def test_clearing_a_gradient_in_place_spares_those_that_are_held():
    x, seed, seen = Tensor([1.0, 2.0, 3.0], requires_grad=True), Tensor([1.0, 10.0, 100.0]), []
    y = x * 1
    y[0] = x[2]
    y.register_hook(seen.append)
    y[1] = x[2]
    y[2] = x[0]
    y.backward(seed)
    assert seed.tolist() == y.grad.tolist() == [1, 10, 100]
    assert (seen[0].tolist(), x.grad.tolist()) == ([1, 0, 0], [100, 0, 11])


def test_a_write_to_a_scalar_draws():
    x = Tensor(2.0, requires_grad=True)
    y = x * x
    y[...] = 3 * x
    y.backward()
    assert "setitem" in tg.draw(y, backward=True).source
