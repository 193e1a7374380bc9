"""`xp`: the primitives that every kernel and gradient rule is written against.

All are pure. Names and meanings are NumPy's, but arguments are positional and already
normalised: `axes` is a tuple of non-negative ints, `shape` a tuple, and `index` a tuple.
Arrays also offer Python's operators, `.shape`, `.ndim` and `.dtype`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.backends.arrays.dtypes import INT64, Array, DType, Shape, is_complex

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
OF_COMPLEX = ("real", "imag", "conjugate")
"""The primitives of one complex array. `complex(real, imag)` makes one, from floats of one dtype."""
REDUCTIONS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
Window = tuple[int, int, int, int]
"""An axis, and the size, step and dilation of a window that slides along it."""
Foreign = Callable[..., tuple[Array, ...]]
"""A user's function of NumPy arrays, which returns a tuple of them."""
ResultTypes = Sequence[tuple[Shape, DType]] | None
"""The shape and dtype of each of its results, if they are known beforehand."""
LINALG_OPTIONS = {"svd": {"full_matrices": False}}
LONG_HORNER = 128
"""The number of elements from which the CPU computes `horner` in one pass."""
OUT_OF_BOUNDS = "index {} is out of bounds for axis {} with size {}"

DEVICE_ARRAYS: dict[type, Any] = {}
"""CuPy's array type and its namespace, once the GPU has been asked for. Until then, no op looks at devices."""


class OutOfRangeError(IndexError, ValueError):
    """A label, an index or a target has a value that it may not have."""


class UnexpectedNaNError(Exception):
    """A program that was compiled on the guess that an array has no NaN has met one. Its caller compiles another."""


class Namespace:
    """What all namespaces share."""

    name: str
    device: str
    records = False  # whether its arrays are tensors, whose ops go on the tape
    plain: Namespace  # only if it `records`: the namespace of the arrays inside those tensors
    inner: Namespace  # only for batches: the namespace of the arrays that hold all the examples

    def later(self, x: Array) -> Array:
        """`x`. A compiler must not start on what is computed from it before the work that has been asked for so far."""
        return x

    def is_known_within(self, x: Array, low: int, high: int) -> bool:
        """Whether it can tell at no cost that all the integers are from `low` to `high`, and so need no check."""
        return False

    def known_within(self, x: Array, low: int, high: int) -> Array:
        """`x`, a new array whose elements the caller knows to be from `low` to `high`."""
        return x

    def expect_no_nan(self, x: Array) -> Array:
        """`x`. If it is used and has a NaN, compiled code raises `UnexpectedNaNError`."""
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
        return op.forward(self, *arguments)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Array]: ...


def conjugated(xp: Namespace, x: Array) -> Array:
    """The complex conjugate. A real array is its own, at no cost."""
    return xp.conjugate(x) if is_complex(x) else x


def real_part(xp: Namespace, x: Array) -> Array:
    return xp.real(x) if is_complex(x) else x


def squared_size(xp: Namespace, x: Array) -> Array:
    """|x| ** 2, which is real."""
    return squared_size(xp, xp.real(x)) + squared_size(xp, xp.imag(x)) if is_complex(x) else x * x


def window_layout(shape: Shape, strides: Shape, windows: Sequence[Window]) -> tuple[Shape, Shape]:
    lengths, steps = list(shape), list(strides)
    for axis, size, step, dilation in windows:
        if (size - 1) * dilation >= shape[axis]:
            raise ValueError(f"a window of {(size - 1) * dilation + 1} does not fit in axis {axis} of shape {shape}")
        lengths[axis], steps[axis] = (shape[axis] - 1 - (size - 1) * dilation) // step + 1, strides[axis] * step
        lengths.append(size)
        steps.append(strides[axis] * dilation)
    return tuple(lengths), tuple([0 if length == 1 else step for length, step in zip(lengths, steps)])


def polynomial(x: Array, terms: Sequence[Any]) -> Array:
    """The polynomial with these coefficients at `x`. The constant term comes first."""
    return functools.reduce(lambda total, term: total * x + term, reversed(terms))


def has_arrays(index: tuple[Any, ...]) -> bool:
    """Whether an index has more than ints and slices."""
    return any(hasattr(item, "dtype") for item in index)
