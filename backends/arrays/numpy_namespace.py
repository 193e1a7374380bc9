"""The primitives on NumPy arrays."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.backends.arrays import lapack
from tapegrad.backends.arrays.dtypes import BOOL, FLOAT32, FLOAT64, INT64, Array, DType, Shape, complex_dtype
from tapegrad.backends.arrays.namespace import (
    LINALG_OPTIONS,
    REDUCTIONS,
    UFUNCS,
    Foreign,
    Namespace,
    OutOfRangeError,
    ResultTypes,
    Window,
    window_layout,
)
from tapegrad.backends.arrays.routines import Routine

# On two numbers, these functions of NumPy's take ten times as long as Python's own way. On a small array, half of
# their time would go on making an array of the 0 that ReLU and many rules pass.

_ZEROS: dict[DType, Array] = {dtype: np.zeros((), dtype) for dtype in (FLOAT32, FLOAT64)}


def _where(condition: Array, a: Array, b: Array) -> Array:
    if type(b) is int or type(b) is float:
        if type(a) is np.float64 and type(condition) is np.bool_:
            return a if condition else np.float64(b)
        if type(b) is int and not b and type(a) is np.ndarray:
            b = _ZEROS.get(a.dtype, b)
    elif type(a) is type(b) is np.float64 and type(condition) is np.bool_:
        return a if condition else b
    elif b is False and type(a) is np.ndarray and a.dtype == BOOL:
        return np.logical_and(condition, a)  # for a gradient's mask. `np.where` would branch at each element
    elif a is False and type(b) is np.ndarray and b.dtype == BOOL:
        return np.logical_and(np.logical_not(condition), b)
    return np.where(condition, a, b)


def _maximum(a: Array, b: Array) -> Array:
    if type(a) is np.float64 and isinstance(b, (int, float)):
        return a if a > b or a != a else np.float64(b)
    if type(b) is int and not b and type(a) is np.ndarray:
        b = _ZEROS.get(a.dtype, 0)
    return np.maximum(a, b)


def _by_operator(ufunc: np.ufunc, sign: Callable[[Any, Any], Any]) -> Callable[[Array, Array], Array]:
    return lambda a, b: sign(a, b) if type(a) is np.float64 or type(b) is np.float64 else ufunc(a, b)


_QUICK_ON_NUMBERS: dict[str, Callable[..., Array]] = {
    "where": _where,
    "maximum": _maximum,
    "power": _by_operator(np.power, operator.pow),
    "remainder": _by_operator(np.remainder, operator.mod),
    "floor_divide": _by_operator(np.floor_divide, operator.floordiv),
}


class NumPyNamespace(Namespace):
    """The primitives on NumPy arrays. This class is also the definition of what each one means."""

    name, device = "numpy", "cpu"

    def __init__(self) -> None:
        for name in (*UFUNCS, "where", "empty", "matmul"):
            setattr(self, name, _QUICK_ON_NUMBERS.get(name) or getattr(np, name))
        for name, ufunc in REDUCTIONS.items():
            setattr(self, name, functools.partial(_reduce, getattr(np, ufunc).reduce))

    def asarray(self, array: Array) -> Array:
        """An array of any device as one of this device. It may share the memory."""
        return array if isinstance(array, (np.ndarray, np.generic)) else array.get()[()]

    def from_dlpack(self, array: Any) -> Array:
        return np.from_dlpack(array)

    def full(self, shape: Shape, value: float, dtype: DType) -> Array:
        return np.full(shape, value, dtype) if shape else dtype.type(value)

    def arange(self, count: int) -> Array:
        return np.arange(count, dtype=INT64)

    def special(self, x: Array, name: str, *order: int) -> Array:
        """A function of `scipy.special`, such as "erf", or "polygamma" of some order. `x` is of floats."""
        import scipy.special

        if name != "polygamma":
            result = getattr(scipy.special, name)(x)
        elif n := order[0]:  # SciPy's own function computes both of these
            result = (-1) ** (n + 1) * scipy.special.gamma(n + 1) * scipy.special.zeta(np.float64(n + 1), x)
        else:
            result = scipy.special.digamma(x)
        return result.astype(x.dtype, copy=False)

    def linalg(self, name: str, *matrices: Array) -> tuple[Array, ...]:
        """The results of a function of `numpy.linalg` on float stacks with equal leading axes. Factors are reduced."""
        return lapack.linalg(name, matrices, LINALG_OPTIONS.get(name, {}))

    def foreign(self, function: Foreign, operands: Sequence[Array], types: ResultTypes) -> tuple[Array, ...]:
        """The results of a user's function of plain arrays. It gets copies, and its results are copied."""
        return tuple([x.copy() for x in function(*(x.copy() for x in operands))])

    def routine(self, routine: Routine, operands: Sequence[Array], *settings: Any) -> tuple[Array, ...]:
        """The results of one of our calls of a library."""
        return routine.on_cpu(*operands, *settings)

    def cumsum(self, x: Array, axis: int) -> Array:
        return x.cumsum(axis)

    def cumprod(self, x: Array, axis: int) -> Array:
        return x.cumprod(axis)

    def searchsorted(self, table: Array, values: Array, side: str) -> Array:
        return table.searchsorted(values, side)

    def astype(self, x: Array, dtype: DType) -> Array:
        return x.astype(dtype, copy=False)

    def real(self, z: Array) -> Array:
        return z.real.copy()

    def imag(self, z: Array) -> Array:
        return z.imag.copy()

    def conjugate(self, z: Array) -> Array:
        return z.conj()

    def complex(self, real: Array, imag: Array) -> Array:
        """Unlike `real + 1j * imag`, it keeps infinities and the signs of zeros."""
        z = self.empty(np.broadcast_shapes(real.shape, imag.shape), complex_dtype(real.dtype))
        z.real, z.imag = real, imag
        return z

    def argmax(self, x: Array, axis: int) -> Array:
        return x.argmax(axis)

    def argmin(self, x: Array, axis: int) -> Array:
        return x.argmin(axis)

    def argsort(self, x: Array, axis: int) -> Array:
        return x.argsort(axis, kind="stable")

    def reshape(self, x: Array, shape: Shape) -> Array:
        return x.reshape(shape)

    def transpose(self, x: Array, axes: Shape) -> Array:
        return x.transpose(axes)

    def broadcast_to(self, x: Array, shape: Shape) -> Array:
        if x.shape == shape:
            return x
        if x.shape or not shape:
            return np.broadcast_to(x, shape)
        return np.ndarray(shape, x.dtype, x, 0, (0,) * len(shape))  # the same, in a tenth of the time

    def windows(self, x: Array, windows: Sequence[Window]) -> Array:
        """A view in which each of these axes counts a window's positions, and a new last axis runs through it."""
        shape, strides = window_layout(x.shape, x.strides, windows)
        return np.lib.stride_tricks.as_strided(x, shape, strides, writeable=False)

    def concatenate(self, parts: Sequence[Array], axis: int) -> Array:
        return np.concatenate(parts, axis)

    def getitem(self, x: Array, index: tuple[Any, ...]) -> Array:
        return x[index]

    def setitem(self, x: Array, value: Array, index: tuple[Any, ...], reuse: bool = False) -> Array:
        """A copy of `x` with `value` at `index`. With `reuse`, the caller gives up `x`'s memory."""
        result = _writable(x, reuse)
        result[index] = value
        return result

    def add_at(self, x: Array, value: Array, index: tuple[Any, ...], reuse: bool = False) -> Array:
        """Like `setitem`, but adds, once for each time that an index repeats. `value` is not broadcast."""
        result = _writable(x, reuse)
        if len(index) == 1 and type(index[0]) is np.ndarray and result.ndim > 1 and result.flags.c_contiguous:
            self._add_rows(result, index[0], value)
            return result
        if np.size(value) > 1000 and result.flags.c_contiguous and _picks_along_an_axis(index, result.shape):
            *outer, length = result.shape[: len(index)]
            rows = (np.arange(math.prod(outer))[:, None] * length + index[-1].ravel()).ravel()
            shape = (-1, *result.shape[len(index) :])
            self.add_at(result.reshape(shape), value.reshape(shape), (rows,), True)
            return result
        if np.size(value) > 1000 and (flat := flat_places(result, index)) is not None:
            np.add.at(result.reshape(-1), flat.ravel(), value.reshape(-1))
            return result
        for item in index:
            if isinstance(item, np.ndarray):
                np.add.at(result, index, value)
                return result
        result[index] += value
        return result

    def _add_rows(self, table: Array, places: Array, rows: Array) -> None:
        """As in an embedding's gradient. NumPy has a quick loop only for a single axis."""
        width = math.prod(table.shape[1:])
        flat = places.reshape(-1, 1).astype(INT64) * width + np.arange(width)
        np.add.at(table.reshape(-1), flat.ravel(), rows.reshape(-1))

    def check_range(self, x: Array, low: int, high: int, message: str) -> Array:
        """`x`, whose elements must be from `low` to `high`. `message` has {} for the first that is not."""
        if not x.size:
            return x
        # NumPy starts a reduction in four times as long as a search. Both find a NaN.
        least, most = (x.item(x.argmin()), x.item(x.argmax())) if self is NUMPY else (x.min(), x.max())
        if not (least >= low and most <= high):
            raise OutOfRangeError(message.format(x[~((x >= low) & (x <= high))].ravel()[0]))
        return x


def _reduce(method: Callable[..., Array], x: Array, axes: Shape, keepdims: bool) -> Array:
    return method(x, axes, None, None, keepdims)


def _picks_along_an_axis(index: tuple[Any, ...], shape: Shape) -> bool:
    """Whether it is like `x[:, :, places]`, with positions from 0 up."""
    if len(index) < 2 or type(places := index[-1]) is not np.ndarray or places.dtype != INT64:
        return False
    is_whole = all(type(item) is slice and item == slice(None) for item in index[:-1])
    return is_whole and 0 <= places.min() <= places.max() < shape[len(index) - 1]


def flat_places(x: np.ndarray, index: tuple[Any, ...]) -> np.ndarray | None:
    """Where single elements lie in a contiguous array, if each axis has an array of positions from 0 up."""
    if not len(index) == x.ndim > 1 or not x.flags.c_contiguous:
        return None
    for item, length in zip(index, x.shape):
        # As unsigned, a negative position is too large.
        if type(item) is not np.ndarray or item.dtype != INT64 or item.view(np.uint64).max(initial=0) >= length:
            return None
    places = index[0]
    for item, length in zip(index[1:], x.shape[1:]):
        places = places * length + item
    return places


def _writable(x: Array, reuse: bool) -> np.ndarray:
    return x if reuse and type(x) is np.ndarray else np.array(x, order="C")


NUMPY = NumPyNamespace()
