"""`solve` and `inv`, for matrices of which the caller may name the structure."""

from __future__ import annotations

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.diagonals import diagonal
from tapegrad.autograd.ops.joining import concatenate, stack
from tapegrad.autograd.ops.linalg import solving, triangular
from tapegrad.autograd.ops.linalg.matrices import adjoint, mirrored, two_valued
from tapegrad.autograd.scipy.matrices.banded import divide_by_band
from tapegrad.autograd.scipy.matrices.matrix_input import as_square, published, recorder, solved
from tapegrad.autograd.scipy.matrices.triangles import TRIANGULAR, divide_by_triangle, in_triangle
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace

_SHORT_NAMES = {None: "general", "gen": "general", "sym": "symmetric", "her": "hermitian", "pos": "positive definite"}
_STRUCTURES = (
    *dict.fromkeys(_SHORT_NAMES.values()),
    *("upper triangular", "lower triangular", "diagonal", "tridiagonal", "banded"),
)


def _by_b(xp: Namespace, g: Array, out: Array, a: Array, factor: Array, b: Array) -> Array:
    return xp.run(_DEFINITE, a, factor, g)


def _through_factor(xp: Namespace, a: Array, factor: Array, b: Array) -> Array:
    return xp.run(TRIANGULAR, adjoint(xp, factor), xp.run(TRIANGULAR, factor, b, True, False), False, False)


# The gradient goes straight to `a`. By way of its Cholesky factor, it would take a time of n³ in place of n².
_DEFINITE: Op = Op(
    "solve",
    _through_factor,
    [lambda xp, g, out, a, factor, b: xp.matmul(-_by_b(xp, g, out, a, factor, b), adjoint(xp, out)), None, _by_b],
    ("out a factor", "", "a factor"),
)
takes_complex(_DEFINITE)


def _three_diagonals(a: Tensor) -> Tensor:
    above, main, below = (diagonal(a, offset, -2, -1) for offset in (1, 0, -1))
    corner = main[..., :1]  # which is not read
    return stack([concatenate([corner, above], -1), main, concatenate([below, corner], -1)], -2)


def _divided(a: Tensor, b: Tensor, structure: str, lower: bool, transposed: bool) -> Tensor:
    if structure.endswith("triangular"):
        return divide_by_triangle(a, b, structure.startswith("lower"), "T" if transposed else "N")
    xp = recorder(a)
    if structure == "symmetric":
        a = xp.where(in_triangle(xp, a.shape[-1], bool(lower), False), a, a.mT)
    elif structure in ("hermitian", "positive definite"):
        a = mirrored(xp, a if lower else adjoint(xp, a))
    if transposed:
        a = a.mT
    if structure == "positive definite":
        return apply(_DEFINITE, a, triangular.cholesky(a.detach()), b)
    if structure == "diagonal":
        return divide_by_band(diagonal(a, 0, -2, -1)[..., None, :], b, 0)
    if structure == "tridiagonal":
        return divide_by_band(_three_diagonals(a), b, 1)
    return solving.solve(a, b)


def _structure(caller: str, assume_a: str | None) -> str:
    structure = _SHORT_NAMES.get(assume_a, assume_a)
    if structure is None or structure not in _STRUCTURES:
        raise ValueError(f"{caller}: assume_a is {assume_a!r}; use one of {', '.join(map(repr, _STRUCTURES))}")
    return structure


@published
def solve(
    a: ArrayLike,
    b: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Tensor:
    """The x with `a @ x == b`, or with `a.mT @ x == b` if `transposed`, for a (..., n, n) and b (n,) or (..., n, k).

    `assume_a` may be "general", "banded", "diagonal", "tridiagonal", "upper triangular", "lower triangular",
    "symmetric", "hermitian" or "positive definite". The last three read the upper triangle, unless `lower`. The
    gradient is 0 for the elements that are not read.

    >>> from tapegrad.scipy import linalg
    >>> linalg.solve([[4, 2], [2, 10]], [8, 22], assume_a="pos")
    Tensor([1., 2.])
    """
    structure, a = _structure("solve", assume_a), as_square("solve", a, check_finite)
    return solved("solve", lambda a, b: _divided(a, b, structure, lower, transposed), a, b, check_finite)


@published
def inv(
    a: ArrayLike,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Tensor:
    """The inverses of (..., n, n). `assume_a` and `lower` are those of `solve`."""
    structure, a = _structure("inv", assume_a), as_square("inv", a, check_finite)
    if structure == "general":
        return solving.inv(a)
    identity = two_valued(recorder(a), a.shape[-1], 1, 0, a.dtype)
    return solved("inv", lambda a, b: _divided(a, b, structure, lower, False), a, identity, False)
