"""Writes the launcher's code that makes real arrays, tensors and tape entries from symbolic ones."""

from __future__ import annotations

import enum
from collections.abc import Container
from typing import Any

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.core.entry import FRESH, Entry, new_entry
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.interop import pandas_labels
from tapegrad.autograd.jit.exported_tape import ExportedTape
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.proxies import Data, Plain
from tapegrad.autograd.jit.records import fields, is_record, make_record
from tapegrad.autograd.jit.script import is_value
from tapegrad.autograd.jit.trace import StandIn, Trace
from tapegrad.autograd.recording.roles import RESULT, SNAPSHOT, is_scalar
from tapegrad.autograd.recording.views import root
from tapegrad.autograd.recording.weak import Weak, weak
from tapegrad.backends.arrays.batches import Batched, whole
from tapegrad.backends.arrays.dtypes import Array, DType
from tapegrad.backends.arrays.switch import resolve
from tapegrad.backends.compiler.ir.graph import Type, Variable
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
    variable for each container among the arguments. `entries` has the expressions for entries from outside.
    """

    def __init__(
        self, trace: Trace, known_objects: Container[int], passed: dict[int, str], entries: dict[Entry, str]
    ) -> None:
        self.outputs: list[tuple[Variable, int | None]] = []  # each with the input that it replaces, if any
        self.allocations: list[tuple[str, str]] = []  # a variable and its expression, for each fresh output
        self.lines: list[str] = []
        self.effects: list[str] = []  # the statements that come after those, and after the writes to tensors
        self._trace, self._script, self._known_objects, self._passed = trace, trace.script, known_objects, passed
        sources = trace.sources.values()
        self._fresh: dict[Any, str] = {}
        self._private: set[str] = set()
        self._keeps_arrays = False  # for a backward pass
        self._scalars: dict[str, DType] = {}
        self._known_entries = entries | {
            source.entry: f"{source.variable}._entry" for source in sources if source.entry
        }
        self._tape = ExportedTape(trace, dict(self._known_entries), self._kept)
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
        if type(symbol) is Batched:
            levels = self._trace.levels.named(symbol.levels)
            return f"{self._script.constant(Batched)}({self.array(symbol.value)}, {levels})"
        self._trace.draft.check_outermost(symbol)
        variable = self._trace.draft.variable(symbol)
        name = self._output(len(self.outputs) if is_private else variable, variable)
        if is_private:
            self._private.add(name)
        if self._trace.device == "cuda":
            if symbol.xp.device == "cuda" and not is_private:
                return name
            name += ".get()"
        return name if symbol.shape else f"{name}[()]"

    def _output(self, key: Any, variable: Variable) -> str:
        if key not in self._fresh:
            name = self._fresh[key] = f"out{len(self._fresh)}"
            self.outputs.append((variable, None))
            self._scalars |= {} if variable.type.shape else {name: variable.type.dtype}
            self.allocations.append(
                (name, f"empty({variable.type.shape}, {self._script.constant(variable.type.dtype)})")
            )
        return self._fresh[key]

    def write_over(self, slot: int, symbol: Symbol) -> None:
        """Has the program put a symbol's value in the array that it gets in this slot."""
        self.outputs.append((self._trace.draft.variable(symbol), slot))

    def share_equal(self, outputs: list[Output]) -> tuple[list[Output], list[Type]]:
        """The lowered outputs, without the fresh ones that lowering has found to be the same as an earlier one.

        With them come the types of the fresh ones that are left.
        """
        allocations, self.allocations = iter(self.allocations), []
        firsts: dict[tuple[Output, DType], str] = {}
        kept, aliases, types = [], [], []
        for output, (variable, _) in zip(outputs, self.outputs):
            if output.replaces is None:
                (name, _), key = (allocation := next(allocations)), (output, variable.type.dtype)
                if name not in self._private and firsts.setdefault(key, name) != name:
                    aliases.append(f"{name} = {firsts[key]}")
                    continue
                self.allocations.append(allocation)
                types.append(variable.type)
            kept.append(output)
        self.lines[:0] = aliases
        return kept, types

    def entry(self, x: Tensor) -> str:
        """The expression for the real entry of a symbolic tensor."""
        if x._entry is None or x._entry.state != FRESH or x._entry in self._known_entries:
            return self._tape.name(x._entry, None, "")
        return self._tape.name(x._entry, x._data, self.array(x._data))

    def write_effects(self) -> None:
        """Fills `effects`. A backward pass has none."""

    def finish(self) -> None:
        """Comes last. The entries are made ahead of the tensors that hold them."""
        self.lines[:0] = self._tape.lines()

    def _kept(self, variable: Variable) -> str:
        """The expression for a value that a backward pass will need, as the program has it."""
        trace = self._trace
        if variable in trace.draft.inputs and not trace.is_transient(variable):
            return f"items[{trace.draft.inputs.index(variable)}]"
        self._keeps_arrays = True
        return self._output(variable, variable)

    def reuse_scalars(self) -> None:
        """An output of one element is copied out of its array, so one array can serve every call."""
        reused = {
            name: self._script.constant(np.empty((), dtype))
            for name, dtype in self._scalars.items()
            if name not in self._private and not self._keeps_arrays
        }
        self.allocations = [(name, reused.get(name, allocation)) for name, allocation in self.allocations]

    def export(self, x: Any) -> str:
        """The expression for what eager code would have returned."""
        x = pandas_labels.unlabelled(x)
        constant, pairs = self._script.constant, trees.children(x)
        if isinstance(x, (Live, Data)):
            return x._variable
        if id(x) in self._passed:
            return self._passed[id(x)]
        if type(x) is Plain:
            return self.array(x._tensor._data, is_private=True).removesuffix("" if is_scalar(x._tensor) else "[()]")
        if id(x) in self._known_objects:
            return constant(x)
        if isinstance(x, Tensor):
            return constant(x) if type(whole(x._data)) is not Symbol else self._export_tensor(x)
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
            data, entry = self.array(x._data), self.entry(x)
            name = self._tensors[id(x)] = f"tensor{len(self._tensors)}"
            if x.name is None and (x._entry is None or x._entry.state != FRESH):
                self.lines.append(f"{name} = wrap({data}, {entry})")
            else:
                self.lines.append(f"{name} = tensor({data}, {entry}, {self._script.constant(x.name)})")
            role = SNAPSHOT if type(root(x)) is StandIn else x._role  # a write would not reach a view's base
            if role is SNAPSHOT or (role is not RESULT and not x.shape):
                self.lines.append(f"{name}._role = {self._script.constant(role)}")
            if type(x) is Weak:
                self.lines.append(f"{self._script.constant(weak)}({name})")
            if x.is_leaf and x.grad is not None:
                self.lines.append(f"{name}._grad = {self.export(x.grad)}")
        return self._tensors[id(x)]
