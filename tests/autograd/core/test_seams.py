"""The plain path, what attaches to it, and ops with several results."""

import contextlib
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tapegrad as tg
from tapegrad import Tensor, nn
from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import current_context
from tapegrad.autograd.core.op import Op


def functions_called(program):
    names = []

    def note(frame, event, _):
        if event == "call" and "tapegrad" in frame.f_globals.get("__name__", ""):
            names.append(f"{Path(frame.f_code.co_filename).stem}.{frame.f_code.co_name}")

    earlier = sys.getprofile()
    sys.setprofile(note)
    try:
        program()
    finally:
        sys.setprofile(earlier)
    return names


def plain_step():
    x, y = (Tensor([1.0, 2.0], requires_grad=True, device="cpu") for _ in "xy")
    return functions_called(lambda: (x * y).sum().backward())


def failing_vmap():
    with contextlib.suppress(ZeroDivisionError):
        tg.vmap(lambda x: 1 / 0)(np.ones(2))


def hooked():
    x = Tensor(1.0, requires_grad=True)
    x.register_hook(lambda gradient: None)
    return x


@pytest.mark.parametrize(
    "feature",
    [
        lambda: tg.jacobian(tg.sin)(np.ones(2)),
        lambda: tg.checkpoint(tg.sin, Tensor(1.0, requires_grad=True)),
        lambda: tg.jit(tg.sin)(np.ones(2)),
        failing_vmap,
        hooked,
    ],
)
def test_a_feature_leaves_plain_code_off_the_seams(feature):
    context, _alive = current_context(), feature()
    called = plain_step()
    assert current_context() is context
    assert (called.count("apply.apply"), called.count("backward.replay")) == (2, 1)
    assert not {"forward_seam.intercept", "backward_seam.arrive", "batches.levels_in"} & {*called}


def _polar_rule(xp, gs, out, x, y, by_x):
    """Of the radius and the angle of the point (x, y)."""
    (to_radius, to_angle), radius = gs, out[0]
    shares = [] if to_radius is None else [to_radius * (x if by_x else y) / radius]
    return sum(shares + ([] if to_angle is None else [to_angle * (-y if by_x else x) / radius**2]))


POLAR = Op(
    "polar",
    lambda xp, x, y: (xp.hypot(x, y), xp.arctan2(y, x), x > y),
    [
        lambda xp, g, out, x, y: _polar_rule(xp, g, out, x, y, True),
        lambda xp, g, out, x, y: _polar_rule(xp, g, out, x, y, False),
    ],
    ["out x y"] * 2,
    results=["radius", "angle"],
)
USES = {
    "both": lambda radius, angle, _: (radius * angle + radius).sum(),
    "first": lambda radius, angle, _: (radius**3).sum(),
    "second, under a mask": lambda radius, angle, flags: tg.where(flags, angle, angle**2).sum(),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("shape", [(), (3,)])
@pytest.mark.parametrize("transform", [tg.grad, tg.hessian, lambda f: tg.grad(lambda x: tg.checkpoint(f, x))])
def test_an_op_with_several_results(mode, use, shape, transform):
    def joined(p):
        return USES[use](*apply(POLAR, p[0], p[1].sum()))

    def apart(p):
        return USES[use](tg.hypot(p[0], p[1].sum()), tg.arctan2(p[1].sum(), p[0]), p[0] > p[1].sum())

    points = np.random.default_rng(0).uniform(0.2, 2, (4, 2, *shape))
    assert_allclose(mode(transform(joined))(points[0]), transform(apart)(points[0]), 1e-10)
    assert_allclose(mode(tg.vmap(transform(joined)))(points), tg.vmap(transform(apart))(points), 1e-10)


def test_several_results_keep_their_gradients_and_are_released_after_the_last(mode):
    x, y = Tensor([3.0], requires_grad=True), np.array([4.0])
    radius, angle, flags = mode(lambda x, y: apply(POLAR, x, y))(x, y)
    y[:] = 0
    (2 * radius).sum().backward()
    assert (x.grad.item(), radius.grad.item(), angle.grad, flags.requires_grad) == (pytest.approx(1.2), 2, None, False)
    angle.sum().backward()
    assert x.grad.item() == pytest.approx(1.2 - 4 / 25)
    op = r"jit\(<lambda>\)" if mode is tg.jit else "polar"  # a compiled call is one op on the tape
    with pytest.raises(RuntimeError, match=f"released.*{op}"):
        angle.sum().backward()


class Pair(nn.Module):
    def forward(self, a, b):
        return a * b, tg.sin(a)


def through_a_backward_hook(a, weights):
    pair = Pair()
    pair.register_full_backward_hook(lambda *_: None)
    return pair(a, weights)


SEVERAL = {
    "eigh": lambda a, _: tg.linalg.eigh(a),
    "qr": lambda a, _: tg.linalg.qr(a),
    "pinv": lambda a, _: (a, tg.linalg.pinv(a[:2]).sum(axis=1)),
    "hook": through_a_backward_hook,
}
MATRICES = np.random.default_rng(0).normal(size=(2, 3, 3))


def loss_through(name, a, weights):
    first, second = SEVERAL[name](a, weights)
    return (first**4).sum() + (second**2 * weights).sum()


@pytest.mark.parametrize("name", SEVERAL)
def test_several_results_keep_the_examples_apart_after_their_vmap_is_over(name):
    def derivatives(over_examples):
        leaves = matrices, weights = Tensor(MATRICES, requires_grad=True), Tensor(MATRICES[0], requires_grad=True)
        loss = over_examples(lambda a: loss_through(name, a, weights), matrices)
        first = tg.autograd.grad(loss, leaves, create_graph=True)
        return *first, *tg.autograd.grad((first[0] ** 2).sum(), leaves)

    mapped, looped = derivatives(lambda f, x: tg.vmap(f)(x).sum()), derivatives(lambda f, x: f(x[0]) + f(x[1]))
    for found, expected in zip(mapped, looped):
        assert_allclose(found.numpy(), expected.numpy(), 1e-8, 1e-10)


@pytest.mark.parametrize("name", SEVERAL)
def test_only_a_later_result_has_a_gradient_for_each_example(name):
    gradient = tg.grad(lambda a, weights: loss_through(name, a, weights))
    found = tg.vmap(gradient, (None, 0))(MATRICES[0], MATRICES)
    assert_allclose(found, [gradient(MATRICES[0], weights) for weights in MATRICES], 1e-8, 1e-10)


def test_unused_eigenvectors_are_found_through_an_earlier_vmap():
    def loss(a, multiply):
        weights = multiply(a + 1, np.array([[0.0, 0.0, 1.0]] * 3))
        return (tg.linalg.eigh(a)[1] ** 2 * weights).sum()

    a = np.diag([1.0, 1.0, 2.0])
    expected = tg.grad(loss)(a, tg.multiply)
    assert np.isfinite(expected).all()
    assert_allclose(tg.grad(loss)(a, tg.vmap(tg.multiply)), expected)
