"""Sums over the ranks of a data-parallel job, eager or compiled, with their gradients."""

from __future__ import annotations

import functools

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.ir.symbols import Symbol
from tapegrad.nn.parallel import ranks


def sum_arrays(xp: Namespace, x: Array, label: str, optional: bool = True) -> Array:
    """The sum of every rank's `x`. The `label` makes sure that they all mean the same thing."""
    add_up, vector = functools.partial(ranks.join().sum, label=label, optional=optional), xp.reshape(x, (x.size,))
    if type(vector) is Symbol:
        return xp.reshape(xp.host_call(add_up, [vector], vector.shape, vector.dtype), x.shape)
    return xp.reshape(xp.asarray(add_up(NUMPY.asarray(vector))), x.shape)


def _sum_rule(xp: Namespace, g: Array, out: Array, x: Array, label: str) -> Array:
    """Every rank has used the sum, so every rank has a share of the gradient."""
    return xp.run(_SUM, g, f"the gradient of {label}")


_SUM = Op("sum_over_ranks", sum_arrays, [_sum_rule])


def sum_over_ranks(x: Tensor, label: str) -> Tensor:
    """`sum_arrays` for a tensor, on the tape."""
    return apply(_SUM, x, label)


def relative_to_ranks(xp: Namespace, divisor: Array) -> Array:
    """What a rank's mean must be scaled by, so that the plain mean over the ranks is that of the whole batch."""
    total = xp.run(_SUM, divisor, "the divisors of a loss")
    return divisor * ranks.size() / xp.where(total == 0, 1, total)


_WEIGHTED = Op(
    "weighted_among_ranks",
    lambda xp, mean, divisor: mean,
    [lambda xp, g, out, mean, divisor: g * relative_to_ranks(xp, divisor), None],
    ["divisor"],
)


def weighted_among_ranks(mean: Tensor, divisor: Tensor) -> Tensor:
    """`mean`, with its gradient scaled by `relative_to_ranks`. A rank that only evaluates it waits for no other."""
    return apply(_WEIGHTED, mean, divisor)
