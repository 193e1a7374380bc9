"""The exponential, logarithm and square root of a matrix. No derivative goes through eigenvectors' derivatives."""

from __future__ import annotations

import functools
import math
from typing import Literal, overload

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.linalg.matrices import adjoint
from tapegrad.autograd.scipy.matrices.library_calls import like_first, matrix_routine
from tapegrad.autograd.scipy.matrices.matrix_input import (
    as_square,
    common_stack,
    in_common_dtype,
    published,
    recorder,
    refuse,
    with_stack,
)
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.matrix_exponential import exponential, repeat_in_python
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.routines import Routine
from tapegrad.backends.arrays.schur_forms import principal
from tapegrad.backends.arrays.switch import namespace_of

_LARGEST_FOR_SCIPY, _NORM_FOR_SCIPY = 16, 100


@np.errstate(all="ignore")  # a matrix of a stack is squared on, and ignored, while others need it
def _exponential(a: Array, *steps: Array) -> tuple[Array]:
    return (exponential(namespace_of(a), repeat_in_python, a, *steps),)


def _exponential_on_cpu(a: np.ndarray, *steps: np.ndarray) -> tuple[np.ndarray]:
    """SciPy is quicker on one small matrix. If that is large in norm, it may lose a slow rate beside the fast ones."""
    n = a.shape[-1]
    if a.size > n * n or n > _LARGEST_FOR_SCIPY or len(steps) > 1 or not abs(a).max() * n < _NORM_FOR_SCIPY:
        return _exponential(a, *steps)
    from scipy.linalg import expm

    if not steps:
        return (expm(a),)
    length = abs(steps[0]).max()
    if not 0 < length < math.inf:
        return _exponential(a, *steps)
    block = np.zeros((2 * n, 2 * n), a.dtype)  # as in `schur_forms.py`
    block[:n, :n] = block[n:, n:] = a
    block[:n, n:] = steps[0] / length
    return ((expm(block)[:n, n:] * length).reshape(a.shape),)


_EXPM = matrix_routine("expm", _exponential_on_cpu, like_first, _exponential)
_LOGM = matrix_routine("logm", lambda *matrices: (principal("logm", *matrices),), like_first)
_SQRTM = matrix_routine("sqrtm", lambda *matrices: (principal("sqrtm", *matrices),), like_first)


@functools.cache
def _derivative(function: Routine, order: int) -> Op:
    """The op of a matrix and so many steps, which gives the function's derivative along each of them in turn.

    If F' is f, then `trace(g @ f(a))` is the derivative of `trace(F(a))` along g. The order of steps does not matter.
    So the gradient's conjugate transpose is just one more step, in the place of the operand whose share is wanted.
    """

    def rule(place: int, xp: Namespace, g: Array, out: Array, a: Array, *steps: Array) -> Array:
        others = [step for i, step in enumerate(steps, 1) if i != place]
        return adjoint(xp, xp.run(_derivative(function, len(others) + 1), a, adjoint(xp, g), *others))

    rules = [functools.partial(rule, place) for place in range(order + 1)]
    op = Op(function.name, lambda xp, *matrices: xp.routine(function, matrices)[0], rules)
    op.reads = (op.places,) * op.arity  # each rule reads every operand
    takes_complex(op)
    return op


@published
def expm(A: ArrayLike) -> Tensor:
    """The matrix exponential of (..., n, n). Its derivatives are right at every matrix, whatever its eigenvalues.

    >>> from tapegrad.scipy import linalg
    >>> linalg.expm([[0, 2], [0, 0]])
    Tensor([[1., 2.],
            [0., 1.]])
    """
    return apply(_derivative(_EXPM, 0), as_square("expm", A, False, "A"))


@published
def logm(A: ArrayLike) -> Tensor:
    """The principal logarithm of (..., n, n), for which `expm(logm(A)) == A`.

    A singular matrix raises LinAlgError. So does a real one with a negative eigenvalue, whose logarithm is complex:
    pass `A.astype(complex)` for that. Derivatives are right at repeated eigenvalues too.
    """
    return apply(_derivative(_LOGM, 0), as_square("logm", A, True, "A"))


@published
def sqrtm(A: ArrayLike) -> Tensor:
    """The principal square root of (..., n, n), for which `sqrtm(A) @ sqrtm(A) == A`.

    A real matrix with a negative eigenvalue has a complex root, and raises LinAlgError: pass `A.astype(complex)` for
    that. Derivatives are right at repeated eigenvalues too. At a singular matrix there is none, and they are NaN.

    >>> from tapegrad.scipy import linalg
    >>> linalg.sqrtm([[4, 4], [0, 4]])
    Tensor([[2., 1.],
            [0., 2.]])
    """
    return apply(_derivative(_SQRTM, 0), as_square("sqrtm", A, True, "A"))


@overload
def expm_frechet(
    A: ArrayLike, E: ArrayLike, method: str | None = None, compute_expm: Literal[True] = True, check_finite: bool = True
) -> tuple[Tensor, Tensor]: ...
@overload
def expm_frechet(
    A: ArrayLike, E: ArrayLike, method: str | None = None, *, compute_expm: Literal[False], check_finite: bool = True
) -> Tensor: ...
@published
def expm_frechet(
    A: ArrayLike, E: ArrayLike, method: str | None = None, compute_expm: bool = True, check_finite: bool = True
) -> Tensor | tuple[Tensor, Tensor]:
    """`expm(A)`, unless `compute_expm` is False, and its derivative along E. Both are (..., n, n)."""
    if method not in (None, "SPS"):
        refuse("expm_frechet", "method", method, "leave it out")
    a, step = as_square("expm_frechet", A, check_finite, "A"), as_square("expm_frechet", E, check_finite, "E")
    if a.shape[-1] != step.shape[-1]:
        raise ValueError(f"expm_frechet: A has shape {a.shape} but E has {step.shape}; give matrices of one size")
    stack = common_stack("expm_frechet", a, step)
    a, step = (with_stack(x, stack) for x in in_common_dtype(a, step))
    change = apply(_derivative(_EXPM, 1), a, step)
    return (expm(a), change) if compute_expm else change


def _cosine_and_sine(caller: str, a: ArrayLike) -> tuple[Tensor, Tensor]:
    """cos(a) and sin(a), which are blocks of the exponential of [[0, a], [-a, 0]]."""
    a = as_square(caller, a, False, "A")
    n, zeros = a.shape[-1], recorder(a).full(a.shape, 0, a.dtype)
    rotation = expm(concatenate([concatenate([zeros, a], -1), concatenate([-a, zeros], -1)], -2))
    return rotation[..., :n, :n], rotation[..., :n, n:]


@published
def cosm(A: ArrayLike) -> Tensor:
    """The matrix cosine of (..., n, n)."""
    return _cosine_and_sine("cosm", A)[0].copy()


@published
def sinm(A: ArrayLike) -> Tensor:
    """The matrix sine of (..., n, n)."""
    return _cosine_and_sine("sinm", A)[1].copy()
