"""LU and Cholesky factors of small matrices, and division by them, in float64.

On these, LAPACK would spend more time on its calls than on arithmetic. Each routine goes through its matrix in tiles of
four rows, which stay in registers while the rows above are subtracted from them. Up to 8 x 8, no loop is left.
"""

from __future__ import annotations

import sys

from tapegrad.backends.arrays.dtypes import FLOAT64, INT64
from tapegrad.backends.compiler.cpu.externs.items import Item
from tapegrad.backends.compiler.cpu.externs.stepping import WIDTH, copy_matrix, count_up, in_blocks
from tapegrad.backends.compiler.cpu.llvm_text import Function, Index, Value
from tapegrad.backends.compiler.cpu.sizes import when

_COLUMNS = 2 * WIDTH  # of a right-hand side at a time. Eight sums in progress hide the latency of a multiply-add.


def _lane(vector: Value, lane: int) -> Value:
    return vector if vector.lanes == 1 else vector.shuffle([lane])


def _spliced(before: Value | float, lane: int, at: Value, after: Value) -> Value:
    """A vector that has the number `at` in this lane, and the lanes of two others on each side of it."""
    if after.lanes == 1:
        return at
    before, at, after = after.function.match(before, at, after)
    lanes = range(after.lanes)
    first = before.shuffle([i + after.lanes * (i == lane) for i in lanes], at)
    return first.shuffle([i + after.lanes * (i > lane) for i in lanes], after)


def _reduced_tile(
    function: Function, left: Item, x: Item, top: Index, rows: int, lanes: int, depth: Index
) -> list[Value]:
    """So many rows of `x - left[:, :depth] @ x[:depth]` from the row `top`, as vectors of their first columns."""
    left, tile = left.moved(top), x.moved(top)

    def subtract(j: Index, *totals: Value) -> list[Value]:
        factors, row = left.moved(0, j), -x.load(j, lanes=lanes)
        return [row.fma(factors.load(i), total) for i, total in enumerate(totals)]

    return list(count_up(function, depth, subtract, [tile.load(i, lanes=lanes) for i in range(rows)]))


def _substitute(
    function: Function, lower: Item, x: Item, count: Index, lanes: int, is_unit: bool, rest: int = 0
) -> None:
    """Divides the first `count` rows and `lanes` columns of x by a lower triangle, whose diagonal may be taken as 1."""

    def divide(top: Index, rows: int) -> None:
        tile, corner = _reduced_tile(function, lower, x, top, rows, lanes, top), lower.moved(top, top)
        target = x.moved(top)
        for i in range(rows):
            for j in range(i):
                tile[i] = tile[j].fma(-corner.load(i, j), tile[i])
            if not is_unit:
                tile[i] /= corner.load(i, i)
            target.store(tile[i], i)

    in_blocks(function, count, WIDTH, divide, rest)


def _swap_rows(function: Function, x: Item, row: Index, other: Value) -> None:
    def swap(j: Index, lanes: int) -> None:
        first, second = x.load(row, j, lanes=lanes), x.load(other, j, lanes=lanes)
        x.store(second, row, j)
        x.store(first, other, j)

    when(other.ne(row), lambda: in_blocks(function, x.shape[1], WIDTH, swap))


def _largest_below(function: Function, column: Item, row: Index) -> Value:
    """The first row, from this one down, that has the largest element of the column."""

    def compare(i: Index, largest: Value, place: Value) -> list[Value]:
        size = abs(below.load(i))
        is_larger = size > largest
        return [is_larger.select(size, largest), is_larger.select(i + 1, place)]

    below, first = column.moved(row + 1), [abs(column.load(row)), function.constant(0, INT64)]
    return count_up(function, column.shape[0] - 1 - row, compare, first)[1] + row


def _eliminate(function: Function, panel: Item, row: Index, lane: int, lanes: int) -> None:
    """Clears a column of the panel below its pivot, and leaves the multipliers in its place.

    It multiplies by the reciprocal and rounds each product, as OpenBLAS does. So the two mostly agree on whether a tiny
    singular matrix gives a pivot of exactly 0.
    """
    pivot_row, below = panel.load(row, lanes=lanes), panel.moved(row + 1)
    pivot = _lane(pivot_row, lane)
    # The reciprocal of a subnormal pivot would overflow, and below a pivot of 0 there are only zeros.
    boost = (abs(pivot) < sys.float_info.min).select(function.constant(2.0**64, FLOAT64), 1)
    reciprocal = 1 / pivot.eq(0).select(1, pivot * boost)

    def reduce(i: Index) -> None:
        old = below.load(i, lanes=lanes)
        multiplier = _lane(old, lane) * boost * reciprocal
        below.store(_spliced(old, lane, multiplier, old - multiplier * pivot_row), i)

    count_up(function, panel.shape[0] - 1 - row, reduce)


def emit_lu(function: Function, a: Item, factors: Item, swaps: Item) -> None:
    """As in LAPACK, `factors` gets U and, below it, L. Each row i in turn was exchanged with row `swaps[i] - 1`."""
    n = a.shape[0]

    def factor_panel(left: Index, lanes: int) -> None:
        panel = factors.moved(0, left)

        def update(start: Index, rows: int) -> None:
            target = panel.moved(left + start)
            for i, row in enumerate(_reduced_tile(function, factors, panel, left + start, rows, lanes, left)):
                target.store(row, i)

        if left != 0:  # as far as is known: a Value equals no number
            _substitute(function, factors, panel, left, lanes, is_unit=True)
            in_blocks(function, n - left, WIDTH, update, n % WIDTH)
        for lane in range(lanes):
            row = left + lane
            other = _largest_below(function, panel.moved(0, lane), row)
            swaps.store(other + 1, row)
            if row != n - 1:
                _swap_rows(function, factors, row, other)
                _eliminate(function, panel, row, lane, lanes)

    copy_matrix(function, a, factors)
    in_blocks(function, n, WIDTH, factor_panel)


def emit_solve(function: Function, factors: Item, swaps: Item, b: Item, x: Item, is_transposed: bool) -> None:
    """Divides `b` by the matrix that `emit_lu` factored, or by its transpose."""
    n, columns = b.shape
    lower = factors.transposed if is_transposed else factors
    # With its rows and columns in reverse order, an upper triangle is a lower one.
    upper = lower.reversed(0).reversed(1)

    def swap(row: Index) -> None:
        _swap_rows(function, x, row, swaps.load(row).astype(INT64) - 1)

    def divide(left: Index, lanes: int) -> None:
        _substitute(function, lower, x.moved(0, left), n, lanes, is_unit=not is_transposed)
        _substitute(function, upper, x.moved(0, left).reversed(0), n, lanes, is_unit=is_transposed)

    copy_matrix(function, b, x)
    if not is_transposed:
        count_up(function, n - 1, swap)
    in_blocks(function, columns, _COLUMNS, divide)
    if is_transposed:
        count_up(function, n - 1, lambda i: swap(n - 2 - i))


def emit_cholesky(function: Function, a: Item, upper: Item) -> None:
    """Reads the lower triangle of `a`, and gives the transposed factor. A pivot that is not positive is left as 0."""
    n = a.shape[0]

    def factor_panel(left: Index, lanes: int) -> None:
        panel, zeros = upper.moved(0, left), function.constant(0, FLOAT64, lanes)
        source, corner = a.transposed.moved(0, left), panel.moved(left)
        count_up(function, left + lanes, lambda i: panel.store(source.load(i, lanes=lanes), i))
        count_up(function, n - left - lanes, lambda i: corner.store(zeros, lanes + i))
        _substitute(function, upper.transposed, panel, left, lanes, is_unit=False)
        tile = _reduced_tile(function, upper.transposed, panel, left, lanes, lanes, left)
        for i in range(lanes):
            for j in range(i):
                tile[i] -= _lane(tile[j], i) * tile[j]
            pivot = _lane(tile[i], i)
            root = (pivot < 0).select(0, pivot).intrinsic("sqrt")
            tile[i] = _spliced(0, i, root, tile[i] / root)
            corner.store(tile[i], i)

    in_blocks(function, n, WIDTH, factor_panel)


def emit_lower_inverse(function: Function, lower: Item, x: Item) -> None:
    """The inverse of a lower triangle of float64s."""
    n = lower.shape[0]

    def invert_columns(left: Index, lanes: int) -> None:
        panel = x.moved(0, left)
        places = function.vector(range(lanes), INT64) if lanes > 1 else function.constant(0, INT64)
        count_up(function, n, lambda i: panel.store(places.eq(i - left), i))
        _substitute(function, lower.moved(left, left), panel.moved(left), n - left, lanes, False, n % WIDTH)

    in_blocks(function, n, _COLUMNS, invert_columns)


def emit_substitution(function: Function, a: Item, b: Item, x: Item, is_lower: bool, is_unit: bool) -> None:
    """Divides `b` by one triangle of a matrix of float64s."""
    n, columns = b.shape
    lower, rows = (a, x) if is_lower else (a.reversed(0).reversed(1), x.reversed(0))

    def divide(left: Index, lanes: int) -> None:
        _substitute(function, lower, rows.moved(0, left), n, lanes, is_unit)

    copy_matrix(function, b, x)
    in_blocks(function, columns, _COLUMNS, divide)


def emit_row_order(function: Function, swaps: Item, order: Item, is_inverse: bool) -> None:
    """Exchanges each number i in turn with that at `swaps[i]`, starting from the last if `is_inverse`."""
    (count,) = swaps.shape

    def exchange(i: Index) -> None:
        row = count - 1 - i if is_inverse else i
        other = swaps.load(row).astype(INT64)
        first, second = order.load(row), order.load(other)
        order.store(second, row)
        order.store(first, other)

    count_up(function, order.shape[0], lambda i: order.store(function.constant(0, INT64) + i, i))
    count_up(function, count, exchange)


def emit_tridiagonal_solve(function: Function, factors: Item, swaps: Item, b: Item, x: Item) -> None:
    """Divides by what `emit_band_factors` made of three diagonals.

    Each row waits for the last. In LAPACK a division is part of that wait, and here it is one multiply-add.
    """
    n, columns = b.shape

    def divide(left: Index, lanes: int) -> None:
        source, target = b.moved(0, left), x.moved(0, left)

        def down(i: Index, pending: Value) -> list[Value]:
            following, multiplier = source.load(i + 1, lanes=lanes), -factors.load(2, i)
            stays = swaps.load(i).astype(INT64).eq(i + 1)
            target.store(stays.select(pending, following), i)
            return [pending.fma(stays.select(multiplier, 1), following * stays.select(1, multiplier))]

        def up(step: Index, below: Value, further: Value) -> list[Value]:
            i = n - 2 - step
            reciprocal = 1 / factors.load(1, i)
            rest = further.fma(-factors.load(3, i), target.load(i, lanes=lanes)) * reciprocal
            target.store(row := below.fma(-factors.load(0, i + 1) * reciprocal, rest), i)
            return [row, below]

        last = function.loop(n - 1, down, [source.load(0, lanes=lanes)])[0] / factors.load(1, n - 1)
        target.store(last, n - 1)
        function.loop(n - 1, up, [last, function.constant(0, x.dtype, lanes)])

    in_blocks(function, columns, 2 * _COLUMNS, divide)
