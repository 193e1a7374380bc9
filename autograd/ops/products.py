"""Matrix products."""

from __future__ import annotations

import math

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.complex_forms import holomorphic
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.recording.errors import broadcast_problem
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.eager.thresholds import Fusion


def swap_last(xp: Namespace, x: Array) -> Array:
    return xp.transpose(x, (1, 0) if x.ndim == 2 else (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def as_rows(xp: Namespace, x: Array) -> Array:
    """A matrix with all of x's leading axes as one."""
    return x if x.ndim == 2 else xp.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))


def _by_left(xp: Namespace, g: Array, out: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return xp.reshape(g, (*g.shape, 1)) * b
    if a.ndim == 1:
        g = xp.reshape(g, (*g.shape[:-1], 1, g.shape[-1]))
    return xp.matmul(g, swap_last(xp, b))


def _by_right(xp: Namespace, g: Array, out: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return xp.matmul(xp.reshape(g, (math.prod(g.shape),)), as_rows(xp, a))
    if a.ndim == 1:
        return xp.reshape(a, (*a.shape, 1)) * xp.reshape(g, (*g.shape[:-1], 1, g.shape[-1]))
    if b.ndim == 2:  # one large product, not a stack of them to be summed
        a, g = as_rows(xp, a), as_rows(xp, g)
    return xp.matmul(swap_last(xp, a), g)


def product_remedy(a: tuple[int, ...], b: tuple[int, ...]) -> str:
    """Advice for an error, which lists only those changes to `a @ b` that would make the shapes line up."""
    flip_a, flip_b = (f"{name}.{'T' if len(x) == 2 else 'mT'}" for name, x in (("a", a), ("b", b)))
    fitting = [f"a @ {flip_b}"] * (len(b) > 1 and a[-1] == b[-1])
    fitting += [f"{flip_a} @ b"] * (len(a) > 1 and a[-2] == b[-min(len(b), 2)])
    fitting += ["b @ a"] * (b[-1] == a[-min(len(a), 2)])
    fitting += ["a * b, for a product of each pair of elements"] * (a == b)
    return f"in place of a @ b, try {' or '.join(fitting)}" if fitting else "change one of these two lengths"


def _diagnose(a: Array, b: Array) -> str | None:
    if not a.ndim or not b.ndim:
        return f"got shapes {a.shape} and {b.shape}, but a scalar has no axis to sum over; use * to scale"
    inner = b.shape[-min(b.ndim, 2)]
    if a.shape[-1] != inner:
        return (
            f"shapes {a.shape} and {b.shape} do not line up: rows of length {a.shape[-1]} meet columns of length "
            f"{inner}; {product_remedy(a.shape, b.shape)}"
        )
    problem = broadcast_problem(a.shape[:-2], b.shape[:-2])
    return problem and f"in {a.shape} and {b.shape}, the leading {problem}"


MATMUL = define(
    "matmul",
    lambda xp, a, b: xp.matmul(a, b),
    [_by_left, _by_right],
    ("b", "a"),
    diagnose=_diagnose,
    fusion=Fusion.PRODUCT,
)
holomorphic(MATMUL)


@function
def matmul(a: ArrayLike, b: ArrayLike) -> Tensor:
    """`a @ b`: (..., m, k) by (..., k, n) gives (..., m, n). A vector counts as one row or column.

    >>> Tensor([[1, 2], [3, 4]]) @ [1, 1]
    Tensor([3, 7])
    """
    return apply(MATMUL, a, b)


def reflected_matmul(b: Tensor, a: ArrayLike) -> Tensor:
    """`a @ b`, where only `b` is a tensor."""
    return apply(MATMUL, a, b)
