"""How a loss for each element or example becomes one number."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op, Rule
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.nn.losses.terms import LISTENER, Term

REDUCTIONS: tuple[str, ...] = ("mean", "sum", "none")
KL_REDUCTIONS = ("batchmean", *REDUCTIONS)


def check_reduction(caller: str, reduction: str, known: tuple[str, ...] = REDUCTIONS) -> None:
    if reduction not in known:
        raise ValueError(f"{caller}: unknown reduction {reduction!r}; use one of {list(known)}")


def reduced(caller: str, losses: Tensor, reduction: str) -> Tensor:
    check_reduction(caller, reduction)
    return losses.mean() if reduction == "mean" else losses.sum() if reduction == "sum" else losses


def reported(caller: str, reduction: str, value: Tensor, divisor: int, *classes: Tensor) -> Tensor:
    """The value, of which `fit` is told if it listens."""
    if (listener := LISTENER.get()) is not None:
        listener(Term(caller, reduction, value, divisor, *classes))
    return value


def reduce(caller: str, losses: Tensor, reduction: str, *classes: Tensor) -> Tensor:
    return reported(caller, reduction, reduced(caller, losses, reduction), losses._data.size, *classes)


def _count_elements(xp: Namespace, like: Array, *args: Any) -> int:
    return math.prod(like.shape)


@functools.cache
def mean_of(op: Op, count: Callable[..., Any] = _count_elements) -> Op:
    """An op's sum over `count(xp, an operand, *its arguments)`, as one op. Its rules may not read its result."""

    def forward(xp: Namespace, *args: Any) -> Array:
        losses = xp.run(op, *args)
        return xp.sum(losses, tuple(range(losses.ndim)), False) / count(xp, losses, *args)

    def rule(place: int, each: Rule, whole: Any, xp: Namespace, g: Array, out: Array, *args: Any) -> Array:
        g = g / count(xp, args[place], *args)
        is_small = xp.records or (xp is NUMPY and math.prod(args[place].shape) < op.least_fused)
        return (each if is_small else whole)(xp, g, None, *args)

    pairs = enumerate(zip(op.rules, op.whole_rules))
    rules = [each and functools.partial(rule, place, each, whole) for place, (each, whole) in pairs]
    mean = Op(f"mean_{op.name}", forward, rules)
    mean.reads = op.reads
    return mean


def reduce_op(caller: str, op: Op, reduction: str, *args: Any) -> Tensor:
    """An elementwise op, reduced."""
    if reduction == "mean":
        return reported(caller, reduction, apply(mean_of(op), *args), args[0]._data.size)
    return reduce(caller, apply(op, *args), reduction)
