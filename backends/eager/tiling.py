"""Compiles an elementwise or row-wise kernel for one tile, which then serves any number of rows of any length."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.backends.arrays.dtypes import DType, Shape
from tapegrad.backends.arrays.namespace import ONE_LANE_AT_A_TIME
from tapegrad.backends.compiler.cpu.launch import Launch
from tapegrad.backends.compiler.cpu.open_kernels import Load
from tapegrad.backends.compiler.cpu.tiles import Tiled
from tapegrad.backends.compiler.ir.lengths import broadcast_shapes
from tapegrad.backends.compiler.ir.nodes import SOURCES, Node
from tapegrad.backends.compiler.plan import Plan, plan
from tapegrad.backends.eager.describing import Dense, Outline, feeds_of, with_lengths, with_shared_lengths
from tapegrad.backends.eager.kernel_graphs import lowered
from tapegrad.backends.eager.thresholds import MOST_BUILT_IN, repays_compiling

_TILES = (2048, 128, 16, 1)  # elements


def prepare_tiles(kernel: Callable[..., Any], given: Sequence[Any], row_axes: int, load: Load) -> Launch | None:
    given = with_shared_lengths([None if isinstance(x, Outline) and not row_axes else x for x in given])
    arrays = {i: x for i, x in enumerate(given) if isinstance(x, Dense)}
    ndim = max(len(x.shape) for x in arrays.values())
    padded = {i: (1,) * (ndim - len(x.shape)) + x.shape for i, x in arrays.items()}
    try:  # a kernel's rows may differ in length
        shape = broadcast_shapes(*(x[: ndim - row_axes] for x in padded.values()))
    except ValueError:
        return None
    shape += tuple(map(max, zip(*(x[ndim - row_axes :] for x in padded.values()))))
    orders = {x.order for x in arrays.values() if x.stored == shape}
    order = orders.pop() if len(orders) == 1 and not row_axes else tuple(range(len(shape)))
    for i, x in arrays.items():  # from here on, axes are in that order
        lengths = (1,) * (len(shape) - len(x.shape)) + x.stored
        long = [axis + len(shape) - len(x.shape) for axis in x.order if x.stored[axis] > 1]
        if long != [axis for axis in order if lengths[axis] > 1]:
            return None
        arrays[i] = x._replace(stored=tuple([lengths[axis] for axis in order]))
    ordered = tuple([shape[axis] for axis in order])

    # Rows are as many leading axes as every array either has in full or lacks altogether.
    lead = len(shape) - row_axes
    while any(x.stored[:lead] not in (ordered[:lead], (1,) * lead) for x in arrays.values()):
        lead -= 1
    rows, width = math.prod(ordered[:lead]), math.prod(ordered[lead:])
    if not lead or not (lead == ndim - row_axes < ndim or repays_compiling(rows, width)):
        return None
    height = _height(rows, width)
    outer = (1,) * (lead - 1) if row_axes else ()  # a row-wise kernel is told its axes by number

    def of_tile(x: Any) -> Any:
        return with_lengths(x, lambda axis, n: int(n) if axis > len(outer) and n <= MOST_BUILT_IN else n)

    tile = list(given)
    for i, x in enumerate(given):
        if isinstance(x, Outline):
            tile[i] = of_tile(x._replace(shape=(*outer, height, *x.shape[lead:]))) if x.ndim == ndim else None
    pitches = dict.fromkeys(feeds_of(given), 0)
    for i, x in arrays.items():
        moves = x.stored[:lead] == ordered[:lead]
        stored = (*outer, height if moves else 1, *x.stored[lead:])
        if x.shape:
            row = (*ordered[lead : ndim - row_axes], *padded[i][ndim - row_axes :])
            tile[i] = of_tile(Dense((*outer, height, *row), x.dtype, tuple(range(len(stored))), stored))
        pitches[i] = math.prod(tile[i].stored[len(outer) + 1 :]) * (moves and bool(x.shape))
    if (planned := _plan_tile(kernel, tile, height, len(outer))) is None:
        return None
    tile_plan, tails, is_tuple = planned
    code = Tiled(tile_plan, rows, height, [*pitches.values(), *(math.prod(tail) for tail, _ in tails)], load)
    results = []
    for tail, dtype in tails:
        whole = shape if not row_axes else (*shape[:lead], *tail)
        results.append((whole, dtype, order if not row_axes else tuple(range(len(whole)))))
    return Launch(code.stages, code.work, code.keeps, list(pitches), results, is_tuple, code.arena_bytes)


def _height(rows: int, width: int) -> int:
    """The rows in a tile. Without any row to speak of, it is one of a few numbers, whose loops need no masks."""
    if width == 1:
        return next(size for size in _TILES if size <= rows)
    if width > _TILES[0] // 2 or rows == 1:
        return 1
    tiles = -(-rows // (_TILES[0] // width))
    return -(-rows // tiles)


def _is_left_to_numpy(node: Node) -> bool:
    if node.op == "divide" and node.dtype.kind != "f":  # NumPy multiplies in place of dividing by one number
        return not any(node.inputs[1].strides)
    return node.op in ("host", "extern", "check") or (node.op in ONE_LANE_AT_A_TIME and node.size > 1)


def _plan_tile(
    kernel: Callable[..., Any], given: Sequence[Any], height: int, axis: int
) -> tuple[Plan, list[tuple[Shape, DType]], bool] | None:
    """The plan, the shape of a row and the dtype of each result, and whether they are a tuple. Rows are on `axis`."""
    if (traced := lowered(kernel, given)) is None:
        return None
    graph, is_tuple = traced
    results = [output.view for output in graph.outputs]
    nodes = [node for node in graph.nodes() if node.op not in SOURCES]
    if not nodes or any(x.shape[axis : axis + 1] != (height,) for x in results) or any(map(_is_left_to_numpy, nodes)):
        return None
    planned = plan(graph)
    if any(kernel.kind != "loop" for kernel in planned.kernels):
        return None
    return planned, [(x.shape[axis + 1 :], x.dtype) for x in results], is_tuple
