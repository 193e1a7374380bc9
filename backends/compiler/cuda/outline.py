"""Cuts a plan that has loops or branches into stretches of plain kernels, between which the host decides what runs.

The kernels of a region are rewritten to use the buffers around it. But some slots of a loop lie somewhere else on each
pass: the rows of stacks, and carries that change places. Each of those gets a word in the table of addresses, which the
GPU itself moves on. So one captured graph serves every pass, and the host has nothing to send between them.

A small loop or branch is not cut at all. It becomes a `Resident`: one kernel that makes its own decisions.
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
from tapegrad.backends.compiler.cuda.nests import Nest, can_nest
from tapegrad.backends.compiler.cuda.rebinding import Rebinder, copy_at_once, row_pitches, whole
from tapegrad.backends.compiler.cuda.residents import Resident
from tapegrad.backends.compiler.cuda.teams import LAUNCH_TRIPS
from tapegrad.backends.compiler.ir.graph import Count
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel, Plan, copy_kernel
from tapegrad.backends.compiler.ir.nodes import Passes, dense_strides

_NUMBER = "*(long long*)({{{}}})"  # the int64 at one of the accesses of a `Bookkeeping`
_LAUNCH_POINTS = 500_000  # A launch takes about as long as so many points of a loop.
_ONCE = Passes(1, False, (), {}, frozenset())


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

    A region is a list of items at first, then of launches, and at last of captured graphs. `work` is that of one run
    of it. If it has a `stride`, a run makes so many passes, and stops by itself when the loop ends.
    """

    regions: tuple[list[Any], ...]
    subject: Access
    passes: Passes | None = None
    stacks: tuple[Growing, ...] = ()
    work: int = 0
    stride: int | None = None

    @property
    def runs(self) -> int | None:
        """How often the host launches a loop's region, if that is known beforehand."""
        count = self.passes and self.passes.count
        return -(-count // (self.stride or 1)) if isinstance(count, int) else None


class Report:
    """The place at which the host waits for the GPU, to raise the error of any check that has failed."""


def _growing_stacks(kernel: Kernel) -> dict[int, Growing]:
    """Those that a loop writes, by their slots."""
    written = [i for i in sorted((kernel.passes or _ONCE).growing) if kernel.accesses[i].writes]
    return {i: Growing(whole(Buffer(1, INT64)), row_pitches(kernel)[i]) for i in written}


class Outline:
    """`items` are levels, and instances of the classes above. The table has `words`, from the given number up."""

    def __init__(self, plan: Plan, volatile: Container[int], words: int) -> None:
        self.words, self.failures = words, Failures(sum(x.kind == "check" for x in plan.all_kernels()))
        self._volatile = {slot for slot in range(len(plan.slots)) if slot in volatile}
        self._first_word = words
        self._rebound = Rebinder()

        # No input is overwritten before the last kernel that can fail, so the report comes just after that.
        kernels, failures = self._rebound(plan.kernels, {}), self.failures
        if not failures.times.size:
            self.items = self._items(kernels)
            return
        cut = 1 + max(place for place, kernel in enumerate(kernels) if kernel.can_fail)
        items = [*self._items(kernels[:cut]), Report(), *self._items(kernels[cut:])]
        kept = [whole(failures.clock), whole(failures.times), *(x for each in failures.checks for x in each.accesses)]
        clear = f"for (int i = 0; i < {failures.times.size}; i++) ((long long*)({{1}}))[i] = 0;"
        self.items = [Bookkeeping(kept, [f"{_NUMBER.format(0)} = 1;", clear]), *items]

    def _items(self, kernels: Iterable[Kernel]) -> list[Any]:
        items: list[Any] = []
        stretch: list[Kernel] = []
        finishers: dict[Kernel, set[Kernel]] = {}
        for kernel in kernels:
            kernel.after = set().union(*[finishers[x] for x in kernel.after if x in finishers])
            if kernel.regions and (inside := self._in_one_kernel(kernel)):
                items += [*self._levels(stretch), *inside]
            elif kernel.passes:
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
        before: list[Kernel] = []
        after: list[Kernel] = []
        for i, (access, shape) in enumerate(zip(kernel.accesses, kernel.shapes)):
            kernel.accesses[i], copies = self._settled(access, shape, {kernel} if access.writes else kernel.after)
            (after if access.writes else before).extend(copies)
        kernel.after = kernel.after.union(before)
        return [*before, kernel, *after], {kernel, *after}

    def _levels(self, kernels: list[Kernel]) -> list[Any]:
        adapted, _, flags = adapt(kernels, self._volatile)
        return make_levels(adapted, flags)

    def _in_one_kernel(self, kernel: Kernel) -> list[Any]:
        """The items for a loop or a branch as a resident, or none if it cannot be one or would be slower."""
        if not can_nest(kernel):
            return []
        passes, stacks, checks = kernel.passes or _ONCE, _growing_stacks(kernel), len(self.failures.checks)
        nest = Nest(kernel, {slot: stack.cell for slot, stack in stacks.items()}, self._rebound, self.failures)
        resident = Resident(nest, [kernel.accesses[i] for i in passes.carries])
        if not resident.pays():
            del self.failures.checks[checks:]
            return []
        stride = resident.stride(passes.count, sum(stack.row_bytes for stack in stacks.values()))
        accesses = [*kernel.accesses, *(stack.cell for stack in stacks.values())]
        start, step = [], []
        if kernel.passes and stride == passes.count:
            resident.begin(f"const long long total = {stride}LL, done = 0, stop = total;")
        elif kernel.passes:  # The position is kept between launches. It starts one stride back.
            accesses.append(whole(Buffer(1, INT64)))
            done = _NUMBER.format(len(accesses) - 1)
            start, step = [f"{done} = {-stride};"], [f"{done} += {stride};"]
            total = _NUMBER.format(0) if passes.count is Count.GIVEN else passes.count
            total = f"done + {stride}" if passes.count is Count.WHILE else total
            stop = f"total - done < {stride} ? total : done + {stride}"
            resident.begin(f"const long long done = {done}, total = {total}, stop = {stop};", accesses)
        items = [Bookkeeping(accesses, step), *self._levels(resident.prelude), resident]
        work = (stride * resident.duration // LAUNCH_TRIPS + 1) * _LAUNCH_POINTS
        subject = kernel.accesses[passes.count is Count.WHILE]
        decision = Decision((items,), subject, passes, tuple(stacks.values()), work, stride)
        handles = copy_at_once((stack.cell, kernel.accesses[slot]) for slot, stack in stacks.items())
        return [Bookkeeping(accesses, start), decision, *self._levels(handles), Bookkeeping(accesses)]

    def _branch(self, kernel: Kernel, flag: Access) -> list[Any]:
        slots = dict(enumerate(kernel.accesses))
        sides = tuple([self._items(self._rebound(side.kernels, slots)) for side in kernel.regions])
        return [Bookkeeping([*kernel.accesses, flag]), Decision(sides, flag), Bookkeeping(kernel.accesses)]

    def _loop(self, kernel: Kernel, passes: Passes) -> list[Any]:
        """Each pass starts by moving the position and the words on, so the loop starts with them one step back."""
        (body,), outer = kernel.regions, kernel.accesses
        sizes = [math.prod(slot.shape) for slot in body.slots]
        pitches, stacks = row_pitches(kernel), _growing_stacks(kernel)
        words = {slot: self.words + place for place, slot in enumerate([*pitches, *passes.moves])}
        self.words += len(words)
        self._volatile.update(words.values())
        slots = dict(enumerate(outer)) | {0: whole(Buffer(1, INT64))}
        slots |= {i: whole(Buffer(sizes[i], body.slots[i].dtype, word)) for i, word in words.items()}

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
        accesses += [whole(self.failures.clock)] * len(tick)

        items = [Bookkeeping(accesses, [*step, *tick]), *self._items(self._rebound(body.kernels, slots))]
        work = sum(x.points + _LAUNCH_POINTS for x in body.kernels) + _LAUNCH_POINTS
        decision = Decision((items,), outer[passes.count is Count.WHILE], passes, tuple(stacks.values()), work)
        copies = [(slots[passes.moves[i]], outer[i]) for i in passes.carries if i in passes.moves]
        copies += [(stack.cell, outer[i]) for i, stack in stacks.items()]
        return [Bookkeeping(accesses, start), decision, *self._levels(copy_at_once(copies)), Bookkeeping(accesses)]
