"""A compiled loop or branch gives copies, where eager code may give another name for an array that is there already.

The two differ only if one of the arrays is then written to. So such arrays are watched, and if that happens, the
function is traced again without compiling that loop or branch.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from tapegrad.autograd.capture.values import is_a
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.recording.roles import is_scalar
from tapegrad.autograd.recording.views import root

REASON = "an array that has two names is written to"


def memory_of(x: Any) -> Any:
    """The object that stands for all views of an array's memory, or None if `x` can never be written to."""
    x = x._tensor if type(x) is Plain else x
    if is_a(x, Tensor):
        return None if not x.shape and is_scalar(x) else root(x)
    return (x.base if isinstance(x.base, np.ndarray) else x) if type(x) is np.ndarray else None


def references(values: Iterable[Any]) -> list[Any]:
    """Weak ones to their memory. One that is still alive after the variable has been rebound has another name."""
    return [weakref.ref(memory) for x in values if (memory := memory_of(x)) is not None]


class Aliases:
    def __init__(self) -> None:
        self._watched: list[tuple[Any, Any, Any]] = []

    def watch(self, site: Any, values: Iterable[Any]) -> None:
        for x in values:
            memory = memory_of(x)
            memory = memory._live() if is_a(memory, Tensor) else memory
            if memory is not None:
                self._watched.append((site, memory, _version(memory)))

    def broken(self) -> set[Any]:
        """The sites whose arrays have been written to."""
        return {
            site
            for site, memory, then in self._watched
            if (now := _version(memory)) is not then and (type(now) is not bytes or now != then)
        }


def _version(memory: Any) -> Any:
    return memory._data if is_a(memory, Tensor) else memory.tobytes()
