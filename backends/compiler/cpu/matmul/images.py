"""Writes the product of a convolution over images whose size is given when the code runs.

Its rows, or else its terms, lie along several axes: the examples, the lines of an image, and the pixels of a line. A
line may be short, and a tile that stopped at the end of each would do little work. So a tile goes on into the next.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from tapegrad.backends.compiler.cpu.llvm_text import INT64, Function, Index, Pointer, Value
from tapegrad.backends.compiler.cpu.matmul.blocking import PANEL_BYTES, each_position, emit_product
from tapegrad.backends.compiler.cpu.matmul.problem import MOST_LISTED, Axis, Problem
from tapegrad.backends.compiler.cpu.matmul.register_tile import tile_width
from tapegrad.backends.compiler.cpu.sizes import are_known, blocks, smaller

_BAND = 480  # rows. Tiles of most heights divide it, and it leaves a list room for one vector more.


def emit_image_product(function: Function, problem: Problem) -> None:
    """Writes any product, of which any lengths and strides may be values."""
    lines = [axis for axis in problem.batch if axis.b == 0]
    if lines and not are_known(problem.rows.length):
        stack = tuple([axis for axis in problem.batch if axis.b != 0])
        _over_listed_rows(function, problem._replace(batch=stack), [*lines, problem.rows])
    elif not are_known(*(axis.length for axis in problem.inner[:-1])):
        _over_several_lines(function, problem)
    else:
        emit_product(function, problem)


def _over_listed_rows(function: Function, problem: Problem, axes: Sequence[Axis]) -> None:
    """Takes the positions on all the axes as one run of rows, a band at a time."""
    listed = function.stack(INT64, 2 * MOST_LISTED)
    for top, count in blocks(function, functools.reduce(operator.mul, [axis.length for axis in axes]), _BAND):
        _list_rows(function, listed, axes, top, count)
        emit_product(function, problem._replace(rows=problem.rows._replace(length=count), listed=listed))


def _list_rows(function: Function, listed: Pointer, axes: Sequence[Axis], top: Index, count: Index) -> None:
    """Notes where `count` rows start in A and in C, from row number `top` on."""
    *outer, line = axes
    lanes = function.target.lanes(INT64)

    def list_line(done: Value) -> list[Value]:
        row = done + top
        column, rest = row % line.length, row / line.length
        in_a, in_c = column * line.a, column * line.c
        for axis in reversed(outer):
            position, rest = (rest, rest) if axis is outer[0] else (rest % axis.length, rest / axis.length)
            in_a, in_c = in_a + position * axis.a, in_c + position * axis.c
        length = smaller(line.length - column, count - done)
        for i in function.range(0, length, lanes):
            for at, start, step in ((listed, in_a, line.a), (listed + MOST_LISTED, in_c, line.c)):
                (at + (done + i)).store(function.vector(range(lanes), INT64) * step + (start + i * step))
        return [done + length < count, done + length]

    function.repeat(list_line, [function.constant(0, INT64)])


def _over_several_lines(function: Function, problem: Problem) -> None:
    """Lets a tile sum as many lines as fit in a panel, before it stores its totals."""
    *outer, lines, terms = problem.inner
    dtype = problem.c.dtype
    deepest = PANEL_BYTES // (tile_width(function.target, dtype, problem.columns.length) * dtype.itemsize)
    step = (function.constant(deepest, INT64) / terms.length).intrinsic("smax", 1)
    for image in each_position(function, problem._replace(progress=function.constant(0, INT64)), outer):

        def sum_lines(first: Value, image: Problem = image) -> list[Value]:
            some = lines._replace(length=smaller(step, lines.length - first))
            emit_product(function, image.moved(lines, first)._replace(inner=(some, terms)))
            return [first + step < lines.length, first + step]

        function.repeat(sum_lines, [function.constant(0, INT64)])
