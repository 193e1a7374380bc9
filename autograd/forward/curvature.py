"""The forward Laplacian: a sweep that carries each entry's Jacobian and its Laplacian.

The Jacobian is a batch of tangents, one for each direction. By the chain rule, the Laplacian of y = f(x) is

    f'(x) · Laplacian(x) + the sum over the directions of f''(x)(tangent, tangent).

The first term is the op's tangent for one more direction. The second is its *bend*. Only that sum is carried on, so the
Hessian is never built.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tapegrad.autograd.core.context import RECORDING
from tapegrad.autograd.core.entry import Entry, next_number
from tapegrad.autograd.core.op import OUT, Kind, Op
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.forward.pushing import (
    ELEMENTWISE,
    PRODUCT,
    TRANSPOSED,
    fitted,
    namespaces,
    product,
    pushed,
    pushed_to_several,
    slope_rules,
    way_for,
)
from tapegrad.autograd.forward.sweep import Sweep
from tapegrad.autograd.forward.transposing import Tangent, arrays_in, masked, split
from tapegrad.autograd.recording.batching import SPREAD
from tapegrad.autograd.recording.higher_order import TensorNamespace
from tapegrad.autograd.recording.masks import add_totals
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.autograd.recording.usage import CHOICES
from tapegrad.backends.arrays.batches import Level, batched, levels_in
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.switch import namespace_of


def _total(xp: Namespace, x: Array, level: Level) -> Array:
    return xp.astype(xp.sum(batched(xp).join(x, level), (0,), False), x.dtype)


def _to_each(xp: Namespace, g: Array, out: Array, x: Array, level: Level) -> Array:
    return xp.run(SPREAD, g, tuple(sorted({level, *levels_in(arrays_in([g]))})))


_OVER_DIRECTIONS = Op("sum over directions", _total, [_to_each], kind=Kind.VIEW)
"""Unlike `sum`, it lets a gradient's mask through. So what a `where` leaves out of a Laplacian makes no NaN."""


class Derivatives(NamedTuple):
    jacobian: Tangent
    laplacian: Tangent


class CurvatureSweep(Sweep):
    """A sweep that also carries Laplacians. It has one level of `vmap`, whose examples are the directions."""

    width = 2

    def parts(self, carried: Derivatives) -> list[Tangent]:
        return list(carried)

    def whole(self, parts: Iterator[Tangent]) -> Derivatives | None:
        return _derivatives(next(parts), next(parts))

    def step(self, entry: Entry, given: list[Any]) -> Derivatives | None:
        jacobians, laplacians = _unzipped(given)
        way, bend = way_for(entry, jacobians), None
        if way is TRANSPOSED:
            ((jacobian, bend),) = self._by_two_sweeps(entry, jacobians, {0: entry}).values()
        else:
            if way is ELEMENTWISE:
                bend = self._elementwise_bend(entry, jacobians)
            elif way is PRODUCT and jacobians[0] is not None and jacobians[1] is not None:
                xp = namespaces(entry, jacobians)[0]
                bend = 2 * self._summed(product(xp, entry, *(split(x)[0] for x in jacobians[:2])))
            jacobian = pushed(entry, jacobians)
        return _derivatives(jacobian, _added(pushed(entry, laplacians) if _has_any(laplacians) else None, bend))

    def step_to_several(self, entry: Entry, given: list[Any], results: Mapping[int, Entry]) -> dict[int, Any]:
        jacobians, laplacians = _unzipped(given)
        found = self._by_two_sweeps(entry, jacobians, results)
        terms = pushed_to_several(entry, laplacians, results) if _has_any(laplacians) else {}
        return {i: _derivatives(jacobian, _added(terms.get(i), bend)) for i, (jacobian, bend) in found.items()}

    def _by_two_sweeps(
        self, entry: Entry, jacobians: list[Tangent], results: Mapping[int, Entry]
    ) -> dict[int, tuple[Tangent, Tangent]]:
        """Each result's Jacobian and bend, for any op. It records the op's tangents, and sweeps along those."""
        op: Any = entry.op
        recording, plain = Sweep(True), Sweep(self.records)
        directions = list(map(recording.adapted, jacobians))
        known: dict[Any, Tangent] = {split(x)[0]._entry: None for x in directions if x is not None}
        with Setting(RECORDING, True):
            firsts = pushed_to_several(entry, directions, results) if op.results else {0: pushed(entry, directions)}
        firsts = {place: x for place in results if (x := firsts.get(place)) is not None}
        known |= {parent: x for parent, x in zip(entry.parents, jacobians) if x is not None}
        known |= {} if op.results else {entry: plain.adapted(firsts.get(0))}
        seconds = plain.run([split(x)[0]._live()._entry for x in firsts.values()], known, entry.number)
        found = {place: (plain.adapted(x), self._summed(y)) for (place, x), y in zip(firsts.items(), seconds)}
        return {place: found.get(place, (None, None)) for place in results}

    def _elementwise_bend(self, entry: Entry, jacobians: list[Tangent]) -> Tangent:
        """A second derivative is the same for all directions, so the products of the tangents are summed first."""
        op: Any = entry.op
        places: dict[Any, list[int]] = {}
        for i, x in enumerate(jacobians):
            if x is not None and op.reads[i] and op.name not in CHOICES:
                places.setdefault(entry.parents[i], []).append(i)
        terms = []
        for first, second in itertools.combinations_with_replacement(places.values(), 2):
            if not {OUT, *second}.isdisjoint(x for i in first for x in op.reads[i]):
                (a, a_mask), (b, b_mask) = split(jacobians[first[0]]), split(jacobians[second[0]])
                mask = b_mask if a_mask is None else a_mask if b_mask is None else a_mask & b_mask
                weight = self._summed(masked(a * b, mask))
                terms.append(self._second_derivative(entry, first, second, weight))
        return functools.reduce(_added, terms, None)

    def _second_derivative(self, entry: Entry, first: list[int], second: list[int], weight: Tangent) -> Tangent:
        """By the operands at the `first` and `second` places, times a weight. A mixed one counts twice."""
        op: Any = entry.op
        (xp, plain), (value, mask) = namespaces(entry, [weight]), split(weight)
        if op.name == "multiply":
            return masked(fitted(xp, 2 * value, entry), mask)
        value, since = fitted(xp, value if first is second else 2 * value, entry), next_number()
        with Setting(RECORDING, True):
            recording = TensorNamespace.over(plain)
            out, args = recording.recall(entry)
            rules: Any = slope_rules(entry)
            shares = [rules[i](recording, value if self.records else wrap(value), out, *args) for i in first]
            slope = functools.reduce(Tensor.__add__, shares)
        operand: Any = entry.parents[second[0]]
        ones = xp.broadcast_to(xp.full((), 1, operand.dtype), operand.shape)
        known = {operand: ones}
        if any(OUT in op.reads[i] for i in first):
            known[entry] = pushed(entry, [ones if i in second else None for i in op.places])
        term = split(*Sweep(self.records).run([slope._live()._entry], known, since))[0]
        if term is None:
            return None
        return masked(fitted(xp, term if mask is None else xp.where(mask, term, 0), entry), mask)

    def _summed(self, tangent: Tangent) -> Tangent:
        """The sum over the directions."""
        (level,), (value, mask) = self.levels, split(tangent)
        if value is None:
            return None
        xp = batched(namespace_of(value._data if self.records else value))
        total = (TensorNamespace.over(xp) if self.records else xp).run(_OVER_DIRECTIONS, value, level)
        return masked(total, _total(xp, mask, level) if level in levels_in([mask]) else mask)


def _derivatives(jacobian: Tangent, laplacian: Tangent) -> Derivatives | None:
    return None if jacobian is None else Derivatives(jacobian, laplacian)


def _unzipped(given: list[Any]) -> tuple[list[Tangent], list[Tangent]]:
    """The Jacobians and the Laplacians of the operands, as two lists. It empties `given`, as `pushed` may."""
    jacobians, laplacians = [x and x.jacobian for x in given], [x and x.laplacian for x in given]
    given.clear()
    return jacobians, laplacians


def _has_any(tangents: list[Tangent]) -> bool:
    return any(x is not None for x in tangents)


def _added(a: Tangent, b: Tangent) -> Tangent:
    return a if b is None else add_totals(a, b)
