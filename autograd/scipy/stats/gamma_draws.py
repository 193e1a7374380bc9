"""Quick draws of gamma variables, and the gradients of those and of beta variables."""

from __future__ import annotations

from typing import Any

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.random import rand, randn
from tapegrad.autograd.scipy.special.formulas import Formula, choose, nan_unless
from tapegrad.autograd.scipy.special.fraction_laws import BETA, GAMMA
from tapegrad.autograd.scipy.special.laws import Law
from tapegrad.backends.arrays.dtypes import FLOAT64, Array, Shape


def _proposal(xp: Any, a: Array, normal: Array, uniform: Array) -> Array:
    """One round of Marsaglia and Tsang's method, for a shape of a, or a + 1 if a < 1. It is 0 where it is rejected."""
    centre = xp.where(a < 1, a + 1, a) - 1 / 3
    root = 1 + normal / xp.sqrt(9 * centre)
    cube = root * root * root
    is_accepted = xp.log(uniform) < 0.5 * normal * normal + centre * (1 - cube + xp.log(cube))
    return xp.where(is_accepted, centre * cube, 0)


def _completed(xp: Any, a: Array, proposal: Array, second: Array, third: Array) -> Array:
    """The logarithm of the draw. The few that were rejected take a quantile, which is as exact, and needs no loop."""
    is_accepted, raised = proposal > 0, xp.where(a < 1, a + 1, a)
    quantiles = lambda: GAMMA.quantile(xp, False, xp.where(is_accepted, 0, second + 2.0**-54), raised)  # noqa: E731
    logarithm = xp.log(choose(xp, is_accepted, lambda: proposal, quantiles))
    return nan_unless(xp, a > 0, logarithm + xp.where(a < 1, xp.log1p(-third) / a, 0))


_PROPOSAL = Formula("gamma.rvs", _proposal, None, None, None, widens=True)
_COMPLETED = Formula("gamma.rvs", _completed, None, None, None, None, widens=True)


def log_gamma_draws(a: Tensor, shape: Shape, device: str) -> Tensor:
    """The logarithms of draws of shape parameter `a`, in float64 and off the tape. The draws might underflow."""
    first, second, third = [rand(shape, dtype=FLOAT64, device=device) for _ in range(3)]
    return _COMPLETED(a, _PROPOSAL(a, randn(shape, dtype=FLOAT64, device=device), first), second, third)


def _as_draws(law: Law) -> Formula:
    """Its value is its first operand. Its slopes by the shapes keep the cdf of that as it is, however it was drawn."""
    slopes = law.quantile_slopes(False)[1:]
    return Formula(f"{law.name}.rvs", lambda xp, z, *shapes: z, None, *slopes, widens=True, reads_result=True)


AS_GAMMA_DRAWS, AS_BETA_DRAWS = _as_draws(GAMMA), _as_draws(BETA)
