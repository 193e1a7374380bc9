"""Writes the launcher's code that makes real arrays, tensors and tape entries from symbolic ones."""

from __future__ import annotations

import enum
import weakref
from collections.abc import Container
from typing import Any

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.core.entry import FRESH, Entry, new_entry
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.interop import pandas_labels
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.proxies import Data, Plain
from tapegrad.autograd.jit.records import fields, is_record, make_record
from tapegrad.autograd.jit.script import is_value
from tapegrad.autograd.jit.trace import StandIn, Trace
from tapegrad.autograd.recording.attachments import hooks_of, restore
from tapegrad.autograd.recording.roles import RESULT, SNAPSHOT, is_scalar
from tapegrad.autograd.recording.views import root
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.switch import resolve
from tapegrad.backends.compiler.ir.graph import Variable
from tapegrad.backends.compiler.ir.nodes import Output
from tapegrad.backends.compiler.ir.symbols import Symbol, TraceError


def _tensor(data: Array, entry: Entry | None, name: str | None = None) -> Tensor:
    tensor = wrap(data)
    tensor._attach(entry)
    tensor._name = name
    return tensor


class Results:
    """Each method returns an expression, which holds once the program and `lines` have run.

    `known_objects` has the ids of those that existed before the call, and `passed` the launcher's
    variable for each container among the arguments.
    """

    def __init__(self, trace: Trace, known_objects: Container[int], passed: dict[int, str]) -> None:
        self.outputs: list[tuple[Variable, int | None]] = []  # each with the input that it replaces, if any
        self.allocations: list[tuple[str, str]] = []  # a variable and its expression, for each fresh output
        self.lines: list[str] = []
        self._trace, self._script, self._known_objects, self._passed = trace, trace.script, known_objects, passed
        sources = trace.sources.values()
        self._unchanged = {id(source.symbol): f"{source.variable}._data" for source in sources if not source.is_written}
        self._fresh: dict[Any, str] = {}
        self._private: set[str] = set()
        self._entries = {source.entry: f"{source.variable}._entry" for source in sources if source.entry}
        self._tensors: dict[int, str] = {id(source.stand_in): source.variable for source in sources}
        self._script.names |= {"to_device": resolve(trace.device).asarray}
        self._script.names |= {
            "empty": resolve(trace.device).empty,
            "new_entry": new_entry,
            "wrap": wrap,
            "tensor": _tensor,
        }

    def array(self, symbol: Array, is_private: bool = False) -> str:
        """The expression for a symbol's value. Nobody writes to a tensor's array, so tensors can share one."""
        variable = self._trace.draft.variable(symbol)
        self._trace.draft.check_outermost(symbol)
        key = len(self.outputs) if is_private else variable
        if key not in self._fresh:
            name = self._fresh[key] = f"out{len(self._fresh)}"
            self.outputs.append((variable, None))
            self.allocations.append((name, f"empty({symbol.shape}, {self._script.constant(symbol.dtype)})"))
            if is_private:
                self._private.add(name)
        name = self._fresh[key]
        if self._trace.device == "cuda":
            if symbol.xp.device == "cuda" and not is_private:
                return name
            name += ".get()"
        return name if symbol.shape else f"{name}[()]"

    def write_over(self, slot: int, symbol: Symbol) -> None:
        """Has the program put a symbol's value in the array that it gets in this slot."""
        self.outputs.append((self._trace.draft.variable(symbol), slot))

    def share_equal(self, outputs: list[Output]) -> list[Output]:
        """The lowered outputs, without the fresh ones that lowering has found to be the same as an earlier one."""
        allocations, self.allocations = iter(self.allocations), []
        firsts: dict[Output, str] = {}
        kept, aliases = [], []
        for output in outputs:
            if output.replaces is None:
                name, _ = allocation = next(allocations)
                if name not in self._private and firsts.setdefault(output, name) != name:
                    aliases.append(f"{name} = {firsts[output]}")
                    continue
                self.allocations.append(allocation)
            kept.append(output)
        self.lines[:0] = aliases
        return kept

    def entry(self, entry: Entry | None) -> str:
        """The expression for a copy of a symbolic entry, and of its history, with real arrays in it."""
        needed, pending = set(), [entry]
        while pending:
            each = pending.pop()
            if each is not None and each not in self._entries and each not in needed:
                needed.add(each)
                pending += each.parents if each.state == FRESH else ()
        constant = self._script.constant
        for each in sorted(needed, key=lambda x: x.number):
            if each.state != FRESH:
                released = new_entry(each.shape, each.dtype, each.op)
                released.release()
                self._entries[each] = constant(released)
                continue
            if hooks_of(each):
                raise TraceError("it returns a tensor whose history has a hook; call backward inside the function")
            restore(each)
            parents = "".join(f"{self.entry(parent)}, " for parent in each.parents)
            saved = f"{self._saved(list(each.args))}, {self._saved(each.out)}, {each.holds_arrays}"
            name = self._entries[each] = f"entry{len(self._entries)}"
            self.lines.append(
                f"{name} = new_entry({each.shape}, {constant(each.dtype)}, {constant(each.op)}, ({parents}), {saved})"
            )
            for whole in (x for x in each.parents if x and x.op and x.op.results):  # it is one of several results
                self.lines.append(f"{self.entry(whole)}.attachments().results += ({constant(weakref.ref)}({name}),)")
            if each.attached:
                self.lines.append(f"{name}.attachments().levels = {constant(each.attached.levels)}")
        return "None" if entry is None else self._entries[entry]

    def _saved(self, x: Any) -> str:
        if type(x) is tuple:
            return f"({''.join(f'{self._saved(item)}, ' for item in x)})"
        if type(x) is list:
            return f"list({self._saved(tuple(x))})"
        if type(x) is Batched:
            return f"{self._script.constant(Batched)}({self._saved(x.value)}, {self._script.constant(x.levels)})"
        if type(x) is Symbol:
            return self._unchanged.get(id(x)) or self.array(x)
        if isinstance(x, Live):
            return x._variable
        return self.entry(x) if isinstance(x, Entry) else self._script.constant(x)

    def export(self, x: Any) -> str:
        """The expression for what eager code would have returned."""
        x = pandas_labels.unlabelled(x)
        constant, pairs = self._script.constant, trees.children(x)
        if isinstance(x, (Live, Data)):
            return x._variable
        if type(x) is Plain:
            return self.array(x._tensor._data, is_private=True).removesuffix("" if is_scalar(x._tensor) else "[()]")
        if id(x) in self._passed:
            return self._passed[id(x)]
        if id(x) in self._known_objects:
            return constant(x)
        if isinstance(x, Tensor):
            return constant(x) if type(x._data) is not Symbol else self._export_tensor(x)
        if pairs is not None:
            items = f"({''.join(f'{self.export(item)}, ' for _, item in pairs)})"
            keys = constant(list(x) if isinstance(x, dict) else None)
            return items if type(x) is tuple else f"{constant(trees.rebuild)}({constant(type(x))}, {keys}, {items})"
        if is_record(x):
            return f"{constant(make_record)}({constant(type(x))}, {self.export(fields(x))})"
        if x is None or is_value(x) or isinstance(x, enum.Enum):
            return constant(x)
        if type(x) is np.ndarray and x.dtype != object:
            return f"{constant(x)}.copy()"
        raise TraceError(
            f"it returns a {type(x).__name__}, which cannot be made anew on each call; "
            "return tensors, arrays and numbers in tuples, lists, dicts, named tuples or dataclasses"
        )

    def _export_tensor(self, x: Tensor) -> str:
        if id(x) not in self._tensors:
            data, entry = self.array(x._data), self.entry(x._entry)
            name = self._tensors[id(x)] = f"tensor{len(self._tensors)}"
            if x.name is None and (x._entry is None or x._entry.state != FRESH):
                self.lines.append(f"{name} = wrap({data}, {entry})")
            else:
                self.lines.append(f"{name} = tensor({data}, {entry}, {self._script.constant(x.name)})")
            role = SNAPSHOT if type(root(x)) is StandIn else x._role  # a write would not reach a view's base
            if role is SNAPSHOT or (role is not RESULT and not x.shape):
                self.lines.append(f"{name}._role = {self._script.constant(role)}")
            if x.is_leaf and x.grad is not None:
                self.lines.append(f"{name}._grad = {self.export(x.grad)}")
        return self._tensors[id(x)]
