"""What the ops on stacks of matrices share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from tapegrad.autograd.gradients import TensorNamespace
from tapegrad.autograd.op import Op
from tapegrad.autograd.operands import namespace
from tapegrad.autograd.ops.arithmetic import as_float_tensor
from tapegrad.autograd.publish import FUNCTIONS, function
from tapegrad.autograd.record import apply
from tapegrad.autograd.tensor import Tensor
from tapegrad.backends.dtypes import Array, Shape

F = TypeVar("F", bound=Callable[..., Any])


def published(plain: F) -> F:
    """Like `function`, for a name in `np.linalg`."""
    result = function(plain)
    FUNCTIONS[f"linalg.{plain.__name__}"] = FUNCTIONS.pop(plain.__name__)
    return result


def as_matrices(caller: str, a: Any, square: bool = False) -> Tensor:
    """A matrix or a stack of them, in floats. As in NumPy, a wrong shape is a LinAlgError."""
    a = as_float_tensor(a)
    if a.ndim < 2:
        raise np.linalg.LinAlgError(
            f"{caller}: expected a matrix, but got shape {a.shape}; add an axis with a[:, None]"
        )
    if square and a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(
            f"{caller}: expected square matrices in the last two axes, but got shape {a.shape}; "
            "for others use lstsq, pinv, qr or svd"
        )
    return a


def as_row(xp: Any, x: Array) -> Array:
    return xp.reshape(x, (*x.shape[:-1], 1, x.shape[-1]))


def as_column(xp: Any, x: Array) -> Array:
    return xp.reshape(x, (*x.shape, 1))


def depth(xp: Any, n: int) -> Array:
    """How far below the diagonal each place of an n by n matrix is."""
    places = xp.arange(n)
    return as_column(xp, places) - places


def diagonal_matrix(xp: Any, x: Array) -> Array:
    return xp.where(depth(xp, x.shape[-1]) == 0, as_row(xp, x), 0)


def inverse_for_rule(xp: Any, a: Array, complaint: str) -> Array:
    """NumPy's own error would puzzle a user who inverted nothing."""
    try:
        return xp.linalg("inv", a)[0]
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(complaint) from None


def packed(name: str) -> Callable[[Any, Array], Array]:
    """The kernel of a decomposition. An op has one result, so each matrix's factors lie end to end in a vector."""

    def forward(xp: Any, a: Array) -> Array:
        stack = a.shape[:-2]
        factors = [xp.reshape(x, (*stack, math.prod(x.shape[len(stack) :]))) for x in xp.linalg(name, a)]
        return xp.concatenate(factors, len(stack))

    return forward


def unpack(xp: Any, vectors: Array, shapes: Sequence[Shape]) -> list[Array]:
    factors, start = [], 0
    for shape in shapes:
        stop = start + math.prod(shape)
        factors.append(xp.reshape(xp.getitem(vectors, (..., slice(start, stop))), (*vectors.shape[:-1], *shape)))
        start = stop
    return factors


def factors_of(op: Op, a: Tensor, shapes: Sequence[Shape]) -> list[Tensor]:
    return unpack(recorder(a), apply(op, a), shapes)


def recorder(like: Tensor) -> Any:
    """The namespace whose primitives are recorded, on the device of `like`."""
    return TensorNamespace(namespace(like.device))
