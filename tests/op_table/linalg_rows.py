"""The op table's rows for products and linear algebra."""

import numpy as np

import tapegrad as tg
from op_table.core_rows import ROWS, Row, row

_random = np.random.default_rng(1)


def real(*shape):
    return np.asarray(_random.uniform(0.3, 1.2, shape) * _random.choice([-1, 1], shape))


def whole(*shape, dtype="int64"):
    return np.asarray(_random.integers(1, 5, shape), dtype)


def matrices(*shape):
    """Their singular values are well apart, and far from 0."""
    u, s, vh = np.linalg.svd(real(*shape), full_matrices=False)
    return u * np.linspace(2, 0.8, s.shape[-1]) @ vh


def definite(*shape):
    """Positive definite by either triangle, but not symmetric, so that it shows which is read."""
    a = matrices(*shape)
    return a @ a.mT + real(*shape) / 20


def pairs(*shapes):
    return [(real(*a), real(*b)) for a, b in shapes]


# Products

_ANY = [*pairs(((2, 3), (3,)), ((3,), (3,)), ((), (2,)), ((2, 0), (0,))), (whole(2, dtype="int32"), real(2))]
row("dot", [*_ANY, *pairs(((2, 3), (3, 2)), ((2, 1, 2), (2, 2, 3)), ((2,), (2, 2, 1))), (whole(2), whole(2))])
row("inner", [*_ANY, *pairs(((2, 1, 2), (3, 2))), (whole(2, dtype="int32"), whole(2, dtype="int32"))])
row("outer", _ANY)
row("kron", [*_ANY, *pairs(((2, 2), (1, 3)), ((), ()))])
row("vdot", pairs(((2, 3), (3, 2)), ((), ()), ((0,), (0,))))
row("vecdot", pairs(((2, 3), (3,)), ((2, 1, 2), (2, 2))))
row("vecdot", pairs(((3, 2), (3,))), lambda f, a, b: f(a, b, axis=0))
row(
    "tensordot",
    [
        (real(2, 2, 3), real(2, 3)),
        (real(2), real(3), 0),
        (real(2, 3), real(2, 1), (0, 0)),
        (real(2, 1, 3), real(3, 2, 2), ([0, -1], [1, 0])),
    ],
)
row("cross", [*pairs(((3,), (3,)), ((2, 1, 3), (2, 3))), (real(3, 2), real(2, 3), 0, 1, 0), (whole(3), whole(3))])
row(
    "einsum",
    [
        ("ij,jk->ik", real(2, 3), real(3, 2)),
        ("ba", real(2, 3)),
        ("iji->ji", real(2, 3, 2)),
        ("kk,k->", real(2, 2), real(2)),
        ("...ij,...j->i...", real(2, 1, 2, 2), real(2, 2)),
        ("bi,ij,bj->b", real(2, 3), real(3, 2), real(2, 2)),
        ("ij,ij->j", real(1, 2), real(3, 2)),
        ("i,,j", real(2), real(), whole(2)),
        ("ij,jk", real(2, 0), real(0, 2)),
        ("ij->", whole(2, 2, dtype="int32")),
        (real(2, 3), [1, 0], real(3), [0], [1]),
    ],
)

# Linear algebra


def _joined(library, result):
    """Several results as one vector, of their common float dtype."""
    if not isinstance(result, tuple):
        return result
    return library.concatenate([library.ravel(x).astype(result[0].dtype) for x in result])


def linalg(name, samples, call=lambda f, *sample: f(*sample)):
    def using(library):
        return lambda *sample: _joined(library, call(getattr(library.linalg, name), *sample))

    ROWS.append(Row(f"linalg.{name}", using(tg), using(np), samples))


def _squared(f, *sample):
    """The sign of an eigenvector or a singular vector is arbitrary."""
    return tuple(x * x for x in f(*sample))


_SQUARE = [(matrices(3, 3),), (matrices(2, 2, 2),), (matrices(1, 1),), (real(0, 2, 2),), (np.array([[2, 1], [1, 3]]),)]
_DEFINITE = [(definite(3, 3),), (definite(2, 2, 2),), (np.array([[2, 1], [1, 3]]),)]
_OBLONG = [(matrices(3, 2),), (matrices(2, 4),), (matrices(2, 2, 2),)]

linalg("inv", _SQUARE)
linalg("det", [*_SQUARE, (matrices(4, 4),), (real(0, 0),)])
linalg("slogdet", _SQUARE)
linalg(
    "solve",
    [
        (matrices(3, 3), real(3)),
        (matrices(2, 2, 2), real(2)),
        (matrices(2, 2), real(2, 2, 3)),
        (matrices(2, 2), whole(2, 3)),
    ],
)
linalg("cholesky", _DEFINITE)
linalg("cholesky", _DEFINITE[:1], lambda f, a: f(a, upper=True))
linalg("eigh", [*_DEFINITE, (definite(2, 2), "U")], _squared)
linalg("eigvalsh", [*_DEFINITE, (definite(2, 2), "U")])
linalg("qr", [*_OBLONG, (matrices(3, 2), "r"), (matrices(3, 2), "complete")])
linalg(
    "svd",
    [*[(a, False) for (a,) in _OBLONG], (matrices(3, 2),), (matrices(2, 3),), (definite(2, 2), True, True, True)],
    _squared,
)
linalg("svdvals", _OBLONG)
linalg("pinv", [*_OBLONG, (matrices(3, 3), 0.5), (definite(2, 2), None, True), (real(0, 2),)])
linalg("lstsq", [(matrices(4, 2), real(4)), (matrices(2, 3), real(2, 2)), (matrices(3, 2), whole(3, 2), -1)])
linalg("matrix_power", [*[(matrices(2, 2) / 1.5, n) for n in (5, 1, 0, -2)], (whole(2, 2, 2), 2), (whole(2, 2), 0)])
linalg(
    "multi_dot",
    [(real(2, 3), real(3, 1), real(1, 2)), (real(2), real(2, 3), real(3)), (real(2), real(2))],
    lambda f, *chain: f(chain),
)
linalg("norm", [(real(2, 1, 2),), (real(),), (real(0),), (whole(3),), (real(2, 3), None, 0, True)])
linalg("norm", [(real(2, 3), order, -1) for order in (2, 1, 0, 3, 0.5, -1, np.inf, -np.inf)])
linalg("norm", [(matrices(2, 3), order) for order in ("fro", "nuc", 2, -2, 1, -1, np.inf, -np.inf)])
linalg("norm", [(real(2, 2, 3), order, (2, 0), True) for order in (2, 1)])
linalg("vector_norm", [(real(2, 1, 2),)], lambda f, x: f(x, axis=(0, 2), ord=3))
linalg("matrix_norm", [(real(2, 2, 2),)], lambda f, x: f(x, ord=1))
