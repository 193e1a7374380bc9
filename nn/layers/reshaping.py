"""Layers that leave the values as they are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeVar

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Kind, Op, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.settings import as_axis
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.eager.thresholds import Fusion
from tapegrad.nn.checks import as_count
from tapegrad.nn.layers.sliding import channels_first, channels_last
from tapegrad.nn.module import Module

T = TypeVar("T")


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for another layer's class."""

    def __init__(self, *unused: object, **unused_options: object) -> None:
        super().__init__()

    def forward(self, input: T) -> T:
        return input


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`: by default, all but the batch.

    >>> nn.Flatten()(tg.ones((5, 3, 2, 2))).shape
    (5, 12)
    """

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: ArrayLike) -> Tensor:
        x = as_tensor(input)
        first, last = (as_axis("Flatten", axis, x.ndim) for axis in (self.start_dim, self.end_dim))
        if first > last:
            raise ValueError(f"Flatten: in shape {x.shape}, start_dim is axis {first}, after end_dim {last}; swap them")
        return x.reshape(*x.shape[:first], math.prod(x.shape[first : last + 1]), *x.shape[last + 1 :])

    def extra_repr(self) -> str:
        return f"start_dim={self.start_dim}, end_dim={self.end_dim}"


class Unflatten(Module):
    """Splits one axis into several, of which one may have the length -1.

    >>> nn.Unflatten(1, (3, 2, 2))(tg.ones((5, 12))).shape
    (5, 3, 2, 2)
    """

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        self.dim = dim
        self.unflattened_size = tuple([as_count("Unflatten", "a length", n, -1) for n in unflattened_size])

    def forward(self, input: ArrayLike) -> Tensor:
        x = as_tensor(input)
        axis, given = as_axis("Unflatten", self.dim, x.ndim), self.unflattened_size
        rest = x.shape[axis] // max(math.prod([n for n in given if n != -1]), 1)
        lengths = [rest if n == -1 else n for n in given]
        if math.prod(lengths) != x.shape[axis] or given.count(-1) > 1:
            raise ValueError(
                f"Unflatten: axis {axis} of shape {x.shape} cannot be split into {given}; "
                f"give lengths whose product is {x.shape[axis]}"
            )
        return x.reshape(*x.shape[:axis], *lengths, *x.shape[axis + 1 :])

    def extra_repr(self) -> str:
        return f"dim={self.dim}, unflattened_size={self.unflattened_size}"


def _shuffle(xp: Namespace, x: Array, r: int, to_pixels: bool) -> Array:
    """Like a convolution, it stores the channels of its result last."""
    count, channels, height, width = x.shape
    if to_pixels:
        split, order = (height, width, channels // (r * r), r, r), (0, 1, 4, 2, 5, 3)
        joined = (height * r, width * r, channels // (r * r))
    else:
        split, order = (height // r, r, width // r, r, channels), (0, 1, 3, 5, 2, 4)
        joined = (height // r, width // r, channels * r * r)
    blocks = xp.transpose(xp.reshape(channels_last(xp, x), (count, *split)), order)
    return channels_first(xp, xp.reshape(blocks, (count, *joined)))


SHUFFLE: Op = define(
    "pixel_shuffle",
    _shuffle,
    [lambda xp, g, out, x, r, to_pixels: _shuffle(xp, g, r, not to_pixels)],
    kind=Kind.VIEW,
    fusion=Fusion.WHOLE,
)


def _shuffled(x: Tensor, r: int, to_pixels: bool) -> Tensor:
    """For any number of batch axes."""
    if x.ndim == 4:
        return apply(SHUFFLE, x, r, to_pixels)
    y = apply(SHUFFLE, x.reshape(math.prod(x.shape[:-3]), *x.shape[-3:]), r, to_pixels)
    return y.reshape(*x.shape[:-3], *y.shape[1:])


def pixel_shuffle(input: ArrayLike, upscale_factor: int) -> Tensor:
    """Turns channels into pixels: (..., channels · r², height, width) into (..., channels, height · r, width · r).

    >>> nn.functional.pixel_shuffle(tg.arange(4).reshape(4, 1, 1), 2).tolist()
    [[[0, 1], [2, 3]]]
    """
    x, r = as_tensor(input), as_count("pixel_shuffle", "upscale_factor", upscale_factor)
    if x.ndim < 3 or x.shape[-3] % (r * r):
        raise ValueError(
            f"pixel_shuffle: expected shape (..., channels, height, width), but got {x.shape}; "
            f"make the channels a multiple of {r * r}, the square of upscale_factor"
        )
    return _shuffled(x, r, to_pixels=True)


def pixel_unshuffle(input: ArrayLike, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`."""
    x, r = as_tensor(input), as_count("pixel_unshuffle", "downscale_factor", downscale_factor)
    if x.ndim < 3 or x.shape[-2] % r or x.shape[-1] % r:
        raise ValueError(
            f"pixel_unshuffle: expected shape (..., channels, height, width), but got {x.shape}; "
            f"pad or crop the height and the width to multiples of {r}"
        )
    return _shuffled(x, r, to_pixels=False)


def channel_shuffle(input: ArrayLike, groups: int) -> Tensor:
    """Splits the channels of (batch, channels, ...) into groups, and takes one from each group in turn."""
    x, groups = as_tensor(input), as_count("channel_shuffle", "groups", groups)
    if x.ndim < 2 or x.shape[1] % groups:
        raise ValueError(
            f"channel_shuffle: expected shape (batch, channels, ...), but got {x.shape}; "
            f"make the channels a multiple of the {groups} groups"
        )
    return x.reshape(x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]).swapaxes(1, 2).reshape(x.shape)


class PixelShuffle(Module):
    """`pixel_shuffle` as a module."""

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = upscale_factor

    def forward(self, input: ArrayLike) -> Tensor:
        return pixel_shuffle(input, self.upscale_factor)

    def extra_repr(self) -> str:
        return f"upscale_factor={self.upscale_factor}"


class PixelUnshuffle(Module):
    """`pixel_unshuffle` as a module."""

    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = downscale_factor

    def forward(self, input: ArrayLike) -> Tensor:
        return pixel_unshuffle(input, self.downscale_factor)

    def extra_repr(self) -> str:
        return f"downscale_factor={self.downscale_factor}"


class ChannelShuffle(Module):
    """`channel_shuffle` as a module."""

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = groups

    def forward(self, input: ArrayLike) -> Tensor:
        return channel_shuffle(input, self.groups)

    def extra_repr(self) -> str:
        return f"groups={self.groups}"
