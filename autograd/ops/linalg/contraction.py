"""Sums of products over labelled axes, lowered to transposes, reshapes and matrix products.

The steps depend only on the labels and shapes, so they are planned once and then replayed.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OPS
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.views import view
from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.compiler.ir.lengths import as_length, shape_cache

Labels = tuple[Hashable, ...]


class _Step(NamedTuple):
    op: str
    operands: tuple[int, ...]  # places in the list of the inputs and the results so far
    settings: tuple[Any, ...]


class _Term(NamedTuple):
    place: int
    labels: Labels


class _Plan:
    """The steps that compute a contraction. The last one gives the result."""

    def __init__(self, inputs: tuple[Labels, ...], output: Labels, shapes: tuple[Shape, ...]) -> None:
        self.steps: list[_Step] = []
        self.count, self.lengths = len(inputs), _lengths(inputs, shapes)
        terms = [self._distinct(_Term(i, labels), shape) for i, (labels, shape) in enumerate(zip(inputs, shapes))]
        terms = [self._sum(term, _needed(output, terms, term)) for term in terms]
        while len(terms) > 1:
            a, b = min(itertools.combinations(terms, 2), key=lambda pair: self._cost(output, terms, *pair))
            terms = [*(x for x in terms if x not in (a, b)), self._product(a, b, _needed(output, terms, a, b))]
        self.is_view = all(step.op == "getitem" for step in self.steps)
        if self.is_view or terms[0].labels != output:
            self._add("transpose", [terms[0].place], tuple(map(terms[0].labels.index, output)))

    def _add(self, op: str, operands: Sequence[int], *settings: Any) -> int:
        self.steps.append(_Step(op, tuple(operands), settings))
        return self.count + len(self.steps) - 1

    def _shape(self, labels: Sequence[Hashable]) -> Shape:
        return tuple(self.lengths[label] for label in labels)

    def _size(self, labels: Sequence[Hashable]) -> int:
        return math.prod(self._shape(labels))

    def _distinct(self, term: _Term, shape: Shape) -> _Term:
        """The term without the axes that are broadcast, and with the diagonal of those that repeat."""
        place, labels = term.place, tuple(x for x, length in zip(term.labels, shape) if length == self.lengths[x])
        if labels != term.labels:
            place = self._add("reshape", [place], self._shape(labels))
        distinct = tuple(dict.fromkeys(labels))
        if distinct != labels:
            grids = dict(zip(distinct, np.indices(self._shape(distinct), sparse=True)))
            place = self._add("getitem", [place], tuple(grids[label] for label in labels))
        return _Term(place, distinct)

    def _sum(self, term: _Term, needed: set[Hashable]) -> _Term:
        axes = tuple(axis for axis, label in enumerate(term.labels) if label not in needed)
        if not axes:
            return term
        return _Term(self._add("sum", [term.place], axes, False), tuple(x for x in term.labels if x in needed))

    def _cost(self, output: Labels, terms: list[_Term], a: _Term, b: _Term) -> tuple[bool, int, int]:
        """Outer products come last. Before them, the pair whose product frees the most memory, then the cheapest."""
        both = {*a.labels, *b.labels}
        growth = self._size([*both & _needed(output, terms, a, b)]) - self._size(a.labels) - self._size(b.labels)
        return set(a.labels).isdisjoint(b.labels), growth, self._size([*both])

    def _arranged(self, term: _Term, groups: Sequence[Sequence[Hashable]]) -> int:
        """The term with an axis for each group of labels. Labels that it lacks count as length 1."""
        groups = [[label for label in group if label in term.labels] for group in groups]
        place, order = term.place, tuple(itertools.chain(*groups))
        if order != term.labels:
            place = self._add("transpose", [place], tuple(map(term.labels.index, order)))
        shape = tuple(map(self._size, groups))
        return place if shape == self._shape(order) else self._add("reshape", [place], shape)

    def _product(self, a: _Term, b: _Term, needed: set[Hashable]) -> _Term:
        rows, columns = [x for x in a.labels if x not in b.labels], [x for x in b.labels if x not in a.labels]
        summed = [x for x in a.labels if x not in needed]
        if not summed or not (rows or columns):  # a stack of matrix products would have nothing to reuse
            labels = (*a.labels, *columns)
            factors = [self._arranged(term, [[label] for label in labels]) for term in (a, b)]
            return self._sum(_Term(self._add("multiply", factors), labels), needed)
        stack = [x for x in a.labels if x in b.labels and x in needed]
        leading = [[label] for label in stack]
        left, right = self._arranged(a, [*leading, rows, summed]), self._arranged(b, [*leading, summed, columns])
        place, labels = self._add("matmul", [left, right]), (*stack, *rows, *columns)
        if len(rows) != 1 or len(columns) != 1:
            place = self._add("reshape", [place], self._shape(labels))
        return _Term(place, labels)


def _needed(output: Labels, terms: list[_Term], *used: _Term) -> set[Hashable]:
    """The labels that cannot be summed over yet, when only the `used` terms are at hand."""
    return {*output, *(label for term in terms if term not in used for label in term.labels)}


def _lengths(inputs: tuple[Labels, ...], shapes: tuple[Shape, ...]) -> dict[Hashable, int]:
    lengths: dict[Hashable, int] = {}
    for labels, shape in zip(inputs, shapes):
        own: dict[Hashable, int] = {}
        for label, length in zip(labels, shape):
            known = own.get(label, lengths.get(label, 1))
            if length != known and (label in own or 1 not in (length, known)):
                name = f"subscript {label!r}" if isinstance(label, str) else "an axis under '...'"
                raise ValueError(
                    f"einsum: {name} has length {known} and also {length} in the shapes "
                    f"{', '.join(map(str, shapes))}; make them equal, or give the axes different subscripts"
                )
            own[label], lengths[label] = length, lengths.get(label, 1) if length == 1 else length
    return lengths


_plan = shape_cache(1024)(_Plan)


def contract(operands: Sequence[Tensor], inputs: tuple[Labels, ...], output: Labels) -> Tensor:
    """The product of the operands, whose axes have the labels `inputs`, summed over those not in `output`."""
    plan = _plan(inputs, output, tuple([tuple(map(as_length, x.shape)) for x in operands]))
    dtype = np.result_type(*[x.dtype for x in operands])
    values = [as_tensor(x, dtype) for x in operands]
    run: Any = view if plan.is_view else apply
    for op, places, settings in plan.steps:
        values.append(run(OPS[op], *[values[place] for place in places], *settings))
    return as_tensor(values[-1], dtype)  # `sum` widens small integers
