"""The processes that read a loader's batches ahead of the loop."""

from __future__ import annotations

import collections
import itertools
import multiprocessing
import os
import pickle
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from multiprocessing.context import BaseContext
from pathlib import Path
from typing import Any

from tapegrad.nn.data.reader import Reading
from tapegrad.nn.data.worker_process import Answer, Job, start, work

# A fork needs no `if __name__ == "__main__"`, and has a notebook's classes. Only on Linux is it there and safe.
_USUAL_START = "fork" if sys.platform == "linux" else "spawn"
_RULES_OF_SPAWN = (
    'Workers that are not forked, as on Windows and macOS, need the loop under `if __name__ == "__main__":`, and the '
    "dataset's class and the loader's functions at the top level of a .py file, not in a notebook. Or use num_workers=0"
)


class Workers:
    """Each has a pool to itself, since they must take turns for a dataset that keeps state to give repeatable batches.

    They end on `close()`, or when this object is dropped.
    """

    def __init__(self, job: Job, context: BaseContext | str | None) -> None:
        if not isinstance(context, BaseContext):
            context = multiprocessing.get_context(context or _USUAL_START)
        self._is_forked = context.get_start_method() == "fork"
        self._pools: list[ProcessPoolExecutor] = []
        self._folder, (stop, stopper) = Path(tempfile.mkdtemp(prefix="tapegrad-batches-")), context.Pipe(duplex=False)
        self.close = weakref.finalize(self, _end, os.getpid(), self._pools, stop, stopper, self._folder)
        given = job if self._is_forked else self._saved(job)
        self._pools += [
            ProcessPoolExecutor(1, context, start, (given, i, stop, self._folder)) for i in range(job.num_workers)
        ]

    def _saved(self, job: Job) -> Path:
        """As an argument, a large job would block this process for good if the new one failed before reading it."""
        try:
            with (path := self._folder / "job").open("wb") as file:
                pickle.dump(job, file, protocol=5)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            self.close()
            raise TypeError(f"DataLoader: cannot send the dataset to a worker ({error}). {_RULES_OF_SPAWN}") from None
        return path

    def readings(self, keys: Iterable[Any], seed: int, ahead: int, timeout: float) -> Iterator[tuple[Reading, bool]]:
        """One pass, in order: each batch, and whether random numbers were drawn for it.

        Each worker is asked for `ahead` batches before the loop needs them.
        """
        tasks, waiting = enumerate(keys), collections.deque[tuple[Future[None], ProcessPoolExecutor, Path]]()

        def ask(pool: ProcessPoolExecutor) -> None:
            for place, key in itertools.islice(tasks, 1):
                path = self._folder / str(place)
                waiting.append((pool.submit(work, seed, place, key, path), pool, path))

        try:
            for pool in self._pools * ahead:
                ask(pool)
            while waiting:
                future, pool, path = waiting.popleft()
                answer = _received(future, path, timeout)
                if answer.reading is not None:
                    ask(pool)
                    yield answer.reading, answer.has_drawn
        except BrokenProcessPool:
            advice = "It may have run out of memory; num_workers=0 may show why" if self._is_forked else _RULES_OF_SPAWN
            raise RuntimeError(f"DataLoader: a worker has died. {advice}") from None


def _received(future: Future[None], path: Path, timeout: float) -> Answer:
    if timeout and not wait([future], timeout).done:
        raise TimeoutError(f"DataLoader: a worker gave no batch within the timeout of {timeout} s")
    future.result()
    with path.open("rb") as file:
        answer = pickle.load(file)
    path.unlink()
    if answer.error is not None:
        raise answer.error
    return answer


def _end(owner: int, pools: list[ProcessPoolExecutor], stop: Connection, stopper: Connection, folder: Path) -> None:
    if os.getpid() != owner:  # a forked process has dropped its copy
        return
    with stop, stopper:
        stopper.send_bytes(b"stop")
        for pool in pools:
            pool.shutdown()
    shutil.rmtree(folder, ignore_errors=True)
