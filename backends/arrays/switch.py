"""Chooses the backend that new tensors are made on, and finds the one that an array belongs to."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.gpu_check import gpu_problem
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS, Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.threads import mode_variable

_default: Namespace = NUMPY
_override: ContextVar[Namespace | None] = mode_variable("backend", None)


class BackendError(RuntimeError):
    """The backend that was asked for cannot run on this machine."""


class Device(str):
    """The name of a device, "cpu" or "cuda". It is a string, which also has the attributes of PyTorch's devices."""

    __slots__ = ()

    def __new__(cls, name: str, index: int | None = None) -> Device:
        name = name if index is None else f"{name}:{index}"
        if name not in ("cpu", "cpu:0", "cuda", "cuda:0"):
            raise ValueError(f"device: expected 'cpu' or 'cuda', but got {name!r}; a process uses at most one GPU")
        return super().__new__(cls, name.removesuffix(":0"))

    @property
    def type(self) -> str:
        """The name as a plain string."""
        return str(self)


DEVICES = {name: Device(name) for name in ("cpu", "cuda")}


def _gpu() -> Namespace:
    if DEVICE_ARRAYS:
        return next(iter(DEVICE_ARRAYS.values()))
    if problem := gpu_problem():
        raise BackendError(f'no GPU: {problem}. To use the CPU wherever there is no GPU, call backends.use("auto")')

    import cupy

    from tapegrad.backends.arrays.cupy_namespace import CuPyNamespace

    return DEVICE_ARRAYS.setdefault(cupy.ndarray, CuPyNamespace())


def resolve(name: str | None) -> Namespace:
    """The namespace of a backend or device, or of the current one for None."""
    if name is None:
        return _override.get() or _default
    if name in ("numpy", "cpu"):
        return NUMPY
    if name in ("cupy", "cuda", "cuda:0"):
        return _gpu()
    if name == "auto":
        return resolve(available()[-1])
    raise ValueError(f"unknown backend or device {name!r}; use 'numpy' (or 'cpu'), 'cupy' (or 'cuda'), or 'auto'")


def namespace_of(array: Array) -> Any:
    """The namespace that an array or a symbol belongs to."""
    return getattr(array, "xp", None) or DEVICE_ARRAYS.get(type(array), NUMPY)


def use(name: str) -> None:
    """Makes new tensors and layers, in the whole process, on "numpy", on "cupy", or on "auto": the GPU if usable.

    If the backend cannot run, a `BackendError` says why, and the current one stays.

    >>> backends.use("auto")
    >>> backends.current() in backends.available()
    True
    >>> backends.use("numpy")
    """
    global _default
    _default = resolve(name)


@contextlib.contextmanager
def using(name: str) -> Iterator[None]:
    """Like `use`, for this thread or task and for the length of a `with` block.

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
    try:
        return [NUMPY.name, _gpu().name]
    except BackendError:
        return [NUMPY.name]
