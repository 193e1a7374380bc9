"""Measures tapegrad against itself, and prints Markdown tables. Run nothing else meanwhile.

Memory is the arena of a compiled step, or the most that an eager step allocates.
"""

from __future__ import annotations

import argparse
import functools
import os
import statistics
import sys
from typing import Any

import report
from engines import EAGER, JIT, Engine
from measure import Bench, Trial, check_options, command_line
from worker import Build, Task, Worker, training
from workloads import WORKLOADS, residual

Outcome = tuple[report.Results, str]


def _measure(name: str, build: Build, engines: list[Engine], options: argparse.Namespace) -> list[Trial]:
    with Bench(engines, options) as bench:
        return bench.compare(name, build, "working_bytes")


def _changes(title: str, pairs: dict[str, tuple[Trial, Trial]]) -> str:
    """A table of the figures of pairs of trials, and their ratios."""

    def change(before: float, after: float) -> str:
        return f"{report.number(before)} to {report.number(after)}" + (f" ({after / before:.2f}x)" if before else "")

    rows = [
        [
            name,
            change(a.median * 1e3, b.median * 1e3),
            change(a.working_bytes / 2**20, b.working_bytes / 2**20),
            change(a.first_call, b.first_call),
        ]
        for name, (a, b) in pairs.items()
        if not a.failure and not b.failure
    ]
    return report.markdown(title, ["case", "step, ms", "memory, MiB", "first call, s"], rows)


def checkpoint(options: argparse.Namespace) -> Outcome:
    engines = [x._replace(variants=[x.variants[0] | {"checkpoint": on} for on in (False, True)]) for x in (EAGER, JIT)]
    trials = _measure("checkpoint", functools.partial(training, residual(512, 32, 64, 64, 10)), engines, options)
    title = "64 residual blocks of width 64 at batch 512, without and with a checkpoint for each"
    return {"checkpoint": trials}, _changes(title, {a.engine: (a, b) for a, b in zip(trials[::2], trials[1::2])})


def scalar_chain(ops: int, engine: Engine, settings: dict[str, Any]) -> Task:
    """Each link has constants of its own, and the gradient neither vanishes nor explodes."""
    tg = engine.load().library(**settings)

    def chain(x: Any) -> Any:
        y = x
        for i in range(ops // 4):
            y = (y * (0.5 + i / ops) + x).tanh() - 0.1
        return y

    slope = tg.grad(chain)
    return Task(tg.jit(slope) if settings["jit"] else slope, [(tg.tensor(0.3),)])


def element_loop(steps: int, engine: Engine, settings: dict[str, Any]) -> Task:
    """A recurrence that reads and writes one array, an element at a time."""
    tg = engine.load().library(**settings)

    def recurrence(u: Any) -> Any:
        x = tg.zeros(steps)
        for i in range(1, steps):
            x[i] = x[i - 1] * u[0] + u[i]
        return (x * x).sum()

    slope = tg.grad(recurrence)
    return Task(tg.jit(slope) if settings["jit"] else slope, [(tg.linspace(0.5, 1, steps),)])


GROWTH: dict[str, list[Build]] = {
    "2,000 to 20,000 scalar ops": [functools.partial(scalar_chain, ops) for ops in (2000, 20_000)],
    "1,000 to 10,000 writes to x[i]": [functools.partial(element_loop, steps) for steps in (1000, 10_000)],
    "batch 200 to 2,000": [functools.partial(training, residual(batch, 32, 64, 8, 10)) for batch in (200, 2000)],
    "8 to 80 residual blocks": [functools.partial(training, residual(64, 32, 64, depth, 10)) for depth in (8, 80)],
}


def growth(options: argparse.Namespace) -> Outcome:
    results: report.Results = {}
    pairs: dict[str, tuple[Trial, Trial]] = {}
    for name, builds in GROWTH.items():
        small, large = (_measure(name, build, [JIT, EAGER], options) for build in builds)
        results[name] = small + large
        pairs |= {f"{name}, {a.engine}": (a, b) for a, b in zip(small, large)}
    return results, _changes("Ten times the work", pairs)


def _slowest(workers: list[Worker]) -> float:
    for worker in workers:
        worker.send("seconds_per_step")
    return max([worker.receive() for worker in workers])


def sharing(options: argparse.Namespace) -> Outcome:
    if hasattr(os, "sched_setaffinity"):  # the workers inherit it
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    results, rows = {}, []
    with Bench([JIT, JIT], options) as bench:
        for name in ("digits", "fashion"):
            results[name] = bench.compare(name, functools.partial(training, WORKLOADS[name]))
            turns = [(_slowest(bench.workers[:1]), _slowest(bench.workers)) for _ in range(options.rounds)]
            alone, together = (statistics.median(times) * 1e6 for times in zip(*turns))
            rows.append([name, report.number(alone), report.number(together), f"{together / alone:.2f}x"])
    header = ["workload", "alone", "the slower of two at once", "ratio"]
    return results, report.markdown("A compiled training step on two cores, µs", header, rows)


TABLES = {"checkpoint": checkpoint, "growth": growth, "sharing": sharing}  # the last gives up cores


def main() -> int:
    parser = command_line(__doc__, f"any of {', '.join(TABLES)}; all by default", rounds=5, seconds=0.2)
    options = parser.parse_args()
    check_options(parser, options, TABLES)
    results, tables = zip(*(table(options) for name, table in TABLES.items() if name in (options.names or TABLES)))
    return report.show({name: trials for each in results for name, trials in each.items()}, tables)


if __name__ == "__main__":
    sys.exit(main())
