"""A loader's worker processes."""

import multiprocessing
import os
import pickle
import random
import subprocess
import sys
import tempfile
import time

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import nn
from tapegrad.nn.data import worker_process
from tapegrad.utils import data

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only a forked worker has a test's own classes")


class Computed(data.Dataset):
    def __init__(self, example, length=12):
        self.example, self.length = example, length

    def __len__(self):
        return self.length

    def __getitem__(self, i):
        return self.example(i)


def noisy(i):
    return tg.tensor([tg.rand(()).item(), np.random.rand(), random.random()]), np.float64([i])


def values(loader, passes=1):
    return [[part.tolist() for part in batch] for _ in range(passes) for batch in loader]


@pytest.fixture(autouse=True)
def _nothing_is_left(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(folder := tmp_path_factory.mktemp("batches")))
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= before and not list(folder.iterdir())


def test_workers_change_neither_the_batches_nor_the_loops_random_numbers():
    def run(workers):
        tg.manual_seed(1)
        dataset = Computed(lambda i: (tg.full(2, i), i))
        loaders = [data.DataLoader(dataset, 5, shuffle, num_workers=workers) for shuffle in (False, True)]
        return [values(loader) for loader in loaders], tg.rand(()).item()

    assert run(0) == run(2)


def test_a_datasets_random_numbers_follow_the_seed_and_never_repeat():
    def run(workers):
        tg.manual_seed(1)
        return [values(data.DataLoader(Computed(noisy), 2, num_workers=workers)) for _ in range(2)]

    first = run(1)
    assert first == run(3)
    assert len(np.unique([x for batches in first for x, _ in batches])) == 2 * 12 * 3


def test_each_worker_streams_its_share():
    class Shared(data.IterableDataset):
        def __iter__(self):
            info = data.get_worker_info()
            return ((i, self.scale * i) for i in range(info.id, 5 if info.id else 10, info.num_workers))

    def prepare(number):
        data.get_worker_info().dataset.scale = number + 1

    loader = data.DataLoader(Shared(), 2, num_workers=2, worker_init_fn=prepare)
    assert values(loader) == [[[0, 2], [0, 2]], [[1, 3], [2, 6]], [[4, 6], [4, 6]], [[8], [8]]]
    assert data.get_worker_info() is None


def test_persistent_workers_last_as_long_as_the_loader():
    loader = data.DataLoader(range(2), collate_fn=lambda _: os.getpid(), num_workers=2, persistent_workers=True)
    assert list(loader) == list(loader) and os.getpid() not in list(loader)
    loader.collate_fn = len
    assert len(pickle.loads(pickle.dumps(loader))) == 2


class Particular(Exception):
    def __init__(self, what, where):
        super().__init__(f"{what} at {where}")


@pytest.mark.parametrize(
    ("fault", "kind", "message"),
    [
        (lambda: {}["label"], KeyError, r"(?s)label.*worker 1.*test_workers\.py"),
        (lambda: (_ for _ in ()).throw(Particular("dust", 3)), RuntimeError, "Particular: dust at 3"),
        (lambda: os._exit(1), RuntimeError, "a worker has died"),
        (lambda: time.sleep(1000), TimeoutError, "timeout"),
    ],
)
def test_a_workers_fault_reaches_the_loop_after_the_batches_before_it(fault, kind, message, monkeypatch):
    monkeypatch.setattr(worker_process, "GRACE", 0.1)
    seen, dataset = [], Computed(lambda i: fault() if i == 1 else i)
    with pytest.raises(kind, match=message):
        for batch in data.DataLoader(dataset, num_workers=2, timeout=1 if kind is TimeoutError else 0):
            seen.append(batch.item())
    assert seen == [0]


def test_leaving_the_loop_ends_the_workers():
    loader, before = data.DataLoader(Computed(noisy), num_workers=2), len(multiprocessing.active_children())
    for x, _ in loader:
        x[0] = 0
        assert len(multiprocessing.active_children()) == before + 2 and x.device == tg.zeros(1).device
        break
    assert len(multiprocessing.active_children()) == before


def test_fit_resumes_with_workers_and_a_generator(tmp_path):
    def run(epochs, file):
        tg.manual_seed(0)
        model, generator = nn.Linear(3, 1), tg.Generator().manual_seed(2)
        loader = data.DataLoader(Computed(noisy), 3, True, num_workers=1, generator=generator)
        options = {"steps_per_epoch": 3, "checkpoint": tmp_path / file, "jit": False}
        return nn.fit(model, loader, loss=nn.MSELoss(), epochs=epochs, **options)["loss"]

    run(1, "broken")
    assert run(3, "broken") == run(3, "whole")


SCRIPT = """
import os, sys, tapegrad as tg

class Rows(tg.utils.data.Dataset):
    def __len__(self): return 9
    def __getitem__(self, i): return tg.full(1, i / 2)

def main():
    tg.set_default_dtype("float32")
    batches = iter(tg.utils.data.DataLoader(Rows(), 2, num_workers=1, multiprocessing_context=sys.argv[1] or None))
    batch = next(batches)
    print(batch.tolist(), batch.dtype, flush=True)
    os._exit(0)  # as if it were killed; the output's pipe stays open while a worker lives

"""


@pytest.mark.parametrize(
    ("start", "call", "expected"),
    [
        ("", "main()", "[[0.0], [0.5]] float32"),
        ("spawn", "if __name__ == '__main__': main()", "[[0.0], [0.5]] float32"),
        ("spawn", "main()", "need the loop under"),
    ],
)
def test_a_script_needs_a_guard_only_if_workers_are_spawned(start, call, expected, tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT + call)
    environment = os.environ | {"TMPDIR": tempfile.tempdir}
    run = subprocess.run([sys.executable, script, start], capture_output=True, text=True, env=environment, timeout=100)
    assert expected in run.stdout + run.stderr
