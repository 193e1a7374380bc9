"""Ranks and condition numbers, which say how near to singular a matrix is."""

from __future__ import annotations

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.casting import as_float_tensor
from tapegrad.autograd.ops.linalg.decompositions import eigvalsh, svdvals
from tapegrad.autograd.ops.linalg.matrices import as_matrices
from tapegrad.autograd.ops.linalg.norms import matrix_norm
from tapegrad.autograd.ops.linalg.solving import inv
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.publish import function_of
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import INT64


def matrix_rank(
    A: ArrayLike, tol: ArrayLike | None = None, hermitian: bool = False, *, rtol: ArrayLike | None = None
) -> Tensor:
    """How many singular values of each matrix of (..., m, n) are above `tol`, or above `rtol` times the largest.

    By default `rtol` is max(m, n) times the dtype's epsilon.
    """
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank: got both tol and rtol; give one")
    a = as_float_tensor(A).detach()
    if a.ndim < 2:
        return (a != 0).any().astype(INT64)
    values = abs(eigvalsh(a)) if hermitian else svdvals(a)
    if tol is None:
        tol = values.max(-1, initial=0) * (max(a.shape[-2:]) * float(np.finfo(a.dtype).eps) if rtol is None else rtol)
    return (values > as_tensor(tol)[..., None]).sum(-1)


@function_of("linalg")
def cond(x: ArrayLike, p: float | str | None = None) -> Tensor:
    """The norm of each matrix of (..., m, n) times that of its inverse. `p` is as `ord` in `matrix_norm`, by default 2.

    A singular matrix gives infinity if `p` is 2, and raises LinAlgError for the norms that need the inverse.
    """
    a = as_matrices("cond", x, square=p not in (None, 2, -2))
    if 0 in a.shape[-2:]:
        raise np.linalg.LinAlgError(f"cond: a matrix of shape {a.shape[-2:]} has no elements; check for an empty batch")
    if p is not None and p not in (2, -2):
        return matrix_norm(a, ord=p) * matrix_norm(inv(a), ord=p)
    values = svdvals(a)
    above, below = (values[..., -1], values[..., 0]) if p == -2 else (values[..., 0], values[..., -1])
    with np.errstate(divide="ignore"):
        return where(values[..., 0] == 0, 1, above) / below
