"""`odeint` and `solve_ivp`, with SciPy's arguments.

Each takes `jit`: by default the solve is compiled if it can be, and True or False insists on one way.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.core.context import current_context, followed
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.casting import as_float_tensor
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.publish import function_of
from tapegrad.autograd.ops.shapes import moveaxis
from tapegrad.autograd.recording.weak import strong
from tapegrad.autograd.scipy.ode.integration import AUTOMATIC, EXPLICIT, IMPLICIT, Integrated, Settings, integrate
from tapegrad.autograd.scipy.ode.solutions import FirstAndLast, OdeResult, OdeSolution, find_events, up_to
from tapegrad.autograd.scipy.solving.compiled_solves import run_compiled
from tapegrad.autograd.scipy.solving.outcomes import as_count
from tapegrad.autograd.scipy.solving.unknowns import check_choice, check_function, check_limit, refuse
from tapegrad.autograd.transforms.differentiation import stop_gradient

Function = Callable[..., Any]

published = function_of("scipy.integrate")

_TOLERANCE = 1.49012e-8  # odeint's
_MOST_STEPS = 1_000_000


def _state(caller: str, y0: ArrayLike) -> Tensor:
    y = strong(as_float_tensor(y0))
    if not y.size:
        raise ValueError(f"{caller}: y0 is empty; give a starting value for each equation")
    return y if y.shape else y.reshape(1)


def _times(caller: str, name: str, given: ArrayLike) -> Tensor:
    times = as_float_tensor(np.asarray(given) if type(given) is range else given)
    if times.ndim != 1 or not times.size or times.dtype.kind != "f":
        raise ValueError(
            f"{caller}: {name} must be a vector of real times, but is {times.dtype} of shape {times.shape}"
        )
    return times


@published
def odeint(
    func: Function,
    y0: ArrayLike,
    t: ArrayLike,
    args: tuple[Any, ...] = (),
    Dfun: Function | None = None,
    col_deriv: bool = False,
    full_output: bool = False,
    ml: None = None,
    mu: None = None,
    rtol: ArrayLike | None = None,
    atol: ArrayLike | None = None,
    tcrit: ArrayLike | None = None,
    h0: float = 0.0,
    hmax: float = 0.0,
    hmin: float = 0.0,
    ixpr: bool = False,
    mxstep: int = 0,
    mxhnil: int = 0,
    mxordn: int = 12,
    mxords: int = 5,
    printmessg: bool = False,
    tfirst: bool = False,
    *,
    jit: bool | None = None,
) -> Tensor:
    """Solves dy/dt = `func(y, t, *args)` from `y0` at `t[0]`. Returns the states at the times, (len(t), *y0.shape).

    They have derivatives by `y0`, `t`, `args`, and whatever else `func` reads. It changes to a stiff method by
    itself. If it fails, it raises.

    >>> from tapegrad.scipy.integrate import odeint
    >>> def left(rate):
    ...     return odeint(lambda y, t: -rate * y, 1.0, [0.0, 2.0])[-1, 0]
    >>> print(np.round(tg.value_and_grad(left)(0.5), 6))
    [ 0.367879 -0.735759]
    """
    check_function("odeint", "func", func)
    if not isinstance(args, tuple):
        raise TypeError(f"odeint: args must be a tuple, but is a {type(args).__name__}; write args=(x,) for one")
    if full_output or ml is not None or mu is not None or ixpr or mxhnil or printmessg or (mxordn, mxords) != (12, 5):
        refuse("odeint", full_output=full_output, ml=ml is not None, mu=mu is not None, ixpr=ixpr)
        refuse("odeint", mxhnil=bool(mxhnil), mxordn=mxordn != 12, mxords=mxords != 5, printmessg=printmessg)
    settings = Settings(
        caller="odeint",
        method=AUTOMATIC,
        rtol=_TOLERANCE if rtol is None else rtol,
        atol=_TOLERANCE if atol is None else atol,
        first_step=abs(h0) if h0 else None,
        min_step=hmin,
        max_step=hmax or math.inf,
        max_steps=check_limit("odeint", "mxstep", mxstep or _MOST_STEPS),
        is_time_first=bool(tfirst),
        is_transposed=bool(col_deriv),
        stops=tcrit,
    )
    users, y = (func, Dfun, (), args), _state("odeint", y0)
    return run_compiled(jit, _states, users, y, _times("odeint", "t", t), settings)


def _states(
    function: Callable[..., Any], jacobian: Any, events: Any, args: Any, y0: Tensor, times: Tensor, settings: Settings
) -> Any:
    return integrate(function, jacobian, events, args, y0, times, times, settings).states


@published
def solve_ivp(
    fun: Function,
    t_span: ArrayLike,
    y0: ArrayLike,
    method: str = "RK45",
    t_eval: ArrayLike | None = None,
    dense_output: bool = False,
    events: Function | Sequence[Function] | None = None,
    vectorized: bool = False,
    args: Sequence[Any] | None = None,
    *,
    rtol: ArrayLike = 1e-3,
    atol: ArrayLike = 1e-6,
    first_step: float | None = None,
    max_step: float = math.inf,
    min_step: float = 0.0,
    jac: Function | ArrayLike | None = None,
    max_steps: int | None = None,
    jit: bool | None = None,
    **options: Any,
) -> OdeResult:
    """Solves dy/dt = `fun(t, y, *args)` over `t_span`. The result has times `.t` (k,) and states `.y` (*y0.shape, k).

    They have derivatives by `y0`, the times, `args`, and whatever else `fun` reads. "RK45", "RK23" and "DOP853" are
    explicit, "Radau" and "BDF" are for stiff problems, and "LSODA" finds out which it needs. It raises if it fails, or
    if it tries more than `max_steps` steps between two outputs.

    >>> from tapegrad.scipy.integrate import solve_ivp
    >>> def height(speed):
    ...     return solve_ivp(lambda t, y: [y[1], -9.8], (0, 2), [0.0, speed]).y[0, -1]
    >>> print(np.round(tg.value_and_grad(height)(15.0), 6))
    [10.4  2. ]
    """
    check_function("solve_ivp", "fun", fun)
    refuse("solve_ivp", **dict.fromkeys(options, True))
    name = check_choice("solve_ivp", "method", getattr(method, "__name__", method), (*EXPLICIT, *IMPLICIT, AUTOMATIC))
    refuse("solve_ivp", **{f"jac with the explicit method {name}": jac is not None and name in EXPLICIT})
    if args is not None and not hasattr(args, "__iter__"):
        raise TypeError(f"solve_ivp: args must be a tuple, but is a {type(args).__name__}; write args=(x,) for one")
    y, ends = _state("solve_ivp", y0), _times("solve_ivp", "t_span", t_span)
    if ends.shape != (2,):
        raise ValueError(f"solve_ivp: t_span must be (start, end), but has {len(ends)} times; pass those as t_eval")
    times = ends if t_eval is None else _times("solve_ivp", "t_eval", t_eval)
    watched = () if events is None else (events,) if callable(events) else tuple(events)
    limit = check_limit("solve_ivp", "max_steps", _MOST_STEPS if max_steps is None else max_steps)
    settings = Settings("solve_ivp", name, rtol, atol, first_step, min_step, max_step, limit, True, bool(vectorized))
    if watched:
        settings = _with_events(settings, watched)
    users, context = (fun, jac, watched, () if args is None else tuple(args)), current_context()

    is_counted = not (context.trace or context.levels)  # whether Python can know the number of steps
    if not (dense_output or watched or (t_eval is None and is_counted)):
        solved = run_compiled(jit, integrate, users, y, ends, times, settings)
        assert solved.states is not None
        both = times.copy(), moveaxis(solved.states, 0, -1)
        return _result(solved, *(map(FirstAndLast, both) if t_eval is None else both))

    room = max(32, min(1024, 2**16 // y.size)) if is_counted else max_steps or max(64, min(4096, 2**20 // y.size))
    while True:
        settings = settings._replace(room=room, may_overflow=is_counted)
        solved = run_compiled(jit, integrate, users, y, ends, times, settings)
        if not (is_counted and solved.is_out_of_room):
            break
        room *= 8
    return _from_steps(solved, users, settings, ends, None if t_eval is None else times, dense_output, jit)


def _with_events(settings: Settings, events: tuple[Function, ...]) -> Settings:
    refuse("solve_ivp", **{"events under vmap": bool(current_context().levels)})
    for event in events:
        check_function("solve_ivp", "each event", event)
    limits = [_attribute(event, "terminal") or math.inf for event in events]
    if not all(x == math.inf or (x > 0 and x == int(x)) for x in limits):
        raise ValueError(
            "solve_ivp: an event's `terminal` must be a bool, or a positive int that counts its occurrences"
        )
    directions = [float(_attribute(event, "direction") or 0) for event in events]
    return settings._replace(event_directions=tuple(directions), event_limits=tuple(map(float, limits)))


def _attribute(event: Function, name: str) -> Any:
    """Under `jit`, the trace must see the load."""
    return followed(getattr)(event, name, None)


def _from_steps(
    solved: Integrated,
    users: tuple[Any, ...],
    settings: Settings,
    ends: Tensor,
    times: Tensor | None,
    is_dense: bool,
    jit: bool | None,
) -> OdeResult:
    """The result of a solve that has kept all its steps."""
    trajectory, (*_, events, args) = solved.trajectory, users
    assert trajectory is not None
    ends = ends.to(solved.like.device, np.float64)
    found, end = None, ends[1]
    if solved.crossings is not None:
        found = find_events(events, args, settings.event_limits, trajectory, solved.like, solved.crossings, jit)
        if found.end is not None:
            end = found.end
            times = None if times is None else up_to(times.to(end.device), end, trajectory.direction)
    if settings.may_overflow:
        trajectory = trajectory.trimmed()
    span = stop_gradient(concatenate([ends[:1], end[None]]))
    solution = OdeSolution(trajectory, solved.like, span.min(), span.max())

    if times is not None:
        result = _result(solved, times.copy(), solution(times))
    elif settings.may_overflow:
        times = concatenate([ends[:1], trajectory.pieces.spans[:-1, 1], end[None]])
        result = _result(solved, times, solution(times))
    else:
        times = concatenate([ends[:1], end[None]])
        result = _result(solved, FirstAndLast(times), FirstAndLast(solution(times)))
    if found:
        result.t_events, result.y_events = found.times, [moveaxis(solution(x), -1, 0) for x in found.times]
        if found.end is not None:
            result.status, result.message = 1, "A terminal event occurred."
    result.sol = solution if is_dense else None
    return result


def _result(solved: Integrated, t: Any, y: Any) -> OdeResult:
    factorisations = as_count(solved.factorisations)
    return OdeResult(t, y, as_count(solved.evaluations), factorisations, factorisations)
