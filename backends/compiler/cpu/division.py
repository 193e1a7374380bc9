"""Divides one kernel among threads: what it costs, which axis to cut, and where.

Every answer depends on shapes, strides, dtypes and the number of threads alone, so that runs repeat.
"""

from __future__ import annotations

import itertools
import math

from tapegrad.backends.arrays.namespace import ONE_LANE_AT_A_TIME
from tapegrad.backends.compiler.cpu.loops import choose_vectors, meeting_writes
from tapegrad.backends.compiler.cpu.maths import FUNCTIONS
from tapegrad.backends.compiler.cpu.matmul.window_axes import uncut_axes
from tapegrad.backends.compiler.cpu.sizes import round_up
from tapegrad.backends.compiler.cpu.target import Target
from tapegrad.backends.compiler.cpu.transposed_copies import runs_of
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel, Step, merge_kernel, reductions

# Roughly how many cycles an op takes for one vector. They decide only what is worth a thread.
_USUAL_CYCLES = 0.7
_CYCLES = {
    **dict.fromkeys(FUNCTIONS, 12.0),
    "divide": 4.0,
    "sqrt": 5.0,
    **dict.fromkeys(ONE_LANE_AT_A_TIME, 400.0),
    "constant": 0.0,
}

_LARGE_B = 65_536  # elements. Below this, it is better for a thread to keep the rows that it had in the kernel before.


def cycles(kernel: Kernel, target: Target) -> float:
    """A rough estimate of the time that one thread would take."""
    if kernel.kind == "matmul":
        buffer, lengths = kernel.accesses[0].buffer, list(kernel.shape)
        columns = lengths.pop(kernel.reduced[0] - 1)
        assert buffer is not None
        # A processor starts about two multiply-adds of vectors in a cycle.
        return math.prod(lengths) * -(-columns // target.lanes(buffer.dtype)) // 2
    if kernel.kind == "extern":
        return kernel.points * kernel.function.cycles
    if kernel.runs_alone:
        return 0
    lanes = min(choose_vectors(kernel, target)[1], target.vector_bytes // 4)
    return kernel.points / lanes * sum(_CYCLES.get(step.op, _USUAL_CYCLES) for step in kernel.steps)


def shares(length: int, threads: int, unit: int = 1) -> list[tuple[int, int]]:
    """The start and stop of each thread's part of `range(length)`, cut as evenly as multiples of `unit` allow.

    No part is empty, so there may be fewer parts than threads.
    """
    units = -(-length // unit)
    count = min(threads, units)
    return list(itertools.pairwise([*(units * i // count * unit for i in range(count)), length]))


def divide(kernel: Kernel, axis: int, threads: int, unit: int) -> list[Kernel]:
    """A part of the kernel for each of the `shares` of one axis."""
    return [kernel.part(axis, start, stop) for start, stop in shares(kernel.shape[axis], threads, unit)]


def is_columns(kernel: Kernel, axis: int) -> bool:
    """Whether the axis runs along the rows of a result that has several, so that a cut may split a cache line."""
    return axis > 0 and axis + 1 == (kernel.reduced[0] if kernel.kind == "matmul" else len(kernel.shape))


def best_kept_axis(kernel: Kernel, threads: int, column_unit: int = 1, large_b: int = _LARGE_B) -> int | None:
    """The best axis to cut among those along which threads would write different elements, if there is one.

    Columns are counted in groups of `column_unit`. A wide product is cut between its columns if its B has more than
    `large_b` elements, so that each thread reads only its own part of B.
    """
    shape = kernel.shape
    if kernel.kind == "matmul" and not any(kernel.accesses[1].strides[: (axis := kernel.reduced[0] - 1)]):
        is_wide = shape[axis] > math.prod(shape[:axis]) and math.prod(shape[axis:]) > large_b
        if is_wide and (len(shape) == 3 or kernel.accesses[1].strides[axis] != 1):
            return axis
    if kernel.kind == "matmul" and kernel.reduced == (3,) and not kernel.accesses[0].strides[0]:
        # Several B that meet the same A, as packed panels do, are like the columns of one.
        rows, columns = shape[1], shape[0] * shape[2]
        if rows >= threads and (columns <= rows or columns * shape[3] <= large_b):
            return 1

    def is_uneven(axis: int) -> bool:
        pieces = -(-shape[axis] // column_unit) if is_columns(kernel, axis) else shape[axis]
        return pieces < 4 * threads and pieces % threads > 0

    uncut = [*kernel.reduced, *uncut_axes(kernel), *(axis for run in runs_of(kernel) or () for axis in run[:-1])]
    kept = [i for i, length in enumerate(shape) if i not in uncut and length > 1 and not meeting_writes(kernel, i)]
    # Outer axes are best, unless they are so short that one thread would get much more than another.
    return next(itertools.chain(itertools.filterfalse(is_uneven, kept), kept), None)


def axes_to_divide(kernel: Kernel, threads: int) -> list[int]:
    """The axes that are worth cutting, best first.

    A reduced one needs `redirect_to_partial_results`, and one with `meeting_writes` needs `redirect_to_own_totals`.
    """
    kept = best_kept_axis(kernel, threads)
    axes = [] if kept is None else [kept]
    if kernel.shape and meeting_writes(kernel, 0):
        return [0, *axes] if _repays_own_totals(kernel, threads) else axes
    return [kernel.reduced[0], *axes] if kernel.reduced and _repays_partial_results(kernel, threads) else axes


def _totals(kernel: Kernel) -> list[Buffer]:
    """The arrays that several positions along the first axis add to."""
    buffers = (kernel.accesses[step.detail].buffer for step in meeting_writes(kernel, 0))
    return list(dict.fromkeys(filter(None, buffers)))


def _repays_own_totals(kernel: Kernel, threads: int) -> bool:
    """Whether to cut the first axis, although each thread then needs arrays of its own to add to."""
    are_sums = all(step.op == "add_to" for step in meeting_writes(kernel, 0))
    largest = max(x.size for x in _totals(kernel))
    return are_sums and kernel.shape[0] >= 8 * threads and kernel.points >= 8 * threads * largest


def _repays_partial_results(kernel: Kernel, threads: int) -> bool:
    """Whether to cut the first reduced axis, although each thread then needs a result of its own."""
    shape, axis = kernel.shape, kernel.reduced[0]
    if kernel.kind != "matmul":
        # A matrix times a vector would be cut through each of its rows, and its threads would read memory in scraps.
        cuts_rows = any(x.strides[axis] == 1 and any(x.strides[1:]) for x in kernel.accesses if not x.writes)
        is_tall = kernel.points >= 8 * threads * shape[axis]
        return axis == 0 and shape[axis] >= 8 * threads and not (cuts_rows and is_tall)
    # A weight's gradient is a sum over examples. If the operands are larger than that gradient, it is cheaper for
    # each thread to sum the examples that are already in its cache.
    rows, columns, terms = math.prod(shape[: axis - 1]), shape[axis - 1], math.prod(shape[axis:])
    strides = kernel.accesses[0].strides
    is_over_examples = abs(strides[axis]) == max(map(abs, strides)) or terms >= 8 * threads * rows
    return is_over_examples and shape[axis] >= threads and terms * (rows + columns) >= 2 * threads * rows * columns


def redirect_to_partial_results(kernel: Kernel, parts: list[Kernel]) -> tuple[Kernel, ...]:
    """Makes each part of a reduced axis write results of its own. Returns the kernels that combine them."""
    merges = []
    for place, op in reductions(kernel).items():
        result = kernel.accesses[place].buffer
        assert result is not None
        apart = round_up(result.size, 16)  # so that no two threads share a cache line
        partial = Buffer(apart * len(parts), result.dtype)
        for i, part in enumerate(parts):
            part.accesses[place] = part.accesses[place]._replace(buffer=partial, offset=i * apart)
        merges.append(merge_kernel(op, partial, len(parts), result))
    return tuple(merges)


def redirect_to_own_totals(kernel: Kernel, parts: list[Kernel]) -> tuple[list[tuple[int, Kernel]], tuple[Kernel, ...]]:
    """Makes each part of the first axis but the first add to arrays of its own.

    Returns the kernels that clear those, each with its thread, and the kernels that add them to the real ones.
    """
    clears, merges = [], []
    for total in _totals(kernel):
        apart, dtype = round_up(total.size, 16), total.dtype
        own = Buffer(apart * (len(parts) - 1), dtype)
        for thread, part in enumerate(parts[1:], 1):
            start = (thread - 1) * apart
            part.accesses = [
                x._replace(buffer=own, offset=x.offset + start) if x.buffer is total and x.writes else x
                for x in part.accesses
            ]
            steps = Step("constant", dtype, (), 0), Step("set", dtype, (0,), 0)
            clears.append((thread, Kernel("loop", (total.size,), (), [Access(own, start, (1,), writes=True)], steps)))
        accesses = [Access(own, 0, (apart, 1)), Access(total, 0, (0, 1), writes=True)]
        steps = Step("load", dtype, (), 0), Step("add_to", dtype, (0,), 1)
        merges.append(Kernel("loop", (len(parts) - 1, total.size), (), accesses, steps))
    return clears, tuple(merges)
