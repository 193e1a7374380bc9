"""What the traces of one function have shown so far, for the next to start from."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from tapegrad.backends.compiler.ir.symbols import TraceError


class Restart(BaseException):
    """The trace has learnt something, and must start again. The user's `except` clauses do not see this."""


class Fatal(BaseException):
    """Carries an error past all that would try another way, for when the trace has done what cannot be undone."""

    def __init__(self, error: Exception) -> None:
        self.error = error


@dataclass
class Lessons:
    """A *site* is a node of a syntax tree, and a *key* names a place that holds a value, such as a global."""

    seen: dict[Hashable, Any] = field(default_factory=dict)  # for each key, a fingerprint of its last value
    changing: set[Hashable] = field(default_factory=set)  # the keys whose values are inputs, and not constants
    rebound: set[Hashable] = field(default_factory=set)  # those among them that the function itself stores to
    lengths: dict[Hashable, list[int]] = field(default_factory=dict)  # see `jit/changing_sizes.py`
    plain: dict[Hashable, str] = field(default_factory=dict)  # loops to unroll and branches to guess, with why
    peeled: set[Hashable] = field(default_factory=set)  # the loops that are kept only after their first pass
    outputs: set[Hashable] = field(default_factory=set)  # the loops whose temporary variables are used afterwards
    early: set[Hashable] = field(default_factory=set)  # the calls whose results the program needs
    traced: set[Hashable] = field(default_factory=set)  # the NumPy arrays that get traced values written to them
    rooms: dict[Hashable, int] = field(default_factory=dict)  # how many rows each buffer needs
    shared: set[int] = field(default_factory=set)  # the lists among the arguments that the function changes
    confirmed: set[int] = field(default_factory=set)  # the guesses that are checked before the program goes on

    def has_changed(self, key: Hashable, fingerprint: Any) -> bool:
        if self.seen.setdefault(key, fingerprint) != fingerprint:
            self.changing.add(key)
        return key in self.changing


def learn(known: set[Any], new: Any, otherwise: str) -> NoReturn:
    """Starts again with more in a set of lessons. If that is no news, the function is refused."""
    if known.issuperset(new):
        raise TraceError(otherwise)
    known.update(new)
    raise Restart
