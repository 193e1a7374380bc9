"""The method: check that the engines agree, warm them up, then time them in turns."""

from __future__ import annotations

import contextlib
import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from engines import Engine
from worker import Worker, WorkerError

TOLERANCE = 1e-3
"""How far results may differ, relatively. Adam magnifies float32 rounding where a gradient is near 0."""


@dataclass
class Trial:
    """One engine under one choice of settings."""

    engine: str
    settings: dict[str, Any]
    first_call: float = 0.0
    results: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)  # per step, in each round
    peak_bytes: int = 0
    launches: int | None = None
    failure: str | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def compare(name: str, engines: list[Engine], rounds: int, seconds: float) -> list[Trial]:
    """Times each variant of each engine on a workload, for about `seconds` in each round."""
    workers: list[tuple[Trial, Worker]] = []

    def ask(trial: Trial, worker: Worker, *request: Any) -> Any:
        try:
            return None if trial.failure else worker.ask(*request)
        except WorkerError as error:
            trial.failure = str(error)

    with contextlib.ExitStack() as stack:
        for engine in engines:
            for settings in engine.variants:
                trial, worker = Trial(engine.name, settings), Worker(engine, settings, name)
                stack.callback(worker.close)
                workers.append((trial, worker))
        for trial, worker in workers:  # they load side by side, but are timed one by one
            ask(trial, worker, "ready")
        for trial, worker in workers:
            trial.first_call, trial.results = ask(trial, worker, "begin") or (0.0, [])
        _reject_disagreement([trial for trial, _ in workers if not trial.failure])
        for trial, worker in workers:
            ask(trial, worker, "warm_up", seconds)
        for turn in range(rounds):
            for trial, worker in reversed(workers) if turn % 2 else workers:
                trial.seconds.append(ask(trial, worker, "seconds_per_step"))
        for trial, worker in workers:
            trial.peak_bytes, trial.launches = ask(trial, worker, "peak_bytes"), ask(trial, worker, "launches")
    return [trial for trial, _ in workers]


def _reject_disagreement(trials: list[Trial]) -> None:
    """The reference is the last trial, which is a peer's if there is any."""
    for trial in trials:
        if not np.allclose(trial.results, trials[-1].results, rtol=TOLERANCE, atol=0):
            trial.failure = f"it computed {trial.results} but {trials[-1].engine} computed {trials[-1].results}"


def import_seconds(packages: list[str], rounds: int) -> dict[str, float]:
    """The median time to import each package in a fresh interpreter."""

    def once(package: str) -> float:
        code = f"import time; start = time.perf_counter(); import {package}; print(time.perf_counter() - start)"
        return float(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)

    times = [[once(package) for package in packages] for _ in range(rounds + 1)][1:]  # the first fills the caches
    return dict(zip(packages, map(statistics.median, zip(*times))))
