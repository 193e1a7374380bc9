"""The standard's questions about dtypes, shapes and devices. A tensor's dtype is NumPy's, so NumPy has the answers."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy import isdtype

from tapegrad.backends.arrays.dtypes import FLOAT64, INT64, SUPPORTED, DType
from tapegrad.backends.arrays.switch import available, resolve
from tapegrad.backends.compiler.ir.lengths import broadcast_shapes

__all__ = ["broadcast_shapes", "can_cast", "finfo", "iinfo", "isdtype", "result_type"]

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class FloatInfo(NamedTuple):
    """These are Python's floats, which take the dtype that they meet. `tiny` is NumPy's name for `smallest_normal`."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    tiny: float
    dtype: DType


def _dtype_of(x: Any) -> Any:
    """The dtype of an array. A dtype or a Python number stays as it is."""
    return x if isinstance(x, type) else getattr(x, "dtype", x)


def finfo(type: Any, /) -> FloatInfo:
    """The limits of a dtype of floats, or of a tensor's."""
    info = np.finfo(_dtype_of(type))
    eps, largest, tiny = float(info.eps), float(info.max), float(info.tiny)
    return FloatInfo(info.bits, eps, largest, -largest, tiny, tiny, info.dtype)


def iinfo(type: Any, /) -> np.iinfo[Any]:
    """The limits of a dtype of integers, or of a tensor's."""
    return np.iinfo(_dtype_of(type))


def can_cast(from_: Any, to: Any, /) -> bool:
    """Whether promotion may take one dtype to another."""
    return np.can_cast(_dtype_of(from_), to)


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that these promote to."""
    return np.result_type(*map(_dtype_of, arrays_and_dtypes))


class Info:
    """What `__array_namespace_info__()` returns."""

    def capabilities(self) -> dict[str, bool | int]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> str:
        return resolve(None).device

    def devices(self) -> tuple[str, ...]:
        return tuple([resolve(name).device for name in available()])

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        resolve(device)  # raises for one that does not exist
        complex128 = np.dtype("complex128")
        return {"real floating": FLOAT64, "complex floating": complex128, "integral": INT64, "indexing": INT64}

    def dtypes(self, *, device: str | None = None, kind: str | tuple[str, ...] | None = None) -> dict[str, DType]:
        resolve(device)
        return {dtype.name: dtype for dtype in SUPPORTED if kind is None or isdtype(dtype, kind)}
