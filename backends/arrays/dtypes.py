"""The dtypes that every backend supports, and the conversion of users' data to arrays of them."""

from __future__ import annotations

from typing import Any

import numpy as np

DType = np.dtype[Any]
Shape = tuple[int, ...]
Array = Any
"""Whatever the namespace in use computes with: a NumPy array or scalar, a Symbol, or a Tensor."""

BOOL, INT64, UINT64 = np.dtype("bool"), np.dtype("int64"), np.dtype("uint64")
FLOAT32, FLOAT64 = np.dtype("float32"), np.dtype("float64")
_INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
COMPLEX64, COMPLEX128 = np.dtype("complex64"), np.dtype("complex128")
SUPPORTED = {dtype: dtype for dtype in (BOOL, *_INTEGERS, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128)}
COMPLEX = frozenset({COMPLEX64, COMPLEX128})
INEXACT = "fc"
"""The kinds of dtype that can have a gradient: floats and complex numbers."""
NUMPY_TYPES: frozenset[type] = frozenset({np.ndarray, *(dtype.type for dtype in SUPPORTED)})
"""The types of an array or a scalar on the CPU."""


def as_dtype(requested: Any) -> DType:
    """The supported dtype that `requested` names, in this machine's byte order."""
    dtype = np.dtype(requested)
    supported = SUPPORTED.get(dtype) or SUPPORTED.get(dtype.newbyteorder("="))
    if supported is None:
        remedy = {
            "c": "convert it with .astype('complex128')",
            "f": "convert it with .astype('float32') or .astype('float64')",
        }.get(dtype.kind, "encode the values as numbers")
        raise TypeError(
            f"dtype {dtype} is not supported, only bool, integers, float32, float64, complex64 and complex128; {remedy}"
        )
    return supported


def is_complex(x: Any) -> bool:
    """Whether an array or a number is complex."""
    return x.dtype.kind == "c" if hasattr(x, "dtype") else isinstance(x, complex)


def real_dtype(dtype: DType) -> DType:
    """The dtype of the real and imaginary parts, or the dtype itself if it is real."""
    return dtype if dtype.kind != "c" else FLOAT32 if dtype == COMPLEX64 else FLOAT64


def complex_dtype(dtype: DType) -> DType:
    """The complex dtype of the same precision. Integers take complex128."""
    return COMPLEX64 if dtype in (FLOAT32, COMPLEX64) else COMPLEX128


def signed_on_the_way(dtype: DType) -> tuple[DType, float]:
    """The integers that NumPy takes a float through on its way to `dtype`, and the size of the least of them.

    On x86, NaN and any float that they cannot hold become that least one.
    """
    signed = np.dtype("int32") if np.can_cast(dtype, "int32") else INT64
    return signed, -float(np.iinfo(signed).min)


def as_numpy(data: Any) -> np.ndarray:
    """Numbers, nested lists, pandas objects and the like as a NumPy array, which may share their memory."""
    if hasattr(data, "_mask") and isinstance(data, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask; pass array.filled(value)")
    array = np.asarray(data)
    if array.dtype.kind == "O":  # as from a frame whose columns have different types
        if hasattr(data, "tocsr"):
            raise TypeError(
                f"expected a dense array, but got a sparse {type(data).__name__}; use `@` for products, or pass its "
                ".data or its .toarray()"
            )
        items = array.ravel().tolist()
        for item in items:
            if not isinstance(item, (int, float, complex, np.number, np.bool_)):
                raise TypeError(
                    f"the data holds {item!r} of type {type(item).__name__}, which is not a number; "
                    "fill in missing values, and drop text or encode it as numbers"
                )
        array = np.array(items).reshape(array.shape)
    return array if array.dtype in SUPPORTED else array.astype(as_dtype(array.dtype))
