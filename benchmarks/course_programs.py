"""Times a training step of each program in examples/pytorch/ beside PyTorch, and prints Markdown tables.

Run nothing else meanwhile. The exit status is 1 if tapegrad failed, or if its losses differed from PyTorch's.
"""

from __future__ import annotations

import functools
import itertools
import runpy
import sys
from pathlib import Path
from typing import Any

import numpy as np
import report
from engines import EAGER, JIT, TORCH, Engine
from measure import Bench, check_options, command_line
from worker import Task

COMPARE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "pytorch" / "compare.py"))
MODES = {JIT.name: "jit", EAGER.name: "eager", TORCH.name: "PyTorch"}
BATCHES, CHECKED = 40, 3


def task(name: str, engine: Engine, settings: dict[str, Any]) -> Task:
    """The program's own step, on the arguments that its `main` passes first. `main` itself trains nothing."""
    engine.load().library(**settings)
    program = COMPARE["load"](name, MODES[engine.name])
    step, program.train_step = program.train_step, lambda *_: np.zeros(2)
    _, batches, _ = COMPARE["run"](program, BATCHES)
    calls = itertools.count()

    def on_pytorch(*batch: Any) -> Any:
        if next(calls) >= CHECKED:
            return step(*batch)
        with COMPARE["same_random_numbers"]():
            return step(*batch)

    return Task(on_pytorch if engine.name == TORCH.name else step, batches, lambda x: [np.array(x)], CHECKED)


def main() -> int:
    parser = command_line(__doc__, f"any of {', '.join(COMPARE['PROGRAMS'])}; all by default", 7, 0.3)
    options = parser.parse_args()
    check_options(parser, options, COMPARE["PROGRAMS"])
    results = {}
    for name in options.names or COMPARE["PROGRAMS"]:
        with Bench([JIT, EAGER, TORCH], options) as bench:
            results[name] = bench.compare(name, functools.partial(task, name))
    # PyTorch's first call would include the cost of borrowing tapegrad's random numbers.
    ours = {name: [x for x in trials if x.engine != TORCH.name] for name, trials in results.items()}
    first_calls = report.figures_of(ours, lambda trial: trial.first_call * 1e3)
    steps = report.steps_table("One training step", report.microseconds(results))
    return report.show(results, [steps, report.table("First call in a fresh process, ms", first_calls, [])])


if __name__ == "__main__":
    sys.exit(main())
