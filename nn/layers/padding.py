"""`nn.functional.pad`, which takes its amounts in PyTorch's order and can also crop, and its modules."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Ints
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.creation import arange
from tapegrad.autograd.ops.shapes import along
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.routines import Routine
from tapegrad.backends.compiler.ir.lengths import as_length, has_unknown, surely_equal
from tapegrad.nn.checks import as_count
from tapegrad.nn.layers.sliding import is_free, per_axis, place
from tapegrad.nn.module import Module

PLACE = define(
    "place",
    lambda xp, x, shape, starts, fill: place(xp, x, shape, starts, (1,) * x.ndim, fill),
    [lambda xp, g, out, x, shape, starts, fill: place(xp, g, x.shape, [-start for start in starts], (1,) * g.ndim)],
)
takes_complex(PLACE)

# For a file, in which the amounts depend on free lengths. `place` would ask which of them are 0, or below it.
_PAD = Routine("pad", lambda x, *rest: (PLACE.forward(NUMPY, x, *rest),), lambda x, shape, *rest: [(shape, x.dtype)])
PLACE_FREELY = Op("place", lambda xp, x, *settings: xp.routine(_PAD, [x], *settings)[0], PLACE.rules)


_COPYING_MODES = ("reflect", "replicate", "circular")


Amounts = tuple[tuple[int, int], ...]
"""For each axis, how many elements to add before it and after it."""


def _borders(amounts: Amounts, mode: str) -> list[tuple[int, slice, slice]]:
    """Each border of the padded array, as its axis, its place along that, and the place that it copies."""
    borders = []
    for axis, (before, after) in enumerate(amounts):
        first, last = {
            "reflect": (slice(2 * before, before, -1), slice(-after - 2, -2 * after - 2, -1)),
            "replicate": (slice(before, before + 1), slice(-after - 1, -after)),
            "circular": (slice(-after - before, -after or None), slice(before, before + after)),
        }[mode]
        borders += [(axis, slice(before), first)] * (before > 0) + [(axis, slice(-after, None), last)] * (after > 0)
    return borders


def _extend(xp: Namespace, x: Array, amounts: Amounts, mode: str) -> Array:
    shape = tuple([sum(pair) + n for pair, n in zip(amounts, x.shape)])
    y = place(xp, x, shape, [before for before, _ in amounts], (1,) * x.ndim)
    for axis, border, source in _borders(amounts, mode):
        y = xp.setitem(y, xp.getitem(y, along(axis, source)), along(axis, border), True)
    return y


def _fold_borders(xp: Namespace, g: Array, out: Array, x: Array, amounts: Amounts, mode: str) -> Array:
    """Adds the gradient of each border to the place that it copied."""
    for done, (axis, border, source) in enumerate(_borders(amounts, mode)):
        share = xp.getitem(g, along(axis, border))
        share = xp.sum(share, (axis,), True) if mode == "replicate" else share
        g = xp.add_at(g, share, along(axis, source), done > 0)
    return xp.getitem(g, tuple([slice(before, -after or None) for before, after in amounts]))


# Indexing does the same for any amounts, but visits each element by itself, which takes 20 times as long.
EXTEND = define("extend", _extend, [_fold_borders])
takes_complex(EXTEND)


def _sources(length: int, before: int, after: int, mode: str) -> Any:
    """The element of an axis that each element of the padded axis copies."""
    places: Any = (arange if is_free(length, before, after) else np.arange)(before + length + after) - before
    first, kept = 0, length
    if mode == "circular":  # PyTorch crops first in this mode alone
        first = max(-before, 0)
        kept = length - first + min(after, 0)
    if kept < 1:
        raise ValueError(f"pad: mode {mode!r} has nothing to copy from an empty axis; use mode='constant'")
    if mode == "circular":
        return first + (places - first) % kept
    if mode == "replicate" or surely_equal(length, 1):
        return places.clip(0, length - 1)
    return length - 1 - abs(places % (2 * length - 2) - (length - 1))


def _are_borders(before: int, after: int, length: int) -> bool:
    """Whether the padding crops nothing, and is shorter than the axis."""
    return before == after == 0 or (not is_free(length) and min(before, after) >= 0 and max(before, after) < length)


def pad(input: ArrayLike, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Pads by (before, after) for the last axis, then for the one before it, and so on. A negative amount crops.

    `mode` is "constant", "reflect", "replicate" or "circular".

    >>> nn.functional.pad([1, 2, 3], (2, 0), "reflect")
    Tensor([3, 2, 1, 2, 3])
    """
    x = as_tensor(input)
    if not (isinstance(pad, (tuple, list)) or np.ndim(pad)) or len(pad) % 2 or len(pad) > 2 * x.ndim:
        raise ValueError(f"pad: got {pad} for shape {x.shape}; give two amounts for each axis, from the last one")
    if mode != "constant" and (mode not in _COPYING_MODES or value):
        raise ValueError(f"pad: got mode {mode!r}; use 'constant', or one of {list(_COPYING_MODES)} without a value")
    pairs = [(0, 0)] * (x.ndim - len(pad) // 2) + list(zip(pad[-2::-2], pad[::-2]))
    shape = tuple([as_count("pad", "a padded length", sum(pair) + n, 0) for pair, n in zip(pairs, x.shape)])
    if mode == "constant" and is_free(*pad):
        return apply(PLACE_FREELY, x, shape, tuple([before for before, _ in pairs]), value or 0)
    if mode == "constant":
        return apply(PLACE, x, shape, tuple([as_length(before) for before, _ in pairs]), value or 0)
    if not has_unknown(*pad) and any(pad) and all(_are_borders(*pair, n) for pair, n in zip(pairs, x.shape)):
        return apply(EXTEND, x, tuple([(int(before), int(after)) for before, after in pairs]), mode)
    for axis, (before, after) in enumerate(pairs):
        if is_free(before, after) or before or after:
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
