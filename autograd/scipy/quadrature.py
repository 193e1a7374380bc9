"""Integrals of samples."""

from __future__ import annotations

from typing import SupportsIndex

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.casting import as_float_tensor
from tapegrad.autograd.ops.creation import ones, zeros_like
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.publish import function_of
from tapegrad.autograd.ops.settings import as_axis
from tapegrad.autograd.ops.shapes import moveaxis
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.compiler.ir.lengths import has_unknown

published = function_of("scipy.integrate")


def _samples_and_steps(
    caller: str, y: ArrayLike, x: ArrayLike | None, dx: ArrayLike, axis: SupportsIndex
) -> tuple[Tensor, Tensor]:
    """Both along their last axis."""
    samples = as_float_tensor(y)
    place = as_axis(caller, axis, samples.ndim)
    count = samples.shape[place]
    if not count:
        raise ValueError(f"{caller}: y has shape {samples.shape}, with no samples along axis {place}; give one or more")
    samples = moveaxis(samples, place, -1)
    if x is None:
        return samples, ones(count - 1, samples.real.dtype, device=samples.device) * dx
    points = as_float_tensor(x)
    if points.ndim not in (1, samples.ndim) or points.shape[place if points.ndim > 1 else 0] != count:
        raise ValueError(
            f"{caller}: x has shape {points.shape}, but must be a vector of {count} points, or have y's axes"
        )
    points = moveaxis(points, place, -1) if points.ndim > 1 else points
    return samples, points[..., 1:] - points[..., :-1]


@published
def cumulative_trapezoid(
    y: ArrayLike,
    x: ArrayLike | None = None,
    dx: ArrayLike = 1.0,
    axis: SupportsIndex = -1,
    initial: float | None = None,
) -> Tensor:
    """The running integral of `y` along an axis, which becomes one shorter unless `initial` is 0.

    >>> tg.scipy.integrate.cumulative_trapezoid([0.0, 2.0, 4.0], initial=0)
    Tensor([0., 1., 4.])
    """
    if initial is not None and initial != 0:
        raise ValueError(f"cumulative_trapezoid: initial must be None or 0, but is {initial}; add it to the result")
    samples, steps = _samples_and_steps("cumulative_trapezoid", y, x, dx, axis)
    totals = (steps * (samples[..., 1:] + samples[..., :-1]) / 2).cumsum(-1)
    if initial is not None:
        totals = concatenate([zeros_like(totals.sum(-1, keepdims=True)), totals], -1)
    return moveaxis(totals, -1, axis)


def _ratio(a: Tensor, b: Tensor) -> Tensor:
    """0 where two points coincide, as in SciPy."""
    return where(b == 0, 0, a / where(b == 0, 1, b))


def _simpsons_weights(count: int) -> np.ndarray:
    """For samples that are 1 apart."""
    weights, end = np.zeros(count), count - 1 - (count - 1) % 2
    for i, weight in enumerate((1, 4, 1)):
        weights[i : end - 1 + i : 2] += weight / 3
    if count % 2 == 0:
        weights[-3:] += np.array([-1, 8, 5]) / 12
    return weights


@published
def simpson(y: ArrayLike, x: ArrayLike | None = None, *, dx: ArrayLike = 1.0, axis: SupportsIndex = -1) -> Tensor:
    """The integral of `y` along an axis, from a parabola through each pair of intervals. They may be uneven.

    >>> tg.scipy.integrate.simpson([0.0, 9.0, 36.0], dx=3)
    Tensor(72.)
    """
    samples, steps = _samples_and_steps("simpson", y, x, dx, axis)
    count = samples.shape[-1]
    if count < 3:
        return (steps * (samples[..., 1:] + samples[..., :-1]) / 2).sum(-1)
    if x is None and count > 3 and not has_unknown(count) and not as_tensor(dx).ndim:
        return (samples * _simpsons_weights(count).astype(samples.real.dtype)).sum(-1) * steps[0]
    end = count - 1 - (count - 1) % 2
    left, middle, right = (samples[..., i : end - 1 + i : 2] for i in range(3))
    a, b = steps[..., 0:end:2], steps[..., 1:end:2]
    weighted = (2 - _ratio(b, a)) * left + _ratio((a + b) ** 2, a * b) * middle + (2 - _ratio(a, b)) * right
    total = ((a + b) / 6 * weighted).sum(-1)
    if count % 2:
        return total
    # One interval is left over. It takes the parabola through the last three points.
    (left, middle, right), a, b = (samples[..., i] for i in (-3, -2, -1)), steps[..., -2], steps[..., -1]
    weighted = _ratio(2 * b + 3 * a, a + b) * right + _ratio(b + 3 * a, a) * middle - _ratio(b * b, a * (a + b)) * left
    return total + b / 6 * weighted
