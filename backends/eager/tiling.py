"""Compiles an elementwise or row-wise kernel for one tile of rows, which then serves any number of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import DType, Shape
from tapegrad.backends.arrays.namespace import ONE_LANE_AT_A_TIME
from tapegrad.backends.compiler.ir.nodes import SOURCES, Node
from tapegrad.backends.eager.cache import compiled
from tapegrad.backends.eager.describing import Call, Dense, Outline, Setting, feeds_of
from tapegrad.backends.eager.kernel_graphs import lowered
from tapegrad.backends.eager.thresholds import repays_compiling

_TILES = (2048, 128, 16, 1)  # elements


def prepare_tiles(kernel: Callable[..., Any], given: Sequence[Any], row_axes: int) -> Call | None:
    from tapegrad.backends.compiler.cpu.calling import caller

    arrays = {i: x for i, x in enumerate(given) if isinstance(x, Dense)}
    ndim = max(len(x.shape) for x in arrays.values())
    padded = {i: (1,) * (ndim - len(x.shape)) + x.shape for i, x in arrays.items()}
    try:  # a kernel's rows may differ in length
        shape = np.broadcast_shapes(*(x[: ndim - row_axes] for x in padded.values()))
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
    height = next(count for size in _TILES if (count := max(1, size // width)) <= rows)
    tile = [None if isinstance(x, Setting) and isinstance(x.value, Outline) else x for x in given]
    outer = (1,) * (lead - 1) if row_axes else ()  # a row-wise kernel is told its axes by number
    pitches = dict.fromkeys(feeds_of(given), 0)
    for i, x in arrays.items():
        moves = x.stored[:lead] == ordered[:lead]
        stored = (*outer, height if moves else 1, *x.stored[lead:])
        if x.shape:
            row = (*ordered[lead : ndim - row_axes], *padded[i][ndim - row_axes :])
            tile[i] = Dense((*outer, height, *row), x.dtype, tuple(range(len(stored))), stored)
        pitches[i] = math.prod(x.stored[lead:]) * (moves and bool(x.shape))
    code = compiled(_compile_tile, kernel, tuple(tile), height, tuple(pitches.values()), len(outer))
    if code is None:
        return None
    tiled, tails, is_tuple = code
    (run, room), results = tiled.for_rows(rows), []
    for tail, dtype in tails:
        whole = shape if not row_axes else (*shape[:lead], *tail)
        results.append((whole, dtype, order if not row_axes else tuple(range(len(whole)))))
    return caller(run, list(pitches), results, is_tuple, room)


def _is_left_to_numpy(node: Node) -> bool:
    if node.op == "divide" and node.dtype.kind != "f":  # NumPy multiplies in place of dividing by one number
        return not any(node.inputs[1].strides)
    return node.op in ("host", "extern", "check") or (node.op in ONE_LANE_AT_A_TIME and node.size > 1)


def _compile_tile(
    kernel: Callable[..., Any], given: tuple[Any, ...], height: int, pitches: Shape, axis: int
) -> tuple[tuple[Any, list[tuple[Shape, DType]], bool] | None, int]:
    """The code, the shape of a row and the dtype of each result, and whether they are a tuple. Rows are on `axis`."""
    if (traced := lowered(kernel, given)) is None:
        return None, 0
    graph, is_tuple = traced
    results = [output.view for output in graph.outputs]
    nodes = [node for node in graph.nodes() if node.op not in SOURCES]
    if not nodes or any(x.shape[axis : axis + 1] != (height,) for x in results):
        return None, 0
    if any(map(_is_left_to_numpy, nodes)):
        return None, 0

    from tapegrad.backends.compiler.cpu.tiles import Tiled
    from tapegrad.backends.compiler.plan import plan

    planned = plan(graph)
    if any(kernel.kind != "loop" for kernel in planned.kernels):
        return None, 0
    tails = [(x.shape[axis + 1 :], x.dtype) for x in results]
    tiled = Tiled(planned, height, [*pitches, *(math.prod(tail) for tail, _ in tails)])
    return (tiled, tails, is_tuple), tiled.nbytes
