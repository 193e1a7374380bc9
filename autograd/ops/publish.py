"""Lists the array functions by name, so that NumPy's `np.name` can hand a tensor over to ours."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from tapegrad.autograd.interop.pytorch.torch_calls import accepting_torch

F = TypeVar("F", bound=Callable[..., Any])

FUNCTIONS: dict[str, Callable[..., Any]] = {}
"""The array functions, by NumPy's names for them."""


def function(plain: F) -> F:
    """Lists an array function, and lets it take PyTorch's keywords."""
    published = FUNCTIONS[plain.__name__] = accepting_torch(plain, plain.__name__)
    return published


def function_of(module: str) -> Callable[[F], F]:
    """Lists a function under a module's name, such as "fft" or "scipy.linalg"."""

    def publish(plain: F) -> F:
        name = f"{module}.{plain.__name__}"
        published = FUNCTIONS[name] = accepting_torch(plain, name) if module == "fft" else plain
        return published

    return publish
