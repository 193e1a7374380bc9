"""Lists the array functions by name, so that NumPy's `np.name` can hand a tensor over to ours."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

FUNCTIONS: dict[str, Callable[..., Any]] = {}
"""The array functions, by NumPy's names for them."""

_TORCH_KEYWORDS = {"dim": "axis", "dims": "axes", "keepdim": "keepdims", "unbiased": "ddof"}


def function(plain: F) -> F:
    """Lists an array function, and answers PyTorch's keywords with ours."""
    published: Any = plain
    code = plain.__code__
    if {"axis", "axes"} & {*code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]}:

        @functools.wraps(plain)
        def published(*args: Any, **kwargs: Any) -> Any:
            for keyword in kwargs:
                if keyword in _TORCH_KEYWORDS:
                    raise TypeError(f"{plain.__name__}: use NumPy's {_TORCH_KEYWORDS[keyword]}= in place of {keyword}=")
            return plain(*args, **kwargs)

    FUNCTIONS[plain.__name__] = published
    return published


def function_of(module: str) -> Callable[[F], F]:
    """Lists a function under a module's name, such as "fft" or "scipy.linalg"."""

    def publish(plain: F) -> F:
        FUNCTIONS[f"{module}.{plain.__name__}"] = plain
        return plain

    return publish
