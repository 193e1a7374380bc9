"""Ops that change the size of an image: each pixel of the result is a weighted sum of a few pixels of the input.

That is a product with a sparse matrix along each axis. A table lists the matrix's entries, row by row.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tapegrad.autograd.core.op import Op, define
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.backends.arrays.dtypes import Array, DType, Shape
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.routines import Routine
from tapegrad.backends.compiler.ir.symbols import TraceError
from tapegrad.backends.eager.dispatch import fused
from tapegrad.backends.eager.thresholds import WHOLE, Fusion
from tapegrad.nn.layers.sliding import channels_first, channels_last

Table = tuple[np.ndarray, np.ndarray]
"""The sources and their weights, both of shape (taps, pixels of the result)."""


class Resampling(NamedTuple):
    """How one axis goes from `length` pixels to `size`. Those lie `step` apart in the input, from `start` on."""

    mode: str
    length: int
    size: int
    start: float = 0.0
    step: float = 1.0


def _linear(distances: np.ndarray) -> np.ndarray:
    return np.maximum(1 - distances, 0)


def _cubic(d: np.ndarray, slope: float) -> np.ndarray:
    """Keys' kernel, which has this slope at a distance of 1."""
    return np.where(d <= 1, ((slope + 2) * d - slope - 3) * d * d + 1, slope * (d - 1) * np.minimum(d - 2, 0) ** 2)


# How far each smooth mode reaches, and the weight that it gives at a distance.
_KERNELS: dict[str, tuple[int, Callable[[np.ndarray], np.ndarray]]] = {
    "linear": (1, _linear),
    "cubic": (2, functools.partial(_cubic, slope=-0.75)),
    "antialiased linear": (1, _linear),
    "antialiased cubic": (2, functools.partial(_cubic, slope=-0.5)),
}


def area_ends(length: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each of `count` windows starts and stops, if they cover a length as evenly as whole pixels can."""
    cuts = np.arange(int(count) + 1) * int(length)
    return cuts[:-1] // int(count), -(-cuts[1:] // int(count))


def _table(mode: str, length: int, count: int, start: float, step: float) -> Table:
    pixels = np.arange(count)
    if mode == "area":
        low, high = area_ends(length, count)
        sources = low + np.arange((high - low).max())[:, None]
        return np.minimum(sources, length - 1), (sources < high) / (high - low)
    if mode in ("nearest", "nearest-exact"):
        # PyTorch rounds these positions in float32, which decides those that fall between two pixels.
        places = (pixels + 0.5 * (mode != "nearest")).astype(np.float32) * np.float32(step)
        return np.minimum(places.astype(np.int64), length - 1)[None], np.ones((1, count))
    (radius, kernel), is_antialiased = _KERNELS[mode], mode.startswith("antialiased")
    places, width = start + step * pixels, max(step, 1) if is_antialiased else 1
    reach = math.ceil(radius * width)
    sources = np.floor(places).astype(np.int64) + np.arange(1 - reach, reach + 1)[:, None]
    inside, weights = sources.clip(0, length - 1), kernel(np.abs(sources - places) / width)
    if is_antialiased:  # it leaves out what lies beyond an edge, where the others repeat the edge
        weights = weights * (sources == inside)
        weights /= weights.sum(0)
    return inside, weights


def _transposed(table: Table, length: int) -> Table:
    """The table of the transposed matrix. Short rows are filled up with weights of 0."""
    sources, weights = table
    count = sources.shape[1]
    entries, places = np.unique((sources * count + np.arange(count))[weights != 0], return_inverse=True)
    rows, columns = np.divmod(entries, count)
    taps = np.arange(len(rows)) - np.searchsorted(rows, rows)
    back = np.zeros((taps.max() + 1, length), np.int64), np.zeros((taps.max() + 1, length))
    back[0][taps, rows], back[1][taps, rows] = columns, np.bincount(places, weights[weights != 0])
    return back


@functools.lru_cache(64)
def _kept_table(way: Resampling, is_transposed: bool, dtype: DType) -> Table:
    sources, weights = _transposed(_table(*way), way.length) if is_transposed else _table(*way)
    return sources.T.copy(), weights.T.astype(dtype, order="C")  # eager code is compiled for the length of axis 1


def _weighted_sum(xp: Namespace, x: Array, sources: Array, weights: Array, axis: int) -> Array:
    x = channels_last(xp, x)
    sources = xp.minimum(xp.maximum(sources, 0), x.shape[axis] - 1)  # this spares compiled code a check
    taps = xp.getitem(x, (*[slice(None)] * axis, sources))
    weights = xp.reshape(weights, weights.shape + (1,) * (x.ndim - axis - 1))
    terms = xp.where(weights == 0, False, weights * taps)  # an infinity must not reach a pixel that it has no part in
    return channels_first(xp, xp.astype(xp.sum(terms, (axis + 1,), False), x.dtype))


def _resample(xp: Namespace, x: Array, ways: tuple[Resampling | None, ...], is_transposed: bool) -> Array:
    for axis, way in enumerate(ways, 1):
        if way:
            table = _kept_table(way, is_transposed, x.dtype)
            if xp is NUMPY:
                x = fused(_weighted_sum, (x, *table, axis), WHOLE)
            else:
                x = _weighted_sum(xp, x, xp.asarray(table[0]), xp.asarray(table[1]), axis)
    return x


RESAMPLE: Op = define(
    "resample", _resample, [lambda xp, g, out, x, ways, is_transposed: xp.run(RESAMPLE, g, ways, not is_transposed)]
)


# A file whose images may have any size can hold no table, so it leaves the work to its runtime.


def _only_in_a_file(*arguments: Any) -> NoReturn:
    raise TraceError("interpolate: its gradient cannot be exported for images of any size; fix their size")


_RESIZE = Routine("resize", _only_in_a_file, lambda x, counts, *options: [((*x.shape[:2], *counts), x.dtype)])
RESIZE = Op("resize", lambda xp, x, *settings: xp.routine(_RESIZE, [x], *settings)[0], [_only_in_a_file])


# Repeating each pixel a whole number of times needs no table.


def _blocks(shape: Shape, factors: Shape) -> Shape:
    """A channels-first shape as a channels-last one, with an axis for a pixel's copies after each spatial axis."""
    return (shape[0], *(n for pair in zip(shape[2:], factors) for n in pair), shape[1])


def _enlarge(xp: Namespace, x: Array, factors: Shape) -> Array:
    pixels = xp.reshape(channels_last(xp, x), _blocks(x.shape, (1,) * len(factors)))
    shape = (x.shape[0], *(n * factor for n, factor in zip(x.shape[2:], factors)), x.shape[1])
    return channels_first(xp, xp.reshape(xp.broadcast_to(pixels, _blocks(x.shape, factors)), shape))


def _sum_of_copies(xp: Namespace, g: Array, out: Array, x: Array, factors: Shape) -> Array:
    copies = xp.reshape(channels_last(xp, g), _blocks(x.shape, factors))
    return channels_first(xp, xp.sum(copies, tuple(range(2, copies.ndim - 1, 2)), False))


ENLARGE = define("enlarge", _enlarge, [_sum_of_copies], fusion=Fusion.WINDOWS)
takes_complex(RESAMPLE, ENLARGE)
