"""Calls Python from a running program: for host kernels, for the errors of checks, and to notice Ctrl-C.

If the Python code raises, its error stays set. The program notes that in `Run.FAILED`, each native function returns
at once, and the driver hands the error to its caller.
"""

from __future__ import annotations

import ctypes
import enum
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.compiler.cpu import pacing
from tapegrad.backends.compiler.cpu.llvm_text import BYTE, INT32, INT64, Function, Index, Pointer, Value
from tapegrad.backends.compiler.cpu.native import address_of, c_function, object_address
from tapegrad.backends.compiler.ir.kernels import Access, Kernel
from tapegrad.backends.compiler.ir.nodes import span

WORK_BETWEEN_LOOKS = 1 << 20  # estimated cycles. A look at the clock takes under a hundred.
_PATIENCE = 150_000_000  # nanoseconds between looks for a signal. Taking the GIL from a busy thread costs 5 million.

_ALWAYS = np.ones(1, BYTE)


class Run(enum.IntEnum):
    """The words that one call of a program keeps, before its table of addresses."""

    FAILED = -1
    WORK = -2  # the estimated cycles since the last look at the clock
    DEADLINE = -3  # when to look for signals next, or 0 if no loop has run for long yet
    STACKS = -4  # the address of the records of its growing stacks


RUN_WORDS = len(Run)


def _with_gil(run: Pointer, fails: Callable[[], Value]) -> None:
    function = run.function
    state = function.call(c_function(function, "PyGILState_Ensure"), [], INT32)
    run[Run.FAILED] = fails().astype(INT64)
    function.call(c_function(function, "PyGILState_Release"), [state])


def _call(function: Function, run: Pointer, callee: Value, number: Value) -> None:
    def fails() -> Value:
        argument = function.call(c_function(function, "PyLong_FromSsize_t"), [number], INT64)
        call = c_function(function, "PyObject_CallOneArg")
        (result,) = function.branch(
            argument.ne(0), lambda: [function.call(call, [callee, argument], INT64)], [argument]
        )
        for thing in argument, result:
            function.call(c_function(function, "Py_DecRef"), [thing])  # which ignores a null pointer
        return result.eq(0)

    _with_gil(run, fails)


def call_python(run: Pointer, callee: Index, number: Index) -> None:
    """Calls the Python object at the address `callee` with an int. If it raises, the native function returns."""
    function = run.function
    function.call(function.module.define(_call, INT64, None, None, key=_call), [run, callee, number])
    function.return_if(run[Run.FAILED].ne(0))


def _look_for_signals(function: Function, run: Pointer) -> None:
    def handle() -> None:
        _with_gil(run, lambda: function.call(c_function(function, "PyErr_CheckSignals"), [], INT32).ne(0))

    run[Run.WORK] = 0
    if not pacing.HAS_CLOCK:
        return handle()
    now, deadline = pacing.now(function), run[Run.DEADLINE]
    run[Run.DEADLINE] = (now > deadline).select(now + _PATIENCE, deadline)
    function.branch((now > deadline) & deadline.ne(0), handle)
    return None


def note_work(run: Pointer, cycles: Index) -> None:
    """Now and then, lets Python handle signals. If a handler raises, the native function returns."""
    function = run.function

    def look() -> None:
        function.call(function.module.define(_look_for_signals, INT64, key=_look_for_signals), [run])
        function.return_if(run[Run.FAILED].ne(0))

    run[Run.WORK] = work = run[Run.WORK] + cycles
    function.rarely(work >= WORK_BETWEEN_LOOKS, look)


def host_kernel(function: Function, slots: Pointer, words: Pointer) -> None:
    """Its words are the address of a `HostCall`, and the place of a byte that says whether to call it."""
    is_due = (slots[words[1]] + words[2]).pointer(BYTE)[0].ne(0)
    function.branch(is_due, lambda: call_python(slots, words[0], slots.address()))


def host_words(kernel: Kernel, place: Callable[[Access], tuple[int, int]], needs: Needs) -> list[int]:
    flag = place(kernel.accesses[0]) if kernel.kind == "check" else (0, address_of(_ALWAYS))
    return [needs.host_call(kernel, place), *flag]


class HostCall:
    """Runs a host kernel or a failed check, given the address of a table. `places` say where its accesses start."""

    def __init__(self, kernel: Kernel, places: Sequence[tuple[int, int]]) -> None:
        self._kernel = kernel
        self._views = [_viewer(*each) for each in zip(kernel.accesses, kernel.shapes, places)]

    def __call__(self, table: int) -> None:
        kernel, count = self._kernel, len(self._views) - len(self._kernel.kept)
        # A function or a traceback may keep its operands, whose memory will be used again or freed.
        operands = [view(table).copy("K") for view in self._views[:count]]
        if kernel.kind == "check":
            kernel.function(*operands[1:])
            return
        for view, shape, result in zip(self._views[count:], kernel.shapes[count:], kernel.call(operands)):
            view(table)[...] = np.reshape(result, shape)


class Needs:
    """What the code of a program needs when it runs.

    That is the Python objects that it `calls`, and for each loop with growing stacks, the bytes in a row of each.
    """

    def __init__(self) -> None:
        self.calls: list[HostCall] = []
        self.stacks: list[list[int]] = []

    def host_call(self, kernel: Kernel, place: Callable[[Access], tuple[int, int]]) -> int:
        """The address of an object that runs a host kernel."""
        self.calls.append(HostCall(kernel, list(map(place, kernel.accesses))))
        return object_address(self.calls[-1])


def _viewer(access: Access, shape: Shape, place: tuple[int, int]) -> Callable[[int], np.ndarray]:
    """A function from a table's address to the array that an access stands for."""
    assert access.buffer is not None
    dtype, (entry, offset) = access.buffer.dtype, place
    if 0 in shape:
        return lambda table: np.empty(shape, dtype)
    strides = tuple([stride * dtype.itemsize for stride in access.strides])
    low, high = span(shape, strides, 0)
    memory: Callable[[int], Any] = (ctypes.c_char * (high - 1 - low + dtype.itemsize)).from_address
    word = ctypes.c_int64.from_address
    return lambda table: np.ndarray(shape, dtype, memory(word(table + 8 * entry).value + offset + low), -low, strides)
