"""Runs a sum, product, maximum or minimum of a large array as kernels along rows."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.arrays.namespace import REDUCTIONS, Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.eager.cache import calls, remember
from tapegrad.backends.eager.dispatch import fused
from tapegrad.backends.eager.thresholds import repays_compiling

_PARTIAL = 1 << 13  # elements that make one partial result of a long reduction


def reduction(name: str, x: np.ndarray, axes: Shape, keepdims: bool) -> Any:
    """A reduction of floats. NumPy's is slow on short rows, and uses one thread."""
    key = (name, x.shape, x.strides, x.dtype, axes, keepdims)
    return (calls.get(key) or remember(key, _prepare_reduction, name, x, axes, keepdims))(x)


def _reduce_rows(xp: Namespace, x: Any, name: str) -> Any:
    return getattr(np, REDUCTIONS[name]).reduce(x, 1) if xp is NUMPY else getattr(xp, name)(x, (1,), False)


def _prepare_reduction(name: str, x: np.ndarray, axes: Shape, keepdims: bool) -> Callable[[np.ndarray], Any]:
    plain = getattr(np, REDUCTIONS[name]).reduce
    order = sorted(range(x.ndim), key=lambda axis: -x.strides[axis])
    places = sorted(map(order.index, axes))
    kept = [axis for axis in order if axis not in axes]
    terms, results = math.prod(x.shape[axis] for axis in axes), math.prod(x.shape[axis] for axis in kept)
    is_leading = places == list(range(len(axes)))
    is_trailing = places == list(range(len(kept), x.ndim))
    if not x.transpose(order).flags.c_contiguous or kept != sorted(kept) or not (is_leading or is_trailing):
        return lambda x: plain(x, axes, None, None, keepdims)
    shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape) if keepdims or axis not in axes)
    if not is_leading and not repays_compiling(results, terms):
        return lambda x: plain(x, axes, None, None, keepdims)
    if not is_leading:
        return lambda x: fused(_reduce_rows, (x.transpose(order).reshape(results, terms), name), 1).reshape(shape)

    height = max(_PARTIAL // results, 32)
    count = terms // height

    def in_two_stages(x: np.ndarray) -> Any:
        rows = x.transpose(order).reshape(terms, results)
        partial = fused(_reduce_rows, (rows[: count * height].reshape(count, height, results), name), 2)
        return plain(np.concatenate([partial, rows[count * height :]]), 0).reshape(shape)[()]

    return (
        in_two_stages
        if count > 1 and repays_compiling(count, height * results)
        else lambda x: plain(x, axes, None, None, keepdims)
    )
