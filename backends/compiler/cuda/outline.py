"""Cuts a plan that has loops or branches into stretches of plain kernels, between which the host decides what runs.

The kernels of a region are rewritten to use the buffers around it. But some slots of a loop lie somewhere else on each
pass: the rows of stacks, and carries that change places. Each of those gets a word in the table of addresses, which the
GPU itself moves on. So one captured graph serves every pass, and the host has nothing to send between them.
"""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tapegrad.backends.arrays.dtypes import INT64, Shape
from tapegrad.backends.compiler.cuda.adapt import adapt
from tapegrad.backends.compiler.cuda.failures import Failures
from tapegrad.backends.compiler.cuda.launches import make_levels
from tapegrad.backends.compiler.ir.graph import Count
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel, Plan, Step, copy_kernel
from tapegrad.backends.compiler.ir.nodes import Passes, dense_strides

_NUMBER = "*(long long*)({{{}}})"  # the int64 at one of the accesses of a `Bookkeeping`
_LAUNCH_POINTS = 500_000  # A launch takes about as long as so many points of a loop.


class Bookkeeping(NamedTuple):
    """Lines of C for one thread, in which `{0}` stands for the address of the first access, and so on.

    It may have no lines, and only mark a time at which its buffers must hold their values.
    """

    accesses: Sequence[Access]
    lines: Sequence[str] = ()


class Growing(NamedTuple):
    """A stack that the host allocates. It writes the stack's address to `cell`."""

    cell: Access
    row_bytes: int


class Decision(NamedTuple):
    """A loop with these `passes`, or else a branch. The host reads the flag or the count from `subject`.

    A region is a list of items at first, then of launches, and at last of captured graphs. `work` is that of one pass.
    """

    regions: tuple[list[Any], ...]
    subject: Access
    passes: Passes | None = None
    stacks: tuple[Growing, ...] = ()
    work: int = 0


class Report:
    """The place at which the host waits for the GPU, to raise the error of any check that has failed."""


def _whole(buffer: Buffer) -> Access:
    return Access(buffer, 0, ())


class Outline:
    """`items` are levels, and instances of the classes above. The table has `words`, from the given number up."""

    def __init__(self, plan: Plan, volatile: Container[int], words: int) -> None:
        self.words, self.failures = words, Failures(sum(x.kind == "check" for x in plan.all_kernels()))
        self._volatile = {slot for slot in range(len(plan.slots)) if slot in volatile}
        self._first_word = words
        self._constants: dict[int, Buffer] = {}

        # No input is overwritten before the last kernel that can fail, so the report comes just after that.
        kernels, failures = self._rebound(plan.kernels, {}), self.failures
        if not failures.times.size:
            self.items = self._items(kernels)
            return
        cut = 1 + max(place for place, kernel in enumerate(kernels) if kernel.can_fail)
        items = [*self._items(kernels[:cut]), Report(), *self._items(kernels[cut:])]
        kept = [_whole(failures.clock), _whole(failures.times), *(x for each in failures.checks for x in each.accesses)]
        clear = f"for (int i = 0; i < {failures.times.size}; i++) ((long long*)({{1}}))[i] = 0;"
        self.items = [Bookkeeping(kept, [f"{_NUMBER.format(0)} = 1;", clear]), *items]

    def _rebound(self, kernels: Iterable[Kernel], slots: dict[int, Access]) -> list[Kernel]:
        """Copies of the kernels, which use these places for the slots."""

        def rebind(x: Access) -> Access:
            if x.buffer and x.buffer.data is not None:  # Several regions may hold the same constant.
                return x._replace(buffer=self._constants.setdefault(id(x.buffer.data), x.buffer))
            start = slots.get(x.storage)  # type: ignore[arg-type]
            return x._replace(buffer=start.buffer, offset=start.offset + x.offset) if start else x

        new: dict[Kernel, Kernel] = {}
        for kernel in kernels:
            after = {new[x] for x in kernel.after}
            new[kernel] = replace(kernel, accesses=list(map(rebind, kernel.accesses)), after=after)
        return list(new.values())

    def _items(self, kernels: Iterable[Kernel]) -> list[Any]:
        items: list[Any] = []
        stretch: list[Kernel] = []
        finishers: dict[Kernel, set[Kernel]] = {}
        for kernel in kernels:
            kernel.after = set().union(*[finishers[x] for x in kernel.after if x in finishers])
            if kernel.passes:
                items += [*self._levels(stretch), *self._loop(kernel, kernel.passes)]
            elif kernel.regions:
                flag, copies = self._settled(kernel.accesses[0]._replace(strides=()), (), kernel.after)
                items += [*self._levels([*stretch, *copies]), *self._branch(kernel, flag)]
            elif kernel.kind == "host":
                added, finishers[kernel] = self._host_call(kernel)
                stretch += added
            else:
                stretch += self.failures.watch(kernel) if kernel.kind == "check" else [kernel]
                finishers[kernel] = {stretch[-1]}
            if kernel.regions:
                stretch, finishers = [], {}
        return [*items, *self._levels(stretch)]

    def _settled(self, access: Access, shape: Shape, after: set[Kernel]) -> tuple[Access, list[Kernel]]:
        """A place that the host knows without asking the GPU, and any copy to or from there that this takes."""
        buffer = access.buffer
        if buffer is None or buffer.slot is None or buffer.slot < self._first_word or 0 in shape:
            return access, []
        place = Access(Buffer(math.prod(shape), buffer.dtype), 0, dense_strides(shape), access.writes)
        copy = copy_kernel(shape, place, access) if access.writes else copy_kernel(shape, access, place)
        return place, [replace(copy.coalesced(), after=set(after))]

    def _host_call(self, kernel: Kernel) -> tuple[list[Kernel], set[Kernel]]:
        """The call with its copies, and those of them that later kernels must wait for."""
        before, after = [], []
        for i, (access, shape) in enumerate(zip(kernel.accesses, kernel.shapes)):
            kernel.accesses[i], copies = self._settled(access, shape, {kernel} if access.writes else kernel.after)
            (after if access.writes else before).extend(copies)
        kernel.after = kernel.after.union(before)
        return [*before, kernel, *after], {kernel, *after}

    def _levels(self, kernels: list[Kernel]) -> list[Any]:
        adapted, _, flags = adapt(kernels, self._volatile)
        return make_levels(adapted, flags)

    def _branch(self, kernel: Kernel, flag: Access) -> list[Any]:
        slots = dict(enumerate(kernel.accesses))
        sides = tuple([self._items(self._rebound(side.kernels, slots)) for side in kernel.regions])
        return [Bookkeeping([*kernel.accesses, flag]), Decision(sides, flag), Bookkeeping(kernel.accesses)]

    def _loop(self, kernel: Kernel, passes: Passes) -> list[Any]:
        """Each pass starts by moving the position and the words on, so the loop starts with them one step back."""
        (body,), outer = kernel.regions, kernel.accesses
        sizes = [math.prod(slot.shape) for slot in body.slots]
        pitches = {i: sizes[i] if i in passes.growing else x.strides[0] for i, x in enumerate(outer) if i}
        pitches = {i: pitch * body.slots[i].dtype.itemsize for i, pitch in pitches.items() if pitch}
        words = {slot: self.words + place for place, slot in enumerate([*pitches, *passes.moves])}
        self.words += len(words)
        self._volatile.update(words.values())
        slots = dict(enumerate(outer)) | {0: _whole(Buffer(1, INT64))}
        slots |= {i: _whole(Buffer(sizes[i], body.slots[i].dtype, word)) for i, word in words.items()}
        stacks = {i: Growing(_whole(Buffer(1, INT64)), pitches[i]) for i in sorted(passes.growing) if outer[i].writes}

        accesses = [*(stacks[i].cell if i in stacks else x for i, x in enumerate(outer)), slots[0]]
        position = _NUMBER.format(len(outer))
        count = passes.count if isinstance(passes.count, int) else _NUMBER.format(0)
        start = [f"{position} = {count if passes.reverse else -1};"]
        start += [f"table[{words[source]}] = (word)({{{slot}}});" for slot, source in passes.moves.items()]
        step = [f"{position} += {-1 if passes.reverse else 1};"]
        for slot, pitch in pitches.items():
            first_row = _NUMBER.format(slot) if slot in passes.growing else f"({{{slot}}})"
            step.append(f"table[{words[slot]}] = (word){first_row} + {position} * {pitch}LL;")
        step += [f"const word moved{slot} = table[{words[source]}];" for slot, source in passes.moves.items()]
        step += [f"table[{words[slot]}] = moved{slot};" for slot in passes.moves]
        tick = [f"{_NUMBER.format(len(accesses))} += 1;"] if self.failures.times.size else []
        accesses += [_whole(self.failures.clock)] * len(tick)

        items = [Bookkeeping(accesses, [*step, *tick]), *self._items(self._rebound(body.kernels, slots))]
        work = sum(x.points + _LAUNCH_POINTS for x in body.kernels) + _LAUNCH_POINTS
        decision = Decision((items,), outer[passes.count is Count.WHILE], passes, tuple(stacks.values()), work)
        copies = [(slots[passes.moves[i]], outer[i]) for i in passes.carries if i in passes.moves]
        copies += [(stack.cell, outer[i]) for i, stack in stacks.items()]
        return [Bookkeeping(accesses, start), decision, *self._levels(_copy_at_once(copies)), Bookkeeping(accesses)]


def _copy_at_once(pairs: list[tuple[Access, Access]]) -> list[Kernel]:
    """Kernels that copy whole buffers. One may be where another must go, so each point loads all before it stores."""
    groups: dict[Any, list[tuple[Access, Access]]] = {}
    for source, target in pairs:
        assert source.buffer is not None
        groups.setdefault((source.buffer.size, source.buffer.dtype), []).append((source, target))
    kernels = []
    for (size, dtype), group in groups.items():
        accesses = [pair[side]._replace(strides=(1,), writes=bool(side)) for side in (0, 1) for pair in group]
        loads = [Step("load", dtype, (), i) for i in range(len(group))]
        stores = [Step("set", dtype, (i,), len(group) + i) for i in range(len(group))]
        kernels.append(Kernel("loop", (size,), (), accesses, (*loads, *stores)))
    return kernels
