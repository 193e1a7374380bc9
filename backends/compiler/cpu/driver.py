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
from tapegrad.backends.compiler.cpu.llvm_text import BOOL, BYTE, INT64, Function, Index, Pointer, Value
from tapegrad.backends.compiler.cpu.native import builtin, c_function, references, small_field
from tapegrad.backends.compiler.cpu.pool import run_task
from tapegrad.backends.compiler.passes.arena import ALIGNMENT
from tapegrad.backends.compiler.plan import MISFIT, Slot


class Header(enum.IntEnum):
    """The words that describe a program."""

    SLOT_COUNT = 0
    SPECS = 1  # the address of each slot's `spec`, or 0 to take the items on trust
    ADDRESSES = 2  # with specs, filled in: 0, then the address of each slot's data. A last word is left to the caller
    MISFITS = 3  # with specs, filled in: whether each slot failed its spec
    PHASES = 4  # for each: a number of tasks, the address of their addresses, and the place of a flag
    PHASE_COUNT = 5
    RESUME_AT = 6  # 0 for a new call, or else 1 + the phase to go on from, with arrays that are known to fit
    RUN_TOGETHER = 7
    RELEASES_GIL = 8
    PACING = 9  # the address of its record for `pacing`, or 0


_DENSE = Flag.CONTIGUOUS | Flag.ALIGNED


def spec(slot: Slot) -> list[int]:
    """What an item must be. A number that is only read may be a scalar object, which holds its value inline."""
    scalars = [slot.dtype.type, float if slot.dtype == np.float64 else None]
    if slot.shape or slot.written:
        scalars = [None, None]
    return [slot.written, id(slot.dtype), *map(id, scalars), len(slot.shape), *slot.shape]


def _to_python(function: Function, number: Index) -> Value:
    return function.call(c_function(function, "PyLong_FromSsize_t"), [number], INT64)


def _fits(function: Function, item: Pointer, wanted: Pointer) -> Value:
    no = function.constant(False, BOOL)

    def owns_data(thing: Pointer) -> Value:
        is_array = thing[Field.TYPE].eq(id(np.ndarray))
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
    return function.branch(item[Field.TYPE].eq(id(np.ndarray)), as_array, [as_scalar])[0]


def _bind(function: Function, header: Pointer, items: Pointer) -> Value:
    """The address of a table of the items' data. If one fails its spec, the function returns MISFIT instead."""
    count, specs, yes = header[Header.SLOT_COUNT], header[Header.SPECS], function.constant(True, BOOL)
    is_checked = specs.ne(0)
    on_stack = Pointer(function, INT64, function.assign(f"alloca i64, {is_checked.select(1, count + 1)}"))
    on_stack[0] = 0
    slots = is_checked.select(header[Header.ADDRESSES], on_stack.address())

    def bind(i: Index, all_fit: Value) -> list[Value]:
        item = (items + Field.ITEMS)[i].pointer(INT64)
        (slots.pointer(INT64) + 1)[i] = (
            item[Field.TYPE].eq(id(np.ndarray)).select(item[Field.DATA], (item + Field.VALUE).address())
        )

        def check() -> list[Value]:
            fits = _fits(function, item, specs.pointer(INT64)[i].pointer(INT64))
            header[Header.MISFITS].pointer(INT64)[i] = (~fits).astype(INT64)
            return [all_fit & fits]

        return function.branch(is_checked, check, [all_fit])

    (all_fit,) = function.branch(count > 0, lambda: function.loop(count, bind, [yes]), [yes])
    function.return_if(~all_fit & header[Header.RESUME_AT].eq(0), _to_python(function, MISFIT))
    return slots


def _run(function: Function, description: Pointer, items: Pointer) -> Value:
    """Returns 0, MISFIT, or 1 + the phase whose flag stopped the program."""
    header = description[Field.DATA].pointer(INT64)
    zero, yes = function.constant(0, INT64), function.constant(True, BOOL)
    slots, resume_at = _bind(function, header, items), header[Header.RESUME_AT]
    function.branch(resume_at.ne(0), lambda: (header + Header.RESUME_AT).store(zero))

    def run_phase(i: Value, _: Value) -> list[Value]:
        phase = header[Header.PHASES].pointer(INT64) + i * 4
        tasks = phase[1].pointer(INT64)
        is_shared = (phase[0] > 1) & ~alone
        function.branch(~is_shared, lambda: function.loop(phase[0], lambda k: run_task(function, tasks[k], slots)))
        function.branch(is_shared, lambda: function.call(header[Header.RUN_TOGETHER], [tasks, phase[0], slots]))
        flag = slots.pointer(INT64)[phase[2]] + phase[3]
        (stops,) = function.branch(flag.ne(0), lambda: [flag.pointer(BYTE)[0].ne(0)], [~yes])
        return [~stops & (i + 1 < header[Header.PHASE_COUNT]), i + 1, stops.select(i + 1, zero)]

    releases = header[Header.RELEASES_GIL].ne(0)
    (thread,) = function.branch(
        releases, lambda: [function.call(c_function(function, "PyEval_SaveThread"), [], INT64)], [zero]
    )
    is_paced, record = header[Header.PACING].ne(0), header[Header.PACING].pointer(INT64)
    alone, start = ~yes, zero
    if pacing.HAS_CLOCK:
        alone, start = function.branch(is_paced, lambda: pacing.begin(record), [alone, start])
    _, status = function.repeat(run_phase, [(resume_at > 0).select(resume_at - 1, zero), zero])
    if pacing.HAS_CLOCK:
        function.branch(is_paced, lambda: pacing.end(record, start))
    function.branch(releases, lambda: function.call(c_function(function, "PyEval_RestoreThread"), [thread]))
    return _to_python(function, status)


def entry_point(header: np.ndarray) -> Callable[[tuple[Any, ...]], int]:
    """The builtin that runs the program which `header` describes."""
    keep_freed_memory()
    return builtin(_run, header)
