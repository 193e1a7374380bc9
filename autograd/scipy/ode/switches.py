"""Finds out whether the right-hand side has a jump or a kink within a step, at a time that has a derivative.

With `if t > start_of_treatment`, or `if y[0] > limit`, moving the jump moves the solution. But a comparison has no
derivative, so the steps would leave that out. Most comparisons only make a kink, as in `max(y, 0)`. So where one has
changed its outcome, bisection finds the place, and compares the slopes on either side.

A kink in the slope is a jump in the slope's derivative. A first derivative needs a short step there, and a second one
leaves out what moving the kink adds.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd.control.conditional import while_loop
from tapegrad.autograd.core.apply import apply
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

_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "maximum", "minimum")
_CORNERS, _EXTREMES = ("absolute", "relu", "leaky_relu", "elu"), ("max", "min")
_SIGNS = {"copysign": 1} | dict.fromkeys(("sign", "heaviside", *_CORNERS), 0)  # and the operand whose sign counts
_POSITIONS = ("argmax", "argmin", "argsort", "searchsorted")
_STAIRS = {"floor": "floor", "ceil": "ceil", "trunc": "trunc", "rint": "rint"}
_STAIRS |= dict.fromkeys(("floor_divide", "remainder", "fmod"), "floor_divide")
_SWITCHES = {*_COMPARISONS, *_SIGNS, *_STAIRS, *_POSITIONS, *_EXTREMES}
_CONTINUOUS = {*_CORNERS, *_EXTREMES, "maximum", "minimum"}

_MOST_PROBES = 200  # in one step
_NOTICED = 0.003  # about how much of a kink's effect shows in a method's estimate of its error
_FAINTEST = 1e-5  # the least effect on a second derivative, beside the state, that can be told from rounding


class Probe(NamedTuple):
    """`sides` differs if any op has changed sides, and `outcomes` if one that may jump has. `ties` counts the close."""

    part: Tensor
    slope: Tensor
    sides: Tensor
    outcomes: Tensor
    ties: Tensor


class _Search(NamedTuple):
    before: Probe
    after: Probe
    has_jumped: Tensor
    probes: Tensor


def _outcome(op: Op, operands: Sequence[Any], settings: Sequence[Any], scale: Tensor) -> tuple[Tensor, Tensor]:
    """On which side of its jumps or kinks an op is, and whether it is close to one."""
    values = [stop_gradient(as_tensor(x)).real for x in operands]
    if op.name in _STAIRS:
        side = FUNCTIONS[_STAIRS[op.name]](*values)
    elif op.name in _POSITIONS:
        side = apply(op, *values, *settings)
    elif op.name in _EXTREMES:
        side = values[0] == apply(op, values[0], settings[0], True)
    else:
        a, b = (values[_SIGNS[op.name]], 0.0) if op.name in _SIGNS else values
        return 1.0 * (a > b) - 1.0 * (a < b), abs(a - b) <= 1e-4 * (abs(a) + abs(b) + scale)
    return side, side == side


class Switches:
    """Watches the ops of a field that choose by a value with a derivative. `may_...` say whether it has seen any."""

    def __init__(self, field: Field) -> None:
        self._field, self.may_jump, self.may_bend = field, False, False

    def probe(self, t: Tensor, h: Tensor, ends: tuple[Tensor, Tensor], part: Tensor) -> Probe:
        """At a `part` of the straight line between the states at the ends of a step."""
        y = ends[0] + part.astype(ends[0].dtype) * (ends[1] - ends[0])
        scale, totals = abs(y).max() + abs(t), zeros_like(y.sum() + h, np.float64, shape=(3,))
        numbers = itertools.count()

        def see(op: Op, operands: Sequence[Any], *settings: Any) -> None:
            chooses = operands[_SIGNS[op.name] :][:1] if op.name in _SIGNS else operands
            if op.name in _SWITCHES and any(isinstance(x, Tensor) and has_derivative(x) for x in chooses):
                self.may_bend = True
                side, is_close = _outcome(op, operands, settings, scale)
                side = where(side == side, side, 0).astype(np.float64)
                summary = (side * pattern(side, next(numbers))).sum()
                totals[0] += summary  # a write can leave a branch of the field
                if op.name not in _CONTINUOUS:
                    self.may_jump = True
                    totals[1] += summary
                    totals[2] += is_close.sum()

        slope = offering(self._field, see)(stop_gradient(t + part * h), stop_gradient(y).requires_grad_())
        return Probe(part, stop_gradient(slope), *[totals[i].copy() for i in range(3)])


def has_jump(probe: Callable[[Tensor], Probe], first: Probe, last: Probe, least: Tensor, counts: Tensor) -> Tensor:
    """Whether the slope jumps by more than `least` between two probes of a step, if that `counts`."""
    noise = float(np.finfo(first.slope.dtype).eps) ** 0.25 * (abs(first.slope) + abs(last.slope))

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

    no, zero = (full((), x, device=least.device) for x in (False, 0))
    return while_loop(goes_on, halved, _Search(first, last, no, zero)).has_jumped


def judge_kink(error: Tensor, part: Tensor, rtol: Tensor) -> tuple[Tensor, Tensor]:
    """For a step across a kink: whether it is too long, and whether second derivatives miss something in it.

    `error` is the state's, over its tolerance, and the step takes this `part` of the time in which the state changes.
    A kink's error goes as the square of that part. Each derivative moves the kink, and so has one power less: the first
    is cured by a short step, and the second by none. Where the slope only seems to have a kink, as `v * abs(v)` does,
    the error has a higher power, and a short step shows that.
    """
    first = error / (_NOTICED * part)
    is_sharp = first / part * rtol > _FAINTEST
    return (part > rtol) & ((first > 30) | (is_sharp & (part > 30 * rtol))), is_sharp
