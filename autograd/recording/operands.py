"""Turns what users pass (numbers, lists, arrays, frames) into what ops compute with."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.core.context import current_context, current_trace, is_grad_enabled
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.interop.pytorch.torch_calls import is_torch_program, refuse_in_torch_program
from tapegrad.autograd.recording.leaving import leave_tape
from tapegrad.autograd.recording.originals import converted_from
from tapegrad.backends.arrays.batches import Batched, batched
from tapegrad.backends.arrays.compaction import compact
from tapegrad.backends.arrays.default_dtype import DEFAULT
from tapegrad.backends.arrays.dtypes import (
    COMPLEX64,
    COMPLEX128,
    FLOAT32,
    FLOAT64,
    INEXACT,
    Array,
    DType,
    as_dtype,
    as_numpy,
)
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.switch import resolve
from tapegrad.backends.compiler.ir.lengths import Length
from tapegrad.backends.compiler.ir.symbols import LateNumber, Symbol

_NUMBERS = {float, int, bool, complex}

SINGLE = {FLOAT64: FLOAT32, COMPLEX128: COMPLEX64}
"""For each dtype of double precision, that of single precision."""


class Proxy:
    """Stands for an argument that is not a tensor while `jit` traces."""

    __slots__ = ()

    def as_tensor(self) -> Tensor:
        raise NotImplementedError


def namespace(device: str | None = None) -> Any:
    """The namespace in which to make a new array."""
    backend, trace = resolve(device), current_trace()
    xp = backend if trace is None else trace.xp.on(backend.device)
    return batched(xp) if current_context().levels else xp


def is_number(x: Any) -> bool:
    return type(x) in _NUMBERS or isinstance(x, (LateNumber, Length))


def roaming(tensor: Tensor) -> Tensor:
    """Marks a tensor that stands for plain data, so that it moves to the device where it is needed."""
    if DEVICE_ARRAYS:
        tensor._roams = True
    return tensor


def as_operand(x: Any) -> Tensor | np.ndarray:
    """A tensor if `x` is or holds any, or else a NumPy array that may be the user's own."""
    if isinstance(x, Tensor):
        return x
    if isinstance(x, Proxy):
        return roaming(x.as_tensor())
    if type(x) is Symbol or type(x) is Batched:
        return wrap(x)
    if type(x).__module__ == "cupy":
        return roaming(wrap(namespace("cuda").asarray(x.astype(as_dtype(x.dtype), order="C"))))
    if isinstance(x, (list, tuple)) and _holds_tensors(x):
        return Tensor._stack(x)
    try:
        return as_numpy(x)
    except ValueError as error:
        raise ValueError(f"the data is not a rectangular array; make all its rows the same length ({error})") from None


def _holds_tensors(items: list[Any] | tuple[Any, ...]) -> bool:
    return not _NUMBERS.issuperset(map(type, items)) and any(
        isinstance(x, (Tensor, Proxy)) or (isinstance(x, (list, tuple)) and _holds_tensors(x)) for x in items
    )


def as_tensor(x: Any, dtype: DType | None = None) -> Tensor:
    """`x` itself if it is a tensor, or else a tensor with a copy of its values and any history they have."""
    if not isinstance(x, Tensor) and not isinstance(x := as_operand(x), Tensor):
        return converted_from(x, roaming(Tensor(x, dtype=dtype)))
    return x if dtype is None or x._data.dtype == dtype else converted_from(x, x.astype(dtype))


def in_default_precision(dtype: DType) -> DType:
    """`dtype`, or its single-precision form if float32 is the default."""
    return SINGLE.get(dtype, dtype) if DEFAULT.of_tensors is FLOAT32 else dtype


def _dtype_for(data: Any, found: DType) -> DType:
    """The dtype of a tensor made from `data`, given what NumPy `found`. Only Python's numbers follow the default."""
    return found if (default := in_default_precision(found)) is found or _has_double(data) else default


def _has_double(data: Any) -> bool:
    if isinstance(data, Proxy):
        return not isinstance(data, list) and not getattr(data, "_is_number", False) and as_tensor(data).dtype in SINGLE
    if isinstance(data, (list, tuple)):
        return not _NUMBERS.issuperset(map(type, data)) and any(map(_has_double, data))
    is_weak = isinstance(data, Tensor) and data._is_weak
    return not is_number(data) and not is_weak and getattr(data, "dtype", FLOAT64) in SINGLE


def from_python(data: Any) -> Tensor:
    """`as_tensor`, with Python's floats in the default dtype."""
    x = as_tensor(data)
    return as_tensor(x, _dtype_for(data, x.dtype))


def check_stays_complex(caller: str, source: DType, target: DType) -> None:
    if source.kind == "c" and target.kind != "c":
        raise TypeError(
            f"{caller}: {source} does not fit in {target}, which has no imaginary part; "
            "take .real or abs() first, or use a complex dtype throughout"
        )


def array_for_new_tensor(
    data: Any, lengths: tuple[Any, ...], dtype: DType | None, device: str | None, copy: bool, needs_float: bool
) -> Array:
    xp = namespace(device)
    if lengths:
        if not all(isinstance(n, (int, np.integer)) and n >= 0 for n in (data, *lengths)):
            raise TypeError(
                "Tensor: it takes one number, list or array, or the lengths of its axes; name all else, as in dtype="
            )
        return xp.full((data, *lengths), 0, dtype or DEFAULT.of_tensors)
    if type(data) is float and dtype is None and xp is NUMPY:
        return np.float64(data) if DEFAULT.of_tensors is FLOAT64 else np.float32(data)
    source = as_operand(data)
    if dtype is None:
        is_whole = source.dtype.kind not in INEXACT
        if is_whole and not needs_float:
            refuse_in_torch_program(
                sys._getframe(2), "Tensor", "write tensor(data), FloatTensor(data) or empty(length)"
            )
        dtype = DEFAULT.of_tensors if needs_float and is_whole else _dtype_for(data, source.dtype)
        if dtype == FLOAT64 and DEFAULT.of_tensors is FLOAT32 and is_torch_program(sys._getframe(2)):
            dtype = FLOAT32  # PyTorch's `Tensor(array)` casts, though its `tensor(array)` does not
    check_stays_complex("Tensor", source.dtype, dtype)
    if isinstance(source, Tensor):
        for part in trees.leaves(data):
            if isinstance(part, Tensor):
                leave_tape(part, "making a new Tensor")
        if device is None and not isinstance(data, Proxy):
            xp = namespace(source.device)
        return compact(xp.astype(xp.asarray(source._off_tape()._data), dtype), times=1)
    array = source.astype(dtype, order="C" if copy else "K", copy=copy and xp.name == NUMPY.name)
    return xp.asarray(array if array.shape else array[()])


def needs_gradient(*tensors: Tensor) -> bool:
    """Whether an op on these would be recorded."""
    return is_grad_enabled() and any(x.requires_grad for x in tensors)
