"""The derivatives of a solution of F(x, p) = 0, by the implicit function theorem.

The solver finds x with nothing recorded. Then come two steps of Newton's method, x - J⁻¹ F(x, p), which are recorded.
At the solution they move x by 0. But the first gives it the derivative -J⁻¹ dF/dp, and each further one makes one more
order of derivatives right. F is just called, so p is whatever that reads: its arguments, or anything it closes over.
"""

from __future__ import annotations

from tapegrad.autograd.core.context import is_grad_enabled
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.recording.grad_modes import no_grad
from tapegrad.autograd.scipy.solving.inverses import Inverse
from tapegrad.autograd.scipy.solving.outcomes import has_derivative
from tapegrad.autograd.scipy.solving.slopes import Map
from tapegrad.autograd.transforms.differentiation import stop_gradient


def with_implicit_derivatives(caller: str, equations: Map, solution: Tensor, kind: type[Inverse]) -> Tensor:
    """The vector `solution`, at which the equations give zeros, with its first and second derivatives."""
    solution = stop_gradient(solution)
    if not is_grad_enabled() or not has_derivative(first := equations(solution)):
        return solution
    with no_grad():
        inverse = kind(caller, equations, solution, stop_gradient(first))
    change = -inverse.of_zeros(first - stop_gradient(first))
    second = equations(solution + change)
    change = change - inverse.of_zeros(second - stop_gradient(second))
    # A third derivative would be wrong. This power of 0 leaves the first two alone, and makes that one NaN or infinite.
    return solution + change + (change + 0.0) ** 2.5
