"""`scipy.linalg` for tensors."""

from numpy.linalg import LinAlgError

from tapegrad.autograd.scipy.matrices.as_in_numpy import det, eigh, eigvalsh, lstsq, norm, pinv, qr, svd, svdvals
from tapegrad.autograd.scipy.matrices.banded import solve_banded, solveh_banded
from tapegrad.autograd.scipy.matrices.matrix_functions import cosm, expm, expm_frechet, logm, sinm, sqrtm
from tapegrad.autograd.scipy.matrices.patterned import block_diag, circulant, hankel, toeplitz
from tapegrad.autograd.scipy.matrices.pivoted import lu, lu_factor, lu_solve
from tapegrad.autograd.scipy.matrices.structured import inv, solve
from tapegrad.autograd.scipy.matrices.sylvester import (
    solve_continuous_lyapunov,
    solve_discrete_lyapunov,
    solve_sylvester,
)
from tapegrad.autograd.scipy.matrices.triangles import cho_factor, cho_solve, cholesky, solve_triangular

__all__ = [
    "LinAlgError",
    "block_diag",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "circulant",
    "cosm",
    "det",
    "eigh",
    "eigvalsh",
    "expm",
    "expm_frechet",
    "hankel",
    "inv",
    "logm",
    "lstsq",
    "lu",
    "lu_factor",
    "lu_solve",
    "norm",
    "pinv",
    "qr",
    "sinm",
    "solve",
    "solve_banded",
    "solve_continuous_lyapunov",
    "solve_discrete_lyapunov",
    "solve_sylvester",
    "solve_triangular",
    "solveh_banded",
    "sqrtm",
    "svd",
    "svdvals",
    "toeplitz",
]
