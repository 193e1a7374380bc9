"""What a trace has taken for granted about its unknown lengths."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd.jit.changing_sizes import LiveLength, Sizes
from tapegrad.autograd.jit.trace import Trace
from tapegrad.backends.arrays import namespace
from tapegrad.backends.compiler.ir import lengths
from tapegrad.backends.compiler.ir.lengths import Length, value_of

_TYPING = lengths.__name__.rpartition(".")[0]
_INTERPRETING = "tapegrad.autograd.capture."
_LONGEST = 1 << 56  # no array is longer


class Condition(NamedTuple):
    """Says whether a formula is 0, or whether it is less than 0. `line` is where the user's code asked."""

    formula: Length
    relation: str
    answer: bool
    line: str

    @property
    def is_equality(self) -> bool:
        return self.relation == "==" and self.answer

    @property
    def unknown(self) -> int | None:
        """The number of the unknown, if the formula is a multiple of just one, plus a number."""
        products = [factors for factors in self.formula.terms if factors]
        return products[0][0] if len(products) == len(products[0]) == 1 else None

    @property
    def rules_out_zero(self) -> bool:
        """Whether it holds for an unknown of 1, but not of 0."""
        at_zero, at_one = self.holds(np.array([self.formula.terms.get((), 0), sum(self.formula.terms.values())]))
        return bool(at_one and not at_zero)

    def holds(self, value: Any) -> Any:
        """Whether it does if the formula has this value, which may be an array."""
        truth = value == 0 if self.relation == "==" else value < 0
        return truth if self.answer else ~truth


class FreeSizes(Sizes):
    """Unlike those of `jit`, these may be 1, and there is no launcher to check the answers."""

    def __init__(self, trace: Trace, examples: Sequence[int], line: Callable[[], str]) -> None:
        super().__init__(trace, None)
        self._line = line
        self.conditions: dict[Any, Condition] = {}
        self.lengths = [self.new(example, 1) for example in examples]
        self.names = {number: f"length {number}" for number in range(len(examples))}

    def define(self, line: str) -> None:
        """The `quotients` say the same."""

    def ask(self, difference: Any, relation: str) -> bool:
        """Lengths are taken to be 1 or more. If the user's own code tests for 0, the file must check that."""
        answer, interpreter = super().ask(difference, relation), self.trace.interpreter
        is_users = interpreter and not interpreter.frame.is_library and _asker().startswith(_INTERPRETING)
        if is_users and isinstance(difference, Length) and Condition(difference, relation, answer, "").rules_out_zero:
            self.require(difference, relation, answer)
        return answer

    def require(self, difference: Length, relation: str, answer: bool) -> None:
        """The typed graph asks if two lengths are equal only to leave out a reshape or a broadcast. What it does if
        they are not is right for equal ones too, so that answer is no condition.
        """
        if abs(difference.terms.get((), 0)) > _LONGEST:  # as in a test that a length fits in an int64
            return
        if self.is_asking and (relation != "==" or answer or not _asker().startswith(_TYPING)):
            line = self._line()
            key = frozenset(difference.terms.items()), relation
            self.conditions.setdefault(key, Condition(difference, relation, answer, line))

    def note_need(self, size: LiveLength) -> None:
        before = set(self.needs)
        super().note_need(size)
        self.needs |= dict.fromkeys(self.needs.keys() - before, self._line())

    def hold_at(self, points: np.ndarray) -> np.ndarray:
        """For each row of values for the `lengths`, whether all the conditions hold."""
        values = list(points.T)

        def evaluated(x: Any) -> Any:
            terms = x.terms if isinstance(x, Length) else {(): value_of(x)}
            return sum(count * np.prod([values[i] for i in factors], 0, int) for factors, count in terms.items())

        for _, a, b in self.quotients.values():
            values.append(evaluated(a) // np.where(evaluated(b) == 0, 1, evaluated(b)))
        truths = [x.holds(evaluated(x.formula)) for x in self.conditions.values()]
        return np.all([np.ones(len(points), bool), *truths], 0)


def _asker() -> str:
    """The module whose code has asked a question of a length."""
    frame: Any = sys._getframe(1)
    while frame.f_globals.get("__name__") in (__name__, lengths.__name__, namespace.__name__):
        if frame.f_code in (lengths.same_shape.__code__, lengths.broadcast_shapes.__code__):
            break
        frame = frame.f_back
    return frame.f_globals.get("__name__", "")
