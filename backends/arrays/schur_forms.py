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
from tapegrad.backends.arrays.dtypes import FLOAT64, Array
from tapegrad.backends.arrays.namespace import Namespace, conjugated
from tapegrad.backends.arrays.numpy_namespace import NUMPY

_EPSILON = float(np.finfo(FLOAT64).eps)
_NODES, _REACH = 10, 0.35  # So many give log(1 + x) and its derivatives to rounding, up to this norm of x.
_LARGEST_PLAIN = 8
_MOST_ROOTS = 1100  # so many halve any float64 to nothing


def schur(a: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """t, u and the eigenvalues of one matrix, which is `u @ t @ u.conj().T`. A real t has blocks of up to 2 by 2."""
    gees = lapack.lapack_function("gees", a.dtype)
    t, _, *values, u, _, status = gees(lambda *_: None, a, lwork=64 * len(a))
    if status:
        raise np.linalg.LinAlgError("a Schur form did not converge; rescale the matrix")
    return t, u, values[0] if len(values) == 1 else values[0] + 1j * values[1]


def principal(name: str, a: np.ndarray, *steps: np.ndarray) -> np.ndarray:
    """The "sqrtm" or "logm" of a stack of matrices, or its derivative along each of the steps in turn.

    The derivative is NaN at a matrix that is singular but for rounding.
    """
    if name == "sqrtm" and not steps and _has_plain_root(a):
        return _root(a)
    if len(steps) < 2 and _is_hermitian(NUMPY, a):
        with np.errstate(all="ignore"):
            result, is_right = by_eigenvectors(NUMPY, name, a, *steps)
        if is_right:
            return result
    wide = [x.astype(np.promote_types(a.dtype, FLOAT64), copy=False) for x in (a, *steps)]
    (result,) = lapack.over_stack(functools.partial(_by_schur_form, name, _noise(a)), *wide)
    return result.astype(a.dtype, copy=False)


def _has_plain_root(a: np.ndarray) -> bool:
    """Whether it is one small matrix whose eigenvalues are well to the right of 0, so that SciPy needs no help."""
    if a.ndim > 2 or len(a) > _LARGEST_PLAIN or a.dtype != FLOAT64:
        return False
    parts = lapack.lapack_function("geev", a.dtype)(a, compute_vl=False, compute_vr=False)[0].tolist()
    return min(parts) > 1e-6 * max(parts) > 0


def _transposed(xp: Namespace, a: Array) -> Array:
    return xp.transpose(a, (*range(a.ndim - 2), a.ndim - 1, a.ndim - 2))


def _adjoint(xp: Namespace, a: Array) -> Array:
    return _transposed(xp, conjugated(xp, a))


def _all(xp: Namespace, mask: Array) -> Array:
    return xp.min(mask, tuple(range(mask.ndim)), False)


def _noise(a: Array) -> float:
    """The share of the largest eigenvalue by which the rounding of the elements moves the others."""
    return 8 * math.sqrt(a.shape[-1]) * float(np.finfo(a.dtype).eps)


def _is_hermitian(xp: Namespace, a: Array) -> Array:
    """Up to the rounding of a product such as `b @ c @ b.T`."""
    places, sizes = xp.arange(a.shape[-1]), xp.absolute(a)
    roots = xp.sqrt(xp.sum(xp.where(xp.reshape(places, (*places.shape, 1)) == places, sizes, 0), (a.ndim - 1,), True))
    return _all(xp, xp.absolute(a - _adjoint(xp, a)) <= _noise(a) / 2 * roots * _transposed(xp, roots))


def by_eigenvectors(xp: Namespace, name: str, a: Array, *steps: Array) -> tuple[Array, Array]:
    """`principal` for up to one step, and whether that is right: it is for positive definite Hermitian matrices.

    Those have all their eigenvectors, in whose basis a first derivative only scales each element.
    """
    wide, n, last = xp.astype(a, np.promote_types(a.dtype, FLOAT64)), a.shape[-1], (a.ndim - 1,)
    values, vectors = xp.linalg("eigh", wide / 2 + _adjoint(xp, wide) / 2)
    row, back = xp.reshape(values, (*a.shape[:-2], 1, n)), _adjoint(xp, vectors)
    least, most = xp.min(row, last, True), xp.max(row, last, True)
    # A covariance of low rank has a square root, though rounding makes some of its zero eigenvalues negative.
    is_right = _is_hermitian(xp, a) & _all(xp, least >= -_noise(a) * most if name == "sqrtm" else least > 0)
    results = xp.sqrt(xp.maximum(row, 0)) if name == "sqrtm" else xp.log(row)
    if not steps:
        return xp.astype((vectors * results) @ back, a.dtype), is_right
    if name == "sqrtm":
        slopes = 1 / (results + _transposed(xp, results))
    else:  # the slope of the chord between two eigenvalues, with no cancellation where they are close
        gaps, lower = xp.absolute(_transposed(xp, row) - row), xp.minimum(_transposed(xp, row), row)
        slopes = xp.where(gaps == 0, 1 / lower, xp.log1p(gaps / lower) / gaps)
    slopes = xp.where(least <= 2 * n * _EPSILON * most, math.nan, slopes)
    return xp.astype(vectors @ (slopes * (back @ steps[0] @ vectors)) @ back, a.dtype), is_right


def _by_schur_form(name: str, noise: float, a: np.ndarray, *steps: np.ndarray) -> tuple[np.ndarray]:
    n, is_real, (t, u, values) = len(a), a.dtype.kind == "f", schur(a if a.imag.any() else a.real)
    sizes = abs(values)
    least, is_lost = sizes.min(), sizes <= 2 * n * _EPSILON * sizes.max()
    if t.dtype.kind == "c":  # or rounding would decide on which side of the cut a negative eigenvalue lies
        values = np.where(abs(values.imag) <= 2 * n * _EPSILON * sizes.max(), values.real, values)
        np.fill_diagonal(t, values)
    is_negative = (values.real < 0) & (values.imag == 0) & is_real
    if (is_negative & (sizes > (name == "sqrtm") * noise * sizes.max())).any():
        raise np.linalg.LinAlgError(
            f"{name}: a real matrix has the eigenvalue {values.real[is_negative].min():.3g}, so its result is "
            "complex; pass a.astype(complex) to get that, or add to the diagonal if it should be positive definite"
        )
    if name == "logm" and not least:
        raise np.linalg.LinAlgError("logm: a singular matrix has no logarithm; add to its diagonal")
    lengths = [abs(step).max() for step in steps]
    if steps and ((is_lost | is_negative).any() or not np.isfinite(lengths).all()):
        return (np.full_like(a, math.nan),)
    if not all(lengths):
        return (np.zeros_like(a),)
    block, back = t, _adjoint(NUMPY, u)
    for step, length in zip(steps, lengths):  # Steps of this length change the result by about as much as it is large.
        corner = np.kron(np.eye(len(block) // n), back @ (step / length) @ u * least)
        block = np.block([[block, corner], [np.zeros_like(block), block]])
    result = u @ (_root(block) if name == "sqrtm" else _logarithm(block, n))[:n, -n:] @ back
    result = result * math.prod([length / least for length in lengths])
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
