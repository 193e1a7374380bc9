"""Times the models that people bring beside PyTorch, ONNX Runtime and JAX, in float32, and prints Markdown tables.

Run nothing else meanwhile. The exit status is 1 if tapegrad failed, or if its results differed from the peers'.
"""

from __future__ import annotations

import argparse
import functools
import itertools
import random
import sys

import report
from engines import EAGER, JAX, JIT, OLD_JAX, TORCH_ALL_THREADS, Engine
from measure import Bench, Trial, add_engine_options, check_options, command_line
from model_jobs import JOBS, MULTIPLES, task
from random_sizes import log_uniform

PLAIN = TORCH_ALL_THREADS
TUNED = PLAIN._replace(name="PyTorch, tuned", variants=[{**PLAIN.variants[0], "tuned": True}])
ENGINES = {
    "jit": JIT,
    "eager": EAGER,
    "onnx": Engine("ONNX Runtime", "with_onnxruntime", ("onnxruntime", "onnx", "torch"), [{}]),
    "old-jax": OLD_JAX._replace(module="jax_models", variants=[{}]),
    "jax": Engine(JAX.name, "jax_models", ("jax",), [{}]),
    "tuned": TUNED,
    "torch": PLAIN,
}


def draw(seed: int, count: int) -> list[str]:
    """Names of jobs at random sizes. The jobs take turns."""
    generator, names = random.Random(seed), []
    for name, job in itertools.islice(itertools.cycle(JOBS.items()), count):
        sizes = {key: log_uniform(generator, low, high) for key, (_, low, high) in job.sizes.items()}
        names.append(f"{name}:{','.join(str(x - x % MULTIPLES.get((name, key), 1)) for key, x in sizes.items())}")
    return names


def parse(name: str) -> tuple[str, dict[str, int]]:
    """The job and the sizes in a name such as `resnet:4,96`. Sizes that are left out have their usual values."""
    job, colon, rest = name.partition(":")
    if job not in JOBS:
        raise ValueError(f"unknown name {job}; choose from {', '.join(JOBS)}")
    given, usual = rest.split(",") if colon else [], {key: x for key, (x, _, _) in JOBS[job].sizes.items()}
    if len(given) > len(usual) or not all(x.isdecimal() and int(x) for x in given):
        raise ValueError(f"{job} takes whole numbers above 0 for {', '.join(usual)}, but got {rest!r}")
    return job, usual | dict(zip(usual, map(int, given)))


def parse_arguments() -> argparse.Namespace:
    choices = " ".join(f"{name}:{','.join(job.sizes)}" for name, job in JOBS.items())
    parser = command_line(__doc__, f"a job, with or without sizes: {choices}; all by default", 5, 0.2)
    add_engine_options(parser, ENGINES)
    parser.add_argument("--random", type=int, metavar="SEED", help="time jobs whose sizes are drawn from a seed")
    parser.add_argument("--count", type=int, default=len(JOBS), help=f"how many --random draws (default {len(JOBS)})")
    options = parser.parse_args()
    if options.count < 1:
        parser.error("--count must be above 0")
    options.names += [] if options.random is None else draw(options.random, options.count)
    try:
        options.jobs = {name: parse(name) for name in options.names or JOBS}
    except ValueError as error:
        parser.error(str(error))
    check_options(parser, options, options.jobs)
    return options


def engines_for(job: str, options: argparse.Namespace) -> list[Engine]:
    chosen = {"eager", "torch", *(() if job == "load" else ("jit", "tuned")), *JOBS[job].peers} & {*options.engines}
    if not options.old_jax:
        chosen -= {"old-jax"}
    return [
        engine._replace(python=options.old_jax) if key == "old-jax" else engine
        for key, engine in ENGINES.items()
        if key in chosen
    ]


def compare(name: str, options: argparse.Namespace) -> list[Trial]:
    """In fresh processes, for the sake of the first call and the peak memory."""
    job, sizes = options.jobs[name]
    with Bench(engines_for(job, options), options) as bench:
        return bench.compare(name, functools.partial(task, JOBS[job], sizes), "peak_bytes")


def main() -> int:
    options = parse_arguments()
    results = {name: compare(name, options) for name in options.jobs}
    ratios = [
        ("jit over PyTorch", JIT.name, [PLAIN.name]),
        ("jit over the best peer", JIT.name, [x.name for x in ENGINES.values() if x not in (JIT, EAGER)]),
        ("eager over PyTorch", EAGER.name, [PLAIN.name]),
    ]
    steady = report.table("One step, ms", report.figures_of(results, lambda trial: trial.median * 1e3), ratios, True)
    # Where PyTorch borrows tapegrad's random numbers, its first call and its memory include tapegrad's.
    alone = {
        name: [x for x in trials if x.engine != PLAIN.name or not JOBS[options.jobs[name][0]].draws_noise]
        for name, trials in results.items()
    }
    return report.show(results, [steady, *report.start_and_memory_tables(alone)])


if __name__ == "__main__":
    sys.exit(main())
