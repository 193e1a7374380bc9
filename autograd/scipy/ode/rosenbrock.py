"""The method for stiff problems: Rodas5P, of G. Steinebach (BIT Numerical Mathematics, 2023).

It is a Rosenbrock method: each stage solves one linear system, whose matrix comes from the Jacobian. So there is no
Newton iteration to converge, and a step can be differentiated like any other code.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.creation import eye
from tapegrad.autograd.ops.linalg.solving import solve
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.scipy.ode.stepper import Field, Stepper, Trial, combined
from tapegrad.autograd.scipy.solving.slopes import by_differences, finite_part
from tapegrad.autograd.transforms.differentiation import stop_gradient
from tapegrad.autograd.transforms.jacobians import jacobian

Jacobian = Callable[[Tensor, Tensor], Tensor]

_GAMMA = 0.21193756319429014
_TIMES = (0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1.0, 1.0, 1.0)
_DRIFTS = (-0.42387512638858027, -0.3384627126235924, 1.8046452872882734, 2.325825639765069, 0, 0, 0)
# fmt: off
_SIXTH = (-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256, 0.030198172008377946)
_POINTS = (
    (3.0,),
    (2.849394379747939, 0.45842242204463923),
    (-6.954028509809101, 2.489845061869568, -10.358996098473584),
    (2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641),
    _SIXTH,
    (*_SIXTH, 1),
    (*_SIXTH, 1, 1),
)
_COUPLINGS = (
    (-14.155112264123755,),
    (-17.97296035885952, -2.859693295451294),
    (147.12150275711716, -1.41221402718213, 71.68940251302358),
    (165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306),
    (24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125, -0.6610691825249471),
    (30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783, -19.097331116725623,
     -28.087943162872662),
    (37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047, -40.06618937091002,
     -54.66780262877968, -9.48861652309627),
)
_BENDS = np.array([
    (25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204, 0.524948541321073,
     1.1241088310450404, 0.4272876194431874, -0.17202221070155493),
    (-9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796, 20.176138334709044,
     15.98066361424651, -6.789040303419874, -6.710236069923372),
    (11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643, -52.072871366152654,
     -59.78993625266729, -0.15582684282751913, 4.883087185713722),
])
# fmt: on
_NESTED_BENDS = (_BENDS[0], _BENDS[1] + _BENDS[2], -_BENDS[2])  # the same polynomial, in the form that `pieces` has


class Rosenbrock(Stepper):
    """If the right-hand side `is_opaque`, it takes no recorded tensors, and is differentiated by differences."""

    order, degree, evaluations, factorisations = 4, 4, 9, 1

    def __init__(self, is_opaque: bool, given: Jacobian | None) -> None:
        self._is_opaque, self._given = is_opaque, given

    def step(self, field: Field, t: Tensor, y: Tensor, slope: Tensor, h: Tensor) -> Trial:
        slope, by_y, by_t = self._linearised(field, t, y, h)
        length = h.astype(y.dtype)
        matrix, drift = eye(len(y), dtype=y.dtype, device=y.device) - _GAMMA * length * by_y, length * by_t

        changes, point = [solve(matrix, _GAMMA * length * (slope + _GAMMA * drift))], y
        for time, share, weights, couplings in zip(_TIMES, _DRIFTS, _POINTS, _COUPLINGS):
            point = y + combined(weights, changes)
            force = combined((1, share), (field(t + time * h, point), drift))
            changes.append(solve(matrix, _GAMMA * (length * force + combined(couplings, changes))))
        end = point + changes[-1]
        terms = [y, end - y, *(combined(weights, changes) for weights in _NESTED_BENDS)]

        # A stiff component can be right at the end of a step of any length, and far off on the way. So the polynomial
        # must also obey the equation halfway along.
        middle, rise = combined((1, 1 / 2, 1 / 4, 1 / 8, 1 / 16), terms), terms[1] + terms[3] / 4
        defect = solve(matrix, _GAMMA * (rise - length * field(t + h / 2, middle)))
        return Trial(end, slope, [changes[-1], defect], lambda: terms)

    def _linearised(self, field: Field, t: Tensor, y: Tensor, h: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The slope, and its derivatives by the state and by the time."""
        if self._is_opaque or self._given:
            slope, root = field(t, y), float(np.finfo(y.dtype).eps) ** 0.5
            by_y = self._given(t, y) if self._given else by_differences(lambda y: field(t, y), y, slope)
            later = t + 100 * root * stop_gradient(h)
            by_t = (field(later, y) - slope) / stop_gradient(where(later == t, 1.0, later - t)).astype(y.dtype)
        else:
            (by_t, by_y), slope = jacobian(lambda t, y: (field(t, y),) * 2, (0, 1), has_aux=True)(t, y)
        return slope, finite_part(by_y), finite_part(by_t).astype(y.dtype)
