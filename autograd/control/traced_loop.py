"""A loop under `jit`: one equation of the graph, and one op on the tape.

Its gradient is another such loop, which runs the other way and whose body replays the first body's tape. That loop
goes on the tape too if the backward pass is recorded, and so there are derivatives of any order.

Its tangents are such a loop too, which runs the same way. The compiler makes one loop of the two, which stacks nothing.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tapegrad.autograd.control.body import Body, Import, Lessons, levels
from tapegrad.autograd.control.carries import snapshot
from tapegrad.autograd.control.inner_tape import (
    InnerTape,
    Link,
    Packer,
    Passage,
    TangentPacker,
    is_recorded,
    pulled_back,
)
from tapegrad.autograd.control.regions import close_region, widened
from tapegrad.autograd.core.context import RECORDING, current_context, current_trace, is_grad_enabled
from tapegrad.autograd.core.entry import Entry, new_entry
from tapegrad.autograd.core.several import Gradients, one_result
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.recording.joint import Sweeping, Take, TracedOp
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.autograd.recording.weak import Weak, strong, weak
from tapegrad.backends.arrays.batches import Level, as_batch, whole
from tapegrad.backends.arrays.dtypes import FLOAT64, INT64, Array
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS
from tapegrad.backends.compiler.ir.graph import LOOP, Count, Equation, Looping, Operand, Type, Variable
from tapegrad.backends.compiler.ir.inference import infer
from tapegrad.backends.compiler.ir.symbols import Symbol

Tensors = list[Tensor]
Step = Callable[[Tensor, Tensors, Tensors], tuple[Tensors, Tensors]]


class Stack(NamedTuple):
    """An array with a row for each pass. Its axes are the position, then the examples of any `levels`, then the row's.

    `entry` and `place` say where it is on the tape, as for a `Link`.
    """

    data: Symbol
    levels: tuple[Level, ...]
    entry: Entry | None
    place: int | None = None

    @staticmethod
    def of(x: Tensor) -> Stack:
        data, count = whole(x._data), len(levels(x))
        return Stack(data.xp.transpose(data, (count, *range(count), *range(count + 1, data.ndim))), levels(x), x._entry)

    def tensor(self) -> Tensor:
        """The stack as a tensor, which is possible only if its length is fixed."""
        data, count = self.data, len(self.levels)
        array = as_batch(data.xp.transpose(data, (*range(1, count + 1), 0, *range(count + 1, data.ndim))), self.levels)
        return wrap(array) if self.entry is None or self.place is None else one_result(self.entry, self.place, array)


class _StackGradient(NamedTuple):
    """One share of the gradient of a stack that is no tensor, as a `Packer` packs it. A total is a tuple of these."""

    parts: list[Stack]
    records: bool


class _LoopTangents(dict[int, Any]):
    """The tangents of a loop's results, by their places.

    `stacks` has those of its stacks, for a loop that scans them.
    """

    def __init__(self) -> None:
        self.stacks: dict[int, list[Stack]] = {}


def trace_scan(step: Step, state: Tensors, arrays: Tensors, count: int, reverse: bool) -> tuple[Tensors, Tensors]:
    finals, stacks = _Tracing(step, state, [Stack.of(x._live()) for x in arrays], count, reverse).run()
    return finals, [x.tensor() for x in stacks]


def trace_while(step: Callable[[Tensors], Tensors], state: Tensors) -> Tensors:
    """The first tensor says whether to go on. One more carry counts the passes, for the gradient."""

    def counting(position: Tensor, counted: Tensors, rows: Tensors) -> tuple[Tensors, Tensors]:
        return [*step(counted[:-1]), wrap(position._data + 1)], []

    return _Tracing(counting, [*state, as_tensor(0)], [], Count.WHILE, False).run()[0][:-1]


class _Carry(NamedTuple):
    """A value that goes from pass to pass: the user's, or a tensor from outside that the body writes."""

    first: Tensor
    data: Any  # as the body gets it
    entry: Entry | None
    following: Tensor
    written: Import | None = None


class _Tracing:
    """Traces a body until its carries come out as they went in, and then puts the loop in the graph and on the tape.

    A first trace may show that a carry gains a history or a batch, or takes another dtype in place of a Python number.
    """

    def __init__(
        self,
        step: Step,
        state: Tensors,
        scanned: list[Stack],
        count: int | Count | Symbol,
        reverse: bool,
        earlier: LoopOp | None = None,
        inherited: Sequence[Link] = (),
    ) -> None:
        self.step, self.state, self.scanned = step, list(map(snapshot, state)), scanned
        self.count, self.reverse, self.earlier, self.inherited = count, reverse, earlier, inherited
        self.draft = current_trace().xp.draft  # type: ignore[union-attr]
        self.surely_runs, self.lessons = isinstance(count, int) and count > 0, Lessons()
        # If a gradient is likely, every carry of floats gets a history from the start.
        has_history = any(x._entry for x in self.state) or any(x.entry for x in scanned)
        self.expects_history = is_grad_enabled() and (has_history or bool(earlier) or current_context().differentiates)
        self.may_guess, self.has_guessed = True, False
        self.recorded: set[int] = set()  # the places of the carries that are known to need one

    def run(self) -> tuple[Tensors, list[Stack]]:
        while not self._guarded_attempt():
            self.body.let_go()
        results = self._add_equation()
        count = len(self.carries)
        entry, active = self._record(results)
        finals = []
        for place, (carry, symbol) in enumerate(zip(self.carries, results)):
            data = as_batch(symbol, levels(carry.following))
            finals.append(one_result(entry, place, data) if place in active else wrap(data))
            finals[-1]._roams = carry.following._is_roaming()
            if carry.written:
                carry.written.commit(finals[-1])
            elif type(carry.first) is type(carry.following) is Weak:
                weak(finals[-1])
        self.body.commit_grads(self.surely_runs)
        self.body.let_go()
        stacks = [
            Stack(results[place], levels(row), entry if place in active else None, place)
            for place, row in enumerate(self.new_rows, count)
        ]
        return finals[: len(self.state)], stacks

    def _guarded_attempt(self) -> bool:
        """A carry that was given a history in vain can make the body raise, say if it is written to integers."""
        had_failed = self.draft.has_failed
        try:
            return self._attempt()
        except (TypeError, RuntimeError):
            if not self.has_guessed:
                raise
        self.may_guess, self.has_guessed, self.draft.has_failed = False, False, had_failed
        return False

    def _attempt(self) -> bool:
        """Returns whether this trace holds for every pass."""
        body = self.body = Body(self.lessons, self.earlier.body if self.earlier else None)
        casts = Weak.casts
        with body.entered():
            position = body.new_symbol(body.xp, Type((), INT64))
            body.position = position.variable
            given = [body.new_input(x, self._has_history(i, x), Passage.CARRY) for i, x in enumerate(self.state)]
            rows = [self._row_of(x) for x in self.scanned]
            starts, self.rows = [(x._data, x._entry) for x in given], [(x._data, x._entry) for x in rows]
            following, new_rows = self.step(weak(wrap(position)), given, rows)
            following, self.new_rows = list(map(snapshot, following)), list(map(snapshot, new_rows))
            is_stale = body.finish(self.surely_runs)
            self.carries = [_Carry(first, *start, x) for first, start, x in zip(self.state, starts, following)]
            for x in [x for x in body.imports.values() if x.is_written]:
                last = x.stand_in._off_tape() if x.is_leaf else snapshot(x.stand_in)
                self.carries.append(_Carry(x.outer, x.data, None if x.is_leaf else x.entry, last, x))
            self.carries = [x._replace(following=widened(x.following, x.first)) for x in self.carries]
        for place, carry in enumerate(self.carries):
            is_stale |= self._learn(place, carry, Weak.casts != casts)
        return not is_stale

    def _has_history(self, place: int, x: Tensor) -> bool:
        if x._entry is not None or place in self.recorded:
            return True
        may_move = DEVICE_ARRAYS and x._is_roaming()  # with a history it would stay on its device
        is_likely = self.may_guess and self.expects_history and x.dtype.kind == "f" and not may_move
        self.has_guessed |= is_likely
        return is_likely

    def _row_of(self, stack: Stack) -> Tensor:
        symbol = self.body.new_symbol(stack.data.xp, Type(stack.data.shape[1:], stack.data.dtype))
        self.body.kept[symbol.variable] = stack.data.variable
        row = self.body.boundary.tensor(
            as_batch(symbol, stack.levels), bool(stack.entry) and is_grad_enabled(), Passage.ROW
        )
        row._roams = bool(DEVICE_ARRAYS) and stack.entry is None
        return row

    def _learn(self, place: int, carry: _Carry, has_weak_casts: bool) -> bool:
        """Changes how a carry starts, if the body has shown that it must. Returns whether it has."""
        first, following = carry.first, carry.following
        new = first
        if type(first) is Weak and (first.dtype != following.dtype or (type(following) is not Weak and has_weak_casts)):
            new = strong(first).astype(following.dtype)
            new = weak(new) if type(following) is Weak else new
        new = widened(new, following)
        if new is not first and carry.written:
            carry.written.commit(new)
        elif new is not first:
            self.state[place] = new
        gains_history = carry.entry is None and following._entry is not None
        if gains_history and carry.written:
            self.lessons.recorded[id(first)] = first
        elif gains_history:
            self.recorded.add(place)
        self.expects_history |= gains_history
        return gains_history or new is not first

    def _add_equation(self) -> list[Symbol]:
        body, variable = self.body, self.body.draft.variable
        own = [whole(data).variable for data, _ in [*((x.data, None) for x in self.carries), *self.rows]]
        ends = [whole(x._data) for x in (*(x.following for x in self.carries), *self.new_rows)]
        stacks = close_region(body, own, list(map(variable, ends)))
        count = Count.GIVEN if type(self.count) is Symbol else self.count
        looping = Looping(len(self.carries), count, self.reverse, repeats=self.earlier is not None)  # type: ignore[arg-type]
        operands = [self.count] * looping.first_carry + [whole(x.first._data) for x in self.carries]
        inputs = (*map(variable, [*operands, *(x.data for x in self.scanned)]), *stacks)
        types = infer(LOOP, tuple([x.type for x in inputs]), (looping,), (body.region,))
        body.equation = Equation(LOOP, inputs, list(map(Variable, types)), (looping,), (body.region,))
        body.draft.add(body.equation)
        for end, result in list(zip(ends, body.equation.results))[len(self.carries) :]:
            body.kept.setdefault(end.variable, result)
        return [Symbol(end.xp, result) for end, result in zip(ends, body.equation.results)]

    def _record(self, results: list[Symbol]) -> tuple[Entry, set[int]]:
        """The loop's entry, and the places of the results that depend on a recorded tensor."""
        links: list[Link] = []
        carried = {}
        for place, x in enumerate(self.carries):
            if x.entry is not None:
                carried[len(links)] = place
                links.append(Link(x.entry, x.data, Passage.CARRY, x.first._entry))
        for (data, inner), stack in zip(self.rows, self.scanned):
            if inner is not None:
                links.append(Link(inner, data, Passage.ROW, stack.entry, stack.place))
        links += self.body.links(skipped=[x.written for x in self.carries if x.written and x.entry])
        ends = [x._entry for x in (*(x.following for x in self.carries), *self.new_rows)]
        tape = InnerTape([*links, *self.inherited], ends, carried)
        count = results[len(self.state) - 1] if self.count is Count.WHILE else self.count
        op = LoopOp(self.body, tape, [whole(x._data) for x in self.new_rows], count, self.reverse)
        active = {place for place, sources in enumerate(tape.sources) if sources & tape.active}
        active |= {place for i, place in carried.items() if tape.active >> i & 1}
        return new_entry((), FLOAT64, op, [link.outer for link in tape.links]), active if is_grad_enabled() else set()


class LoopOp(TracedOp):
    """A whole traced loop as one op on the tape. It has an operand for each link of the tape inside it."""

    def __init__(self, body: Body, tape: InnerTape, new_rows: list[Symbol], count: Any, reverse: bool) -> None:
        super().__init__("loop", len(tape.links), len(tape.ends), tape.entries)
        self.body, self.tape, self.count, self.reverse = body, tape, count, reverse
        self._first_row = len(tape.ends) - len(tape.stacked) - len(new_rows)
        self._rows = [*new_rows, *(whole(x.data) for x in tape.stacked)]

    def variables_read(self) -> list[Operand]:
        return self.body.variables_around() + ([self.count.variable] if type(self.count) is Symbol else [])

    def shares(self, entry: Entry, gradients: Any, wanted: list[int], take: Take) -> dict[int, Any]:
        tape, links = self.tape, self.tape.links
        given = {place: x for place, x in enumerate(gradients) if x is not None}
        records = any(x[0].records if type(x) is tuple else is_recorded(x) for x in given.values())
        trace: Any = current_trace()
        packer = Packer(records, trace.care.is_on)

        # The gradient's loop carries that of each carry and the total of each shared operand, and stacks each row's.
        active, needed = tape.following(wanted), tape.leading_to(given)
        carries = [i for i, place in tape.carried.items() if active >> i & 1 and (needed >> i & 1 or place in given)]
        totals = [i for i in wanted if needed >> i & 1 and links[i].passage is Passage.SHARED]
        rows = [i for i in wanted if needed >> i & 1 and links[i].passage is Passage.ROW]
        seeded = [*(tape.ends[tape.carried[i]] for i in carries), *(links[i].inner for i in totals)]
        firsts = [*(gradients[tape.carried[i]] for i in carries), *map(take, totals)]

        def step(position: Tensor, state: Tensors, seeds: Tensors) -> tuple[Tensors, Tensors]:
            parts = iter([*state, *seeds])
            numbers = [*carries, *totals, *rows]
            found = pulled_back(
                [(x, packer.unpack(parts)) for x in seeded], [links[i].inner for i in numbers], tape.entries
            )
            packed = [packer.pack(gradient, links[i].data) for i, gradient in zip(numbers, found)]
            return _joined(packed[: len(firsts)]), _joined(packed[len(firsts) :])

        with Setting(RECORDING, records):
            scanned = []
            for place, total in given.items():
                if place >= self._first_row:
                    for stacks in self._as_stacks(total, packer):
                        seeded.append(tape.ends[place])
                        scanned += stacks
            state = _joined([packer.pack(x, links[i].data) for i, x in zip([*carries, *totals], firsts)])
            inherited = self._links_of_gradient(entry) if records else []
            finals, stacks = _Tracing(step, state, scanned, self.count, not self.reverse, self, inherited).run()
            parts, width = iter(finals), 1 + packer.is_careful
            shares = {i: packer.unpack(parts) for i in (*carries, *totals)}
            for number, i in enumerate(rows):
                shares[i] = _as_share(links[i], stacks[number * width : (number + 1) * width], packer)
        return {i: shares[i] for i in wanted if i in shares}

    def stacks_read(self) -> dict[int, int]:
        return {i: link.place for i, link in enumerate(self.tape.links) if link.outer and link.place is not None}

    def tangents(self, entry: Entry, given: list[Any], wanted: Mapping[int, Any], sweep: Sweeping) -> dict[int, Any]:
        tape, links = self.tape, self.tape.links
        trace: Any = current_trace()
        packer = TangentPacker(sweep, trace.care.is_on)
        for i, place in self.stacks_read().items():
            given[i] = given[i] and given[i].stacks.get(place)

        # The tangents' loop carries that of each carry, scans that of each row, and stacks that of each new row.
        moving, needed = [i for i, x in enumerate(given) if x is not None], tape.leading_to(wanted)
        active = tape.following(moving)
        carries = [i for i, place in tape.carried.items() if active >> i & 1 and (needed >> i & 1 or place in wanted)]
        rows = [i for i in moving if needed >> i & 1 and links[i].passage is Passage.ROW]
        shared = [i for i in moving if needed >> i & 1 and links[i].passage is Passage.SHARED]
        new_rows = [place for place in wanted if place >= self._first_row and tape.sources[place] & active]
        places = [*(tape.carried[i] for i in carries), *new_rows]
        found = _LoopTangents()
        if not places:
            return found

        state = _joined([packer.pack(given[i], links[i].data) for i in carries])
        constants = _joined([packer.pack(given[i], links[i].data) for i in shared])
        scanned = [x for i in rows for x in _tangent_stacks(links[i], given[i], entry.parents[i], packer)]

        def step(position: Tensor, state: Tensors, seeds: Tensors) -> tuple[Tensors, Tensors]:
            parts = iter([*state, *seeds, *constants])
            known = dict.fromkeys(x.inner for x in links)
            known |= {links[i].inner: packer.unpack(parts) for i in (*carries, *rows, *shared)}
            ends = [tape.ends[place] for place in places]
            likes = [*(links[i].data for i in carries), *(self._blank_row(place) for place in new_rows)]
            packed = list(map(packer.pack, sweep.run(ends, known), likes))
            return _joined(packed[: len(carries)]), _joined(packed[len(carries) :])

        inherited = self._links_of_gradient(entry) if sweep.records else []
        finals, stacks = _Tracing(step, state, scanned, self.count, self.reverse, self, inherited).run()
        parts = iter(finals)
        found |= {tape.carried[i]: packer.unpack(parts) for i in carries}
        for number, place in enumerate(new_rows):
            found.stacks[place] = stacks[number * packer.width : (number + 1) * packer.width]
            if wanted[place] is not None:
                found[place] = packer.unpack(x.tensor() for x in found.stacks[place])
        return found

    def _blank_row(self, place: int) -> Symbol:
        end: Any = self.tape.ends[place]
        return _blank(self._rows[place - self._first_row], end)

    @staticmethod
    def _as_stacks(total: Any, packer: Packer) -> list[list[Stack]]:
        if type(total) is tuple:
            return [share.parts for share in total]
        return [list(map(Stack.of, packer.pack(total)))]

    def _links_of_gradient(self, entry: Entry) -> list[Link]:
        """The gradient's tape leads into this one. Each of its passes gets a row of each of this loop's stacks."""
        tape = self.tape
        links = [x for i, x in enumerate(tape.links) if i not in tape.carried]
        for place, link in enumerate(tape.stacked, len(tape.ends) - len(tape.stacked)):
            is_active = tape.sources[place] & tape.active
            links.append(link._replace(passage=Passage.ROW, outer=entry if is_active else None, place=place))
        return links


def _blank(beside: Array, entry: Entry) -> Symbol:
    """Has the shape and dtype of an entry's result, and the device of another array."""
    return Symbol(whole(beside).xp, Variable(Type(entry.shape, entry.dtype)))


def _tangent_stacks(link: Link, tangent: Any, outer: Any, packer: TangentPacker) -> list[Stack]:
    return list(map(Stack.of, packer.pack(tangent, _blank(link.data, outer)))) if link.place is None else tangent


def _as_share(link: Link, stacks: list[Stack], packer: Packer) -> Any:
    if link.place is None:
        return packer.unpack(x.tensor() for x in stacks)
    assert link.outer is not None and link.outer.op is not None
    share = (_StackGradient(stacks, packer.records),)
    return Gradients(tuple([share if place == link.place else None for place in range(len(link.outer.op.results))]))


def _joined(lists: list[Tensors]) -> Tensors:
    return functools.reduce(list.__iadd__, lists, [])
