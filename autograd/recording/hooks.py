"""Functions that see a tensor's gradient as the backward pass reaches it, and may replace it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

HOOKED: list[None] = []
"""An item for each tensor that has hooks. While it is empty, no backward pass looks for any."""


class Hooks(dict[object, Callable[..., Any]]):
    def __init__(self) -> None:
        HOOKED.append(None)
        self._uncount = HOOKED.pop

    def __del__(self) -> None:
        self._uncount()


class Handle:
    """Takes a hook off with `remove()`, or at the end of a `with` block."""

    def __init__(self, hooks: dict[object, Any], hook: Callable[..., Any]) -> None:
        self._hooks, self._key = hooks, object()
        hooks[self._key] = hook

    def remove(self) -> None:
        self._hooks.pop(self._key, None)

    def __enter__(self) -> Handle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()
