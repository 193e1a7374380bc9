"""The routines of `elimination` for large matrices, as calls to SciPy's LAPACK.

LAPACK stores a matrix column by column, and works in place. So each routine copies its operand, transposed, into its
result. Like eager code, it works on float32 in single precision, and starts again in float64 if that proves unsound.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tapegrad.backends.arrays import lapack
from tapegrad.backends.arrays.dtypes import BOOL, FLOAT32, FLOAT64, DType
from tapegrad.backends.compiler.cpu.externs import scipy_library
from tapegrad.backends.compiler.cpu.externs.items import Item
from tapegrad.backends.compiler.cpu.externs.stepping import copy_matrix, count_up
from tapegrad.backends.compiler.cpu.llvm_text import BYTE, INT32, INT64, Function, Index, Pointer, Value
from tapegrad.backends.compiler.cpu.sizes import Condition, each_case


def _call(function: Function, name: str, matrix: Item, *arguments: int | str | Item) -> Value:
    """Calls the routine for the matrix's dtype, and gives its status. Fortran takes every argument by its address."""

    def address(x: int | str | Item) -> Pointer:
        if isinstance(x, Item):
            return x.start
        cell = function.stack(BYTE if isinstance(x, str) else INT32, 1)
        cell[0] = ord(x) if isinstance(x, str) else x
        return cell

    def call(code: int, *operands: Any, result: DType | None = None) -> Any:
        return function.call(function.constant(code, INT64), operands, result)

    status, largest = address(0), max(np.prod(x.shape) for x in arguments if isinstance(x, Item))
    controls = scipy_library.thread_controls() if largest <= lapack.MOST_FOR_ONE_THREAD else []
    counts = [call(get, result=INT32) for get, _ in controls]
    for _, set_count in controls:
        call(set_count, function.constant(1, INT32))
    call(scipy_library.routine("sd"[matrix.dtype == FLOAT64] + name), *map(address, arguments), status)
    for (_, set_count), count in zip(controls, counts):
        call(set_count, count)
    return status[0]


def _as(dtype: DType, room: Item) -> Item:
    """The same memory, for elements that are no larger."""
    return room._replace(start=room.start.address().pointer(dtype))


def _in_fit_precision(function: Function, dtype: DType, attempt: Callable[[DType], Value]) -> Value:
    """`attempt(dtype)` says whether its result is sound. This says whether a result in single precision was kept."""
    if dtype == FLOAT64:
        attempt(FLOAT64)
        return function.constant(False, BOOL)
    is_sound = attempt(FLOAT32)
    function.branch(~is_sound, lambda: attempt(FLOAT64))
    return is_sound


def emit_lapack_lu(function: Function, a: Item, factors: Item, swaps: Item, pivots: Item, is_single: Item) -> None:
    """`factors` has room for float64s, and holds float32s if `is_single`."""
    n = a.shape[0]

    def attempt(dtype: DType) -> Value:
        work = _as(dtype, factors)

        def note(i: Index, least: Value, most: Value) -> list[Value]:
            pivots.store(pivot := work.load(i, i).astype(FLOAT64), i)
            return [least.intrinsic("minimum", abs(pivot)), most.intrinsic("maximum", abs(pivot))]

        copy_matrix(function, a.transposed, work)
        _call(function, "getrf", work, n, n, work, n, swaps)
        least, most = count_up(function, n, note, [function.constant(x, FLOAT64) for x in (np.inf, 0)])
        return lapack.are_sound(least, most, n, dtype)

    is_single.store(_in_fit_precision(function, a.dtype, attempt))


def emit_lapack_solve(
    function: Function, factors: Item, swaps: Item, is_single: Item, b: Item, x: Item, room: Item, is_transposed: bool
) -> None:
    """`x` gets the transposed solution, in the dtype of `b`. Only float32 needs `room`, to be solved in float64."""
    n, columns = b.shape

    def divide(in_single: bool) -> None:
        work = room if b.dtype == FLOAT32 and not in_single else x
        copy_matrix(function, b.transposed, work)
        _call(function, "getrs", work, "NT"[is_transposed], n, columns, factors, n, swaps, work, n)
        if work is not x:
            copy_matrix(function, work, x)

    in_single: Condition = b.dtype == FLOAT32 and is_single.load()
    each_case(in_single, divide)


def emit_lapack_cholesky(function: Function, a: Item, lower: Item, room: Item) -> None:
    """It leaves junk above the diagonal. If it fails, the first element is 0. Only float32 needs `room`."""
    n = a.shape[0]

    def attempt(dtype: DType) -> Value:
        work = lower if dtype == a.dtype else room
        copy_matrix(function, a.transposed, work)
        is_done = _call(function, "potrf", work, "L", n, work, n).eq(0)
        work.store(is_done.select(work.load(0, 0), 0), 0, 0)
        if work is not lower:
            copy_matrix(function, work, lower)
        # Anything that is not finite reaches the diagonal.
        return count_up(function, n, lambda i, so_far: [so_far & (work.load(i, i) < np.inf)], [is_done])[0]

    _in_fit_precision(function, a.dtype, attempt)


def emit_lapack_lower_inverse(function: Function, lower: Item, x: Item) -> None:
    """To LAPACK, the rows of a lower triangle are the columns of an upper one."""
    n = lower.shape[0]
    copy_matrix(function, lower, x)
    _call(function, "trtri", x, "U", "N", n, x, n)
