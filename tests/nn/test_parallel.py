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
import sys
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


def run(script, folder, processes):
    folder.mkdir(exist_ok=True)
    (folder / "train.py").write_text(SETUP + script)
    command = [MPIEXEC, "-n", str(processes), sys.executable, "-W", "error", "train.py"]
    environment = os.environ | {"MPIEXEC_TIMEOUT": "150"}  # so that a hung job's ranks are ended too
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120)


def test_two_processes_match_one(tmp_path):
    for name, processes in (("one", 1), ("two", 2)):
        result = run(TRAINING, tmp_path / name, processes)
        assert (result.returncode, result.stdout) == (0, "finished\n"), result.stderr
        assert result.stderr.count("resuming") == 4 and "without jit" not in result.stderr
    assert not (tmp_path / "two" / "rank 1").exists()
    one, two = (tg.load(tmp_path / name / "rank 0") for name in ("one", "two"))
    for name, values in one.items():
        for key, value in values.items():
            assert_allclose(two[name][key].tolist(), value.tolist(), rtol=1e-8, err_msg=f"{name}: {key}")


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
    example = Path(__file__).parents[2] / "examples" / "data_parallel.py"
    result = run(f"import runpy; runpy.run_path({str(example)!r}, run_name='__main__')", tmp_path, 2)
    accuracies = [float(word[:-1]) for word in result.stdout.split() if word.endswith("%")]
    assert result.returncode == 0 and len(accuracies) == 2 and min(accuracies) > 88, result.stderr
