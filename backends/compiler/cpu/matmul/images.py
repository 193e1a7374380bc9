"""Writes a product with more axes than a matrix has, as that of a convolution does.

Its rows, or else its terms, lie along several axes: the examples, the lines of an image, and the pixels of a line. A
line may be short, and a tile that stopped at the end of each would do little work. So a tile goes on into the next.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence

from tapegrad.backends.compiler.cpu.llvm_text import INT64, Function, Index, Pointer, Value
from tapegrad.backends.compiler.cpu.matmul.blocking import emit_product
from tapegrad.backends.compiler.cpu.matmul.filters import emit_filter_product
from tapegrad.backends.compiler.cpu.matmul.problem import MOST_LISTED, Axis, Problem
from tapegrad.backends.compiler.cpu.matmul.window_axes import WINOGRAD, WINOGRAD_GRADIENT
from tapegrad.backends.compiler.cpu.matmul.winograd import emit_winograd, emit_winograd_gradient
from tapegrad.backends.compiler.cpu.sizes import are_known, even_size, known_or, open_blocks, smaller
from tapegrad.backends.compiler.ir.kernels import Kernel

_HEIGHTS = 24  # Tiles of most heights divide it.
_BAND = 480  # rows, which leave a list room for one vector more
_LARGE_B = 65_536  # elements. With more, B would leave the cache between one line and the next.


def emit_matmul(function: Function, kernel: Kernel, pointers: Sequence[Pointer]) -> None:
    """Writes a "matmul" kernel, given the addresses of A, B and C. Any lengths and strides may be values."""
    axes = [Axis(*numbers) for numbers in zip(kernel.shape, *(x.strides for x in kernel.accesses))]
    problem = Problem.of(axes, len(kernel.reduced), pointers)
    lines = [axis for axis in problem.batch if axis.b == 0]
    stack = tuple([axis for axis in problem.batch if axis.b != 0])
    b_elements = math.prod(known_or(axis.length, 1) for axis in (problem.columns, *problem.inner))
    if kernel.function:
        {WINOGRAD: emit_winograd, WINOGRAD_GRADIENT: emit_winograd_gradient}[kernel.function](function, problem)
    elif len(problem.inner) > 1 and problem.columns.b != 1:
        _over_listed_rows(function, problem, [*lines, problem.rows], emit_filter_product)
    elif len(problem.inner) > 1 and problem.rows.a == 1 and problem.terms.a != 1:
        _over_listed_terms(function, problem)
    elif lines and (not are_known(problem.rows.length) or b_elements > _LARGE_B):
        _over_listed_rows(function, problem._replace(batch=stack), [*lines, problem.rows], emit_product)
    elif not are_known(*(axis.length for axis in problem.inner[:-1])):
        _over_listed_terms(function, problem)
    else:
        emit_product(function, problem)


def _bands(function: Function, axes: Sequence[Axis]) -> Iterator[tuple[Index, Index, Pointer]]:
    """Takes the positions on all the axes as one run. Yields a band's first position, their number and their list."""
    listed, total = function.stack(INT64, 2 * MOST_LISTED), functools.reduce(operator.mul, [x.length for x in axes])
    for top, count in open_blocks(function, total, even_size(total, _BAND, _HEIGHTS)):
        _list_rows(function, listed, axes, top, count)
        yield top, count, listed


def _over_listed_rows(
    function: Function, problem: Problem, axes: Sequence[Axis], emit: Callable[[Function, Problem], None]
) -> None:
    for _, count, listed in _bands(function, axes):
        emit(function, problem._replace(rows=problem.rows._replace(length=count), listed=listed))


def _over_listed_terms(function: Function, problem: Problem) -> None:
    """As for the gradient of filters, whose terms are the pixels. In B they must be evenly spaced."""
    for top, count, listed in _bands(function, problem.inner):
        terms = problem.terms._replace(length=count)
        band = problem._replace(inner=(terms,), b=problem.b + top * terms.b, progress=top, listed_terms=listed)
        emit_product(function, band)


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
        length = smaller(count - done, column * -1 + line.length)
        for i in function.range(0, length, lanes):
            for at, start, step in ((listed, in_a, line.a), (listed + MOST_LISTED, in_c, line.c)):
                (at + (done + i)).store(function.vector(range(lanes), INT64) * step + (start + i * step))
        return [done + length < count, done + length]

    function.repeat(list_line, [function.constant(0, INT64)])
