"""The likelihood of a Gaussian process and its gradient, written in each of the usual ways. The size counts points."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from derivative_jobs import Job, Library, in_numpy

_FEATURES = 3


def by_cho_solve(xp: Any, linalg: Any, covariance: Any, y: np.ndarray) -> Any:
    factor, lower = linalg.cho_factor(covariance, lower=True)
    return 0.5 * y @ linalg.cho_solve((factor, lower), y) + xp.sum(xp.log(xp.diag(factor)))


def by_solve_triangular(xp: Any, linalg: Any, covariance: Any, y: np.ndarray) -> Any:
    factor = xp.linalg.cholesky(covariance)
    whitened = linalg.solve_triangular(factor, y, lower=True)
    return 0.5 * xp.sum(whitened**2) + xp.sum(xp.log(xp.diag(factor)))


def by_slogdet(xp: Any, linalg: Any, covariance: Any, y: np.ndarray) -> Any:
    return 0.5 * y @ xp.linalg.solve(covariance, y) + 0.5 * xp.linalg.slogdet(covariance)[1]


def problem(form: Callable[..., Any], library: Library, points: int) -> tuple[Callable[[Any], Any], np.ndarray]:
    """The parameters are the logarithms of the signal's variance, the noise's, and a length for each feature."""
    xp, linalg = library.np, importlib.import_module(f"{library.transforms.__name__}.scipy.linalg")
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, (points, _FEATURES))
    y = np.sin(x).sum(1) + random.normal(scale=0.1, size=points)

    def loss(parameters: Any) -> Any:
        scaled = x / xp.exp(parameters[2:])
        squares = xp.sum((scaled[:, None] - scaled[None]) ** 2, axis=-1)
        covariance = xp.exp(parameters[0]) * xp.exp(-0.5 * squares) + xp.exp(parameters[1]) * xp.eye(points)
        return form(xp, linalg, covariance, y)

    return loss, np.array([0.1, -3.0, *np.linspace(-0.2, 0.3, _FEATURES)])


_FORMS = {"cho-solve": by_cho_solve, "triangular": by_solve_triangular, "slogdet": by_slogdet}
JOBS = {
    f"gaussian-process-{name}": Job(
        (50, 1000), in_numpy(functools.partial(problem, form), "value_and_grad", "eager", "jit", "jax")
    )
    for name, form in _FORMS.items()
}
