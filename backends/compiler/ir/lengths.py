"""Lengths that stay unknown while a kernel is traced, lowered and planned, so that one plan serves many shapes.

A `Length` acts as an int does. Its arithmetic builds a formula, such as `(h + 2) * w`. A question about it, such as
`h == 1`, is answered from the example that is being traced, and the answer is noted. The compiler would have done
just the same for any other lengths that give those answers, so its plan holds for all of them.

Code that insists on a real int, as `range` does, gets the example's. The plan then holds for that length alone.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import Shape

Terms = dict[tuple[int, ...], int]
"""A polynomial: the coefficient of each product of unknowns, which are listed by number, in order."""

_RELATIONS = {"==": operator.eq, "<": operator.lt}


class Unknowns:
    """The `lengths` of one trace, and all that has been asked about them, as lines of Python."""

    def __init__(self, examples: Sequence[int]) -> None:
        self._names: dict[str, Length] = {}
        self._lines: dict[str, None] = {}
        self._count = len(examples)
        self.lengths = [Length(self, {(i,): 1}, example) for i, example in enumerate(examples)]

    def named(self, formula: str, example: int) -> Length:
        """A further unknown, for a formula that is no polynomial."""
        if formula not in self._names:
            number = self._count + len(self._names)
            self._names[formula] = Length(self, {(number,): 1}, example)
            self._lines[f"n{number} = {formula}"] = None
        return self._names[formula]

    def ask(self, difference: Any, relation: str) -> bool:
        """Whether a number is equal to 0, or less than 0."""
        if type(difference) is not Length:
            return _RELATIONS[relation](difference, 0)
        answer = _RELATIONS[relation](difference.example, 0)
        self._lines[f"if {'not ' * answer}{difference} {relation} 0: return None"] = None
        return answer

    def evaluator(self, tree: Any) -> Callable[..., Any]:
        """A function of the lengths. It works out nested lists of numbers, or gives None if an answer would differ."""
        formulas: dict[str, str] = {}

        def source(x: Any) -> str:
            if isinstance(x, (list, tuple)):
                return f"({''.join(f'{source(item)}, ' for item in x)})"
            return formulas.setdefault(repr(x), f"v{len(formulas)}") if type(x) is Length else str(int(x))

        result, scope = source(tree), dict[str, Any]()
        lines = [*self._lines, *(f"{name} = {formula}" for formula, name in formulas.items()), f"return {result}"]
        exec("\n    ".join([f"def evaluate({', '.join(map(repr, self.lengths))}):", *lines]), scope)
        return scope.pop("evaluate")


class Length:
    """An int whose formula is `terms`.

    Two that are equal only by chance differ as keys of a dict. So a dict of shapes may save work, but nothing may
    depend on finding them there.
    """

    __slots__ = ("example", "terms", "unknowns")

    def __init__(self, unknowns: Unknowns, terms: Terms, example: int) -> None:
        self.unknowns, self.terms, self.example = unknowns, terms, example

    def _made(self, terms: Terms, example: int) -> Any:
        terms = {factors: count for factors, count in terms.items() if count}
        return Length(self.unknowns, terms, example) if any(terms) else example

    def _as_int(self, operation: Callable[[Any, Any], Any], other: Any) -> Any:
        """An operation for which there is no formula. With an array, that has its own."""
        kinds = (int, float, np.number, Length, *(tuple, list) * (operation is operator.mul))
        return operation(int(self), other) if isinstance(other, kinds) else NotImplemented

    def __truediv__(self, other: Any) -> Any:
        return self._as_int(operator.truediv, other)

    def __rtruediv__(self, other: Any) -> Any:
        return self._as_int(lambda a, b: b / a, other)

    def __add__(self, other: Any) -> Any:
        if not _is_whole(other):
            return self._as_int(operator.add, other)
        terms = dict(self.terms)
        for factors, count in _terms(other).items():
            terms[factors] = terms.get(factors, 0) + count
        return self._made(terms, self.example + _example(other))

    def __mul__(self, other: Any) -> Any:
        if not _is_whole(other):
            return self._as_int(operator.mul, other)
        return self._made(_product(self.terms, _terms(other)), self.example * _example(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other if _is_whole(other) else self._as_int(operator.sub, other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other if _is_whole(other) else self._as_int(lambda a, b: b - a, other)

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def _quotient(self, a: Any, b: Any) -> Any:
        if not b:
            raise ZeroDivisionError("a length is divided by 0")
        example, (quotient, left) = _example(a) // _example(b), _divided(_terms(a), _terms(b))
        if not left or (type(b) is not Length and not any(left)):
            return self._made(quotient | {(): quotient.get((), 0) + ((left and left[()] // b) or 0)}, example)
        return self.unknowns.named(f"({a}) // ({b})", example)

    def __floordiv__(self, other: Any) -> Any:
        return self._quotient(self, other) if _is_whole(other) else self._as_int(operator.floordiv, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return self._quotient(other, self) if _is_whole(other) else self._as_int(lambda a, b: b // a, other)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other if _is_whole(other) else self._as_int(operator.mod, other)

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self if _is_whole(other) else self._as_int(lambda a, b: b % a, other)

    def __eq__(self, other: Any) -> Any:
        if type(other) is Length and other.unknowns is not self.unknowns:
            return False
        return self.unknowns.ask(self - other, "==") if _is_whole(other) else self._as_int(operator.eq, other)

    def __lt__(self, other: Any) -> Any:
        return self.unknowns.ask(self - other, "<") if _is_whole(other) else self._as_int(operator.lt, other)

    def __gt__(self, other: Any) -> Any:
        return self.unknowns.ask(other - self, "<") if _is_whole(other) else self._as_int(operator.gt, other)

    def __le__(self, other: Any) -> Any:
        return not self > other if _is_whole(other) else self._as_int(operator.le, other)

    def __ge__(self, other: Any) -> Any:
        return not self < other if _is_whole(other) else self._as_int(operator.ge, other)

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        self.unknowns.ask(self - self.example, "==")
        return self.example

    def __hash__(self) -> int:
        return hash((id(self.unknowns), frozenset(self.terms.items())))

    def __repr__(self) -> str:
        products = (
            "*".join([str(count)] * (count != 1 or not factors) + [f"n{i}" for i in factors])
            for factors, count in sorted(self.terms.items(), reverse=True)
        )
        return " + ".join(products)


def _is_whole(x: Any) -> bool:
    return isinstance(x, (int, Length, np.integer))


def _terms(x: Any) -> Terms:
    return x.terms if type(x) is Length else {(): int(x)} if x else {}


def _example(x: Any) -> int:
    return x.example if type(x) is Length else int(x)


def _product(a: Terms, b: Terms) -> Terms:
    terms: Terms = {}
    for left, first in a.items():
        for right, second in b.items():
            factors = tuple(sorted(left + right))
            terms[factors] = terms.get(factors, 0) + first * second
    return terms


def _divided(a: Terms, b: Terms) -> tuple[Terms, Terms]:
    """Long division, highest powers first. It gives the quotient so far and what is left, where it cannot go on."""

    def highest(terms: Terms) -> tuple[int, ...]:
        return max(terms, key=lambda factors: (len(factors), factors[::-1]))

    quotient, left, divisor = {}, dict(a), highest(b)
    while left:
        top = highest(left)
        if left[top] % b[divisor] or any(top.count(i) < divisor.count(i) for i in divisor):
            break
        factors = tuple([i for place, i in enumerate(top) if top[:place].count(i) >= divisor.count(i)])
        quotient[factors] = left[top] // b[divisor]
        for key, count in _product({factors: quotient[factors]}, b).items():
            left[key] = left.get(key, 0) - count
        left = {key: count for key, count in left.items() if count}
    return quotient, left


def has_unknown(*numbers: Any) -> bool:
    return Length in map(type, numbers)


def surely_divides(divisor: int, number: int) -> bool:
    """Whether it does so whatever the lengths are."""
    if type(divisor) is int and type(number) is int:
        return not number % divisor
    return not _divided(_terms(number), _terms(divisor))[1]


def as_length(x: Any) -> Any:
    """`int(x)`, which leaves an unknown length as it is."""
    return x if type(x) is Length else int(x)


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's function, for lengths that may be unknown."""
    if not any(has_unknown(*shape) for shape in shapes):
        return np.broadcast_shapes(*shapes)
    ndim, joint = max(map(len, shapes)), []
    for lengths in zip(*[(1,) * (ndim - len(shape)) + shape for shape in shapes]):
        long = [length for length in lengths if length != 1]
        if any(length != long[0] for length in long):
            raise ValueError(f"shapes {shapes} do not broadcast")
        joint.append(long[0] if long else 1)
    return tuple(joint)
