"""Lowers `linalg` for the CPU: an extern does the factoring, and ordinary nodes do the rest.

The builder shares equal nodes, so a solve, its gradient and a determinant of one matrix all use the same factors.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import _umath_linalg

from tapegrad.backends.arrays import lapack
from tapegrad.backends.arrays.cpython import has_loop
from tapegrad.backends.arrays.dtypes import BOOL, FLOAT32, FLOAT64, Array, DType
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.threads import get_num_threads
from tapegrad.backends.compiler.cpu.externs import elimination, lapack_calls, numpy_loops, scipy_library
from tapegrad.backends.compiler.cpu.llvm_text import INT32
from tapegrad.backends.compiler.ir.externs import Extern
from tapegrad.backends.compiler.ir.graph import Type
from tapegrad.backends.compiler.ir.nodes import Strided
from tapegrad.backends.compiler.lowering.walker import Walker

LARGEST_OWN = 128
"""The side of the largest matrix that is factored without LAPACK."""

_LEAST_COLUMNS, _LEAST_PRODUCTS = 32, 1 << 19  # for a thread of their own
_NOISE = 2.0**-44  # of the elements that a pivot came from; a smaller pivot may be 0 in another order of rounding


def lower_linalg(walker: Walker, name: str, operands: Sequence[Strided], types: Sequence[Type]) -> list[Strided]:
    """The results, or none at all if this version of NumPy lacks the loop for them."""
    builder, a = walker.builder, operands[0]
    if not a.size:
        results = NUMPY.linalg(name, *(np.zeros(x.shape, x.dtype) for x in operands))
        return [builder.constant(np.ascontiguousarray(x).reshape(type.shape)) for x, type in zip(results, types)]
    made = _decomposition(walker, name, a, types) if name in _UFUNCS else _ELIMINATIONS[name](walker, name, *operands)
    return [builder.map("cast", [x], dtype).broadcast(shape) for x, (shape, dtype) in zip(made, types)]


def transposed(a: Strided) -> Strided:
    return a.pick([*range(len(a.shape) - 2), -1, -2])


def diagonal_of(a: Strided) -> Strided:
    return Strided(a.node, a.shape[:-1], (*a.strides[:-2], sum(a.strides[-2:])), a.offset)


def distinct(a: Strided) -> Strided:
    """The stack without the repeats that broadcasting made."""
    stack = [length if stride else 1 for length, stride in zip(a.shape[:-2], a.strides)]
    return a._replace(shape=(*stack, *a.shape[-2:]))


def is_large(a: Strided) -> bool:
    return a.shape[-1] > LARGEST_OWN and scipy_library.takes_c_ints()


def run_extern(
    walker: Walker, emit: Callable[..., None], operands: list[Strided], results: list[Type], *settings: Any, **more: Any
) -> list[Strided]:
    """An extern on the stack of the first operand, which is of square matrices."""
    a, is_lu = operands[0], emit in (lapack_calls.emit_lapack_lu, lapack_calls.emit_lapack_solve)
    runs_alone = is_large(a) and scipy_library.uses_own_threads(a.shape[-1], is_lu)
    cycles = 50 + a.shape[-1] * results[0].size / 8 + 2 * math.prod(a.shape[-2:])
    extern = Extern(emit, a.shape[:-2], tuple(results), cycles, settings, runs_alone=runs_alone, **more)
    return walker.builder.extern(extern, operands)


def _room_for_float64(result: Type) -> tuple[Type]:
    return (Type(result.shape if result.dtype == FLOAT32 else (), FLOAT64),)


# Kernels of ordinary primitives


def any_of(xp: Namespace, mask: Array) -> Array:
    return xp.max(mask, tuple(range(mask.ndim)), False)


def _depth(xp: Namespace, rows: int, columns: int) -> Array:
    """How far below the diagonal each place is."""
    return xp.reshape(xp.arange(rows), (rows, 1)) - xp.arange(columns)


def _identity(xp: Namespace, n: int, dtype: DType) -> Array:
    return xp.astype(_depth(xp, n, n) == 0, dtype)


def _upper_triangle(xp: Namespace, a: Array) -> Array:
    return xp.where(_depth(xp, *a.shape[-2:]) <= 0, a, 0)


def _in_groups(xp: Namespace, b: Array, groups: int, width: int) -> Array:
    """One matrix as a stack of its columns, with zeros after the last."""
    b = xp.reshape(b, b.shape[-2:])
    if spare := groups * width - b.shape[1]:
        b = xp.concatenate([b, xp.full((b.shape[0], spare), 0, b.dtype)], 1)
    return xp.transpose(xp.reshape(b, (b.shape[0], groups, width)), (1, 0, 2))


def _has_lost_pivot(xp: Namespace, a: Array, pivots: Array) -> Array:
    sizes = xp.astype(xp.max(xp.absolute(a), (a.ndim - 2,), False), FLOAT64)
    return any_of(xp, (xp.absolute(pivots) <= _NOISE * sizes) | (pivots == 0))


def _has_lost_root(xp: Namespace, diagonal: Array, roots: Array) -> Array:
    return any_of(xp, (roots * roots <= _NOISE * diagonal) | (roots == 0))


def has_zero(xp: Namespace, x: Array) -> Array:
    return any_of(xp, x == 0)


def _has_nan(xp: Namespace, x: Array) -> Array:
    return any_of(xp, x != x)


def _has_infinity_or_nan(xp: Namespace, a: Array, is_symmetric: bool) -> Array:
    is_bad = ~(xp.absolute(a) < math.inf)
    return any_of(xp, is_bad & (_depth(xp, *a.shape[-2:]) >= 0) if is_symmetric else is_bad)


def _sign(xp: Namespace, pivots: Array, swaps: Array) -> Array:
    is_flipped = (swaps != xp.astype(xp.arange(swaps.shape[-1]) + 1, swaps.dtype)) ^ (pivots < 0)
    signs = xp.where(pivots == 0, 0, xp.where(is_flipped, -1, xp.full((), 1, FLOAT64)))
    return xp.prod(signs, (signs.ndim - 1,), False) + 0.0  # which makes -0.0 into 0.0


def _logarithm(xp: Namespace, pivots: Array, sign: Array) -> Array:
    return xp.where(sign == 0, -math.inf, xp.sum(xp.log(xp.absolute(pivots)), (pivots.ndim - 1,), False))


def _determinant(xp: Namespace, sign: Array, logarithm: Array) -> Array:
    """As in NumPy. A product of the pivots could overflow on its way to a small result."""
    return sign * xp.exp(logarithm)


def _adjugate(xp: Namespace, inverse: Array, sign: Array, logarithm: Array) -> Array:
    det = xp.where(xp.absolute(logarithm) < lapack.LARGEST_LOGARITHM, _determinant(xp, sign, logarithm), math.nan)
    return xp.where(xp.absolute(inverse) < math.inf, xp.reshape(det, (*det.shape, 1, 1)) * inverse, math.nan)


def _root(xp: Namespace, a: Array) -> Array:
    return xp.sqrt(xp.maximum(xp.astype(a, FLOAT64), 0))


# Errors


@dataclass(frozen=True)
class _Verdict:
    """Has eager code raise its own error for these matrices, if it has one. It must if a pivot is exactly 0."""

    name: str

    def __call__(self, a: np.ndarray, pivots: np.ndarray) -> None:
        with np.errstate(all="ignore"):
            NUMPY.linalg(self.name, a if pivots.all() else np.zeros((1, 1)))


@dataclass(frozen=True)
class _SecondOpinion:
    """Has eager code raise its own error for a decomposition whose first result starts with NaN, if it has one."""

    name: str

    def __call__(self, a: np.ndarray) -> None:
        if np.isfinite(NUMPY.linalg(self.name, a)[0]).all() and np.isfinite(a).all():
            raise MemoryError("there was no room for the workspace of a matrix decomposition")


# Elimination


class _LU(NamedTuple):
    pivots: Strided
    swaps: Strided
    parts: list[Strided]  # what the routine that solves takes, each with the stack's axes first


def _lu(walker: Walker, a: Strided) -> _LU:
    builder, n = walker.builder, a.shape[-1]
    types = [Type((n, n), FLOAT64), Type((n,), INT32)]
    if n == 1:
        factors = builder.map("cast", [a], FLOAT64)
        return _LU(diagonal_of(factors), builder.full(a.shape[:-1], 1, INT32), [factors])
    if not is_large(a):
        factors, swaps = run_extern(walker, elimination.emit_lu, [a], types)
        return _LU(diagonal_of(factors), swaps, [factors, swaps])
    types += [Type((n,), FLOAT64), Type((), BOOL)]
    factors, swaps, pivots, is_single = run_extern(walker, lapack_calls.emit_lapack_lu, [a], types)
    return _LU(pivots, swaps, [factors, swaps, is_single])


def _solve(walker: Walker, name: str, a: Strided, b: Strided) -> list[Strided]:
    a, verdict = distinct(a), _Verdict("inv" if name.endswith("solve") else name)
    lu = _lu(walker, a)
    walker.builder.check(walker.expand(_has_lost_pivot, [a, lu.pivots]), [a, lu.pivots], verdict)
    return [_divided(walker, lu, b, name == "transposed_solve")]


def _divided(walker: Walker, lu: _LU, b: Strided, is_transposed: bool) -> Strided:
    builder, (*stack, n, columns) = walker.builder, b.shape
    if not columns:
        return b
    if n == 1:
        return builder.map("divide", [builder.map("cast", [b], FLOAT64), *lu.parts], FLOAT64)
    factors = [x.broadcast((*stack, *x.shape[len(stack) :])) for x in lu.parts]
    if is_large(factors[0]):
        return _solve_by_lapack(walker, factors, b, is_transposed)
    return run_extern(walker, elimination.emit_solve, [*factors, b], [Type((n, columns), FLOAT64)], is_transposed)[0]


def _solve_by_lapack(walker: Walker, factors: list[Strided], b: Strided, is_transposed: bool) -> Strided:
    def divide(factors: list[Strided], b: Strided) -> Strided:
        x = Type(b.shape[:-3:-1], b.dtype)
        room = _room_for_float64(x)
        return transposed(
            run_extern(walker, lapack_calls.emit_lapack_solve, [*factors, b], [x], is_transposed, workspace=room)[0]
        )

    is_whole = scipy_library.uses_own_threads(b.shape[-2], is_lu=True)
    return divide(factors, b) if is_whole else by_column_groups(walker, divide, factors, b)


def by_column_groups(
    walker: Walker, divide: Callable[[list[Strided], Strided], Strided], factors: list[Strided], b: Strided
) -> Strided:
    """`divide(factors, b)`, where many columns of one matrix become a stack of groups, for threads to share out."""
    *stack, n, columns = b.shape
    groups = min(get_num_threads(), columns // _LEAST_COLUMNS, n * n * columns // _LEAST_PRODUCTS)
    if math.prod(stack) > 1 or groups < 2:
        return divide(factors, b)
    width, factors = -(-columns // groups), [y.pick(range(len(stack), len(y.shape))) for y in factors]
    x = divide([y.broadcast((groups, *y.shape)) for y in factors], walker.expand(_in_groups, [b], groups, width))
    rows = walker.builder.reshape(transposed(x), (*stack, groups * width, n))
    return transposed(rows._replace(shape=(*stack, columns, n)))


def _inverse(walker: Walker, name: str, a: Strided) -> list[Strided]:
    return _solve(walker, name, a, _identity_like(walker, distinct(a)))


def _identity_like(walker: Walker, a: Strided) -> Strided:
    return walker.expand(_identity, [], a.shape[-1], a.dtype).broadcast(a.shape)


def _slogdet(walker: Walker, name: str, a: Strided) -> list[Strided]:
    pivots, swaps, _ = _lu(walker, distinct(a))
    sign = walker.expand(_sign, [pivots, swaps])
    parts = [sign, walker.expand(_logarithm, [pivots, sign])]
    return parts if name == "slogdet" else [walker.expand(_determinant, parts)]


def _cofactors(walker: Walker, name: str, a: Strided) -> list[Strided]:
    """Where eager code raises, these hold NaN."""
    a = distinct(walker.builder.map("cast", [a], FLOAT64) if is_large(a) else a)
    inverse = _divided(walker, _lu(walker, a), _identity_like(walker, a), is_transposed=False)
    return [transposed(walker.expand(_adjugate, [inverse, *_slogdet(walker, "slogdet", a)]))]


def _cholesky(walker: Walker, name: str, a: Strided) -> list[Strided]:
    a, n = distinct(a), a.shape[-1]
    if n == 1:
        lower = walker.expand(_root, [a])
    elif is_large(a):
        factor = Type((n, n), a.dtype)
        (lower,) = run_extern(
            walker, lapack_calls.emit_lapack_cholesky, [a], [factor], workspace=_room_for_float64(factor)
        )
    else:
        lower = transposed(run_extern(walker, elimination.emit_cholesky, [a], [Type((n, n), FLOAT64)])[0])
    roots = diagonal_of(lower)
    walker.builder.check(walker.expand(_has_lost_root, [diagonal_of(a), roots]), [a, roots], _Verdict(name))
    return [lower]


def _triangular_inverse(walker: Walker, name: str, a: Strided) -> list[Strided]:
    builder, n, is_lower = walker.builder, a.shape[-1], name == "lower_inverse"
    if not is_lower:  # the other is a Cholesky factor, which has been checked
        builder.check(walker.expand(has_zero, [diagonal_of(a)]), [a, diagonal_of(a)], _Verdict(name))
    lower = distinct(a if is_lower else transposed(a))
    if n == 1:
        return [builder.map("divide", [builder.full((), 1, a.dtype), a], a.dtype)]
    if is_large(a):
        (x,) = run_extern(walker, lapack_calls.emit_lapack_lower_inverse, [lower], [Type((n, n), a.dtype)])
    else:
        wide = builder.map("cast", [lower], FLOAT64)
        (x,) = run_extern(walker, elimination.emit_lower_inverse, [wide], [Type((n, n), FLOAT64)])
    return [x if is_lower else transposed(x)]


_ELIMINATIONS: dict[str, Callable[..., list[Strided]]] = {
    "solve": _solve,
    "transposed_solve": _solve,
    **dict.fromkeys(["inv", "inv_for_slogdet"], _inverse),
    **dict.fromkeys(["det", "slogdet"], _slogdet),
    **dict.fromkeys(["lower_inverse", "inverse_of_r"], _triangular_inverse),
    "cholesky": _cholesky,
    "cofactors": _cofactors,
}


# Decompositions whose vectors have arbitrary signs

_UFUNCS = {
    **dict.fromkeys(["eigh", "eigvalsh_with_vectors"], "eigh_lo"),
    **dict.fromkeys(["svd", "svdvals_with_vectors"], "svd_s"),
    **dict.fromkeys(["qr", "complete_qr"], "qr_reduced"),
    "transposed_eigh": "eigh_up",
    "eigvalsh": "eigvalsh_lo",
    "full_svd": "svd_f",
    "svdvals": "svd",
}


def _decomposition(walker: Walker, name: str, a: Strided, types: Sequence[Type]) -> list[Strided]:
    builder, depth, (rows, columns) = walker.builder, len(a.shape) - 2, a.shape[-2:]
    count, is_qr = math.prod(a.shape[:-2]), name.endswith("qr")
    dtype = a.dtype if name in lapack.VALUES_ONLY and min(rows, columns) >= lapack.LEAST_SIDE else FLOAT64
    results = [Type((count, *x.shape[depth:]), dtype) for x in types]
    names = [_UFUNCS[name]]
    if is_qr:
        names = ["qr_r_raw", "qr_complete" if types[0].shape[-1] > columns else "qr_reduced"]
        results[1:] = Type((count, rows, columns), dtype), Type((count, min(rows, columns)), dtype)
    ufuncs = tuple([getattr(_umath_linalg, x, None) for x in names])
    if not all(x and has_loop(x, [dtype] * x.nargs) for x in ufuncs):
        return []

    source = builder.map("cast", [transposed(a) if name == "transposed_eigh" else a], dtype)
    if name in lapack.FINITE_ONLY:
        is_refused = walker.expand(_has_infinity_or_nan, [a], name.startswith("eig"))
        builder.check(is_refused, [a], _SecondOpinion(name))
        source = builder.map("where", [is_refused, builder.full((), 0, dtype), source], dtype)
    emit = numpy_loops.emit_qr if is_qr else numpy_loops.emit_decomposition
    cycles = count * (2000 + 2 * rows * columns * min(rows, columns))
    extern = Extern(emit, (), tuple(results), cycles, ufuncs, runs_alone=True)
    made = builder.extern(extern, [builder.reshape(source, (count, rows, columns))])
    builder.check(walker.expand(_has_nan, [made[0].pick([0])]), [a], _SecondOpinion(name))
    if is_qr:
        made[1] = walker.expand(_upper_triangle, [made[1]._replace(shape=(count, *types[1].shape[-2:]))])
    return [builder.reshape(x, type.shape) for x, type in zip(made, types)]
