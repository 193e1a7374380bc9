"""From the user's function to a solution with its derivatives. This is the part of a solve that is compiled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.arithmetic import maximum, minimum
from tapegrad.autograd.ops.elementary import sign
from tapegrad.autograd.ops.logic import isfinite, isnan, where
from tapegrad.autograd.recording.grad_modes import no_grad
from tapegrad.autograd.scipy.solving import iterations
from tapegrad.autograd.scipy.solving.bracketing import Point, narrowed
from tapegrad.autograd.scipy.solving.implicit_rule import with_implicit_derivatives
from tapegrad.autograd.scipy.solving.inverses import Dense, Diagonal, Inverse, MatrixFree
from tapegrad.autograd.scipy.solving.iterations import Iterate
from tapegrad.autograd.scipy.solving.krylov import length
from tapegrad.autograd.scipy.solving.outcomes import has_derivative, raise_if
from tapegrad.autograd.scipy.solving.slopes import by_differences, is_opaque, nudges_for
from tapegrad.autograd.scipy.solving.unknowns import Unknowns, call, pattern, result_of
from tapegrad.autograd.transforms.differentiation import grad, stop_gradient
from tapegrad.autograd.transforms.jacobians import jacobian, jvp

Function = Callable[..., Any]
Solved = tuple[Tensor, Tensor, Tensor]
"""The solution, what the function gives there, and the number of iterations."""

_MOST_FOR_A_JACOBIAN = 128  # unknowns of a fixed point


class _Equations:
    """The user's function, from one real vector to another. It is made under `no_grad`."""

    def __init__(self, caller: str, function: Function, args: tuple[Any, ...], x0: Tensor) -> None:
        self.caller, self._function, self._args = caller, function, args
        raise_if(~isfinite(x0).all(), lambda: ValueError(f"{caller}: the starting point has a NaN or an infinity"))
        self.unknowns = Unknowns.of(x0, self._result(x0))
        self.start = stop_gradient(self.unknowns.packed(x0))

    def _result(self, x: Tensor) -> Tensor:
        result = self.given("function", self._function, x)
        if result.size != x.size:
            raise ValueError(
                f"{self.caller}: x has shape {x.shape}, but the function returned shape {result.shape}; "
                "return one number for each unknown"
            )
        return result

    def given(self, name: str, function: Function, x: Tensor) -> Tensor:
        return call(self.caller, name, function, x.copy(), *self._args)

    def __call__(self, x: Tensor) -> Tensor:
        return self.unknowns.packed(self._result(self.unknowns.unpacked(x)))

    def check(self, found: Iterate, limit: str) -> None:
        def error(status: int, count: int) -> Exception:
            if status == iterations.TOO_MANY:
                problem, remedy = f"did not converge in {count} iterations", f"raise {limit}, or start nearer"
            else:
                problem = f"could make no progress after {count} iterations, or met a NaN"
                remedy = "there may be no solution, or it may help to start elsewhere"
            return RuntimeError(f"{self.caller}: {problem}; {remedy}")

        raise_if(found.status != iterations.CONVERGED, error, found.status, found.nit)

    def solved(self, found: Iterate, kind: type[Inverse], equations: Function | None = None) -> Solved:
        x = with_implicit_derivatives(self.caller, equations or self, found.x, kind)
        return self.unknowns.unpacked(x), self.unknowns.unpacked(found.value), found.nit


@np.errstate(all="ignore")
def find_root(
    function: Function,
    jac: Any,
    args: Any,
    caller: str,
    x0: Tensor,
    method: str,
    xtol: float | Tensor,
    limit: int,
    is_transposed: bool,
) -> Solved:
    """If `jac` is True, the function returns its Jacobian too."""

    def part(place: int) -> Function:
        return lambda *given: result_of(function, *given)[place]

    def slopes(x: Tensor, value: Tensor) -> Tensor:
        if not jac:
            return by_differences(equations, x, value) if is_hidden else jacobian(equations)(x)
        matrix = equations.given("Jacobian", part(1) if jac is True else jac, equations.unknowns.unpacked(x))
        return equations.unknowns.packed_matrix(caller, matrix.T if is_transposed else matrix)

    def product(x: Tensor, value: Tensor, v: Tensor) -> Tensor:
        if not is_hidden:
            return jvp(equations, (x,), (v,))[1]
        part = length(nudges_for(x)) / where(length(v) == 0, 1, length(v))
        return (equations(x + part * v) - value) / part

    with no_grad():
        equations = _Equations(caller, part(0) if jac is True else function, args, x0)
        is_hidden = is_opaque(equations, equations.start)
        if method == "krylov":
            found = iterations.newton_krylov(equations, product, equations.start, xtol, limit)
        else:
            found = iterations.dogleg(equations, slopes, equations.start, xtol, limit)
    equations.check(found, "maxiter" if method == "krylov" else "maxfev")
    return equations.solved(found, MatrixFree if method == "krylov" else Dense)


@np.errstate(all="ignore")
def find_each(
    function: Function,
    fprime: Any,
    fprime2: Any,
    args: Any,
    x0: Tensor,
    tol: float | Tensor,
    rtol: float | Tensor,
    limit: int,
) -> Solved:
    def step(x: Tensor, value: Tensor) -> Tensor:
        unknowns = equations.unknowns
        point, value = unknowns.unpacked(x), unknowns.unpacked(value)
        if fprime:
            slope = equations.given("derivative", fprime, point)
        elif is_hidden:
            slope = unknowns.unpacked(equations(x + nudges_for(x))) - value
            slope = slope / unknowns.unpacked(nudges_for(x))
        else:
            ones = unknowns.packed(0 * point + 1)
            slope = unknowns.unpacked(grad(lambda x: equations(x) @ ones)(x)).conj()
        change = where(isfinite(slope), value / slope, np.nan)
        if fprime2:  # Halley's correction, unless it would turn the step round
            correction = change * equations.given("second derivative", fprime2, point) / (2 * slope)
            change = where(abs(correction) < 1, change / (1 - correction), change)
        return unknowns.packed(change)

    with no_grad():
        equations = _Equations("newton", function, args, x0)
        is_hidden = is_opaque(equations, equations.start)
        found = iterations.newton_each(equations, step, equations.start, tol, rtol, limit)
    equations.check(found, "maxiter")
    return equations.solved(found, Diagonal if equations.unknowns.dtype.kind == "f" else Dense)


@np.errstate(all="ignore")
def find_fixed_point(
    function: Function, args: Any, x0: Tensor, method: str, xtol: float | Tensor, limit: int
) -> Solved:
    with no_grad():
        equations = _Equations("fixed_point", function, args, x0)
        x = equations.start
        if method == "iteration":
            found = iterations.repeated(equations, x, xtol, limit)
        else:
            is_coupled = _is_coupled(equations, x)
            found = iterations.steffensen(equations, x, xtol, limit, ~is_coupled)
            if len(x) > 1:
                mixed = iterations.anderson(equations, x, xtol, limit, is_coupled)
                pairs = zip(mixed._replace(memory=x), found._replace(memory=x))
                found = Iterate(*[where(is_coupled, *pair) for pair in pairs])
    equations.check(found, "maxiter")
    return equations.solved(found, Dense if len(x) <= _MOST_FOR_A_JACOBIAN else MatrixFree, lambda x: equations(x) - x)


def _is_coupled(equations: _Equations, x: Tensor) -> Tensor:
    """Whether a change of some elements shows in others. It looks near the first iterate, since a start is often 0."""
    x = equations(x)
    x = x + 1e3 * nudges_for(x)
    moves, value = pattern(x, 0) > 0.75, equations(x)
    moves[0], moves[-1] = False, len(x) > 1
    shown = [~some & (equations(x + some * 100 * nudges_for(x)) != value) for some in (moves, ~moves)]
    return (shown[0] | shown[1]).any() & (len(x) > 1)


@np.errstate(all="ignore")
def find_in_bracket(
    function: Function, args: Any, a: Tensor, b: Tensor, xtol: float | Tensor, rtol: float | Tensor, limit: int
) -> Solved:
    with no_grad():
        equations = _Equations("brentq", function, args, a.astype(np.result_type(a.dtype, b.dtype)))
        ends = [Point(x, equations(x)) for x in (equations.start, stop_gradient(equations.unknowns.packed(b)))]
        raise_if(
            ~(sign(ends[0].value) * sign(ends[1].value) <= 0)[0],
            lambda *values: ValueError(
                "brentq: f(a) and f(b) must have different signs, but they are {:.6g} and {:.6g}; "
                "choose a and b on either side of the root".format(*values)
            ),
            *(x.value[0] for x in ends),
        )
        found = narrowed(equations, ends[0], ends[1], xtol, rtol, limit)
    best = found.best
    raise_if(isnan(best.value)[0], lambda x: ValueError(f"brentq: the function gives NaN at x = {x!r}"), best.x[0])
    raise_if(
        ~found.is_closed()[0], lambda: RuntimeError(f"brentq: did not converge in {limit} iterations; raise maxiter")
    )
    with no_grad():
        aside = equations((best.x + 1000 * (best.x - found.other.x)).clip(minimum(a, b), maximum(a, b)))
    raise_if(
        (abs(best.value) > maximum(100 * abs(aside), maximum(abs(ends[0].value), abs(ends[1].value))))[0],
        lambda x: RuntimeError(f"brentq: the function has a pole at x = {x:.6g}, and not a root; choose other ends"),
        best.x[0],
    )
    x = with_implicit_derivatives("brentq", equations, best.x, Diagonal)
    if has_derivative(x):
        with no_grad():
            rise = abs(grad(lambda x: equations(x).sum())(best.x)) * 1000 * found.slack
        raise_if(
            (abs(best.value) > rise + 1e-3 * minimum(*(abs(x.value) for x in ends)))[0],
            lambda x: RuntimeError(
                f"brentq: the function jumps across 0 at x = {x!r}, so it has no root to differentiate"
            ),
            best.x[0],
        )
    return x[0], best.value[0], found.nit
