"""A call of a jitted function on the tape: one op, whose derivatives are compiled when they are first needed."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tapegrad.autograd.control.inner_tape import is_recorded
from tapegrad.autograd.core.context import RECORDING, current_context
from tapegrad.autograd.core.entry import Entry, new_entry
from tapegrad.autograd.core.several import one_result
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.forward.transposing import arrays_in, keeping_apart, masked, split
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.levels import levels_now
from tapegrad.autograd.jit.script import Miss
from tapegrad.autograd.recording.joint import Sweeping, Take, TracedOp
from tapegrad.autograd.recording.masks import Partial, could_use_mask
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.backends.arrays.batches import Batched, Level, whole
from tapegrad.backends.arrays.dtypes import FLOAT64, Array
from tapegrad.backends.arrays.namespace import UnexpectedNaNError
from tapegrad.backends.arrays.switch import namespace_of
from tapegrad.backends.arrays.threads import state_lock
from tapegrad.backends.compiler.ir.graph import Variable

_MOST_PROGRAMS = 16  # for one kind of request


class Saved(NamedTuple):
    """What one call keeps for its backward pass, as its entry's `out`. That is a plain tuple of these."""

    arrays: tuple[Array, ...]
    floats: tuple[float, ...]
    levels: tuple[Level, ...]
    sizes: tuple[int, ...]


class Request(NamedTuple):
    """A kind of backward pass: the results that have a gradient, and the operands that want a share.

    In forward mode it is the other way round. Then `sweep` has the class of the sweep, and the places of its levels.
    """

    seeded: tuple[tuple[int, bool], ...]  # each with whether its gradient has a mask
    wanted: tuple[tuple[int, bool], ...]  # each with whether a mask could matter to it
    records: bool
    is_careful: bool
    sweep: tuple[Any, ...] = ()


class CallOp(TracedOp):
    """The part of a trace's tape from the entries `starts` to the entries `ends`, which are this op's results.

    A call keeps the values of the variables `kept`, from which the trace's equations give all that the tape reads.
    """

    takes_masks = True

    def __init__(self, trace: Any, starts: list[Entry], ends: list[Entry], inner_entries: list[Entry]) -> None:
        super().__init__(f"jit({trace.name})", len(starts), len(ends), inner_entries)
        self.results = ("result",) * len(ends)
        self.trace, self.starts, self.ends, self.levels = trace, starts, ends, trace.levels.own
        self.kept: list[Variable] = []
        self.floats: list[Live] = []
        self.has_control = self.is_careful = False
        self.programs: dict[Request, list[Any]] = {}

    def record(self, parents: Sequence[Entry], results: Sequence[Array], saved: tuple[Any, ...]) -> list[Entry | None]:
        """Puts a call on the tape, and returns the entry of each result."""
        entry = new_entry((), FLOAT64, self, parents, list(parents), saved, holds_arrays=True)
        picks: list[Any] = [one_result(entry, place, x)._entry for place, x in enumerate(results)]
        entry.attachments().results = tuple(map(weakref.ref, picks))
        if follower := current_context().follower:
            for pick in picks:
                follower.note(pick)
        return picks

    def shares(self, entry: Entry, gradients: Any, wanted: list[int], take: Take) -> dict[int, Any]:
        if not wanted:
            return {}
        seeded, parts = [], []
        for place, total in enumerate(gradients):
            if total is not None:
                value, mask = (total.value, total.selected) if type(total) is Partial else (total, None)
                seeded.append((place, mask is not None))
                parts.append(wrap(value._data, value._entry) if isinstance(value, Tensor) else wrap(value))
                parts += [] if mask is None else [wrap(mask)]
        records = is_recorded(gradients[seeded[0][0]])
        operands = tuple([(place, could_use_mask(entry.parents[place])) for place in wanted])  # type: ignore[arg-type]
        found = self._answer(Request(tuple(seeded), operands, records, self.is_careful), (entry, parts))
        shares = {}
        for place, (tensor, mask) in zip(wanted, found):
            if tensor is not None and (mask is None or type(mask._data) is Batched or mask._data.any()):
                share = tensor if records else tensor._data
                shares[place] = share if mask is None else Partial(share, mask._data)
        return shares

    def tangents(self, entry: Entry, given: list[Any], wanted: Mapping[int, Any], sweep: Sweeping) -> dict[int, Any]:
        seeded, tangents, parts = [], [], []
        for place, carried in enumerate(given):
            each = [] if carried is None else sweep.parts(carried)
            for value, mask in map(split, each):
                first = arrays_in(each)[0]
                value = namespace_of(first).full(first.shape, 0, first.dtype) if value is None else value
                seeded.append((place, mask is not None))
                parts.append(wrap(value._data, value._entry) if isinstance(value, Tensor) else wrap(value))
                parts += [] if mask is None else [wrap(namespace_of(mask).broadcast_to(mask, first.shape))]
            tangents += each
        results = tuple([(place, True) for place in wanted for _ in range(sweep.width)])
        with keeping_apart([], tangents, *sweep.levels, *Saved(*entry.out).levels):
            kind = type(sweep), *map(levels_now(Saved(*entry.out).levels).index, sweep.levels)
            found = self._answer(Request(tuple(seeded), results, sweep.records, self.is_careful, kind), (entry, parts))
        values = (
            masked(x if sweep.records or x is None else x._data, None if mask is None else mask._data)
            for x, mask in found
        )
        return {place: sweep.whole(values) for place in wanted}

    def _answer(self, request: Request, args: tuple[Entry, list[Tensor]]) -> Any:
        with state_lock, Setting(RECORDING, request.records):
            try:
                if not self._may_lack_a_mask(request, found := self._run(request, args)):
                    return found
            except UnexpectedNaNError:
                pass
            self.is_careful = True
            return self._run(request._replace(is_careful=True), args)

    def _may_lack_a_mask(self, request: Request, found: Any) -> bool:
        """A loop or a branch gives zeros for what it did not use, of which an earlier op could make a NaN."""
        shares = (x for (x, _), (_, matters) in zip(found, request.wanted) if matters and x is not None)
        return self.has_control and not request.is_careful and not all(whole(x._data).all() for x in shares)

    def _run(self, request: Request, args: tuple[Entry, list[Tensor]]) -> Any:
        programs = self.programs.setdefault(request, [])
        for program in programs:
            if type(found := program.launch(args, None)) is not Miss:
                return found
        compile_backward: Callable[..., Any] = self.trace.compile_backward
        programs[:] = [compile_backward(self, request, *args), *programs[: _MOST_PROGRAMS - 1]]
        return programs[0].launch(args, None)
