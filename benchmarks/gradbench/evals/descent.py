"""The gradient descent that particle and saddle share, with its two ways to take a gradient."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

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


class State(NamedTuple):
    x: Any
    value: Any
    slope: Any
    rate: Any
    streak: Any


def argmin(mode: Mode, function: Function, start: Any) -> Any:
    """It stops where the gradient is small, or the next step would be."""
    evaluate = mode(function)

    def goes_on(state: State) -> Any:
        steepness = np.sqrt(np.sum(state.slope**2))
        return (steepness > TOLERANCE) & (state.rate * steepness > TOLERANCE)

    def attempt(state: State) -> State:
        x = state.x - state.rate * state.slope
        value, slope = evaluate(x)

        def accept() -> State:
            doubles = state.streak + 1 == STREAK
            return State(x, value, slope, np.where(doubles, 2, 1) * state.rate, (state.streak + 1) % STREAK)

        return tg.cond(value < state.value, accept, lambda: state._replace(rate=state.rate / 2, streak=0))

    return tg.while_loop(goes_on, attempt, State(start, *evaluate(start), FIRST_RATE, 0)).x
