"""Sylvester's and Lyapunov's equations, whose unknown is a matrix."""

from __future__ import annotations

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.linalg import solving
from tapegrad.autograd.ops.linalg.matrices import adjoint, as_matrices, two_valued
from tapegrad.autograd.scipy.matrices.library_calls import like_first, matrix_routine
from tapegrad.autograd.scipy.matrices.matrix_input import (
    as_square,
    common_stack,
    finite,
    in_common_dtype,
    published,
    recorder,
    with_stack,
)
from tapegrad.backends.arrays import lapack
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.schur_forms import schur

_MOST_FOR_ONE_SYSTEM = 64
"""Up to so many unknowns, the equation is written out as one linear system, for which compiled code needs no Python."""
_LARGEST_UNSPLIT = 100  # side of an unknown. LAPACK finds it element by element, with no matrix products.


def _halves(t: np.ndarray) -> tuple[slice, slice]:
    """Cuts a Schur form's rows in two, but never through a block of 2 by 2 on its diagonal."""
    middle = len(t) // 2
    middle += bool(t[middle, middle - 1])
    return slice(middle), slice(middle, None)


def _triangular_sylvester(c: np.ndarray, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray]:
    """The last rows of the unknown do not depend on the others, nor do the first columns."""
    if len(left) > max(len(right), _LARGEST_UNSPLIT):
        first, last = _halves(left)
        (below,) = _triangular_sylvester(c[last], left[last, last], right)
        (above,) = _triangular_sylvester(c[first] - left[first, last] @ below, left[first, first], right)
        return (np.vstack([above, below]),)
    if len(right) > _LARGEST_UNSPLIT:
        first, last = _halves(right)
        (before,) = _triangular_sylvester(c[:, first], left, right[first, first])
        (after,) = _triangular_sylvester(c[:, last] - before @ right[first, last], left, right[last, last])
        return (np.hstack([before, after]),)
    y, scale, status = lapack.lapack_function("trsyl", c.dtype)(left, right, c)
    if status:
        raise np.linalg.LinAlgError(
            "Singular matrix: two eigenvalues cancel in Sylvester's or Lyapunov's equation, so it has no unique "
            "solution; shift one of the matrices"
        )
    return (y / scale,)


_SCHUR = matrix_routine("schur", lambda a: lapack.over_stack(lambda x: schur(x)[:2], a), lambda a: like_first(a) * 2)
_BACK_SUBSTITUTE = matrix_routine(
    "trsyl", lambda *stacks: lapack.over_stack(_triangular_sylvester, *stacks), like_first
)
_SCHUR_FORM = Op("schur", lambda xp, a: xp.routine(_SCHUR, (a,)), [None], results=["triangle"])


def _adjoint_form(xp: Namespace, t: Array, u: Array) -> tuple[Array, Array]:
    """The Schur form of the conjugate transpose. In reverse order, a lower triangle is an upper one."""
    backwards = slice(None, None, -1)
    return xp.getitem(adjoint(xp, t), (..., backwards, backwards)), xp.getitem(u, (..., backwards))


def _solve(xp: Namespace, a: Array, b: Array, q: Array, s: Array, u: Array, t: Array, v: Array) -> Array:
    """`a` is `u @ s @ u.mT` and `b` is `v @ t @ v.mT`. Those factors are constants, so ties in them do no harm."""
    (y,) = xp.routine(_BACK_SUBSTITUTE, (xp.matmul(xp.matmul(adjoint(xp, u), q), v), s, t))
    return xp.matmul(xp.matmul(u, y), adjoint(xp, v))


def _by_q(
    xp: Namespace, g: Array, x: Array, a: Array, b: Array, q: Array, s: Array, u: Array, t: Array, v: Array
) -> Array:
    return xp.run(_SYLVESTER, adjoint(xp, a), adjoint(xp, b), g, *_adjoint_form(xp, s, u), *_adjoint_form(xp, t, v))


_SYLVESTER: Op = Op(
    "solve_sylvester",
    _solve,
    [
        lambda xp, g, x, a, b, q, s, u, t, v: -xp.matmul(_by_q(xp, g, x, a, b, q, s, u, t, v), adjoint(xp, x)),
        lambda xp, g, x, a, b, q, s, u, t, v: -xp.matmul(adjoint(xp, x), _by_q(xp, g, x, a, b, q, s, u, t, v)),
        _by_q,
        *[None] * 4,
    ],
    ("x a b s u t v", "x a b s u t v", "a b s u t v"),
)
takes_complex(_SYLVESTER)


def _identity(a: Tensor) -> Tensor:
    return two_valued(recorder(a), a.shape[-1], 1, 0, a.dtype)


def _from_both_sides(left: Tensor, right: Tensor) -> Tensor:
    """The matrix that turns the elements of x into those of `left @ x @ right`."""
    product, size = left[..., :, None, :, None] * right.mT[..., None, :, None, :], left.shape[-1] * right.shape[-1]
    return product.reshape(*product.shape[:-4], size, size)


def _as_one_system(matrix: Tensor, q: Tensor) -> Tensor:
    x = solving.solve(matrix, q.reshape(*q.shape[:-2], matrix.shape[-1], 1))
    return x.reshape(*x.shape[:-2], *q.shape[-2:])


def _sylvester(caller: str, a: Tensor, b: Tensor | None, q: Tensor) -> Tensor:
    """A `b` of None stands for the conjugate transpose of `a`."""
    xp, is_lyapunov = recorder(a), b is None
    a, b, q = in_common_dtype(a, adjoint(xp, a) if b is None else b, q)
    stack = common_stack(caller, a, b, q)
    if a.shape[-1] * b.shape[-1] <= _MOST_FOR_ONE_SYSTEM:
        return _as_one_system(_from_both_sides(a, _identity(b)) + _from_both_sides(_identity(a), b), q)
    left = apply(_SCHUR_FORM, a)
    right = _adjoint_form(xp, *left) if is_lyapunov else apply(_SCHUR_FORM, b)
    return apply(_SYLVESTER, *[with_stack(x, stack) for x in (a, b, q, *left, *right)])


def _right_side(caller: str, q: ArrayLike, a: Tensor, b: Tensor) -> Tensor:
    shape = a.shape[-1], b.shape[-1]
    q = as_square(caller, q, True, "q") if shape == (1, 1) else finite(caller, "q", as_matrices(caller, q), True)
    if q.shape[-2:] != shape:
        raise ValueError(f"{caller}: the unknown is {shape[0]} by {shape[1]}, so q must be too, but it is {q.shape}")
    return q


@published
def solve_sylvester(a: ArrayLike, b: ArrayLike, q: ArrayLike) -> Tensor:
    """The x with `a @ x + x @ b == q`, for a (..., m, m), b (..., n, n) and q (..., m, n).

    If an eigenvalue of `a` is minus one of `b`, there is no unique solution, and it raises LinAlgError.

    >>> from tapegrad.scipy import linalg
    >>> linalg.solve_sylvester([[1, 0], [0, 3]], [[1]], [[2], [8]])
    Tensor([[1.],
            [2.]])
    """
    a, b = as_square("solve_sylvester", a, True), as_square("solve_sylvester", b, True, "b")
    return _sylvester("solve_sylvester", a, b, _right_side("solve_sylvester", q, a, b))


@published
def solve_continuous_lyapunov(a: ArrayLike, q: ArrayLike) -> Tensor:
    """The x with `a @ x + x @ a.mT == q`, for a and q (..., n, n)."""
    a = as_square("solve_continuous_lyapunov", a, True)
    return _sylvester("solve_continuous_lyapunov", a, None, _right_side("solve_continuous_lyapunov", q, a, a))


@published
def solve_discrete_lyapunov(a: ArrayLike, q: ArrayLike, method: str | None = None) -> Tensor:
    """The x with `a @ x @ a.mT - x + q == 0`, for a and q (..., n, n).

    The `method` "direct" solves one system for the n² unknowns. "bilinear" turns the equation into a continuous one,
    and is the default from n = 10 on.
    """
    caller = "solve_discrete_lyapunov"
    if method is not None and method.lower() not in ("direct", "bilinear"):
        raise ValueError(f"{caller}: method is {method!r}; use 'direct' or 'bilinear'")
    a = as_square(caller, a, True)
    a, q = in_common_dtype(a, _right_side(caller, q, a, a))
    xp, identity = recorder(a), _identity(a)
    if method.lower() == "direct" if method else a.shape[-1] < 10:
        return _as_one_system(_from_both_sides(identity, identity) - _from_both_sides(a, adjoint(xp, a)), q)
    inverse = solving.inv(a + identity)
    return _sylvester(caller, inverse @ (a - identity), None, -2 * inverse @ q @ adjoint(xp, inverse))
