"""Solves a linear system from products with its matrix alone."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tapegrad.autograd.control.conditional import while_loop
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.creation import full, zeros
from tapegrad.autograd.ops.elementary import sqrt
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.scipy.solving.slopes import Map

_DEPTH = 12  # directions that are remembered
_PATIENCE = 200  # iterations in which the residual must shrink by a hundredth


class _Search(NamedTuple):
    """The matrix takes each row of `steps` to that of `images`, and those are orthonormal."""

    x: Tensor
    residual: Tensor
    steps: Tensor
    images: Tensor
    direction: Tensor
    nit: Tensor
    record: Tensor  # the size of the residual when it last shrank noticeably
    idle: Tensor


def length(x: Tensor) -> Tensor:
    return sqrt((x * x).sum())


def least_residual(product: Map, b: Tensor, tolerance: float) -> tuple[Tensor, Tensor]:
    """The x with `product(x) == b`, and the size of its residual relative to b's. Nothing may be recorded.

    Each iteration adds the direction that most shrinks the residual. Like GMRES, it cannot diverge. For a symmetric
    matrix, it loses nothing by forgetting old directions.
    """
    largest = abs(b).max()
    unit = b / where(largest == 0, 1.0, largest)  # so that no square underflows
    size = length(unit)

    def goes_on(now: _Search) -> Tensor:
        return (length(now.residual) > tolerance * size) & (now.idle < _PATIENCE)

    def advance(now: _Search) -> _Search:
        image = product(now.direction)
        overlaps = now.images @ image
        image, step = image - overlaps @ now.images, now.direction - overlaps @ now.steps
        norm = length(image)
        image, step = (x / where(norm == 0, np.inf, norm) for x in (image, step))
        now.steps[now.nit % _DEPTH], now.images[now.nit % _DEPTH] = step, image
        gain = image @ now.residual
        residual = now.residual - gain * image
        left = length(residual)
        direction = where(abs(gain) > 0.01 * left, residual, image)  # a residual that has not moved shows nothing new
        has_shrunk = left < 0.99 * now.record
        record, idle = where(has_shrunk, left, now.record), where(has_shrunk, 0, now.idle + 1)
        return _Search(now.x + gain * step, residual, now.steps, now.images, direction, now.nit + 1, record, idle)

    memory, zero = zeros((_DEPTH, *b.shape), b.dtype, device=b.device), full((), 0, device=b.device)
    start = _Search(zeros(b.shape, b.dtype, device=b.device), unit, memory, memory, unit, zero, size, zero)
    x = while_loop(goes_on, advance, start).x
    return x * largest, length(product(x) - unit) / where(size == 0, 1.0, size)
