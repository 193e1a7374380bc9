"""A scalar never changes and an array with no axes does, as in NumPy. So a transform keeps a function's value."""

import contextlib
import copy
import pickle
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tapegrad as tg
from tapegrad import Tensor, nn


def test_time_stepping_keeps_each_step(mode):
    def total(k):
        y, ys = 1.0, []
        for _ in range(4):
            y -= 0.1 * k * y
            ys.append(y)
        return sum(ys)

    assert_allclose(mode(tg.value_and_grad(total))(2.0), (2.3616, -0.6568))
    assert_allclose(mode(tg.vmap(total))(np.array([2.0, 0.0])), [2.3616, 4])


def test_newtons_method_runs_to_its_tolerance():
    def root(a):
        x = a
        while True:
            old = x
            x -= (x * x - a) / (2 * x)
            if abs(x - old) < 1e-12:
                return x

    assert_allclose(tg.value_and_grad(root)(2.0), (2**0.5, 0.5 / 2**0.5))


def changes_in_place(x):
    alias = x
    with tg.no_grad():
        alias += 1
    return alias is x


ARRAYS = {
    "Tensor": lambda: Tensor(1.0),
    "Parameter": lambda: nn.Parameter(1.0),
    "zeros": lambda: tg.zeros(()),
    "rand": lambda: tg.rand(()),
    "full": lambda: tg.full((), Tensor(1.0, requires_grad=True)),
    "array": lambda: tg.array(tg.ones(2).sum()),
    "leaf": lambda: (0.1 * tg.randn(())).requires_grad_(),
    "copy": lambda: Tensor(1.0).copy(),
    "astype": lambda: Tensor(1).astype("float32"),
    "detach": lambda: Tensor(1.0).detach(),
    "pickle": lambda: pickle.loads(pickle.dumps(Tensor(1.0))),
    "view": lambda: tg.ones(2)[0, ...],
    "data": lambda: tg.ones(2).sum().data,
}
SCALARS = {
    "op": lambda: Tensor(1.0) * 2,
    "plus": lambda: +Tensor(1.0),
    "sum": lambda: tg.ones(2).sum(),
    "element": lambda: tg.ones(2)[0],
    "count": lambda: tg.ones(2).argmax(),
    "copy": lambda: tg.ones(2).sum().copy(),
    "detach": lambda: (nn.Parameter(1.0) * 2).detach(),
    "reshape": lambda: tg.ones(2).sum().reshape(()),
    "deepcopy": lambda: copy.deepcopy(tg.ones(2).sum()),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_what_the_user_made_changes_in_place(name):
    assert changes_in_place(ARRAYS[name]())


@pytest.mark.parametrize("name", SCALARS)
def test_a_result_does_not(name):
    assert not changes_in_place(SCALARS[name]())


def test_jit_tells_the_two_apart_in_arguments_and_results(mode):
    @mode
    def advance(t):
        t += 1
        return t * 1, tg.zeros(())

    array, scalar = Tensor(1.0), Tensor(1.0) * 1
    for t in (array, scalar, array, scalar):
        assert [changes_in_place(x) for x in advance(t)] == [False, True]
    assert (array.item(), scalar.item()) == (3, 1)


def test_a_scalar_grows_and_widens_as_numpys_does():
    count = (tg.ones(3) > 0).sum()
    count /= 2
    count += np.arange(2)
    assert count.tolist() == [1.5, 2.5]


def test_gradients_and_buffers_change_in_place():
    def double(gradient):
        gradient *= 2

    w, model = Tensor(1.0, requires_grad=True), nn.Module()
    w.register_hook(double)
    (3 * w).backward()
    model.register_buffer("total", tg.ones(2).sum())
    assert changes_in_place(w.grad)
    assert changes_in_place(model.total)
    assert w.grad.item() == 7


def test_out_writes_even_to_a_scalar():
    total = tg.ones(2).sum()
    np.add(total, 1, out=total)
    total[total > 0] = 7
    assert total.item() == 7


def test_a_row_that_argmax_picks_is_a_view(mode):
    def eliminate(a):
        a = a * 1
        pivot = np.argmax(abs(a[:, 0]))
        row = a[pivot]
        row /= row[0]
        a[pivot].reshape(1, -1)[0, 0] = 5
        return np.sum(a * a)

    a = np.array([[1.0, 2], [4, 8]])
    value, slopes = mode(tg.value_and_grad(eliminate))(a)
    assert value == eliminate(a) == 34
    assert_allclose(slopes, [[2, 4], [-2, 1]])
    assert_allclose(mode(tg.vmap(eliminate))(np.stack([a, a[::-1]])), [34, 34])


# Random programs. In each line, a and b are any earlier values, and one that assigns to c adds a value.

LINES = [
    *["c = a", "c = a", "c = +a", "c = a * b", "c = np.sin(a) + b", "c = 1.5; c += a"],
    *["c = a.copy()", "c = a.astype(float)"],
    *["c = np.sum(a)", "c = np.mean(a, axis=0)", "c = np.max(a)", "c = np.dot(a, b)", "c = np.tensordot(a, b, 1)"],
    *["c = a[0]", "c = a[-1, 1]", "c = a[0, ...]", "c = a[...]", "c = a[()]", "c = a[::-1]", "c = a[[1, 0]]"],
    *["c = a[np.argmax(b) % 2]", "c = np.take(np.atleast_1d(a), np.argmin(b) % 2, 0)"],
    *["c, _ = a", "c = a[None]", "c = np.reshape(a, 1)"],
    *["c = np.squeeze(a)", "c = np.atleast_1d(a)", "c = np.copy(a)", "c = np.zeros_like(a)", "c = np.clip(a, 0, 1)"],
    *["c = np.where(a > 0.7, a, b)", "c = np.full_like(a, np.sum(b))", "c = np.stack([a, b])", "c = np.maximum(a, b)"],
    *["a += b", "a -= 0.3 * b", "a *= b", "a /= 2 + b * b", "a **= 2", "a %= 7.3", "a += 1", "a -= a"] * 2,
    *["c = a; a += b", "c = a; c *= b", "a[0] += b", "a[...] = b", "a[1:] *= b", "a[0][1] -= b"] * 2,
    *["a[0], a[1] = a[1], a[0]", "for each in a: each *= b"],
]
lines = st.tuples(st.sampled_from(LINES), st.integers(1, 8), st.integers(1, 8))
programs = st.lists(lines, min_size=5, max_size=25)
START = (0.8, np.float64(0.6), np.array(0.9), np.array([0.5, 1.2]), np.array([[0.3, 1.1], [0.75, 0.4]]))


def as_function(lines, count):
    """A function of the first five of `count` values, whose result depends on how all of them end."""
    body = ["v3, v4 = v3.copy(), v4.copy()", "v2 = np.copy(v2)", *lines]
    result = " + ".join(f"{i + 1} * np.sum(np.sin(v{i}))" for i in range(count))
    names = {"np": np}
    exec("\n    ".join(["def function(v0, v1, v2, v3, v4):", *body, f"return {result}"]), names)
    return names["function"]


def valid_part(program):
    """A function of the lines that NumPy can run."""
    kept, count = [], len(START)
    for line, first, second in program:
        places = {"a": -first % count, "b": -second % count, "c": count}
        text = re.sub(r"\b[abc]\b", lambda name, places=places: f"v{places[name[0]]}", line)
        new_count = count + line.startswith("c")
        errors = (ArithmeticError, AttributeError, IndexError, TypeError, ValueError)
        with contextlib.suppress(*errors), np.errstate(all="raise"):
            as_function([*kept, text], new_count)(*START)
            kept, count = [*kept, text], new_count
    return as_function(kept, count)


def check(program, wrap):
    function = valid_part(program)
    value, slopes = wrap(tg.value_and_grad(function, range(len(START))))(*START)
    assert value == pytest.approx(function(*START), rel=1e-9)
    return function, slopes


@settings(max_examples=400, derandomize=True, database=None, deadline=None)
@given(programs)
def test_value_and_grad_gives_the_value_of_a_random_numpy_program(program):
    check(program, lambda function: function)


@settings(max_examples=25, derandomize=True, database=None, deadline=None)
@given(programs)
def test_so_it_does_under_jit_with_the_same_gradient(program):
    function, slopes = check(program, tg.jit)
    for actual, expected in zip(slopes, tg.grad(function, range(len(START)))(*START), strict=True):
        assert_allclose(actual, expected, rtol=1e-7, atol=1e-9)
