"""`cg`: conjugate gradients. The tape does not see the iterations, so they take no memory."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import current_context
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.complex_forms import holomorphic
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.scipy.sparse.adjoints import Adjoints, as_sparse_system, published
from tapegrad.autograd.scipy.sparse.construction import as_block
from tapegrad.autograd.scipy.sparse.sparse_array import SparseLike
from tapegrad.autograd.scipy.sparse.sparse_products import multiplying
from tapegrad.autograd.scipy.sparse.structure import Structure
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace, conjugated, real_part
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.routines import Routine
from tapegrad.backends.arrays.switch import namespace_of

_USUAL_RTOL = 1e-5


class _Iteration(Adjoints):
    """The `preconditioner` is an operator, or the structure for the op's last operand, or None."""

    def __init__(
        self,
        structure: Structure,
        rtol: float,
        atol: float,
        maxiter: int,
        preconditioner: Structure | LinearOperator | None,
        callback: Callable[[np.ndarray], object] | None,
        name: str = "it",
    ) -> None:
        super().__init__(structure)
        self.name = name
        self.rtol, self.atol, self.maxiter = rtol, atol, maxiter
        self.preconditioner, self.callback = preconditioner, callback

    @functools.cached_property
    def for_adjoints(self) -> _Iteration:
        """A gradient has a scale of its own, to which `atol` does not apply."""
        rtol, name = self.rtol or _USUAL_RTOL, "the solve for the gradient"
        return _Iteration(self.structure, rtol, 0.0, self.maxiter, self.preconditioner, None, name)

    def preconditioning(self, xp: Namespace, values: Array) -> Callable[[Array], Array]:
        given = self.preconditioner
        if isinstance(given, LinearOperator):
            return lambda r: xp.asarray(given.matvec(NUMPY.asarray(r).copy()).astype(r.dtype))
        return (lambda r: r) if given is None else multiplying(xp, values, given)


@np.errstate(all="ignore")
def _iterated(values: Array, b: Array, x: Array, aid: Array, how: _Iteration, is_transposed: bool) -> tuple[Array]:
    xp = namespace_of(b)
    if is_transposed:  # The conjugate transpose is the one that the preconditioner suits.
        values, b, x = (conjugated(xp, each) for each in (values, b, x))
    x = _converged(xp, multiplying(xp, values, how.structure.T if is_transposed else how.structure), b, x, aid, how)
    return (conjugated(xp, x) if is_transposed else x,)


def _converged(
    xp: Namespace, multiply: Callable[[Array], Array], b: Array, x: Array, aid: Array, how: _Iteration
) -> Array:
    precondition = how.preconditioning(xp, aid)

    def dot(u: Array, v: Array) -> float:
        return float(real_part(xp, xp.matmul(conjugated(xp, u), v)))

    scale = float(xp.max(abs(b), (0,), False)) if b.size else 0.0  # which keeps the squares in range
    if not np.isfinite(scale) or not scale:
        return xp.full(b.shape, scale and np.nan, b.dtype)
    b, x = b / scale, x / scale
    size, residual = dot(b, b) ** 0.5, b - multiply(x)
    tolerance = max(how.rtol * size, how.atol / scale)
    direction, last = xp.full(b.shape, 0, b.dtype), 1.0
    for count in range(how.maxiter + 1):
        square = dot(residual, residual)
        if square**0.5 <= tolerance:
            return x * scale
        step = precondition(residual)
        now = square if step is residual else dot(residual, step)
        direction *= now / last
        direction += step
        change = multiply(direction)
        curvature, last = dot(direction, change), now
        if count == how.maxiter or not (now and curvature and np.isfinite(curvature)):
            break
        change *= now / curvature
        residual -= change
        x += direction * (now / curvature)
        if how.callback:
            how.callback(NUMPY.asarray(x * scale))
    raise np.linalg.LinAlgError(
        f"cg: {how.name} did not converge: after {count} iterations, the "
        f"residual is {square**0.5 / size:.2g} of the right side. A must be symmetric and positive definite. If it is, "
        "raise maxiter, pass a preconditioner M, or use spsolve"
    )


_ITERATE = Routine("cg", _iterated, lambda values, b, *rest: [(b.shape, b.dtype)], _iterated, takes_stacks=False)


def _adjoint(xp: Namespace, g: Array, values: Array, aid: Array, how: _Iteration, is_transposed: bool) -> Array:
    return xp.run(CG, values, g, xp.full(g.shape, 0, g.dtype), aid, how.for_adjoints, not is_transposed)


CG: Op = Op(
    "cg",
    lambda xp, values, b, start, aid, *settings: xp.routine(_ITERATE, (values, b, start, aid), *settings)[0],
    [
        lambda xp, g, out, values, b, start, aid, how, is_transposed: how.by_values(
            xp, g, out, is_transposed, _adjoint(xp, g, values, aid, how, is_transposed)
        ),
        lambda xp, g, out, values, b, start, aid, how, is_transposed: how.by_right_side(
            g, lambda: _adjoint(xp, g, values, aid, how, is_transposed)
        ),
        None,
        None,
    ],
    ("out values aid", "values aid"),
)
holomorphic(CG)


@published
def cg(
    A: SparseLike,
    b: ArrayLike,
    x0: ArrayLike | None = None,
    *,
    rtol: float = _USUAL_RTOL,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: SparseLike | LinearOperator | None = None,
    callback: Callable[[np.ndarray], object] | None = None,
) -> tuple[Tensor, int]:
    """Solves `A @ x == b` by conjugate gradients, for a symmetric, positive definite A (n, n) and b (n,).

    It returns `(x, 0)` once the norm of `b - A @ x` is at most `max(rtol * norm(b), atol)`. If `maxiter` iterations are
    not enough, it raises LinAlgError. The preconditioner `M` is near the inverse of A. The gradient is that of the
    exact solution, to the same `rtol`, so `x0` and `M` get none.

    >>> from tapegrad.scipy.sparse import diags_array, linalg
    >>> linalg.cg(diags_array([2.0, 4.0]), [1.0, 1.0])
    (Tensor([0.5 , 0.25]), 0)
    """
    values, structure, right = as_sparse_system("cg", A, b)
    (n, _), dtype = structure.shape, right.dtype
    start = as_tensor(np.zeros(n, dtype) if x0 is None else x0, dtype)
    if right.ndim != 1 or start.shape not in ((n,), (n, 1)):
        raise ValueError(f"cg: b and x0 must have shape ({n},), but have {right.shape} and {start.shape}; use tg.vmap")
    count = 10 * n if maxiter is None else operator.index(maxiter)
    if not (rtol >= 0 and atol >= 0 and count >= 0):
        raise ValueError(f"cg: rtol, atol and maxiter may not be negative, but are {rtol}, {atol} and {maxiter}")
    if callback is not None and (current_context().trace or current_context().levels):
        raise TypeError("cg: callback= cannot be used under jit or vmap; leave it out")
    if M is None or isinstance(M, LinearOperator):
        aid, preconditioner = values[:0], M
    else:
        aid, preconditioner = as_block(M)._merged("cg")
    if preconditioner is not None and preconditioner.shape != (n, n):
        raise ValueError(f"cg: M must have the shape of A, {(n, n)}, but has {preconditioner.shape}")
    how = _Iteration(structure, float(rtol), float(atol), count, preconditioner, callback)
    return apply(CG, values, right, start.reshape(n), as_tensor(aid.detach(), dtype), how, False), 0
