"""`jvp` and `jacfwd` on whole programs: loops, branches, users' ops, and the memory that they take."""

import tracemalloc

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import tapegrad as tg

X, V = np.array([0.3, -0.7, 1.1]), np.array([1.0, 0.5, -2.0])


def by_differences(function, x=X, v=V):
    return (function(x + 1e-6 * v) - function(x - 1e-6 * v)) / 2e-6


def long_loop(x):
    y = x
    for _ in range(150):  # enough for eager code to forget its tape a few times
        y = y + 0.01 * np.sin(x * np.roll(y, 1))
    return y


def writes_and_branches(x):
    rows = np.zeros((80, 1)) * x + x
    for t in range(79):
        if rows[t, 0] > 0.5:
            rows[t + 1] = rows[t] * 0.5
        else:
            rows[t + 1] = rows[t] + 0.1 * x**2
    return rows.sum(axis=0)


def to_a_tolerance(x):
    root = x**2 + 1
    while abs(root**2 - x - 2).max() > 1e-13:
        root = (root + (x + 2) / root) / 2
    return root


def scanned(x):
    def step(y, t):
        y = tg.cond(y[0] > 0.2, lambda: y * np.cos(x), lambda: y + t * x)
        return y, y.sum()

    last, sums = tg.scan(step, x, np.linspace(0, 1, 12))
    return last * sums[-3:]


@pytest.mark.parametrize("function", [long_loop, writes_and_branches, to_a_tolerance, scanned])
def test_tangents_go_through_loops_and_branches(mode, function):
    value, change = mode(lambda x, v: tg.jvp(function, (x,), (v,)))(X, V)
    assert_allclose(value, function(X))
    assert_allclose(change, by_differences(function), 1e-6)
    assert_allclose(mode(tg.jacfwd(function))(X) @ V, change)


def test_forward_mode_composes_with_the_other_transforms():
    jacobian = tg.jacrev(long_loop)(X)
    assert_allclose(tg.jvp(tg.jit(long_loop), (X,), (V,))[1], jacobian @ V)
    assert_allclose(tg.vmap(lambda v: tg.jvp(long_loop, (X,), (v,))[1])(np.eye(3)), jacobian.T)
    assert_allclose(tg.jvp(tg.vmap(long_loop), (np.stack([X, X]),), (np.stack([V, -V]),))[1][1], -jacobian @ V)

    def total(x):
        return long_loop(x).sum()

    def slope(x):
        return tg.jvp(total, (x,), (V,))[1]

    expected = by_differences(tg.grad(total))
    assert_allclose(tg.jvp(tg.grad(total), (X,), (V,))[1], expected, 1e-6)
    assert_allclose(tg.grad(slope)(X), expected, 1e-6)
    assert_allclose(tg.jacfwd(slope)(X), expected, 1e-6)


def test_a_nested_tangent_is_not_confused_with_the_outer_one(mode):
    def outer(x):
        return x * tg.jvp(lambda y: x + y, (x,), (1.0,))[1]

    assert mode(tg.jacfwd(outer))(3.0) == 1


def test_a_parameter_gets_its_gradient_through_a_tangent():
    scale = tg.tensor(0.9, requires_grad=True)
    tg.jvp(lambda x: long_loop(scale * x), (X,), (V,))[1].sum().backward()
    assert_allclose(scale.grad, by_differences(lambda s: tg.jacrev(long_loop)(s * X).sum(0) @ V * s, 0.9, 1), 1e-6)


def test_a_side_that_is_not_taken_makes_no_nan(mode):
    jacobian = mode(tg.jacfwd(lambda x: np.where(x > 0, np.sqrt(x), 0)))(np.array([0.0, 4.0]))
    assert jacobian.tolist() == [[0, 0], [0, 0.25]]


@pytest.mark.parametrize(
    "transform",
    [lambda f: lambda k: tg.jvp(f, (k,), (k,)), tg.laplacian, lambda f: tg.jit(tg.jacfwd(f))],
    ids=["jvp", "laplacian", "jit"],
)
def test_memory_does_not_grow_with_the_length_of_a_loop(transform):
    start = np.linspace(0, 1, 20_000)

    def peak(steps):
        def simulate(k):
            y = k * start
            for _ in range(steps):
                y = np.sin(k * y)
            return y

        derivative = transform(simulate)
        tracemalloc.start()
        try:
            derivative(1.0)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    short = peak(50)
    assert peak(250) < short + 20 * start.nbytes  # a tape would take 400 more arrays


j0 = tg.primitive(scipy.special.j0, lambda g, out, x: -g * scipy.special.j1(x))
running_total = tg.primitive(np.cumsum, lambda g, out, x: np.cumsum(g[::-1])[::-1])
backwards = tg.primitive(lambda x: x[::-1].copy(), lambda g, out, x: g[::-1])
times = tg.primitive(np.multiply, lambda g, out, a, b: g * np.conj(b), lambda g, out, a, b: g * np.conj(a))
integrals = tg.primitive(scipy.special.sici, lambda g, out, x: (g[0] * np.sin(x) + g[1] * np.cos(x)) / x)


@pytest.mark.parametrize(
    "function",
    [
        j0,
        running_total,
        backwards,
        lambda x: times(x[0], x),
        lambda x: times(x * (1 + 2j), x[::-1]),
        lambda x: integrals(x + 1)[0] * integrals(x + 2)[1],
    ],
    ids=["elementwise", "triangular", "permutation", "broadcast", "complex", "two results"],
)
def test_tangents_come_from_a_rule_on_plain_arrays(mode, function):
    expected = by_differences(lambda x: np.asarray(function(x)))
    assert_allclose(mode(lambda x, v: tg.jvp(function, (x,), (v,))[1])(X, V), expected, 1e-6)
    assert_allclose(mode(tg.jacfwd(function))(X) @ V, expected, 1e-6)


def test_an_elementwise_rule_on_plain_arrays_is_not_called_for_each_element():
    calls = []
    double = tg.primitive(lambda x: 2 * x, lambda g, out, x: calls.append(1) or 2 * g)
    assert (tg.jvp(double, (np.ones(100),), (np.ones(100),))[1] == 2).all()
    assert len(calls) <= 3


def test_a_rule_on_plain_arrays_has_no_second_derivative():
    for transform in (tg.laplacian, lambda f: tg.jacfwd(tg.jacfwd(f)), lambda f: tg.jacrev(tg.jacfwd(f))):
        with pytest.raises(RuntimeError, match=r"j0.*differentiable=True"):
            transform(j0)(X)


def test_an_element_that_never_moves_keeps_a_tangent_of_zero_through_a_long_loop():
    def function(x):
        y = np.concatenate([x**2, np.zeros(1)])
        for _ in range(300):
            y = np.sqrt(y)
        return y

    assert tg.jacfwd(function)(X)[-1].tolist() == [0, 0, 0]
