"""Times the derivatives in derivative_jobs/ beside JAX, CasADi, folx and others, and prints Markdown tables.

Run nothing else meanwhile. The exit status is 1 if tapegrad failed, or if its results differed from the peers'.
"""

from __future__ import annotations

import argparse
import functools
import sys
from typing import Any

import numpy as np
import report
from derivative_jobs import Job, all_jobs
from engines import CASADI, EAGER, JAX, JIT, OLD_JAX, TORCH, Engine
from measure import Bench, Trial, sized_options
from worker import Task

HIPS = Engine("HIPS autograd", "", ("autograd",), [{}])
FOLX = Engine("folx", "", ("folx",), [{}])
ENGINES = {
    "eager": EAGER,
    "jit": JIT,
    "scipy": Engine("SciPy", "", ("scipy",), [{}]),
    "hips": HIPS,
    "torch": TORCH,
    "casadi": CASADI,
    "folx": FOLX,
    "old-jax": OLD_JAX,
    "jax": JAX._replace(packages=("jax",)),
}


def read(result: Any) -> list[np.ndarray]:
    """The arrays of a result. Those of a sparse array are its stored values, column after column."""
    if isinstance(result, (tuple, list)):
        return [array for part in result for array in read(part)]
    if hasattr(result, "tocsc"):
        return [result.tocsc().sorted_indices().data]
    return [np.asarray(result.detach() if hasattr(result, "detach") else result)]


def task(name: str, size: int, engine: Engine, settings: dict[str, Any]) -> Task:
    is_jax = engine.name in (JAX.name, OLD_JAX.name, FOLX.name)
    if is_jax:
        import jax

        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_cpu_enable_async_dispatch", False)
    if "threads" in settings:
        import torch

        torch.set_num_threads(settings["threads"])
    function, *arguments = all_jobs()[name].forms_of(settings["engine"])[settings["form"]](size)

    def waited_for(*arguments: Any) -> Any:
        result = function(*arguments)
        return np.asarray(result) if hasattr(result, "shape") else jax.block_until_ready(result)

    return Task(waited_for if is_jax else function, [arguments], read)


def engines_for(job: Job, options: argparse.Namespace) -> list[Engine]:
    """Each with a variant for each of its forms, which PyTorch runs with each number of threads."""
    engines = []
    for key, engine in ENGINES.items():
        if key in options.engines and (engine is not OLD_JAX or options.old_jax):
            if engine is OLD_JAX:
                key, engine = "jax", engine._replace(python=options.old_jax)
            forms = [{"engine": key, "form": i} for i in range(len(job.forms_of(key)))]
            variants = [form | threads for form in forms for threads in (TORCH.variants if engine is TORCH else [{}])]
            engines += [engine._replace(variants=variants)] if variants else []
    return engines


def compare(name: str, size: int, options: argparse.Namespace) -> list[Trial]:
    """In fresh processes, for the sake of the first call and the peak memory."""
    job = all_jobs()[name]
    with Bench(engines_for(job, options), options, job.tolerance) as bench:
        return bench.compare(f"{name}:{size}", functools.partial(task, name, size), "peak_bytes")


def main() -> int:
    options = sized_options(__doc__, {name: job.sizes for name, job in all_jobs().items()}, ENGINES)
    results = {f"{name}:{size}": compare(name, size, options) for name, size in options.jobs}
    peers = [engine.name for engine in ENGINES.values() if engine not in (EAGER, JIT)]
    ratios = [
        ("eager over the best eager peer", EAGER.name, [HIPS.name, TORCH.name]),
        ("jit over the best peer", JIT.name, peers),
    ]
    steady = report.table("One derivative, µs", report.microseconds(results), ratios)
    return report.show(results, [steady, *report.start_and_memory_tables(results)])


if __name__ == "__main__":
    sys.exit(main())
