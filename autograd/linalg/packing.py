"""Ops for a decomposition. An op has one result, so each matrix's factors lie end to end in a vector."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.autograd.op import Op, Rule, define
from tapegrad.autograd.record import apply
from tapegrad.autograd.tensor import Tensor
from tapegrad.backends.dtypes import Array, Shape


def packed(xp: Any, a: Array, factors: Sequence[Array]) -> Array:
    stack = a.shape[:-2]
    return xp.concatenate([xp.reshape(x, (*stack, math.prod(x.shape[len(stack) :]))) for x in factors], len(stack))


class Decomposition:
    """Factors matrices once, off the tape, and records an op for each factor, so that an unused one costs nothing.

    `shapes(m, n)` lists the shapes of one matrix's factors. For each of them, `rules` has the name of its op
    and a function `rule(xp, g, *factors)` that gives the gradient of the matrices.
    """

    def __init__(self, name: str, shapes: Callable[[int, int], list[Shape]], **rules: Rule) -> None:
        self._name, self._shapes = name, shapes
        self._places = functools.lru_cache(64)(self._find_places)
        self._whole = define(name, lambda xp, a: packed(xp, a, xp.linalg(name, a)), [None])
        self._ops = [self._define(i, *item) for i, item in enumerate(rules.items())]

    def factors(self, a: Tensor) -> list[Tensor]:
        whole = apply(self._whole, a)
        return [apply(op, a, whole) for op in self._ops]

    def factor(self, a: Tensor, which: int, whole: Op | None = None) -> Tensor:
        """One factor. `whole` is another op that gives them all, packed."""
        return apply(self._ops[which], a, apply(whole or self._whole, a))

    def _find_places(self, shape: Shape) -> list[tuple[tuple[Any, ...], Shape]]:
        """The index and the shape of each factor."""
        shapes = self._shapes(*shape[-2:])
        spans = itertools.pairwise(itertools.accumulate(map(math.prod, shapes), initial=0))
        return [((..., slice(*span)), shape[:-2] + own) for span, own in zip(spans, shapes)]

    def _define(self, which: int, name: str, rule: Rule) -> Op:
        def forward(xp: Any, a: Array, whole: Array) -> Array:
            index, shape = self._places(a.shape)[which]
            return xp.reshape(xp.getitem(whole, index), shape)

        def backward(xp: Any, g: Array, out: Array, a: Array, whole: Array) -> Array:
            if xp.records:  # a higher derivative needs factors that are on the tape
                return rule(xp, g, *xp.linalg(self._name, a))
            return rule(xp, g, *[xp.reshape(xp.getitem(whole, index), shape) for index, shape in self._places(a.shape)])

        return define(name, forward, [backward, None], ["a whole"])
