"""Removes what no result and no check depends on: equations, carries, scanned arrays, stacks and results of branches.

A carry may feed itself round and round, so it is not enough to ask whether something reads a variable. This pass
notes what each variable needs, and follows those needs back from the program's results.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tapegrad.backends.compiler.ir.graph import BRANCH, LOOP, Equation, Graph, Operand
from tapegrad.backends.compiler.simplify.editing import Loop, emit, region, zero

Item = Operand | Graph
"""Something that may be needed. A loop or a branch goes by its first region."""

_UNCHECKED_INPUTS = {"check_range": 0, "fail_if": 0, "getitem": 1, "setitem": 2, "add_at": 2}
"""For each primitive that can fail, how many inputs come before those whose values it checks."""


def checked_inputs(equation: Equation) -> Sequence[Operand]:
    """The inputs at whose values eager code may raise an error, which compiled code must then raise too."""
    return equation.inputs[_UNCHECKED_INPUTS.get(equation.primitive, len(equation.inputs)) :]


def remove_dead_code(graph: Graph) -> Graph:
    pruner = _Pruner(graph)
    return region(graph.inputs, pruner.prune(graph.equations), graph.results, graph.replaces)


class _Pruner:
    def __init__(self, graph: Graph) -> None:
        self._needs: defaultdict[Item, list[Item]] = defaultdict(list)
        self._checks: set[Operand] = set()  # the result of each equation that must make its check
        self._live: set[Item] = set()
        pending = [*graph.results, *self._note(graph, keeps_checks=True)]
        while pending:
            if (x := pending.pop()) not in self._live:
                self._live.add(x)
                pending += self._needs[x]

    def _note(self, graph: Graph, keeps_checks: bool) -> list[Item]:
        """Notes what each variable of a region needs, and returns what its checks need."""
        for_checks: list[Item] = []
        for equation in graph.equations:
            if equation.regions:
                (self._note_loop if equation.primitive == LOOP else self._note_branch)(equation)
                repeats = equation.primitive == LOOP and equation.settings[0].repeats
                if inner := [x for side in equation.regions for x in self._note(side, keeps_checks and not repeats)]:
                    for_checks += [equation.regions[0], *inner]
                continue
            for x in equation.results:
                self._needs[x] += equation.inputs
            if keeps_checks and (checked := checked_inputs(equation)):
                self._checks.update(equation.results)
                for_checks += checked
        return for_checks

    def _note_loop(self, equation: Equation) -> None:
        loop, needs, (itself,) = Loop.of(equation), self._needs, equation.regions
        needs[itself] += [loop.flag.current] if loop.flag else loop.given_count
        for carry in loop.carries:
            needs[carry.last] += [itself, carry.current]
            needs[carry.current] += [carry.first, carry.next]
        for array, row in loop.scans:
            needs[row].append(array)
        for array, row in loop.stacks:
            needs[array] += [itself, row]

    def _note_branch(self, equation: Equation) -> None:
        itself = equation.regions[0]
        self._needs[itself] += equation.inputs
        for x, *sides in zip(equation.results, *[side.results for side in equation.regions]):
            self._needs[x] += [itself, *sides]

    def prune(self, equations: Sequence[Equation]) -> list[Equation]:
        kept: list[Equation] = []
        for equation in equations:
            if equation.regions:
                if equation.regions[0] in self._live:
                    kept.append((self._prune_loop if equation.primitive == LOOP else self._prune_branch)(equation))
            elif not self._live.isdisjoint(equation.results):
                kept.append(equation)
            elif not self._checks.isdisjoint(equation.results):
                # Only the index matters, so zeros stand in for the arrays, which then need not be computed.
                checked = checked_inputs(equation)
                types = [x.type for x in equation.inputs[: -len(checked)]]
                blanks = [emit(kept, "broadcast_to", [zero(dtype)], shape) for shape, dtype in types]
                kept.append(equation._replace(inputs=(*blanks, *checked)))
        return kept

    def _prune_loop(self, equation: Equation) -> Equation:
        loop, live = Loop.of(equation), self._live
        loop.carries = [x for x in loop.carries if x.current in live]
        loop.scans = [x for x in loop.scans if x.row in live]
        loop.stacks = [x for x in loop.stacks if x.array in live]
        loop.body = self.prune(loop.body)
        return loop.equation()

    def _prune_branch(self, equation: Equation) -> Equation:
        places = [i for i, x in enumerate(equation.results) if x in self._live]
        sides = [region((), self.prune(x.equations), [x.results[i] for i in places]) for x in equation.regions]
        return Equation(BRANCH, equation.inputs, [equation.results[i] for i in places], (), tuple(sides))
