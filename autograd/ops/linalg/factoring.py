"""The op of a decomposition, which has a result and a rule for each factor."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op, Rule, define
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.linalg.matrices import any_along, as_row, constant, with_zeros
from tapegrad.autograd.ops.products import swap_last
from tapegrad.autograd.recording.usage import Question
from tapegrad.backends.arrays.dtypes import BOOL, Array, is_complex
from tapegrad.backends.arrays.namespace import Namespace

Routine = Callable[[Any, Array], Sequence[Array]]
"""`routine(xp, a)` computes the factors. After them may come the columns that make one of them square."""


@constant
def _all(xp: Namespace, n: int) -> Array:
    return xp.full((1, n), True, BOOL)


class Factored(NamedTuple):
    """What the rule of a factor knows."""

    a: Array
    factors: Sequence[Array]  # as constants
    recorded: Sequence[Any]  # the same, for a higher derivative to pass through
    is_regular: bool  # whether it is known that no values or columns repeat or vanish
    order: int  # 1, and one more each time that the factors were recorded again for a higher derivative
    mask: Array  # the elements of the rule's own factor that are used, or None for all

    def used(self, xp: Namespace, axis: int | None = None) -> Array:
        """As a row: which values are used, which columns if `axis` is -2, or which rows if it is -1."""
        if self.mask is None:
            return _all(xp, min(self.a.shape[-2:]))
        if axis is None:
            return as_row(xp, self.mask)
        found = any_along(xp, self.mask, axis)
        return swap_last(xp, found) if axis == -1 else found


class Decomposition:
    """Factors matrices in one op. A factor that is not used costs the backward pass nothing.

    `rules` has the name of each factor, and a function `rule(xp, g, factored)` that gives its share of the gradient of
    the matrices. `is_regular(*factors)` is a quick test of NumPy arrays, which spares the rules all care for the usual
    matrix.
    """

    def __init__(self, name: str, is_regular: Callable[..., bool], **rules: Rule) -> None:
        self._is_regular, self._rules, count = is_regular, list(rules.values()), len(rules)

        def rule(xp: Namespace, g: Sequence[Array], out: Sequence[Array], a: Array, *rest: Any) -> Array:
            return self._gradient(xp, g, out[:count], a, *rest[-2:])

        self._op = define(name, lambda xp, a, routine, *_: tuple(routine(xp, a)), [rule], ["out a"], results=[*rules])
        # The same for factors that are already known, to record them once more for a higher derivative.
        self._again = Op(name, lambda xp, a, *rest: rest[:count], [rule, *[None] * count], ["out a"], results=[*rules])
        takes_complex(self._op, self._again)

    def factors(self, a: Tensor, routine: Routine) -> tuple[Tensor, ...]:
        return self._recorded(self._op, a, routine)

    def values(self, a: Tensor, routine: Routine, which: int) -> Tensor:
        """Eigenvalues or singular values alone. Their first derivatives need no test of the matrices."""
        return self._recorded(self._op, a, routine, needs_test=False)[which]

    def _recorded(self, op: Op, a: Tensor, *given: Any, order: int = 1, needs_test: bool = True) -> tuple[Tensor, ...]:
        questions = tuple([Question() for _ in self._rules])
        results = apply(op, a, *given, questions, order)
        if results[0]._entry:
            arrays = [x._data for x in results[: len(questions)]]
            has_doubt = needs_test and (type(arrays[0]) is not np.ndarray or not self._is_regular(*arrays))
            for question, factor in zip(questions, results):
                question.ask(factor._entry, factor._data, in_plain_passes=has_doubt)
        return results

    def _gradient(
        self,
        xp: Namespace,
        g: Sequence[Array],
        out: Sequence[Array],
        a: Array,
        questions: Sequence[Question],
        order: int,
    ) -> Array:
        if not a.size:
            return xp.full(a.shape, 0, a.dtype)
        factors = [wrap(x._data) for x in out] if xp.records else out
        shares = []
        for rule, gradient, question in zip(self._rules, g, questions):
            mask, recorded = question.used(), factors
            if gradient is None:
                continue
            if xp.records:
                recorded = self._recorded(self._again, a, *factors, order=order + 1)
                mask = None if mask is None else wrap(mask)
            shares.append(rule(xp, gradient, Factored(a, factors, recorded, not question.in_plain_passes, order, mask)))
        return functools.reduce(operator.add, shares)


def completed(basis: Tensor, rest: Tensor, remedy: str) -> Tensor:
    """Orthonormal columns, and then the `rest`, which make the matrix square."""
    return concatenate([basis, apply(COMPLEMENT, basis, rest, remedy)], -1)


def complement(xp: Namespace, basis: Array) -> Array:
    """Columns that make an orthonormal basis square."""
    rows, columns = basis.shape[-2:]
    return xp.getitem(xp.linalg("qr", with_zeros(xp, basis, -1, rows))[0], (..., slice(columns, None)))


def _complement_rule(xp: Namespace, g: Array, out: Array, basis: Array, rest: Array, remedy: str) -> Array:
    if out.shape[-1] > 1 or is_complex(out):
        raise RuntimeError(
            f"the {out.shape[-1]} vectors that make a factor square are arbitrary, so it has no gradient; use {remedy}"
        )
    return -out @ (swap_last(xp, g) @ basis)


COMPLEMENT = define("complement", lambda xp, basis, rest, remedy: rest, [_complement_rule, None], ["out basis"])
takes_complex(COMPLEMENT)
