"""A search along a line for a step that meets the strong Wolfe conditions (Nocedal and Wright, section 3.5).

Its constants and safeguards are PyTorch's, so that L-BFGS takes the same steps.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from tapegrad.backends.arrays.dtypes import Array

_DECREASE, _CURVATURE = 1e-4, 0.9


class Point(NamedTuple):
    step: float
    loss: float
    slope: float  # along the line
    grad: Array


def _cubic_minimum(a: Point, b: Point, low: float, high: float) -> float:
    """Where the cubic with both points' losses and slopes is least, within the bounds; or else their middle."""
    if a.step != b.step:
        mixed = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.step - b.step)
        square = mixed * mixed - a.slope * b.slope
        if 0 <= square < math.inf:
            left, right = (a, b) if a.step < b.step else (b, a)
            root = math.sqrt(square)
            if divisor := right.slope - left.slope + 2 * root:
                best = right.step - (right.step - left.step) * (right.slope + root - mixed) / divisor
                return min(max(best, low), high)
    return (low + high) / 2


def strong_wolfe(probe: Callable[[float], Point], start: Point, step: float, resolution: float, retries: int) -> Point:
    """The best point found. It tries `step` first, then at most `retries` others, no closer than `resolution`."""

    def is_too_high(point: Point) -> bool:  # as is one whose loss or slope is not finite
        bound = start.loss + _DECREASE * point.step * start.slope
        return point.loss > bound or not math.isfinite(point.loss + point.slope)

    def is_flat(point: Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * start.slope

    # Stride out until a minimum lies between two points.
    previous, point, tries = start, probe(step), 0
    while not (is_too_high(point) or (tries > 1 and point.loss >= previous.loss)):
        if is_flat(point) or tries >= retries:
            return point
        if point.slope >= 0:
            break
        step = _cubic_minimum(previous, point, point.step + 0.01 * (point.step - previous.step), 10 * point.step)
        previous, point, tries = point, probe(step), tries + 1

    # Close in on it.
    is_lower = point.loss < previous.loss and math.isfinite(point.loss + point.slope)
    best, other = (point, previous) if is_lower else (previous, point)
    was_near_an_end = False
    while tries < retries and abs(other.step - best.step) >= resolution:
        low, high = sorted((best.step, other.step))
        step, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        is_near_an_end = min(high - step, step - low) < margin
        if is_near_an_end and (was_near_an_end or not low < step < high):
            step, is_near_an_end = high - margin if high - step < step - low else low + margin, False
        point, tries, was_near_an_end = probe(step), tries + 1, is_near_an_end
        if is_too_high(point) or point.loss >= best.loss:
            best, other = (point, best) if point.loss < best.loss and math.isfinite(point.slope) else (best, point)
        elif is_flat(point):
            return point
        else:
            best, other = point, best if point.slope * (other.step - best.step) >= 0 else other
    return best
