"""The loop that takes adaptive steps from one end of an interval to the other.

Its first *round* chooses steps for the state alone, so the values do not depend on whether anything is differentiated.
If the twin finds those too long, the loop goes back to the start for a second round, which gives the derivatives.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from tapegrad.autograd.control.conditional import while_loop
from tapegrad.autograd.control.counted import scan
from tapegrad.autograd.core.context import current_trace, is_grad_enabled
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.arithmetic import maximum, minimum
from tapegrad.autograd.ops.creation import full, zeros
from tapegrad.autograd.ops.elementary import sqrt
from tapegrad.autograd.ops.joining import stack
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.sorting import searchsorted
from tapegrad.autograd.recording.grad_modes import no_grad
from tapegrad.autograd.recording.lanes import any_example
from tapegrad.autograd.scipy.ode.offering import offering, outer_test
from tapegrad.autograd.scipy.ode.pieces import Pieces
from tapegrad.autograd.scipy.ode.stepper import Field, Stepper, Trial, mean_square
from tapegrad.autograd.scipy.ode.switches import Switches, has_jump, judge_kink
from tapegrad.autograd.scipy.ode.twin import Escort, Nudging, Twin, first_twin
from tapegrad.autograd.scipy.solving.outcomes import chosen, has_derivative
from tapegrad.autograd.transforms.differentiation import stop_gradient

RUNNING, FINISHED, STEP_TOO_SMALL, TOO_MANY_STEPS, STIFF, OUT_OF_ROOM, JUMPED = range(7)

_RESOLUTION = 10 * float(np.finfo(np.float64).eps)  # of a time, relative to its size
_STIFF_STEPS = 15


class Watch(NamedTuple):
    """Events. `values(t, y)` gives a vector, and the others have an item for each of its elements."""

    values: Field
    directions: Tensor
    limits: Tensor  # how often each may happen before it ends the solve


class Problem(NamedTuple):
    """Only `y`, `slope`, `start` and what `field` closes over have derivatives. Times are float64."""

    field: Field
    y: Tensor
    slope: Tensor
    start: Tensor
    end: Tensor
    direction: Tensor
    rtol: Tensor
    atol: Tensor
    first_step: Tensor | None
    min_step: Tensor
    max_step: Tensor
    max_steps: int  # between two outputs
    outputs: Tensor  # the times whose steps are to be kept. These and the `stops` are multiplied by the direction
    stops: Tensor | None  # times that no step may cross. The last is infinite
    room: int | None  # for this many steps, if all are to be kept
    watch: Watch | None


class Marched(NamedTuple):
    """`crossings` (rows, events) says which events happen in each of the `pieces`."""

    pieces: Pieces
    refined: Pieces | None
    crossings: Tensor | None
    status: Tensor
    t: Tensor
    attempts: Tensor  # in the first round
    has_values: Tensor  # whether that was completed
    has_kink: Tensor | None  # whether second derivatives miss something. None says that they cannot


class _Kinks(NamedTuple):
    sides: Tensor  # of the latest state, as a `Probe` has them
    has_crossed: Tensor


class _Round(NamedTuple):
    """What a second round starts afresh."""

    t: Tensor
    h: Tensor
    y: Tensor
    slope: Tensor
    twin: Twin | None
    kinks: _Kinks | None
    was_rejected: Tensor
    tries: Tensor  # since the last output
    reached: Tensor  # outputs
    row: Tensor
    stiff_steps: Tensor


class _Tally(NamedTuple):
    status: Tensor
    end: Tensor
    is_second: Tensor
    is_coarse: Tensor
    attempts: Tensor
    first_rows: Tensor


class _Events(NamedTuple):
    values: Tensor
    counts: Tensor
    crossings: Tensor


class _State(NamedTuple):
    round: _Round
    tally: _Tally
    rows: tuple[Tensor, Tensor]  # the spans and terms of the latest round. The last row is a spare
    first_rows: tuple[Tensor, Tensor] | None
    events: _Events | None


def march(problem: Problem, stepper: Stepper, patience: int | None = None, is_due: Tensor | bool = True) -> Marched:
    """With `patience`, it gives up as STIFF if stability would call for more steps than that."""
    has_twin = has_derivative(problem.y) or has_derivative(problem.slope)
    if not has_twin and is_grad_enabled():
        # A parameter may be read only later on, or only in a comparison.
        is_outer, seen = outer_test(), set[bool]()
        field = offering(problem.field, lambda op, operands, *_: seen.add(any(map(is_outer, operands))))
        if current_trace():  # in a loop it does not know the time or the state, and takes every branch
            scan(lambda y, t: (y + 0 * field(t, y), None), problem.y, stack([problem.start]))
        else:
            marched = _March(problem._replace(field=field), stepper, patience, False).run(is_due)
            if True not in seen:
                return marched
        has_twin = True in seen
    return _March(problem, stepper, patience, has_twin).run(is_due)


class _March:
    def __init__(self, problem: Problem, stepper: Stepper, patience: int | None, has_twin: bool) -> None:
        self.problem, self.stepper, self.patience, self.nudging = problem, stepper, patience, Nudging()
        self.room = problem.outputs.shape[0] if problem.room is None else problem.room
        y, slope = problem.y, problem.slope
        twin = first_twin(y, problem.rtol, problem.atol) if has_twin else None
        h = self._first_step() if problem.first_step is None else problem.first_step
        self.switches, kinks, no = Switches(problem.field), None, self._constant(False)
        if twin:
            start, still = stop_gradient((problem.start, y))
            kinks = _Kinks(self.switches.probe(start, h, (still, still), 0 * h).sides, no)
        self.fresh = _Round(problem.start, h, y, slope, twin, kinks, no, *map(self._constant, [0] * 4))

    def _constant(self, value: int) -> Tensor:
        return full((), value, device=self.problem.y.device)

    def _first_step(self) -> Tensor:
        """The usual guess, from the sizes of the state and of its first two derivatives."""
        problem = self.problem
        y, slope, start = stop_gradient((problem.y, problem.slope, problem.start))
        span, scale = abs(problem.end - start), problem.atol + problem.rtol * abs(y)

        def size(x: Tensor) -> Tensor:
            return sqrt(mean_square(x / scale)).astype(np.float64)

        small = minimum(where((size(y) < 1e-5) | (size(slope) < 1e-5), 1e-6, 0.01 * size(y) / size(slope)), span)
        h = problem.direction * small
        with no_grad():
            later = stop_gradient(problem.field(start + h, y + h.astype(y.dtype) * slope))
        rate = maximum(size(slope), size(later - slope) / small)
        guess = where(rate > 1e-15, (0.01 / rate) ** (1 / (self.stepper.order + 1)), maximum(1e-6, 1e-3 * small))
        return minimum(100 * small, guess)

    def run(self, is_due: Tensor | bool) -> Marched:
        problem, y, no, zero = self.problem, self.problem.y, self._constant(False), self._constant(0)
        spans = zeros((self.room + 1, 2), float, device=y.device)
        rows = spans, zeros((self.room + 1, self.stepper.degree + 1, *y.shape), y.dtype, device=y.device)
        events = None
        if problem.watch:
            values = self._watched(problem.start, y)
            crossings = zeros((self.room + 1, *values.shape), bool, device=y.device)
            events = _Events(values, zeros(values.shape, np.int64, device=y.device), crossings)
        tally = _Tally(where(is_due, RUNNING, zero + FINISHED), problem.end, no, no, zero, zero)
        state = _State(self.fresh, tally, rows, rows if self.fresh.twin else None, events)

        # Under `vmap` the examples that have finished take empty steps. The loop's own way would copy all their rows.
        state = while_loop(lambda state: any_example(state.tally.status == RUNNING), self._attempt, state)
        tally, last = state.tally, Pieces(state.rows[0], state.rows[1], state.round.row)
        first = state.first_rows
        pieces, refined = (Pieces(first[0], first[1], tally.first_rows), last) if first else (last, None)
        crossings, has_values = state.events and state.events.crossings, tally.is_second | (tally.status == FINISHED)
        has_kink = state.round.kinks.has_crossed if state.round.kinks and self.switches.may_bend else None
        return Marched(pieces, refined, crossings, tally.status, state.round.t, tally.attempts, has_values, has_kink)

    def _watched(self, t: Tensor, y: Tensor) -> Tensor:
        assert self.problem.watch
        with no_grad():
            return stop_gradient(self.problem.watch.values(*stop_gradient((t, y))))

    def _attempt(self, state: _State) -> _State:
        """Tries one step."""
        problem, stepper, y, slope = self.problem, self.stepper, state.round.y, state.round.slope
        now, tally, direction = stop_gradient(state.round), stop_gradient(state.tally), problem.direction
        is_running = tally.status == RUNNING
        least = maximum(_RESOLUTION * abs(now.t), problem.min_step)
        t = self._target(now, tally, least)
        h = where(is_running, t - now.t, 0)
        start = state.round.t if has_derivative(problem.start) else now.t  # only the first step's has a derivative
        trial = stepper.step(problem.field, start, y, slope, where(is_running, t - start, 0))

        scale = problem.atol + problem.rtol * maximum(abs(now.y), abs(stop_gradient(trial.y)))
        error = stepper.measure([stop_gradient(x) / scale for x in trial.errors])
        is_sound, twin, trials, is_coarse = error < 1, now.twin, [trial], tally.is_coarse
        kinks, jumps = now.kinks, None
        if twin:
            kinks, is_too_long, jumps = self._switches(now, t, stop_gradient(trial.y), error, scale, least, is_running)
            field = self.nudging.field(problem.field, twin)
            beside = Escort(stepper, field, twin, now.t, now.y, h, trial, problem.rtol, problem.atol)
            is_heeded = tally.is_second & (abs(h) > 1000 * least)  # or a jump in the slope could end the solve
            error = where(is_heeded, where(is_too_long, np.inf, maximum(error, beside.error)), error)
            is_coarse = is_coarse | (is_sound & (beside.is_coarse | is_too_long))
            twin, trials = beside.next_twin(is_sound, error < 1), [trial, beside.trial]
        is_accepted = is_running & (error < 1)
        factor = 0.9 * error.astype(np.float64) ** (-1 / (stepper.order + 1))
        factor = where(factor > 0.2, minimum(factor, where(now.was_rejected, 1.0, 10.0)), 0.2)  # a NaN too

        reached = where(is_accepted, searchsorted(problem.outputs, direction * t, "right"), now.reached)
        has_output = reached > now.reached
        following = _Round(
            t=where(is_accepted, t, start),
            h=abs(h) * factor,
            y=where(is_accepted, trial.y, y),
            slope=where(is_accepted, trial.slope, slope),
            twin=twin,
            kinks=kinks and chosen(is_accepted, kinks, now.kinks),
            was_rejected=~is_accepted,
            tries=where(has_output, 0, now.tries + 1),
            reached=reached,
            row=now.row + (has_output if problem.room is None else is_accepted),
            stiff_steps=self._stiff_steps(now, tally, trials, is_accepted),
        )

        # A row is written on every attempt, and stays if the next attempt has another.
        new_row, first_row = (stack([start, t]), stack(trial.terms())), where(tally.is_second, self.room, now.row)
        for array, item in zip(state.rows, new_row):
            array[now.row] = item
        for array, item in zip(state.first_rows or (), stop_gradient(new_row)):
            array[first_row] = item
        events, end = state.events, tally.end
        if events:
            events, has_ended = self._note_events(events, t, trial.y, is_accepted & ~tally.is_second, first_row)
            end = where(has_ended, t, end)

        status = where(is_running, self._status(following, is_accepted & (t == end), end, least), tally.status)
        if jumps is not None:
            status = where(jumps & is_accepted, JUMPED, status)
        starts_again = is_running & (status == FINISHED) & is_coarse & ~tally.is_second
        tally = _Tally(
            status=where(starts_again, RUNNING, status),
            end=end,
            is_second=tally.is_second | starts_again,
            is_coarse=is_coarse,
            attempts=tally.attempts + (is_running & ~tally.is_second),
            first_rows=where(tally.is_second, tally.first_rows, following.row),
        )
        if twin:
            following = chosen(starts_again, self.fresh, following)
        return _State(following, tally, state.rows, state.first_rows, events)

    def _switches(
        self, now: _Round, t: Tensor, y: Tensor, error: Tensor, scale: Tensor, least: Tensor, is_running: Tensor
    ) -> tuple[_Kinks | None, Tensor, Tensor | None]:
        """For a step to `y` at `t`: the kinks so far, whether it is too long for one, and whether the slope jumps."""
        problem, start, h, switches = self.problem, stop_gradient(self.problem.start), t - now.t, self.switches
        probe, span = functools.partial(switches.probe, now.t, h, (now.y, y)), abs(problem.end - start)
        # A jump at either end of the whole solve does no harm, unless the ends have derivatives.
        rim = minimum(1e-6 + least / abs(h), 0.0 if has_derivative(problem.start) else 0.5)
        last, jumps = probe(where(t == problem.end, 1 - rim, 1)), None
        if not (switches.may_bend and now.kinks):  # a trace has seen every branch by now
            return now.kinks, self._constant(False), None
        if switches.may_jump:
            first = probe(where(now.t == start, rim, 0))
            jumps = has_jump(probe, first, last, scale / span, is_running & (error < 1))

        rtol, is_first, crosses = problem.rtol.min(), now.t == start, last.sides != now.kinks.sides
        lifetime = sqrt(mean_square(problem.atol / problem.rtol + abs(now.y)) / mean_square(now.slope))
        part = abs(h) / where(lifetime < span, minimum(abs(now.t - start) + lifetime, span), span)
        is_too_long, is_sharp = judge_kink(error, part, rtol)
        is_too_long = is_too_long | (is_first & (part > 30 * rtol))  # a kink at the very start causes no error
        return _Kinks(last.sides, now.kinks.has_crossed | (crosses & is_sharp)), crosses & is_too_long, jumps

    def _target(self, now: _Round, tally: _Tally, least: Tensor) -> Tensor:
        """The time at which the next step is to end."""
        problem, direction = self.problem, self.problem.direction
        farthest = direction * tally.end
        if problem.stops is not None:
            farthest = minimum(farthest, problem.stops[searchsorted(problem.stops[:-1], direction * now.t, "right")])
        return direction * minimum(direction * now.t + minimum(maximum(now.h, least), problem.max_step), farthest)

    def _stiff_steps(self, now: _Round, tally: _Tally, trials: list[Trial], is_accepted: Tensor) -> Tensor:
        """Counts up while it is stability that keeps the steps short, and down otherwise."""
        if self.patience is None:
            return now.stiff_steps
        with no_grad():
            own, *twins = [stop_gradient(x.stiffness()) > 0.8 for x in trials if x.stiffness]
        is_stiff = own | (tally.is_second & twins[0]) if twins else own
        return where(is_accepted, maximum(now.stiff_steps + where(is_stiff, 1, -1), 0), now.stiff_steps)

    def _status(self, following: _Round, has_arrived: Tensor, end: Tensor, least: Tensor) -> Tensor:
        outcomes = [
            (following.was_rejected & ~(following.h >= least), STEP_TOO_SMALL),
            (following.tries >= self.problem.max_steps, TOO_MANY_STEPS),
        ]
        if self.patience is not None:
            is_slow = abs(end - following.t) > self.patience * following.h
            outcomes.append((is_slow & (following.stiff_steps >= _STIFF_STEPS), STIFF))
        if self.problem.room is not None:
            outcomes.append((following.row == self.room, OUT_OF_ROOM))
        status = self._constant(RUNNING)
        for holds, outcome in [*outcomes, (has_arrived, FINISHED)]:
            status = where(holds, outcome, status)
        return status

    def _note_events(
        self, events: _Events, t: Tensor, y: Tensor, counts: Tensor, row: Tensor
    ) -> tuple[_Events, Tensor]:
        """Also says whether one of them ends the solve. They are ignored unless the step `counts`."""
        assert self.problem.watch
        _, directions, limits = self.problem.watch
        before, after = stop_gradient(events.values), self._watched(t, y)
        rises, falls = (before <= 0) & (after >= 0), (before >= 0) & (after <= 0)
        happens = counts & ((rises & (directions >= 0)) | (falls & (directions <= 0)))
        events.crossings[row] = happens
        totals = events.counts + happens
        return _Events(where(counts, after, before), totals, events.crossings), (happens & (totals >= limits)).any()
