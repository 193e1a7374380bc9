"""What a write to a tensor means, which depends on where the tensor came from.

NumPy has two kinds of value with no axes. The result of an op is a *scalar*: it never changes, so `y -= 1` gives
the name `y` a new value. An array that the user made with no axes changes in place, like any other.
"""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from tapegrad.autograd.core.tensor import Tensor

T = TypeVar("T", bound="Tensor")


class Role(enum.Enum):
    RESULT = "an op computed it; with no axes it is a scalar"
    MADE = "the user made it, as by Tensor(...) or tg.zeros(...)"
    STATE = "it is a parameter, of a module or an optimizer, or a buffer"
    SNAPSHOT = "it looks tied to another tensor, as after p.detach(), but is not; so a write is refused"


RESULT, MADE, STATE, SNAPSHOT = Role


def is_scalar(x: Tensor) -> bool:
    return not x._data.shape and x._role is RESULT


def check_changes(caller: str, x: Tensor) -> None:
    """Refuses an in-place method on a scalar. In PyTorch, a write to `x[i]` would reach `x`, and here it would not."""
    if is_scalar(x):
        raise TypeError(
            f"{caller}: an element or a result with no axes is a number, which never changes, as in NumPy; "
            "assign a new one instead, as in x[i] = y or x = x + y"
        )


def made(x: T) -> T:
    """Makes a tensor change in place even if it has no axes."""
    if x._role is RESULT:
        x._role = MADE
    return x


def like(original: Tensor, copy: T) -> T:
    """Makes a new copy a scalar only if its original is one."""
    return copy if copy._data.shape or is_scalar(original._live()) else made(copy)
