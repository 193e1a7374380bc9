"""Whether operations are being recorded or traced. Each thread and asyncio task has its own answer."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

if TYPE_CHECKING:
    from tapegrad.autograd.jit.trace import Trace

RECORDING: ContextVar[bool] = ContextVar("recording", default=True)
TRACE: ContextVar[Trace | None] = ContextVar("trace", default=None)
IN_TRANSFORM: ContextVar[bool] = ContextVar("in_transform", default=False)
OPEN_LEVELS: ContextVar[Mapping[Any, list[Any]]] = ContextVar("open_levels", default=MappingProxyType({}))
"""The mappings of `vmap` that are under way, each with the tensors that were first written a batch in it."""
WITNESSES: ContextVar[tuple[Callable[..., None], ...]] = ContextVar("witnesses", default=())
"""Functions that see each op as `witness(op, args, out, entry)`, for `checkpoint` and `detect_anomaly`."""

is_grad_enabled = RECORDING.get
current_trace = TRACE.get
open_levels = OPEN_LEVELS.get
current_witnesses = WITNESSES.get

T = TypeVar("T")


@contextlib.contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


class _Uninterruptible:
    """A special method that runs no Python code, inside which Ctrl-C could land. `make(self)` prepares the call."""

    def __init__(self, make: Callable[[Any], Callable[..., Any]]) -> None:
        self._make = make

    def __get__(self, mode: Any, kind: type) -> Callable[..., Any]:
        return self._make(mode) if mode is not None else lambda mode, *args: self._make(mode)(*args)


class _GradMode:
    records: ClassVar[bool]
    _earlier: list[bool]

    def __new__(cls, function: Callable[..., Any] | None = None) -> Any:
        mode = super().__new__(cls)
        mode._earlier = []
        return mode if function is None else mode(function)

    @_Uninterruptible
    def __enter__(self) -> Callable[..., Any]:
        self._earlier.append(RECORDING.get())
        return functools.partial(RECORDING.set, self.records)

    @_Uninterruptible
    def __exit__(self) -> Callable[..., Any]:
        # `format` ignores the exception's three arguments and returns "", after a lookup that restores the mode.
        restorations = map(RECORDING.set, iter(self._earlier.pop, None))
        return functools.partial("{[0]!s:.0}".format, defaultdict(restorations.__next__))

    def __call__(self, function: Callable[..., T]) -> Callable[..., T]:
        deferred = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
        if any(test(function) for test in deferred):
            name = type(self).__name__
            raise TypeError(f"{name}: the body of {function.__name__} runs after its call; use `with {name}():` in it")

        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> T:
            with type(self)():
                return function(*args, **kwargs)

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
