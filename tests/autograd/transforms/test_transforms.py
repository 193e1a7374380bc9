"""`tg.grad`, `tg.value_and_grad` and `tg.gradcheck`."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tapegrad as tg
from tapegrad import Tensor, nn
from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op


def energy(x, scale=1.0):
    """The sum of squares."""
    return scale * (x * x).sum()


def test_plain_arguments_give_plain_results(mode):
    value, slope = mode(tg.value_and_grad(energy))(np.float32([1, 2]), scale=2.0)
    assert (type(value), type(slope), value) == (np.float32, np.ndarray, 10)
    assert_array_equal(slope, np.float32([4, 8]), strict=True)
    for number in (3, 3.0):
        slope = mode(tg.grad(energy))(number)
        assert isinstance(slope, float) and slope == 6


def test_tensor_arguments_give_tensors(mode):
    slope = mode(tg.grad(energy))(Tensor([1.0, 2.0]))
    assert (slope.tolist(), slope.requires_grad) == ([2, 4], False)


def test_recorded_argument_stays_connected(mode):
    x = Tensor(3.0, requires_grad=True)
    slope = mode(tg.grad(lambda x: x**3))(x)
    assert x.grad is None
    slope.backward()
    assert x.grad.item() == 18


def test_outside_tensor_counts_only_while_it_is_recorded(mode):
    w = Tensor(2.0, requires_grad=True)
    slope = mode(tg.grad(lambda x: w * x * x))
    assert slope(3.0).requires_grad
    with tg.no_grad():
        assert isinstance(slope(3.0), float) and slope(3.0) == 12
    assert w.grad is None


def test_nested_transforms_give_plain_results(mode):
    third = mode(tg.grad(tg.grad(tg.grad(lambda x: x**4))))(2.0)
    mixed = mode(tg.grad(lambda x: tg.grad(lambda y: x * y * y)(2.0)))(3.0)
    assert isinstance(third, float) and third == 48
    assert isinstance(mixed, float) and mixed == 4


def test_containers_argnums_and_aux(mode):
    def function(parameters, x):
        y = parameters["w"][0] * x + parameters["w"][1]
        return y * y, {"y": y}

    transformed = mode(tg.value_and_grad(function, (0, 1), has_aux=True))
    assert transformed({"w": (2.0, 1.0), "unused": 5.0}, 3.0) == ((49, {"y": 7}), ({"w": (42, 14), "unused": 0}, 28))
    assert tg.grad(function, -1, has_aux=True)({"w": (2.0, 1.0)}, 3.0) == (28, {"y": 7})


def test_one_tensor_passed_twice_gets_two_gradients():
    x = Tensor(3.0, requires_grad=True)
    assert [slope.item() for slope in tg.grad(lambda a, b: a * b * b, (0, 1))(x, x)] == [9, 18]


def test_function_may_write_to_its_argument():
    def function(x):
        x[0] = 5
        return (x * x).sum()

    x = np.array([1.0, 2.0])
    assert (tg.grad(function)(x).tolist(), x.tolist()) == ([0, 4], [1, 2])


def test_constant_function():
    assert tg.value_and_grad(lambda x: 7.0)(1.0) == (7, 0)


@pytest.mark.parametrize("transform", [tg.grad, tg.value_and_grad, tg.jit])
def test_signature_is_kept(transform):
    assert inspect.signature(transform(energy)) == inspect.signature(energy)
    assert transform(energy).__doc__ == energy.__doc__


def test_misuse_is_explained():
    with pytest.raises(ValueError, match=r"one number.*\(2,\)"):
        tg.grad(tg.sin)(np.ones(2))
    with pytest.raises(TypeError, match="has_aux"):
        tg.grad(lambda x: (x, x))(1.0)
    with pytest.raises(TypeError, match="argnums"):
        tg.grad(tg.sin, 1)(1.0)
    with pytest.raises(TypeError, match="expected a function"):
        tg.grad(Tensor(1.0))


def cube(rule):
    op = Op("cube", lambda xp, x: x**3, [rule], ["x"])
    return lambda x: apply(op, x)


def _constant(x):
    return x.detach() if isinstance(x, Tensor) else x


@pytest.mark.parametrize(
    ("rule", "order"),
    [
        (lambda xp, g, out, x: -3 * g * x * x, 1),
        (lambda xp, g, out, x: 3.003 * g * x * x, 1),
        (lambda xp, g, out, x: 3 * x * x, 1),
        (lambda xp, g, out, x: 3 * g[::-1] * x * x, 1),
        (lambda xp, g, out, x: g * x * np.nan, 1),
        (lambda xp, g, out, x: 3 * g * x * _constant(x), 2),
        (lambda xp, g, out, x: 3 * _constant(g) * x * x, 2),
    ],
    ids=["sign", "scale", "ignores g", "misplaces g", "NaN", "constant in x", "constant in g"],
)
def test_gradcheck_catches_a_planted_fault(rule, order):
    x = np.array([0.5, -0.8])
    with pytest.raises(AssertionError, match=f"at order {order}"):
        tg.gradcheck(cube(rule), x, order=2)
    assert tg.gradcheck(cube(rule), x, raise_exception=False) == (order == 2)


def test_gradcheck_passes_a_right_rule_and_catches_a_cut():
    assert tg.gradcheck(cube(lambda xp, g, out, x: 3 * g * x * x), [0.5, -0.8], order=3)
    assert not tg.gradcheck(lambda x: x.detach(), 1.0, raise_exception=False)


def test_gradcheck_reaches_a_modules_weights_and_leaves_them_alone():
    model, x = nn.Linear(2, 2, dtype="float64"), tg.randn(3, 2)
    before = model.weight.tolist()
    assert tg.gradcheck(lambda *_: model(x).tanh(), tuple(model.parameters()))
    assert (model.weight.tolist(), model.weight.grad) == (before, None)


def test_gradcheck_refuses_what_it_cannot_check():
    with pytest.raises(TypeError, match=r"float32.*float64"):
        tg.gradcheck(tg.sin, np.float32([1]))
    with pytest.raises(ValueError, match="nothing to check"):
        tg.gradcheck(tg.sin, 2)
    with pytest.raises(ValueError, match="order"):
        tg.gradcheck(tg.sin, 2.0, order=0)
