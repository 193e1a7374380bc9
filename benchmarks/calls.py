"""Times the calls in call_cases.py: eager beside NumPy and SciPy, and compiled, with the gradient, beside JAX.

Run nothing else meanwhile. The exit status is 1 if tapegrad failed, or if its results differed from the peers'.
"""

from __future__ import annotations

import functools
import importlib
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np
import report
from call_cases import CASES, SIZES
from derivative_jobs import library
from derivatives import ENGINES, read
from engines import EAGER, JIT, Engine
from measure import Bench, check_options, command_line
from worker import Task

SCIPY, JAX = ENGINES["scipy"], ENGINES["jax"]
PACKAGES = {EAGER.name: "tapegrad.scipy", JIT.name: "tapegrad.scipy", SCIPY.name: "scipy", JAX.name: "jax.scipy"}


def build(name: str, size: str, engine: Engine, settings: dict[str, Any]) -> Task:
    modules = {
        x: importlib.import_module(f"{PACKAGES[engine.name]}.{x}") for x in ("linalg", "signal", "special", "stats")
    }
    tools, case = library("jax" if engine.name == JAX.name else "jit"), CASES[name]
    call = functools.partial(case.call, SimpleNamespace(np=tools.np, **modules))
    operands, transforms = case.operands(SIZES[size]), tools.transforms
    if engine.name in (EAGER.name, SCIPY.name):
        return Task(call, [operands if engine.name == SCIPY.name else tuple(map(transforms.tensor, operands))], read)
    compiled = transforms.jit(transforms.value_and_grad(lambda x, y: np.sum(call(x, y) ** 2)))
    if engine.name == JIT.name:
        return Task(compiled, [operands], read)
    transforms.config.update("jax_enable_x64", True)
    transforms.config.update("jax_cpu_enable_async_dispatch", False)
    return Task(lambda x, y: transforms.block_until_ready(compiled(x, y)), [transforms.device_put(operands)], read)


def main() -> int:
    parser = command_line(__doc__, "calls; all by default", rounds=3, seconds=0.01)
    options = parser.parse_args()
    check_options(parser, options, CASES)
    results, tables = {}, []
    for title, ours, peer in (("A value", EAGER, SCIPY), ("A value and its gradient", JIT, JAX)):
        with Bench([ours, peer], options, 1e-6) as bench:
            trials = {
                f"{name}:{size}": bench.compare(f"{name}:{size}", functools.partial(build, name, size))
                for name in options.names or CASES
                for size in SIZES
            }
        ratio = f"over {peer.name}", ours.name, [peer.name]
        tables.append(report.table(f"{title}, µs", report.microseconds(trials), [ratio]))
        results |= {f"{ours.name}, {label}": each for label, each in trials.items()}
    return report.show(results, tables)


if __name__ == "__main__":
    sys.exit(main())
