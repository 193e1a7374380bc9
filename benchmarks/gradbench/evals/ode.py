"""A chain of differential equations, solved by steps of the classical Runge-Kutta method."""

from __future__ import annotations

from typing import Any

import numpy as np

import tapegrad as tg
from evals import Call, floats

DURATION = 2.0


def solve(x: Any, steps: int) -> Any:
    h = DURATION / steps

    def slope(y: Any) -> Any:
        return x * np.concatenate([np.ones(1), y[:-1]])

    def advance(_: Any, y: Any) -> Any:
        k1 = slope(y)
        k2 = slope(y + h / 2 * k1)
        k3 = slope(y + h / 2 * k2)
        k4 = slope(y + h * k3)
        return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

    return tg.fori_loop(0, steps, advance, np.zeros_like(x))


FUNCTIONS = {
    "primal": lambda given: Call(solve, (*floats(given, "x"), given["s"])),
    "gradient": lambda given: Call(tg.grad(lambda x, steps: solve(x, steps)[-1]), (*floats(given, "x"), given["s"])),
}
