"""A `with` block that gives a context variable another value, and that even Ctrl-C cannot keep from ending.

Python raises KeyboardInterrupt as a function written in Python starts, before any `try` in it. If that function is an
`__exit__`, the block is left but never undone, and a notebook would stay in `no_grad` for good. A function written in C
is not interrupted. So `__exit__` is put together from such functions, before the block starts.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Generic, TypeVar

T = TypeVar("T")


class _Prepared:
    """A special method. `prepare(self)` runs when Python looks it up, and returns the C function to call."""

    def __init__(self, prepare: Callable[[Any], Callable[..., object]]) -> None:
        self._prepare = prepare

    def __get__(self, block: object, kind: type) -> Callable[..., object]:
        if block is None:  # `contextlib.ExitStack` looks it up on the class
            return lambda block, *args: self._prepare(block)(*args)
        return self._prepare(block)


class Scope(Generic[T]):
    """One object may be entered again, even inside its own block."""

    _variable: ContextVar[T]
    _value: T
    _earlier: list[T]  # one for each block that this object is in

    def __enter__(self) -> None:
        earlier = self._variable.get()
        try:
            self._earlier.append(earlier)
            self._variable.set(self._value)
        except BaseException:  # Ctrl-C lands after a call, and `with` does not undo what it has not yet entered
            self._variable.set(self._earlier.pop())
            raise

    def _leaving(self) -> Callable[..., object]:
        """An `__exit__` must ignore its three arguments, and return something false so as not to swallow an exception.

        `str.format` can do both: it ignores spare arguments, and gives "" for a field that is cut to 0 characters.
        The field is an item of a `defaultdict`, so that looking it up does the work.
        """
        last_saved = map(self._earlier.pop, [-1])  # `map` is lazy, so nothing happens yet
        restore = map(self._variable.set, last_saved).__next__
        return functools.partial("{[0].var.name:.0}".format, defaultdict(restore))

    if TYPE_CHECKING:

        def __exit__(self, *exception: object) -> None: ...

    else:
        __exit__ = _Prepared(_leaving)


class Setting(Scope[T]):
    """`with Setting(variable, value):`."""

    def __init__(self, variable: ContextVar[T], value: T) -> None:
        self._variable, self._value, self._earlier = variable, value, []
