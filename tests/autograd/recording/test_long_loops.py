"""Ten times as many views or writes take ten times the work, which these tests count."""

import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tapegrad as tg
from tapegrad import Tensor

ROWS, WIDTH, WRITES = 400, 60, 20


def calls_in(function):
    events = []
    sys.setprofile(lambda frame, event, argument: event == "call" and events.append(None))
    try:
        function()
    finally:
        sys.setprofile(None)
    return len(events)


def large_arrays_in(function):
    """How often it takes the memory for `ROWS` by `WIDTH` floats."""
    count = before = 0

    def look(*unused):
        nonlocal count, before
        now, peak = tracemalloc.get_traced_memory()
        count, before = count + (peak - before >= 7 * ROWS * WIDTH), now
        tracemalloc.reset_peak()

    tracemalloc.start()
    sys.setprofile(look)
    try:
        function()
    finally:
        sys.setprofile(None)
        tracemalloc.stop()
    return count


def transposed_and_written(y):
    y = y.T
    y[0, 0] += 1
    return y


def shortened_and_scaled(y):
    y = y[1:]
    y *= 1.01
    return y


@pytest.mark.parametrize("link", [lambda y: y.T[None].reshape(y.T.shape), transposed_and_written, shortened_and_scaled])
def test_a_chain_of_views_takes_work_in_proportion_to_its_length(link):
    def total(x, length):
        y = whole = x * 1
        for _ in range(length):
            y = link(y)
        return np.sum(whole**2) + np.sum(y)

    x = np.linspace(0, 1, 300).reshape(100, 3)
    short, long = (calls_in(lambda n=n: tg.grad(total)(x, n)) for n in (20, 80))
    assert long < 4.5 * short
    value, slopes = tg.value_and_grad(total)(x, 30)
    assert (value, slopes.sum()) == pytest.approx((total(x, 30), total(x + 1e-30j, 30).imag / 1e-30))


def test_a_view_that_is_held_gets_its_gradient_from_the_end_of_a_long_chain():
    y = middle = (tg.ones((2, 3), requires_grad=True) * 1).T.T
    for _ in range(10):
        y = transposed_and_written(y)
    (3 * y).sum().backward()
    assert middle.grad.tolist() == [[3] * 3] * 2


def blank(x, *shape):
    return np.zeros_like(x, shape=shape)


def by_rows(x):
    u = blank(x, ROWS, WIDTH)
    for t in range(WRITES):
        u[t + 1] = u[t] + np.sin(u[t] + x)
    return u


def by_adding(x):
    u = blank(x, ROWS, WIDTH)
    for t in range(WRITES):
        u[t] += x * t
        np.add.at(u, t + 1, x)
    return u


def at_computed_places(x):
    u = blank(x, ROWS, WIDTH)
    for t in range(WRITES):
        u[t + 1, np.argmax(x.real)] = u[t, np.argmax(x.real)] + x[t]
    return u


def through_views(x):
    u = blank(x, ROWS * WIDTH)
    inside = u.reshape(WIDTH, ROWS).T[1:-1]
    for t in range(WRITES):
        inside[t] = x * t
    return u


def second_slopes(f, x):
    x = Tensor(x, requires_grad=True)
    tg.autograd.grad(f(x), x, create_graph=True)[0].sum().backward()
    return x.grad.numpy()


def slopes_in_a_batch(f, x):
    return tg.vmap(tg.grad(f))(np.stack([x[::-1], x]))[1]


@pytest.mark.parametrize("transform", [second_slopes, slopes_in_a_batch])
@pytest.mark.parametrize("fill", [by_rows, by_adding, at_computed_places, through_views])
def test_a_loop_of_writes_does_not_copy_the_array_for_each(fill, transform):
    def total(x):
        return np.sum(fill(x) ** 2)

    if tg.zeros(()).device != "cpu":
        pytest.skip("it counts the memory of NumPy's arrays")
    x = np.linspace(0.1, 0.9, WIDTH)
    found = transform(total, x)
    assert large_arrays_in(lambda: transform(total, x)) < WRITES
    if transform is second_slopes:
        assert_allclose(found, (tg.grad(total)(x + 1e-6) - tg.grad(total)(x - 1e-6)) / 2e-6, 1e-5, 1e-5)
    else:
        assert found @ x == pytest.approx(total(x + 1e-30j * x).imag / 1e-30)


LINKS = [
    lambda y: y.T,
    lambda y: np.moveaxis(y, 0, -1),
    lambda y: y[::-1],
    lambda y: y[..., 1:] if y.shape[-1] > 1 else y,
    lambda y: y[None] if y.ndim < 5 else y[-1],
    lambda y: y.reshape(-1),
    lambda y: y.reshape(2, -1) if y.size % 2 == 0 else y,
    lambda y: y.reshape(-1, 1, 3) if y.size % 3 == 0 else y,
]
PLACES = [np.s_[-1], np.s_[..., 0], np.s_[:2, ...], np.s_[None, ..., ::-9], np.s_[1:1], np.s_[..., 7:0:-3]]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from(LINKS), st.sampled_from(PLACES)), min_size=6, max_size=14))
def test_writes_through_long_chains_of_large_views_match_numpy(program):
    def total(x):
        y = whole = x * 1
        for number, (link, place) in enumerate(program):
            y = link(y)
            y[place] = y[place] * 0.5 + x[0, 0, number]
        return np.sum(whole * weights) + np.sum(y**2)

    x, weights, direction = np.random.default_rng(0).normal(size=(3, 18, 20, 24))
    value, slopes = tg.value_and_grad(total)(x)
    assert value == pytest.approx(total(x))
    assert np.sum(slopes * direction) == pytest.approx(total(x + 1e-30j * direction).imag / 1e-30)


def test_a_write_to_part_of_a_large_parameters_data_is_not_recorded_and_may_fail():
    weight = tg.nn.Parameter(np.zeros((100, 100)))
    data = weight.data
    data[3] = weight[0] + 1
    with pytest.raises(ValueError, match=r"the place has shape \(100,\)"):
        data[4] = np.ones(7)
    with pytest.raises(IndexError, match="100"):
        data[100] = 1
    assert weight.is_leaf
    assert weight.sum() == data.sum() == 100
