"""A branch under `jit`: one equation of the graph, and one op on the tape. Each derivative is another such branch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tapegrad.autograd.control.body import Body, Lessons, levels
from tapegrad.autograd.control.carries import Kind, as_kind, kinds_of, snapshot
from tapegrad.autograd.control.inner_tape import InnerTape, Link, Packer, TangentPacker, is_recorded, pulled_back
from tapegrad.autograd.control.regions import close_region, widened
from tapegrad.autograd.core.context import RECORDING, current_trace, is_grad_enabled
from tapegrad.autograd.core.entry import Entry, new_entry
from tapegrad.autograd.core.several import one_result
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.recording.joint import Sweeping, Take, TracedOp
from tapegrad.autograd.recording.masks import add_totals
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.autograd.recording.weak import Weak, weak
from tapegrad.backends.arrays.batches import as_batch, whole
from tapegrad.backends.arrays.dtypes import FLOAT64, Array
from tapegrad.backends.compiler.ir.graph import BRANCH, Equation, Operand, Variable
from tapegrad.backends.compiler.ir.symbols import Symbol

Tensors = list[Tensor]
Side = Callable[[], Tensors]
Agree = Callable[[list[Kind], list[Kind]], list[Kind]]
"""From the kinds of the two sides' results, those that both are to have."""
More = Callable[[int], Tensors]
"""Further results of the side with this number, which are chosen once both sides have been traced."""


def trace_branch(flag: Tensor, sides: Sequence[Side], agree: Agree, more: More | None = None) -> Tensors:
    return _trace(flag._live()._data, sides, agree, more=more)


def trace_if(flag: Tensor, side: Side) -> Tensors:
    """The results of `side` if the flag is true, and else zeros."""
    seen: Tensors = []

    def noted() -> Tensors:
        seen[:] = side()
        return seen

    def zeros() -> Tensors:
        made = [wrap(x._data.xp.full(x.shape, 0, x.dtype)) for x in seen]
        return [weak(zero) if type(x) is Weak else zero for zero, x in zip(made, seen)]

    return _trace(flag._live()._data, [noted, zeros], lambda kinds, _: kinds)


def _trace_side(side: Side, lessons: Lessons, earlier: Body | None) -> tuple[Body, Tensors]:
    while True:
        body = Body(lessons, earlier)
        with body.entered():
            results = list(map(snapshot, side()))
            if not body.finish(surely_runs=False):
                return body, results
        body.let_go()


def _trace(
    flag: Symbol, sides: Sequence[Side], agree: Agree, earlier: BranchOp | None = None, more: More | None = None
) -> Tensors:
    lessons, befores = Lessons(), earlier.bodies if earlier else (None, None)
    bodies, results = zip(*[_trace_side(side, lessons, before) for side, before in zip(sides, befores)])
    for number, body in enumerate(bodies) if more else ():
        with body.entered():
            results[number].extend(more(number))  # type: ignore[misc]
    kinds = agree(*map(kinds_of, results))

    # A tensor from outside that either side writes is one more result of both.
    written = list({id(x.outer): x for body in bodies for x in body.imports.values() if x.is_written}.values())
    for body, ends in zip(bodies, results):
        with body.entered():
            ends[:] = map(as_kind, ends, kinds)
            ends += [x.outer._off_tape() if x.is_leaf else snapshot(x.outer) for x in written]
    for body, ends, others in zip(bodies, results, results[::-1]):
        with body.entered():
            ends[:] = map(widened, ends, others)

    draft = bodies[0].draft
    for body, ends in zip(bodies, results):
        close_region(body, [], [draft.variable(whole(x._data)) for x in ends])
    symbols = [Symbol(end.xp, Variable(end.variable.type)) for end in (whole(x._data) for x in results[0])]
    equation = Equation(
        BRANCH, (draft.variable(flag),), [x.variable for x in symbols], (), tuple(x.region for x in bodies)
    )
    draft.add(equation)
    tapes = []
    for number, (body, ends) in enumerate(zip(bodies, results)):
        body.equation = equation
        for end, symbol in zip(ends, symbols):
            body.kept.setdefault(whole(end._data).variable, symbol.variable)
        inherited = earlier.tapes[number].links if earlier and is_grad_enabled() else []
        tapes.append(InnerTape([*body.links(), *inherited], [x._entry for x in ends], {}))

    op = BranchOp(flag, bodies, tapes, [x._data for x in results[0]])
    entry, finals = new_entry((), FLOAT64, op, op.operands), []
    for place, (symbol, end) in enumerate(zip(symbols, results[0])):
        is_active = is_grad_enabled() and any(tape.sources[place] & tape.active for tape in tapes)
        data = as_batch(symbol, levels(end))
        finals.append(one_result(entry, place, data) if is_active else wrap(data))
        finals[-1]._roams = all(ends[place]._is_roaming() for ends in results)
    for x, final in zip(written, finals[len(kinds) :]):
        x.commit(final)
    for body in bodies:
        body.commit_grads(surely_runs=False)
        body.let_go()
    return [weak(x) if is_weak else x for x, (_, _, is_weak) in zip(finals, kinds)]


class BranchOp(TracedOp):
    """A traced branch as one op on the tape.

    Its `operands` are the entries outside that either side's tape is linked to. `ends` are like its results.
    """

    def __init__(self, flag: Symbol, bodies: Sequence[Body], tapes: Sequence[InnerTape], ends: list[Array]) -> None:
        self.flag, self.bodies, self.tapes, self.ends = flag, bodies, tapes, ends
        self.operands = list(dict.fromkeys(link.outer for tape in tapes for link in tape.links if link.outer))
        super().__init__("branch", len(self.operands), len(tapes[0].ends), [x for tape in tapes for x in tape.entries])

    def variables_read(self) -> list[Operand]:
        return [x for body in self.bodies for x in body.variables_around()]

    def shares(self, entry: Entry, gradients: Any, wanted: list[int], take: Take) -> dict[int, Any]:
        given = {place: x for place, x in enumerate(gradients) if x is not None}
        trace: Any = current_trace()
        packer = Packer(any(map(is_recorded, given.values())), trace.care.is_on)
        places = {self.operands[place]: place for place in wanted}
        reached: dict[Entry | None, Link] = {}  # a link to each operand that gets a share
        for tape in self.tapes:
            needed = tape.leading_to(given)
            reached |= {x.outer: x for i, x in enumerate(tape.links) if needed >> i & 1 and x.outer in places}

        def side(tape: InnerTape) -> Side:
            def run() -> Tensors:
                # A total goes in at the first link to its operand, so that a share can be added to part of it.
                links = [x for x in tape.links if x.outer in reached]
                left: dict[Entry | None, Any] = {
                    outer: parts and packer.unpack(iter(parts)) for outer, parts in totals.items()
                }
                seeds = [(tape.ends[place], packer.unpack(iter(parts))) for place, parts in packed.items()]
                seeds += [(x.inner, left.pop(x.outer, None)) for x in links]
                for link, found in zip(links, pulled_back(seeds, [x.inner for x in links], tape.entries)):
                    if found is not None:
                        left[link.outer] = add_totals(left.get(link.outer), found)
                return [part for outer, link in reached.items() for part in packer.pack(left.get(outer), link.data)]

            return run

        with Setting(RECORDING, packer.records):
            packed = {place: packer.pack(x) for place, x in given.items()}
            taken = {outer: take(places[outer]) for outer in reached if outer}
            totals = {outer: None if x is None else packer.pack(x) for outer, x in taken.items()}
            parts = iter(_trace(self.flag, list(map(side, self.tapes)), lambda kinds, _: kinds, self))
            return {places[outer]: packer.unpack(parts) for outer in taken}

    def tangents(self, entry: Entry, given: list[Any], wanted: Mapping[int, Any], sweep: Sweeping) -> dict[int, Any]:
        trace: Any = current_trace()
        packer = TangentPacker(sweep, trace.care.is_on)
        moving = {outer: x for outer, x in zip(self.operands, given) if x is not None}
        likes = {x.outer: x.data for tape in self.tapes for x in tape.links}
        packed: dict[Entry | None, Tensors] = {outer: packer.pack(x, likes[outer]) for outer, x in moving.items()}
        actives = [tape.following(i for i, x in enumerate(tape.links) if x.outer in moving) for tape in self.tapes]
        places = [x for x in wanted if any(tape.sources[x] & active for tape, active in zip(self.tapes, actives))]

        def side(tape: InnerTape) -> Side:
            def run() -> Tensors:
                known = {
                    x.inner: packer.unpack(iter(packed[x.outer])) if x.outer in packed else None for x in tape.links
                }
                found = sweep.run([tape.ends[place] for place in places], known)
                return [part for place, x in zip(places, found) for part in packer.pack(x, self.ends[place])]

            return run

        parts = iter(_trace(self.flag, list(map(side, self.tapes)), lambda kinds, _: kinds, self) if places else ())
        return {place: packer.unpack(parts) for place in places}
