"""One engine on one workload, in a process of its own. Between requests it is blocked on a pipe."""

from __future__ import annotations

import importlib
import itertools
import multiprocessing
import resource
import sys
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any

from engines import Engine
from small_ops import PROGRAMS
from workloads import BATCHES, WORKLOADS, Workload, mlp

GPU_ONLY = {"huge": Workload(mlp([4096, 4096, 4096, 10], "relu"), 4096, settings={"lr": 1e-4})}
TRAINING = WORKLOADS | GPU_ONLY


class Job:
    """The requests that a worker answers."""

    def __init__(self, module: str, settings: dict[str, Any], name: str) -> None:
        engine = importlib.import_module(f"engines.{module}")
        if name in TRAINING:
            self.step, batches = engine.training_step(TRAINING[name], **settings)
        else:
            self.step, batches = PROGRAMS[name].make(engine.leaf_maker(**settings)), [()]
        self.batches = itertools.cycle(batches)
        self.count = 1

    def _run(self, count: int) -> tuple[float, float]:
        """The seconds that `count` steps take, and the last result. Reading it waits for queued work, once."""
        step, batches = self.step, list(itertools.islice(self.batches, count))
        start = time.perf_counter()
        for batch in batches:
            result = step(*batch)
        number = result if type(result) is float else result.item()
        return time.perf_counter() - start, number

    def launches(self) -> int | None:
        """How many kernels and cuBLAS calls there are in tapegrad's compiled step on the GPU."""
        programs = [getattr(x.executable, "program", None) for x in getattr(self.step, "programs", [])]
        return len(programs[0].steps) if programs and programs[0] else None

    def ready(self) -> None:
        """Answers once the engine has loaded."""

    def begin(self) -> tuple[float, list[float]]:
        """The first call's seconds, and the first results. These revisit batches, where a wrong update shows most."""
        runs = [self._run(1) for _ in range(BATCHES + 2)]
        return runs[0][0], [result for _, result in runs]

    def warm_up(self, seconds: float) -> None:
        """Also chooses how many steps fill `seconds`."""
        while (taken := self._run(self.count)[0]) < seconds:
            self.count *= 2
        self.count = max(2, round(self.count * seconds / taken))

    def seconds_per_step(self) -> float:
        self._run(1 + self.count // 8)  # wakes the threads and refills the caches
        return self._run(self.count)[0] / self.count

    def peak_bytes(self) -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _wait_until_idle() -> None:
    """Thread pools spin for a while after their work, which would slow the next engine."""
    for _ in range(50):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.001:
            return


def _serve(pipe: Connection, *description: Any) -> None:
    try:
        job = Job(*description)
        while True:
            request, arguments = pipe.recv()
            answer = getattr(job, request)(*arguments)
            _wait_until_idle()
            pipe.send(answer)
    except Exception as error:
        traceback.print_exc()
        pipe.send(WorkerError(f"{type(error).__name__}: {error}".splitlines()[0]))
        pipe.recv()  # the parent's request may be yet to come


class WorkerError(Exception):
    """The engine raised, or its process died."""


class Worker:
    """The parent's handle on a `Job`."""

    def __init__(self, engine: Engine, settings: dict[str, Any], name: str) -> None:
        self.engine, self.settings = engine, settings
        context = multiprocessing.get_context("spawn")
        self.pipe, other_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(other_end, engine.module, settings, name))
        self.process.start()
        other_end.close()

    def ask(self, request: str, *arguments: Any) -> Any:
        try:
            self.pipe.send((request, arguments))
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
