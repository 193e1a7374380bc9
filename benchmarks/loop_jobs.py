"""Programs with loops and branches, each written once against a namespace that tapegrad and JAX both fill.

A job takes the namespace and a size. It returns a loss, and the point at which its gradient is wanted.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Problem = tuple[Callable[[Any], Any], np.ndarray]


class Namespace(NamedTuple):
    np: Any
    asarray: Callable[[np.ndarray], Any]  # the engine's own array, in which a job keeps its data
    scan: Callable[..., Any]
    fori_loop: Callable[..., Any]
    while_loop: Callable[..., Any]
    cond: Callable[..., Any]
    stop_gradient: Callable[[Any], Any]
    jacobian: Callable[..., Any]


RATES, POPULATIONS = np.array([1.5, 1.0, 3.0, 1.0]), np.array([1.0, 1.0])


def growth(xp: Any, y: Any, rates: Any) -> Any:
    """The Lotka-Volterra equations."""
    prey, predators = y[0], y[1]
    return xp.stack([rates[0] * prey - rates[1] * prey * predators, rates[3] * prey * predators - rates[2] * predators])


def runge_kutta(xp: Any, y: Any, rates: Any, dt: float) -> Any:
    k1 = growth(xp, y, rates)
    k2 = growth(xp, y + dt / 2 * k1, rates)
    k3 = growth(xp, y + dt / 2 * k2, rates)
    k4 = growth(xp, y + dt * k3, rates)
    return y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


def census(steps: int) -> tuple[np.ndarray, float]:
    """The populations to fit, and the time between two counts."""
    return np.random.default_rng(0).uniform(1, 4, (steps, 2)), 10 / steps


def lotka_volterra(ns: Namespace, steps: int) -> Problem:
    """The squared distance of a trajectory from data."""
    table, dt = census(steps)
    xp, counts = ns.np, ns.asarray(table)

    def loss(rates: Any) -> Any:
        def advance(y: Any, _: None) -> Any:
            y = runge_kutta(xp, y, rates, dt)
            return y, y

        _, trajectory = ns.scan(advance, POPULATIONS, None, steps)
        return xp.sum((trajectory - counts) ** 2)

    return loss, RATES


def kalman(ns: Namespace, steps: int) -> Problem:
    """The negative log-likelihood of positions in a plane, by the dynamics and the variances of the two noises."""
    xp, rng = ns.np, np.random.default_rng(0)
    track = np.cumsum(rng.normal(scale=0.1, size=(steps, 2)), axis=0)
    positions, observe = ns.asarray(rng.normal(track, 0.5)), np.eye(2, 4)

    def loss(parameters: Any) -> Any:
        move = parameters[:16].reshape(4, 4)
        process, sensor = xp.diag(xp.exp(parameters[16:20])), xp.diag(xp.exp(parameters[20:]))

        def update(state: Any, position: Any) -> Any:
            mean, covariance = state
            mean, covariance = move @ mean, move @ covariance @ move.T + process
            surprise, spread = position - observe @ mean, observe @ covariance @ observe.T + sensor
            gain = xp.linalg.solve(spread, observe @ covariance).T
            cost = surprise @ xp.linalg.solve(spread, surprise) + xp.linalg.slogdet(spread)[1]
            return (mean + gain @ surprise, covariance - gain @ spread @ gain.T), cost

        _, costs = ns.scan(update, (np.zeros(4), np.eye(4)), positions)
        return xp.sum(costs) / 2

    return loss, np.concatenate([(0.98 * np.eye(4) + 0.1 * np.eye(4, k=2)).ravel(), [-3, -3, -2, -2, -1, -1]])


def hidden_markov(ns: Namespace, steps: int, states: int = 5) -> Problem:
    """The negative log-likelihood under Gaussian emissions, by the scaled forward algorithm."""
    xp, rng = ns.np, np.random.default_rng(0)
    signal = ns.asarray(rng.normal(scale=2, size=(steps, 1)))

    def loss(parameters: Any) -> Any:
        table = parameters.reshape(states + 2, states)
        odds, means, scales = xp.exp(table[:states]), table[states], xp.exp(table[states + 1])
        transitions = odds / xp.sum(odds, axis=1, keepdims=True)
        densities = xp.exp(-0.5 * ((signal - means) / scales) ** 2) / scales

        def update(belief: Any, density: Any) -> Any:
            joint = (belief @ transitions) * density
            evidence = xp.sum(joint)
            return joint / evidence, evidence

        _, evidences = ns.scan(update, np.full(states, 1 / states), densities)
        return -xp.sum(xp.log(evidences))

    return loss, rng.normal(scale=0.5, size=(states + 2) * states)


def wave(ns: Namespace, steps: int, side: int = 128) -> Problem:
    """The misfit of what a row of receivers hears, by the speed at each point of a grid with fixed edges."""
    xp, rng = ns.np, np.random.default_rng(0)
    line = np.linspace(-1, 1, side)
    pulse = ns.asarray(np.exp(-40 * (line[:, None] ** 2 + line**2)))
    heard = ns.asarray(rng.normal(scale=0.1, size=(steps, side)))

    def loss(speed: Any) -> Any:
        stiffness = speed**2

        def advance(state: Any, _: None) -> Any:
            before, u = state
            edged = xp.pad(u, 1)
            laplacian = edged[:-2, 1:-1] + edged[2:, 1:-1] + edged[1:-1, :-2] + edged[1:-1, 2:] - 4 * u
            after = 2 * u - before + stiffness * laplacian
            return (u, after), after[side // 8]

        _, traces = ns.scan(advance, (pulse, pulse), None, steps)
        return xp.sum((traces - heard) ** 2)

    return loss, rng.uniform(0.4, 0.5, (side, side))


def newton(ns: Namespace, unknowns: int) -> Problem:
    """Bratu's problem, u'' + source * exp(u) = 0, solved to a tolerance. The gradient goes through the iterations."""
    xp = ns.np
    second_difference = (np.eye(unknowns, k=1) + np.eye(unknowns, k=-1) - 2 * np.eye(unknowns)) * (unknowns + 1) ** 2

    def loss(source: Any) -> Any:
        def residual(u: Any) -> Any:
            return second_difference @ u + source * xp.exp(u)

        def improve(u: Any) -> Any:
            return u - xp.linalg.solve(ns.jacobian(residual)(u), residual(u))

        u = ns.while_loop(lambda u: xp.max(xp.abs(residual(u))) > 1e-8, improve, np.zeros(unknowns))
        return xp.sum((u - 0.5) ** 2)

    return loss, np.linspace(2.5, 3.5, unknowns)


def newton_bound(unknowns: int) -> int:
    return 8


def adaptive(ns: Namespace, duration: int, tolerance: float = 1e-6) -> Problem:
    """The last populations of Lotka-Volterra, by the Bogacki-Shampine pair with control of the step size."""
    xp = ns.np

    def loss(rates: Any) -> Any:
        def attempt(state: Any) -> Any:
            t, dt, y, k1 = state
            dt = xp.minimum(dt, duration - t)
            k2 = growth(xp, y + dt / 2 * k1, rates)
            k3 = growth(xp, y + 3 / 4 * dt * k2, rates)
            new = y + dt / 9 * (2 * k1 + 3 * k2 + 4 * k3)
            k4 = growth(xp, new, rates)
            error = dt / 72 * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * k4) / (tolerance * (1 + xp.abs(y)))
            size = ns.stop_gradient(xp.sqrt(xp.mean(error**2)))
            t, y, k1 = ns.cond(size <= 1, lambda: (t + dt, new, k4), lambda: (t, y, k1))
            return t, dt * xp.clip(0.9 * size ** (-1 / 3), 0.2, 5.0), y, k1

        start = 0.0, 0.01, POPULATIONS, growth(xp, POPULATIONS, rates)
        _, _, y, _ = ns.while_loop(lambda state: state[0] < duration, attempt, start)
        return xp.sum(y**2)

    return loss, RATES


def adaptive_bound(duration: int) -> int:
    return 64 * duration


def recurrence(ns: Namespace, steps: int, branching: bool = False) -> Problem:
    """The negative log-likelihood of a GARCH(1, 1) model. With `branching`, an outlier's effect is capped."""
    xp, returns = ns.np, ns.asarray(np.random.default_rng(0).standard_t(5, steps))

    def loss(parameters: Any) -> Any:
        floor, reaction, memory = parameters[0], parameters[1], parameters[2]

        def update(i: Any, state: Any) -> Any:
            variance, total = state
            square = returns[i] ** 2
            total = total + xp.log(variance) + square / variance
            if branching:
                shock = ns.cond(square > 4 * variance, lambda: 2 * xp.sqrt(square * variance), lambda: square)
            else:
                shock = square
            return floor + reaction * shock + memory * variance, total

        return ns.fori_loop(0, steps, update, (1.0, 0.0))[1] / 2

    return loss, np.array([0.1, 0.1, 0.8])


def branching_recurrence(ns: Namespace, steps: int) -> Problem:
    return recurrence(ns, steps, branching=True)
