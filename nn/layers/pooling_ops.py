"""The kernels and rules of max pooling and average pooling, over the windows that `sliding.py` describes."""

from __future__ import annotations

import math

from tapegrad.autograd.core.op import define
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.backends.arrays.dtypes import Array, Shape
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.eager.thresholds import Fusion
from tapegrad.nn.layers.sliding import (
    Slides,
    as_windows,
    channels_first,
    channels_last,
    padded,
    unwindowed,
)


def _stacked(xp: Namespace, x: Array, slides: Slides, fill: float) -> Array:
    """The windows, in shape (*window, batch, *positions, channels)."""
    windows = xp.windows(padded(xp, x, slides, fill), as_windows(slides))
    return xp.transpose(windows, (*range(x.ndim, windows.ndim), *range(x.ndim)))


def _unstacked(xp: Namespace, shares: Array, shape: Shape, slides: Slides) -> Array:
    """The rule of `_stacked`: adds each window's shares to the places that they came from, in an input of `shape`."""
    axes = len(slides)
    return unwindowed(xp, xp.transpose(shares, (*range(axes, shares.ndim), *range(axes))), shape, slides)


def _maxima(xp: Namespace, x: Array, slides: Slides) -> Array:
    return channels_first(xp, xp.max(_stacked(xp, x, slides, -math.inf), tuple(range(len(slides))), False))


def _to_first_maximum(xp: Namespace, g: Array, out: Array, x: Array, slides: Slides) -> Array:
    windows, axes = _stacked(xp, x, slides, -math.inf), len(slides)
    window = windows.shape[:axes]
    count = math.prod(window)
    # Ranks are floats, so that a vector register holds as many of them as of the values.
    ranks = xp.reshape(xp.astype(xp.arange(count), x.dtype), window + (1,) * x.ndim)
    first = xp.min(xp.where(windows < channels_last(xp, out), count, ranks), tuple(range(axes)), False)
    return _unstacked(xp, xp.where(ranks == first, channels_last(xp, g), 0), x.shape, slides)


def _means(xp: Namespace, x: Array, slides: Slides, divisor: int) -> Array:
    return channels_first(xp, xp.sum(_stacked(xp, x, slides, 0), tuple(range(len(slides))), False) / divisor)


def _to_whole_window(xp: Namespace, g: Array, out: Array, x: Array, slides: Slides, divisor: int) -> Array:
    g = channels_last(xp, g) / divisor
    return _unstacked(xp, xp.broadcast_to(g, (*(slide.length for slide in slides), *g.shape)), x.shape, slides)


MAX_POOL = define("max_pool", _maxima, [_to_first_maximum], saves=["out x"], fusion=Fusion.WINDOWS)


AVG_POOL = define("avg_pool", _means, [_to_whole_window], fusion=Fusion.WINDOWS)
takes_complex(AVG_POOL)
