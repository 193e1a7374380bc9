"""Results as Markdown tables."""

from __future__ import annotations

import contextlib
import importlib.metadata
import platform
import re
import statistics
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from engines import CORES, EAGER, JAX, JIT, MICROGRAD, TORCH, TORCH_COMPILE, TORCH_GRAPH
from measure import Trial
from small_ops import PROGRAMS
from worker import GPU_ONLY
from workloads import Workload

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
    facts = {
        "CPU": ", ".join([model[1] if model else platform.machine(), f"{CORES} cores", *vectors]),
        "system": platform.system(),
        "Python": platform.python_version(),
    }
    if device == "cuda":
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        facts = {"GPU": subprocess.check_output(query, text=True).splitlines()[0].replace(", ", ", driver "), **facts}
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
        "autograd",
        "casadi",
        "folx",
        "onnxruntime",
    ):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            facts[package] = importlib.metadata.version(package)
    return facts


def about(device: str = "cpu") -> str:
    return "; ".join(f"{key} {value}" for key, value in machine(device).items()) + "."


def best(trials: list[Trial], figure: Callable[[Trial], float]) -> dict[str, Trial]:
    """Each engine's trial with the lowest figure."""
    valid = [trial for trial in trials if not trial.failure]
    return {x.engine: min((y for y in valid if y.engine == x.engine), key=figure) for x in valid}


def figures_of(results: Results, figure: Callable[[Trial], float]) -> Figures:
    return {name: {engine: figure(x) for engine, x in best(xs, figure).items()} for name, xs in results.items()}


def microseconds(results: Results) -> Figures:
    return figures_of(results, lambda trial: trial.median * 1e6)


def gain(row: dict[str, float], ours: str, peers: list[str] = _PEERS) -> float:
    """How many times faster our engine is than the best peer, or 0 if either is missing."""
    return min((row[peer] for peer in peers if peer in row), default=0) / row.get(ours, float("inf"))


def worst_first(figures: Figures, ours: str) -> Figures:
    return dict(sorted(figures.items(), key=lambda item: gain(item[1], ours)))


def show(results: Results, tables: Iterable[str], device: str = "cpu") -> int:
    """Prints the machine, the failures and the tables, and returns the exit status."""
    notes = [
        f"{x.engine} does not count on {name}: {x.failure}." for name in results for x in results[name] if x.failure
    ]
    print(about(device), *dict.fromkeys(notes), *tables, sep="\n\n")
    return status(results)


def status(results: Results) -> int:
    """1 if tapegrad failed, or if its results differed from the peers'."""
    return any(x.failure and x.engine.startswith("tapegrad") for trials in results.values() for x in trials)


def number(x: float) -> str:
    return f"{x:,.0f}" if x >= 100 else f"{x:#.3g}"


def markdown(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return f"### {title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def table(title: str, figures: Figures, ratios: list[Ratio], with_mean: bool = False) -> str:
    engines = list(dict.fromkeys(engine for row in sorted(figures.values(), key=len, reverse=True) for engine in row))
    gains = {
        heading: {name: ratio for name, row in figures.items() if (ratio := gain(row, ours, peers))}
        for heading, ours, peers in ratios
    }
    gains = {heading: column for heading, column in gains.items() if column}
    rows = [
        [name]
        + [number(row[engine]) if engine in row else "" for engine in engines]
        + [f"{column[name]:.2f}x" if name in column else "" for column in gains.values()]
        for name, row in figures.items()
    ]
    if with_mean and gains and len(rows) > 1:
        means = [
            f"{statistics.geometric_mean(column.values()):.2f}x" if len(column) == len(rows) else ""
            for column in gains.values()
        ]
        rows.append(["geometric mean", *[""] * len(engines), *means])
    return markdown(title, ["workload", *engines, *gains], rows)


def steps_table(title: str, figures: Figures) -> str:
    ratios = [("jit over the best peer", JIT.name, _PEERS), ("eager over eager PyTorch", EAGER.name, [TORCH.name])]
    return table(f"{title}, µs", figures, ratios, with_mean=True)


def floor_table(figures: Figures, workloads: dict[str, Workload], rate: float) -> str:
    floors = {name: workloads[name].multiply_adds() / rate * 1e6 for name, row in figures.items() if JIT.name in row}
    rows = [[name, number(x), f"{x / figures[name][JIT.name]:.0%}"] for name, x in floors.items()]
    title = f"The matmul floor: a step's products at {2e-9 * rate:.0f} GFLOP/s, the best rate on a large product"
    return markdown(title, ["workload", "floor, µs", "share of jit's time"], rows)


def cached_tables(results: Results) -> Iterator[str]:
    """One table, or none if tapegrad was not timed."""
    rows = [
        [name, x.engine, number(x.first_call * 1e3), number(x.cached_call * 1e3), f"{x.cached_call / x.first_call:.0%}"]
        for name, trials in results.items()
        for x in trials
        if x.cached_call and not x.failure
    ]
    header = ["workload", "engine", "empty cache", "has run before", "share"]
    if rows:
        yield markdown("First call with and without the cache of compiled code, ms", header, rows)


def start_and_memory_tables(results: Results) -> Iterator[str]:
    yield table("First call in a fresh process, ms", figures_of(results, lambda trial: trial.first_call * 1e3), [])
    yield from cached_tables(results)
    yield table("Peak memory of the process, MiB", figures_of(results, lambda trial: trial.peak_bytes / 2**20), [])


def training_tables(results: Results) -> Iterator[str]:
    yield steps_table("One training step", microseconds(results))
    choices: dict[str, list[str]] = {}
    for name, trials in results.items():
        for engine, trial in best(trials, lambda trial: trial.median).items():
            if engine in _PEERS:
                settings = ", ".join(f"{key}={value}" for key, value in trial.settings.items())
                choices.setdefault(f"{engine} with {settings}", []).append(name)
    if choices:
        yield "Best settings: " + "; ".join(f"{x} on {', '.join(names)}" for x, names in sorted(choices.items())) + "."
    yield table(
        "First call in a fresh process, ms",
        figures_of(results, lambda trial: trial.first_call * 1e3),
        [("jit over JAX", JIT.name, [JAX.name])],
    )
    yield from cached_tables(results)
    yield table(
        "Peak memory of the process, MiB",
        figures_of(results, lambda trial: trial.peak_bytes / 2**20),
        [("PyTorch's over jit's", JIT.name, [TORCH.name])],
    )


def gpu_tables(results: Results) -> Iterator[str]:
    """The workloads that only the GPU runs are bound by cuBLAS, so they stay out of the mean."""
    for title, is_large in (("One training step in float32, µs", False), ("One large step in float32, µs", True)):
        if chosen := {name: trials for name, trials in results.items() if (name in GPU_ONLY) == is_large}:
            figures = microseconds(chosen)
            yield table(title, figures, [("jit over the fastest peer", JIT.name, _PEERS)], with_mean=True)
    rows = [[name, str(x.launches)] for name, trials in results.items() for x in trials if x.launches]
    yield markdown("Kernels and cuBLAS calls in tapegrad's step", ["workload", "count"], rows)


def small_ops_table(results: Results) -> str:
    per_op = {
        PROGRAMS[name].title: {engine: x / PROGRAMS[name].ops for engine, x in row.items()}
        for name, row in microseconds(results).items()
    }
    ratios = [(f"over {peer.name}", EAGER.name, [peer.name]) for peer in (MICROGRAD, TORCH)]
    return table("One op, forward and backward, µs", per_op, ratios)


def import_table(seconds: dict[str, float]) -> str:
    rows = [[name, number(x * 1e3), f"{x / seconds['numpy']:.2f}x"] for name, x in seconds.items()]
    return markdown("Import, ms", ["package", "time", "of NumPy's"], rows)
