"""Turns a finished trace into a graph, and into the Python function that launches its compiled form."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.aliases import guard_aliases
from tapegrad.autograd.jit.results import Results
from tapegrad.autograd.jit.trace import UNREAD, Source, Trace
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.arrays.dtypes import Array, is_complex
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS
from tapegrad.backends.compiler.cpu.resizing.resizable import Resizable
from tapegrad.backends.compiler.ir.nodes import NodeGraph
from tapegrad.backends.compiler.ir.symbols import Symbol, TraceError
from tapegrad.backends.compiler.lowering.lower import lower
from tapegrad.backends.compiler.plan import MISFIT, Plan, Slot, plan


def _keep(items: tuple[Array, ...], *read: tuple[Tensor, int]) -> None:
    """Gives tensors the copies that the program needed, say of a transposed array, so that each is made once."""
    for tensor, slot in read:
        if tensor._base is None:
            tensor._data = items[slot]


class Launcher:
    """The launcher's code has four parts: guards, the call, making the results, and writing state.

    If the function `raises`, its `result` is the exception, and it writes to no tensor.
    """

    def __init__(self, trace: Trace, results: Results, result: Any, raises: bool = False) -> None:
        self._trace, self._script, self._results = trace, trace.script, results
        self._writes: list[str] = []
        self._unread: set[int] = set()  # the slots whose old values the program does not need
        self._lasting: set[int] = set()  # those that tend to hold the same array from call to call

        sources = list(trace.sources.values())
        guard_aliases(trace.script, sources)
        for source in sources:
            self._place(source)
            if not raises:
                self._write_back(source)
                self._write_gradient(source)
        results.write_effects()
        self._result = f"{'raise' if raises else 'return'} {results.export(result)}"
        results.finish()
        if trace.device == "cuda":
            self._upload({x.slot for x in sources if x.is_captured and x.original._is_roaming()})
        self._lasting |= {source.slot for source in sources if source.is_captured and self._is_local(source.symbol)}
        self.device = trace.device
        self.graph = trace.draft.finish([x for x, _ in results.outputs], [slot for _, slot in results.outputs])

    def plan(self) -> Plan:
        """The graph's kernels. This settles which arrays the launcher must allocate, so it comes before the rest."""
        nodes = lower(self.graph, self.device)
        outputs, fresh = self._results.share_equal(nodes.outputs)
        slots, kernels = plan(NodeGraph(nodes.inputs, outputs, nodes.checks), joins_loops=self.device == "cpu")
        # The kernels take a complex array for pairs of floats, but a call is checked against the graph's types.
        types = [*(x.type for x in self.graph.inputs), *fresh]
        return Plan([Slot(*type, x.written) if is_complex(type) else x for type, x in zip(types, slots)], kernels)

    @property
    def volatile(self) -> frozenset[int]:
        """The slots that hold another array on each call."""
        return frozenset(range(len(self._trace.feeds) + len(self._results.allocations))) - self._lasting

    def _is_local(self, symbol: Symbol) -> bool:
        return symbol.xp.device == self._trace.device

    def _place(self, source: Source) -> None:
        """The program checks the device of an array that it takes as it is. Others are checked or moved here."""
        data, script = f"{source.variable}._data", self._script
        if source.is_captured and source.original._is_roaming() and DEVICE_ARRAYS:
            script.lines.append(f"{data} = to_device({data})")
        elif self._trace.device == "cuda":
            is_overwritten = source.is_written and source.original._base is None  # so it cannot be a host's number
            if not (self._is_local(source.symbol) and (source.symbol.shape or is_overwritten)):
                script.guard(f"{source.variable}.device == {source.original.device!r}", f"the device of {source.path}")

    def _upload(self, moved: set[int]) -> None:
        for slot, symbol in enumerate(self._trace.symbols):
            is_passed_by_value = not symbol.shape and not is_complex(symbol)
            if is_passed_by_value or slot in moved:
                continue
            if self._trace.is_plain(symbol) or not self._is_local(symbol):
                self._trace.feeds[slot] = f"to_device({self._trace.feeds[slot]})"

    def _write_back(self, source: Source) -> None:
        stand_in, variable, script, results = source.stand_in, source.variable, self._script, self._results
        is_elsewhere = not self._is_local(source.symbol) and not (source.is_captured and source.original._is_roaming())
        is_batch = Batched in (type(stand_in._data), type(source.original._data))
        if source.is_written and is_batch and source.original._base is None:
            self._writes.append(f"{variable}._take({results.array(stand_in._data)})")
        elif source.is_written and (source.original._base is not None or is_elsewhere):
            if source.original._base is not None and stand_in._entry is not source.entry:
                raise TraceError("a recorded write to a slice that is passed in cannot be compiled; pass its base")
            self._writes.append(f"{variable}._data = {results.array(stand_in._data)}")
        elif source.is_written:
            if not source.is_captured:
                script.guard(f"{variable}._base is None", f"the type of {source.path}")
            results.write_over(source.slot, stand_in._data)
        if stand_in._entry is not source.entry:
            self._writes.append(f"{variable}._attach({results.entry(stand_in)})")

    def _write_gradient(self, source: Source) -> None:
        grad, variable, results = source.stand_in.current_grad, source.variable, self._results
        if grad is source.grad:
            return
        is_recorded = isinstance(grad, Tensor) and grad._entry is not None
        data = grad._data if isinstance(grad, Tensor) else grad
        if grad is None or is_recorded or source.grad is not UNREAD or not self._is_local(data):
            new = results.export(grad) if grad is None or is_recorded else results.array(data)
            self._writes.append(f"{variable}._grad = {new}")
        else:  # last call's gradient is not needed, so its memory can hold this call's
            self._unread.add(len(self._trace.feeds))
            if source.is_captured:
                self._lasting.add(len(self._trace.feeds))
            results.write_over(len(self._trace.feeds), data)
            self._trace.feed(f"{variable}._grad", data.shape, data.dtype, self._trace.device)

    @property
    def unread(self) -> frozenset[int]:
        return frozenset(self._unread)

    def define(self, executable: Any, calls_python: bool) -> Callable[[tuple[Any, ...], dict[str, Any]], Any]:
        """The launcher as a Python function. A program that `calls_python` might be launched again while it runs."""
        script, feeds, results = self._script, self._trace.feeds, self._results
        if self.device == "cpu" and not calls_python:
            results.reuse_scalars()
        if isinstance(executable, Resizable):
            script.names["at"], prefix = executable.at, "sized."
            choice = [
                f"sized = at({tuple(self._trace.sizes.lengths)})",
                f"if sized is None: return {script.miss('a length')}",
            ]
        else:
            script.names |= {"conform": functools.partial(executable.conform, unread=self.unread)}
            script.names |= {"run": executable.run, "finish": executable.finish}
            choice, prefix = [], ""
        slots = sorted(slot for slot in self.graph.replaces if slot is not None)
        items = [*feeds, *(name for name, _ in results.allocations)]
        read = [x for x in self._trace.sources.values() if x.symbol.shape and not x.is_written]
        kept = ", ".join(
            f"({x.variable}, {x.slot})" for x in read if self._is_local(x.symbol) and x.stand_in._data is x.symbol
        )
        call = [
            *choice,
            *(f"{name} = {allocation}" for name, allocation in results.allocations),
            f"items = ({''.join(f'{item}, ' for item in items)})",
            f"status = {prefix}run(items)",
            "if status:",
            f"    items = {prefix}conform(status, items)",
            f"    if items is None: return {script.miss('the dtype, shape or device of a tensor')}",
            *(f"    {feeds[slot]} = items[{slot}]" for slot in slots if slot not in self._unread),
            *([f"    if status == {MISFIT}: {script.constant(_keep)}(items, {kept})"] if kept else []),
            f"    {prefix}finish(status, items)",
            *(f"    {feeds[slot]} = items[{slot}]" for slot in slots if slot in self._unread),
        ]
        ending = [*results.lines, *self._writes, *results.effects, self._result]
        return script.define("args, kwargs", script.lines, [*call, *ending])
