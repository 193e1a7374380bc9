"""Writes a convolution's product that reads its filters where they lie, as (outputs, inputs, *window).

A copy of all the filters in the product's order would go out to memory and come back. Here the last few inner axes make
a block, which is transposed to the stack just before its use.
"""

from __future__ import annotations

import math

from tapegrad.backends.compiler.cpu.llvm_text import INT64, Function, Index, Pointer
from tapegrad.backends.compiler.cpu.loops import emit_loop
from tapegrad.backends.compiler.cpu.matmul.blocking import each_position
from tapegrad.backends.compiler.cpu.matmul.problem import Problem
from tapegrad.backends.compiler.cpu.matmul.register_tile import emit_tile, most_rows, tile_width
from tapegrad.backends.compiler.cpu.sizes import blocks, even_size, known_or, when
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, copy_kernel
from tapegrad.backends.compiler.ir.nodes import span, strides_for

_LINE_BYTES, _FETCHING_TILES = 64, 8


def copy_filters(function: Function, block: Problem, room: Pointer, width: int) -> None:
    """Copies B to rows that are `width` apart. Its axes and their strides must be known."""
    axes, buffer = (*block.inner, block.columns), Buffer(0, room.dtype)
    shape = tuple([known_or(axis.length, 0) for axis in axes])
    source = Access(buffer, 0, tuple([known_or(axis.b, 0) for axis in axes]))
    emit_loop(
        function, copy_kernel(shape, source, Access(buffer, 0, strides_for((*shape[:-1], width)))), [block.b, room]
    )


def fetch_filters(function: Function, block: Problem, share: Index, shares: int) -> None:
    """Asks for one of several shares of B to be brought from memory, while other work goes on."""
    *near, far = sorted((*block.inner, block.columns), key=lambda axis: abs(known_or(axis.b, 0)))
    low, high = span(tuple([known_or(x.length, 0) for x in near]), tuple([known_or(x.b, 0) for x in near]), 0)
    count, step = -(-known_or(far.length, 0) // shares), _LINE_BYTES // block.b.dtype.itemsize

    def fetch() -> None:
        for i in function.range(0, count):
            start = block.b + (share * count + i) * far.b
            for place in function.range(low, high + step - 1, step):
                (start + place).prefetch()

    when(share < shares, fetch)


def emit_filter_product(function: Function, problem: Problem) -> None:
    """The first inner axis counts the blocks. The columns and the inner axes must be known."""
    target, dtype, (groups, *inner) = function.target, problem.c.dtype, problem.inner
    width = tile_width(target, dtype, problem.columns.length)
    height = even_size(problem.rows.length, most_rows(target, width // target.lanes(dtype), problem.rows))
    lengths = [known_or(axis.length, 0) for axis in inner]
    room, steps = function.stack(dtype, math.prod(lengths) * width), strides_for((*lengths, width))
    packed = tuple([axis._replace(b=step) for axis, step in zip(inner, steps)])

    problem = problem._replace(batch=(), inner=tuple(inner), progress=function.constant(0, INT64))
    for left, count in blocks(function, problem.columns.length, width):
        for block in each_position(function, problem.some_columns(left, count), [groups]):
            copy_filters(function, block, room, width)
            panel = block._replace(b=room, columns=block.columns._replace(b=1), inner=packed)
            for top, row_count in blocks(function, problem.rows.length, height):
                fetch_filters(function, block.moved(groups, 1), top / height, _FETCHING_TILES)
                emit_tile(function, panel.some_rows(top, row_count), height, width, width)
