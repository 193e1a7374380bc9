"""Numbers that carry their derivatives, for code whose loops run until a series has converged."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable, Sequence

from tapegrad.backends.compiler.cpu.llvm_text import Value

Powers = tuple[int, ...]


class Jet:
    """A Taylor polynomial in several variables, cut off above the given `orders`. Terms that are 0 are left out."""

    def __init__(self, orders: Powers, terms: dict[Powers, Value]) -> None:
        self.orders, self.terms = orders, terms
        self.origin = (0,) * len(orders)

    @staticmethod
    def variables(orders: Powers, values: Sequence[Value]) -> list[Jet]:
        """A jet for each variable, at these values."""
        jets = [Jet(orders, {(0,) * len(orders): x}) for x in values]
        for place, (jet, x) in enumerate(zip(jets, values)):
            if orders[place]:
                jet.terms[tuple([int(i == place) for i in range(len(orders))])] = x.function.match(x, 1)[1]
        return jets

    @property
    def value(self) -> Value:
        return self.terms[self.origin]

    def derivative(self) -> Value:
        """The one of the highest orders."""
        return self.coefficients()[-1] * math.prod(map(math.factorial, self.orders))

    def coefficients(self) -> list[Value]:
        """All of them, with the zeros."""
        zero = self.value.function.match(self.value, 0)[1]
        return [self.terms.get(powers, zero) for powers in self._all_powers()]

    def with_coefficients(self, coefficients: Iterable[Value]) -> Jet:
        return Jet(self.orders, dict(zip(self._all_powers(), coefficients)))

    def _all_powers(self) -> list[Powers]:
        """Each comes after all that divide it."""
        return list(itertools.product(*[range(order + 1) for order in self.orders]))

    def where(self, condition: Value, other: Jet) -> Jet:
        """This jet in the lanes where the condition holds, and the other elsewhere."""
        powers = sorted({*self.terms, *other.terms})
        return Jet(self.orders, {x: condition.select(self.terms.get(x, 0), other.terms.get(x, 0)) for x in powers})

    def __add__(self, other: Jet | Value | float) -> Jet:
        if not isinstance(other, Jet):
            return Jet(self.orders, self.terms | {self.origin: self.value + other})
        return self._gathered([*self.terms.items(), *other.terms.items()])

    def __neg__(self) -> Jet:
        return Jet(self.orders, {powers: -x for powers, x in self.terms.items()})

    def __sub__(self, other: Jet | Value | float) -> Jet:
        return self + -other

    def __mul__(self, other: Jet | Value | float) -> Jet:
        if not isinstance(other, Jet):
            return Jet(self.orders, {powers: x * other for powers, x in self.terms.items()})
        pairs = [(tuple(map(operator.add, p, q)), x, y) for p, x in self.terms.items() for q, y in other.terms.items()]
        return self._gathered((powers, x * y) for powers, x, y in pairs if all(map(operator.le, powers, self.orders)))

    def _gathered(self, terms: Iterable[tuple[Powers, Value]]) -> Jet:
        totals: dict[Powers, Value] = {}
        for powers, x in terms:
            totals[powers] = totals[powers] + x if powers in totals else x
        return Jet(self.orders, totals)

    def inverse(self) -> Jet:
        """Each term is the one that makes the same term of `self * inverse` vanish."""
        first = 1 / self.value
        found = {self.origin: first}
        for powers in self._all_powers()[1:]:
            rests = [(x, tuple(map(operator.sub, powers, own))) for own, x in self.terms.items() if own != self.origin]
            if products := [x * found[rest] for x, rest in rests if rest in found]:
                found[powers] = -first * sum(products[1:], products[0])
        return Jet(self.orders, found)
