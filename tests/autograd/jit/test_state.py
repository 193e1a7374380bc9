"""A jitted step leaves weights, gradients and moments as eager code would, whatever happens around it."""

import copy
import gc
import os
import subprocess
import sys
import tracemalloc
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import Tensor, nn, optim
from tapegrad.autograd.jit import function


class Run:
    """A small classifier in training, which notes its whole state after every step."""

    def __init__(self, wrap, dropout=0.0):
        tg.manual_seed(0)
        self.model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Dropout(dropout), nn.Linear(4, 2)).to("float64")
        self.optimizer = optim.Adam(self.model.parameters(), 0.1)
        self.wrap, self.step, self.notes, self.random = wrap, wrap(self.eager_step), [], np.random.default_rng(0)

    def loss(self, x, y):
        return nn.functional.cross_entropy(self.model(x), y)

    def eager_step(self, x, y):
        self.optimizer.zero_grad()
        loss = self.loss(x, y)
        loss.backward()
        self.optimizer.step()
        return loss

    def batch(self, rows=6):
        return self.random.normal(size=(rows, 3)), self.random.integers(0, 2, rows)

    def note(self, *extra):
        weights = list(self.model.parameters())
        moments = [x for state in self.optimizer.state_dict()["state"].values() for x in state.values()]
        tensors = [*extra, *weights, *(p.grad for p in weights), *moments]
        self.notes.append([None if x is None else x.numpy() for x in tensors])

    def train(self, steps=2, step=None, rows=6):
        for _ in range(steps):
            self.note((step or self.step)(*self.batch(rows)))


def smaller_last_batch(run):
    for rows in (64, 5, 64):
        run.train(1, rows=rows)


def dropout_and_modes(run):
    run.model[2].p = 0.5
    for training in (True, False, True):
        run.model.train(training)
        run.train()
    run.note(tg.rand(2))


def modes_set_inside(run):
    run.model[2].p = 0.5
    step = run.wrap(lambda x, y: (run.model.train(), run.eager_step(x, y))[1])
    evaluate = run.wrap(lambda x, y: (run.model.eval(), run.loss(x, y))[1])
    for _ in range(2):
        run.train(step=step)
        assert run.model[2].training
        run.train(step=evaluate)
        assert not run.model[2].training


def schedule(run):
    for rate in (0.1, np.float64(0.05), 1, 0.0, np.array(0.5), *np.linspace(0.1, 0, 100).tolist()):
        run.optimizer.param_groups[0]["lr"] = rate
        run.train(1)
    assert len(getattr(run.step, "programs", [0])) == 1


def weight_decay_switched_on(run):
    run.train()
    run.optimizer.param_groups[0]["weight_decay"] = 0.1
    run.train()


def mixed_with_eager(run):
    for step in (run.eager_step, run.step, run.eager_step, run.step):
        run.train(step=step)


def restored(run):
    run.train()
    weights, moments = run.model.state_dict(), run.optimizer.state_dict()
    for _ in range(2):
        run.train()
        run.model.load_state_dict(weights)
        run.optimizer.load_state_dict(moments)
    run.train()


def optimizer_reset(run):
    run.train()
    run.optimizer.state.clear()
    run.train()


def head_replaced(run):
    run.train()
    run.model = nn.Sequential(run.model[0], nn.Linear(4, 2).to("float64"))
    run.optimizer.add_param_group({"params": run.model[1].parameters(), "lr": 0.01})
    run.train()


def frozen(run):
    for trains in (False, True, False):
        run.model[0].requires_grad_(trains)
        run.train()


def cast(run):
    run.train()
    run.model.to("float32")
    run.train()


def accumulated(run):
    backward = run.wrap(lambda x, y: run.loss(x, y).backward())
    update = run.wrap(lambda: (run.optimizer.step(), run.optimizer.zero_grad()))
    for _ in range(2):
        run.train(3, backward)
        update()
        run.note()


def clipped_and_zeroed_in_place(run):
    def step(x, y):
        run.optimizer.zero_grad(set_to_none=False)
        run.loss(x, y).backward()
        for p in run.model.parameters():
            p.grad *= 1 / tg.maximum(1, 10 * abs(p.grad).max())
        run.optimizer.step()

    run.train(3, run.wrap(step))


def hand_written(run):
    def step(x, y):
        run.loss(x, y).backward()
        first, second, *rest = run.model.parameters()
        first.data += -0.1 * first.grad
        second.data = second.data - 0.1 * second.grad
        with tg.no_grad():
            for p in rest:
                p -= 0.1 * p.grad
        first.grad = 0
        second.grad = None

    run.train(3, run.wrap(step))


def two_optimizers(run):
    first, second = optim.SGD(run.model[0].parameters(), 0.1, 0.9), optim.Adam(run.model[3].parameters())

    def step(x, y):
        for optimizer in (first, second):
            optimizer.zero_grad()
            run.loss(x, y).backward()
            optimizer.step()

    run.train(3, run.wrap(step))


def state_made_by_a_second_step(run):
    def step(x, y):
        run.optimizer.zero_grad()
        run.model[0](x).sum().backward()
        run.optimizer.step()
        return run.eager_step(x, y)

    run.train(3, run.wrap(step))


def moments_read_inside(run):
    def step(x, y):
        run.eager_step(x, y)
        return run.optimizer.state[run.model[0].weight]["exp_avg"].sum()

    run.train(3, run.wrap(step))


def backward_outside(run):
    forward = run.wrap(run.loss)
    for _ in range(3):
        run.optimizer.zero_grad()
        (forward(*run.batch()) + forward(*run.batch())).backward()
        run.optimizer.step()
        run.note()


def bad_label(run):
    run.train(4)
    x, y = run.batch()
    with pytest.raises((IndexError, ValueError), match="7"):
        run.step(x, y * 0 + 7)
    run.model.zero_grad()  # eager code has already cleared them
    run.note()
    run.train()


def copied(run):
    run.train()
    run.model, run.optimizer = copy.deepcopy((run.model, run.optimizer))
    run.train()


STORIES = [
    *(smaller_last_batch, dropout_and_modes, modes_set_inside, schedule, weight_decay_switched_on, mixed_with_eager),
    *(restored, optimizer_reset, head_replaced, frozen, cast, accumulated, clipped_and_zeroed_in_place, hand_written),
    *(two_optimizers, state_made_by_a_second_step, moments_read_inside, backward_outside, bad_label, copied),
]


@pytest.mark.parametrize("story", STORIES)
def test_state_equals_eager_after_every_step(story):
    story(expected := Run(lambda f: f))
    story(got := Run(tg.jit))
    for first, second in zip(got.notes, expected.notes, strict=True):
        for a, b in zip(first, second, strict=True):
            if a is None or b is None:
                assert a is b
            else:
                np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-6, strict=True)


def test_a_failed_call_changes_nothing():
    run = Run(tg.jit, dropout=0.5)
    run.train(4)
    x, y = run.batch()
    tg.manual_seed(1)
    run.note(tg.rand(1))
    tg.manual_seed(1)
    with pytest.raises((IndexError, ValueError), match="-1"):
        run.step(x, y * 0 - 1)
    run.note(tg.rand(1))
    np.testing.assert_equal(run.notes[-1], run.notes[-2])


def test_snapshots_never_change_and_views_follow():
    run, kept = Run(tg.jit), []
    weight = run.model[0].weight
    row = weight[0]
    for _ in range(4):
        loss = run.step(*run.batch())
        moment = run.optimizer.state_dict()["state"][0]["exp_avg"]
        snapshots = [loss, weight.detach(), weight.grad, weight[1].detach(), run.model.state_dict()["0.bias"], moment]
        kept.append([(x, x.numpy()) for x in snapshots])
        np.testing.assert_array_equal(row.numpy(), weight.numpy()[0])
    for x, values in (pair for pairs in kept for pair in pairs):
        np.testing.assert_array_equal(x.numpy(), values)
    assert len({pairs[0][0].item() for pairs in kept}) == 4


def test_a_gradient_is_that_of_the_values_before_a_jitted_update():
    w = Tensor([2.0] * 64, requires_grad=True)
    forward, update = tg.jit(lambda: (w**3).sum()), tg.jit(lambda: w.data.__iadd__(1).sum())
    update()
    total = forward() + (w**2).sum()
    update()
    total.backward()
    assert w.grad[0].item() == 27 + 6


def test_a_counter_in_a_tensor_and_fresh_random_numbers():
    count = Tensor(0)
    f = tg.jit(lambda: (count.__iadd__(1), tg.rand(2))[1])
    got = [f().tolist() for _ in range(3)]
    tg.manual_seed(0)
    assert (count.item(), got) == (3, [tg.rand(2).tolist() for _ in range(3)])


def test_a_flag_is_set_on_every_call():
    is_up = False

    @tg.jit
    def alternate(x):
        nonlocal is_up
        is_up = not is_up
        return x if is_up else -x

    assert [(alternate(Tensor(1.0)).item(), is_up) for _ in range(4)] == [(1, True), (-1, False)] * 2
    assert len(alternate.programs) == 2


def test_derivatives_through_a_result_to_second_order():
    f = tg.jit(lambda x: tg.concatenate([x[[0, 0]], tg.where(x > 1, x, 0)[1:]]) ** 3)
    for value in (1.0, 2.0):
        x = Tensor([value, 3.0], requires_grad=True)
        (slope,) = tg.autograd.grad(f(x * 1).sum(), x, create_graph=True)
        assert slope.tolist() == [6 * value**2, 27]
        assert tg.autograd.grad(slope.sum(), x)[0].tolist() == [12 * value, 18]


def test_jit_and_grad_nest_either_way():
    cube = tg.jit(lambda x: x**3)
    for f in (tg.grad(tg.grad(cube)), tg.grad(tg.jit(tg.grad(cube))), tg.jit(tg.grad(tg.grad(cube)))):
        assert [f(2.0), f(3.0)] == [12, 18]


def test_no_grad_is_respected():
    w = Tensor(1.0, requires_grad=True)
    f = tg.jit(lambda: w * 2)
    assert [g().requires_grad for g in (f, tg.no_grad()(f), f)] == [True, False, True]


def test_a_host_call_between_compiled_segments():
    def f():
        return tg.randperm(9) * 2

    got = tg.jit(f)().tolist()
    tg.manual_seed(0)
    assert got == f().tolist()


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(function, "MOST_PROGRAMS", 4)
    f, words = tg.jit(lambda x, word: word), list("abcdef")
    assert [f(tg.ones(1), word) for word in words] == words and len(f.programs) == 4
    f.clear_cache()
    assert not f.programs


def test_churn_names_its_cause_once():
    f, words = tg.jit(lambda x, word: word), [str(n) for n in range(40)]
    with pytest.warns(UserWarning, match="argument 1 changed") as caught:
        assert [f(tg.ones(1), word) for word in words] == words
    assert (len(caught), caught[0].filename) == (1, __file__)


def test_churn_names_a_variable():
    f = tg.jit(lambda: epoch)
    with pytest.warns(UserWarning, match="`epoch` changed"):
        for epoch in map(str, range(10)):
            assert f() == epoch


def test_calls_keep_no_memory():
    run = Run(tg.jit)
    batch = run.batch()
    run.step(*batch)
    tracemalloc.start()
    try:
        for _ in range(2000):
            run.step(*batch)
        assert tracemalloc.get_traced_memory()[0] < 20_000
    finally:
        tracemalloc.stop()


def test_arguments_and_discarded_functions_are_freed():
    run = Run(tg.jit)
    x, y = run.batch()
    run.step(x, y)
    argument, rest = weakref.ref(x), [weakref.ref(run.model), weakref.ref(run.step.programs[0].executable)]
    del x
    gc.collect()
    assert argument() is None
    del run
    gc.collect()
    assert [each() for each in rest] == [None, None]


def test_threads_share_one_function_and_have_their_own():
    count = tg.zeros(64)
    shared = tg.jit(lambda x: (count.__iadd__(1), x * 2)[1])

    def work(k):
        own, x = tg.jit(lambda x: x + k), tg.full((300,), float(k))
        return {own(shared(x)).sum().item() for _ in range(200)}

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, range(3))) == [{0}, {900}, {1800}]
    assert count.tolist() == [600] * 64


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_runs_old_and_new_programs():
    f, x = tg.jit(lambda x: (x @ x).sum()), tg.ones(256, 256)
    expected = f(x).item()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of a fork beside threads
        child = os.fork()
    if not child:
        is_right = False
        try:
            is_right = f(x).item() == expected and f(x[:2, :2]).item() == 8
        finally:
            os._exit(not is_right)
    assert (os.waitpid(child, 0)[1], f(x).item()) == (0, expected)


def test_an_interrupted_trace_leaves_things_sound():
    w, log = Tensor(1.0, requires_grad=True), []

    @tg.jit
    def step(is_interrupted):
        with tg.no_grad():
            w.__isub__(1)
            if is_interrupted:
                log.append(w * 2)
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        step(True)
    assert ((w * 2).item(), (w * 2).requires_grad, log) == (2, True, [])
    step(False)
    assert w.item() == 0


def test_a_fresh_process_loads_llvm_late_and_follows_the_source_of_the_command():
    script = """
import sys, numpy as np, tapegrad as tg
def draw(library): return library.random.rand()
f = tg.jit(lambda x: x * draw(np))
assert "llvmlite" not in sys.modules
print(f(tg.ones(1)).item() != f(tg.ones(1)).item())
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "True\n"


def test_the_cache_is_bounded_in_bytes_too(monkeypatch):
    monkeypatch.setattr("tapegrad.autograd.jit.function.MOST_BYTES", 1 << 20)
    f = tg.jit(lambda x: x * np.sqrt(np.arange(x.size)))  # each program holds a constant of 0.4 MB
    for extra in range(6):
        f(tg.ones(50_000 + extra))
    assert len(f.programs) in (2, 3)
