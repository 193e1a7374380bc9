"""Tells sparse operands from others, without loading SciPy."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, ClassVar

_DEFERRING = ("__matmul__", "__mul__", "__truediv__")


class Sparse:
    """The base of the sparse arrays in `autograd/scipy/sparse/`, for the layers below them."""

    __slots__ = ()

    in_place_of: ClassVar[Callable[..., Any]]
    """Takes an op and its arguments, among which one is sparse. It needs ops, so `interop/scipy_sparse.py` sets it."""


def is_scipy_sparse(x: Any) -> bool:
    base = getattr(sys.modules.get("scipy.sparse"), "sparray", None)
    return base is not None and issubclass(type(x), (base, sys.modules["scipy.sparse"].spmatrix))


def is_sparse(x: Any) -> bool:
    """Whether it is a sparse array or matrix, of ours or of SciPy's."""
    return issubclass(type(x), Sparse) or is_scipy_sparse(x)


def is_sparse_operator(caller: FrameType | None) -> bool:
    """Whether SciPy is converting the other operand of a sparse array.

    It ignores `__array_ufunc__` and `__array_priority__`. It gives way only if NumPy takes the operand for one object.
    """
    while caller and caller.f_globals.get("__name__", "").startswith("scipy.sparse._"):
        if caller.f_code.co_name in _DEFERRING:
            return True
        caller = caller.f_back
    return False
