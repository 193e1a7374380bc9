"""Comprehensions and generator expressions. One that is gone through at once can be a kept loop, as a `for` can."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from tapegrad.autograd.capture.flow.branching import finish, run_if
from tapegrad.autograd.capture.flow.looping import run_for
from tapegrad.autograd.capture.language import lists, operations
from tapegrad.autograd.capture.language.frames import EXITS, RETURN
from tapegrad.autograd.capture.tracebacks import note_line

if TYPE_CHECKING:
    from tapegrad.autograd.capture.language.evaluation import Expressions


class Comprehension:
    """One comprehension. It has a scope of its own, but its first iterable is evaluated in the scope `around` it."""

    def __init__(self, around: Expressions, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp) -> None:
        self._interpreter, self._clauses = around.interpreter, node.generators
        self._source = around.iterable(node.generators[0].iter)
        self.scope = type(around)(around.interpreter, around.frame.inner(x.target for x in node.generators))
        self.scope.frame.declare(EXITS)

    def lazily(self, element: Callable[[], Any]) -> Iterator[Any]:
        with self._noting_line():
            yield from (element() for _ in self._passes(self._clauses, self._source))

    def as_list(self, element: ast.expr) -> list[Any]:
        found = self._interpreter.outside.born([])
        self._run(lambda: lists.append(self._interpreter, found, self.scope.value(element)) or ())  # type: ignore[func-returns-value]
        return found

    def finds(self, element: ast.expr, wanted: bool) -> Any:
        """Whether an element has the truth that is wanted. It stops at the first, as `any` and `all` do."""
        scope = self.scope

        def stop() -> Iterable[Any]:
            scope.frame.set(RETURN, True)
            return ()

        def test() -> Iterable[Any]:
            truth = scope.truth(element)
            then, otherwise = (stop, tuple) if wanted else (tuple, stop)
            return run_if(scope.at(element), scope.frame, truth, then, otherwise, not wanted)

        self._run(test)
        return operations.truth(self._interpreter, scope.frame.exit(RETURN))

    def _passes(self, clauses: list[ast.comprehension], source: Any) -> Iterator[None]:
        """Sets the variables for each element in turn."""
        scope, (first, *rest) = self.scope, clauses
        for item in scope.at(first.iter).iterate(source):
            scope.assign(first.target, item)
            if all(self._interpreter.decide(scope.truth(test)) for test in first.ifs):
                yield from self._passes(rest, scope.value(rest[0].iter)) if rest else [None]

    def _run(self, innermost: Callable[[], Iterable[Any]]) -> None:
        """Runs the clauses as nested loops and branches, with `innermost` as their body."""
        scope = self.scope

        def loop(clauses: list[ast.comprehension], source: Any) -> Iterable[Any]:
            def one_pass(item: Any) -> Iterable[Any]:
                scope.assign(clauses[0].target, item)
                return tested(clauses[0].ifs, clauses[1:])

            return run_for(scope.at(clauses[0].iter), scope.frame, clauses[0].target, source, one_pass)

        def tested(tests: list[ast.expr], rest: list[ast.comprehension]) -> Iterable[Any]:
            if tests:
                test = scope.truth(tests[0])
                return run_if(scope.at(tests[0]), scope.frame, test, lambda: tested(tests[1:], rest), tuple, True)
            return loop(rest, scope.iterable(rest[0].iter)) if rest else innermost()

        with self._noting_line():
            finish(loop(self._clauses, self._source))

    @contextlib.contextmanager
    def _noting_line(self) -> Iterator[None]:
        """Gives the comprehension a line of its own in the traceback of an error."""
        try:
            yield
        except Exception as error:
            note_line(error, self.scope.frame)
            raise
