"""Linear systems and inverses, and the powers and chains of matrices."""

from __future__ import annotations

import operator
from collections.abc import Iterable

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.casting import as_float_tensor
from tapegrad.autograd.ops.complex_forms import holomorphic
from tapegrad.autograd.ops.linalg.contraction import contract
from tapegrad.autograd.ops.linalg.matrices import as_matrices, depth, has_variants, lu_of, published, recorder
from tapegrad.autograd.ops.products import as_rows, swap_last
from tapegrad.autograd.recording.errors import broadcast_problem
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.originals import converted_from
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.lapack import LU
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.ir.lengths import broadcast_shapes


def _solve(xp: Namespace, a: Array, b: Array, lu: LU | None, is_transposed: bool = False) -> Array:
    """Divides by `a`, or by its transpose."""
    if a.ndim == 2 < b.ndim:  # one factorisation serves the whole stack
        columns = swap_last(xp, b)
        solutions = _solve(xp, a, swap_last(xp, as_rows(xp, columns)), lu, is_transposed)
        return swap_last(xp, xp.reshape(swap_last(xp, solutions), columns.shape))
    if a.shape[:-2] != b.shape[:-2]:
        stack = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = xp.broadcast_to(a, stack + a.shape[-2:]), xp.broadcast_to(b, stack + b.shape[-2:])
    if lu and xp is NUMPY and lu.shape == a.shape:
        return lu.solve(b, is_transposed)[0]
    if is_transposed and has_variants(xp):  # for which compiled code uses the factors that it has
        return xp.linalg("transposed_solve", a, b)[0]
    return xp.linalg("solve", swap_last(xp, a) if is_transposed else a, b)[0]


SOLVE = define(
    "solve",
    _solve,
    [
        lambda xp, g, out, a, b, lu: xp.matmul(-_solve(xp, a, g, lu, True), swap_last(xp, out)),
        lambda xp, g, out, a, b, lu: _solve(xp, a, g, lu, True),
    ],
    ("out a", "a"),
)


def as_system(caller: str, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Both sides as matrices of one dtype."""
    if not b.ndim or b.shape[-min(b.ndim, 2)] != a.shape[-2]:
        raise ValueError(
            f"{caller}: a has shape {a.shape}, so b must have shape ({a.shape[-2]},) or (..., {a.shape[-2]}, k), "
            f"but it has {b.shape}; for a stack of vectors pass b[..., None]"
        )
    if a.shape[:-2] != b.shape[:-2] and (problem := broadcast_problem(a.shape[:-2], b.shape[:-2])):
        raise ValueError(f"{caller}: in {a.shape} and {b.shape}, the leading {problem}")
    dtype = np.result_type(a.dtype, b.dtype)
    return as_tensor(a, dtype), as_tensor(converted_from(b, b.reshape(*b.shape, 1)) if b.ndim == 1 else b, dtype)


@published
def solve(a: ArrayLike, b: ArrayLike) -> Tensor:
    """The x with `a @ x == b`, for a (..., n, n) and b (n,) or (..., n, k). A singular `a` raises LinAlgError.

    >>> tg.linalg.solve([[2, 0], [0, 4]], [1, 1])
    Tensor([0.5 , 0.25])
    """
    b = as_float_tensor(b)
    a, columns = as_system("solve", as_matrices("solve", a, square=True), b)
    x = apply(SOLVE, a, columns, lu_of(a, b))
    return x.reshape(x.shape[:-1]) if b.ndim == 1 else x


def inverse_rule(xp: Namespace, g: Array, out: Array, a: Array) -> Array:
    transposed = swap_last(xp, out)
    return xp.matmul(-transposed, xp.matmul(g, transposed))


INV = define("inv", lambda xp, a: xp.linalg("inv", a)[0], [inverse_rule], ["out"])
holomorphic(SOLVE, INV)


@published
def inv(a: ArrayLike) -> Tensor:
    """The inverses of (..., n, n). A singular matrix raises LinAlgError."""
    return apply(INV, as_matrices("inv", a, square=True))


@published
def matrix_power(a: ArrayLike, n: int) -> Tensor:
    """(..., m, m) multiplied by itself n times, by repeated squaring. A negative n takes the inverse."""
    if not hasattr(n, "__index__"):
        raise TypeError(f"matrix_power: the exponent must be an int, but got {n!r}; for other powers use eigh")
    a, n = as_tensor(a), operator.index(n)
    as_matrices("matrix_power", a, square=True)
    if n == 0:
        xp = recorder(a)
        return xp.where(depth(xp, a.shape[-1]) == 0, True, xp.where(False, a, False))  # recorded, with a slope of 0
    result = base = inv(a) if n < 0 else a.copy()
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


@published
def multi_dot(arrays: Iterable[ArrayLike]) -> Tensor:
    """The product of two or more matrices, in an order that keeps it cheap. The first and last may be vectors."""
    chain = [as_tensor(x) for x in arrays]
    shapes, count = [x.shape for x in chain], len(chain)
    are_matrices = all(x.ndim == 2 or (x.ndim == 1 and i in (0, count - 1)) for i, x in enumerate(chain))
    if count < 2 or not are_matrices or any(shapes[i - 1][-1] != shapes[i][0] for i in range(1, count)):
        raise ValueError(
            f"multi_dot: got the shapes {shapes}; give two or more matrices, each with as many rows as the one "
            "before has columns"
        )
    labels: list[tuple[int, ...]] = [(i, i + 1) for i in range(count)]
    labels[0], labels[-1] = labels[0][-chain[0].ndim :], labels[-1][: chain[-1].ndim]
    return contract(chain, tuple(labels), labels[0][:-1] + labels[-1][1:])
