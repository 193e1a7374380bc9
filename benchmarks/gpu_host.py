"""What a step on the GPU costs the host: its time, and its calls of CUDA. It needs CuPy, but no GPU.

The real CuPy runs on the tests' mock driver, where no kernel runs. So the times leave out the GPU's work and the real
driver's, and include about a microsecond for each call of the mock.

    python benchmarks/gpu_host.py [workload ...]
"""

from __future__ import annotations

import argparse
import importlib
import sys
import time
from collections.abc import Callable
from pathlib import Path

from engines.torch_style import build_batches, build_loss, build_model, build_step
from worker import TRAINING
from workloads import Workload

import tapegrad as tg

COUNTED = ("graphs", "nodes", "kernels", "uploads", "waits", "arrays", "mallocs", "instantiations")
WAYS = ("step", "loss", "nothing")
"""What is under `tg.jit`. With "loss", the backward pass is compiled too, but the optimizer is not."""


def training(workload: Workload, jitted: str) -> tuple[Callable[[int], object], int]:
    """A function that takes the step of a given number, and how many parameters it trains."""
    model = build_model(tg, workload, tg.nn.ResidualBlock)
    optimizer = getattr(tg.optim, workload.optimizer)(model.parameters(), **workload.settings)
    loss = build_loss(tg, workload, model)
    step = build_step(tg.jit(loss) if jitted == "loss" else loss, optimizer)
    step, batches = tg.jit(step) if jitted == "step" else step, build_batches(tg, workload, "cuda")
    return lambda number: step(*batches[number % len(batches)]), len(list(model.parameters()))


def microseconds(step: Callable[[int], object]) -> float:
    """For one step, in the quickest round of 20."""
    times, end = [], time.perf_counter() + 0.3
    while (start := time.perf_counter()) < end:
        for number in range(20):
            step(number)
        times.append(time.perf_counter() - start)
    return min(times) / 20 * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="workload", help=f"any of {', '.join(TRAINING)}")
    parser.add_argument("--jit", choices=WAYS, default="step", help="what to compile")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(TRAINING):
        parser.error(f"there is no workload called {min(unknown)}")

    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    mock_driver = importlib.import_module("gpu.mock_driver")
    mock_driver.install()
    tg.backends.use("cupy")
    print(f"| workload | parameters | µs | {' | '.join(COUNTED)} |\n| --- |{' ---: |' * (len(COUNTED) + 2)}")
    for name in options.workloads or TRAINING:
        step, parameters = training(TRAINING[name], options.jit)
        counts = mock_driver.steady_counts(step)
        cells = " | ".join(f"{counts.get(key, 0):g}" for key in COUNTED)
        print(f"| {name} | {parameters} | {microseconds(step):.1f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
