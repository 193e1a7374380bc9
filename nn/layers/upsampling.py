"""`interpolate` and its modules, which resize signals, images and volumes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Ints
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.compiler.ir.lengths import has_unknown
from tapegrad.nn.checks import as_features
from tapegrad.nn.layers.resampling import ENLARGE, RESAMPLE, RESIZE, Resampling
from tapegrad.nn.layers.sliding import is_free, layout, per_axis
from tapegrad.nn.module import Module

Factors = float | Sequence[float]

_SMOOTH_MODES = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}  # and their numbers of axes
_MODES = ("nearest", "nearest-exact", "area", *_SMOOTH_MODES)


def _check_mode(shape: Shape, mode: str, align_corners: bool | None, antialias: bool) -> None:
    if mode not in _MODES:
        raise ValueError(f"interpolate: unknown mode {mode!r}; use one of {list(_MODES)}")
    axes = _SMOOTH_MODES.get(mode)
    if len(shape) - 2 not in ((axes,) if axes else (1, 2, 3)) or 0 in shape[2:]:
        raise ValueError(
            f"interpolate: mode {mode!r} expects an input of shape {layout(axes or 2)}, but got shape {shape}; "
            "add the batch and the channels with x[None], or use 'linear' for one axis and 'trilinear' for three"
        )
    if not axes and (align_corners is not None or antialias):
        raise ValueError(
            f"interpolate: align_corners and antialias have no meaning in mode {mode!r}; "
            f"leave them out, or use one of {list(_SMOOTH_MODES)}"
        )


def _factors(scale_factor: Any, axes: int) -> list[float]:
    factors = [float(x) for x in (scale_factor if np.ndim(scale_factor) else [scale_factor] * axes)]
    if len(factors) != axes or not all(0 < x < math.inf for x in factors):
        raise ValueError(
            f"interpolate: scale_factor must be a positive number, or {axes} of them, but got {scale_factor}"
        )
    return factors


def _way(
    mode: str, length: int, count: int, factor: float | None, align_corners: bool, antialias: bool
) -> Resampling | None:
    """None stands for an axis that stays as it is."""
    step = length / count if factor is None else 1 / factor
    if count == length and (step == 1 or align_corners or mode == "area"):
        return None
    if mode not in _SMOOTH_MODES:
        return Resampling(mode, length, count, step=step)
    kind = "antialiased " * antialias + ("cubic" if mode == "bicubic" else "linear")
    if align_corners:
        step = (length - 1) / (count - 1) if count > 1 else 0.0
    return Resampling(kind, length, count, 0.0 if align_corners and not antialias else (step - 1) / 2, step)


def interpolate(
    input: ArrayLike,
    size: Ints | None = None,
    scale_factor: Factors | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the last axes of (batch, channels, ...) to a `size`, or by a `scale_factor`.

    `mode` is "nearest", "nearest-exact", "area", "linear", "bilinear", "bicubic" or "trilinear". With `align_corners`,
    the centres of the corner pixels stay in place, and without it their outer edges do.

    >>> nn.functional.interpolate([[[0.0, 4.0]]], scale_factor=2, mode="linear")
    Tensor([[[0., 1., 3., 4.]]])
    """
    is_nearest = mode in ("nearest", "nearest-exact")
    x = as_tensor(input) if is_nearest else as_features(input)
    _check_mode(x.shape, mode, align_corners, antialias)
    if (size is None) == (scale_factor is None):
        raise ValueError(f"interpolate: give one of size and scale_factor, but got {size} and {scale_factor}")
    lengths = x.shape[2:]
    factors: Sequence[float | None] = [None] * len(lengths)
    if scale_factor is not None:
        given = _factors(scale_factor, len(lengths))
        size = [n * int(factor) if factor.is_integer() else math.floor(n * factor) for n, factor in zip(lengths, given)]
        factors = factors if recompute_scale_factor else given
    counts = per_axis("interpolate", "size", size, len(lengths))
    copies = tuple([count // n for count, n in zip(counts, lengths)])
    is_stretched = all(f is None or f.is_integer() for f in factors) and not antialias and mode != "area"
    if is_stretched and is_free(*lengths, *counts) and (has_unknown(*copies) or not is_nearest):
        return apply(RESIZE, x, counts, mode, bool(align_corners))
    if is_nearest and all(
        n * k == count and f in (None, k) for n, k, count, f in zip(lengths, copies, counts, factors)
    ):
        return apply(ENLARGE, x, tuple(map(int, copies)))
    each = zip(lengths, counts, factors)
    ways = [_way(mode, int(n), int(count), factor, bool(align_corners), antialias) for n, count, factor in each]
    return apply(RESAMPLE, x, tuple(ways), False) if any(ways) else x.copy()


class Upsample(Module):
    """`interpolate` as a module.

    >>> nn.Upsample(scale_factor=2)(tg.ones((5, 3, 14, 14))).shape
    (5, 3, 28, 28)
    """

    def __init__(
        self,
        size: Ints | None = None,
        scale_factor: Factors | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def forward(self, input: ArrayLike) -> Tensor:
        return interpolate(
            input, self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor
        )

    def extra_repr(self) -> str:
        target = f"size={self.size}" if self.scale_factor is None else f"scale_factor={self.scale_factor}"
        return f"{target}, mode={self.mode!r}"


class UpsamplingNearest2d(Upsample):
    """`Upsample` in mode "nearest"."""

    def __init__(self, size: Ints | None = None, scale_factor: Factors | None = None) -> None:
        super().__init__(size, scale_factor)


class UpsamplingBilinear2d(Upsample):
    """`Upsample` in mode "bilinear", with `align_corners`."""

    def __init__(self, size: Ints | None = None, scale_factor: Factors | None = None) -> None:
        super().__init__(size, scale_factor, "bilinear", align_corners=True)
