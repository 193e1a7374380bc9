"""Answers the two questions about an unfinished trace that only lowering can: what is constant, and how long it is."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from tapegrad.backends.compiler.ir.draft import Draft
from tapegrad.backends.compiler.ir.graph import BRANCH, LOOP, Equation, Graph, Operand, Variable, has_complex
from tapegrad.backends.compiler.ir.nodes import constant_value
from tapegrad.backends.compiler.lowering.primitive_rules import LOWERING_RULES
from tapegrad.backends.compiler.lowering.walker import Walker


class Preview(Draft):
    """A draft that lowers some of its equations ahead of time, each at most once, to nodes that it throws away.

    Most traces need none of that. `has_refused` says whether it was asked for values that it did not know.
    """

    def __init__(self) -> None:
        super().__init__()
        self.has_refused = False
        self._forget()

    def _forget(self) -> None:
        self._walker = Walker(LOWERING_RULES, folds_all=True)
        self._seen: list[Equation] = []
        self._sources: dict[Operand, Equation] = {}
        self._counted = 0
        self._relied_on: set[Variable] = set()

    def close(self, may_resume: bool = False) -> None:
        super().close(may_resume)
        self._forget()

    def known_value(self, x: Variable) -> np.ndarray | None:
        self._catch_up()
        self._lower([x])
        value = constant_value(self._walker.values[x])
        self.has_refused |= value is None
        return value

    def rely_on(self, x: Variable) -> None:
        """Notes that the trace has had the values of `x` in another way than from `known_value`."""
        self._relied_on.add(x)

    def was_known(self, x: Variable) -> bool:
        values = self._walker.values
        return x in self._relied_on or (x in values and constant_value(values[x]) is not None)

    def review_length(self) -> None:
        super().review_length()
        self.count_nodes()

    def count_nodes(self) -> int:
        """Lowers all that is new, at which the builder raises if there are too many."""
        fresh, self._counted = self.outermost[self._counted :], len(self.outermost)
        self._catch_up()
        for equation in fresh:
            self._lower(equation.results)
        return self._walker.builder.node_count

    def _catch_up(self) -> None:
        """Notes the equation that gives each new variable. The last ones seen may since have moved into a region."""
        seen, equations = self._seen, self.outermost
        while seen and (len(seen) > len(equations) or seen[-1] is not equations[len(seen) - 1]):
            seen.pop()
        for equation in equations[len(seen) :]:
            seen.append(equation)
            for x in equation.results:
                self._sources[x] = equation

    def _lower(self, wanted: Iterable[Operand]) -> None:
        """Lowers what these variables depend on, and nothing else.

        The result of a loop counts as an input, and so does that of complex arithmetic.
        """
        walker, values, pending = self._walker, self._walker.values, list(wanted)
        while pending:
            x = pending.pop()
            if x in values:
                continue
            equation = self._sources.get(x) or self.sources.get(x)
            if equation is None or equation.primitive in (LOOP, BRANCH) or has_complex(Graph((), [equation], ())):
                values[x] = walker.builder.input(*x.type)
            elif missing := [y for y in equation.uses() if y not in values and isinstance(y, Variable)]:
                pending += [x, *missing]
            else:
                walker.lower([equation])
