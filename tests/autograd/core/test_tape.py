"""The tape: faults that other engines have had, and what `backward` promises."""

import asyncio
import gc
import threading
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tapegrad as tg
from tapegrad import Tensor, nn, optim
from tapegrad.backends.arrays.numpy_namespace import NUMPY


@pytest.fixture(params=[(), (2,)], ids=["scalar", "array"])
def variable(request):
    """Makes a leaf full of one value. Scalars and arrays take different paths through the tape."""
    return lambda value: tg.full(request.param, float(value), requires_grad=True)


@pytest.fixture
def without_gc():
    gc.disable()
    yield
    gc.enable()


def assert_all(tensor, value):
    assert_allclose(tensor.numpy(), value)


def test_reused_value_waits_for_all_its_branches(mode, variable):
    @mode
    def run(x):
        h = 3 * x
        (h * h + h).sum().backward()

    run(x := variable(2))
    assert_all(x.grad, 39)


def test_second_backward_does_not_compound(mode, variable):
    @mode
    def run(x):
        y = ((2 * x) * 5).sum()
        y.backward()
        y.backward()

    run(x := variable(1))
    assert_all(x.grad, 20)


def test_two_losses_share_a_trunk(mode, variable):
    @mode
    def run(x):
        h = 2 * x
        (3 * h).sum().backward()
        (4 * h).sum().backward()

    run(x := variable(1))
    assert_all(x.grad, 14)


def test_refilled_buffer(mode, variable):
    w, buffer, total = variable(1), np.zeros(2), 0
    term = mode(lambda array: (w * array).mean())
    for value in (1, 2, 6):
        buffer[:] = value
        total = total + term(buffer)
    total.backward()
    assert_all(w.grad.sum(), 9)


def test_refilled_index():
    x, index = Tensor([1.0, 2.0, 3.0], requires_grad=True), np.array([0, 0])
    picked = x[index]
    index[:] = 2
    picked.sum().backward()
    assert x.grad.tolist() == [2, 0, 0]


def test_write_between_forward_and_backward(mode, variable):
    @mode
    def run(x):
        y = x**3
        x.data[...] = 10
        y.sum().backward()

    run(x := variable(2))
    assert_all(x.grad, 12)
    assert_all(x, 10)


def test_step_between_forward_and_backward(mode, variable):
    w = variable(2)
    optimizer = optim.SGD([w], lr=1)

    @mode
    def run():
        y = w**2
        w.grad = 1
        optimizer.step()
        w.grad = None
        y.sum().backward()

    run()
    assert_all(w, 1)
    assert_all(w.grad, 4)


def test_handwritten_update_changes_the_parameters(mode, variable):
    parameters = [variable(3), variable(5)]

    @mode
    def run():
        with tg.no_grad():
            for p in parameters:
                p -= 1

    run()
    run()
    assert_all(tg.stack(parameters).T, np.broadcast_to([1, 3], (*parameters[0].shape, 2)))
    assert all(p.requires_grad and p.is_leaf for p in parameters)


def test_saved_element_does_not_follow_its_array(mode):
    @mode
    def run(t):
        old = t[0]
        t[0] = old + 0.5
        return old

    t = Tensor([1.0, 2.0])
    assert run(t).item() == 1
    assert t.tolist() == [1.5, 2]


def test_transform_of_plain_data_stays_on_the_tape(mode):
    model = nn.Linear(2, 1)

    @mode
    def run(points):
        slopes = tg.grad(lambda x: model(x).sum())(points)
        (slopes**2).sum().backward()

    run(np.ones((3, 2)))
    assert_allclose(model.weight.grad.numpy(), 6 * model.weight.numpy(), 1e-6)


def test_gradients_do_not_share_memory(mode, variable):
    @mode
    def run(a, b):
        (a + b).backward(tg.ones_like(a))
        a.grad *= 3
        a.grad[...] += 1

    run(a := variable(1), b := variable(1))
    assert_all(a.grad, 4)
    assert_all(b.grad, 1)


@pytest.mark.parametrize(("shape", "depth"), [((), 1_000_000), ((1,), 50_000)])
def test_deep_chain(shape, depth, without_gc):
    x = y = tg.zeros(shape, requires_grad=True)
    for _ in range(depth):
        y = y + 1
    y.backward()
    del y
    assert x.grad.item() == 1


def _loss_and_saved_array(x):
    hidden = x.tanh()
    return (hidden * hidden).sum(), weakref.ref(hidden._data)


def test_dropping_the_loss_frees_saved_arrays(without_gc):
    loss, saved = _loss_and_saved_array(tg.ones(3, requires_grad=True))
    assert saved() is not None
    del loss
    assert saved() is None


def test_running_total_keeps_no_saved_arrays(without_gc):
    x, total = tg.ones(3, requires_grad=True), 0
    for _ in range(3):
        loss, saved = _loss_and_saved_array(x)
        loss.backward()
        total += loss
        assert saved() is None
    assert total.item() == pytest.approx(9 * np.tanh(1) ** 2)


def test_array_that_no_rule_reads_is_not_kept(without_gc):
    hidden = tg.ones(3, requires_grad=True) * 2
    loss, array = (hidden + 1).sum(), weakref.ref(hidden._data)
    del hidden
    assert array() is None
    assert loss.requires_grad


def test_create_graph_does_not_tie_a_parameter_to_its_gradient(variable, without_gc):
    w = variable(2)
    (w**3).exp().sum().backward(create_graph=True)
    assert w.grad.requires_grad
    alive = [weakref.ref(w), weakref.ref(w.grad)]
    del w
    assert [ref() for ref in alive] == [None, None]


def test_inner_derivative_does_not_see_the_outer_variable(mode):
    assert mode(tg.grad(lambda x: tg.grad(lambda y: x * y * y)(x)))(3.0) == 12


def test_derivative_of_a_constant_derivative_is_zero(mode, variable):
    @mode
    def derivatives(x):
        (first,) = tg.autograd.grad((5 * x).sum(), x, create_graph=True)
        (second,) = tg.autograd.grad(first.sum(), x, create_graph=True)
        return first, second, *tg.autograd.grad(second.sum(), x)

    for derivative, expected in zip(derivatives(variable(3)), (5, 0, 0), strict=True):
        assert_all(derivative, expected)
    assert mode(tg.grad(tg.grad(lambda x: 5 * x)))(3.0) == 0


# Modes


def _records():
    return (Tensor(1.0, requires_grad=True) * 2).requires_grad


def test_no_grad_holds_for_one_thread():
    entered, finished, seen = threading.Event(), threading.Event(), []

    def wait_inside():
        with tg.no_grad():
            entered.set()
            finished.wait(10)
            seen.append(_records())

    thread = threading.Thread(target=wait_inside)
    thread.start()
    entered.wait(10)
    seen.append(_records())
    finished.set()
    thread.join()
    assert seen == [True, False]


def test_no_grad_holds_for_one_task():
    async def inside():
        with tg.no_grad():
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            return _records()

    async def outside():
        await asyncio.sleep(0)
        return _records()

    async def both():
        return await asyncio.gather(inside(), outside())

    assert asyncio.run(both()) == [False, True]


def test_modes_nest_decorate_and_end_on_an_exception():
    shared = tg.no_grad()
    with pytest.raises(KeyError), shared, shared:
        assert tg.enable_grad()(_records)()
        assert not _records()
        raise KeyError
    assert _records()
    assert not tg.no_grad(_records)()


def test_no_grad_refuses_to_decorate_a_generator():
    with pytest.raises(TypeError, match="with no_grad"):
        tg.no_grad()(lambda: (yield))


# Gradients are easy to see


def test_intermediates_get_gradients(mode, variable):
    @mode
    def run(x):
        h = 3 * x
        row = h[...]
        loss = (row * row).sum()
        loss.backward()
        return h.grad, row.grad, loss.grad

    for gradient, expected in zip(run(variable(2)), (12, 12, 1), strict=True):
        assert_all(gradient, expected)


def test_leaves_accumulate_until_cleared(mode, variable):
    x = variable(3)
    run = mode(lambda: (x * x).sum().backward())
    assert x.grad is None
    run()
    kept = x.grad
    run()
    assert_all(x.grad, 12)
    assert_all(kept, 6)
    for start, expected in ((None, 6), (0, 6), (np.ones(x.shape, "float32"), 7)):
        x.grad = start
        run()
        assert_all(x.grad, expected)
        assert x.grad.dtype == "float64"


def test_leaf_frozen_and_thawed_since_the_forward_pass_gets_its_gradient(mode, variable):
    @mode
    def run(w):
        first = w * w
        second = w.requires_grad_(False) * 10
        w.requires_grad_()
        (first + second).sum().backward()

    run(w := variable(3))
    assert_all(w.grad, 6)


def test_released_graph_raises_and_changes_no_leaf():
    x, other = tg.ones(2, requires_grad=True), tg.ones(2, requires_grad=True)
    hidden = x.exp()
    hidden.sum().backward()
    with pytest.raises(RuntimeError, match=r"exp.*retain_graph=True"):
        (hidden + other).sum().backward()
    assert_all(x.grad, np.e)
    assert other.grad is None


def test_retained_graph_can_be_walked_again(mode, variable):
    @mode
    def run(x):
        loss = (x * x).sum()
        loss.backward(retain_graph=True)
        loss.backward()

    run(x := variable(3))
    assert_all(x.grad, 12)


def test_stack_built_before_the_loop_can_be_walked_again():
    a, b = Tensor(1.0, requires_grad=True), Tensor(2.0, requires_grad=True)
    both = tg.stack([a, b])
    for _ in range(3):
        (both * [1, 10]).sum().backward()
    assert (a.grad.item(), b.grad.item()) == (3, 30)


def test_stack_of_many_tensors_takes_linear_memory():
    x, count = tg.ones(2, requires_grad=True), 30_000
    tracemalloc.start()
    stacked = tg.stack([x] * count)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1200 * count
    stacked.sum().backward()
    assert_all(x.grad, count)


def test_backward_with_weights_copies_and_casts_them():
    x, weights = tg.ones(2, dtype="float32", requires_grad=True), np.array([1.0, 2.0])
    x.backward(weights)
    weights[:] = 0
    assert_array_equal(x.grad.numpy(), np.float32([1, 2]), strict=True)


@pytest.mark.parametrize("prepare", [lambda x: x, tg.exp, lambda x: x.T.T], ids=["leaf", "computed", "view"])
def test_loop_over_rows_is_linear(prepare, monkeypatch):
    """The whole array is made a fixed number of times, however many rows are read."""
    made = []

    def counting(function):
        def counted(*args):
            result = function(*args)
            made.append(result.size * (result is not args[0]))
            return result

        return counted

    for name in ("full", "add_at", "setitem", "where"):
        monkeypatch.setattr(NUMPY, name, counting(getattr(NUMPY, name)))
    x = tg.zeros((300, 2), requires_grad=True)
    rows = prepare(x)
    sum(row[0] + rows[i, 1] for i, row in enumerate(rows)).backward()
    assert_all(x.grad, 1)
    assert x.size <= sum(made) < 20 * x.size


# tg.autograd.grad


def test_derivatives_to_third_order(mode):
    @mode
    def derivatives(x):
        found = [x.sin() * x.exp()]
        for _ in range(3):
            found += tg.autograd.grad(found[-1], x, tg.ones_like(x), create_graph=True)
        return found[1:]

    x = Tensor([0.3, -1.2], requires_grad=True)
    sin, cos, exp = (f(x.numpy()) for f in (np.sin, np.cos, np.exp))
    assert_allclose([d.numpy() for d in derivatives(x)], exp * [sin + cos, 2 * cos, 2 * (cos - sin)])
    assert x.grad is None


def test_laplacian_by_columns_trains_a_weight(mode):
    w = Tensor(2.0, requires_grad=True)

    @mode
    def run(points):
        x = points.detach().requires_grad_()
        u = w * x[:, :1] ** 3 + w * w * x[:, 1:] ** 2
        (slopes,) = tg.autograd.grad(u, x, tg.ones_like(u), create_graph=True)
        curves = [tg.autograd.grad(slopes[:, i].sum(), x, create_graph=True)[0][:, i] for i in range(2)]
        (curves[0] + curves[1]).sum().backward()

    run(Tensor([[1.0, 5.0], [2.0, 7.0]]))
    assert w.grad.item() == pytest.approx(6 * 3 + 2 * 4 * 2)


def test_grad_of_several_outputs_by_intermediates(variable):
    x = variable(2)
    h = x * x
    by_h, by_x = tg.autograd.grad([3 * h, (h * x).sum()], [h, x], [tg.ones_like(x), None])
    assert_all(by_h, 5)
    assert_all(by_x, 24)
    assert h.grad is None


def test_unused_input():
    x, unused = Tensor(1.0, requires_grad=True), Tensor(1.0, requires_grad=True)
    with pytest.raises(RuntimeError, match=r"input 1.*allow_unused"):
        tg.autograd.grad(x * 2, [x, unused])
    assert tg.autograd.grad(x * 2, [x, unused], allow_unused=True)[1] is None


def test_grad_outputs_may_be_listed_plain_arrays():
    x = tg.ones(2, requires_grad=True)
    for weights in ([1.0, 2.0], np.array([1.0, 2.0]), [np.array([1.0, 2.0])], (Tensor([1.0, 2.0]),)):
        assert tg.autograd.grad(x * 2, x, weights)[0].tolist() == [2, 4]
