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


def inference_mode(mode: bool | Callable[..., Any] = True) -> Any:
    """PyTorch's other name for `no_grad`."""
    return no_grad(mode) if callable(mode) else no_grad() if mode else enable_grad()


class set_grad_enabled(_GradMode):
    """Turns recording on or off until the end of its `with` block. With no block, it stays so in this thread."""

    def __new__(cls, mode: bool) -> Self:
        block = object.__new__(cls)
        block._variable, block._value, block._earlier = RECORDING, bool(mode), [RECORDING.get()]
        RECORDING.set(bool(mode))
        return block

    def __enter__(self) -> None:
        if not self._earlier:
            super().__enter__()

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        RECORDING.set(self._earlier.pop())
        return enable_grad(function) if self._value else no_grad(function)


def is_grad_enabled() -> bool:
    """Whether ops are being recorded, as they are outside `no_grad`.

    >>> with tg.no_grad():
    ...     tg.is_grad_enabled()
    False
    """
    return RECORDING.get()
