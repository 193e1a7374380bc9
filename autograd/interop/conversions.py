"""A tensor as a NumPy array, a list or a Python number."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import PythonNumber
from tapegrad.autograd.recording.leaving import leave_tape, values_of
from tapegrad.autograd.recording.sparse_kinds import is_sparse_operator
from tapegrad.backends.arrays.threads import state_lock


def numpy(x: Tensor) -> np.ndarray:
    """A copy of the values."""
    return _copied(x, ".numpy()")


def _copied(x: Tensor, action: str, dtype: Any = None) -> np.ndarray:
    with state_lock:
        return np.array(values_of(x, action), dtype)


def tolist(x: Tensor) -> Any:
    """The values as nested lists of Python numbers, or as one number for a scalar."""
    return _copied(x, ".tolist()").tolist()


def item(x: Tensor) -> PythonNumber:
    """The one element, as a Python number."""
    return one_number(x, ".item()")


def one_number(x: Tensor, action: str) -> Any:
    if x._data.size != 1:
        raise ValueError(
            f"{action} needs one element, but the tensor has shape {x.shape}; "
            "index it, or reduce it with .sum(), .any() or .all()"
        )
    return values_of(x, action).item()


def to_bool(x: Tensor) -> bool:
    return bool(one_number(x, "`if tensor`"))


def to_int(x: Tensor) -> int:
    return int(one_number(x, "int(tensor)"))


def rounded(x: Tensor, digits: int | None = None) -> PythonNumber:
    return round(one_number(x, "round(tensor)"), digits)


def to_index(x: Tensor) -> int:
    if x.dtype.kind not in "iu" or x.shape:
        raise TypeError(f"only an integer scalar can count or index, not {x.dtype} of shape {x.shape}")
    return one_number(x, "using a tensor as a Python int")


def to_float(x: Tensor) -> float:
    number = float(one_number(x, "float(tensor)"))
    leave_tape(x, "converting to a Python float")
    return number


def to_complex(x: Tensor) -> complex:
    number = complex(one_number(x, "complex(tensor)"))
    leave_tape(x, "converting to a Python complex number")
    return number


def to_array(x: Tensor, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, np.dtype[np.generic]]:
    # With a dtype of `Any`, type checkers would let NumPy claim `array * tensor`, and take the result for an array.
    if copy is False:
        raise ValueError("a tensor does not share its memory; convert it with a copy")
    if is_sparse_operator(sys._getframe().f_back):
        return np.empty((), object)
    array = _copied(x, "converting to a NumPy array", dtype)
    leave_tape(x, "converting to a NumPy array")
    return array
