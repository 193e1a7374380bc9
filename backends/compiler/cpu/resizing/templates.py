"""Describes a loop, a branch or a series of tiny kernels with a `Word` in place of each number that varies.

`control_code.py` writes its code from that description. Only the tiny kernels are part of it. Each run of others
becomes one kernel of the kind "calls", whose word is a table. So how threads share them makes no difference to it.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from tapegrad.backends.compiler.cpu.callbacks import Needs
from tapegrad.backends.compiler.cpu.control_code import emit_series
from tapegrad.backends.compiler.cpu.kernel_functions import steps_as_key
from tapegrad.backends.compiler.cpu.layout import Layout, place_of
from tapegrad.backends.compiler.cpu.llvm_text import Word
from tapegrad.backends.compiler.cpu.phases import Phase, alone
from tapegrad.backends.compiler.cpu.resizing.general_kernels import Request, Requests, in_tiny_order, is_known, routine
from tapegrad.backends.compiler.cpu.resizing.varying import Varying, has_varying, is_varying_stride
from tapegrad.backends.compiler.cpu.stages import is_tiny, most_tiny_points
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel, Plan, Slot

_LARGE: Any = Word(-1)  # the size of a buffer, which the code never needs
_LARGEST_BY_VALUE = 4096  # bytes of a constant


class Calls(NamedTuple):
    """A word that is to be the address of a table of these stages."""

    stages: list[list[list[Request]]]


class _Outline(Layout):
    """What the code needs of a layout."""

    def __init__(self, slots: list[Slot]) -> None:
        self.slots, self.inside, self.phases, self.work = slots, {}, [], 0
        self.offsets: dict[Buffer, Any] = {}

    def place(self, access: Access) -> tuple[int, int]:
        if access.buffer in self.offsets:
            return 1 + len(self.slots), self.offsets[access.buffer]
        return place_of(access, len(self.slots), {})


class Template:
    """The `request` that runs some kernels of a layout. Whatever goes into an outline also goes into the key."""

    def __init__(
        self, layout: Layout, kernels: list[Kernel], needs: Needs, requests: Requests, keeps: list[Any]
    ) -> None:
        self.needs, self.requests, self.keeps = needs, requests, keeps
        self.outermost = layout
        self.words: list[Any] = []
        self.key: list[Hashable] = [len(layout.slots), *map(len, needs.stacks)]
        self.most_points = most_tiny_points(list(Plan([], kernels).all_kernels()))
        own_needs = Needs()
        own_needs.stacks += needs.stacks
        part = _Part(self, layout, layout.slots, list(map(alone, kernels)))
        outline, kept = part.outline, part.noted_buffers(layout.used_after(kernels))
        series = [kernel for phase in outline.phases for _, kernel in phase.parts]
        body = functools.partial(emit_series, outline, series, own_needs, kept)
        self.request = Request(routine(tuple(self.key), body), self.words)

    def word(self, number: Any) -> Any:
        self.words.append(number)
        return Word(len(self.words) - 1)

    def given(self, number: Any) -> Any:
        return self.word(number) if type(number) is Varying else number


class _Part:
    """Makes the `outline` of some phases of one layout."""

    def __init__(self, template: Template, layout: Layout, slots: list[Slot], phases: list[Phase]) -> None:
        self._template, self._layout, self.outline = template, layout, _Outline(slots)
        self._buffers: dict[Buffer | None, Any] = {None: None}
        self._numbers: dict[Buffer | None, int] = {None: -1}
        self._has_varying_places = layout is template.outermost or _has_varying_temporaries(layout)
        phases = list(self._singly(phases))
        self._used = {x.buffer for phase in phases if self._is_inline(phase) for x in phase.parts[0][1].accesses}
        before = len(template.words)
        for is_inline, group in itertools.groupby(phases, self._is_inline):
            run = list(group)
            kernels = [self._kernel(phase.parts[0][1]) for phase in run] if is_inline else [self._calls(run)]
            self.outline.phases += map(alone, kernels)
        work = int(layout.work)
        self.outline.work = template.word(work) if len(template.words) > before else work
        template.key.append(("end", self.outline.work))

    def noted_buffers(self, buffers: Iterable[Buffer | None]) -> set[Buffer | None]:
        made = set(map(self._buffer, buffers))
        self._template.key.append(frozenset(map(self._numbers.__getitem__, made)))
        return made

    def _singly(self, phases: Iterable[Phase]) -> Iterable[Phase]:
        for phase in phases:
            yield from map(alone, tasks[0]) if len(tasks := phase.tasks()) == 1 else [phase]

    def _is_tiny(self, phase: Phase) -> bool:
        return len(phase.tasks()) == 1 and is_tiny(phase.parts[0][1], self._template.most_points)

    def _is_inline(self, phase: Phase) -> bool:
        kernel = phase.parts[0][1]
        return bool(kernel.regions) or kernel.on_host or (self._is_tiny(phase) and is_known(kernel))

    def _buffer(self, x: Buffer | None, is_large: bool = False) -> Any:
        if x not in self._buffers:
            assert x is not None
            made = self._buffers[x] = Buffer(
                _LARGE if is_large or type(x.size) is Varying else x.size, x.dtype, x.slot, x.data
            )
            self._numbers[made], detail = len(self._numbers), x.slot
            if x.is_temporary:
                _, offset = self._layout.place(Access(x, 0, ()))
                detail = self.outline.offsets[made] = (
                    self._template.word(offset) if self._has_varying_places else offset
                )
            elif x.data is not None:
                detail = x.data.tobytes() if x.nbytes <= _LARGEST_BY_VALUE else id(x.data)
            self._template.key.append((made.size, x.dtype, x.is_temporary, x.data is None, detail))
        return self._buffers[x]

    def _noted(self, kernel: Kernel, *more: Hashable) -> Kernel:
        accesses = [(self._numbers[x.buffer], *x[1:]) for x in kernel.accesses]
        parts = kernel.kind, kernel.shape, kernel.reduced, kernel.function, steps_as_key(kernel.steps)
        self._template.key.append((*parts, *accesses, *more))
        return kernel

    def _whole(self, x: Access) -> Access:
        return Access(self._buffer(x.buffer), 0, (), x.writes)

    def _calls(self, phases: list[Phase]) -> Kernel:
        template, layout, stages = self._template, self._layout, list[list[list[Request]]]()
        for phase in phases:
            if self._is_tiny(phase):
                stage = [in_tiny_order(phase.parts[0][1], layout, template.requests, template.keeps)]
            else:
                stage = [[template.requests.of(x, layout) for x in task] for task in phase.tasks()]
            if stages and len(stage) == len(stages[-1]) == 1:
                stages[-1][0] += stage[0]
            else:
                stages.append(stage)
        parts = [part for phase in phases for _, part in phase.parts]
        # The code must find each slot, and save what it holds in registers. Other temporaries are nothing to it.
        seen = [x for part in parts for x in part.accesses if x.buffer and x.buffer.data is None]
        accesses = {self._whole(x) for x in seen if x.buffer in self._used or not x.buffer.is_temporary}  # type: ignore[union-attr]
        work = int(layout.work) * len(phases) // len(layout.phases)  # only Ctrl-C depends on it
        words = template.word(Calls(stages)), template.word(work)
        in_order = sorted(accesses, key=lambda x: (self._numbers[x.buffer], x.writes))
        return self._noted(Kernel("calls", (), (), in_order, function=words))

    def _kernel(self, kernel: Kernel) -> Kernel:
        template = self._template
        if kernel.regions:
            return self._control(kernel)
        if kernel.on_host:
            flag = kernel.accesses[:1] * (kernel.kind == "check")
            accesses = [self._whole(x)._replace(offset=int(x.offset)) for x in flag]
            accesses += map(self._whole, kernel.accesses[len(flag) :])
            call = template.word(template.needs.host_call(kernel, self._layout.place))
            return self._noted(Kernel(kernel.kind, (), (), accesses, function=call))
        accesses = [
            Access(self._buffer(x.buffer), template.given(x.offset), tuple(map(int, x.strides)), *x[3:])
            for x in kernel.accesses
        ]
        return self._noted(Kernel(kernel.kind, kernel.shape, kernel.reduced, accesses, kernel.steps))

    def _control(self, kernel: Kernel) -> Kernel:
        template, passes, layouts = self._template, kernel.passes, self._layout.inside[kernel]
        sizes = [math.prod(x.shape) for x in layouts[0].slots]
        accesses = []
        for slot, x in enumerate(kernel.accesses):
            pitch = template.word(x.strides[0]) if is_varying_stride(x.strides[0]) else int(x.strides[0])
            offset = template.given(x.offset) if slot and pitch else int(x.offset)
            is_arena = slot == len(kernel.accesses) - 1  # of the regions, which the code only points into
            accesses.append(Access(self._buffer(x.buffer, is_arena), offset, (pitch,), x.writes))
        needed: dict[int, Any] = {}  # the code reads the sizes of these slots. Those that change places share a word
        if passes:
            if made := sorted(slot for slot in passes.growing if kernel.accesses[slot].writes):
                template.needs.stacks.append([sizes[slot] * layouts[0].slots[slot].dtype.itemsize for slot in made])
            moving = {sizes[slot]: template.given(sizes[slot]) for slot in passes.moves}
            needed = {slot: template.given(sizes[slot]) for slot in passes.growing}
            needed |= {slot: moving[sizes[slot]] for slot in passes.moves}
            passes = passes._replace(count=template.given(passes.count))
        slots = [
            x._replace(shape=(needed.get(slot, _LARGE),)) if has_varying(*x.shape) else x
            for slot, x in enumerate(layouts[0].slots)
        ]
        result = Kernel(kernel.kind, (), (), accesses, passes=passes)
        self._noted(result, *slots, passes and passes._replace(moves=tuple(passes.moves.items())))  # type: ignore[arg-type]
        outlines = [_Part(template, layout, slots, layout.phases).outline for layout in layouts]
        result.regions = tuple([Plan(slots, [x.parts[0][1] for x in outline.phases]) for outline in outlines])
        self.outline.inside[result] = list(outlines)
        return result


def _has_varying_temporaries(layout: Layout) -> bool:
    inner = (x for layouts in layout.inside.values() for x in layouts)
    return any(type(x.size) is Varying for x in layout.offsets) or any(map(_has_varying_temporaries, inner))
