"""The primitives on CuPy arrays. Only those are here that CuPy spells or does differently from NumPy."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import cupy
import numpy as np

from tapegrad.backends.dtypes import BOOL, INT64, UINT64, Array, DType, Shape
from tapegrad.backends.namespace import (
    LINALG_OPTIONS,
    NUMPY,
    OUT_OF_BOUNDS,
    REDUCTIONS,
    UFUNCS,
    Namespace,
    NumPyNamespace,
    Window,
    window_layout,
)

Index = tuple[Any, ...]


def _reduce(name: str, x: Array, axes: Shape, keepdims: bool) -> Array:
    if not axes:
        x, axes, keepdims = x[None], (0,), False
    return getattr(x, name)(axis=axes, keepdims=keepdims)


class CuPyNamespace(NumPyNamespace):
    name, device = "cupy", "cuda"
    searchsorted = Namespace.searchsorted

    def __init__(self) -> None:
        for name in (*UFUNCS, "matmul", "empty"):
            if name not in vars(CuPyNamespace):
                setattr(self, name, getattr(cupy, name))
        for name in REDUCTIONS:
            setattr(self, name, functools.partial(_reduce, name))

    def asarray(self, array: Array) -> Array:
        return cupy.asarray(array)

    def from_dlpack(self, array: Any) -> Array:
        return cupy.from_dlpack(array)

    def foreign(self, function: Callable[..., Any], *operands: Array) -> Array:
        """A user's function gets NumPy arrays here too, as it does on the CPU and under `jit`."""
        return self.asarray(NUMPY.foreign(function, *map(NUMPY.asarray, operands)))

    def full(self, shape: Shape, value: float, dtype: DType) -> Array:
        return cupy.full(shape, value, dtype)

    def arange(self, count: int) -> Array:
        return cupy.arange(count, dtype=INT64)

    def fmod(self, a: Array, b: Array) -> Array:
        if _result_type(a, b).kind == "f":
            return cupy.fmod(a, b)
        rest = cupy.remainder(a, b)  # CuPy's `fmod` passes integers through doubles
        return self.where((rest != 0) & ((a < 0) != (b < 0)), rest - b, rest)

    def remainder(self, a: Array, b: Array) -> Array:
        """CuPy's own rounds the quotient first, so that 1 % 0.1 is 0, and 1 % inf is NaN."""
        if _result_type(a, b).kind != "f":
            return cupy.remainder(a, b)
        rest = cupy.fmod(a, b)
        return cupy.copysign(self.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest), b)

    def floor_divide(self, a: Array, b: Array) -> Array:
        if _result_type(a, b).kind != "f":
            return cupy.floor_divide(a, b)
        rest = cupy.fmod(a, b)
        quotient = cupy.rint((a - rest) / b) - ((rest != 0) & ((rest < 0) != (b < 0)))
        exact = cupy.divide(a, b)
        return self.where(b == 0, exact, cupy.copysign(quotient, exact))

    def power(self, base: Array, exponent: Array) -> Array:
        if _result_type(base, exponent).kind == "i" and cupy.less(exponent, 0).any():  # CuPy would give 0
            raise ValueError("Integers to negative integer powers are not allowed.")
        return cupy.power(base, exponent)

    def special(self, x: Array, name: str, *order: int) -> Array:
        import cupyx.scipy.special

        return getattr(cupyx.scipy.special, name)(*map(cupy.asarray, order), x).astype(x.dtype, copy=False)

    def linalg(self, name: str, *matrices: Array) -> tuple[Array, ...]:
        import cupyx

        with cupyx.errstate(linalg="raise"):  # by default, a singular matrix gives NaN
            results = getattr(cupy.linalg, name)(*matrices, **LINALG_OPTIONS.get(name, {}))
        return tuple(results) if isinstance(results, tuple) else (results,)

    def windows(self, x: Array, windows: Sequence[Window]) -> Array:
        """A copy: CuPy's view does not refer to `x`, so a write to `x` would not know that its memory is shared."""
        return cupy.lib.stride_tricks.as_strided(x, *window_layout(x.shape, x.strides, windows)).copy()

    def where(self, condition: Array, a: Array, b: Array) -> Array:
        dtype = _result_type(a, b)
        a, b = (x if isinstance(x, cupy.ndarray) else dtype.type(x) for x in (a, b))
        return cupy.where(cupy.asarray(condition), a, b)

    def argsort(self, x: Array, axis: int) -> Array:
        return x.argsort(axis)

    def broadcast_to(self, x: Array, shape: Shape) -> Array:
        return x if x.shape == shape else cupy.broadcast_to(x, shape)

    def concatenate(self, parts: Sequence[Array], axis: int) -> Array:
        return cupy.concatenate(parts, axis)

    def getitem(self, x: Array, index: Index) -> Array:
        return x[self._checked(index, x.shape)]

    def setitem(self, x: Array, value: Array, index: Index, reuse: bool = False) -> Array:
        index, result = self._checked(index, x.shape), x if reuse else x.copy()
        if _has_arrays(index) and isinstance(value, cupy.ndarray):
            # CuPy lets any of the writers to one element win, so all of them get the last one's value.
            addresses = cupy.arange(x.size).reshape(x.shape)[index]
            last = cupy.zeros(x.size, UINT64)
            cupy.maximum.at(last, addresses.ravel(), cupy.arange(addresses.size, dtype=UINT64))
            value = cupy.broadcast_to(value, addresses.shape).ravel()[last[addresses].astype(INT64)]
        elif isinstance(value, cupy.ndarray):
            value = cupy.broadcast_to(value, result[index].shape)
        result[index] = value.astype(x.dtype, copy=False) if isinstance(value, cupy.ndarray) else x.dtype.type(value)
        return result

    def add_at(self, x: Array, value: Array, index: Index, reuse: bool = False) -> Array:
        index, result = self._checked(index, x.shape), x if reuse else x.copy()
        if not _has_arrays(index):
            result[index] += value
            return result
        dtype = x.dtype if x.dtype.kind == "f" else UINT64  # atomic addition exists for few dtypes
        total = result.astype(dtype, copy=False)
        cupy.add.at(total, index, value.astype(dtype, copy=False))
        return total != 0 if x.dtype == BOOL else total.astype(x.dtype, copy=False)

    def _checked(self, index: Index, shape: Shape) -> Index:
        """The index with its arrays on the device. One that is out of range raises, where CuPy would wrap it."""
        if not _has_arrays(index):
            return index
        named = sum(item is not None and item is not ... for item in index)
        items, axis = [], 0
        for item in index:
            if (isinstance(item, int) or hasattr(item, "dtype")) and axis < len(shape):
                length, positions = shape[axis], item if hasattr(item, "dtype") else np.asarray(item)
                self.check_range(positions, -length, length - 1, OUT_OF_BOUNDS.format("{}", axis, length))
            items.append(cupy.asarray(item).astype(INT64, copy=False) if hasattr(item, "dtype") else item)
            axis += len(shape) - named if item is ... else item is not None
        return tuple(items)


def _result_type(a: Array, b: Array) -> DType:
    return np.result_type(getattr(a, "dtype", a), getattr(b, "dtype", b))


def _has_arrays(index: Index) -> bool:
    return any(hasattr(item, "dtype") for item in index)
