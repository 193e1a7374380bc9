import itertools

import numpy as np
import pytest
import scipy.special

import tapegrad as tg
from tapegrad import Tensor
from tapegrad.backends.arrays.batches import Batched

random = np.random.default_rng(0)


def close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-7, strict=True)


def differences(function, x):
    steps = 1e-5 * np.eye(x.size).reshape(x.size, *x.shape)
    slopes = np.stack([np.asarray(function(x + step)) - np.asarray(function(x - step)) for step in steps], -1) / 2e-5
    return slopes.reshape(slopes.shape[:-1] + x.shape)


@pytest.mark.parametrize(("inputs", "outputs"), [((2, 3), (2,)), ((2,), (3, 2)), ((), (3,)), ((3,), ()), ((), ())])
def test_jacobian_and_hessian(mode, inputs, outputs):
    x, w = random.random(inputs), random.random((*outputs, *inputs))

    def function(x):
        return tg.sin((w * x * x).sum(tuple(range(len(outputs), w.ndim))))

    close(mode(tg.jacobian(function))(x), differences(function, x))
    close(mode(tg.hessian(function))(x), differences(tg.jacobian(function), x))


@pytest.mark.parametrize(("inputs", "outputs"), [(2, 50), (50, 2)])
def test_jacobian_takes_the_cheaper_direction(monkeypatch, inputs, outputs):
    sizes, batch = set(), Batched.__init__
    monkeypatch.setattr(Batched, "__init__", lambda *args: sizes.add(args[2][0].size) or batch(*args))
    w = random.random((outputs, inputs))
    close(tg.jacobian(lambda x: w @ x)(np.ones(inputs)), w)
    assert sizes == {2}


@pytest.mark.parametrize("length", [1, 9])
def test_containers_nest_as_in_jax(mode, length):
    t = np.arange(length) + 1.0

    def function(p, scale):
        return {"u": p["a"] * t * scale, "v": p["b"].sum()}, "note"

    found, note = mode(tg.jacobian(function, (0, 1), has_aux=True))({"a": 2.0, "b": np.ones(2)}, 3.0)
    assert note == "note"
    close(found["u"][0]["a"], 3 * t)
    close(found["u"][0]["b"], np.zeros((length, 2)))
    close(found["u"][1], 2 * t)
    close(found["v"][0]["b"], np.ones(2))


@pytest.mark.parametrize("repeats", [1, 2])
def test_an_infinite_slope_stays_in_its_own_cell(mode, repeats):
    found = mode(tg.jacobian(lambda x: tg.concatenate([tg.sqrt(x)] * repeats)))(np.array([0.0, 1.0]))
    close(found, np.array([[np.inf, 0], [0, 0.5]] * repeats))


def test_jvp_and_vjp_are_products_with_the_jacobian(mode):
    def function(x):
        return tg.exp(x[:2] * x[2])

    x, v, u = random.random(3), random.random(3), random.random(2)
    jacobian = differences(function, x)
    value, change = mode(lambda x, v: tg.jvp(function, (x,), (v,)))(x, v)
    close(value, function(x).numpy())
    close(change, jacobian @ v)
    close(mode(lambda x, u: tg.vjp(function, x)[1](u)[0])(x, u), u @ jacobian)


def test_a_pullback_can_be_called_again_and_mapped():
    _, pull = tg.vjp(lambda x: x**2, np.array([1.0, 2.0]))
    close(pull([1, 0])[0], np.array([2.0, 0]))
    close(tg.vmap(pull)(np.eye(2))[0], np.diag([2.0, 4.0]))


def test_a_tangent_of_the_wrong_shape_is_refused():
    with pytest.raises(ValueError, match=r"tangent of shape \(3,\), but got shape \(\)"):
        tg.jvp(tg.sin, (np.ones(3),), (1.0,))


DERIVATIVES = {
    "grad": lambda f: tg.grad(lambda x: f(x).sum()),
    "jvp": lambda f: lambda x: tg.jvp(f, (x,), (np.ones(x.shape),))[1],
    "vjp": lambda f: lambda x: tg.vjp(f, x)[1](np.ones(x.shape))[0],
    "jacobian": lambda f: lambda x: tg.jacobian(f)(x).sum(tuple(range(x.ndim))),
}
NEUTRAL = {"jit": tg.jit, "vmap": tg.vmap}


@pytest.mark.parametrize("names", list(itertools.product(DERIVATIVES | NEUTRAL, repeat=3))[::2], ids="-".join)
def test_transforms_compose_in_any_order(names):
    x = random.random((2, 1, 2))

    def function(x):
        return tg.exp(2 * x)

    for name in names:
        function = (DERIVATIVES | NEUTRAL)[name](function)
    close(np.asarray(function(x)), 2 ** sum(name in DERIVATIVES for name in names) * np.exp(2 * x))


def test_a_jacobian_inside_a_loss_reaches_the_weights(mode):
    w = Tensor(3.0, requires_grad=True)
    mode(lambda x: tg.jacobian(lambda x: tg.stack([w * w * x[0], x[0]]))(x).sum().backward())(np.ones(1))
    assert w.grad.item() == 6


class TestPrimitive:
    j0 = staticmethod(tg.primitive(scipy.special.j0, lambda g, out, x: -g * scipy.special.j1(x)))

    def test_it_works_under_every_transform(self, mode):
        x = random.random(3)
        close(mode(tg.grad(lambda x: self.j0(2 * x).sum()))(x), -2 * scipy.special.j1(2 * x))
        close(mode(tg.vmap(tg.grad(self.j0)))(x), -scipy.special.j1(x))
        close(mode(tg.jacobian(self.j0))(x), np.diag(-scipy.special.j1(x)))

    def test_a_tall_jacobian_falls_back_on_reverse_mode(self):
        t = np.arange(5.0)
        close(tg.jacobian(lambda a: self.j0(a * t))(2.0), -t * scipy.special.j1(2 * t))

    def test_a_matrix_function_compiles(self):
        inverse = tg.primitive(np.linalg.inv, lambda g, out, a: -out.T @ g @ out.T)
        close(tg.jit(tg.grad(lambda a: inverse(a).sum()))(2 * np.eye(2)), np.full((2, 2), -0.25))

    def test_a_plain_rule_raises_at_second_order(self):
        with pytest.raises(RuntimeError, match="j0: its rule runs on plain arrays, so it has no second derivative"):
            tg.grad(tg.grad(self.j0))(1.0)

    def test_a_differentiable_rule_goes_to_any_order(self, mode):
        rules = [lambda g, out, x, y, rate: g * rate * scaled(x, y, rate=rate), None]
        scaled = tg.primitive(lambda x, y, rate: y * np.exp(rate * x), *rules, differentiable=True)
        third = tg.grad(tg.grad(tg.grad(lambda x: scaled(x, 5, rate=2))))
        close(mode(third)(0.0), np.float64(40))

    def test_a_function_that_writes_to_its_operand_changes_no_tensor(self):
        x = Tensor([1.0, 2.0])
        tg.primitive(lambda x: np.negative(x, out=x), lambda g, out, x: -g)(x)
        assert x.tolist() == [1, 2]

    def test_a_rule_of_the_wrong_shape_is_refused(self):
        wrong = tg.primitive(np.sum, lambda g, out, x: np.ones(2))
        with pytest.raises(ValueError, match=r"returned shape \(2,\) for an operand of shape \(3,\)"):
            tg.grad(wrong)(np.ones(3))
