"""Results as Markdown tables."""

from __future__ import annotations

import contextlib
import importlib.metadata
import platform
import re
import statistics
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from engines import CORES, EAGER, JAX, JIT, MICROGRAD, TORCH, TORCH_COMPILE, TORCH_GRAPH
from measure import Trial
from small_ops import PROGRAMS
from worker import GPU_ONLY

Results = dict[str, list[Trial]]
Figures = dict[str, dict[str, float]]  # by row, then by engine
Ratio = tuple[str, str, list[str]]  # a heading, our engine, and the peers of which the best is compared with it

_PEERS = [JAX.name, TORCH.name, TORCH_COMPILE.name, TORCH_GRAPH.name]


def machine(device: str = "cpu") -> dict[str, str]:
    """The hardware, and the version of everything that is installed and timed."""
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    model = re.search(r"model name\s*: (.*)", text)
    vectors = [name for name in ("avx2", "avx512f", "asimd") if name in text.split()]
    about = {
        "CPU": ", ".join([model[1] if model else platform.machine(), f"{CORES} cores", *vectors]),
        "system": platform.system(),
        "Python": platform.python_version(),
    }
    if device == "cuda":
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        about = {"GPU": subprocess.check_output(query, text=True).splitlines()[0].replace(", ", ", driver "), **about}
    for package in (
        "tapegrad",
        "numpy",
        "llvmlite",
        "cupy-cuda12x",
        "cupy-cuda13x",
        "jax",
        "optax",
        "torch",
        "micrograd",
    ):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            about[package] = importlib.metadata.version(package)
    return about


def _best(trials: list[Trial], figure: Callable[[Trial], float]) -> dict[str, Trial]:
    """Each engine's trial with the lowest figure."""
    valid = [trial for trial in trials if not trial.failure]
    return {x.engine: min((y for y in valid if y.engine == x.engine), key=figure) for x in valid}


def _figures(results: Results, figure: Callable[[Trial], float]) -> Figures:
    return {name: {engine: figure(x) for engine, x in _best(xs, figure).items()} for name, xs in results.items()}


def _number(x: float) -> str:
    return f"{x:,.0f}" if x >= 100 else f"{x:#.3g}"


def _markdown(title: str, header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return f"### {title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _table(title: str, figures: Figures, ratios: list[Ratio], with_mean: bool = False) -> str:
    engines = list(dict.fromkeys(engine for row in figures.values() for engine in row))
    gains = {
        heading: {
            name: min(row[peer] for peer in peers if peer in row) / row[ours]
            for name, row in figures.items()
            if ours in row and row.keys() & peers
        }
        for heading, ours, peers in ratios
    }
    gains = {heading: column for heading, column in gains.items() if column}
    rows = [
        [name]
        + [_number(row[engine]) if engine in row else "" for engine in engines]
        + [f"{column[name]:.2f}x" if name in column else "" for column in gains.values()]
        for name, row in figures.items()
    ]
    if with_mean and gains and len(rows) > 1:
        means = [
            f"{statistics.geometric_mean(column.values()):.2f}x" if len(column) == len(rows) else ""
            for column in gains.values()
        ]
        rows.append(["geometric mean", *[""] * len(engines), *means])
    return _markdown(title, ["workload", *engines, *gains], rows)


def training_tables(results: Results) -> Iterator[str]:
    yield _table(
        "One training step, µs",
        _figures(results, lambda trial: trial.median * 1e6),
        [("jit over the faster peer", JIT.name, _PEERS), ("eager over eager PyTorch", EAGER.name, [TORCH.name])],
        with_mean=True,
    )
    choices: dict[str, list[str]] = {}
    for name, trials in results.items():
        for engine, trial in _best(trials, lambda trial: trial.median).items():
            if engine in _PEERS:
                settings = ", ".join(f"{key}={value}" for key, value in trial.settings.items())
                choices.setdefault(f"{engine} with {settings}", []).append(name)
    if choices:
        yield "Best settings: " + "; ".join(f"{x} on {', '.join(names)}" for x, names in sorted(choices.items())) + "."
    yield _table(
        "First call in a fresh process, ms",
        _figures(results, lambda trial: trial.first_call * 1e3),
        [("jit over JAX", JIT.name, [JAX.name])],
    )
    yield _table(
        "Peak memory of the process, MiB",
        _figures(results, lambda trial: trial.peak_bytes / 2**20),
        [("PyTorch's over jit's", JIT.name, [TORCH.name])],
    )


def gpu_tables(results: Results) -> Iterator[str]:
    """The workloads that only the GPU runs are bound by cuBLAS, so they stay out of the mean."""
    for title, is_large in (("One training step in float32, µs", False), ("One large step in float32, µs", True)):
        if chosen := {name: trials for name, trials in results.items() if (name in GPU_ONLY) == is_large}:
            figures = _figures(chosen, lambda trial: trial.median * 1e6)
            yield _table(title, figures, [("jit over the fastest peer", JIT.name, _PEERS)], with_mean=True)
    rows = [[name, str(x.launches)] for name, trials in results.items() for x in trials if x.launches]
    yield _markdown("Kernels and cuBLAS calls in tapegrad's step", ["workload", "count"], rows)


def small_ops_table(results: Results) -> str:
    per_op = {
        PROGRAMS[name].title: {engine: x / PROGRAMS[name].ops for engine, x in row.items()}
        for name, row in _figures(results, lambda trial: trial.median * 1e6).items()
    }
    ratios = [(f"over {peer.name}", EAGER.name, [peer.name]) for peer in (MICROGRAD, TORCH)]
    return _table("One op, forward and backward, µs", per_op, ratios)


def import_table(seconds: dict[str, float]) -> str:
    rows = [[name, _number(x * 1e3), f"{x / seconds['numpy']:.2f}x"] for name, x in seconds.items()]
    return _markdown("Import, ms", ["package", "time", "of NumPy's"], rows)
