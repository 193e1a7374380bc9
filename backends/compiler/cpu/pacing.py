"""Decides, for a short program, whether the calling thread should run every task itself.

Two cores may be far apart, or busy with another process, and then handing work over costs more than it
saves. So every few hundred calls the other way is timed for a few. The tasks are the same either way,
and so are the results, bit for bit.
"""

from __future__ import annotations

import ctypes
import time

from tapegrad.backends.compiler.cpu.llvm_text import INT32, INT64, Function, Pointer, Value
from tapegrad.backends.compiler.cpu.native import c_function

_PERIOD, _WARM_UP, _SAMPLES = 512, 4, 8  # calls
_CALLS, _ALONE, _USUAL_TIME, _TRIAL_TIME = range(4)
_TRIAL = _PERIOD - _WARM_UP - _SAMPLES

HAS_CLOCK = hasattr(ctypes.pythonapi, "clock_gettime")
FIRST_RECORD = (_TRIAL - 4 * _SAMPLES, 0, 0, 0)
"""The words that a program keeps for this. Its first trial comes early."""


def now(function: Function) -> Value:
    """The time in nanoseconds, where `HAS_CLOCK` holds."""
    parts = function.stack(INT64, 2)
    function.call(c_function(function, "clock_gettime"), [function.constant(time.CLOCK_MONOTONIC, INT32), parts])
    return parts[0] * 10**9 + parts[1]


def begin(record: Pointer) -> list[Value]:
    """Whether to run this call alone, and the time."""
    return [record[_ALONE].ne(0) ^ (record[_CALLS] >= _TRIAL), now(record.function)]


def end(record: Pointer, start: Value) -> None:
    function, calls = record.function, record[_CALLS]
    elapsed = now(function) - start
    record[_USUAL_TIME] += ((calls >= _TRIAL - _SAMPLES) & (calls < _TRIAL)).select(elapsed, 0)
    record[_TRIAL_TIME] += (calls >= _PERIOD - _SAMPLES).select(elapsed, 0)
    record[_CALLS] = calls + 1

    def decide() -> None:
        record[_ALONE] ^= (record[_TRIAL_TIME] < record[_USUAL_TIME]).astype(INT64)
        record[_CALLS] = record[_USUAL_TIME] = record[_TRIAL_TIME] = 0

    function.branch(calls.eq(_PERIOD - 1), decide)
