"""Times derivatives of NumPy functions beside HIPS autograd and JAX, and prints a Markdown table.

All is float64, from NumPy arrays to NumPy arrays, as SciPy would call it. Run nothing else meanwhile.
The exit status is 1 if the engines' results differ.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import report
from engines import EAGER, JAX, JIT, Engine
from measure import Bench, check_options, command_line
from worker import Task

HIPS = Engine("HIPS autograd", "", ("autograd",), [{}])
JAX_JIT = JAX._replace(name="jax.jit", packages=("jax",))
TOLERANCE = 1e-10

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

    def build(self, engine: Engine, settings: dict[str, Any]) -> Task:
        function, point = derivative(engine.name, load(engine.name, settings.get("async_dispatch", False)), self)
        return Task(function, [(point,)], _read)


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


def _read(result: Any) -> list[np.ndarray]:
    if type(result) is not np.ndarray or result.dtype != "float64":
        raise TypeError(f"expected a NumPy array of float64, but got {result!r}")
    return [result]


def main() -> int:
    parser = command_line(__doc__, f"any of {', '.join(CASES)}; all by default", rounds=7, seconds=0.05)
    options = parser.parse_args()
    check_options(parser, options, CASES)
    with Bench([EAGER, JIT, HIPS, JAX_JIT], options, TOLERANCE) as bench:
        results = {CASES[name].title: bench.compare(name, CASES[name].build) for name in options.names or CASES}
    ratios = [("eager over HIPS autograd", EAGER.name, [HIPS.name]), ("jit over jax.jit", JIT.name, [JAX_JIT.name])]
    return report.show(results, [report.table("One derivative, µs", report.microseconds(results), ratios, True)])


if __name__ == "__main__":
    sys.exit(main())
