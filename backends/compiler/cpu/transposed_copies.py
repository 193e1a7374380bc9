"""Writes a copy that transposes, such as from (outputs, inputs, 3, 3) to (3, 3, inputs, outputs).

A plain loop would read or write one element of each cache line at a time. This takes squares of whole vectors, and
transposes them in registers.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tapegrad.backends.compiler.cpu.llvm_text import INT64, Function, Index, Pointer, Value
from tapegrad.backends.compiler.cpu.sizes import blocks, each_case, known_or, open_blocks, smaller
from tapegrad.backends.compiler.cpu.subroutines import call_shared
from tapegrad.backends.compiler.ir.kernels import Kernel
from tapegrad.backends.compiler.ir.lengths import has_unknown

_SHORTEST, _LONG = 8, 64  # elements of a run
_MOST_ROWS, _MOST_COLUMNS, _AREA = 512, 256, 16_384  # of a block


class Runs(NamedTuple):
    """The axes along which the source is contiguous, and those along which the target is. The innermost come first."""

    source: list[int]
    target: list[int]


def runs_of(kernel: Kernel) -> Runs | None:
    """None unless the kernel is a copy whose two runs are different, and long enough."""
    if kernel.kind != "loop" or not kernel.is_copy or kernel.steps[0].dtype.itemsize < 4:
        return None
    if len(kernel.accesses) != 2 or any(x.scattered or not x.buffer for x in kernel.accesses):
        return None
    lengths = [n if _is_plain(n) else _LONG for n in kernel.shape]
    strides = [[x if _is_plain(x) else 1 << 40 for x in access.strides] for access in kernel.accesses]
    strides[0] = list(map(abs, strides[0]))
    if any(step == 0 and n > 1 for step, n in zip(strides[1], lengths)):
        return None
    runs, free = Runs([], []), [axis for axis, n in enumerate(lengths) if n > 1]

    def size(run: list[int]) -> int:
        return math.prod([lengths[axis] for axis in run])

    def grow(side: int) -> bool:
        run = runs[side]
        following = [axis for axis in free if strides[side][axis] == size(run) < _LONG]
        if following:
            run.append(free.pop(free.index(following[0])))
        return bool(following)

    if not grow(1) or strides[0][runs.target[0]] in (0, 1):
        return None
    while any(map(grow, sorted((0, 1), key=lambda side: size(runs[side])))):
        pass
    return runs if min(map(size, runs)) >= _SHORTEST else None


def _is_plain(number: Index) -> bool:
    return isinstance(number, int) and not has_unknown(number)


def emit_transposing(function: Function, kernel: Kernel, runs: Runs, pointers: Sequence[Pointer]) -> None:
    """Each position along the target's run is a row to read, and each along the source's is a column to write."""
    source, target = pointers
    shape, (reads, writes) = kernel.shape, (list[Index](x.strides) for x in kernel.accesses)
    for axis in runs.source:
        if reads[axis] < 0:  # as for the flipped taps of a filter
            source, target = source + reads[axis] * (shape[axis] - 1), target + writes[axis] * (shape[axis] - 1)
            reads[axis], writes[axis] = -reads[axis], writes[axis] * -1
    row_count, column_count = (_product([shape[axis] for axis in run]) for run in (runs.target, runs.source))
    most_rows = min(_MOST_ROWS, _AREA // min(known_or(column_count, _MOST_COLUMNS), _MOST_COLUMNS) // 16 * 16)
    rows, columns = function.stack(INT64, most_rows), function.stack(INT64, _MOST_COLUMNS)
    others = [axis for axis in range(len(shape)) if axis not in runs.source + runs.target]

    def listed(table: Pointer, run: list[int], strides: list[Index], first: Index, count: Index) -> None:
        for i in function.range(0, count):
            (rest,), place = function.match(i + first), function.constant(0, INT64)
            for axis in run[:-1]:
                place, rest = place + rest % shape[axis] * strides[axis], rest / shape[axis]
            table[i] = place + rest * strides[run[-1]]

    def each_position(axes: list[int], source: Pointer, target: Pointer) -> Iterator[tuple[Pointer, Pointer]]:
        if not axes:
            yield source, target
            return
        for i in function.range(0, shape[axes[0]]):
            yield from each_position(axes[1:], source + i * reads[axes[0]], target + i * writes[axes[0]])

    for start, end in each_position(others, source, target):
        for top, count in open_blocks(function, row_count, most_rows):
            listed(rows, runs.target, reads, top, count)
            for left, length in open_blocks(function, column_count, _MOST_COLUMNS):
                listed(columns, runs.source, writes, left, length)
                call_shared(function, _block, start + left, rows, count, end + top, columns, length)


def _product(lengths: list[Index]) -> Index:
    return lengths[0] if len(lengths) == 1 else _product(lengths[1:]) * lengths[0]


def _block(
    function: Function, source: Pointer, rows: Pointer, count: Value, target: Pointer, columns: Pointer, length: Value
) -> None:
    """Transposes `count` rows of `length` elements. The two tables say where each row starts, and each column."""
    lanes = function.target.lanes(source.dtype)
    for left, wide in blocks(function, length, lanes):
        for top, high in blocks(function, count, lanes):

            def square(
                is_whole: bool, left: Index = left, wide: Index = wide, top: Index = top, high: Index = high
            ) -> None:
                # Rows past the end stand for the last one. Columns go last to first, so that the real one wins.
                down, across = ([i if is_whole else smaller(n - 1, i) for i in range(lanes)] for n in (high, wide))
                read, write = (None if is_whole else function.first_lanes(n, lanes) for n in (wide, high))
                vectors = transposed([(source + (rows[top + i] + left)).load(lanes, read) for i in down])
                for i, vector in reversed(list(zip(across, vectors))):
                    (target + (columns[left + i] + top)).store(vector, write)

            each_case(wide + high >= 2 * lanes, square)


def transposed(rows: list[Value]) -> list[Value]:
    """The columns of a square. Each round interleaves the first half of the rows with the second."""
    lanes = len(rows)
    low = [lane // 2 + lanes * (lane % 2) for lane in range(lanes)]
    high = [pick + lanes // 2 for pick in low]
    for _ in range(lanes.bit_length() - 1):
        rows = [a.shuffle(picks, b) for a, b in zip(rows, rows[lanes // 2 :]) for picks in (low, high)]
    return rows
