"""`tg.autograd.Function`."""

import gc
import weakref

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import Tensor
from tapegrad.autograd import Function


class Cube(Function):
    """scale * x**3 + bias, its exponential, and the place of the largest. It saves an input and a result."""

    @staticmethod
    def forward(ctx, x, bias, scale):
        y = scale * x**3 + bias
        grown = y.exp()
        ctx.scale = scale
        ctx.save_for_backward(x, grown)
        return y, y.argmax(), grown

    @staticmethod
    def backward(ctx, of_y, of_place, of_grown):
        x, grown = ctx.saved_tensors
        total = of_y + of_grown * grown
        return total * 3 * ctx.scale * x**2, total if ctx.needs_input_grad[1] else None, None


class Reverse(Function):
    @staticmethod
    def forward(x, strength):
        return x.view_as(x)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.strength = inputs[1]

    @staticmethod
    def backward(ctx, gradient):
        return gradient.neg_() * ctx.strength, None


class Sine(Function):
    """It keeps its slope, which is neither an input nor a result."""

    @staticmethod
    def forward(ctx, x):
        ctx.slope = x.cos()
        return x.sin()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.slope


def custom(x, bias):
    y, place, grown = Cube.apply(x, bias, 0.5)
    return y[place] + grown.sum()


def plain(x, bias):
    y = 0.5 * x**3 + bias
    return y.max() + y.exp().sum()


def in_a_loop(f):
    def run(x, bias):
        for _ in range(200):
            x = x - 0.001 * f(x, bias)
        return x.sum()

    return run


TRANSFORMS = {
    "gradient": lambda f: tg.grad(f, (0, 1)),
    "one gradient": tg.grad,
    "hessian": tg.hessian,
    "reverse twice": lambda f: tg.jacrev(tg.grad(f)),
    "forward mode": lambda f: lambda *xs: tg.jvp(f, xs, xs),
    "vmap": lambda f: lambda x, bias: tg.vmap(tg.grad(f), (0, None))(tg.stack([x, -x]), bias),
    "vmap inside": lambda f: tg.grad(lambda x, bias: tg.vmap(f, (0, None))(tg.stack([x, -x]), bias).sum(), (0, 1)),
    "checkpoint": lambda f: tg.grad(lambda x, bias: tg.checkpoint(lambda x: f(x.sin(), bias), x)),
    "loop": lambda f: tg.grad(in_a_loop(f), (0, 1)),
    "jit inside": lambda f: tg.grad(tg.jit(f)),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_it_has_the_derivatives_of_the_plain_formula(name, mode):
    x, bias = Tensor([0.3, -0.7, 0.9]), Tensor(0.2)
    ours, expected = mode(TRANSFORMS[name](custom))(x, bias), TRANSFORMS[name](plain)(x, bias)
    for a, b in zip(ours, expected, strict=True):
        np.testing.assert_allclose(a.numpy(), b.numpy(), 1e-9)


def test_backward_need_not_be_the_derivative(mode):
    x = tg.ones(2, requires_grad=True)
    step = mode(lambda strength: (Reverse.apply(x, strength) + x).sum().backward())
    for strength in (0.5, 2.0, 3.0):
        x.grad = None
        step(strength)
        assert x.grad.tolist() == [1 - strength] * 2


def test_backward_sees_the_values_that_forward_saw():
    x = Tensor([1.0], requires_grad=True)
    z = x * 1
    y = Cube.apply(z, 0.0, 1.0)[0]
    z += 1
    y.backward()
    assert x.grad.tolist() == [3]


def test_a_second_derivative_that_was_not_recorded_raises(mode):
    assert mode(tg.grad(Sine.apply))(0.5) == pytest.approx(np.cos(0.5))
    assert mode(lambda x: tg.jvp(Sine.apply, (x,), (1.0,))[1])(0.5) == pytest.approx(np.cos(0.5))
    with pytest.raises(RuntimeError, match=r"Sine: .* no second derivative"):
        mode(tg.grad(tg.grad(Sine.apply)))(0.5)


def with_backward(rule):
    return type("Mine", (Function,), {"forward": staticmethod(lambda ctx, x: x * 2), "backward": staticmethod(rule)})


def test_a_backward_in_numpy_has_just_a_first_derivative():
    double = with_backward(lambda ctx, g: tg.from_numpy(g.detach().numpy() * 2)).apply
    assert tg.grad(lambda x: double(x).sum())(np.ones(2)).tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="not recorded"):
        tg.jvp(double, (np.ones(2),), (np.ones(2),))


@pytest.mark.parametrize(
    ("rule", "message"), [(lambda ctx, g: (g, g), "2 gradients for 1 inputs"), (lambda ctx, g: g[:2], "shape")]
)
def test_a_wrong_backward_is_explained(rule, message):
    with pytest.raises(ValueError, match=f"Mine.backward: it returned {message}"):
        with_backward(rule).apply(tg.ones(3, requires_grad=True)).sum().backward()


def test_a_loop_around_it_is_kept():
    run = tg.jit(tg.grad(in_a_loop(custom)))
    run(tg.ones(3), 0.0)
    assert "was kept" in str(run.explain())


def test_its_tape_is_freed_without_the_garbage_collector():
    gc.disable()
    try:
        y = Sine.apply(tg.ones(3, requires_grad=True))
        y.sum().backward(retain_graph=True)
        op = weakref.ref(y._entry.parents[0].op)
        del y
        assert op() is None
    finally:
        gc.enable()
