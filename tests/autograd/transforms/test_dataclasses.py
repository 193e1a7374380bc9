"""Dataclasses and None in the containers of every transform, and `ravel_pytree`."""

import dataclasses
import functools
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import tapegrad as tg


@dataclass(frozen=True, slots=True)
class Layer:
    w: np.ndarray
    b: float = 0.5
    activation: Callable = np.sin
    repeats: int = 2
    skip: np.ndarray | None = None


@dataclass
class Net:
    layers: list
    order: np.ndarray
    name: str = "net"
    scale: float = field(default=2.0, metadata={"static": True})


def net(w=1.0):
    return Net([Layer(np.array([w, 2.0])), Layer(np.array([0.3, -0.4]), 1, np.tanh, 1)], np.array([1, 0]))


def loss(net, x=0.7):
    for layer in net.layers:
        for _ in range(layer.repeats):
            x = layer.activation(layer.w * x + layer.b)[net.order]
    return net.scale * np.sum(x)


def differences(model):
    vector, unravel = tg.ravel_pytree(model)
    return scipy.optimize.approx_fprime(vector, lambda v: loss(unravel(v)))


def test_the_gradient_is_a_dataclass_with_the_same_settings(mode):
    value, gradient = mode(tg.value_and_grad(loss))(net())
    assert_allclose(value, loss(net()))
    assert_allclose(tg.ravel_pytree(gradient)[0], differences(net()), atol=1e-6)
    first, second = gradient.layers
    assert type(first.w) is np.ndarray and isinstance(second.b, float)  # `b` is declared as a float, so 1 is one
    assert (gradient.name, gradient.scale, first.activation) == ("net", 2.0, np.sin)
    assert gradient.order is first.repeats is first.skip is None


def test_a_compiled_gradient_sees_every_field_change():
    model, slope = net(), tg.grad(loss)
    compiled = [tg.jit(slope), tg.jit(lambda _: slope(model))]

    def check():
        for each in compiled:
            assert_allclose(tg.ravel_pytree(each(model))[0], tg.ravel_pytree(slope(model))[0])

    check()
    model.layers[0].w[0] = 3.0
    check()
    model.layers[1], model.scale = replace(model.layers[1], b=0.1, activation=np.cos, repeats=2), 3.0
    check()


def test_new_dataclasses_share_a_program():
    compiled = tg.jit(tg.grad(loss))
    for w in range(6):
        assert_allclose(compiled(net(w / 7)).layers[0].w, tg.grad(loss)(net(w / 7)).layers[0].w)
    assert len(compiled.programs) <= 2


def doubled(layer):
    return replace(layer, w=layer.w * layer.b), None


def test_jacobians_and_their_products(mode):
    layer = Layer(np.array([1.0, 2.0]))
    blocks, nothing = mode(tg.jacobian(doubled))(layer)
    assert nothing is None
    assert_allclose(blocks.w.w, np.eye(2) / 2)
    assert_allclose(blocks.w.b, [1, 2])
    assert_allclose(mode(tg.hessian(lambda p: np.sum(p.w**2) * p.b))(layer).w.b, [2, 4])
    change, _ = mode(lambda p, v: tg.jvp(doubled, (p,), (v,))[1])(layer, Layer(np.ones(2), 1.0))
    assert_allclose(change.w, [1.5, 2.5])
    (pulled,) = mode(lambda p: tg.vjp(doubled, p)[1](({"w": np.ones(2), "b": 0.0}, None)))(layer)
    assert_allclose(pulled.b, 3)
    with pytest.raises(ValueError, match="got None; pass zeros"):
        tg.jvp(doubled, (layer,), (Layer(None),))


def test_none_holds_nothing(mode):
    gradient = mode(tg.grad(lambda p: p["w"] ** 2))({"w": 3.0, "b": None})
    assert gradient == {"w": 6.0, "b": None}
    assert mode(lambda x: tg.jvp(lambda a, b: (a * 2, b), (x, None), (1.0, None))[1])(1.0) == (2.0, None)
    with pytest.raises(TypeError, match="returned None"):
        tg.jacobian(lambda x: None)(1.0)


def test_an_auxiliary_dataclass_comes_back_plain(mode):
    _, aux = mode(tg.grad(lambda x: (x * x, Layer(x * np.ones(2))), has_aux=True))(3.0)
    assert type(aux.w) is np.ndarray and aux.repeats == 2


def test_vmap_maps_the_arrays_and_shares_the_rest(mode):
    layers = Layer(np.arange(6.0).reshape(3, 2))
    result, _ = mode(tg.vmap(doubled))(layers)
    assert_allclose(result.w, layers.w / 2)
    assert (result.b.tolist(), result.repeats, result.activation) == ([0.5] * 3, 2, np.sin)
    for axes in (Layer(None, 0), {"w": None, "b": 0}):
        result, _ = mode(tg.vmap(doubled, (axes,)))(Layer(np.ones(2), np.arange(3.0)))
        assert_allclose(result.w, np.arange(3.0)[:, None] * np.ones(2))
    each = mode(tg.vmap(tg.grad(loss), (None, 0)))(net(), np.array([0.1, 0.7]))
    assert_allclose(each.layers[0].w[1], tg.grad(loss)(net()).layers[0].w)


@dataclass
class State:
    x: np.ndarray
    steps: int = 0
    name: str = "walk"
    size: int = field(default=2, metadata={"static": True})


def test_loops_and_branches_carry_dataclasses(mode):
    def step(state, layer):
        state.x, state.steps = state.x * layer.w + layer.b * tg.ones(state.size), state.steps + 1
        return tg.cond(state.steps > 1, lambda s: replace(s, x=-s.x), lambda s: s, state), replace(layer, w=state.x)

    def run(w):
        last, seen = tg.scan(step, State(np.ones(2)), Layer(w))
        last = tg.while_loop(lambda s: s.steps < 5, lambda s: replace(s, x=2 * s.x, steps=s.steps + 1), last)
        return last.x.sum(), (last, seen)

    gradient, (last, seen) = mode(tg.grad(run, has_aux=True))(np.array([[1.0, 2.0], [3.0, 4.0]]))
    assert_allclose(gradient, [[-24, -32], [-12, -20]])
    assert (last.steps, last.name, last.size, seen.activation) == (5, "walk", 2, np.sin)
    assert_allclose(seen.w, [[1.5, 2.5], [5, 10.5]])


def test_a_dataclass_may_have_two_names_after_a_branch(mode):
    def f(x):
        first = State(x)
        second = State(2 * x) if x > 0 else first
        second.x = second.x * x
        return first.x

    slope = mode(tg.grad(f))
    assert (slope(3.0), slope(-3.0)) == (1, -6)


def test_a_setting_may_not_change_in_a_loop(mode):
    with pytest.raises(TypeError, match=r"carry.name is 'walk' at first, but then 'run'"):
        mode(lambda x: tg.fori_loop(0, 2, lambda i, s: replace(s, name="run"), State(x)))(np.ones(2))


def test_checkpoint_and_stop_gradient(mode):
    gradient = mode(tg.grad(lambda p: tg.checkpoint(loss, p) + loss(tg.stop_gradient(p))))(net())
    assert_allclose(tg.ravel_pytree(gradient)[0], differences(net()), atol=1e-6)


def test_values_that_are_derived_from_fields_cannot_hide_a_gradient():
    @dataclass
    class Cached:
        sigma: float

        @functools.cached_property
        def variance(self):
            return self.sigma**2

    @dataclass
    class Derived:
        sigma: float
        variance: float = dataclasses.field(init=False)

        def __post_init__(self):
            self.variance = self.sigma**2

    cached = Cached(3.0)
    assert cached.variance == 9 and tg.grad(lambda p: p.variance)(cached).sigma == 6
    with pytest.raises(TypeError, match=r"`variance`.*make that a property"):
        tg.grad(lambda p: p.variance)(Derived(3.0))


def test_ravel_pytree_sorts_keys_and_restores_dtypes():
    tree = {"w": np.ones((1, 2), "float32"), "a": (2.0, None, [np.arange(2)])}
    vector, unravel = tg.ravel_pytree(tree)
    assert vector.tolist() == [2, 0, 1, 1, 1]
    back = pickle.loads(pickle.dumps(unravel))(vector + 0.5)
    assert list(back) == ["w", "a"] and back["a"][:2] == (2.5, None) and back["a"][2][0].tolist() == [0.5, 1.5]
    assert (back["w"].dtype, back["w"].shape) == ("float32", (1, 2))
    assert not np.shares_memory(unravel(vector)["a"][2][0], vector)
    assert tg.ravel_pytree(None)[0].shape == (0,)
    with pytest.raises(ValueError, match=r"shape \(5,\), but got shape \(4,\)"):
        unravel(np.ones(4))


def test_gradients_pass_through_ravel_and_unravel(mode):
    vector, unravel = tg.ravel_pytree(net())
    assert_allclose(mode(tg.grad(lambda v: loss(unravel(v))))(vector), differences(net()), atol=1e-6)
    squares = mode(tg.grad(lambda p: np.sum(tg.ravel_pytree(p)[0] ** 2)))(net())
    assert_allclose(squares.layers[0].w, [2, 4])
    assert mode(tg.vmap(unravel))(np.stack([vector] * 3)).layers[1].w.shape == (3, 2)
