"""The logarithm of a sum of exponentials, written out and not by `tg.logsumexp`, as the eval asks."""

from __future__ import annotations

from typing import Any

import numpy as np

import tapegrad as tg
from evals import Call, floats


def log_sum_exp(x: Any) -> Any:
    largest = tg.stop_gradient(np.max(x))
    return largest + np.log(np.sum(np.exp(x - largest)))


FUNCTIONS = {
    "primal": lambda given: Call(log_sum_exp, floats(given, "x")),
    "gradient": lambda given: Call(tg.grad(log_sum_exp), floats(given, "x")),
}
