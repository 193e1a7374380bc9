"""Computes with the tensor that has a value for each entry of a structure."""

from __future__ import annotations

from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.indexing import GETITEM
from tapegrad.autograd.ops.products import product_remedy
from tapegrad.autograd.ops.settings import broadcasts_to
from tapegrad.autograd.ops.shapes import RESHAPE, TRANSPOSE
from tapegrad.autograd.recording.operands import as_tensor, is_number
from tapegrad.autograd.scipy.sparse.sparse_products import PRODUCT
from tapegrad.autograd.scipy.sparse.structure import Rearranged, Structure
from tapegrad.autograd.scipy.sparse.traced_structure import (
    AnyStructure,
)
from tapegrad.backends.arrays.dtypes import Array

SUM_AT = Op(
    "sparse_sum",
    lambda xp, x, places, count: xp.add_at(xp.full((count, *x.shape[1:]), 0, x.dtype), x, (places,), True),
    [lambda xp, g, out, x, places, count: xp.getitem(g, (places,))],
)
takes_complex(SUM_AT)


def taken(values: Tensor, places: Array) -> Tensor:
    return values if places is None else apply(GETITEM, values, (places,))


def summed(values: Tensor, merged: Rearranged) -> tuple[Tensor, Structure]:
    structure, places = merged
    return values if places is None else apply(SUM_AT, values, places, structure.size), structure


def at_entries(caller: str, other: Any, structure: AnyStructure) -> Any:
    """The element of a dense operand that each entry meets."""
    if is_number(other):
        return other
    dense = as_tensor(other)
    if not broadcasts_to(dense.shape, structure.shape):
        raise ValueError(f"{caller}: shape {dense.shape} does not broadcast to the sparse array's, {structure.shape}")
    dense = apply(RESHAPE, dense, (1, 1, *dense.shape)[-2:])
    rows, columns = structure.rows, structure.columns
    return apply(GETITEM, dense, (rows if dense.shape[0] > 1 else 0, columns if dense.shape[1] > 1 else 0))


def check_product(a: tuple[int, ...], b: tuple[int, ...]) -> None:
    if not a or not b:
        raise ValueError(f"matmul: got shapes {a} and {b}, but a scalar has no axis to sum over; use * to scale")
    if a[-1] != b[-min(len(b), 2)]:
        raise ValueError(f"matmul: shapes {a} and {b} do not line up; {product_remedy(a, b)}")


def product_along(values: Tensor, structure: AnyStructure, x: Tensor, axis: int) -> Tensor:
    """The product with each line of x that runs along an axis."""
    order = axis, *range(axis), *range(axis + 1, x.ndim)
    dtype = x.dtype if values.dtype is x.dtype else np.result_type(values.dtype, x.dtype)
    values, x = as_tensor(values, dtype), as_tensor(apply(TRANSPOSE, x, order) if axis else x, dtype)
    rest = x.shape[1:]
    columns = x if x.ndim <= 2 else apply(RESHAPE, x, (x.shape[0], int(np.prod(rest))))
    if type(structure) is Structure:
        product = apply(PRODUCT, values, columns, structure)
    else:
        terms = taken(columns, structure.columns) * (values[:, None] if rest else values)
        product = apply(SUM_AT, terms, structure.rows, structure.shape[0])
    product = product if x.ndim <= 2 else apply(RESHAPE, product, (structure.shape[0], *rest))
    return apply(TRANSPOSE, product, tuple(map(order.index, range(x.ndim)))) if axis else product
