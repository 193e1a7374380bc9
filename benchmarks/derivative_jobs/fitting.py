"""Derivatives of everyday NumPy functions, as SciPy's optimizers would call them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from derivative_jobs import Job, Library, in_numpy, library

Problem = tuple[Callable[[Any], Any], np.ndarray]  # a function, and the point at which to differentiate it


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


def columns_with_hips(count: int) -> Problem:
    hips = library("hips")
    residuals, point = peaks(hips, count)
    push = hips.transforms.make_jvp(residuals)
    return lambda x: np.stack([push(x)(unit)[1] for unit in np.eye(len(x))], axis=1), point


ENGINES, TOLERANCE = ("eager", "jit", "hips", "jax"), 1e-10
# The peers' own `jacobian` goes by rows, so they get forward mode, their faster way.
CURVE_FIT = in_numpy(peaks, "jacobian", "eager", "jit") | in_numpy(peaks, "jacfwd", "jax") | {"hips": columns_with_hips}
JOBS = {
    "rosenbrock": Job((10, 100_000), in_numpy(rosenbrock, "grad", *ENGINES), TOLERANCE),
    "mixture": Job((1000,), in_numpy(mixture, "grad", *ENGINES), TOLERANCE),
    "curve-fit": Job((1000,), CURVE_FIT, TOLERANCE),
    "rosenbrock-hessian": Job((100,), in_numpy(rosenbrock, "hessian", *ENGINES), TOLERANCE),
}
