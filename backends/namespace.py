"""`xp`: the primitives that every kernel and gradient rule is written against.

All are pure. Names and meanings are NumPy's, but arguments are positional and already
normalised: `axes` is a tuple of non-negative ints, `shape` a tuple, and `index` a tuple.
Arrays also offer Python's operators, `.shape`, `.ndim` and `.dtype`.
"""

from __future__ import annotations

import functools
import importlib
import math
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.backends import lapack
from tapegrad.backends.dtypes import BOOL, INT64, Array, DType, Shape, as_numpy

COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
C_NAMES = {
    **{name: name for name in ("tan", "sinh", "cosh", "cbrt", "exp2", "log2", "log10", "hypot")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "power": "pow",
}
"""Ufuncs that the C library has too, and their names there."""
ONE_LANE_AT_A_TIME = ("cbrt", "log10", "power")
"""Compiled code takes these from the C library in float64, so eager code leaves them to NumPy."""
NATIVE_SPECIAL = ("erf", "erfc", "erfcx", "erfinv", "ndtri", "gammaln")
LOGICAL = {**{f"logical_{name}": f"bitwise_{name}" for name in ("and", "or", "xor")}, "logical_not": "invert"}
"""Ufuncs of truth values, and those that do the same to booleans."""
UFUNCS = (
    *C_NAMES,
    *("rint", "ceil", "trunc", "copysign", "fmod", "heaviside"),
    *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "negative"),
    *("absolute", "sign", "floor", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh"),
    *("maximum", "minimum", *COMPARISONS, *LOGICAL),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "right_shift"),
)
REDUCTIONS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
Window = tuple[int, int, int, int]
"""An axis, and the size, step and dilation of a window that slides along it."""
LINALG_OPTIONS = {"svd": {"full_matrices": False}}
LONG_HORNER = 128
"""The number of elements from which the CPU computes `horner` in one pass."""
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

    def of(self, array: Array, levels: Sequence[Any] = ()) -> Any:
        """The namespace for work on `array`, and on batches too if there are `levels`."""
        xp = getattr(array, "xp", None) or DEVICE_ARRAYS.get(type(array), NUMPY)
        return xp.for_batches() if levels else xp

    def for_batches(self) -> Any:
        from tapegrad.backends.batched import batched

        return batched(self)

    def later(self, x: Array) -> Array:
        """`x`. A compiler must not start on what is computed from it before the work that has been asked for so far."""
        return x

    def add_windows(self, values: Array, shape: Shape, windows: Sequence[Window]) -> Array:
        """The transpose of `windows`: an array of `shape` in which each element sums the places that showed it."""
        total = self.full(shape, 0, values.dtype)
        for offsets in np.ndindex(values.shape[len(shape) :]):
            index = [slice(None)] * len(shape)
            for (axis, _, step, dilation), offset in zip(windows, offsets):
                index[axis] = slice(offset * dilation, offset * dilation + values.shape[axis] * step, step)
            total = self.add_at(total, self.getitem(values, (..., *offsets)), tuple(index), True)
        return total

    def shifted(self, x: Array, axis: int, places: int, fill: int) -> Array:
        """`x` moved along an axis, towards its end if `places` is positive."""
        filler = self.full((*x.shape[:axis], abs(places), *x.shape[axis + 1 :]), fill, x.dtype)
        kept = self.getitem(x, (*[slice(None)] * axis, slice(-places) if places > 0 else slice(-places, None)))
        return self.concatenate([filler, kept] if places > 0 else [kept, filler], axis)

    def horner(self, terms: Array, factors: Array, axis: int) -> Array:
        """total[i] = terms[i] + factors[i - 1] * total[i - 1], along an axis of floats of one shape and dtype.

        Each round doubles the number of terms in the totals.
        """
        total, reach = terms, 1
        while reach < terms.shape[axis]:
            if reach > 1:
                factors = factors * self.shifted(factors, axis, -reach // 2, 0)
            total, reach = total + self.shifted(factors * total, axis, reach, 0), 2 * reach
        return total

    def searchsorted(self, table: Array, values: Array, side: str) -> Array:
        """Finds each position one bit at a time, so that the work does not depend on the values."""
        (length,), found = table.shape, self.full(values.shape, 0, INT64)
        is_nan = values != values
        for bit in reversed(range(length.bit_length())):
            further = self.minimum(found + (1 << bit), length)
            last = self.getitem(table, (further - 1,))
            passes = (last < values) | (is_nan & (last == last)) if side == "left" else (last <= values) | is_nan
            found = self.where(passes, further, found)
        return found

    def run(self, op: Any, *arguments: Any) -> Array:
        """Calls one op from another's kernel or rule."""
        for x in arguments if self is NUMPY else ():
            if type(x) is np.ndarray and x.size >= op.least_fused:
                return _module("fused").fused(op.forward, arguments, op.row_axes)
        return op.forward(self, *arguments)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Array]: ...


class NumPyNamespace(Namespace):
    """The primitives on NumPy arrays. This class is also the definition of what each one means."""

    name, device = "numpy", "cpu"

    def __init__(self) -> None:
        for name in (*UFUNCS, "where", "empty"):
            setattr(self, name, getattr(np, name))
        for name, ufunc in REDUCTIONS.items():
            setattr(self, name, functools.partial(_reduce, name, getattr(np, ufunc).reduce))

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

    def matmul(self, a: Array, b: Array) -> Array:
        if a.ndim < 2 or b.ndim < 2 or a.size + b.size < 128:
            return np.matmul(a, b)
        return _module("fused").product(a, b)

    def linalg(self, name: str, *matrices: Array) -> tuple[Array, ...]:
        """The results of a function of `numpy.linalg` on float stacks with equal leading axes. Factors are reduced."""
        return lapack.linalg(name, matrices, LINALG_OPTIONS.get(name, {}))

    def foreign(self, function: Callable[..., Any], *operands: Array) -> Array:
        """The result of a user's function of plain arrays. It gets copies, and its result is copied."""
        result = function(*(x.copy() for x in operands))
        return self.asarray(result if type(result) in DEVICE_ARRAYS else as_numpy(result)).copy()

    def cumsum(self, x: Array, axis: int) -> Array:
        return _module("compiler.cpu.scans").scan("cumsum", axis, x) if _suits_scan(x) else x.cumsum(axis)

    def cumprod(self, x: Array, axis: int) -> Array:
        return _module("compiler.cpu.scans").scan("cumprod", axis, x) if _suits_scan(x) else x.cumprod(axis)

    def horner(self, terms: Array, factors: Array, axis: int) -> Array:
        if _suits_scan(terms, LONG_HORNER):
            return _module("compiler.cpu.scans").scan("horner", axis, terms, factors)
        return super().horner(terms, factors, axis)

    def searchsorted(self, table: Array, values: Array, side: str) -> Array:
        if values.size * table.size.bit_length() < 8192:
            return table.searchsorted(values, side)
        return _module("compiler.cpu.search").search(table, values, side)

    def astype(self, x: Array, dtype: DType) -> Array:
        return x.astype(dtype, copy=False)

    def argmax(self, x: Array, axis: int) -> Array:
        return x.argmax(axis)

    def argmin(self, x: Array, axis: int) -> Array:
        return x.argmin(axis)

    def argsort(self, x: Array, axis: int) -> Array:
        if x.size < 4096 or x.shape[axis] < 32 or x.itemsize < 4:  # NumPy sorts small integers by radix
            return x.argsort(axis, kind="stable")
        return _module("sorting").argsort(x, axis)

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
            # Whole rows, as in an embedding's gradient. NumPy has a quick loop only for a single axis.
            width = math.prod(result.shape[1:])
            places = index[0].reshape(-1, 1).astype(INT64) * width + np.arange(width)
            np.add.at(result.reshape(-1), places.ravel(), value.reshape(-1))
            return result
        for item in index:
            if isinstance(item, np.ndarray):
                np.add.at(result, index, value)
                return result
        result[index] += value
        return result

    def check_range(self, x: Array, low: int, high: int, message: str) -> Array:
        """`x`, whose elements must be from `low` to `high`. `message` has {} for the first that is not."""
        if not x.size:
            return x
        # NumPy starts a reduction in four times as long as a search. Both find a NaN.
        least, most = (x.item(x.argmin()), x.item(x.argmax())) if self is NUMPY else (x.min(), x.max())
        if not (least >= low and most <= high):
            raise OutOfRangeError(message.format(x[~((x >= low) & (x <= high))].ravel()[0]))
        return x


def window_layout(shape: Shape, strides: Shape, windows: Sequence[Window]) -> tuple[Shape, Shape]:
    lengths, steps = list(shape), list(strides)
    for axis, size, step, dilation in windows:
        if (size - 1) * dilation >= shape[axis]:
            raise ValueError(f"a window of {(size - 1) * dilation + 1} does not fit in axis {axis} of shape {shape}")
        lengths[axis], steps[axis] = (shape[axis] - 1 - (size - 1) * dilation) // step + 1, strides[axis] * step
        lengths.append(size)
        steps.append(strides[axis] * dilation)
    return tuple(lengths), tuple([0 if length == 1 else step for length, step in zip(lengths, steps)])


@functools.cache
def _module(name: str) -> Any:
    """Loads on first use what is itself built on this module."""
    return importlib.import_module(f"tapegrad.backends.{name}")


def _suits_scan(x: Array, least: int = 2048) -> bool:
    """Whether it is large, is on the CPU, and has the dtype of its totals."""
    return x.size >= least and type(x) is np.ndarray and (x.dtype.kind == "f" or x.dtype == INT64)


def _reduce(name: str, method: Callable[..., Array], x: Array, axes: Shape, keepdims: bool) -> Array:
    if x.dtype is BOOL and name == "sum" and len(axes) == x.ndim and not keepdims:
        return np.int64(np.count_nonzero(x))  # with no cast of each element
    if x.size < 16384 or x.dtype.kind != "f":
        return method(x, axes, None, None, keepdims)
    return _module("fused").reduction(name, x, axes, keepdims)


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

# glibc returns memory to the system once it has more free than twice the largest block that it has seen freed.
# A backward pass frees far more than that, and the next step would spend most of its time on page faults.
np.empty(31 << 20, np.uint8)
