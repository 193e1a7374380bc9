"""Ops for a decomposition. An op has one result, so each matrix's factors lie end to end in a vector."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op, Rule, define
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.ops.indexing import GETITEM
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.linalg.matrices import any_along, as_row, constant, needs_gradient, with_zeros
from tapegrad.autograd.ops.products import swap_last
from tapegrad.autograd.recording.usage import Question
from tapegrad.backends.arrays.dtypes import BOOL, Array, Shape
from tapegrad.backends.arrays.numpy_namespace import NUMPY

Routine = Callable[[Any, Array], Sequence[Array]]
"""`routine(xp, a)` computes the factors. After them may come the columns that make one of them square."""


def packed(xp: Any, a: Array, factors: Sequence[Array]) -> Array:
    stack = a.shape[:-2]
    if xp is NUMPY and not stack:  # the same, in half the time
        return np.concatenate(factors, None)
    return xp.concatenate([xp.reshape(x, (*stack, math.prod(x.shape[len(stack) :]))) for x in factors], len(stack))


@constant
def _all(xp: Any, n: int) -> Array:
    return xp.full((1, n), True, BOOL)


class Factored(NamedTuple):
    """What the rule of a factor knows."""

    a: Array
    factors: list[Array]  # as constants
    recorded: list[Any]  # the same, for a higher derivative to pass through
    is_regular: bool  # whether it is known that no values or columns repeat or vanish
    order: int  # 1, and one more each time that the factors were recorded again for a higher derivative
    mask: Array  # the elements of the rule's own factor that are used, or None for all

    def used(self, xp: Any, axis: int | None = None) -> Array:
        """As a row: which values are used, which columns if `axis` is -2, or which rows if it is -1."""
        if self.mask is None:
            return _all(xp, min(self.a.shape[-2:]))
        if axis is None:
            return as_row(xp, self.mask)
        found = any_along(xp, self.mask, axis)
        return swap_last(xp, found) if axis == -1 else found


class Decomposition:
    """Factors matrices once, off the tape, and records an op for each factor, so that an unused one costs nothing.

    `shapes(m, n)` lists the shapes of one matrix's factors. For each of them, `rules` has the name of its op
    and a function `rule(xp, g, factored)` that gives the gradient of the matrices. `is_regular(*factors)` is a
    quick test of NumPy arrays, which spares the rules all care for the usual matrix.
    """

    def __init__(
        self, name: str, shapes: Callable[[int, int], list[Shape]], is_regular: Callable[..., bool], **rules: Rule
    ) -> None:
        self._shapes, self._is_regular = shapes, is_regular
        self._places = functools.lru_cache(64)(self._find_places)
        self._whole = define(name, lambda xp, a, routine: packed(xp, a, routine(xp, a)), [None])
        self._ops = [self._define(i, *item) for i, item in enumerate(rules.items())]

    def whole(self, a: Tensor, routine: Routine) -> Tensor:
        return apply(self._whole, a, routine)

    def factors(self, a: Tensor, whole: Tensor, order: int = 1) -> list[Tensor]:
        has_doubt = self._has_doubt(a, whole)
        return [self._factor(a, whole, which, has_doubt, order) for which in range(len(self._ops))]

    def values(self, a: Tensor, whole: Tensor, which: int) -> Tensor:
        """Eigenvalues or singular values alone. Their first derivatives need no test of the matrices."""
        return self._factor(a, whole, which, False, 1)

    def completed(self, basis: Tensor, a: Tensor, whole: Tensor, remedy: str) -> Tensor:
        """Orthonormal columns, and as many more as make the matrix square."""
        *stack, rows, columns = basis.shape
        start = self._places(a.shape)[-1][0][-1].stop
        rest = apply(GETITEM, whole, (..., slice(start, None))).reshape(*stack, rows, rows - columns)
        return concatenate([basis, apply(COMPLEMENT, basis, rest, remedy)], -1)

    def unpacked(self, xp: Any, shape: Shape, whole: Array) -> list[Array]:
        """The factors of matrices of this shape."""
        return [xp.reshape(xp.getitem(whole, index), own) for index, own in self._places(shape)]

    def _has_doubt(self, a: Tensor, whole: Tensor) -> bool:
        if not needs_gradient(a):
            return False
        data = whole._data
        return type(data) is not np.ndarray or not self._is_regular(*self.unpacked(NUMPY, a.shape, data))

    def _factor(self, a: Tensor, whole: Tensor, which: int, has_doubt: bool, order: int) -> Tensor:
        question = Question(in_plain_passes=has_doubt)
        factor = apply(self._ops[which], a, whole, question, order)
        if factor._entry:
            question.ask(factor._entry, factor._data)
        return factor

    def _find_places(self, shape: Shape) -> list[tuple[tuple[Any, ...], Shape]]:
        """The index and the shape of each factor."""
        shapes = self._shapes(*shape[-2:])
        spans = itertools.pairwise(itertools.accumulate(map(math.prod, shapes), initial=0))
        return [((..., slice(*span)), shape[:-2] + own) for span, own in zip(spans, shapes)]

    def _define(self, which: int, name: str, rule: Rule) -> Op:
        def forward(xp: Any, a: Array, whole: Array, question: Question, order: int) -> Array:
            index, shape = self._places(a.shape)[which]
            return xp.reshape(xp.getitem(whole, index), shape)

        def backward(xp: Any, g: Array, out: Array, a: Array, whole: Array, question: Question, order: int) -> Array:
            if not a.size:
                return xp.full(a.shape, 0, a.dtype)
            factors, mask, is_regular = self.unpacked(xp, a.shape, whole), question.used(), not question.in_plain_passes
            if not xp.records:
                return rule(xp, g, Factored(a, factors, factors, is_regular, order, mask))
            recorded = self.factors(a, whole, order + 1)
            return rule(xp, g, Factored(a, factors, recorded, is_regular, order, None if mask is None else wrap(mask)))

        return define(name, forward, [backward, None], ["a whole"])


def complement(xp: Any, basis: Array) -> Array:
    """Columns that make an orthonormal basis square."""
    rows, columns = basis.shape[-2:]
    return xp.getitem(xp.linalg("qr", with_zeros(xp, basis, -1, rows))[0], (..., slice(columns, None)))


def _complement_rule(xp: Any, g: Array, out: Array, basis: Array, rest: Array, remedy: str) -> Array:
    if out.shape[-1] > 1:
        raise RuntimeError(
            f"the {out.shape[-1]} vectors that make a factor square are arbitrary, so it has no gradient; use {remedy}"
        )
    return -out @ (swap_last(xp, g) @ basis)


COMPLEMENT = define("complement", lambda xp, basis, rest, remedy: rest, [_complement_rule, None], ["out basis"])
