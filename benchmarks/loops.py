"""Times gradients through loops and branches beside JAX, CasADi and PyTorch, and prints Markdown tables.

Run nothing else meanwhile. The exit status is 1 if tapegrad failed, or if its results differed from the peers'.
"""

from __future__ import annotations

import argparse
import dataclasses
import functools
import sys
from typing import Any, NamedTuple

import loop_jobs
import numpy as np
import report
from engines import CASADI, JAX, JIT, OLD_JAX, TORCH, Engine
from measure import Bench, Trial, sized_options
from worker import Task, training
from workloads import FURTHER

ENGINES = {"jit": JIT, "jax": JAX, "old-jax": OLD_JAX, "casadi": CASADI, "torch": TORCH}
TOLERANCE = 1e-8


class Case(NamedTuple):
    job: type[loop_jobs.Job]
    size: int
    modes: tuple[str, ...] = ("reverse mode",)  # that are worth trying with JAX


OF_WHILE, OF_SCALARS = ("a bounded scan", "forward mode"), ("reverse mode", "an unrolled scan")
CASES = {
    "lotka-volterra": Case(loop_jobs.LotkaVolterra, 1000),
    "misfit": Case(loop_jobs.Misfit, 1000),
    "kalman": Case(loop_jobs.Kalman, 1000),
    "hidden-markov": Case(loop_jobs.HiddenMarkov, 5000),
    "wave": Case(loop_jobs.Wave, 500),
    "newton": Case(loop_jobs.Newton, 50, OF_WHILE),
    "adaptive": Case(loop_jobs.Adaptive, 20, OF_WHILE),
    "recurrence": Case(loop_jobs.Recurrence, 50_000, OF_SCALARS),
    "branching": Case(loop_jobs.Branching, 50_000, OF_SCALARS),
}
LONG = {"lotka-volterra": [100_000], "misfit": [100_000]}
SIZES = {name: [case.size, *LONG.get(name, [])] for name, case in CASES.items()} | {"lstm": [32, 1000]}


def with_tapegrad(case: Case) -> tuple[Any, np.ndarray]:
    import tapegrad as tg

    job = case.job(case.size)
    return tg.jit(tg.value_and_grad(job.loss)), job.point


def gradient(case: Case, engine: Engine, settings: dict[str, Any]) -> Task:
    """From a NumPy array to the loss and its gradient as NumPy arrays, as an optimizer of SciPy's would call it."""
    if engine.name == JIT.name:
        function, point = with_tapegrad(case)
    else:
        function, point = engine.load().value_and_grad(case.job.__name__, case.size, **settings)
    return Task(lambda x: [np.asarray(y) for y in function(x)], [(point,)], list)


def engines_for(job: str, options: argparse.Namespace) -> list[Engine]:
    if job == "lstm":
        engines = [JIT, JAX, TORCH]
    else:
        jax = Engine(JAX.name, "jax_loops", ("jax",), [{"mode": mode} for mode in CASES[job].modes])
        older = [OLD_JAX._replace(variants=jax.variants, python=options.old_jax)] if options.old_jax else []
        engines = [JIT, *[CASADI] * (job in ("lotka-volterra", "misfit")), *older, jax]
    return [engine for engine in engines if engine.name in {ENGINES[name].name for name in options.engines}]


def compare(job: str, size: int, options: argparse.Namespace) -> list[Trial]:
    """In fresh processes, for the sake of the first call and the peak memory."""
    if job == "lstm":
        build = functools.partial(training, dataclasses.replace(FURTHER[job], length=(size,)))
        bench = Bench(engines_for(job, options), options)
    else:
        build = functools.partial(gradient, CASES[job]._replace(size=size))
        bench = Bench(engines_for(job, options), options, TOLERANCE)
    with bench:
        return bench.compare(f"{job}:{size}", build, "peak_bytes", again=True)


def main() -> int:
    options = sized_options(__doc__, SIZES, ENGINES)
    results = {f"{job}:{size}": compare(job, size, options) for job, size in options.jobs}
    peers = [engine.name for engine in ENGINES.values() if engine is not JIT]
    ratios = [("jit over the best peer", JIT.name, peers)]
    modes = [
        f"On {name}, {engine} does best with {trial.settings['mode']}."
        for name, trials in results.items()
        for engine, trial in report.best(trials, lambda trial: trial.median).items()
        if trial.settings.get("mode", "reverse mode") != "reverse mode"
    ]
    tables = [
        report.table("A loss and its gradient, or the LSTM's training step, µs", report.microseconds(results), ratios),
        *([" ".join(modes)] if modes else []),
        *report.start_and_memory_tables(results),
    ]
    return report.show(results, tables)


if __name__ == "__main__":
    sys.exit(main())
