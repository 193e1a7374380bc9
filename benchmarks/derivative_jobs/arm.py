"""The Hessian of the distance from a robot arm's tip to a goal, by its angles. The size counts the links."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from derivative_jobs import Job, Library, in_numpy

Problem = tuple[Callable[[Any], Any], np.ndarray]
LINK, GOAL = np.array([0.3, 0.1, 0.2]), np.array([1.0, 2.0, 0.5])


def miss(xp: Any, matrix: Callable[[Any], Any], angles: Any, links: int) -> Any:
    """The joints turn about the z, y and x axes in turn."""
    frame, tip = np.eye(3), np.zeros(3)
    for i in range(links):
        c, s = xp.cos(angles[i]), xp.sin(angles[i])
        if i % 3 == 0:
            turn = matrix([[c, -s, 0.0], [s, c, 0.0], [0.0, 0.0, 1.0]])
        elif i % 3 == 1:
            turn = matrix([[c, 0.0, s], [0.0, 1.0, 0.0], [-s, 0.0, c]])
        else:
            turn = matrix([[1.0, 0.0, 0.0], [0.0, c, -s], [0.0, s, c]])
        frame = frame @ turn
        tip = tip + frame @ LINK
    return tip - GOAL


def pose(links: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(-1, 1, links)


def arm(library: Library, links: int) -> Problem:
    xp = library.np
    matrix = library.transforms.asarray if xp is np else xp.array
    return lambda angles: xp.sum(miss(xp, matrix, angles, links) ** 2), pose(links)


def with_casadi(links: int) -> Problem:
    import casadi
    from engines.with_casadi import compiled

    def describe() -> tuple[list[Any], list[Any]]:
        angles = casadi.SX.sym("angles", links)
        return [angles], [casadi.hessian(casadi.sumsqr(miss(casadi, casadi.blockcat, angles, links)), angles)[0]]

    return compiled(describe), pose(links)


JOBS = {"arm": Job((30,), in_numpy(arm, "hessian", "jit") | {"casadi": with_casadi})}
