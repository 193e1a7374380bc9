"""The squared distance of a polynomial from the sign function, at n points."""

from __future__ import annotations

from typing import Any

import numpy as np

import tapegrad as tg
from evals import Call, floats


def misfit(coefficients: Any, n: int) -> Any:
    """The polynomial is evaluated by Horner's rule."""
    t = -1 + np.arange(n) * 2 / (n - 1)
    values, _ = tg.scan(lambda total, c: (total * t + c, None), np.zeros(n), coefficients, reverse=True)
    return np.sum((np.sign(t) - values) ** 2) / 2


FUNCTIONS = {
    "primal": lambda given: Call(misfit, (*floats(given, "x"), given["n"])),
    "gradient": lambda given: Call(tg.grad(misfit), (*floats(given, "x"), given["n"])),
}
