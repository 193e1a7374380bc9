"""Runs a kernel that is one matrix product as one native call, with its transposes, reshapes and a sum folded in."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import DType, Shape
from tapegrad.backends.arrays.numpy_namespace import NumPyNamespace
from tapegrad.backends.compiler.ir.nodes import dense_strides
from tapegrad.backends.eager.describing import Call

# In multiplications. BLAS takes the huge, and has a form of its own for a matrix times a vector.
_MOST, _MOST_BY_VECTOR = 1 << 33, 1 << 14


@dataclass
class Operand:
    """A view of the argument at `place`, or ones if that is None. Strides count elements."""

    place: int | None
    shape: Shape
    strides: Shape
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def transpose(self, axes: Shape) -> Operand:
        shape, strides = (tuple([x[i] for i in axes]) for x in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def reshape(self, shape: Shape) -> Operand:
        if self.strides != dense_strides(self.shape):
            raise TypeError("it may need a copy")
        return replace(self, shape=shape, strides=dense_strides(shape))

    def __matmul__(self, other: Operand) -> Product:
        if min(self.ndim, other.ndim) < 2 or self.shape[-1] != other.shape[-2] or self.dtype != other.dtype:
            raise TypeError("they are not matrices that match")
        shape = (*np.broadcast_shapes(self.shape[:-2], other.shape[:-2]), self.shape[-2], other.shape[-1])
        return Product(self, other, None, shape, shape)


@dataclass
class Product:
    """`a @ b + addend`, which has the shape `stack`, seen in `shape`."""

    a: Operand
    b: Operand
    addend: Operand | None
    stack: Shape
    shape: Shape

    def reshape(self, shape: Shape) -> Product:
        return replace(self, shape=shape)

    def __add__(self, other: Operand) -> Product:
        fits = other.shape == self.stack == self.shape or other.shape == self.stack[-1:] == self.shape[-1:]
        if self.addend or not fits or other.dtype != self.a.dtype or other.strides[-1] != (other.shape[-1] > 1):
            raise TypeError("it is not a row to add to each, or one for each")
        return replace(self, addend=other)


class _Namespace(NumPyNamespace):
    def __init__(self) -> None:
        """Leaves out NumPy's functions, so that a kernel that needs one fails."""

    def matmul(self, a: Operand, b: Operand) -> Product:
        return a @ b

    def sum(self, x: Operand, axes: Shape, keepdims: bool) -> Product:
        if axes != (0,) or x.ndim != 2 or keepdims:
            raise TypeError("it is not the sum of a matrix's rows")
        return (Operand(None, (1, x.shape[0]), (0, 0), x.dtype) @ x).reshape(x.shape[1:])


def _as_operand(place: int, x: np.ndarray) -> Operand:
    if any(step % x.itemsize for step in x.strides):
        raise TypeError("it is a field of a record")
    strides = tuple([step // x.itemsize * (length > 1) for length, step in zip(x.shape, x.strides)])
    return Operand(place, x.shape, strides, x.dtype)


def prepare_product(kernel: Callable[..., Any], args: Sequence[Any]) -> Call | None:
    try:
        product = kernel(_Namespace(), *[_as_operand(i, x) if type(x) is np.ndarray else x for i, x in enumerate(args)])
    except (TypeError, ValueError, AttributeError, IndexError):  # NumPy will do it, or say what is wrong
        return None
    if type(product) is not Product or product.a.dtype.kind != "f":
        return None
    *_, rows, columns = product.stack
    inner = product.a.shape[-1]
    if not 0 < math.prod(product.stack) * inner < (_MOST_BY_VECTOR if min(rows, columns) == 1 < inner else _MOST):
        return None
    from tapegrad.backends.compiler.cpu.matmul.eager_call import load_product

    return load_product(product)
