"""Reads the items of lists and tuples, and appends to lists, inside compiled loops too."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture.flow import runs
from tapegrad.autograd.capture.flow.forms import Species, as_leaf
from tapegrad.autograd.capture.flow.list_buffers import ask_for_buffer
from tapegrad.autograd.capture.language.keys import place_of_item
from tapegrad.autograd.capture.language.traced_numbers import as_number
from tapegrad.autograd.capture.values import ATOMS, MISSING, Late, is_a, is_traced
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.changing_sizes import LiveLength
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


def of_sequence(interpreter: Interpreter, holder: Any, key: Any) -> Any:
    outside = interpreter.outside
    key = interpreter.early.needed(key) if type(key) is Late else key
    is_last = type(key) is int and key == -1
    if holder not in outside and type(key) is not slice:
        now = so_far(interpreter, holder)
        if now and type(now[-1]) is runs.Run and now[-1].is_open:
            if now is holder:
                interpreter.note_read(holder)
            return _of_open(interpreter, now, key)
    if not is_last or holder in outside:
        interpreter.note_read(holder)
    if is_traced(key) and not key.shape and len(holder) > 0 and not interpreter.handlers:
        if all(type(x) in (int, float) for x in holder) and len(set(map(type, holder))) == 1:
            return row_of(as_tensor(interpreter.prepared(holder, True)), Species.NUMBER, key)
        if (item := _by_traced_index(interpreter, holder, key)) is not MISSING:
            return item
        if outside.regions:
            raise TraceError("it indexes a list of unlike things by a value that the program computes")
    if is_a(key, Live) and holder in outside and all(is_a(x, ATOMS) for x in holder):
        return interpreter.early.needed(interpreter.effects.lazily(operator.getitem, holder, key))
    if type(key) is slice:
        if holder in outside and is_a(holder, list) and interpreter.is_growing(holder):
            return interpreter.effects.lazily(operator.getitem, holder, key)
        part = runs.sliced(holder, key) if runs.has_runs(holder) else None
        return outside.born(interpreter.contents(holder)[key] if part is None else part)
    if type(key) is LiveLength and runs.has_runs(holder):
        return runs.item_at(holder, key)
    index = operator.index(key)
    if is_a(holder, tuple):
        return tuple.__getitem__(holder, index)
    if outside.regions and index == -1 and holder and type(holder[-1]) is runs.Run and not holder[-1].is_written:
        if appended := next((x.appends[id(holder)][1] for x in outside.regions[::-1] if id(holder) in x.appends), None):
            return appended[-1]
        holder[-1:] = holder[-1].with_last_apart()  # for a loop to carry
    if runs.has_runs(holder[: index + 1] if index >= 0 else holder[index:]):
        return runs.item_at(holder, index)
    value = outside.load(place_of_item(interpreter, holder, index))
    if value is MISSING:
        raise IndexError("list index out of range")
    return value


def so_far(interpreter: Interpreter, items: Any) -> Any:
    """A list, with what the loop that is being traced has added to its buffer."""
    growth = interpreter.growths.get(id(items))
    return items if growth is None else [*items, growth.so_far()]


def _by_traced_index(interpreter: Interpreter, items: Any, index: Any) -> Any:
    """An item of a list of arrays or numbers, as a row of their stack. MISSING if they cannot be stacked."""
    site, aliases = next(iter(interpreter.loop_sites), None), interpreter.aliases
    run = next((x for x in items if type(x) is runs.Run), None)
    if run is None:
        items = interpreter.contents(items)
        if site is None or site in interpreter.lessons.plain or len({x and x.dtype for x in map(as_leaf, items)}) > 1:
            return MISSING
    if (table := runs.stacked(items, interpreter.arrays.traced)) is None:
        return MISSING
    row, sources, site = row_of(*table, index), list(map(aliases.memory, items)), site if run is None else run.site
    aliases.link([aliases.memory(row)] * len(sources), sources, site, aliases.now(), [False] * len(sources))
    return row if run is None else run.as_item(row)


def _of_open(interpreter: Interpreter, items: list[Any], index: Any) -> Any:
    """An item of a list that ends with an open run."""
    *before, run = items
    before, skipped = interpreter.outside.born(before), as_number(runs.traced_length(before))._tensor
    index = as_number(index)._tensor
    place = np.where(index < 0, index + run.count, index - skipped)  # among the run's items

    def fail() -> Any:
        raise interpreter.raising(IndexError("list index out of range"))

    def in_run() -> Any:
        return interpreter.choose(as_number(place < run.count), lambda: run.of_pass(place)[0], fail)

    def earlier() -> Any:
        def found() -> Any:
            is_one = len(before) == 1 and type(before[0]) is not runs.Run
            return of_sequence(interpreter, before, 0 if is_one else as_number(place))

        return interpreter.choose(as_number(place >= -skipped), found, fail) if before else fail()

    return interpreter.choose(as_number(place >= 0), in_run, earlier)


def last_of_outside(interpreter: Interpreter, items: list[Any]) -> Any:
    """`items[-1]`, for a list from outside, which the function may have appended to."""
    effects, growth = interpreter.effects, interpreter.growths.get(id(items))
    if growth is None:
        interpreter.note_read(items)

    def before_loop() -> Any:
        if id(items) not in effects.changers:
            value = interpreter.outside.load(place_of_item(interpreter, items, -1))
            if value is MISSING:
                raise interpreter.raising(IndexError("list index out of range"))
            return value
        if count_appended(interpreter, items):
            return effects.changers[id(items)][-1].args[0]
        return effects.lazily(operator.getitem, items, -1)

    if growth is None:
        return before_loop()
    run = growth.so_far()
    return interpreter.choose(as_number(run.count > 0), lambda: run.of_pass(run.count - 1)[0], before_loop)


def row_of(table: Tensor, species: Species, position: Any) -> Any:
    row = table[position]
    return (
        as_number(row)
        if species is Species.NUMBER
        else row.copy()
        if species is Species.TENSOR
        else Plain(row._off_tape())
    )


def append(interpreter: Interpreter, holder: list[Any], value: Any) -> None:
    """`value` may be a `Run` of items."""
    outside = interpreter.outside
    interpreter.aliases.note_use(holder, is_write=True)
    runs.check_not_written(list.__getitem__(holder, slice(1)))
    if (growth := interpreter.growths.get(id(holder))) is not None:
        if type(value) is runs.Run:
            raise TraceError("it appends to a list in several ways")
        growth.append(value)
    elif outside.regions and not outside.is_own(holder):
        if not outside.regions[-1].is_loop or type(value) is runs.Run:
            is_run = type(value) is runs.Run
            raise ask_for_buffer(
                interpreter, holder, value, 1 if not is_run else None if value.is_open else value.length
            )
        outside.regions[-1].appends.setdefault(id(holder), (holder, []))[1].append(value)
        if holder and holder not in outside and type(holder[-1]) is not runs.Run:
            outside.store(place_of_item(interpreter, holder, -1), value)
    elif holder in outside:
        is_run, interpreter.statement = type(value) is runs.Run, interpreter.site
        interpreter.effects.call(
            holder.extend if is_run else holder.append, ([value] if is_run else value,), {}, keeps=True
        )
    else:
        list.append(holder, value)


def count_appended(interpreter: Interpreter, holder: Any) -> int | None:
    """How many items the trace has appended to a list from outside, if that is all that it has done to it."""
    changers = interpreter.effects.changers.get(id(holder), [])
    is_simple = all(getattr(x.function, "__name__", "") == "append" for x in changers) and (
        not changers or is_a(holder, list)
    )
    return len(changers) if is_simple else None
