"""From the user's function and settings to a trajectory. This is the part of a solve that is compiled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.arithmetic import maximum
from tapegrad.autograd.ops.creation import full
from tapegrad.autograd.ops.joining import concatenate, stack
from tapegrad.autograd.ops.logic import isfinite, where
from tapegrad.autograd.ops.sorting import sort
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.weak import strong, weak
from tapegrad.autograd.scipy.ode import marching
from tapegrad.autograd.scipy.ode.marching import Marched, Problem, Watch, march
from tapegrad.autograd.scipy.ode.pieces import Trajectory
from tapegrad.autograd.scipy.ode.rosenbrock import Rosenbrock
from tapegrad.autograd.scipy.ode.runge_kutta import runge_kutta
from tapegrad.autograd.scipy.solving.outcomes import chosen, may_hold, raise_if
from tapegrad.autograd.scipy.solving.slopes import is_opaque
from tapegrad.autograd.scipy.solving.unknowns import Unknowns, call
from tapegrad.autograd.transforms.differentiation import stop_gradient

EXPLICIT, IMPLICIT, AUTOMATIC = ("RK45", "RK23", "DOP853"), ("Radau", "BDF"), "LSODA"

_MOST_FOR_A_JACOBIAN = 2000  # unknowns. Beyond this, the automatic method stays explicit


class Equations(NamedTuple):
    """The user's functions. Each takes `(t, y, *args)`, or unless `is_time_first`, `(y, t, *args)`."""

    function: Callable[..., Any]
    jacobian: Any
    events: tuple[Callable[..., Any], ...]
    args: tuple[Any, ...]


class Settings(NamedTuple):
    caller: str
    method: str
    rtol: Any
    atol: Any
    first_step: Any
    min_step: Any
    max_step: Any
    max_steps: int
    is_time_first: bool = True
    is_vectorized: bool = False
    is_transposed: bool = False  # the Jacobian
    stops: Any = None
    room: int | None = None  # for how many steps, if all are to be kept
    may_overflow: bool = False  # whether the caller will try again with more room
    event_directions: tuple[float, ...] = ()
    event_limits: tuple[float, ...] = ()


class Integrated(NamedTuple):
    """`states` (k, *shape) is for the output times. If all steps were kept, there is a `trajectory` instead."""

    states: Tensor | None
    trajectory: Trajectory | None
    like: Tensor  # the first state, in the dtype of the solve
    crossings: Tensor | None
    evaluations: Tensor
    factorisations: Tensor
    is_out_of_room: Tensor


def integrate(
    function: Any, jacobian: Any, events: Any, args: Any, y0: Tensor, ends: Tensor, times: Tensor, settings: Settings
) -> Integrated:
    """Solves from `ends[0]` to `ends[-1]`. The first four arguments are the fields of `Equations`."""
    ends, times = (strong(x).to(y0.device, np.float64) for x in (ends, times))
    with np.errstate(all="ignore"):  # a step that is too long may overflow, and is then rejected
        system = _System(Equations(function, jacobian, events, args), settings, ends[0], y0)
        problem = system.problem(ends, times)
        marched, evaluations, factorisations = _march_by_method(problem, system)
        _check_outcome(settings, marched)
        trajectory = Trajectory(marched.pieces, marched.refined, problem.direction, marched.has_kink)
        counts = evaluations, factorisations, marched.status == marching.OUT_OF_ROOM
        like = stop_gradient(system.unknowns.unpacked(problem.y))
        if settings.room is None:
            return Integrated(system.unknowns.unpacked(trajectory.at(times)), None, like, None, *counts)
        return Integrated(None, trajectory, like, marched.crossings, *counts)


def event_value(event: Callable[..., Any], t: Tensor, y: Tensor, args: tuple[Any, ...]) -> Tensor:
    value = call("solve_ivp", "event", event, weak(strong(t).copy()), y.copy(), *args)
    if value.size != 1:
        raise ValueError(f"solve_ivp: an event must return one number, but returned shape {value.shape}; use several")
    return value.reshape(()).astype(np.float64)


class _System:
    """The user's equations, for a state that is a real vector."""

    def __init__(self, equations: Equations, settings: Settings, start: Tensor, y0: Tensor) -> None:
        self.equations, self.settings, self.start = equations, settings, start
        slope = self._slope(start, y0)
        self.unknowns = Unknowns.of(y0, slope)
        self.y = self.unknowns.packed(y0)
        self.slope = self.unknowns.packed(slope) if self.unknowns.dtype == y0.dtype else self.field(start, self.y)

    def _call(self, name: str, function: Callable[..., Any], t: Tensor, y: Tensor) -> Tensor:
        first = (weak(strong(t).copy()), y.copy())  # the time, like a Python number, does not widen float32
        given = first if self.settings.is_time_first else first[::-1]
        return call(self.settings.caller, name, function, *given, *self.equations.args)

    def _slope(self, t: Tensor, y: Tensor) -> Tensor:
        slope = self._call(
            "right-hand side", self.equations.function, t, y[:, None] if self.settings.is_vectorized else y
        )
        if slope.shape != y.shape and (slope.size != y.size or y.ndim > 1):
            raise ValueError(
                f"{self.settings.caller}: the state has shape {y.shape}, but the right-hand side returned shape "
                f"{slope.shape}; return a slope for each element"
            )
        return slope

    def field(self, t: Tensor, y: Tensor) -> Tensor:
        return self.unknowns.packed(self._slope(t, self.unknowns.unpacked(y)))

    def _jacobian(self, t: Tensor, y: Tensor) -> Tensor:
        given = self.equations.jacobian
        matrix = self._call("Jacobian", given, t, self.unknowns.unpacked(y)) if callable(given) else as_tensor(given)
        return self.unknowns.packed_matrix(self.settings.caller, matrix.T if self.settings.is_transposed else matrix)

    def _event_values(self, t: Tensor, y: Tensor) -> Tensor:
        state = self.unknowns.unpacked(y)
        return stack([event_value(x, t, state, self.equations.args) for x in self.equations.events])

    def stiff_stepper(self) -> Rosenbrock:
        given = None if self.equations.jacobian is None else self._jacobian
        return Rosenbrock(is_opaque(self.field, self.start, self.y), given)

    def problem(self, ends: Tensor, times: Tensor) -> Problem:
        settings, caller, device, limits = self.settings, self.settings.caller, self.y.device, np.finfo(self.y.dtype)

        def number(x: Any) -> Tensor:
            return strong(stop_gradient(as_tensor(x))).to(device, np.float64)

        def tolerance(name: str, x: Any, least: float) -> Tensor:
            x = number(x)
            if x.shape not in ((), self.unknowns.shape):
                raise ValueError(
                    f"{caller}: {name} has shape {x.shape}; give one number, or one for each of {self.unknowns.shape}"
                )
            raise_if(~(x >= 0).all(), lambda: ValueError(f"{caller}: {name} may not be negative or NaN"))
            return maximum(self.unknowns.spread(x), least)

        def step(name: str, x: Any) -> Tensor:
            raise_if(~(number(x) > 0), lambda: ValueError(f"{caller}: {name} must be positive"))
            return number(x)

        start, end = stop_gradient((ends[0], ends[-1]))
        direction = where(end < start, -1.0, number(1.0))
        outputs = direction * stop_gradient(times)
        in_order = concatenate([(direction * start)[None], outputs, (direction * end)[None]])
        raise_if(
            ~((in_order[1:] >= in_order[:-1]).all() & isfinite(start)),
            lambda *span: ValueError(
                f"{caller}: the times must run in order from {span[0]} to {span[1]}; sort them, and keep to that span"
            ),
            start,
            end,
        )
        raise_if(~isfinite(self.y).all(), lambda: ValueError(f"{caller}: y0 has a NaN or an infinity"))
        stops = None
        if settings.stops is not None:
            stops = concatenate(
                [sort(direction * number(settings.stops).reshape(-1)), full((1,), np.inf, float, device=device)]
            )
        watch = None
        if self.equations.events:
            watch = Watch(self._event_values, number(settings.event_directions), number(settings.event_limits))
        return Problem(
            field=self.field,
            y=self.y,
            slope=self.slope,
            start=ends[0].copy(),
            end=end,
            direction=direction,
            rtol=tolerance("rtol", settings.rtol, (100 if limits.bits == 64 else 4) * float(limits.eps)),
            atol=tolerance("atol", settings.atol, float(limits.tiny) ** 0.4),  # which can be divided by, and squared
            first_step=None if settings.first_step is None else step("the first step", settings.first_step),
            min_step=maximum(number(settings.min_step), 1e-300),
            max_step=step("the longest step", settings.max_step),
            max_steps=settings.max_steps,
            outputs=outputs,
            stops=stops,
            room=settings.room,
            watch=watch,
        )


def _march_by_method(problem: Problem, system: _System) -> tuple[Marched, Tensor, Tensor]:
    """Also counts the evaluations and the factorisations."""
    method, size = system.settings.method, len(problem.y)
    stepper = system.stiff_stepper() if method in IMPLICIT else runge_kutta("RK45" if method == AUTOMATIC else method)
    may_switch = method == AUTOMATIC and size <= _MOST_FOR_A_JACOBIAN
    # A stiff step costs more for more unknowns, so more explicit ones are worth taking in its place.
    first = march(problem, stepper, 2000 + 50 * size if may_switch else None)
    evaluations = 1 + (problem.first_step is None) + stepper.evaluations * first.attempts
    is_stiff = (first.status == marching.STIFF) | (first.status == marching.TOO_MANY_STEPS)
    if not (may_switch and may_hold(is_stiff)):
        return first, evaluations, stepper.factorisations * first.attempts

    # It may be just the derivatives that are stiff. Then the values are still those of the explicit method.
    stepper, lacks_values = system.stiff_stepper(), ~first.has_values
    second = march(problem, stepper, is_due=is_stiff)
    crossings = None
    if first.crossings is not None and second.crossings is not None:
        crossings = where(lacks_values, second.crossings, first.crossings)
    has_kink = first.has_kink
    if second.has_kink is not None:
        has_kink = where(is_stiff, second.has_kink, False if has_kink is None else has_kink)
    both = first._replace(
        has_kink=has_kink,
        pieces=chosen(lacks_values, second.pieces, first.pieces),
        refined=first.refined and second.refined and chosen(is_stiff, second.refined, first.refined),
        crossings=crossings,
        status=where(is_stiff, second.status, first.status),
        t=where(is_stiff, second.t, first.t),
    )
    attempts = second.attempts * lacks_values
    return both, evaluations + stepper.evaluations * attempts, attempts


def _check_outcome(settings: Settings, marched: Marched) -> None:
    limit = "mxstep" if settings.caller == "odeint" else "max_steps"
    stiff = 'If the problem is stiff, pass method="Radau". Otherwise raise' if settings.method in EXPLICIT else "Raise"
    reasons = {
        marching.STEP_TOO_SMALL: "the step has become too small. The solution may blow up there, the right-hand side "
        "may give NaN, or the tolerances may be too tight",
        marching.TOO_MANY_STEPS: f"it has tried {settings.max_steps} steps since the last output. {stiff} {limit}",
        marching.JUMPED: "the right-hand side jumps in the step that ends there, at a time that depends on the state "
        "or on a parameter, and the derivative would miss that. Solve in two parts, which meet at that time or at a "
        "terminal event, or smooth the jump with np.tanh. If you need no derivative, use tg.no_grad",
        marching.OUT_OF_ROOM: f"under jit or vmap it has room to keep just {settings.room} steps; raise {limit}",
    }

    def error(status: float, t: float) -> Exception:
        return RuntimeError(f"{settings.caller}: failed at t = {t:.9g}, since {reasons[int(status)]}")

    has_failed = marched.status != marching.FINISHED
    if settings.may_overflow:
        has_failed = has_failed & (marched.status != marching.OUT_OF_ROOM)
    raise_if(has_failed, error, marched.status, marched.t)
