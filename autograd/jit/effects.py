"""Watches a trace for calls of clocks, files and the like, which the compiled program would not make again."""

from __future__ import annotations

import builtins
import contextlib
import os
import random
import sys
import time
import types
import warnings
from collections.abc import Iterator
from typing import Any

from tapegrad.autograd.jit.origins import is_users
from tapegrad.backends.compiler.ir.symbols import TraceError

_CLOCKS = {
    f"{name}{unit}"
    for name in ("time", "perf_counter", "monotonic", "process_time", "thread_time")
    for unit in ("", "_ns")
} | {"now", "utcnow", "today"}
_INPUTS = (builtins.input, builtins.open, builtins.eval, builtins.exec, builtins.globals, time.sleep)

SUSPECTS = frozenset(
    {*_CLOCKS, *(function.__name__ for function in _INPUTS), "print", "urandom", "uuid4", "secrets", "seed"}
    | {"default_rng", "RandomState", "Random", "SystemRandom", "SeedSequence", "PCG64", "MT19937", "Philox"}
)
"""Watching calls slows a trace down, so it is done only for code that uses one of these names."""


@contextlib.contextmanager
def watching_calls() -> Iterator[None]:
    """Refuses calls of clocks and the like, in this thread. Those in a branch that is not taken do no harm."""
    previous: Any = sys.getprofile()
    sys.setprofile(_on_event)
    try:
        yield
    finally:
        sys.setprofile(None)
        previous.enable() if hasattr(previous, "enable") else sys.setprofile(previous)  # cProfile's is not a function


def _on_event(frame: types.FrameType, event: str, function: Any) -> None:
    if event != "c_call" or function.__name__ not in SUSPECTS:
        return
    name = function.__name__
    is_unseeded = frame.f_code is random.Random.seed.__code__ and frame.f_locals["a"] is None
    if (function is os.urandom or is_unseeded) and not _is_importing(frame):
        raise TraceError(
            "a generator with no seed would give the same numbers on every call; "
            "use tg.rand, tg.randn or tg.randint, or draw outside and pass the numbers in"
        )
    if not is_users(frame):
        return
    if function is builtins.print:
        message = "jit: this print runs only while the function is traced; return the values, and print them outside"
        warnings.warn(message, stacklevel=2)
    elif name in _CLOCKS or function in _INPUTS:
        raise TraceError(f"`{name}()` would run only once; call it outside, and pass in what it gives")


def _is_importing(frame: types.FrameType | None) -> bool:
    while frame is not None and not is_users(frame):
        if frame.f_code.co_name == "<module>":
            return True
        frame = frame.f_back
    return False
