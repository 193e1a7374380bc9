"""Calls CuPy's factorisations so that they give what NumPy's do, and says which cases are better left to the CPU."""

from __future__ import annotations

import functools
import math
import operator
import warnings
from collections.abc import Callable, Sequence

import numpy as np

from tapegrad.backends.arrays.dtypes import FLOAT32, FLOAT64, Array, complex_dtype, real_dtype

Results = tuple[Array, ...] | None
"""None leaves the case to the CPU."""

_LEAST_SIDE_IN_A_STACK = 64  # Smaller matrices take the CPU less time than it takes to launch the work for each.


def _is_ordinary(x: Array) -> Array:
    """cuSOLVER promises nothing for NaN or infinity, and a cast to float64 would make a float32 denormal 0."""
    import cupy

    is_sound = cupy.isfinite(x)
    if x.dtype == FLOAT32:
        magnitude = x.view(np.int32) & (2**31 - 1)
        is_sound &= (magnitude == 0) | (magnitude >= 2**23)
    return is_sound.all()


def _are_ordinary(matrices: Sequence[Array]) -> bool:
    """Whether all the matrices are ordinary. It waits for the GPU only once."""
    return bool(functools.reduce(operator.and_, map(_is_ordinary, matrices)))


def by_cusolver(function: Callable[..., Array | Sequence[Array]], *matrices: Array) -> Results:
    """Calls one of CuPy's factorisations in float64, as NumPy does. It gives None if the CPU should do the work."""
    import cupyx

    if not _are_ordinary(matrices):
        return None
    dtype = np.result_type(*[x.dtype for x in matrices])
    try:
        with cupyx.errstate(linalg="raise"):  # by default, a singular matrix gives NaN
            results = function(*[x.astype(np.result_type(dtype, FLOAT64), copy=False) for x in matrices])
    except np.linalg.LinAlgError:  # cuSOLVER gives just a code, and NumPy says what is wrong
        return None
    narrow = {"f": real_dtype(dtype), "c": complex_dtype(dtype)}
    results = results if isinstance(results, tuple) else [results]
    return tuple([x.astype(narrow.get(x.dtype.kind, x.dtype), copy=False) for x in results])


def _one_by_one(function: Callable[[Array], Sequence[Array]], a: Array) -> Results:
    """For a function that takes one matrix, or that would look at the status of only the last."""
    import cupy

    stack = a.shape[:-2]
    if not a.size or (math.prod(stack) > 1 and max(a.shape[-2:]) < _LEAST_SIDE_IN_A_STACK):
        return None

    def over_stack(wide: Array) -> tuple[Array, ...]:
        parts = zip(*[function(wide[index]) for index in np.ndindex(stack)])
        return tuple([cupy.concatenate([x[None] for x in each]).reshape(stack + each[0].shape) for each in parts])

    return by_cusolver(over_stack, a)


def eig(a: Array, has_vectors: bool) -> Results:
    """As in LAPACK, each vector has a length of 1, and its largest element is real."""
    import cupy

    return _one_by_one(cupy.linalg.eig if has_vectors else lambda x: [cupy.linalg.eigvals(x)], a)


def lu_factor(a: Array) -> Results:
    import cupyx.scipy.linalg

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Diagonal number", RuntimeWarning)  # A singular matrix has factors too.
        return _one_by_one(lambda x: cupyx.scipy.linalg.lu_factor(x, check_finite=False), a)
