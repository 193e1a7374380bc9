"""A solver works on one real vector. The user's function has arrays of any shape, which may be complex."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd.capture.calls.substitutes import SUBSTITUTING, with_substitutes
from tapegrad.autograd.core.context import current_trace, followed
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.creation import arange
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.autograd.recording.weak import strong
from tapegrad.autograd.transforms.recorded_call import as_numbers
from tapegrad.backends.arrays.dtypes import DType, Shape

_GOLDEN = 0.6180339887498949  # its multiples fall evenly between whole numbers


class Unknowns(NamedTuple):
    """The user's shape and dtype. A complex array is packed as its real parts, followed by its imaginary parts."""

    shape: Shape
    dtype: DType

    @staticmethod
    def of(x: Tensor, result: Tensor) -> Unknowns:
        """For a start, and what the function gives there. That may be wider, or complex."""
        return Unknowns(x.shape, np.result_type(x.dtype, result.dtype) if result.dtype.kind in "fc" else x.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def packed(self, x: Tensor) -> Tensor:
        x = as_tensor(x if x.ndim == 1 else x.reshape(-1), self.dtype)
        return concatenate([x.real, x.imag]) if self.dtype.kind == "c" else x

    def unpacked(self, x: Tensor) -> Tensor:
        """`x` may have leading axes."""
        if self.dtype.kind == "c":
            x = x[..., : self.size] + 1j * x[..., self.size :]
        return x if len(self.shape) == 1 else x.reshape((*x.shape[:-1], *self.shape))

    def packed_matrix(self, caller: str, matrix: Tensor) -> Tensor:
        """A Jacobian that the user has given."""
        if matrix.size != self.size**2:
            raise ValueError(
                f"{caller}: the Jacobian must have shape {(self.size, self.size)}, but has {matrix.shape}; "
                "leave it out, and it is computed for you"
            )
        matrix = as_tensor(matrix, self.dtype).reshape(self.size, self.size)
        if self.dtype.kind != "c":
            return matrix
        return concatenate([concatenate([matrix.real, -matrix.imag], 1), concatenate([matrix.imag, matrix.real], 1)])

    def spread(self, x: Tensor) -> Tensor:
        """A real number, or one for each element, as the packed vector needs it."""
        x = x.astype(np.finfo(self.dtype).dtype)
        return concatenate([x.reshape(-1)] * (2 if self.dtype.kind == "c" else 1)) if x.shape else x


def pattern(like: Tensor, number: int) -> Tensor:
    """Weights between 0.5 and 1, which differ for each number. No symmetry of a problem is likely to cancel them."""
    places = arange(like.size, dtype=np.float64, device=like.device) + 1 + 0.37 * number
    return (1 - 0.5 * ((places * places * _GOLDEN) % 1)).reshape(like.shape).astype(np.finfo(like.dtype).dtype)


def result_of(function: Callable[..., Any], *args: Any) -> Any:
    """Calls a user's function, which may have been written for NumPy's arrays alone."""
    with Setting(SUBSTITUTING, True):
        return (followed if current_trace() else with_substitutes)(function)(*args)


def call(caller: str, name: str, function: Callable[..., Any], *args: Any) -> Tensor:
    """What a user's function returns, as one tensor."""
    complaint = f"{caller}: the {name} returned {{}}; it must return a number, an array, or a list of those"
    return strong(as_numbers(result_of(function, *args), complaint))


def check_function(caller: str, name: str, function: Callable[..., Any]) -> None:
    if not callable(function):
        raise TypeError(f"{caller}: {name} must be a function, but is a {type(function).__name__}; pass f, not f(x)")


def check_choice(caller: str, name: str, given: str, choices: tuple[str, ...]) -> str:
    if given not in choices:
        raise ValueError(f"{caller}: {name} {given!r} is not supported; choose one of {', '.join(map(repr, choices))}")
    return given


def check_limit(caller: str, name: str, given: Any) -> int:
    if not (hasattr(given, "__index__") and given > 0):
        raise ValueError(f"{caller}: {name} must be a positive int, but is {given!r}")
    return operator.index(given)


def refuse(caller: str, **given: bool) -> None:
    """Raises for the first of SciPy's arguments that was given, and that we lack."""
    for name in (name for name, is_given in given.items() if is_given):
        raise NotImplementedError(f"{caller}: {name} is not supported; leave it out")
