"""Forward mode through a long loop: how a spreading population depends on three rates. The size counts the steps."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from derivative_jobs import Job, library

START, RATES = np.exp(-(np.linspace(-8, 8, 256) ** 2)), np.array([0.2, 0.01, 0.02])


def step(xp: Any, u: Any, rates: Any) -> Any:
    return u + rates[0] * (xp.roll(u, 1) - 2 * u + xp.roll(u, -1)) + u * (rates[1] - rates[2] * u)


def simulation(xp: Any, start: Any, steps: int) -> Callable[[Any], Any]:
    def simulate(rates: Any) -> Any:
        u = start
        for _ in range(steps):
            u = step(xp, u, rates)
        return u

    return simulate


def in_tapegrad(compiles: bool, steps: int) -> tuple[Any, ...]:
    xp, _, tg = library("jit")
    jacobian = tg.jacfwd(simulation(xp, START, steps))
    return tg.jit(jacobian) if compiles else jacobian, RATES


def in_jax(steps: int) -> tuple[Any, ...]:
    xp, _, jax = library("jax")

    def simulate(rates: Any) -> Any:
        return jax.lax.fori_loop(0, steps, lambda i, u: step(xp, u, rates), START)

    return jax.jit(jax.jacfwd(simulate)), xp.asarray(RATES)


def in_torch(steps: int) -> tuple[Any, ...]:
    import torch

    return torch.func.jacfwd(simulation(torch, torch.tensor(START), steps)), torch.tensor(RATES)


def in_hips(steps: int) -> tuple[Any, ...]:
    xp, _, autograd = library("hips")
    push = autograd.make_jvp(simulation(xp, START, steps))
    return lambda rates: np.stack([push(rates)(direction)[1] for direction in np.eye(3)], 1), RATES


JOBS = {
    "sensitivities": Job(
        (500,),
        {
            "eager": functools.partial(in_tapegrad, False),
            "jit": functools.partial(in_tapegrad, True),
            "jax": in_jax,
            "torch": in_torch,
            "hips": in_hips,
        },
    )
}
