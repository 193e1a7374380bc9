"""`nn.functional.pad`, which takes its amounts in PyTorch's order and can also crop, and its modules."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Ints
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.shapes import along
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.nn.checks import as_count
from tapegrad.nn.layers.sliding import per_axis, place
from tapegrad.nn.module import Module

PLACE = define(
    "place",
    lambda xp, x, shape, starts, fill: place(xp, x, shape, starts, (1,) * x.ndim, fill),
    [lambda xp, g, out, x, shape, starts, fill: place(xp, g, x.shape, [-start for start in starts], (1,) * g.ndim)],
)
takes_complex(PLACE)


_NUMPY_MODES: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _sources(length: int, before: int, after: int, mode: str) -> np.ndarray:
    """The element of an axis that each element of the padded axis copies."""
    places, margins = np.arange(length), (max(before, 0), max(after, 0))
    kept = slice(max(-before, 0), min(after, 0) or None)
    if mode == "circular":  # PyTorch crops first in this mode alone
        return np.pad(places[kept], margins, "wrap")
    return np.pad(places, margins, _NUMPY_MODES[mode])[kept]


def pad(input: ArrayLike, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Pads by (before, after) for the last axis, then for the one before it, and so on. A negative amount crops.

    `mode` is "constant", "reflect", "replicate" or "circular".

    >>> nn.functional.pad([1, 2, 3], (2, 0), "reflect")
    Tensor([3, 2, 1, 2, 3])
    """
    x = as_tensor(input)
    if not np.ndim(pad) or len(pad) % 2 or len(pad) > 2 * x.ndim:
        raise ValueError(f"pad: got {pad} for shape {x.shape}; give two amounts for each axis, from the last one")
    if mode != "constant" and (mode not in _NUMPY_MODES or value):
        raise ValueError(f"pad: got mode {mode!r}; use 'constant', or one of {list(_NUMPY_MODES)} without a value")
    pairs = [(0, 0)] * (x.ndim - len(pad) // 2) + list(zip(pad[-2::-2], pad[::-2]))
    shape = tuple([as_count("pad", "a padded length", sum(pair) + n, 0) for pair, n in zip(pairs, x.shape)])
    if mode == "constant":
        return apply(PLACE, x, shape, tuple([int(before) for before, _ in pairs]), value or 0)
    for axis, (before, after) in enumerate(pairs):
        if before or after:
            x = x[along(axis, _sources(x.shape[axis], before, after, mode))]
    return x


class _Pad(Module):
    axes: int
    mode = "constant"
    value: float | None = None

    def __init__(self, padding: Ints) -> None:
        super().__init__()
        self.padding = per_axis(type(self).__name__, "padding", padding, 2 * self.axes, least=-sys.maxsize)

    def forward(self, input: ArrayLike) -> Tensor:
        return pad(input, self.padding, self.mode, self.value)

    def extra_repr(self) -> str:
        return f"{self.padding}" + f", value={self.value}" * (self.value is not None)


class _ConstantPad(_Pad):
    def __init__(self, padding: Ints, value: float) -> None:
        super().__init__(padding)
        self.value = value


class ZeroPad1d(_Pad):
    """Pads the last axis by (left, right), with zeros."""

    axes = 1


class ZeroPad2d(_Pad):
    """Pads the last two axes by (left, right, top, bottom), with zeros."""

    axes = 2


class ZeroPad3d(_Pad):
    """Pads the last three axes by (left, right, top, bottom, front, back), with zeros."""

    axes = 3


class ConstantPad1d(_ConstantPad):
    """Pads the last axis by (left, right), with a value."""

    axes = 1


class ConstantPad2d(_ConstantPad):
    """Pads the last two axes by (left, right, top, bottom), with a value."""

    axes = 2


class ConstantPad3d(_ConstantPad):
    """Pads the last three axes by (left, right, top, bottom, front, back), with a value."""

    axes = 3


class ReflectionPad1d(_Pad):
    """Pads the last axis by (left, right), with a mirror image."""

    axes, mode = 1, "reflect"


class ReflectionPad2d(_Pad):
    """Pads the last two axes by (left, right, top, bottom), with a mirror image."""

    axes, mode = 2, "reflect"


class ReflectionPad3d(_Pad):
    """Pads the last three axes by (left, right, top, bottom, front, back), with a mirror image."""

    axes, mode = 3, "reflect"


class ReplicationPad1d(_Pad):
    """Pads the last axis by (left, right), with copies of the edge."""

    axes, mode = 1, "replicate"


class ReplicationPad2d(_Pad):
    """Pads the last two axes by (left, right, top, bottom), with copies of the edge."""

    axes, mode = 2, "replicate"


class ReplicationPad3d(_Pad):
    """Pads the last three axes by (left, right, top, bottom, front, back), with copies of the edge."""

    axes, mode = 3, "replicate"


class CircularPad1d(_Pad):
    """Pads the last axis by (left, right), with the opposite side."""

    axes, mode = 1, "circular"


class CircularPad2d(_Pad):
    """Pads the last two axes by (left, right, top, bottom), with the opposite side."""

    axes, mode = 2, "circular"


class CircularPad3d(_Pad):
    """Pads the last three axes by (left, right, top, bottom, front, back), with the opposite side."""

    axes, mode = 3, "circular"
