"""Times gradients through loops and branches beside JAX, CasADi and PyTorch, and prints Markdown tables.

Run nothing else meanwhile. The exit status is 1 if tapegrad failed, or if its results differed from the peers'.
"""

from __future__ import annotations

import argparse
import dataclasses
import functools
import shutil
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import loop_jobs
import numpy as np
import report
from engines import JAX, JIT, TORCH, Engine
from loop_jobs import Namespace, Problem
from measure import Bench, Trial, check_options, command_line
from worker import Task, training
from workloads import FURTHER

CASADI = Engine("CasADi", "with_casadi", ("casadi",), [{}])
OLD_JAX = Engine("older JAX", "", (), [])
ENGINES = {"jit": JIT, "jax": JAX, "old-jax": OLD_JAX, "casadi": CASADI, "torch": TORCH}
TOLERANCE = 1e-8


class Case(NamedTuple):
    problem: Callable[[Namespace, int], Problem]
    size: int
    bound: Callable[[int], int] | None = None  # by the size, enough passes for its `while_loop`


CASES = {
    "lotka-volterra": Case(loop_jobs.lotka_volterra, 1000),
    "kalman": Case(loop_jobs.kalman, 1000),
    "hidden-markov": Case(loop_jobs.hidden_markov, 5000),
    "wave": Case(loop_jobs.wave, 500),
    "newton": Case(loop_jobs.newton, 50, loop_jobs.newton_bound),
    "adaptive": Case(loop_jobs.adaptive, 20, loop_jobs.adaptive_bound),
    "recurrence": Case(loop_jobs.recurrence, 50_000),
    "branching": Case(loop_jobs.branching_recurrence, 50_000),
}
SIZES = {name: case.size for name, case in CASES.items()} | {"lstm": 32}
EVERYTHING = ["lotka-volterra", "lotka-volterra:100000", *list(SIZES)[1:], "lstm:1000"]


def with_tapegrad(case: Case) -> Problem:
    import tapegrad as tg

    names = Namespace(np, tg.asarray, tg.scan, tg.fori_loop, tg.while_loop, tg.cond, tg.stop_gradient, tg.jacobian)
    loss, point = case.problem(names, case.size)
    return tg.jit(tg.value_and_grad(loss)), point


def with_jax(case: Case, mode: str) -> Problem:
    """JAX has no reverse mode through `while_loop`. It can use forward mode, or a scan whose last passes do nothing."""
    import jax
    from jax import lax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_cpu_enable_async_dispatch", False)

    def bounded_loop(goes_on: Any, body: Any, start: Any) -> Any:
        assert case.bound
        return lax.fori_loop(0, case.bound(case.size), lambda _, x: lax.cond(goes_on(x), body, lambda x: x, x), start)

    while_loop = bounded_loop if mode == "a bounded scan" else lax.while_loop
    names = Namespace(
        jax.numpy, jax.numpy.asarray, lax.scan, lax.fori_loop, while_loop, lax.cond, lax.stop_gradient, jax.jacfwd
    )
    loss, point = case.problem(names, case.size)
    if mode == "forward mode":
        return jax.jit(lambda x: jax.jacfwd(lambda x: (loss(x),) * 2, has_aux=True)(x)[::-1]), point
    return jax.jit(jax.value_and_grad(loss)), point


def gradient(case: Case, engine: Engine, settings: dict[str, Any]) -> Task:
    """From a NumPy array to the loss and its gradient as NumPy arrays, as an optimizer of SciPy's would call it."""
    if engine.name == CASADI.name:
        function, point = engine.load().value_and_grad(case.size)
    else:
        function, point = with_tapegrad(case) if engine.name == JIT.name else with_jax(case, settings["mode"])
    return Task(lambda x: [np.asarray(y) for y in function(x)], [(point,)], list)


def engines_for(job: str, options: argparse.Namespace) -> list[Engine]:
    if job == "lstm":
        engines = [JIT, JAX, TORCH]
    else:
        modes = ["a bounded scan", "forward mode"] if CASES[job].bound else ["reverse mode"]
        jax = JAX._replace(packages=("jax",), variants=[{"mode": mode} for mode in modes])
        older = [OLD_JAX._replace(variants=jax.variants, python=options.old_jax)] if options.old_jax else []
        engines = [JIT, *[CASADI] * (job == "lotka-volterra"), *older, jax]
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
        return bench.compare(f"{job}:{size}", build, "peak_bytes")


def parse_arguments() -> argparse.Namespace:
    defaults = ", ".join(f"{job}:{size}" for job, size in SIZES.items())
    parser = command_line(__doc__, f"a job, or job:size; the default sizes are {defaults}", rounds=7, seconds=0.05)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES, help="all by default")
    parser.add_argument("--old-jax", metavar="PYTHON", help="the interpreter of an environment with jax==0.4.31")
    options = parser.parse_args()
    parts = [name.partition(":") for name in options.names or EVERYTHING]
    options.names = [job for job, _, _ in parts]
    check_options(parser, options, SIZES)
    if any(colon and not (size.isdecimal() and int(size)) for _, colon, size in parts):
        parser.error("a size must be a whole number above 0, as in kalman:200")
    if options.old_jax and not shutil.which(options.old_jax):
        parser.error(f"--old-jax needs a Python interpreter, but {options.old_jax} cannot be run")
    options.jobs = [(job, int(size or SIZES[job])) for job, _, size in parts]
    return options


def main() -> int:
    options = parse_arguments()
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
        report.table("First call in a fresh process, ms", report.figures_of(results, lambda x: x.first_call * 1e3), []),
        report.table("Peak memory of the process, MiB", report.figures_of(results, lambda x: x.peak_bytes / 2**20), []),
    ]
    return report.show(results, tables)


if __name__ == "__main__":
    sys.exit(main())
