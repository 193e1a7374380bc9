"""Finds the code for a plan whose lengths vary, and compiles only what no other lengths have needed."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from tapegrad.backends.compiler.cpu import jobs
from tapegrad.backends.compiler.cpu.callbacks import Needs, host_kernel, host_words
from tapegrad.backends.compiler.cpu.executable import Linked
from tapegrad.backends.compiler.cpu.layout import Layout
from tapegrad.backends.compiler.cpu.llvm_text import INT64, Module
from tapegrad.backends.compiler.cpu.native import address_of
from tapegrad.backends.compiler.cpu.resizing.general_kernels import (
    Request,
    Requests,
    Routine,
    in_tiny_order,
    is_known,
    routine,
)
from tapegrad.backends.compiler.cpu.resizing.templates import Calls, Template
from tapegrad.backends.compiler.cpu.stages import Series, make_stages
from tapegrad.backends.compiler.cpu.target import Target
from tapegrad.backends.compiler.ir.kernels import Plan

_CALL_BYTES = 200  # of the tables for one

Stages = Sequence[Sequence[Sequence[Request]]]


def link_general(requests: Requests, plan: Plan, layout: Layout, needs: Needs, target: Target) -> Linked:
    keeps: list[Any] = []

    def requests_for(series: Series) -> Iterator[Request]:
        if series[0].on_host:
            yield Request(routine(host_kernel, host_kernel), host_words(series[0], layout.place, needs))
        elif len(series) == 1 and not series[0].regions:
            yield requests.of(series[0], layout)
        else:
            for are_known, group in itertools.groupby(series, lambda x: bool(x.regions) or is_known(x)):
                kernels = list(group)
                if are_known:
                    yield Template(layout, kernels, needs, requests, keeps).request
                else:
                    yield from (x for kernel in kernels for x in in_tiny_order(kernel, layout, requests, keeps))

    stages = [
        [[x for series in task for x in requests_for(series)] for task in stage] for stage in make_stages(layout.phases)
    ]
    called = [x.routine for x in _all_requests(stages)]
    nbytes = _compile([x for x in dict.fromkeys(called) if not x.library], target)
    return Linked(_calls(stages, keeps), (keeps, set(called)), nbytes + _CALL_BYTES * len(called))


def _all_requests(stages: Stages) -> Iterator[Request]:
    for request in (x for stage in stages for task in stage for x in task):
        yield request
        if Calls in map(type, request.words):
            yield from (x for word in request.words if type(word) is Calls for x in _all_requests(word.stages))


def _compile(routines: list[Routine], target: Target) -> int:
    """Gives the bytes that they take."""
    if not routines:
        return 0
    module = Module(target)
    names = [module.define(x.body, INT64, INT64) for x in routines]
    library = module.load()
    for x, name in zip(routines, names):
        x.address, x.library = library.address(name), library
    return library.nbytes


def _calls(stages: Stages, keeps: list[Any]) -> list[jobs.Stage]:
    def table(calls: Calls) -> int:
        words, tables = jobs.lay_out(_calls(calls.stages, keeps), 0)
        keeps.append(tables.placed(words))
        return address_of(keeps[-1])

    def call(x: Request) -> jobs.Call:
        has_tables = Calls in map(type, x.words)
        return x.routine.address, [table(y) if type(y) is Calls else y for y in x.words] if has_tables else x.words

    return [[list(map(call, task)) for task in stage] for stage in stages]
