"""Lists that a compiled loop or branch changes where only the running program knows: at their end, or at an index."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tapegrad.autograd.capture.flow import runs
from tapegrad.autograd.capture.flow.forms import (
    UNUSED,
    Fixed,
    Form,
    Leaf,
    as_leaf,
    holes,
    is_same_form,
    joined,
    loosened,
    tensors_of,
)
from tapegrad.autograd.capture.flow.tables import Buffer
from tapegrad.autograd.capture.language.traced_numbers import as_number
from tapegrad.autograd.capture.state.places import Region
from tapegrad.autograd.capture.values import is_traced
from tapegrad.autograd.core.context import current_context
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


class NeedsBuffer(BaseException):
    """The outermost loop or branch that a list is older than must give it a buffer, and be traced again."""

    def __init__(self, target: list[Any], form: Form, rows: int | None) -> None:
        """`rows` is about how many items there will be, if that is known."""
        self.target, self.form, self.rows = target, form, rows


class NeedsTable(NeedsBuffer):
    """Asks for a buffer for a list whose items are set by a traced index."""


class Growth:
    """The items that one loop or branch appends to one list. They all have one `form`."""

    def __init__(self, interpreter: Interpreter, site: Any, need: NeedsBuffer) -> None:
        self.target, self._form, self._rows = need.target, need.form, need.rows
        self._interpreter, self._site = interpreter, site
        kinds = [(leaf.shape, leaf.dtype) for leaf, _ in holes(self._form, UNUSED)]
        key = site, tuple(kinds), sum(x._site is site for x in interpreter.growths.values())
        self._buffer = Buffer(interpreter, key, kinds, need.rows)
        self._depth = len(interpreter.outside.regions)
        self._counts: Counter[Region | None] | None = Counter()  # of the items in one pass, while that is known

    def append(self, value: Any) -> None:
        interpreter, aliases = self._interpreter, self._interpreter.aliases
        form = _widened(interpreter, self._form, value)
        if not is_same_form(form, self._form):
            raise NeedsBuffer(self.target, form, self._rows)
        self._buffer.push(tensors_of(form, value, interpreter.arrays.traced))
        self._count(1)
        aliases.hold(aliases.memories([(form, value)]), self._site)

    def _count(self, items: int) -> None:
        regions = self._interpreter.outside.regions[self._depth :]
        if not all(region.passes for region in regions):
            self._counts = None
        elif self._counts is not None:
            self._counts[regions[-1] if regions else None] += items

    def note_loop(self, region: Region) -> None:
        """Counts the items that all passes of a kept loop append, given the region of one pass."""
        if self._counts and self._counts[region] and region.passes:
            self._count(self._counts[region] * region.passes[0])

    def so_far(self) -> runs.Run:
        self._buffer.check_room()
        as_item = functools.partial(self._interpreter.aliases.forbid_writes, self._site)
        return runs.Run([self._form], self._buffer.tables, self._buffer.count + 0, as_item, self._site)

    def finish(self) -> runs.Run:
        run = self.so_far()
        if self._counts is not None and (count := self._counts[None]) <= self._buffer.room:
            run.count = count
            run.stacks = [x[:count] for x in run.stacks]
        return run


def write_to_table(interpreter: Interpreter, target: list[Any], index: Any, value: Any) -> bool:
    """`target[index] = value` in a kept loop, for a list of numbers or arrays. Returns whether it could be done."""
    outside, run = interpreter.outside, target[0] if len(target) == 1 else None
    if type(run) is runs.Run and run.is_written:
        form = _widened(interpreter, run.forms[0], value)
        if not is_same_form(form, run.forms[0]):
            raise NeedsTable(target, form, None)
        run.stacks[0][as_number(index)._tensor] = tensors_of(form, value, interpreter.arrays.traced)[0]
        interpreter.aliases.hold(interpreter.aliases.memories([(form, value)]), run.site)
        return True
    if not is_traced(index) or not interpreter.loop_sites or target in outside or outside.is_own(target):
        return False
    forms = [y for x in (*target, value) for y in (x.forms if type(x) is runs.Run else [as_leaf(x)])]
    distinct: set[Form] = {x for x in forms if isinstance(x, Leaf)}
    if not all(isinstance(x, Leaf) for x in forms) or interpreter.handlers:
        raise TraceError("it sets an item of a list of unlike things, by an index that the program computes")
    raise NeedsTable(target, functools.reduce(lambda a, b: joined(a, b, interpreter.contents), distinct), None)


def _as_table(interpreter: Interpreter, site: Any, items: list[Any], form: Any) -> runs.Run:
    table, _ = runs.stacked(items, interpreter.arrays.traced) or (None, None)
    if table is None:
        raise TraceError("it sets items of a list to arrays of another shape")
    interpreter.aliases.hold(list(map(interpreter.aliases.memory, items)), site)
    as_item = functools.partial(interpreter.aliases.forbid_writes, site)
    return runs.Run([form], [table.astype(form.dtype).copy()], len(table), as_item, site, is_written=True)


def _widened(interpreter: Interpreter, form: Form, value: Any) -> Form:
    try:
        return joined(form, Fixed(value), interpreter.contents)
    except TraceError:
        raise TraceError("it puts items of different kinds or shapes in one list") from None


def ask_for_buffer(interpreter: Interpreter, target: list[Any], item: Any, rows: int | None) -> NeedsBuffer:
    if current_context().levels:
        raise TraceError("it appends to a list under vmap, and how often is known only when it runs")
    try:
        form = item.forms[0] if type(item) is runs.Run else loosened(item, interpreter.contents, interpreter.is_lasting)
    except TraceError:
        raise TraceError("it appends something other than numbers and arrays to a list") from None
    for region in interpreter.outside.regions:
        if region.is_loop and not interpreter.outside.is_own(target, region):
            rows = rows and region.passes and rows * region.passes[0]
    return NeedsBuffer(target, form, rows)


def with_buffers(interpreter: Interpreter, site: Any, compile: Callable[[], None]) -> list[tuple[list[Any], runs.Run]]:
    """Compiles a loop or a branch. Returns the lists that needed buffers, each with what is to be appended to it."""
    outside, growths = interpreter.outside, interpreter.growths
    mine: dict[int, Growth] = {}
    before: dict[int, tuple[list[Any], list[Any]]] = {}  # for each list that has been made a table
    try:
        while True:
            try:
                with interpreter.undone_on_failure():
                    compile()
                for target, _ in before.values():
                    target[0].is_written = False
                before.clear()
                return [(x.target, x.finish()) for x in mine.values()]
            except NeedsBuffer as need:
                if outside.regions and not outside.is_own(need.target):
                    raise
                if type(need) is NeedsTable:
                    _, items = before.setdefault(id(need.target), (need.target, list(need.target)))
                    need.target[:] = [_as_table(interpreter, site, items, need.form)]
                else:
                    growths.pop(id(need.target), None)
                    growths[id(need.target)] = mine[id(need.target)] = Growth(interpreter, site, need)
    finally:
        for target, items in before.values():
            target[:] = items
        for key in mine:
            growths.pop(key, None)
