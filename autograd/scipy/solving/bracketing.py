"""Brent's method for one equation: interpolation where that goes well, and bisection where it does not."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tapegrad.autograd.control.conditional import while_loop
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.arithmetic import maximum, minimum
from tapegrad.autograd.ops.creation import full
from tapegrad.autograd.ops.elementary import sign
from tapegrad.autograd.ops.logic import isnan, where
from tapegrad.autograd.scipy.solving.outcomes import chosen
from tapegrad.autograd.scipy.solving.slopes import Map


class Point(NamedTuple):
    x: Tensor
    value: Tensor


class Bracket(NamedTuple):
    """The root is between `best` and `other`. `last` was the best before."""

    best: Point
    other: Point
    last: Point
    step: Tensor
    step_before: Tensor
    nit: Tensor
    slack: Tensor  # half of the tolerance

    def is_closed(self) -> Tensor:
        return (self.best.value == 0) | (abs(self.other.x - self.best.x) <= 2 * self.slack)


def narrowed(function: Map, a: Point, b: Point, xtol: float | Tensor, rtol: float | Tensor, maxiter: int) -> Bracket:
    """Nothing may be recorded. If the signs at the ends do not differ, it ends at the one that is nearer to 0."""
    rtol = maximum(rtol, 4 * float(np.finfo(a.x.dtype).eps))

    def ordered(new: Point, other: Point, last: Point, step: Tensor, step_before: Tensor, count: Tensor) -> Bracket:
        swaps = abs(other.value) < abs(new.value)
        best, other, last = chosen(swaps, other, new), chosen(swaps, new, other), chosen(swaps, new, last)
        return Bracket(best, other, last, step, step_before, count, ((xtol + rtol * abs(best.x)) / 2).astype(a.x.dtype))

    def goes_on(now: Bracket) -> Tensor:
        has_root = sign(now.best.value) != sign(now.other.value)
        return has_root & ~now.is_closed() & ~isnan(now.best.value) & (now.nit < maxiter)

    def advance(now: Bracket) -> Bracket:
        best, other, last = now.best, now.other, now.last
        half = (other.x - best.x) / 2
        # x as a function of the value, in Newton's form: through two points, or through three if they differ.
        near, far = (last.x - best.x) / (last.value - best.value), (other.x - last.x) / (other.value - last.value)
        bend = where(last.x == other.x, 0, (far - near) / (other.value - best.value))
        guess = best.value * (last.value * bend - near)
        is_good = (abs(now.step_before) > now.slack) & (abs(best.value) < abs(last.value)) & (guess * sign(half) >= 0)
        is_good = is_good & (2 * abs(guess) < minimum(abs(now.step_before), 3 * abs(half) - now.slack))
        step, step_before = where(is_good, guess, half), where(is_good, now.step, half)
        x = best.x + where(abs(step) > now.slack, step, sign(half) * now.slack)
        new = Point(x, function(x))
        has_crossed = sign(new.value) != sign(best.value)
        step, step_before = (where(has_crossed, x - best.x, each) for each in (step, step_before))
        return ordered(new, chosen(has_crossed, best, other), best, step, step_before, now.nit + 1)

    return while_loop(goes_on, advance, ordered(b, a, a, b.x - a.x, b.x - a.x, full((), 0, device=a.x.device)))
