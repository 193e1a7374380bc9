"""Data-parallel training, in two real processes on this machine."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import tapegrad as tg

MPIEXEC = shutil.which("mpiexec", path=os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))
pytestmark = pytest.mark.skipif(not (MPIEXEC and importlib.util.find_spec("mpi4py")), reason="needs mpi4py and mpiexec")

SETUP = """
import functools, itertools, sys
import numpy as np
import tapegrad as tg
from tapegrad import nn, optim
from mpi4py import MPI

rank, parallel = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size > 1
x = np.random.default_rng(0).normal(size=(15, 3))  # batches of 7, 7 and 1: uneven, and too small to share
y = np.sin(x[:, :1])

def start(kind=optim.SGD, **options):
    tg.manual_seed(rank)
    model = nn.MLP([3, 4, 1], nn.Tanh, dtype="float64")
    return model, kind(model.parameters(), lr=0.1, **options)

def make_step(model, optimizer):
    def step(x, y):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(x), y).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
    return step
"""

TRAINING = """
results = {}
for jit in (False, True):
    model, optimizer = start(momentum=0.9)
    loader = nn.DataLoader((x, y), 7, shuffle=True)
    if parallel:
        loader = nn.data_parallel(model, optimizer, loader)
    step = tg.jit(make_step(model, optimizer)) if jit else make_step(model, optimizer)
    for _ in range(3):
        for batch in loader:
            step(*batch)
    results[f"loop {jit}"] = model.state_dict()

    for kind, size in ((optim.Adam, 7), (optim.LBFGS, None)):
        for epochs in (2, 9):
            model, optimizer = start(kind, **({} if size else {"max_iter": 3}))
            history = nn.fit(
                model, (x, y), loss=nn.MSELoss(), optimizer=optimizer, epochs=epochs, batch_size=size, penalty=0.01,
                validation=(x[:5], y[:5]), metrics="mae", jit=jit and epochs > 2, parallel=parallel,
                checkpoint=f"run {size} {jit}", callbacks=lambda history: history.epochs == 4 and rank == parallel,
            )
        results[f"fit {size} {jit}"] = model.state_dict() | {name: np.array(history[name]) for name in history}

    labels = np.array([2, 2, 2, 0, 1, 0, 2, 1, 1, 1, 0, 2, 2, 2, 2])  # some shards are all padding, and one batch
    tg.manual_seed(0)
    model = nn.Linear(3, 3, dtype="float64")
    history = nn.fit(
        model, (x, labels), loss=nn.CrossEntropyLoss([1.0, 5.0, 2.0], ignore_index=2, label_smoothing=0.1), epochs=2,
        batch_size=7, shuffle=False, penalty=0.01, validation=(x, labels), jit=jit, parallel=parallel,
    )
    results[f"labels {jit}"] = model.state_dict() | {name: np.array(history[name]) for name in history}

tg.save(results, f"rank {rank}")
print("finished")
weights = [x.tolist() for result in results.values() for x in result.values()]
assert all(other == weights for other in MPI.COMM_WORLD.allgather(weights))
"""


LOOPS = """
F, results = nn.functional, {}
x = np.random.default_rng(1).normal(size=(37, 3))
y, labels = np.sin(x[:, :1]), np.array([0, 2, 2, 2, 2, 1, 0, 0, 0, 1, 2, 1] * 4)[:37]

class Plain(optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    def step(self):
        for p in self.param_groups[0]["params"]:
            p.data -= 0.1 * p.grad

def classifier(**options):
    tg.manual_seed(0)
    layers = nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4, **options), nn.Tanh(), nn.Linear(4, 3)
    model = nn.Sequential(*layers).double()
    return model, optim.SGD(model.parameters(), 0.1)

def spread(model, optimizer, batches):
    return nn.data_parallel(model, optimizer, batches) if parallel else batches

for jit in (False, True):
    wrap = tg.jit if jit else lambda f: f
    for name, read in (("list", list), ("cycle", lambda batches: itertools.islice(itertools.cycle(batches), 7))):
        model, optimizer = start()
        step = wrap(make_step(model, optimizer))
        for batch in read(spread(model, optimizer, nn.DataLoader((x, y), 12 + 4 * jit, shuffle=True))):
            step(*batch)
        results[f"{name} {jit}"] = model.state_dict()

    model, optimizer = start(Plain)
    backward = wrap(lambda x, y: F.mse_loss(model(x), y).backward())
    for a, b in spread(model, optimizer, [(x[:5], y[:5]), (x[5:17], y[5:17]), (x[17:], y[17:])]):
        backward(a, b)
    optimizer.step()
    results[f"accumulated {jit}"] = model.state_dict()

    model, optimizer = classifier(momentum=None if jit else 0.1)
    loader = spread(model, optimizer, nn.DataLoader((x, labels), 6 if jit else 10, shuffle=True, drop_last=jit))

    @wrap
    def step(x, y):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y, [1.0, 5.0, 2.0], ignore_index=2).backward()
        optimizer.step()

    for _ in range(2):
        for batch in loader:
            step(*batch)
        if rank == 0:  # neither of these may hold up the others, or change their batches
            tg.randn(2), F.cross_entropy(model.eval()(x), labels), model.train()
    results[f"batch norm and labels {jit}"] = model.state_dict()

    losses = {
        "partial sum": (functools.partial(F.cross_entropy, reduction="sum"), ["accuracy"]),
        "weights": (nn.CrossEntropyLoss([1.0, 5.0, 2.0], ignore_index=2), ["accuracy"]),
        "own sum": (lambda p, y: (p[:, 0] - y).square().sum() / 50, {"worst": lambda p, y: p.max()}),
        "own root": (lambda p, y: F.cross_entropy(p, y, ignore_index=2).sqrt() + p.std(), ["accuracy"]),
    }
    for name, (loss, metrics) in losses.items():
        model, optimizer = classifier(track_running_stats=name != "weights")
        history = nn.fit(
            model, (x, labels), loss=loss, optimizer=optimizer, epochs=2, batch_size=17, validation=(x, labels),
            metrics=metrics, penalty=0.01, jit=jit, parallel=parallel,
        )
        results[f"{name} {jit}"] = model.state_dict() | {name: np.array(history[name]) for name in history}
        assert "forward" not in vars(model[1])

class Sequences(nn.Linear):
    def forward(self, x):
        out = super().forward(x[..., None])
        return {"flat": out.reshape(-1, 2), "time first": out.swapaxes(0, 1), "pair": (out, self.bias)}[self.layout]

for layout, loss in {
    "flat": lambda p, y: (p[:, 0] * y.reshape(-1)).std(),
    "time first": lambda p, y: (p[..., 0].T * y).std(),
    "pair": lambda p, y: (p[0][..., 0] * y).std() + p[1].square().sum(),
}.items():
    tg.manual_seed(0)
    model = Sequences(1, 2, dtype="float64")
    model.layout = layout
    nn.fit(model, (x, x[::-1]), loss=loss, epochs=2, jit=False, parallel=parallel)
    results[layout] = {"weight": model.weight.detach()}

tg.save(results, f"rank {rank}")
weights = [x.tolist() for result in results.values() for x in result.values()]
assert all(other == weights for other in MPI.COMM_WORLD.allgather(weights))
model, optimizer = classifier()
loader = spread(model, optimizer, [(x, labels)])
if rank == 0:  # when the others have left
    for a, b in loader:
        F.cross_entropy(model(a), b).backward()
print("finished")
"""

RANDOM = """
def distinct(x):
    return len({str(each) for each in MPI.COMM_WORLD.allgather(x.tolist())})

class Noisy(nn.Linear):
    def forward(self, x):
        self.mask.copy_(nn.functional.dropout(tg.ones(64)))
        return super().forward(x)

def points():
    for _ in range(3):
        batch = tg.randn(4, 3)
        assert distinct(batch) == 1
        yield batch, batch[:, :1]

for jit in (False, True):
    model = Noisy(3, 1)
    model.mask, optimizer = tg.zeros(64), optim.SGD(model.parameters())
    train = make_step(model, optimizer)
    step = (tg.jit if jit else lambda f: f)(lambda x, y: (tg.randn(4), train(x, y))[0])
    for read in (iter, list):
        draws = []
        for batch in read(nn.data_parallel(model, optimizer, points())):
            draws += step(*batch).tolist()
            assert distinct(model.mask) == 2
        assert len(set(sum(MPI.COMM_WORLD.allgather(draws), []))) == 24
        assert read is list or distinct(tg.randn(4)) == 1
    for batch in itertools.islice(itertools.cycle(nn.data_parallel(model, optimizer, points())), 5):
        step(*batch)
        assert distinct(model.mask) == 2
    for batch in nn.data_parallel(model, optimizer, points()):
        break
    assert distinct(tg.randn(4)) == 1

    model = Noisy(3, 1)
    model.mask, seen = tg.zeros(64), []
    nn.fit(
        model, points(), loss=nn.MSELoss(), epochs=3, steps_per_epoch=1, jit=jit, parallel=True,
        callbacks=lambda history: seen.append((distinct(model.mask), rank or tg.randn(1))),
    )
    assert [count for count, _ in seen] == [2, 2, 2] and distinct(tg.randn(4)) == 1
unfinished = iter(nn.data_parallel(model, optimizer, points()))
next(unfinished)
"""


def run(script, folder, processes):
    folder.mkdir(exist_ok=True)
    (folder / "train.py").write_text(SETUP + script)
    command = [MPIEXEC, "-n", str(processes), sys.executable, "-W", "error", "train.py"]
    environment = os.environ | {"MPIEXEC_TIMEOUT": "150"}  # so that a hung job's ranks are ended too
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(("script", "resumes"), [(TRAINING, 4), (LOOPS, 0)], ids=["plain", "awkward"])
@pytest.mark.quick(script=[TRAINING])
def test_two_processes_match_one(script, resumes, tmp_path):
    for name, processes in (("one", 1), ("two", 2)):
        result = run(script, tmp_path / name, processes)
        assert (result.returncode, result.stdout) == (0, "finished\n"), result.stderr
        assert result.stderr.count("resuming") == resumes and "without jit" not in result.stderr
    assert not (tmp_path / "two" / "rank 1").exists()
    one, two = (tg.load(tmp_path / name / "rank 0") for name in ("one", "two"))
    for name, values in one.items():
        for key, value in values.items():
            assert_allclose(two[name][key].tolist(), value.tolist(), rtol=1e-8, err_msg=f"{name}: {key}")


def test_each_rank_has_its_own_numbers_in_a_step_and_the_same_outside(tmp_path):
    result = run(RANDOM, tmp_path, 2)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_loop_gets_equal_parts_or_is_told_why_not(tmp_path):
    script = "print([len(a) for a, b in nn.data_parallel(*start(), [(x[:n], y[:n]) for n in (8, 2, 5, 5, 5)])])"
    result = run(script, tmp_path, 2)
    assert result.stdout == "[4, 2, 5, 5, 5]\n" and result.stderr.count("a multiple of 2") == 1


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failure_in_any_rank_leaves_the_finished_epochs(failing, tmp_path):
    script = f"""
def batches():
    for i in range(99):
        if (i, rank) == (7, {failing}):
            raise KeyboardInterrupt
        yield x, y

model, optimizer = start()
nn.fit(
    model, batches(), loss=nn.MSELoss(), epochs=10, steps_per_epoch=2, checkpoint="run", checkpoint_every=10,
    parallel=True, jit=False,
)
"""
    assert run(script, tmp_path, 2).returncode != 0
    assert len(tg.load(tmp_path / "run")["history"]["loss"]) == 3


@pytest.mark.parametrize("name", ["SLURM_NTASKS", "OMPI_COMM_WORLD_SIZE"])
def test_a_launcher_that_disagrees_with_mpi_is_refused(name, tmp_path):
    script = SETUP + "nn.fit(start()[0], (x, y), loss=nn.MSELoss(), epochs=1, checkpoint='run', parallel=True)"
    options = {"cwd": tmp_path, "env": os.environ | {name: "2"}, "capture_output": True, "text": True, "timeout": 120}
    result = subprocess.run([sys.executable, "-c", script], **options)
    assert f"{name} is 2, but MPI has a job of size 1" in result.stderr and not (tmp_path / "run").exists()


def test_mpiexec_may_use_a_part_of_an_allocation(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "8")
    assert run("print(nn.data_parallel(*start(), []).size)", tmp_path, 2).stdout == "2\n"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise RuntimeError('broken batch')", "broken batch"),
        ("sys.exit(0)", "another has left"),
        ("model.requires_grad_(False); next(model.parameters()).requires_grad_()", "the same parameters"),
    ],
    ids=["exception", "exit", "other gradients"],
)
def test_a_fault_in_one_rank_ends_the_job(fault, message, tmp_path):
    script = f"""
model, optimizer = start()
for i, batch in enumerate(nn.data_parallel(model, optimizer, [(x, y)] * 4)):
    if i == 2 and rank == 1:
        {fault}
    make_step(model, optimizer)(*batch)
"""
    result = run(script, tmp_path, 2)
    assert result.returncode != 0 and message in result.stderr


def test_the_example(tmp_path):
    example = Path(__file__).parents[3] / "examples" / "data_parallel.py"
    result = run(f"import runpy; runpy.run_path({str(example)!r}, run_name='__main__')", tmp_path, 2)
    accuracies = [float(word[:-1]) for word in result.stdout.split() if word.endswith("%")]
    assert result.returncode == 0 and len(accuracies) == 2 and min(accuracies) > 88, result.stderr
