"""Functions that see a tensor's gradient as the backward pass reaches it, and may replace it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tapegrad.autograd.core.context import followed
from tapegrad.autograd.core.grads import as_gradient
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.recording.roles import made
from tapegrad.backends.arrays.compaction import compact
from tapegrad.backends.arrays.dtypes import Array

HOOKED: list[None] = []
"""An item for each tensor that has hooks. While it is empty, a jitted function need not look for any."""


class Hooks(dict[object, Callable[..., Any]]):
    def __init__(self) -> None:
        HOOKED.append(None)
        self._uncount = HOOKED.pop

    def __del__(self) -> None:
        self._uncount()


class Handle:
    """Takes a hook off with `remove()`, or at the end of a `with` block."""

    def __init__(self, hooks: dict[object, Any], hook: Callable[..., Any]) -> None:
        self._hooks, self._key = hooks, object()
        hooks[self._key] = hook

    def remove(self) -> None:
        self._hooks.pop(self._key, None)

    def __enter__(self) -> Handle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def register_hook(tensor: Tensor, hook: Callable[[Tensor], ArrayLike | None]) -> Handle:
    """Calls `hook(gradient)` in each backward pass. What it returns, unless None, replaces the gradient.

    >>> x = Tensor(1.0, requires_grad=True)
    >>> with x.register_hook(lambda gradient: gradient.clip(-1, 1)):
    ...     (5 * x).backward()
    >>> x.grad
    Tensor(1.)
    """
    tensor = tensor._live()
    entry = tensor._entry
    if entry is None:
        raise RuntimeError("register_hook: this tensor gets no gradient; give it or its inputs requires_grad=True")

    def run(gradient: Array) -> Array:
        is_tensor = isinstance(gradient, Tensor)
        given = made(gradient.copy() if is_tensor else wrap(compact(gradient)))
        returned = followed(hook)(given)
        new = as_gradient("hook", given if returned is None else returned, given)
        return new if is_tensor else new._data

    attached = entry.attachments()
    if attached.hooks is None:
        attached.hooks = Hooks()
    if entry.op is None:
        tensor._hooks = attached.hooks
    return Handle(attached.hooks, run)
