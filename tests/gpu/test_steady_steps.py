"""What a step asks of CUDA once it has run a few times, counted on the real CuPy over the mock driver.

The functions that are given to `mock` run in its process. `steady_counts` leaves out the counts that are 0.
"""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest
from gpu import mock_driver
from gpu.mock_driver import steady_counts

import tapegrad as tg
from tapegrad import backends, nn, optim
from tapegrad.backends.arrays import cusolver_calls


def calls(counts):
    """How many launches a graph has is the business of other tests."""
    return {name: count for name, count in counts.items() if name != "nodes"}


def benchmark_counts(name, jitted):
    sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
    benchmark = importlib.import_module("gpu_host")
    return calls(steady_counts(benchmark.training(benchmark.TRAINING[name], jitted)[0], 10, 10))


@pytest.mark.parametrize(
    "name", ["sine", "surface", "digits", "fashion", "wide", "residual", "poisson", "convnet", "transformer"]
)
def test_a_step_of_the_benchmark_is_one_upload_and_one_graph(mock, name, request):
    if name in ("residual", "transformer") and not request.config.getoption("thorough"):
        pytest.skip("it is slow to trace")
    assert mock(benchmark_counts, name, "step") == {"uploads": 1, "graphs": 1, "arrays": 1}


def test_an_eager_optimizer_is_one_graph_and_keeps_the_addresses_of_the_weights(mock):
    counts = mock(benchmark_counts, "fashion", "loss")
    assert counts["graphs"] == 3 and counts["kernels"] <= 1
    assert not counts.keys() & {"instantiations", "waits", "mallocs"}


def test_an_eager_step_does_not_wait_for_its_labels(mock):
    assert not mock(benchmark_counts, "digits", "nothing").keys() & {"waits", "downloads", "mallocs"}


def moving_weights(backward):
    """The step is written by hand, and the last few weights are kept, so each step's has another address."""
    weight, x, kept = tg.zeros(256, 256, requires_grad=True), tg.ones(256, 256), []

    @tg.jit
    def loss():
        value = tg.tanh(x @ weight).sum()
        return value.backward() if backward == "inside" else value

    def step(number):
        weight.grad = None
        value = loss()
        if backward == "outside":
            value.backward()
        weight.data = weight.data - 0.1 * weight.grad
        kept[:] = [weight.detach(), weight.grad, *kept[: number % 11]]

    return steady_counts(step, 5, 40)


@pytest.mark.parametrize("backward", ["inside", "outside"])
def test_weights_that_keep_moving_do_not_have_the_graph_captured_again(mock, backward):
    assert not mock(moving_weights, backward).keys() & {"instantiations", "waits"}


def rare_snapshots():
    weight, x = tg.zeros(256, 256), tg.ones(256, 256)
    step = tg.jit(lambda: weight.__isub__(x @ weight).sum())
    step(), step()
    launches = len(step.programs[0].executable.program.steps)
    with mock_driver.counting() as counts:
        snapshots = [(weight.detach(), [step() for _ in range(60)]) for _ in range(3)]
    return counts["instantiations"], counts["nodes"] / (60 * len(snapshots)) - launches


def test_a_rare_snapshot_costs_a_capture_and_adds_no_copy_to_the_steps(mock):
    assert mock(rare_snapshots) == (3, 0)


def labelled_step(source):
    model = nn.Sequential(nn.Embedding(50, 8), nn.Flatten(), nn.Linear(24, 5))
    optimizer, random = optim.Adam(model.parameters()), np.random.default_rng(0)
    arrays = random.integers(0, 50, (30_000, 3), "int32"), random.integers(0, 5, 30_000, "uint8")
    x, y = map(tg.tensor, arrays)
    order = tg.randperm(len(y))

    def train(x, y):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()

    def draw_and_train():
        rows = tg.randint(len(y), (16,))
        train(x[rows], y[rows])

    compiled, drawing = tg.jit(train), tg.jit(draw_and_train)

    def step(number):
        rows = slice(16 * number, 16 * number + 16)
        optimizer.param_groups[0]["lr"] = 1 / (1 + number)
        if source == "drawn inside":
            return drawing()
        if source == "stacked":
            return compiled(*[tg.stack([each[number + 7 * i] for i in range(4)]) for each in (x, y)])
        rows = order[rows] if source == "shuffled" else tg.randint(len(y), (16,)) if source == "drawn" else rows
        return compiled(*[each[rows] for each in (arrays if source == "arrays" else (x, y))])

    return steady_counts(step, 5, 10)


@pytest.mark.parametrize("source", ["arrays", "slices", "shuffled", "stacked", "drawn", "drawn inside"])
def test_labels_and_indices_need_no_wait(mock, source):
    counts = mock(labelled_step, source)
    assert (counts["graphs"], counts["uploads"]) == (1, 3 if source == "arrays" else 1)
    assert not counts.keys() & {"instantiations", "waits", "downloads", "mallocs"}


LOSSES = {
    "binary": lambda scores, labels: nn.functional.binary_cross_entropy_with_logits(scores[:, 0], labels.float()),
    "sorted": lambda scores, _: tg.sort(scores).cumsum(0).sum() + scores.topk(2)[0].sum(),
    "greatest": lambda scores, _: scores[tg.arange(16), scores.argmax(1)].sum(),
    "of floats": lambda scores, _: nn.functional.binary_cross_entropy(tg.sigmoid(scores), tg.zeros_like(scores)),
}


def waits_for(loss):
    scores, labels = tg.zeros(16, 4), tg.tensor([0, 1] * 8)
    step = tg.jit(tg.grad(LOSSES[loss]))
    return steady_counts(lambda _: step(scores, labels), 2, 2).get("waits", 0)


@pytest.mark.parametrize("loss", LOSSES)
def test_only_a_check_of_computed_floats_takes_a_wait(mock, loss):
    assert mock(waits_for, loss) == (loss == "of floats")


def recurrence(length, call="none"):
    weight, rows = tg.zeros(256, 256), tg.zeros(length, 128, 256)
    extra = {"none": lambda row: row, "cumsum": lambda row: row.cumsum(1)}[call]

    def run(weight):
        return tg.scan(lambda h, row: (tg.tanh(h @ weight + extra(row) * h), None), rows[0], rows)[0].sum()

    step = tg.jit(run if call == "cumsum" else tg.grad(run))
    return calls(steady_counts(lambda _: step(weight), 2, 2))


def test_a_short_loop_and_its_gradient_are_one_graph(mock):
    """The wait is for the check that the gradient has no NaN, of which eager code might have had fewer."""
    assert mock(recurrence, 30) == {"graphs": 1, "arrays": 1, "downloads": 1, "waits": 1}


def test_a_long_loop_takes_many_passes_at_a_launch(mock):
    counts = mock(recurrence, 1500)
    assert counts["graphs"] < 2 * 1500 / 15 and counts["waits"] < 10 and counts.get("uploads", 0) <= 1
    assert not counts.keys() & {"instantiations", "kernels"}


def test_a_running_sum_in_a_loop_needs_no_wait(mock):
    assert not mock(recurrence, 30, "cumsum").keys() & {"instantiations", "waits", "downloads"}


def solver_counts(name):
    """Whatever the mock reads back is 0, which would say that the matrix holds a NaN."""
    matrix, function = tg.eye(6), getattr(tg.linalg, name)
    step = tg.jit(lambda a: function(a, a[0]) if name == "solve" else function(a))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cusolver_calls, "_are_ordinary", lambda matrices: True)
        step(matrix)
        with mock_driver.counting() as counts:
            step(matrix)
    return counts


@pytest.mark.parametrize("name", ["solve", "inv", "slogdet", "cholesky", "qr", "svd"])
def test_a_solver_waits_only_for_the_status_of_its_calls(mock, name):
    counts = mock(solver_counts, name)
    assert counts["kernels"] and counts.get("waits", 0) <= 2 and counts.get("uploads", 0) <= 1  # that of the table


def decisions(kind):
    """All the kernels run, and the positions are computed, so their check must be asked about."""
    x, flags = tg.tensor(np.zeros(5000)), tg.tensor(np.arange(20) % 3 == 0)

    def turn(x):
        return x[::-1] + x[x[0].astype("int64")] * 0 + 1

    def branching(x):
        return tg.scan(lambda x, flag: (tg.cond(flag, lambda: turn(x), lambda: turn(x) + 1), None), x, flags)[0]

    step = tg.jit(branching if kind == "branch" else lambda x: tg.while_loop(lambda x: x[0] < 19, turn, x))
    step(x)
    with mock_driver.counting() as counts:
        result = step(x)
    return counts, result.numpy()[0]


def computed(name, *arguments):
    with mock_driver.computing():
        return globals()[name](*arguments)


@pytest.mark.parametrize(("kind", "expected"), [("while", 19), ("branch", 33)])
def test_a_decision_takes_one_wait(mock, kind, expected):
    counts, result = mock(computed, "decisions", kind)
    assert result == expected and "instantiations" not in counts
    assert counts["waits"] <= 20 + 1


def losses(device):
    tg.manual_seed(0)
    random = np.random.default_rng(0)
    x, y = random.normal(size=(6, 3)).astype("float32"), random.integers(0, 2, 6)
    with backends.using("cpu"):
        model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))
    optimizer = optim.Adam(model.to(device).parameters())

    @tg.jit
    def step(x, y):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    found = []
    for number in range(6):
        optimizer.param_groups[0]["lr"] = 0.1 / (1 + number)
        with backends.using(device):
            found.append(step(x * number, y))
    return [loss.item() for loss in found]


def test_the_real_cupy_hands_generated_kernels_what_they_expect(mock):
    np.testing.assert_allclose(mock(computed, "losses", "cuda"), losses("cpu"), 1e-5)
