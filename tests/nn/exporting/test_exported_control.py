"""Loops, branches, checks and random numbers in an exported function, and what is refused."""

import random

import numpy as np
import pytest
from onnx_trips import STOPS, Exported, floats, trip

import tapegrad as tg
from tapegrad import nn


def rows(n):
    return floats(n, 3, dtype="float64")


def newton(x):
    y = abs(x) + 1
    while abs(y * y - abs(x)).max() > 1e-13:
        y = (y + abs(x) / y) / 2
    return y


def bounce(x):
    path = []
    for i in range(200):
        x = 0.9 * x + 0.01 * i
        if x.sum() > 3:
            x = -x
        path.append(x.mean())
    return x, tg.stack(path)


def filled(x):
    u = tg.zeros((50, *x.shape))
    u[0] = x
    for t in range(49):
        u[t + 1] = u[t] + 0.1 * tg.sin(u[t])
    return u


def stopping(x):
    for i in range(100):
        x = x * 1.1
        if abs(x).max() > 4 + i / 100:
            break
    return x, i


def over_rows(x):
    total = tg.zeros(3)
    for row in x:
        total = total * 0.5 + row
    return total


@pytest.mark.parametrize("function", [newton, bounce, filled, stopping, over_rows])
def test_loops_and_their_gradients_stay_loops(function):
    def first(x):
        result = function(x)
        return (result[0] if type(result) is tuple else result).sin().sum()

    assert "Loop" in trip(function, rows).ops
    trip(tg.grad(first), rows)


def test_a_loop_of_no_passes_and_its_gradient():
    def halved(x):
        while x.sum() > 100:
            x = x * x / 1000
        return x.sum()

    Exported(tg.value_and_grad(halved), rows(2)).check(rows(3)).check(np.full((2, 3), 300.0))


def test_a_branch_goes_both_ways():
    def function(x):
        return tg.exp(x) if x.sum() > 0 else x

    exported = Exported(function, rows(2))
    assert "If" in exported.check(np.ones((3, 3))).check(-np.ones((1, 3))).ops


def test_an_error_of_the_model_stops_the_runtime():
    def function(x):
        for _ in range(100):
            x = x * 1.01
            if x.max() > 100:
                raise ValueError("too large")
        assert x.min() > -100
        return x

    exported = trip(function, rows)
    for number in (50.0, -50.0):
        with pytest.raises(STOPS, match=r"raises an error here \(test_exported_control.py, line"):
            exported(np.full((2, 3), number))


def test_a_singular_matrix_stops_the_runtime():
    with pytest.raises(STOPS, match="singular"):
        Exported(tg.linalg.inv, np.eye(2)[None])(np.ones((1, 2, 2)))


def test_random_numbers_are_drawn_anew_by_each_run():
    state = tg.get_rng_state()
    exported = Exported(lambda x: (x + tg.randn_like(x), tg.rand_like(x), tg.randperm(5)), rows(2))
    assert tg.get_rng_state() == state
    (normal, uniform, order), (again, _, _) = exported(np.zeros((4000, 3))), exported(np.zeros((4000, 3)))
    assert abs(normal.mean()) < 0.06 and abs(normal.std() - 1) < 0.06 and abs(uniform.mean() - 0.5) < 0.02
    assert sorted(order) == [0, 1, 2, 3, 4] and not (normal == again).any()


def drawn_in_a_loop(x):
    for _ in range(100):
        x = x + np.random.randn()
    return x


@pytest.mark.parametrize(
    "function", [lambda x: x + np.random.randn(3), lambda x: x if random.random() < 0.5 else -x, drawn_in_a_loop]
)
def test_pythons_random_numbers_are_refused_and_not_drawn(function):
    before = np.random.get_state()[2], random.getstate()
    with pytest.raises(tg.TraceError, match=r"`rand\w+` cannot be exported.*test_exported_control.py, line"):
        Exported(function, rows(2))
    assert (np.random.get_state()[2], random.getstate()) == before


def spectrum(x):
    for _ in range(100):
        x = x + tg.linalg.eigvalsh(x[:, :, None] * x[:, None])
    return x


def bessel(x):
    return x + tg.scipy.special.j0(x)


def sine(x):
    return np.sin(x)


def own(x):
    return tg.primitive(sine, lambda g, out, x: g * np.cos(x))(x)


@pytest.mark.parametrize(("function", "name", "line"), [(spectrum, "eigvalsh", 2), (bessel, "j0", 1), (own, "sine", 1)])
def test_an_op_that_onnx_lacks_is_named_with_its_line(function, name, line):
    line += function.__code__.co_firstlineno
    with pytest.raises(tg.TraceError, match=rf"`{name}` cannot be exported.*test_exported_control.py, line {line}\)"):
        Exported(function, rows(2))


def test_such_an_op_does_no_harm_if_nothing_needs_it():
    trip(lambda x: (bessel(x), x + 1)[1], rows)


def test_a_shape_that_depends_on_values_is_refused():
    def function(x):
        return x if x.sum() > 0 else x[:, :2]

    line = function.__code__.co_firstlineno + 1
    with pytest.raises(tg.TraceError, match=rf"Python needs the value of a tensor.*line {line}\)"):
        Exported(function, rows(2))


def test_an_opset_that_is_too_old_is_named():
    with pytest.raises(tg.TraceError, match=r"`bitwise_and`.*opset_version=18"):
        Exported(lambda x: x & 3, np.arange(3), opset_version=13)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_row_that_is_all_masked_gives_zeros(dtype):
    x = np.array([[-np.inf, -np.inf], [0, -np.inf], [np.nan, 1]], dtype)
    Exported(lambda x: (x.softmax(-1), nn.functional.log_softmax(x, -1)[:2]), x, dynamic_axes={}).check(x)
