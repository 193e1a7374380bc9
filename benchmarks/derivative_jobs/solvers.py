"""Gradients through solvers. JAX uses `jax.experimental.ode` and `lax.custom_root`, and diffrax if installed.

The size of an ODE fit counts its observations, and that of a root its unknowns.
"""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np

from derivative_jobs import Form, Job, Library, in_numpy

_TOLERANCE = 1e-8


def by_odeint(library: Library) -> Callable[..., Any]:
    name = "jax.experimental.ode" if library.transforms.__name__ == "jax" else "tapegrad.scipy.integrate"
    odeint = importlib.import_module(name).odeint

    def solve(field: Callable[..., Any], y0: np.ndarray, times: np.ndarray, rates: Any) -> Any:
        return odeint(lambda y, t: field(y, rates), y0, times, rtol=_TOLERANCE, atol=_TOLERANCE)

    return solve


def by_diffrax(library: Library) -> Callable[..., Any]:
    import diffrax

    def solve(field: Callable[..., Any], y0: np.ndarray, times: np.ndarray, rates: Any) -> Any:
        term, steps = diffrax.ODETerm(lambda t, y, rates: field(y, rates)), diffrax.PIDController(*[_TOLERANCE] * 2)
        options = {"saveat": diffrax.SaveAt(ts=times), "stepsize_controller": steps}
        return diffrax.diffeqsolve(term, diffrax.Tsit5(), times[0], times[-1], None, y0, rates, **options).ys

    return solve


def predators(solver: Callable[..., Any], library: Library, count: int) -> tuple[Callable[[Any], Any], np.ndarray]:
    """The Lotka-Volterra equations, seen five times in each unit of time."""
    xp, solve, times = library.np, solver(library), np.arange(count) / 5
    seen = 2 + np.stack([np.cos(times), np.sin(times)], 1)

    def field(y: Any, rates: Any) -> Any:
        prey, hunters = y
        return xp.array([(rates[0] - rates[1] * hunters) * prey, (rates[3] * prey - rates[2]) * hunters])

    def loss(rates: Any) -> Any:
        return xp.mean((solve(field, np.array([4.0, 2.0]), times, rates) - seen) ** 2)

    return loss, np.array([1.5, 1.0, 3.0, 1.0])


def _jax_root(jax: Any, equations: Callable[[Any], Any], start: np.ndarray) -> Any:
    def newton(function: Callable[[Any], Any], x: Any) -> Any:
        def step(state: Any) -> Any:
            change = jax.numpy.linalg.solve(jax.jacfwd(function)(state[0]), function(state[0]))
            return state[0] - change, abs(change).max()

        return jax.lax.while_loop(lambda state: state[1] > _TOLERANCE, step, (x, 1.0))[0]

    return jax.lax.custom_root(equations, start, newton, lambda f, y: jax.numpy.linalg.solve(jax.jacfwd(f)(y), y))


def equilibrium(library: Library, count: int) -> tuple[Callable[[Any], Any], np.ndarray]:
    """Where some coupled springs, which stiffen as they stretch, balance their loads."""
    if library.transforms.__name__ == "jax":
        solve = functools.partial(_jax_root, library.transforms)
    else:
        solve = importlib.import_module("tapegrad.scipy.optimize").fsolve
    random = np.random.default_rng(0)
    couplings = 2 * np.eye(count) + random.normal(size=(count, count)) / count**0.5 / 2

    def loss(loads: Any) -> Any:
        def forces(x: Any) -> Any:
            return couplings @ x + x**3 - loads

        return (solve(forces, np.zeros(count)) ** 2).sum()

    return loss, random.normal(size=count)


def _fit_forms() -> dict[str, Form | list[Form]]:
    forms = in_numpy(functools.partial(predators, by_odeint), "value_and_grad", "eager", "jit", "jax")
    if importlib.util.find_spec("diffrax"):
        other = in_numpy(functools.partial(predators, by_diffrax), "value_and_grad", "jax")
        forms["jax"] = [forms["jax"], other["jax"]]  # type: ignore[list-item]
    return forms


JOBS = {
    "ode-fit": Job((50, 500), _fit_forms(), 1e-3),
    "root": Job((2, 50), in_numpy(equilibrium, "value_and_grad", "eager", "jit", "jax")),
}
