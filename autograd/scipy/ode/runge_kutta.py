"""Explicit Runge-Kutta methods, with SciPy's tables and SciPy's estimates of the error."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.elementary import sqrt
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.scipy.ode.stepper import Field, Stepper, Trial, combined, mean_square


class RungeKutta(Stepper):
    """RK23, RK45 or DOP853."""

    def __init__(self, name: str) -> None:
        import scipy.integrate

        table = getattr(scipy.integrate, name)
        self.order, self.evaluations = table.error_estimator_order, table.n_stages
        self._stages = [*zip(table.C[1:].tolist(), table.A[1:]), (1.0, table.B)]
        self._errors = [table.E5, table.E3] if name == "DOP853" else [table.E]
        self._more_stages: list[tuple[float, np.ndarray]] = []
        self._bends: list[np.ndarray] = []
        if name == "DOP853":
            self._more_stages = list(zip(table.C_EXTRA.tolist(), table.A_EXTRA))
            self._bends = list(table.D)
        elif name == "RK45":
            self._bends = list(table.P.T[3:])
        self.degree = 3 + len(self._bends)

    def step(self, field: Field, t: Tensor, y: Tensor, slope: Tensor, h: Tensor) -> Trial:
        length, slopes, points = h.astype(y.dtype), [slope], [y]

        def take(stages: Sequence[tuple[float, np.ndarray]]) -> None:
            for time, weights in stages:
                points.append(y + length * combined(weights, slopes))
                slopes.append(field(t + time * h, points[-1]))

        take(self._stages)
        (before, end), (slope_before, last_slope) = points[-2:], slopes[-2:]

        def terms() -> list[Tensor]:
            """The cubic with the right values and slopes at both ends, and then what the method adds to it."""
            take(self._more_stages)
            change = end - y
            cubic = [y, change, length * slope - change, 2 * change - length * (slope + last_slope)]
            return cubic + [length * combined(weights, slopes) for weights in self._bends]

        def stiffness() -> Tensor:
            """RK45's last two stages are at one time, and differ mostly in the direction that decays quickest."""
            gap = end - before
            return (
                -length
                * (gap * (last_slope - slope_before)).mean()
                / (mean_square(gap) + float(np.finfo(y.dtype).tiny))
            )

        return Trial(end, last_slope, [length * combined(x, slopes) for x in self._errors], terms, stiffness)

    def measure(self, errors: Sequence[Tensor]) -> Tensor:
        if len(errors) == 1:
            return super().measure(errors)
        fifth, third = map(mean_square, errors)
        return fifth / sqrt(where(fifth == 0, 1.0, fifth + 0.01 * third))


runge_kutta = functools.cache(RungeKutta)
