"""`no_grad` and `enable_grad`, which turn recording off and on for a block or a function."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, ParamSpec, Self, TypeVar, overload

from tapegrad.autograd.core.context import RECORDING, followed
from tapegrad.autograd.recording.scopes import Scope

P = ParamSpec("P")
R = TypeVar("R")


class _GradMode(Scope[bool]):
    records: ClassVar[bool]

    @overload
    def __new__(cls) -> Self: ...
    @overload
    def __new__(cls, function: Callable[P, R]) -> Callable[P, R]: ...  # type: ignore[misc]
    def __new__(cls, function: Callable[..., Any] | None = None) -> Any:
        mode = super().__new__(cls)
        mode._variable, mode._value, mode._earlier = RECORDING, cls.records, []
        return mode if function is None else mode(function)

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        deferred = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
        if any(test(function) for test in deferred):
            name = type(self).__name__
            raise TypeError(f"{name}: the body of {function.__name__} runs after its call; use `with {name}():` in it")

        @functools.wraps(function)
        def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
            with type(self)():
                return followed(function)(*args, **kwargs)

        return wrapper


class no_grad(_GradMode):
    """Stops recording, in a `with` block or as a decorator.

    >>> w = Tensor(2.0, requires_grad=True)
    >>> with tg.no_grad():
    ...     w -= 0.5
    >>> w
    Tensor(1.5, requires_grad=True)
    """

    records = False


class enable_grad(_GradMode):
    """Records again inside `no_grad`.

    >>> with tg.no_grad(), tg.enable_grad():
    ...     (Tensor(2.0, requires_grad=True) * 3).requires_grad
    True
    """

    records = True


def is_grad_enabled() -> bool:
    """Whether ops are being recorded, as they are outside `no_grad`.

    >>> with tg.no_grad():
    ...     tg.is_grad_enabled()
    False
    """
    return RECORDING.get()
