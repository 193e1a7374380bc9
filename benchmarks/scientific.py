"""Times derivatives of NumPy functions beside HIPS autograd and JAX, and prints a Markdown table.

All is float64, from NumPy arrays to NumPy arrays, as SciPy would call it. Run nothing else meanwhile.
The exit status is 1 if the engines' results differ.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib.metadata
import multiprocessing
import statistics
import sys
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import report
from engines import EAGER, JAX, JIT, Engine
from worker import _wait_until_idle

HIPS = Engine("HIPS autograd", "", ("autograd",), [{}])
JAX_JIT = JAX._replace(name="jax.jit", packages=("jax",))
TOLERANCE = 1e-10
"""How far results may differ, as a share of the largest element."""

Function = Callable[[Any], Any]
Problem = tuple[Function, np.ndarray]  # a function, and the point at which to differentiate it


class Library(NamedTuple):
    """An engine's NumPy, and its transforms."""

    np: Any
    logsumexp: Callable[..., Any]
    transforms: Any
    finish: Callable[[Function], Function] = lambda function: function


def load(engine: str, async_dispatch: bool = False) -> Library:
    if engine == HIPS.name:
        import autograd.scipy.special

        return Library(autograd.numpy, autograd.scipy.special.logsumexp, autograd)
    if engine == JAX_JIT.name:
        import jax

        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_cpu_enable_async_dispatch", async_dispatch)

        def to_numpy(function: Function) -> Function:
            compiled = jax.jit(function)
            return lambda x: np.asarray(compiled(x))

        return Library(jax.numpy, jax.nn.logsumexp, jax, to_numpy)
    import tapegrad as tg

    return Library(np, tg.logsumexp, tg, tg.jit) if engine == JIT.name else Library(np, tg.logsumexp, tg)


def rosenbrock(library: Library, n: int) -> Problem:
    xp = library.np
    return lambda x: xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2), np.linspace(-1.2, 1.2, n)


def mixture(library: Library, count: int, components: int = 5, width: int = 3) -> Problem:
    """The negative log-likelihood of Gaussians with diagonal covariances, up to a constant."""
    xp, logsumexp, rng = library.np, library.logsumexp, np.random.default_rng(0)
    points = rng.normal(size=(count, 1, width))

    def loss(parameters: Any) -> Any:
        logits, (means, log_scales) = parameters[:components], parameters[components:].reshape(2, components, width)
        z = (points - means) * xp.exp(-log_scales)
        log_densities = -0.5 * xp.sum(z**2, axis=2) - xp.sum(log_scales, axis=1)
        return -xp.sum(logsumexp(log_densities + (logits - logsumexp(logits)), axis=1))

    return loss, rng.normal(scale=0.5, size=components * (1 + 2 * width))


def peaks(library: Library, count: int) -> Problem:
    """The residuals of two Gaussian peaks on a falling background."""
    xp, t = library.np, np.linspace(1, 250, count)
    measured = np.random.default_rng(0).normal(50, 10, count)

    def residuals(b: Any) -> Any:
        first, second = b[2] * xp.exp(-(((t - b[3]) / b[4]) ** 2)), b[5] * xp.exp(-(((t - b[6]) / b[7]) ** 2))
        return b[0] * xp.exp(-b[1] * t) + first + second - measured

    return residuals, np.array([95, 0.01, 100, 65, 22, 70, 178, 18])


class Case(NamedTuple):
    title: str
    transform: str
    problem: Callable[[Library, int], Problem]
    size: int


CASES = {
    "rosenbrock-10": Case("Rosenbrock's gradient, n = 10", "grad", rosenbrock, 10),
    "rosenbrock-100000": Case("Rosenbrock's gradient, n = 100,000", "grad", rosenbrock, 100_000),
    "mixture": Case("Gaussian mixture's gradient, 1,000 points", "grad", mixture, 1000),
    "jacobian": Case("curve fit's Jacobian, 1,000 x 8", "jacobian", peaks, 1000),
    "hessian": Case("Rosenbrock's Hessian, 100 x 100", "hessian", rosenbrock, 100),
}


def derivative(engine: str, library: Library, case: Case) -> Problem:
    """The case's derivative. The peers' own `jacobian` goes by rows, so they get forward mode, their faster way."""
    function, point = case.problem(library, case.size)
    if case.transform == "jacobian" and engine == HIPS.name:
        push = library.transforms.make_jvp(function)
        return lambda x: np.stack([push(x)(unit)[1] for unit in np.eye(len(x))], axis=1), point
    transform = "jacfwd" if case.transform == "jacobian" and engine == JAX_JIT.name else case.transform
    return library.finish(getattr(library.transforms, transform)(function)), point


_timers: dict[str, tuple[timeit.Timer, int]] = {}
"""In an engine's process: each case's timer, and how many calls make a turn."""


def prepare(engine: str, settings: dict[str, Any], name: str, seconds: float) -> np.ndarray:
    """Warms a case up, and returns its result."""
    function, point = derivative(engine, load(engine, settings.get("async_dispatch", False)), CASES[name])
    result, timer, count = function(point), timeit.Timer(lambda: function(point), "import gc; gc.enable()"), 1
    while (taken := timer.timeit(count)) < seconds:
        count *= 2
    _timers[name] = timer, max(1, round(count * seconds / taken))
    _wait_until_idle()
    return result


def seconds_per_call(name: str) -> float:
    timer, count = _timers[name]
    timer.timeit(1 + count // 8)  # wakes the threads and refills the caches
    taken = timer.timeit(count)
    _wait_until_idle()
    return taken / count


def measure(names: list[str], engines: list[Engine], rounds: int, seconds: float) -> report.Figures:
    """Median microseconds by case and engine. Each variant of an engine has a process, and the best counts."""
    figures: report.Figures = {}
    with contextlib.ExitStack() as stack:
        workers = [
            (engine.name, settings, stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))))
            for engine in engines
            for settings in engine.variants
        ]
        for name in names:
            print(f"timing {name}", file=sys.stderr)
            results = [pool.submit(prepare, *about, name, seconds).result() for *about, pool in workers]
            for (engine, *_), result in zip(workers, results):
                if not _agree(result, results[-1]):
                    sys.exit(f"on {name}, {engine} computed {result!r} but {workers[-1][0]} computed {results[-1]!r}")
            times: dict[ProcessPoolExecutor, list[float]] = {pool: [] for *_, pool in workers}
            for turn in range(rounds):
                for pool in reversed(times) if turn % 2 else times:
                    times[pool].append(pool.submit(seconds_per_call, name).result() * 1e6)
            figures[CASES[name].title] = {
                engine.name: min(statistics.median(times[pool]) for each, _, pool in workers if each == engine.name)
                for engine in engines
            }
    return figures


def _agree(result: Any, reference: np.ndarray) -> bool:
    is_alike = type(result) is np.ndarray and result.dtype == "float64" and result.shape == reference.shape
    return is_alike and np.allclose(result, reference, 0, TOLERANCE * np.abs(reference).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="case", help=f"any of {', '.join(CASES)}; all by default")
    parser.add_argument("--rounds", type=int, default=7, help="how many turns each engine gets (default 7)")
    parser.add_argument("--seconds", type=float, default=0.05, help="the length of a turn (default 0.05)")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in CASES]:
        parser.error(f"unknown case {', '.join(unknown)}; choose from {', '.join(CASES)}")
    if options.rounds < 1 or options.seconds <= 0:
        parser.error("--rounds and --seconds must be above 0")

    engines, about, notes = [EAGER, JIT], report.machine(), []
    for peer in (HIPS, JAX_JIT):
        (package,) = peer.packages
        try:
            about[package] = importlib.metadata.version(package)
            engines.append(peer)
        except importlib.metadata.PackageNotFoundError:
            notes.append(f"{peer.name} was skipped: it needs `pip install {package}`.")
    figures = measure(options.names or list(CASES), engines, options.rounds, options.seconds)
    ratios = [("eager over HIPS autograd", EAGER.name, [HIPS.name]), ("jit over jax.jit", JIT.name, [JAX_JIT.name])]
    table = report._table("One derivative, µs", figures, ratios, with_mean=True)
    print("; ".join(f"{key} {value}" for key, value in about.items()) + ".", *notes, table, sep="\n\n")


if __name__ == "__main__":
    main()
