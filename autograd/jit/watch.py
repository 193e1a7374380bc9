"""Library objects that say when they change, so that `jit` need not look at them on every call."""

from __future__ import annotations

import itertools
from typing import Any

_ticks = itertools.count(1)

version = [0]
"""Changes whenever any watched object does."""


class Watched:
    """`jit` follows the attributes of these that hold tensors or other watched objects."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        version[0] = next(_ticks)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        version[0] = next(_ticks)


def _announcing(method: Any) -> Any:
    def changed(*args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        finally:
            version[0] = next(_ticks)

    return changed


class WatchedDict(dict[Any, Any]):
    __setitem__, __delitem__, __ior__ = map(_announcing, (dict.__setitem__, dict.__delitem__, dict.__ior__))
    clear, pop, popitem = map(_announcing, (dict.clear, dict.pop, dict.popitem))
    setdefault, update = map(_announcing, (dict.setdefault, dict.update))
