"""Loops for externs. A short one whose length is known is written out, so a tiny array gets straight-line code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.backends.compiler.cpu.externs.items import Item
from tapegrad.backends.compiler.cpu.llvm_text import Function, Index, Value
from tapegrad.backends.compiler.cpu.sizes import when

_LONGEST_WRITTEN_OUT = 8
_LONGEST_CACHED_ROW = 128
WIDTH = 4
"""How many rows or columns are worked on together. So many float64s fill a vector of AVX2."""


def count_up(function: Function, count: Index, body: Callable[..., Any], carried: Sequence[Value] = ()) -> Any:
    """Like `Function.loop`, but the count may be 0."""
    if isinstance(count, int) and count <= _LONGEST_WRITTEN_OUT:
        for i in range(count):
            carried = body(i, *carried) or ()
        return carried
    return when(count > 0, lambda: function.loop(count, body, carried), carried)


def in_blocks(function: Function, total: Index, size: int, body: Callable[[Index, int], Any], rest: int = 0) -> None:
    """Runs `body(start, length)` on each block of `range(total)`.

    Every length is known now. If the total is not, the caller gives the `rest` that is left after the whole blocks.
    """
    if isinstance(total, int):
        whole, rest = divmod(total, size)
        is_short = total <= _LONGEST_WRITTEN_OUT
        for start in (range if is_short else function.range)(0, whole * size, size):
            body(start, size)
    else:
        count_up(function, total / size, lambda block: body(block * size, size))
    if rest:
        body(total - rest, rest)


def copy_matrix(function: Function, source: Item, target: Item) -> None:
    """Copies a matrix, in the target's dtype. A target whose rows are contiguous is written fastest."""
    rows, columns = source.shape

    def copy_rows(top: Index, count: int) -> None:
        def copy_tile(left: Index, lanes: int) -> None:
            old, new = source.moved(top, left), target.moved(top, left)
            count_up(function, count, lambda i: new.store(old.load(i, lanes=lanes), i))

        in_blocks(function, columns, WIDTH, copy_tile)

    # Down the columns of a large source, several rows go together, so that a cache line is fetched only once.
    is_transposing = source.strides[0] == 1 and source.strides[1] > _LONGEST_CACHED_ROW
    in_blocks(function, rows, 2 * WIDTH if is_transposing else 1, copy_rows)
