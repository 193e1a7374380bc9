"""Three ways to divide by the Jacobian of some equations at one point. To the tape, the Jacobian is a constant."""

from __future__ import annotations

from typing import Any

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.control.inner_tape import is_recorded, pulled_back
from tapegrad.autograd.core.context import RECORDING, attaching, current_context
from tapegrad.autograd.core.entry import Entry, history, new_entry, next_number
from tapegrad.autograd.core.several import one_result
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.ops.creation import zeros_like
from tapegrad.autograd.ops.diagonals import diag
from tapegrad.autograd.ops.linalg.solving import solve
from tapegrad.autograd.ops.logic import isfinite, where
from tapegrad.autograd.recording.grad_modes import enable_grad, no_grad
from tapegrad.autograd.recording.joint import JointOp, Take
from tapegrad.autograd.recording.masks import Partial
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.autograd.scipy.solving.krylov import least_residual
from tapegrad.autograd.scipy.solving.outcomes import raise_if
from tapegrad.autograd.scipy.solving.slopes import Map, finite_part
from tapegrad.autograd.scipy.solving.unknowns import pattern
from tapegrad.autograd.transforms.differentiation import grad, stop_gradient
from tapegrad.autograd.transforms.jacobians import jacobian, jvp
from tapegrad.backends.arrays.batches import Level, levels_in, whole
from tapegrad.backends.arrays.dtypes import FLOAT64
from tapegrad.backends.compiler.ir.graph import Operand
from tapegrad.backends.compiler.ir.symbols import Symbol


def singular(caller: str) -> Exception:
    return np.linalg.LinAlgError(
        f"{caller}: the Jacobian at the solution is singular or not finite, or nearly so, and the solution has no "
        "derivative. Write the equations so that the root is simple, or if you need only its value, use tg.no_grad"
    )


def invertible(matrix: Tensor) -> Tensor:
    """The matrix, changed in its last bits so that a solve does not raise if it is singular."""
    limits, rows = np.finfo(matrix.dtype), abs(matrix).max(axis=1)
    return matrix + diag(pattern(rows, 0) * where(rows == 0, float(limits.tiny) ** 0.25, 2 * float(limits.eps) * rows))


class Inverse:
    """Divides by a Jacobian. Make it under `no_grad`. It raises if it finds the Jacobian to be singular."""

    def __init__(self, caller: str, equations: Map, x: Tensor, value: Tensor) -> None:
        raise NotImplementedError

    def of_zeros(self, zeros: Tensor) -> Tensor:
        """Zeros, whose derivatives are those of the argument, divided by the Jacobian."""
        raise NotImplementedError

    def _check(self, caller: str, equations: Map, x: Tensor, value: Tensor, units: Tensor) -> None:
        """For an inverse whose `of_zeros` takes any vector. `units` has a typical change of each unknown.

        Rounding seldom leaves a Jacobian exactly singular. But a regular one is much the same wherever the true
        solution may be. So this multiplies by the Jacobian there, and expects the division to undo that.
        """
        limits = np.finfo(x.dtype)
        blur = float(limits.eps) ** 0.5 * pattern(x, 1) * x  # how far rounding can hide a double root
        is_flat = ((value == 0) & (equations(x + blur / 64) == 0)).any()
        blur = where((equations(x / 2) == 0).all(), -x / 2, where(is_flat, blur, 0))  # near 0, it can hide all of x
        there, probe = x - self.of_zeros(value) + blur, units * pattern(x, 2)
        undone = self.of_zeros(jvp(equations, (there,), (probe,))[1])
        raise_if(~(abs(undone - probe) < 0.1 * units).all(), lambda: singular(caller))


class Dense(Inverse):
    def __init__(self, caller: str, equations: Map, x: Tensor, value: Tensor) -> None:
        matrix = finite_part(jacobian(equations)(x))
        self._matrix = invertible(matrix)
        sizes = abs(self._matrix)
        self._check(caller, equations, x, value, 1 / (sizes / sizes.max(axis=1, keepdims=True)).max(axis=0))

    def of_zeros(self, zeros: Tensor) -> Tensor:
        return solve(self._matrix, zeros)


class Diagonal(Inverse):
    """For equations that each have one unknown."""

    def __init__(self, caller: str, equations: Map, x: Tensor, value: Tensor) -> None:
        slopes = finite_part(grad(lambda x: equations(x).sum())(x))
        self._slopes = where(slopes == 0, 1, slopes)
        self._check(caller, equations, x, value, zeros_like(x) + 1)

    def of_zeros(self, zeros: Tensor) -> Tensor:
        return zeros / self._slopes


class _Tape:
    """The entries from a vector `start` to a vector `end`, for backward passes alone."""

    def __init__(self, function: Map, x: Tensor) -> None:
        with enable_grad():
            since, self._x = next_number(), stop_gradient(x).requires_grad_()
            self._start, self._end = self._x._entry, function(self._x.copy())._live()._entry
        self.entries = [x for x in history(filter(None, [self._end]), since) if x.number > since]

    def pull(self, weights: Tensor) -> Tensor:
        """The transpose of the Jacobian, times a vector. It is recorded if ops are."""
        seed = weights._live() if RECORDING.get() else weights._live()._data
        (found,) = pulled_back([(self._end, seed)], [self._start], self.entries)
        found = found.value if type(found) is Partial else found
        return zeros_like(weights) if found is None else found if isinstance(found, Tensor) else wrap(found)


class MatrixFree(Inverse):
    """For many unknowns. It keeps the tape of one evaluation, and solves by iteration when a derivative is needed."""

    def __init__(self, caller: str, equations: Map, x: Tensor, value: Tensor) -> None:
        self._caller, self._tape = caller, _Tape(equations, x)

    def of_zeros(self, zeros: Tensor) -> Tensor:
        return _Division(self._caller, self._tape, False).record(zeros, stop_gradient(zeros))


class _Division(JointOp):
    """Divides by the Jacobian of a tape, or by its transpose. The gradient of either is the other."""

    def __init__(self, caller: str, tape: _Tape, is_transposed: bool) -> None:
        super().__init__("divide by the Jacobian", 1, 1, tape.entries)
        self._caller, self._tape, self._is_transposed = caller, tape, is_transposed

    def record(self, operand: Tensor, result: Tensor) -> Tensor:
        return one_result(new_entry((), FLOAT64, self, [operand._live()._entry]), 0, result._live()._data)

    def variables_read(self) -> list[Operand]:
        entries = self._tape.entries
        held = [whole(x) for entry in entries for x in trees.leaves([list(entry.args), entry.out])]
        inner = [x for entry in entries if isinstance(entry.op, JointOp) for x in entry.op.variables_read()]
        return [*(x.variable for x in held if type(x) is Symbol), *inner]

    def shares(self, entry: Entry, gradients: Any, wanted: list[int], take: Take) -> dict[int, Any]:
        gradient = gradients[0].value if type(gradients[0]) is Partial else gradients[0]
        given = gradient if is_recorded(gradient) else wrap(gradient)
        # The examples of a `vmap` stay apart, even if that has returned.
        levels: dict[Level, list[Any]] = {level: [] for level in levels_in([given._data])}
        with attaching(levels=levels | dict(current_context().levels)), no_grad():
            tape = _Tape(self._tape.pull, given) if self._is_transposed else self._tape
            tolerance = float(np.finfo(given.dtype).eps) ** (0.55 if given.dtype == FLOAT64 else 0.75)
            share, error = least_residual(tape.pull, stop_gradient(given), tolerance)
            raise_if(isfinite(given).all() & ~(error < 100 * tolerance), lambda: singular(self._caller))
        if given is not gradient:
            return {0: share._live()._data}
        with Setting(RECORDING, True):
            is_moving = given._live()._entry is not None
            return {
                0: _Division(self._caller, self._tape, not self._is_transposed).record(given, share)
                if is_moving
                else share
            }
