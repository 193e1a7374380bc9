"""Finds out whether the right-hand side jumps within a step, at a time that has a derivative.

With `if t > start_of_treatment`, or `if y[0] > limit`, moving the jump moves the solution. But a comparison has no
derivative, so the steps would leave that out. Most comparisons only make a kink, as in `max(y, 0)`, which is harmless.
So where one has changed its outcome, bisection finds the place, and compares the slopes on either side.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd.control.conditional import while_loop
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.creation import full, zeros_like
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.publish import FUNCTIONS
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.scipy.ode.offering import offering
from tapegrad.autograd.scipy.ode.stepper import Field
from tapegrad.autograd.scipy.solving.outcomes import chosen, has_derivative
from tapegrad.autograd.scipy.solving.unknowns import pattern
from tapegrad.autograd.transforms.differentiation import stop_gradient

_COMPARISONS = ("less", "less_equal", "greater", "greater_equal")
_SIGNS = {"sign": 0, "heaviside": 0, "copysign": 1}  # and the operand whose sign counts
_STAIRS = {"floor": "floor", "ceil": "ceil", "trunc": "trunc", "rint": "rint"}
_STAIRS |= dict.fromkeys(("floor_divide", "remainder", "fmod"), "floor_divide")
_MOST_PROBES = 200  # in one step


class _Probe(NamedTuple):
    """At a `part` of the step. `outcomes` differs if any comparison's does, and `ties` counts those that are close."""

    part: Tensor
    slope: Tensor
    outcomes: Tensor
    ties: Tensor


class _Search(NamedTuple):
    before: _Probe
    after: _Probe
    has_jumped: Tensor
    probes: Tensor


def _outcome(op: Op, operands: Sequence[Any], scale: Tensor) -> tuple[Tensor, Tensor]:
    """On which side of its jumps an op is, and whether it is close to one."""
    values = [stop_gradient(as_tensor(x)).real for x in operands]
    if op.name in _STAIRS:
        stair = FUNCTIONS[_STAIRS[op.name]](*values)
        return stair, stair == stair
    a, b = values if op.name in _COMPARISONS else (values[_SIGNS[op.name]], 0.0)
    side = FUNCTIONS[op.name](a, b) if op.name in _COMPARISONS else FUNCTIONS["sign"](a)
    return side, abs(a - b) <= 1e-4 * (abs(a) + abs(b) + scale)


def jumps_in_step(
    field: Field, t: Tensor, h: Tensor, ends: tuple[Tensor, Tensor], parts: Tensor, least: Tensor, counts: Tensor
) -> Tensor | None:
    """It looks between two `parts` of the step, if that `counts`, for a jump in the slope of more than `least`.

    None says that the field compares nothing that has a derivative.
    """
    start, end = ends
    has_switches = False

    def probe(part: Tensor) -> _Probe:
        y = start + part.astype(start.dtype) * (end - start)
        scale, totals = abs(y).max() + abs(t), zeros_like(end.sum() + h, np.float64, shape=(2,))
        numbers = itertools.count()

        def see(op: Op, operands: Sequence[Any]) -> None:
            nonlocal has_switches
            may_jump = op.name in _COMPARISONS or op.name in _SIGNS or op.name in _STAIRS
            if may_jump and any(isinstance(x, Tensor) and has_derivative(x) for x in operands):
                has_switches = True
                side, is_close = _outcome(op, operands, scale)
                side = where(side == side, side, 0).astype(np.float64)
                totals[0] += (side * pattern(side, next(numbers))).sum()  # a write can leave a branch of the field
                totals[1] += is_close.sum()

        slope = offering(field, see)(stop_gradient(t + part * h), stop_gradient(y).requires_grad_())
        return _Probe(part, stop_gradient(slope), totals[0].copy(), totals[1].copy())

    last = probe(parts[1])
    if not has_switches and current_trace():  # which has seen every branch
        return None
    first = probe(parts[0])
    if not has_switches:
        return None
    noise = float(np.finfo(start.dtype).eps) ** 0.25 * (abs(first.slope) + abs(last.slope))

    def goes_on(now: _Search) -> Tensor:
        differ = now.before.outcomes != now.after.outcomes
        return counts & differ & ~now.has_jumped & (now.probes < _MOST_PROBES)

    def halved(now: _Search) -> _Search:
        middle = probe((now.before.part + now.after.part) / 2)
        is_alike = middle.outcomes == now.before.outcomes
        before, after = chosen(is_alike, middle, now.before), chosen(is_alike, now.after, middle)
        width, differ = after.part - before.part, (abs(after.slope - before.slope) > noise + least).any()
        is_found = width < where(differ, 2.0**-40, 2.0**-6)
        # Without a tie on both sides, it is a jump at a fixed time that has changed the outcomes.
        jumps = differ & (before.ties > 0) & (after.ties > 0)
        return _Search(chosen(is_found, after, before), chosen(is_found, last, after), is_found & jumps, now.probes + 1)

    no, zero = (full((), x, device=start.device) for x in (False, 0))
    return while_loop(goes_on, halved, _Search(first, last, no, zero)).has_jumped
