"""`tg.linalg`: NumPy's linear algebra, on stacks of matrices."""

from numpy.linalg import LinAlgError

from tapegrad.autograd.ops.linalg.conditioning import cond, matrix_rank
from tapegrad.autograd.ops.linalg.decompositions import eigh, eigvalsh, svd, svdvals
from tapegrad.autograd.ops.linalg.determinants import det, slogdet
from tapegrad.autograd.ops.linalg.general_eigen import eig, eigvals
from tapegrad.autograd.ops.linalg.least_squares import lstsq, pinv
from tapegrad.autograd.ops.linalg.norms import matrix_norm, norm, vector_norm
from tapegrad.autograd.ops.linalg.solving import inv, matrix_power, multi_dot, solve
from tapegrad.autograd.ops.linalg.stacked_forms import (
    cross,
    diagonal,
    matmul,
    matrix_transpose,
    outer,
    tensordot,
    trace,
    vecdot,
)
from tapegrad.autograd.ops.linalg.triangular import cholesky, qr

__all__ = [
    "LinAlgError",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
