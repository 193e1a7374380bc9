"""The primitives on CuPy arrays. Only those are here that CuPy spells or does differently from NumPy."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from tapegrad.backends.arrays import known_ranges
from tapegrad.backends.arrays.cusolver_calls import by_cusolver
from tapegrad.backends.arrays.dtypes import (
    BOOL,
    INEXACT,
    INT64,
    UINT64,
    Array,
    DType,
    Shape,
    is_complex,
    signed_on_the_way,
)
from tapegrad.backends.arrays.namespace import (
    LINALG_OPTIONS,
    OUT_OF_BOUNDS,
    REDUCTIONS,
    UFUNCS,
    Foreign,
    Namespace,
    ResultTypes,
    Window,
    has_arrays,
    window_layout,
)
from tapegrad.backends.arrays.numpy_namespace import NUMPY, NumPyNamespace
from tapegrad.backends.arrays.routines import Routine

Index = tuple[Any, ...]

_MOST_TO_SURVEY = 1 << 16  # integers. The range of more is found on the GPU, if it is ever needed


def _reduce(name: str, x: Array, axes: Shape, keepdims: bool) -> Array:
    if not axes:
        x, axes, keepdims = x[None], (0,), False
    return getattr(x, name)(axis=axes, keepdims=keepdims)


def _find_extreme(name: str, x: Array, axis: int) -> Array:
    """Of several NaNs, CuPy finds any, and NumPy the first."""
    found = getattr(x, name)(axis)
    if x.dtype.kind in INEXACT:
        is_nan = x != x
        found = cupy.where(is_nan.any(axis), is_nan.argmax(axis), found)
    return _positions(found, x.shape[axis])


def _positions(x: Array, length: int) -> Array:
    """`x`, which is new, and has positions along an axis of this length."""
    return known_ranges.note(x, (0, length - 1)) if x.size else x


def _to_overwrite(x: Array, reuse: bool) -> Array:
    if not reuse:
        return x.copy()
    known_ranges.forget(x)
    return x


class CuPyNamespace(NumPyNamespace):
    name, device = "cupy", "cuda"
    searchsorted = Namespace.searchsorted

    def __init__(self) -> None:
        for name in (*UFUNCS, "matmul", "empty"):
            if name not in vars(CuPyNamespace):
                setattr(self, name, getattr(cupy, name))
        for name in REDUCTIONS:
            setattr(self, name, functools.partial(_reduce, name))
        for name in ("argmax", "argmin"):
            setattr(self, name, functools.partial(_find_extreme, name))

    def asarray(self, array: Array) -> Array:
        if isinstance(array, cupy.ndarray):
            return array
        if isinstance(array, np.ndarray) and cupy.cuda.pinned_memory.is_memory_pinned(array.ctypes.data):
            array = array.copy("K")  # the GPU would read it later, when the user may have refilled it
        result = cupy.asarray(array)
        if result.dtype.kind in "iu" and 0 < result.size <= _MOST_TO_SURVEY:
            values = np.asarray(array)
            known_ranges.note(result, (values.item(values.argmin()), values.item(values.argmax())))
        return result

    def is_known_within(self, x: Array, low: int, high: int) -> bool:
        is_whole = isinstance(x, cupy.ndarray) and x.dtype.kind in "iu"
        found = known_ranges.range_of(x) if is_whole else None
        return found is not None and low <= found[0] and found[1] <= high

    def known_within(self, x: Array, low: int, high: int) -> Array:
        whole = x if x.base is None else x.base  # `x` may have been reshaped
        if known_ranges.can_have_range(whole) and (whole.size, whole.dtype) == (x.size, x.dtype):
            known_ranges.note(whole, (low, high))
        return x

    def check_range(self, x: Array, low: int, high: int, message: str) -> Array:
        if not self.is_known_within(x, low, high) and x.size:
            ends = cupy.concatenate([x.min()[None], x.max()[None]]).get() if isinstance(x, cupy.ndarray) else x
            if not (ends.min() >= low and ends.max() <= high):
                NUMPY.check_range(NUMPY.asarray(x), low, high, message)
        return x

    def astype(self, x: Array, dtype: DType) -> Array:
        """CuPy clips a float to an integer type's range, so that -1.0 would be 0 as a uint8. NumPy gives 255."""
        if dtype.kind not in "iu" or not isinstance(x, cupy.ndarray) or x.dtype.kind not in "iuf":
            return x.astype(dtype, copy=False)
        if x.dtype.kind != "f":
            return known_ranges.drawn_from([x], x.astype(dtype, copy=False))
        signed, limit = signed_on_the_way(dtype)
        result = cupy.where(abs(x) < limit, x, x.dtype.type(-limit)).astype(signed).astype(dtype, copy=False)
        return cupy.where((x >= limit) & (x < 2 * limit), x.astype(dtype), result) if dtype == UINT64 else result

    def complex(self, real: Array, imag: Array) -> Array:
        return super().complex(self.asarray(real), self.asarray(imag))

    def wait(self) -> None:
        """Returns when the GPU has done all that it was asked to."""
        cupy.cuda.get_current_stream().synchronize()

    def from_dlpack(self, array: Any) -> Array:
        return cupy.from_dlpack(array)

    def foreign(self, function: Foreign, operands: Sequence[Array], types: ResultTypes) -> tuple[Array, ...]:
        """A user's function gets NumPy arrays here too, as it does on the CPU and under `jit`."""
        return tuple(map(self.asarray, NUMPY.foreign(function, list(map(NUMPY.asarray, operands)), types)))

    def routine(self, routine: Routine, operands: Sequence[Array], *settings: Any) -> tuple[Array, ...]:
        results = routine.on_gpu(*operands, *settings) if routine.on_gpu else None
        return results or tuple(map(self.asarray, routine.on_cpu(*map(NUMPY.asarray, operands), *settings)))

    def full(self, shape: Shape, value: float, dtype: DType) -> Array:
        return cupy.full(shape, value, dtype)

    def arange(self, count: int) -> Array:
        return _positions(cupy.arange(count, dtype=INT64), count)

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
        """A variant that only `lapack.py` has may come from tensors on the CPU, in a program that runs here."""
        function = getattr(cupy.linalg, "eigh" if name == "eigvalsh_with_vectors" else name, None)
        results = function and by_cusolver(functools.partial(function, **LINALG_OPTIONS.get(name, {})), *matrices)
        return results or tuple(map(self.asarray, NUMPY.linalg(name, *map(NUMPY.asarray, matrices))))

    def windows(self, x: Array, windows: Sequence[Window]) -> Array:
        """A copy: CuPy's view does not refer to `x`, so a write to `x` would not know that its memory is shared."""
        return cupy.lib.stride_tricks.as_strided(x, *window_layout(x.shape, x.strides, windows)).copy()

    def where(self, condition: Array, a: Array, b: Array) -> Array:
        dtype = _result_type(a, b)
        a, b = (x if isinstance(x, cupy.ndarray) else dtype.type(x) for x in (a, b))
        return cupy.where(self.asarray(condition), a, b)

    def argsort(self, x: Array, axis: int) -> Array:
        """CuPy sorts a vector by its bits, which put some NaNs first, such as those of 0 / 0 on a CPU."""
        return _positions((self.where(x != x, np.nan, x) if x.dtype.kind == "f" else x).argsort(axis), x.shape[axis])

    def broadcast_to(self, x: Array, shape: Shape) -> Array:
        return x if x.shape == shape else cupy.broadcast_to(x, shape)

    def concatenate(self, parts: Sequence[Array], axis: int) -> Array:
        return known_ranges.drawn_from(parts, cupy.concatenate(parts, axis))

    def getitem(self, x: Array, index: Index) -> Array:
        return known_ranges.drawn_from([x], x[self._checked(index, x.shape)])

    def setitem(self, x: Array, value: Array, index: Index, reuse: bool = False) -> Array:
        index, result = self._checked(index, x.shape), _to_overwrite(x, reuse)
        if has_arrays(index) and isinstance(value, cupy.ndarray):
            # CuPy lets any of the writers to one element win, so all of them get the last one's value.
            addresses = cupy.arange(x.size).reshape(x.shape)[index]
            last = cupy.zeros(x.size, UINT64)
            cupy.maximum.at(last, addresses.ravel(), cupy.arange(addresses.size, dtype=UINT64))
            value = cupy.broadcast_to(value, addresses.shape).ravel()[last[addresses].astype(INT64)]
        elif isinstance(value, cupy.ndarray):
            value = cupy.broadcast_to(value, result[index].shape)
        result[index] = self.astype(value, x.dtype) if isinstance(value, cupy.ndarray) else x.dtype.type(value)
        return result

    def add_at(self, x: Array, value: Array, index: Index, reuse: bool = False) -> Array:
        index, result = self._checked(index, x.shape), _to_overwrite(x, reuse)
        if not has_arrays(index):
            result[index] += value
            return result
        if is_complex(x):  # atomic addition exists for few dtypes
            return self.complex(*[self.add_at(part(x), part(value), index, True) for part in (self.real, self.imag)])
        dtype = x.dtype if x.dtype.kind == "f" else UINT64
        total = result.astype(dtype, copy=False)
        cupy.add.at(total, index, value.astype(dtype, copy=False))
        return total != 0 if x.dtype == BOOL else total.astype(x.dtype, copy=False)

    def _checked(self, index: Index, shape: Shape) -> Index:
        """The index with its arrays on the device. One that is out of range raises, where CuPy would wrap it."""
        if not has_arrays(index):
            return index
        named = sum(item is not None and item is not ... for item in index)
        items, axis = [], 0
        for item in index:
            if (isinstance(item, int) or hasattr(item, "dtype")) and axis < len(shape):
                length, positions = shape[axis], item if hasattr(item, "dtype") else np.asarray(item)
                self.check_range(positions, -length, length - 1, OUT_OF_BOUNDS.format("{}", axis, length))
            items.append(self.asarray(item).astype(INT64, copy=False) if hasattr(item, "dtype") else item)
            axis += len(shape) - named if item is ... else item is not None
        return tuple(items)


def _result_type(a: Array, b: Array) -> DType:
    return np.result_type(getattr(a, "dtype", a), getattr(b, "dtype", b))
