"""Functions that split, reverse, repeat and pad. Those that give views in NumPy give views here."""

from __future__ import annotations

import itertools
import math
import operator
from typing import Any, SupportsIndex

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Kind, Op, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Axis, Ints
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.ops.selecting import take
from tapegrad.autograd.ops.settings import as_axes, as_axis, as_shape, broadcasts_to, one_of
from tapegrad.autograd.ops.shapes import along, broadcast_arrays, reshaped, stretched, swapaxes, with_axis
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace


def _split(caller: str, x: Any, parts: Any, axis: SupportsIndex, must_be_equal: bool = True) -> list[Tensor]:
    x = as_tensor(x)
    axis = as_axis(caller, axis, x.ndim)
    if np.ndim(parts):
        bounds = [0, *map(operator.index, parts), None]
    else:
        count, length = operator.index(parts), x.shape[axis]
        if count < 1 or (must_be_equal and length % count):
            remedy = "ask for 1 or more" if count < 1 else "use array_split for unequal ones"
            raise ValueError(f"{caller}: {length} elements do not make {count} equal parts; {remedy}")
        bounds = [i * (length // count) + min(i, length % count) for i in range(count + 1)]
    return [x[along(axis, slice(*span))] for span in itertools.pairwise(bounds)]


@function
def split(x: ArrayLike, indices_or_sections: Ints, axis: SupportsIndex = 0) -> list[Tensor]:
    """Views of so many equal parts, or of the parts between these positions.

    >>> tg.split(tg.arange(4), [1])
    [Tensor([0]), Tensor([1, 2, 3])]
    """
    return _split("split", x, indices_or_sections, axis)


@function
def array_split(x: ArrayLike, indices_or_sections: Ints, axis: SupportsIndex = 0) -> list[Tensor]:
    """Like `split`, but the first parts may be longer by one."""
    return _split("array_split", x, indices_or_sections, axis, must_be_equal=False)


@function
def vsplit(x: ArrayLike, indices_or_sections: Ints) -> list[Tensor]:
    """`split` along axis 0."""
    return _split("vsplit", x, indices_or_sections, 0)


@function
def hsplit(x: ArrayLike, indices_or_sections: Ints) -> list[Tensor]:
    """`split` along axis 1, or along a vector."""
    x = as_tensor(x)
    return _split("hsplit", x, indices_or_sections, int(x.ndim > 1))


@function
def dsplit(x: ArrayLike, indices_or_sections: Ints) -> list[Tensor]:
    """`split` along axis 2."""
    return _split("dsplit", x, indices_or_sections, 2)


@function
def unstack(x: ArrayLike, *, axis: SupportsIndex = 0) -> tuple[Tensor, ...]:
    """The slices along an axis: the inverse of `stack`."""
    x, axis = with_axis("unstack", x, axis)
    return tuple(x[along(axis, i)] for i in range(x.shape[axis]))


@function
def flip(x: ArrayLike, axis: Axis | None = None) -> Tensor:
    """A view that runs backwards along these axes, or along all.

    >>> tg.flip([1, 2, 3])
    Tensor([3, 2, 1])
    """
    x = as_tensor(x)
    axes = as_axes("flip", axis, x.ndim)
    return x[tuple(slice(None, None, -1 if i in axes else 1) for i in range(x.ndim))]


@function
def flipud(x: ArrayLike) -> Tensor:
    """`flip` along axis 0."""
    return flip(x, 0)


@function
def fliplr(x: ArrayLike) -> Tensor:
    """`flip` along axis 1."""
    return flip(x, 1)


@function
def rot90(x: ArrayLike, k: int = 1, axes: Axis = (0, 1)) -> Tensor:
    """A view turned `k` times by a right angle, from the first of two axes towards the second."""
    x = as_tensor(x)
    if len(plane := as_axes("rot90", axes, x.ndim)) != 2:
        raise ValueError(f"rot90: expected the two axes of a plane, but got {axes}")
    flipped = flip(x, [(), plane[1:], plane, plane[:1]][k % 4])
    return swapaxes(flipped, *plane) if k % 2 else flipped


def _rolled(xp: Namespace, x: Array, cut: int, axis: int) -> Array:
    return xp.concatenate([xp.getitem(x, along(axis, part)) for part in (slice(cut, None), slice(cut))], axis)


# As two slices, its gradient would fill an array with zeros and add to it twice.
ROLL: Op = define("roll", _rolled, [lambda xp, g, out, x, cut, axis: xp.run(ROLL, g, -cut, axis)], kind=Kind.VIEW)


@function
def roll(x: ArrayLike, shift: Ints, axis: Axis | None = None) -> Tensor:
    """A copy with the elements moved on by `shift` places, and the last coming round to the front.

    >>> tg.roll([1, 2, 3], 1)
    Tensor([3, 1, 2])
    """
    x = as_tensor(x)
    if axis is None and x.ndim != 1:
        return reshaped(roll(x.flatten(), shift, 0), x.shape)
    for places, each in np.broadcast(np.asarray(shift), np.asarray(0 if axis is None else axis)):
        i = as_axis("roll", each, x.ndim)
        cut = -operator.index(places) % (x.shape[i] or 1)
        x = apply(ROLL, x, cut, i)
    return x


def _counts(caller: str, counts: Any) -> tuple[int, ...]:
    numbers = as_shape(caller, (counts,))
    if min(numbers, default=0) < 0:
        raise ValueError(f"{caller}: counts cannot be negative, but got {counts}")
    return numbers


@function
def tile(x: ArrayLike, reps: Ints) -> Tensor:
    """The whole tensor, repeated `reps[i]` times along each of the last axes.

    >>> tg.tile([1, 2], 2)
    Tensor([1, 2, 1, 2])
    """
    x, counts = as_tensor(x), _counts("tile", reps)
    pairs = list(itertools.zip_longest(counts[::-1], x.shape[::-1], fillvalue=1))[::-1]
    spaced = reshaped(x, tuple(n for _, length in pairs for n in (1, length)))
    return reshaped(stretched(spaced, tuple(itertools.chain(*pairs))), tuple(map(math.prod, pairs)))


@function
def repeat(x: ArrayLike, repeats: ArrayLike, axis: SupportsIndex | None = None) -> Tensor:
    """Each slice along an axis, or each element, repeated. `repeats` is one count, or one for each.

    >>> tg.repeat([1, 2], 2)
    Tensor([1, 1, 2, 2])
    """
    x, axis = with_axis("repeat", x, axis)
    counts, before, length, after = _counts("repeat", repeats), x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if len(counts) == 1:
        copies = stretched(reshaped(x, (*before, length, 1, *after)), (*before, length, *counts, *after))
        return reshaped(copies, (*before, length * counts[0], *after))
    if len(counts) != length:
        raise ValueError(f"repeat: got {len(counts)} counts for {length} elements; give one, or one for each")
    return take(x, np.repeat(np.arange(length), counts), axis)


@function
def pad(
    x: ArrayLike, pad_width: ArrayLike | dict[int, Any], mode: str = "constant", *, constant_values: ArrayLike = 0
) -> Tensor:
    """A copy with more elements at the ends of each axis.

    `pad_width` and `constant_values` are one number, one (before, after) pair, or a pair for each axis.
    `mode` is "constant", "edge", "reflect", "symmetric" or "wrap".

    >>> tg.pad([1, 2, 3], (1, 2), mode="reflect")
    Tensor([2, 1, 2, 3, 2, 1])
    """
    x = as_tensor(x).copy()
    kind: Any = one_of("pad", "mode", mode, ("constant", "edge", "reflect", "symmetric", "wrap"))
    if isinstance(pad_width, dict):
        by_axis = {as_axis("pad", axis, x.ndim): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(x.ndim)]
    widths, values = np.asarray(pad_width), as_tensor(constant_values, x.dtype)
    for name, shape in (("pad_width", widths.shape), ("constant_values", values.shape)):
        if not broadcasts_to(shape, (x.ndim, 2)):
            raise ValueError(f"pad: {name} has shape {shape}; give a number, a pair, or {x.ndim} pairs")
    for axis, pair in enumerate(np.broadcast_to(widths, (x.ndim, 2)).tolist()):
        if not any(_counts("pad", pair)):
            continue
        if mode == "constant":
            fills = stretched(values, (x.ndim, 2))[axis] if values.ndim else (values, values)
            ends = [stretched(fill, (*x.shape[:axis], n, *x.shape[axis + 1 :])) for fill, n in zip(fills, pair)]
            x = concatenate([ends[0], x, ends[1]], axis)
        else:
            before, after = (take(x, places, axis) for places in _margins(operator.index(x.shape[axis]), pair, kind))
            x = concatenate([before, x, after], axis)
    return x


def _margins(length: int, widths: list[int], mode: str) -> list[np.ndarray]:
    """The places whose elements `pad` repeats before an axis, and those that it repeats after it."""
    if not length:
        raise ValueError(f"pad: an axis has no elements for mode={mode!r} to repeat; use mode='constant'")
    ends = [np.arange(-widths[0], 0), np.arange(length, length + widths[1])]
    if mode == "edge" or length == 1:
        return [places.clip(0, length - 1) for places in ends]
    if mode == "wrap":
        return [places % length for places in ends]
    period = 2 * length if mode == "symmetric" else 2 * length - 2
    return [np.minimum(places % period, period - (mode == "symmetric") - places % period) for places in ends]


@function
def meshgrid(*vectors: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Tensor, ...]:
    """The coordinates of all points of a grid. With "xy" the first two axes are swapped, and with "ij" they are not.

    >>> [x.shape for x in tg.meshgrid([1, 2, 3], [4, 5])]
    [(2, 3), (2, 3)]
    """
    axes = list(range(len(vectors)))
    if one_of("meshgrid", "indexing", indexing, ("xy", "ij")) == "xy":
        axes[:2] = axes[:2][::-1]
    lines = [as_tensor(x).reshape([-1 if i == axis else 1 for i in range(len(axes))]) for x, axis in zip(vectors, axes)]
    return tuple(x.copy() if copy else x for x in (lines if sparse else broadcast_arrays(*lines)))
