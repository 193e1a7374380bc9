"""The native entry point of every program: it checks the caller's arrays, then runs the phases.

It is a CPython builtin that takes one tuple, and it reads NumPy's array objects directly. At a few
microseconds a step, asking for each array's address and layout from Python would cost more than the step.
A program is data for it (see `Header`), so it is compiled once per process.

A program that checks its arrays reports back through its tables, so threads must take turns at it. One that takes them
on trust and has one task to a phase writes to no table, so any number of threads may run it at once.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

import numpy as np

from tapegrad.backends.arrays.allocator import keep_freed_memory
from tapegrad.backends.arrays.cpython import Field, Flag
from tapegrad.backends.compiler.cpu import pacing
from tapegrad.backends.compiler.cpu.callbacks import RUN_WORDS, Run
from tapegrad.backends.compiler.cpu.llvm_text import BOOL, INT64, Function, Index, Pointer, Value
from tapegrad.backends.compiler.cpu.native import builtin, c_function, has_type, references, small_field
from tapegrad.backends.compiler.cpu.pool import run_task
from tapegrad.backends.compiler.passes.arena import ALIGNMENT
from tapegrad.backends.compiler.plan import MISFIT, Slot


class Header(enum.IntEnum):
    """The words that describe a program."""

    SLOT_COUNT = 0
    SPECS = 1  # the address of each slot's `spec`, or 0 to take the items on trust
    ARENA = 2  # its address. With specs, the driver takes it for the call and leaves 0
    MISFITS = 3  # with specs, filled in: whether each slot failed its spec
    PHASES = 4  # for each: a number of tasks, and the address of their addresses
    PHASE_COUNT = 5
    STACKS = 6  # the address of the records of its growing stacks, if it has any
    RUN_TOGETHER = 7
    RELEASES_GIL = 8
    PACING = 9  # the address of its record for `pacing`, or 0


BUSY = 1
"""What running a program returns if its arena is in use, since Python code that it called has called it again."""

_DENSE = Flag.CONTIGUOUS | Flag.ALIGNED


def spec(slot: Slot) -> list[int]:
    """What an item must be. A number that is only read may be a scalar object, which holds its value inline."""
    scalars = [slot.dtype.type, {"d": float, "D": complex}.get(slot.dtype.char)]
    if slot.shape or slot.written:
        scalars = [None, None]
    return [slot.written, id(slot.dtype), *map(id, scalars), len(slot.shape), *slot.shape]


def _to_python(function: Function, number: Index) -> Value:
    return function.call(c_function(function, "PyLong_FromSsize_t"), [number], INT64)


def _fits(function: Function, item: Pointer, wanted: Pointer) -> Value:
    no = function.constant(False, BOOL)

    def owns_data(thing: Pointer) -> Value:
        is_array = has_type(thing, np.ndarray)
        return function.branch(is_array, lambda: [(small_field(thing, Field.FLAGS) & Flag.OWNS_DATA).ne(0)], [no])[0]

    def is_unshared() -> list[Value]:
        base = item[Field.BASE].pointer(INT64)
        (private,) = function.branch(
            item[Field.BASE].ne(0), lambda: [owns_data(base) & references(base).eq(1)], [owns_data(item)]
        )
        placed = (item[Field.DATA] % ALIGNMENT).eq(0) & (small_field(item, Field.FLAGS) & Flag.WRITEABLE).ne(0)
        return [private & placed & references(item).eq(2)]  # its tensor, and the tuple

    def same_length(i: Index, same: Value) -> list[Value]:
        return [same & item[Field.SHAPE].pointer(INT64)[i].eq((wanted + 5)[i])]

    def as_array() -> list[Value]:
        dense = (small_field(item, Field.FLAGS) & _DENSE).eq(_DENSE)
        fits = dense & item[Field.DTYPE].eq(wanted[1]) & small_field(item, Field.NDIM).eq(wanted[4])
        (fits,) = function.branch(fits & (wanted[4] > 0), lambda: function.loop(wanted[4], same_length, [fits]), [fits])
        (fits,) = function.branch(fits & wanted[0].ne(0), is_unshared, [fits])
        return [fits]

    as_scalar = item[Field.TYPE].eq(wanted[2]) | item[Field.TYPE].eq(wanted[3])
    return function.branch(has_type(item, np.ndarray), as_array, [as_scalar])[0]


def _bind(function: Function, header: Pointer, items: Pointer) -> Value:
    """The address of a table: 0, then the address of each item's data, then the arena's. The words of `Run` precede it.

    If an item fails its spec, the function returns MISFIT instead.
    """
    count, specs, yes = header[Header.SLOT_COUNT], header[Header.SPECS], function.constant(True, BOOL)
    is_checked = specs.ne(0)
    table = Pointer(function, INT64, function.assign(f"alloca i64, {count + (RUN_WORDS + 2)}")) + RUN_WORDS
    table[0] = table[Run.FAILED] = table[Run.WORK] = table[Run.DEADLINE] = 0
    table[count + 1], table[Run.STACKS] = header[Header.ARENA], header[Header.STACKS]

    def bind(i: Index, all_fit: Value) -> list[Value]:
        item = (items + Field.ITEMS)[i].pointer(INT64)
        (table + 1)[i] = has_type(item, np.ndarray).select(item[Field.DATA], (item + Field.VALUE).address())

        def check() -> list[Value]:
            fits = _fits(function, item, specs.pointer(INT64)[i].pointer(INT64))
            header[Header.MISFITS].pointer(INT64)[i] = (~fits).astype(INT64)
            return [all_fit & fits]

        return function.branch(is_checked, check, [all_fit])

    (all_fit,) = function.branch(count > 0, lambda: function.loop(count, bind, [yes]), [yes])
    function.return_if(~all_fit, lambda: _to_python(function, MISFIT))
    function.return_if(is_checked & header[Header.ARENA].eq(0), lambda: _to_python(function, BUSY))
    return table.address()


def run_phase(header: Pointer, i: Index, slots: Value, alone: Value) -> None:
    """Runs its tasks on a thread each, or else `alone` in turn."""
    function = header.function
    phase = header[Header.PHASES].pointer(INT64) + i * 2
    tasks = phase[1].pointer(INT64)
    is_shared = (phase[0] > 1) & ~alone
    function.branch(~is_shared, lambda: function.loop(phase[0], lambda k: run_task(function, tasks[k], slots)))
    function.branch(is_shared, lambda: function.call(header[Header.RUN_TOGETHER], [tasks, phase[0], slots]))


def _run(function: Function, description: Pointer, items: Pointer) -> Value:
    """Returns 0, MISFIT or BUSY, or else raises the error that Python code left for it."""
    header = description[Field.DATA].pointer(INT64)
    zero, yes = function.constant(0, INT64), function.constant(True, BOOL)
    slots, arena, is_checked = _bind(function, header, items), header[Header.ARENA], header[Header.SPECS].ne(0)
    failed = slots.pointer(INT64) + Run.FAILED
    function.branch(is_checked, lambda: (header + Header.ARENA).store(zero))

    def run_next(i: Value) -> list[Value]:
        run_phase(header, i, slots, alone)
        return [failed[0].eq(0) & (i + 1 < header[Header.PHASE_COUNT]), i + 1]

    releases = header[Header.RELEASES_GIL].ne(0)
    (thread,) = function.branch(
        releases, lambda: [function.call(c_function(function, "PyEval_SaveThread"), [], INT64)], [zero]
    )
    is_paced, record = header[Header.PACING].ne(0), header[Header.PACING].pointer(INT64)
    alone, start = ~yes, zero
    if pacing.HAS_CLOCK:
        alone, start = function.branch(is_paced, lambda: pacing.begin(record), [alone, start])
    function.repeat(run_next, [zero])
    if pacing.HAS_CLOCK:
        function.branch(is_paced, lambda: pacing.end(record, start))
    function.branch(releases, lambda: function.call(c_function(function, "PyEval_RestoreThread"), [thread]))
    function.branch(is_checked, lambda: (header + Header.ARENA).store(arena))
    function.return_if(failed[0].ne(0), zero)
    return _to_python(function, 0)


def entry_point(header: np.ndarray) -> Callable[[tuple[Any, ...]], int]:
    """The builtin that runs the program which `header` describes."""
    keep_freed_memory()
    return builtin(_run, header)
