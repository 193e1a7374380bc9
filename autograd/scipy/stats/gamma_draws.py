"""Quick draws of gamma variables, and the gradients of those and of beta variables."""

from __future__ import annotations

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.random import rand, randn
from tapegrad.autograd.scipy.special.formulas import Formula, choose, nan_unless
from tapegrad.autograd.scipy.special.fraction_laws import BETA, GAMMA
from tapegrad.autograd.scipy.special.laws import Law
from tapegrad.backends.arrays.dtypes import FLOAT64, Array, Shape
from tapegrad.backends.arrays.namespace import Namespace


def _proposal(xp: Namespace, a: Array, normal: Array, uniform: Array) -> Array:
    """One round of Marsaglia and Tsang's method, for a shape of a, or a + 1 if a < 1. It is 0 where it is rejected."""
    centre = xp.where(a < 1, a + 1, a) - 1 / 3
    root = 1 + normal / xp.sqrt(9 * centre)
    cube = root * root * root
    is_accepted = xp.log(uniform) < 0.5 * normal * normal + centre * (1 - cube + xp.log(cube))
    return xp.where(is_accepted, centre * cube, 0)


def _completed(xp: Namespace, a: Array, proposal: Array, uniform: Array) -> Array:
    """The few that were rejected take a quantile, which is as exact, and needs no loop."""

    def with_quantiles() -> Array:
        chance = (proposal == 0) * (uniform + 2.0**-54)  # SciPy returns at once where this is 0
        return GAMMA.quantile(xp, False, chance, a + (a < 1))

    return choose(xp, proposal > 0, lambda: proposal, with_quantiles)


def _logarithm(xp: Namespace, a: Array, draw: Array, uniform: Array) -> Array:
    """A draw of shape a + 1, times uniform ** (1 / a), has the shape a."""
    return nan_unless(xp, a > 0, xp.log(draw) + xp.where(a < 1, xp.log1p(-uniform) / a, 0))


_PROPOSAL, _COMPLETED, _LOGARITHM = [
    Formula("gamma.rvs", step, None, None, None, widens=True) for step in (_proposal, _completed, _logarithm)
]


def log_gamma_draws(a: Tensor, shape: Shape, device: str) -> Tensor:
    """The logarithms of draws of shape parameter `a`, in float64 and off the tape. The draws might underflow."""
    first, second, third = rand((3, *shape), dtype=FLOAT64, device=device)
    proposals = _PROPOSAL(a, randn(shape, dtype=FLOAT64, device=device), first)
    return _LOGARITHM(a, _COMPLETED(a, proposals, second), third)


def _as_draws(law: Law) -> Formula:
    """Its value is its first operand. Its slopes by the shapes keep the cdf of that as it is, however it was drawn."""
    slopes = law.quantile_slopes(False)[1:]
    return Formula(f"{law.name}.rvs", lambda xp, z, *shapes: z, None, *slopes, widens=True, reads_result=True)


AS_GAMMA_DRAWS, AS_BETA_DRAWS = _as_draws(GAMMA), _as_draws(BETA)
