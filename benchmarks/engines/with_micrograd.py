"""micrograd, which has only scalars."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from micrograd.engine import Value


def leaf_maker() -> Callable[[Any], Any]:
    sys.setrecursionlimit(10_000)  # its backward pass recurses once per op
    return Value
