"""`nn.fit` and `nn.DataLoader`."""

import itertools
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tapegrad as tg
from tapegrad import nn, optim

F = nn.functional
X = np.random.default_rng(0).normal(size=(22, 3))
Y = X @ [[1.0], [-2.0], [0.5]]
LABELS = (Y[:, 0] > 0).astype(int)
both = pytest.mark.parametrize("jit", [False, True], ids=["eager", "jit"])


def weights(model):
    return [value for x in model.state_dict().values() for value in x.numpy().ravel().tolist()]


def fit_line(data=(X, Y), lr=0.1, **options):
    tg.manual_seed(0)
    model = nn.Linear(3, 1)
    options = {"loss": F.mse_loss, "optimizer": optim.SGD(model.parameters(), lr), "jit": False} | options
    return model, nn.fit(model, data, **options)


@both
def test_fit_equals_the_hand_written_loop(jit):
    def start():
        tg.manual_seed(1)
        model = nn.MLP([3, 5, 2])
        optimizer = optim.Adam(model.parameters(), 0.05)
        return model, optimizer, optim.lr_scheduler.ExponentialLR(optimizer, 0.9)

    model, optimizer, schedule = start()
    history = nn.fit(
        model, (X, LABELS), loss=F.cross_entropy, optimizer=optimizer, epochs=3, batch_size=8, penalty=0.01, jit=jit,
        validation=(X[:9], LABELS[:9]), metrics="accuracy", clip_grad_norm=0.3,
        schedule=schedule, schedule_every="step",
    )  # fmt: skip
    twin, optimizer, schedule = start()
    for epoch in range(3):
        sums, rate = 0, schedule.get_last_lr()[0]
        for x, y in nn.DataLoader((X, LABELS), 8, shuffle=True):
            optimizer.zero_grad()
            loss, accuracy = F.cross_entropy(twin(x), y), (twin(x).argmax(axis=1) == y).mean()
            penalty = 0.01 * sum(p.square().sum() for name, p in twin.named_parameters() if "weight" in name)
            (loss + penalty).backward()
            norm = nn.utils.clip_grad_norm_(twin.parameters(), 0.3)
            optimizer.step(), schedule.step()
            sums += len(x) * np.array([each.item() for each in (loss, accuracy, penalty, norm)])
        held = F.cross_entropy(twin(X[:9]), LABELS[:9]).item(), (twin(X[:9]).argmax(axis=1) == LABELS[:9]).mean().item()
        assert_allclose([values[epoch] for values in history.values()], [*sums / 22, rate, *held], rtol=1e-4)
    assert list(history) == ["loss", "accuracy", "penalty", "grad_norm", "lr", "val_loss", "val_accuracy"]
    assert_allclose(weights(model), weights(twin), atol=1e-5)
    assert not model.training and history.stopped == "epochs"


def batches():
    return ((X[i : i + 8], Y[i : i + 8]) for i in range(0, 22, 8))


def refilled():
    x, y = np.empty((8, 3), np.float32), np.empty((8, 1), np.float32)
    for a, b in batches():
        x[: len(a)], y[: len(a)] = a, b
        yield x[: len(a)], y[: len(a)]


@both
@pytest.mark.parametrize(
    "make",
    [
        lambda: (X.tolist(), Y.tolist()),
        lambda: [X, Y],
        lambda: (pd.DataFrame(X, index=range(22, 0, -1)).astype({0: "Float64"}), pd.DataFrame(Y)),
        lambda: (tg.tensor(X.T).T, tg.tensor(Y, requires_grad=True)),
        lambda: nn.DataLoader((X, Y), 8),
        lambda: nn.DataLoader(list(zip(X, Y)), 8),
        lambda: list(batches()),
        lambda: tuple(batches()),
        batches,
        refilled,
    ],
)
def test_any_form_of_data_trains_alike(make, jit, capsys):
    data = make()
    size = 8 if isinstance(data, (tuple, list)) and len(data) == 2 else None
    model, _ = fit_line(data, epochs=3, batch_size=size, shuffle=False, jit=jit, validation=make())
    assert_allclose(weights(model), weights(fit_line(epochs=3, batch_size=8, shuffle=False)[0]), rtol=1e-5)
    assert capsys.readouterr() == ("", "")


@both
@pytest.mark.parametrize("data", [(X, Y), [(X, Y)]], ids=["arrays", "batches"])
def test_a_layer_that_writes_to_its_input_leaves_the_data_alone(data, jit):
    model = nn.Sequential(nn.LeakyReLU(0.5, inplace=True), nn.Linear(3, 1))
    history = nn.fit(model, data, loss=F.mse_loss, optimizer=optim.SGD(model.parameters(), 0), epochs=2, jit=jit)
    assert history["loss"][0] == history["loss"][1]


def test_drop_last():
    model, _ = fit_line(epochs=2, batch_size=8, shuffle=False, drop_last=True)
    assert weights(model) == weights(fit_line(list(batches())[:2], epochs=2)[0])


def test_an_endless_stream_is_cut_into_epochs():
    model, history = fit_line(itertools.cycle(batches()), epochs=3, steps_per_epoch=2)
    assert history.epochs == 3 and weights(model) == weights(fit_line(list(batches()), epochs=2)[0])


@both
@pytest.mark.parametrize("steps", [2, 4, 13])
def test_steps_per_epoch_goes_on_through_a_loader(steps, jit):
    model, history = fit_line(nn.DataLoader((X, Y), 2), lr=0.01, epochs=11, steps_per_epoch=steps, jit=jit)
    assert history.epochs == 11
    assert weights(model) == weights(fit_line(nn.DataLoader((X, Y), 2), lr=0.01, epochs=steps, jit=jit)[0])


def test_a_stream_that_runs_dry_is_named():
    with pytest.raises(ValueError, match="no batch in epoch 3"):
        fit_line(batches(), epochs=3, steps_per_epoch=2)
    with pytest.raises(ValueError, match="no batch in epoch 1"):
        fit_line([], epochs=3, steps_per_epoch=2)


FORMS = {
    "tuple": lambda x: (x, Y),
    "loader": lambda x: nn.DataLoader((x, Y), 8),
    "dataset": lambda x: nn.DataLoader(nn.TensorDataset(x, Y), 8),
    "rows": lambda x: nn.DataLoader(Rows(x), 8),
    "list": lambda x: [(x, Y)],
    "generator": lambda x: ((x, Y) for _ in range(2)),
}


class Rows:
    def __init__(self, frame):
        self.frame = frame

    def __len__(self):
        return len(self.frame)

    def __getitem__(self, i):
        return self.frame.iloc[i], Y[i]


@pytest.mark.parametrize(("ours", "theirs"), itertools.product(FORMS.values(), repeat=2))
def test_columns_in_another_order_are_refused_in_any_form_of_data(ours, theirs):
    frame = pd.DataFrame(X, columns=list("abc"))
    assert fit_line(ours(frame), epochs=1, validation=theirs(frame))[1].epochs == 1
    with pytest.raises(ValueError, match=r"has \['b', 'a', 'c'\]; put them in one order|has \['a', 'b', 'c'\]; put"):
        fit_line(ours(frame), epochs=1, validation=theirs(frame[list("bac")]))


def test_batches_whose_columns_change_order_are_refused():
    frame = pd.DataFrame(X, columns=list("abc"))
    with pytest.raises(ValueError, match=r"training batch 1 has \['c', 'b', 'a'\]"):
        fit_line([(frame, Y), (frame[list("cba")], Y)], epochs=1)


def spoilt(value):
    x = X.copy()
    x[4, 1] = value
    return x


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": (X, Y[:20])}, "x has 22 rows but y has 20 rows"),
        ({"data": (spoilt(np.nan), Y)}, "x has NaN in row 4, column 1"),
        ({"data": (spoilt(1e300), Y)}, "too large for float32, in row 4"),
        ({"data": (pd.DataFrame(spoilt(np.nan), columns=list("abc")), Y)}, "column 'b', has NaN in row 4"),
        ({"data": (pd.DataFrame(X).assign(city="Oslo"), Y)}, "column 'city'.*'Oslo'"),
        ({"data": (X, pd.Series(["cat"] * 22))}, "y is not an array of numbers.*'cat'"),
        ({"data": (X, ["cat"] * 22)}, "y is not an array of numbers"),
        ({"data": ([[1, 2], [3]], [1, 2])}, "x is not an array.*same length"),
        ({"data": (X[:0], Y[:0])}, "no rows"),
        ({"data": nn.DataLoader((spoilt(np.nan), Y), 2)}, "NaN in row 4"),
        ({"data": [(X, Y), (spoilt(np.nan), Y)]}, "batch 1.*: x has NaN"),
        ({"data": [X.tolist(), Y.tolist()]}, "in a tuple, not a list"),
        ({"data": X}, r"expected a tuple \(x, y\)"),
        ({"data": []}, "no batch"),
        ({"data": (X, Y[:, 0])}, r"reshape\(-1, 1\)"),
        ({"data": batches(), "batch_size": 4}, "already in batches"),
        ({"validation": (X, Y[:3])}, "validation: x has 22 rows"),
        ({"epochs": None}, "when to stop"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"loss": nn.MSELoss}, r"such as nn\.MSELoss\(\)"),
        ({"loss": nn.MSELoss(reduction="none")}, "loss must be one number"),
        ({"metrics": ["f1"]}, "unknown metric 'f1'"),
        ({"optimizer": optim.SGD([nn.Parameter(1.0)])}, "none of the optimizer's parameters"),
        ({"schedule": optim.lr_scheduler.StepLR(optim.SGD([nn.Parameter(1.0)]), 1)}, "does not belong"),
    ],
)
def test_bad_input_is_named_before_a_weight_moves(options, message):
    model, options = nn.Linear(3, 1), {"data": (X, Y), "loss": F.mse_loss, "epochs": 1} | options
    before = weights(model)
    with pytest.raises((TypeError, ValueError), match=message):
        nn.fit(model, **options)
    assert weights(model) == before


def test_each_way_to_stop():
    history = fit_line(tolerance=1e-3, tolerance_epochs=3)[1]
    assert history.stopped == "tolerance" and history["loss"][-4] >= 1e-3 > history["loss"][-3]
    history = fit_line(min_grad_norm=1e-2)[1]
    assert history.stopped == "min_grad_norm" and history["grad_norm"][-2] >= 1e-2 > history["grad_norm"][-1]
    history = fit_line(callbacks=[lambda history: history.epochs == 4, lambda history: "not True"])[1]
    assert (history.stopped, history.epochs) == ("callback", 4)
    assert fit_line(max_time=0.05)[1].stopped == fit_line(itertools.repeat((X, Y)), max_time=0)[1].stopped == "max_time"
    assert fit_line(epochs=0)[1].epochs == 0


@both
def test_patience_restores_the_best_weights(jit):
    model, history = fit_line(validation=(X, Y / 2), patience=3, lr=0.03, jit=jit)
    assert history.stopped == "patience" and history.epochs == history.best_epoch + 3 > 4
    assert F.mse_loss(model(X), Y / 2).item() == pytest.approx(min(history["val_loss"]), rel=1e-5)


@both
@pytest.mark.parametrize(("term", "found"), [(tg.log, "loss is -inf"), (tg.sqrt, "gradient norm is (nan|inf)")])
def test_a_non_finite_step_changes_nothing(term, found, jit):
    class Counting(nn.Linear):
        def forward(self, x):
            self.left -= 1
            return super().forward(x)

    def run(data, epochs):
        tg.manual_seed(0)
        models.append(model := Counting(3, 1))
        model.register_buffer("left", tg.tensor(5.0))
        loss = lambda out, y: F.mse_loss(out, y) + term(model.left + 0 * out.sum())  # noqa: E731
        nn.fit(model, data, loss=loss, epochs=epochs, jit=jit)

    models = []
    with pytest.raises(nn.NonFiniteError, match=f"{found} at step 2 of epoch 2") as caught:
        run(list(batches()), 5)
    run([*batches(), next(batches())], 1)
    assert weights(models[0]) == weights(models[1]) and caught.value.history.epochs == 1


def test_a_bad_label_is_not_taken_for_a_non_finite_loss():
    with pytest.raises(IndexError, match="label 7"):
        nn.fit(nn.Linear(3, 2), (X, 7 * LABELS), loss=F.cross_entropy, epochs=1)


def test_an_untraceable_model_trains_eagerly_with_one_line(capsys):
    def loss(out, y):
        return F.mse_loss(out, y) * np.unique(np.ones_like(y.numpy()))[0].item()

    model, _ = fit_line(loss=loss, epochs=3, batch_size=8, validation=(X, Y), jit=True)
    (line,) = capsys.readouterr().err.splitlines()
    assert "without jit" in line and "np.unique" in line and "test_fit.py" in line
    assert weights(model) == weights(fit_line(epochs=3, batch_size=8)[0])


def test_batches_of_many_shapes_stay_compiled(capsys):
    data = [(X[:n], Y[:n]) for n in range(1, 14)]
    assert_allclose(weights(fit_line(data, epochs=1, jit=True)[0]), weights(fit_line(data, epochs=1)[0]), rtol=1e-4)
    assert not capsys.readouterr().err


def test_a_callback_can_change_what_the_compiled_step_reads():
    settings = {"scale": 1.0}
    history = fit_line(
        loss=lambda out, y: settings["scale"] * F.mse_loss(out, y),
        callbacks=lambda history: settings.update(scale=0.0),
        epochs=2,
        jit=True,
    )[1]
    assert history["loss"][0] > history["loss"][1] == 0


@both
@pytest.mark.parametrize("kind", ["arrays", "loader", "lbfgs"])
def test_a_resumed_fit_equals_an_unbroken_one(kind, jit, tmp_path, capsys):
    def run(seed, **options):
        tg.manual_seed(seed)
        model = nn.Sequential(nn.Linear(3, 6), nn.Tanh(), nn.Dropout(0.3 * (kind != "lbfgs")), nn.Linear(6, 1))
        trained = [*model.parameters(), scale := nn.Parameter(1.0)]
        optimizer = optim.LBFGS(trained, 0.1, 3) if kind == "lbfgs" else optim.AdamW(trained, 0.1)
        schedules = optim.lr_scheduler
        options["schedule"] = (
            schedules.CosineAnnealingLR(optimizer, 7) if kind == "arrays" else schedules.ReduceLROnPlateau(optimizer)
        )
        options |= {"data": nn.DataLoader((X, Y), 11, True, seed=3)} if kind == "loader" else {"data": (X, Y)}
        history = nn.fit(
            model, loss=lambda out, y: F.mse_loss(scale * out, y), optimizer=optimizer, patience=9, jit=jit,
            batch_size=11 if kind == "arrays" else None, **options,
        )  # fmt: skip
        return weights(model), scale.item(), history, history.best_epoch

    run(0, epochs=3, checkpoint=tmp_path / "run", checkpoint_every=2)
    resumed = run(5, epochs=6, checkpoint=tmp_path / "run")
    assert resumed == run(0, epochs=6) and resumed[2]["loss"][-1] < resumed[2]["loss"][0]
    assert "resuming after epoch 3" in capsys.readouterr().err


def test_another_runs_checkpoint_is_refused(tmp_path):
    fit_line(epochs=1, checkpoint=(path := tmp_path / "run"))
    model = nn.Linear(3, 1)
    before = weights(model)
    with pytest.raises(ValueError, match=r"(?s)another run.*betas is missing"):
        nn.fit(model, (X, Y), loss=F.mse_loss, epochs=2, checkpoint=path)
    with pytest.raises(ValueError, match="differ in mae"):
        fit_line(epochs=2, checkpoint=path, metrics="mae")
    tg.save(model.state_dict(), path)
    with pytest.raises(ValueError, match="fit did not write it"):
        fit_line(epochs=2, checkpoint=path)
    assert weights(model) == before


@both
@pytest.mark.parametrize("delay", [0, 0.001, 0.003, 0.01])
def test_ctrl_c_ends_between_two_steps(delay, jit, capsys):
    def run(**options):
        tg.manual_seed(0)
        model = nn.MLP([3, 4, 1])
        optimizer = optim.Adam(model.parameters())
        try:
            history = nn.fit(model, loss=F.mse_loss, optimizer=optimizer, jit=jit, **options)
        except KeyboardInterrupt as interrupt:
            history = interrupt.history
        return weights(model), int(next(iter(optimizer.state.values()))["step"].item()), history.stopped

    timer = threading.Timer(delay, signal.raise_signal, [signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        ended, steps, stopped = run(data=[(X, Y)] * 5, callbacks=lambda history: history.epochs == 1 and timer.start())
    finally:
        assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler
    assert stopped == "interrupt" and "interrupted" in capsys.readouterr().err
    assert ended == run(data=(X, Y), epochs=steps)[0]


def test_the_bar_and_the_plot(capsys):
    history = fit_line(epochs=4, validation=(X, Y), metrics=["mae"], progress=True)[1]
    last = capsys.readouterr().err.split("\r")[-1]
    assert "epoch 4/4" in last and "loss" in last
    pytest.importorskip("matplotlib").use("agg")
    figure = history.plot()
    assert [axes.get_title() for axes in figure.axes] == ["loss", "mae", "gradient norm"]
    assert list(figure.axes[1].lines[1].get_ydata()) == history["val_mae"]


def as_shown(text):
    """The lines that a terminal is left with."""
    return [line.rpartition("\r")[2] for line in text.split("\n")]


def test_a_print_gets_a_line_of_its_own(capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdout", sys.stderr)
    fit_line(epochs=2, progress=True, callbacks=[lambda history: print("after", history.epochs)])
    *printed, bar, _ = as_shown(capsys.readouterr().err)
    assert printed == ["after 1", "after 2"] and bar.startswith("epoch 2/2")
    assert sys.stdout is sys.stderr


@pytest.mark.parametrize("columns", [45, 52, 60, 70, 200])
def test_a_narrow_terminal_gets_whole_figures(capsys, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    history = fit_line(epochs=4, validation=(X, Y), metrics=["mae"], progress=True)[1]
    bar = as_shown(capsys.readouterr().err)[-2].rstrip()
    shown, figures = bar.split(", ")[1:], history.summary().split(", ")
    assert len(bar) < columns and shown == figures[: len(shown)]
    assert shown == figures or len(f"{bar}, {figures[len(shown)]}") >= columns


MEMORY = """
import resource, sys, tapegrad as tg
steps, peaks = int(sys.argv[2]), []
data = tg.randn(2000, 4), tg.randn(2000, 1)
model = tg.nn.Sequential(tg.nn.Linear(4, 4), tg.nn.Dropout(0.1), tg.nn.Linear(4, 1))
tg.nn.fit(
    model, data, loss=tg.nn.MSELoss(), batch_size=4, epochs=steps // 500, jit=sys.argv[1] == "True",
    callbacks=lambda history: peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss),
)
print(peaks[-1] - peaks[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in Linux's units")
@pytest.mark.parametrize(("jit", "steps"), [(False, 4000), (True, 30_000)])
def test_memory_stays_flat(jit, steps):
    command = [sys.executable, "-c", MEMORY, str(jit), str(steps)]
    assert int(subprocess.run(command, capture_output=True, check=True).stdout) < 300  # KiB


@pytest.mark.skipif(not Path("/usr/share/datasets/fashion-mnist").exists(), reason="needs dataset-fashion-mnist")
def test_the_fashion_example_reaches_its_target():
    example = Path(__file__).parents[3] / "examples" / "fashion_mlp.py"
    result = subprocess.run([sys.executable, "-W", "error", example, "--epochs", "6"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert float(re.search(r"([\d.]+)%", result.stdout)[1]) >= 87.5
