"""Runs a kernel that is one matrix product as one native call, with its transposes, reshapes and a sum folded in.

The kernel is traced, and its graph is matched from the result backwards against `reshape(a @ b) + addend`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapegrad.backends.arrays.dtypes import DType, Shape
from tapegrad.backends.compiler.cpu.launch import Launch
from tapegrad.backends.compiler.cpu.matmul.eager_call import launch_product
from tapegrad.backends.compiler.ir.graph import Equation, Graph, Operand, Type
from tapegrad.backends.compiler.ir.nodes import dense_strides
from tapegrad.backends.eager.describing import Spaced
from tapegrad.backends.eager.kernel_graphs import try_trace

# In multiplications. BLAS takes the huge, and has a form of its own for a matrix times a vector.
_MOST, _MOST_BY_VECTOR = 1 << 33, 1 << 14


class Matrices(NamedTuple):
    """A view of the argument at `place`, or ones if that is None. Strides count elements."""

    place: int | None
    shape: Shape
    strides: Shape
    dtype: DType


class Product(NamedTuple):
    """`a @ b + addend`, which has the shape `stack`, seen in `shape`."""

    a: Matrices
    b: Matrices
    addend: Matrices | None
    stack: Shape
    shape: Shape


class _Matcher:
    """Each method says what an operand of the graph is, or gives None if it is anything else."""

    def __init__(self, graph: Graph, arguments: Sequence[Matrices]) -> None:
        self._arguments: dict[Operand, Matrices] = dict(zip(graph.inputs, arguments))
        self._sources: dict[Operand, Equation] = {x: each for each in graph.equations for x in each.results}

    def matrices(self, x: Operand) -> Matrices | None:
        match self._sources.get(x):
            case Equation("transpose", (inner,), _, (axes,)) if found := self.matrices(inner):
                return found._replace(shape=x.type.shape, strides=tuple([found.strides[axis] for axis in axes]))
            case Equation("reshape", (inner,)) if found := self.matrices(inner):
                is_dense = found.strides == dense_strides(found.shape)  # or else it may need a copy
                return found._replace(shape=x.type.shape, strides=dense_strides(x.type.shape)) if is_dense else None
        return self._arguments.get(x)

    def product(self, x: Operand) -> Product | None:
        shape = x.type.shape
        match self._sources.get(x):
            case Equation("matmul", (left, right)) if (a := self.matrices(left)) and (b := self.matrices(right)):
                return Product(a, b, None, shape, shape) if min(len(a.shape), len(b.shape)) >= 2 else None
            case Equation("sum", (rows,), _, ((0,), False)) if (b := self.matrices(rows)) and len(b.shape) == 2:
                return Product(Matrices(None, (1, b.shape[0]), (0, 0), b.dtype), b, None, (1, *shape), shape)
            case Equation("reshape", (inner,)) if found := self.product(inner):
                return found._replace(shape=shape)
            case Equation("add", (left, right)) if (found := self.product(left)) and (addend := self.matrices(right)):
                return found._replace(addend=addend) if _can_add(found, addend) else None
        return None


def _can_add(product: Product, addend: Matrices) -> bool:
    """Whether it is one row to add to each, or a row for each, whose elements lie side by side."""
    fits = addend.shape == product.stack == product.shape or addend.shape == product.stack[-1:] == product.shape[-1:]
    return fits and not product.addend and addend.strides[-1] == (addend.shape[-1] > 1)


def _as_matrices(place: int, x: Spaced) -> Matrices:
    strides = tuple([step // x.dtype.itemsize if length > 1 else 0 for length, step in zip(x.shape, x.strides)])
    return Matrices(place, x.shape, strides, x.dtype)


def match_product(kernel: Callable[..., Any], args: Sequence[Any]) -> Product | None:
    """What `kernel(xp, *args)` computes, if that is one product of the arguments as they lie in memory."""
    arrays = {place: x for place, x in enumerate(args) if type(x) in (Spaced, np.ndarray)}
    if any(step % x.dtype.itemsize for x in arrays.values() for step in x.strides):  # a field of a record
        return None
    traced = try_trace(kernel, *[Type(x.shape, x.dtype) if place in arrays else x for place, x in enumerate(args)])
    if traced is None or traced[1]:
        return None
    return _Matcher(traced[0], [_as_matrices(*item) for item in arrays.items()]).product(traced[0].results[0])


def prepare_product(kernel: Callable[..., Any], args: Sequence[Any]) -> Launch | None:
    product = match_product(kernel, args)
    if product is None or product.a.dtype.kind != "f":
        return None
    *_, rows, columns = product.stack
    inner = product.a.shape[-1]
    if not 0 < math.prod(product.stack) * inner < (_MOST_BY_VECTOR if 1 in (rows, columns) and inner > 1 else _MOST):
        return None
    return launch_product(product)
