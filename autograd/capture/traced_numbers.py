"""Python's own numbers and NumPy's arrays, once they depend on traced values."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tapegrad.autograd.capture.values import is_a
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.ops.publish import FUNCTIONS
from tapegrad.autograd.recording.leaving import leave_tape
from tapegrad.autograd.recording.operands import Proxy, as_tensor, roaming
from tapegrad.autograd.recording.roles import is_scalar, like
from tapegrad.autograd.recording.weak import strong, weak
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.arrays.dtypes import BOOL, FLOAT64, INT64

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

_LONGEST_LIST = 64


def is_traced_number(x: Any) -> bool:
    return type(x) is Plain and x._is_number


def is_python_number(x: Any) -> bool:
    return is_traced_number(x) or type(x._value if is_a(x, Live) else x) in (bool, int, float)


def as_number(x: Any, dtype: Any = None) -> Plain:
    """One element, as a traced Python bool, int or float."""
    if is_traced_number(x) and dtype in (None, x._tensor.dtype):
        return x
    tensor = strong(x._tensor) if type(x) is Plain else as_tensor(x)
    if tensor.size != 1:
        raise TypeError(f"only one element can be a Python number, but the array has shape {tensor.shape}")
    dtype = dtype or {"b": BOOL, "f": FLOAT64}.get(tensor.dtype.kind, INT64)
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
        return {"b": bool, "f": float}.get(dtype.kind, int)
    return dtype.type if is_scalar(x._tensor) else np.ndarray


def _item(interpreter: Interpreter, x: Any) -> Any:
    return settled(as_number(x)) if x.size == 1 else Tensor.item(as_tensor(x))


def _tolist(interpreter: Interpreter, x: Any) -> Any:
    if (value := known(x)) is not None:
        return value.tolist()
    if x.size > _LONGEST_LIST:
        return interpreter.effects.lazily(lambda array: array.tolist(), x)
    return interpreter.outside.born([_tolist(interpreter, row) for row in x]) if x.shape else as_number(x)


def _numpy(interpreter: Interpreter, x: Any) -> Any:
    if type(x) is Plain:
        raise AttributeError("'numpy.ndarray' object has no attribute 'numpy'")
    return as_array(x.detach())


def as_array(x: Any, dtype: Any = None) -> Plain:
    """`np.array(x)`, for a tensor or for nested lists with traced numbers in them."""
    tensor = FUNCTIONS["array"](x, dtype)
    leave_tape(tensor, "converting to a NumPy array")
    return Plain(roaming(like(tensor, tensor._off_tape())))


CONVERSIONS: dict[str, Callable[..., Any]] = {"item": _item, "tolist": _tolist, "numpy": _numpy}
"""The methods that take a tensor's values off the tape."""


class Line(NamedTuple):
    """A traced int that is `scale * base + offset`. Two with one base and scale are a fixed distance apart."""

    base: Any
    scale: int
    offset: int

    @staticmethod
    def at(x: Any) -> Line:
        return Line(None, 0, x) if type(x) is int else getattr(x, "_line", None) or Line(x, 1, 0)

    @staticmethod
    def of(function: Any, operands: Sequence[Any]) -> Line | None:
        """That of an operator's result, if it has one."""
        if function not in (operator.add, operator.sub, operator.mul):
            return None
        a, b = map(Line.at, operands)
        base = b.base if a.base is None else a.base
        if function is operator.mul:
            is_linear = a.base is None or b.base is None
            return Line(base, a.scale * b.offset + b.scale * a.offset, a.offset * b.offset) if is_linear else None
        is_linear = b.base is None or b.base is base
        return Line(base, function(a.scale, b.scale), function(a.offset, b.offset)) if is_linear else None
