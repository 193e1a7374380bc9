"""What `solve_ivp` hands back where the number of steps matters: its dense output, its steps and its events."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tapegrad.autograd.control.counted import scan
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, MaybeNone
from tapegrad.autograd.ops.casting import as_float_tensor
from tapegrad.autograd.ops.joining import stack
from tapegrad.autograd.ops.shapes import moveaxis
from tapegrad.autograd.ops.sorting import argsort
from tapegrad.autograd.recording.grad_modes import no_grad
from tapegrad.autograd.recording.operands import Proxy
from tapegrad.autograd.recording.weak import strong
from tapegrad.autograd.scipy.ode.integration import event_value
from tapegrad.autograd.scipy.ode.pieces import Trajectory
from tapegrad.autograd.scipy.solving.bracketing import Point, narrowed
from tapegrad.autograd.scipy.solving.compiled_solves import run_compiled
from tapegrad.autograd.scipy.solving.implicit_rule import with_implicit_derivatives
from tapegrad.autograd.scipy.solving.inverses import Diagonal
from tapegrad.autograd.scipy.solving.outcomes import Result
from tapegrad.autograd.scipy.solving.unknowns import Unknowns
from tapegrad.autograd.transforms.differentiation import stop_gradient
from tapegrad.backends.compiler.ir.symbols import TraceError


class OdeSolution:
    """The solution as a function of time. It has derivatives, by the time too."""

    def __init__(self, trajectory: Trajectory, like: Tensor, t_min: Tensor, t_max: Tensor) -> None:
        self._trajectory, self._unknowns = trajectory, Unknowns(like.shape, like.dtype)
        self.t_min, self.t_max = t_min, t_max

    def __call__(self, t: ArrayLike) -> Tensor:
        """The state at one time, or at the times (k,) along a last axis."""
        times = strong(as_float_tensor(t)).to(self.t_min.device, np.float64)
        if times.ndim > 1:
            raise ValueError(f"sol: t must be a number or a vector, but has shape {times.shape}; flatten it")
        states = self._unknowns.unpacked(self._trajectory.at(times.reshape(-1)))
        return moveaxis(states, 0, -1) if times.shape else states[0]


class _Uncounted(TraceError, AttributeError):
    """`hasattr` takes it for a no."""


class FirstAndLast(Proxy):
    """Stands for an array with a last axis of steps, where their number is not known. Only its two ends can be read."""

    def __init__(self, ends: Tensor) -> None:
        self._ends = ends

    def __getitem__(self, index: Any) -> Tensor | FirstAndLast:
        parts = index if type(index) is tuple else (index,)
        is_plain = all(type(x) in (int, slice) or x is Ellipsis for x in parts)
        if is_plain and len(parts) < self._ends.ndim and Ellipsis not in parts:
            return FirstAndLast(self._ends[index])
        if not (is_plain and type(parts[-1]) is int and parts[-1] in (0, -1)):
            self._refuse()
        return self._ends[index]

    def _refuse(self, *unused: Any, **more: Any) -> NoReturn:
        raise _Uncounted(
            "solve_ivp: under jit or vmap the number of steps is not known, so only the first and the last can be "
            "read, as in .y[:, -1]; pass t_eval for other times"
        )

    as_tensor = __array__ = __len__ = __iter__ = __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = (
        __pow__
    ) = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        self._refuse()


@dataclass(repr=False)
class OdeResult(Result):
    """`y` has the states at the times `t` along its last axis. Under `jit` and `vmap`, the counts are tensors."""

    t: Tensor
    y: Tensor
    nfev: int
    njev: int
    nlu: int
    sol: OdeSolution | MaybeNone = None
    t_events: list[Tensor] | MaybeNone = None
    y_events: list[Tensor] | MaybeNone = None
    status: int = 0
    message: str = "The solver reached the end of the interval."
    success: bool = True


class Found(NamedTuple):
    """The times of each event, and that of the one that ended the solve, if any did."""

    times: list[Tensor]
    end: Tensor | None


def find_events(
    events: Sequence[Callable[..., Any]],
    args: tuple[Any, ...],
    limits: Sequence[float],
    trajectory: Trajectory,
    like: Tensor,
    crossings: Tensor,
    jit: bool | None,
) -> Found:
    """`crossings` says in which steps each event happens."""

    def times_of(event: Callable[..., Any], happens: Tensor) -> Tensor:
        def locate(carry: None, span: Tensor) -> tuple[None, Tensor]:
            return None, run_compiled(jit, _time_of_event, (event, args), trajectory, like, span)

        spans = trajectory.pieces.spans[argsort(~happens, kind="stable")[: int(happens.sum())]]
        return scan(locate, None, spans)[1] if len(spans) else spans[:, 0]

    times = [times_of(event, crossings[:, place]) for place, event in enumerate(events)]
    endings = [x[-1] for x, limit in zip(times, limits) if len(x) >= limit]
    if not endings:
        return Found(times, None)
    end = stack(endings)[(trajectory.direction * stack(endings)).argmin()]
    return Found([up_to(x, end, trajectory.direction) for x in times] if len(times) > 1 else times, end)


def up_to(times: Tensor, end: Tensor, direction: Tensor) -> Tensor:
    return times[: int((direction * times <= direction * end).sum())]


@np.errstate(all="ignore")
def _time_of_event(event: Callable[..., Any], args: Any, trajectory: Trajectory, like: Tensor, span: Tensor) -> Tensor:
    unknowns = Unknowns(like.shape, like.dtype)

    def value(t: Tensor) -> Tensor:
        return event_value(event, t[0], unknowns.unpacked(trajectory.at(t)[0]), args)[None]

    with no_grad():
        first, last = (Point(t, value(t)) for t in stop_gradient(span)[:, None])
        found = narrowed(value, first, last, 1e-16 * abs(last.x - first.x), 0.0, 200)
    return with_implicit_derivatives("solve_ivp, at an event", value, found.best.x, Diagonal)[0]
