"""What the sparse solvers share. The gradient of a solution takes one more solve, with the transposed matrix.

If `A @ x = b` and `A.T @ adjoint = g`, then b's share is `adjoint`, and A's is `-outer(adjoint, x)` at its entries.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy.sparse.linalg

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.publish import function_of
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.scipy.sparse.construction import as_block
from tapegrad.autograd.scipy.sparse.sparse_array import SparseLike
from tapegrad.autograd.scipy.sparse.sparse_products import SAMPLED
from tapegrad.autograd.scipy.sparse.structure import Structure
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace

published = function_of("scipy.sparse.linalg")


class Adjoints:
    """The setting of one call of a solver. Its first rule leaves the adjoint here, for the second."""

    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        self._last: tuple[Array, Array] = None, None

    def __repr__(self) -> str:
        return repr(self.structure)

    def by_values(self, xp: Namespace, g: Array, x: Array, is_transposed: bool, adjoint: Array) -> Array:
        self._last = g, adjoint
        return xp.run(SAMPLED, -adjoint, x, self.structure.T if is_transposed else self.structure)

    def by_right_side(self, g: Array, solve: Callable[[], Array]) -> Array:
        (last, adjoint), self._last = self._last, (None, None)
        return adjoint if last is g else solve()


def as_sparse_system(caller: str, A: SparseLike, b: ArrayLike) -> tuple[Tensor, Structure, Tensor]:
    """The matrix's values and its merged structure, and the right side in the same dtype."""
    if isinstance(A, scipy.sparse.linalg.LinearOperator) or callable(A):
        raise TypeError(f"{caller}: A is a {type(A).__name__}, whose gradient cannot be found; pass a sparse array")
    (values, structure), right = as_block(A)._merged(caller), as_tensor(b)
    m, n = structure.shape
    if m != n:
        raise ValueError(f"{caller}: A must be square, but has shape {structure.shape}")
    if right.ndim not in (1, 2) or right.shape[0] != n:
        raise ValueError(f"{caller}: A has shape {(n, n)}, so b must have {n} rows, but it has shape {right.shape}")
    dtype = np.result_type(values.dtype, right.dtype, 1.0)
    return as_tensor(values, dtype), structure, as_tensor(right[:, 0] if right.shape[1:] == (1,) else right, dtype)
