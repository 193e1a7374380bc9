"""The log posterior of a mixture of Gaussians, with a Wishart prior on their precisions."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

import tapegrad as tg
from evals import Call, floats

PARAMETERS = "alpha", "mu", "q", "l"


def log_gamma(a: float, width: int) -> float:
    """That of the multivariate gamma function. Importing SciPy's would take more memory than most cases do."""
    return width * (width - 1) / 4 * math.log(math.pi) + sum(math.lgamma(a - j / 2) for j in range(width))


def triangles(log_diagonals: Any, lower: Any) -> Any:
    """For each component, the transpose of the factor Q, which `lower` fills column by column."""
    count, width = log_diagonals.shape
    places = np.diag(1 + np.arange(width))
    places[np.triu_indices(width, 1)] = 1 + width + np.arange(lower.shape[1])
    return np.concatenate([np.zeros((count, 1)), np.exp(log_diagonals), lower], axis=1)[:, places]


def log_posterior(parameters: tuple[Any, ...], points: Any, freedom: int, gamma: float) -> Any:
    alpha, means, log_diagonals, lower = parameters
    (count, width), factors = points.shape, triangles(log_diagonals, lower)

    def distances(_: None, component: Any) -> Any:
        mean, factor = component
        return None, np.sum((points @ factor - mean @ factor) ** 2, axis=1)

    # Without the checkpoint, the backward pass would keep every point as each component sees it.
    _, squares = tg.scan(functools.partial(tg.checkpoint, distances), None, (means, factors))
    joint = (alpha + np.sum(log_diagonals, axis=1))[:, None] - squares / 2
    likelihood = np.sum(tg.logsumexp(joint, axis=0)) - count * (width / 2 * math.log(2 * math.pi) + tg.logsumexp(alpha))
    n = width + freedom + 1
    normalizer = len(alpha) * (n * width * math.log(gamma / math.sqrt(2)) - log_gamma(n / 2, width))
    return likelihood + normalizer - gamma**2 / 2 * np.sum(factors**2) + freedom * np.sum(log_diagonals)


def arguments(given: dict[str, Any]) -> tuple[Any, ...]:
    return floats(given, *PARAMETERS), *floats(given, "x"), given["m"], given["gamma"]


FUNCTIONS = {
    "objective": lambda given: Call(log_posterior, arguments(given)),
    "jacobian": lambda given: Call(tg.grad(log_posterior), arguments(given), lambda x: dict(zip(PARAMETERS, x))),
}
