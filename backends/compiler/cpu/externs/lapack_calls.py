"""The routines of `elimination` for large matrices, as calls to SciPy's LAPACK.

LAPACK stores a matrix column by column, and works in place. So each routine copies its operand into its result, and
to LAPACK the rows of a lower triangle are the columns of an upper one. Like eager code, a routine works on float32 in
single precision, and starts again in float64 if that proves unsound.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tapegrad.backends.arrays import lapack
from tapegrad.backends.arrays.cpython import keep_forever
from tapegrad.backends.arrays.dtypes import BOOL, FLOAT32, FLOAT64, DType
from tapegrad.backends.compiler.cpu.externs import scipy_library
from tapegrad.backends.compiler.cpu.externs.items import Item
from tapegrad.backends.compiler.cpu.externs.stepping import copy_matrix, count_up
from tapegrad.backends.compiler.cpu.llvm_text import BYTE, INT32, INT64, Function, Index, Pointer, Value
from tapegrad.backends.compiler.cpu.native import address_of
from tapegrad.backends.compiler.cpu.sizes import Condition, each_case

_SHARED = keep_forever(np.zeros(3, INT64))
_LOCK, _CALLERS, _OLD_COUNT = range(3)
_LARGEST_MULTIPLIER = 2.0**32
_SERIAL = ("gttrf", "pttrf")  # they start no threads


def _on_one_thread(function: Function, call: Callable[[], None]) -> None:
    """The count of threads belongs to the whole library. The first of our threads sets it, and the last resets it."""
    get_count, set_count = (function.constant(x, INT64) for x in scipy_library.thread_controls() or ())
    shared = function.constant(address_of(_SHARED), INT64).pointer(INT64)

    def count_callers(change: int, at_zero: Callable[[], None]) -> None:
        function.repeat(lambda: [(shared + _LOCK).exchange(1).ne(0)])
        before = shared[_CALLERS]
        shared[_CALLERS] = after = before + change
        function.branch(before.eq(0) | after.eq(0), at_zero)
        (shared + _LOCK).exchange(0)

    def limit() -> None:
        shared[_OLD_COUNT] = function.call(get_count, [], INT32).astype(INT64)
        function.call(set_count, [function.constant(1, INT32)])

    count_callers(1, limit)
    call()
    count_callers(-1, lambda: function.call(set_count, [shared[_OLD_COUNT].astype(INT32)]))


def _call(function: Function, name: str, matrix: Item, *arguments: int | str | Item) -> Value:
    """Calls the routine for the matrix's dtype, and gives its status. Fortran takes every argument by its address."""

    def address(x: int | str | Item) -> Pointer:
        if isinstance(x, Item):
            return x.start
        cell = function.stack(BYTE if isinstance(x, str) else INT32, 1)
        cell[0] = ord(x) if isinstance(x, str) else x
        return cell

    code = function.constant(scipy_library.routine("sd"[matrix.dtype == FLOAT64] + name), INT64)
    addresses = list(map(address, (*arguments, 0)))
    side = min(matrix.shape) if name[1] == "b" else matrix.shape[-1]  # the work on a band goes by its width
    if name in _SERIAL or scipy_library.uses_own_threads(side, is_lu=name in ("getrf", "getrs")):
        function.call(code, addresses)
    else:
        _on_one_thread(function, lambda: function.call(code, addresses))
    return addresses[-1][0]


def _is_upper_triangle(function: Function, a: Item) -> Value:
    """And whether it is finite. It stops at the first row that shows otherwise, so other matrices cost little."""

    def test_row(i: Value) -> list[Value]:
        def test(j: Value, so_far: Value) -> list[Value]:
            return [so_far & (j < i).select(a.load(i, j).eq(0), abs(a.load(i, j)) < np.inf)]

        (is_clear,) = function.loop(a.shape[1], test, [function.constant(True, BOOL)])
        return [is_clear & (i + 1 < a.shape[0]), i + 1, is_clear]

    return function.repeat(test_row, [function.constant(0, INT64)])[1]


def _divide_columns(function: Function, columns: Item) -> Value:
    """Makes a lower triangle into its LU factors. It says whether the multipliers are far from overflowing."""
    n = columns.shape[0]

    def scale_column(j: Value, are_modest: Value) -> list[Value]:
        below, reciprocal = columns.at(j, j + 1), 1 / columns.load(j, j)

        def scale(i: Index, so_far: Value) -> list[Value]:
            below[i] = multiplier = below[i] * reciprocal
            return [so_far & (abs(multiplier) < _LARGEST_MULTIPLIER)]

        return function.loop(n - 1 - j, scale, [are_modest])

    return function.loop(n - 1, scale_column, [function.constant(True, BOOL)])[0]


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

        def factor() -> None:
            function.branch(is_lower, lambda: copy_matrix(function, a.transposed, work))
            _call(function, "getrf", work, n, n, work, n, swaps)

        copy_matrix(function, a.transposed, work)
        count_up(function, n, lambda i: swaps.store(function.constant(1, INT64) + i, i))
        is_lower = _is_upper_triangle(function, work)
        (is_done,) = function.branch(is_lower, lambda: [_divide_columns(function, work)], [is_lower])
        # A triangle, such as a Cholesky factor, needs no elimination and no exchange of rows.
        function.branch(~is_done & (is_lower | ~_is_upper_triangle(function, a)), factor)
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
    """If it fails, the first element is 0. Only float32 needs `room`."""
    n = a.shape[0]

    def attempt(dtype: DType) -> Value:
        work = lower if dtype == a.dtype else room
        copy_matrix(function, a, work)
        is_done = _call(function, "potrf", work, "U", n, work, n).eq(0)
        work.store(is_done.select(work.load(0, 0), 0), 0, 0)
        if work is not lower:
            copy_matrix(function, work, lower)
        # Anything that is not finite reaches the diagonal.
        return count_up(function, n, lambda i, so_far: [so_far & (work.load(i, i) < np.inf)], [is_done])[0]

    _in_fit_precision(function, a.dtype, attempt)
    for i in function.range(0, n - 1):
        for j in function.range(i + 1, n):
            lower.store(function.constant(0, a.dtype), i, j)


def emit_lapack_lower_inverse(function: Function, lower: Item, x: Item) -> None:
    n = lower.shape[0]
    copy_matrix(function, lower, x)
    _call(function, "trtri", x, "U", "N", n, x, n)


def emit_lapack_substitution(function: Function, a: Item, b: Item, x: Item, is_lower: bool, is_unit: bool) -> None:
    """`x` gets the transposed quotient of `b` by a triangle, whose rows or columns must be contiguous."""
    (n, columns), is_turned = b.shape, a.strides[0] != 1
    copy_matrix(function, b.transposed, x)
    flags = "UL"[is_lower != is_turned], "NT"[is_turned], "NU"[is_unit]
    _call(function, "trtrs", a, *flags, n, columns, a, max(a.strides), x, n)


# Banded matrices. One with three diagonals has routines of its own, which take each as a vector.


def band_factors_shape(rows: int, n: int, above: int, is_definite: bool) -> tuple[int, int]:
    if (rows, above) == (3, 1):
        return 4, n
    return n, rows - above if is_definite else 2 * rows - 1 - above


def emit_band_factors(
    function: Function, band: Item, factors: Item, swaps: Item, has_failed: Item, above: int, is_definite: bool
) -> None:
    """With three diagonals, `factors` is laid out like the band, and a fourth row has U's second diagonal above."""
    (rows, n), width = band.shape, factors.shape[1]
    below = rows - 1 - above
    if above == below == 1:
        copy_matrix(function, band, factors)
        upper, main, lower, second = factors.moved(0, 1), *(factors.moved(row) for row in (1, 2, 3))
        count_up(function, n, lambda i: second.store(function.constant(0, band.dtype), 0, i))
        if is_definite:  # its factors are those of an LU that exchanges no rows
            status = _call(function, "pttrf", factors, n, main, lower)
            count_up(function, n, lambda i: swaps.store(function.constant(1, INT64) + i, i))
        else:
            status = _call(function, "gttrf", factors, n, lower, main, upper, second, swaps)
    elif is_definite:
        copy_matrix(function, band.moved(above)._replace(shape=(width, n)).transposed, factors)
        status = _call(function, "pbtrf", factors, "L", n, below, factors, width)
    else:
        copy_matrix(function, band.transposed, factors.moved(0, below))
        status = _call(function, "gbtrf", factors, n, n, below, above, factors, width, swaps)
    has_failed.store(status.ne(0))


def emit_band_solve(
    function: Function, factors: Item, swaps: Item, b: Item, x: Item, below: int, above: int, is_definite: bool
) -> None:
    """`x` gets the transposed solution. Three diagonals go to `emit_tridiagonal_solve` instead."""
    (n, columns), width = b.shape, factors.shape[1]
    copy_matrix(function, b.transposed, x)
    if is_definite:
        _call(function, "pbtrs", factors, "L", n, below, columns, factors, width, x, n)
    else:
        _call(function, "gbtrs", factors, "N", n, below, above, columns, factors, width, swaps, x, n)
