"""Lets a trace go on where Python needs a traced bool or int, and nothing else will do.

The trace takes a value for granted, and the program checks it before it changes anything. If it finds another, it stops
with a `Surprise`, and the call goes to a program that was traced for that one.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.jit.journal import Journal
from tapegrad.autograd.jit.script import Script
from tapegrad.backends.compiler.ir.symbols import Symbol


class Surprise(Exception):
    """`outcomes` has the true value for each guess, up to the first that was wrong."""

    def __init__(self, outcomes: tuple[Any, ...], line: str) -> None:
        self.outcomes, self.line = outcomes, line


class Misjudged(Exception):
    """The program has found that it should have been traced in another way, and has noted how among the lessons."""


class Probe(BaseException):
    """Ends a trace that cannot guess. Its program is run just to find the value out."""


class _Complaint:
    is_barrier = True  # what follows it was traced for one outcome, and might fail or never end with another

    def __init__(self, earlier: tuple[Any, ...], line: str) -> None:
        self._earlier, self._line = earlier, line

    def __call__(self, value: np.ndarray) -> None:
        raise Surprise((*self._earlier, value.item()), self._line)


class Guesses:
    """`taken` has the values so far. The guesses whose numbers are in `confirmed` have a program of their own."""

    def __init__(self, script: Script, journal: Journal, confirmed: set[int], line: Callable[[], str]) -> None:
        self._script, self._journal, self._confirmed, self._line = script, journal, confirmed, line
        self.taken: tuple[Any, ...] = ()
        self.is_probe = False

    def take(self, x: Symbol, likely: Any = None) -> Any:
        """The value of a bool or an int with one element."""
        xp, number, known = x.xp, len(self.taken), self._journal.outcomes
        x, complaint = xp.reshape(x, ()), _Complaint(self.taken, self._line())
        value = known[number] if number < len(known) else None if number in self._confirmed else likely
        if value is None:
            xp.fail_if(True, complaint, x)
            self.is_probe = True
            raise Probe
        xp.fail_if(x != value, complaint, x)
        self.taken += (value,)
        return x.dtype.type(value)

    def ask(self, function: Callable[..., Hashable], operands: Sequence[Symbol]) -> Any:
        """What a function gives for this call's values of the operands. It is taken to hold for later calls too."""
        taken, known, line = self.taken, self._journal.outcomes, self._line()

        def complain(*values: np.ndarray) -> None:
            raise Surprise((*taken, function(*values)), line)

        if len(taken) >= len(known):
            operands[0].xp.fail_if(True, complain, *operands)
            self.is_probe = True
            raise Probe
        self.taken += (known[len(taken)],)
        return self.taken[-1]

    @property
    def is_unsure(self) -> bool:
        """Whether this call may not really get as far as the trace has."""
        return len(self.taken) > len(self._journal.outcomes)

    def confirm(self) -> None:
        """Lets the launcher go on only if the guesses so far are known to hold.

        It comes before a step that cannot be undone.
        """
        if self.taken:
            self._confirmed.add(len(self.taken) - 1)
            outcomes = f"{self._script.constant(self._journal)}.outcomes[:{len(self.taken)}]"
            self._script.guard(f"{outcomes} == {self.taken}", "the outcome of a branch")
