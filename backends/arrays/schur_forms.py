"""Square roots and logarithms of NumPy's matrices, and their derivatives, from Schur forms.

Eigenvectors would fail at a defective matrix, which has too few of them. But for any function f of a matrix,

    f([[a, step],   is   [[f(a), the derivative of f at a along the step],
       [0, a   ]])        [0,    f(a)                                   ]]

and doing that again gives higher derivatives.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from tapegrad.backends.arrays import lapack
from tapegrad.backends.arrays.dtypes import FLOAT64

_EPSILON = float(np.finfo(FLOAT64).eps)
_NODES, _REACH = 10, 0.35  # So many give log(1 + x) and its derivatives to rounding, up to this norm of x.
_MOST_ROOTS = 1100  # so many halve any float64 to nothing


def schur(a: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """t, u and the eigenvalues of one matrix, which is `u @ t @ u.conj().T`. A real t has blocks of up to 2 by 2."""
    gees = lapack.lapack_function("gees", a.dtype)
    t, _, *values, u, _, status = gees(lambda *_: None, a, lwork=64 * len(a))
    if status:
        raise np.linalg.LinAlgError("a Schur form did not converge; rescale the matrix")
    return t, u, values[0] if len(values) == 1 else values[0] + 1j * values[1]


def principal(name: str, a: np.ndarray, *steps: np.ndarray) -> np.ndarray:
    """ "sqrtm" or "logm" of a stack of matrices, or its derivative along each of the steps in turn.

    The derivative is NaN at a matrix that is singular but for rounding.
    """
    dtype, wide = a.dtype, np.promote_types(a.dtype, FLOAT64)
    noise, (a, *others) = float(np.finfo(dtype).eps), [x.astype(wide, copy=False) for x in (a, *steps)]
    if len(steps) < 2 and _is_hermitian(a, noise):
        result = _by_eigenvectors(name, noise, a, *others)
    else:
        (result,) = lapack.over_stack(functools.partial(_by_schur_form, name, noise), a, *others)
    return result.astype(dtype, copy=False)


def _adjoint(a: np.ndarray) -> np.ndarray:
    return a.mT.conj() if a.dtype.kind == "c" else a.mT


def _is_hermitian(a: np.ndarray, noise: float) -> bool:
    roots = np.sqrt(abs(a.diagonal(0, -2, -1)))[..., None]
    return bool((abs(a - _adjoint(a)) <= 4 * noise * roots * roots.mT).all())


def _check_eigenvalues(name: str, values: np.ndarray, is_real: bool, noise: float) -> np.ndarray:
    """Raises if there is no result of the matrices' dtype. Says of each matrix whether it has no derivative."""
    sizes, n = abs(values), values.shape[-1]
    largest = sizes.max(-1, keepdims=True)
    is_negative = (values.real < 0) & (values.imag == 0) & is_real
    # A covariance of low rank has a square root, though rounding makes some of its zero eigenvalues negative.
    if (is_negative & (sizes > (name == "sqrtm") * 8 * math.sqrt(n) * noise * largest)).any():
        raise np.linalg.LinAlgError(
            f"{name}: a real matrix has the eigenvalue {values.real[is_negative].min():.3g}, so its result is "
            "complex; pass a.astype(complex) to get that, or add to the diagonal if it should be positive definite"
        )
    if name == "logm" and not sizes.all():
        raise np.linalg.LinAlgError("logm: a singular matrix has no logarithm; add to its diagonal")
    return (is_negative | (sizes <= 2 * n * _EPSILON * largest)).any(-1)


@np.errstate(all="ignore")
def _by_eigenvectors(name: str, noise: float, a: np.ndarray, *steps: np.ndarray) -> np.ndarray:
    """A Hermitian matrix has all its eigenvectors, and in their basis a first derivative scales each element."""
    values, vectors = np.linalg.eigh((a + _adjoint(a)) / 2)
    is_real = a.dtype.kind == "f"
    is_singular = _check_eigenvalues(name, values, is_real, noise)
    row = (np.maximum(values, 0) if is_real else values.astype(a.dtype))[..., None, :]
    results = np.sqrt(row) if name == "sqrtm" else np.log(row)
    if not steps:
        return (vectors * results) @ _adjoint(vectors)
    if name == "sqrtm":
        slopes = 1 / (results + results.mT)
    else:  # the slope of the chord between two eigenvalues, with no cancellation where they are close
        gaps = (row.mT - row).real
        rises = np.where(abs(gaps) < abs(row) / 2, np.log1p(gaps / row.real), results.mT - results)
        slopes = np.where(gaps == 0, 1 / row, rises / gaps)
    slopes[is_singular] = math.nan
    return vectors @ (slopes * (_adjoint(vectors) @ steps[0] @ vectors)) @ _adjoint(vectors)


def _by_schur_form(name: str, noise: float, a: np.ndarray, *steps: np.ndarray) -> tuple[np.ndarray]:
    # Only the real form says for sure that an eigenvalue is real, and so on which side of the cut it counts.
    n, (t, u, values) = len(a), schur(a if a.imag.any() else a.real)
    is_real = a.dtype.kind == "f"
    is_singular = _check_eigenvalues(name, values, is_real, noise)
    sizes = [abs(step).max() for step in steps]
    if steps and (is_singular or not np.isfinite(sizes).all()):
        return (np.full_like(a, math.nan),)
    if not all(sizes):
        return (np.zeros_like(a),)
    block, least = t, abs(values).min()
    for step, size in zip(steps, sizes):  # Steps of this size change the result by about as much as it is large.
        corner = np.kron(np.eye(len(block) // n), _adjoint(u) @ (step / size) @ u * least)
        block = np.block([[block, corner], [np.zeros_like(block), block]])
    result = u @ (_root(block) if name == "sqrtm" else _logarithm(block, n))[:n, -n:] @ _adjoint(u)
    result = result * math.prod([size / least for size in sizes])
    return (result.real if is_real else result.astype(a.dtype, copy=False),)


def _root(t: np.ndarray) -> np.ndarray:
    from scipy.linalg import sqrtm

    return sqrtm(t)


def _logarithm(t: np.ndarray, n: int) -> np.ndarray:
    """Takes square roots until the first n rows and columns are near the identity, and then integrates 1 / x."""
    identity = np.eye(len(t))
    x, count = t - identity, 0
    while abs(x[:n, :n]).sum(0).max() > _REACH and count < _MOST_ROOTS:
        t, count = _root(t), count + 1
        # Near the identity, subtracting it would lose digits. But (root + 1) * (root - 1) is the last x.
        x = np.linalg.solve(t + identity, x) if abs(t.diagonal() - 1).max() < 1 else t - identity
    nodes, weights = _quadrature()
    return np.exp2(count) * np.tensordot(weights, np.linalg.solve(identity + nodes[:, None, None] * x, x[:, -n:]), 1)


@functools.cache
def _quadrature() -> tuple[np.ndarray, np.ndarray]:
    """Gauss's nodes and weights, from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    return (nodes + 1) / 2, weights / 2
