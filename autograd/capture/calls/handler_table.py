"""A table of functions that the interpreter calls in the place of built-in ones."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


class Handlers(dict[int, Callable[..., Any]]):
    """The keys are the built-in functions' ids. A handler takes the interpreter, and then the call's arguments."""

    def add(self, *functions: Any) -> Callable[[F], F]:
        def added(handler: F) -> F:
            self.update(dict.fromkeys(map(id, functions), handler))
            return handler

        return added

    def for_each(self, *functions: Any) -> Callable[[F], F]:
        """The handler is first told which function it stands for."""

        def added(handler: F) -> F:
            self.update({id(x): functools.partial(handler, x) for x in functions})
            return handler

        return added
