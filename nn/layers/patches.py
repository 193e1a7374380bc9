"""`unfold`, which cuts an image into patches, and `fold`, which adds patches up into an image."""

from __future__ import annotations

import math

from tapegrad.autograd.core.op import define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Ints
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.backends.arrays.dtypes import Array, Shape
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.eager.thresholds import Fusion
from tapegrad.nn.checks import as_features
from tapegrad.nn.layers.sliding import (
    Slide,
    Slides,
    as_windows,
    batch_shape,
    check_fit,
    padded,
    per_axis,
    slide_over,
    unwindowed,
)
from tapegrad.nn.module import Module


def _positions(lengths: Shape, slides: Slides) -> list[int]:
    return [(each.before + n + each.after - each.span) // each.stride + 1 for n, each in zip(lengths, slides)]


def _cut(xp: Namespace, x: Array, slides: Slides) -> Array:
    windows = xp.windows(padded(xp, x, slides), as_windows(slides))  # (batch, *positions, channels, *window)
    shape = (x.shape[0], math.prod(windows.shape[1:3]), math.prod(windows.shape[3:]))
    return xp.transpose(xp.reshape(windows, shape), (0, 2, 1))


def _add_up(xp: Namespace, patches: Array, slides: Slides, lengths: Shape) -> Array:
    window = [slide.length for slide in slides]
    batch, channels = patches.shape[0], patches.shape[1] // math.prod(window)
    windows = xp.reshape(xp.transpose(patches, (0, 2, 1)), (batch, *_positions(lengths, slides), channels, *window))
    return unwindowed(xp, windows, (batch, channels, *lengths), slides)


UNFOLD = define(
    "unfold", _cut, [lambda xp, g, out, x, slides: _add_up(xp, g, slides, x.shape[2:])], fusion=Fusion.WINDOWS
)
FOLD = define("fold", _add_up, [lambda xp, g, out, x, slides, lengths: _cut(xp, g, slides)], fusion=Fusion.WINDOWS)
takes_complex(UNFOLD, FOLD)


def _slides(caller: str, lengths: Shape, size: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Slides:
    settings = [
        per_axis(caller, *each, 2) for each in (("kernel_size", size), ("stride", stride), ("dilation", dilation))
    ]
    margins = per_axis(caller, "padding", padding, 2, least=0)
    slides = tuple(map(Slide, *settings, margins, margins))
    check_fit(caller, (1, 1, *lengths), slides)
    return slides


def unfold(input: ArrayLike, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1) -> Tensor:
    """Each window of (batch, channels, height, width) becomes a column of (batch, channels · window, positions).

    >>> nn.functional.unfold(tg.ones((5, 3, 8, 8)), 4, stride=4).shape
    (5, 48, 4)
    """
    x = as_features(input)
    lengths = batch_shape("unfold", x.shape, 2)[2:]
    return slide_over(UNFOLD, 2, x, _slides("unfold", lengths, kernel_size, dilation, padding, stride))


def fold(
    input: ArrayLike, output_size: Ints, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1
) -> Tensor:
    """Puts the columns that `unfold` gives back in an image of `output_size`, and adds them up where they overlap."""
    x, lengths = as_features(input), per_axis("fold", "output_size", output_size, 2)
    slides = _slides("fold", lengths, kernel_size, dilation, padding, stride)
    window, count = math.prod([slide.length for slide in slides]), math.prod(_positions(lengths, slides))
    if x.ndim not in (2, 3) or x.shape[-2] % window or x.shape[-1] != count:
        raise ValueError(
            f"fold: expected shape (batch, channels · {window}, {count}) for an image of size {lengths}, "
            f"but got shape {x.shape}; give the settings that unfold was given"
        )
    return slide_over(FOLD, 1, x, slides, lengths)


class Unfold(Module):
    """`unfold` as a module."""

    def __init__(self, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1) -> None:
        super().__init__()
        self.kernel_size, self.dilation, self.padding, self.stride = kernel_size, dilation, padding, stride

    def forward(self, input: ArrayLike) -> Tensor:
        return unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}"


class Fold(Module):
    """`fold` as a module."""

    def __init__(
        self, output_size: Ints, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1
    ) -> None:
        super().__init__()
        self.output_size, self.kernel_size = output_size, kernel_size
        self.dilation, self.padding, self.stride = dilation, padding, stride

    def forward(self, input: ArrayLike) -> Tensor:
        return fold(input, self.output_size, self.kernel_size, self.dilation, self.padding, self.stride)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}, kernel_size={self.kernel_size}, stride={self.stride}"
