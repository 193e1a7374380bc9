"""Matrices that are laid out from smaller arrays."""

from __future__ import annotations

import functools
import itertools
from typing import Any

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Kind, Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.scipy.matrices.matrix_input import common_stack, in_common_dtype, published, recorder, with_stack
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace


def _spans(lengths: list[int]) -> list[slice]:
    return [slice(*ends) for ends in itertools.pairwise(itertools.accumulate(lengths, initial=0))]


def _block(place: tuple[Any, ...], xp: Namespace, g: Array, *unused: Any) -> Array:
    return xp.getitem(g, place)


def _laid_out(places: list[tuple[Any, ...]], xp: Namespace, *blocks: Array) -> Array:
    _, rows, columns = places[-1]
    whole = xp.full((*blocks[0].shape[:-2], rows.stop, columns.stop), 0, blocks[0].dtype)
    for x, place in zip(blocks, places):
        whole = xp.setitem(whole, x, place, True)
    return whole


@published
def block_diag(*arrs: ArrayLike) -> Tensor:
    """The matrices one after another along the diagonal, with zeros around them. Leading axes broadcast.

    A vector counts as one row.

    >>> from tapegrad.scipy import linalg
    >>> linalg.block_diag([[1, 2], [3, 4]], 5)
    Tensor([[1, 2, 0],
            [3, 4, 0],
            [0, 0, 5]])
    """
    blocks = in_common_dtype(*[x if x.ndim > 1 else x.reshape(1, x.size) for x in map(as_tensor, arrs or [[]])])
    stack = common_stack("block_diag", *blocks)
    rows, columns = (_spans([x.shape[axis] for x in blocks]) for axis in (-2, -1))
    places = [(..., *spans) for spans in zip(rows, columns)]
    rules = [functools.partial(_block, place) for place in places]
    op = Op("block_diag", functools.partial(_laid_out, places), rules, kind=Kind.VIEW)
    return apply(op, *[with_stack(x, stack) for x in blocks])


def _as_vectors(x: ArrayLike) -> Tensor:
    x = as_tensor(x)
    return x if x.ndim else x.reshape(1)


def _hankel(caller: str, first: Tensor, rest: Tensor, is_flipped: bool) -> Tensor:
    """Row i has the elements of both vectors together from place i on. With `is_flipped`, the last row comes first."""
    parts = first[..., None, :], rest[..., None, :]
    stack = common_stack(caller, *parts)
    values = concatenate([with_stack(x, stack) for x in parts], -1)[..., 0, :]
    if not first.shape[-1]:
        return values[..., None, :][..., :0, :]
    rows = recorder(values).windows(values, ((len(stack), rest.shape[-1] + 1, 1, 1),))
    return (rows[..., ::-1, :] if is_flipped else rows) * True  # which gives each element a place of its own


@published
def toeplitz(c: ArrayLike, r: ArrayLike | None = None) -> Tensor:
    """The (..., m, n) matrix with constant diagonals whose first column is c (..., m), and first row r (..., n).

    `r[0]` is not read. By default `r` is the conjugate of `c`.

    >>> from tapegrad.scipy import linalg
    >>> linalg.toeplitz([1, 2, 3])
    Tensor([[1, 2, 3],
            [2, 1, 2],
            [3, 2, 1]])
    """
    c = _as_vectors(c)
    return _hankel("toeplitz", c[..., ::-1], (c.conj() if r is None else _as_vectors(r))[..., 1:], True)


@published
def circulant(c: ArrayLike) -> Tensor:
    """The (..., n, n) matrix whose first column is c (..., n). Each other is the one before, rolled down a place."""
    c = _as_vectors(c)
    return _hankel("circulant", c[..., ::-1], c[..., :0:-1], True)


@published
def hankel(c: ArrayLike, r: ArrayLike | None = None) -> Tensor:
    """The (..., m, n) matrix with constant antidiagonals whose first column is c (..., m), and last row r (..., n).

    `r[0]` is not read. By default `r` is zeros.
    """
    c = _as_vectors(c)
    r = recorder(c).full(c.shape, 0, c.dtype) if r is None else _as_vectors(r)
    return _hankel("hankel", c, r[..., 1:], False)
