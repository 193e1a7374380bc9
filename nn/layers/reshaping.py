"""Layers that leave the values as they are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeVar

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.settings import as_axis
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.nn.checks import as_count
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


def _reordered(x: Tensor, split: Sequence[int], order: Sequence[int], joined: Sequence[int]) -> Tensor:
    """Splits the last three axes into five, puts those in order, and joins them into three again."""
    batch = x.shape[:-3]
    return x.reshape(math.prod(batch), *split).transpose((0, *(axis + 1 for axis in order))).reshape(*batch, *joined)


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
    channels, (height, width) = x.shape[-3] // (r * r), x.shape[-2:]
    return _reordered(x, (channels, r, r, height, width), (0, 3, 1, 4, 2), (channels, height * r, width * r))


def pixel_unshuffle(input: ArrayLike, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`."""
    x, r = as_tensor(input), as_count("pixel_unshuffle", "downscale_factor", downscale_factor)
    if x.ndim < 3 or x.shape[-2] % r or x.shape[-1] % r:
        raise ValueError(
            f"pixel_unshuffle: expected shape (..., channels, height, width), but got {x.shape}; "
            f"pad or crop the height and the width to multiples of {r}"
        )
    channels, height, width = x.shape[-3], x.shape[-2] // r, x.shape[-1] // r
    return _reordered(x, (channels, height, r, width, r), (0, 2, 4, 1, 3), (channels * r * r, height, width))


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
