"""Reads and restores the position of a random generator or a file, so that `jit` can tell if a trace moved it."""

from __future__ import annotations

import io
import random
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from tapegrad.backends.arrays.threads import if_loaded


class Stream(NamedTuple):
    """A generator or a file: using it moves its position."""

    tell: Callable[[], Any]
    seek: Callable[[Any], Any]


def as_stream(thing: Any) -> Stream | None:
    if isinstance(thing, io.IOBase):
        is_console = thing in (sys.stdout, sys.stderr)
        return Stream(thing.tell, thing.seek) if not (is_console or thing.closed) and thing.seekable() else None
    if thing is random or (isinstance(thing, random.Random) and not isinstance(thing, random.SystemRandom)):
        return Stream(thing.getstate, thing.setstate)
    numpys = if_loaded("numpy.random")  # NumPy loads it on first use
    if numpys is None:
        return None
    if thing is numpys or isinstance(thing, numpys.RandomState):
        return Stream(lambda: thing.get_state(legacy=False), thing.set_state)
    if isinstance(thing, (numpys.Generator, numpys.BitGenerator)):
        bits = getattr(thing, "bit_generator", thing)
        return Stream(lambda: bits.state, lambda state: setattr(bits, "state", state))
    return None
