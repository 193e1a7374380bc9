"""Python's own numbers and NumPy's arrays, once they depend on traced values."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture.values import is_a
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.ops.publish import FUNCTIONS
from tapegrad.autograd.recording.leaving import leave_tape
from tapegrad.autograd.recording.operands import Proxy, as_tensor, check_stays_complex, roaming
from tapegrad.autograd.recording.roles import is_scalar, like
from tapegrad.autograd.recording.weak import strong, weak
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.arrays.dtypes import (
    BOOL,
    COMPLEX128,
    FLOAT64,
    INT64,
)

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

_LONGEST_LIST = 64


def is_traced_number(x: Any) -> bool:
    return type(x) is Plain and x._is_number


def is_python_number(x: Any) -> bool:
    return is_traced_number(x) or type(x._value if is_a(x, Live) else x) in (bool, int, float, complex)


def as_number(x: Any, dtype: Any = None) -> Plain:
    """One element, as a traced Python bool, int, float or complex number."""
    if is_traced_number(x) and dtype in (None, x._tensor.dtype):
        return x
    tensor = strong(x._tensor) if type(x) is Plain else as_tensor(x)
    if tensor.size != 1:
        raise TypeError(f"only one element can be a Python number, but the array has shape {tensor.shape}")
    dtype = dtype or {"b": BOOL, "f": FLOAT64, "c": COMPLEX128}.get(tensor.dtype.kind, INT64)
    check_stays_complex("converting to a Python number", tensor.dtype, dtype)
    data = tensor._live()._data
    number = wrap(data.xp.astype(data.xp.reshape(data, ()), dtype))
    return Plain(roaming(number) if dtype == BOOL else weak(number), is_number=True)


def known(x: Any) -> Any:
    """The values of a tensor or a stand-in if they are the same on every call, or else None."""
    data = (x._tensor if type(x) is Plain else as_tensor(x))._live()._data
    if type(data) is Batched or data.xp.draft.home is not None:  # a later pass of a loop might change them
        return None
    draft = data.xp.draft
    had_refused, value = draft.has_refused, data.xp.known_value(data)
    draft.has_refused = had_refused
    return value


def settled(number: Plain) -> Any:
    """A traced number, or the plain one if it turns out to be a constant."""
    value = known(number)
    return number if value is None else value.item()


def apparent_type(x: Any) -> type:
    """The type that eager code would see."""
    if type(x) is not Plain:
        return x.__class__ if is_a(x, Proxy) else type(x)
    dtype = x._tensor.dtype
    if x._is_number:
        return {"b": bool, "f": float, "c": complex}.get(dtype.kind, int)
    return dtype.type if is_scalar(x._tensor) else np.ndarray


def _item(interpreter: Interpreter, x: Any) -> Any:
    return settled(as_number(x)) if x.size == 1 else Tensor.item(as_tensor(x))


def _tolist(interpreter: Interpreter, x: Any) -> Any:
    if (value := known(x)) is not None:
        return value.tolist()
    if x.size > _LONGEST_LIST:
        return interpreter.effects.lazily(lambda array: array.tolist(), x)
    return interpreter.outside.born([_tolist(interpreter, row) for row in x]) if x.shape else as_number(x)


def _is_integer(interpreter: Interpreter, x: Any) -> Any:
    return as_number(as_number(x)._tensor % 1 == 0)


def _numpy(interpreter: Interpreter, x: Any) -> Any:
    if type(x) is Plain:
        raise AttributeError("'numpy.ndarray' object has no attribute 'numpy'")
    return as_array(x.detach())


def as_array(x: Any, dtype: Any = None) -> Plain:
    """`np.array(x)`, for a tensor or for nested lists with traced numbers in them."""
    tensor = FUNCTIONS["array"](x, dtype)
    leave_tape(tensor, "converting to a NumPy array")
    return Plain(roaming(like(tensor, tensor._off_tape())))


CONVERSIONS: dict[str, Callable[..., Any]] = {
    "item": _item,
    "tolist": _tolist,
    "numpy": _numpy,
    "is_integer": _is_integer,
}
"""The methods that take a tensor's values off the tape."""
