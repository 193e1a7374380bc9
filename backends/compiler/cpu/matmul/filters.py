"""Writes a convolution's product that reads its filters where they lie, as (outputs, inputs, *window).

A copy of all the filters in the product's order would go out to memory and come back. Here the last few inner axes make
a block, which is transposed to the stack just before its use.
"""

from __future__ import annotations

import math

from tapegrad.backends.compiler.cpu.llvm_text import INT64, Function, Pointer
from tapegrad.backends.compiler.cpu.loops import emit_loop
from tapegrad.backends.compiler.cpu.matmul.blocking import each_position
from tapegrad.backends.compiler.cpu.matmul.fetching import fetch_b
from tapegrad.backends.compiler.cpu.matmul.problem import Problem
from tapegrad.backends.compiler.cpu.matmul.register_tile import emit_tile, most_rows, tile_width
from tapegrad.backends.compiler.cpu.sizes import blocks, even_size, known_or
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, copy_kernel
from tapegrad.backends.compiler.ir.nodes import strides_for


def copy_filters(function: Function, block: Problem, room: Pointer, width: int) -> None:
    """Copies B to rows that are `width` apart. Its axes and their strides must be known."""
    axes, buffer = (*block.inner, block.columns), Buffer(0, room.dtype)
    shape = tuple([known_or(axis.length, 0) for axis in axes])
    source = Access(buffer, 0, tuple([known_or(axis.b, 0) for axis in axes]))
    emit_loop(
        function, copy_kernel(shape, source, Access(buffer, 0, strides_for((*shape[:-1], width)))), [block.b, room]
    )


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
                fetch_b(function, block.moved(groups, 1), top, height, problem.rows.length)
                emit_tile(function, panel.some_rows(top, row_count), height, width, width)
