"""However `fit` stops, its checkpoint has every finished epoch, and the run goes on as if unbroken."""

import itertools
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tapegrad as tg
from tapegrad import nn, optim
from tapegrad.nn import functional as F
from tapegrad.nn.training import compiling, stopping

X = np.sin(np.arange(36.0) ** 2).reshape(12, 3)
Y = X @ [[1.0], [-2.0], [0.5]]
both = pytest.mark.parametrize("jit", [False, True], ids=["eager", "jit"])


@pytest.fixture(autouse=True)
def _pythons_own_ctrl_c():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def fail():
    raise OSError("the disk is gone")


class Run:
    """Three steps an epoch, with all that has a state. `act` is called after step number `at`."""

    def __init__(self, seed=0, data=lambda: (X, Y), dropout=0.2, at=None, act=None):
        tg.manual_seed(seed)
        layers = nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4), nn.Dropout(dropout), nn.Linear(4, 1)
        self.model, self.data, self.steps = nn.Sequential(*layers).double(), data(), 0
        self.optimizer = optim.Adam(self.model.parameters(), 0.05)

        def factor(step):
            self.steps += step > 0
            if step == at:
                act()
            return 0.99**step

        self.schedule = optim.lr_scheduler.LambdaLR(self.optimizer, factor)

    def fit(self, **options):
        options = {"epochs": 12, "jit": False, "batch_size": 4 if isinstance(self.data, tuple) else None} | options
        self.history = nn.fit(
            self.model, self.data, loss=nn.MSELoss(), optimizer=self.optimizer, schedule=self.schedule,
            schedule_every="step", validation=(X, Y), metrics="mae", **options,
        )  # fmt: skip
        return self

    def weights(self):
        return np.concatenate([x.numpy().ravel() for x in self.model.state_dict().values()]).tolist()

    def outcome(self):
        return self.weights(), dict(self.history), self.history.best_epoch


def epochs_in(path):
    return len(tg.load(path)["history"]["loss"])


@pytest.mark.parametrize(
    ("act", "error", "steps_left"),
    [(ctrl_c, KeyboardInterrupt, 8), (lambda: (ctrl_c(), ctrl_c()), KeyboardInterrupt, 9), (fail, OSError, 9)],
    ids=["Ctrl-C", "twice", "exception"],
)
@both
def test_a_stop_in_epoch_10_leaves_9_epochs(act, error, steps_left, jit, tmp_path):
    options = {"checkpoint": tmp_path / "run", "checkpoint_every": 10, "jit": jit}
    with pytest.raises(error):
        Run(at=28, act=act).fit(**options)
    assert epochs_in(tmp_path / "run") == 9
    resumed = Run(5).fit(**options)
    assert resumed.outcome() == Run().fit(jit=jit).outcome() and resumed.steps == steps_left


def test_max_time_in_epoch_10_leaves_9_epochs(tmp_path, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(stopping.time, "perf_counter", lambda: clock[0])
    run = Run(at=28, act=lambda: clock.insert(0, 99.0)).fit(max_time=50, checkpoint=tmp_path / "a", checkpoint_every=10)
    assert (run.history.stopped, run.steps, epochs_in(tmp_path / "a")) == ("max_time", 28, 9)
    assert Run(5).fit(epochs=9, checkpoint=tmp_path / "a").outcome() == Run().fit(epochs=9).outcome()


def test_other_stops_leave_every_epoch(tmp_path):
    def saved_by(name, run, **options):
        run.fit(checkpoint=tmp_path / name, checkpoint_every=100, **options)
        return epochs_in(tmp_path / name)

    assert saved_by("patience", run := Run(), patience=1, epochs=50) == run.history.epochs < 50
    assert saved_by("callback", Run(), callbacks=lambda history: history.epochs == 2) == 2
    with pytest.raises(OSError, match="gone"):
        saved_by("failing", Run(), callbacks=lambda history: history.epochs == 2 and fail())
    run = Run(at=7, act=lambda: run.model[3].bias.data.fill_(np.inf))
    with pytest.raises(nn.NonFiniteError):
        saved_by("diverging", run)
    for name in ("failing", "diverging"):
        assert epochs_in(tmp_path / name) == 2
        assert Run(5).fit(epochs=4, checkpoint=tmp_path / name).outcome() == Run().fit(epochs=4).outcome()


@pytest.mark.parametrize(("at", "epochs"), [(4, 1), (6, 2), (9, 3)], ids=["within", "between", "at the very end"])
def test_ctrl_c_ends_a_sweep_and_the_history_can_be_had(at, epochs):
    runs = [Run(at=at, act=ctrl_c), Run()]
    with pytest.raises(KeyboardInterrupt) as caught:
        for run in runs:
            run.fit(epochs=3)
    assert (caught.value.history.stopped, caught.value.history.epochs) == ("interrupt", epochs)
    assert [run.steps for run in runs] == [at, 0] and not runs[0].model.training


def test_ctrl_c_in_a_callback_takes_no_further_step():
    with pytest.raises(KeyboardInterrupt):
        (run := Run()).fit(callbacks=lambda history: ctrl_c())
    assert run.steps == 3


def rows(start):
    return X[start : start + 4], Y[start : start + 4]


class Counting:
    """An endless stream that saves its own place."""

    def __init__(self):
        self.place = {"count": 0}

    def __iter__(self):
        return self

    def __next__(self):
        self.place["count"] += 1
        return rows(self.place["count"] % 7)

    def state_dict(self):
        return self.place

    def load_state_dict(self, state):
        self.place = state


DATA = {
    "arrays": (lambda: (X, Y), None),
    "loader": (lambda: nn.DataLoader((X, Y), 4, shuffle=True), None),
    "generator": (lambda: (rows(i) for i in (0, 4, 8)), None),
    "steps of a loader": (lambda: nn.DataLoader((X, Y), 3), 3),
    "steps of a shuffled loader": (lambda: nn.DataLoader((X, Y), 2, shuffle=True), 4),
    "steps of a seeded loader": (lambda: nn.DataLoader((X, Y), 6, shuffle=True, seed=1), 3),
    "steps of a list": (lambda: [rows(i) for i in range(5)], 2),
    "steps of a cycle": (lambda: itertools.cycle([rows(i) for i in range(5)]), 2),
    "steps of a generator": (lambda: (rows(i % 7) for i in itertools.count()), 2),
    "steps of random batches": (lambda: ((tg.randn(4, 3), Y[:4]) for _ in itertools.count()), 2),
    "steps of a stream with a state": (Counting, 2),
}


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("pause", ["each step", "each epoch"])
def test_a_run_in_many_pieces_equals_an_unbroken_one(name, pause, tmp_path):
    data, steps = DATA[name]
    options = {"steps_per_epoch": steps, "epochs": 4, "patience": 9}
    stop = {"max_time": 0} if pause == "each step" else {"callbacks": lambda history: True}
    runs = []
    while len(runs) < 30 and not (runs and runs[-1].history.stopped == "epochs"):
        runs.append(Run(len(runs), data).fit(checkpoint=tmp_path / "run", **options, **stop))
    unbroken = Run(0, data).fit(**options)
    assert runs[-1].outcome() == unbroken.outcome() and sum(run.steps for run in runs) == unbroken.steps


def test_a_generator_that_is_under_way_is_not_moved_on(tmp_path):
    data, _ = DATA["steps of a generator"]
    run = Run(0, data).fit(steps_per_epoch=2, epochs=2, checkpoint=tmp_path / "run")
    resumed = run.fit(steps_per_epoch=2, epochs=4, checkpoint=tmp_path / "run").outcome()
    assert resumed == Run(0, data).fit(steps_per_epoch=2, epochs=4).outcome()


def test_an_unfinished_epoch_starts_again_if_the_batch_size_has_changed(tmp_path):
    Run().fit(max_time=0, checkpoint=tmp_path / "run")
    resumed = Run(5).fit(epochs=2, batch_size=6, checkpoint=tmp_path / "run")
    assert resumed.outcome() == Run().fit(epochs=2, batch_size=6).outcome()


def test_patience_can_be_added_to_a_saved_run(tmp_path):
    first = Run().fit(epochs=6, checkpoint=tmp_path / "run")
    run = Run(at=19, act=lambda: run.model[3].bias.data.fill_(50))
    run.fit(patience=2, checkpoint=tmp_path / "run")
    assert run.history.stopped == "patience" and run.weights() == first.weights()


@pytest.mark.parametrize("steps", [None, 2])
def test_a_checkpoint_of_format_1_resumes(steps, tmp_path):
    """The file has three epochs of `Run(0, data, dropout=0).fit(patience=9)`. Never write it again."""
    data, path = DATA["steps of a seeded loader"][0], tmp_path / "run"
    shutil.copy(Path(__file__).parents[2] / "data" / "fit_format_1.safetensors", path)
    resumed = Run(5, data, dropout=0).fit(epochs=6, patience=9, steps_per_epoch=steps, checkpoint=path)
    unbroken = Run(0, data, dropout=0).fit(epochs=6, patience=9)
    assert resumed.steps == 6 and resumed.history.best_epoch == unbroken.history.best_epoch
    assert_allclose(resumed.weights(), unbroken.weights(), rtol=1e-4)
    assert_allclose(list(resumed.history.values()), list(unbroken.history.values()), rtol=1e-4)


class Pooled(nn.Module):
    def __init__(self, pool):
        super().__init__()
        self.conv, self.norm, self.head, self.pool = nn.Conv1d(2, 6, 3), nn.BatchNorm1d(6), nn.Linear(6, 1), pool

    def forward(self, x):
        return self.head(self.pool(F.dropout(self.norm(self.conv(x)).tanh(), 0.1)))


@pytest.mark.parametrize(
    ("pool", "says"),
    [(lambda x: x.mean(-1), ""), (lambda x: x.sum(-1) / len([0] * x.shape[-1]), "some steps without jit")],
    ids=["any length", "lengths built in"],
)
def test_a_run_on_batches_of_changing_shape_resumes_bit_for_bit(tmp_path, capsys, monkeypatch, pool, says):
    monkeypatch.setattr(compiling, "STEPS_TO_EARN_A_PROGRAM", 3)
    numbers = np.random.default_rng(0)
    data = [(numbers.normal(size=(9 + n % 3, 2, n)), numbers.normal(size=(9 + n % 3, 1))) for n in range(12, 23)]

    def weights(stops, checkpoint):
        for epochs in stops:
            tg.manual_seed(0)
            model = Pooled(pool)
            nn.fit(model, data, loss=nn.MSELoss(), epochs=epochs, checkpoint=checkpoint)
        return [x.tolist() for x in model.state_dict().values()]

    unbroken = weights([5], None)
    assert says in (text := capsys.readouterr().err) and bool(says) == ("jit" in text)
    assert weights([2, 5], tmp_path / "run.safetensors") == unbroken
