"""Reading an image at any points, with gradients by the points too, as a spatial transformer does."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.creation import arange
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.shapes import moveaxis
from tapegrad.backends.arrays.dtypes import INT64
from tapegrad.nn.checks import as_features
from tapegrad.nn.layers.linear import linear

_MODES, _PADDING_MODES = ("bilinear", "nearest"), ("zeros", "border", "reflection")


def affine_grid(theta: ArrayLike, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for `grid_sample` that applies a matrix of (2, 3) to each image, or one of (3, 4) to each volume.

    `size` is the shape of the images that are wanted: (batch, channels, height, width).
    """
    theta, lengths = as_features(theta), tuple(size)[2:]
    axes = len(lengths)
    if axes not in (2, 3) or theta.shape != (size[0], axes, axes + 1):
        raise ValueError(
            f"affine_grid: got theta of shape {theta.shape} for size {tuple(size)}; give (batch, 2, 3) for "
            "(batch, channels, height, width), or (batch, 3, 4) for volumes"
        )
    lines = [(2 * np.arange(n) + 1 - n) / (max(n - 1, 1) if align_corners else n) for n in map(int, lengths)]
    points = np.stack([*reversed(np.meshgrid(*lines, indexing="ij")), np.ones(lengths)], -1)
    moved = linear(points, theta.reshape(len(theta) * axes, axes + 1))
    return moveaxis(moved.reshape(*lengths, len(theta), axes), axes, 0)


def _in_pixels(x: Tensor, length: int, padding_mode: str, align_corners: bool) -> Tensor:
    """From a coordinate that runs from -1 to 1 over the image, one that counts its pixels."""
    if padding_mode == "reflection":
        x = 1 - abs((x + 1) % 4 - 2)
    x = (x * (length - 1 if align_corners else length) + (length - 1)) / 2
    return x if padding_mode == "zeros" else where(x <= 0, 0, where(x >= length - 1, length - 1, x))


def _neighbours(x: Tensor, length: int, mode: str) -> list[tuple[Tensor, Tensor, Tensor]]:
    """The pixels that a coordinate reads along one axis: the index of each, its weight, and whether it exists."""
    below = x.detach().round() if mode == "nearest" else x.detach().floor()
    pairs = [(below, 1 + 0 * x)] if mode == "nearest" else [(below, 1 - (x - below)), (below + 1, x - below)]
    exist = [(place >= 0) & (place < length) for place, _ in pairs]
    return [(where(exists, place, 0).astype(INT64), weight, exists) for (place, weight), exists in zip(pairs, exist)]


def grid_sample(
    input: ArrayLike,
    grid: ArrayLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Reads (batch, channels, height, width) at a grid of (batch, rows, columns, 2) points, or a volume likewise.

    A point is (x, y), from (-1, -1) at the top left to (1, 1) at the bottom right. `mode` is "bilinear" or "nearest".
    `padding_mode` says what lies outside: "zeros", the "border", or a "reflection".

    >>> nn.functional.grid_sample([[[[0.0, 4.0]]]], [[[[0.25, 0.0]]]])
    Tensor([[[[3.]]]])
    """
    x = as_features(input)
    points, lengths = as_features(grid, x), x.shape[2:]
    if mode not in _MODES or padding_mode not in _PADDING_MODES:
        raise ValueError(
            f"grid_sample: got mode {mode!r} and padding_mode {padding_mode!r}; "
            f"use one of {list(_MODES)} and one of {list(_PADDING_MODES)}"
        )
    if x.ndim not in (4, 5) or (points.ndim, points.shape[0], points.shape[-1]) != (x.ndim, x.shape[0], x.ndim - 2):
        raise ValueError(
            f"grid_sample: the input has shape {x.shape} and the grid {points.shape}; make them "
            "(batch, channels, height, width) and (batch, rows, columns, 2), or the like for volumes"
        )
    pixels = moveaxis(x, 1, -1).reshape(x.shape[0] * math.prod(lengths), x.shape[1])
    examples = arange(x.shape[0], device=x.device).reshape(x.shape[0], *(1,) * len(lengths))
    lines = [
        _neighbours(_in_pixels(points[..., -axis], length, padding_mode, bool(align_corners)), length, mode)
        for axis, length in enumerate(lengths, 1)
    ]
    terms = []
    for corner in itertools.product(*lines):
        row, (_, weight, exists) = examples, corner[0]
        for length, (place, _, _) in zip(lengths, corner):
            row = row * length + place
        for _, factor, is_inside in corner[1:]:
            weight, exists = weight * factor, exists & is_inside
        terms.append(where(exists[..., None], pixels[row], 0) * weight[..., None])
    return moveaxis(sum(terms[1:], terms[0]), -1, 1)
