"""Explicit Runge-Kutta methods, which are the ones that SciPy has by these names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.elementary import sqrt
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.scipy.ode.stepper import Field, Stepper, Trial, combined, mean_square

Weights = Sequence[float]
Stage = tuple[float, Weights]
"""The part of the step at which a slope is taken, and the weights of the earlier slopes that lead there."""


class Table(NamedTuple):
    """The last stage gives the step's result. `more_stages` and `bends` serve only the polynomial."""

    order: int
    stages: Sequence[Stage]
    errors: Sequence[Weights]
    bends: Sequence[Weights] = ()
    more_stages: Sequence[Stage] = ()


# fmt: off
_BOGACKI_SHAMPINE = Table(
    order=2,
    stages=[(1/2, [1/2]), (3/4, [0, 3/4]), (1, [2/9, 1/3, 4/9])],
    errors=[[5/72, -1/12, -1/9, 1/8]],
)
_DORMAND_PRINCE = Table(
    order=4,
    stages=[
        (1/5, [1/5]),
        (3/10, [3/40, 9/40]),
        (4/5, [44/45, -56/15, 32/9]),
        (8/9, [19372/6561, -25360/2187, 64448/6561, -212/729]),
        (1, [9017/3168, -355/33, 46732/5247, 49/176, -5103/18656]),
        (1, [35/384, 0, 500/1113, 125/192, -2187/6784, 11/84]),
    ],
    errors=[[71/57600, 0, -71/16695, 71/1920, -17253/339200, 22/525, -1/40]],
    bends=[[-12715105075/11282082432, 0, 87487479700/32700410799, -10690763975/1880347072,
            701980252875/199316789632, -1453857185/822651844, 69997945/29380423]],
)
# fmt: on


def runge_kutta(name: str) -> RungeKutta:
    """RK23, RK45 or DOP853."""
    if name != "DOP853":
        return RungeKutta(_DORMAND_PRINCE if name == "RK45" else _BOGACKI_SHAMPINE)
    from scipy.integrate import DOP853 as D  # which takes as long to import as a solve does to compile

    stages = [*zip(D.C[1:].tolist(), D.A[1:]), (1.0, D.B)]
    return RungeKutta(Table(7, stages, [D.E5, D.E3], list(D.D), list(zip(D.C_EXTRA.tolist(), D.A_EXTRA))))


class RungeKutta(Stepper):
    def __init__(self, table: Table) -> None:
        self._table = table
        self.order, self.degree, self.evaluations = table.order, 3 + len(table.bends), len(table.stages)

    def step(self, field: Field, t: Tensor, y: Tensor, slope: Tensor, h: Tensor) -> Trial:
        length, slopes, points = h.astype(y.dtype), [slope], [y]

        def take(stages: Sequence[Stage]) -> None:
            for time, weights in stages:
                points.append(y + length * combined(weights, slopes))
                slopes.append(field(t + time * h, points[-1]))

        take(self._table.stages)
        (before, end), (slope_before, last_slope) = points[-2:], slopes[-2:]

        def terms() -> list[Tensor]:
            """The cubic with the right values and slopes at both ends, and then what the method adds to it."""
            take(self._table.more_stages)
            change = end - y
            cubic = [y, change, length * slope - change, 2 * change - length * (slope + last_slope)]
            return cubic + [length * combined(weights, slopes) for weights in self._table.bends]

        def stiffness() -> Tensor:
            """RK45's last two stages are at one time, and differ mostly in the direction that decays quickest."""
            gap = end - before
            return (
                -length
                * (gap * (last_slope - slope_before)).mean()
                / (mean_square(gap) + float(np.finfo(y.dtype).tiny))
            )

        return Trial(end, last_slope, [length * combined(x, slopes) for x in self._table.errors], terms, stiffness)

    def measure(self, errors: Sequence[Tensor]) -> Tensor:
        if len(errors) == 1:
            return super().measure(errors)
        fifth, third = map(mean_square, errors)
        return fifth / sqrt(where(fifth == 0, 1.0, fifth + 0.01 * third))
