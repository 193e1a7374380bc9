"""The cost of a clustering, and the direction that Newton's method takes from it."""

from __future__ import annotations

from typing import Any

import numpy as np

import tapegrad as tg
from evals import Call, floats

BLOCK = 40  # points whose distances from all the centroids are held at a time


def nearest(centroids: Any, points: Any) -> Any:
    """The index of each point's centroid. A point's own length adds the same to all its distances."""
    count, width = points.shape
    blocks = np.pad(points, [(0, -count % BLOCK), (0, 0)]).reshape(-1, BLOCK, width)
    halves = np.sum(centroids**2, axis=1) / 2
    _, indices = tg.scan(lambda _, block: (None, np.argmin(halves - block @ centroids.T, axis=1)), None, blocks)
    return indices.reshape(-1)[:count]


def cost(centroids: Any, points: Any) -> Any:
    return np.sum((points - centroids[nearest(tg.stop_gradient(centroids), points)]) ** 2)


def direction(centroids: Any, points: Any) -> Any:
    """The Hessian is diagonal, so its product with ones is its diagonal."""
    gradient, diagonal = tg.jvp(lambda x: tg.grad(cost)(x, points), (centroids,), (np.ones(centroids.shape),))
    return gradient / diagonal


FUNCTIONS = {
    "cost": lambda given: Call(cost, floats(given, "centroids", "points")),
    "dir": lambda given: Call(direction, floats(given, "centroids", "points")),
}
