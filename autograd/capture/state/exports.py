"""Writes the launcher's code for a call's effects, and for the Python objects that the traced code made."""

from __future__ import annotations

import collections
import copy
import dis
import functools
import types
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.capture.calls import purity
from tapegrad.autograd.capture.flow.forms import Fixed, Form, Nest, Species
from tapegrad.autograd.capture.flow.raising import raised_again
from tapegrad.autograd.capture.flow.runs import Run
from tapegrad.autograd.capture.flow.selections import Selected
from tapegrad.autograd.capture.language.syntax import nested_code
from tapegrad.autograd.capture.language.traced_numbers import as_number
from tapegrad.autograd.capture.state import sparse_operands
from tapegrad.autograd.capture.state.places import attributes_of, own_attributes
from tapegrad.autograd.capture.values import ATOMS, Late, Moment, Unknown, is_a, leaves
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.origins import is_core
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.jit.results import Results
from tapegrad.autograd.recording.operands import Proxy
from tapegrad.autograd.recording.sparse_kinds import Sparse
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

_CALLABLES = (types.FunctionType, types.MethodType, types.BuiltinFunctionType, functools.partial)
_REFILLED = (list, dict, set, collections.deque)


def _has_run(form: Form) -> bool:
    return isinstance(form, Nest) and (type(form.kind) is Run or any(map(_has_run, form.parts)))


class Exports(Results):
    """An object that may change is made once, however many places hold it."""

    def __init__(self, interpreter: Interpreter, passed: dict[int, str], steps: list[Late]) -> None:
        super().__init__(interpreter.trace, interpreter.outside.objects, passed, {})
        self._interpreter, self._steps = interpreter, steps
        self._names: dict[int, tuple[Any, str]] = {}
        self._unfilled: list[tuple[Any, str]] = []
        self._due = {id(x) for x in steps}

    def write_effects(self) -> None:
        for step in self._steps:
            self._due.discard(id(step))
            self._name(step, self._call(step))
        while self._unfilled:
            self._fill(*self._unfilled.pop(0))

    def _name(self, x: Any, expression: str) -> str:
        name = f"made{len(self._names)}"
        self._names[id(x)] = x, name
        self.effects.append(f"{name} = {expression}")
        return name

    def _call(self, late: Late) -> str:
        arguments = [*map(self.export, late.args), *([f"**{self._pairs(late.kwargs)}"] if late.kwargs else [])]
        function = self.export(late.function) if type(late.function) is Late else self._script.constant(late.function)
        return f"{function}({', '.join(arguments)})"

    def _pairs(self, mapping: Any) -> str:
        return f"{{{', '.join(f'{self.export(key)}: {self.export(x)}' for key, x in mapping.items())}}}"

    def export(self, x: Any) -> str:
        constant = self._script.constant
        self._interpreter.aliases.note_use(x)
        if id(x) in self._names:
            return self._names[id(x)][1]
        if is_a(x, (*ATOMS, type, types.ModuleType)):
            return constant(x)
        if id(x) in self._known_objects or id(x) in self._passed:
            return super().export(x)
        if type(x) is Unknown:
            x.give_up()
        if type(x) is Selected:
            return self._name(x, f"{self.export(x.rows)}[: {self.export(as_number(x.choice.count))}]")
        if type(x) is Moment:
            return self.export(x.tensor if x.tensor._live()._data is x.copy._data else x.copy)
        if type(x) is Late:
            return x.variable or self._name(x, self._call(x))
        if type(x) is Plain:
            return self._name(x, super().export(x) + ".item()" * x._is_number)
        if is_a(x, Sparse):
            remake, *parts = sparse_operands.remade(x)
            return self._name(x, f"{constant(remake)}({', '.join(map(self.export, parts))})")
        if type(x) is Run:
            return f"*{self._run(x)}"
        if type(x) is slice:
            return f"slice({', '.join(map(self.export, leaves(x)))})"
        if is_a(x, BaseException):
            attributes = {name: value for name, value in vars(x).items() if name != "_lines"}
            texts = constant(type(x)), self.export(x.args), self._pairs(attributes), constant(vars(x).get("_lines", []))
            return f"{constant(raised_again)}({', '.join(texts)})"
        if type(x) is np.ndarray and x.dtype != object:
            return self._name(x, super().export(x))
        if is_a(x, _CALLABLES):
            return constant(x) if self._is_constant(x, set()) else self._callable(x)
        if type(x) is types.CellType:
            name = self._name(x, f"{constant(types.CellType)}()")
            if x != types.CellType():
                self._fill_when_ready(x, name, x.cell_contents)
            return name
        if is_a(x, Iterator) and (site := self._interpreter.iterators.get(id(x))):
            self._interpreter.give_up(site, "an iterator over traced values cannot outlive the call")
        if is_a(x, purity.VIEWS):
            raise TraceError("a view of a dict cannot outlive the call; make a list of it")
        is_object = purity.is_seen_into(x) and not is_a(x, (Tensor, Proxy, tuple)) and not is_core(type(x))
        if is_a(x, _REFILLED) or is_object:
            name = self._name(x, self._blank(x))
            self._fill_when_ready(x, name, [x, dict(own_attributes(x))])
            return name
        if (purity.is_pure(type(x)) and not hasattr(x, "__next__") and not is_a(x, tuple)) or (
            hasattr(x, "equals") and not is_a(x, Proxy)
        ):
            return f"{constant(copy.copy)}({constant(x)})"
        return super().export(x)

    def _is_constant(self, x: Any, seen: set[int]) -> bool:
        """Whether one object can serve every call, since nothing that it holds is new and may change."""
        if id(x) in self._script.exchangeable:
            return False
        if is_a(x, (*ATOMS, type, types.ModuleType)) or id(x) in self._known_objects or id(x) in seen:
            return True
        seen.add(id(x))
        if type(x) is types.FunctionType:
            if not self._interpreter.has_made(x):
                self._interpreter.check_lasting(x)
                return True
            steps = (step for code in nested_code(x.__code__) for step in dis.get_instructions(code))
            if any(step.opname == "STORE_DEREF" and step.argval in x.__code__.co_freevars for step in steps):
                return False
            parts = [*(x.__closure__ or ()), x.__defaults__, *(x.__kwdefaults__ or {}).values(), *vars(x).values()]
        elif type(x) is types.CellType:
            parts = [] if x == types.CellType() else [x.cell_contents]
        elif type(x) is functools.partial:
            parts = [x.func, x.args, *x.keywords.values()]
        elif is_a(x, _CALLABLES):
            parts = [getattr(x, "__self__", None)]
        elif is_a(x, (tuple, frozenset)):
            parts = list(x)
        else:
            return False
        return all(self._is_constant(part, seen) for part in parts)

    def _callable(self, x: Any) -> str:
        constant = self._script.constant
        if type(x) is types.FunctionType:
            parts = (
                constant(x.__code__),
                constant(x.__globals__),
                "None",
                *map(self.export, (x.__defaults__, x.__closure__)),
            )
            if id(x) in self._names:  # it is in its own closure
                return self._names[id(x)][1]
            name = self._name(x, f"{constant(types.FunctionType)}({', '.join(parts)})")
            self.effects.append(f"{name}.__kwdefaults__ = {self._pairs(x.__kwdefaults__ or {})} or None")
            self._fill_when_ready(x, name, vars(x))
            return name
        if type(x) is functools.partial:
            parts = self.export(x.func), f"*{self.export(x.args)}", f"**{self._pairs(x.keywords)}"
            return self._name(x, f"{constant(functools.partial)}({', '.join(parts)})")
        if type(x) is types.MethodType:
            return f"{constant(types.MethodType)}({self.export(x.__func__)}, {self.export(x.__self__)})"
        if type(x) is types.BuiltinFunctionType:
            return f"{self.export(x.__self__)}.{x.__name__}"
        self._interpreter.check_lasting(x)
        return constant(x)

    def _run(self, run: Run) -> str:
        """An expression for its items, which goes through the rows of its stacks."""
        if any(map(_has_run, run.forms)):
            return self.export(run.items())
        stacks, columns = iter(run.stacks), []
        count = self.export(as_number(run.count) if run.is_open else run.count)

        def item(form: Form) -> str:
            if isinstance(form, Fixed):
                return self.export(form.value)
            if isinstance(form, Nest):
                parts = ", ".join(map(item, form.parts))
                keys = self._script.constant(form.keys)
                return f"{self.export(trees.rebuild)}({self.export(form.kind)}, {keys}, [{parts}])"
            stack = next(stacks)
            rows = self.export(stack if form.species is Species.TENSOR else Plain(stack)) + f"[:{count}]" * run.is_open
            columns.append(f"{rows}.tolist()" if form.species is Species.NUMBER else rows)
            return f"item{len(columns)}"

        items = ", ".join(map(item, run.forms))
        if items == "item1":
            return columns[0]
        names = "".join(f"item{number + 1}, " for number in range(len(columns)))
        return f"[x for {names}_ in zip({''.join(f'{x}, ' for x in columns)}range({count})) for x in ({items},)]"

    def _blank(self, x: Any) -> str:
        kind = self._script.constant(type(x))
        if type(x) in (collections.deque, collections.defaultdict):
            return (
                f"{kind}(maxlen={x.maxlen})"
                if type(x) is collections.deque
                else f"{kind}({self.export(x.default_factory)})"
            )
        base = next(each for each in type(x).__mro__ if type(vars(each).get("__new__")) is types.BuiltinFunctionType)
        return f"{self._script.constant(base.__new__)}({kind})"

    def _fill_when_ready(self, x: Any, name: str, contents: Any) -> None:
        if any(id(y) in self._due for y in leaves(contents)):
            self._unfilled.append((x, name))
        else:
            self._fill(x, name)

    def _fill(self, x: Any, name: str) -> None:
        constant, lines = self._script.constant, []
        if type(x) is types.CellType:
            lines.append(f"{name}.cell_contents = {self.export(x.cell_contents)}")
        elif is_a(x, dict):
            base = collections.OrderedDict if is_a(x, collections.OrderedDict) else dict
            lines.append(f"{constant(base.update)}({name}, {self._pairs(dict(x))})")
        elif is_a(x, _REFILLED):
            lines.append(f"{name}.{'update' if is_a(x, set) else 'extend'}([{', '.join(map(self.export, x))}])")
        for attribute, value in attributes_of(x):
            lines.append(f"{constant(object.__setattr__)}({name}, {attribute!r}, {self.export(value)})")
        self.effects += lines
