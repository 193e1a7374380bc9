"""Writes, views and snapshots."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tapegrad as tg
from tapegrad import Tensor

# Each step works on arrays and tensors alike. Those that return something add it to the pool.
VIEWS = [
    lambda x: x[1:],
    lambda x: x[::-1],
    lambda x: x[..., ::2],
    lambda x: x[..., :2],
    lambda x: x[-1] if x.ndim > 1 and len(x) else x[None],
    lambda x: x.T,
    lambda x: x.reshape(-1),
    lambda x: x.reshape(2, -1) if x.size and x.size % 2 == 0 else x[...],
    lambda x: x.ravel(),
    lambda x: x.flatten(),
    lambda x: x.copy(),
]


def _fill(x, value):
    x[...] = value


def _add(x, value):
    x += value


def _scale_tail(x, value):
    x[1:] *= value


def _shift(x, value):
    x[1:] = x[:-1]


def _assign_by_list(x, value):
    x[[0, -1][: len(x)]] = value


def _assign_through_slices(x, value):
    x[:1][..., -1:] = value


STEPS = [*VIEWS, *[_fill, _add, _scale_tail, _shift, _assign_by_list, _assign_through_slices] * 2]
programs = st.lists(st.tuples(st.sampled_from(STEPS), st.integers(1, 6)), min_size=4, max_size=14)
START = np.linspace(0.5, 2, 12).reshape(3, 4)


def run(program, x, value):
    pool = [x * 1]
    for number, (step, back) in enumerate(program):
        target = pool[-min(back, len(pool))]
        if step in VIEWS:
            pool.append(step(target))
        else:
            step(target, value + number / 10)
    return pool


def score(pool):
    return sum((x * x).sum() * (place + 1) for place, x in enumerate(pool))


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(programs)
def test_random_views_and_writes_match_numpy(program):
    for actual, expected in zip(run(program, Tensor(START), 0.3), run(program, START, 0.3), strict=True):
        assert_array_equal(actual.numpy(), expected, strict=True)


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(programs)
def test_gradients_through_random_views_and_writes(program):
    slopes = tg.grad(lambda x, value: score(run(program, x, value)), (0, 1))(START, 0.3)
    direction, h = np.cos(np.arange(12)).reshape(3, 4), 1e-20
    exact = score(run(program, START + h * 1j * direction, 0.3 + h * 1j)).imag / h  # the complex-step derivative
    assert (slopes[0] * direction).sum() + slopes[1] == pytest.approx(exact, 1e-9)


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(programs)
def test_second_derivatives_through_random_views_and_writes(program):
    slope = tg.grad(lambda value: score(run(program, (value * START).sin(), value.exp())))
    assert tg.grad(slope)(0.3) == pytest.approx((slope(0.3 + 1e-5) - slope(0.3 - 1e-5)) / 2e-5, 1e-6, 1e-5)


@settings(max_examples=20, derandomize=True, database=None, deadline=None)
@given(programs)
def test_random_views_and_writes_under_jit(program):
    function = tg.value_and_grad(lambda x, value: score(run(program, x, value)), (0, 1))
    (value, slopes), (expected, expected_slopes) = tg.jit(function)(START, 0.3), function(START, 0.3)
    for actual, wanted in zip((value, *slopes), (expected, *expected_slopes)):
        assert_allclose(actual, wanted, 1e-10)


def test_long_chain_of_views_follows_its_base():
    x = tg.arange(3000.0, requires_grad=True)
    tail = x
    for _ in range(2998):
        tail = tail[1:]
    x.data[-1] = -1
    assert tail.reshape(2, 1).tolist() == [[2998], [-1]]
    tail.sum().backward()
    assert x.grad[-3:].tolist() == [0, 1, 1]


def test_snapshots_do_not_follow_writes(mode):
    source = np.ones(3)
    x = Tensor(source)
    snapshots = [x.detach(), x.numpy(), np.asarray(x), x.copy(), tg.array(x), Tensor(x), x[[0, 1, 2]], +x]
    mode(lambda x: x.__setitem__(0, 5))(x)
    assert x.tolist() == [5, 1, 1]
    assert [snapshot.tolist() for snapshot in [source, *snapshots]] == [[1, 1, 1]] * 9


def test_writes_to_sources_and_snapshots_do_not_reach_the_tensor():
    source = np.ones(3)
    made = [Tensor(source), tg.asarray(source), tg.reshape(source, 3), tg.copy(source), tg.astype(source, "float64")]
    source[0] = 5
    for x in made:
        x.numpy()[1] = 5
        x.detach()[2] = 5
        assert x.tolist() == [1, 1, 1]


def test_unshared_buffer_is_reused():
    x = tg.zeros((4, 4))
    before = x._data.ctypes.data
    for i in range(4):
        x[i, 0] = 1
        x[i][1] = 2
        x[i, 2:] += 3
        assert x._data.ctypes.data == before
    assert x.tolist() == [[1, 2, 3, 3]] * 4


def test_uncopied_source_is_never_written_to():
    source = np.zeros(2)
    x = Tensor(source, copy=False)
    x[0] = 1
    assert (source.tolist(), x.tolist()) == ([0, 0], [1, 0])


def test_filling_cells_is_differentiable(mode):
    def function(w):
        x = tg.zeros(3)
        x[0] = w[:1]
        x[1:] += w * w
        x[x > 5] = w[0]
        return (x * [1, 10, 100]).sum()

    assert mode(tg.grad(function))(np.array([2.0, 3.0])).tolist() == [141, 0]


def test_micrograd_style_update(mode):
    parameters = [Tensor(3.0, requires_grad=True), Tensor([3.0], dtype="float32", requires_grad=True)]

    @mode
    def step():
        for p in parameters:
            (p * p).backward()
            p.data += -0.25 * p.grad
            p.grad = 0

    step()
    step()
    assert [(p.item(), p.grad.item(), p.dtype) for p in parameters] == [(0.75, 0, "float64"), (0.75, 0, "float32")]


def test_assigning_data_keeps_a_parameters_dtype():
    p = tg.ones(2, dtype="float32", requires_grad=True)
    p.data = p.data - np.ones(2)
    assert (p.tolist(), p.dtype, p.requires_grad, p.data.requires_grad) == ([0, 0], "float32", True, False)
    p.data = 3
    assert (p.tolist(), p.dtype) == ([3, 3], "float32")


@pytest.mark.parametrize("write", [_fill, _add, _scale_tail, _assign_through_slices, Tensor.fill_])
def test_leaf_cannot_be_written_while_recording(write):
    p = tg.ones(3, requires_grad=True)
    with pytest.raises(RuntimeError, match="no_grad"):
        write(p, 2)
    assert p.tolist() == [1, 1, 1]


def test_reshaped_tensor_can_be_a_leaf(mode):
    w = tg.arange(4.0).reshape(2, 2).requires_grad_()

    @mode
    def step():
        w.grad = None
        (w[1] ** 2).sum().backward()
        with tg.no_grad():
            w[...] -= 0.25 * w.grad

    step()
    step()
    assert w.tolist() == [[0, 1], [0.5, 0.75]]


def test_recorded_write_through_an_unrecorded_view_is_refused():
    hidden = tg.ones(3, requires_grad=True) * 2
    with tg.no_grad():
        front = hidden[:2]
    with pytest.raises(RuntimeError, match="made under no_grad"):
        front[0] = 0
    assert hidden.tolist() == [2, 2, 2]


def test_recorded_value_does_not_fit_in_an_integer_tensor():
    x, w = Tensor([0, 0]), Tensor(1.5, requires_grad=True)
    with pytest.raises(TypeError, match=r"int64.*gradient"):
        x[0] = w
    x[0] = w.detach()
    assert x.tolist() == [1, 0]


def test_broadcast_view_is_read_only():
    with pytest.raises(ValueError, match="read-only"):
        tg.broadcast_to(tg.ones(2), (2, 2))[0][0] = 5


def test_failed_write_changes_nothing():
    x = tg.zeros((2, 2))
    with pytest.raises(IndexError):
        x[0][[0, 7]] = 1
    with pytest.raises(IndexError):
        x[[0, 7]] = 1
    assert not x.any()


def test_a_view_that_jit_returns_refuses_a_write_that_would_miss_its_base():
    cache = tg.zeros((3, 2))
    row, backwards, own = tg.jit(lambda x: (cache[1], x[::-1], (2 * x)[1:]))(Tensor([1.0, 2.0]))
    for snapshot in (row, backwards):
        with pytest.raises(RuntimeError, match="view that jit returned"):
            snapshot[0] = 7
    own[0] = 7
    assert own.tolist() == [7]
