"""Python threads that compute at the same time get what each would get alone, with or without the GIL."""

import contextlib
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import Tensor, backends, nn, optim
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.threads import mode_variable
from tapegrad.backends.compiler.cpu import jobs
from tapegrad.backends.eager import cache
from tapegrad.nn import functional as F

THREADS = 3


@pytest.fixture(autouse=True)
def _switch_often():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def together(job):
    """`job(number)` from each thread. They start at the same moment."""
    start = threading.Barrier(THREADS)

    def run(number):
        start.wait()
        return job(number)

    with ThreadPoolExecutor(THREADS) as threads:
        return list(threads.map(run, range(THREADS)))


def data(number, *shape):
    return np.random.default_rng(number).normal(size=shape)


def value_and_gradient(function, values):
    x = Tensor(values, requires_grad=True)
    y = function(x)
    (y * y).sum().backward()
    return y.numpy().tobytes(), x.grad.numpy().tobytes()


def write_rows(x):
    y = x * 1
    for i in range(1, 5):
        y[i] = y[i - 1] * x[i]
    return y


def recur(x):
    lstm = nn.LSTM(8, 32, dtype="float64")
    lstm.load_state_dict({name: data(0, *p.shape) / 4 for name, p in lstm.named_parameters()})
    return lstm(x)[0]


CASES = {
    "scalars": (lambda x: tg.tanh(x * x + 1) / x, ()),
    "small product": (lambda x: x @ x, (16, 16)),
    "large product": (lambda x: x @ x.T, (200, 200)),
    "elementwise": (lambda x: tg.tanh(x) * x + x**3, (40_000,)),
    "rows": (lambda x: F.softmax(x, -1), (300, 100)),
    "reduction": (lambda x: x.sum(0) + x.max(), (600, 100)),
    "scan": (lambda x: x.cumsum(1), (30, 100)),
    "search": (lambda x: x * tg.searchsorted(tg.sort(x), x), (5000,)),
    "convolution": (lambda x: F.max_pool2d(F.conv2d(x, x[:4, :, :3, :3]), 2), (8, 4, 24, 24)),
    "recurrence": (recur, (3, 64, 8)),
    "factors": (lambda x: tg.linalg.solve(x, x[0]), (200, 200)),
    "eigenvectors": (lambda x: tg.linalg.eigh(x + x.T)[1][:, 0], (6, 6)),
    "writes": (write_rows, (5, 3)),
    "selection": (lambda x: tg.where(x > 0, tg.sqrt(abs(x)), 0), (50,)),
    "vmap": (tg.vmap(lambda row: tg.sin(row) @ row), (20, 20)),
    "checkpoint": (lambda x: tg.checkpoint(lambda x: tg.sin(x @ x), x), (16, 16)),
}


@pytest.mark.parametrize("name", CASES)
def test_eager_results_are_those_of_one_thread(name):
    function, shape = CASES[name]

    def job(number, repeats=20):
        values = data(number, *shape)
        return {value_and_gradient(function, values) for _ in range(repeats)}

    alone = [job(number, 1) for number in range(THREADS)]
    assert together(job) == alone


@pytest.mark.parametrize(("size", "repeats"), [(16, 100_000), (160, 300)])
def test_one_kernel_serves_several_threads_at_once(size, repeats, monkeypatch):
    """The larger product lets go of the GIL, so its calls overlap on any Python."""
    monkeypatch.setattr(jobs, "PER_THREAD", 1e18)

    def job(number):
        a = np.full((size, size), number + 1.0)
        return {NUMPY.matmul(a, a).item(-1) / size for _ in range(repeats)}

    assert together(job) == [{1}, {4}, {9}]


def test_kernels_may_be_dropped_while_others_run_them(monkeypatch):
    monkeypatch.setattr(cache, "MOST_CALLS", 2)
    monkeypatch.setattr(cache, "MOST_CODE_BYTES", 1)

    def job(number):
        rows = [data(number, 500, width) for width in (61, 62 + number)] * 4
        return max(abs(F.softmax(Tensor(x), -1).numpy() - np.exp(x) / np.exp(x).sum(1)[:, None]).max() for x in rows)

    assert max(together(job)) < 1e-14


def test_the_random_stream_gives_each_draw_to_one_thread():
    draws = [x for each in together(lambda _: [tg.rand(2)[0].item() for _ in range(300)]) for x in each]
    tg.manual_seed(0)
    assert sorted(draws) == sorted(tg.rand(2)[0].item() for _ in draws)


@pytest.mark.parametrize("width", [8, 400], ids=["own arena", "shared arena and workers"])
def test_each_thread_trains_its_own_model(mode, width):
    def job(number):
        model = nn.MLP([4, width, width, 1], dtype="float64")
        model.load_state_dict({name: data(number, *p.shape) / width for name, p in model.named_parameters()})
        optimizer, x = optim.Adam(model.parameters()), Tensor(data(number, 200, 4))

        @mode
        def step():
            optimizer.zero_grad()
            loss = F.mse_loss(model(x), x[:, :1])
            loss.backward()
            optimizer.step()
            return loss

        return [step().item() for _ in range(10)]

    assert together(job) == [job(number) for number in range(THREADS)]


def test_a_shared_compiled_step_loses_no_update_and_writes_in_place():
    w = tg.zeros(1000)

    @tg.jit
    def step():
        w[...] += 1

    def job(_):
        for _ in range(500):
            step()

    step()
    address = None if backends.current() != "numpy" else w._data.ctypes.data
    together(job)
    assert w.tolist() == [1 + 500 * THREADS] * 1000
    assert address is None or w._data.ctypes.data == address


def test_a_snapshot_that_another_thread_holds_is_not_overwritten():
    w = tg.zeros(1000)

    @tg.jit
    def step():
        w[...] += 1

    def job(_):
        kept = []
        for _ in range(200):
            step()
            kept.append((snapshot := w.detach(), snapshot[0].item()))
        return all((snapshot.numpy() == value).all() for snapshot, value in kept)

    assert all(together(job))


def test_threads_take_gradients_by_one_weight_each_in_its_own_mode():
    w = Tensor(data(0, 16, 16), requires_grad=True)

    def loss(w):
        return tg.tanh(w @ w).sum()

    def job(number):
        seen = set()
        for _ in range(200):
            with tg.no_grad() if number == 0 else contextlib.nullcontext():
                y = loss(w) if number < 2 else tg.jacobian(loss)(w).sum()
            seen.add(tg.autograd.grad(y, w)[0].numpy().tobytes() if y.requires_grad else None)
        return seen

    assert together(job) == [{None}, job(1), job(2)]


def test_a_worker_does_not_inherit_the_mode_that_it_was_started_in():
    variable = mode_variable("mode", "off")
    read = variable.get
    with ThreadPoolExecutor(1) as worker:
        token = variable.set("on")
        seen = [read(), worker.submit(read).result()]
        variable.reset(token)
        worker.submit(lambda: variable.set("its own")).result()
        assert [*seen, read(), worker.submit(read).result()] == ["on", "off", "off", "its own"]


def test_a_worker_that_starts_inside_no_grad_records():
    w = Tensor(1.0, requires_grad=True)
    with ThreadPoolExecutor(1) as worker, tg.no_grad():
        assert worker.submit(lambda: w * 2).result().requires_grad


@pytest.mark.parametrize("shape", [(), (5000,)])
def test_backward_passes_in_several_threads_add_up(shape):
    w = tg.ones(shape, requires_grad=True)
    together(lambda _: [(w * 1).sum().backward() for _ in range(1000)])
    assert (w.grad == 1000 * THREADS).all()


_FIRST_USE = """
import sys, threading, tapegrad as tg
uses = [
    lambda: (tg.ones((16, 16)) @ tg.ones((16, 16))).max() / 16,
    lambda: tg.ones(5000).cumsum(0)[-1] / 5000,
    lambda: tg.jit(lambda x: x * x)(tg.ones(3))[0],
    lambda: tg.linalg.solve(tg.eye(64), tg.ones(64))[0],
    lambda: tg.grad(lambda x: sum(x * 1 for _ in range(4096)))(tg.Tensor(1.0)) / 4096,  # enough to make ops hot
    lambda: tg.erf(tg.full(3, 50.0))[0],
] * 2
start, results = threading.Barrier(len(uses)), []
threads = [threading.Thread(target=lambda use=use: (start.wait(), results.append(use().item()))) for use in uses]
for method in threading.Thread.start, threading.Thread.join:
    list(map(method, threads))
assert results == [1] * len(uses), results
import graphviz, tqdm
print(getattr(sys, "_is_gil_enabled", lambda: True)())
"""


def test_threads_may_be_the_first_to_load_anything_and_the_gil_stays_as_it_was():
    has_gil = subprocess.check_output([sys.executable, "-W", "error::RuntimeWarning", "-c", _FIRST_USE], text=True)
    assert has_gil.strip() == str(not sysconfig.get_config_var("Py_GIL_DISABLED"))
