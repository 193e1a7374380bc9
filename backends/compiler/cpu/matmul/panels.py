"""Packs a panel of B: copies it to the stack, where its rows are contiguous and follow one another."""

from __future__ import annotations

import functools

from tapegrad.backends.compiler.cpu.llvm_text import INT64, Function, Index, Pointer, Value
from tapegrad.backends.compiler.cpu.matmul.problem import Problem
from tapegrad.backends.compiler.cpu.sizes import (
    Condition,
    blocks,
    choose,
    each_case,
    either,
    known_or,
    when,
)
from tapegrad.backends.compiler.cpu.transposed_copies import transposed


def pack(
    function: Function, panel: Problem, width: int, room: Pointer | None, wanted: Condition
) -> tuple[Problem, int]:
    """Copies B to `room` if that is `wanted`. Returns the problem to compute, and how many columns of B it may read.

    The copy's rows are `width` apart, and `room` must have space for their number rounded up to whole vectors. A tile
    may read a copy beyond its last column, which spares the innermost loop a mask. So a panel that only at run time
    turns out to be narrow is always copied, and `room` may be None only if the columns are known.
    """
    columns, terms = panel.columns, panel.terms
    if room is None:
        return panel, known_or(columns.length, width)
    copies = either(wanted, columns.length < width) if isinstance(columns.length, Value) else wanted
    copy = _copy_transposed if terms.b == 1 and columns.b != 1 else _copy_rows
    when(copies, lambda: copy(function, panel, width, room))
    packed = panel._replace(b=choose(copies, room, panel.b), columns=columns._replace(b=1))
    packed = packed.with_terms(terms._replace(b=choose(copies, width, terms.b)))
    return packed, width if copies is True else known_or(columns.length, width)


def _copy_rows(function: Function, panel: Problem, width: int, room: Pointer) -> None:
    """Copies one row at a time, and gathers its elements if they are not neighbours."""
    lanes, columns = function.target.lanes(room.dtype), panel.columns
    for k in function.range(0, panel.terms.length):
        row, out = panel.b + k * panel.terms.b, room + k * width
        for x in range(0, known_or(columns.length, width), lanes):
            source = row + (x if columns.b == 1 else function.vector(range(x, x + lanes), INT64) * columns.b)
            (out + x).store(source.load(lanes, columns.length - x))


def _copy_transposed(function: Function, panel: Problem, width: int, room: Pointer) -> None:
    """Copies a B whose columns are contiguous, in squares that are transposed in registers."""
    dtype, apart = room.dtype, panel.columns.b
    lanes = function.target.lanes(dtype)

    def call(arguments: list[Pointer | Index], is_whole: bool) -> None:
        body, key = functools.partial(_transpose, is_whole), (_transpose, dtype, is_whole)
        function.call(function.module.define(body, dtype, None, dtype, None, None, None, key=key), arguments)

    for x, count in blocks(function, panel.columns.length, lanes):
        for k, length in blocks(function, panel.terms.length, lanes):
            arguments = [panel.b + x * apart + k, apart, room + k * width + x, width, count, length]
            each_case(count + length >= 2 * lanes, functools.partial(call, arguments))


def _transpose(
    is_whole: bool,
    function: Function,
    source: Pointer,
    apart: Value,
    out: Pointer,
    width: Value,
    count: Value,
    length: Value,
) -> None:
    """Transposes a square of as many vectors as one has lanes, from rows that are `apart` to rows `width` apart.

    Unless it `is_whole`, only `count` rows of `length` elements are read. The whole square is always written.
    """
    lanes = function.target.lanes(source.dtype)
    mask = None if is_whole else function.first_lanes(length, lanes)
    places = [i if is_whole else (count > i).select(i, 0) for i in range(lanes)]
    rows = [(source + apart * i).load(lanes, mask) for i in places]
    for i, row in enumerate(transposed(rows)):
        (out + width * i).store(row)
