"""The primitives that compiled code does better than NumPy on large arrays. `attach` puts them in NumPy's place."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import BOOL, INT64, Array, Shape
from tapegrad.backends.arrays.namespace import LONG_HORNER, REDUCTIONS
from tapegrad.backends.arrays.numpy_namespace import NUMPY, NumPyNamespace, flat_places
from tapegrad.backends.eager import stable_sort
from tapegrad.backends.eager.dispatch import fused, product
from tapegrad.backends.eager.long_reductions import reduction


def _run(op: Any, *arguments: Any) -> Array:
    for x in arguments:
        if type(x) is np.ndarray and x.size >= op.least_fused:
            return fused(op.forward, arguments, op.row_axes)
    return op.forward(NUMPY, *arguments)


def _matmul(a: Array, b: Array) -> Array:
    return np.matmul(a, b) if a.ndim < 2 or b.ndim < 2 or a.size + b.size < 128 else product(a, b)


def _reduce(name: str, method: Callable[..., Array], x: Array, axes: Shape, keepdims: bool) -> Array:
    if x.dtype is BOOL and name == "sum" and len(axes) == x.ndim and not keepdims:
        return np.int64(np.count_nonzero(x))  # with no cast of each element
    if x.size < 16384 or x.dtype.kind != "f":
        return method(x, axes, None, None, keepdims)
    return reduction(name, x, axes, keepdims)


def _suits_scan(x: Array, least: int) -> bool:
    """Whether it is large, and has the dtype of its totals."""
    return x.size >= least and (x.dtype.kind == "f" or x.dtype == INT64)


@functools.cache
def _scan() -> Callable[..., Array]:
    from tapegrad.backends.compiler.cpu.running_totals import scan  # LLVM loads on first use

    return scan


@functools.cache
def _search() -> Callable[..., Array]:
    from tapegrad.backends.compiler.cpu.search import search

    return search


@functools.cache
def _row_adder() -> Callable[..., None]:
    from tapegrad.backends.compiler.cpu.row_additions import add_rows

    return add_rows


def _add_rows(table: Array, places: Array, rows: Array) -> None:
    fits = rows.size >= 4096 and rows.dtype == table.dtype and rows.shape == places.shape + table.shape[1:]
    if fits and table.dtype.kind in "fb" and 0 <= places.min() <= places.max() < len(table):
        _row_adder()(table, places, rows)
    else:
        NumPyNamespace._add_rows(NUMPY, table, places, rows)


def _cumsum(x: Array, axis: int) -> Array:
    return _scan()("cumsum", axis, x) if _suits_scan(x, 2048) else x.cumsum(axis)


def _cumprod(x: Array, axis: int) -> Array:
    return _scan()("cumprod", axis, x) if _suits_scan(x, 2048) else x.cumprod(axis)


def _horner(terms: Array, factors: Array, axis: int) -> Array:
    if _suits_scan(terms, LONG_HORNER):
        return _scan()("horner", axis, terms, factors)
    return NumPyNamespace.horner(NUMPY, terms, factors, axis)


def _searchsorted(table: Array, values: Array, side: str) -> Array:
    if values.size * table.size.bit_length() < 8192:
        return table.searchsorted(values, side)
    return _search()(table, values, side)


def _argsort(x: Array, axis: int) -> Array:
    if x.size < 4096 or x.shape[axis] < 32 or x.itemsize < 4:  # NumPy sorts small integers by radix
        return x.argsort(axis, kind="stable")
    return stable_sort.argsort(x, axis)


def _getitem(x: Array, index: tuple[Any, ...]) -> Array:
    """NumPy is several times slower with an array for each axis, as in `take_along_axis`, than with one in all."""
    if len(index) > 1 and type(index[-1]) is type(index[0]) is np.ndarray and index[0].size + index[-1].size > 2000:
        with contextlib.suppress(ValueError):  # the arrays do not broadcast, which NumPy will explain
            if (places := flat_places(x, index)) is not None:
                return x.take(places, mode="wrap")
    return x[index]


def attach() -> None:
    own = vars(NUMPY)
    own.update(run=_run, matmul=_matmul, cumsum=_cumsum, cumprod=_cumprod, horner=_horner)
    own.update(argsort=_argsort, searchsorted=_searchsorted, getitem=_getitem, _add_rows=_add_rows)
    for name, ufunc in REDUCTIONS.items():
        own[name] = functools.partial(_reduce, name, getattr(np, ufunc).reduce)
