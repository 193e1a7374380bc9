"""`cupy.linalg`, and the switch that makes it raise."""

import contextlib
import warnings

import numpy as np
import scipy.linalg
from gpu.standin.arrays import computed, memory_of
from gpu.standin.device import DEVICE
from gpu.standin.values import flushed

_linalg_errors = ["ignore"]


@contextlib.contextmanager
def errstate(*, linalg=None):
    _linalg_errors.append(linalg)
    try:
        yield
    finally:
        _linalg_errors.pop()


def _in_own_precision(name, *matrices, **options):
    """NumPy would compute float32 in float64."""
    a = matrices[0]
    if a.dtype != "float32" or not a.size:
        return getattr(np.linalg, name)(*matrices, **options)
    each = [_SINGLE[name](*(flushed(x[i]) for x in matrices), **options) for i in np.ndindex(a.shape[:-2])]
    results = tuple(flushed(np.reshape(parts, a.shape[:-2] + parts[0].shape)) for parts in zip(*each))
    return results if len(results) > 1 else results[0]


def _lapack(routine, *arguments, **options):
    *results, status = getattr(scipy.linalg.lapack, routine)(*arguments, **options)
    if status:
        raise np.linalg.LinAlgError
    return results


def _slogdet(a):
    factors, rows, _ = scipy.linalg.lapack.sgetrf(a)
    pivots = flushed(factors.diagonal())
    return np.sign(np.where(rows == np.arange(len(a)), pivots, -pivots)).prod(), np.log(abs(pivots)).sum()


_SINGLE = {
    "solve": lambda a, b: _lapack("sgesv", a, b)[2:],
    "inv": lambda a: _lapack("sgesv", a, np.eye(len(a), dtype=a.dtype))[2:],
    "det": lambda a: [_slogdet(a)[0] * np.exp(_slogdet(a)[1])],
    "slogdet": _slogdet,
    "cholesky": lambda a: _lapack("spotrf", a, lower=True),
    "qr": lambda a: scipy.linalg.qr(a, mode="economic"),
    "svd": lambda a, full_matrices=True: _lapack("sgesdd", a, full_matrices=full_matrices),
    "eigh": lambda a: _lapack("ssyevd", a, lower=True),
    "eigvalsh": lambda a: _lapack("ssyevd", a, compute_v=False, lower=True)[:1],
}


def _solver(name):
    """CuPy does not look for NaN or infinity, and cuSOLVER promises nothing for them. Here they count as 0."""

    def solve(*matrices, **options):
        DEVICE.load("cusolver")
        finite = [np.nan_to_num(memory_of(x), posinf=0, neginf=0) for x in matrices]
        try:
            with np.errstate(all="ignore"):
                results = _in_own_precision(name, *finite, **options)
        except np.linalg.LinAlgError:
            if _linalg_errors[-1] == "raise":
                raise np.linalg.LinAlgError(f"Error reported by {name} in cuSOLVER. devInfo = [1].") from None
            results = np.full(matrices[-1].shape, np.nan, matrices[-1].dtype)
        return tuple(map(computed, results)) if isinstance(results, tuple) else computed(results)

    return solve


def eig(a):
    """The results are always complex."""
    DEVICE.load("cusolver")
    return tuple(computed(x.astype(np.result_type(x, "complex64"))) for x in np.linalg.eig(memory_of(a)))


LINALG = {name: _solver(name) for name in _SINGLE} | {"eig": eig, "eigvals": lambda a: eig(a)[0]}


def lu_factor(a, *, check_finite=True):
    DEVICE.load("cusolver")
    assert a.ndim == 2, "CuPy's takes one matrix"
    factors, swaps, status = scipy.linalg.get_lapack_funcs("getrf", dtype=a.dtype)(memory_of(a))
    if status:
        warnings.warn(f"Diagonal number {status} is exactly zero. Singular matrix.", RuntimeWarning, stacklevel=2)
    return computed(factors), computed(swaps.astype(np.intc))


def solve_triangular(a, b, *, lower=False, unit_diagonal=False):
    """cuBLAS does not look for a 0 on the diagonal."""
    DEVICE.load("cublas")
    a, x = flushed(memory_of(a)), flushed(memory_of(b)).copy()
    n = a.shape[-1]
    with np.errstate(all="ignore"):
        for i in range(n) if lower else reversed(range(n)):
            done = slice(i) if lower else slice(i + 1, n)
            x[..., i, :] -= (a[..., i, done, None] * x[..., done, :]).sum(-2)
            x[..., i, :] /= 1 if unit_diagonal else a[..., i, i, None]
    return computed(flushed(x))
