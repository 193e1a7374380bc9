"""The jobs of `loop_jobs.py`, with JAX's own loops and branches in place of Python's."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import loop_jobs
import numpy as np
from jax import lax
from loop_jobs import POPULATIONS, growth, runge_kutta


class LotkaVolterra(loop_jobs.LotkaVolterra):
    def loss(self, rates: Any) -> Any:
        def advance(y: Any, _: None) -> Any:
            y = runge_kutta(jnp, y, rates, self.dt)
            return y, y

        _, path = lax.scan(advance, POPULATIONS, None, len(self.seen))
        return jnp.sum((path - self.seen) ** 2)


class Misfit(loop_jobs.Misfit):
    def loss(self, rates: Any) -> Any:
        def advance(y: Any, _: None) -> Any:
            y = runge_kutta(jnp, y, rates, self.dt)
            y = jnp.where(y[0] < 0, -y, y)
            return y, y

        _, path = lax.scan(advance, POPULATIONS, None, len(self.seen))
        return jnp.mean((path - self.seen) ** 2)


class Kalman(loop_jobs.Kalman):
    xp = jnp

    def loss(self, parameters: Any) -> Any:
        model = self.model(parameters)

        def update(state: Any, position: Any) -> Any:
            mean, covariance, cost = self.update(model, *state, position)
            return (mean, covariance), cost

        return jnp.sum(lax.scan(update, (np.zeros(4), np.eye(4)), self.positions)[1])


class HiddenMarkov(loop_jobs.HiddenMarkov):
    xp = jnp

    def loss(self, parameters: Any) -> Any:
        transitions, densities = self.model(parameters)
        _, evidences = lax.scan(functools.partial(self.update, transitions), self.prior, densities)
        return -jnp.sum(jnp.log(evidences))


class Wave(loop_jobs.Wave):
    xp = jnp

    def loss(self, speed: Any) -> Any:
        stiffness = speed**2

        def advance(state: Any, _: None) -> Any:
            after = self.advance(stiffness, *state)
            return (state[1], after), after[self.row]

        _, traces = lax.scan(advance, (self.pulse, self.pulse), None, len(self.heard))
        return jnp.sum((traces - self.heard) ** 2)


def _while_loop(goes_on: Any, body: Any, start: Any, bound: int | None) -> Any:
    """JAX has no reverse mode through `while_loop`. With a `bound`, this is a scan whose last passes do nothing."""
    if bound is None:
        return lax.while_loop(goes_on, body, start)
    return lax.fori_loop(0, bound, lambda _, x: lax.cond(goes_on(x), body, lambda x: x, x), start)


class Newton(loop_jobs.Newton):
    xp = jnp

    def loss(self, source: Any, is_bounded: bool = False) -> Any:
        def improve(u: Any) -> Any:
            return u - jnp.linalg.solve(jax.jacfwd(self.residual)(u, source), self.residual(u, source))

        u = _while_loop(lambda u: self.is_far(u, source), improve, np.zeros(len(source)), 8 if is_bounded else None)
        return jnp.sum((u - 0.5) ** 2)


class Adaptive(loop_jobs.Adaptive):
    xp = jnp

    def loss(self, rates: Any, is_bounded: bool = False) -> Any:
        def advance(state: Any) -> Any:
            t, dt, y, slope = state
            dt = jnp.minimum(dt, self.duration - t)
            new, new_slope, error = self.attempt(y, slope, rates, dt)
            t, y, slope = lax.cond(error <= 1, lambda: (t + dt, new, new_slope), lambda: (t, y, slope))
            return t, dt * jnp.clip(0.9 * lax.stop_gradient(error) ** (-1 / 3), 0.2, 5.0), y, slope

        start, bound = (0.0, 0.01, POPULATIONS, growth(jnp, POPULATIONS, rates)), 64 * self.duration
        _, _, y, _ = _while_loop(lambda state: state[0] < self.duration, advance, start, bound if is_bounded else None)
        return jnp.sum(y**2)


class Recurrence(loop_jobs.Recurrence):
    xp = jnp

    def loss(self, parameters: Any, unroll: int = 1) -> Any:
        numbers = tuple(parameters)

        def update(state: Any, change: Any) -> Any:
            return self.update(numbers, *state, change), None

        (_, total), _ = lax.scan(update, (1.0, 0.0), self.returns, unroll=unroll)
        return total / 2


class Branching(Recurrence):
    def shock(self, square: Any, variance: Any) -> Any:
        return lax.cond(square > 4 * variance, lambda: 2 * jnp.sqrt(square * variance), lambda: square)


def value_and_grad(name: str, size: int, mode: str) -> tuple[Callable[[Any], Any], np.ndarray]:
    """`name` is that of a job's class."""
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    job = globals()[name](size)
    if mode == "forward mode":
        return jax.jit(lambda x: jax.jacfwd(lambda x: (job.loss(x),) * 2, has_aux=True)(x)[::-1]), job.point
    options = {"reverse mode": {}, "a bounded scan": {"is_bounded": True}, "an unrolled scan": {"unroll": 2}}[mode]
    return jax.jit(jax.value_and_grad(functools.partial(job.loss, **options))), job.point
