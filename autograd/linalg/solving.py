"""Linear systems, inverses and least squares, and the powers and chains of matrices."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd.linalg.contraction import contract
from tapegrad.autograd.linalg.decompositions import mirrored, svdvals
from tapegrad.autograd.linalg.matrices import as_matrices, as_row, depth, lu_of, published, recorder
from tapegrad.autograd.op import broadcast_problem, define
from tapegrad.autograd.operands import as_tensor
from tapegrad.autograd.ops.arithmetic import as_float_tensor
from tapegrad.autograd.ops.products import as_rows, swap_last
from tapegrad.autograd.record import apply
from tapegrad.autograd.tensor import Tensor
from tapegrad.backends.dtypes import FLOAT64, Array
from tapegrad.backends.lapack import LU
from tapegrad.backends.namespace import NUMPY

_EPSILON = 2.0**-52
_NEGLIGIBLE = 1e-8
"""Singular values below this share of the largest are taken for the rounding errors of zeros."""


class LstsqResult(NamedTuple):
    x: Tensor
    residuals: Tensor
    rank: Tensor
    s: Tensor


def _solve(xp: Any, a: Array, b: Array, lu: LU | None, is_transposed: bool = False) -> Array:
    """Divides by `a`, or by its transpose."""
    if a.ndim == 2 < b.ndim:  # one factorisation serves the whole stack
        columns = swap_last(xp, b)
        solutions = _solve(xp, a, swap_last(xp, as_rows(xp, columns)), lu, is_transposed)
        return swap_last(xp, xp.reshape(swap_last(xp, solutions), columns.shape))
    if a.shape[:-2] != b.shape[:-2]:
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = xp.broadcast_to(a, stack + a.shape[-2:]), xp.broadcast_to(b, stack + b.shape[-2:])
    if lu and xp is NUMPY and lu.shape == a.shape:
        return lu.solve(b, is_transposed)[0]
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


def _as_system(caller: str, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Both sides as matrices of one dtype."""
    if not b.ndim or b.shape[-min(b.ndim, 2)] != a.shape[-2]:
        raise ValueError(
            f"{caller}: a has shape {a.shape}, so b must have shape ({a.shape[-2]},) or (..., {a.shape[-2]}, k), "
            f"but it has {b.shape}; for a stack of vectors pass b[..., None]"
        )
    if a.shape[:-2] != b.shape[:-2] and (problem := broadcast_problem(a.shape[:-2], b.shape[:-2])):
        raise ValueError(f"{caller}: in {a.shape} and {b.shape}, the leading {problem}")
    dtype = np.result_type(a.dtype, b.dtype)
    return as_tensor(a, dtype), as_tensor(b.reshape(len(b), 1) if b.ndim == 1 else b, dtype)


@published
def solve(a: Any, b: Any) -> Tensor:
    """The x with `a @ x == b`, for a (..., n, n) and b (n,) or (..., n, k). A singular `a` raises LinAlgError.

    >>> tg.linalg.solve([[2, 0], [0, 4]], [1, 1])
    Tensor([0.5 , 0.25])
    """
    b = as_float_tensor(b)
    a, columns = _as_system("solve", as_matrices("solve", a, square=True), b)
    x = apply(SOLVE, a, columns, lu_of(a, b))
    return x.reshape(x.shape[:-1]) if b.ndim == 1 else x


def _inverse_rule(xp: Any, g: Array, out: Array, a: Array) -> Array:
    transposed = swap_last(xp, out)
    return xp.matmul(-transposed, xp.matmul(g, transposed))


INV = define("inv", lambda xp, a: xp.linalg("inv", a)[0], [_inverse_rule], ["out"])


@published
def inv(a: Any) -> Tensor:
    """The inverses of (..., n, n). A singular matrix raises LinAlgError."""
    return apply(INV, as_matrices("inv", a, square=True))


def _is_kept(xp: Any, s: Array, rcond: float) -> Array:
    return s > rcond * xp.getitem(s, (..., slice(1)))


def _pseudoinverse(xp: Any, a: Array, rcond: float) -> Array:
    u, s, vh = xp.linalg("svd", xp.astype(a, FLOAT64))  # as in NumPy, whose cutoff is for float64
    is_kept = _is_kept(xp, s, rcond)
    reciprocals = xp.where(is_kept, 1 / xp.where(is_kept, s, 1), 0)
    return xp.astype(xp.matmul(swap_last(xp, vh) * as_row(xp, reciprocals), swap_last(xp, u)), a.dtype)


def _pseudoinverse_rule(xp: Any, g: Array, out: Array, a: Array, rcond: float) -> Array:
    """For changes that keep the rank. No product here is larger than `a`."""
    if a.shape[-2] < a.shape[-1]:
        return swap_last(xp, _pseudoinverse_rule(xp, swap_last(xp, g), swap_last(xp, out), swap_last(xp, a), rcond))
    out_t, g_t = swap_last(xp, out), swap_last(xp, g)
    left, right = xp.matmul(g_t, xp.matmul(out, out_t)), xp.matmul(out_t, xp.matmul(out, g_t))
    left, right = left - xp.matmul(a, xp.matmul(out, left)), right - xp.matmul(right, xp.matmul(out, a))
    return _inverse_rule(xp, g, out, a) + left + right


PINV = define("pinv", _pseudoinverse, [_pseudoinverse_rule], ["out a"])


@published
def pinv(a: Any, rcond: float | None = None, hermitian: bool = False, *, rtol: float | None = None) -> Tensor:
    """The pseudoinverses of (..., m, n), with shape (..., n, m). The gradient is for changes that keep the rank.

    Singular values up to `rcond` (or `rtol`; 1e-15 by default) times the largest count as 0.
    """
    if rcond is not None and rtol is not None:
        raise ValueError("pinv: got both rcond and rtol, which mean the same; give one")
    a = as_matrices("pinv", a, square=hermitian)
    a, cutoff = mirrored(a) if hermitian else a, float(next(x for x in (rcond, rtol, 1e-15) if x is not None))
    if cutoff > _NEGLIGIBLE:  # the rule assumes that what is cut off is 0, so differentiate the SVD instead
        return _pseudoinverse(recorder(a), a, cutoff)
    return apply(PINV, a, cutoff)


@published
def lstsq(a: Any, b: Any, rcond: float | None = None) -> LstsqResult:
    """The shortest x that minimises |a @ x - b|, for a (..., m, n) and b (m,) or (..., m, k).

    Returns x, the sums of squared residuals (..., k), the rank and the singular values. The sums are empty
    if m <= n. NumPy also leaves them out if the rank is below n, but here no shape depends on a value.

    >>> tg.linalg.lstsq([[1], [1]], [1, 3])[0]
    Tensor([2.])
    """
    b = as_float_tensor(b)
    a, columns = _as_system("lstsq", as_matrices("lstsq", a), b)
    (m, n), dtype = a.shape[-2:], a.dtype
    a, columns = as_tensor(a, FLOAT64), as_tensor(columns, FLOAT64)  # as in NumPy, whose cutoff is for float64
    cutoff = _EPSILON * max(m, n) if rcond is None else _EPSILON if rcond < 0 else float(rcond)
    inverse, s = pinv(a, cutoff), svdvals(a)
    x = inverse @ columns
    x = x + inverse @ (columns - a @ x)  # 0, but for the rounding errors of multiplying by an inverse
    residuals = ((columns - a @ x) ** 2).sum(axis=-2)
    return LstsqResult(
        as_tensor(x.reshape(x.shape[:-1]) if b.ndim == 1 else x, dtype),
        as_tensor(residuals if m > n else residuals[..., :0], dtype),
        _is_kept(recorder(a), s, cutoff).sum(axis=-1).astype("int32"),
        as_tensor(s, dtype),
    )


@published
def matrix_power(a: Any, n: int) -> Tensor:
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
def multi_dot(arrays: Iterable[Any]) -> Tensor:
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
