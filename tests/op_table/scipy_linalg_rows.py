"""The op table's rows for `scipy.linalg`."""

import numpy as np
import scipy.linalg

import tapegrad as tg
from op_table.core_rows import ROWS, Row

_random = np.random.default_rng(5)


def real(*shape):
    return np.asarray(_random.uniform(0.3, 1.2, shape) * _random.choice([-1, 1], shape))


def mixed(x):
    return x + 0.2j * real(*x.shape)


def dominant(*shape):
    """Far from singular whichever part is read, and not symmetric, so that it shows which that is."""
    return real(*shape) / shape[-1] + np.eye(*shape[-2:]) * np.linspace(1.5, 2.5, shape[-1])


def band(above, rows, n):
    return real(rows, n) / rows + 2 * (np.arange(rows) == above)[:, None]


def joined(library, result):
    """Several results as one vector, of their common float dtype."""
    if not isinstance(result, tuple):
        return result
    dtype = np.result_type(*[x.dtype for x in result if x.dtype.kind in "fc"])
    return library.concatenate([library.ravel(x).astype(dtype) for x in result])


def _on_each(function):
    """Older versions of SciPy take no stacks."""

    def mapped(*sample, **options):
        stack = np.broadcast_shapes(*[x.shape[:-2] for x in sample if isinstance(x, np.ndarray)])
        if not stack:
            return function(*sample, **options)
        parts = [[x[i] if np.ndim(x) > 2 else x for x in sample] for i in range(stack[0])]
        return np.stack([function(*part, **options) for part in parts])

    return mapped


def linalg(name, samples, call=lambda f, *sample: f(*sample), reference=None):
    ours, theirs = getattr(tg.scipy.linalg, name), reference or _on_each(getattr(scipy.linalg, name))
    ROWS.append(
        Row(
            f"scipy.linalg.{name}",
            lambda *sample: joined(tg, call(ours, *sample)),
            lambda *sample: joined(np, call(theirs, *sample)),
            samples,
        )
    )


def _in_own_dtype(function):
    return _on_each(lambda a: function(a.astype(np.promote_types(a.dtype, float))).astype(a.dtype))


_JORDAN = np.array([[2.0, 1.0], [0.0, 2.0]])

linalg(
    "solve_triangular",
    [(dominant(3, 3), real(3)), (dominant(2, 2, 2), real(2, 2), "T", True), (dominant(2, 2), real(2, 2, 1), 0, 1, 1)],
)
linalg("cholesky", [(dominant(2, 2),)])
linalg("cho_factor", [(dominant(2, 2),)], lambda f, a: f(a, True)[0][1])
linalg(
    "cho_solve", [(dominant(2, 2), real(2), lower) for lower in (False, True)], lambda f, c, b, lower: f((c, lower), b)
)
linalg("lu_factor", [(dominant(3, 3)[[1, 2, 0]],), (dominant(3, 2)[::-1],)])
linalg("lu", [(dominant(2, 3)[::-1],)])
linalg(
    "lu_solve",
    [(dominant(3, 3), np.array([2, 2, 2], "int32"), real(3), trans) for trans in (0, 1)],
    lambda f, lu, piv, b, trans: f((lu, piv), b, trans),
)
linalg("solve", [(dominant(2, 2), real(2), x) for x in ("pos", "sym")], lambda f, a, b, kind: f(a, b, assume_a=kind))
linalg("inv", [(dominant(2, 2),)])
linalg("solve_banded", [((1, 1), band(1, 3, 3), real(3)), ((2, 0), band(0, 3, 3), real(3, 2))])
linalg("solveh_banded", [(band(1, 2, 3), real(3))])
linalg("solve_sylvester", [(dominant(2, 2), dominant(1, 1), real(2, 1))])
linalg("solve_continuous_lyapunov", [(dominant(2, 2), real(2, 2))])
linalg(
    "solve_discrete_lyapunov",
    [(real(2, 2) / 3, real(2, 2))],
    reference=lambda a, q: scipy.linalg.solve_discrete_lyapunov(a, q).astype(a.dtype),
)
linalg("expm", [(np.stack([_JORDAN / 2, real(2, 2) / 4]),)])
linalg("logm", [(_JORDAN,), (dominant(2, 2, 2),), (2 * np.eye(2),)], reference=_in_own_dtype(scipy.linalg.logm))
linalg("sqrtm", [(_JORDAN,), (dominant(2, 2, 2),), (2 * np.eye(2),)], reference=_in_own_dtype(scipy.linalg.sqrtm))
linalg(
    "expm_frechet",
    [(real(1, 1), real(1, 1))],
    lambda f, a, e: f(a, e, compute_expm=False).astype(a.dtype),
)
linalg("cosm", [(real(1, 1),)])
linalg("sinm", [(real(1, 1),)])
linalg("block_diag", [(real(2, 1), real(2), real())])
linalg("toeplitz", [(real(3),), (real(2), real(3))])
linalg("circulant", [(real(3),)])
linalg("hankel", [(real(2), real(3))])
linalg("det", [(dominant(2, 2),)])
linalg("norm", [(real(2, 2), 1, 0)])
linalg("eigh", [(real(2, 2), dominant(2, 2))], lambda f, a, b: tuple(x * x for x in f(a, b)))
linalg("eigvalsh", [(dominant(2, 2),)])
linalg("svd", [(dominant(2, 2), True, False)])
linalg("svdvals", [(dominant(2, 1),)])
linalg("pinv", [(dominant(2, 1),)])
linalg("qr", [(dominant(2, 1),)])
linalg("lstsq", [(dominant(2, 1), real(2))], lambda f, a, b: f(a, b)[:2])

# Complex matrices

linalg("solve_triangular", [(mixed(dominant(2, 2)), mixed(real(2)), "C")])
linalg("lu_factor", [(mixed(dominant(2, 2))[::-1],)])
linalg("solve", [(mixed(dominant(2, 2)), real(2), x) for x in ("pos", "sym")], lambda f, a, b, x: f(a, b, assume_a=x))
linalg("solve_banded", [((1, 1), mixed(band(1, 3, 3)), mixed(real(3)))])
linalg("expm", [(mixed(real(2, 2) / 2),)])
linalg("sqrtm", [(mixed(-dominant(2, 2)),)], reference=_in_own_dtype(scipy.linalg.sqrtm))
linalg("logm", [(mixed(dominant(2, 2)),)], reference=_in_own_dtype(scipy.linalg.logm))
