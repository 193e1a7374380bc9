"""Factorisations of NumPy arrays, with the results and errors of `numpy.linalg`.

That module computes float32 in float64, and offers no LU factors or triangular inverse. For those, all but small
matrices go to SciPy.
Matrices that are singular to rounding, or near the ends of their dtype's range, go back to NumPy. Eigenvectors and
singular vectors that a user sees always come from NumPy, since rounding decides their signs.
"""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import FLOAT32, FLOAT64, Array, DType, Shape
from tapegrad.backends.arrays.threads import state_lock

LEAST_SIDE = 48  # below it, NumPy's loop over a stack gains more than single precision does
MOST_FOR_ONE_THREAD = 2048 * 2048  # elements: up to here, a second pool's threads lose more time than they gain
LARGEST_LOGARITHM = 700  # of a determinant that float64 holds with all its digits
_BLOCK = 64  # LAPACK works in blocks of columns only if it is given room for them
VALUES_ONLY = ("svdvals", "svdvals_with_vectors", "eigvalsh", "eigvalsh_with_vectors")  # a user sees no vectors
FINITE_ONLY = ("svd", "full_svd", *VALUES_ONLY)
_THROUGH_LU = ("det", "slogdet", "inv", "solve", "transposed_solve")
SINGULAR = {
    "inv_for_slogdet": "slogdet: there is no gradient at a singular matrix; add to its diagonal, or use det",
    "inverse_of_r": "qr: there is no gradient where the columns are dependent; use svd or lstsq",
}
"""The inverses that gradient rules take, and what they say of a singular matrix."""
_VARIANTS: dict[str, Callable[..., Any]] = {
    "cofactors": lambda a: LU(a.astype(FLOAT64)).cofactors().astype(a.dtype, copy=False) if a.size else a,
    "complete_qr": lambda a: np.linalg.qr(a, "complete"),
    "eigvalsh_with_vectors": np.linalg.eigh,
    "full_svd": np.linalg.svd,
    "inv_for_slogdet": lambda a: linalg("inv", (a,), {}),
    "inverse_of_r": lambda a: _triangular_inverse(a, is_lower=False),
    "lower_inverse": lambda a: _triangular_inverse(a, is_lower=True),
    "svdvals_with_vectors": lambda a: np.linalg.svd(a, full_matrices=False),
    "transposed_eigh": lambda a: np.linalg.eigh(a.mT, "U"),
    "transposed_solve": lambda a, b: np.linalg.solve(a.mT, b),
}


def suits(a: np.ndarray) -> bool:
    """Whether these matrices are large enough for SciPy."""
    return min(a.shape[-2:]) >= LEAST_SIDE and a.size > 0


def linalg(name: str, matrices: tuple[np.ndarray, ...], options: dict[str, Any]) -> tuple[Array, ...]:
    """The results of `numpy.linalg`'s function of this name, or of one of `_VARIANTS`."""
    if name in FINITE_ONLY:
        _check_finite(name, matrices[0])
    if matrices[0].dtype == FLOAT32 and suits(matrices[0]) and (results := _in_single_precision(name, *matrices)):
        return results
    try:
        results = (_VARIANTS.get(name) or getattr(np.linalg, name))(*matrices, **options)
    except np.linalg.LinAlgError as error:
        raise np.linalg.LinAlgError(SINGULAR.get(name, str(error))) from None
    return tuple(results) if isinstance(results, tuple) else (results,)


def _check_finite(name: str, a: np.ndarray) -> None:
    """Given NaN or infinity, these routines may raise, return finite values or never end."""
    is_symmetric = name.startswith("eig")
    if not np.isfinite(a).all() and not (is_symmetric and np.isfinite(np.tril(a)).all()):
        raise np.linalg.LinAlgError(
            f"{'eigvalsh' if is_symmetric else 'svd'}: it cannot converge, since a matrix holds NaN or infinity; "
            "find them with tg.isfinite"
        )


def _in_single_precision(name: str, a: np.ndarray, *others: np.ndarray) -> tuple[Array, ...] | None:
    """Factors in float32, or gives None if that fails. NumPy will then say what is wrong, or succeed in float64."""
    if name not in _OF_ONE_MATRIX:
        return getattr(lu, name)(*others) if name in _THROUGH_LU and (lu := sound_lu(a)) else None
    try:
        results = over_stack(_OF_ONE_MATRIX[name], a)
    except np.linalg.LinAlgError:
        return None
    return results if all(np.isfinite(x).all() for x in results) else None


@functools.cache
def lapack_function(name: str, dtype: DType) -> Callable[..., Any]:
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(name, dtype=dtype)


@functools.cache
def _own_pools() -> list[Any]:
    lapack_function("getrf", FLOAT64)  # which loads the library
    return loaded_pools()


def loaded_pools() -> list[Any]:
    """The threads of a BLAS that came with SciPy. They and NumPy's spin after a call, and so stall each other."""
    import scipy
    from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

    home = os.path.realpath(scipy.__path__[0])
    return [pool for pool in ThreadpoolController().lib_controllers if pool.filepath.startswith(home)]


@contextlib.contextmanager
def on_one_thread(is_wanted: bool = True) -> Iterator[None]:
    """A block in which SciPy's BLAS uses no threads of its own."""
    with state_lock:  # the count belongs to the whole process, and it decides how the results are rounded
        limited = [(pool, count) for pool in _own_pools() if (count := pool.get_num_threads()) > 1] if is_wanted else []
        try:
            for pool, _ in limited:
                pool.set_num_threads(1)
            yield
        finally:
            for pool, count in limited:
                pool.set_num_threads(count)
                if hasattr(pool, "clear_controlling_thread"):  # or threadpoolctl would ignore every other thread
                    pool.clear_controlling_thread()


def _each(function: Callable[..., Any], *operands: Sequence[np.ndarray]) -> list[Any]:
    """`map`, on one thread unless the matrices are large. There is at least one of each."""
    with on_one_thread(max([matrices[0].size for matrices in operands]) <= MOST_FOR_ONE_THREAD):
        return list(map(function, *operands))


def _call(name: str, a: np.ndarray, *args: Any, **options: Any) -> list[Array]:
    *results, status = lapack_function(name, a.dtype)(a, *args, **options)
    if status:
        raise np.linalg.LinAlgError(f"LAPACK's {name} ended with status {status}")
    return results


def _listed(a: np.ndarray) -> list[np.ndarray]:
    return [a] if a.ndim == 2 else list(a.reshape(-1, *a.shape[-2:]))


def _stacked(results: list[Any], stack: Shape) -> tuple[np.ndarray, ...]:
    """From each matrix's results, a stack of each result."""
    return tuple([np.array(parts).reshape(stack + parts[0].shape) for parts in zip(*results)])


def over_stack(function: Callable[..., Any], *stacks: np.ndarray) -> tuple[np.ndarray, ...]:
    """The results of a function that calls SciPy, on each matrix of stacks with equal leading axes. None is empty."""
    return _stacked(_each(function, *map(_listed, stacks)), stacks[0].shape[:-2])


def _room(a: np.ndarray) -> int:
    return _BLOCK * (max(a.shape) + _BLOCK + 1)


def _qr(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = min(a.shape)
    reflectors, scales, _ = _call("geqrf", a, lwork=_room(a))
    r = np.triu(reflectors[:count])
    # A reflection's scale is 1 where the sign of its pivot flips, and 2 where there is next to nothing to reflect.
    pivots, noise = np.absolute(r.diagonal()), 32 * np.finfo(a.dtype).eps
    if pivots.min() < 32 * noise * pivots.max() or (abs(abs(scales - 1.5) - 0.5) < noise).any():
        raise np.linalg.LinAlgError("rounding decides a column or its sign")
    return _call("orgqr", reflectors[:, :count], scales, lwork=_room(a), overwrite_a=True)[0], r


_OF_ONE_MATRIX: dict[str, Callable[[np.ndarray], Any]] = {
    "cholesky": lambda a: _call("potrf", a, lower=True),
    "eigvalsh_with_vectors": lambda a: _call("syevd", a, lower=True),
    "eigvalsh": lambda a: _call("syevd", a, compute_v=False, lower=True, lwork=_room(a))[:1],
    "qr": _qr,
    "svdvals_with_vectors": lambda a: _call("gesdd", a, full_matrices=False),
    "svdvals": lambda a: _call("gesdd", a, compute_uv=False, full_matrices=False)[1:2],
}


def _triangular_inverse(a: np.ndarray, is_lower: bool) -> np.ndarray:
    """The inverses of matrices that are 0 outside one triangle."""
    return over_stack(lambda x: _call("trtri", x, lower=is_lower), a)[0] if suits(a) else np.linalg.inv(a)


def sound_lu(a: np.ndarray) -> LU | None:
    """The factors, unless a pivot may be mere rounding error, or work with them may overflow or underflow."""
    try:
        lu = LU(a)
    except np.linalg.LinAlgError:
        return None
    sizes = np.absolute(lu.pivots)
    return lu if are_sound(sizes.min(-1), sizes.max(-1), a.shape[-1], a.dtype).all() else None


def are_sound(least: Array, most: Array, side: int, dtype: DType) -> Array:
    """The test of `sound_lu`, given the sizes of the least pivot and the largest."""
    info = np.finfo(dtype)
    noise = max(side, 1024) * info.eps  # of the largest pivot; even a small matrix magnifies its rounding
    return (least > most * noise) & (least > info.tiny / info.eps) & (most < info.max * info.eps)


class LU:
    """The factors of square matrices, which raise LinAlgError if one is singular. Its methods are like `linalg`."""

    def __init__(self, a: np.ndarray) -> None:
        self.shape, self.dtype = a.shape, a.dtype
        self._factors, self._rows = zip(*_each(functools.partial(_call, "getrf"), _listed(a)))
        self.pivots = np.array([x.diagonal() for x in self._factors], FLOAT64).reshape(self.shape[:-1])

    def _own_rows(self) -> list[np.ndarray]:
        """SciPy renumbers the rows in place during a call, so Python threads may not share them."""
        return [x.copy() for x in self._rows]

    def _signs_and_logarithms(self) -> tuple[Array, Array]:
        is_swapped = np.array(self._rows).reshape(self.shape[:-1]) != np.arange(self.shape[-1])
        is_negative = np.logical_xor.reduce(is_swapped ^ (self.pivots < 0), -1)
        return np.where(is_negative, -1.0, 1.0)[()], np.add.reduce(np.log(np.absolute(self.pivots)), -1)

    def slogdet(self) -> tuple[Array, ...]:
        return tuple([x.astype(self.dtype) for x in self._signs_and_logarithms()])

    def det(self) -> tuple[Array]:
        signs, logarithms = self._signs_and_logarithms()
        return ((signs * np.exp(logarithms)).astype(self.dtype),)

    def inv(self) -> tuple[np.ndarray, ...]:
        invert = functools.partial(_call, "getri", lwork=_BLOCK * self.shape[-1])
        return _stacked(_each(invert, self._factors, self._own_rows()), self.shape[:-2])

    def solve(self, b: np.ndarray, is_transposed: bool = False) -> tuple[np.ndarray, ...]:
        """`b` has the same leading axes."""
        if not b.size:
            return (b.copy(),)
        divide = functools.partial(_call, "getrs", trans=is_transposed)
        return _stacked(_each(divide, self._factors, self._own_rows(), _listed(b)), self.shape[:-2])

    def transposed_solve(self, b: np.ndarray) -> tuple[np.ndarray, ...]:
        return self.solve(b, True)

    def cofactors(self) -> np.ndarray:
        """The determinant times the transposed inverse, in float64. It raises LinAlgError if either is out of range.

        Near a singular matrix neither is accurate, but their errors cancel, since both come from the same factors.
        """
        (signs, logarithms), (inverse,) = self._signs_and_logarithms(), self.inv()
        if not (np.absolute(logarithms).max() < LARGEST_LOGARITHM and np.isfinite(inverse).all()):
            raise np.linalg.LinAlgError("the determinant or the inverse is out of range")
        return ((signs * np.exp(logarithms))[..., None, None] * inverse).mT
