"""Lengths that stay unknown while a kernel is traced, lowered and planned, so that one plan serves many shapes.

A `Length` acts as an int does. Its arithmetic builds a formula, such as `(h + 2) * w`. A question about it, such as
`h == 1`, is answered from the example that is being traced, and the answer is noted. The compiler would have done
just the same for any other lengths that give those answers, so its plan holds for all of them.

Code that insists on a real int, as `range` does, gets the example's. The plan then holds for that length alone.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from tapegrad.backends.arrays.dtypes import Shape

Terms = dict[tuple[int, ...], int]
"""A polynomial: the coefficient of each product of unknowns, which are listed by number, in order."""

_RELATIONS = {"==": operator.eq, "<": operator.lt}
_CACHES: list[Any] = []
F = TypeVar("F", bound=Callable[..., Any])


def shape_cache(size: int) -> Callable[[F], F]:
    """`lru_cache`, for a function whose arguments may hold unknown lengths."""

    def cached(function: F) -> Any:
        _CACHES.append(functools.lru_cache(size)(function))
        return _CACHES[-1]

    return cached


def forget_shapes() -> None:
    """Empties the caches of shapes.

    A cached result would keep a trace alive, and would spare the next program a question that it has to ask.
    """
    for cache in _CACHES:
        cache.cache_clear()


class Unknowns:
    """The `lengths` of one trace, and all that has been asked about them, as lines of Python.

    The unknowns are numbered, and `values` has what each is in the example.
    """

    def __init__(self, examples: Sequence[int] = ()) -> None:
        self.values: list[int] = []
        self.quotients: dict[str, tuple[Length, Any, Any]] = {}  # each unknown that is one, with its two operands
        self._least: list[int | None] = []
        self._is_open: dict[Any, bool] = {}  # for each question, whether it could have either answer
        self._lines: dict[str, None] = {}
        self.lengths = [self.new(example) for example in examples]

    def make(self, terms: Terms) -> Length:
        return Length(self, terms)

    def new(self, example: int, least: int | None = None) -> Length:
        """A further unknown, which may be known to be no less than some number."""
        self.values.append(example)
        self._least.append(least)
        return self.make({(len(self.values) - 1,): 1})

    def quotient(self, a: Any, b: Any) -> Length:
        """`a // b`, where that is no polynomial."""
        formula = f"({a!r}) // ({b!r})"
        if formula not in self.quotients:
            least = self._least_of(_terms(a)) if type(b) is int and b > 0 else None
            unknown = self.new(value_of(a) // value_of(b), None if least is None else least // b)
            self.quotients[formula] = unknown, a, b
            self.define(f"{unknown!r} = {formula}")
        return self.quotients[formula][0]

    def assume(self, examples: Sequence[int]) -> None:
        """Makes other values of the `lengths` the example."""
        for length, example in zip(self.lengths, examples):
            self.values[length.number] = example
        for unknown, a, b in self.quotients.values():
            self.values[unknown.number] = value_of(a) // (value_of(b) or 1)

    def ask(self, difference: Any, relation: str) -> bool:
        """Whether a number is equal to 0, or less than 0."""
        answer = _RELATIONS[relation](value_of(difference), 0)
        if isinstance(difference, Length):
            if (question := (frozenset(difference.terms.items()), relation)) not in self._is_open:
                least, minus_most = self._least_of(difference.terms), self._least_of((-difference).terms)
                is_above = least is not None and least >= (relation == "==")
                self._is_open[question] = not is_above and not (minus_most is not None and minus_most > 0)
            if self._is_open[question]:
                self.require(difference, relation, answer)
        return answer

    def define(self, line: str) -> None:
        self._lines[line] = None

    def require(self, difference: Length, relation: str, answer: bool) -> None:
        self._lines[f"if {'not ' * answer}{difference!r} {relation} 0: return None"] = None

    def _least_of(self, terms: Terms) -> int | None:
        """The least that a polynomial can be, if it is easy to see that it grows with each unknown."""
        above: Terms = {}  # the same polynomial, in how far each unknown is above its least
        for factors, count in terms.items():
            product: Terms = {(): count}
            for i in factors:
                if (least := self._least[i]) is None:
                    return None
                product = _product(product, {(i,): 1, (): least})
            for key, part in product.items():
                above[key] = above.get(key, 0) + part
        return above.get((), 0) if all(count >= 0 for key, count in above.items() if key) else None

    def evaluator(self, tree: Any) -> Callable[..., Any]:
        """A function of the lengths. It works out nested lists of numbers, or gives None if an answer would differ."""
        formulas: dict[str, str] = {}

        def source(x: Any) -> str:
            if isinstance(x, (list, tuple)):
                return f"({''.join(f'{source(item)}, ' for item in x)})"
            return formulas.setdefault(repr(x), f"v{len(formulas)}") if isinstance(x, Length) else str(int(x))

        result, scope = source(tree), dict[str, Any]()
        lines = [*self._lines, *(f"{name} = {formula}" for formula, name in formulas.items()), f"return {result}"]
        exec("\n    ".join([f"def evaluate({', '.join(map(repr, self.lengths))}):", *lines]), scope)
        return scope.pop("evaluate")


class Length:
    """An int whose formula is `terms`.

    Two that are equal only by chance differ as keys of a dict. So a dict of shapes may save work, but nothing may
    depend on finding them there.
    """

    def __init__(self, unknowns: Unknowns, terms: Terms) -> None:
        self.unknowns, self.terms = unknowns, terms
        self._hash = hash((id(unknowns), frozenset(terms.items())))

    @property
    def example(self) -> int:
        values, total = self.unknowns.values, 0
        for factors, count in self.terms.items():
            for i in factors:
                count *= values[i]
            total += count
        return total

    @property
    def number(self) -> int:
        """The number of the unknown, for a length whose formula is just one unknown."""
        return next(iter(self.terms))[0]

    def _made(self, terms: Terms) -> Any:
        terms = {factors: count for factors, count in terms.items() if count}
        return self.unknowns.make(terms) if any(terms) else terms.get((), 0)

    def _has_formula_with(self, other: Any) -> bool:
        return issubclass(type(other), (int, Length, np.integer))  # not a proxy that only says that it is an int

    def _as_int(self, operation: Callable[[Any, Any], Any], other: Any, is_second: bool = False) -> Any:
        """An operation for which there is no formula. With an array, that has its own."""
        if not isinstance(other, (int, float, np.number, Length, *(tuple, list) * (operation is operator.mul))):
            return NotImplemented
        return operation(other, operator.index(self)) if is_second else operation(operator.index(self), other)

    def __truediv__(self, other: Any) -> Any:
        return self._as_int(operator.truediv, other)

    def __rtruediv__(self, other: Any) -> Any:
        return self._as_int(operator.truediv, other, is_second=True)

    def __add__(self, other: Any) -> Any:
        if not self._has_formula_with(other):
            return self._as_int(operator.add, other)
        terms = dict(self.terms)
        for factors, count in _terms(other).items():
            terms[factors] = terms.get(factors, 0) + count
        return self._made(terms)

    def __mul__(self, other: Any) -> Any:
        if not self._has_formula_with(other):
            return self._as_int(operator.mul, other)
        return self._made(_product(self.terms, _terms(other)))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other if self._has_formula_with(other) else self._as_int(operator.sub, other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other if self._has_formula_with(other) else self._as_int(operator.sub, other, is_second=True)

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def _quotient(self, a: Any, b: Any) -> Any:
        if not b:
            raise ZeroDivisionError("a length is divided by 0")
        quotient, left = _divided(_terms(a), _terms(b))
        if not left or (not isinstance(b, Length) and not any(left)):
            return self._made(quotient | {(): quotient.get((), 0) + ((left and left[()] // b) or 0)})
        return self.unknowns.quotient(a if isinstance(a, Length) else int(a), b if isinstance(b, Length) else int(b))

    def __floordiv__(self, other: Any) -> Any:
        return self._quotient(self, other) if self._has_formula_with(other) else self._as_int(operator.floordiv, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return (
            self._quotient(other, self)
            if self._has_formula_with(other)
            else self._as_int(operator.floordiv, other, is_second=True)
        )

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other if self._has_formula_with(other) else self._as_int(operator.mod, other)

    def __rmod__(self, other: Any) -> Any:
        return (
            other - other // self * self
            if self._has_formula_with(other)
            else self._as_int(operator.mod, other, is_second=True)
        )

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, Length) and other.unknowns is not self.unknowns:
            return False
        return (
            self.unknowns.ask(self - other, "==") if self._has_formula_with(other) else self._as_int(operator.eq, other)
        )

    def __lt__(self, other: Any) -> Any:
        return (
            self.unknowns.ask(self - other, "<") if self._has_formula_with(other) else self._as_int(operator.lt, other)
        )

    def __gt__(self, other: Any) -> Any:
        return (
            self.unknowns.ask(other - self, "<") if self._has_formula_with(other) else self._as_int(operator.gt, other)
        )

    def __le__(self, other: Any) -> Any:
        return not self > other if self._has_formula_with(other) else self._as_int(operator.le, other)

    def __ge__(self, other: Any) -> Any:
        return not self < other if self._has_formula_with(other) else self._as_int(operator.ge, other)

    def __ne__(self, other: Any) -> Any:
        is_equal = self.__eq__(other)
        return is_equal if is_equal is NotImplemented else not is_equal

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        self.unknowns.ask(self - self.example, "==")
        return self.example

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        products = (
            "*".join([str(count)] * (count != 1 or not factors) + [f"n{i}" for i in factors])
            for factors, count in sorted(self.terms.items(), reverse=True)
        )
        return " + ".join(products)


def _terms(x: Any) -> Terms:
    return x.terms if isinstance(x, Length) else {(): int(x)} if x else {}


def value_of(x: Any) -> int:
    """A number as it is in the example. This asks no question, so nothing that is compiled may depend on it."""
    return x.example if isinstance(x, Length) else int(x)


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
    return any(isinstance(x, Length) for x in numbers if type(x) is not int)


def surely_divides(divisor: int, number: int) -> bool:
    """Whether it does so whatever the lengths are."""
    if type(divisor) is int and type(number) is int:
        return not number % divisor
    return not _divided(_terms(number), _terms(divisor))[1]


def as_length(x: Any) -> Any:
    """`int(x)`, which leaves an unknown length as it is."""
    return x if isinstance(x, Length) else int(x)


def as_whole(x: Any) -> Any:
    """`operator.index(x)`, which leaves an unknown length as it is."""
    return x if isinstance(x, Length) else operator.index(x)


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


def surely_equal(a: Any, b: Any) -> bool:
    """Whether two numbers, or two tuples of them, are equal whatever the lengths are. It is for shortcuts."""
    return hash(a) == hash(b) and a == b


def same_shape(a: Shape, b: Shape) -> bool:
    """`a == b`. It asks no question if the lengths that are known settle it."""
    if len(a) != len(b) or any(x != y for x, y in zip(a, b) if type(x) is int and type(y) is int):
        return False
    return a == b
