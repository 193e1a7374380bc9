"""Lowers the routines of `scipy.linalg` for the CPU, so that a compiled loop over small matrices calls no Python.

A rule gives None for a case that it leaves to Python. Factors are nodes of their own, so those of a matrix that does
not change are computed once, in front of a loop.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import BOOL, FLOAT64, INT64, Array, Shape
from tapegrad.backends.arrays.matrix_exponential import exponential
from tapegrad.backends.arrays.routines import Routine
from tapegrad.backends.arrays.schur_forms import by_eigenvectors, principal
from tapegrad.backends.compiler.cpu.externs import elimination, lapack_calls, scipy_library
from tapegrad.backends.compiler.cpu.llvm_text import INT32
from tapegrad.backends.compiler.ir.externs import Extern
from tapegrad.backends.compiler.ir.graph import LOOP, Count, Equation, Looping, Type, Variable
from tapegrad.backends.compiler.ir.nodes import Strided
from tapegrad.backends.compiler.ir.symbols import Symbol
from tapegrad.backends.compiler.ir.tracer import Tracer
from tapegrad.backends.compiler.lowering.linear_algebra import (
    LARGEST_OWN,
    any_of,
    by_column_groups,
    diagonal_of,
    distinct,
    has_zero,
    is_large,
    run_extern,
    transposed,
)
from tapegrad.backends.compiler.lowering.walker import Walker

_CYCLES_IN_BAND = 30  # for each element
_LARGEST_TRIED = 32  # side of a matrix, beyond which a call of Python costs less than to try eigenvectors in vain


def lower_matrix_routine(
    walker: Walker, equation: Equation, operands: Sequence[Strided], *settings: Any
) -> list[Strided] | None:
    builder, routine, types = walker.builder, equation.settings[0], [x.type for x in equation.results]
    if not all(x.size for x in operands):
        return [builder.full(shape, 0, dtype) for shape, dtype in types]
    made = routine.name in _RULES and _RULES[routine.name](walker, routine, *operands, *settings)
    return (
        [builder.map("cast", [x], dtype).broadcast(shape) for x, (shape, dtype) in zip(made, types)] if made else None
    )


@dataclass(frozen=True)
class _Singular:
    """Raises a solver's own error, by giving it a matrix of zeros."""

    solver: Routine
    shape: Shape
    settings: tuple[Any, ...]

    def __call__(self) -> None:
        self.solver.on_cpu(np.zeros(self.shape), np.zeros((self.shape[1], 1)), *self.settings)


def _solve_triangular(
    walker: Walker, routine: Routine, a: Strided, b: Strided, is_lower: bool, is_unit: bool
) -> list[Strided]:
    builder, n, settings = walker.builder, a.shape[-1], (is_lower, is_unit)
    if not is_unit:
        builder.check(walker.expand(has_zero, [diagonal_of(distinct(a))]), [], _Singular(routine, (1, 1), settings))
    if n == 1:
        return [b if is_unit else builder.map("divide", [b, a], b.dtype)]

    def divide(factors: list[Strided], b: Strided) -> Strided:
        if not is_large(a):
            x = Type(b.shape[-2:], FLOAT64)
            return run_extern(walker, elimination.emit_substitution, [*factors, b], [x], *settings)[0]
        x = Type(b.shape[:-3:-1], b.dtype)
        return transposed(run_extern(walker, lapack_calls.emit_lapack_substitution, [*factors, b], [x], *settings)[0])

    triangle = distinct(a) if is_large(a) else builder.map("cast", [distinct(a)], FLOAT64)
    if is_large(a) and not (min(a.strides[-2:]) == 1 and max(a.strides[-2:]) >= n):
        triangle = builder.copy(triangle)
    return [by_column_groups(walker, divide, [triangle.broadcast(a.shape)], b)]


def _lu_factor(walker: Walker, routine: Routine, a: Strided) -> list[Strided] | None:
    builder, (rows, n) = walker.builder, a.shape[-2:]
    if rows != n or n > LARGEST_OWN:
        return None
    if n == 1:
        return [a, builder.full((), 0, INT32)]
    factors, swaps = run_extern(walker, elimination.emit_lu, [distinct(a)], [Type((n, n), FLOAT64), Type((n,), INT32)])
    return [factors, builder.map("subtract", [swaps, builder.full((), 1, INT32)], INT32)]


def _row_order(walker: Walker, routine: Routine, swaps: Strided, count: int, is_inverse: bool) -> list[Strided]:
    extern = Extern(elimination.emit_row_order, swaps.shape[:-1], (Type((count,), INT64),), 5 * count, (is_inverse,))
    return walker.builder.extern(extern, [swaps])


def _solve_banded(
    walker: Walker, routine: Routine, band: Strided, b: Strided, above: int, is_definite: bool
) -> list[Strided] | None:
    if not scipy_library.takes_c_ints():
        return None
    builder, band, (rows, n), stack = walker.builder, distinct(band), band.shape[-2:], b.shape[:-2]
    types = (
        Type(lapack_calls.band_factors_shape(rows, n, above, is_definite), b.dtype),
        Type((n,), INT32),
        Type((), BOOL),
    )
    cycles, settings = _CYCLES_IN_BAND * rows * n, (above, is_definite)
    *factors, has_failed = builder.extern(
        Extern(lapack_calls.emit_band_factors, band.shape[:-2], types, cycles, settings), [band]
    )
    builder.check(walker.expand(any_of, [has_failed]), [], _Singular(routine, (rows, 1), settings))
    operands, cycles = [*(y.broadcast(stack + y.shape[len(stack) :]) for y in factors), b], cycles * b.shape[-1]
    if (rows, above) == (3, 1):
        solve = Extern(elimination.emit_tridiagonal_solve, stack, (Type(b.shape[-2:], b.dtype),), cycles / 8)
        return builder.extern(solve, operands)
    x = Type(b.shape[:-3:-1], b.dtype)
    solve = Extern(lapack_calls.emit_band_solve, stack, (x,), cycles, (rows - 1 - above, *settings))
    return [transposed(builder.extern(solve, operands)[0])]


def _repeat(xp: Tracer, count: Symbol, body: Callable[..., Sequence[Symbol]], carry: Sequence[Symbol]) -> list[Symbol]:
    """`repeat_in_python` as a loop of the graph."""
    draft, start = xp.draft, len(xp.draft.equations)
    taken = [Variable(x.variable.type) for x in (count, *carry)]
    region = draft.enclose(start, taken, [x.variable for x in body(*[Symbol(xp, x) for x in taken])])
    results = [Variable(x.variable.type) for x in carry]
    inputs = tuple([x.variable for x in (count, *carry)])
    draft.add(Equation(LOOP, inputs, results, (Looping(len(carry), Count.GIVEN),), (region,)))
    return [Symbol(xp, x) for x in results]


def _exponential(xp: Tracer, *matrices: Symbol) -> Array:
    return exponential(xp, functools.partial(_repeat, xp), *matrices)


def _principal(xp: Tracer, *arguments: Any) -> Array:
    """Native code takes the positive definite matrices, and Python any others."""
    *matrices, name = arguments
    usual, is_right = by_eigenvectors(xp, name, *matrices)
    return xp.host_call_if(~is_right, functools.partial(principal, name), matrices, usual)


def _logm_or_sqrtm(walker: Walker, routine: Routine, *matrices: Strided) -> list[Strided] | None:
    if len(matrices) > 2 or matrices[0].shape[-1] > _LARGEST_TRIED:
        return None
    return [walker.expand(_principal, matrices, routine.name)]


_RULES: dict[str, Callable[..., list[Strided] | None]] = {
    "solve_triangular": _solve_triangular,
    "lu_factor": _lu_factor,
    "row_order": _row_order,
    "solve_banded": _solve_banded,
    **dict.fromkeys(["logm", "sqrtm"], _logm_or_sqrtm),
    "expm": lambda walker, routine, *matrices: [walker.expand(_exponential, matrices)],
}
