"""What convolution and pooling share: padding, and windows that slide over the spatial axes.

Users' tensors are (batch, channels, *space), as in PyTorch. Kernels work on the view (batch, *space, channels),
so that the channels of a pixel lie side by side in what they compute.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.backends.arrays.dtypes import Array, Shape
from tapegrad.backends.arrays.namespace import Namespace, Window
from tapegrad.backends.compiler.ir.lengths import has_unknown
from tapegrad.nn.checks import as_count

T = TypeVar("T")

_IMMUTABLE = {int, bool, str, type(None)}


class Slide(NamedTuple):
    """How a window moves along one axis, which is padded by `before` and `after` elements."""

    length: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def span(self) -> int:
        return (self.length - 1) * self.dilation + 1


Slides = tuple[Slide, ...]


def remembered(check: Callable[..., T]) -> Callable[..., T]:
    """Caches a function that checks shapes and settings, since the checks take longer than a small kernel does."""
    kept = functools.lru_cache(1024)(check)

    def call(*args: Any) -> T:
        kinds = [type(item) for x in args for item in (x if type(x) is tuple else (x,))]
        return (kept if _IMMUTABLE.issuperset(kinds) else check)(*args)

    return call


def channels_last(xp: Namespace, x: Array) -> Array:
    return xp.transpose(x, (0, *range(2, x.ndim), 1))


def channels_first(xp: Namespace, x: Array) -> Array:
    return xp.transpose(x, (0, x.ndim - 1, *range(1, x.ndim - 1)))


def place(xp: Namespace, x: Array, shape: Shape, starts: Sequence[int], steps: Sequence[int], fill: float = 0) -> Array:
    """An array of `shape`, full of `fill`, in which element i of `x` lies at start + i · step along each axis.

    Elements that would lie outside are dropped, so this pads, crops and spreads out.
    """
    source, target = [], []
    for count, length, start, step in zip(x.shape, shape, starts, steps):
        first = max(0, -(start // step))
        stop = max(first, min(count, -((start - length) // step)))
        source.append(slice(first, stop))
        target.append(slice(start + first * step, start + stop * step, step))
    if tuple([part.stop - part.start for part in source]) != x.shape:
        x = xp.getitem(x, tuple(source))
    return x if x.shape == shape else xp.setitem(xp.full(shape, fill, x.dtype), x, tuple(target), True)


def padded_shape(shape: Shape, slides: Slides) -> Shape:
    """The channels-last shape, with padding, for a channels-first one."""
    return (shape[0], *(slide.before + n + slide.after for slide, n in zip(slides, shape[2:])), shape[1])


def padded(xp: Namespace, x: Array, slides: Slides, fill: float = 0) -> Array:
    """A channels-first array as a channels-last one, with padding."""
    starts = (0, *(slide.before for slide in slides), 0)
    return place(xp, channels_last(xp, x), padded_shape(x.shape, slides), starts, (1,) * x.ndim, fill)


def as_windows(slides: Slides) -> tuple[Window, ...]:
    return tuple([(axis, slide.length, slide.stride, slide.dilation) for axis, slide in enumerate(slides, 1)])


def unwindowed(xp: Namespace, shares: Array, shape: Shape, slides: Slides) -> Array:
    """Adds windows of shape (batch, *positions, channels, *window) to their places in a channels-first array."""
    total = xp.add_windows(shares, padded_shape(shape, slides), as_windows(slides))
    starts = (0, *(-slide.before for slide in slides), 0)
    return channels_first(xp, place(xp, total, (shape[0], *shape[2:], shape[1]), starts, (1,) * len(shape)))


def per_axis(caller: str, name: str, value: Any, axes: int, least: int = 1) -> Shape:
    """An int for each spatial axis, from one for all or one for each."""
    values = list(value) if isinstance(value, (tuple, list)) or np.ndim(value) else [value]
    if len(values) not in (1, axes):
        raise ValueError(f"{caller}: {name} must be an int, or {axes} of them, but got {value}")
    return tuple([as_count(caller, name, x, least) for x in values]) * (axes // len(values))


def is_free(*lengths: int) -> bool:
    """Whether any is a free length of a file that is being exported. No table can be made for such a one."""
    return has_unknown(*lengths) and getattr(current_trace(), "is_for_a_file", False)


def layout(axes: int) -> str:
    return f"(batch, channels, {('length', 'height, width', 'depth, height, width')[axes - 1]})"


def batch_shape(caller: str, shape: Shape, axes: int) -> Shape:
    """The input's shape with a batch axis, which a single example lacks."""
    if len(shape) not in (axes + 1, axes + 2) or 0 in shape[-axes:]:
        raise ValueError(
            f"{caller}: expected an input of shape {layout(axes)}, or one example of it, but got shape {shape}; "
            "reshape it, or add a single channel with x[:, None]"
        )
    return shape if len(shape) == axes + 2 else (1, *shape)


def slide_over(op: Op, axes: int, x: Tensor, *rest: Any) -> Tensor:
    """Applies an op to a batch, or to a single example."""
    return apply(op, x, *rest) if x.ndim == axes + 2 else apply(op, x[None], *rest)[0]


def check_fit(caller: str, shape: Shape, slides: Slides) -> None:
    lengths, spans = padded_shape(shape, slides)[1:-1], tuple([slide.span for slide in slides])
    if any(span > length for span, length in zip(spans, lengths)):
        raise ValueError(
            f"{caller}: a window that spans {spans} does not fit in an input of size {lengths}, padding included; "
            "use a smaller kernel or more padding, or shrink the input less before this layer"
        )
