"""Steers a charged particle to the origin. Its force is a gradient, inside a loop that is differentiated."""

from __future__ import annotations

from typing import Any

import numpy as np

from evals.descent import Mode, argmin, in_every_mode

STEP = 0.1


def miss(mode: Mode, w: Any) -> Any:
    """The square of where the particle crosses the x axis, by Euler's method, with one charge moved down by `w`."""
    charges = np.array([10.0, 10.0]) - w * np.array([0.0, 1.0]), np.array([10.0, 0.0])
    potential = mode(lambda x: sum(np.sum((x - charge) ** 2) ** -0.5 for charge in charges))
    x, velocity = np.array([0.0, 8.0]), np.array([0.75, 0.0])
    while x[1] + STEP * velocity[1] > 0:
        x, velocity = x + STEP * velocity, velocity - STEP * potential(x)[1]
    return (x[0] - x[1] / velocity[1] * velocity[0]) ** 2


def steer(outer: Mode, inner: Mode, w: Any) -> Any:
    return argmin(outer, lambda w: miss(inner, w[0]), w.reshape(1))[0]


FUNCTIONS = in_every_mode(steer, "w")
