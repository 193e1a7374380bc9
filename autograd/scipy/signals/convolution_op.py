"""The op behind every convolution of signals: a part of the full convolution, along the last axes.

It adds up the products directly, and its gradients are such parts too. Long kernels go through FFTs instead.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tapegrad.autograd.core.op import Op
from tapegrad.autograd.ops.complex_forms import holomorphic
from tapegrad.autograd.ops.fft import FFT
from tapegrad.backends.arrays.batches import Batched, levels_in
from tapegrad.backends.arrays.dtypes import Array, Shape, is_complex
from tapegrad.backends.arrays.fourier import Transform
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS, Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.ir.lengths import broadcast_shapes
from tapegrad.backends.eager.dispatch import fused
from tapegrad.backends.eager.thresholds import WHOLE

# Products of a direct sum that take as long as the transforms do: for each element and bit of their size, and to start.
_PRODUCTS_PER_BUTTERFLY, _PRODUCTS_TO_START = 20, 2_000_000
_LEAST_COMPILED, _LEAST_COMPILED_LINE = 4096, 65536  # products. NumPy has a quick loop for a single line.
_LONGEST_BUILT_IN = 64  # taps along the last axis


class Part(NamedTuple):
    """Where a part starts in the full convolution, and its shape. Beyond the ends of that, it has zeros."""

    starts: Shape
    shape: Shape


def flipped(xp: Namespace, x: Array, count: int) -> Array:
    """`x` with so many last axes reversed."""
    return xp.getitem(x, (..., *[slice(None, None, -1)] * count))


def cut(xp: Namespace, x: Array, starts: Sequence[int], shape: Sequence[int]) -> Array:
    """A box in the last axes of `x`, with zeros where it reaches beyond them."""
    for axis, (start, length) in enumerate(zip(starts, shape), x.ndim - len(shape)):
        before, first = min(max(-start, 0), length), max(start, 0)
        kept = max(min(x.shape[axis] - first, length - before), 0)
        if kept != x.shape[axis]:
            x = xp.getitem(x, (*[slice(None)] * axis, slice(first, first + kept)))
        if kept != length:
            ends = [
                xp.full((*x.shape[:axis], n, *x.shape[axis + 1 :]), 0, x.dtype)
                for n in (before, length - before - kept)
            ]
            x = xp.concatenate([part for part in (ends[0], x, ends[1]) if part.shape[axis]], axis)
    return x


def suits_fft(a: Shape, b: Shape, part: Shape) -> bool:
    size = math.prod([m + n - 1 for m, n in zip(a, b)])
    products = math.prod(part) * min(math.prod(a), math.prod(b))
    return (
        products > _PRODUCTS_TO_START
        and products > _PRODUCTS_PER_BUTTERFLY * size * math.log2(size) + _PRODUCTS_TO_START
    )


def by_fft(xp: Namespace, a: Array, b: Array, part: Part) -> Array:
    """A transform wraps around. It is just so long that what wraps misses the part."""
    from scipy.fft import next_fast_len

    count, is_real = len(part.shape), not is_complex(a)
    fulls = [m + n - 1 for m, n in zip(a.shape[-count:], b.shape[-count:])]
    needed = [max(min(start + n, full), full - max(start, 0)) for start, n, full in zip(*part, fulls)]
    lengths = tuple([next_fast_len(int(n), is_real) for n in needed])
    there = Transform("rfftn" if is_real else "fftn", lengths, tuple(range(-count, 0)), "backward")
    spectra = [xp.run(FFT, cut(xp, x, (0,) * count, lengths), there) for x in (a, b)]
    whole = xp.run(FFT, spectra[0] * spectra[1], there.reversed._replace(norm="backward"))
    return cut(xp, xp.getitem(whole, (..., *map(slice, fulls))), *part)


def _weighted_windows(xp: Namespace, x: Array, taps: Array) -> Array:
    """Both have a first axis of signals, one of length 1, and then those along which `taps` slides."""
    count = x.ndim - 2
    windows = xp.windows(x, [(axis, taps.shape[axis], 1, 1) for axis in range(2, x.ndim)])
    spread = xp.reshape(taps, (*taps.shape[:2], *[1] * count, *taps.shape[2:]))
    return xp.sum(windows * spread, tuple(range(x.ndim, windows.ndim)), False)


def _with_known_window(xp: Namespace, x: Array, weight: Array) -> Array:
    """Eager code builds the shape of an argument of this name into its kernel, which is then many times quicker."""
    return _weighted_windows(xp, x, weight)


def _on_cpu(x: np.ndarray, taps: np.ndarray, results: int) -> np.ndarray:
    products = results * math.prod(taps.shape[2:])
    if x.size == x.shape[-1] and len(taps) == 1 and products < _LEAST_COMPILED_LINE:
        return np.correlate(x.ravel(), taps.ravel())
    if products < _LEAST_COMPILED:
        return _weighted_windows(NUMPY, x, taps)
    is_short = taps.shape[-1] <= _LONGEST_BUILT_IN and taps.size <= results and len(taps) == 1
    kernel = _with_known_window if is_short else _weighted_windows
    return fused(kernel, (np.ascontiguousarray(x), np.ascontiguousarray(taps)), WHOLE)


def _shift_by_shift(xp: Namespace, x: Array, taps: Array, shape: Shape) -> Array:
    """Convolves with no array of all the products: a step for each tap, or for each result if those are fewer."""

    def box(array: Array, corner: Shape, lengths: Shape) -> Array:
        return xp.getitem(array, (..., *[slice(i, i + n) for i, n in zip(corner, lengths)]))

    window = taps.shape[2:]
    if math.prod(window) <= math.prod(shape):
        terms = (box(x, i, shape) * box(taps, i, (1,) * len(i)) for i in np.ndindex(window))
        return functools.reduce(operator.add, terms)
    sums = [xp.sum(box(x, i, window) * taps, tuple(range(2, x.ndim)), False) for i in np.ndindex(shape)]
    return xp.reshape(xp.concatenate(sums, 1), (sums[0].shape[0], 1, *shape))


def _directly(xp: Namespace, a: Array, b: Array, part: Part) -> Array:
    count = len(part.shape)
    if math.prod(a.shape[-count:]) < math.prod(b.shape[-count:]):
        a, b = b, a
    window, stack = b.shape[-count:], broadcast_shapes(a.shape[:-count], b.shape[:-count])
    a = cut(xp, a, [i - n + 1 for i, n in zip(part.starts, window)], [m + n - 1 for m, n in zip(part.shape, window)])

    def as_signals(x: Array) -> Array:
        if math.prod(x.shape[:-count]) == 1:
            return xp.reshape(x, (1, 1, *x.shape[-count:]))
        return xp.reshape(xp.broadcast_to(x, stack + x.shape[-count:]), (math.prod(stack), 1, *x.shape[-count:]))

    x, taps = as_signals(a), as_signals(flipped(xp, b, count))
    if xp is NUMPY:
        sums = _on_cpu(x, taps, math.prod(stack + part.shape))
    elif type(x) in DEVICE_ARRAYS:
        sums = _shift_by_shift(xp, x, taps, part.shape)
    else:
        sums = _weighted_windows(xp, x, taps)
    return xp.reshape(sums, stack + part.shape)


def _convolve(xp: Namespace, a: Array, b: Array, part: Part) -> Array:
    """`a` and `b` have one dtype and as many axes. Those in front of the part's broadcast."""
    if levels := levels_in((a, b)):  # the examples are more leading axes
        a, b = (
            xp.spread(x, levels).value if levels_in([x]) else xp.reshape(x, (1,) * len(levels) + x.shape)
            for x in (a, b)
        )
        return Batched(_convolve(xp.inner, a, b, part), levels)
    count = len(part.shape)
    if 0 in (*a.shape, *b.shape, *part.shape):
        return xp.full(broadcast_shapes(a.shape[:-count], b.shape[:-count]) + part.shape, 0, a.dtype)
    if is_complex(a):  # compiled kernels are real
        (re, im), (other_re, other_im) = ((xp.real(x), xp.imag(x)) for x in (a, b))
        real = _directly(xp, re, other_re, part) - _directly(xp, im, other_im, part)
        return xp.complex(real, _directly(xp, re, other_im, part) + _directly(xp, im, other_re, part))
    return _directly(xp, a, b, part)


def share_of(xp: Namespace, g: Array, other: Array, shape: Shape, part: Part) -> Array:
    """The gradient of an operand of this shape, which is the correlation of `g` with the other."""
    count = len(part.shape)
    starts = tuple([n - 1 - start for n, start in zip(other.shape[-count:], part.starts)])
    return xp.run(CONVOLVE, g, flipped(xp, other, count), Part(starts, shape[-count:]))


CONVOLVE: Op = Op(
    "convolve",
    _convolve,
    [
        lambda xp, g, out, a, b, part: share_of(xp, g, b, a.shape, part),
        lambda xp, g, out, a, b, part: share_of(xp, g, a, b.shape, part),
    ],
    ("b", "a"),
)
holomorphic(CONVOLVE)
