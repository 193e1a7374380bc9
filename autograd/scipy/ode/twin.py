"""Finds out whether a step is short enough for the derivatives, as well as for the state.

A state at rest has no error, so its steps grow without limit. Yet its derivative by a parameter may be on the move.
So a *twin* takes each step too: the same problem, with all that has a derivative nudged a little. The gap between the
two is about the derivative in one direction, and the difference of their errors is that gap's error.

A derivative may also swell a millionfold and shrink again, as in the jump of a relaxation oscillator. An error that
was small beside it then swamps it. So the twin also remembers its worst error, measured against the state.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.arithmetic import maximum, minimum
from tapegrad.autograd.ops.creation import full
from tapegrad.autograd.ops.logic import isfinite, isnan, where
from tapegrad.autograd.recording.grad_modes import no_grad
from tapegrad.autograd.recording.weak import Weak, strong, weak
from tapegrad.autograd.scipy.ode.offering import offering, outer_test
from tapegrad.autograd.scipy.ode.stepper import Field, Stepper, Trial
from tapegrad.autograd.scipy.solving.outcomes import has_derivative
from tapegrad.autograd.scipy.solving.unknowns import pattern
from tapegrad.autograd.transforms.differentiation import stop_gradient
from tapegrad.backends.arrays.dtypes import DType

_FARTHEST = 0.25  # the largest gap, as a part of the state, at which a twin is still like it
_REIN = 64  # the factor by which one that strays is brought nearer
_LEAST_OFFSET = 1e-60
_LENIENCE, _LENIENCE_FOR_THE_PAST = 10, 300  # multiples of the tolerance, up to which no step is called too long


class Twin(NamedTuple):
    """Its state is `gap` from the problem's. A parameter is nudged by a part of its own size, plus about `offset`.

    To keep it near, the gap and the nudges have been divided by `gain`.
    """

    gap: Tensor
    offset: Tensor
    gain: Tensor
    worst: Tensor


def _nudge(dtype: DType) -> float:
    """Large enough for a gap to stand well clear of rounding, and for a parameter's square to show in it."""
    return 2.0**-10 if np.finfo(dtype).bits == 64 else 2.0**-7


def first_twin(y: Tensor, rtol: Tensor, atol: Tensor) -> Twin:
    nudge, size = _nudge(y.dtype), abs(stop_gradient(y)) + atol / rtol
    offset, gain, worst = (full((), x, float, device=y.device) for x in (nudge, 1.0, 0.0))
    return Twin(nudge * has_derivative(y) * pattern(y, 0) * size, offset, gain, worst)


class Nudging:
    """Changes each tensor that a right-hand side takes from outside, and that has a derivative, as an op reads it."""

    def __init__(self) -> None:
        self._numbers: dict[int, tuple[Tensor, int]] = {}  # a tensor is nudged in the same way wherever it is used

    def field(self, field: Field, twin: Twin) -> Field:
        is_outer = outer_test()

        def see(op: Op, operands: Sequence[Any], *settings: Any) -> list[Any] | None:
            if not any(map(is_outer, operands)):
                return None
            return [self._nudged(x, twin) if is_outer(x) else x for x in operands]

        return offering(field, see)

    def _nudged(self, x: Tensor, twin: Twin) -> Tensor:
        """A number between 0 and 1 stays there, since many parameters must."""
        number, value = self._numbers.setdefault(id(x), (x, len(self._numbers) + 1))[1], strong(stop_gradient(x))
        size = abs(value)
        part, offset = ((each / twin.gain).astype(size.dtype) for each in (_nudge(x.dtype), twin.offset))
        value = value + pattern(value, number) * where(value.real > 0.5, -part * size, part * size + offset)
        return weak(value) if type(x) is Weak else value


class Escort:
    """Takes the step that `trial` took from `y`, in the twin's own field.

    Afterwards, `error` is the gap's over its tolerance, and `is_coarse` says whether the derivatives need finer steps.
    """

    def __init__(
        self,
        stepper: Stepper,
        field: Field,
        twin: Twin,
        t: Tensor,
        y: Tensor,
        h: Tensor,
        trial: Trial,
        rtol: Tensor,
        atol: Tensor,
    ) -> None:
        end, errors = stop_gradient((trial.y, list(trial.errors)))
        with no_grad():
            self.trial = stepper.step(field, t, y + twin.gap, field(t, y + twin.gap), h)
        self._twin, self._gap, nudge = twin, stop_gradient(self.trial.y) - end, _nudge(y.dtype)
        size, widest = maximum(abs(y), abs(end)), maximum(abs(twin.gap), abs(self._gap))
        self._distance = abs(self._gap).max() / (size + atol / rtol).max()

        misses = [stop_gradient(own) - other for own, other in zip(self.trial.errors, errors)]
        rounding = 16 * float(np.finfo(y.dtype).eps) * (size + widest / nudge)
        tolerance = (nudge / twin.gain).astype(y.dtype) * (atol + rtol * size) + rounding
        is_lost = isnan(self._distance) & (twin.offset < _LEAST_OFFSET)
        self.error = where(is_lost, 0, stepper.measure([x / tolerance for x in misses]))
        relative = stepper.measure([x / (tolerance + rtol * widest) for x in misses])
        is_swamped = twin.worst > _LENIENCE_FOR_THE_PAST * (1 + twin.gain * self._distance / nudge)
        self.is_coarse = ~(relative <= _LENIENCE) | is_swamped

    def next_twin(self, is_sound: Tensor, is_accepted: Tensor) -> Twin:
        """`is_sound` says whether the step suits the state. If not, it says nothing of the twin."""
        twin, gap = self._twin, where(is_accepted & isfinite(self._distance), self._gap, self._twin.gap)
        strays = is_sound & ~(self._distance <= _FARTHEST)  # a NaN too: it may have left the right-hand side's domain
        may_widen = is_accepted & (twin.gain > 1) & (self._distance < _FARTHEST / _REIN**2)
        factor = where(strays, 1 / _REIN, where(may_widen, _REIN, 1.0))
        return Twin(
            gap=gap * factor.astype(gap.dtype),
            offset=where(strays, twin.offset / _REIN, twin.offset),  # it may be huge for a parameter in small units
            gain=minimum(twin.gain / factor, _REIN**5.0),
            worst=where(is_accepted, maximum(twin.worst, self.error), twin.worst),
        )
