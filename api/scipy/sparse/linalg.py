"""`scipy.sparse.linalg` for tensors."""

from tapegrad.autograd.scipy.sparse.conjugate_gradients import cg
from tapegrad.autograd.scipy.sparse.direct_solver import spsolve

__all__ = ["cg", "spsolve"]
