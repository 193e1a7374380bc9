"""Finds the code for a plan whose lengths vary, and compiles only what no other lengths have needed."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Hashable, Sequence
from typing import Any

from tapegrad.backends.compiler.cpu import jobs
from tapegrad.backends.compiler.cpu.callbacks import Needs, host_kernel, host_words
from tapegrad.backends.compiler.cpu.executable import Linked
from tapegrad.backends.compiler.cpu.layout import Layout
from tapegrad.backends.compiler.cpu.llvm_text import INT64, Module
from tapegrad.backends.compiler.cpu.native import address_of
from tapegrad.backends.compiler.cpu.resizing.general_kernels import Request, in_tiny_order, is_known, request_for
from tapegrad.backends.compiler.cpu.resizing.templates import Calls, Template
from tapegrad.backends.compiler.cpu.stages import Series, make_stages
from tapegrad.backends.compiler.cpu.target import Library, Target
from tapegrad.backends.compiler.ir.kernels import Plan

_CALL_BYTES = 200  # of the tables for one


class _Code:
    """A function in a library, which lasts as long as some executable calls it. It may point into its `body`."""

    def __init__(self, library: Library, name: str, body: Any) -> None:
        self.address, self._keeps = library.address(name), (library, body)


_compiled: weakref.WeakValueDictionary[Hashable, _Code] = weakref.WeakValueDictionary()


def link_general(plan: Plan, layout: Layout, needs: Needs, target: Target) -> Linked:
    return _Linker(layout, needs, target).link(plan)


class _Linker:
    def __init__(self, layout: Layout, needs: Needs, target: Target) -> None:
        self._layout, self._needs, self._target = layout, needs, target
        self._keeps: list[Any] = []
        self._codes: dict[Hashable, _Code] = {}
        self._missing: dict[Hashable, Request] = {}
        self._count = 0

    def link(self, plan: Plan) -> Linked:
        stages = [
            [[x for series in task for x in self._requests(series)] for task in stage]
            for stage in make_stages(self._layout.phases)
        ]
        self._find(stages)
        nbytes = self._compile() if self._missing else 0
        calls = self._calls(stages)
        return Linked(calls, (self._keeps, list(self._codes.values())), nbytes + _CALL_BYTES * self._count)

    def _requests(self, series: Series) -> list[Request]:
        layout, first = self._layout, series[0]
        if first.on_host:
            return [Request(host_kernel, host_kernel, host_words(first, layout.place, self._needs))]
        if not first.regions and len(series) == 1:
            return [request_for(first, layout, self._target)]
        requests = []
        for are_known, group in itertools.groupby(series, lambda x: bool(x.regions) or is_known(x)):
            if are_known:
                requests.append(Template(layout, list(group), self._needs, self._target, self._keeps).request)
            else:
                requests += [x for kernel in group for x in in_tiny_order(kernel, layout, self._target, self._keeps)]
        return requests

    def _find(self, stages: Sequence[Sequence[Sequence[Request]]]) -> None:
        for request in (x for stage in stages for task in stage for x in task):
            self._count += 1
            if code := _compiled.get((self._target, request.key)):
                self._codes[id(request)] = code
            else:
                self._missing[id(request)] = request
            for word in request.words:
                if type(word) is Calls:
                    self._find(word.stages)

    def _compile(self) -> int:
        module = Module(self._target)
        names = {key: module.define(x.body, INT64, INT64, key=x.key) for key, x in self._missing.items()}
        library = module.load()
        for key, x in self._missing.items():
            self._codes[key] = _compiled.setdefault((self._target, x.key), _Code(library, names[key], x.body))
        return library.nbytes

    def _calls(self, stages: Sequence[Sequence[Sequence[Request]]]) -> list[jobs.Stage]:
        def call(x: Request) -> jobs.Call:
            return self._codes[id(x)].address, [self._table(y) if type(y) is Calls else y for y in x.words]

        return [[list(map(call, task)) for task in stage] for stage in stages]

    def _table(self, calls: Calls) -> int:
        words, tables = jobs.lay_out(self._calls(calls.stages), 0)
        self._keeps.append(tables.placed(words))
        return address_of(self._keeps[-1])
