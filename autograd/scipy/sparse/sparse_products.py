"""The product of a sparse matrix and a dense one, and its gradient by the sparse one's values.

Both ops are linear in each operand, and the rules of each are made of the two.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from tapegrad.autograd.core.op import Op
from tapegrad.autograd.ops.complex_forms import holomorphic
from tapegrad.autograd.scipy.sparse.structure import Structure
from tapegrad.backends.arrays.batches import Batched, BatchedNamespace
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.routines import Routine
from tapegrad.backends.compiler.ir.graph import Equation
from tapegrad.backends.compiler.ir.nodes import Strided
from tapegrad.backends.compiler.lowering.walker import Walker

_LEAST_NATIVE = 50_000  # multiplications. Below that, eager code does not repay a compilation


def _kernels() -> Any:
    from tapegrad.backends.compiler.cpu.externs import sparse_kernels  # LLVM loads on first use

    return sparse_kernels


def _suits_routine(xp: Namespace, x: Array, structure: Structure) -> bool:
    return xp.device == "cpu" and x.dtype.kind == "f" and structure.size > 0 and x.shape[1] > 0


def as_columns(xp: BatchedNamespace, x: Batched) -> Array:
    """One matrix with the columns of all examples."""
    count = len(x.levels)
    moved = xp.inner.transpose(x.value, (count, *range(count), count + 1))
    return xp.inner.reshape(moved, (x.shape[0], int(np.prod(moved.shape[1:]))))


def as_examples(xp: BatchedNamespace, columns: Array, like: Batched) -> Batched:
    """The inverse of `as_columns`, for a result that may have another number of rows."""
    count = len(like.levels)
    moved = xp.inner.reshape(columns, (columns.shape[0], *like.value.shape[:count], like.shape[1]))
    return Batched(xp.inner.transpose(moved, (*range(1, count + 1), 0, count + 1)), like.levels)


# A @ x


def product_by_entries(xp: Namespace, values: Array, x: Array, structure: Structure) -> Array:
    """The definition, which serves wherever the routine does not."""
    terms = xp.reshape(values, (structure.size, 1)) * xp.getitem(x, (structure.columns,))
    return xp.add_at(xp.full((structure.shape[0], x.shape[1]), 0, x.dtype), terms, (structure.rows,), True)


def _product_on_cpu(values: np.ndarray, x: np.ndarray, structure: Structure) -> tuple[np.ndarray]:
    if structure.size * x.shape[1] < _LEAST_NATIVE:
        order = structure.by_rows.order
        return (structure.in_scipy(scipy.sparse.csr_array, values if order is None else values[order]) @ x,)
    kernels, tables = _kernels(), [table for table in structure.by_rows if table is not None]
    return (kernels.run(kernels.row_sums, [x, values, *tables], (structure.shape[0], x.shape[1]), structure.size),)


def _lower_product(walker: Walker, equation: Equation, operands: Sequence[Strided], structure: Structure) -> Strided:
    kernels, builder = _kernels(), walker.builder
    tables = [builder.constant(table) for table in structure.by_rows if table is not None]
    return kernels.lowered(
        builder, kernels.row_sums, [*operands[::-1], *tables], equation.results[0].type, structure.size
    )


def _product_on_batches(xp: BatchedNamespace, values: Array, x: Array, structure: Structure) -> tuple[Array]:
    if type(values) is Batched:
        return (product_by_entries(xp, values, x, structure),)
    return (as_examples(xp, _product(xp.inner, values, as_columns(xp, x), structure), x),)


ROW_SUMS = Routine(
    "sparse_product",
    _product_on_cpu,
    lambda values, x, structure: [((structure.shape[0], x.shape[1]), x.dtype)],
    on_batches=_product_on_batches,
    native=_lower_product,
)


def _product(xp: Namespace, values: Array, x: Array, structure: Structure) -> Array:
    if x.ndim == 1:
        return xp.reshape(_product(xp, values, xp.reshape(x, (*x.shape, 1)), structure), structure.shape[:1])
    if _suits_routine(xp, x, structure):
        return xp.routine(ROW_SUMS, (values, x), structure)[0]
    return product_by_entries(xp, values, x, structure)


PRODUCT: Op = Op(
    "sparse_product",
    _product,
    [
        lambda xp, g, out, values, x, structure: xp.run(SAMPLED, g, x, structure),
        lambda xp, g, out, values, x, structure: xp.run(PRODUCT, values, g, structure.T),
    ],
    ("x", "values"),
)
"""Values (entries,) and (n,) or (n, k) of one dtype give (m,) or (m, k)."""


def multiplying(xp: Namespace, values: Array, structure: Structure) -> Callable[[Array], Array]:
    """The product with a vector as a function, for an iteration on real arrays."""
    if xp.device == "cpu":
        return functools.partial(_product, xp, values, structure=structure)
    rows, columns = xp.asarray(structure.rows), xp.asarray(structure.columns)
    return lambda x: xp.add_at(xp.full(structure.shape[:1], 0, x.dtype), values * x[columns], (rows,), True)


# The elements of a @ b.T where the entries are


def sampled_by_entries(xp: Namespace, a: Array, b: Array, structure: Structure) -> Array:
    return xp.sum(xp.getitem(a, (structure.rows,)) * xp.getitem(b, (structure.columns,)), (1,), False)


def _sampled_on_cpu(a: np.ndarray, b: np.ndarray, structure: Structure) -> tuple[np.ndarray]:
    if structure.size * a.shape[1] < _LEAST_NATIVE:
        return (np.einsum("ij,ij->i", a.take(structure.rows, 0), b.take(structure.columns, 0)),)
    kernels, operands = _kernels(), [a, b, structure.rows, structure.columns]
    return (kernels.run(kernels.entry_products, operands, (structure.size,), structure.size),)


def _lower_sampled(walker: Walker, equation: Equation, operands: Sequence[Strided], structure: Structure) -> Strided:
    kernels, builder = _kernels(), walker.builder
    operands = [*operands, builder.constant(structure.rows), builder.constant(structure.columns)]
    return kernels.lowered(builder, kernels.entry_products, operands, equation.results[0].type, structure.size)


ENTRY_PRODUCTS = Routine(
    "sampled_product",
    _sampled_on_cpu,
    lambda a, b, structure: [((structure.size,), a.dtype)],
    on_batches=lambda xp, a, b, structure: (sampled_by_entries(xp, a, b, structure),),
    native=_lower_sampled,
)


def _sampled(xp: Namespace, a: Array, b: Array, structure: Structure) -> Array:
    if a.ndim == 1:
        a, b = xp.reshape(a, (*a.shape, 1)), xp.reshape(b, (*b.shape, 1))
    if _suits_routine(xp, a, structure):
        return xp.routine(ENTRY_PRODUCTS, (a, b), structure)[0]
    return sampled_by_entries(xp, a, b, structure)


SAMPLED: Op = Op(
    "sampled_product",
    _sampled,
    [
        lambda xp, g, out, a, b, structure: xp.run(PRODUCT, g, b, structure),
        lambda xp, g, out, a, b, structure: xp.run(PRODUCT, g, a, structure.T),
    ],
    ("b", "a"),
)
"""(m, k) and (n, k) of one dtype, or two vectors, give (entries,)."""

holomorphic(PRODUCT, SAMPLED)

DEFINITIONS: dict[Routine, Callable[..., Array]] = {ROW_SUMS: product_by_entries, ENTRY_PRODUCTS: sampled_by_entries}
"""Kernels that compute what the routines do. They show which elements each element of a result depends on."""
