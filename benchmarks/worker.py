"""One engine, in a process of its own. Between requests it is blocked on a pipe."""

from __future__ import annotations

import contextlib
import itertools
import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import avx2
import numpy as np
from engines import Engine
from workloads import BATCHES, WORKLOADS, Workload, mlp

GPU_ONLY = {"huge": Workload(mlp([4096, 4096, 4096, 10], "relu"), 4096, settings={"lr": 1e-4})}
TRAINING = WORKLOADS | GPU_ONLY


class Task(NamedTuple):
    """What is timed: `step(*batch)`, on the batches in turn."""

    step: Callable[..., Any]
    batches: Sequence[Any] = ((),)
    read: Callable[[Any], list[np.ndarray]] = lambda x: [np.asarray(x if type(x) is float else x.tolist())]
    checked: int = 1  # how many of the first steps have their results compared


Build = Callable[[Engine, dict[str, Any]], Task]
"""Makes a task in the process of an engine, given its settings. It has to survive pickling."""


def training(workload: Workload, engine: Engine, settings: dict[str, Any]) -> Task:
    """The checked steps revisit batches, where a wrong update shows most."""
    step, batches = engine.load().training_step(workload, **settings)
    return Task(step, batches, checked=BATCHES + 2)


class Job:
    """The requests that a worker answers."""

    def __init__(self, engine: Engine, settings: dict[str, Any]) -> None:
        self.engine, self.settings = engine, settings

    def load(self, build: Build) -> None:
        self.task, self.count = build(self.engine, self.settings), 1
        self.batches = itertools.cycle(self.task.batches)

    def _run(self, count: int) -> tuple[float, list[np.ndarray]]:
        """The seconds that `count` steps take, and the last result. Reading it waits for queued work, once."""
        step, batches = self.task.step, list(itertools.islice(self.batches, count))
        start = time.perf_counter()
        for batch in batches:
            result = step(*batch)
        arrays = self.task.read(result)
        return time.perf_counter() - start, arrays

    def launches(self) -> int | None:
        """How many kernels and cuBLAS calls there are in tapegrad's compiled step on the GPU."""
        programs = [getattr(x.executable, "program", None) for x in getattr(self.task.step, "programs", [])]
        return sum(type(x).__name__ != "Report" for x in programs[0].steps) if programs and programs[0] else None

    def begin(self) -> tuple[float, list[np.ndarray]]:
        """The first call's seconds, and the first results."""
        runs = [self._run(1) for _ in range(self.task.checked)]
        return runs[0][0], [x for _, arrays in runs for x in arrays]

    def warm_up(self, seconds: float) -> None:
        """Also chooses how many steps fill `seconds`."""
        while (taken := self._run(self.count)[0]) < seconds:
            self.count *= 2
        self.count = max(1, round(self.count * seconds / taken))

    def seconds_per_step(self) -> float:
        # This wakes the threads and refills the caches. A virtual machine may also have lost its free memory meanwhile.
        self._run(1 + self.count // 8)
        return self._run(self.count)[0] / self.count

    def working_bytes(self) -> int:
        """The arena of tapegrad's compiled step, or the most that an eager step allocates."""
        if programs := getattr(self.task.step, "programs", None):
            return programs[0].executable.arena_bytes
        tracemalloc.start()
        self._run(1)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    def peak_bytes(self) -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _pool_seconds() -> float:
    return time.process_time() - time.thread_time()


def _wait_until_idle(before: float) -> None:
    """Thread pools spin for a while after their work, which would slow the next engine."""
    for _ in range(50):
        if (now := _pool_seconds()) - before < 0.001:
            return
        before = now
        time.sleep(0.02)


def _serve(pipe: Connection, job: Job, cache: str, is_held: bool) -> None:
    os.environ["TAPEGRAD_CACHE_DIR"] = tempfile.tempdir = cache  # so that a job's own files are removed too
    if is_held and "tapegrad" in job.engine.packages:
        avx2.hold_tapegrad()
    while True:
        request, arguments = pipe.recv()
        before = _pool_seconds()
        try:
            answer = getattr(job, request)(*arguments)
        except Exception as error:
            traceback.print_exc()
            answer = WorkerError(f"{type(error).__name__}: {error}".splitlines()[0])
        _wait_until_idle(before)
        pipe.send(answer)


@contextlib.contextmanager
def _spawning_from(python: str) -> Iterator[None]:
    """A spawned process is handed its parent's module path, so the other environment's has to stand in for it."""
    path = subprocess.check_output([python, "-c", "import sys; print(*sys.path[1:], sep='\\n')"], text=True)
    ours, sys.path = sys.path, [str(Path(__file__).parent), *path.splitlines()]
    multiprocessing.set_executable(shutil.which(python) or python)
    try:
        yield
    finally:
        sys.path = ours
        multiprocessing.set_executable(sys.executable)


class WorkerError(Exception):
    """The engine raised, or its process died."""


class Worker:
    """The parent's handle on a `Job`. Its cache of compiled code is empty, unless it is given another worker's."""

    def __init__(self, engine: Engine, settings: dict[str, Any], is_held: bool, cache: str | None = None) -> None:
        self.engine, self.settings, self.is_held = engine, settings, is_held
        self._own = contextlib.ExitStack()
        self.cache = cache or self._own.enter_context(tempfile.TemporaryDirectory())
        context = multiprocessing.get_context("spawn")
        self.pipe, other_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(other_end, Job(engine, settings), self.cache, is_held))
        with _spawning_from(engine.python) if engine.python else contextlib.nullcontext():
            self.process.start()
        other_end.close()

    def send(self, request: str, *arguments: Any) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` reports it
            self.pipe.send((request, arguments))

    def receive(self) -> Any:
        try:
            answer = self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            raise WorkerError(f"its process ended with status {self.process.exitcode}") from None
        if isinstance(answer, WorkerError):
            raise answer
        return answer

    def close(self) -> None:
        self.process.terminate()
        self.process.join()
        self.pipe.close()
        self._own.close()
