"""The gradient descent that particle and saddle share, with its two ways to take a gradient."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import tapegrad as tg
from evals import Call, floats

Function = Callable[[Any], Any]
Mode = Callable[[Function], Function]  # from a function of a vector to one that gives its value and its gradient

TOLERANCE = FIRST_RATE = 1e-5
STREAK = 10  # after so many good steps in a row, the rate doubles


def forward(function: Function) -> Function:
    def value_and_grad(x: Any) -> Any:
        values, slopes = zip(*(tg.jvp(function, (x,), (unit,)) for unit in np.eye(len(x))))
        return values[0], np.stack(slopes)

    return value_and_grad


def in_every_mode(solve: Callable[[Mode, Mode, Any], Any], start: str) -> dict[str, Callable[[Any], Call]]:
    """The eval's four functions. The first letter of a name is the outer mode, and the second the inner."""
    modes = {"f": forward, "r": tg.value_and_grad}

    def call(outer: Mode, inner: Mode, given: dict[str, Any]) -> Call:
        return Call(lambda x: solve(outer, inner, x), floats(given, start))

    return {a + b: functools.partial(call, modes[a], modes[b]) for a in modes for b in modes}


def argmin(mode: Mode, function: Function, x: Any) -> Any:
    """It starts from `x`, and stops where the gradient is small, or the next step would be."""
    evaluate = mode(function)
    value, slope = evaluate(x)
    rate, streak = FIRST_RATE, 0
    while min(rate, 1) * np.linalg.norm(slope) > TOLERANCE:
        new = x - rate * slope
        new_value, new_slope = evaluate(new)
        if new_value < value:
            x, value, slope = new, new_value, new_slope
            streak += 1
            if streak == STREAK:
                rate, streak = 2 * rate, 0
        else:
            rate, streak = rate / 2, 0
    return x
