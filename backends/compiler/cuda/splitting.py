"""Splits loops whose own shape would leave the GPU idle or waste its memory's bandwidth."""

from __future__ import annotations

import math
from dataclasses import replace

from tapegrad.backends.arrays.dtypes import UINT64
from tapegrad.backends.compiler.cuda import launches
from tapegrad.backends.compiler.cuda.teams import (
    LAUNCH_TRIPS,
    SECTOR,
    TERMS_AT_ONCE,
    WARP,
    reduces_along_memory,
    results,
    terms,
)
from tapegrad.backends.compiler.ir.kernels import Buffer, Kernel, Step, merge_kernel, reductions
from tapegrad.backends.compiler.ir.nodes import UPDATES

LONG_REDUCTION = 2 * LAUNCH_TRIPS  # trips: with more, blocks share the work of one result
LARGE_TRANSPOSE = 1 << 16  # points: a smaller one is in the cache, and may share a launch with its neighbours

Waves = list[list[Kernel]]
"""Kernels that stand for one. Each wave needs the one before."""


def for_many_blocks(kernel: Kernel) -> Waves:
    """Only shapes decide, and totals are merged in a fixed order, so that every run rounds in the same way."""
    if len(waves := in_order_of_writes(kernel)) > 1:
        return waves
    if kernel.reduced:
        cut = launches.cut_alone(kernel)
        is_long = cut.trips(kernel) > LONG_REDUCTION and 2 * cut.blocks <= launches.MOST_BLOCKS
        return _in_two_stages(kernel) if is_long else [[kernel]]
    if kernel.points >= LARGE_TRANSPOSE and (axis := _transposed_axis(kernel)) is not None:
        return [_in_tiles(kernel, axis)]
    return [[kernel]]


def in_order_of_writes(kernel: Kernel) -> Waves:
    """Where an index repeats, writers first bid for the element with their position, and the highest writes."""
    scatter = next((x for x in kernel.steps if x.op == "set" and kernel.accesses[x.detail].scattered), None)
    if scatter is None or not _may_repeat(kernel, scatter):
        return [[kernel]]
    target = kernel.accesses[scatter.detail]
    assert target.buffer is not None
    bids = Buffer(target.buffer.size, UINT64)
    accesses, place = [*kernel.accesses, target._replace(buffer=bids)], len(kernel.accesses)
    values = tuple(step for step in kernel.steps if step.op not in UPDATES)
    zero = (Step("constant", UINT64, (), 0), Step("set", UINT64, (len(values), scatter.operands[1]), place))
    bid = Step("bid", UINT64, scatter.operands, place)
    award = scatter._replace(op="set_if_highest", detail=(scatter.detail, place))
    others = tuple(step for step in kernel.steps if step.op in UPDATES and step is not scatter)
    return [[replace(kernel, accesses=accesses, steps=(*values, *last))] for last in (zero, [bid], [*others, award])]


def _may_repeat(kernel: Kernel, scatter: Step) -> bool:
    """It cannot if the index is one number, as in `x[i] = row`."""
    index = kernel.steps[scatter.operands[1]]
    is_one_number = index.op == "load" and not index.operands and not any(kernel.accesses[index.detail].strides)
    return kernel.points > 1 and not is_one_number


def _with_outer_axis(kernel: Kernel, axis: int, size: int, place: int) -> Kernel:
    """Cuts an axis into whole parts of `size`, which a new axis counts. That goes before the one now at `place`."""
    inner, count = kernel.part(axis, 0, size), kernel.shape[axis] // size
    accesses = [
        x._replace(strides=(*x.strides[:place], size * x.strides[axis], *x.strides[place:])) for x in inner.accesses
    ]
    reduced = tuple([i + (i >= place) for i in kernel.reduced])
    return kernel.changed((*inner.shape[:place], count, *inner.shape[place:]), reduced, accesses)


# Reductions


def _in_two_stages(kernel: Kernel) -> Waves:
    """Cuts the longest reduced axis into parts, which become a new first axis, and merges their results."""
    axis = max(kernel.reduced, key=kernel.shape.__getitem__)
    length = kernel.shape[axis]
    size = _part_size(kernel, length)
    count, rest = divmod(length, size)
    main, tail = _with_outer_axis(kernel, axis, size, 0), kernel.part(axis, count * size, length)
    merges = []
    for place, op in reductions(kernel).items():
        access = kernel.accesses[place]
        assert access.buffer is not None
        partial = Buffer(results(kernel) * (count + bool(rest)), access.buffer.dtype)
        main.accesses[place] = access._replace(buffer=partial, offset=0, strides=(results(kernel), *access.strides))
        tail.accesses[place] = access._replace(buffer=partial, offset=count * results(kernel))
        merge = merge_kernel(op, partial, count + bool(rest), Buffer(results(kernel), partial.dtype))
        merge.accesses[1] = access._replace(strides=(1, 0))
        merges.append(merge.coalesced())
    return [[main.coalesced(), tail.coalesced()] if rest else [main.coalesced()], merges]


def _part_size(kernel: Kernel, length: int) -> int:
    """About two trips for each thread, unless that takes more blocks than can run. A size with no rest is best."""
    blocks = min(launches.MOST_BLOCKS, kernel.points // (2 * TERMS_AT_ONCE * launches.THREADS))
    side_by_side = 1 if reduces_along_memory(kernel) else min(results(kernel), WARP)
    size = -(-length // max(2, min(blocks * side_by_side // results(kernel), math.isqrt(16 * terms(kernel)))))
    return next((x for x in range(size, min(2 * size, size + 256, length)) if length % x == 0), size)


# Transposes


def _transposed_axis(kernel: Kernel) -> int | None:
    """The axis along which an operand lies in memory, if it jumps from sector to sector along the last."""
    if len(kernel.shape) < 2 or kernel.shape[-1] < SECTOR or any(x.scattered for x in kernel.accesses):
        return None
    jumping = (x.strides for x in kernel.accesses if x.buffer and abs(x.strides[-1]) >= SECTOR)
    axes = (axis for strides in jumping for axis, stride in enumerate(strides) if abs(stride) == 1)
    return next((axis for axis in axes if kernel.shape[axis] >= SECTOR), None)


def _in_tiles(kernel: Kernel, axis: int) -> list[Kernel]:
    """A block takes a tile at a time, so it uses all of each sector that it touches. Edges have their own loops."""
    *others, last = [i for i in range(len(kernel.shape)) if i != axis]
    kernel, axis = launches.permuted(kernel, [*others, axis, last]), last - 1
    rows, columns = kernel.shape[-2:]
    height = WARP if rows >= 4 * WARP or rows % WARP == 0 else SECTOR
    tiles = _with_outer_axis(_with_outer_axis(kernel, axis, height, axis), last + 1, SECTOR, last)
    bottom, right = rows - rows % height, columns - columns % SECTOR
    edges = [kernel.part(axis, bottom, rows), kernel.part(axis, 0, bottom).part(last, right, columns)]
    return [x.coalesced() for x in (tiles, *edges) if x.points]
