"""Turns a finished trace into a compiled program, and the Python function that launches it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.jit.proxies import Live, Plain
from tapegrad.autograd.jit.script import is_value
from tapegrad.autograd.jit.trace import UNREAD, Source, Trace
from tapegrad.autograd.tape import FRESH, Entry
from tapegrad.autograd.tensor import Tensor, wrap
from tapegrad.autograd.views import root
from tapegrad.backends.compiler.graph import Graph, Output
from tapegrad.backends.compiler.symbolic import Symbol, TraceError
from tapegrad.backends.dtypes import Array


def _is_written(source: Source) -> bool:
    return source.stand_in._data.view != source.symbol.view


def _overlap(tensors: list[Tensor], written: list[bool]) -> bool:
    """Whether a tensor that is written is a view of the same base as another."""
    roots = [id(root(x)) for x in tensors]
    return any(is_written and roots.count(place) > 1 for place, is_written in zip(roots, written))


def _tensor(data: Array, entry: Entry | None, name: str | None = None) -> Tensor:
    tensor = wrap(data)
    tensor._attach(entry)
    tensor._name = name
    return tensor


class Launcher:
    """The launcher's code has four parts: guards, the call, rebuilding the tape, and writing state."""

    def __init__(self, trace: Trace, result: Any, known_objects: Container[int]) -> None:
        self._trace, self._script, self._known_objects = trace, trace.script, known_objects
        self._sources = list(trace.sources.values())
        self._outputs: list[Output] = []
        self._fresh: dict[Any, str] = {}  # the variable of each array that a call allocates
        self._allocations: list[tuple[str, str]] = []
        self._tape: list[str] = []
        self._writes: list[str] = []
        self._entries = {source.entry: f"{source.variable}._entry" for source in self._sources if source.entry}
        self._tensors: dict[int, str] = {id(source.stand_in): source.variable for source in self._sources}
        self._unread: set[int] = set()

        self._guard_aliases()
        for source in self._sources:
            self._write_back(source)
        self._result = self._export(result)
        builder = trace.xp.builder
        self.graph = Graph(builder.inputs, self._outputs, list(builder.checks))

    def _guard_aliases(self) -> None:
        """The trace holds only for calls whose tensors are related to each other as this call's were."""
        script, sources, cause = self._script, self._sources, "which arguments share memory"
        passed = [source.variable for source in sources if not source.is_captured]
        captured = frozenset(id(source.original) for source in sources if source.is_captured)
        for variable in passed if captured else ():
            script.guard(f"id({variable}) not in {script.constant(captured)}", cause)
        if len(passed) > 1:
            distinct = f"len({{{', '.join(f'id({x})' for x in passed)}}}) == {len(passed)}"
            script.guard(" is not ".join(passed) if len(passed) == 2 else distinct, cause)

        written = [_is_written(source) for source in sources]
        if _overlap([source.original for source in sources], written):
            raise TraceError("it writes to a tensor while another view of it is passed in; pass the base, or a .copy()")
        if any(is_written and not source.is_captured for source, is_written in zip(sources, written)):
            everything = ", ".join(source.variable for source in sources)
            script.guard(f"not {script.constant(_overlap)}([{everything}], {script.constant(written)})", cause)
        elif any(written):
            bases = script.constant(frozenset(id(root(x.original)) for x in sources if _is_written(x)))
            for variable in passed:
                script.guard(
                    f"{variable}._base is None or id({script.constant(root)}({variable})) not in {bases}", cause
                )

    def _write_back(self, source: Source) -> None:
        stand_in, variable, script = source.stand_in, source.variable, self._script
        if _is_written(source) and source.original._base is not None:
            if stand_in._entry is not source.entry:
                raise TraceError("a recorded write to a slice that is passed in cannot be compiled; pass its base")
            self._writes.append(f"{variable}._data = {self._array(stand_in._data)}")
        elif _is_written(source):
            if not source.is_captured:
                script.guard(f"{variable}._base is None", f"the type of {source.path}")
            self._outputs.append(Output(self._trace.xp.view(stand_in._data), replaces=source.slot))
        if stand_in._entry is not source.entry:
            self._writes.append(f"{variable}._attach({self._entry(stand_in._entry)})")

        grad = stand_in.current_grad
        if grad is source.grad:
            return
        is_recorded = isinstance(grad, Tensor) and grad._entry is not None
        data = grad._data if isinstance(grad, Tensor) else grad
        if grad is None or is_recorded or source.grad is not UNREAD:
            new = self._export(grad) if grad is None or is_recorded else self._array(data)
            self._writes.append(f"{variable}._grad = {new}")
        else:  # last call's gradient is not needed, so its memory can hold this call's
            self._unread.add(len(self._trace.feeds))
            self._outputs.append(Output(self._trace.xp.view(data), replaces=len(self._trace.feeds)))
            self._trace.feed(f"{variable}._grad", data.shape, data.dtype)

    def _array(self, symbol: Array, is_private: bool = False) -> str:
        """The expression for a symbol's value. Nobody writes to a tensor's array, so tensors can share one."""
        view = self._trace.xp.view(symbol)
        key = len(self._outputs) if is_private else view
        if key not in self._fresh:
            name = self._fresh[key] = f"out{len(self._fresh)}"
            self._outputs.append(Output(view))
            self._allocations.append((name, f"empty({view.shape}, {self._script.constant(view.dtype)})"))
        return self._fresh[key] if view.shape else f"{self._fresh[key]}[()]"

    def _entry(self, entry: Entry | None) -> str:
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
                released = Entry(each.shape, each.dtype, each.op)
                released.release()
                self._entries[each] = constant(released)
                continue
            parents = "".join(f"{self._entry(parent)}, " for parent in each.parents)
            saved = f"{self._saved(tuple(each.args))}, {self._saved(each.out)}, {each.holds_arrays}"
            name = self._entries[each] = f"entry{len(self._entries)}"
            self._tape.append(
                f"{name} = Entry({each.shape}, {constant(each.dtype)}, {constant(each.op)}, ({parents}), {saved})"
            )
        return "None" if entry is None else self._entries[entry]

    def _saved(self, x: Any) -> str:
        if type(x) is tuple:
            return f"({''.join(f'{self._saved(item)}, ' for item in x)})"
        if type(x) is Symbol:
            same = (source for source in self._sources if source.symbol is x and not _is_written(source))
            return next((f"{source.variable}._data" for source in same), None) or self._array(x)
        if isinstance(x, Live):
            return x._variable
        return self._entry(x) if isinstance(x, Entry) else self._script.constant(x)

    def _export(self, x: Any) -> str:
        """The expression for what eager code would have returned."""
        constant, pairs = self._script.constant, trees.children(x)
        if isinstance(x, Live):
            return x._variable
        if type(x) is Plain:
            return self._array(x.as_tensor()._data, is_private=True)
        if isinstance(x, Tensor):
            return constant(x) if type(x._data) is not Symbol else self._export_tensor(x)
        if pairs is not None:
            items = f"({''.join(f'{self._export(item)}, ' for _, item in pairs)})"
            keys = constant(list(x) if isinstance(x, dict) else None)
            return items if type(x) is tuple else f"{constant(trees.rebuild)}({constant(type(x))}, {keys}, {items})"
        if x is None or is_value(x) or id(x) in self._known_objects:
            return constant(x)
        if type(x) is np.ndarray:
            return f"{constant(x)}.copy()"
        raise TraceError(
            f"it returns a {type(x).__name__}, which cannot be made anew on each call; "
            "return tensors, arrays and numbers in tuples, lists, dicts or named tuples"
        )

    def _export_tensor(self, x: Tensor) -> str:
        if id(x) not in self._tensors:
            data, entry = self._array(x._data), self._entry(x._entry)
            name = self._tensors[id(x)] = f"tensor{len(self._tensors)}"
            if x.name is None and (x._entry is None or x._entry.state != FRESH):
                self._tape.append(f"{name} = wrap({data}, {entry})")
            else:
                self._tape.append(f"{name} = tensor({data}, {entry}, {self._script.constant(x.name)})")
            if x.is_leaf and x.grad is not None:
                self._tape.append(f"{name}._grad = {self._export(x.grad)}")
        return self._tensors[id(x)]

    def define(self, executable: Any) -> Callable[[tuple[Any, ...], dict[str, Any]], Any]:
        script, feeds = self._script, self._trace.feeds
        script.names |= {"empty": np.empty, "Entry": Entry, "wrap": wrap, "tensor": _tensor, "run": executable.run}
        script.names |= {"conform": functools.partial(executable.conform, unread=frozenset(self._unread))}
        script.names |= {"finish": executable.finish}
        slots = sorted(output.replaces for output in self._outputs if output.replaces is not None)
        items = [*feeds, *(name for name, _ in self._allocations)]
        call = [
            *(f"{name} = {allocation}" for name, allocation in self._allocations),
            f"items = ({''.join(f'{item}, ' for item in items)})",
            "status = run(items)",
            "if status:",
            "    items = conform(status, items)",
            f"    if items is None: return {script.miss('the dtype or shape of a tensor')}",
            *(f"    {feeds[slot]} = items[{slot}]" for slot in slots if slot not in self._unread),
            "    finish(status, items)",
            *(f"    {feeds[slot]} = items[{slot}]" for slot in slots if slot in self._unread),
        ]
        return script.define(
            "args, kwargs", script.lines, [*call, *self._tape, *self._writes, f"return {self._result}"]
        )
