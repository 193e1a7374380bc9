"""What `np.linalg` has under the names of NumPy's other functions. These forms take the last axes of a stack."""

from __future__ import annotations

from typing import SupportsIndex

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike
from tapegrad.autograd.ops import diagonals, products, shapes
from tapegrad.autograd.ops.linalg import tensor_products
from tapegrad.autograd.ops.publish import FUNCTIONS, function_of
from tapegrad.autograd.ops.settings import as_axis
from tapegrad.autograd.recording.operands import as_tensor

matmul = FUNCTIONS["linalg.matmul"] = products.matmul
matrix_transpose = FUNCTIONS["linalg.matrix_transpose"] = shapes.matrix_transpose
tensordot = FUNCTIONS["linalg.tensordot"] = tensor_products.tensordot
vecdot = FUNCTIONS["linalg.vecdot"] = tensor_products.vecdot


@function_of("linalg")
def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: SupportsIndex = -1) -> Tensor:
    """The cross product of vectors of length 3 along an axis, while the others broadcast."""
    a, b = as_tensor(x1), as_tensor(x2)
    if (lengths := [x.shape[as_axis("cross", axis, x.ndim)] for x in (a, b)]) != [3, 3]:
        raise ValueError(
            f"cross: expected vectors of length 3, but got {lengths[0]} and {lengths[1]}; "
            "say which axis holds them with axis="
        )
    return tensor_products.cross(a, b, axis=axis)


@function_of("linalg")
def outer(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Each element of one vector times each of another: (m,) and (n,) give (m, n)."""
    a, b = as_tensor(x1), as_tensor(x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(f"outer: expected two vectors, but got shapes {a.shape} and {b.shape}; tg.outer flattens them")
    return tensor_products.outer(a, b)


@function_of("linalg")
def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Tensor:
    """A view of the diagonal of each matrix of (..., m, n)."""
    return diagonals.diagonal(x, offset, -2, -1)


@function_of("linalg")
def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """The sum of the diagonal of each matrix of (..., m, n)."""
    return diagonals.trace(x, offset, -2, -1, dtype)
