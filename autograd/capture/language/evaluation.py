"""Evaluates the expressions of a syntax tree."""

from __future__ import annotations

import ast
import types
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tapegrad.autograd.capture.flow.branching import choose
from tapegrad.autograd.capture.flow.rows import Rows, from_the_end, of_range
from tapegrad.autograd.capture.language import attributes, brackets, operations
from tapegrad.autograd.capture.language.comprehensions import Comprehension
from tapegrad.autograd.capture.language.frames import Frame
from tapegrad.autograd.capture.language.keys import as_key
from tapegrad.autograd.capture.language.syntax import Function, code_for
from tapegrad.autograd.capture.values import MISSING, Maybe
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.changing_sizes import is_fixed

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

_CONSUMERS = (sum, min, max, list, sorted)  # they go through all of a generator, so a list does as well
_CONVERSIONS = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


class Expressions:
    """Evaluates expressions in one frame. There is a method for each kind of node, named after it."""

    def __init__(self, interpreter: Interpreter, frame: Frame) -> None:
        self.interpreter, self.frame = interpreter, frame

    def value(self, node: ast.expr | None) -> Any:
        return None if node is None else getattr(self, type(node).__name__)(node)

    def values(self, nodes: Sequence[ast.expr]) -> list[Any]:
        found: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                found += self.interpreter.iterate(self.value(node.value))
            else:
                found.append(self.value(node))
        return found

    def at(self, node: ast.AST) -> Interpreter:
        """The interpreter, told which node is about to do something."""
        self.frame.site, self.interpreter.frame = node, self.frame
        if not self.frame.is_library:
            self.interpreter.users_frame = self.frame
        return self.interpreter

    # Names, attributes and items

    def Constant(self, node: ast.Constant) -> Any:
        return node.value

    def Name(self, node: ast.Name) -> Any:
        try:
            return self.frame.get(node.id)
        except NameError:
            self.at(node)
            raise

    def Attribute(self, node: ast.Attribute) -> Any:
        holder = self.value(node.value)
        return attributes.get(self.at(node), holder, node.attr)

    def Subscript(self, node: ast.Subscript) -> Any:
        holder, key = self.value(node.value), self.value(node.slice)
        return brackets.get(self.at(node), holder, key)

    def Slice(self, node: ast.Slice) -> slice:
        return slice(self.value(node.lower), self.value(node.upper), self.value(node.step))

    def NamedExpr(self, node: ast.NamedExpr) -> Any:
        value = self.value(node.value)
        self.assign(node.target, value)
        return value

    def assign(self, target: ast.expr, value: Any) -> None:
        """With MISSING it deletes."""
        if isinstance(target, ast.Name):
            self.at(target)
            if value is MISSING and self.frame.place(target.id).get() is MISSING:
                self.frame.get(target.id)  # which raises
            self.frame.set(target.id, value)
        elif isinstance(target, ast.Attribute):
            holder = self.value(target.value)
            attributes.put(self.at(target), holder, target.attr, value)
        elif isinstance(target, ast.Subscript):
            holder, key = self.value(target.value), self.value(target.slice)
            brackets.put(self.at(target), holder, key, value)
        else:
            assert isinstance(target, (ast.Tuple, ast.List))
            parts = [MISSING] * len(target.elts) if value is MISSING else self._unpacked(target.elts, value)
            for each, part in zip(target.elts, parts):
                self.assign(each.value if isinstance(each, ast.Starred) else each, part)

    def _unpacked(self, targets: list[ast.expr], value: Any) -> list[Any]:
        parts, count = list(self.interpreter.iterate(value)), len(targets)
        star = next((i for i, x in enumerate(targets) if isinstance(x, ast.Starred)), None)
        if star is not None and len(parts) >= count - 1:
            end = len(parts) - (count - 1 - star)
            parts[star:end] = [self.interpreter.outside.born(parts[star:end])]
        if len(parts) > count:
            raise ValueError(f"too many values to unpack (expected {count})")
        if len(parts) < count:
            raise ValueError(f"not enough values to unpack (expected {count}, got {len(parts)})")
        return parts

    # Containers and text

    def Tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return tuple(self.values(node.elts))

    def List(self, node: ast.List) -> list[Any]:
        return self.interpreter.outside.born(self.values(node.elts))

    def Set(self, node: ast.Set) -> set[Any]:
        return self.interpreter.outside.born({as_key(self.interpreter, x) for x in self.values(node.elts)})

    def Dict(self, node: ast.Dict) -> dict[Any, Any]:
        found: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values):
            if key is None:
                found.update(brackets.pairs(self.interpreter, self.value(value)))
            else:
                name = as_key(self.interpreter, self.value(key))
                found[name] = self.value(value)
        return self.interpreter.outside.born(found)

    def JoinedStr(self, node: ast.JoinedStr) -> Any:
        parts = tuple(self.values(node.values))
        return self.at(node).call("".join, parts)

    def FormattedValue(self, node: ast.FormattedValue) -> Any:
        value, form = self.value(node.value), self.value(node.format_spec) or ""
        if node.conversion in _CONVERSIONS:
            value = self.at(node).call(_CONVERSIONS[node.conversion], value)
        return self.at(node).call(format, value, form)

    # Operators

    def BinOp(self, node: ast.BinOp) -> Any:
        a, b = self.value(node.left), self.value(node.right)
        return operations.binary(self.at(node), type(node.op), a, b)

    def UnaryOp(self, node: ast.UnaryOp) -> Any:
        x = self.value(node.operand)
        return operations.unary(self.at(node), type(node.op), x)

    def Compare(self, node: ast.Compare) -> Any:
        def from_place(place: int, a: Any) -> Any:
            b = self.value(node.comparators[place])
            result = operations.compare(self.at(node), type(node.ops[place]), a, b)
            if place + 1 == len(node.ops):
                return result
            return choose(self.at(node), result, lambda: from_place(place + 1, b), lambda: result)

        match node:
            case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]) if (
                name in self.frame.cells
            ):
                if type(x := self.interpreter.outside.load(self.frame.place(name), is_checked=False)) is Maybe:
                    return x.is_set if isinstance(op, ast.IsNot) else operations.unary(self.at(node), ast.Not, x.is_set)
        return from_place(0, self.value(node.left))

    def BoolOp(self, node: ast.BoolOp, start: int = 0) -> Any:
        first = self.value(node.values[start])
        if start + 1 == len(node.values):
            return first
        sides: list[Callable[[], Any]] = [lambda: self.BoolOp(node, start + 1), lambda: first]
        return choose(self.at(node), first, *sides[:: 1 if isinstance(node.op, ast.And) else -1])

    def truth(self, node: ast.expr, start: int = 0) -> Any:
        """Whether an expression is true, as a bool that may be traced.

        Since only that is asked, the operands of `and` and `or` need not be of one kind.
        """
        if not isinstance(node, ast.BoolOp):
            value = self.value(node)
            return operations.truth(self.at(node), value)
        first, is_and = self.truth(node.values[start]), isinstance(node.op, ast.And)
        if start + 1 == len(node.values):
            return first
        sides: list[Callable[[], Any]] = [lambda: self.truth(node, start + 1), lambda: not is_and]
        return choose(self.at(node), first, *sides[:: 1 if is_and else -1])

    def IfExp(self, node: ast.IfExp) -> Any:
        test = self.truth(node.test)
        return choose(self.at(node), test, lambda: self.value(node.body), lambda: self.value(node.orelse))

    # Functions

    def Call(self, node: ast.Call, is_statement: bool = False) -> Any:
        if isinstance(node.func, ast.Attribute) and node.func.attr == "size":
            holder = self.value(node.func.value)
            if isinstance(holder, Tensor) and len(node.args) + len(node.keywords) < 2:
                return self._size(node, holder)
            function = attributes.get(self.at(node.func), holder, "size")
        else:
            function = self.value(node.func)
        match node.args:
            case [ast.GeneratorExp() as first] if function is any or function is all:
                found = Comprehension(self, first).finds(first.elt, wanted=function is any)
                return found if function is any else operations.unary(self.at(node), ast.Not, found)
            case [ast.GeneratorExp() as first, *others] if any(function is x for x in _CONSUMERS):
                args = [self.ListComp(first), *self.values(others)]
            case _:
                args = self.values(node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.value(keyword.value)
            for name, x in [(keyword.arg, value)] if keyword.arg else brackets.pairs(self.interpreter, value):
                if name in kwargs:
                    raise TypeError(f"got multiple values for keyword argument {name!r}")
                kwargs[name] = x
        self.at(node).statement = node if is_statement else None
        return self.interpreter.call(function, *args, **kwargs)

    def _size(self, node: ast.Call, tensor: Tensor) -> Any:
        """PyTorch's `x.size(0)`. Here `x.size` may be a formula or a traced number, which does not know the shape."""
        axes = [*self.values(node.args), *(self.value(keyword.value) for keyword in node.keywords)]
        shape = attributes.get(self.at(node), tensor, "shape")
        return brackets.get(self.at(node), shape, axes[0]) if axes and axes[0] is not None else shape

    def iterable(self, node: ast.expr) -> Any:
        """What a loop goes through. Here alone, a `range` may have bounds that differ from call to call."""
        if not isinstance(node, ast.Call):
            return self.value(node)
        if self._calls(node, range):
            bounds = self.values(node.args)
            return of_range(self.at(node), bounds)
        if self._calls(node, reversed) and len(node.args) == 1:
            (source,) = self._ranges_of_lengths(node.args)
            is_open = type(source) is Rows and self._calls(node.args[0], range)
            return from_the_end(self.at(node), source) if is_open else self.at(node).call(reversed, source)
        if self._calls(node, zip) or self._calls(node, enumerate):
            function, sources = self.value(node.func), self._ranges_of_lengths(node.args)
            return self.at(node).call(function, *sources)
        return self.value(node)

    def _calls(self, node: ast.expr, function: Any) -> bool:
        match node:
            case ast.Call(ast.Name() as name, args, []):
                return self.value(name) is function and (function is range or ast.Starred not in map(type, args))
        return False

    def _ranges_of_lengths(self, nodes: list[Any]) -> list[Any]:
        """Their values, where a `range` may have a length that changes among its bounds."""

        def counted(node: ast.Call) -> Any:
            bounds, interpreter = self.values(node.args), self.at(node)
            return of_range(interpreter, bounds) if all(map(is_fixed, bounds)) else interpreter.call(range, *bounds)

        return [counted(x) if self._calls(x, range) else self.value(x) for x in nodes]

    def Lambda(self, node: Function) -> types.FunctionType:
        frame, parameters = self.frame, node.args
        used = {x.id for x in ast.walk(node) if isinstance(x, ast.Name)} | {"__class__"}
        used |= {name for x in ast.walk(node) if isinstance(x, ast.Nonlocal) for name in x.names}
        code = code_for(node, frame.code, tuple(sorted(used & frame.cells.keys())))
        closure = tuple([frame.cells[name] for name in code.co_freevars])
        function = types.FunctionType(code, frame.names, None, tuple(self.values(parameters.defaults)) or None, closure)
        pairs = zip(parameters.kwonlyargs, parameters.kw_defaults)
        function.__kwdefaults__ = {x.arg: self.value(default) for x, default in pairs if default} or None
        self.interpreter.made[id(function)] = self.interpreter.outside.born(function)
        return function

    # Comprehensions

    def GeneratorExp(self, node: ast.GeneratorExp | ast.SetComp) -> Iterator[Any]:
        inner = Comprehension(self, node)
        return self.interpreter.outside.born(inner.lazily(lambda: inner.scope.value(node.elt)))

    def ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> list[Any]:
        return Comprehension(self, node).as_list(node.elt)

    def SetComp(self, node: ast.SetComp) -> set[Any]:
        return self.interpreter.outside.born({as_key(self.interpreter, x) for x in self.GeneratorExp(node)})

    def DictComp(self, node: ast.DictComp) -> dict[Any, Any]:
        inner = Comprehension(self, node)
        pairs = inner.lazily(lambda: (inner.scope.value(node.key), inner.scope.value(node.value)))
        return self.interpreter.outside.born({as_key(self.interpreter, key): x for key, x in pairs})
