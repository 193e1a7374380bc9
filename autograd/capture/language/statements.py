"""Runs the statements of a syntax tree.

Each is a Python generator, which yields what the interpreted function does. `return`, `break` and `continue` set a flag
of the frame. If the flag is traced, the rest of the block is one side of a branch on it.
"""

from __future__ import annotations

import ast
import contextlib
import sys
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any

from tapegrad.autograd.capture.calls import purity
from tapegrad.autograd.capture.flow.branching import run_if, unless_left
from tapegrad.autograd.capture.flow.looping import run_for, run_while
from tapegrad.autograd.capture.language import attributes, brackets, managers, operations
from tapegrad.autograd.capture.language.evaluation import Expressions
from tapegrad.autograd.capture.language.frames import BREAK, CONTINUE, EXITS, RESULT, RETURN
from tapegrad.autograd.capture.language.patterns import matches
from tapegrad.autograd.capture.tracebacks import Stopped, is_for_the_user
from tapegrad.autograd.capture.values import MISSING, Late, is_a
from tapegrad.autograd.recording.scopes import Scope

Run = Iterable[Any]
_LEAVING = (ast.Raise, ast.Return, ast.Continue, ast.Break)


class Statements(Expressions):
    def block(self, body: Sequence[ast.stmt]) -> Generator[Any, Any, None]:
        frame = self.frame
        for place, node in enumerate(body):
            self.at(node)
            try:
                yield from getattr(self, type(node).__name__)(node) or ()
            except StopIteration as stop:
                raise Stopped(stop) from None
            if any(frame.exit(name) is not False for name in EXITS):
                if rest := body[place + 1 :]:
                    yield from unless_left(self.at(node), frame, lambda rest=rest: self.block(rest))  # type: ignore[misc]
                return

    def _right_side(self, node: ast.expr, is_statement: bool = False) -> Generator[Any, Any, Any]:
        try:
            if isinstance(node, ast.Yield):
                return (yield self.value(node.value))
            if isinstance(node, ast.YieldFrom):
                return (yield from self.interpreter.iterate(self.value(node.value)))
            return self.Call(node, is_statement) if isinstance(node, ast.Call) else self.value(node)
        except StopIteration as stop:
            raise Stopped(stop) from None

    def Expr(self, node: ast.Expr) -> Run:
        return self._right_side(node.value, is_statement=True)

    def Pass(self, node: ast.stmt) -> None:
        pass

    Global = Nonlocal = Pass

    # Assignments

    def Assign(self, node: ast.Assign) -> Run:
        value = yield from self._right_side(node.value)
        for target in node.targets:
            self.assign(target, value)

    def AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.value(node.value))

    def AugAssign(self, node: ast.AugAssign) -> None:
        def updated(old: Any) -> Any:
            value = self.value(node.value)
            return operations.binary(self.at(node), type(node.op), old, value, in_place=True)

        target = node.target
        if isinstance(target, ast.Name):
            self.assign(target, updated(self.Name(target)))
        elif isinstance(target, ast.Attribute):
            holder = self.value(target.value)
            new = updated(attributes.get(self.at(target), holder, target.attr))
            attributes.put(self.at(target), holder, target.attr, new)
        else:
            holder, key = self.value(target.value), self.value(target.slice)
            new = updated(brackets.get(self.at(target), holder, key))
            brackets.put(self.at(target), holder, key, new)

    def Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            self.assign(target, MISSING)

    def FunctionDef(self, node: ast.FunctionDef) -> None:
        decorators, function = self.values(node.decorator_list), self.Lambda(node)
        for decorator in reversed(decorators):
            function = self.at(node).call(decorator, function)
        self.frame.set(node.name, function)

    def Import(self, node: ast.Import) -> None:
        for alias in node.names:
            top = self.interpreter.imported(alias.name, self.frame.names, (), 0)
            module = self.interpreter.outside.note(sys.modules[alias.name], alias.name) if alias.asname else top
            self.frame.set(alias.asname or alias.name.partition(".")[0], module)

    def ImportFrom(self, node: ast.ImportFrom) -> None:
        module = self.interpreter.imported(
            node.module or "", self.frame.names, [x.name for x in node.names], node.level
        )
        for alias in node.names:
            if not hasattr(module, alias.name):
                raise ImportError(f"cannot import name {alias.name!r} from {module.__name__!r}")
            self.frame.set(alias.asname or alias.name, attributes.get(self.interpreter, module, alias.name))

    # Control

    def Return(self, node: ast.Return) -> None:
        self.frame.set(RESULT, self.value(node.value))
        self.frame.set(RETURN, True)

    def Break(self, node: ast.Break) -> None:
        self.frame.set(BREAK, True)

    def Continue(self, node: ast.Continue) -> None:
        self.frame.set(CONTINUE, True)

    def If(self, node: ast.If) -> Run:
        test, is_likely = self.truth(node.test), not isinstance(node.body[-1], _LEAVING)
        return run_if(
            self.at(node), self.frame, test, lambda: self.block(node.body), lambda: self.block(node.orelse), is_likely
        )

    def For(self, node: ast.For) -> Run:
        def one_pass(item: Any) -> Run:
            self.assign(node.target, item)
            return self.block(node.body)

        source = self.iterable(node.iter)
        yield from run_for(self.at(node), self.frame, node, source, one_pass)
        yield from self._after_loop(node)

    def While(self, node: ast.While) -> Run:
        yield from run_while(
            self.at(node), self.frame, node, lambda: self.truth(node.test), lambda: self.block(node.body)
        )
        yield from self._after_loop(node)

    def _after_loop(self, node: ast.For | ast.While) -> Run:
        has_broken = self.frame.exit(BREAK)
        self.frame.set(BREAK, False)
        if node.orelse:
            otherwise = lambda: unless_left(self.at(node), self.frame, lambda: self.block(node.orelse))  # noqa: E731
            yield from run_if(self.at(node), self.frame, has_broken, tuple, otherwise, False)

    def Match(self, node: ast.Match) -> Run:
        subject = self.value(node.subject)
        for case in node.cases:
            if matches(self, case.pattern, subject) and (
                not case.guard or self.interpreter.decide(self.truth(case.guard))
            ):
                return self.block(case.body)
        return ()

    # Exceptions

    def Raise(self, node: ast.Raise) -> None:
        if node.exc is None:
            raise self.interpreter.handling[-1]
        error = self.value(node.exc)
        error = self.at(node).call(error) if isinstance(error, type) else error
        if node.cause:
            error.__cause__ = self.value(node.cause)
        raise self.at(node).raising(error)

    def Assert(self, node: ast.Assert) -> Run:
        def fail() -> Run:
            error = AssertionError(*self.values([node.msg] if node.msg else []))
            raise self.at(node).raising(error)

        if not __debug__:
            return ()
        test = self.truth(node.test)
        return run_if(self.at(node), self.frame, test, tuple, fail, True)

    def Try(self, node: ast.Try) -> Run:
        try:
            with self.interpreter.trying(False, bool(node.finalbody) and not self.frame.is_library):
                yield from self._handled(node)
        except BaseException as error:
            if is_for_the_user(error, self.interpreter.raised):
                site = self.frame.site
                yield from self._finally(node.finalbody)
                self.frame.site = site
                if any(self.frame.exit(name) is True for name in EXITS):
                    return
            raise
        yield from self._finally(node.finalbody)

    def _handled(self, node: ast.Try) -> Run:
        interpreter = self.interpreter
        is_passed_on = self.frame.is_library and all(_ends_by_raising_again(x) for x in node.handlers)
        try:
            with interpreter.trying(bool(node.handlers) and not is_passed_on):
                yield from self.block(node.body)
        except BaseException as caught:
            error, site = caught.stop if type(caught) is Stopped else caught, self.frame.site
            fitting = (x for x in node.handlers if x.type is None or isinstance(error, self.value(x.type)))
            handler = next(fitting, None) if is_for_the_user(caught, interpreter.raised) else None
            if handler is None:
                raise
            if handler.name:
                self.frame.set(handler.name, error)
            interpreter.handling.append(error)
            try:
                yield from self.block(handler.body)
            except BaseException as again:
                self.frame.site = site if again is error else self.frame.site
                raise
            finally:
                interpreter.handling.pop()
            if handler.name:
                self.frame.set(handler.name, MISSING)
        else:
            if node.orelse:
                yield from unless_left(self.at(node), self.frame, lambda: self.block(node.orelse))

    def _finally(self, body: list[ast.stmt]) -> Run:
        """Runs a `finally` block, however the block before it was left."""
        flags = {name: self.frame.exit(name) for name in EXITS if body}
        for name in flags:
            self.frame.set(name, False)
        yield from self.block(body)
        if not any(self.interpreter.decide(self.frame.exit(name)) for name in flags):
            for name, flag in flags.items():
                self.frame.set(name, flag)

    def With(self, node: ast.With, start: int = 0) -> Iterator[Any]:
        if start == len(node.items):
            yield from self.block(node.body)
            return
        item = node.items[start]
        manager = self.value(item.context_expr)
        if is_a(manager, Scope):  # a mode such as `no_grad`, which must end even if the trace is given up
            with manager:
                if item.optional_vars:
                    self.assign(item.optional_vars, None)
                yield from self.With(node, start + 1)
            return
        entered, leave = managers.enter(self.at(item.context_expr), manager)
        try:
            if item.optional_vars:
                self.assign(item.optional_vars, entered)
            is_users = type(manager) is not Late and purity.is_seen_into(manager) and not self.frame.is_library
            with self.interpreter.trying(is_a(manager, contextlib.suppress), is_users):
                yield from self.With(node, start + 1)
        except BaseException as error:
            site = self.frame.site
            if not managers.leave_with(self.at(item), manager, leave, error):
                self.frame.site = site
                raise
        else:
            self.at(item).statement = item
            leave(None, None, None)


def _ends_by_raising_again(handler: ast.ExceptHandler) -> bool:
    return isinstance(last := handler.body[-1], ast.Raise) and last.exc is None
