"""One module for each eval of GradBench. Its `FUNCTIONS` turn the input of a message into a `Call`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Call(NamedTuple):
    """`function(*arguments)` is compiled and timed. `present` then gives its result the form that the eval expects."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    present: Callable[[Any], Any] = lambda result: result


def floats(given: dict[str, Any], *names: str) -> tuple[np.ndarray, ...]:
    return tuple(np.array(given[name], np.float64) for name in names)
