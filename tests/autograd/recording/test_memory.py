"""A small tensor does not keep a large one alive, unless it is a view of it."""

import gc
import operator
import tracemalloc

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import Tensor, nn
from tapegrad.backends.arrays.numpy_namespace import NUMPY

MEGABYTE = 2**20


def measure(function):
    """The bytes that a function's result holds, and the most that were in use on the way."""
    function()  # which may load and compile
    gc.collect()
    tracemalloc.start()
    try:
        result = function()
        _, peak = tracemalloc.get_traced_memory()  # first, since free-threaded Python takes memory to collect
        gc.collect()
        return result, tracemalloc.get_traced_memory()[0], peak
    finally:
        tracemalloc.stop()


def by_rows(u, t, kept):
    u[t + 1] = u[t] + 0.01 * np.sin(u[t])


def by_columns(u, t, kept):
    u[:, t + 1] = u[:, t] * np.cos(u[:, t])


def by_a_product(u, t, kept):
    u[t + 1, 1:] = u[t][1:] * (u[t] @ u[0])


def keeping_rows(u, t, kept):
    kept.append(u[t])
    u[t + 1] = kept[-1]
    u[t + 1] *= np.tanh(kept[-1])


def by_stored_indices(u, t, kept):
    if t == 0:
        by_stored_indices.order = np.zeros_like(u, int)
    by_stored_indices.order[t] = np.arange(200)[::-1]
    u[t + 1] = np.sin(u[t][by_stored_indices.order[t]])


@pytest.mark.parametrize("call", [operator.call, tg.checkpoint])
@pytest.mark.parametrize("advance", [by_rows, by_columns, by_a_product, keeping_rows, by_stored_indices])
def test_a_loop_that_fills_an_array_keeps_one_version_of_it(advance, call):
    def simulate(start):
        u, kept = np.zeros_like(start, shape=(200, 200)), []
        u[0] = u[:, 0] = start
        for t in range(199):
            advance(u, t, kept)
        return np.sum(u) + sum(np.sum(row) for row in kept)

    start = np.linspace(0.01, 0.1, 200)
    (value, slopes), _, peak = measure(lambda: tg.value_and_grad(lambda x: call(simulate, x))(start))
    assert peak < 6 * MEGABYTE  # a version for each step would take 61
    assert value == pytest.approx(simulate(start))
    assert slopes.sum() == pytest.approx(simulate(start + 1e-30j).imag / 1e-30)


def test_a_view_that_has_let_go_still_follows_its_base_and_gets_its_gradient():
    u = tg.ones((100, 100), requires_grad=True) * 1
    row = u[0]
    loss = (row * row).sum()
    u[0] = 5
    loss.backward()
    assert (row.grad[0], row[0]) == (2, 5)


def assigned(row):
    p = nn.Parameter(np.zeros(1000))
    p.data = row
    return p


def gradient_beside(row):
    x = tg.ones(3, requires_grad=True)
    (tg.concatenate([x, tg.ones(1_000_000)]) ** 2).sum().backward()
    return x.grad


@pytest.mark.parametrize(
    "take",
    [
        *(Tensor, nn.Parameter, Tensor.copy, Tensor.flatten, Tensor.detach, tg.array, tg.positive, assigned),
        *(lambda row: row.astype(float), lambda row: row.clip(), lambda row: tg.tile(row, 1), gradient_beside),
        *(lambda row: tg.full((2, 1000), row), lambda row: tg.roll(row, 0), lambda row: row[None].sum(())),
        lambda row: tg.sin(row.requires_grad_()),
    ],
)
def test_what_is_copied_from_a_row_lets_its_matrix_go(take):
    _, held, _ = measure(lambda: [take(tg.ones((1000, 1000))[0]) for _ in range(3)])
    assert held < MEGABYTE / 4


@pytest.mark.parametrize(
    "load",
    [
        lambda layer, w: layer.load_state_dict({"weight": w.T}),
        lambda layer, w: setattr(layer, "weight", nn.Parameter(2 * w.T / 2)),
        lambda layer, w: setattr(layer.weight, "data", w.T),
    ],
)
def test_jit_lays_a_transposed_weight_out_once(load):
    layer, w, x = nn.Linear(300, 900, bias=False), tg.randn(300, 900, dtype="float32"), tg.ones((1, 300))
    load(layer, w)
    predict = tg.jit(tg.no_grad()(lambda x: layer(x)))
    y, _, peak = measure(lambda: predict(x))
    assert peak < MEGABYTE / 10  # a copy would take 1
    np.testing.assert_allclose(y.numpy()[0], w.numpy().sum(0), atol=1e-3)


def test_the_backward_pass_of_a_loop_of_writes_does_not_copy_for_each(monkeypatch):
    x = Tensor(np.ones(50), requires_grad=True, device="cpu")
    y, setitem, reused = tg.sqrt(x), NUMPY.setitem, []
    for i in range(40):
        y[i] = 1.0
    monkeypatch.setattr(NUMPY, "setitem", lambda *args: reused.append(args[-1]) or setitem(*args))
    y.sum().backward()
    assert x.grad.tolist() == [0] * 40 + [0.5] * 10
    assert reused.count(False) == 2  # the first, of the gradient and of its mask


@pytest.mark.parametrize("function", [tg.linalg.eigvalsh, tg.linalg.svdvals, lambda a: tg.linalg.slogdet(a)[1]])
def test_a_checkpoint_drops_the_matrix_that_an_op_with_several_results_saved(function):
    a = Tensor(np.random.default_rng(0).normal(size=(100, 100)), requires_grad=True, device="cpu")
    plain, held_plainly, _ = measure(lambda: function(2 * a).sum())
    checkpointed, held, _ = measure(lambda: tg.checkpoint(lambda: function(2 * a).sum()))
    assert held < held_plainly - 0.9 * 8 * a.size
    np.testing.assert_allclose(*(tg.autograd.grad(y, a)[0].numpy() for y in (checkpointed, plain)))
