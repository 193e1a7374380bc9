"""A saddle point, by a gradient descent that differentiates a gradient ascent."""

from __future__ import annotations

from typing import Any

import numpy as np

from evals.descent import Mode, argmin, in_every_mode


def payoff(x: Any, y: Any) -> Any:
    return np.sum(x**2) - np.sum(y**2)


def saddle_point(outer: Mode, inner: Mode, start: Any) -> Any:
    def best_reply(mode: Mode, x: Any) -> Any:
        return argmin(mode, lambda y: -payoff(x, y), start)

    x = argmin(outer, lambda x: payoff(x, best_reply(inner, x)), start)
    return np.concatenate([x, best_reply(outer, x)])


FUNCTIONS = in_every_mode(saddle_point, "start")
