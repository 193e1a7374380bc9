"""The engines, and the settings under which each is tried.

An engine's module offers `training_step(workload, **settings)`, which returns a step and its batches,
`leaf_maker(**settings)` for the programs of small ops, and `library(**settings)` for single ops, or some of these.
"""

from __future__ import annotations

import importlib
import os
from typing import Any, NamedTuple

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Engine(NamedTuple):
    name: str
    module: str
    packages: tuple[str, ...]
    variants: list[dict[str, Any]]  # each runs in a process of its own, and the best counts
    python: str | None = None  # the interpreter of another environment, if it runs in one

    def load(self) -> Any:
        return importlib.import_module(f"engines.{self.module}")


_THREADS = [{"threads": count} for count in sorted({1, min(2, CORES), CORES})]

JIT = Engine("tapegrad jit", "with_tapegrad", ("tapegrad",), [{"jit": True}])
EAGER = Engine("tapegrad eager", "with_tapegrad", ("tapegrad",), [{"jit": False}])
JAX = Engine("JAX", "with_jax", ("jax", "optax"), [{"async_dispatch": True}, {"async_dispatch": False}])
TORCH = Engine("PyTorch", "with_torch", ("torch",), _THREADS)
TORCH_ONE_THREAD = TORCH._replace(variants=_THREADS[:1])
TORCH_ALL_THREADS = TORCH._replace(variants=_THREADS[-1:])
TORCH_COMPILE = Engine("torch.compile", "with_torch", ("torch",), [{**x, "compiled": True} for x in _THREADS])
MICROGRAD = Engine("micrograd", "with_micrograd", ("micrograd",), [{}])
CASADI = Engine("CasADi", "with_casadi", ("casadi",), [{}])
OLD_JAX = Engine("older JAX", "jax_loops", (), [])

TORCH_GRAPH = Engine("PyTorch graph", "with_torch", ("torch",), [{"device": "cuda", "graphed": True}])
ON_GPU = [
    JIT._replace(variants=[{"jit": True, "device": "cuda"}]),
    JAX._replace(variants=[{"device": "cuda"}]),
    TORCH_GRAPH,
    TORCH._replace(variants=[{"device": "cuda"}]),
]
