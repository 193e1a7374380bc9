"""Turns what users pass (numbers, lists, arrays, frames) into what ops compute with."""

from __future__ import annotations

from typing import Any

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.modes import current_trace
from tapegrad.autograd.tensor import Tensor, wrap
from tapegrad.backends.compiler.symbolic import Symbol
from tapegrad.backends.dtypes import FLOAT64, Array, DType, as_numpy
from tapegrad.backends.namespace import Namespace
from tapegrad.backends.switch import resolve

_NUMBERS = {float, int, bool}


class Proxy:
    """Stands for an argument that is not a tensor while `jit` traces."""

    __slots__ = ()

    def as_tensor(self) -> Tensor:
        raise NotImplementedError


def namespace(device: str | None = None) -> Any:
    """The namespace in which to make a new array."""
    backend, trace = resolve(device), current_trace()
    return backend if trace is None else trace.xp


def as_operand(x: Any) -> Tensor | np.ndarray:
    """A tensor if `x` is or holds any, or else a NumPy array that may be the user's own."""
    if isinstance(x, Tensor):
        return x
    if isinstance(x, Proxy):
        return x.as_tensor()
    if type(x) is Symbol:
        return wrap(x)
    if isinstance(x, (list, tuple)) and _holds_tensors(x):
        from tapegrad.autograd.ops.joining import stack

        return stack(x)
    try:
        return as_numpy(x)
    except ValueError as error:
        raise ValueError(f"the data is not a rectangular array; make all its rows the same length ({error})") from None


def _holds_tensors(items: list[Any] | tuple[Any, ...]) -> bool:
    return not _NUMBERS.issuperset(map(type, items)) and any(
        isinstance(x, (Tensor, Proxy)) or (isinstance(x, (list, tuple)) and _holds_tensors(x)) for x in items
    )


def as_tensor(x: Any) -> Tensor:
    """`x` itself if it is a tensor, or else a tensor with a copy of its values and any history they have."""
    if isinstance(x, Tensor):
        return x
    operand = as_operand(x)
    return operand if isinstance(operand, Tensor) else Tensor(operand)


def array_for_new_tensor(data: Any, dtype: DType | None, backend: Namespace, copy: bool, needs_float: bool) -> Array:
    trace = current_trace()
    if type(data) is float and dtype is None and trace is None:
        return np.float64(data)
    source = as_operand(data)
    if dtype is None:
        dtype = FLOAT64 if needs_float and source.dtype.kind != "f" else source.dtype
    xp = backend if trace is None else trace.xp
    if isinstance(source, Tensor):
        for part in trees.leaves(data):
            if isinstance(part, Tensor):
                part._leave_tape("making a new Tensor")
        return xp.astype(source._live()._data, dtype)
    array = source.astype(dtype, order="C" if copy else "K", copy=copy)
    return xp.asarray(array if array.shape else array[()])
