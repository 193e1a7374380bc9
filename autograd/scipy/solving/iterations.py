"""Iterations that solve several equations. Nothing may be recorded while they run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd.control.conditional import while_loop
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.arithmetic import maximum, minimum
from tapegrad.autograd.ops.creation import eye, full, zeros, zeros_like
from tapegrad.autograd.ops.diagonals import diag, diagonal
from tapegrad.autograd.ops.elementary import sqrt
from tapegrad.autograd.ops.linalg.solving import solve
from tapegrad.autograd.ops.logic import isfinite, where
from tapegrad.autograd.scipy.solving.inverses import invertible
from tapegrad.autograd.scipy.solving.krylov import least_residual, length
from tapegrad.autograd.scipy.solving.slopes import Map, finite_part

RUNNING, CONVERGED, TOO_MANY, STUCK = range(4)

_DEPTH = 8  # the number of earlier iterates that Anderson's method mixes


class Iterate(NamedTuple):
    """`value` is what the function gives at `x`, and `memory` is the method's own."""

    x: Tensor
    value: Tensor
    memory: Any
    status: Tensor
    nit: Tensor


Advance = Callable[[Tensor, Tensor, Any], tuple[Tensor, Tensor, Any, Tensor, Tensor]]
"""From an x, its value and the memory, to the next three, and whether the method has converged or is stuck."""


def _iterate(advance: Advance, x: Tensor, value: Tensor, memory: Any, limit: int, is_done: Tensor) -> Iterate:
    def step(now: Iterate) -> Iterate:
        x, value, memory, has_converged, is_stuck = advance(now.x, now.value, now.memory)
        status = where(has_converged, CONVERGED, where(now.nit + 1 >= limit, TOO_MANY, RUNNING))
        is_stuck = (is_stuck & ~has_converged) | ~(isfinite(x).all() & isfinite(value).all())
        return Iterate(x, value, memory, where(is_stuck, STUCK, status), now.nit + 1)

    zero = full((), 0, device=x.device)
    start = Iterate(x, value, memory, where(is_done, CONVERGED, zero + RUNNING), zero)
    return while_loop(lambda now: now.status == RUNNING, step, start)


def _eps(x: Tensor) -> float:
    return float(np.finfo(x.dtype).eps)


def _attainable(tolerance: Any, x: Tensor) -> Tensor:
    return maximum(tolerance, 16 * _eps(x)).astype(x.dtype)


def dogleg(
    function: Map, jacobian: Callable[[Tensor, Tensor], Tensor], x: Tensor, xtol: float | Tensor, limit: int
) -> Iterate:
    """Powell's method. Within a radius, it goes downhill at first, and then turns towards Newton's step.

    Lengths are measured in units that give each column of the Jacobian a size of about 1.
    """

    def advance(x: Tensor, value: Tensor, memory: Any) -> Any:
        units, radius, extent = memory
        matrix = finite_part(jacobian(x, value))
        units = maximum(units, sqrt((matrix * matrix).sum(axis=0)))
        scale = where(units == 0, 1, units)
        matrix, size, misfit = matrix / scale, length(scale * x), length(value)
        radius = where(radius < 0, where(size == 0, maximum(misfit, 1) * 100, 100 * size), radius)
        newton, downhill = -solve(invertible(matrix), value), -(value @ matrix)
        step = _bent(newton, downhill * finite_part((length(downhill) / length(matrix @ downhill)) ** 2), radius)

        new = function(x + step / scale)
        gain = (1 - (length(new) / misfit) ** 2) / (1 - (length(value + matrix @ step) / misfit) ** 2)
        is_better = length(new) < misfit
        radius = where(
            is_better & (gain > 0.1), where(gain > 0.5, maximum(radius, 2 * length(step)), radius), length(step) / 2
        )
        extent = maximum(extent, minimum(size, misfit))  # for a root at 0, which no relative tolerance would find
        has_converged = (length(newton) <= _attainable(xtol, x) * size + 16 * _eps(x) * extent) | (new == 0).all()
        x, value = where(is_better, x + step / scale, x), where(is_better, new, value)
        return x, value, (units, radius, extent), has_converged, ~(radius > _eps(x) * maximum(size, _eps(x) * misfit))

    value, zero = function(x), zeros_like(x).sum()
    return _iterate(advance, x, value, (zeros_like(x), zero - 1, zero), limit, (value == 0).all())


def _bent(newton: Tensor, descent: Tensor, radius: Tensor) -> Tensor:
    """Where the path from 0 by way of `descent` to `newton` leaves the radius, if it does."""
    onward = (newton - descent) / length(newton - descent)
    along, inside = descent @ onward, radius**2 - descent @ descent
    turned = descent + (sqrt(along**2 + inside) - along) * onward
    return where(length(newton) <= radius, newton, where(inside <= 0, descent * (radius / length(descent)), turned))


def newton_krylov(
    function: Map, product: Callable[[Tensor, Tensor, Tensor], Tensor], x: Tensor, xtol: float | Tensor, limit: int
) -> Iterate:
    """Newton's method with a line search. `product(x, value, v)` multiplies by the Jacobian, which is never formed."""

    def advance(x: Tensor, value: Tensor, extent: Tensor) -> Any:
        step, error = least_residual(lambda v: product(x, value, v), -value, 1e-3)

        def is_too_long(trial: tuple[Tensor, Tensor]) -> Tensor:
            return (trial[0] > 1e-6) & ~(length(trial[1]) < (1 - 1e-4 * trial[0]) * length(value))

        def shorter(trial: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            return trial[0] / 2, function(x + trial[0] / 2 * step)

        part, new = while_loop(is_too_long, shorter, (zeros_like(extent) + 1, function(x + step)))
        is_better, extent = length(new) < length(value), maximum(extent, minimum(length(x), length(step)))
        is_small = length(step) <= _attainable(xtol, x) * length(x) + 16 * _eps(x) * extent
        x, value = where(is_better, x + part * step, x), where(is_better, new, value)
        return x, value, extent, (is_small & (error < 0.1)) | (value == 0).all(), ~is_better

    value = function(x)
    return _iterate(advance, x, value, zeros_like(x).sum(), limit, (value == 0).all())


def newton_each(
    function: Map,
    step_from: Callable[[Tensor, Tensor], Tensor],
    x: Tensor,
    tol: float | Tensor,
    rtol: float | Tensor,
    limit: int,
) -> Iterate:
    """Newton's method or the like, for equations that each have one unknown."""

    def advance(x: Tensor, value: Tensor, memory: None) -> Any:
        step = where(value == 0, 0, step_from(x, value))
        has_converged = (abs(step) <= tol + maximum(rtol, 4 * _eps(x)) * abs(x)).all()
        return x - step, function(x - step), None, has_converged, ~isfinite(step).all()

    value = function(x)
    return _iterate(advance, x, value, None, limit, (value == 0).all())


def _is_settled(x: Tensor, change: Tensor, xtol: Tensor, extent: Tensor) -> Tensor:
    """Each element must be, unless its change is lost in the rounding of the largest that there has been."""
    return (abs(change) <= xtol * abs(x) + 16 * _eps(x) * maximum(extent, abs(x).max())).all()


def repeated(function: Map, x: Tensor, xtol: float | Tensor, limit: int) -> Iterate:
    """x = function(x), again and again."""
    extent = abs(x).max()

    def advance(x: Tensor, value: Tensor, memory: None) -> Any:
        return value, function(value), None, _is_settled(x, value - x, _attainable(xtol, x), extent), False

    value = function(x)
    return _iterate(advance, x, value, None, limit, (value == x).all())


def steffensen(function: Map, x: Tensor, xtol: float | Tensor, limit: int, is_due: Tensor) -> Iterate:
    """A fixed point, if each element depends on itself alone. It extrapolates from two iterations at a time."""
    extent, xtol = abs(x).max(), _attainable(xtol, x)

    def advance(x: Tensor, value: Tensor, memory: None) -> Any:
        second = function(value)
        bend = second - 2 * value + x
        new = where(bend == 0, second, x - (value - x) ** 2 / bend)
        # A steep function makes for small steps even where it is far from its fixed point.
        is_settled = _is_settled(x, new - x, xtol, extent) & _is_settled(x, value - x, sqrt(xtol), extent)
        return new, function(new), None, is_settled, False

    value = function(x)
    return _iterate(advance, x, value, None, limit, ~is_due | (value == x).all())


def anderson(function: Map, x: Tensor, xtol: float | Tensor, limit: int, is_due: Tensor) -> Iterate:
    """A fixed point. The next x is the mixture of the last few values whose residuals would most nearly cancel."""
    extent, depth, limits = abs(x).max(), min(_DEPTH, len(x)), np.finfo(x.dtype)

    def advance(x: Tensor, value: Tensor, memory: Any) -> Any:
        value_changes, residual_changes, products, count = memory
        residual, row = value - x, count % depth
        damping = diag(float(limits.eps) ** 0.6 * diagonal(products) + float(limits.tiny) ** 0.5)
        new = value - solve(products + damping, residual_changes @ residual) @ value_changes
        new_value = function(new)

        # A mixture that does much worse than its parts is dropped with them, and the next step is a plain one.
        is_plain = (products == 0).all()
        is_kept = is_plain | (length(new_value - new) < 2 * length(residual))
        new, new_value = where(is_kept, new, x), where(is_kept, new_value, value)
        change = (new_value - new) - residual
        size = where(length(change) == 0, np.inf, length(change))
        value_changes, residual_changes = where(is_kept, value_changes, 0), where(is_kept, residual_changes, 0)
        value_changes[row], residual_changes[row] = (new_value - value) / size, change / size
        products, overlaps = where(is_kept, products, 0), residual_changes @ (change / size)
        products[row], products[:, row] = overlaps, overlaps
        is_settled = _is_settled(new, new_value - new, _attainable(xtol, x), extent)
        return new, new_value, (value_changes, residual_changes, products, count + 1), is_settled, False

    value, changes = function(x), zeros((depth, len(x)), x.dtype, device=x.device)
    memory = changes, changes, 0 * eye(depth, dtype=x.dtype, device=x.device), full((), 0, device=x.device)
    return _iterate(advance, x, value, memory, limit, ~is_due | (value == x).all())
