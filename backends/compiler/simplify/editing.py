"""What the passes share: a loop taken apart, and a walk that replaces equations.

Both expect a graph from `inline_composites`, in which each region belongs to one equation. A pass can therefore move
an equation, or give a variable its value in a new place, without renaming anything.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tapegrad.backends.arrays.dtypes import DType
from tapegrad.backends.compiler.ir.graph import LOOP, Constant, Count, Equation, Graph, Looping, Operand, Type, Variable
from tapegrad.backends.compiler.ir.inference import infer


def region(
    inputs: Sequence[Variable],
    equations: Sequence[Equation],
    results: Sequence[Operand],
    replaces: Sequence[int | None] = (),
) -> Graph:
    """A graph that captures whatever it reads and does not define."""
    own = {*inputs, *[x for equation in equations for x in equation.results]}
    reads = dict.fromkeys([*[x for equation in equations for x in equation.uses()], *results])
    return Graph(inputs, equations, results, [x for x in reads if isinstance(x, Variable) and x not in own], replaces)


def alias(x: Variable, value: Operand) -> Equation:
    """An equation that only gives `value` another name. `rewrite` removes these."""
    return Equation("asarray", (value,), (x,))


def zero(dtype: DType) -> Constant:
    return Constant(Type((), dtype), np.zeros((), dtype).tobytes())


def emit(equations: list[Equation], primitive: str, inputs: Sequence[Operand], *settings: Any) -> Variable:
    """Appends an equation that has one result, and gives that."""
    (type,) = infer(primitive, tuple([x.type for x in inputs]), settings)
    equations.append(Equation(primitive, tuple(inputs), (Variable(type),), settings))
    return equations[-1].results[0]


def is_view(equation: Equation) -> bool:
    """Whether it only picks or rearranges the elements of its one input."""
    return equation.primitive in ("transpose", "reshape", "broadcast_to", "getitem") and len(equation.inputs) == 1


class Carry(NamedTuple):
    """`first` and `last` are outside the loop. A pass takes `current` and gives `next`."""

    first: Operand
    current: Variable
    next: Operand
    last: Variable


class Rows(NamedTuple):
    """An `array` outside a loop, and its `row` inside. The loop either scans the array or stacks it."""

    array: Any
    row: Any


@dataclass
class Loop:
    """The parts of a loop's equation, in lists that a pass may change before it puts them together again."""

    looping: Looping
    given_count: tuple[Operand, ...]  # which is empty unless the count is `Count.GIVEN`
    position: Variable
    carries: list[Carry]
    scans: list[Rows]
    stacks: list[Rows]
    body: list[Equation]

    @staticmethod
    def of(equation: Equation) -> Loop:
        _, inputs, results, (looping,), (body,) = equation
        start, count, (position, *taken) = looping.first_carry, looping.carries, body.inputs
        carries = list(map(Carry, inputs[start:], taken[:count], body.results, results))
        scans = list(map(Rows, inputs[start + count :], taken[count:]))
        stacks = list(map(Rows, results[count:], body.results[count:]))
        return Loop(looping, inputs[:start], position, carries, scans, stacks, list(body.equations))

    @property
    def fixed_count(self) -> int | None:
        return self.looping.count if isinstance(self.looping.count, int) else None

    @property
    def flag(self) -> Carry | None:
        """The carry that says whether to go on."""
        return self.carries[0] if self.looping.count is Count.WHILE else None

    def equation(self) -> Equation:
        carries, scans, stacks = self.carries, self.scans, self.stacks
        taken = [self.position, *[x.current for x in carries], *[x.row for x in scans]]
        body = region(taken, self.body, [*[x.next for x in carries], *[x.row for x in stacks]])
        inputs = (*self.given_count, *[x.first for x in carries], *[x.array for x in scans])
        results = (*[x.last for x in carries], *[x.array for x in stacks])
        return Equation(LOOP, inputs, results, (self.looping._replace(carries=len(carries)),), (body,))


Sources = dict[Operand, Equation]
"""The equation that gives each variable which has been met so far."""

Rule = Callable[[Equation, Sources], Sequence[Equation] | None]
"""Takes a loop or a branch. It gives equations that define the same results, or None if it has nothing to change."""


def rewrite(graph: Graph, rule: Rule) -> Graph:
    """Applies the rule to each loop and branch, from the inside out, and again to what it gives.

    On the way it removes aliases, and any equation that repeats an earlier one whose results are in scope.
    """
    same: dict[Operand, Operand] = {}
    sources: Sources = {}

    def read(x: Operand) -> Operand:
        while x in same:
            x = same[x]
        return x

    def walk(graph: Graph, earlier: dict[Any, Equation]) -> Graph:
        done, pending, own_keys = [], list(reversed(graph.equations)), []
        while pending:
            primitive, inputs, results, settings, regions = pending.pop()
            inputs, regions = tuple(map(read, inputs)), tuple([walk(x, earlier) for x in regions])
            equation, key = Equation(primitive, inputs, results, settings, regions), (primitive, inputs, settings)
            if primitive == "asarray":
                same[results[0]] = inputs[0]
            elif key in earlier and not regions:
                same.update(zip(results, earlier[key].results))
            elif regions and (better := rule(equation, sources)) is not None:
                pending += reversed(better)
            else:
                done.append(equation)
                sources.update(dict.fromkeys(results, equation))
                if not regions and primitive != "later":  # whose purpose is to have the work done again
                    earlier[key] = equation
                    own_keys.append(key)
        for key in own_keys:
            del earlier[key]
        return region(graph.inputs, done, list(map(read, graph.results)), graph.replaces)

    return walk(graph, {})
