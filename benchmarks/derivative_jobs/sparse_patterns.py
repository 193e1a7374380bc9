"""Sparse Jacobians and Hessians of several patterns. The size counts the equations, or about so many unknowns."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from derivative_jobs import Job

Problem = tuple[Callable[[Any], Any], np.ndarray]


def start(count: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(0.5, 1.5, count)


def banded(xp: Any, n: int) -> Problem:
    """Bratu's equation on a line. The values at both ends are unknowns too."""
    return lambda u: (u[:-2] - 2 * u[1:-1] + u[2:]) * (n + 1) ** 2 + xp.exp(u[1:-1]), start(n + 2)


def grid(xp: Any, n: int) -> Problem:
    """Burgers' equation on a square, with a stencil of five points."""
    side = math.isqrt(n) + 2

    def residuals(flat: Any) -> Any:
        u = flat.reshape((side, side)) if xp is np else flat.reshape((side, side)).T
        mid, up, down, left, right = u[1:-1, 1:-1], u[:-2, 1:-1], u[2:, 1:-1], u[1:-1, :-2], u[1:-1, 2:]
        result = 0.1 * (up + down + left + right - 4 * mid) - mid * (down - up + right - left)
        return result if xp is np else xp.vec(result.T)

    return residuals, start(side**2)


def arrow(xp: Any, n: int) -> Problem:
    """An eigenvalue problem, whose eigenvalue gives a full column and whose norm gives a full row."""

    def residuals(x: Any) -> Any:
        v = x[1:]
        parts = [v[:-2] + v[2:] - x[0] * v[1:-1] ** 3, xp.dot(v, v) - 1]
        return np.hstack(parts) if xp is np else xp.vcat(parts)

    return residuals, start(n + 2)


def springs(xp: Any, n: int) -> Problem:
    """The energy of a ring of masses, each tied to three of the next twenty."""
    i = np.arange(n).repeat(3)
    j = (i + np.random.default_rng(0).integers(1, 21, 3 * n)) % n
    return lambda x: xp.sum(xp.sqrt(1 + (x[i] - x[j]) ** 2)), start(n)


def with_tapegrad(problem: Callable[..., Problem], transform: str, size: int) -> Problem:
    import tapegrad as tg

    function, point = problem(np, size)
    return getattr(tg, transform)(function, sparse=True), point


def with_casadi(problem: Callable[..., Problem], transform: str, symbols: str, size: int) -> Problem:
    """Matrix symbols (MX) are compiled. Scalar ones (SX) give a line of C for each operation, and are interpreted."""
    import casadi
    from engines.with_casadi import compiled

    function, point = problem(casadi, size)

    def describe() -> tuple[list[Any], list[Any]]:
        x = getattr(casadi, symbols).sym("x", len(point))
        y = function(x)
        return [x], [casadi.jacobian(y, x) if transform == "jacobian" else casadi.hessian(y, x)[0]]

    return compiled(describe, is_native=symbols == "MX"), point


def job(problem: Callable[..., Problem], transform: str, *sizes: int) -> Job:
    peers: Any = [functools.partial(with_casadi, problem, transform, symbols) for symbols in ("SX", "MX")]
    return Job(sizes, {"jit": functools.partial(with_tapegrad, problem, transform), "casadi": peers})


JOBS = {
    "sparse-banded": job(banded, "jacobian", 2000, 50_000),
    "sparse-grid": job(grid, "jacobian", 10_000),
    "sparse-arrow": job(arrow, "jacobian", 200),
    "sparse-hessian": job(springs, "hessian", 2000),
}
