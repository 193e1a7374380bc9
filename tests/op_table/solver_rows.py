"""The rows of `scipy.integrate` and `scipy.optimize`.

The problems are ones that the solvers get exactly, and are solved as eager code, since the table would otherwise
compile each many times over. `tests/autograd/scipy/` has the harder ones.
"""

import numpy as np
import scipy.integrate

from op_table.core_rows import ROWS, Row, positive, real
from tapegrad.scipy import integrate, optimize


def _add(name, function, reference, *samples):
    ROWS.append(Row(f"scipy.{name}", function, reference, list(samples)))


def _in_dtype_of_y(function):
    return lambda y, *more: function(y, *more).astype(y.dtype)


for _name in ("cumulative_trapezoid", "simpson"):
    _samples = (real(2, 4),), (real(5), np.cumsum(positive(5))), (real(2), np.cumsum(positive(2)))
    _add(f"integrate.{_name}", getattr(integrate, _name), _in_dtype_of_y(getattr(scipy.integrate, _name)), *_samples)

_add(
    "integrate.odeint",
    lambda y0: integrate.odeint(lambda y, t: y0 * y0, y0, [0.0, 1.0], h0=1.0, jit=False),
    lambda y0: np.stack([y0, y0 + y0 * y0]),
    (real(1),),
)
_add(
    "integrate.solve_ivp",
    lambda y0: integrate.solve_ivp(lambda t, y: t * y0, (0, 1), y0, "RK23", [1.0], first_step=1.0, atol=1, jit=False).y,
    lambda y0: 1.5 * y0[:, None],
    (real(1),),
)
_add("optimize.root", lambda a: optimize.root(lambda x: a * x - 1, a, jit=False).x, np.reciprocal, (positive(1),))
_add("optimize.fsolve", lambda a: optimize.fsolve(lambda x: a * x - 1, a, jit=False), np.reciprocal, (positive(1),))
_add("optimize.newton", lambda a: optimize.newton(lambda x: a * x - 1, a, jit=False), np.reciprocal, (positive(2),))
_add(
    "optimize.brentq",
    lambda a: optimize.brentq(lambda x: a * x - 1, 0 * a, 9 * a / a, jit=False),
    np.reciprocal,
    (positive(),),
)
_add(
    "optimize.fixed_point",
    lambda a: optimize.fixed_point(lambda x: 1 - a * x, a, jit=False),
    lambda a: 1 / (1 + a),
    (positive(),),
)
