"""Writes a 3 x 3 convolution by Winograd's algorithm F(2 x 2, 3 x 3), which takes 16 multiplications for 36.

In one dimension, four pixels d and three taps g give two results. Make four mixtures of the pixels and four of the
taps, multiply them in pairs, and the two results are mixtures of those products. In two dimensions the same is done
along rows and then along columns, so a *patch* of 4 x 4 pixels gives 2 x 2 results. Summed over the channels, the 16
multiplications become 16 matrix products. The gradient of the filters runs the last and the second step backwards.

Each result depends only on the pixels in its own window, which is not so for the algorithms with larger patches.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tapegrad.backends.compiler.cpu.llvm_text import Function, Index, Pointer, Value
from tapegrad.backends.compiler.cpu.matmul.blocking import each_position, emit_product
from tapegrad.backends.compiler.cpu.matmul.fetching import Runs, fetch_share, runs_in_b
from tapegrad.backends.compiler.cpu.matmul.filters import copy_filters
from tapegrad.backends.compiler.cpu.matmul.problem import Axis, Problem
from tapegrad.backends.compiler.cpu.sizes import blocks, known_or, open_blocks, smaller, when
from tapegrad.backends.compiler.cpu.subroutines import call_shared

_COLUMNS = 64  # of a block of filters
_PATCHES, _PATCHES_SUMMED = 24, 32  # that are mixed before they are multiplied
_GAP = 16  # elements between two of the 16 matrices, so that they fall in different sets of the cache

Mixer = Callable[..., list[Value]]


def _mix_pixels(d0: Value, d1: Value, d2: Value, d3: Value) -> list[Value]:
    return [d0 - d2, d1 + d2, d2 - d1, d1 - d3]


def _mix_taps(g0: Value, g1: Value, g2: Value) -> list[Value]:
    ends = g0 + g2
    return [g0, (ends + g1) * 0.5, (ends - g1) * 0.5, g2]


def _mix_products(m0: Value, m1: Value, m2: Value, m3: Value) -> list[Value]:
    return [m0 + m1 + m2, m1 - m2 - m3]


def _mix_products_backwards(y0: Value, y1: Value) -> list[Value]:
    return [y0, y0 + y1, y0 - y1, -y1]


def _mix_taps_backwards(u0: Value, u1: Value, u2: Value, u3: Value) -> list[Value]:
    mean = (u1 + u2) * 0.5
    return [u0 + mean, (u1 - u2) * 0.5, mean + u3]


def _both_ways(mix: Mixer, square: Sequence[Value]) -> list[Value]:
    """Mixes along the rows and then along the columns of a square, which is listed row by row."""
    side = math.isqrt(len(square))
    rows = [mix(*square[i : i + side]) for i in range(0, len(square), side)]
    return [x for row in zip(*(mix(*column) for column in zip(*rows))) for x in row]


class _Matrices(NamedTuple):
    """The 16 matrices of one kind of mixture, on the stack."""

    first: Pointer
    rows: int
    columns: int

    @classmethod
    def on_stack(cls, function: Function, like: Pointer, rows: int, columns: int) -> _Matrices:
        return cls(function.stack(like.dtype, 16 * (rows * columns + _GAP)), rows, columns)

    @property
    def apart(self) -> int:
        return self.rows * self.columns + _GAP

    def cells(self, row: Index, column: Index) -> list[Pointer]:
        start = self.first + row * self.columns + column
        return [start + i * self.apart for i in range(16)]


class _Patch(NamedTuple):
    """At the end of an odd side, a patch has one result and not two. Then `more` is 0 for that side."""

    problem: Problem
    more: list[Value]


def _each_patch(
    function: Function, problem: Problem, axes: Sequence[Axis], first: Index, count: Index
) -> Iterator[tuple[Index, _Patch]]:
    """Writes a loop over some of the patches. The last two `axes` are the lines and the pixels of a line."""
    for i in function.range(0, count):
        (rest,), moved, more = function.match(i + first), problem, list[Value]()
        for place, (axis, length) in reversed(list(enumerate(zip(axes, _patch_counts(axes))))):
            position, rest = (rest % length, rest / length) if place else (rest, rest)
            if len(more) < 2:
                position = position * 2
                more.insert(0, smaller(position * -1 + axis.length - 1, 1))  # type: ignore[arg-type]
            moved = moved.moved(axis, position)
        yield i, _Patch(moved, more)


def _patch_counts(axes: Sequence[Axis]) -> list[Index]:
    return [*(axis.length for axis in axes[:-2]), *((axis.length + 1) >> 1 for axis in axes[-2:])]


def _groups(function: Function, axes: Sequence[Axis], size: int) -> Iterator[tuple[Index, Index]]:
    return open_blocks(function, functools.reduce(operator.mul, _patch_counts(axes)), size)


def _store_pixels(function: Function, patch: _Patch, axes: Sequence[Axis], into: _Matrices, row: Index) -> None:
    """Past the end of an odd side, the last pixel stands in for one that no result needs."""
    down, across = ([0, axis.a, axis.a * 2, (more + 2) * axis.a] for axis, more in zip(axes[-2:], patch.more))
    pixels, lanes = [patch.problem.a + y + x for y in down for x in across], function.target.lanes(into.first.dtype)
    for channel in function.range(0, into.columns, lanes):
        mixed = _both_ways(_mix_pixels, [(pixel + channel).load(lanes) for pixel in pixels])
        for cell, value in zip(into.cells(row, channel), mixed):
            cell.store(value)


def _each_product(
    function: Function, pixels: _Matrices, b: _Matrices, c: _Matrices, rows: Axis, terms: Axis
) -> Iterator[tuple[Index, Problem]]:
    for i in function.range(0, 16):
        pointers = (x.first + i * x.apart for x in (pixels, b, c))
        yield i, Problem.of([rows, Axis(c.columns, 0, 1, 1), terms], 1, list(pointers))


def _opened(function: Function, block: Problem, axes: Sequence[Axis]) -> tuple[Problem, tuple[Axis, ...]]:
    """The block's pointers and these axes, with no number built in, so that all convolutions can share code."""
    unused = Axis(1, 0, 0, 0)
    bare = Problem((), unused, unused, (), block.a, block.b, block.c, progress=function.match(block.progress)[0])
    return bare, tuple([Axis(*function.match(x.length, x.a, x.b, x.c)) for x in axes])


def emit_winograd(function: Function, problem: Problem) -> None:
    """The inner axes are (blocks of channels, 3, 3, channels of a block), and the columns fill whole vectors."""
    axes, (groups, *inner) = [*problem.batch, problem.rows], problem.inner
    channels, most = known_or(inner[-1].length, 0), min(_COLUMNS, known_or(problem.columns.length, 0))
    room = _Matrices.on_stack(function, problem.c, max(_PATCHES, -(-9 * channels // 16)), most).first
    for left, count in blocks(function, problem.columns.length, most):
        for block in each_position(function, problem.some_columns(left, count), [groups]):
            copy_filters(function, block._replace(inner=tuple(inner)), room, width := known_or(count, 0))
            first, *numbers = runs_in_b(block.moved(groups, 1)._replace(inner=tuple(inner)))
            following = Runs(first, *function.match(*numbers))
            call_shared(function, _convolve, *_opened(function, block, axes), following, room, channels, width)


def _convolve(
    function: Function, block: Problem, axes: Sequence[Axis], following: Runs, room: Pointer, channels: int, width: int
) -> None:
    """The `room` holds a block of filters as (3, 3, channels, width), and is then used for the products."""
    lanes, products = function.target.lanes(room.dtype), _Matrices(room, _PATCHES, width)
    pixels = _Matrices.on_stack(function, room, _PATCHES, channels)
    taps = _Matrices.on_stack(function, room, channels, width)
    for i in function.range(0, channels * width, lanes):
        window = [(room + i + tap * channels * width).load(lanes) for tap in range(9)]
        for cell, value in zip(taps.cells(0, i), _both_ways(_mix_taps, window)):
            cell.store(value)
    for first, patches in _groups(function, axes, _PATCHES):
        for row, patch in _each_patch(function, block, axes, first, patches):
            _store_pixels(function, patch, axes, pixels, row)
        rows, terms = Axis(patches, channels, 0, width), Axis(channels, 1, width, 0)
        for i, product in _each_product(function, pixels, taps, products, rows, terms):
            when(first < 1, functools.partial(fetch_share, function, following, i, 1, 16))
            emit_product(function, product)
        for row, patch in _each_patch(function, block, axes, first, patches):
            _add_results(function, patch, axes, products, row)


def _add_results(function: Function, patch: _Patch, axes: Sequence[Axis], products: _Matrices, row: Index) -> None:
    """A result past the end of an odd side goes to the place of the real one, which is then written over it."""
    down, across = (list[Index]((0, more * axis.c)) for axis, more in zip(axes[-2:], patch.more))
    results, lanes = (
        [patch.problem.c + y + x for y in down for x in across],
        function.target.lanes(products.first.dtype),
    )
    for column in function.range(0, products.columns, lanes):
        mixed = _both_ways(_mix_products, [cell.load(lanes) for cell in products.cells(row, column)])

        def with_earlier(mixed: list[Value] = mixed, column: Index = column) -> list[Value]:
            return [value + (result + column).load(lanes) for result, value in zip(results, mixed)]

        for result, value in reversed(list(zip(results, when(patch.problem.progress > 0, with_earlier, mixed)))):
            (result + column).store(value)


def emit_winograd_gradient(function: Function, problem: Problem) -> None:
    """For the filters. The rows are (blocks of channels, 3, 3, channels of a block), and the terms are pixels."""
    (groups, *window), channels = problem.batch, known_or(problem.rows.length, 0)
    steps = tuple(function.match(*(axis.c for axis in (*window, problem.rows))))
    for left, count in blocks(function, problem.columns.length, _COLUMNS):
        for block in each_position(function, problem.some_columns(left, count), [groups]):
            call_shared(function, _sum_patches, *_opened(function, block, problem.inner), steps, channels, count)


def _sum_patches(
    function: Function, block: Problem, axes: Sequence[Axis], steps: Sequence[Value], channels: int, width: int
) -> None:
    """The `steps` are those of C: down the window, across it, and from one channel to the next."""
    lanes, (down, across, onward) = function.target.lanes(block.c.dtype), steps
    pixels, shares = (_Matrices.on_stack(function, block.c, _PATCHES_SUMMED, n) for n in (channels, width))
    totals = _Matrices.on_stack(function, block.c, channels, width)
    for first, patches in _groups(function, axes, _PATCHES_SUMMED):
        for row, patch in _each_patch(function, block, axes, first, patches):
            _store_pixels(function, patch, axes, pixels, row)
            _store_shares(function, patch, axes, shares, row)
        rows, terms = Axis(channels, 1, 0, width), Axis(patches, channels, width, 0)
        for _, product in _each_product(function, pixels, shares, totals, rows, terms):
            emit_product(function, product._replace(progress=first))
    for channel in function.range(0, channels):
        taps = [block.c + (onward * channel + down * y + across * x) for y in range(3) for x in range(3)]
        for column in function.range(0, width, lanes):
            mixed = _both_ways(_mix_taps_backwards, [x.load(lanes) for x in totals.cells(channel, column)])
            for tap, value in zip(taps, mixed):
                (tap + column).store(value)


def _store_shares(function: Function, patch: _Patch, axes: Sequence[Axis], into: _Matrices, row: Index) -> None:
    """Mixes the gradients of a patch's results. One past the end of an odd side counts as 0."""
    down, across = (list[Index]((0, more * axis.b)) for axis, more in zip(axes[-2:], patch.more))
    results, lanes = [patch.problem.b + y + x for y in down for x in across], function.target.lanes(into.first.dtype)
    has_line, has_pixel = (more > 0 for more in patch.more)
    for column in function.range(0, into.columns, lanes):
        first, *others = ((result + column).load(lanes) for result in results)
        real = [flag.select(x, 0.0) for flag, x in zip((has_pixel, has_line, has_line & has_pixel), others)]
        for cell, value in zip(into.cells(row, column), _both_ways(_mix_products_backwards, [first, *real])):
            cell.store(value)
