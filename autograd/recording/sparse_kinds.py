"""Tells sparse operands from others, without loading SciPy."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, ClassVar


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
