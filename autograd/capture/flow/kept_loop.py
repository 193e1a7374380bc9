"""Makes one of Python's loops a `scan` or a `while_loop`.

It traces the body, and sees which variables and other places it changes. Those become the carry, and it traces again,
until a pass leaves each with the form that it found. What the body appends to a list is stacked.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

from tapegrad.autograd.capture.flow.aliasing import Memories, Memory, overlapping
from tapegrad.autograd.capture.flow.draws import Passes
from tapegrad.autograd.capture.flow.forms import (
    UNUSED,
    Fixed,
    Form,
    Leaf,
    as_leaf,
    holes,
    is_same_form,
    items_of,
    joined,
    joined_with_none,
    loosened,
    may_be_none,
    tensors_of,
)
from tapegrad.autograd.capture.flow.list_buffers import ask_for_buffer
from tapegrad.autograd.capture.flow.runs import Run
from tapegrad.autograd.capture.flow.unsure_gradients import Fork
from tapegrad.autograd.capture.language import lists, operations
from tapegrad.autograd.capture.language.frames import BREAK, CONTINUE, EXITS, RESULT, RETURN, Frame
from tapegrad.autograd.capture.language.traced_numbers import as_number, is_traced_number
from tapegrad.autograd.capture.lessons import learn
from tapegrad.autograd.capture.state.places import Place, Region
from tapegrad.autograd.capture.values import MISSING, Maybe, Unknown, is_a, is_traced, leaves
from tapegrad.autograd.control.conditional import repeat_while
from tapegrad.autograd.control.counted import run_passes
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.changing_sizes import is_fixed
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.weak import strong
from tapegrad.backends.arrays.dtypes import BOOL
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

_MOST_ATTEMPTS = 12


class OnlyPython(TraceError):
    """The loop touches no tensor, so its results are better known as plain values."""


def _refuse(reason: str) -> None:
    raise TraceError(reason)


class _Again(BaseException):
    """The carry must be wider."""


class KeptLoop:
    """`count` is the number of passes, which may be traced, or None. Unless `is_forced`, it must touch a tensor."""

    def __init__(self, interpreter: Interpreter, frame: Frame, site: Any, count: Any, is_forced: bool) -> None:
        self._interpreter, self._outside, self._frame, self._site = interpreter, interpreter.outside, frame, site
        self._count, self._is_forced = count, is_forced
        self._carried: dict[Hashable, tuple[Place, Form]] = {}
        self._starts: dict[Hashable, Any] = {}
        self._dropped: dict[Hashable, Place] = {}  # the variables that a pass sets before it reads them
        self._lost: dict[Hashable, str] = {}  # those that it might read, but that cannot be carried, with why
        self._lasts: set[Hashable] = set()  # the places that stand for the last item of a growing list
        self._appended: list[tuple[list[Any], list[Form]]] = []
        self.may_stop = not is_fixed(count) or any(frame.exit(name) is not False for name in EXITS)
        self._aliases = interpreter.aliases
        self._ends: Memories = []  # what a pass hands on, and whether it does so under two names
        self._are_shared: list[bool] = []
        self._held: Memories = []  # stands for what has been appended

    def run(self, one_pass: Callable[[Any], None], due: Any = None, test: Callable[[], Any] | None = None) -> None:
        """A `while` loop has a `test`, whose first result was `due`."""
        self._one_pass, self._test, self._links_before = one_pass, test, len(self._aliases.links)
        self._surely_runs = due is True or is_fixed(self._count)
        for each in (self._carried, self._starts, self._dropped, self._lost, self._lasts):
            each.clear()  # an earlier try has found that a list needs a buffer
        for name in self._interpreter.carries.get(self._site, ()):  # it has been traced before, inside another loop
            self._carry_again(self._frame.place(name))
        stacks: list[Tensor]
        for _ in range(_MOST_ATTEMPTS):
            self._regions: list[Region] = []  # under `checkpoint`, the passes are shared among two loops
            self._firsts = self._aliases.memories(self._pairs(self._starts))
            state = first = self._tensors(self._pairs(self._starts))
            try:
                with self._interpreter.undone_on_failure():
                    if self.may_stop:
                        state, stacks = self._repeat(state, due), []
                    else:
                        state, stacks = run_passes(self._pass, state, [], self._count, False)
            except _Again:
                continue
            if not self._surely_runs and self._site not in self._interpreter.lessons.peeled:
                unused = [x._entry for x in first if x._entry]  # all that the results follow from, if it makes no pass
                self._interpreter.forks |= {
                    x._entry: Fork(self._site, [unused, [*x._entry.parents]]) for x in state if x._entry
                }
            return self._finish(state, stacks)
        raise TraceError("its variables keep changing their kinds")

    def _carry_again(self, place: Place) -> None:
        start = self._outside.load(place, is_checked=False)
        if leaves(start) and all(is_traced(x) for x in leaves(start)):
            self._carried[place.key] = place, loosened(start, self._interpreter.contents, lambda x: False)
            self._starts[place.key] = start

    def _pairs(self, values: dict[Hashable, Any]) -> list[tuple[Form, Any]]:
        return [(form, values[key]) for key, (_, form) in self._carried.items()]

    def _tensors(self, values: list[tuple[Form, Any]]) -> list[Tensor]:
        return [y for form, x in values for y in tensors_of(form, x, self._interpreter.arrays.traced)]

    def _repeat(self, state: list[Tensor], due: Any) -> list[Tensor]:
        def advance(flagged: list[Tensor]) -> list[Tensor]:
            position, *state = flagged[1:]
            state, _ = self._pass(position, state, [])
            return [self._due, position + 1, *state]

        start = as_tensor(0)
        return repeat_while(operator.itemgetter(0), advance, [self._is_due(start, due), start, *state])[2:]

    def _is_due(self, position: Tensor, due: Any = None) -> Tensor:
        """Whether the pass at this position is to be made."""
        if self._test is not None:
            return strong(as_number(self._test() if due is None else due, BOOL)._tensor)
        flag = as_tensor(True) if self._count is None else position < as_number(self._count)._tensor
        for name in (BREAK, RETURN):
            flag = flag & ~as_number(self._frame.exit(name), BOOL)._tensor
        return flag

    def _pass(self, position: Tensor, state: list[Tensor], unused: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        interpreter, outside, aliases, tensors = self._interpreter, self._outside, self._aliases, iter(state)
        with outside.region(is_loop=True) as region, interpreter.keeping(self._site):
            given = {key: interpreter.built(form, tensors) for key, (_, form) in self._carried.items()}
            for key, (place, _) in self._carried.items():
                is_flag = self._is_own_variable(place) and place.path in EXITS  # no pass starts with one set
                outside.store(place, False if is_flag else given[key])
            for key, (place, form) in self._carried.items():
                if type(form) is Leaf and as_leaf(self._starts[key]) not in (form, None):
                    interpreter.widened[id(given[key])] = given[key], place.path
            aliases.forget_since(self._links_before)
            inputs, began = aliases.memories(self._pairs(given)), aliases.now()
            aliases.link(inputs, self._firsts, self._site, began, overlapping(self._firsts, began))
            first_link = len(aliases.links)
            self._start_links = aliases.links[self._links_before :]
            for name in (BREAK, RETURN):
                self._frame.set(name, False)
            for key, reason in self._lost.items():
                outside.store(self._dropped[key], Unknown(functools.partial(_refuse, reason)))
            index = operations.as_index(position, self._count)
            region.passes = None if self.may_stop else (self._count, index)
            self._one_pass(index)
            self._frame.set(CONTINUE, False)
            is_leaving = [self._frame.exit(name) for name in (BREAK, RETURN)]
            if any(flag is True for flag in is_leaving) and self._surely_runs:
                raise OnlyPython("it is left in its first pass")
            if self.may_stop:
                self._due = self._is_due(position + 1)
        self._check_worth(region)
        is_stale = not self.may_stop and any(flag is not False for flag in is_leaving)
        self.may_stop |= is_stale
        for target, values in region.appends.values():
            if self.may_stop or id(target) in region.inspected:
                raise ask_for_buffer(
                    interpreter, target, values[0], None if self.may_stop else self._count * len(values)
                )
        self._lasts |= {(id(target), len(target) - 1) for target, _ in region.appends.values()}
        for place, end in region.after.values():
            is_stale |= self._widen(region, place, end)
        if is_stale:
            raise _Again

        ends = self._pairs({key: UNUSED if x is MISSING else x for key, (_, x) in region.after.items()})
        self._appended = [(target, [self._loosened(x) for x in values]) for target, values in region.appends.values()]
        forms = [form for _, each in self._appended for form in each]
        rows = list(zip(forms, [x for _, values in region.appends.values() for x in values]))
        self._ends, appended = aliases.memories(ends), aliases.memories(rows)
        results = self._tensors(ends), self._tensors(rows)

        self._held, handed_on = [Memory(None) for _ in appended], len(aliases.links)
        are_shared = overlapping(self._ends + appended, began)
        aliases.link(inputs + self._held, self._ends + appended, self._site, aliases.now(), are_shared)
        aliases.end_pass(first_link, handed_on, current_trace(), region, lambda x: outside.is_own(x, region))
        self._are_shared = are_shared
        self._regions.append(region)
        return results

    def _check_worth(self, region: Region) -> None:
        body: Any = current_trace()
        ends = [x for _, x in region.after.values() if not is_traced_number(x)]
        values = leaves([*self._starts.values(), *ends])
        if not (self._is_forced or body.imports or any(map(is_traced, leaves([values, *map(items_of, values)])))):
            raise OnlyPython("it computes on Python's own values")
        self._is_forced = True

    def _is_own_variable(self, place: Place) -> bool:
        return self._frame.cells.get(place.path) is place.holder and place.holder not in self._outside

    def _loosened(self, x: Any) -> Form:
        return loosened(x, self._interpreter.contents, self._interpreter.is_lasting)

    def _joined(self, place: Place, before: Form, end: Any) -> Form:
        if self._is_own_variable(place) and may_be_none(before, Fixed(end)):
            return joined_with_none(before, Fixed(end), self._loosened, self._interpreter.contents)
        return joined(before, Fixed(end), self._interpreter.contents)

    def _widen(self, region: Region, place: Place, end: Any) -> bool:
        """Makes room in the carry for what a pass has left in a place. Returns whether the carry has changed."""
        key, is_variable = place.key, self._is_own_variable(place)
        if key in self._lost:
            return False
        is_needed = key in region.read_first or (is_variable and place.path in (*EXITS, RESULT))
        is_needed |= is_a(place.holder, dict) and id(place.holder) in region.inspected
        if key not in self._carried and not is_needed:
            if key in self._lasts:
                return False
            if is_variable and self._site not in self._interpreter.lessons.outputs:
                self._dropped[key] = place
                return False
        try:
            if key in self._carried:
                before = self._carried[key][1]
                form = self._joined(place, before, UNUSED if end is MISSING else end)
            else:
                is_overwritten = not is_needed and not self.may_stop
                start = MISSING if is_overwritten else self._outside.load(place, is_checked=False)
                if start is end:
                    self._dropped.pop(key, None)
                    return False
                is_unset = start is MISSING or type(start) is Unknown
                if is_unset and not (is_variable or is_overwritten):
                    raise TraceError("is set for the first time")
                before, self._starts[key] = Fixed(start), UNUSED if is_unset else start
                if start is None and is_needed and type(end) is not Maybe:
                    raise TraceError("is None in the first pass only")
                form = self._loosened(end) if is_unset else self._joined(place, before, end)
                if type(form) is Fixed and not is_unset:
                    return False
        except TraceError as error:
            if not is_variable or place.path in (*EXITS, RESULT):
                raise TraceError(f"`{place.path}` {error}") from None
            self._carried.pop(key, None)
            self._starts.pop(key, None)
            self._dropped[key], self._lost[key] = place, f"`{place.path}` {error}"
            return True
        self._dropped.pop(key, None)
        self._carried[key] = place, form
        return not is_same_form(before, form)

    def _finish(self, state: list[Tensor], stacks: list[Tensor]) -> None:
        interpreter, aliases, site, tensors = self._interpreter, self._aliases, self._site, iter(state)
        interpreter.carries[site] = [
            place.path for place, _ in self._carried.values() if self._is_own_variable(place) and place.path[0] != "."
        ]
        finals = {key: interpreter.built(form, tensors) for key, (_, form) in self._carried.items()}
        for key, (place, _) in self._carried.items():
            if key not in self._lasts:
                self._outside.store(place, finals[key])
        results, time = aliases.memories(self._pairs(finals)), aliases.now()
        aliases.link(results, self._ends, site, time, self._are_shared)
        aliases.link(
            results if not self._surely_runs else [],
            self._firsts,
            site,
            time,
            overlapping(self._firsts, time),
        )
        for link in self._start_links if not self._surely_runs else ():
            link.held_until = time  # from here on, the results' own links to the first values stand for these
        for stack in stacks:
            aliases.link([aliases.memory(stack)] * len(self._held), self._held, site, time, itertools.repeat(False))
        for place in self._dropped.values():
            is_news = site not in interpreter.lessons.outputs
            wanted = Unknown(lambda: learn(interpreter.lessons.outputs, [site], ""))
            self._outside.store(
                place, wanted if is_news else interpreter.unknown(site, f"`{place.path}` is used after it")
            )
        if self._regions[-1].draws:
            interpreter.early.draw_ahead([Passes(self._count, region.draws) for region in self._regions])
        for growth in interpreter.growths.values():
            growth.note_loop(self._regions[-1])
        rows = iter(stacks)
        for target, forms in self._appended:
            mine = [next(rows) for form in forms for _ in holes(form, UNUSED)]
            lists.append(
                interpreter, target, Run(forms, mine, self._count, functools.partial(aliases.forbid_writes, site), site)
            )
