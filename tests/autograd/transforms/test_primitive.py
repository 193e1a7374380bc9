"""Primitives with several results, and with declared shapes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tapegrad as tg

X = np.array([0.3, 1.5, -2.0])
declarations = pytest.mark.parametrize(
    "declared",
    [{}, {"shape": lambda x: [(), x.shape, ()], "dtype": [np.int64, float, float]}],
    ids=["tried", "declared"],
)


def summary(x):
    return x.argmax(), np.sin(x), (x**3).sum()


def summary_rule(g, out, x):
    assert type(g) is type(out) is tuple and [y.shape for y in g] == [y.shape for y in out] == [(), x.shape, ()]
    return g[1] * np.cos(x) + g[2] * 3 * x**2


@declarations
def test_several_results_keep_their_order_and_unused_ones_get_zeros(mode, declared):
    op = tg.primitive(summary, summary_rule, **declared)
    place, sines, total = mode(op)(tg.Tensor(X))
    assert (place.item(), place.dtype, total.item()) == (1, np.int64, pytest.approx((X**3).sum()))
    assert_allclose(sines.numpy(), np.sin(X))
    assert not op(tg.Tensor(X, requires_grad=True))[0].requires_grad
    assert_allclose(mode(tg.grad(lambda x: op(x)[2]))(X), 3 * X**2)
    assert_allclose(mode(tg.grad(lambda x: sum(y.sum() for y in op(x))))(X), np.cos(X) + 3 * X**2)


@declarations
@pytest.mark.parametrize("count", [0, 4])
def test_several_results_under_vmap(mode, declared, count):
    op, xs = tg.primitive(summary, summary_rule, **declared), X * np.arange(count)[:, None]
    assert_allclose(mode(tg.vmap(op))(xs)[0], xs.argmax(1))
    assert_allclose(mode(tg.vmap(tg.grad(lambda x: op(x)[2])))(xs), 3 * xs**2)
    assert_allclose(mode(tg.grad(lambda xs: tg.vmap(op)(xs)[1].sum()))(xs), np.cos(xs))


def test_a_rule_that_reads_the_other_result_goes_to_any_order(mode):
    def rule(g, out, x):
        return g[0] * out[1] - g[1] * out[0]

    sincos = tg.primitive(lambda x: (np.sin(x), np.cos(x)), rule, differentiable=True, shape=lambda x: [x.shape] * 2)
    assert_allclose(mode(tg.hessian(lambda x: sincos(x)[0].sum()))(X), np.diag(-np.sin(X)))
    assert_allclose(mode(tg.grad(tg.grad(tg.grad(lambda x: sincos(x)[1]))))(0.3), np.sin(0.3))
    assert_allclose(mode(lambda x: tg.jvp(sincos, (x,), (x,))[1][1])(X), -X * np.sin(X))


def test_results_that_are_all_integers(mode):
    op = tg.primitive(lambda x: (x.argmin(), x > 0), None)
    place, mask = mode(op)(X)
    assert (int(place), np.asarray(mask).tolist()) == (2, [True, True, False])


def test_with_a_declared_shape_nothing_is_tried_on_made_up_values():
    seen = []

    def repeated(x, y, times):
        seen.append(x.copy())
        return np.tile(x * y, times)

    def by_y(g, out, x, y, times):
        seen.append(x.copy())
        return np.sum(g * np.tile(x, times))

    op = tg.primitive(repeated, None, by_y, shape=lambda x, y, times: times * len(x))
    assert_allclose(tg.jit(tg.grad(lambda y, x: op(x, y, times=2).sum()))(1.0, X), 2 * X.sum())
    assert_allclose(seen, [X, X])


def test_a_plain_rule_may_return_the_shape_that_an_operand_was_broadcast_to(mode):
    op = tg.primitive(np.multiply, lambda g, out, a, b: g * b, None, shape=(3,))
    gradient = mode(tg.grad(lambda a: op(a, X).sum()))(np.ones(1, np.float32))
    assert_allclose(gradient, np.float32([X.sum()]), 1e-6, strict=True)


def test_floats_take_the_dtype_of_the_operands(mode):
    op = tg.primitive(lambda x: x.astype(float), None, shape=3)
    assert mode(op)(np.float32(X)).dtype == np.float32


@pytest.mark.parametrize(
    ("function", "declared", "error", "message"),
    [
        (np.sin, {"shape": (3, 1)}, ValueError, r"sin: its result has shape \(3,\), but shape= declares \(3, 1\)"),
        (np.modf, {"shape": [(3,), ()]}, ValueError, r"modf: result 1 has shape \(3,\)"),
        (np.modf, {"shape": 3}, ValueError, "returned a tuple of 2, but shape= declares one array"),
        (np.sin, {"shape": 3, "dtype": int}, TypeError, "has dtype float64, but int64 was expected"),
        (np.argsort, {"shape": 3}, TypeError, "say so in dtype="),
        (np.sin, {"shape": lambda x: x}, TypeError, "shape= gave array"),
        (np.sin, {"shape": (-1,)}, TypeError, "give a tuple of lengths"),
        (np.modf, {"shape": [(3,), (3,)], "dtype": [float]}, ValueError, "but dtype= declares 1"),
        (np.sin, {"dtype": float}, TypeError, "pass shape= too"),
    ],
)
def test_a_wrong_declaration_is_named(mode, function, declared, error, message):
    with pytest.raises(error, match=message):
        mode(tg.primitive(function, None, **declared))(X)


@pytest.mark.parametrize("function", [lambda x: x[x > 0], lambda x: x.max() if x.max() > 1 else 0])
def test_a_result_that_is_not_like_the_tried_one_raises(function):
    with pytest.raises(ValueError, match="but on made-up arrays"):
        tg.jit(tg.primitive(function, None))(X)


@declarations
def test_inside_a_loop(mode, declared):
    op = tg.primitive(summary, summary_rule, **declared)

    def loss(x, op):
        return tg.scan(lambda y, _: op(y * x)[1:], x, length=3)[1].sum()

    assert_allclose(mode(tg.grad(lambda x: loss(x, op)))(X), tg.grad(loss)(X, summary))
