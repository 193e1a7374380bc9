"""Entering and leaving a `with` block in steps that Ctrl-C cannot land in.

Python raises KeyboardInterrupt as a function written in Python starts, before any `try` in it. If that function is an
`__exit__`, the block is left but never undone, and a notebook would stay in `no_grad` for good. A function written in C
is not interrupted, so the methods here are put together from such functions, before the block starts.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any


class Uninterruptible:
    """A special method. `prepare(self)` runs when Python looks it up, and returns the C function to call."""

    def __init__(self, prepare: Callable[[Any], Callable[..., object]]) -> None:
        self._prepare = prepare

    def __get__(self, owner: object, kind: type) -> Callable[..., object]:
        if owner is None:  # `contextlib.ExitStack` looks it up on the class
            return lambda owner, *args: self._prepare(owner)(*args)
        return self._prepare(owner)


def later(action: Callable[[Any], object], argument: Callable[[], object]) -> Callable[..., str]:
    """An `__exit__` that runs `action(argument())`, and no Python code if those two run none.

    It must ignore the three arguments that describe an exception, and return something false so as not to swallow it.
    `str.format` does both: it ignores spare arguments, and gives "" for a field that is cut to 0 characters.
    """
    run = map(action, iter(argument, None)).__next__
    runs_on_lookup: dict[int, object] = defaultdict(run)
    return functools.partial("{[0]!s:.0}".format, runs_on_lookup)
