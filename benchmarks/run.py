"""Times tapegrad beside JAX, PyTorch and micrograd, and prints Markdown tables. Run nothing else meanwhile.

The exit status is 1 if tapegrad failed, or if its results differed from the peers'.
"""

from __future__ import annotations

import argparse
import dataclasses
import functools
import json
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import random_sizes
import report
from engines import (
    EAGER,
    JAX,
    JIT,
    MICROGRAD,
    ON_GPU,
    TORCH,
    TORCH_ALL_THREADS,
    TORCH_COMPILE,
    TORCH_ONE_THREAD,
    Engine,
)
from measure import Bench, check_options, command_line, import_seconds
from small_ops import PROGRAMS
from worker import TRAINING, Task, training
from workloads import FURTHER, WORKLOADS, Workload

NAMES = {"cpu": [*WORKLOADS, *FURTHER, *PROGRAMS, "import"], "cuda": [*TRAINING]}
LARGE = 2048  # the side of a product that runs at the machine's full rate


def parse_arguments() -> argparse.Namespace:
    choices = "; ".join(f"on {device}, any of {', '.join(names)}" for device, names in NAMES.items())
    parser = command_line(__doc__, f"{choices}; all by default; or a name that --random printed", 7, 0.1)
    parser.add_argument("--device", choices=NAMES, default="cpu", help="where every engine runs (default cpu)")
    parser.add_argument("--json", action="store_true", help="print every measurement as JSON instead")
    parser.add_argument("--torch-compile", action="store_true", help="also time torch.compile, which takes minutes")
    parser.add_argument("--random", type=int, metavar="SEED", help="time workloads whose sizes are drawn from a seed")
    parser.add_argument("--count", type=int, default=12, help="how many --random draws (default 12)")
    options = parser.parse_args()
    if options.random is not None:
        options.names += random_sizes.draw(options.random, options.count)
    options.names = list(dict.fromkeys(options.names or NAMES[options.device]))
    try:
        options.spelled = {name: random_sizes.parse(name) for name in options.names if ":" in name}
    except ValueError as error:
        parser.error(str(error))
    check_options(parser, options, [*NAMES[options.device], *options.spelled])
    if options.count < 1:
        parser.error("--count must be above 0")
    if options.torch_compile and options.device != "cpu":
        parser.error("--torch-compile is for the CPU only")
    from tapegrad import backends  # not at the top, which the peers' processes run too

    try:
        backends.use(options.device)
    except backends.BackendError as error:
        parser.error(str(error))
    return options


def large_product(engine: Engine, settings: dict[str, Any]) -> Task:
    library = engine.load().library(**settings)
    x = library.asarray(np.random.default_rng(0).random((LARGE, LARGE), "float32"))
    product = library.jit(lambda x: x @ x) if settings.get("jit") else lambda x: x @ x
    return Task(product, [(x,)], read=lambda y: [np.asarray(y)[0].copy()])


def multiply_adds_per_second(options: argparse.Namespace) -> float:
    with Bench([JIT, EAGER, JAX, TORCH_ALL_THREADS], options) as bench:
        trials = bench.compare("a large product", large_product)
    return LARGE**3 / min(min(trial.seconds) for trial in trials if not trial.failure)


def engines_for(workload: Workload, options: argparse.Namespace) -> list[Engine]:
    if options.device == "cuda":
        return ON_GPU
    # torch.compile cannot differentiate twice.
    return [
        JIT,
        EAGER,
        JAX,
        TORCH,
        *([TORCH_COMPILE] if options.torch_compile and workload.loss != "laplacian" else []),
    ]


def measure(options: argparse.Namespace) -> report.Results:
    results, workloads = {}, TRAINING | FURTHER
    for name in options.names:  # in fresh processes, for the sake of the first call and the peak memory
        if name in workloads:
            with Bench(engines_for(workloads[name], options), options) as bench:
                build = functools.partial(training, workloads[name])
                results[name] = bench.compare(name, build, "peak_bytes", "launches", again=options.device == "cpu")
        elif name in PROGRAMS:
            scalars_only = [] if PROGRAMS[name].needs_arrays else [MICROGRAD]
            with Bench([EAGER, *scalars_only, TORCH_ONE_THREAD], options) as bench:
                results[name] = bench.compare(name, PROGRAMS[name].build)
    if options.spelled:
        with Bench(ON_GPU if options.device == "cuda" else [JIT, JAX, TORCH], options) as bench:
            for name, workload in options.spelled.items():
                results[name] = bench.compare(name, functools.partial(training, workload), "launches")
    return results


def among(results: report.Results, names: dict[str, Any]) -> report.Results:
    return {name: trials for name, trials in results.items() if name in names}


def cpu_tables(results: report.Results, options: argparse.Namespace) -> Iterator[str]:
    if chosen := among(results, WORKLOADS):
        yield from report.training_tables(chosen)
        yield report.floor_table(report.microseconds(chosen), WORKLOADS, multiply_adds_per_second(options))
    if chosen := among(results, FURTHER):
        yield report.steps_table("An LSTM's training step, and inference at batch 1", report.microseconds(chosen))
    if chosen := among(results, options.spelled):
        figures = report.worst_first(report.microseconds(chosen), JIT.name)
        yield report.steps_table("One training step at other sizes (family:sizes:batch:dtype), worst first", figures)
    if chosen := among(results, PROGRAMS):
        yield report.small_ops_table(chosen)


def main() -> int:
    options = parse_arguments()
    results = measure(options)
    imports = import_seconds(["tapegrad", "numpy"], options.rounds) if "import" in options.names else {}
    if options.json:
        trials = {name: [dataclasses.asdict(x) for x in each] for name, each in results.items()}
        everything = {"machine": report.machine(options.device), "trials": trials, "import": imports}
        print(json.dumps(everything, indent=1, default=np.ndarray.tolist))
    else:
        tables = list(report.gpu_tables(results) if options.device == "cuda" else cpu_tables(results, options))
        report.show(results, [*tables, report.import_table(imports)] if imports else tables, options.device)
    return report.status(results)


if __name__ == "__main__":
    sys.exit(main())
