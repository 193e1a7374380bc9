"""`scipy.optimize` for tensors."""

from tapegrad.autograd.scipy.solving.roots import brentq, fixed_point, fsolve, newton, root

__all__ = ["brentq", "fixed_point", "fsolve", "newton", "root"]
