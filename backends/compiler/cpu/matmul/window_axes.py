"""Arranges the axes of a convolution's product as `filters.py` and `winograd.py` need them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from tapegrad.backends.arrays.dtypes import FLOAT32
from tapegrad.backends.compiler.ir.kernels import Kernel

WINOGRAD, WINOGRAD_GRADIENT = "winograd", "winograd gradient"
"""The `function` of a product that is to be written by `winograd.py`."""

_BLOCKS = (64, 48, 32)  # channels. With fewer, the mixing would take about as long as it saves.


def split_axes(product: Kernel, axes: Sequence[int], finer: list[int]) -> Kernel | None:
    """The same product with some neighbouring axes cut into the lengths `finer`, if each is a whole number of those."""
    left, pieces = list(finer), list[tuple[int, int]]()  # for each new axis, the old one and its step along that
    for axis in reversed(axes):
        covered = 1
        while covered < product.shape[axis] and left:
            pieces.insert(0, (axis, covered))
            covered *= left.pop()
        if covered != product.shape[axis]:
            return None
    return None if left else _with_axes(product, axes, finer, pieces)


def in_blocks(product: Kernel, axes: Sequence[int], block: int) -> Kernel:
    """The axes (*window, channels) become (blocks of channels, *window, channels of a block)."""
    lengths = [product.shape[axes[-1]] // block, *(product.shape[axis] for axis in axes[:-1]), block]
    return _with_axes(product, axes, lengths, [(axes[-1], block), *((axis, 1) for axis in axes)])


def _with_axes(product: Kernel, axes: Sequence[int], lengths: list[int], pieces: list[tuple[int, int]]) -> Kernel:
    def put(numbers: tuple[int, ...], new: list[int]) -> tuple[int, ...]:
        return (*numbers[: axes[0]], *new, *numbers[axes[-1] + 1 :])

    accesses = [
        x._replace(strides=put(x.strides, [x.strides[i] * step for i, step in pieces])) for x in product.accesses
    ]
    shape = put(product.shape, lengths)
    first = product.reduced[0] + (0 if axes[0] in product.reduced else len(lengths) - len(axes))
    return Kernel("matmul", shape, tuple(range(first, len(shape))), accesses)


def as_winograd(product: Kernel) -> Kernel | None:
    """For a product with the axes (*examples, lines, pixels, outputs, 3, 3, inputs), if it is one that gains."""
    return _as_winograd(product, range(product.reduced[0] - 1), product.reduced, WINOGRAD)


def as_winograd_gradient(product: Kernel) -> Kernel | None:
    """For a product whose rows are the window and the inputs, and whose terms are the pixels."""
    if product.kind != "matmul" or product.function or len(product.reduced) < 2 or product.reduced[0] < 3:
        return None
    rows = range(product.reduced[0] - 1)
    if not all(type(x) is int for x in product.shape[: len(rows) + 1]) or any(product.accesses[1].strides[: len(rows)]):
        return None
    finer = split_axes(product, rows, [3, 3, math.prod(product.shape[: len(rows)]) // 9])
    return finer and _as_winograd(finer, finer.reduced, range(3), WINOGRAD_GRADIENT)


def _as_winograd(product: Kernel, image: Sequence[int], window: Sequence[int], kind: str) -> Kernel | None:
    a, outputs = product.accesses[0], product.shape[product.reduced[0] - 1]
    *sides, inputs = (product.shape[axis] for axis in window)
    block = next((n for n in _BLOCKS if inputs % n == 0), None)
    if sides != [3, 3] or len(image) < 2 or not block or outputs % 16 or outputs < _BLOCKS[-1]:
        return None
    steps = [a.strides[axis] for axis in window]
    has_stride_one = steps == [a.strides[image[-2]], a.strides[image[-1]], 1]
    is_float32 = a.buffer is not None and a.buffer.dtype == FLOAT32
    return replace(in_blocks(product, window, block), function=kind) if has_stride_one and is_float32 else None


def uncut_axes(product: Kernel) -> range:
    """Those that threads must not divide."""
    return range(1, 4) if product.function == WINOGRAD_GRADIENT else range(0)
