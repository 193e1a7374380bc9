"""`scipy.integrate` for tensors."""

from tapegrad.autograd.ops.sampled import trapezoid
from tapegrad.autograd.scipy.ode.initial_value import odeint, solve_ivp
from tapegrad.autograd.scipy.quadrature import cumulative_trapezoid, simpson

__all__ = ["cumulative_trapezoid", "odeint", "simpson", "solve_ivp", "trapezoid"]
