"""`xp`: the primitives that every kernel and gradient rule is written against.

All are pure. Names and meanings are NumPy's, but arguments are positional and already
normalised: `axes` is a tuple of non-negative ints, `shape` a tuple, and `index` a tuple.
Arrays also offer Python's operators, `.shape`, `.ndim` and `.dtype`.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.backends.dtypes import FLOAT64, INT64, Array, DType, Shape

COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
UFUNCS = (
    *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "power", "negative"),
    *("absolute", "sign", "floor", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh"),
    *("maximum", "minimum", *COMPARISONS),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "right_shift"),
)
REDUCTIONS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
OUT_OF_BOUNDS = "index {} is out of bounds for axis {} with size {}"

DEVICE_ARRAYS: dict[type, Any] = {}
"""CuPy's array type and its namespace, once the GPU has been asked for. Until then, no op looks at devices."""


class OutOfRangeError(IndexError, ValueError):
    """A label, an index or a target has a value that it may not have."""


class Namespace:
    """What all namespaces share."""

    name: str
    device: str
    records = False  # whether its arrays are tensors, whose ops go on the tape

    def of(self, array: Array) -> Any:
        """The namespace that is to `array`'s device what this one is to its own."""
        return DEVICE_ARRAYS.get(type(array), NUMPY)

    def run(self, op: Any, *arguments: Any) -> Array:
        """Calls one op from another's kernel or rule."""
        return op.forward(self, *arguments)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Array]: ...


class NumPyNamespace(Namespace):
    """The primitives on NumPy arrays. This class is also the definition of what each one means."""

    name, device = "numpy", "cpu"

    def __init__(self) -> None:
        for name in (*UFUNCS, "matmul", "where"):
            setattr(self, name, getattr(np, name))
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

    def erf(self, x: Array) -> Array:
        from scipy.special import erf

        return erf(x if x.dtype.kind == "f" else x.astype(FLOAT64))

    def astype(self, x: Array, dtype: DType) -> Array:
        return x.astype(dtype, copy=False)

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
        for item in index:
            if isinstance(item, np.ndarray):
                np.add.at(result, index, value)
                return result
        result[index] += value
        return result

    def check_range(self, x: Array, low: int, high: int, message: str) -> Array:
        """`x`, whose elements must be from `low` to `high`. `message` has {} for the first that is not."""
        if x.size and not (x.min() >= low and x.max() <= high):
            raise OutOfRangeError(message.format(x[~((x >= low) & (x <= high))].ravel()[0]))
        return x


def _reduce(method: Callable[..., Array], x: Array, axes: Shape, keepdims: bool) -> Array:
    return method(x, axes, None, None, keepdims)


def _writable(x: Array, reuse: bool) -> np.ndarray:
    return x if reuse and type(x) is np.ndarray else np.array(x, order="C")


def references(array: Array) -> int:
    """How many names, attributes and other arrays can reach `array`'s memory, plus a constant.

    Compare it with a count taken in the same way of an array known to have one holder.
    """
    if type(array) is not np.ndarray:
        is_own = hasattr(type(array), "__cuda_array_interface__") and array.base is None
        return sys.getrefcount(array) if is_own else sys.maxsize
    if not array.flags.writeable or not array.flags.forc:
        return sys.maxsize
    if array.base is None:
        return sys.getrefcount(array) if array.flags.owndata else sys.maxsize
    if type(array.base) is not np.ndarray or not array.base.flags.owndata:
        return sys.maxsize
    return sys.getrefcount(array) + sys.getrefcount(array.base) - 2


NUMPY = NumPyNamespace()
