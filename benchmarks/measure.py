"""The method: check that the engines agree, warm them up, then time them in turns."""

from __future__ import annotations

import argparse
import compileall
import contextlib
import importlib.util
import shutil
import statistics
import subprocess
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import avx2
import numpy as np
from engines import Engine
from worker import Build, Worker, WorkerError

TOLERANCE = 1e-3
"""How far results may differ, as a share of the largest element. Adam magnifies rounding where a gradient is near 0."""


@dataclass
class Trial:
    """One engine under one choice of settings."""

    engine: str
    settings: dict[str, Any]
    first_call: float = 0.0
    cached_call: float = 0.0  # the first call of a later process, which finds tapegrad's compiled code on disk
    results: list[np.ndarray] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)  # per step, in each round
    peak_bytes: int = 0
    working_bytes: int = 0
    launches: int | None = None
    failure: str | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def command_line(description: str | None, names: str, rounds: int, seconds: float) -> argparse.ArgumentParser:
    """A parser of the options that the commands share."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", metavar="name", help=names)
    parser.add_argument("--rounds", type=int, default=rounds, help=f"turns for each engine (default {rounds})")
    parser.add_argument("--seconds", type=float, default=seconds, help=f"the length of a turn (default {seconds})")
    parser.add_argument("--avx2", action="store_true", help="hold every engine to AVX2, and skip any that cannot be")
    return parser


def add_engine_options(parser: argparse.ArgumentParser, engines: Collection[str]) -> None:
    def interpreter(name: str) -> str:
        if not shutil.which(name):
            parser.error(f"--old-jax needs a Python interpreter, but {name} cannot be run")
        return name

    parser.add_argument("--engines", nargs="+", choices=engines, default=engines, help="all by default")
    parser.add_argument(
        "--old-jax", type=interpreter, metavar="PYTHON", help="the interpreter of an environment with jax==0.4.31"
    )


def check_options(parser: argparse.ArgumentParser, options: argparse.Namespace, known: Collection[str]) -> None:
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"unknown name {', '.join(unknown)}; choose from {', '.join(known)}")
    if options.rounds < 1 or options.seconds <= 0:
        parser.error("--rounds and --seconds must be above 0")


def sized_options(
    description: str | None, sizes: Mapping[str, Sequence[int]], engines: Collection[str]
) -> argparse.Namespace:
    """The options of a command whose jobs have sizes. `jobs` is the list of the names and sizes that were asked for."""
    defaults = ", ".join(f"{job}:{size}" for job in sizes for size in sizes[job])
    parser = command_line(description, f"job:size, or a job at its first size; by default {defaults}", 7, 0.05)
    add_engine_options(parser, engines)
    options = parser.parse_args()
    parts = [name.partition(":") for name in options.names or defaults.split(", ")]
    options.names = [job for job, _, _ in parts]
    check_options(parser, options, sizes)
    if any(colon and not (size.isdecimal() and int(size)) for _, colon, size in parts):
        parser.error(f"a size must be a whole number above 0, as in {options.names[0]}:200")
    options.jobs = [(job, int(size or sizes[job][0])) for job, _, size in parts]
    return options


def write_bytecode() -> None:
    """As pip has for the peers. In an editable install it may be missing, which would slow each import."""
    for name in ("tapegrad", "tapegrad.autograd", "tapegrad.backends", "tapegrad.nn"):
        compileall.compile_dir(importlib.import_module(name).__path__[0], quiet=1)


class Bench:
    """A process for each variant of each installed engine, which lasts for the `with` block."""

    def __init__(self, engines: list[Engine], options: argparse.Namespace, tolerance: float = TOLERANCE) -> None:
        self.rounds, self.seconds, self.tolerance = options.rounds, options.seconds, tolerance
        self.workers: list[Worker] = []
        write_bytecode()
        if options.avx2:
            avx2.hold_peers()
        for engine in engines:
            if options.avx2 and engine.name in avx2.UNHELD:
                print(f"{engine.name} is skipped: it cannot be held to AVX2", file=sys.stderr)
            elif missing := [package for package in engine.packages if not importlib.util.find_spec(package)]:
                print(f"{engine.name} is skipped: it needs `pip install {' '.join(missing)}`", file=sys.stderr)
            else:
                self.workers += [Worker(engine, settings, options.avx2) for settings in engine.variants]

    def __enter__(self) -> Bench:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self.workers:
            worker.close()

    def compare(self, name: str, build: Build, *figures: str, again: bool = False) -> list[Trial]:
        """Times a task in every process. `figures` names the further fields of each trial to fill.

        With `again`, each of tapegrad's trials gets a `cached_call`.
        """
        print(f"timing {name}", file=sys.stderr)
        trials = [Trial(worker.engine.name, worker.settings) for worker in self.workers]
        pairs = list(zip(trials, self.workers))
        for worker in self.workers:  # they load side by side, but are timed one by one
            worker.send("load", build)
        for pair in pairs:
            _ask(*pair)
        for trial, worker in pairs:
            trial.first_call, trial.results = _ask(trial, worker, "begin") or (0.0, [])
        for trial, worker in pairs:
            if again and "tapegrad" in worker.engine.packages and not trial.failure:
                _begin_again(trial, worker, build)
        _reject_disagreement([trial for trial in trials if trial.results and not trial.failure], self.tolerance)
        for pair in pairs:
            _ask(*pair, "warm_up", self.seconds)
        for turn in range(self.rounds):
            for trial, worker in reversed(pairs) if turn % 2 else pairs:
                trial.seconds.append(_ask(trial, worker, "seconds_per_step"))
        for figure in figures:
            for trial, worker in pairs:
                setattr(trial, figure, _ask(trial, worker, figure))
        return trials


def _ask(trial: Trial, worker: Worker, *request: Any) -> Any:
    """The answer to a request, or to the one already sent. It is None once the trial has failed."""
    if not trial.failure:
        try:
            if request:
                worker.send(*request)
            return worker.receive()
        except WorkerError as error:
            trial.failure = str(error)


def _begin_again(trial: Trial, worker: Worker, build: Build) -> None:
    with contextlib.closing(Worker(worker.engine, worker.settings, worker.is_held, worker.cache)) as later:
        _ask(trial, later, "load", build)
        trial.cached_call, results = _ask(trial, later, "begin") or (0.0, [])
    if not trial.failure and [x.tobytes() for x in results] != [x.tobytes() for x in trial.results]:
        trial.failure = "its results differ when the code comes from the cache"


def _reject_disagreement(trials: list[Trial], tolerance: float) -> None:
    """The reference is the last trial, which is a peer's if there is any."""
    for trial in trials:
        for i, (x, y) in enumerate(zip(trial.results, trials[-1].results, strict=True)):
            if x.shape != y.shape or not np.allclose(x, y, rtol=0, atol=tolerance * float(np.abs(y).max())):
                ours, theirs = (np.array2string(z.ravel(), threshold=4, edgeitems=2) for z in (x, y))
                trial.failure = f"its result {i} is {ours}, of shape {x.shape}, but {trials[-1].engine}'s is {theirs}"
                break


def import_seconds(packages: list[str], rounds: int) -> dict[str, float]:
    """The median time to import each package in a fresh interpreter."""

    def once(package: str) -> float:
        code = f"import time; start = time.perf_counter(); import {package}; print(time.perf_counter() - start)"
        return float(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)

    write_bytecode()
    times = [[once(package) for package in packages] for _ in range(rounds + 1)][1:]  # the first fills the caches
    return dict(zip(packages, map(statistics.median, zip(*times))))
