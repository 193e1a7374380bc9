"""NumPy's products of arrays. All are compositions, so they need no rules of their own."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OPS
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Axis
from tapegrad.autograd.ops.complex_parts import conjugate_if_complex
from tapegrad.autograd.ops.joining import stack
from tapegrad.autograd.ops.linalg import subscripts
from tapegrad.autograd.ops.linalg.contraction import contract
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.ops.settings import as_axes, as_axis
from tapegrad.autograd.ops.shapes import moveaxis
from tapegrad.autograd.recording.errors import broadcast_problem
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import Shape


def _subscripts_and_arrays(operands: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """Reads both forms of a call to `einsum`: a string first, or a list of labels after each array."""
    if isinstance(operands[0], str):
        is_list = len(operands) == 2 and "," in operands[0] and isinstance(operands[1], (list, tuple))  # as in PyTorch
        return operands[0], tuple(operands[1]) if is_list else operands[1:]
    text = ",".join(map(subscripts.spell, operands[1::2]))
    if len(operands) % 2:
        text += "->" + subscripts.spell(operands[-1])
    return text, operands[:-1:2]


@function
def einsum(*operands: str | ArrayLike, optimize: bool | str | None = None) -> Tensor:
    """Sums products over named axes: `einsum("ij,jk->ik", a, b)`, or `einsum(a, [0, 1], b, [1, 2], [0, 2])`.

    Without `->`, the result has the letters that occur once, in alphabetical order. `...` stands for axes
    that broadcast, and a letter that repeats in an operand takes a diagonal. Operands are multiplied in pairs,
    in an order that keeps the products small, whatever `optimize` says.

    >>> tg.einsum("ii,i->", [[1, 2], [3, 4]], [10, 100])
    Tensor(410)
    """
    if len(operands) < 2:
        raise TypeError("einsum: expected subscripts and one or more operands, as in einsum('ij,j', a, b)")
    text, arrays = _subscripts_and_arrays(operands)
    tensors = [as_tensor(x) for x in arrays]
    return contract(tensors, *subscripts.parse(text, tuple([x.ndim for x in tensors])))


def _check_lengths(caller: str, a: Tensor, b: Tensor, of_a: Sequence[int], of_b: Sequence[int]) -> None:
    lengths, others = [a.shape[i] for i in of_a], [b.shape[i] for i in of_b]
    if lengths != others:
        raise ValueError(
            f"{caller}: shapes {a.shape} and {b.shape} do not line up: the summed axes have lengths {lengths} "
            f"and {others}; transpose an operand, or swap them"
        )


def _over_axes(caller: str, a: Tensor, b: Tensor, of_a: Sequence[int], of_b: Sequence[int]) -> Tensor:
    _check_lengths(caller, a, b, of_a, of_b)
    partners = dict(zip(of_b, of_a))
    left, right = tuple(range(a.ndim)), tuple([partners.get(axis, a.ndim + axis) for axis in range(b.ndim)])
    return contract([a, b], (left, right), tuple([label for label in left + right if label not in of_a]))


def _summed_axes(a: Tensor, b: Tensor, axes: Any) -> tuple[Shape, Shape]:
    if not hasattr(axes, "__len__"):
        if not 0 <= operator.index(axes) <= min(a.ndim, b.ndim):
            raise ValueError(f"tensordot: shapes {a.shape} and {b.shape} do not both have {axes} axes; sum over fewer")
        axes = range(-axes, 0), range(axes)
    if len(axes) != 2:
        raise ValueError(f"tensordot: got axes={axes}; give a count, or a pair of a's axes and b's axes")
    of_a, of_b = (list(each) if hasattr(each, "__len__") else [each] for each in axes)
    return as_axes("tensordot", of_a, a.ndim), as_axes("tensordot", of_b, b.ndim)


@function
def tensordot(a: ArrayLike, b: ArrayLike, axes: SupportsIndex | Sequence[Axis] = 2) -> Tensor:
    """Sums over the last `axes` axes of a and the first of b, or over a pair (a's axes, b's axes).

    The result has a's other axes and then b's.

    >>> tg.tensordot(tg.ones((2, 3, 4)), tg.ones((4, 3, 5)), ([1, 2], [1, 0])).shape
    (2, 5)
    """
    a, b = as_tensor(a), as_tensor(b)
    return _over_axes("tensordot", a, b, *_summed_axes(a, b, axes))


@function
def dot(a: ArrayLike, b: ArrayLike) -> Tensor:
    """Sums over a's last axis and b's second last, or its only one. It is `a @ b` for vectors and matrices.

    >>> tg.dot([1, 2], [3, 4])
    Tensor(11)
    """
    a, b = as_tensor(a), as_tensor(b)
    if not a.ndim or not b.ndim:
        return a * b
    axes = [a.ndim - 1], [max(b.ndim - 2, 0)]
    if b.ndim > 2:
        return _over_axes("dot", a, b, *axes)
    _check_lengths("dot", a, b, *axes)
    return a @ b


@function
def inner(a: ArrayLike, b: ArrayLike) -> Tensor:
    """Sums over the last axes: (*i, k) and (*j, k) give (*i, *j)."""
    a, b = as_tensor(a), as_tensor(b)
    return _over_axes("inner", a, b, [a.ndim - 1], [b.ndim - 1]) if a.ndim and b.ndim else a * b


@function
def vdot(a: ArrayLike, b: ArrayLike) -> Tensor:
    """The dot product of two arrays of equal size, flattened. It conjugates the first."""
    a, b = as_tensor(a), as_tensor(b)
    if a.size != b.size:
        raise ValueError(f"vdot: shapes {a.shape} and {b.shape} differ in size; for a matrix product use a @ b")
    return conjugate_if_complex(a).flatten() @ b.flatten()


def _vectors_last(caller: str, a: Any, b: Any, of_a: SupportsIndex, of_b: SupportsIndex) -> tuple[Tensor, Tensor]:
    a, b = (moveaxis(x, as_axis(caller, axis, x.ndim), -1) for x, axis in ((as_tensor(a), of_a), (as_tensor(b), of_b)))
    if problem := broadcast_problem(a.shape[:-1], b.shape[:-1]):
        raise ValueError(f"{caller}: without the vectors' axis, {problem}")
    return a, b


@function
def vecdot(a: ArrayLike, b: ArrayLike, *, axis: SupportsIndex = -1) -> Tensor:
    """Dot products along one axis, while the others broadcast: (..., k) and (..., k) give (...). It conjugates a."""
    a, b = _vectors_last("vecdot", a, b, axis, axis)
    _check_lengths("vecdot", a, b, [-1], [-1])
    return einsum("...k,...k", conjugate_if_complex(a), b)


@function
def outer(a: ArrayLike, b: ArrayLike) -> Tensor:
    """Each element of a times each element of b, with shape (a.size, b.size)."""
    a, b = as_tensor(a), as_tensor(b)
    return apply(OPS["reshape"], a, (a.size, 1)) * b.flatten()


@function
def kron(a: ArrayLike, b: ArrayLike) -> Tensor:
    """The Kronecker product, a block `a[i, j] * b` for each element: (m, n) and (p, q) give (m * p, n * q)."""
    a, b = as_tensor(a), as_tensor(b)
    pairs = list(zip((1,) * (b.ndim - a.ndim) + a.shape, (1,) * (a.ndim - b.ndim) + b.shape))
    blocks = a.reshape([n for m, _ in pairs for n in (m, 1)]) * b.reshape([m for _, n in pairs for m in (1, n)])
    return apply(OPS["reshape"], blocks, tuple([m * n for m, n in pairs]))


@function
def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: SupportsIndex = -1,
    axisb: SupportsIndex = -1,
    axisc: SupportsIndex = -1,
    axis: SupportsIndex | None = None,
) -> Tensor:
    """The cross product: (..., 3) and (..., 3) give (..., 3). `axis` sets all three of the vectors' axes.

    A vector of length 2 has a third component of 0. For two such, the result is its third component alone.

    >>> tg.cross([1, 0, 0], [0, 1, 0])
    Tensor([0, 0, 1])
    """
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = _vectors_last("cross", a, b, axisa, axisb)
    if not {a.shape[-1], b.shape[-1]} <= {2, 3}:
        raise ValueError(
            f"cross: expected vectors of length 3 or 2, but got {a.shape[-1]} and {b.shape[-1]}; "
            "say which axis holds them with axis="
        )
    u, v = ([x[..., i] if i < x.shape[-1] else 0 for i in range(3)] for x in (a, b))
    if a.shape[-1] == b.shape[-1] == 2:
        return as_tensor(u[0] * v[1] - u[1] * v[0])
    return stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], axisc)
