"""Chooses the backend that new tensors are made on."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from tapegrad.backends.namespace import NUMPY, Namespace

_default: Namespace = NUMPY
_override: ContextVar[Namespace | None] = ContextVar("backend", default=None)


def resolve(name: str | None) -> Namespace:
    """The namespace of a backend or device, or of the current one for None."""
    if name is None:
        return _override.get() or _default
    if name in ("numpy", "cpu", "auto"):
        return NUMPY
    raise ValueError(f"unknown backend or device {name!r}; use 'numpy' (also called 'cpu') or 'auto'")


def use(name: str) -> None:
    """Makes `name` the backend of the whole process.

    >>> backends.use("numpy")
    """
    global _default
    _default = resolve(name)


@contextlib.contextmanager
def using(name: str) -> Iterator[None]:
    """Makes `name` the backend of this thread or task, for the length of a `with` block.

    >>> with backends.using("cpu"):
    ...     backends.current()
    'numpy'
    """
    token = _override.set(resolve(name))
    try:
        yield
    finally:
        _override.reset(token)


def current() -> str:
    """The name of the backend in use."""
    return resolve(None).name


def available() -> list[str]:
    """The names of the backends that work on this machine."""
    return [NUMPY.name]
