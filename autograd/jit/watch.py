"""Library objects that say when they change, so that `jit` need not look at them on every call."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any, Literal, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_ticks = itertools.count(1)

version = [0]
"""Changes whenever any watched object does."""


SELF_GUARDING: set[Callable[..., Any]] = set()
ASKED_AGAIN: set[Callable[..., Any]] = set()
OUTSIDE_PROGRAM: dict[Callable[..., Any], str] = {}


def guards_itself(function: F) -> F:
    """Marks a function that tells the trace what it reads. `jit` then runs it as it is, and does not interpret it."""
    SELF_GUARDING.add(function)
    return function


def asked_again(function: F) -> F:
    """Marks a test on a container. Each compiled call makes the test again, in place of checking all the items."""
    ASKED_AGAIN.add(function)
    return function


def runs(when: Literal["before", "after"]) -> Callable[[F], F]:
    """Marks a function that cannot be compiled. Each compiled call runs it in Python, before or after the program."""

    def mark(function: F) -> F:
        OUTSIDE_PROGRAM[function] = when
        return function

    return mark


class Watched:
    """The base of models and optimizers. `jit` never takes one for a record of data, even if it is a dataclass."""


def _announcing(method: Any) -> Any:
    @functools.wraps(method)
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
