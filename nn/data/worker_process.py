"""What runs in one of a loader's workers.

A batch goes back through a file. A pool's pipe is read by a thread in small pieces, and for each of them that thread
would wait for the training loop to let go of the GIL.
"""

from __future__ import annotations

import multiprocessing
import os
import pickle
import random
import shutil
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.random import get_rng_state, manual_seed
from tapegrad.autograd.recording.leaving import values_of
from tapegrad.autograd.recording.single_precision import set_default_dtype
from tapegrad.backends.arrays.switch import using
from tapegrad.backends.arrays.threads import set_num_threads
from tapegrad.nn.data.collating import batch_tensor
from tapegrad.nn.data.datasets import IterableDataset
from tapegrad.nn.data.reader import THIS_WORKER, Reader, Reading, WorkerInfo

GRACE = 5.0
"""The seconds that a worker has to finish its batch once it is told to stop."""


class Job(NamedTuple):
    """What all the workers of a loader are given."""

    reader: Reader
    num_workers: int
    prepare: Callable[[int], object] | None
    default_dtype: str | None


class Answer(NamedTuple):
    """With neither a reading nor an error, the worker's `IterableDataset` has ended."""

    reading: Reading | None = None
    has_drawn: bool = False
    error: BaseException | None = None


class _Worker:
    def __init__(self, job: Job, number: int, stop: Connection) -> None:
        self.job, self.number, self.stop = job, number, stop
        self.batches: Iterator[Reading] = iter(())
        self.is_stream = isinstance(job.reader.dataset, IterableDataset)

    def answer(self, seed: int, place: int, key: Any) -> Answer:
        """Reads the batch at this `place` in a pass. Its random numbers depend on the place, not on who reads it."""
        job, is_first = self.job, place == self.number
        if is_first or not (self.is_stream or job.prepare):  # those two may set seeds of their own, which must last
            _seed_all(seed + place)
        before = _streams()
        if is_first:
            is_new = not THIS_WORKER
            THIS_WORKER[:] = [WorkerInfo(self.number, job.num_workers, seed + place, job.reader.dataset)]
            if is_new and job.prepare:
                job.prepare(self.number)
            self.batches = job.reader.stream()
        reading = next(self.batches, None) if self.is_stream else job.reader.read(key)
        return Answer(reading, _streams() != before)


_worker: _Worker


def start(job: Job | Path, number: int, stop: Connection, folder: Path) -> None:
    """A process that was not forked finds its job in a file."""
    global _worker
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the loop, which then ends its workers
    threading.Thread(target=_watch, args=(stop, folder), daemon=True).start()
    set_num_threads(1)
    THIS_WORKER.clear()
    _worker = _Worker(job if isinstance(job, Job) else pickle.loads(job.read_bytes()), number, stop)
    set_default_dtype(_worker.job.default_dtype)


def _watch(stop: Connection, folder: Path) -> None:
    """Ends this process if it is stuck when it should stop, or if the loop's process is killed."""
    parent: Any = multiprocessing.parent_process()
    if parent.sentinel in wait([stop, parent.sentinel]):
        shutil.rmtree(folder, ignore_errors=True)
    else:
        time.sleep(GRACE)
    os._exit(1)


def work(seed: int, place: int, key: Any, path: Path) -> None:
    """Writes an `Answer` to the file."""
    if _worker.stop.poll():
        return
    try:
        with using("numpy"):  # a forked process cannot use the GPU
            _write(_worker.answer(seed, place, key), path)
    except Exception as error:
        _write(Answer(error=_portable(error)), path)
    finally:
        if sys.stdout:
            sys.stdout.flush()


def _seed_all(seed: int) -> None:
    manual_seed(seed)
    random.seed(seed)
    np.random.seed(divmod(seed, 2**32))  # of one word, the key would be `random`'s, and so would the numbers


def _streams() -> tuple[object, ...]:
    return int(get_rng_state()), random.getstate(), pickle.dumps(np.random.get_state(legacy=False))


def _portable(error: Exception) -> Exception:
    """The error as the loop will get it, with a note that has the traceback, which `pickle` leaves out."""
    text = "".join(traceback.format_exception(error)).rstrip()
    try:
        copy = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.add_note(f"\nThis was raised in worker {_worker.number} of a DataLoader:\n{text}")
    return copy


class _Pickler(pickle.Pickler):
    def reducer_override(self, x: Any) -> Any:
        """A tensor arrives on the loop's device, with no further copy."""
        if isinstance(x, Tensor) and not x.requires_grad:
            return batch_tensor, (values_of(x, "sending a batch"),)
        return NotImplemented


def _write(answer: Answer, path: Path) -> None:
    with path.open("wb") as file:
        _Pickler(file, protocol=5).dump(answer)
