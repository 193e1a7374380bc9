"""The forces in a cluster of atoms, with the energy written in each of the usual ways. The size counts the atoms."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from derivative_jobs import Job, Library, in_numpy

Problem = tuple[Callable[[Any], Any], np.ndarray]


def cluster(atoms: int) -> np.ndarray:
    """A cubic lattice, shaken a little."""
    side = math.ceil(atoms ** (1 / 3) - 1e-9)
    lattice = np.indices((side,) * 3).reshape(3, -1).T[:atoms]
    return 1.1 * lattice + np.random.default_rng(0).normal(scale=0.03, size=(atoms, 3))


def padded(library: Library, atoms: int) -> Problem:
    """An atom is at a distance of 1 from itself, where the potential is 0."""
    xp = library.np

    def energy(x: Any) -> Any:
        squares = xp.sum((x[:, None] - x[None]) ** 2, axis=-1) + xp.eye(atoms)
        return 2 * xp.sum(squares**-6 - squares**-3)

    return energy, cluster(atoms)


def masked(library: Library, atoms: int) -> Problem:
    xp = library.np

    def energy(x: Any) -> Any:
        apart, others = x[:, None, :] - x[None, :, :], ~xp.eye(atoms, dtype=bool)
        sixth = 1 / xp.where(others, xp.sum(apart * apart, axis=-1), 1.0) ** 3
        return 0.5 * xp.sum(xp.where(others, 4 * (sixth**2 - sixth), 0.0))

    return energy, cluster(atoms)


def listed(library: Library, atoms: int) -> Problem:
    xp, (i, j) = library.np, np.triu_indices(atoms, 1)

    def energy(x: Any) -> Any:
        r = xp.linalg.norm(x[i] - x[j], axis=1)
        return xp.sum(4 * ((1 / r) ** 12 - (1 / r) ** 6))

    return energy, cluster(atoms)


def in_scalars(_: Library | None, atoms: int) -> Problem:
    def energy(x: Any) -> Any:
        total = 0.0
        for i in range(atoms):
            for j in range(i + 1, atoms):
                dx, dy, dz = x[i, 0] - x[j, 0], x[i, 1] - x[j, 1], x[i, 2] - x[j, 2]
                sixth = 1 / (dx * dx + dy * dy + dz * dz) ** 3
                total = total + 4 * (sixth * sixth - sixth)
        return total

    return energy, cluster(atoms)


def with_casadi(atoms: int) -> Problem:
    import casadi
    from engines.with_casadi import compiled

    energy, point = in_scalars(None, atoms)

    def describe() -> tuple[list[Any], list[Any]]:
        x = casadi.SX.sym("x", atoms, 3)
        return [x], [casadi.gradient(energy(x), x)]

    return compiled(describe), point


JOBS = {
    "lennard-jones": Job((512,), in_numpy(padded, "grad", "eager", "jit", "jax")),
    "lennard-jones-masked": Job((512,), in_numpy(masked, "grad", "eager", "jit", "jax")),
    "lennard-jones-listed": Job((512,), in_numpy(listed, "grad", "eager", "jit", "jax")),
    "lennard-jones-scalars": Job((13,), in_numpy(in_scalars, "grad", "jit") | {"casadi": with_casadi}),
}
