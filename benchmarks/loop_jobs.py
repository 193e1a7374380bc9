"""Programs with loops and branches, in plain Python and NumPy.

A job is made from a size. It has a `loss`, and the `point` at which its gradient is wanted. JAX cannot compile these
loops, so `engines/jax_loops.py` puts its own in their place. It inherits the data and the arithmetic, and sets `xp`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np


class Job(ABC):
    xp: Any = np
    point: np.ndarray

    @abstractmethod
    def __init__(self, size: int) -> None: ...

    @abstractmethod
    def loss(self, parameters: Any) -> Any: ...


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


class LotkaVolterra(Job):
    """The squared distance of a trajectory from data."""

    point = RATES

    def __init__(self, steps: int) -> None:
        self.seen, self.dt = np.random.default_rng(0).uniform(1, 4, (steps, 2)), 10 / steps

    def loss(self, rates: Any) -> Any:
        y = np.zeros((len(self.seen) + 1, 2), like=rates)
        y[0] = POPULATIONS
        for t in range(len(self.seen)):
            y[t + 1] = runge_kutta(np, y[t], rates, self.dt)
        return np.sum((y[1:] - self.seen) ** 2)


class Misfit(LotkaVolterra):
    """The same with a list for the trajectory, and a branch in every step."""

    def loss(self, rates: Any) -> Any:
        y, path = POPULATIONS, []
        for _ in range(len(self.seen)):
            y = runge_kutta(np, y, rates, self.dt)
            if y[0] < 0:
                y = -y
            path.append(y)
        return np.mean((np.stack(path) - self.seen) ** 2)


class Kalman(Job):
    """The negative log-likelihood of positions in a plane, by the dynamics and the variances of the two noises."""

    point = np.concatenate([(0.98 * np.eye(4) + 0.1 * np.eye(4, k=2)).ravel(), [-3, -3, -2, -2, -1, -1]])

    def __init__(self, steps: int) -> None:
        rng = np.random.default_rng(0)
        self.positions = rng.normal(np.cumsum(rng.normal(scale=0.1, size=(steps, 2)), axis=0), 0.5)

    def model(self, parameters: Any) -> Any:
        variances = self.xp.exp(parameters[16:])
        return parameters[:16].reshape(4, 4), self.xp.diag(variances[:4]), self.xp.diag(variances[4:])

    def update(self, model: Any, mean: Any, covariance: Any, position: Any) -> Any:
        (move, process, sensor), observe, linalg = model, np.eye(2, 4), self.xp.linalg
        mean, covariance = move @ mean, move @ covariance @ move.T + process
        surprise, spread = position - observe @ mean, observe @ covariance @ observe.T + sensor
        gain = linalg.solve(spread, observe @ covariance).T
        cost = surprise @ linalg.solve(spread, surprise) + linalg.slogdet(spread)[1]
        return mean + gain @ surprise, covariance - gain @ spread @ gain.T, cost / 2

    def loss(self, parameters: Any) -> Any:
        model, mean, covariance, total = self.model(parameters), np.zeros(4), np.eye(4), 0.0
        for position in self.positions:
            mean, covariance, cost = self.update(model, mean, covariance, position)
            total += cost
        return total


class HiddenMarkov(Job):
    """The negative log-likelihood under Gaussian emissions, by the scaled forward algorithm."""

    def __init__(self, steps: int, states: int = 5) -> None:
        rng = np.random.default_rng(0)
        self.signal, self.prior = rng.normal(scale=2, size=(steps, 1)), np.full(states, 1 / states)
        self.point = rng.normal(scale=0.5, size=(states + 2) * states)

    def model(self, parameters: Any) -> Any:
        """The chance of each transition, and the density of each observation in each state."""
        xp, table = self.xp, parameters.reshape(-1, len(self.prior))
        odds, means, scales = xp.exp(table[:-2]), table[-2], xp.exp(table[-1])
        return odds / xp.sum(odds, axis=1, keepdims=True), xp.exp(-0.5 * ((self.signal - means) / scales) ** 2) / scales

    def update(self, transitions: Any, belief: Any, density: Any) -> Any:
        joint = (belief @ transitions) * density
        evidence = self.xp.sum(joint)
        return joint / evidence, evidence

    def loss(self, parameters: Any) -> Any:
        transitions, densities = self.model(parameters)
        belief, evidences = self.prior, []
        for density in densities:
            belief, evidence = self.update(transitions, belief, density)
            evidences.append(evidence)
        return -np.sum(np.log(np.stack(evidences)))


class Wave(Job):
    """The misfit of what a row of receivers hears, by the speed at each point of a grid with fixed edges."""

    def __init__(self, steps: int, side: int = 128) -> None:
        rng, line = np.random.default_rng(0), np.linspace(-1, 1, side)
        self.pulse, self.row = np.exp(-40 * (line[:, None] ** 2 + line**2)), side // 8
        self.heard = rng.normal(scale=0.1, size=(steps, side))
        self.point = rng.uniform(0.4, 0.5, (side, side))

    def advance(self, stiffness: Any, before: Any, u: Any) -> Any:
        edged = self.xp.pad(u, 1)
        laplacian = edged[:-2, 1:-1] + edged[2:, 1:-1] + edged[1:-1, :-2] + edged[1:-1, 2:] - 4 * u
        return 2 * u - before + stiffness * laplacian

    def loss(self, speed: Any) -> Any:
        stiffness, traces = speed**2, np.zeros(self.heard.shape, like=speed)
        before = u = self.pulse
        for t in range(len(traces)):
            before, u = u, self.advance(stiffness, before, u)
            traces[t] = u[self.row]
        return np.sum((traces - self.heard) ** 2)


class Newton(Job):
    """Bratu's problem, u'' + source * exp(u) = 0, solved to a tolerance. The gradient goes through the iterations."""

    def __init__(self, unknowns: int) -> None:
        self.curvature = (np.eye(unknowns, k=1) + np.eye(unknowns, k=-1) - 2 * np.eye(unknowns)) * (unknowns + 1) ** 2
        self.point = np.linspace(2.5, 3.5, unknowns)

    def residual(self, u: Any, source: Any) -> Any:
        return self.curvature @ u + source * self.xp.exp(u)

    def is_far(self, u: Any, source: Any) -> Any:
        return self.xp.max(self.xp.abs(self.residual(u, source))) > 1e-8

    def loss(self, source: Any) -> Any:
        from tapegrad import jacobian  # JAX's processes import this file too

        u = np.zeros(len(source))
        while self.is_far(u, source):
            u = u - np.linalg.solve(jacobian(self.residual)(u, source), self.residual(u, source))
        return np.sum((u - 0.5) ** 2)


class Adaptive(Job):
    """The last populations of Lotka-Volterra, by the Bogacki-Shampine pair with control of the step size."""

    point = RATES

    def __init__(self, duration: int, tolerance: float = 1e-6) -> None:
        self.duration, self.tolerance = duration, tolerance

    def attempt(self, y: Any, k1: Any, rates: Any, dt: Any) -> Any:
        """The populations after a step, their growth there, and the size of the error as a share of the tolerance."""
        xp = self.xp
        k2 = growth(xp, y + dt / 2 * k1, rates)
        k3 = growth(xp, y + 3 / 4 * dt * k2, rates)
        new = y + dt / 9 * (2 * k1 + 3 * k2 + 4 * k3)
        k4 = growth(xp, new, rates)
        error = dt / 72 * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * k4) / (self.tolerance * (1 + xp.abs(y)))
        return new, k4, xp.sqrt(xp.mean(error**2))

    def loss(self, rates: Any) -> Any:
        from tapegrad import stop_gradient

        t, dt, y, slope = 0.0, 0.01, POPULATIONS, growth(np, POPULATIONS, rates)
        while t < self.duration:
            dt = min(dt, self.duration - t)
            new, new_slope, error = self.attempt(y, slope, rates, dt)
            if error <= 1:
                t, y, slope = t + dt, new, new_slope
            dt *= np.clip(0.9 * stop_gradient(error) ** (-1 / 3), 0.2, 5.0)
        return np.sum(y**2)


class Recurrence(Job):
    """The negative log-likelihood of a GARCH(1, 1) model."""

    point = np.array([0.1, 0.1, 0.8])

    def __init__(self, steps: int) -> None:
        self.returns = np.random.default_rng(0).standard_t(5, steps)

    def shock(self, square: Any, variance: Any) -> Any:
        return square

    def update(self, parameters: Any, variance: Any, total: Any, change: Any) -> Any:
        floor, reaction, memory = parameters
        square = change**2
        total = total + self.xp.log(variance) + square / variance
        return floor + reaction * self.shock(square, variance) + memory * variance, total

    def loss(self, parameters: Any) -> Any:
        variance, total = 1.0, 0.0
        for change in self.returns:
            variance, total = self.update(parameters, variance, total, change)
        return total / 2


class Branching(Recurrence):
    """The same with a cap on the effect of an outlier."""

    def shock(self, square: Any, variance: Any) -> Any:
        if square > 4 * variance:
            return 2 * np.sqrt(square * variance)
        return square
