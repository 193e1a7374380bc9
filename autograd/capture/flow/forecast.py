"""Refuses an unrolled loop that is bound to pass the limit on a program's length, without tracing that far."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tapegrad.backends.compiler.ir import limits

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

_LEAST_PASSES = 4  # in a sample, which also has at least this part of the limit in primitives:
_SAMPLE = 1 / 256
_MARGIN = 1.25  # since later passes may repeat some work, which then makes no nodes


class Forecast:
    """Watches a loop of a known number of passes. They must be alike: as long as each other, and with no test."""

    def __init__(self, interpreter: Interpreter, passes: int) -> None:
        self._interpreter, self._draft, self._left = interpreter, interpreter.trace.draft, passes
        self._size, self._tests = self._draft.size, interpreter.tests
        self._growth = self._alike = 0  # of the last pass, and how many have had the same
        self._nodes: int | None = None  # at the start of the sample

    def note_pass(self) -> None:
        size, tests = self._draft.size, self._interpreter.tests
        growth, has_tested = size - self._size, tests != self._tests
        self._size, self._tests, self._left = size, tests, self._left - 1
        if has_tested or growth != self._growth:
            self._growth, self._alike, self._nodes = growth, 0, None
            return
        self._alike += 1
        if self._alike < _LEAST_PASSES or self._alike * growth < _SAMPLE * limits.MOST_NODES:
            return
        final_size = size + growth * self._left
        if final_size > limits.MOST_PRIMITIVES_PER_NODE * limits.MOST_NODES:
            raise limits.too_long()
        if final_size > limits.MOST_NODES:
            before, self._nodes = self._nodes, self._draft.count_nodes()
            to_come = 0 if before is None else (self._nodes - before) * self._left / self._alike
            if self._nodes + to_come > _MARGIN * limits.MOST_NODES:
                raise limits.too_long()
        self._alike = 0
