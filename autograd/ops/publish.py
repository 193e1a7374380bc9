"""Makes a function available as `tg.name`, through NumPy's `np.name`, and as a method or operator."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OPS
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.roles import is_scalar
from tapegrad.backends.arrays.dtypes import Shape

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

FUNCTIONS: dict[str, Callable[..., Any]] = {}
"""The array functions, by NumPy's names for them."""

_TORCH_KEYWORDS = {"dim": "axis", "dims": "axes", "keepdim": "keepdims", "unbiased": "ddof", "correction": "ddof"}
_COMPARING = {"max": "maximum", "min": "minimum"}  # PyTorch's max(a, b) compares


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


def method(plain: F) -> F:
    """Like `function`, and makes it a method of Tensor as well."""
    return method_only(function(plain))


def method_only(plain: F) -> F:
    setattr(Tensor, plain.__name__, plain)
    return plain


def in_place(name: str, compute: Callable[[Tensor, Any], Tensor]) -> Callable[[Tensor, Any], Tensor]:
    """An operator such as `+=`. It changes the tensor itself, unless that is a scalar."""

    def update(self: Tensor, other: Any) -> Tensor:
        tensor = self._live()
        if is_scalar(tensor):
            return compute(tensor, other)
        tensor._check_writable()
        overwrite(name, tensor, as_tensor(compute(tensor, other)))
        return self

    return update


def overwrite(name: str, tensor: Tensor, new: Tensor) -> None:
    """Writes an op's result over a tensor, which keeps its shape and dtype."""
    if new.shape != tensor.shape:
        raise ValueError(
            f"{name}: the result has shape {new.shape}, which does not fit in place of shape {tensor.shape}; "
            "assign a new tensor instead (x = x + y)"
        )
    if new.dtype != tensor.dtype:
        if "biuf".index(new.dtype.kind.replace("u", "i")) > "biuf".index(tensor.dtype.kind):
            raise TypeError(
                f"{name}: the result is {new.dtype}, which does not fit in place of {tensor.dtype}; "
                "assign a new tensor instead (x = x + y), or start from floats"
            )
        new = apply(OPS["astype"], new, tensor.dtype)
    tensor._write(new)


def as_axis(caller: str, axis: Any, ndim: int) -> int:
    """An axis counted from the front."""
    if caller in _COMPARING and not isinstance(axis, (int, np.integer)):
        raise TypeError(
            f"{caller}: the second argument is an axis, which must be an int, but got {axis!r}; "
            f"to compare with a number or a tensor use tg.{_COMPARING[caller]}"
        )
    if isinstance(axis, Tensor) and axis.shape:
        raise TypeError(f"{caller}: got a tensor of shape {axis.shape} in the place of the axis; put tensors in a list")
    if not hasattr(axis, "__index__"):
        raise TypeError(f"{caller}: an axis must be an int, but got {axis!r}")
    number = operator.index(axis)
    if not -ndim <= number < ndim:
        choices = f"use one from {-ndim} to {ndim - 1}" if ndim else "a scalar has none"
        raise ValueError(f"{caller}: axis {number} is out of range for {ndim} dimensions; {choices}")
    return number % ndim


def as_axes(caller: str, axis: Any, ndim: int) -> Shape:
    """One axis, several, or None for all, as a tuple counted from the front."""
    if axis is None:
        return tuple(range(ndim))
    if not isinstance(axis, (tuple, list)):
        return (as_axis(caller, axis, ndim),)
    axes = tuple([as_axis(caller, x, ndim) for x in axis])
    if len(set(axes)) < len(axes):
        raise ValueError(f"{caller}: the axes {tuple(axis)} name one axis twice; list each once")
    return axes


def as_shape(caller: str, lengths: tuple[Any, ...]) -> Shape:
    """A shape that was given as `f(2, 3)` or as `f((2, 3))`."""
    if len(lengths) == 1 and (isinstance(lengths[0], (tuple, list)) or getattr(lengths[0], "ndim", False)):
        lengths = lengths[0]
    try:
        return tuple(map(operator.index, lengths))
    except TypeError:
        raise TypeError(f"{caller}: a shape is made of ints, but got {tuple(lengths)}") from None


def one_of(caller: str, name: str, value: T, choices: tuple[Any, ...]) -> T:
    """The value of an option such as `mode`, checked."""
    if value not in choices:
        raise ValueError(f"{caller}: {name}={value!r} is not supported; use one of {', '.join(map(repr, choices))}")
    return value
