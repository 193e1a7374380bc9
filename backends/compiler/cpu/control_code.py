"""Writes a loop or a branch, with all that is inside it, as one native function.

Tiny kernels become straight-line code, and a small carry stays in registers from pass to pass. Any other kernel is a
call, as it would be outside, and a large one is shared among the threads.
"""

from __future__ import annotations

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.compiler.cpu import growing
from tapegrad.backends.compiler.cpu.callbacks import WORK_BETWEEN_LOOKS, Needs, Run, call_python, note_work
from tapegrad.backends.compiler.cpu.division import cycles
from tapegrad.backends.compiler.cpu.driver import Header, run_phase
from tapegrad.backends.compiler.cpu.elements import Element, as_array
from tapegrad.backends.compiler.cpu.kernel_functions import define_kernel
from tapegrad.backends.compiler.cpu.layout import Layout
from tapegrad.backends.compiler.cpu.llvm_text import BOOL, BYTE, INT64, Function, Index, Pointer, Value, Word
from tapegrad.backends.compiler.cpu.loops import choices_for, emit_loop
from tapegrad.backends.compiler.cpu.pool import pool, task_words
from tapegrad.backends.compiler.cpu.registers import MOST_HELD, Store
from tapegrad.backends.compiler.cpu.sizes import are_known, round_up, smaller, when
from tapegrad.backends.compiler.cpu.stages import is_tiny, most_tiny_points, size_of
from tapegrad.backends.compiler.cpu.tiny_arithmetic import Arithmetic, is_vector_function
from tapegrad.backends.compiler.cpu.tiny_kernels import emit_tiny
from tapegrad.backends.compiler.ir.graph import Count
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel, Plan, Step

_MOST_UNROLLED_STEPS = 180  # of a body, over all their points
_LONG = 1024  # stands for a length that is a word
_FIRST = np.zeros((), INT64)

Stores = dict[int, Store]
"""One for each slot."""


def emit_series(
    layout: Layout,
    kernels: list[Kernel],
    needs: Needs,
    kept: Container[Buffer | None],
    function: Function,
    table: Pointer,
    words: Pointer,
) -> None:
    """Writes a function that runs some of a program's kernels, given its table of addresses.

    Of the temporaries that they write, only those that are `kept` need reach memory. If the layout is the outline of a
    template (`resizing/templates.py`), some of its numbers are among the `words`.
    """
    accesses = [x for kernel in kernels for x in kernel.accesses]
    written = {x.storage: x for x in accesses if x.writes}
    writer = _Writer(function, table, words, list(Plan([], kernels).all_kernels()), needs)
    buffers = {x.buffer.slot: x.buffer for x in accesses if x.buffer}
    slots = {
        slot: Store(writer.elements, table[1 + slot].pointer(BYTE), 0, x.size, x.dtype, slot not in written)
        for slot, x in buffers.items()
        if slot is not None
    }
    region = _Region(writer, layout, slots, (table[1 + len(layout.slots)].pointer(BYTE), 0), is_in_loop=False)
    for kernel in kernels:
        region.kernel(kernel)
    for storage, x in written.items():
        if storage in slots or x.buffer in kept:
            region.store(x).save()


class _Writer:
    """What the regions of one function share. `run` is the program's table, which the words of `Run` precede."""

    def __init__(self, function: Function, run: Pointer, words: Pointer, kernels: list[Kernel], needs: Needs) -> None:
        self.function, self.run, self.needs, self._words = function, run, needs, words
        self.null = Pointer(function, BYTE, "null")
        self.constant_at = functools.cache(function.pointer_to)  # Elements are known by their pointer.
        self.most_points = most_tiny_points(kernels)
        self.elements = Arithmetic(function, list(filter(self.is_tiny, kernels)))

    def given(self, number: Any) -> Any:
        """The value of a word. Any other number is known."""
        return self._words[number.place] if type(number) is Word else number

    def is_tiny(self, kernel: Kernel) -> bool:
        return is_tiny(kernel, self.most_points)

    def can_hold(self, regions: Sequence[Plan], slot: int) -> bool:
        """Whether a slot is small, and only straight-line code writes to it, at places that are known."""
        return all(
            _size(region.slots[slot].shape) <= MOST_HELD
            and all(
                not x.strides[0] and self.can_hold(kernel.regions, i)
                if kernel.regions
                else self.is_tiny(kernel) and not x.scattered
                for kernel in region.kernels
                for i, x in enumerate(kernel.accesses)
                if x.writes and x.storage == slot
            )
            for region in regions
        )


def _size(shape: Shape) -> int:
    """The number of elements. The length of a single axis may be a `Word`, which is known only at run time."""
    return shape[0] if len(shape) == 1 else math.prod(shape)


class _Region:
    """Writes the kernels of one layout. `arena` is a pointer, and how many bytes beyond it the temporaries start."""

    def __init__(
        self, writer: _Writer, layout: Layout, slots: Stores, arena: tuple[Pointer, int], is_in_loop: bool
    ) -> None:
        self.writer, self.layout, self.is_in_loop = writer, layout, is_in_loop
        self.function, self.elements = writer.function, writer.elements
        self._stores: dict[Any, Store] = dict(slots)
        self._arena = arena

    def store(self, access: Access) -> Store:
        if access.storage not in self._stores:
            buffer = access.buffer or Buffer(0, INT64, data=_FIRST)
            (base, start), (_, offset) = self._arena, self.layout.place(Access(buffer, 0, ()))
            if buffer.data is not None:
                base, start, offset = self.writer.constant_at(offset), 0, 0
            elif type(offset) is Word:
                base, start, offset = base + self.writer.given(offset) + start, 0, 0
            fields = buffer.size, buffer.dtype, buffer.data is not None, buffer.data
            self._stores[access.storage] = Store(self.elements, base, start + offset, *fields)
        return self._stores[access.storage]

    def number(self, access: Access) -> Element:
        return self.store(access).read(_FIRST + access.offset).item()

    def write(self) -> None:
        for phase in self.layout.phases:
            tasks = phase.tasks()
            if len(tasks) > 1:
                self._share(tasks)
            else:
                for kernel in tasks[0]:
                    self.kernel(kernel)
            work = sum(cycles(part, self.function.target) for _, part in phase.parts)
            if self.is_in_loop and work > WORK_BETWEEN_LOOKS:  # One pass may take too long to wait for its end.
                note_work(self.writer.run, int(work))

    def kernel(self, kernel: Kernel) -> None:
        if kernel.regions:
            self._finish_operands(kernel)
            (_Loop if kernel.passes else _Branch)(self, kernel).write()
        elif kernel.kind == "check":
            self._check(kernel)
        elif kernel.kind == "host":
            self._call_host(kernel)
        elif kernel.kind == "calls":
            self._call_all(kernel)
        elif self.writer.is_tiny(kernel):
            if any(type(x.offset) is Word for x in kernel.accesses):
                kernel = replace(
                    kernel, accesses=[x._replace(offset=self.writer.given(x.offset)) for x in kernel.accesses]
                )
            emit_tiny(self.elements, kernel, list(map(self.store, kernel.accesses)))
        else:
            words = self.function.table(self.layout.words(kernel))
            self.function.call(define_kernel(self.function.module, kernel), [self._table([kernel]), words])

    @functools.cached_property
    def _addresses(self) -> Pointer:
        return self.function.stack(INT64, len(self.layout.slots) + 2)

    def _table(self, kernels: Sequence[Kernel]) -> Pointer:
        """Puts all that these kernels use in memory, and gives a table of addresses for them."""
        entries = {}
        for x in (x for kernel in kernels for x in kernel.accesses):
            store = self.store(x)
            store.release() if x.writes else store.save()
            entries[self.layout.place(x)[0]] = store.base, store.start
        for entry, (base, start) in entries.items():
            base, start = (
                (self.writer.null, 0) if not entry else self._arena if entry > len(self.layout.slots) else (base, start)
            )
            self._addresses[entry] = (base + start).address()
        return self._addresses

    def _share(self, tasks: list[list[Kernel]]) -> None:
        function = self.function

        def call(part: Kernel) -> tuple[Pointer, list[int]]:
            return Pointer(function, BYTE, f"@{define_kernel(function.module, part)}"), self.layout.words(part)

        pool().grow(len(tasks))
        listed = function.table([function.table(task_words(list(map(call, task)))) for task in tasks])
        table = self._table([part for task in tasks for part in task])
        function.call(function.constant(pool().run_together, INT64), [listed, len(tasks), table.address()])

    def _call_all(self, kernel: Kernel) -> None:
        """Runs the phases in a table that a template has made."""
        function, table = self.function, self._table([kernel])
        header, work = map(self.writer.given, kernel.function)
        table[0], table[len(self.layout.slots) + 1] = 0, (self._arena[0] + self._arena[1]).address()
        header = header.pointer(INT64)
        for i in function.range(0, header[Header.PHASE_COUNT]):
            run_phase(header, i, table.address(), function.constant(False, BOOL))
        if self.is_in_loop:
            note_work(self.writer.run, work)

    def _call_host(self, kernel: Kernel) -> None:
        writer, is_given = self.writer, type(kernel.function) is Word
        call = writer.given(kernel.function) if is_given else writer.needs.host_call(kernel, self.layout.place)
        call_python(writer.run, call, self._table([kernel]).address())

    def _finish_operands(self, kernel: Kernel) -> None:
        """Code that may not run cannot be the one to compute what waits."""
        self.elements.finish(element for x in kernel.accesses for element in self.store(x).held.values())

    def _check(self, kernel: Kernel) -> None:
        """Writes a check. Its operands go to memory only if it has failed, since Python then reads them."""
        self._finish_operands(kernel)
        has_failed = self.elements.scalar(self.number(kernel.accesses[0]))
        before = {x.storage: self.store(x) for x in kernel.accesses}
        self._stores |= {storage: store.copy() for storage, store in before.items()}
        with self.elements.scope():
            self.function.rarely(has_failed, lambda: self._call_host(kernel))
        self._stores |= before


class _Control:
    """What loops and branches have in common. `outer` has a store for each access, and `held` lists the slots whose
    elements come out of a region as values. All others that a region writes go through memory."""

    def __init__(self, region: _Region, kernel: Kernel) -> None:
        self.region, self.kernel, self.layouts = region, kernel, region.layout.inside[kernel]
        self.writer, self.function, self.elements = region.writer, region.function, region.elements
        self.outer = dict(enumerate(map(region.store, kernel.accesses)))
        _, self.arena = self.outer.popitem()
        self.shapes = [slot.shape for slot in self.layouts[0].slots]
        self.written = [slot for slot in self.outer if kernel.accesses[slot].writes]
        candidates = kernel.passes.carries if kernel.passes else self.written
        self.held = [slot for slot in candidates if self.writer.can_hold(kernel.regions, slot)]

    def whole(self, slot: int) -> Store:
        """A slot that is all of its buffer."""
        return self.outer[slot].copy(is_fixed=slot not in self.written)

    def run(self, layout: Layout, slots: Stores) -> None:
        is_in_loop = self.region.is_in_loop or self.kernel.passes is not None
        _Region(self.writer, layout, slots, (self.arena.base, self.arena.start), is_in_loop).write()

    def save(self, slots: Stores) -> None:
        for slot in self.written:
            if slot not in self.held:
                slots[slot].save()

    def _all_of(self, slot: int) -> np.ndarray:
        return np.arange(math.prod(self.shapes[slot])).reshape(self.shapes[slot])

    def arrays(self, slots: Stores) -> list[np.ndarray]:
        """The elements of each held slot."""
        return [slots[slot].read(self._all_of(slot)) for slot in self.held]

    def assign(self, slots: Stores, arrays: Sequence[np.ndarray]) -> None:
        """Gives the held slots these elements, and notes that the other written ones have changed in memory."""
        for slot in self.written:
            slots[slot].forget()
        for slot, array in zip(self.held, arrays):
            slots[slot].write(self._all_of(slot), array)

    def to_values(self, arrays: Sequence[np.ndarray]) -> list[Value]:
        return [x for array in arrays for x in self.elements.to_values(array)]

    def from_values(self, values: Sequence[Value]) -> list[np.ndarray]:
        unread = iter(values)
        return [self.elements.from_values(unread, self.shapes[slot]) for slot in self.held]


class _Branch(_Control):
    def write(self) -> None:
        def side(layout: Layout) -> list[Value]:
            with self.elements.scope():
                self.run(layout, slots := {slot: self.whole(slot) for slot in self.outer})
                self.save(slots)
                return self.to_values(self.arrays(slots))

        condition = self.elements.scalar(self.region.number(self.kernel.accesses[0]))
        sides = [functools.partial(side, layout) for layout in self.layouts]
        self.assign(self.outer, self.from_values(self.function.either(condition, *sides)))


class _Loop(_Control):
    """A long loop runs in stretches of under a millisecond. Between them it grows its stacks and looks for Ctrl-C.

    Its *state* is the number of passes so far, the address of each slot that moves, and the values of the held slots.
    """

    def __init__(self, region: _Region, kernel: Kernel) -> None:
        super().__init__(region, kernel)
        assert kernel.passes is not None
        self.passes, work = kernel.passes, self.writer.given(self.layouts[0].work)
        self.work: Index = (work if isinstance(work, Value) else int(work)) + 1
        self.made = sorted(self.passes.growing.intersection(self.written))
        self.count: Index | None = None if type(self.passes.count) is Count else self.writer.given(self.passes.count)
        if self.passes.count is Count.GIVEN:
            self.count = self.elements.scalar(region.number(kernel.accesses[0]))
        self.abreast = self.elements.lanes if self.count is not None and self._repays_unrolling() else 1
        self.stacks = {
            slot: self._first(self.outer[slot]).pointer(BYTE)
            for slot in sorted(self.passes.growing)
            if slot not in self.made
        }
        if self.made:
            self.number = len(self.writer.needs.stacks)
            self.record_start = growing.record_starts(self.writer.needs.stacks)[-1]
            self.writer.needs.stacks.append(
                [self._pitch(slot) * self.layouts[0].slots[slot].dtype.itemsize for slot in self.made]
            )

    def _repays_unrolling(self) -> bool:
        """Whether the body is short, and has functions such as log whose vectors several passes would fill."""
        kernels = list(self.kernel.regions[0].all_kernels())
        plain = [x for x in kernels if x.kind not in ("branch", "check")]
        return (
            not self.passes.moves
            and all(map(self.writer.is_tiny, plain))
            and all(self.kernel.accesses[slot].strides[0] or slot in self.held for slot in self.written)
            and size_of(plain) <= _MOST_UNROLLED_STEPS
            and any(
                2 * x.points <= self.elements.lanes and is_vector_function(*step[:2])
                for x in self.kernel.regions[0].kernels
                for step in x.steps
            )
        )

    def _first(self, store: Store) -> Value:
        return self.elements.scalar(store.read(_FIRST).item())

    def _pitch(self, slot: int) -> Any:
        is_growing = slot in self.passes.growing
        return self.writer.given(_size(self.shapes[slot]) if is_growing else self.kernel.accesses[slot].strides[0])

    def write(self) -> None:
        function = self.function
        for slot, store in self.outer.items():
            if slot in self.written and slot not in self.held:
                store.release()
            elif self.kernel.accesses[slot].strides[0]:
                store.save()
        homes = [self.outer[slot].pointer.address() for slot in self.passes.moves]
        state = [function.constant(0, INT64), *homes, *self.to_values(self.arrays(self.outer))]
        is_short = are_known(self.count, self.work) and self.count * self.work < WORK_BETWEEN_LOOKS  # type: ignore[arg-type, operator]

        def whole_loop() -> Sequence[Value]:
            return self._passes(self.count, state) if is_short else function.repeat(self._stretch, state)  # type: ignore[arg-type]

        with self.elements.scope():
            _, *ends = when(self._first(self.outer[1]) if self.count is None else self.count > 0, whole_loop, state)
        self.assign(self.outer, self.from_values(ends[len(homes) :]))
        self._move_back(dict(zip(self.passes.moves, ends)))
        for i, slot in enumerate(self.made):
            self.outer[slot].write(_FIRST, as_array([Element(INT64, home=self._record()[growing.ADDRESSES + i])], ()))

    def _record(self) -> Pointer:
        return self.writer.run[Run.STACKS].pointer(INT64) + self.record_start

    def _stretch(self, *state: Value) -> list[Value]:
        start = state[0]
        if isinstance(self.work, Value):
            stop: Index = start + (WORK_BETWEEN_LOOKS / self.work + 1) * self.abreast
        else:
            stop = start + round_up(max(1, WORK_BETWEEN_LOOKS // self.work), self.abreast)
        if self.made:
            stop = smaller(stop, self._make_room(start + 1 if self.count is None else self.count))
        done, *rest = self._passes(stop if self.count is None else smaller(stop, self.count), state)
        note_work(self.writer.run, (done - start) * self.work)
        return [self.goes_on if self.count is None else done < self.count, done, *rest]

    def _make_room(self, rows: Index) -> Value:
        """Lets the stacks grow to at least so many rows, and gives the number that they have."""
        record, run = self._record(), self.writer.run

        def grow() -> None:
            record[growing.WANTED] = rows
            call_python(run, run[Run.STACKS].pointer(INT64)[0], self.number)

        self.function.rarely(record[growing.CAPACITY] < rows, grow)
        self.stacks |= {slot: record[growing.ADDRESSES + i].pointer(BYTE) for i, slot in enumerate(self.made)}
        return record[growing.CAPACITY]

    def _passes(self, stop: Index, state: Sequence[Value]) -> Sequence[Value]:
        """Writes the loop itself, which makes at least one pass."""
        if self.abreast == 1:
            return self._turns(1, stop, state)
        has_rest = not isinstance(self.count, int) or self.count % self.abreast or bool(self.made)
        for passes in (self.abreast, 1) if has_rest else (self.abreast,):
            with self.elements.scope():
                state = when(state[0] + passes <= stop, functools.partial(self._turns, passes, stop, state), state)
        return state

    def _turns(self, passes: int, stop: Index, state: Sequence[Value]) -> list[Value]:
        """A loop that makes so many passes in each turn, for as long as they all come before the `stop`."""
        moves = self.passes.moves

        def turn(done: Value, *rest: Value) -> list[Value]:
            addresses, arrays, each = dict(zip(moves, rest)), self.from_values(rest[len(moves) :]), []
            for _ in range(passes):
                position = Element(INT64, home=self.count - 1 - done if self.passes.reverse else done)  # type: ignore[operator]
                each.append(slots := {slot: self._slot(slot, position, addresses) for slot in self.outer})
                self.assign(slots, arrays)
                self.run(self.layouts[0], slots)
                arrays, done = self.arrays(slots), done + 1
            for slots in each:
                self.save(slots)
            again = done < stop - (passes - 1)
            if self.count is None:
                self.goes_on = self._first(slots[1])
                again &= self.goes_on
            return [again, done, *(addresses[source] for source in moves.values()), *self.to_values(arrays)]

        return self.function.repeat(turn, state)

    def _slot(self, slot: int, position: Element, addresses: dict[int, Value]) -> Store:
        size, dtype = _size(self.shapes[slot]), self.layouts[0].slots[slot].dtype
        if slot == 0:
            room = Pointer(self.function, BYTE, self.function.stack(INT64, 1).name)
            return Store(self.elements, room, 0, 1, INT64, held={0: position}, unsaved={0})
        if slot in addresses:
            return Store(self.elements, addresses[slot].pointer(BYTE), 0, size, dtype)
        if (pitch := self._pitch(slot)) == 0:
            return self.whole(slot)
        if slot in self.stacks:
            stack, offset = Store(self.elements, self.stacks[slot], 0, 0, dtype, slot not in self.made), 0
        else:
            stack, offset = self.whole(slot), self.kernel.accesses[slot].offset
        if type(offset) is Word or isinstance(pitch, Value):
            shift = self.elements.scalar(position) * pitch + self.writer.given(offset)
            return stack.window(0, size, Element(INT64, home=shift))
        return stack.window(offset, size, position, pitch)

    def _move_back(self, addresses: dict[int, Value]) -> None:
        """Copies each carry that is not in its own memory to there. Only arrays of one kind change places."""
        kinds = defaultdict(list)
        for slot in sorted(addresses.keys() & self.passes.carries):
            kinds[_size(self.shapes[slot]), self.outer[slot].dtype].append(slot)
        for (size, dtype), slots in kinds.items():
            homes = [self.outer[slot].pointer for slot in slots]
            is_away = functools.reduce(operator.or_, [addresses[slot].ne(x.address()) for slot, x in zip(slots, homes)])
            pointers = [*(addresses[slot].pointer(dtype) for slot in slots), *homes]
            like = _copy_at_once(len(slots), Buffer(_LONG if type(size) is Word else size, dtype))
            kernel, choices = replace(like, shape=(self.writer.given(size),)), choices_for(like, self.function.target)
            copy = functools.partial(emit_loop, self.function, kernel, pointers, choices)
            self.function.branch(is_away, copy)


def _copy_at_once(count: int, like: Buffer) -> Kernel:
    """Copies its first `count` arrays to the others. Each point loads from all before it stores, so they may swap."""
    accesses = [Access(like, 0, (1,), writes=i >= count) for i in range(2 * count)]
    loads = [Step("load", like.dtype, (), i) for i in range(count)]
    stores = [Step("set", like.dtype, (i,), count + i) for i in range(count)]
    return Kernel("loop", (like.size,), (), accesses, (*loads, *stores))
