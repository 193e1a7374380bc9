"""The square of a number, and its derivative."""

from __future__ import annotations

from typing import Any

import numpy as np

import tapegrad as tg
from evals import Call


def square(x: Any) -> Any:
    return x * x


FUNCTIONS = {
    "square": lambda x: Call(square, (np.array(x, np.float64),)),
    "double": lambda x: Call(tg.grad(square), (np.array(x, np.float64),)),
}
