"""How many threads compiled code may use, and what keeps Python threads out of each other's way."""

from __future__ import annotations

import _thread
import importlib
import operator
import os
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar, Token
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")

_requested: int | None = None


class _CarefulLock(_thread.RLock):  # type: ignore[misc]
    """In Python 3.14, Ctrl-C can land just after a lock's own `__enter__`, and then `with` never releases it."""

    def __enter__(self: Any) -> None:  # type: ignore[override]
        count = self._recursion_count()
        try:
            self.acquire()
        except BaseException:
            if self._recursion_count() > count:
                self.release()
            raise


_new_lock: Callable[[], Any] = _CarefulLock if sys.version_info[:2] == (3, 14) else threading.RLock

state_lock = _new_lock()
"""Held for all that threads share: making code, the workers and arenas that run it, SciPy's BLAS, moving weights or the
random counter, and taking a snapshot."""

grad_lock = _new_lock()
"""Held just while a leaf's `.grad` is compared and replaced, so nobody ever waits for it long."""

if hasattr(os, "register_at_fork"):  # a child must not inherit half a step, or a lock that nobody will release
    os.register_at_fork(
        before=state_lock.acquire,
        after_in_parent=state_lock.release,
        after_in_child=state_lock._at_fork_reinit,
    )
    os.register_at_fork(after_in_child=grad_lock._at_fork_reinit)


class _VariablePerThread(threading.local, Generic[T]):
    """Stands for another `ContextVar` in each thread."""

    def __init__(self, name: str, default: T) -> None:
        self._variable = ContextVar(name, default=default)
        self.set: Callable[[T], Token[T]] = self._variable.set
        self.reset: Callable[[Token[T]], None] = self._variable.reset

    def get(self) -> T:
        return self._variable.get()


def mode_variable(name: str, default: T) -> ContextVar[T]:
    """A `ContextVar` for a mode such as `no_grad`, which has its default in each new thread.

    On free-threaded Python a thread starts with a copy of its parent's context. A pool's worker that happened to start
    inside a `with` block would then stay in that mode for good.
    """
    if getattr(sys.flags, "thread_inherit_context", False):
        return cast("ContextVar[T]", _VariablePerThread(name, default))
    return ContextVar(name, default=default)


def if_loaded(name: str) -> Any:
    """A module if the program has imported it, and else None. It waits for another thread that is half way through."""
    return importlib.import_module(name) if sys.modules.get(name) else None


def get_num_threads() -> int:
    """The count given to `set_num_threads`, or else the number of CPUs that this process may run on."""
    if _requested is not None:
        return _requested
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def set_num_threads(count: int | None) -> None:
    """Limits functions compiled from now on to `count` threads. None restores the default."""
    global _requested
    if count is not None and operator.index(count) < 1:
        raise ValueError(f"set_num_threads: expected 1 or more threads, or None for the default, but got {count}")
    _requested = count
